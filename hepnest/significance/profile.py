"""Profile likelihood ratios for a signal strength (Cowan, Cranmer, Gross and Vitells, arXiv:1007.1727)."""

from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.significance.counts import Counts
from hepnest.significance.fitting import Fit, Model, deviance, fit
from hepnest.significance.job import Job
from hepnest.significance.results import PValue
from hepnest.significance.tail import tail_probability
from hepnest.significance.tilts import Tilts

LOW_COUNTS = 100  # effective events below which the asymptotic formulas are off by more than a few percent
TIE = 1e-6  # statistics this close are equal, since fits have a tolerance


@dataclass(frozen=True)
class Experiment:
    """Column 0 of the parameters is the signal strength, which the model keeps from going negative."""

    model: Model
    data: Array
    start: Array  # with no signal
    held: tuple[int, ...] = ()  # columns that no fit moves
    two_sided: tuple[int, ...] = ()  # columns that may have an optimum on each side of 0

    def at(self, strength: float | Array, data: Array, start: Array | None = None) -> Fit:
        """The conditional fit to each row of data."""
        start = np.array(np.broadcast_to(self.start if start is None else start, (len(data), len(self.start))))
        start[:, 0] = strength
        return self._fit(data, start, (0, *self.held))

    def best(self, data: Array, start: Array) -> Fit:
        return self._fit(data, start, self.held)

    def q0(self, data: Array) -> Array:
        """The statistic for a discovery, which is 0 for a deficit."""
        null = self.at(0.0, data)
        best = self.best(data, null.parameters)
        return np.where(best.parameters[:, 0] > 0, null.deviance - best.deviance, 0.0)

    def p_value(self, q0: float, job: Job) -> PValue:
        """P(q₀ or more) among toys from the background-only fit, which is where the experiment must start."""
        null = Counts(self.model.means(self.start[None])[0], self.model.n_counts)
        alternative = self.best(self.data[None], self.start).means
        return tail_probability(self.q0, null, q0 - TIE, job, lambda: Tilts.toward(null, alternative))

    def possible(self, data: Array) -> Array:
        """The data, less any counts in bins that have no background."""
        is_empty = self.model.means(self.start[None])[0] == 0
        return np.where(is_empty & (np.arange(len(self.data)) < self.model.n_counts), 0.0, data)

    def null(self) -> Fit:
        return self.at(0.0, self.possible(self.data)[None])

    def effective_events(self, null: Array, alternative: Array) -> Array:
        """For each pair of rows of means, the size of a counting experiment with as skewed a likelihood ratio."""
        n = self.model.n_counts
        counts, weights = alternative[:, :n], np.abs(np.log((alternative[:, :n] + 1e-3) / (null[:, :n] + 1e-3)))
        variance = (counts * weights**2).sum(axis=1) + ((alternative - null)[:, n:] ** 2).sum(axis=1)
        return variance**3 / np.maximum((counts * weights**3).sum(axis=1), 1e-100) ** 2

    def _fit(self, data: Array, start: Array, fixed: tuple[int, ...]) -> Fit:
        best = fit(self.model, data, start, fixed)
        for k in self.two_sided:
            mirrored = best.parameters.copy()
            mirrored[:, k] = np.clip(np.copysign(abs(mirrored[:, k]).clip(0.5), -mirrored[:, k]), *self.model.bounds[k])
            rows = np.flatnonzero(np.isfinite(deviance(data, self.model.means(mirrored), self.model.n_counts)))
            other = fit(self.model, data[rows], mirrored[rows], fixed)
            is_better = other.deviance < best.deviance[rows] - TIE
            for column, rival in zip(best, other, strict=True):
                column[rows[is_better]] = rival[is_better]
        return best


def q_tilde(strength: float | Array, conditional: Array, best: Fit) -> Array:
    """The statistic for an upper limit, from the conditional fit's deviance. It is 0 for a larger fitted strength."""
    return np.where(best.parameters[:, 0] < strength, np.maximum(conditional - best.deviance, 0), 0.0)
