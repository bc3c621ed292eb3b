"""Tables of text, as people, programs and spreadsheets save them."""

import csv
import io
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from hepnest.errors import HepnestError
from hepnest.significance.inputs.columns import Column, decimal_mark, is_number
from hepnest.significance.inputs.headers import role_of

MAX_COLUMNS = 1000
_SAMPLE = 1000  # rows that settle the layout
_UNIT_CELL = re.compile(r"[\[(]?([kmgt]ev(/c\S*)?|-)[\])]?", re.I)
_TOTAL = re.compile(r"(grand )?(total|sum)\b", re.I)
_FAILED = re.compile(r"#(\w+[!?]|DIV/0!|N/[AD]|NV)|#?n/a|nan", re.I)  # what a formula leaves in place of a number
_RANGE = re.compile(r"[\[(]?([-\d.,]+?)\s*(?:[-–]|to|[,;] )\s*([-\d.,]+)[\])]?")


class Row(NamedTuple):
    line: int
    cells: list[str]  # without empty ones at the end

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#") and not _FAILED.fullmatch(self.cells[0])

    @property
    def has_numbers(self) -> bool:
        return any(map(is_number, self.cells))


def split_rows(text: str, decimal: str | None) -> tuple[list[Row], str | None]:
    """The rows that are not blank, and the decimal mark if anything tells it."""
    # A quote in a comment opens nothing. Older HEPData files put single quotes around their headers.
    text = re.sub(r'(?m)^"?#.*', lambda line: line[0].replace('"', ""), text)
    text = re.sub(r"(?m)^ *'.*'[,;\t ]*$", lambda line: re.sub(r"(?<![^,;\t ])'|'(?= *([,;\t]|$))", '"', line[0]), text)
    delimiter = _delimiter(text, decimal)
    if delimiter == " ":
        text = re.sub(r"(?m)^ +", "", re.sub(r"(?<! ) +(?=[\[(])", "\u00a0", text.replace("\t", " ")))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=False)
    rows = []
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if len(cells) > MAX_COLUMNS:
                raise HepnestError(
                    f"line {reader.line_num} has over {MAX_COLUMNS:,} cells. Give each bin or event a line of its own."
                )
            if cells:
                rows.append(Row(reader.line_num, cells))
    except csv.Error as error:
        raise HepnestError(f"it is not a table, or a quote is left open before line {reader.line_num}.") from error
    sample = [cell for row in rows[:_SAMPLE] if not row.is_comment for cell in row.cells]
    is_plain = delimiter in ", " and not any("," in cell and is_number(cell) for cell in sample)
    return rows, decimal or decimal_mark(sample) or ("." if is_plain else None)


def _delimiter(text: str, decimal: str | None) -> str:
    lines = [line for line in itertools.islice(io.StringIO(text), _SAMPLE) if re.match(r"(?!#).*\d", line)]
    bare = [re.sub(r'"[^"]*"', "0", line).strip() for line in lines]
    has_bare_decimals = decimal == "," and not any('"' in line for line in lines)
    for delimiter in ";\t|" + ("" if has_bare_decimals else ","):
        if 2 * sum(delimiter in line and not (delimiter == "\t" and ",\t" in line) for line in bare) >= len(bare):
            return delimiter
    is_spaced = 2 * sum(len(line.split()) > 1 for line in bare) > len(bare)
    return " " if is_spaced else ";" if has_bare_decimals else ","


def columns_of(rows: Sequence[Row], mark: str | None) -> list[Column]:
    """Leaves out titles, comments, repeats of the header, a total at the end, and notes below."""
    body = [row for row in rows if not row.is_comment]
    if not any(row.has_numbers for row in body[:_SAMPLE]):
        raise HepnestError("it holds no table of numbers.")
    header, start = _header(body[:_SAMPLE])
    if not header and any(role_of(row.cells[0]) == "observed" and row.has_numbers for row in body[:_SAMPLE]):
        raise HepnestError("its names stand down the side. Transpose it, so that each bin has a line of its own.")
    repeats = [row.cells for row in body[max(start - 2, 0) : start] if not row.has_numbers]
    body = [row for row in body[start:] if row.cells not in repeats]
    width = len(header) or len(body[0].cells)
    while len(body) > 1 and _is_footer(body[-1], width):
        body.pop()
    header = header or _commented_header(rows, body[0])
    for row in body:
        if len(row.cells) > width and any(map(is_number, row.cells[width:])):
            raise HepnestError(
                f"line {row.line} has {len(row.cells)} cells, but the table has {width} column(s). "
                "If commas mark decimals or thousands, separate the columns by semicolons, and give decimal=."
            )
    names = [" ".join(name.split()) for name in header] or [""] * width
    return [
        column for k, name in enumerate(names) for column in _unpacked(column_at(body, k, name, mark), bool(header))
    ]


def column_at(rows: Sequence[Row], k: int, name: str, mark: str | None, role: str | None = None) -> Column:
    cells = [row.cells[k] if k < len(row.cells) else "" for row in rows]
    return Column(name or str(k + 1), role_of(name) if role is None else role, cells, [row.line for row in rows], mark)


def _header(rows: Sequence[Row]) -> tuple[list[str], int]:
    """The fullest row of text that stands above numbers, with any units below it, and where the numbers start."""
    numeric = [row.has_numbers or all(map(_FAILED.fullmatch, row.cells)) for row in rows]
    starts = [k for k in range(1, len(rows)) if numeric[k] and not numeric[k - 1]]
    first_full = next((k for k, row in enumerate(rows) if len(row.cells) > 1 and all(map(is_number, row.cells))), None)
    found = []
    for start in starts:
        cells = rows[start - 1].cells
        above = rows[start - 2].cells if start > 1 and not numeric[start - 2] else []
        if len(above) >= len(cells) and any(map(_UNIT_CELL.fullmatch, cells)):
            pairs = itertools.zip_longest(above, cells, fillvalue="")
            cells = [f"{name} [{unit.strip('[]()')}]" if unit.strip("-") else name for name, unit in pairs]
        if first_full is None or start <= first_full:
            found.append((cells, start))
    if not found or (numeric[0] and all(len(row.cells) == 1 for row in rows)):
        return [], 0
    return max(found, key=lambda pair: (sum(bool(role_of(cell)) for cell in pair[0]), len(pair[0])))


def _commented_header(rows: Sequence[Row], first: Row) -> list[str]:
    """As `np.savetxt` writes it."""
    for row in [row for row in rows[:_SAMPLE] if row.line < first.line][-1:]:
        cells = [row.cells[0].lstrip("# "), *row.cells[1:]]
        names = cells[1:] if not cells[0] else cells
        if len(names) == len(first.cells):
            return names
    return []


def _is_footer(row: Row, width: int) -> bool:
    filled = [cell for cell in row.cells if cell]
    is_note = not row.has_numbers and (len(filled) < width or " " in filled[0]) and not filled[0][0].isdigit()
    return is_note or bool(_TOTAL.match(filled[0]))


def _unpacked(column: Column, has_header: bool) -> list[Column]:
    """A column of ranges, such as 100-102, is two of edges. One with no name in a header is a row's number."""
    if all(map(_RANGE.fullmatch, column.cells)):
        ends = zip(*(_RANGE.findall(cell)[0] for cell in column.cells), strict=True)
        mark = column.mark or "."
        return [
            Column(column.name, role, end, column.places, mark) for role, end in zip(("low", "high"), ends, strict=True)
        ]
    if has_header and column.name.isdigit():
        return [Column(column.name, "index", column.cells, column.places, column.mark)]
    return [column]
