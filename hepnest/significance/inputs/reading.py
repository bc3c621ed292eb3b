"""`hepnest.read_spectrum`."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from hepnest.errors import HepnestError
from hepnest.numerics.inputs import numbers
from hepnest.significance.binned import Axes, Binned, as_axes
from hepnest.significance.inputs import hepdata
from hepnest.significance.inputs.delimited import columns_of, split_rows
from hepnest.significance.inputs.root import read_root
from hepnest.significance.inputs.tables import Choice, Table
from hepnest.significance.spectrum import Spectrum, checked_spectrum
from hepnest.storage.text import MAX_TEXT_BYTES, read_text

MAX_YAML_BYTES = 5_000_000
MAX_BINNED_LINES, MAX_UNBINNED_LINES = 300_000, 2_000_000
_YAML = (".yaml", ".yml")
_ROOT = re.compile(r"(.*?\.root(?:\.\d+)?)(?::(.*))?", re.I)
_ADVICE = dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), "Save the sheet as CSV.")
_ADVICE |= dict.fromkeys((".gz", ".tgz", ".zip"), "Unpack it, and give the file of one table.")
_ADVICE |= dict.fromkeys((".json", ".yoda"), "From HEPData, download CSV or YAML.")


def read_spectrum(
    path: str | os.PathLike,
    *,
    observed: Choice = None,
    background: Choice | Literal[False] = None,
    background_error: Choice | Literal[False] = None,
    signal: Choice = None,
    column: str | int | None = None,
    edges: Any = None,
    between: tuple[float, float] | None = None,
    decimal: str | None = None,
) -> Spectrum:
    """Read a CSV or TSV table, HEPData's CSV or YAML, or `file.root:folder/name`. Masses come back in GeV.

    `observed`, `background`, `background_error` and `signal` choose columns, by name or by number from 1, where
    the headers do not tell. For a ROOT file they name histograms. `background=False` leaves the file's out.
    `column` holds unbinned values, which are counted between `edges`. `between` keeps a range of masses.
    `decimal` is "." or ",". docs/spectra.md has the rest.

    >>> read_spectrum("dijets.csv", background="fit")
    >>> read_spectrum("data.root:region/mjj", between=(1100, 7000))
    """
    choices = {"observed": observed, "background": background, "background_error": background_error, "signal": signal}
    if background is False:
        choices["background_error"] = False
    wanted: dict[str, Any] = {role: choice for role, choice in choices.items() if choice is not False}
    axes = None if edges is None else as_axes(edges)
    if between is not None and numbers("between", between).shape != (2,):
        raise HepnestError(f"between is a pair of masses, (low, high), not {between!r}.")
    found = read_contents(path, wanted, axes, column, decimal)
    with _naming(path):
        return checked_spectrum(found, axes, between)


def read_contents(
    path: Any, choices: dict[str, Any], axes: Axes | None, column: Any = None, decimal: str | None = None
) -> dict[str, Binned]:
    """The file must have the first role in `choices`. Nothing is checked yet."""
    if not isinstance(path, str | os.PathLike):
        raise HepnestError(f"A spectrum is read from the path of a file, not from {path!r:.60}.")
    if decimal not in (None, ".", ","):
        raise HepnestError(f"decimal must be '.' or ',', not {decimal!r}.")
    main = next(iter(choices))
    apart = {role: choice for role, choice in choices.items() if role != main and is_file(choice)}
    here = {role: choice for role, choice in choices.items() if role not in apart}
    if match := _ROOT.fullmatch(os.fspath(path)):
        with _naming(path):
            found = _from_root(Path(match[1]).expanduser(), match[2] or "", here, axes, column)
    else:
        text = _text(Path(path).expanduser())
        with _naming(path):
            found = _table(text, Path(path).suffix.lower(), decimal, axes).contents(here, axes, column)
    for role, other in apart.items():
        found[role] = read_contents(other, {role: None}, axes or found[main].axes, column, decimal)[role]
    return found


def is_file(choice: Any) -> bool:
    return isinstance(choice, os.PathLike) or (
        isinstance(choice, str) and bool(_ROOT.fullmatch(choice) or re.search(r"\.(csv|tsv|txt|dat|ya?ml)$", choice))
    )


def _from_root(path: Path, name: str, choices: dict[str, Any], axes: Axes | None, branch: Any) -> dict[str, Binned]:
    (main, own), *others = choices.items()
    found = {main: read_root(path, str(own or name), axes, branch, folder=name if own else "")}
    folder = name if own else name.rpartition("/")[0]
    for role, choice in others:
        if choice is not None:
            found[role] = read_root(path, str(choice), axes or found[main].axes, branch, folder)
    return found


def _text(path: Path) -> str:
    if advice := _ADVICE.get(path.suffix.lower()):
        raise HepnestError(f"Cannot read a spectrum from {path}: it must be CSV, TSV, YAML or ROOT. {advice}")
    most = MAX_YAML_BYTES if path.suffix.lower() in _YAML else MAX_TEXT_BYTES
    if path.is_file() and path.stat().st_size > most:
        raise HepnestError(f"{path} exceeds {most / 1e6:.0f} MB. Bin its values first, or use a ROOT tree.")
    return read_text(path, "spectrum")


def _table(text: str, suffix: str, decimal: str | None, axes: Axes | None) -> Table:
    if suffix in _YAML:
        return Table(hepdata.yaml_columns(text))
    if (n_lines := text.count("\n")) > (MAX_BINNED_LINES if axes is None else MAX_UNBINNED_LINES):
        raise HepnestError(
            f"it has {n_lines:,} lines. A table of bins may have {MAX_BINNED_LINES:,}, and a list of events, which "
            f"needs edges, {MAX_UNBINNED_LINES:,}. Merge bins, or use a ROOT tree."
        )
    rows, mark = split_rows(text, decimal)
    return Table(hepdata.csv_columns(rows, mark) if hepdata.is_hepdata(rows) else columns_of(rows, mark))


@contextlib.contextmanager
def _naming(path: Any) -> Iterator[None]:
    try:
        yield
    except HepnestError as error:
        raise HepnestError(f"{path}: {error}") from error.__cause__
