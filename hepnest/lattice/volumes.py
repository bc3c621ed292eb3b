"""From the mean slack under each ceiling to the prior volume below it, and so to Z at any tilt.

With X(c) the prior volume below the ceiling c, and T(c) the mean of c − height there, X T = ∫ X dc. So
d ln(X T)/dc = 1/T. That is exact on any lattice, and every configuration visited counts in T. Spins count transitions
instead (`counting.py`). Then Z = t ∫ X exp(−t c) dc at the tilt t.

Each quantity has a first axis of *views*: all walkers, their way down, their way up, all of them again with a spline
through T in place of 1/T, and all but each one in turn.
"""

import math
from typing import NamedTuple

import numpy as np

from hepnest.lattice.counting import log_volumes
from hepnest.lattice.model import Thermodynamics
from hepnest.lattice.moves.totals import ABSOLUTE, BALANCE, HITS, MEASUREMENTS, N_SHARED, SLACK, VIRIAL
from hepnest.numerics.arrays import Array

ALL, DOWN, UP, OTHER_SPLINE, _JACKKNIFE = range(5)
UPDATES = -1  # a further column of the totals
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)
_NEGLIGIBLE = 40.0  # e-folds below the largest term of a sum
_LAG_SHARE = 1 / 3  # of the shift, which the mean of the two ways cancels to first order


def scatter(views: Array) -> Array:
    """The jackknife's error, widened to the standard deviation of Student's t."""
    n = len(views) - _JACKKNIFE
    return np.sqrt((n - 1) ** 2 / (n - 3) * views[_JACKKNIFE:].var(axis=0))


def lag(views: Array) -> Array:
    """An allowance for walkers that trail behind their ceiling, which shifts the two ways in opposite directions."""
    return _LAG_SHARE * np.sqrt(np.maximum(((views[DOWN] - views[UP]) / 2) ** 2 - (2 * scatter(views)) ** 2, 0))


def error_of(views: Array) -> Array:
    """The spline's error matters only for a few nearly Gaussian modes, whose scatter is tiny."""
    return np.hypot(np.hypot(scatter(views), lag(views)), views[OTHER_SPLINE] - views[ALL])


def _unbiased(views: Array) -> Array:
    """The jackknife removes the bias of a logarithm or an inverse, which thousands of ceilings would add up."""
    return views - (len(views) - _JACKKNIFE - 1) * (views[_JACKKNIFE:].mean(axis=0) - views[ALL])


def _steadied(totals: Array) -> Array:
    """Takes from each sum of slack the noise that it shares with the balances, whose means are 0.

    That leaves about the configurational temperature ⟨|∇h|²⟩/⟨∇²h⟩, with a tenth of the variance. Each walker's
    regression is made on the others, or it would bring a bias.
    """
    sums = totals[..., [SLACK, BALANCE, VIRIAL]].sum(axis=0)
    offsets = sums - sums.mean(axis=0)
    products = offsets[..., :, None] * offsets[..., None, :]
    of_others = products.sum(axis=0) - products * len(sums) / (len(sums) - 1)
    slopes = np.linalg.pinv(of_others[..., 1:, 1:], hermitian=True) @ of_others[..., 1:, :1]
    steadied = totals.copy()
    steadied[..., SLACK] -= (slopes[..., 0] * totals[..., [BALANCE, VIRIAL]]).sum(axis=-1)
    return steadied


class Canonical(NamedTuple):
    height: Thermodynamics
    moments: Array  # of the order parameter m: |m|, m² and m⁴, along the last axis


class Volumes:
    """`totals` has the axes (way, walker, ceiling, column)."""

    def __init__(self, ceilings: Array, totals: Array, is_discrete: bool) -> None:
        self.ceilings, self._is_discrete = ceilings, is_discrete
        if not is_discrete:
            totals = _steadied(totals)
        each_way, each_walker = totals.sum(axis=1), totals.sum(axis=0)
        whole = each_way.sum(axis=0)
        sums = np.concatenate([whole[None], each_way, whole[None], whole - each_walker])
        self.mean_slacks = sums[..., SLACK] / sums[..., UPDATES]
        moments = sums[..., ABSOLUTE:N_SHARED] / sums[..., MEASUREMENTS, None]
        # Node 0 is the top ceiling, which stands for all above it.
        if is_discrete:
            self.nodes, self.widths, self._moments = ceilings, np.ones(len(ceilings)), moments
            self.log_x = _unbiased(log_volumes(sums[..., :UPDATES], sums[..., UPDATES]))
            self._densities = self.log_x, sums[..., HITS] / sums[..., UPDATES]
        else:
            self._interpolate(moments)

    def _interpolate(self, moments: Array) -> None:
        from scipy.interpolate import CubicSpline

        fall, half_steps = -self.ceilings, -np.diff(self.ceilings)[:, None] / 2
        self.nodes = np.append(self.ceilings[0], self.ceilings[:-1, None] - half_steps * (1 + _NODES))
        self.widths = np.append(0, half_steps * _WEIGHTS)
        inverses, finer = _unbiased(1 / self.mean_slacks), np.union1d(fall, fall[:-1] + half_steps[:, 0])
        curves = CubicSpline(fall, inverses, axis=1)(finer)
        curves[OTHER_SPLINE] = 1 / CubicSpline(fall, 1 / inverses[OTHER_SPLINE])(finer)
        inverse = CubicSpline(finer, curves, axis=1)
        integral, log_top = inverse.antiderivative(), -np.log(inverse(fall[:1]))
        self.log_x = log_top - integral(-self.nodes) + np.log(np.maximum(inverse(-self.nodes), 1e-300))
        self._moments = CubicSpline(fall, moments, axis=1)(-self.nodes)
        self._densities = log_top - integral(fall), inverse(fall) ** 2 - inverse(fall, 1)

    def log_density(self) -> tuple[Array, Array]:
        """The heights at which the prior's density, or probability, is known, and its logarithm. They rise."""
        log_scale, share = self._densities
        known = (share > 0).all(axis=0)
        if not self._is_discrete:  # above the median, it is a small difference of noisy numbers
            known &= np.interp(-self.ceilings, -self.nodes, self.log_x[ALL]) < -0.3
        return self.ceilings[known][::-1], (log_scale[:, known] + np.log(share[:, known]))[:, ::-1]

    def log_terms(self, tilt: float) -> Array:
        """ln X − t c at the nodes."""
        return self.log_x - tilt * self.nodes

    def fall_at_foot(self, tilt: float) -> float:
        """By how many e-folds the weight at the lowest ceiling lies below its peak."""
        log_terms = self.log_x[ALL] - tilt * self.nodes
        return float(log_terms.max() - log_terms[-1])

    def shares(self, tilt: float) -> Array:
        """Draw a node with these probabilities, and a uniform state below it: that state is canonical."""
        log_terms = self.log_terms(tilt)
        terms = np.exp(log_terms - log_terms.max(axis=1, keepdims=True))
        terms[:, 1:] *= self._factor(tilt)[0] * self.widths[1:]
        return terms / terms.sum(axis=1, keepdims=True)

    def _factor(self, tilt: float) -> tuple[float, float, float]:
        """What multiplies the integral, and its two derivatives."""
        return (-math.expm1(-tilt), math.exp(-tilt), -math.exp(-tilt)) if self._is_discrete else (tilt, 1.0, 0.0)

    def canonical(self, tilt: float) -> Canonical:
        rough = self.log_x[:3] - tilt * self.nodes
        first, *_, last = np.flatnonzero((rough > rough.max(axis=1, keepdims=True) - _NEGLIGIBLE).any(axis=0)).repeat(2)
        window, centre = slice(first, last + 1), self.nodes[rough[ALL].argmax()]
        offsets = self.nodes[window] - centre
        log_terms = self.log_x[:, window] - tilt * offsets
        log_scale = log_terms.max(axis=1)
        terms = np.exp(log_terms - log_scale[:, None])
        f, slope, bend = np.outer(self._factor(tilt), self.widths[window])
        if first == 0:
            f[0], slope[0], bend[0] = 1.0, 0.0, 0.0
        z, mean, square = np.stack([f, f * offsets - slope, f * offsets**2 - 2 * slope * offsets + bend]) @ terms.T
        height = Thermodynamics(np.log(z) + log_scale - tilt * centre, centre + mean / z, square / z - (mean / z) ** 2)
        return Canonical(height, ((terms * f)[:, None] @ self._moments[:, window])[:, 0] / z[:, None])
