"""A density in the unit cube that holds far down its tails, with its error at each point."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from hepnest.inference.marginals.imitation import imitation
from hepnest.inference.marginals.surfaces import Surface
from hepnest.numerics.arrays import Array
from hepnest.sampling.chart import turn
from hepnest.sampling.gaussians import Gaussians
from hepnest.sampling.mixture import Mixture


@dataclass(frozen=True)
class Stretch:
    """Coordinates in which log L is smooth: a prior's open end goes back to infinity, as a normal one's does."""

    is_bounded: Array  # (2, axes): the faces of the cube that are at finite values of a parameter
    periodic: tuple[int, ...]
    seams: Array

    def from_cube(self, cube: Array) -> tuple[Array, Array]:
        """Coordinates, and the log of the factor by which a density in them is larger in the cube."""
        from scipy.special import ndtri

        points = np.array(turn(cube, -self.seams))
        for k, low, width in self._open_axes:
            points[:, k] = ndtri(np.clip(low + width * points[:, k], 1e-300, 1 - 1e-16))
        return points, self.log_factors(points)

    def to_cube(self, points: Array) -> Array:
        from scipy.special import ndtr

        cube = points.copy()
        for k, low, width in self._open_axes:
            cube[:, k] = (ndtr(points[:, k]) - low) / width
        return turn(cube, self.seams)

    def log_factors(self, points: Array) -> Array:
        factors = (points[:, k] ** 2 / 2 + math.log(width * math.sqrt(2 * math.pi)) for k, _, width in self._open_axes)
        return sum(factors, np.zeros(len(points)))

    @functools.cached_property
    def _open_axes(self) -> list[tuple[int, float, float]]:
        ends = enumerate(self.is_bounded.T.tolist())
        return [(k, low / 2, 1 - (low + high) / 2) for k, (low, high) in ends if not (low and high)]


@dataclass(frozen=True)
class Doubt:
    """What a surface cannot tell of its own error."""

    scale: float  # of that error
    lowest: float  # the log density down to which there were enough points
    slope: float  # the error for each nat below that, at first

    def below(self, log_density: Array) -> Array:
        """In the end, the truth could be anywhere in between."""
        falls = np.maximum(self.lowest - log_density, 0)
        return falls * np.minimum(self.slope + falls / 60, 0.7)


@dataclass(frozen=True)
class MappedDensity:
    stretch: Stretch
    core: Gaussians  # a rough fit to the bulk, and the surface's base
    peak: float  # of the core, in the cube
    points: Array  # the lightest too, since they audit the tails
    weights: Array
    surface: Surface | None = None
    doubt: Doubt | None = None
    log_mass: float = 0.0  # of the surface
    misfit: float = math.nan  # the mean square of the error in the log density
    reach: float = math.nan  # in σ, out to which that error is mostly below 0.3

    @property
    def periodic(self) -> tuple[int, ...]:
        return self.stretch.periodic

    @functools.cached_property
    def mixture(self) -> Mixture:
        """One that can be drawn from."""
        return imitation(self.log_density, self.points, self.weights, self.periodic)

    def based(self, cube: Array) -> tuple[Array, Array]:
        """Coordinates, and the core's log density in the cube."""
        points, log_factors = self.stretch.from_cube(cube)
        return points, np.minimum(self.core.log_density(points) + log_factors, self.peak)

    def log_density(self, cube: Array) -> Array:
        points, base = self.based(cube)
        return (self.surface(points, base) if self.surface else base) - self.log_mass

    def errors(self, cube: Array) -> Array:
        """Of the log density."""
        changes, others = self.replicas(cube)
        return np.sqrt(np.mean(changes**2, axis=0) + others**2)

    def replicas(self, cube: Array) -> tuple[Array, Array]:
        """(replicas, points): changes of the log density that the noise would allow. And its other errors."""
        assert self.surface is not None
        assert self.doubt is not None
        changes, variances, coverage = self.surface.errors(*self.based(cube))
        below, scale = self.doubt.below(self.log_density(cube) + self.log_mass), self.doubt.scale
        return scale * changes, np.sqrt(scale**2 * variances + below**2 + (3 * (1 - coverage)) ** 2)
