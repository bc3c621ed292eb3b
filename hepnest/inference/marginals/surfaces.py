"""A log density as a smooth surface, fitted by regression, which knows its own error at each point.

It is a quartic, as a χ² is in the couplings of an effective theory, and a multiple of a rough log density, the base.
Gaussian gates share out the space, and each adds a quadratic and a further multiple of the base. Far from every gate
all that fades into the base alone.
"""

import functools
import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from hepnest.inference.marginals.regression import Regression
from hepnest.numerics.arrays import Array, Floats1, Floats2, Floats3, Ints1, floats
from hepnest.numerics.elementary import clip, exp, log
from hepnest.numerics.jit import inline, kernel
from hepnest.numerics.memory import load, read_column, store, workspace, write_column
from hepnest.numerics.simd import LANES, Pack, maximum, minimum, splat
from hepnest.sampling.gaussians import Gaussians

_FLOOR = 24.0  # of the base, in nats below the gates' density
_COVERED, _FADING = 1e-5, 10.0  # the share of a gate that lies where it fades; and the χ² over which it does
_EDGE = 1000.0  # one over the coverage below which the surface has ended
_SEEN = 0.05  # a mass
_NO_ROOF = np.array([1e300, 1e300, 0.0])
N_REPLICAS = 32
_N_NEIGHBOURS, _MOST_COMPARED = 6, 12_000


@dataclass(frozen=True)
class Readings:
    """Over any region, `masses` add up to the density's integral, and `exp(log_volumes)` to the volume.

    Both may be multiplied by any function of the point, and are, so that a mass of 1 is worth about one count.
    """

    points: Array
    base: Array
    guess: Array  # of the log density, to start from
    masses: Array
    log_volumes: Array

    @property
    def expected(self) -> Array:
        return np.exp(np.minimum(self.log_volumes + self.guess, 50))


@dataclass(frozen=True)
class Surface:
    gates: Gaussians
    frame: Gaussians  # one, in whose whitened coordinates the polynomial is
    mixing: int  # the most axes in one of its cubic or quartic terms
    centres: Array  # of the base, in each gate
    coefficients: Array  # each gate's, then the polynomial's, then the base's
    replicas: Array  # changes of them that the noise would allow
    misfits: Array  # in each gate, the mean square of what the terms could not follow
    roof: Array  # a height that it stays below, and the offset and slope of a further bound in the gates' log density

    @classmethod
    def fitted(
        cls, gates: Gaussians, frame: Gaussians, mixing: int, readings: Readings, rng: np.random.Generator
    ) -> Surface:
        points, (parts, log_gates) = readings.points, gates.memberships(readings.points)
        base, owned = np.maximum(readings.base, log_gates - _FLOOR), parts.T * readings.masses + 1e-300
        blank = cls(gates, frame, mixing, owned @ base / owned.sum(axis=1), *[np.empty(0)] * 4)
        terms, shares = blank._terms(points, base)
        degrees = [*map(len, monomials(points.shape[1], mixing))]
        groups = np.r_[
            np.repeat(np.arange(len(gates)), gate_size(points.shape[1])), len(gates) + np.r_[degrees, degrees[-1] + 1]
        ]
        level = np.average(base, weights=readings.masses)
        fixed = base + shares.sum(axis=0) * (level - base)
        terms[-1] -= shares.sum(axis=0) * level
        regression = Regression(terms, groups, readings.masses, readings.log_volumes + fixed)
        coefficients = regression.solve(np.clip(readings.guess, log_gates - _FLOOR, base.max() + 3) - fixed)
        replicas = regression.replicas(N_REPLICAS, rng)
        first = len(gates) * gate_size(points.shape[1])
        coefficients[first] += level * (1 - coefficients[-1])
        replicas[:, first] -= level * replicas[:, -1]
        misfits = _misfits(gates, parts.argmax(axis=1), readings, regression.residuals, rng)
        surface = replace(blank, coefficients=coefficients, replicas=replicas, misfits=misfits, roof=_NO_ROOF)
        return replace(surface, roof=_roof(surface(points, readings.base), log_gates, readings.masses))

    def __call__(self, points: Array, base: Array) -> Array:
        (n, n_dim), gates, (parents, axes) = points.shape, self.gates, _recipe(points.shape[1], self.mixing)
        found, work = np.empty(n), workspace(3 * (n_dim + len(gates)) + len(axes))
        _evaluate(
            floats(points),
            base,
            *self._shapes,
            parents,
            axes,
            self.coefficients,
            np.r_[self.roof, gate_reach(n_dim)],
            found,
            work,
        )
        return found

    def errors(self, points: Array, base: Array) -> tuple[Array, Array, Array]:
        """Each replica's change; the variance that those leave out; and how much of the surface is in force."""
        terms, shares = self._terms(points, base)
        cut = replace(self, roof=_NO_ROOF)(points, base) - self(points, base)
        return self.replicas @ terms, self.misfits @ shares + cut**2 / 4, shares.sum(axis=0)

    def _terms(self, points: Array, base: Array) -> tuple[Array, Array]:
        """What each coefficient multiplies, and each gate's share, at each point."""
        (n, n_dim), gates, (parents, axes) = points.shape, self.gates, _recipe(points.shape[1], self.mixing)
        (parts, log_gates), size = gates.memberships(points), gate_size(n_dim)
        base, (rows, columns) = np.maximum(base, log_gates - _FLOOR), np.tril_indices(n_dim + 1)
        found, shares, white = np.empty((len(gates) * size + len(axes) + 1, n)), parts.T.copy(), np.ones((n_dim + 1, n))
        for k in range(len(gates)):
            white[1:] = gates.whiteners[k] @ (points - gates.means[k]).T
            shares[k] *= np.clip((gate_reach(n_dim) - np.sum(white[1:] ** 2, axis=0)) / _FADING, 0, 1)
            np.multiply((white * shares[k])[rows], white[columns], out=found[k * size : (k + 1) * size - 1])
            found[(k + 1) * size - 1] = shares[k] * (base - self.centres[k])
        powers, white = found[len(gates) * size :], self.frame.whiteners[0] @ (points - self.frame.means[0]).T
        powers[0] = shares.sum(axis=0)
        for term in range(1, len(axes)):
            np.multiply(powers[parents[term]], white[axes[term]], out=powers[term])
        powers[-1] = powers[0] * base
        return found, shares

    @functools.cached_property
    def _shapes(self) -> tuple[Array, Array, Array]:
        gates, both = self.gates, self.gates + self.frame
        log_heights = np.log(gates.shares) - gates.log_volumes - gates.means.shape[1] / 2 * math.log(2 * math.pi)
        return both.means, both.whiteners, np.stack([log_heights, self.centres])


@functools.cache
def gate_reach(n_dim: int) -> float:
    """The χ² at which a gate has faded out."""
    from scipy.special import chdtri

    return float(chdtri(n_dim, _COVERED)) + _FADING


def gate_size(n_dim: int) -> int:
    return math.comb(n_dim + 2, 2) + 1


@functools.cache
def monomials(n_dim: int, mixing: int) -> list[tuple[int, ...]]:
    """The axes of each, in rising degree."""
    every = (axes for k in range(5) for axes in itertools.combinations_with_replacement(range(n_dim), k))
    return [axes for axes in every if len(axes) <= min(mixing, 1) * 2 or len(set(axes)) <= mixing]


@functools.cache
def _recipe(n_dim: int, mixing: int) -> tuple[Array, Array]:
    """Each monomial is an earlier one times a coordinate."""
    places = {axes: k for k, axes in enumerate(monomials(n_dim, mixing))}
    return np.array([places[axes[:-1]] for axes in places]), np.array([(0, *axes)[-1] for axes in places])


def _roof(fitted: Array, log_gates: Array, masses: Array) -> Array:
    """Where the gates saw no points, a polynomial could raise a peak that is not there."""
    is_seen, slopes = masses > _SEEN, np.array([1.0, 1.5, 2, 3, 4, 6])
    offsets = np.max(fitted[is_seen] - np.outer(slopes, log_gates[is_seen]), axis=1) + 2
    best = np.argmin(offsets + slopes * (np.quantile(log_gates[is_seen], 0.003) - 2))
    return np.array([fitted[is_seen].max() + 1, offsets[best], slopes[best]])


def _misfits(gates: Gaussians, owners: Array, readings: Readings, residuals: Array, rng: np.random.Generator) -> Array:
    """Noise is independent from point to point, so what neighbours' residuals have in common is misfit."""
    from scipy.spatial import KDTree

    found, sizes = np.zeros(len(gates)), readings.masses - residuals / 2
    rows = rng.permutation(np.flatnonzero(sizes > 1e-3))
    for k in range(len(gates)):
        if len(own := rows[owners[rows] == k][: _MOST_COMPARED // max(len(gates), 8)]) > 3 * _N_NEIGHBOURS:
            white = readings.points[own] @ gates.whiteners[k].T
            near = own[KDTree(white).query(white, _N_NEIGHBOURS + 1, eps=1)[1][:, 1:]]
            products = residuals[own] * residuals[near].sum(axis=1)
            found[k] = (products.sum() - 2.5 * np.linalg.norm(products)) / (sizes[own] @ sizes[near].sum(axis=1))
    return np.maximum(found, 0)


@inline
def _whitened(work: Array, means: Array, whiteners: Array, k: int, i: int) -> Pack:
    """The workspace starts with the point, its offsets from a mean, and those whitened."""
    n_dim, white = means.shape[1], splat(0.0)
    store(work, n_dim + i, load(work, i) - means[k, i])
    for j in range(i + 1):
        white += whiteners[k, i, j] * load(work, n_dim + j)
    store(work, 2 * n_dim + i, white)
    return white


@kernel
def _evaluate(
    points: Floats2,
    bases: Floats1,
    means: Floats2,
    whiteners: Floats3,
    levels: Floats2,
    parents: Ints1,
    axes: Ints1,
    coefficients: Floats1,
    limits: Floats1,
    found: Floats1,
    work: Floats1,
) -> None:
    n_dim, n_gates = points.shape[1], levels.shape[1]
    whites, gates, powers = 2 * n_dim, 3 * n_dim, 3 * (n_dim + n_gates)  # slots of the workspace
    for row in range(0, len(points), LANES):
        for i in range(n_dim):
            store(work, i, read_column(points, row, i))
        peak, at = splat(-1e300), 0
        for k in range(n_gates):
            distance, quadratic = splat(0.0), splat(coefficients[at])
            at += 1
            for i in range(n_dim):
                white, factor = _whitened(work, means, whiteners, k, i), splat(coefficients[at])
                for j in range(i + 1):
                    factor += coefficients[at + 1 + j] * load(work, whites + j)
                quadratic += white * factor
                distance += white * white
                at += i + 2
            store(work, gates + 3 * k, levels[0, k] - 0.5 * distance)
            store(work, gates + 3 * k + 1, clip((limits[3] - distance) * (1 / _FADING), splat(0.0), splat(1.0)))
            store(work, gates + 3 * k + 2, quadratic - coefficients[at] * levels[1, k])
            peak, at = maximum(load(work, gates + 3 * k), peak), at + 1
        total, coverage, shift, slope = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for k in range(n_gates):
            part = exp(maximum(load(work, gates + 3 * k) - peak, -200.0))
            share = part * load(work, gates + 3 * k + 1)
            total += part
            coverage += share
            shift += share * load(work, gates + 3 * k + 2)
            slope += share * coefficients[(k + 1) * (at // n_gates) - 1]
        for i in range(n_dim):
            _whitened(work, means, whiteners, n_gates, i)
        store(work, powers, splat(1.0))
        polynomial = splat(coefficients[at])
        for term in range(1, len(axes)):
            store(work, powers + term, load(work, powers + parents[term]) * load(work, whites + axes[term]))
            polynomial += coefficients[at + term] * load(work, powers + term)
        log_gates = peak + log(total)
        rough = read_column(bases, row, 0)
        base = maximum(rough, log_gates - _FLOOR)
        change = shift + slope * base + coverage * (polynomial + (coefficients[-1] - 1) * base)
        roof = maximum(minimum(splat(limits[0]), limits[1] + limits[2] * log_gates), rough)
        beyond = clip(1.0 - _EDGE * coverage / total, splat(0.0), splat(1.0))  # where the base needs no floor
        write_column(found, row, 0, minimum(base + change / total + beyond * (rough - base), roof))
