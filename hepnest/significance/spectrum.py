"""Observed counts with their background, checked so that a Poisson likelihood makes sense."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.significance.binned import Axes, Binned, as_axes, as_binned, check_size, shape_of

MAX_COUNT = 1e15  # float64 still tells whole numbers apart
_EXPECTATIONS = ("background", "background_error", "signal")


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum:
    observed: Array  # float64 whole numbers, 1-d or 2-d
    background: Array | None = None
    edges: Array | tuple[Array, Array] | None = None  # a pair in 2-d; the outermost may be infinite
    background_error: Array | None = None  # absolute, independent from bin to bin
    signal: Array | None = None  # a template, if the file has one
    label: str = ""  # of the x axis, the user's text

    def finite_edges(self, purpose: str) -> Array:
        """The edges, for work that needs a mass for every bin."""
        if np.ndim(self.observed) != 1:
            raise HepnestError(f"{purpose} needs a spectrum of one dimension.")
        if self.edges is None:
            raise HepnestError(f"{purpose} needs the edges of the bins. Give edges, or a table with low and high.")
        if not np.isfinite(self.edges).all():
            raise HepnestError(f"{purpose} cannot use a bin with an infinite edge. Leave that bin out.")
        return np.asarray(self.edges)

    def between(self, low: float, high: float) -> Spectrum:
        """The bins that lie wholly between two masses."""
        kept, axes = _bins_between(None if self.edges is None else as_axes(self.edges), low, high)
        columns = {name: getattr(self, name) for name in ("observed", *_EXPECTATIONS)}
        return replace(self, edges=axes[0], **{name: each[kept] for name, each in columns.items() if each is not None})

    def __repr__(self) -> str:
        text = (
            f"Spectrum of {np.sum(self.observed):,.0f} events in {' × '.join(map(str, np.shape(self.observed)))} bins"
        )
        if isinstance(self.edges, np.ndarray):
            text += f" from {self.edges[0]:g} to {self.edges[-1]:g}"
        if self.background is None:
            return f"{text}, with no background"
        return f"{text}, with a background of {np.sum(self.background):,.1f}"


def as_spectrum(observed: Any, background: Any = None, edges: Any = None, background_error: Any = None) -> Spectrum:
    """Check counts that are given as numbers, a histogram, `Unbinned` values, a `Spectrum` or the path of a file.

    `background` and `background_error` replace those of a `Spectrum` or a file, and `background=False` drops them.
    A single number stands for every bin. Text is a path, or a name in the file of the observed counts.
    """
    axes = None if edges is None else as_axes(edges)
    sources = {"background": background, "background_error": background_error}
    is_replaced = background is not None
    if isinstance(observed, str | os.PathLike):
        from hepnest.significance.inputs.reading import is_file, read_contents

        is_replaced &= not isinstance(background, str) or is_file(background)  # a column keeps the file's errors
        choices: dict[str, Any] = dict.fromkeys(("observed", "signal"))
        for name in list(sources):
            if isinstance(sources[name], str | os.PathLike) or (sources[name] is None and not is_replaced):
                choices[name] = sources.pop(name)
        found = read_contents(observed, choices, axes)
    else:
        given = observed if isinstance(observed, Spectrum) else Spectrum(observed)
        axes = _common_axes("The spectrum", None if given.edges is None else as_axes(given.edges), axes)
        data = as_binned("observed", given.observed, axes, counts=True)
        found = {"observed": data._replace(label=given.label or data.label)}
        sources["signal"] = given.signal
        if not is_replaced:
            sources |= {name: getattr(given, name) for name, source in sources.items() if source is None}
    for name, source in sources.items():
        if source is not None and source is not False:
            found[name] = _contents(name, source, axes or found["observed"].axes)
    return checked_spectrum(found, axes)


def _contents(name: str, source: Any, axes: Axes | None) -> Binned:
    if not isinstance(source, str | os.PathLike):
        return as_binned(name, source, axes, counts=False)
    from hepnest.significance.inputs.reading import read_contents

    return read_contents(source, {name: None}, axes)[name]


def checked_spectrum(found: dict[str, Binned], axes: Axes | None, between: Sequence[float] | None = None) -> Spectrum:
    """`found` is keyed by the fields of a spectrum. Bins outside `between` are dropped unchecked."""
    if "background_error" in found and "background" not in found:
        raise HepnestError("background_error is the error of a background, but no background is given.")
    for name, contents in found.items():
        axes = _common_axes(name, contents.axes, axes)
    data = found["observed"]
    shape = _checked_shape(np.atleast_1d(data.values).shape, axes)
    kept, axes = (slice(None), axes) if between is None else _bins_between(axes, *between)
    weighted = np.broadcast_to(False if data.weighted is None else data.weighted, shape)
    counts = _counts(data.values.reshape(shape)[kept], weighted[kept], axes)
    columns = {name: _spread(name, found[name].values, shape)[kept] for name in _EXPECTATIONS if name in found}
    for name, values in columns.items():
        _check_range(name, values, axes)
    if "background" in columns:
        _check_possible(counts, columns["background"], axes)
    edges: Any = axes[0] if axes is not None and len(axes) == 1 else axes
    return Spectrum(counts, edges=edges, label=data.label, **columns)


def _bins_between(axes: Axes | None, low: float, high: float) -> tuple[slice, Axes]:
    if axes is None or len(axes) != 1:
        raise HepnestError("A range of masses needs a spectrum of one dimension, with edges.")
    edges = axes[0]
    inside = np.flatnonzero((edges >= low - 1e-9 * abs(low)) & (edges <= high + 1e-9 * abs(high)))
    if len(inside) < 2:
        raise HepnestError(f"No bin lies between {low:g} and {high:g}: they span {edges[0]:g} to {edges[-1]:g}.")
    return slice(inside[0], inside[-1]), (edges[inside],)


def _common_axes(name: str, own: Axes | None, known: Axes | None) -> Axes | None:
    if own is None or known is None:
        return known or own
    if shape_of(own) != shape_of(known):
        raise HepnestError(
            f"{name} has {_size(shape_of(own))} bins, but the other edges make {_size(shape_of(known))}."
        )
    for mine, theirs in zip(own, known, strict=True):
        slack = 1e-3 * np.min(np.diff(theirs), initial=np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        for i in np.flatnonzero(~np.isclose(mine, theirs, rtol=0, atol=slack))[:1]:
            raise HepnestError(f"{name} is binned differently: its edge {i} is {mine[i]:g}, not {theirs[i]:g}.")
    return known


def _checked_shape(shape: tuple[int, ...], axes: Axes | None) -> tuple[int, ...]:
    if len(shape) > 2 or 0 in shape:
        raise HepnestError(f"observed must have bins in one or two dimensions, but has the shape {shape}.")
    if axes is not None and shape != shape_of(axes):
        raise HepnestError(
            f"observed has {_size(shape)} entries, but the edges make {_size(shape_of(axes))} bins. "
            "Counts need one edge more than there are bins. For one value an event, write Unbinned(values)."
        )
    check_size(shape)
    return shape


def _counts(values: Array, weighted: Array, axes: Axes | None) -> Array:
    _check_range("observed", values, axes)
    counts = np.round(values)
    for index in np.argwhere(np.abs(values - counts) > 1e-6)[:1]:
        raise HepnestError(
            f"observed is {values[tuple(index)]:.10g} in {_bin(index, axes)}, which is not a whole number. "
            + _advice_on_fractions(values, axes)
        )
    for index in np.argwhere(weighted)[:1]:
        raise HepnestError(
            f"observed is weighted or scaled in {_bin(index, axes)}, so it is not Poisson distributed. "
            "Give unweighted counts. If these are counts all the same, give them as a plain array."
        )
    return counts


def _advice_on_fractions(values: Array, axes: Axes | None) -> str:
    if axes is not None and len(axes) == 1 and np.isfinite(axes[0]).all():
        counts = values * np.diff(axes[0])
        if np.allclose(counts, np.round(counts), rtol=1e-5, atol=0.01):
            return "These look like counts per GeV: multiply them by the widths of the bins."
    return "Give counts, not counts per GeV or sums of weights. Unbinned values need edges, and Unbinned(values)."


def _spread(name: str, values: Array, shape: tuple[int, ...]) -> Array:
    if values.ndim and values.shape != shape:
        raise HepnestError(
            f"{name} has {_size(values.shape)} entries, but observed has {_size(shape)} bins. "
            "For one value an event, write Unbinned(values)."
        )
    return np.full(shape, values)


def _check_range(name: str, values: Array, axes: Axes | None) -> None:
    for index in np.argwhere(~((values >= 0) & (values <= MAX_COUNT)))[:1]:
        value = values[tuple(index)]
        fault = (
            "is missing or not a number"
            if np.isnan(value)
            else "is negative"
            if value < 0
            else f"exceeds {MAX_COUNT:g}"
        )
        raise HepnestError(f"{name} is {value:g} in {_bin(index, axes)}, which {fault}.")


def _check_possible(counts: Array, background: Array, axes: Axes | None) -> None:
    for index in np.argwhere((background == 0) & (counts > 0))[:1]:
        raise HepnestError(
            f"background is 0 in {_bin(index, axes)}, where the count is {counts[tuple(index)]:.0f}. "
            "That is impossible under this background. Give it a value, merge the bin with another, or leave it out."
        )
    if not background.any():
        raise HepnestError("background is 0 in every bin.")


def _size(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))


def _bin(index: Array, axes: Axes | None) -> str:
    name = f"bin {index[0] if len(index) == 1 else tuple(index.tolist())}"
    if axes is None:
        return name
    return f"{name} ({', '.join(f'{axis[i]:g} to {axis[i + 1]:g}' for axis, i in zip(axes, index, strict=True))})"
