"""The moves of nested runs in the space of data.

A chain that cannot move is copied round after round. The rare runs in which that happens then carry the mean of p,
and the others are too low, so every chain must be able to leave its start.
"""

from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import check_cancelled
from hepnest.sampling.nested import Points
from hepnest.significance.problem import Jump, Problem

_ACCEPTANCE = 0.4
_THIN = 0.1  # the strength of steps, below which they no longer get around a region
_STEPS_PER_SLICE, _MOST_SHRINKS = 12, 150


@dataclass
class Steps:
    """Metropolis steps above a threshold: of every coordinate a little, of a few wholly, and jumps between modes."""

    problem: Problem
    n_steps: int
    jump: Jump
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


class StepsAndSlices(Steps):
    """For a null of unit normals. In a thin region no one step suits every place and direction, but a slice does."""

    def __call__(
        self, starts: Points, thresholds: Array, pool: Array, origins: Array, rng: np.random.Generator
    ) -> tuple[Points, int]:
        n_pairs = max(self.n_steps // _STEPS_PER_SLICE, 1) if self.strength < _THIN else 0
        points, n_calls = super().__call__(starts, thresholds, pool, origins, rng)
        for _ in range(n_pairs):
            one, other = pool[(origins + rng.integers(1, len(pool), (2, len(origins)))) % len(pool)]
            across = rng.standard_normal(one.shape)
            along = np.where((one != other).any(axis=1, keepdims=True), one - other, across)
            n_calls += self._slide(points, thresholds, along, rng) + self._slide(points, thresholds, across, rng)
        return points, n_calls

    def _slide(self, points: Points, thresholds: Array, directions: Array, rng: np.random.Generator) -> int:
        """Moves each point in place, within the null's own slice of its line. Returns the calls made."""
        (states, scores), rows, n_calls = points, np.arange(len(thresholds)), 0
        directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
        middles = -np.einsum("ij,ij->i", states, directions)
        ends = middles + np.outer([-1, 1], np.sqrt(middles**2 + 2 * rng.exponential(size=len(rows))))
        for _ in range(_MOST_SHRINKS):
            check_cancelled()
            shifts = rng.uniform(*ends[:, rows])
            tried = states[rows] + shifts[:, None] * directions[rows]
            found, n_calls = self.problem.scores(tried), n_calls + len(rows)
            passes = found > thresholds[rows]
            states[rows[passes]], scores[rows[passes]] = tried[passes], found[passes]
            ends[(shifts > 0).astype(int), rows] = shifts
            if not len(rows := rows[~passes]):
                break
        return n_calls


def _change(rates: list[float]) -> float:
    """In a thin region the rate falls as one over the strength."""
    return max(float(np.mean(rates)) / _ACCEPTANCE, 0.1) if rates else 1.0
