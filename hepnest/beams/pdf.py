"""Parton densities from LHAPDF6 grids, with LHAPDF's default interpolation and extrapolation."""

import functools
import math
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hepnest.beams.alpha_s import TabulatedAlphaS
from hepnest.beams.hermite import basis, interval, knot_slopes
from hepnest.beams.lhapdf_files import read_member
from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array, Floats1, Floats2, Ints1, floats
from hepnest.numerics.elementary import log
from hepnest.numerics.jit import kernel, subroutine
from hepnest.numerics.memory import gather, load, read_column, store, workspace, write_column
from hepnest.numerics.simd import LANES, Mask, Pack, any_lane, maximum, splat, where

DEFAULT_SET = "NNPDF23_lo_as_0130_qed"
COLUMNS = {pdg: column for column, pdg in enumerate((-6, -5, -4, -3, -2, -1, 21, 1, 2, 3, 4, 5, 6, 22))}
_WIDTH = 16  # the columns, padded to whole packs
_PACKS = _WIDTH // LANES
_IN_X, _IN_Q, _CELL, _SLOTS = 0, 4, 8, 9  # of the workspace: the weights of each direction's knots, and the cell
_ALL = np.zeros(0, dtype=int)
_FLOORS = {0: -math.inf, 1: 0.0, 2: 1e-10}  # by ForcePositive


class PDF:
    """One member of a set, given by name or folder: "NNPDF23_lo_as_0130_qed", "sets/CT18LO/3".

    >>> PDF().xf(21, x=0.01, q=91.188), PDF().alpha_s(91.188)
    """

    def __init__(self, name: str | os.PathLike = DEFAULT_SET) -> None:
        folder, number, self._info, subgrids = read_member(name)
        is_named = not Path(name).is_absolute() and not Path(Path(name).parts[0]).expanduser().exists()
        self.name = folder.name + (f"/{number}" if number else "")
        self.lhapdf_id = self._info["SetIndex"] + number if "SetIndex" in self._info else 0
        self.n_members, self._folder = self._info.get("NumMembers", 1), folder
        self._is_named, self._number = is_named, number
        self._floor = _FLOORS.get(self._info.get("ForcePositive", 0), -math.inf)
        self._log_x = _logarithms(subgrids[0].x, 1)[0]
        self._log_q2 = _logarithms(np.concatenate([grid.q for grid in subgrids]), 2)[0]
        self._is_linear = np.concatenate([np.full(len(grid.q), float(len(grid.q) == 2)) for grid in subgrids])
        values = np.concatenate([_in_columns(grid.pdg, grid.xf) for grid in subgrids], axis=1)
        by_x = [values, knot_slopes(self._log_x, values)]
        by_q = [knot_slopes(self._log_q2, part.swapaxes(0, 1)).swapaxes(0, 1) for part in by_x]
        table = np.stack(by_x + by_q, axis=2).ravel()
        self._table = workspace(len(table) // LANES + 1)  # a pack may start at any column
        self._table[: len(table)] = table

    @property
    def source(self) -> str:
        """What finds this member again: its name if that was searched for, or else its full path."""
        return self.name if self._is_named else f"{self._folder}/{self._number}"

    def member(self, number: int) -> PDF:
        """Another member of the same set."""
        return PDF(f"{self._folder.name if self._is_named else self._folder}/{number}")

    def xf(self, pdg: int, x: ArrayLike, q: ArrayLike) -> Array:
        """x f(x, Q), with Q in GeV."""
        x, q = np.broadcast_arrays(floats(x), floats(q))
        if not np.all((x > 0) & (x <= 1) & (q > 0) & (q < np.inf)):
            raise HepnestError("A PDF needs 0 < x <= 1 and a positive Q.")
        if (pdg or 21) not in COLUMNS:
            return np.zeros(x.shape)
        return self.all_xf(x.ravel(), q.ravel(), np.full(x.size, COLUMNS[pdg or 21]))[:, 0].reshape(x.shape)

    def alpha_s(self, q: ArrayLike) -> Array:
        return self._alpha_s(floats(q))

    def all_xf(self, x: Array, q: Array, only: Array = _ALL) -> Array:
        """(n,) and (n,) -> (n, `COLUMNS` and padding). With `only` one column for each point, that comes first."""
        log_x, is_inside_x = _logarithms(x, 1, self._log_x[0])
        log_q2, is_inside_q = _logarithms(q, 2, self._log_q2[0], self._log_q2[-1])
        xf = self._interpolated(log_x, log_q2, self._floor, only)
        if not (is_inside_x and is_inside_q):
            outside = (log_x < self._log_x[0]) | (log_q2 < self._log_q2[0]) | (log_q2 > self._log_q2[-1])
            beyond = np.maximum(self._extrapolated(log_x[outside], log_q2[outside]), self._floor)
            xf[outside] = np.take_along_axis(beyond, only[outside, None], axis=1) if len(only) else beyond
        return xf

    def __repr__(self) -> str:
        return f"PDF('{self.name}')"

    @functools.cached_property
    def _alpha_s(self) -> TabulatedAlphaS:
        return TabulatedAlphaS.from_info(self.name, self._info)

    def _interpolated(self, log_x: Array, log_q2: Array, floor: float = -math.inf, only: Array = _ALL) -> Array:
        xf = np.empty((len(log_x), LANES if len(only) else _WIDTH))
        grid = self._log_x, self._log_q2, self._is_linear, self._table
        _interpolate(log_x, log_q2, *grid, floor, only, workspace(_SLOTS), xf)
        return xf

    def _extrapolated(self, log_x: Array, log_q2: Array) -> Array:
        lowest = self._log_q2[0]
        xf = self._continued(log_x, np.maximum(log_q2, lowest))
        low = log_q2 < lowest
        at_edge, ratio = xf[low], np.exp(log_q2[low, None] - lowest)
        rise = self._continued(log_x[low], np.full(low.sum(), lowest + math.log(1.01))) - at_edge
        slope = np.divide(100 * rise, at_edge, out=np.ones_like(rise), where=np.abs(at_edge) >= 1e-5)
        xf[low] = at_edge * ratio ** (np.maximum(slope, -2.5) * ratio + 1 - ratio)
        return xf

    def _continued(self, log_x: Array, log_q2: Array) -> Array:
        """Beyond the highest Q, and then below the lowest x."""

        def at(log_x: Array) -> Array:
            xf, high = self._interpolated(log_x, log_q2), log_q2 > self._log_q2[-1]
            edges = [self._interpolated(log_x[high], np.full(high.sum(), knot)) for knot in self._log_q2[:-3:-1]]
            xf[high] = _straight_on(log_q2[high], self._log_q2[:-3:-1], *edges)
            return xf

        xf, small = at(log_x), log_x < self._log_x[0]
        if small.any():
            edges = [at(np.full(len(log_x), knot))[small] for knot in self._log_x[:2]]
            xf[small] = _straight_on(log_x[small], self._log_x[:2], *edges)
        return xf


def _logarithms(values: Array, power: float, low: float = -math.inf, high: float = math.inf) -> tuple[Array, bool]:
    """Of a power of the values, and whether all are in that range. Knots come here too, to round alike."""
    logs = np.empty(len(values))
    return logs, _take_logarithms(floats(values), power, low, high, logs)


@kernel
def _take_logarithms(values: Floats1, power: float, low: float, high: float, logs: Floats1) -> bool:
    excess = splat(0.0)
    for row in range(0, len(values), LANES):
        found = power * log(read_column(values, row, 0))
        write_column(logs, row, 0, found)
        excess = maximum(excess, maximum(low - found, found - high))
    return not any_lane(excess > 0.0)


def _in_columns(pdg: list[int], xf: Array) -> Array:
    values = np.zeros((*xf.shape[:2], _WIDTH))
    for k, parton in enumerate(pdg):
        if parton in COLUMNS:
            values[..., COLUMNS[parton]] = xf[..., k]
    return values


def _straight_on(position: Array, knots: Array, edge: Array, inner: Array) -> Array:
    """Linear from two knots, in the logarithm where both values allow it."""
    t, is_large = ((position - knots[0]) / (knots[1] - knots[0]))[:, None], (edge > 1e-3) & (inner > 1e-3)
    ratio = np.divide(inner, edge, out=np.ones_like(edge), where=is_large)
    return np.where(is_large, edge * ratio**t, edge + t * (inner - edge))


@subroutine
def _store_basis(t: Pack, step: Pack, is_linear: Mask, work: Array, slot: int) -> None:
    cubic, linear = basis(t, step), (1.0 - t, splat(0.0), t, splat(0.0))
    for k in range(4):
        store(work, slot + k, where(is_linear, linear[k], cubic[k]))


@kernel
def _interpolate(
    log_x: Floats1,
    log_q2: Floats1,
    x_knots: Floats1,
    q_knots: Floats1,
    is_linear: Floats1,
    table: Floats1,
    floor: float,
    only: Ints1,
    work: Floats1,
    xf: Floats2,
) -> None:
    """The table is (x, Q, 4, flavours): values, their slopes in ln x, and the slopes of both in ln Q².

    Cells are found for a pack of points. Each point then sums packs of flavours.
    """
    n_packs = xf.shape[1] // LANES
    for first in range(0, len(log_x), LANES):
        i, x_step, s = interval(x_knots, read_column(log_x, first, 0))
        j, q_step, t = interval(q_knots, read_column(log_q2, first, 0))
        linear = gather(is_linear, j, 0) > 0.0
        _store_basis(s, x_step, linear, work, _IN_X)
        _store_basis(t, q_step, linear, work, _IN_Q)
        store(work, _CELL, i * len(q_knots) + j)
        for row in range(first, min(first + LANES, len(log_x))):
            own, values = work[row - first :], table[only[row] if len(only) else 0 :]
            for pack in range(n_packs):
                total = splat(0.0)
                for di in range(2):
                    a, a_slope = own[(_IN_X + 2 * di) * LANES], own[(_IN_X + 2 * di + 1) * LANES]
                    for dj in range(2):
                        at = (int(own[_CELL * LANES]) + di * len(q_knots) + dj) * 4 * _PACKS + pack
                        value = a * load(values, at) + a_slope * load(values, at + _PACKS)
                        slope = a * load(values, at + 2 * _PACKS) + a_slope * load(values, at + 3 * _PACKS)
                        total += own[(_IN_Q + 2 * dj) * LANES] * value + own[(_IN_Q + 2 * dj + 1) * LANES] * slope
                store(xf, row * n_packs + pack, maximum(total, floor))
