"""Profile likelihood ratios for a signal strength (Cowan, Cranmer, Gross and Vitells, arXiv:1007.1727)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.significance.ascents import ascent
from hepnest.significance.counts import Counts
from hepnest.significance.fitting import Fit, Model
from hepnest.significance.optima import fit_both_sides

LOW_COUNTS = 100  # effective events below which the asymptotic formulas are off by more than a few percent
TIE = 1e-6  # statistics this close are equal, since fits have a tolerance


@dataclass(frozen=True)
class Experiment:
    """Column 0 of the parameters is the signal strength, which the model keeps from going negative."""

    model: Model
    data: Array
    start: Array  # with no signal
    held: tuple[int, ...] = ()  # columns that no fit moves
    bent: tuple[int, ...] = ()  # columns that can give the likelihood several optima
    two_sided: tuple[int, ...] = ()  # those of them that every fit tries on both sides of 0
    other_starts: tuple[Array, ...] = ()  # optima that a fit does not reach from `start`; every fit tries them too

    def at(self, strength: float | Array, data: Array, start: Array | None = None) -> Fit:
        """The conditional fit to each row of data."""
        start = np.array(np.broadcast_to(self.start if start is None else start, (len(data), len(self.start))))
        start[:, 0] = strength
        fixed = [0, *self.held]
        found = self._fit(data, start, fixed)
        if len(rows := np.flatnonzero(np.isinf(found.deviance))):  # a start that suited another strength may not do
            afresh = np.where(np.isin(np.arange(len(self.start)), fixed), start[rows], self.start)
            found.put(rows, self._fit(data[rows], afresh, fixed))
        return found

    def best(self, data: Array, start: Array) -> Fit:
        best = self._fit(data, start, self.held)
        if len(rows := np.flatnonzero(np.isinf(best.deviance))):  # only a signal can explain these: start with an event
            start = np.broadcast_to(start, best.parameters.shape)[rows]
            start[:, 0] = 1 / np.abs(self.model.slopes(start)[1][:, 0]).sum(axis=1)
            best.put(rows, self._fit(data[rows], start, self.held))
        return best

    def both(self, strength: float, data: Array) -> tuple[Fit, Fit]:
        """The conditional fit, and the free one from there."""
        conditional = self.at(strength, data)
        return conditional, self.best(data, conditional.parameters)

    def q0(self, data: Array) -> Array:
        """The statistic for a discovery, which is 0 for a deficit."""
        return _q0(*self.both(0.0, data))

    def q0_and_ascent(self, data: Array) -> tuple[Array, Array]:
        fits = self.both(0.0, data)
        return _q0(*fits), ascent(self.background, *fits)

    @property
    def background(self) -> Counts:
        """The distribution of the data at the start."""
        return Counts(self.model.means(self.start[None])[0], self.model.n_counts)

    def possible(self, data: Array) -> Array:
        """The data, less any counts in bins that have no background."""
        is_empty = self.background.means == 0
        return np.where(is_empty & (np.arange(len(self.data)) < self.model.n_counts), 0.0, data)

    def null(self) -> Fit:
        return self.at(0.0, self.possible(self.data)[None])

    def effective_events(self, null: Array, alternative: Array) -> Array:
        """For each pair of rows of means, the size of a counting experiment with as skewed a likelihood ratio."""
        n = self.model.n_counts
        counts, weights = alternative[:, :n], np.abs(np.log((alternative[:, :n] + 1e-3) / (null[:, :n] + 1e-3)))
        variance = (counts * weights**2).sum(axis=1) + ((alternative - null)[:, n:] ** 2).sum(axis=1)
        return variance**3 / np.maximum((counts * weights**3).sum(axis=1), 1e-100) ** 2

    def _fit(self, data: Array, start: Array, fixed: Sequence[int]) -> Fit:
        best = fit_both_sides(self.model, data, start, tuple(fixed), self.two_sided)
        for other in self.other_starts:
            other = np.where(np.isin(np.arange(len(other)), fixed), start, other)
            best.improve(fit_both_sides(self.model, data, other, tuple(fixed), self.two_sided))
        return best


def _q0(null: Fit, best: Fit) -> Array:
    return np.where(best.parameters[:, 0] > 0, null.deviance - best.deviance, 0.0)


def q_tilde(strength: float | Array, conditional: Array, best: Fit) -> Array:
    """The statistic for an upper limit, from the conditional fit's deviance. It is 0 for a larger fitted strength."""
    return np.where(best.parameters[:, 0] < strength, np.maximum(conditional - best.deviance, 0), 0.0)
