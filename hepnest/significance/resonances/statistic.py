"""q₀ = 2 ln(L with a signal / L without), at the best of many signals (Cowan et al., arXiv:1007.1727)."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hepnest.numerics.arrays import Array, Floats1, Floats2, Ints1, floats, integers
from hepnest.numerics.elementary import log
from hepnest.numerics.jit import inline, kernel
from hepnest.numerics.memory import load, read_column, store, workspace, write_column
from hepnest.numerics.runner import check_cancelled
from hepnest.numerics.simd import LANES, Pack, any_lane, maximum, splat, where
from hepnest.significance.ascents import ascent, learned
from hepnest.significance.fitting import Fit, fit
from hepnest.significance.job import Job
from hepnest.significance.problem import Proposal
from hepnest.significance.resonances.proposal import directions_of, toward_signals
from hepnest.significance.results import PValue
from hepnest.significance.search import HYPOTHESIS, YIELD, Search
from hepnest.significance.tail import MOST_SIGMAS, tail_probability

_CANDIDATES = 3  # signals that get a full fit in each pseudo-experiment
_SHARES_PER_CALL = 3_000_000
_ROUNDING = 1e-7  # a smaller q₀ is 0


class Estimates(NamedTuple):
    """By state and signal, with the background held at its own fit."""

    q0: Array
    yields: Array
    background: Fit


@dataclass(frozen=True)
class Discovery:
    """The data go through the same steps as each pseudo-experiment, so no shortcut here can bias p."""

    search: Search

    def __call__(self, states: Array) -> Array:
        step = LANES * (1 + _SHARES_PER_CALL // self._shares.nnz // LANES)
        return np.concatenate([self._best(states[first : first + step]) for first in range(0, len(states), step)])

    def estimates(self, states: Array) -> Estimates:
        """Exact for a fixed background. Otherwise they allow for its fit to first order."""
        check_cancelled()
        background, shares = self.search.background.refit(states), self._shares
        q0, yields = np.zeros((2, len(states), shares.shape[0]))
        signals = integers(shares.indptr), integers(shares.indices), shares.data
        _profile(floats(states), background.means, *signals, q0, yields, *(workspace(states.shape[1]) for _ in "nb"))
        return Estimates(q0 / self._kept**2, yields, background)

    def fitted(self, states: Array, estimates: Estimates, signals: Array) -> tuple[Array, Fit]:
        """q₀ and the fit for the `signals` (states, k), flattened."""
        rows, columns = np.repeat(np.arange(len(states)), signals.shape[1]), signals.ravel()
        start = np.column_stack([estimates.yields[rows, columns], columns, estimates.background.parameters[rows]])
        found = fit(self.search.model, states[rows], start, [HYPOTHESIS])
        q0 = estimates.background.deviance[rows] - found.deviance
        return np.where((q0 > _ROUNDING) & (found.parameters[:, YIELD] > 0), q0, 0.0), found

    def only(self, indices: Array) -> Discovery:
        return Discovery(replace(self.search, hypotheses=self.search.hypotheses.only(indices)))

    def p_value(self, job: Job) -> PValue:
        value = float(self(self.search.data[None])[0])
        level = min(value, MOST_SIGMAS**2)
        propose = functools.partial(self._proposal, level, job)
        return replace(tail_probability(self, self.search.null, level, job, propose), is_bound=level < value)

    def _best(self, states: Array) -> Array:
        if self.search.background.is_fitted:
            return self._best_fits(states)[0]
        return self.estimates(states).q0.max(axis=1)

    def _best_fits(self, states: Array) -> tuple[Array, Fit, Fit]:
        """q₀, and the fits without a signal and with the best."""
        estimates = self.estimates(states)
        n = min(_CANDIDATES, estimates.q0.shape[1])
        q0, found = self.fitted(states, estimates, np.argpartition(-estimates.q0, n - 1, axis=1)[:, :n])
        rows = q0.reshape(-1, n).argmax(axis=1) + n * np.arange(len(states))
        return q0[rows], estimates.background, found.of_rows(rows)

    def _q0_and_ascent(self, states: Array) -> tuple[Array, Array]:
        q0, null, best = self._best_fits(states)
        return q0, ascent(self.search.null, null, best)

    def _proposal(self, level: float, job: Job) -> Proposal:
        guess = toward_signals(self.search, max(math.sqrt(level), 1.0), self._kept)
        if not self.search.background.is_fitted:
            return guess
        return learned(self._q0_and_ascent, self.search.null, level, job, guess, share=0.4, fewest_rounds=1)

    @property
    def _shares(self) -> Any:
        return self.search.hypotheses.shares

    @functools.cached_property
    def _kept(self) -> Array:
        """Bins with almost no background would dominate this, though they tell the fit nothing."""
        return directions_of(self.search, self._shares.data / (self.search.null.means[self._shares.indices] + 0.3)).kept


@kernel
def _profile(
    counts: Floats2, means: Floats2, starts: Ints1, bins: Ints1, shares: Floats1, q0: Floats2, yields: Floats2,
    n: Floats1, b: Floats1,
) -> None:  # fmt: skip
    """A pack of toys at a time. `n` and `b` are room for their counts and backgrounds."""
    for toy in range(0, len(counts), LANES):
        for k in range(counts.shape[1]):
            store(n, k, read_column(counts, toy, k))
            store(b, k, read_column(means, toy, k) + 1e-100)
        for signal in range(len(starts) - 1):
            entries = slice(starts[signal], starts[signal + 1])
            own_bins, own_shares = bins[entries], shares[entries]
            s = _best_yield(n, b, own_bins, own_shares)
            gain = -s * own_shares.sum()
            for k in range(len(own_bins) if any_lane(s > 0.0) else 0):
                rise = s * own_shares[k] / load(b, own_bins[k])
                ratio = 1.0 + rise  # what this rounds away matters at large counts, and is added back
                gain += load(n, own_bins[k]) * (log(ratio) + where(rise < 1e-3, rise - (ratio - 1.0), 0.0))
            write_column(q0, toy, signal, 2.0 * maximum(gain, 0.0))
            write_column(yields, toy, signal, s)


@inline
def _best_yield(n: Array, b: Array, bins: Array, shares: Array) -> Pack:
    """Newton's method on 1/pull, which is nearly straight, and never overshoots."""
    s, total = splat(0.0), shares.sum()
    is_moving = s == 0.0
    for _ in range(100):
        pull, curvature = splat(0.0), splat(0.0)
        for k in range(len(bins)):
            ratio = shares[k] / (load(b, bins[k]) + s * shares[k])
            term = load(n, bins[k]) * ratio
            pull, curvature = pull + term, curvature + term * ratio
        excess = pull - total
        is_moving &= excess > 0.0
        s += where(is_moving, excess * pull / (total * curvature), 0.0)
        is_moving &= excess * excess >= 1e-5 * curvature
        if not any_lane(is_moving):
            break
    return s
