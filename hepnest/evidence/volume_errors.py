"""The plain nested estimate of log Z, with three views of its error.

They part when the posterior has a heavy tail in log X (Fowlie, Li, Lv, Sun, Zhang and Zheng, arXiv:2211.03258).
"""

import math
from typing import NamedTuple

import numpy as np

from hepnest.numerics.streams import stream
from hepnest.sampling.estimate import with_error
from hepnest.sampling.record import Record
from hepnest.sampling.weighted import normalised

_SIMULATIONS = 200
_DISCORD = 1.6  # the ratio of two errors; for a nearly flat likelihood it is √2 by nature


class NestedEvidence(NamedTuple):
    log_z: float
    by_simulation: float
    by_moments: float
    by_information: float  # √(H/n)

    @classmethod
    def of(cls, record: Record) -> NestedEvidence:
        return cls(record.evidence[0], _by_simulation(record), _by_moments(record), _by_information(record))

    @property
    def errors_agree(self) -> bool:
        return max(self[1:]) <= _DISCORD * min(self[1:]) + 1e-3

    def __repr__(self) -> str:
        notice = (
            ""
            if self.errors_agree
            else ". These disagree: a heavy tail in log X, or a plateau, makes √(H/n) a poor guide"
        )
        return (
            f"log Z = {with_error(self.log_z, self.by_simulation)} by simulated volumes, "
            f"± {self.by_moments:.2g} by moments, ± {self.by_information:.2g} by √(H/n){notice}"
        )


def _veto_variance(record: Record) -> float:
    return (1 - record.allowed_share) / record.n_live[0]


def _by_simulation(record: Record) -> float:
    rng, log_z = stream(0, "volumes"), []
    for _ in range(_SIMULATIONS):
        shrinkage = -rng.standard_exponential(len(record.log_l) - 1) / record.n_live[:-1]
        log_shells = np.append(0, np.cumsum(shrinkage)) + np.append(np.log(-np.expm1(shrinkage)), 0)
        log_z.append(normalised(record.log_l + log_shells)[1])
    return math.sqrt(np.var(log_z, ddof=1) + _veto_variance(record))


def _by_moments(record: Record) -> float:
    """From the exact mean and variance of Z, where each death leaves a share t ~ Beta(n, 1) of the volume."""
    n, log_l = record.n_live[:-1], record.log_l - record.log_l[-1]
    log_x, log_x2 = (np.append(0, np.cumsum(np.log(n / (n + power)))) for power in (1, 2))
    log_shell, log_shell2 = np.append(-np.log(n + 1), 0), np.append(np.log(2 / ((n + 1) * (n + 2))), 0)
    terms = log_l + log_x + log_shell
    log_later = np.logaddexp.accumulate(terms[::-1])[-2::-1] - log_x[1:]  # per unit of the volume that is left
    crossed = (log_l + log_x2)[:-1] + np.log(2 * n / ((n + 1) * (n + 2))) + log_later
    log_square = normalised(np.concatenate([2 * log_l + log_x2 + log_shell2, crossed]))[1]
    return math.sqrt(max(log_square - 2 * normalised(terms)[1], 0) + _veto_variance(record))


def _by_information(record: Record) -> float:
    """The variance of log X at the depth H, which is H/n for n live points throughout."""
    depths = np.cumsum(1 / record.n_live) - math.log(record.allowed_share)
    return math.sqrt(np.sum(record.n_live[depths < record.information] ** -2.0) + _veto_variance(record))
