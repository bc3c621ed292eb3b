"""A proposal for binned experiments: the null, tilted toward each signal hypothesis by a ladder of strengths.

A tilt t multiplies the null's density by exp(t·(data − means) − ψ), which scales each Poisson mean by exp(t).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.numerics.arrays import Array, Floats1, Floats2, floats
from hepnest.numerics.elementary import exp, log
from hepnest.numerics.jit import inline, kernel
from hepnest.numerics.memory import read_column, write_column
from hepnest.numerics.runner import check_cancelled
from hepnest.numerics.simd import LANES, maximum, splat
from hepnest.significance.counts import Counts

_CHUNK = 1_000_000  # numbers in an intermediate array
_RUNG_SIGMAS, _MOST_RUNGS, _TOP_SHARE = 1.4, 32, 0.6


@dataclass(frozen=True)
class Directions:
    """Rows of `signals`, which may be sparse, less what a fit along the `tangents` would absorb of them."""

    signals: Any
    absorbed: Array
    tangents: Array
    kept: Array  # the share of each signal's significance that the fit leaves

    @classmethod
    def of(cls, null: Counts, signals: Any, slopes: Array | None = None) -> Directions:
        """`slopes` (parameters, columns) are the derivatives of the null's means in a fit's parameters."""
        deviations = np.sqrt(null.variances)
        inverse = np.divide(1, deviations, out=np.zeros(null.n_dim), where=deviations > 0)
        white = np.empty((0, null.n_dim)) if slopes is None else slopes * inverse
        _, sizes, basis = np.linalg.svd(white / (np.linalg.norm(white, axis=1, keepdims=True) + 1e-300), False)
        basis = basis[sizes > 1e-9]
        absorbed, whole = signals @ (basis * deviations).T, (signals * signals) @ null.variances + 1e-300
        return cls(signals, absorbed, basis * inverse, np.sqrt(np.maximum(1 - (absorbed**2).sum(axis=1) / whole, 1e-8)))

    def __getitem__(self, rows: Array | slice) -> Directions:
        return Directions(self.signals[rows], self.absorbed[rows], self.tangents, self.kept[rows])

    def dense(self) -> Array:
        return floats(self.signals - self.absorbed @ self.tangents)

    def along(self, offsets: Array) -> Array:
        """(rows of offsets, directions)."""
        scores = floats((self.signals @ offsets.T).T)
        if len(self.tangents):
            scores -= (offsets @ self.tangents.T) @ self.absorbed.T
        return scores


@dataclass(frozen=True)
class Tilts:
    """The last three are (directions, rungs). What is left of the shares goes to the null itself."""

    null: Counts
    directions: Directions
    strengths: Array
    log_norms: Array
    shares: Array

    @classmethod
    def of(cls, null: Counts, directions: Directions, sigmas: Array, n_parts: int = 1) -> Tilts:
        """The top rung of each direction is `sigmas` from the null.

        If this is one of several independent parts that share the significance, lower rungs get more.
        """
        nearest = sigmas.min()
        # The distances are estimates, so far out they count for less than exp(−σ²/2) says.
        log_shares = (nearest**2 - sigmas**2) / 2 * min(1, 3.5 / nearest)
        rows = np.flatnonzero(log_shares > -20)
        directions, n_rungs = directions[rows], min(math.ceil(nearest / _RUNG_SIGMAS), _MOST_RUNGS)
        heights = np.arange(n_rungs + 1) / n_rungs
        rungs = np.append(np.full(n_rungs, (1 - _TOP_SHARE) / n_rungs), _TOP_SHARE)
        rungs = rungs if n_parts == 1 else np.exp(-(n_parts - 2) * heights**2)
        targets = np.outer(sigmas[rows], heights[1:])
        strengths, log_norms, reached = np.empty((3, *targets.shape))
        work = np.empty((2, null.n_dim))
        for part in _chunks(len(rows), null.n_dim):
            found = strengths[part], log_norms[part], reached[part]
            _climb(directions[part].dense(), floats(null.means), null.n_counts, targets[part], *found, work)
        # A deficit cannot go below no events.
        shares = np.exp(np.outer(log_shares[rows], np.ones(n_rungs)) - 30 * (reached < 0.9 * targets))
        return cls(null, directions, strengths, log_norms, shares / shares.sum(axis=0) * rungs[1:] / rungs.sum())

    @property
    def n_dim(self) -> int:
        return self.null.n_dim

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        chosen = np.searchsorted(np.cumsum(self.shares), rng.random(n))
        rows, rungs = np.unravel_index(np.minimum(chosen, self.shares.size - 1), self.shares.shape)
        tilts = self.directions[rows].dense() * (self.strengths[rows, rungs] * (chosen < self.shares.size))[:, None]
        is_count = self.null.is_count
        scaled = self.null.means * np.exp(tilts * (is_count & (self.null.means > 0)))
        return self.null.draw_about(np.where(is_count, scaled, self.null.means + tilts), rng)

    def log_weights(self, states: Array) -> Array:
        log_heights, log_rest = np.log(self.shares) - self.log_norms, math.log1p(-self.shares.sum())
        log_ratios = np.empty(len(states))
        for part in _chunks(len(states), len(self.shares)):
            scores = self.directions.along(states[part] - self.null.means)
            _mix(scores, self.strengths, log_heights, log_rest, log_ratios[part])
        return -log_ratios


def _chunks(n: int, width: int) -> Iterator[slice]:
    step = LANES * max(_CHUNK // width // LANES, 1)
    for start in range(0, n, step):
        check_cancelled()
        yield slice(start, start + step)


@inline
def _cumulants(strength: float, work: Array, n: int, normal_variance: float) -> tuple[float, float, float]:
    """ψ, the divergence from the null, and the variance along the direction."""
    log_norm, shift, variance = 0.5 * strength**2 * normal_variance, strength * normal_variance, normal_variance
    for k in range(n):
        step, mean = work[0, k], work[1, k]
        growth = math.expm1(strength * step)
        log_norm += mean * (growth - strength * step)
        shift += mean * growth * step
        variance += mean * (growth + 1) * step**2
    return log_norm, strength * shift - log_norm, variance


@kernel
def _climb(
    directions: Floats2,
    means: Floats1,
    n_counts: int,
    targets: Floats2,
    strengths: Floats2,
    log_norms: Floats2,
    reached: Floats2,
    work: Floats2,
) -> None:
    """Newton's method for the strengths at which √(2 × divergence) meets each target."""
    for row in range(len(directions)):
        n, normal_variance, steepest = 0, 0.0, 1e-300
        for k in range(len(means)):
            step = directions[row, k]
            if k >= n_counts:
                normal_variance += step**2
            elif step != 0.0 and means[k] > 0.0:
                work[0, n], work[1, n], steepest, n = step, means[k], max(steepest, abs(step)), n + 1
        strength, distance = 0.0, 0.0
        log_norm, _, variance = _cumulants(0.0, work, n, normal_variance)
        for rung in range(targets.shape[1]):
            for _ in range(40):
                if abs(targets[row, rung] - distance) < 0.1 or not variance > 1e-200:
                    break
                rate = strength * variance / distance if distance > 0.0 else math.sqrt(variance)
                longest = 2 / steepest + 0.3 * strength
                strength += min(max((targets[row, rung] - distance) / rate, -0.5 * strength), longest)
                log_norm, divergence, variance = _cumulants(strength, work, n, normal_variance)
                distance = math.sqrt(max(2 * divergence, 0.0))
            strengths[row, rung], log_norms[row, rung], reached[row, rung] = strength, log_norm, distance


@kernel
def _mix(scores: Floats2, strengths: Floats2, log_heights: Floats2, log_rest: float, log_ratios: Floats1) -> None:
    for row in range(0, len(scores), LANES):
        peak = splat(log_rest)
        for k in range(len(strengths)):
            score = read_column(scores, row, k)
            for rung in range(strengths.shape[1]):
                peak = maximum(peak, log_heights[k, rung] + strengths[k, rung] * score)
        total = exp(maximum(log_rest - peak, -200.0))
        for k in range(len(strengths)):
            score = read_column(scores, row, k)
            for rung in range(strengths.shape[1]):
                total += exp(maximum(log_heights[k, rung] + strengths[k, rung] * score - peak, -200.0))
        write_column(log_ratios, row, 0, peak + log(total))
