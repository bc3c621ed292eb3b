"""A proposal that is learned from toys: tilts up the gradients of q₀ at typical points of its tail.

Nuisance parameters curve the tail's edge, and at low counts they split it into many parts, such as toys in which a
flexible background shrinks onto one cluster of events. No formula knows where those lie.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.significance.counts import Counts
from hepnest.significance.fitting import Fit
from hepnest.significance.job import Job
from hepnest.significance.problem import Proposal
from hepnest.significance.tilts import Directions, Tilts

_SCOUTS = 400, 400, 800, 1600, 3200, 3200  # in each round
_BLOCK, _SCOUTS_PER_DIRECTION = 200, 12
_GOOD_VARIANCE = 20  # of one draw's weight, relative to p²
_NEAR = 0.9  # toys count from this share of the level, which finds parts of the tail sooner
_FLOOR = 0.05  # of the null's means, below which a fit's mean says nothing more


def ascent(null: Counts, without: Fit, best: Fit) -> Array:
    """Half of the gradient of q₀ in the data, in which the fits' own changes cancel.

    It leans toward the toy's own background too, by about one standard deviation over all parameters.
    """
    n, floor = null.n_counts, _FLOOR * null.means[: null.n_counts] + 1e-300
    signal, background, nominal = (
        np.append(np.log(means[:, :n] + floor), means[:, n:], axis=1)
        for means in (best.means, without.means, null.means[None])
    )
    lean = max(without.parameters.shape[1], 4) ** -0.5
    return np.where(null.variances > 0, signal - background + lean * (background - nominal), 0.0)


def tilts_along(null: Counts, ascents: Array, sigmas: float) -> Tilts:
    return Tilts.of(null, Directions.of(null, ascents), np.full(len(ascents), max(sigmas, 1.4)))


@dataclass(frozen=True)
class _Either:
    first: Proposal
    second: Proposal
    share: float  # of the first

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        n_first = rng.binomial(n, self.share)
        return rng.permutation(np.vstack([self.first.draw(n_first, rng), self.second.draw(n - n_first, rng)]))

    def log_weights(self, states: Array) -> Array:
        first, second = self.first.log_weights(states), self.second.log_weights(states)
        return -np.logaddexp(math.log(self.share) - first, math.log1p(-self.share) - second)


def learned(
    q0_and_ascent: Callable[[Array], tuple[Array, Array]], null: Counts, level: float, job: Job,
    guess: Proposal, share: float, fewest_rounds: int,
) -> Proposal:  # fmt: skip
    """The `guess` keeps this share of the draws, or all of them if it is good enough after the fewest rounds."""
    proposal, sigmas = guess, math.sqrt(level)
    ascents, log_weights = np.empty((0, null.n_dim)), np.empty(0)
    for turn, n in enumerate(_SCOUTS):
        rng = stream(job.seed, "tilts", turn)
        toys = proposal.draw(n, rng)
        found = job.runner.map(q0_and_ascent, np.split(toys, n // _BLOCK), "Finding the tail")
        values, tried = map(np.concatenate, zip(*found, strict=True))
        weights, is_near = proposal.log_weights(toys), values >= _NEAR * level
        hits = weights[values >= level]
        if turn + 1 >= fewest_rounds and len(hits) and n * (softmax(hits) ** 2).sum() < _GOOD_VARIANCE:
            break
        sigmas += np.clip(math.sqrt(level) - np.sqrt(np.quantile(values.clip(0), 0.65)), -0.5, 1)  # 35% in the tail
        is_near |= values == values.max()
        ascents, log_weights = np.vstack([ascents, tried[is_near]]), np.append(log_weights, weights[is_near])
        # Weights are flattened, so that lesser parts of the tail keep some directions.
        chosen = rng.choice(
            len(ascents), sum(_SCOUTS[: turn + 1]) // _SCOUTS_PER_DIRECTION, p=softmax(0.7 * log_weights)
        )
        proposal = _Either(guess, tilts_along(null, ascents[np.unique(chosen)], sigmas), share)
    return proposal
