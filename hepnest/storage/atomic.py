"""Output that appears under its name only when it is complete."""

import contextlib
import glob
import secrets
from collections.abc import Iterator
from pathlib import Path

from hepnest.errors import HepnestError


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields an empty file beside `path`, which replaces it if the block succeeds and vanishes if not."""
    target = path.resolve()  # write through a link, not over it
    if target.exists() and not target.is_file():
        raise HepnestError(f"Cannot write {path}: it exists and is not a regular file.")
    partial = target.with_name(f"{_partial_prefix(target)}{secrets.token_hex(4)}.partial")
    try:
        partial.touch(exist_ok=False)
    except OSError as error:
        raise HepnestError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        if target.exists():
            partial.chmod(target.stat().st_mode | 0o200)
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove_leftovers(path: Path) -> None:
    """The partial files of writers that were killed. Only for a path that no one else is writing."""
    target = path.resolve()
    for partial in target.parent.glob(f"{glob.escape(_partial_prefix(target))}{'[0-9a-f]' * 8}.partial"):
        partial.unlink(missing_ok=True)


def _partial_prefix(target: Path) -> str:
    return f".{target.name[:100]}."
