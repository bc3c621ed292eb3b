"""A fitted posterior as a prior: a smooth map of the unit cube, through the mixture's conditional distributions."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hepnest.inference.marginals.axes import Axis, from_cube
from hepnest.inference.marginals.densities import FittedDensity
from hepnest.inference.marginals.mapped import MappedDensity
from hepnest.numerics.arrays import Array, Floats1, Floats2, Floats3, floats
from hepnest.numerics.jit import inline, kernel
from hepnest.sampling.priors import as_prior

_MOST_STEPS, _TOLERANCE = 80, 1e-7  # Newton's last step squares the error
_REACH = 9.0  # standard deviations


class LearnedPrior:
    """A transform of one point of the cube or of many. `hepnest.sample` takes `n_dim`, `names` and `misfit` from it."""

    def __init__(
        self,
        names: tuple[str, ...],
        axes: tuple[Axis, ...],
        density: MappedDensity | FittedDensity,
        others: Mapping[str, Any],
    ) -> None:
        self._density, mixture = density, density.mixture
        assert mixture.chart is not None
        assert mixture.gaussians is not None
        self._axes, self._chart, self._gaussians = axes, mixture.chart, mixture.gaussians
        self._others = as_prior(others) if others else None
        self.names = (*names, *(self._others.names if self._others else ()))
        self.n_dim = len(self.names)
        unturned = replace(self._chart, seams=np.zeros(len(axes)))
        self._faces = unturned.from_cube(np.repeat([[0.0], [1.0]], len(axes), axis=1))[0]

    def __call__(self, cube: Array) -> Array:
        rows, n = np.atleast_2d(cube), len(self._axes)
        points = from_cube(self._axes, self._placed(rows)[0])
        if self._others:
            points = np.hstack([points, self._others.transform(rows[:, n:])])
        return points.reshape(np.shape(cube))

    def misfit(self, cube: Array) -> Array:
        """ln(the posterior's density / the mixture's) at the points that these map to."""
        own, log_density = self._placed(cube)
        return self._density.log_density(own) - log_density - self._chart.from_cube(own)[1]

    def _placed(self, rows: Array) -> tuple[Array, Array]:
        """Points in the cube of the axes, and their log density in the chart."""
        mixture, log_density = self._gaussians, np.zeros(len(rows))
        coordinates, work = np.empty((len(rows), len(self._axes))), np.empty((3, len(mixture)))
        shapes = mixture.shares, mixture.means, mixture.whiteners, self._faces
        _quantiles(*shapes, floats(rows), coordinates, log_density, work)
        return self._chart.to_cube(coordinates), log_density

    def __repr__(self) -> str:
        return f"LearnedPrior({', '.join(self.names)})"


@inline
def _below(x: float, shares: Array, centres: Array, slopes: Array) -> tuple[float, float]:
    """The mass below x and the density there, of a mixture of normals."""
    mass = density = 0.0
    for k in range(len(shares)):
        white = (x - centres[k]) * slopes[k]
        if shares[k] > 1e-14 and white > -2 * _REACH:
            mass += shares[k] * math.erfc(-white / math.sqrt(2)) / 2
            density += shares[k] * slopes[k] * math.exp(-white * white / 2)
    return mass, density / math.sqrt(2 * math.pi)


@kernel
def _quantiles(
    shares: Floats1,
    means: Floats2,
    whiteners: Floats3,
    faces: Floats2,
    cube: Floats2,
    points: Floats2,
    log_density: Floats1,
    work: Floats2,
) -> None:
    parts, centres, slopes = work[0], work[1], work[2]
    for row in range(len(points)):
        for k in range(len(shares)):
            parts[k] = shares[k]
        for i in range(points.shape[1]):
            low, high, x = np.inf, -np.inf, 0.0
            for k in range(len(shares)):
                slopes[k], centres[k] = whiteners[k, i, i], means[k, i]
                for j in range(i):
                    centres[k] -= whiteners[k, i, j] * (points[row, j] - means[k, j]) / slopes[k]
                low, high = min(low, centres[k] - _REACH / slopes[k]), max(high, centres[k] + _REACH / slopes[k])
                x += parts[k] * centres[k]
            low, high = max(low, faces[0, i]), min(high, faces[1, i])
            first, last = _below(low, parts, centres, slopes)[0], _below(high, parts, centres, slopes)[0]
            wanted, x = first + cube[row, i] * (last - first), min(max(x, low), high)
            for _ in range(_MOST_STEPS):  # Newton's method, kept inside a bracket
                mass, density = _below(x, parts, centres, slopes)
                low, high = (x, high) if mass < wanted else (low, x)
                step = (wanted - mass) / (density + 1e-300)
                x = x + step if low <= x + step <= high else (low + high) / 2
                if abs(step) < _TOLERANCE:
                    break
            points[row, i], total = x, 0.0
            for k in range(len(shares)):
                parts[k] *= slopes[k] * math.exp(-(((x - centres[k]) * slopes[k]) ** 2) / 2) + 1e-200
                total += parts[k]
            log_density[row] += math.log(total / (math.sqrt(2 * math.pi) * (last - first + 1e-300)))
            for k in range(len(shares)):
                parts[k] /= total
