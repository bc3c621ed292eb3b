"""The record of a nested run. Volumes, integrals, errors and checks all follow from it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.weighted import Weighted, normalised


@dataclass(frozen=True)
class Record:
    """Dead points in rising order of log L. Vetoed draws are only counted."""

    log_l: Array
    log_l_birth: Array
    states: Array | None
    n_vetoed: int
    n_calls: int

    @classmethod
    def merged(cls, records: Sequence[Record]) -> Record:
        """Runs on one likelihood, whole or partial, as one run with all their live points."""
        order = np.argsort(np.concatenate([record.log_l for record in records]), kind="stable")
        log_l, births, states = (
            np.concatenate([getattr(record, name) for record in records])[order]
            for name in ("log_l", "log_l_birth", "states")
        )
        return cls(log_l, births, states, sum(r.n_vetoed for r in records), sum(r.n_calls for r in records))

    @functools.cached_property
    def n_live(self) -> Array:
        """At each death. Tied points die one after another, with no birth between them."""
        return np.searchsorted(np.sort(self.log_l_birth), self.log_l) - np.arange(len(self.log_l))

    @functools.cached_property
    def log_volumes(self) -> Array:
        """The prior volume that each point stands for. Sums over them are unbiased, ties included."""
        shrinkage = np.cumsum(np.log1p(-1 / self.n_live[:-1]))
        return np.log(self.allowed_share) + np.concatenate([[0.0], shrinkage]) - np.log(self.n_live)

    @functools.cached_property
    def posterior_weights(self) -> Array:
        return normalised(self.log_l + self.log_volumes)[0]

    @property
    def posterior(self) -> Weighted:
        assert self.states is not None
        return Weighted(self.states, self.log_l, self.posterior_weights)

    @functools.cached_property
    def evidence(self) -> tuple[float, float]:
        """log Z and its error."""
        log_z, error = self.log_integral(self.log_l)
        return log_z + error**2 / 2, error  # Z is unbiased and log-normal, so its log falls short by this much

    @property
    def information(self) -> float:
        """The Kullback-Leibler divergence from prior to posterior, in nats."""
        return float(self.posterior_weights @ (self.log_l - self.log_integral(self.log_l)[0]))

    def log_integral(self, log_values: Array) -> tuple[float, float]:
        """The log of a function's mean over the prior, from its logs at the dead points, and the error of that."""
        shares, log_total = normalised(log_values + self.log_volumes)
        # If a death shrinks the volume by a further 1/n, all later points lose that much and this one gains.
        later = 1 - np.cumsum(shares)
        n = self.n_live[:-1]
        variance = np.sum((later[:-1] - (n - 1) * shares[:-1]) ** 2 / (n * (n - 1.0)))
        return log_total, float(np.sqrt(variance + (1 - self.allowed_share) / self.n_live[0]))

    def log_volume_above(self, level: float) -> tuple[float, float]:
        """The log of the prior mass with log L at or above a level, and its error."""
        return self.log_integral(np.where(self.log_l >= level, 0.0, -np.inf))

    def alive_at(self, level: float) -> Array:
        """The rows of the points that were live there, which are a sample of the prior above it."""
        return np.flatnonzero((self.log_l_birth <= level) & (self.log_l > level))

    @property
    def allowed_share(self) -> float:
        return self.n_live[0] / (self.n_live[0] + self.n_vetoed)
