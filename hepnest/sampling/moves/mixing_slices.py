"""Slice steps whose number follows how well the last round's chains forgot their starts."""

from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.moves.shape import Tuning, pool_axes
from hepnest.sampling.moves.slices import SliceMove
from hepnest.sampling.nested import Points
from hepnest.sampling.user_functions import Batched

CALLS_PER_STEP = 3
_BRACKET = 8.0  # standard deviations
_MEMORY = 0.15  # the correlation with its start that a chain may have halfway
_MOST_STEPS = 6  # times the fewest


@dataclass(frozen=True)
class MixingSlices:
    """Half of the steps scan the pool's own axes, which is quickest in many dimensions.

    The others go along differences, which follow separate modes and jump between them.
    """

    log_likelihood: Batched
    tuning: Tuning
    n_steps: int | None = None

    def steps(self, n_dim: int) -> int:
        return self.n_steps or round((2 * n_dim + 4) * self.tuning.get("slices", 1.0))

    def __call__(
        self, starts: Points, thresholds: Array, pool: Array, origins: Array, rng: np.random.Generator
    ) -> tuple[Points, int]:
        n_steps, brackets = self.steps(pool.shape[1]), _BRACKET * rng.permutation(pool_axes(pool, origins))
        scan = SliceMove(self.log_likelihood, n_steps // 2, brackets=brackets)
        halfway, first_calls = scan(starts, thresholds, pool, origins, rng)
        ends, second_calls = SliceMove(self.log_likelihood, n_steps - n_steps // 2)(
            halfway, thresholds, pool, origins, rng
        )
        scales = 1 / (pool.var(axis=0) + 1e-200)
        near, far = ((points.states - starts.states) ** 2 @ scales + 1e-100 for points in (halfway, ends))
        # Chains that have forgotten their starts by halfway get no farther from them. Clipping discounts jumps.
        memory = np.expm1(np.clip(np.log(far / near), -1.5, 1.5).mean())
        factor = self.tuning.get("slices", 1.0) * np.exp(0.7 * (memory - _MEMORY))
        self.tuning["slices"] = float(np.clip(factor, 1, _MOST_STEPS))
        return ends, first_calls + second_calls
