"""When to stop simulating."""

import math
from typing import NamedTuple

LOG_ACCEPTANCE = math.log(1e-6)  # at which a run without a tolerance ends


class Goal(NamedTuple):
    tolerance: float | None
    n_live: int
    max_calls: float

    def share_done(self, log_acceptance: float) -> float:
        """For the progress bar. The acceptance at a tolerance is not known beforehand."""
        return log_acceptance / (LOG_ACCEPTANCE if self.tolerance is None else log_acceptance - 10)
