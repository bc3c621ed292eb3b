"""A column of text, and the numbers that it spells."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array

_GAPS = " '’\u00a0\u202f\u2009"  # between thousands, in any country
_MISSING = ("", "-", "–", "—", "nan", "na", "n/a", "#n/a", "null", "none")


def _grammar(mark: str, separator: str) -> re.Pattern:
    whole = rf"\d+|[1-9]\d?\d?(?:[{separator}{_GAPS}]\d\d\d)+"
    return re.compile(rf"[-+−]?(?:(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+−]?\d+)?|\.?inf(?:inity)?)", re.I)


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_TO_PYTHON = {mark: str.maketrans({mark: ".", "−": "-"} | dict.fromkeys(other + _GAPS)) for mark, other in (".,", ",.")}
_SCIENTIFIC = re.compile(r"\d[.,](\d+)e\+?(\d{1,2})", re.I)


def is_number(cell: str) -> bool:
    return any(grammar.fullmatch(cell) for grammar in _GRAMMARS.values())


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that the first telling number has. 1.234 does not tell, since it could be over a thousand."""
    for cell in cells:
        marks = [mark for mark, grammar in _GRAMMARS.items() if grammar.fullmatch(cell)]
        if len(marks) == 1:
            return marks[0]
    return None


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    role: str  # one of those in headers.py, or empty
    cells: Sequence[str]
    places: Sequence[int]
    mark: str | None = "."
    place_word: str = "line"

    def place(self, row: int) -> str:
        return f"{self.place_word} {self.places[row]}"

    @property
    def is_numeric(self) -> bool:
        return any(map(is_number, self.cells[:100]))

    def numbers(self, may_lack: bool = False) -> Array:
        """With `may_lack`, a missing value is NaN."""
        mark = self.mark or decimal_mark(self.cells)
        grammar, spelling = _GRAMMARS[mark or "."], _TO_PYTHON[mark or "."]
        values = np.full(len(self.cells), np.nan)
        for row, cell in enumerate(self.cells):
            if grammar.fullmatch(cell) and (mark or not re.search(r"[.,]\d", cell)):
                values[row] = float(cell.lower().replace(".inf", "inf").translate(spelling))
            elif not (may_lack and cell.lower() in _MISSING):
                raise HepnestError(
                    f"{self.place(row)} has {_fault(cell, mark)}, in the column '{self.name}'.{_fix(cell)}"
                )
        return values

    def check_digits(self, values: Array) -> None:
        """A spreadsheet saves 1070590 as it shows it, which may be 1.07E+06. The rounding would pass for a bump."""
        steps = {
            row: 10.0 ** (int(match[2]) - len(match[1]))
            for row, cell in enumerate(self.cells)
            if (match := _SCIENTIFIC.fullmatch(cell))
        }
        coarse = [row for row, step in steps.items() if step > math.sqrt(values[row])]
        if len(coarse) >= max(3, 0.2 * len(steps)):
            raise HepnestError(
                f"{self.place(coarse[0])} has '{self.cells[coarse[0]]}' in the column '{self.name}', which is rounded "
                "by more than its Poisson error. Save the numbers with all their digits."
            )


def _fault(cell: str, mark: str | None) -> str:
    if not cell:
        return "no value"
    if not is_number(cell):
        return f"'{cell:.40}', which is not a number"
    if mark is None:
        return f"'{cell}', whose mark could set off decimals or thousands"
    return f"'{cell}', though the decimal mark is '{mark}'"


def _fix(cell: str) -> str:
    return " Write all numbers alike, and give decimal='.' or decimal=','." if is_number(cell) else ""
