"""Columns of numbers, as Fortran writes them."""

import re
from pathlib import Path

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.storage.text import read_text

_FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])(?:[dD]|(?=[+-]\d{3}))")  # 1.0D+03, and 1.0-300 with no letter at all


def read_table(path: str, fewest_columns: int, n_columns: int | None = None) -> Array:
    rows = []
    for number, line in enumerate(read_text(Path(path), "file").splitlines(), start=1):
        if words := line.partition("#")[0].split():
            try:
                rows.append(_floats(words))
            except ValueError as error:
                raise HepnestError(f"{path}, line {number}: {error}. It must hold only numbers and spaces.") from None
            if len(words) != (n_columns := n_columns or max(len(words), fewest_columns)):
                raise HepnestError(f"{path}, line {number}: {len(words)} numbers, where {n_columns} are needed.")
    if not rows or np.isnan(table := np.array(rows)).any():
        raise HepnestError(f"{path} is empty, or has a NaN.")
    return table


def _floats(words: list[str]) -> list[float]:
    try:
        return list(map(float, words))
    except ValueError:
        return [float(_FORTRAN_EXPONENT.sub("E", word)) for word in words]
