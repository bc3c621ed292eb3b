"""Text files that people write."""

import contextlib
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hepnest.errors import HepnestError

MAX_TEXT_BYTES = 50_000_000


def read_text(path: Path, kind: str) -> str:
    try:
        if path.expanduser().stat().st_size > MAX_TEXT_BYTES:
            raise HepnestError(f"The {kind} {path} exceeds {MAX_TEXT_BYTES / 1e6:.0f} MB.")
        return path.expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise HepnestError(f"Cannot read the {kind} {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise HepnestError(f"The {kind} {path} is not UTF-8 text. Save it as that.") from error


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    try:
        return lowercase_keys(tomllib.loads(read_text(path, kind)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise HepnestError(f"The {kind} {path} is not valid TOML: {error}.") from error


def lowercase_keys(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {str(key).strip().lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise HepnestError(f"One of the keys {', '.join(table)} is given twice, in different case.")
    return lowered


@contextlib.contextmanager
def blaming(path: Path) -> Iterator[None]:
    """An error that quotes something from the file also names the line where it stands."""
    try:
        yield
    except HepnestError as error:
        lines = (
            [] if str(path) in str(error) else [line.partition("#")[0] for line in read_text(path, "file").splitlines()]
        )
        for quoted in re.findall(r"(?<!\w)'([^']+)'", str(error))[:1]:
            words = r"\s*".join(map(re.escape, quoted.split()))
            for number, line in enumerate(lines, start=1):
                if re.search(rf"(?<!\w){words}(?![\w~+-])", line, re.IGNORECASE):
                    raise type(error)(f"{path}, line {number}: {error}") from None
        raise
