"""Tail probabilities from independent nested runs in the space of data (Fowlie, Hoof and Handley, arXiv:2105.13923)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import check_cancelled
from hepnest.numerics.streams import stream
from hepnest.sampling.nested import Points, Progress, nested_run, reached
from hepnest.sampling.record import Record
from hepnest.significance.problem import Jump, Problem
from hepnest.significance.results import Curve

MAX_NATS = 700  # of compression, or 37σ
_STALLED_NATS = 120
_ACCEPTANCE, _STUCK = 0.35, 0.1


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
    jump: Jump
    n_live: int
    n_steps: int
    seed: int

    def __call__(self, index: int) -> Run:
        problem, stop = self.problem, _Stop(self.problem)
        rng = stream(self.seed, "nested run", self.n_live, self.n_steps, index)
        move = _Steps(problem, self.jump, self.n_steps)
        record = nested_run(self._draw, move, stop, rng, self.n_live, keep_states=False)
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


@dataclass
class _Steps:
    """Metropolis steps above a threshold: of every coordinate a little, of a few wholly, and jumps between modes."""

    problem: Problem
    jump: Jump
    n_steps: int
    strength: float = 0.7
    share: float = 0.5

    def __call__(
        self, starts: Points, thresholds: Array, pool: Array, origins: Array, rng: np.random.Generator
    ) -> tuple[Points, int]:
        (states, scores), null, n_calls = map(np.copy, starts), self.problem.null, 0
        rates: dict[str, list[float]] = {"all": [], "few": [], "jump": []}
        for step in range(self.n_steps):
            check_cancelled()
            kind, rows = ("all", "jump", "all", "few" if null.n_dim > 3 else "all")[step % 4], np.arange(len(states))
            if kind == "jump":
                tried, log_ratios = self.jump(states, rng)
                rows = rows[log_ratios > -rng.exponential(size=len(rows))]
            elif kind == "few":
                tried = null.stepped(states, (rng.random(states.shape) < self.share).astype(float), rng)
            else:
                strengths = np.minimum(self.strength * rng.lognormal(0, 0.4, (len(states), 1)), 1)
                tried = null.stepped(states, np.broadcast_to(strengths, states.shape), rng)
            found = self.problem.scores(tried[rows]) if len(rows) else np.empty(0)
            passes = found > thresholds[rows]
            states[rows[passes]], scores[rows[passes]] = tried[rows[passes]], found[passes]
            rates[kind].append(passes.sum() / len(states))
            n_calls += len(rows)
        # Only later rounds adapt, so that no chain's step depends on its own path.
        self.strength = min(self.strength * _change(rates["all"]), 1.0)
        self.share = min(max(self.share * _change(rates["few"]), 1 / null.n_dim), 0.5)
        return Points(states, scores), n_calls


def _change(rates: list[float]) -> float:
    """Steps that nearly all fail shrink faster. The region shrinks too, and they would otherwise never catch up."""
    rate = float(np.mean(rates)) if rates else _ACCEPTANCE
    return math.exp(1.5 * (rate - _ACCEPTANCE)) * min(0.2 + 0.8 * rate / _STUCK, 1)
