"""Output that appears under its name only when it is complete."""

import contextlib
import errno
import glob
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from hepnest.errors import HepnestError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields an empty file beside `path`, which replaces it if the block succeeds and vanishes if not."""
    target, partial = path.resolve(), _new_partial(path)  # write through a link, not over it
    try:
        if target.exists():
            partial.chmod(target.stat().st_mode | 0o200)
        yield partial
        partial.replace(target)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise HepnestError(f"Cannot write {path}: {os.strerror(error.errno)}.") from error
    finally:
        partial.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """For work that cannot hold its output open."""
    _new_partial(path).unlink()


def remove_leftovers(path: Path) -> None:
    """The partial files of writers that were killed. Only for a path that no one else is writing."""
    target = path.resolve()
    for partial in target.parent.glob(f"{glob.escape(_partial_prefix(target))}{'[0-9a-f]' * 8}.partial"):
        partial.unlink(missing_ok=True)


def _new_partial(path: Path) -> Path:
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise HepnestError(f"Cannot write {path}: it exists and is not a regular file.")
    partial = target.with_name(f"{_partial_prefix(target)}{secrets.token_hex(4)}.partial")
    try:
        partial.touch(exist_ok=False)
    except OSError as error:
        raise HepnestError(f"Cannot write {path}: {error.strerror}.") from error
    return partial


def _partial_prefix(target: Path) -> str:
    return f".{target.name[:100]}."
