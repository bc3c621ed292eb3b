"""The default move: whichever is cheapest by call counts and the declared cost. The clock is never read."""

from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.moves.bounds import LearnedBounds
from hepnest.sampling.moves.hamiltonian import ReflectiveSlices
from hepnest.sampling.moves.mixing_slices import CALLS_PER_STEP, MixingSlices
from hepnest.sampling.moves.region import RegionMove
from hepnest.sampling.nested import Move, Points

_SLICE_SECONDS = 1e-8  # for each call and dimension
_BOUND_SECONDS = 8e-5  # for each new point, in few dimensions


@dataclass(frozen=True)
class Automatic:
    slices: MixingSlices
    cost: float
    flights: ReflectiveSlices | None = None

    def __call__(
        self, starts: Points, thresholds: Array, pool: Array, origins: Array, rng: np.random.Generator
    ) -> tuple[Points, int]:
        n_dim, tuning = pool.shape[1], self.slices.tuning
        chain: Move = self.slices
        chain_calls: float = CALLS_PER_STEP * self.slices.steps(n_dim)
        if self.flights and self.flights.calls_per_point(n_dim) < chain_calls:
            chain, chain_calls = self.flights, self.flights.calls_per_point(n_dim)
        chain_seconds = chain_calls * (self.cost + _SLICE_SECONDS * n_dim)
        affordable_calls = (chain_seconds - _BOUND_SECONDS * (1 + (n_dim / 15) ** 2)) / self.cost
        tuning["rest"] = tuning.get("rest", 0) - 1
        if affordable_calls < 0.3 * chain_calls or tuning["rest"] >= 0:
            return chain(starts, thresholds, pool, origins, rng)
        region = RegionMove(self.slices.log_likelihood, LearnedBounds, self.slices.steps(n_dim), round(chain_calls))
        ends, n_calls = region(starts, thresholds, pool, origins, rng)
        # Each failure in a row doubles the rounds until bounds are tried again.
        has_failed = n_calls > affordable_calls * len(thresholds)
        tuning["rest"] = tuning["last rest"] = 2 * tuning.get("last rest", 0) + 1 if has_failed else 0
        return ends, n_calls
