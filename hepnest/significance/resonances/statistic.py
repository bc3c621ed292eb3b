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
from hepnest.significance.fitting import Fit, fit
from hepnest.significance.job import Job
from hepnest.significance.results import PValue
from hepnest.significance.search import HYPOTHESIS, YIELD, Search
from hepnest.significance.tail import MOST_SIGMAS, tail_probability
from hepnest.significance.tilts import Directions, Tilts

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

    def only(self, index: int) -> Discovery:
        return Discovery(replace(self.search, hypotheses=self.search.hypotheses.only(index)))

    def p_value(self, job: Job) -> PValue:
        value = float(self(self.search.data[None])[0])
        level = min(value, MOST_SIGMAS**2)
        propose = functools.partial(self._tilts, max(math.sqrt(level), 1.0))
        return replace(tail_probability(self, self.search.null, level, job, propose), is_bound=level < value)

    def _best(self, states: Array) -> Array:
        estimates = self.estimates(states)
        if not self.search.background.is_fitted:
            return estimates.q0.max(axis=1)
        n = min(_CANDIDATES, estimates.q0.shape[1])
        candidates = np.argpartition(-estimates.q0, n - 1, axis=1)[:, :n]
        return self.fitted(states, estimates, candidates)[0].reshape(-1, n).max(axis=1)

    def _tilts(self, sigmas: float) -> Tilts:
        """At low counts a tilt is not proportional to the signal, so each is made for the yield that matters."""
        shares, n = self._shares, self._shares.shape[0]
        rows, means = np.repeat(np.arange(n), np.diff(shares.indptr)), self.search.null.means[shares.indices]
        yields = np.ones(n)
        for _ in range(12):
            signal = yields[rows] * shares.data
            asimov = 2 * np.bincount(rows, (means + signal) * np.log1p(signal / means) - signal, n)
            yields *= np.clip(sigmas**2 / (asimov * self._kept**2 + 1e-300), 1e-3, 1e3) ** 0.6
        directions = self._directions(np.log1p(yields[rows] * shares.data / means))
        return Tilts.of(self.search.null, directions[np.flatnonzero(asimov)], np.full(np.count_nonzero(asimov), sigmas))

    def _directions(self, entries: Array) -> Directions:
        from scipy import sparse

        shares, null, background = self._shares, self.search.null, self.search.background
        signals = sparse.csr_array((entries, shares.indices, shares.indptr), (shares.shape[0], null.n_dim))
        return Directions.of(null, signals, background.slopes if background.is_fitted else None)

    @property
    def _shares(self) -> Any:
        return self.search.hypotheses.shares

    @functools.cached_property
    def _kept(self) -> Array:
        """Bins with almost no background would dominate this, though they tell the fit nothing."""
        return self._directions(self._shares.data / (self.search.null.means[self._shares.indices] + 0.3)).kept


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
