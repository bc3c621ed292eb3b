"""Tail probabilities from independent, weighted draws. Plain toys are the draws of the null itself."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import check_cancelled
from hepnest.numerics.streams import stream
from hepnest.significance.job import Job
from hepnest.significance.problem import Problem, Proposal, Statistic
from hepnest.significance.results import Curve

_BATCH_NUMBERS = 150_000  # in the pseudo-experiments of one batch
_FIRST, _MOST_IN_BLOCK = 2000, 50_000
_THRESHOLDS = 200


class Draws(NamedTuple):
    values: Array
    log_weights: Array


class Tally(NamedTuple):
    """Sums over the draws at or above each threshold. The observed value is the one in `place`."""

    thresholds: Array
    place: int
    n: int
    log_sums: Array
    log_squares: Array
    log_largest: float  # weight of a draw at or above the observed value

    @classmethod
    def of(cls, draws: Draws, problem: Problem, thresholds: Array) -> Tally:
        order = np.argsort(-draws.values)
        log_weights = np.append(-np.inf, draws.log_weights[order])
        n_above = np.searchsorted(-draws.values[order], problem.tolerance - thresholds, "right")
        log_sums, log_squares = (np.logaddexp.accumulate(power * log_weights)[n_above] for power in (1, 2))
        place = int(np.searchsorted(thresholds, problem.observed))
        return cls(thresholds, place, len(order), log_sums, log_squares, log_weights[: n_above[place] + 1].max())

    def plus(self, other: Tally) -> Tally:
        sums = np.logaddexp(self.log_sums, other.log_sums), np.logaddexp(self.log_squares, other.log_squares)
        return Tally(self.thresholds, self.place, self.n + other.n, *sums, max(self.log_largest, other.log_largest))

    @property
    def curve(self) -> Curve:
        with np.errstate(invalid="ignore"):
            variances = np.nan_to_num(np.exp(self.log_squares - 2 * self.log_sums), nan=np.inf) - 1 / self.n
        # If every toy passes, one more still might not have.
        errors = np.sqrt(np.maximum(variances, 1 / self.n**2))
        return Curve(self.thresholds, np.minimum(self.log_sums - np.log(self.n), 0), errors)

    @property
    def log_p(self) -> float:
        return float(self.curve.log_p[self.place])

    @property
    def error(self) -> float:
        return float(self.curve.errors[self.place])


def first_draws(statistic: Statistic, proposal: Proposal, n_dim: int, job: Job, purpose: str) -> Draws:
    block = functools.partial(_draws, statistic, proposal, n_dim, job.seed, purpose)
    parts = job.runner.map(block, [(index, _FIRST // 8) for index in range(8)], purpose.capitalize())
    return Draws(*map(np.concatenate, zip(*parts, strict=True)))


def tallies(problem: Problem, proposal: Proposal, first: Draws, job: Job, purpose: str, rtol: float) -> Iterator[Tally]:
    """The running tally after each further block, without end. Progress is shown toward `rtol`."""
    thresholds = thresholds_among(first.values, problem.observed)
    tally = Tally.of(first, problem, thresholds)
    yield tally
    block = functools.partial(_draws, problem.statistic, proposal, problem.null.n_dim, job.seed, f"more {purpose}")
    largest = min(_MOST_IN_BLOCK, 30 * _BATCH_NUMBERS // problem.null.n_dim)
    keys = ((index, int(min(250 + 20 * index, max(largest, 250)))) for index in itertools.count())
    with job.runner.progress(purpose.capitalize(), 1.0) as show, job.runner.results(block, keys) as results:
        for draws in results:
            tally = tally.plus(Tally.of(draws, problem, thresholds))
            show((rtol / tally.error) ** 2)
            yield tally


def thresholds_among(values: Array, observed: float) -> Array:
    """Values that occurred, so that the curve is right where a discrete statistic can be."""
    distinct = np.unique(values[np.isfinite(values)])
    return np.union1d(distinct[:: len(distinct) // _THRESHOLDS + 1], [observed])


def _draws(
    statistic: Statistic, proposal: Proposal, n_dim: int, seed: int, purpose: str, key: tuple[int, int]
) -> Draws:
    (index, n), batch, parts = key, max(_BATCH_NUMBERS // n_dim, 1), []
    rng = stream(seed, purpose, index)
    for start in range(0, n, batch):
        check_cancelled()
        states = proposal.draw(min(batch, n - start), rng)
        parts.append((statistic(states), proposal.log_weights(states)))
    return Draws(*map(np.concatenate, zip(*parts, strict=True)))
