"""Histograms as users hold them (arrays, `hist` objects, or dicts of either), laid end to end as one row of bins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.inputs import numbers


@dataclass(frozen=True)
class Binning:
    names: tuple[str, ...]  # one empty name, if the histogram did not come in a dict
    sizes: tuple[int, ...]
    edges: tuple[Array | None, ...]

    def label(self, index: int) -> str:
        which = int(np.searchsorted(np.cumsum(self.sizes), index, "right"))
        return f"bin {index - sum(self.sizes[:which])}{_of(self.names[which])}"

    def labels(self, indices: Array) -> str:
        more = f" and {len(indices) - 4} more" if len(indices) > 4 else ""
        return ", ".join(self.label(index) for index in indices[:4]) + more

    def split(self, row: Array) -> list[Array]:
        return np.split(row, np.cumsum(self.sizes)[:-1], axis=-1)

    def shaped(self, row: Array) -> Any:
        """As the histograms came: one array, or a dict of them."""
        return row if self.names == ("",) else dict(zip(self.names, self.split(row), strict=True))


class Bins(NamedTuple):
    binning: Binning
    values: Array
    variances: Array | None


def read_bins(histograms: Any, role: str, like: Binning | None = None, like_role: str = "the surrogate") -> Bins:
    """A dict is put in the order of `like`. A plain array may stand for all of its histograms, end to end."""
    named = {str(k): v for k, v in histograms.items()} if isinstance(histograms, Mapping) else {"": histograms}
    if like and set(named) != set(like.names) and not (set(named) == {""} and not hasattr(histograms, "axes")):
        raise HepnestError(f"{role} has the histograms {list(named)}, but {like_role} has {list(like.names)}.")
    if not named:
        raise HepnestError(f"{role} has no histograms.")
    is_joined = like is not None and set(named) != set(like.names)
    names = like.names if like and not is_joined else tuple(named)
    values, variances, edges = zip(*(_one(named[name], f"{role}{_of(name)}") for name in names), strict=True)
    binning = Binning(names, tuple(map(len, values)), edges)
    if like:
        _check_alike(binning, Binning(("",), (sum(like.sizes),), (None,)) if is_joined else like, role, like_role)
    binning, row = like or binning, np.concatenate(values)
    if len(faulty := np.flatnonzero(~np.isfinite(row))):
        raise HepnestError(f"{role} is {row[faulty[0]]} in {binning.labels(faulty)}.")
    return Bins(binning, row, None if any(v is None for v in variances) else np.concatenate(variances))


def read_rows(histograms: Any, role: str, n_points: int, like: Binning | None = None) -> Bins:
    """The histograms of each point, as a list by point, or as a dict of such lists by name."""
    histograms = np.asarray(histograms) if hasattr(histograms, "columns") else histograms  # a data frame, by rows
    columns = histograms if isinstance(histograms, Mapping) else {"": histograms}
    for name, column in columns.items():
        if not isinstance(column, Sequence | np.ndarray) or getattr(column, "ndim", 1) == 0 or len(column) != n_points:
            raise HepnestError(f"There are {n_points} parameter points, so {role}{_of(name)} must list one for each.")
    rows: list[Bins] = []
    for k in range(n_points):
        row = {name: column[k] for name, column in columns.items()} if columns is histograms else histograms[k]
        rows.append(read_bins(row, f"Point {k} of {role}", like, "the first histogram"))
        like = rows[0].binning
    variances = [row.variances for row in rows if row.variances is not None]
    values = np.array([row.values for row in rows])
    return Bins(rows[0].binning, values, np.array(variances) if len(variances) == n_points else None)


def _one(histogram: Any, role: str) -> tuple[Array, Array | None, Array | None]:
    if not hasattr(histogram, "variances"):
        if not (values := numbers(role, histogram).ravel()).size:
            raise HepnestError(f"{role} has no bins.")
        return values, None, None
    variances, axes = histogram.variances(), histogram.axes
    edges = np.concatenate([np.asarray(axis.edges() if callable(axis.edges) else axis.edges) for axis in axes])
    return np.ravel(histogram.values()).astype(float), None if variances is None else np.ravel(variances), edges


def _check_alike(binning: Binning, like: Binning, role: str, like_role: str) -> None:
    for k, name in enumerate(like.names):
        if binning.sizes[k] != like.sizes[k]:
            raise HepnestError(f"{role} has {binning.sizes[k]} bins{_of(name)}, but {like_role} has {like.sizes[k]}.")
        edges, wanted = binning.edges[k], like.edges[k]
        if edges is None or wanted is None:
            continue
        if edges.shape != wanted.shape:
            raise HepnestError(f"{role} has other axes{_of(name)} than {like_role}.")
        if len(moved := np.flatnonzero(~np.isclose(edges, wanted, rtol=1e-6, atol=1e-9 * np.abs(wanted).max()))):
            raise HepnestError(
                f"{role} has edge {moved[0]}{_of(name)} at {edges[moved[0]]:g}, but {like_role} has it at "
                f"{wanted[moved[0]]:g}. Give them all the same bins."
            )


def _of(name: str) -> str:
    return f" of '{name}'" if name else ""
