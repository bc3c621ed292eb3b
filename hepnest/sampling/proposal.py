"""An integrand with a density to draw from: together, a weight function on the unit cube."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import check_cancelled
from hepnest.sampling.density import Density
from hepnest.sampling.moves.slices import PATIENT, SliceMove

_BATCH = 16_384  # large enough to hide Python, and to keep threads from waiting on each other
_BATCH_SECONDS = 6e-4  # what a batch costs, however small


class Integrand(Protocol):
    @property
    def cost(self) -> float:
        """Rough seconds a point. It is declared and never timed, so that a seed fixes the result."""

    def __call__(self, points: Array) -> Array: ...


@dataclass(frozen=True)
class Proposal:
    integrand: Integrand
    density: Density

    @property
    def cost(self) -> float:
        return self.integrand.cost + self.density.cost

    @property
    def least_batch(self) -> int:
        """The points that cost as much as the Python around them."""
        return int(_BATCH_SECONDS / self.cost)

    def weigh(self, cube: Array) -> tuple[Array, Array]:
        """Points and their weights."""
        points = self.density.draw(cube)
        return points, self.weights(points, self.integrand(points))

    def weights(self, points: Array, values: Array) -> Array:
        rows = (values != 0).nonzero()[0]
        densities = self.density.evaluate(points if len(rows) == len(points) else points.take(rows, axis=0))
        weights = np.zeros(len(points))
        # Rounding can put a point on the very edge of the support, where the density is 0 or NaN.
        weights[rows] = values[rows] / np.where(densities > 0, densities, np.inf)
        return weights

    def batches(self, n: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array, Array]]:
        """n independent draws, as (cube, points, weights)."""
        for start in range(0, n, _BATCH):
            check_cancelled()
            cube = rng.random((min(_BATCH, n - start), self.density.n_dim))
            yield cube, *self.weigh(cube)

    def move(self, n_steps: int, patience: int = PATIENT, spares_calls: bool = False) -> SliceMove:
        """The constrained move on log |weight|."""
        least_batch = 0 if spares_calls else self.least_batch
        return SliceMove(self._log_weights, n_steps, self.density.selectors, patience, least_batch=least_batch)

    def _log_weights(self, cube: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(np.abs(self.weigh(cube)[1]))
