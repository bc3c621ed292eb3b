"""The windows of a hunt, and the search for the least probable. A spectrum of one dimension is a single row."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hepnest.errors import HepnestError, whole_number
from hepnest.numerics.arrays import Array, Floats1, Floats2, Floats3, Ints1, Ints2, floats
from hepnest.numerics.jit import inline, kernel, subroutine
from hepnest.numerics.runner import check_cancelled
from hepnest.significance.poisson import least_sigmas_squared, surprise, variance_bound

MAX_WINDOWS = 20_000_000
_WINDOWS_PER_CALL = 100_000_000
_BLOCK = 128  # windows that are ruled out together
_USUAL_SIGMAS, _USUAL_SURPRISE = 2.0, 3.79  # most scans find a window beyond this, so nearer ones wait


class Axis(NamedTuple):
    """Windows lie between two bins. `steps[width]` is the shift from one to the next, or 0 if there are none."""

    first: int
    end: int
    steps: Array

    @classmethod
    def of(cls, first: int, end: int, widths: Any, width_step: Any, scan_step: Any) -> Axis:
        n = end - first
        if widths is None:
            widths = (2, n // 2) if n > 3 else (1, 1)
        pair = [widths] * 2 if np.ndim(widths) == 0 else list(widths)
        if len(pair) != 2:
            raise HepnestError(f"widths is the smallest and the largest number of bins in a window, not {widths!r}.")
        least = whole_number("The smallest width", pair[0])
        most = min(whole_number("The largest width", pair[1], least), n)
        if least > n:
            raise HepnestError(f"Windows of {least} bins do not fit into the {max(n, 0)} that are scanned.")
        sizes, steps = np.arange(least, most + 1, whole_number("width_step", width_step)), np.zeros(most + 1, int)
        shifts = {"half": np.maximum(sizes // 2, 1), "full": sizes}
        if isinstance(scan_step, str) and scan_step not in shifts:
            raise HepnestError(f"scan_step is a number of bins, 'half' or 'full', not '{scan_step}'.")
        steps[sizes] = shifts[scan_step] if isinstance(scan_step, str) else whole_number("scan_step", scan_step)
        return cls(first, end, steps)

    @property
    def widths(self) -> Array:
        return np.flatnonzero(self.steps)

    @property
    def n_windows(self) -> int:
        return int(np.sum((self.end - self.first - self.widths) // self.steps[self.widths] + 1))

    def only(self, width: int) -> Axis:
        return self._replace(steps=(self.steps * (np.arange(len(self.steps)) == width))[: width + 1])

    def spread(self, fineness: float, n_bins: int) -> Any:
        """Sparse rows of ones, for enough windows that each other differs from one by about 1/fineness of its bins."""
        from scipy import sparse

        spans: list[Array] = []
        wanted, widths = 0, self.widths
        for width in widths:
            if width >= wanted or width == widths[-1]:
                stride = 1 + int((width - widths[0]) / fineness) + width // 100
                starts = np.arange(self.first, self.end - width + 1, self.steps[width])
                starts = np.union1d(starts[:: max(stride // self.steps[width], 1)], starts[-1:])
                spans.append(starts[:, None] + np.arange(width))
                wanted = width + stride
        columns = np.concatenate([span.ravel() for span in spans])
        ends = np.cumsum(np.concatenate([[0], *(np.full(len(span), span.shape[1]) for span in spans)]))
        return sparse.csr_array((np.ones(len(columns)), columns, ends), shape=(len(ends) - 1, n_bins))


class Found(NamedTuple):
    surprises: Array  # −ln of the local p
    windows: Array  # (n, 2 axes, first and end)
    sums: Array  # (n, 2): the count and the background


@dataclass(frozen=True)
class Windows:
    axes: tuple[Axis, Axis]
    sign: float  # −1 for a deficit
    sideband: bool

    def __post_init__(self) -> None:
        if self.n_windows > MAX_WINDOWS:
            raise HepnestError(
                f"This hunt has {self.n_windows:,} windows, and the limit is {MAX_WINDOWS:,}. "
                "Give smaller widths, a width_step or a scan_step."
            )

    @property
    def n_windows(self) -> int:
        return math.prod(axis.n_windows for axis in self.axes)

    def scan(self, counts: Array, backgrounds: Array, dispersions: Array) -> Found:
        """Counts are (n, rows, columns), and backgrounds that or (1, ...). `dispersions` gives B and δB by bin."""
        n, step = len(counts), 1 + _WINDOWS_PER_CALL // self.n_windows
        found, work = Found(np.zeros(n), np.zeros((n, 4), int), np.zeros((n, 2))), np.empty((8, counts.shape[2]))
        limits = np.array([axis[:2] for axis in self.axes])
        layout = floats(dispersions), limits, self.axes[0].steps, self.axes[1].steps, self.sign, self.sideband, work
        for start in range(0, n, step):
            check_cancelled()
            rows = slice(start, start + step)
            means = backgrounds if len(backgrounds) == 1 else backgrounds[rows]
            _scan(floats(counts[rows]), floats(means), *layout, *(column[rows] for column in found))
        return found._replace(windows=found.windows.reshape(n, 2, 2))


@kernel
def _scan(
    counts: Floats3, backgrounds: Floats3, dispersions: Floats3, limits: Ints2, row_steps: Ints1, steps: Ints1,
    sign: float, sideband: bool, work: Floats2, surprises: Floats1, windows: Ints2, sums: Floats2,
) -> None:  # fmt: skip
    (top, bottom), (left, right) = limits[0], limits[1]
    strips, running = work[:4], work[4:]
    for toy in range(len(counts)):
        layers = counts[toy], backgrounds[min(toy, len(backgrounds) - 1)], dispersions[0], dispersions[1]
        totals = (layers[0].sum(), layers[1].sum()) if sideband else (0.0, 0.0)
        best = 0.0
        for floor in (_USUAL_SIGMAS**2, 0.0):
            for row in range(top, bottom):
                strips[:] = 0.0
                for height in range(1, min(len(row_steps), bottom - row + 1)):
                    for k in range(4):
                        for j in range(left, right):
                            strips[k, j - left] += layers[k][row + height - 1, j]
                    if row_steps[height] and (row - top) % row_steps[height] == 0:
                        found, at, width = _scan_strip(
                            strips, right - left, steps, sign, totals, best, floor, running, sums[toy]
                        )
                        if found > best:
                            best = found
                            for k, bound in enumerate((row, row + height, left + at, left + at + width)):
                                windows[toy, k] = bound
            if best > _USUAL_SURPRISE:
                break
        surprises[toy] = best


@subroutine
def _scan_strip(
    strips: Array, n: int, steps: Array, sign: float, totals: tuple[float, float],
    best: float, floor: float, running: Array, sums: Array,
) -> tuple[float, int, int]:  # fmt: skip
    """Each window's sums grow bin by bin. Differences of cumulative sums would lose a tail of 1e-3 behind 1e12."""
    counts, means, nominal, variances = running[0], running[1], running[2], running[3]
    place, size, least = 0, 0, max(least_sigmas_squared(best), floor)
    n_layers = 4 if strips[3, :n].any() else 2
    running[:] = 0.0
    for width in range(1, len(steps)):
        n_places = n - width + 1
        for k in range(n_layers):
            layer, added = running[k], strips[k, width - 1 :]
            for j in range(n_places):
                layer[j] += added[j]
        step = max(steps[width], 1)
        for first in range(0, n_places if steps[width] else 0, _BLOCK * step):
            end = min(first + _BLOCK * step, n_places)
            if step == 1 and not totals[1] and not _any_beyond(counts[first:end], means[first:end], sign, least):
                continue
            for j in range(first, end, step):
                count, mean = counts[j], means[j]
                if totals[1]:
                    if totals[1] - mean < 1e-9 * totals[1]:
                        continue
                    mean *= max(totals[0] - count, 0.5) / (totals[1] - mean)
                excess = sign * (count - mean)
                if excess * abs(excess) <= 0.5 * least * mean:
                    continue
                dispersion = variances[j] / nominal[j] if variances[j] else 0.0
                if excess**2 > least * variance_bound(count, mean, dispersion):
                    found = surprise(count, mean, dispersion)
                    if found > best:
                        best, place, size, sums[0], sums[1] = found, j, width, count, mean
                        least = max(least_sigmas_squared(best), floor)
    return best, place, size


@inline
def _any_beyond(counts: Array, means: Array, sign: float, least: float) -> bool:
    """It has no branches, so that it is vectorised. Errors on the background could only make it stricter."""
    n = 0
    for j in range(len(counts)):
        excess = sign * (counts[j] - means[j])
        n += excess * abs(excess) > least * variance_bound(counts[j], means[j], 0.0)
    return n > 0
