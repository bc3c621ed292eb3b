"""A learned density on the unit cube for curved and multimodal shapes: Gaussians in a chart, with safe tails."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hepnest.numerics.arrays import Array, floats
from hepnest.sampling.chart import Chart, is_inside
from hepnest.sampling.gaussians import Gaussians
from hepnest.sampling.splitting import grown
from hepnest.sampling.weighted import condensed

_TAIL_SHARES = np.array([0.92, 0.06, 0.015, 0.005])  # as fitted, wider, wider still, and flat
_TAIL_REACH = np.array([0.0, 1.5, 4.5])  # over √d: the same overlap with the fit in any dimension
_MOST_POINTS = 12_000  # in a fit


@dataclass(frozen=True)
class Mixture:
    """A `Density`, which is flat until it is fitted. A few draws fall outside the cube, and count as zeros."""

    n_axes: int
    periodic: tuple[int, ...] = ()
    chart: Chart | None = None
    gaussians: Gaussians | None = None
    has_tails: bool = True

    @property
    def n_dim(self) -> int:
        return self.n_axes + self.n_axes % 2 + 1

    @property
    def selectors(self) -> tuple[int, ...]:
        return (self.n_dim - 1,)

    @property
    def cost(self) -> float:
        return 3e-8 * self.n_axes + len(self.gaussians or ()) * (1e-8 + 1e-10 * self.n_axes**2)

    def draw(self, cube: Array) -> Array:
        if self.chart is None or self.gaussians is None:
            return cube[:, : self.n_axes].copy()
        stretches, shares = self._tails
        choices = np.searchsorted(np.cumsum(np.outer(shares, self.gaussians.shares)), cube[:, -1])
        tails, components = np.divmod(choices, len(self.gaussians))
        points = self.chart.to_cube(self.gaussians.draw(floats(cube), components, stretches.take(tails, mode="clip")))
        flat = np.flatnonzero(tails == len(shares))
        points[flat] = cube[flat, : self.n_axes]
        return points

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """Those of n draws that fall inside the cube."""
        points = self.draw(rng.random((n, self.n_dim)))
        return points[is_inside(points)]

    def log_density(self, points: Array) -> Array:
        if self.chart is None or self.gaussians is None:
            return np.zeros(len(points))
        coordinates, log_factors = self.chart.from_cube(points)
        found = self.gaussians.log_density(coordinates, self._tails) + log_factors
        return np.logaddexp(found, math.log(_TAIL_SHARES[-1])) if self.has_tails else found

    def evaluate(self, points: Array) -> Array:
        return np.exp(self.log_density(points))

    def fit(self, points: Array, weights: Array) -> Mixture:
        rows, weights = condensed(weights, _MOST_POINTS)
        chart = self.chart or Chart.fitted(points[rows], weights, self.periodic)
        coordinates = chart.from_cube(points[rows])[0]
        start = self.gaussians or Gaussians.single(coordinates, weights)
        return replace(self, chart=chart, gaussians=grown(start, coordinates, weights, chart.scales))

    def state(self) -> dict[str, Array]:
        if self.chart is None or self.gaussians is None:
            return {}
        return vars(self.chart) | {name: getattr(self.gaussians, name) for name in ("shares", "means", "whiteners")}

    def restored(self, state: Mapping[str, Array]) -> Mixture:
        if not state:
            return replace(self, chart=None, gaussians=None)
        gaussians = Gaussians(state["shares"], state["means"], state["whiteners"])
        return replace(self, chart=Chart(state["knots"], state["seams"]), gaussians=gaussians)

    @property
    def _tails(self) -> Array:
        if not self.has_tails:
            return np.ones((2, 1))
        return np.stack([1 + _TAIL_REACH / math.sqrt(self.n_axes), _TAIL_SHARES[:-1]])
