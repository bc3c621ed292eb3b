"""Maps between parameters and a unit cube, as tables: they can be saved, and need no code of the user's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.numerics.arrays import Array, Floats1, Floats2, floats
from hepnest.numerics.elementary import clip
from hepnest.numerics.jit import kernel
from hepnest.numerics.memory import gather, read_column, write_column
from hepnest.numerics.simd import LANES, splat, where

_KNOTS = 3000


@dataclass(frozen=True)
class Axis:
    """Straight lines between knots. Beyond a bounded end there is no prior; beyond an open one the map stands still."""

    values: Array
    places: Array  # rising, in [0, 1]
    support: Array

    @classmethod
    def straight(cls, low: float, high: float) -> Axis:
        return cls(np.array([low, high]), np.array([0.0, 1.0]), np.array([low, high]))

    @classmethod
    def through(cls, values: Array, places: Array, support: Array | None) -> Axis | None:
        """From points of a run, if the values are monotonic in the places. Knots are dense where points are."""
        order = np.argsort(places)
        values, places = values[order], places[order]
        if values[-1] < values[0]:
            values, places = values[::-1], 1 - places[::-1]
        if not np.isfinite(values).all() or np.diff(values).min() < -1e-9 * np.abs(values).max() or not np.ptp(values):
            return None
        slope = np.ptp(values) / np.ptp(places)
        start = values[0] - slope * places[0]
        if np.abs(start + slope * places - values).max() < 1e-12 * (slope + abs(start)):
            return cls.straight(*((start, start + slope) if support is None else support))
        sparse = np.unique(np.searchsorted(places, np.linspace(0, 1, _KNOTS // 3)).clip(max=len(places) - 1))
        tails = np.geomspace(1, len(places) // 2, _KNOTS // 6).astype(int) - 1
        rows = np.concatenate([np.arange(0, len(places), len(places) // _KNOTS + 1), sparse, tails, -1 - tails])
        values, first = np.unique(values[rows], return_index=True)
        places, support = places[rows][first], np.array([-np.inf, np.inf]) if support is None else support
        ends = np.isfinite(support) & (support != values[[0, -1]])
        kept = np.concatenate([ends[:1], np.ones(len(values), bool), ends[1:]])
        return cls(np.r_[support[0], values, support[1]][kept], np.r_[0.0, places, 1.0][kept], support)

    @classmethod
    def of(cls, distribution: Any, values: Array) -> Axis | None:
        """From a distribution, with knots among the values of a run and throughout the prior."""
        from scipy.special import ndtr

        quantile = getattr(distribution, "ppf", None) or distribution.icdf
        values = np.concatenate([values, quantile(ndtr(np.linspace(-7, 7, _KNOTS)))])
        return cls.through(values, distribution.cdf(values), np.array(distribution.support(), float))

    def log_slopes(self, values: Array) -> Array:
        slopes = np.diff(self.places) / np.diff(self.values)
        return np.log(slopes + 1e-300).take(np.searchsorted(self.values, values) - 1, mode="clip")


def to_cube(axes: Sequence[Axis], points: Array) -> Array:
    points, cube = floats(points), np.empty(points.shape)
    for k, axis in enumerate(axes):
        if len(axis.values) == 2:
            cube[:, k] = (points[:, k] - axis.values[0]) / (axis.values[1] - axis.values[0])
        else:
            _look_up(points, k, axis.values, axis.places, cube)
    return cube


def from_cube(axes: Sequence[Axis], cube: Array) -> Array:
    return np.column_stack([np.interp(cube[:, k], axis.places, axis.values) for k, axis in enumerate(axes)])


def is_supported(axes: Sequence[Axis], points: Array) -> Array:
    inside = np.ones(len(points), bool)
    for axis, values in zip(axes, points.T, strict=True):
        inside &= (values >= axis.support[0]) & (values <= axis.support[1])
    return inside


def log_slopes(axes: Sequence[Axis], points: Array) -> Array:
    """The log of the density of the parameters, if that in the cube is flat."""
    return np.sum([axis.log_slopes(values) for axis, values in zip(axes, points.T, strict=True)], axis=0)


@kernel
def _look_up(points: Floats2, k: int, values: Floats1, places: Floats1, cube: Floats2) -> None:
    """`np.interp` on one column, several times faster because the search has no branches."""
    for row in range(0, len(points), LANES):
        x, at, n = clip(read_column(points, row, k), splat(values[0]), splat(values[-1])), splat(0.0), len(values) - 1
        while n > 1:
            at = where(gather(values, at, n // 2) <= x, at + float(n // 2), at)
            n -= n // 2
        left, low = gather(values, at, 0), gather(places, at, 0)
        write_column(cube, row, k, low + (gather(places, at, 1) - low) * (x - left) / (gather(values, at, 1) - left))
