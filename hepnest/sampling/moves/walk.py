"""A random walk in the shape of the other points, with a step length that follows the acceptance."""

from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.chart import is_inside
from hepnest.sampling.moves.shape import Tuning, pool_axes
from hepnest.sampling.nested import Points
from hepnest.sampling.user_functions import Batched

_ACCEPTANCE = 0.3


@dataclass(frozen=True)
class RandomWalk:
    log_likelihood: Batched
    tuning: Tuning
    n_steps: int | None = None

    def __call__(
        self, starts: Points, thresholds: Array, pool: Array, origins: Array, rng: np.random.Generator
    ) -> tuple[Points, int]:
        states, log_l = starts.states.copy(), starts.log_l.copy()
        n, n_dim = states.shape
        axes, n_calls = pool_axes(pool, origins), 0
        length = self.tuning.get("walk", 1 / np.sqrt(n_dim))
        for _ in range(self.n_steps or 20 * n_dim + 30):
            # Lengths vary, since one mode may be much narrower than another.
            proposals = states + length * rng.lognormal(0, 0.7, (n, 1)) * (rng.standard_normal((n, n_dim)) @ axes)
            rows = np.flatnonzero(is_inside(proposals))
            answers = self.log_likelihood(proposals[rows])
            moved = answers > thresholds[rows]
            states[rows[moved]], log_l[rows[moved]] = proposals[rows[moved]], answers[moved]
            n_calls += len(rows)
            length *= np.exp(0.2 * (moved.sum() / n - _ACCEPTANCE))
        self.tuning["walk"] = float(length)
        return Points(states, log_l), n_calls
