"""A proposal for the tail of a user's statistic, fitted to what nested runs found there."""

import math
from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.gaussians import Gaussians
from hepnest.sampling.splitting import grown
from hepnest.sampling.weighted import even_weights

_STRETCHES, _SHARES = np.array([1.0, 1.3]), np.array([0.85, 0.15])
_WIDENINGS = (1.2, 2.0, 5.0, np.inf)


@dataclass(frozen=True)
class Learned:
    gaussians: Gaussians

    @classmethod
    def fitted(cls, hits: Array) -> Learned:
        weights = even_weights(hits)
        fit = grown(Gaussians.single(hits, weights), hits, weights, np.ones(hits.shape[1]))
        _, widths, axes = np.linalg.svd(fit.axes)
        # Components as wide as the null bound the weights, but only narrow ones hit a thin region.
        rungs = [_whiteners(axes, np.minimum(factor * widths, np.maximum(widths, 1))) for factor in _WIDENINGS]
        n = len(rungs)
        return cls(Gaussians(np.tile(fit.shares / n, n), np.tile(fit.means, (n, 1)), np.concatenate(rungs)))

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        white = rng.standard_normal((n, self.gaussians.means.shape[1])) * rng.choice(_STRETCHES, (n, 1), p=_SHARES)
        return self.gaussians.placed(white, rng.choice(len(self.gaussians), n, p=self.gaussians.shares))

    def log_weights(self, states: Array) -> Array:
        log_null = -0.5 * (np.einsum("ij,ij->i", states, states) + states.shape[1] * math.log(2 * math.pi))
        return log_null - self.gaussians.log_density(states, np.array([_STRETCHES, _SHARES]))


def _whiteners(axes: Array, widths: Array) -> Array:
    roots = np.linalg.qr(widths[:, :, None] * axes, "r")  # a covariance would lose the digits of a thin direction
    factors = roots.transpose(0, 2, 1) * np.sign(np.einsum("kii->ki", roots))[:, None, :]
    return np.tril(np.linalg.inv(factors))
