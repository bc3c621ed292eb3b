"""Weighted points of the unit cube, and arithmetic on weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array


@dataclass(frozen=True)
class Weighted:
    states: Array  # each starts with a point of the unit cube
    log_l: Array
    weights: Array  # that sum to 1

    @classmethod
    def even(cls, states: Array, log_l: Array) -> Weighted:
        return cls(states, log_l, even_weights(states))

    @classmethod
    def pooled(cls, sets: Sequence[Weighted], shares: Sequence[float] | None = None) -> Weighted:
        shares = shares or [1.0] * len(sets)
        weights = np.concatenate([share * points.weights for points, share in zip(sets, shares, strict=True)])
        states, log_l = (np.concatenate([getattr(points, name) for points in sets]) for name in ("states", "log_l"))
        return cls(states, log_l, weights / weights.sum())

    @property
    def n_eff(self) -> float:
        return effective_size(self.weights)

    def at(self, rows: Array) -> Weighted:
        return Weighted(self.states[rows], self.log_l[rows], self.weights[rows] / self.weights[rows].sum())

    def thinned(self, n: int) -> Weighted:
        rows, weights = condensed(self.weights, n)
        return Weighted(self.states[rows], self.log_l[rows], weights)


def even_weights(points: Array) -> Array:
    return np.ones(len(points)) / len(points)


def effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / np.sum(weights**2))


def normalised(log_terms: Array) -> tuple[Array, float]:
    """Each term's share of the sum, and the log of the sum."""
    peak = log_terms.max(initial=-np.inf)
    if peak == -np.inf:
        return np.zeros(len(log_terms)), -np.inf
    terms = np.exp(log_terms - peak)
    return terms / terms.sum(), float(peak + np.log(terms.sum()))


def thinning(shares: Array, n: float) -> tuple[Array, Array]:
    """Rows and their new shares. Those above 1/n stay, and each run of lighter ones gives way to one of them."""
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(np.minimum(shares * n, 1.0)) + 0.5), prepend=0))
    return rows, np.maximum(shares[rows], 1 / n)


def condensed(weights: Array, n: int) -> tuple[Array, Array]:
    """At most n rows, and fewer if that loses little, with weights that sum to 1."""
    rows, shares = thinning(weights / weights.sum(), min(n, 8 * effective_size(weights)))
    return rows, shares / shares.sum()


def mass_beyond(weights: Array, masses: Array, largest_drawn: float) -> float:
    """The audit of a proposal: the mass of the dead points whose importance weights no draw has come near."""
    # Within a factor of two, a weight is the tip of a peak that the draws have found.
    return float(masses[weights > 2 * largest_drawn].sum())


def audited_error(noise: float, missed: float) -> float:
    """What draws have missed widens their error only once it is the larger."""
    return noise if missed <= noise else math.hypot(noise, missed)
