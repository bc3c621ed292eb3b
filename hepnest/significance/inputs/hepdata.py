"""HEPData's tables. Their errors are left out: those of a fit are correlated between bins."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

from hepnest.errors import HepnestError
from hepnest.significance.inputs.columns import Column
from hepnest.significance.inputs.delimited import Row, column_at
from hepnest.significance.inputs.headers import role_of

_VALUE_ROLES = ("observed", "background", "signal", "derived", "error")
_ERROR = re.compile(r" [-+]'?$")  # as in "stat +"


def is_hepdata(rows: Sequence[Row]) -> bool:
    return any(row.cells[0].startswith("#:") or _edge_columns(row.cells) for row in rows[:100])


def csv_columns(rows: Sequence[Row], mark: str | None) -> list[Column]:
    """Each quantity has a block: qualifiers, a header, and rows that begin with the bin."""
    groups = [list(group) for _, group in itertools.groupby(rows, lambda row: row.has_numbers and not row.is_comment)]
    if groups[0][0].has_numbers and not groups[0][0].is_comment:
        groups.pop(0)
    if len(groups) < 2:
        raise HepnestError("it holds no table of numbers below a header.")
    axes: list[Column] = []
    quantities = []
    for above, block in zip(groups[::2], groups[1::2], strict=False):
        header = above[-1].cells
        roles = _edge_columns(header) or {0: "centre"}
        values = [k for k, name in enumerate(header) if k not in roles and not _ERROR.search(name)]
        if above[-1].is_comment or not values:
            raise HepnestError(f"line {above[-1].line} is not the header of a spectrum: that has bins, then counts.")
        own = [column_at(block, k, header[k], mark, role) for k, role in roles.items() if role]
        if axes and [column.cells for column in own] != [column.cells for column in axes]:
            raise HepnestError(
                f"the block from line {block[0].line} has other bins than the first. Is it cut short, or were its "
                "columns moved? Give HEPData's file as it was downloaded."
            )
        axes = axes or own
        qualifiers = [row.cells[-1] for row in above if row.is_comment and len(row.cells) > 2 and not row.cells[1]]
        values = values[:1] if any(map(_ERROR.search, header)) else values
        quantities += [(column_at(block, k, header[k], mark), qualifiers) for k in values]
    return axes + _named(quantities)


def _edge_columns(header: list[str]) -> dict[int, str]:
    """The places and roles of `m`, `m LOW` and `m HIGH`, for each axis."""
    places = {name.upper().strip("'"): k for k, name in enumerate(header)}
    axes = [name for name in places if f"{name} LOW" in places and f"{name} HIGH" in places]
    return {places[f"{name} {role.upper()}".rstrip()]: role for name in axes for role in ("", "low", "high")}


def yaml_columns(text: str) -> list[Column]:
    import yaml

    try:
        # Every scalar stays text, to be read like a cell. YAML's own rules would miss 1e3.
        documents = list(yaml.load_all(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)))
    except yaml.YAMLError as error:
        raise HepnestError(f"it is not valid YAML: {' '.join(str(error).split())}.") from error
    tables = [each for each in documents if isinstance(each, dict) and "dependent_variables" in each]
    if len(tables) != 1:
        raise HepnestError(f"it holds {len(tables)} HEPData tables, with 'dependent_variables'. Give the file of one.")
    if not tables[0].get("independent_variables"):
        raise HepnestError("this HEPData table is not a spectrum: it has no independent variable, and so no bins.")
    try:
        columns = [column for variable in tables[0]["independent_variables"] for column in _axis(variable)]
        columns += _named([_quantity(variable) for variable in tables[0]["dependent_variables"]])
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise HepnestError(
            "it is not laid out as a HEPData table, whose variables each have a 'header' with a 'name', and "
            "'values' that each have a 'value', or 'low' and 'high'."
        ) from error
    for column in columns:
        if len(column.cells) != len(columns[0].cells):
            raise HepnestError(f"'{column.name}' has {len(column.cells)} values, for {len(columns[0].cells)} bins.")
    return columns


def _axis(variable: Any) -> list[Column]:
    if "low" in variable["values"][0]:
        return [_column(variable, "low", "low"), _column(variable, "high", "high")]
    return [_column(variable, "value", "centre")]


def _quantity(variable: Any) -> tuple[Column, list[str]]:
    qualifiers = variable.get("qualifiers") or []
    return _column(variable, "value", ""), [each["value"].strip() for each in qualifiers]


def _column(variable: Any, key: str, role: str) -> Column:
    header, cells = variable["header"], [entry[key].strip() for entry in variable["values"]]
    name = header["name"].strip() + (f" [{header['units'].strip()}]" if header.get("units") else "")
    return Column(name, role, cells, range(1, len(cells) + 1), place_word="entry")


def _named(quantities: list[tuple[Column, list[str]]]) -> list[Column]:
    """Adds to each name the qualifiers that set it apart. They say more about its role than the name does."""
    columns = []
    for column, qualifiers in quantities:
        own = ", ".join(text for text in qualifiers if any(text not in others for _, others in quantities))
        bare = re.sub(r"\b(high|low)\b", "", column.name, flags=re.I)
        roles = [role for role in (role_of(own), role_of(bare)) if role in _VALUE_ROLES]
        name = f"{column.name} ({own})" if own else column.name
        columns.append(Column(name, (*roles, "")[0], column.cells, column.places, column.mark, column.place_word))
    return columns
