"""CLs from the asymptotic distributions of q̃ (arXiv:1007.1727, equations 65 and 66), for several hypotheses at once.

Results have six columns: observed, and then expected at −2σ, −1σ, the median, +1σ and +2σ.
"""

import numpy as np
from scipy.special import log_ndtr

from hepnest.numerics.arrays import Array
from hepnest.significance.fitting import Fit
from hepnest.significance.profile import Experiment, q_tilde

SIGMAS = np.arange(-2.0, 3.0)
_RTOL = 1e-6
_IMPOSSIBLE = 1e12  # for the infinite q̃ of a signal that makes a bin negative
_FARTHEST = 1e9  # times the strength that counting alone would exclude


class Asymptotics:
    def __init__(self, experiment: Experiment, starts: Array) -> None:
        """Each row of `starts` is one hypothesis. The Asimov data are the means of the background-only fit."""
        self.experiment = experiment
        self.null = experiment.at(0.0, np.tile(experiment.possible(experiment.data), (len(starts), 1)), starts)
        self.best = experiment.best(np.tile(experiment.data, (len(starts), 1)), self.null.parameters)

    def on_asimov(self, strengths: Array, hypotheses: Array) -> Fit:
        return self.experiment.at(strengths, self.null.means[hypotheses], self.null.parameters[hypotheses])

    def log_cls(self, strengths: Array, hypotheses: Array, columns: Array) -> Array:
        q_asimov = self.on_asimov(strengths, hypotheses).deviance.clip(1e-100, _IMPOSSIBLE)
        distance, deficit, seen = np.sqrt(q_asimov), -SIGMAS[columns - 1], columns == 0
        best = self.best.of_rows(hypotheses[seen])
        data = np.tile(self.experiment.data, (seen.sum(), 1))
        found = self.experiment.at(strengths[seen], data, self.null.parameters[hypotheses[seen]])
        q, a = q_tilde(strengths[seen], found.deviance, best).clip(max=_IMPOSSIBLE), distance[seen]
        deficit[seen] = np.where(q <= a**2, np.sqrt(q) - a, (q - a**2) / (2 * a))
        return log_ndtr(-deficit - distance) - log_ndtr(-deficit)

    def limits(self, cl: float) -> Array:
        """Infinite where no strength is excluded. The search is regula falsi, on a function that is nearly straight."""
        hypotheses, columns = np.indices((len(self.null.means), 6)).reshape(2, -1)
        target, guess = np.sqrt(-2 * np.log1p(-cl)), self._counting_limits()[hypotheses]
        ends = np.array([np.zeros_like(guess), np.full_like(guess, np.inf)])
        gaps = np.array([np.full_like(guess, -target), np.zeros_like(guess)])
        trial, last_side = guess.copy(), np.full(len(guess), -1)
        left = np.flatnonzero(np.isfinite(guess))
        while len(left):
            gap = np.sqrt(np.abs(2 * self.log_cls(trial[left], hypotheses[left], columns[left]))) - target
            side = (gap > 0).astype(int)
            gaps[1 - side, left] /= np.where(side == last_side[left], 2, 1)  # the Illinois rule: no end stays stuck
            ends[side, left], gaps[side, left], last_side[left] = trial[left], gap, side
            left = left[(np.abs(gap) > _RTOL) & (ends[0, left] < (1 - _RTOL) * ends[1, left])]
            (low, high), (below, above) = ends[:, left], gaps[:, left]
            share = np.clip(np.nan_to_num(below / (below - above)), 0.001, 0.999)
            trial[left] = np.where(np.isinf(high), 2 * low, low + share * (high - low))
            trial[left[trial[left] > _FARTHEST * guess[left]]] = np.inf
            left = left[np.isfinite(trial[left])]
        return trial.reshape(-1, 6)

    def _counting_limits(self) -> Array:
        n = self.experiment.model.n_counts
        signal = np.abs(self.experiment.model.slopes(self.null.parameters)[1][:, 0, :n])
        with np.errstate(divide="ignore"):
            return 2 / np.minimum(
                signal.sum(axis=1), np.sqrt((signal**2 / (self.null.means[:, :n] + 1e-3)).sum(axis=1))
            )
