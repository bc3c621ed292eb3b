"""How improbable a count is, as −ln of its tail, to any depth.

A background B with a variance δB is taken as measured by a count B/δ elsewhere (Cousins, Linnemann and Tucker,
arXiv:physics/0702156). The tail is then binomial, and tends to Poisson's as δ → 0, so one formula serves both.
"""

import math

import numpy as np

from hepnest.numerics.arrays import Array, Floats1, floats
from hepnest.numerics.jit import inline, kernel, subroutine
from hepnest.significance.results import significance_of

_LEAST_DISPERSION = 1e-30
_MOST_TERMS = 1_000_000


def signed_sigmas(counts: Array, means: Array, dispersions: Array) -> Array:
    """The significance of each count alone: negative for a deficit, and 0 where p is over a half."""
    surprises = np.empty(counts.size)
    _fill(floats(counts).ravel(), floats(means).ravel(), np.full(counts.shape, dispersions, float).ravel(), surprises)
    return np.sign(counts - means) * np.maximum(significance_of(-surprises), 0).reshape(counts.shape)


@kernel
def _fill(counts: Floats1, means: Floats1, dispersions: Floats1, out: Floats1) -> None:
    for k in range(len(out)):
        out[k] = surprise(counts[k], means[k], dispersions[k]) if counts[k] != means[k] else 0.0


@subroutine
def surprise(count: float, mean: float, dispersion: float) -> float:
    """−ln P(N ≥ count) if the count is above the mean, and otherwise −ln P(N ≤ count)."""
    dispersion = max(dispersion, _LEAST_DISPERSION)
    elsewhere, there, here = mean / dispersion, 1 / (1 + dispersion), dispersion / (1 + dispersion)
    shift, pooled = (count - mean) * there, count * here + mean * there
    log_mass = _stirling(count + elsewhere) - _stirling(elsewhere) - _stirling(count)
    log_mass -= _divergence(count, pooled, -shift) + _divergence(elsewhere, pooled / dispersion, shift)
    if count > mean:
        fraction = _beta_fraction(count, elsewhere + 1, here, shift - here) / (count * there)
    else:
        fraction = _beta_fraction(elsewhere, count + 1, there, -shift - there) / (mean * there)
    return math.log(fraction) - log_mass


@inline
def least_sigmas_squared(surprise: float) -> float:
    """No count nearer to its mean, in units of `variance_bound`, is so surprising."""
    return max(2 * surprise - 2 * math.log(math.sqrt(2 * math.pi) * (1 + math.sqrt(2 * surprise))), 0.0)


@inline
def variance_bound(count: float, mean: float, dispersion: float) -> float:
    """A normal tail of this variance is thinner than the true one (Zubkov and Serov, arXiv:1207.3838)."""
    return max(min(count, mean) * (1 + dispersion), 0.5 * mean)


@inline
def _stirling(k: float) -> float:
    """ln k! − k ln k + k."""
    if k > 100:
        return 0.5 * math.log(2 * math.pi * k) + (1 / 12 - 1 / (360 * k * k)) / k
    return math.lgamma(k + 1) - k * math.log(k) + k if k else 0.0


@inline
def _divergence(count: float, mean: float, difference: float) -> float:
    """The difference, mean − count, is given apart, since both may be 1e30."""
    if not count:
        return mean
    return difference - count * (math.log1p(difference / count) if mean > 0.5 * count else math.log(mean / count))


@inline
def _beta_fraction(a: float, b: float, x: float, distance: float) -> float:
    """x^a (1 − x)^b / (B(a, b) I_x(a, b)), given a (1 − x) − b x (DiDonato and Morris, ACM TOMS 18, 360)."""
    value = a * (distance + 1) / (a + 1)
    above, below = value, 0.0
    for m in range(1, _MOST_TERMS):
        step = m * (b - m) * x / (a + 2 * m - 1)
        numerator = step * (a + m - 1) * (a + b + m - 1) * x / (a + 2 * m - 1)
        denominator = m + step + (a + m) * (distance + 1 + m * (2 - x)) / (a + 2 * m + 1)
        above, below = denominator + numerator / above, 1 / (denominator + numerator * below)
        value *= above * below
        if abs(above * below - 1) < 1e-14:
            break
    return value
