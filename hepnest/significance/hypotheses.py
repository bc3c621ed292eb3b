"""The signals that a search tries: a grid of widths and masses, and each one's share in each bin."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.inputs import numbers
from hepnest.significance.shapes import Shape, Template, signal_shapes
from hepnest.significance.spectrum import Spectrum

MAX_HYPOTHESES, MAX_SHARES = 50_000, 8_000_000
_STEPS_PER_WIDTH, _WIDTH_RATIO = 6, 1.25
_NEGLIGIBLE = 1e-7  # of a signal's events, in one bin


@dataclass(frozen=True)
class Hypotheses:
    """`masses` and `widths` are (widths, masses). `shares` is sparse, with a row for each of their entries."""

    masses: Array
    widths: Array
    shares: Any
    resolutions: Array | None = None  # of the bins at each mass, if those step through a range

    @classmethod
    def of(cls, spectrum: Spectrum, signal: Any, masses: Any, width: Any, relative_width: Any) -> Hypotheses:
        from scipy import sparse

        if not is_resonance(signal):
            if not (masses is None and width is None and relative_width is None):
                raise HepnestError("A signal that is given bin by bin has no mass or width to scan. See Template.")
            unknown, yields = np.full((1, 1), np.nan), signal_yields(signal, spectrum)
            return cls(unknown, unknown, sparse.csr_array(yields.reshape(1, -1) / yields.sum()))
        edges, widths_at = spectrum.finite_edges("A scan in mass"), _widths(signal, width, relative_width)
        points = _masses(masses, edges, widths_at)
        if len(points) * len(widths_at(points[0])) > MAX_HYPOTHESES:
            raise _too_many()
        widths = np.transpose([widths_at(mass) for mass in points])
        grid = np.broadcast_to(points, widths.shape)
        parts: list[Any] = []
        for rows in np.array_split(np.arange(grid.size), min(1 + grid.size * len(edges) // 1_000_000, grid.size)):
            shares = signal_shapes(signal, edges, grid.flat[rows], widths.flat[rows])
            for row in rows[shares.sum(axis=1) < 1e-3][:1]:
                raise HepnestError(
                    f"A signal at {grid.flat[row]:g} lies outside the bins, {edges[0]:g} to {edges[-1]:g}."
                )
            parts.append(sparse.csr_array(shares * (shares > _NEGLIGIBLE)))
            if sum(part.nnz for part in parts) > MAX_SHARES:
                raise _too_many()
        is_range = masses is None or np.size(masses) == 2
        return cls(grid, widths, sparse.vstack(parts, format="csr"), _resolutions(points, edges) if is_range else None)

    def only(self, indices: Array) -> Hypotheses:
        return Hypotheses(self.masses.flat[indices][None], self.widths.flat[indices][None], self.shares[indices])

    def distinct(self) -> Array:
        """A range of masses has steps for its narrowest width. These signals give each width steps of its own."""
        if self.resolutions is None:
            return np.arange(self.masses.size)
        strides = np.hypot(self.widths, self.resolutions) / np.hypot(self.widths[0], self.resolutions)
        is_kept = np.diff(np.floor(np.cumsum(1 / np.maximum(strides, 1), axis=1)), prepend=0) > 0
        is_kept[:, [0, -1]] = True
        return np.flatnonzero(is_kept)


def is_resonance(signal: Any) -> bool:
    """And not yields by bin."""
    return isinstance(signal, str | Shape) or callable(signal)


def signal_yields(signal: Any, spectrum: Spectrum) -> Array:
    yields = np.atleast_1d(numbers("signal", signal.values() if hasattr(signal, "axes") else signal))
    if yields.shape != spectrum.observed.shape or not (np.all(np.isfinite(yields) & (yields >= 0)) and yields.any()):
        raise HepnestError("signal must have a number for each bin, none of them negative and not all 0.")
    return yields


def _widths(signal: Any, width: Any, relative_width: Any) -> Callable[[float], Array]:
    """The widths to try at a mass, the narrowest first."""
    if width is None and relative_width is None and isinstance(signal, Template):
        width = signal.width
    if (width is None) == (relative_width is None):
        raise HepnestError("Give the signal's width in GeV, or its relative_width. A pair is a range to scan.")
    if callable(width):
        return lambda mass: _positive("width", width(mass))[:1]
    given = np.sort(_positive("width", relative_width if width is None else width))
    if len(given) == 2:
        given = np.geomspace(given[0], given[1], 1 + int(np.ceil(np.log(given[1] / given[0]) / np.log(_WIDTH_RATIO))))
    return lambda mass: _positive("width", given * (mass if width is None else 1))


def _masses(masses: Any, edges: Array, widths_at: Callable[[float], Array]) -> Array:
    """A pair is a range, which is stepped through finely. By default it ends a width short of the spectrum's ends."""
    if masses is None:
        first_centre, margin = edges[:2].mean(), (edges[-1] - edges[0]) / 4
        masses = edges[0] + min(widths_at(first_centre)[0], margin), edges[-1] - min(widths_at(edges[-1])[0], margin)
    given = np.sort(np.ravel(numbers("masses", masses)))
    if not (len(given) and np.isfinite(given).all()):
        raise HepnestError(f"masses must be a mass, a pair for a range, or a list, not {masses!r}.")
    if len(given) != 2:
        return given
    points = [given[0]]
    while points[-1] < given[1]:
        points.append(
            points[-1] + np.hypot(widths_at(points[-1])[0], _resolutions(points[-1], edges)) / _STEPS_PER_WIDTH
        )
        if len(points) > MAX_HYPOTHESES:
            raise _too_many()
    return np.interp(points, [points[0], points[-1]], given)


def _resolutions(masses: Array, edges: Array) -> Array:
    """The standard deviation of a flat bin."""
    bins = np.clip(np.searchsorted(edges, masses) - 1, 0, len(edges) - 2)
    return (edges[bins + 1] - edges[bins]) / 3.5


def _positive(name: str, given: Any) -> Array:
    values = np.ravel(numbers(name, given))
    if not (len(values) and np.all(np.isfinite(values) & (values > 0))):
        raise HepnestError(f"The signal's {name} must be positive, not {values.tolist()}.")
    return values


def _too_many() -> HepnestError:
    return HepnestError(
        f"This scan has over {MAX_HYPOTHESES:,} signals, or over {MAX_SHARES:,} bins in all of them. "
        "Scan a smaller range, list the masses, or merge bins."
    )
