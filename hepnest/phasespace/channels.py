"""A mixture of channels as a density over points.

A node is a cluster of legs, and chooses among its steps. The first nodes are single legs, and the last is the
whole final state. A channel is one choice at each node reached, so the sum over channels is a recursion whose
cost follows the number of steps, which grows far more slowly than the number of channels.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hepnest.numerics.arrays import Array, floats
from hepnest.numerics.memory import workspace
from hepnest.phasespace.channel_draws import AXES_PER_STEP, DRAW_SLOTS, draw_points
from hepnest.phasespace.channel_sums import NODE_SLOTS, STEP_SLOTS, sum_densities
from hepnest.phasespace.collision import Collision
from hepnest.phasespace.steps import (
    CUMULATIVE,
    FIRST,
    HAS_GRID,
    IS_EXCHANGE,
    KIND,
    MASS_GRID,
    N_GRIDS,
    PARENT,
    POLAR_GRID,
    POLE,
    POLE_WIDTH,
    PROBABILITY,
    SECOND,
)
from hepnest.sampling.density import padded_weights
from hepnest.sampling.grids import Grids, effective_counts

_EVEN_SHARE = 0.02  # of each node's choices, so that no peak goes unsampled
_PSEUDO_COUNTS = 10.0
_NARROWEST_GRIDDED = 1e-9  # Γ/M; within a narrower peak, rounding blurs a point's place on the grid


@dataclass(frozen=True)
class ChannelDensity:
    collision: Collision
    node_legs: Array  # (nodes, 1)
    steps: Array  # sorted by parent
    grids: Grids

    @classmethod
    def of(cls, collision: Collision, node_legs: list[int], steps: Array) -> ChannelDensity:
        table = _with_probabilities(steps, np.ones(len(steps)))
        return cls(
            collision, np.array(node_legs)[:, None], table, Grids.uniform(N_GRIDS * int(steps[:, KIND].max() + 1))
        )

    @property
    def n_dim(self) -> int:
        return AXES_PER_STEP * len(self.selectors) + 3 * self.collision.varies

    @property
    def selectors(self) -> tuple[int, ...]:
        return tuple(AXES_PER_STEP * k for k in range(self.collision.outgoing.bit_count() - 1))

    @property
    def cost(self) -> float:
        return 3e-8 * self.n_dim + 5e-8 * len(self.steps)

    def draw(self, cube: Array) -> Array:
        points = self.collision.new_points(len(cube))
        memory = workspace(DRAW_SLOTS * len(self.node_legs)), workspace(len(self.collision.masses))
        draw_points(cube, self.steps, self._first_steps, self.grids.table, *self._beams, *memory, points)
        return points

    def evaluate(self, points: Array) -> Array:
        return self._visit(points, np.empty(0), np.empty((0, 0)))

    def fit(self, points: Array, weights: Array) -> ChannelDensity:
        tallies = self.grids.new_tallies()
        self._visit(points, padded_weights(weights), tallies)
        steps, parents = self.steps, self.steps[:, PARENT].astype(int)
        polar = tallies[POLAR_GRID::N_GRIDS]
        kinds = steps[:, KIND].astype(int)
        credit = (polar[:, :-1].sum(axis=1) / np.bincount(kinds))[kinds]
        n_effective = np.bincount(parents, effective_counts(polar)[kinds] / _twins(parents, kinds))[parents]
        counts = n_effective * credit / np.maximum(np.bincount(parents, credit)[parents], 1e-300)
        is_narrow = (steps[:, POLE_WIDTH] > 0) & (steps[:, POLE_WIDTH] < _NARROWEST_GRIDDED * steps[:, POLE])
        tallies[N_GRIDS * kinds[is_narrow] + MASS_GRID] = 0
        steps = _with_probabilities(steps, counts + _PSEUDO_COUNTS * steps[:, PROBABILITY])
        return self._with(steps, self.grids.fitted(tallies))

    def state(self) -> dict[str, Array]:
        return {"node_legs": self.node_legs, "steps": self.steps, "grids": self.grids.table}

    def restored(self, state: Mapping[str, Array]) -> ChannelDensity:
        return ChannelDensity(self.collision, state["node_legs"], state["steps"], Grids(state["grids"]))

    def taught_by(self, other: object) -> ChannelDensity | None:
        """With the probabilities and grids of a density for other masses or energies, if it has the same steps."""
        layout = [PARENT, FIRST, SECOND, IS_EXCHANGE, KIND]
        if not isinstance(other, ChannelDensity) or not np.array_equal(self.steps[:, layout], other.steps[:, layout]):
            return None
        return self._with(_with_probabilities(self.steps, other.steps[:, PROBABILITY]), other.grids)

    def _with(self, steps: Array, grids: Grids) -> ChannelDensity:
        steps[:, HAS_GRID:] = ~grids.is_flat.reshape(-1, N_GRIDS)[steps[:, KIND].astype(int)]
        return replace(self, steps=steps, grids=grids)

    @functools.cached_property
    def _first_steps(self) -> Array:
        return floats(np.searchsorted(self.steps[:, PARENT], np.arange(len(self.node_legs))))

    @property
    def _beams(self) -> tuple[Array, int, float]:
        collision = self.collision
        return floats(collision.masses), collision.n_incoming, collision.varies * collision.sqrt_s**2

    def _visit(self, points: Array, weights: Array, tallies: Array) -> Array:
        densities = np.empty(len(points))
        legs, work = workspace(4 * points.shape[1]), workspace(NODE_SLOTS * len(self.node_legs))
        visits = workspace(STEP_SLOTS * len(self.steps))
        tables = self.steps, self.node_legs, self.grids.table
        sum_densities(points, *tables, *self._beams, legs, work, visits, densities, weights, tallies)
        return densities


def _twins(parents: Array, kinds: Array) -> Array:
    """For each step, how many of its node's steps are of its kind."""
    _, group, counts = np.unique(parents * len(kinds) + kinds, return_inverse=True, return_counts=True)
    return counts[group]


def _with_probabilities(steps: Array, counts: Array) -> Array:
    steps, parents = steps.copy(), steps[:, PARENT].astype(int)
    shares = np.maximum(counts / np.bincount(parents, counts)[parents], _EVEN_SHARE / np.bincount(parents)[parents])
    steps[:, PROBABILITY] = shares / np.bincount(parents, shares)[parents]
    steps[:, CUMULATIVE] = np.cumsum(steps[:, PROBABILITY]) - (parents - parents[0])
    steps[np.diff(parents, append=-1) != 0, CUMULATIVE] = 2.0  # no selector passes a node's last step
    return steps
