"""Unit weights with nothing clipped.

A draw is accepted with probability min(w/c, 1). If w > c it also yields (w − c)/c copies on average. Each copy
takes a height between c and w and moves above it, which leaves their density q·(w − c)₊ invariant.
"""

from typing import NamedTuple

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.sampling.moments import Moments
from hepnest.sampling.nested import Points
from hepnest.sampling.proposal import Proposal

# With k events from one draw, histograms have at most 1 + Σk(k − 1)/Σk times the Poisson variance.
# Siblings gather in a few bins, so the limit is well under the 10% that is promised over all bins.
MAX_KINSHIP = 0.04
_AIMED_KINSHIP = 0.012  # lower, since training sees less of the tail than a long job does
_COPY_STEPS = 2
_LARGEST_FAMILY = 100_000


class Harvest(NamedTuple):
    points: Array
    weights: Array  # ±1 if unweighted
    moments: Moments
    n_siblings: int = 0  # Σk(k − 1)
    n_move_calls: int = 0


def choose_ceiling(sizes: Array) -> float:
    """The lowest c that keeps events from the same draw rare."""
    low, high, total = sizes.mean(), sizes.max(), sizes.sum()
    tail = sizes[sizes > low]
    while high > 1.01 * low:
        ceiling = np.sqrt(low) * np.sqrt(high)
        ratios = tail / ceiling
        whole = np.floor(ratios)
        kinship = np.sum(whole * (2 * ratios - whole - 1)) * ceiling / total
        low, high = (ceiling, high) if kinship > _AIMED_KINSHIP else (low, ceiling)
    return float(high)


def weighted_points(proposal: Proposal, n: int, unit: float, rng: np.random.Generator) -> Harvest:
    """All of n draws that have any weight, in multiples of `unit`."""
    found, moments = [], Moments()
    for _, points, weights in proposal.batches(n, rng):
        moments += Moments.of(weights / unit)
        found.append((points[weights != 0], weights[weights != 0] / unit))
    points, weights = map(np.concatenate, zip(*found, strict=True))
    return Harvest(points, weights, moments)


def unweighted_points(proposal: Proposal, n: int, ceiling: float, rng: np.random.Generator) -> Harvest:
    """The events from n draws. Moments are in multiples of the ceiling."""
    found, parents, moments, n_siblings = [], [], Moments(), 0
    for cube, points, weights in proposal.batches(n, rng):
        moments += Moments.of(weights / ceiling)
        counts = (np.abs(weights) / ceiling + rng.random(len(weights))).astype(int)
        if counts.max() > _LARGEST_FAMILY:
            raise HepnestError(
                f"One point outweighs {counts.max():.0e} events, so the integrand has a spike that exploration missed. "
                "Generate that region on its own, with cuts around it."
            )
        rows = np.flatnonzero(counts)
        found.append((points.take(rows, axis=0), np.sign(weights[rows])))
        copies = np.repeat(rows, counts[rows] - 1)
        parents.append((cube[copies], np.abs(weights[copies])))
        n_siblings += int(counts[copies].sum())
    starts, sizes = map(np.concatenate, zip(*parents, strict=True))
    n_move_calls = 0
    if len(starts):
        points, weights, n_move_calls = _moved(proposal, starts, sizes, ceiling, rng)
        found.append((points, np.sign(weights)))
    points, signs = map(np.concatenate, zip(*found, strict=True))
    return Harvest(points, signs, moments, n_siblings, n_move_calls)


def _moved(
    proposal: Proposal, starts: Array, sizes: Array, ceiling: float, rng: np.random.Generator
) -> tuple[Array, Array, int]:
    heights = np.log(ceiling + rng.random(len(sizes)) * (sizes - ceiling))
    pool = 0.2 * rng.random((64, starts.shape[1]))  # regions above the ceiling are small
    no_origin = np.full(len(starts), len(pool))
    moved, n_calls = proposal.move(_COPY_STEPS)(Points(starts, np.log(sizes)), heights, pool, no_origin, rng)
    has_moved = np.abs(moved.states - starts).max(axis=1) > 1e-12
    points, weights = proposal.weigh(moved.states[has_moved])
    return points, weights, n_calls + len(points)
