"""A bank of one-dimensional densities on (0, 1): histograms whose edges and heights both adapt."""

from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array, Floats1, Floats2
from hepnest.numerics.elementary import clip
from hepnest.numerics.jit import inline, kernel, subroutine
from hepnest.numerics.memory import gather_pair, scatter_add, searcher
from hepnest.numerics.simd import Pack, floor, minimum

BINS = 64
_CELLS_PER_BIN = 8  # tallies are finer than bins, so each fit can sharpen a grid by this factor
CELLS = BINS * _CELLS_PER_BIN
_EDGES, _CUMULATIVE, _ROW = 0, BINS + 1, 2 * (BINS + 1)

_FLAT_SHARE = 0.003  # keeps the support whole
_EVEN_SHARE = 0.03  # spread over the bins, so that each goes on being sampled
_NARROWEST_BIN = 1e-14
_SMOOTHING_WINDOWS = (128, 32, 8, 2)  # half-widths in cells
_PSEUDO_COUNTS = 8.0

_search = searcher(BINS)


@subroutine
def warp(table: Array, grid: Pack, u: Pack) -> Pack:
    """The point that a uniform number stands for."""
    at = _search(table, grid * _ROW + _CUMULATIVE, u)
    (below, above), (left, right) = gather_pair(table, at, 0), gather_pair(table, at, -_CUMULATIVE)
    return left + (u - below) / (above - below) * (right - left)


@subroutine
def locate(table: Array, grid: Pack, x: Pack) -> tuple[Pack, Pack]:
    """The density at x, and the cell that holds it."""
    at = _search(table, grid * _ROW, x)
    (left, right), (below, above) = gather_pair(table, at, 0), gather_pair(table, at, _CUMULATIVE)
    per_width = 1.0 / (right - left)
    density = (above - below) * per_width
    return density, floor((at - grid * _ROW + clip((x - left) * per_width, 0.0, 0.999)) * _CELLS_PER_BIN)


@inline
def tally(tallies: Array, grid: Pack, cell: Pack, weight: Pack) -> None:
    """A row of tallies holds the weight in each cell, and last the sum of squared weights."""
    row = grid * (CELLS + 1)
    scatter_add(tallies, row + minimum(cell, CELLS - 1), 0, weight)
    scatter_add(tallies, row, CELLS, weight * weight)


@dataclass(frozen=True)
class Grids:
    table: Array  # (grids, 2, BINS + 1): edges, and the probability below each

    @classmethod
    def uniform(cls, n: int) -> Grids:
        return cls(np.tile(np.linspace(0, 1, BINS + 1), (n, 2, 1)))

    @property
    def is_flat(self) -> Array:
        return np.all(self.table == np.linspace(0, 1, BINS + 1), axis=(1, 2))

    def new_tallies(self) -> Array:
        return np.zeros((len(self.table), CELLS + 1))

    def fitted(self, tallies: Array) -> Grids:
        """Moved toward the tallies as far as their statistics allow. A flat grid, which is cheaper, needs evidence."""
        table = self.table.copy()
        n_effective = effective_counts(tallies)
        observed = tallies[:, :-1] / np.maximum(tallies[:, :-1].sum(axis=1, keepdims=True), 1e-300)
        busy = (n_effective > 1) & (~self.is_flat | _is_uneven(observed, n_effective))
        if busy.any():
            edges, cumulative = (_subdivided(table[busy, row]) for row in (0, 1))
            masses = np.diff(cumulative)
            _approach(masses, observed[busy], n_effective[busy], np.empty((4, 2 * CELLS)))
            table[busy] = _rebinned(edges, masses)
        return Grids(table)


def effective_counts(tallies: Array) -> Array:
    return tallies[:, :-1].sum(axis=1) ** 2 / np.maximum(tallies[:, -1], 1e-300)


def _subdivided(knots: Array) -> Array:
    inner = knots[:, :-1, None] + np.diff(knots)[:, :, None] * np.arange(_CELLS_PER_BIN) / _CELLS_PER_BIN
    return np.concatenate([inner.reshape(len(knots), -1), knots[:, -1:]], axis=1)


def _is_uneven(observed: Array, n_effective: Array) -> Array:
    """Whether shares of equal cells differ by four standard deviations of χ², seen coarsely or finely."""
    verdicts = []
    for n in (4, 16, 128):
        shares = observed.reshape(len(observed), n, -1).sum(axis=2)
        verdicts.append(n_effective * (n * np.sum(shares**2, axis=1) - 1) > n + 4 * np.sqrt(2 * n))
    return np.any(verdicts, axis=0)


@subroutine
def _sum_windows(values: Array, half_width: int, running: Array, sums: Array) -> None:
    """The ends are mirrors."""
    running[0] = total = 0.0
    for k in range(-half_width, CELLS + half_width):
        total += values[-1 - k if k < 0 else min(k, 2 * CELLS - 1 - k)]
        running[k + half_width + 1] = total
    for k in range(CELLS):
        sums[k] = running[k + 2 * half_width + 1] - running[k]


@kernel
def _approach(masses: Floats2, observed: Floats2, n_effective: Floats1, scratch: Floats2) -> None:
    """Correct broad features first, then finer ones, each only by what stands out of the noise."""
    running, expected, seen, correction = scratch[0], scratch[1], scratch[2], scratch[3]
    for grid in range(len(masses)):
        mass, n = masses[grid], n_effective[grid]
        for window in _SMOOTHING_WINDOWS:
            _sum_windows(mass, window, running, expected)
            _sum_windows(observed[grid], window, running, seen)
            for k in range(CELLS):
                excess = n * (seen[k] - expected[k])
                trust = excess**2 / (excess**2 + n * expected[k] + 1e-300)
                correction[k] = trust * excess / (n * expected[k] + _PSEUDO_COUNTS)
            _sum_windows(correction, window // 2, running, seen)
            total, per_cell = 0.0, 1 / (2 * (window // 2) + 1)
            for k in range(CELLS):
                mass[k] *= 1 + seen[k] * per_cell
                total += mass[k]
            for k in range(CELLS):
                mass[k] /= total


def _rebinned(edges: Array, masses: Array) -> Array:
    """Bins that even out the variance that a constant height leaves: their density is (f′²/f)^(1/3)."""
    n = len(edges)
    widths = np.diff(edges).reshape(n, BINS, -1).sum(axis=2)
    by_bin = masses.reshape(n, BINS, -1).sum(axis=2)
    jumps = np.pad(np.minimum(np.diff(np.log(by_bin / widths)) ** 2, 4.0), ((0, 0), (1, 1)), mode="edge")
    roughness = np.repeat(jumps[:, 1:] + jumps[:, :-1] + 0.02, _CELLS_PER_BIN, axis=1)
    need = _running(np.cbrt(masses * roughness))
    offsets = 2 * np.arange(n)[:, None]  # lay the rows end to end, to invert them all at once
    cells = np.interp(np.linspace(0, 1, BINS + 1) + offsets, (need + offsets).ravel(), np.tile(np.arange(CELLS + 1), n))
    new_widths = np.diff(_at_cells(edges, cells)) + _NARROWEST_BIN
    new_masses = np.maximum(np.diff(_at_cells(_running(masses), cells)), _EVEN_SHARE / BINS)
    return np.stack([_running(new_widths), _running(np.maximum(new_masses, _FLAT_SHARE * new_widths))], axis=1)


def _running(parts: Array) -> Array:
    total = np.zeros((len(parts), parts.shape[1] + 1))
    np.cumsum(parts, axis=1, out=total[:, 1:])
    return total / total[:, -1:]


def _at_cells(knots: Array, cells: Array) -> Array:
    whole = np.minimum(cells.astype(int), CELLS - 1)
    left, right = (np.take_along_axis(knots, whole + k, axis=1) for k in (0, 1))
    return left + (cells - whole) * (right - left)
