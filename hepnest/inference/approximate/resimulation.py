"""A simulator that makes its own noise. Only its parameters can be steered, by draws from learned densities."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hepnest.errors import EmptyRegionError
from hepnest.inference.approximate.goals import LOG_ACCEPTANCE, Goal
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import stream
from hepnest.sampling.mixture import Mixture
from hepnest.sampling.weighted import normalised

_BLOCK = 500  # draws that share a random stream
_GROWTH = 0.5  # a round's draws, over all before it
_MOST_PER_HIT = 200  # simulations, in a run without a tolerance

Simulate = Callable[[Array, np.random.Generator], Array]  # points of the cube, to minus their distances


@dataclass(frozen=True)
class Hits:
    """Independent simulations in rising order of closeness, with the names that a nested run's record has."""

    log_l: Array
    states: Array
    log_volumes: Array
    n_calls: int

    def log_volume_above(self, level: float) -> tuple[float, float]:
        shares, log_total = normalised(self.log_volumes[self.log_l >= level])
        return log_total, math.sqrt(np.sum(shares**2) * max(1 - math.exp(log_total), 0))


def resimulated(simulate: Simulate, n_dim: int, goal: Goal, seed: int, runner: Runner) -> Hits:
    """Each round draws from a fit to the closest simulations so far, and keeps those that come as close.

    A point's weight is its prior over the sum of the densities of all rounds that would have kept it.
    """
    rounds: list[tuple[Mixture, int]] = []
    density, level, n_drawn, n_calls = Mixture(n_dim), -np.inf, 0, 0
    cube, log_l, totals = np.empty((0, n_dim)), np.empty(0), np.empty(0)
    with runner.progress("Simulating", 1.0) as show:
        while True:
            n_blocks = math.ceil(min(max(goal.n_live, _GROWTH * n_drawn), goal.max_calls - n_calls) / _BLOCK)
            block = functools.partial(_block, simulate, density, level, seed)
            with runner.results(block, range(n_drawn // _BLOCK, n_drawn // _BLOCK + n_blocks)) as blocks:
                points, values, counts = zip(*blocks, strict=True)
            new, new_log_l = np.concatenate(points), np.concatenate(values)
            before = sum((n * q.evaluate(new) for q, n in rounds), np.zeros(len(new)))
            cube, log_l, totals = np.vstack([cube, new]), np.append(log_l, new_log_l), np.append(totals, before)
            totals[log_l >= level] += n_blocks * _BLOCK * density.evaluate(cube[log_l >= level])
            rounds.append((density, n_blocks * _BLOCK))
            n_drawn, n_calls = n_drawn + n_blocks * _BLOCK, n_calls + sum(counts)
            if len(log_l) >= goal.n_live:
                level = np.sort(log_l)[-goal.n_live]
            weights, log_acceptance = normalised(-np.log(totals[log_l >= level]))
            if n_calls >= goal.max_calls or _is_reached(goal, level, log_acceptance, n_calls):
                break
            if level > -np.inf:
                show(goal.share_done(log_acceptance))
                density = _proposal(cube[log_l >= level], weights)
    if not len(order := np.argsort(log_l, kind="stable")):
        raise EmptyRegionError(f"All of {n_calls:,} simulations failed, or were infinitely far from the data.")
    return Hits(log_l[order], cube[order], -np.log(totals[order]), n_calls)


def _proposal(hits: Array, weights: Array) -> Mixture:
    """The root of the posterior. Draws from the posterior itself would hit too seldom in its tails."""
    blank = Mixture(hits.shape[1])
    return blank.fit(hits, normalised(np.log(weights) - blank.fit(hits, weights).log_density(hits) / 2)[0])


def _block(simulate: Simulate, density: Mixture, level: float, seed: int, index: int) -> tuple[Array, Array, int]:
    rng = stream(seed, "simulator", index)
    log_l = simulate(cube := density.sample(_BLOCK, rng), rng)
    is_kept = (log_l >= level) & (log_l > -np.inf)
    return cube[is_kept], log_l[is_kept], len(cube)


def _is_reached(goal: Goal, level: float, log_acceptance: float, n_calls: int) -> bool:
    if goal.tolerance is not None:
        return level >= -goal.tolerance
    return level == 0 or -np.inf < log_acceptance < LOG_ACCEPTANCE or n_calls > _MOST_PER_HIT * goal.n_live
