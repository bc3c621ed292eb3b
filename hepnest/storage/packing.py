"""Results of blocks as bytes: a line of JSON for the structure, and then the arrays in NumPy's format."""

import dataclasses
import io
import json
from typing import Any

import numpy as np


class Packer:
    """It unpacks only classes that it has itself packed, so a file can name no other."""

    def __init__(self) -> None:
        self._classes: dict[str, Any] = {
            kind.__name__: lambda *items, kind=kind: kind(items) for kind in (tuple, list, dict)
        }

    def packed(self, value: Any) -> bytes:
        arrays = io.BytesIO()
        return json.dumps(self._outline(value, arrays)).encode() + b"\n" + arrays.getvalue()

    def unpacked(self, content: bytes) -> Any:
        """Raises KeyError for a class that it has not met."""
        file = io.BytesIO(content)
        return self._filled(json.loads(file.readline()), file)

    def _outline(self, value: Any, arrays: io.BytesIO) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            np.save(arrays, value, allow_pickle=False)
            return ["array" if isinstance(value, np.ndarray) else "scalar"]
        if isinstance(value, str | float | int | None):
            return value
        self._classes.setdefault(name := type(value).__name__, type(value))
        if dataclasses.is_dataclass(value):
            value = [getattr(value, field.name) for field in dataclasses.fields(value)]
        elif isinstance(value, dict):
            value = value.items()
        elif not isinstance(value, tuple | list):
            raise TypeError(f"A block cannot return a {name}.")
        return [name, *(self._outline(item, arrays) for item in value)]

    def _filled(self, outline: Any, arrays: io.BytesIO) -> Any:
        match outline:
            case ["array"]:
                return np.load(arrays, allow_pickle=False)
            case ["scalar"]:
                return np.load(arrays, allow_pickle=False)[()]
            case [name, *items]:
                return self._classes[name](*(self._filled(item, arrays) for item in items))
        return outline
