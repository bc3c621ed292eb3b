"""Coordinates for the unit cube in which a density looks as Gaussian as one smooth warp of each axis can make it.

An axis is left straight if the points keep away from its ends, and its ends go to infinity if they fill it.
"""

from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array, Floats1, Floats2, floats
from hepnest.numerics.elementary import clip, log
from hepnest.numerics.jit import kernel
from hepnest.numerics.memory import gather, read_column, searcher, write_column
from hepnest.numerics.simd import LANES, floor, splat

_CELLS = 256
_REACH = 5.0  # of the knots, in standard deviations; straight lines continue them
_PER_UNIT = _CELLS / (2 * _REACH)
_NARROWEST = 1e-13  # relative to the place
_WIDEST = 16.0  # times the points' deviation, by when a truncated normal is flat

_search = searcher(_CELLS)


@dataclass(frozen=True)
class Chart:
    knots: Array  # (axes, cells + 1): places in the cube at even steps of the new coordinate
    seams: Array  # where each periodic axis is cut open, and 0 for the others

    @classmethod
    def fitted(cls, points: Array, weights: Array, periodic: tuple[int, ...] = ()) -> Chart:
        """The weights sum to 1."""
        cuts = seams(points[weights > 0.1 * np.mean(weights)], periodic)
        turned = turn(points, -cuts)
        mean = weights @ turned
        deviation = np.maximum(np.sqrt(weights @ (turned - mean) ** 2), _NARROWEST * mean + 1e-100)
        # A thin ridge is straight either in the cube or, under normal priors, in the chart of a flat density.
        shapes = (_truncated_normals(mean, deviation), (np.full(len(mean), 0.5), np.full(len(mean), _WIDEST)))
        charts = [cls(_knots(*shape), cuts) for shape in shapes]
        return min(charts, key=lambda chart: chart._entropy(points, weights))

    @property
    def scales(self) -> Array:
        """The length in the cube of a unit step, at the centre."""
        return (self.knots[:, _CELLS // 2 + 1] - self.knots[:, _CELLS // 2]) * _PER_UNIT

    def to_cube(self, coordinates: Array) -> Array:
        """Far coordinates may land outside the cube."""
        points = np.empty_like(coordinates)
        _to_cube(self.knots, coordinates, points)
        return turn(points, self.seams)

    def from_cube(self, points: Array) -> tuple[Array, Array]:
        """Coordinates, and the log of the factor by which a density in them is larger in the cube."""
        coordinates, log_factors = np.empty(points.shape), np.empty(len(points))
        _from_cube(self.knots, floats(turn(points, -self.seams)), coordinates, log_factors)
        return coordinates, log_factors

    def _entropy(self, points: Array, weights: Array) -> float:
        """Of the points under their best Gaussian, but for a constant."""
        coordinates, log_factors = self.from_cube(points)
        centred = coordinates - weights @ coordinates
        covariance = np.einsum("i,ij,ik->jk", weights, centred, centred, optimize=True)
        covariance += np.diag(1e-12 * np.diag(covariance) + 1e-300)
        return float(np.linalg.slogdet(covariance)[1] / 2 - weights @ log_factors)


def is_inside(points: Array) -> Array:
    if points.min(initial=0.5) > 0 and points.max(initial=0.5) < 1:  # far faster than going by rows
        return np.ones(len(points), dtype=bool)
    return np.asarray(((points > 0) & (points < 1)).all(axis=1))


def seams(points: Array, periodic: tuple[int, ...]) -> Array:
    """For each periodic axis, the middle of the widest gap between points."""
    cuts = np.zeros(points.shape[1])
    for axis in periodic:
        places = np.sort(points[:, axis])
        gaps = np.diff(places, append=places[0] + 1)
        cuts[axis] = (places[gaps.argmax()] + gaps.max() / 2) % 1
    return cuts


def turn(points: Array, shifts: Array) -> Array:
    """Rotate periodic axes. What is outside the cube stays outside."""
    if not shifts.any():
        return points
    return np.where((points < 0) | (points > 1), points, (points + shifts) % 1)


def _truncated_normals(mean: Array, deviation: Array) -> tuple[Array, Array]:
    """The centre and width of the likeliest normal density on (0, 1) for each axis, from a grid."""
    from scipy.special import ndtr

    stretch, offset = (
        grid.reshape(-1, 1) for grid in np.meshgrid(np.geomspace(1, _WIDEST, 13), np.arange(-16, 17) / 4)
    )
    widths = deviation * stretch
    centres = mean + widths * offset
    masses = ndtr((1 - centres) / widths) - ndtr(-centres / widths)
    loss = np.log(stretch * masses) + (stretch**-2 + offset**2) / 2
    best = np.where(masses > 1e-4, loss, np.inf).argmin(axis=0), np.arange(len(mean))
    return centres[best], widths[best]


def _knots(centres: Array, widths: Array) -> Array:
    from scipy.special import ndtr, ndtri

    centres, widths = centres[:, None], widths[:, None]
    low, high = ndtr(-centres / widths), ndtr((1 - centres) / widths)
    knots = centres + widths * ndtri(low + (high - low) * ndtr(np.linspace(-_REACH, _REACH, _CELLS + 1)))
    return knots + 4 * np.spacing(np.abs(knots)) * (np.arange(_CELLS + 1) - _CELLS / 2)  # rounding must not join two


@kernel
def _to_cube(knots: Floats2, coordinates: Floats2, points: Floats2) -> None:
    for row in range(0, len(points), LANES):
        for axis in range(len(knots)):
            place = (read_column(coordinates, row, axis) + _REACH) * _PER_UNIT
            cell = floor(clip(place, splat(0.0), splat(_CELLS - 1)))
            left, right = gather(knots, cell, axis * (_CELLS + 1)), gather(knots, cell, axis * (_CELLS + 1) + 1)
            write_column(points, row, axis, left + (place - cell) * (right - left))


@kernel
def _from_cube(knots: Floats2, points: Floats2, coordinates: Floats2, log_factors: Floats1) -> None:
    for row in range(0, len(points), LANES):
        total = splat(0.0)
        for axis in range(len(knots)):
            x, start = read_column(points, row, axis), splat(axis * (_CELLS + 1))
            at = _search(knots, start, x)
            left = gather(knots, at, 0)
            slope = 1.0 / (gather(knots, at, 1) - left)
            write_column(coordinates, row, axis, (at - start + (x - left) * slope) / _PER_UNIT - _REACH)
            total += log(slope / _PER_UNIT)
        write_column(log_factors, row, 0, total)
