"""Independent draws from a bound around the live points, which is exact even where the bound falls short.

A start inside the bound is replaced by a draw from it. One outside takes slice steps, and stays outside. Each half
of the starts gets a bound that was fitted without them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.moves.shape import bystanders
from hepnest.sampling.moves.slices import SliceMove
from hepnest.sampling.nested import Points
from hepnest.sampling.user_functions import Batched

_SHARE_OUTSIDE = 0.015  # of the starts; holding the last few would take a much larger bound
_FEWEST_STARTS = 16  # that are distinct, to place a bound by
_PATIENCE = 24
_DRAWS, _MOST_DRAWS = 4096, 2_000_000


class Bounds(Protocol):
    """A family of nested regions of the cube."""

    def depth(self, points: Array) -> Array:
        """A region holds the points that are deeper than its level."""

    def draw(self, level: float, n: int, rng: np.random.Generator) -> Array:
        """Uniform points of a region, from n tries."""


@dataclass(frozen=True)
class RegionMove:
    """After `patience` calls in vain, a chain takes slice steps instead."""

    log_likelihood: Batched
    bounds_around: Callable[[Array], Bounds]
    n_steps: int
    patience: int

    def __call__(
        self, starts: Points, thresholds: Array, pool: Array, origins: Array, rng: np.random.Generator
    ) -> tuple[Points, int]:
        distinct = np.unique(origins)
        if len(distinct) < 2 * _FEWEST_STARTS:
            return SliceMove(self.log_likelihood, self.n_steps)(starts, thresholds, pool, origins, rng)
        ends, n_calls = Points(starts.states.copy(), starts.log_l.copy()), 0

        def counted(cube: Array) -> Array:
            nonlocal n_calls
            n_calls += len(cube)
            return self.log_likelihood(cube)

        for half in np.array_split(rng.permutation(distinct), 2):
            rows, bounds = np.flatnonzero(np.isin(origins, half)), self.bounds_around(bystanders(pool, half))
            depths = bounds.depth(starts.states[rows])
            level = float(np.quantile(depths, _SHARE_OUTSIDE, method="midpoint"))
            unserved = self._replace(ends, thresholds, rows[depths > level], counted, _supply(bounds, level, rng))
            for chains, is_within in ((rows[depths <= level], False), (unserved, True)):
                # What lies outside is a few thin slivers, which half of the steps will cross.
                n_steps = self.n_steps if is_within else (self.n_steps + 1) // 2
                move = SliceMove(_confined(counted, bounds, level, is_within), n_steps, patience=_PATIENCE)
                moved, _ = move(
                    Points(*(part[chains] for part in ends)), thresholds[chains], pool, origins[chains], rng
                )
                ends.states[chains], ends.log_l[chains] = moved
        return ends, n_calls

    def _replace(
        self, points: Points, thresholds: Array, waiting: Array, log_likelihood: Batched, take: Callable[[int], Array]
    ) -> Array:
        """Put draws in the waiting rows, and return the rows that got none."""
        for _ in range(self.patience):
            if not len(waiting) or len(candidates := take(len(waiting))) < len(waiting):
                break
            answers = log_likelihood(candidates)
            good = answers > thresholds[waiting]
            points.states[waiting[good]], points.log_l[waiting[good]] = candidates[good], answers[good]
            waiting = waiting[~good]
        return waiting


def _supply(bounds: Bounds, level: float, rng: np.random.Generator) -> Callable[[int], Array]:
    """A function that gives n draws, or fewer once too many have been tried."""
    stock, n_tried = bounds.draw(level, _DRAWS, rng), _DRAWS

    def take(n: int) -> Array:
        nonlocal stock, n_tried
        while len(stock) < n and n_tried < _MOST_DRAWS:
            stock, n_tried = np.concatenate([stock, bounds.draw(level, _DRAWS, rng)]), n_tried + _DRAWS
        taken, stock = stock[:n], stock[n:]
        return taken

    return take


def _confined(log_likelihood: Batched, bounds: Bounds, level: float, is_within: bool) -> Batched:
    def on_one_side(cube: Array) -> Array:
        log_l, rows = np.full(len(cube), -np.inf), (bounds.depth(cube) > level) == is_within
        log_l[rows] = log_likelihood(cube[rows])
        return log_l

    return on_one_side
