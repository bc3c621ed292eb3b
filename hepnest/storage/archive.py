"""Nested dicts of arrays, numbers and text in a versioned HDF5 file. Loading never runs code."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hepnest.errors import HepnestError

Tree = dict[str, Any]


def write_archive(path: Path, kind: str, version: int, tree: Tree) -> None:
    import h5py

    image = io.BytesIO()  # HDF5 crashes if the disk fills under it
    with h5py.File(image, "w") as file:
        file.attrs.update(hepnest_kind=kind, format_version=version)
        _write(file, tree)
    path.write_bytes(image.getvalue())


def read_archive(path: Path, kind: str, newest_version: int) -> Tree:
    with _opened(path, kind) as file:
        if file.attrs.get("hepnest_kind") != kind:
            raise HepnestError(f"{path} is not a {kind} that hepnest saved.")
        if file.attrs["format_version"] > newest_version:
            raise HepnestError(f"{path} was saved by a later hepnest. Upgrade to read it.")
        return _read(file)


def kind_of(path: Path, expected: str) -> str | None:
    """`expected` is for the message, if the file cannot be read."""
    with _opened(path, expected) as file:
        return file.attrs.get("hepnest_kind")


@contextlib.contextmanager
def _opened(path: Path, kind: str) -> Iterator[Any]:
    import h5py

    if not path.is_file():
        raise HepnestError(f"Cannot read {path}: there is no such file.")
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        raise HepnestError(f"{path} is cut short, damaged or not a {kind} that hepnest saved.") from error


def _write(group: Any, tree: Tree) -> None:
    for name, value in tree.items():
        if isinstance(value, dict):
            _write(group.create_group(name), value)
        elif isinstance(value, np.ndarray) and value.size:
            group.create_dataset(name, data=value, compression="gzip", compression_opts=1, fletcher32=True)
        elif isinstance(value, str):
            group[name] = value
        else:
            group.attrs[name] = value


def _read(group: Any) -> Tree:
    import h5py

    tree = {
        name: value.item() if np.ndim(value) == 0 and hasattr(value, "item") else value
        for name, value in group.attrs.items()
    }
    for name in group:
        # Links and external storage would have the library open other files, which a stranger's file could name.
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            raise OSError(f"{name} is a link")
        if getattr(item := group[name], "external", None) or getattr(item, "is_virtual", False):
            raise OSError(f"{name} is stored elsewhere")
        tree[name] = _read(item) if hasattr(item, "items") else item.asstr()[()] if item.shape == () else item[()]
    return tree
