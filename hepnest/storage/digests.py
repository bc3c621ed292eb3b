"""A hash of all that a block holds, which is the same in every run. A pickle's bytes are not."""

import contextlib
import dis
import functools
import hashlib
import types
from collections.abc import Iterable, Mapping, Set
from numbers import Number
from typing import Any

import numpy as np

from hepnest.numerics.runner import Runner


def digest(*values: Any) -> bytes:
    return _digest(values, {})


def _digest(value: Any, seen: dict[int, tuple[Any, bytes]]) -> bytes:
    if isinstance(value, str | bytes | int | float | complex | range | slice | np.generic | None):
        return _hashed([value if isinstance(value, bytes) else repr(value).encode()])
    if id(value) not in seen:
        seen[id(value)] = value, b"a cycle"  # holding the value keeps its id from being used again
        parts = [_digest(part, seen) for part in _parts(value)]
        parts = sorted(parts) if isinstance(value, Set) else parts
        seen[id(value)] = value, _hashed([type(value).__name__.encode(), *parts])
    return seen[id(value)][1]


def _parts(value: Any) -> Iterable[Any]:
    match value:
        case np.ndarray():
            return value.dtype.str, value.shape, value.tolist() if value.dtype.hasobject else value.tobytes()
        case Mapping():
            return list(value.items())
        case tuple() | list() | Set():
            return value
        case functools.partial():
            return value.func, value.args, value.keywords
        case types.MethodType():
            return value.__func__, value.__self__
        case types.FunctionType():
            return value.__code__, value.__defaults__, *_captured(value)
        case types.CodeType():
            return value.co_code, value.co_consts, value.co_names
        case Runner():
            return ()
    if hasattr(type(value), "tocoo"):  # a sparse matrix
        return value.shape, *(entries := value.tocoo()).coords, entries.data
    if not _is_ours(type(value)) or hasattr(value, "py_func"):
        return [getattr(value, "py_func", None)]
    held, kind = vars(value).items(), type(value)
    return [item for name, item in held if not isinstance(getattr(kind, name, None), functools.cached_property)]


def _captured(function: types.FunctionType) -> list[Any]:
    """Of a user's function, only constants and its module's functions. Counters and caches change as it runs."""
    code, values = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the cell is empty
            values[name] = cell.cell_contents
    if _is_ours(function):
        return list(values.values())
    values |= {name: function.__globals__.get(name) for name in code.co_names}
    counters = {step.argval for step in dis.get_instructions(code) if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    return [
        value
        for name, value in values.items()
        if (isinstance(value, str | Number | np.ndarray | tuple) and name not in counters)
        or (callable(value) and getattr(value, "__module__", None) == function.__module__)
    ]


def _is_ours(definition: Any) -> bool:
    return str(definition.__module__).startswith("hepnest.")


def _hashed(parts: list[bytes]) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()[:16]
