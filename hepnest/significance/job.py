"""What a user asks of a p-value's computation."""

from dataclasses import dataclass, replace
from typing import Any

from hepnest.errors import HepnestError, positive_number
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import chosen_seed, offshoot

MIN_RTOL = 1e-4


@dataclass(frozen=True)
class Job:
    rtol: float
    seed: int
    runner: Runner

    @classmethod
    def of(cls, rtol: float, seed: int | None, threads: int | None, progress: bool | None, executor: Any) -> Job:
        if not MIN_RTOL <= positive_number("rtol", rtol) < 1:
            raise HepnestError(f"rtol is the relative error of p, at least {MIN_RTOL:g} and below 1, not {rtol:g}.")
        return cls(float(rtol), chosen_seed(seed), Runner(threads, progress, executor))

    def offshoot(self, index: int) -> Job:
        """A related job, with random streams of its own."""
        return replace(self, seed=offshoot(self.seed, index))
