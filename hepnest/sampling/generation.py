"""Exactly n events from an integrator, in blocks of a fixed number of draws."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import stream
from hepnest.sampling.estimate import Estimate
from hepnest.sampling.integrator import Integrator
from hepnest.sampling.moments import Moments
from hepnest.sampling.plan import Plan
from hepnest.sampling.training import Stage
from hepnest.sampling.unweighting import MAX_KINSHIP, Harvest, unweighted_points, weighted_points

_WORST_RTOL = 0.01  # of the integral that comes with the events, unless they are so few that they cannot tell
_BLOCK_EVENTS, _MANY_PARTS = 20_000, 8  # bounds the memory of each thread
_MAX_SURPLUS = 10  # times the events asked for, made only to thin out families


class Batch(Protocol):
    @property
    def weights(self) -> Array: ...

    def __getitem__(self, rows: slice) -> Self: ...

    def scaled(self, factor: float) -> Self: ...


type Build[B] = Callable[[dict[int, Harvest], np.random.Generator], B]  # points by part -> events in random order


class Store[B](Protocol):
    def append(self, batch: B, /) -> None: ...

    def __iter__(self) -> Iterator[B]: ...


@dataclass(frozen=True)
class Generated[B: Batch]:
    """Iterating gives the events, with weights whose mean is the integral."""

    estimate: Estimate
    size: float  # ∫|f|
    store: Store[B]
    n_kept: list[int]  # of each batch
    factor: float

    def __iter__(self) -> Iterator[B]:
        return (batch[:n].scaled(self.factor) for batch, n in zip(self.store, self.n_kept, strict=True) if n)


def generate[B: Batch](
    integrator: Integrator, n: int, weighted: bool, seed: int, runner: Runner, build: Build[B], store: Store[B]
) -> Generated[B]:
    """Stopping at the nth event would cut its family short, so blocks overshoot and a random n are kept.

    That also thins out families. If an unforeseen weight has made a large one, the overshoot grows to match.
    """
    plan = plan_events(integrator, n, weighted, runner)
    totals, lengths, n_made, n_siblings, n_move_calls = [Moments()] * len(plan.stages), [], 0, 0, 0
    block = functools.partial(_block, plan, weighted, seed, build)
    with runner.progress("Generating", n) as show, runner.results(block, itertools.count()) as blocks:
        for events, moments, siblings, move_calls in blocks:
            store.append(events)
            lengths.append(len(events.weights))
            totals = [total + new for total, new in zip(totals, moments, strict=True)]
            n_made, n_siblings, n_move_calls = n_made + lengths[-1], n_siblings + siblings, n_move_calls + move_calls
            show(n_made)
            kinship = n_siblings * n / max(n_made, 1) ** 2
            is_precise = plan.noise(totals) <= max(_WORST_RTOL, 0.3 / n**0.5) * plan.size(totals)
            if n_made >= n and ((is_precise and kinship <= MAX_KINSHIP) or n_made > _MAX_SURPLUS * (n + 1e4)):
                break
    estimate = plan.estimate(totals, seed, n_move_calls)
    if kinship > 2 * MAX_KINSHIP and not estimate.caveat:
        estimate = replace(estimate, caveat=f"histograms may have up to {1 + kinship:.2f} times the Poisson variance")
    size, n_kept = plan.size(totals), _random_subset(lengths, n, stream(seed, "subset"))
    mean_weight = sum(total.total_size for total in totals) / n_made if weighted else 1.0
    return Generated(estimate, size, store, n_kept, size / mean_weight)


def plan_events(integrator: Integrator, n: int, weighted: bool, runner: Runner) -> Plan:
    plan = integrator.plan(functools.partial(_draws_needed, n, weighted), runner)
    draws_per_event = _draws_needed(1, weighted, list(plan.stages.values())).sum()
    most_events = _BLOCK_EVENTS * (2 if len(plan.stages) >= _MANY_PARTS else 1)  # each part costs a block some Python
    return replace(plan, block_size=min(plan.block_size, int(most_events * draws_per_event)))


def _draws_needed(n: int, weighted: bool, stages: list[Stage]) -> Array:
    if weighted:
        sizes = np.array([np.hypot(stage.mean_size, stage.deviation) for stage in stages])
        return n * sizes / (sizes @ [max(stage.occupancy, 1e-5) for stage in stages])
    return n * np.array([stage.ceiling for stage in stages]) / sum(stage.mean_size for stage in stages)


def _random_subset(lengths: list[int], n: int, rng: np.random.Generator) -> list[int]:
    """How many of n events, chosen at random, come from each batch."""
    ends = np.cumsum(lengths)
    if ends[-1] < 10**9:
        return rng.multivariate_hypergeometric(lengths, n).tolist()
    return np.diff(ends.astype(object) * n // int(ends[-1]), prepend=0).tolist()  # past NumPy's limit, in proportion


def _block[B: Batch](
    plan: Plan, weighted: bool, seed: int, build: Build[B], index: int
) -> tuple[B, list[Moments], int, int]:
    rng, harvest = stream(seed, "events", index), weighted_points if weighted else unweighted_points
    counts = rng.multinomial(plan.block_size, plan.shares)
    found = {
        part: harvest(stage.proposal, count, unit, rng)
        for (part, stage), unit, count in zip(plan.stages.items(), plan.units, counts, strict=True)
        if count
    }
    moments = [found[part].moments if part in found else Moments() for part in plan.stages]
    n_siblings, n_move_calls = np.sum([(h.n_siblings, h.n_move_calls) for h in found.values()], axis=0).tolist()
    return build(found, rng), moments, n_siblings, n_move_calls
