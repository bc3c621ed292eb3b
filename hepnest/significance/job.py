"""What a user asks of a p-value's computation."""

from dataclasses import dataclass, replace
from typing import Any

from hepnest.errors import HepnestError, positive_number
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import offshoot
from hepnest.storage.resuming import Checkpoint, resuming

MIN_RTOL = 1e-4


@dataclass(frozen=True)
class Job:
    rtol: float
    seed: int
    runner: Runner

    @classmethod
    def of(
        cls,
        rtol: float,
        seed: int | None,
        threads: int | None,
        progress: bool | None,
        executor: Any,
        checkpoint: Checkpoint = None,
    ) -> Job:
        if not MIN_RTOL <= positive_number("rtol", rtol) < 1:
            raise HepnestError(f"rtol is the relative error of p, at least {MIN_RTOL:g} and below 1, not {rtol:g}.")
        return cls(float(rtol), *resuming(checkpoint, seed, Runner(threads, progress, executor)))

    def offshoot(self, index: int) -> Job:
        """A related job, with random streams of its own."""
        return replace(self, seed=offshoot(self.seed, index))
