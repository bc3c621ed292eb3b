"""One spectrum in a hunt: its pseudo-experiments, their backgrounds, and a proposal that puts bumps into them."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, whole_number
from hepnest.numerics.arrays import Array
from hepnest.numerics.inputs import numbers
from hepnest.significance.backgrounds import Background
from hepnest.significance.bumps.on_off import likeliest_way
from hepnest.significance.bumps.windows import Axis, Found, Windows
from hepnest.significance.counts import Counts
from hepnest.significance.spectrum import Spectrum
from hepnest.significance.tilts import Directions, Tilts

_LEAST_RELATIVE_ERROR = 1e-7  # its count of 1e14 is still a whole number


@dataclass(frozen=True)
class Channel:
    """A state holds the bins, then a count that measures the background of each uncertain bin, then constraints."""

    spectrum: Spectrum
    background: Background
    kept: tuple[Array, Array]  # along each axis, the bins that are not empty by construction
    windows: Windows

    @classmethod
    def of(
        cls, spectrum: Spectrum, background: Background, *, widths: Any, width_step: Any, scan_step: Any,
        deficit: bool, sideband: bool, sideband_width: Any, masses: Any,
    ) -> Channel:  # fmt: skip
        n_axes = spectrum.observed.ndim
        exists = np.atleast_2d(background.means[: spectrum.observed.size].reshape(spectrum.observed.shape) > 0)
        kept = np.flatnonzero(exists.any(axis=1)), np.flatnonzero(exists.any(axis=0))
        options = zip(
            kept[-n_axes:],
            _by_axis("sideband_width", sideband_width, n_axes),
            _by_axis("widths", widths, n_axes, rank=1),
            _by_axis("width_step", width_step, n_axes),
            _by_axis("scan_step", scan_step, n_axes),
            strict=True,
        )
        axes = [Axis.of(0, 1, 1, 1, 1)]
        axes += [Axis.of(*_scanned(spectrum, bins, margin, masses), *rest) for bins, margin, *rest in options]
        return cls(spectrum, background, kept, Windows((axes[-2], axes[-1]), -1.0 if deficit else 1.0, sideband))

    @property
    def is_fixed(self) -> bool:
        return not (self.background.is_fitted or len(self._uncertain))

    @property
    def data(self) -> Array:
        return np.insert(self.background.data, self._n_bins, self._measured)

    @functools.cached_property
    def null(self) -> Counts:
        """The background-only fit to the data."""
        means, bins = self.background.means.copy(), self._uncertain
        pulled = (self.background.data[bins] + self._measured) / (means[bins] + self._measured)
        means[bins] *= pulled
        return Counts(np.insert(means, self._n_bins, self._measured * pulled), self._n_bins + len(bins))

    def backgrounds(self, states: Array) -> Array:
        """In each bin, as each state gives it. There is one row if it is fixed."""
        if self.is_fixed:
            return self.background.means[None]
        counts, measured, constraints = np.hsplit(states, [self._n_bins, self.null.n_counts])
        if self.background.is_fitted:
            means = self.background.refit(np.hstack([counts, constraints])).means[:, : self._n_bins]
        else:
            means = np.tile(self.background.means, (len(states), 1))
        means[:, self._uncertain] *= measured / self._measured
        return means

    def scan(self, states: Array, windows: Windows | None = None) -> Found:
        """Windows are in bins of the spectrum as it was given. Where no bin has an excess, they are empty."""
        layers = (layer.take(self._cells, axis=1) for layer in (states, self.backgrounds(states), self._given))
        found = (windows or self.windows).scan(*layers)
        for bins, (first, end) in zip(self.kept, found.windows.transpose(1, 2, 0), strict=True):
            first[:], end[:] = np.where(end > first, [bins[first], bins[end - 1] + 1], 0)
        return found

    def tilts(self, sigmas: float, n_channels: int) -> Tilts:
        """Toward a window that is `sigmas` from its background."""
        from scipy import sparse

        fineness, null, bins = max(8, sigmas**2 / 3) / self.spectrum.observed.ndim, self.null, self._uncertain
        rows, columns = (a.spread(fineness, len(k)) for a, k in zip(self.windows.axes, self.kept, strict=True))
        windows = (
            sparse.kron(rows, columns, format="csr")
            @ sparse.eye_array(self._n_bins, null.n_dim, format="csr")[self._cells.ravel()]
        )
        windows = windows[windows @ null.means > 0]
        signals, distances = self.windows.sign * windows, np.full(windows.shape[0], sigmas)
        if len(bins):
            nominal, variances = self._given @ windows[:, : self._n_bins].T
            ways = likeliest_way(windows @ null.means, variances / nominal, self.windows.sign * sigmas)
            to_measured = sparse.coo_array(
                (self.dispersions[bins], (bins, self._n_bins + np.arange(len(bins)))), (null.n_dim,) * 2
            )
            signals = (windows * ways.of_count[:, None] + (windows @ to_measured) * ways.of_background[:, None]).tocsr()
            distances = ways.sigmas
        slopes = None
        if self.background.is_fitted:
            slopes = np.insert(self.background.slopes, [self._n_bins] * len(bins), 0, axis=1)
        directions = Directions.of(null, signals, slopes)
        # A refit absorbs part of a bump, which must then be larger. Side bands exaggerate one instead.
        kept = directions.kept
        if self.windows.sideband:
            kept = kept / Directions.of(null, signals, null.means[None] * null.is_count).kept ** 2
        return Tilts.of(null, directions, distances / kept, n_channels)

    @property
    def dispersions(self) -> Array:
        """The variance of each bin's background, over its mean."""
        return self._given[1] / (self._given[0] + 1e-300)

    @functools.cached_property
    def _given(self) -> Array:
        """Two rows: the given background and its variance."""
        rows = np.zeros((2, self._n_bins))
        if self.spectrum.background is not None and self.spectrum.background_error is not None:
            rows[:] = self.spectrum.background.ravel(), self.spectrum.background_error.ravel() ** 2
        return rows

    @property
    def _n_bins(self) -> int:
        return self.spectrum.observed.size

    @functools.cached_property
    def _cells(self) -> Array:
        return np.atleast_2d(np.arange(self._n_bins).reshape(self.spectrum.observed.shape))[np.ix_(*self.kept)]

    @functools.cached_property
    def _uncertain(self) -> Array:
        means, variances = self._given
        return np.flatnonzero((variances > (_LEAST_RELATIVE_ERROR * means) ** 2) & (means > 0))

    @functools.cached_property
    def _measured(self) -> Array:
        means, variances = self._given[:, self._uncertain]
        return means**2 / variances


def _by_axis(name: str, given: Any, n_axes: int, rank: int = 0) -> list[Any]:
    """An option of two dimensions may be given once, or for each axis."""
    if n_axes == 1 or np.array(given, dtype=object).ndim <= rank:
        return [given] * n_axes
    if len(given) != n_axes:
        raise HepnestError(f"Give {name} once, or once for each of the two axes, not as {given!r}.")
    return list(given)


def _scanned(spectrum: Spectrum, bins: Array, margin: Any, masses: Any) -> tuple[int, int]:
    """The first and the end of the kept bins that windows may cover."""
    margin = whole_number("sideband_width", margin, 0)
    if masses is None:
        return margin, len(bins) - margin
    if np.shape(masses) != (2,):
        raise HepnestError(f"masses is the range to scan, as a pair, not {masses!r}.")
    inside = spectrum.between(*np.sort(numbers("masses", masses))).edges
    first, end = np.searchsorted(bins, np.searchsorted(np.asarray(spectrum.edges), np.asarray(inside)[[0, -1]]))
    return max(first, margin), min(end, len(bins) - margin)


def of_channel(option: str, given: Any, name: str | None) -> Any:
    """An option is a dict by channel, or else the same for all."""
    if not isinstance(given, Mapping):
        return given
    if name not in given:
        raise HepnestError(f"{option} is given for {list(given)}, which are not the channels of observed.")
    return given[name]
