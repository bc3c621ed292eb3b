"""The evidences of many data sets at once, each by importance sampling from a mixture of its own.

The mixtures live where the prior is a unit normal. Each round adds a component where the weights are highest (Raftery
and Bao's incremental scheme), and fresh draws from the finished mixture give the evidence.
The first axis of each array is the data set.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hepnest.numerics.arrays import Array, Floats2, Floats3, floats
from hepnest.numerics.jit import kernel
from hepnest.numerics.runner import check_cancelled

LogLikelihoods = Callable[[Array, Array], Array]  # (data sets,) and (data sets, draws, d) in the cube, to log L

_MOST_ROUNDS = 24
_ELITE = 4  # a round's draws, over the number that shape the next component
_WIDENING = 1.25
_PARABOLIC = 0.3  # the misses of a parabola, over its least curvature
_REACH = 8.0  # standard deviations that the cube resolves
_UNEXPLAINED = 0.5  # the weight at the true parameters, over that of all draws
_UNEVEN = 0.4  # a relative error that is itself too uncertain


class Normals(NamedTuple):
    means: Array  # (data sets, components, d)
    axes: Array  # lower triangular

    def at(self, *index: Array | slice) -> Normals:
        return Normals(self.means[index], self.axes[index])

    def over_prior(self, points: Array, shares: Array) -> Array:
        """The density of the mixture with these shares, over the prior's."""
        heights = floats(shares / np.einsum("skii->ski", self.axes).prod(axis=2))
        whiteners, found = floats(np.linalg.inv(self.axes)).reshape(*heights.shape, -1), np.empty(points.shape[:2])
        _over_prior(floats(self.means), whiteners, heights, floats(points), found)
        return found


def evidences(
    log_l: LogLikelihoods, rows: Array, n_dim: int, truths: Array | None, effort: int, rng: np.random.Generator
) -> Array:
    """log Z and its error, which is infinite if the draws are too uneven.

    `truths` are the points of the cube that made the data, if this model did. They guide the mixtures and audit them.
    """
    from scipy.special import ndtr, ndtri

    if not n_dim:
        return np.stack([log_l(rows, np.empty((len(rows), 1, 0)))[:, 0], np.zeros(len(rows))])

    def heights_at(sets: Array, points: Array) -> Array:
        return log_l(rows[sets], ndtr(np.clip(points, -_REACH, _REACH)))

    n, found, sets = int(math.sqrt(effort) * (24 * n_dim + 40)), np.empty((2, len(rows))), np.arange(len(rows))
    mixture = Normals(np.zeros((len(rows), 1, n_dim)), np.tile(np.eye(n_dim), (len(rows), 1, 1, 1)))
    points = rng.standard_normal((len(rows), n, n_dim))
    if truths is not None:
        points[:, 0] = ndtri(truths)
    heights, densities = heights_at(sets, points), np.ones(points.shape[:2])
    for k in itertools.count(1):
        check_cancelled()
        weights = _shares(heights - np.log(densities))[0]
        is_done = (np.sum(weights**2, axis=1) < 2 / n) | (k > _MOST_ROUNDS)
        if is_done.any():
            done = sets[is_done]
            shares = weights[is_done, : k * n].reshape(len(done), k, n).sum(axis=2) + 0.3 / k
            fresh, shares = _draws(mixture.at(is_done), shares, 3 * n * effort * (1 + k // 8), rng)
            fresh = np.concatenate([points[is_done, :1], fresh], axis=1)
            log_weights = heights_at(done, fresh) - np.log(mixture.at(is_done).over_prior(fresh, shares))
            found[:, done] = _estimates(log_weights[:, 1:], -np.inf if truths is None else log_weights[:, 0])
            if is_done.all():
                return found
            points, heights, densities = (part[~is_done] for part in (points, heights, densities))
            sets, mixture = sets[~is_done], mixture.at(~is_done)
        newest = _next(points, heights, heights - np.log(densities), n, is_local=k % 3 == 0)
        mixture = Normals(*(np.concatenate(pair, axis=1) for pair in zip(mixture, newest, strict=True)))
        fresh = newest.means + rng.standard_normal((len(sets), n, n_dim)) @ newest.axes[:, 0].mT
        densities += newest.over_prior(points, np.ones((len(sets), 1)))
        densities = np.hstack([densities, mixture.over_prior(fresh, np.ones((len(sets), k + 1)))])
        points, heights = np.concatenate([points, fresh], axis=1), np.hstack([heights, heights_at(sets, fresh)])
    raise AssertionError


def _estimates(log_weights: Array, at_truth: Array | float) -> Array:
    (shares, log_totals), n = _shares(log_weights), log_weights.shape[1]
    errors = np.sqrt(np.abs(np.sum(shares**2, axis=1) - 1 / n))
    is_unsure = (errors > _UNEVEN) | (at_truth >= log_totals + math.log(_UNEXPLAINED))
    return np.stack([log_totals - math.log(n), np.where(is_unsure, np.inf, errors)])


def _draws(mixture: Normals, shares: Array, n: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Points, and the shares that the components really have in them."""
    ends = np.rint(n * np.cumsum(shares, axis=1) / shares.sum(axis=1, keepdims=True)).astype(int)
    counts, n_dim = np.diff(ends, prepend=0), mixture.means.shape[2]
    means, axes = (np.repeat(part.reshape(counts.size, *part.shape[2:]), counts.ravel(), axis=0) for part in mixture)
    points = means + np.einsum("nij,nj->ni", axes, rng.standard_normal(means.shape))
    return points.reshape(len(shares), n, n_dim), counts / n


def _next(points: Array, heights: Array, log_weights: Array, n: int, is_local: bool) -> Normals:
    """Around the heaviest draws, or the very heaviest and its neighbours; or the posterior, if that is normal."""
    ranked = _lowest(-log_weights, n // 2)
    elite = _taken(points, _taken(ranked, _lowest(-_taken(log_weights, ranked), n // _ELITE)))
    means, axes = _moments(elite, elite.mean(axis=1))
    if is_local:
        tops = _taken(points, log_weights.argmax(axis=1)[:, None])
        white = (points - tops) @ np.linalg.inv(axes).mT
        near = _taken(points, _lowest(np.einsum("sni,sni->sn", white, white), n // _ELITE))
        means, axes = _moments(near, tops[:, 0])
    elif points.shape[1] <= 5 * n:
        is_normal, *normals = _parabolas(_taken(points, ranked), _taken(heights, ranked), means, axes)
        means[is_normal], axes[is_normal] = normals
    return Normals(means[:, None], _WIDENING ** (2 / max(means.shape[1], 2)) * axes[:, None])


def _parabolas(points: Array, log_l: Array, means: Array, axes: Array) -> tuple[Array, Array, Array]:
    """Which posteriors are close to normal among these points, and their means and axes. That saves many rounds."""
    n_dim, (i, j) = means.shape[1], np.triu_indices(means.shape[1])
    heights = log_l.clip(-1e100) - np.einsum("sni,sni->sn", points, points) / 2
    heights -= heights.max(axis=1, keepdims=True)
    white = (points - means[:, None]) @ np.linalg.inv(axes).mT
    terms = np.concatenate([np.ones_like(white[..., :1]), white, white[..., i] * white[..., j]], axis=2)
    fits = np.linalg.solve(terms.mT @ terms + 1e-9 * np.eye(terms.shape[2]), terms.mT @ heights[..., None])
    halves = np.zeros_like(axes)
    halves[:, i, j] = -fits[:, n_dim + 1 :, 0]
    precisions, misses = halves + halves.mT, np.std((terms @ fits)[..., 0] - heights, axis=1)
    least, most = np.linalg.eigvalsh(precisions)[:, [0, -1]].T
    is_normal = (misses < _PARABOLIC * np.minimum(least, heights.std(axis=1))) & (least > 1e-10 * most)
    is_normal &= terms.shape[1] > 1.2 * terms.shape[2]
    covariances, axes = np.linalg.inv(precisions[is_normal]), axes[is_normal]
    shifts = axes @ covariances @ fits[is_normal, 1 : n_dim + 1]
    return is_normal, means[is_normal] + shifts[..., 0], axes @ np.linalg.cholesky(covariances)


def _moments(points: Array, centres: Array) -> tuple[Array, Array]:
    offsets = points - centres[:, None]
    covariances = offsets.mT @ offsets / points.shape[1]
    return centres, np.linalg.cholesky(covariances + (1e-10 * covariances + 1e-28) * np.eye(points.shape[2]))


def _lowest(values: Array, n: int) -> Array:
    return np.argpartition(values, n - 1, axis=1)[:, :n]


def _taken(values: Array, columns: Array) -> Array:
    return values[np.arange(len(values))[:, None], columns]


def _shares(log_weights: Array) -> tuple[Array, Array]:
    """Of each row's sum, and the log of that."""
    peaks = np.nan_to_num(log_weights.max(axis=1, keepdims=True), neginf=0.0)
    weights = np.exp(log_weights - peaks)
    totals = weights.sum(axis=1, keepdims=True)
    with np.errstate(divide="ignore"):
        return weights / totals.clip(1e-300), (peaks + np.log(totals))[:, 0]


@kernel
def _over_prior(means: Floats3, whiteners: Floats3, heights: Floats2, points: Floats3, found: Floats2) -> None:
    n_dim = points.shape[2]
    for s in range(len(points)):
        for row in range(points.shape[1]):
            point, total, radius = points[s, row], 1e-300, 0.0
            for i in range(n_dim):
                radius += point[i] * point[i]
            for k in range(means.shape[1]):
                distance = 0.0
                for i in range(n_dim):
                    white = 0.0
                    for j in range(i + 1):
                        white += whiteners[s, k, i * n_dim + j] * (point[j] - means[s, k, j])
                    distance += white * white
                if distance - radius < 80:
                    total += heights[s, k] * math.exp(min(radius - distance, 800) / 2)
            found[s, row] = total
