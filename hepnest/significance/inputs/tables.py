"""From named columns to the bins and contents of a spectrum."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.significance.binned import Axes, Binned, Unbinned, as_binned, check_size, shape_of
from hepnest.significance.inputs.columns import Column
from hepnest.significance.inputs.headers import axis_label, check_not_density, in_gev, unit_of

Choice = str | int | Sequence[str | int] | None


@dataclass(frozen=True)
class Table:
    columns: list[Column]

    def contents(self, choices: dict[str, Choice], axes: Axes | None, column: str | int | None) -> dict[str, Binned]:
        """For each role in `choices`, the chosen columns or the one whose header fits, where there is one."""
        if column is not None or (choices.get("observed") is None and self._is_unbinned(axes)):
            return {next(iter(choices)): self._counted(column, axes, next(iter(choices)))}
        taken = [each for choice in choices.values() for each in self._chosen(choice)]
        picked = {role: self._chosen(choice) or self._detected(role, taken) for role, choice in choices.items()}
        main = next(iter(choices))
        picked[main] = picked[main] or [self._only_unknown(main, taken)]
        own, order, label = self._bins(picked[main][0], axes)
        if own is None and axes is not None and order.shape != shape_of(axes):
            return {main: self._listed(picked[main][0], axes, main)}
        found = {}
        for role, columns in picked.items():
            if columns:
                parts = np.array([self._values(each, own or axes)[order] for each in columns])
                total = np.hypot.reduce(parts) if role == "background_error" and len(parts) > 1 else parts.sum(axis=0)
                found[role] = Binned(total, own, label)
        return found

    def _with_role(self, *roles: str) -> list[Column]:
        return [column for column in self.columns if column.role in roles and column.is_numeric]

    def _chosen(self, choice: Choice) -> list[Column]:
        if choice is None:
            return []
        return [self._find(key) for key in (choice if isinstance(choice, list | tuple) else [choice])]

    def _find(self, key: object) -> Column:
        """By its name, its number from 1, or a part of its name."""
        text = " ".join(str(key).lower().split())
        for matches in (
            [column for column in self.columns if column.name.lower() == text],
            [column for number, column in enumerate(self.columns, start=1) if str(number) == text],
            [column for column in self.columns if text in column.name.lower() and not text.isdigit()],
        ):
            if len(matches) == 1:
                return matches[0]
        raise HepnestError(
            f"'{key}' does not name one column. Give a name or a number from {self._list(self.columns)}."
        )

    def _list(self, columns: list[Column]) -> str:
        shown = [f"{self.columns.index(column) + 1}: '{column.name:.60}'" for column in columns[:20]]
        return ", ".join(shown) + (", …" if len(columns) > 20 else "")

    def _detected(self, role: str, taken: list[Column]) -> list[Column]:
        matches = [column for column in self.columns if column.role == role and column not in taken]
        if len(matches) > 1 and role != "signal":
            raise HepnestError(f"several columns could be {role} ({self._list(matches)}). Choose with {role}=.")
        return matches if len(matches) == 1 else []

    def _only_unknown(self, role: str, taken: list[Column]) -> Column:
        unknown = [column for column in self._with_role("") if column not in (*taken, *self._unnamed_edges())]
        if len(unknown) != 1:
            raise HepnestError(
                f"no header says which column is {role} ({self._list(self.columns)}). If this is a spectrum, "
                f"call its columns low, high, observed and background, or choose with {role}=."
            )
        return unknown[0]

    def _unnamed_edges(self) -> list[Column]:
        """Two leading columns of which the second is the first, a row later."""
        pair = [column for column in self.columns if column.role != "index" and column.is_numeric][:2]
        is_unknown = len(pair) == 2 and all(column.role in ("", "centre") for column in pair) and len(pair[0].cells) > 1
        return pair if is_unknown and list(pair[0].cells[1:]) == list(pair[1].cells[:-1]) else []

    def _is_unbinned(self, axes: Axes | None) -> bool:
        centres = self._with_role("centre")
        if self._with_role("low", "high", "edge") or self._unnamed_edges():
            return False
        if not centres:
            return False
        if not self._with_role("observed", "background"):
            return axes is not None or _even_edges(centres[0].numbers()) is None
        steps = np.diff(centres[0].numbers())
        return len(centres) == 1 and axes is not None and not (np.all(steps > 0) or np.all(steps < 0))

    def _counted(self, key: str | int | None, axes: Axes | None, role: str) -> Binned:
        columns = self._with_role("centre") if key is None else self._chosen(key)
        if axes is not None and len(columns) != len(axes):
            raise HepnestError(f"choose the values to count with column=, from {self._list(self.columns)}.")
        values = np.column_stack([in_gev(column.numbers(), unit_of(column.name)) for column in columns])
        weights = [column.numbers() for column in self._with_role("weight")]
        events = Unbinned(values[:, 0] if len(columns) == 1 else values, np.prod(weights, axis=0) if weights else None)
        counted = as_binned(f"the column '{columns[0].name}'", events, axes, counts=role == "observed")
        return counted._replace(label=axis_label(columns[0].name))

    def _listed(self, column: Column, axes: Axes, role: str) -> Binned:
        """A column that does not fit the edges is unbinned by the same rule as a plain array."""
        counted = as_binned(f"the column '{column.name}'", column.numbers(), axes, counts=role == "observed")
        if counted.axes is None or column.role:
            raise HepnestError(
                f"it has {len(column.cells)} rows, but the edges make {np.prod(shape_of(axes))} bins. "
                f"If the rows are events, give column='{column.name}'."
            )
        return self._counted(self.columns.index(column) + 1, axes, role)

    def _bins(self, main: Column, axes: Axes | None) -> tuple[Axes | None, Array, str]:
        """The edges if the table tells them, the row of each bin, and the axis's label."""
        lows, highs, centres = self._with_role("low", "edge"), self._with_role("high"), self._with_role("centre")
        if pair := self._unnamed_edges():
            lows, highs, centres = pair[:1], pair[1:], []
        rows, widths = np.arange(len(main.cells)), self._with_role("width")
        places = lows or highs or centres
        if not places:
            return None, rows, ""
        unit = next((unit for column in lows + highs + centres if (unit := unit_of(column.name))), None)
        label = next((text for column in centres[:1] + lows[:1] if (text := axis_label(column.name))), "")

        def gev(column: Column) -> Array:
            return in_gev(column.numbers(), unit_of(column.name) or unit)

        if len(lows) == len(highs) > 0:
            return *_grid([(gev(low), gev(high)) for low, high in zip(lows, highs, strict=True)], main), label
        if len(places) > 1:
            raise HepnestError(f"several columns could place the bins ({self._list(places)}). Give low and high.")
        x, share = gev(places[0]), 0.0 if lows else 1.0 if highs else 0.5
        if widths:
            return *_grid([(x - share * gev(widths[0]), x + (1 - share) * gev(widths[0]))], main), label
        if lows and len(x) > 1 and not main.cells[-1]:
            return *_grid([(x[:-1], x[1:])], main), label
        rows = np.argsort(x, kind="stable")
        for k in np.flatnonzero(np.diff(x[rows]) == 0)[:1]:
            raise HepnestError(f"{main.place(rows[k])} and {main.place(rows[k + 1])} are both at {x[rows[k]]:g}.")
        if axes is not None:
            _check_inside(x[rows], axes, places[0].name)
            return axes, rows, label
        edges = _even_edges(x, share)
        return None if edges is None else (edges,), rows, label

    def _values(self, column: Column, axes: Axes | None) -> Array:
        if axes is None or len(axes) == 1:
            check_not_density(column.name, axes[0] if axes else None)
        values = column.numbers(may_lack=True)
        column.check_digits(values)
        if "%" in column.name:
            raise HepnestError(f"the column '{column.name}' is a percentage. Give numbers of events.")
        return values


def _grid(ends: list[tuple[Array, Array]], column: Column) -> tuple[Axes, Array]:
    """Rows may come in any order, but must cover the range once."""
    axes, indices = [], []
    for low, high in ends:
        for row in np.flatnonzero(~(high > low))[:1]:
            raise HepnestError(f"the bin on {column.place(row)} runs from {low[row]:g} to {high[row]:g}.")
        starts, index = np.unique(low, return_inverse=True)
        edges = np.append(starts, high.max())
        slack = 0.01 * np.nan_to_num(high - low, posinf=0)  # for edges that were rounded
        for row in np.flatnonzero((high < edges[index + 1] - slack) | (high > edges[index + 1] + slack))[:1]:
            raise HepnestError(
                f"the bin on {column.place(row)} ends at {high[row]:g}, but the next starts at "
                f"{edges[index[row] + 1]:g}. Bins must have no gaps or overlaps."
            )
        axes.append(edges)
        indices.append(index)
    check_size(shape_of(tuple(axes)))
    order, rows = np.full(shape_of(tuple(axes)), -1), np.arange(len(indices[0]))
    order[tuple(indices)] = rows
    for row in np.flatnonzero(order[tuple(indices)] != rows)[:1]:
        raise HepnestError(
            f"the bin on {column.place(row)} is given again on {column.place(order[tuple(indices)][row])}."
        )
    for index in np.argwhere(order < 0)[:1]:
        raise HepnestError(f"no row has the bin that starts at {[float(axes[k][i]) for k, i in enumerate(index)]}.")
    return tuple(axes), order


def _even_edges(x: Array, share: float = 0.5) -> Array | None:
    """For points that lie a `share` of the way through their bins. Uneven ones do not fix the edges."""
    if len(x) < 2 or not np.isfinite(x).all() or not np.ptp(x):
        return None
    step = np.ptp(x) / (len(x) - 1)
    edges = x.min() + step * (np.arange(len(x) + 1) - share)
    return edges if np.allclose(np.sort(x), edges[:-1] + share * step, rtol=0, atol=0.02 * step) else None


def _check_inside(x: Array, axes: Axes, name: str) -> None:
    edges, slack = axes[0], 1e-9 * np.abs(x)
    if shape_of(axes) != x.shape or np.any((x < edges[:-1] - slack) | (x > edges[1:] + slack)):
        raise HepnestError(
            f"the {len(x)} rows of '{name}' do not fall one in each bin of the edges. "
            f"If they are unbinned values, choose them with column='{name}'."
        )
