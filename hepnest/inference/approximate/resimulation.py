"""A simulator that makes its own noise. Only its parameters can be steered, by draws from learned densities."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from hepnest.errors import EmptyRegionError, HepnestError
from hepnest.inference.approximate.goals import LOG_ACCEPTANCE, Goal
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import stream
from hepnest.sampling.mixture import Mixture
from hepnest.sampling.weighted import normalised

_BLOCK = 250  # draws that share a random stream
_N_TWINS = 16
_GROWTH = 0.5  # a round's draws, over all before it
_TRIAL, _HOPELESS = 20, 1000  # simulations for each point wanted; and for each hit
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


@dataclass
class _Half:
    """A point's weight is its prior over its total: the sum of the densities of all rounds that would have kept it."""

    cube: Array
    log_l: Array = field(default_factory=lambda: np.empty(0))
    totals: Array = field(default_factory=lambda: np.empty(0))
    rounds: list[tuple[Mixture, int]] = field(default_factory=list)

    def add(self, cube: Array, log_l: Array, density: Mixture, n_drawn: int, level: float) -> None:
        before = sum((n * earlier.evaluate(cube) for earlier, n in self.rounds), np.zeros(len(cube)))
        self.cube, self.log_l = np.vstack([self.cube, cube]), np.append(self.log_l, log_l)
        self.totals, rows = np.append(self.totals, before), self.log_l >= level
        self.totals[rows] += n_drawn * density.evaluate(self.cube[rows])
        self.rounds.append((density, n_drawn))

    def proposal(self, level: float) -> Mixture:
        """The root of the posterior. Draws from the posterior itself would hit too seldom in its tails."""
        blank, hits = Mixture(self.cube.shape[1]), self.cube[self.log_l >= level]
        log_weights = -np.log(self.totals[self.log_l >= level])
        posterior = blank.fit(hits, normalised(log_weights)[0])
        return blank.fit(hits, normalised(log_weights - posterior.log_density(hits) / 2)[0])


def check_batches(simulate: Simulate, n_dim: int) -> None:
    """One point's noise or parameters would broadcast over a whole batch, and give a wrong result with no sign."""
    low, high = np.full((_N_TWINS, n_dim), 0.3), np.full((_N_TWINS, n_dim), 0.7)
    trials = (low, 1), (low, 0), (high, 0), (np.vstack([high[:1], low[1:]]), 0)
    redrawn, at_low, at_high, led_by_high = (simulate(cube, stream(seed, "twins")) for cube, seed in trials)
    if len(set(at_low)) == len(set(redrawn)) == 1 and at_low[0] != redrawn[0]:
        raise HepnestError("The simulator gives all rows of a batch the same noise. Draw it with size=len(parameters).")
    if np.array_equal(led_by_high, at_high) and np.mean(at_low != at_high) > 0.5:
        raise HepnestError("The simulator uses the first row of parameters for all. Write p[:, 0], not p[0].")


def resimulated(simulate: Simulate, n_dim: int, goal: Goal, seed: int, runner: Runner, is_patient: bool) -> Hits:
    """Each round draws from a fit to the closest simulations so far, and keeps those that come as close.

    Each half of the blocks draws from a fit to the other's. A fit to a point lowers its weight, most of all in a tail.
    Unless it `is_patient`, it stops early if the tolerance is far out of reach.
    """
    halves, densities = [_Half(np.empty((0, n_dim))) for _ in range(2)], [Mixture(n_dim)] * 2
    level, n_drawn, n_calls = -np.inf, 0, 0
    with runner.progress("Simulating", 1.0) as show:
        while True:
            n_wanted = min(max(goal.n_live, _GROWTH * n_drawn), goal.max_calls - n_calls)
            n = 2 * _BLOCK * math.ceil(n_wanted / (2 * _BLOCK))
            block = functools.partial(_block, simulate, densities, level, seed)
            with runner.results(block, range(n_drawn // _BLOCK, (n_drawn + n) // _BLOCK)) as blocks:
                points, values, counts = zip(*blocks, strict=True)
            for k, half in enumerate(halves):
                half.add(np.concatenate(points[k::2]), np.concatenate(values[k::2]), densities[k], n, level)
            n_drawn, n_calls = n_drawn + n, n_calls + sum(counts)
            log_l, totals = np.hstack([(half.log_l, half.totals) for half in halves])
            if len(log_l) >= goal.n_live:
                level = np.sort(log_l)[-goal.n_live]
            log_acceptance = normalised(-np.log(totals[log_l >= level]))[1]
            if n_calls >= goal.max_calls or _is_reached(goal, level, log_acceptance, n_calls):
                break
            if not is_patient and n_calls > _TRIAL * goal.n_live and is_hopeless(goal, log_l, n_calls):
                break
            if level > -np.inf:
                show(goal.share_done(log_acceptance))
                densities = [half.proposal(level) for half in reversed(halves)]
    if not len(order := np.argsort(log_l, kind="stable")):
        raise EmptyRegionError(f"All of {n_calls:,} simulations failed, or were infinitely far from the data.")
    return Hits(log_l[order], np.vstack([half.cube for half in halves])[order], -np.log(totals[order]), n_calls)


def _block(
    simulate: Simulate, densities: list[Mixture], level: float, seed: int, index: int
) -> tuple[Array, Array, int]:
    rng = stream(seed, "simulator", index)
    log_l = simulate(cube := densities[index % 2].sample(_BLOCK, rng), rng)
    is_kept = (log_l >= level) & (log_l > -np.inf)
    return cube[is_kept], log_l[is_kept], len(cube)


def is_hopeless(goal: Goal, log_l: Array, n_calls: int) -> bool:
    return goal.tolerance is not None and bool(np.sum(log_l >= -goal.tolerance) < min(n_calls / _HOPELESS, goal.n_live))


def _is_reached(goal: Goal, level: float, log_acceptance: float, n_calls: int) -> bool:
    if goal.tolerance is not None:
        return level >= -goal.tolerance
    return level == 0 or -np.inf < log_acceptance < LOG_ACCEPTANCE or n_calls > _MOST_PER_HIT * goal.n_live
