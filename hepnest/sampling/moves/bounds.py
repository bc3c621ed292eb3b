"""Bounds for the region move: level sets of the learned density, and ellipsoids around clusters."""

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.chart import is_inside
from hepnest.sampling.gaussians import Gaussians
from hepnest.sampling.mixture import Mixture
from hepnest.sampling.splitting import grown
from hepnest.sampling.weighted import even_weights, normalised


class LearnedBounds:
    def __init__(self, points: Array) -> None:
        self._density = Mixture(points.shape[1], has_tails=False).fit(points, even_weights(points))

    def depth(self, points: Array) -> Array:
        return self._density.log_density(points)

    def draw(self, level: float, n: int, rng: np.random.Generator) -> Array:
        points = self._density.sample(n, rng)
        excess = self.depth(points) - level
        return points[(excess > 0) & (excess < rng.exponential(size=len(points)))]


class Ellipsoids:
    def __init__(self, points: Array) -> None:
        weights = even_weights(points)
        self._clusters = grown(Gaussians.single(points, weights), points, weights, np.ones(points.shape[1]))

    def depth(self, points: Array) -> Array:
        return -self._radii(points).min(axis=0)

    def draw(self, level: float, n: int, rng: np.random.Generator) -> Array:
        clusters, n_dim = self._clusters, self._clusters.means.shape[1]
        normals = rng.standard_normal((n, n_dim))
        ball = normals * (-level * rng.random(n) ** (1 / n_dim) / np.linalg.norm(normals, axis=1))[:, None]
        chosen = rng.choice(len(clusters), n, p=normalised(clusters.log_volumes)[0])
        points = clusters.placed(ball, chosen)
        points = points[is_inside(points)]
        return points[rng.random(len(points)) * np.sum(self._radii(points) < -level, axis=0) < 1]

    def _radii(self, points: Array) -> Array:
        shapes = zip(self._clusters.means, self._clusters.whiteners, strict=True)
        return np.stack([np.linalg.norm((points - mean) @ whitener.T, axis=1) for mean, whitener in shapes])
