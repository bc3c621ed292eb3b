"""Tail probabilities from independent nested runs in the space of data (Fowlie, Hoof and Handley, arXiv:2105.13923)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.sampling.nested import Move, Points, Progress, nested_run, reached
from hepnest.sampling.record import Record
from hepnest.significance.problem import Problem
from hepnest.significance.results import Curve

MAX_NATS = 700  # of compression, or 37σ
_STALLED_NATS = 120

Mover = Callable[[Problem, int], Move]  # makes a move of that many steps


class Run(NamedTuple):
    scores: Array  # of the dead points, rising
    log_tails: Array  # the null's mass at or above each, and then −inf
    variances: Array  # of those logs, if the moves were perfect
    hits: Array  # an even sample of the states at or above the observed value
    n_calls: int

    @classmethod
    def of(cls, record: Record, hits: Array) -> Run:
        log_tails = np.append(np.logaddexp.accumulate(record.log_volumes[::-1])[::-1], -np.inf)
        return cls(record.log_l, log_tails, np.append(0.0, np.cumsum(1.0 / record.n_live**2)), hits, record.n_calls)

    def at(self, levels: Array) -> tuple[Array, Array]:
        rows = np.searchsorted(self.scores, levels)
        return self.log_tails[rows], self.variances[rows]


@dataclass(frozen=True)
class Runs:
    """Called with an index, it makes that run."""

    problem: Problem
    steps: Mover
    n_live: int
    n_steps: int
    seed: int

    def __call__(self, index: int) -> Run:
        problem, stop = self.problem, _Stop(self.problem)
        rng = stream(self.seed, "nested run", self.n_live, self.n_steps, index)
        record = nested_run(self._draw, self.steps(problem, self.n_steps), stop, rng, self.n_live, keep_states=False)
        return Run.of(record, stop.last.live_states[stop.last.live_log_l >= problem.level])

    def _draw(self, n: int, rng: np.random.Generator) -> Points:
        states = self.problem.null.draw(n, rng)
        return Points(states, self.problem.scores(states))


def pooled(runs: list[Run], problem: Problem, thresholds: Array) -> Curve:
    """Each run is unbiased in p. The error is their scatter, unless that is less than perfect moves would give."""
    log_tails, variances = np.transpose([run.at(thresholds - problem.tolerance) for run in runs], (1, 0, 2))
    log_p = np.logaddexp.reduce(log_tails) - math.log(len(runs))
    with np.errstate(invalid="ignore"):
        scatter = np.nan_to_num(np.exp(log_tails - log_p).var(axis=0, ddof=1), nan=np.inf)
    return Curve(thresholds, np.minimum(log_p, 0), np.sqrt(np.maximum(scatter, variances.mean(axis=0)) / len(runs)))


class _Stop:
    """Ends a run at the observed value, and refuses to go on if that is out of reach."""

    last: Progress

    def __init__(self, problem: Problem) -> None:
        self._problem, self._best, self._risen_at = problem, -np.inf, 0.0

    def __call__(self, run: Progress) -> bool:
        self.last, problem = run, self._problem
        problem.null.check_resolved(run.live_states)
        if run.live_log_l[-1] > self._best + problem.tolerance:
            self._best, self._risen_at = run.live_log_l[-1], run.log_volume
        if run.log_volume < max(self._risen_at - _STALLED_NATS, -MAX_NATS):
            largest = problem.statistic(run.live_states[-1:])[0]  # a score also holds what breaks ties
            raise HepnestError(
                f"The statistic did not reach the observed {problem.observed:.6g}. The largest value was "
                f"{largest:.6g}, in the most extreme {math.exp(run.log_volume):.0e} of the null that was found."
            )
        return reached(problem.level)(run)
