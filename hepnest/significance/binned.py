"""The many ways to give the contents of bins, reduced to one: values, with edges if they are known."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.inputs import numbers

MAX_BINS = 100_000
Axes = tuple[Array, ...]


@dataclass(frozen=True, eq=False)
class Unbinned:
    """One value for each event, or a pair for two dimensions, to be counted between `edges`."""

    values: ArrayLike
    weights: ArrayLike | None = None  # for a simulated background


class Binned(NamedTuple):
    values: Array
    axes: Axes | None
    label: str = ""
    weighted: Array | None = None  # which bins are sums of weights, where that is known


def check_size(shape: tuple[int, ...]) -> None:
    if np.prod(shape) > MAX_BINS:
        raise HepnestError(
            f"A spectrum may have {MAX_BINS:,} bins, and this has {np.prod(shape):,}. Merge bins, "
            "or give edges if these are unbinned values."
        )


def as_axes(edges: Any) -> Axes:
    """One array of increasing edges for each dimension. The outermost may be infinite."""
    is_pair = isinstance(edges, tuple | list | np.ndarray) and np.iterable(edges) and len(edges) == 2
    axes = tuple(numbers("edges", axis) for axis in (edges if is_pair and np.iterable(edges[0]) else [edges]))
    if any(axis.ndim != 1 or len(axis) < 2 for axis in axes):
        raise HepnestError("edges must list the boundaries of the bins, at least two, or be a pair of such lists.")
    check_size(shape_of(axes))
    for axis in axes:
        for i in np.flatnonzero(~(axis[1:] > axis[:-1]))[:1]:
            raise HepnestError(f"edges must increase, but bin {i} runs from {axis[i]:g} to {axis[i + 1]:g}.")
    return axes


def shape_of(axes: Axes) -> tuple[int, ...]:
    return tuple(len(axis) - 1 for axis in axes)


def as_binned(name: str, source: Any, axes: Axes | None, counts: bool) -> Binned:
    """`axes` bin unbinned values. `counts` says that the contents of bins could only be whole numbers."""
    if hasattr(source, "axes") and callable(getattr(source, "values", None)):
        return _from_histogram(name, source)
    if isinstance(source, Unbinned):
        return _count(name, source, axes)
    if _is_numpy_histogram(source):
        return Binned(numbers(name, source[0]), as_axes(source[1] if len(source) == 2 else source[1:]))
    values = numbers(name, source)
    if axes is not None and _cannot_be_bins(values, axes, counts):
        return _count(name, Unbinned(values), axes)
    return Binned(values, None)


def _is_numpy_histogram(source: Any) -> bool:
    """What `np.histogram`, `histogram2d` or `histogramdd` returns. No rectangular array looks like this."""
    if not isinstance(source, tuple | list) or len(source) not in (2, 3) or not all(map(np.iterable, source)):
        return False
    first, second = source[:2]
    is_nested = len(first) > 0 and np.iterable(first[0])
    return is_nested or (len(source) == 2 and len(first) != len(second))


def _cannot_be_bins(values: Array, axes: Axes, counts: bool) -> bool:
    """Fractions, in a number that is no slip with edges, centres or overflow bins."""
    if values.ndim != len(axes) or values.shape[1:] not in ((), (2,)) or values.shape == shape_of(axes):
        return False
    n_bins = int(np.prod(shape_of(axes)))
    is_far = abs(len(values) - n_bins) > 2 if counts else len(values) > 2 * n_bins + 2
    return is_far and bool(np.any(np.abs(np.modf(values)[0]) > 0))


def _count(name: str, events: Unbinned, axes: Axes | None) -> Binned:
    if axes is None:
        raise HepnestError(f"{name} holds unbinned values. Give the edges of the bins to count them in.")
    values = numbers(name, events.values)
    if values.ndim != len(axes) or values.shape[1:] not in ((), (2,)):
        raise HepnestError(f"{name} needs {len(axes)} number(s) for each event, but has the shape {values.shape}.")
    values = values.reshape(len(values), len(axes))
    for i in np.flatnonzero(~np.isfinite(values).all(axis=1))[:1]:
        raise HepnestError(f"{name}: event {i} has the value {values[i].squeeze()}.")
    weights = None if events.weights is None else numbers("weights", events.weights)
    if weights is not None and weights.shape != (len(values),):
        raise HepnestError(f"{name} has {len(values)} events, but its weights have the shape {weights.shape}.")
    sums = np.histogramdd(values, axes, weights=weights)[0]
    if len(values) and not sums.any():
        raise HepnestError(
            f"None of the {len(values):,} unbinned values of {name}, from {values.min():g} to {values.max():g}, "
            "lies between the edges. Are the units the same?"
        )
    weighted = None if weights is None else np.histogramdd(values[weights != 1], axes)[0] > 0
    return Binned(sums, axes, weighted=weighted)


def _from_histogram(name: str, histogram: Any) -> Binned:
    """Anything that follows the Unified Histogram Interface. Under- and overflow are left out."""
    if histogram.kind != "COUNT":
        raise HepnestError(f"{name} is a profile, whose bins hold means. A spectrum holds counts.")
    if len(histogram.axes) > 2:
        raise HepnestError(f"{name} has {len(histogram.axes)} dimensions. Project it onto one or two.")
    check_size(tuple(map(len, histogram.axes)))
    values, variances = numbers(name, histogram.values()), histogram.variances()
    # Variances are None once weights were used without a record of them, and 0 where nobody set them.
    weighted = values != 0 if variances is None else (variances != 0) & ~np.isclose(variances, values, rtol=1e-5)
    first = histogram.axes[0]
    label = str(first.member("fTitle") if hasattr(first, "member") else getattr(first, "label", ""))
    if any(axis.traits.discrete and isinstance(axis[0], str) for axis in histogram.axes):
        return Binned(values, None, label, weighted)
    edges = [axis.edges() if callable(axis.edges) else axis.edges for axis in histogram.axes]
    return Binned(values, as_axes(edges if len(edges) == 2 else edges[0]), label, weighted)
