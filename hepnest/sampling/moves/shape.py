"""What a move may learn from the pool without looking at its own starts."""

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.gaussians import Gaussians, fewest_points
from hepnest.sampling.weighted import even_weights

Tuning = dict[str, float]  # what moves carry from round to round, which a checkpoint saves


def bystanders(pool: Array, origins: Array) -> Array:
    return np.delete(pool, origins[origins < len(pool)], axis=0)


def pool_axes(pool: Array, origins: Array) -> Array:
    """Rows that are one standard deviation long, and independent under the covariance of the bystanders."""
    others = bystanders(pool, origins)
    if len(others) < min(fewest_points(pool.shape[1]), len(pool) // 3) + 2:
        others = pool  # a plateau has left nearly all of them as starts
    return Gaussians.single(others, even_weights(others)).axes[0]
