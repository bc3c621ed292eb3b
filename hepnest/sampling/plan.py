"""The frozen proposals of a job, and the estimate that their weights give."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from hepnest.numerics.arrays import Array
from hepnest.sampling.estimate import Estimate
from hepnest.sampling.moments import Moments
from hepnest.sampling.training import Stage
from hepnest.sampling.weighted import audited_error


@dataclass(frozen=True)
class Plan:
    """Frozen proposals by part, the share of the draws that each gets, and the draws in a block."""

    stages: dict[int, Stage]
    shares: Array
    block_size: int
    n_calls: int
    caveat: str

    @property
    def units(self) -> Array:
        """The weight of a part that counts as one. No part's is below its ceiling if shares follow ceilings."""
        return self.shares * max(s.ceiling / share for s, share in zip(self.stages.values(), self.shares, strict=True))

    @property
    def counts(self) -> Array:
        """The draws from each part in a block, if they are not left to chance."""
        return 16 + (self.shares * self.block_size).astype(int)

    def estimate(self, moments: Sequence[Moments], seed: int, n_extra_calls: int = 0) -> Estimate:
        """From each part's weights in its `units`. The error covers whatever the dead points say was missed."""
        parts = list(zip(self.stages.values(), self.units, moments, strict=True))
        value = sum(unit * sums.mean for _, unit, sums in parts)
        missed = sum(stage.mean_size * stage.missed_above(unit * sums.largest) for stage, unit, sums in parts)
        error = audited_error(noise := self.noise(moments), missed if missed > 1e-9 * abs(value) else 0.0)
        caveat = "the error was widened to cover a region that draws missed" if error > noise else self.caveat
        n_calls = self.n_calls + n_extra_calls + sum(sums.n for sums in moments)
        return Estimate(float(value), error, n_calls, seed, caveat=caveat)

    def noise(self, moments: Sequence[Moments]) -> float:
        return math.hypot(*(unit * sums.error for unit, sums in zip(self.units, moments, strict=True)))

    def size(self, moments: Sequence[Moments]) -> float:
        """∫|f|."""
        return float(sum(unit * sums.mean_size for unit, sums in zip(self.units, moments, strict=True)))
