"""Gaussian mixtures that are fine enough to stand for a posterior."""

from dataclasses import replace

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import check_cancelled
from hepnest.sampling.gaussians import Gaussians, fewest_points
from hepnest.sampling.mixture import Mixture
from hepnest.sampling.weighted import condensed, effective_size

_MOST_POINTS = 60_000
_MOST_COMPONENTS = 48  # which keeps an evaluation under a microsecond
_STEPS, _WORK = 40, 2e8  # of expectation-maximisation, in a round; and points × components × cost in all of its steps


def fitted_mixture(points: Array, weights: Array, periodic: tuple[int, ...], rng: np.random.Generator) -> Mixture:
    """Of points in the unit cube."""
    rows, weights = condensed(weights, _MOST_POINTS)
    rough = Mixture(points.shape[1], periodic, has_tails=False).fit(
        points := points[rows].clip(1e-300, 1 - 1e-16), weights
    )
    assert rough.chart is not None
    assert rough.gaussians is not None
    return replace(rough, gaussians=refined(rough.gaussians, rough.chart.from_cube(points)[0], weights, rng))


def refined(rough: Gaussians, coordinates: Array, weights: Array, rng: np.random.Generator) -> Gaussians:
    """A proposal may be 10% off, and a likelihood may not. Components are doubled while points left out gain by it."""
    is_guide = rng.random(len(coordinates)) < 0.75
    guides, judges = weights[is_guide] / weights[is_guide].sum(), weights[~is_guide] / weights[~is_guide].sum()
    guiding, judging, n_eff = coordinates[is_guide], coordinates[~is_guide], effective_size(guides)
    best = trial = settled(rough, guiding, guides)
    for _ in range(5):
        n_large = int(np.sum(trial.shares * n_eff > 20 * fewest_points(coordinates.shape[1])))
        if (n_splits := min(_MOST_COMPONENTS - len(trial), n_large)) <= 0:
            break
        trial = settled(doubled(trial, n_splits, guiding, guides), guiding, guides)
        gains = trial.log_density(judging) - best.log_density(judging)
        if judges @ gains > np.linalg.norm(judges * (gains - judges @ gains)):
            best = trial
        elif len(trial) > 2 * len(best):
            break
    return settled(best, coordinates, weights)


def settled(gaussians: Gaussians, points: Array, weights: Array) -> Gaussians:
    work = len(points) * len(gaussians) * (12 + points.shape[1] ** 2 / 4)
    for _ in range(int(np.clip(_WORK / work, 4, _STEPS)) if len(gaussians) > 1 else 1):
        check_cancelled()
        gaussians = gaussians.refitted(points, weights)
    return gaussians


def doubled(gaussians: Gaussians, n: int, points: Array, weights: Array) -> Gaussians:
    """The n heaviest components part along their skew, keeping their means and covariances."""
    parts, order = gaussians.memberships(points)[0] * weights[:, None], np.argsort(-gaussians.shares)
    shares, means, whiteners = ([*values[order[n:]]] for values in vars(gaussians[np.arange(len(order))]).values())
    for k in order[:n]:
        white = (points - gaussians.means[k]) @ gaussians.whiteners[k].T
        skew = (parts[:, k] * np.sum(white**2, axis=1)) @ white + 1e-100
        step = 0.6 * skew / np.linalg.norm(skew)
        axes = gaussians.axes[k].T @ np.linalg.cholesky(np.eye(len(step)) - np.outer(step, step))
        for sign in (-1, 1):
            shares.append(gaussians.shares[k] / 2)
            means.append(gaussians.means[k] + sign * step @ gaussians.axes[k])
            whiteners.append(np.tril(np.linalg.inv(axes)))
    return Gaussians(np.array(shares), np.array(means), np.array(whiteners))
