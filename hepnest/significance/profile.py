"""Profile likelihood ratios for a signal strength (Cowan, Cranmer, Gross and Vitells, arXiv:1007.1727)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.significance.counts import Counts
from hepnest.significance.fitting import Fit, Model
from hepnest.significance.job import Job
from hepnest.significance.optima import fit_both_sides
from hepnest.significance.results import PValue
from hepnest.significance.tail import MOST_SIGMAS, tail_probability
from hepnest.significance.tilts import Directions, Tilts

LOW_COUNTS = 100  # effective events below which the asymptotic formulas are off by more than a few percent
TIE = 1e-6  # statistics this close are equal, since fits have a tolerance
_ROUNDS, _SCOUTS, _DIRECTIONS = 3, 400, 40
_TINY = 1e-12


@dataclass(frozen=True)
class Experiment:
    """Column 0 of the parameters is the signal strength, which the model keeps from going negative."""

    model: Model
    data: Array
    start: Array  # with no signal
    held: tuple[int, ...] = ()  # columns that no fit moves
    two_sided: tuple[int, ...] = ()  # columns that may have an optimum on each side of 0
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

    def q0(self, data: Array) -> Array:
        """The statistic for a discovery, which is 0 for a deficit."""
        return self._q0_and_ascent(data)[0]

    def p_value(self, q0: float, job: Job) -> PValue:
        """P(q₀ or more) among toys from the background-only fit, which is where the experiment must start."""
        null = Counts(self.model.means(self.start[None])[0], self.model.n_counts)
        level = min(q0, MOST_SIGMAS**2)
        p = tail_probability(self.q0, null, level - TIE, job, lambda: self._tilts(null, level, job))
        return replace(p, observed=q0, is_bound=level < q0)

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

    def _fit(self, data: Array, start: Array, fixed: Sequence[int]) -> Fit:
        best = fit_both_sides(self.model, data, start, tuple(fixed), self.two_sided)
        for other in self.other_starts:
            other = np.where(np.isin(np.arange(len(other)), fixed), start, other)
            rival = fit_both_sides(self.model, data, other, tuple(fixed), self.two_sided)
            rows = np.flatnonzero(rival.deviance < best.deviance)
            best.put(rows, rival.of_rows(rows))
        return best

    def _q0_and_ascent(self, data: Array) -> tuple[Array, Array]:
        """Also half of its gradient in the data, in which the fits' own changes cancel."""
        null = self.at(0.0, data)
        best, n = self.best(data, null.parameters), self.model.n_counts
        ascent = best.means - null.means
        ascent[:, :n] = np.log((best.means[:, :n] + _TINY) / (null.means[:, :n] + _TINY)).clip(-2)
        return np.where(best.parameters[:, 0] > 0, null.deviance - best.deviance, 0.0), ascent

    def _tilts(self, null: Counts, q0: float, job: Job) -> Tilts:
        """Tilts up the gradients of q₀ at typical toys in the tail, which are found in rounds.

        Nuisance parameters curve the tail's edge, so that the observed data may lie far from where most of it is.
        """

        def tilts(ascents: Array, sigmas: float) -> Tilts:
            return Tilts.of(null, Directions.of(null, ascents), np.full(len(ascents), max(sigmas, 1.4)))

        ascents, sigmas = self._q0_and_ascent(self.data[None])[1], np.sqrt(q0)
        for turn in range(_ROUNDS):
            rng, proposal = stream(job.seed, "tilts", turn), tilts(ascents, sigmas)
            toys = proposal.draw(_SCOUTS, rng)
            found = job.runner.map(self._q0_and_ascent, np.split(toys, 4), "Finding the tail")
            values, tried = map(np.concatenate, zip(*found, strict=True))
            if len(hits := np.flatnonzero(values >= q0 - TIE)):
                # Weights are flattened, so that lesser parts of the tail keep some directions.
                chosen = rng.choice(hits, _DIRECTIONS, p=softmax(0.7 * proposal.log_weights(toys[hits])))
                ascents = np.vstack([ascents[::3], tried[chosen]])
            sigmas += np.clip(np.sqrt(q0) - np.sqrt(np.quantile(values.clip(0), 0.65)), -0.5, 1)  # 35% in the tail
        return tilts(ascents, sigmas)


def q_tilde(strength: float | Array, conditional: Array, best: Fit) -> Array:
    """The statistic for an upper limit, from the conditional fit's deviance. It is 0 for a larger fitted strength."""
    return np.where(best.parameters[:, 0] < strength, np.maximum(conditional - best.deviance, 0), 0.0)
