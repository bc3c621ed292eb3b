"""Cells in which to compare a density with a sample."""

from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.gaussians import Gaussians
from hepnest.sampling.weighted import effective_size

_MOST_CELLS, _PER_CELL = 128, 40


@dataclass(frozen=True)
class Cells:
    """Regions of about equal mass."""

    centres: Array  # whitened
    mean: Array
    whitener: Array

    @classmethod
    def around(cls, points: Array, weights: Array, rng: np.random.Generator, n_eff: float = np.inf) -> Cells:
        n = int(np.clip(min(effective_size(weights), n_eff) / _PER_CELL, 1, _MOST_CELLS))
        shape, centres = Gaussians.single(points, weights), points[rng.choice(len(points), n, False, weights)]
        return cls((centres - shape.means[0]) @ shape.whiteners[0].T, shape.means[0], shape.whiteners[0])

    def masses(self, points: Array, weights: Array | None) -> tuple[Array, Array]:
        """Each cell's sum of the weights, and its variance."""
        white, heights = (points - self.mean) @ self.whitener.T, np.sum(self.centres**2, axis=1) / 2
        chunks = np.array_split(white, len(white) // 1024 + 1)
        nearest = np.concatenate([(chunk @ self.centres.T - heights).argmax(axis=1) for chunk in chunks])
        weights = np.full(len(points), 1 / len(points)) if weights is None else weights
        return np.bincount(nearest, weights, len(heights)), np.bincount(nearest, weights**2, len(heights))
