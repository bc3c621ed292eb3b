"""A mixture of Gaussians, and the step of expectation-maximisation that fits it to weighted points."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array, Floats1, Floats2, Floats3, Ints1, floats
from hepnest.numerics.elementary import exp, log, sin_cos
from hepnest.numerics.jit import kernel
from hepnest.numerics.memory import load, read_column, store, workspace, write_column
from hepnest.numerics.simd import LANES, maximum, splat, sqrt

_NEGLIGIBLE = 1e-6  # a component's part in a point
_NO_TAILS = np.array([[1.0], [1.0]])


@dataclass(frozen=True)
class Gaussians:
    shares: Array
    means: Array
    whiteners: Array  # lower triangular: each takes x − mean to a unit normal

    @classmethod
    def single(cls, points: Array, weights: Array) -> Gaussians:
        mean = weights @ points
        deviations = np.sqrt(weights @ (points - mean) ** 2) + 1e-13 * np.abs(mean) + 1e-100
        return cls(np.ones(1), mean[None], np.diag(1 / deviations)[None]).refitted(points, weights)

    def __len__(self) -> int:
        return len(self.shares)

    def __getitem__(self, rows: Array) -> Gaussians:
        return Gaussians(self.shares[rows], self.means[rows], self.whiteners[rows])

    def __add__(self, other: Gaussians) -> Gaussians:
        shares = np.concatenate([self.shares, other.shares])
        return Gaussians(shares / shares.sum(), *map(np.concatenate, zip(self._shapes, other._shapes, strict=True)))

    @functools.cached_property
    def axes(self) -> Array:
        """(components, d, d): rows that carry independent unit normals into each component."""
        return floats(np.linalg.inv(self.whiteners).transpose(0, 2, 1))

    @functools.cached_property
    def log_volumes(self) -> Array:
        """Of each component's unit cell."""
        return -np.log(np.einsum("kii->ki", self.whiteners)).sum(axis=1)

    def draw(self, uniforms: Array, components: Array, stretches: Array) -> Array:
        """A point of each of the components, widened by its stretch. It takes an even number of uniforms."""
        normals = np.empty((len(uniforms), self.means.shape[1] + 1))
        _box_muller(uniforms, stretches, normals)
        return self.placed(normals, components)

    def placed(self, white: Array, components: Array) -> Array:
        """Points from their whitened offsets in the components."""
        points = self.means.take(components, axis=0)
        _displace(self.axes, components, white, points)
        return points

    def log_density(self, points: Array, tails: Array = _NO_TAILS) -> Array:
        """`tails` has a row of stretches, and a row of the shares that each component gives to them."""
        return self._visit(points, tails, np.empty((0, 0)))

    def memberships(self, points: Array) -> tuple[Array, Array]:
        """Each component's part in each point, and the log density."""
        parts = np.empty((len(points), len(self)))
        return parts, self._visit(points, _NO_TAILS, parts)

    def refitted(self, points: Array, weights: Array) -> Gaussians:
        n, n_dim = self.means.shape
        masses, squares, shifts, scatters = np.zeros(n), np.zeros(n), np.zeros((n, n_dim)), np.zeros((n, n_dim, n_dim))
        parts = self.memberships(points)[0] if n > 1 else np.ones((len(points), 1))
        _accumulate(
            floats(points), floats(weights), parts, self.means, masses, squares, shifts, scatters, shifts[0].copy()
        )
        masses += 1e-300
        shifts /= masses[:, None]
        counts = masses**2 / (squares + 1e-300)
        whiteners, known = self.whiteners.copy(), counts > fewest_points(n_dim)
        covariances = scatters / masses[:, None, None] - shifts[:, :, None] * shifts[:, None, :]
        # What rounding may have taken, from the subtraction above or from the points themselves.
        rounding = 1e-12 * np.einsum("kii->ki", scatters) / masses[:, None] + (1e-16 * self.means) ** 2 + 1e-200
        whiteners[known] = _whiteners((covariances + rounding[:, :, None] * np.eye(n_dim))[known], counts[known, None])
        return Gaussians(masses / masses.sum(), self.means + shifts, whiteners)

    @property
    def _shapes(self) -> tuple[Array, Array]:
        return self.means, self.whiteners

    def _visit(self, points: Array, tails: Array, parts: Array) -> Array:
        (n, n_dim), (stretches, shares) = self.means.shape, tails
        log_heights = np.log(self.shares) - self.log_volumes - n_dim / 2 * math.log(2 * math.pi)
        log_heights = log_heights[:, None] + np.log(shares) - n_dim * np.log(stretches)
        found, work = np.empty(len(points)), workspace(2 * n_dim + n * len(shares))
        _evaluate(floats(points), self.means, self.whiteners, log_heights, 0.5 / stretches**2, found, parts, work)
        return found


def fewest_points(n_dim: int) -> int:
    """That can shape a component."""
    return n_dim + 3


def _whiteners(covariances: Array, counts: Array) -> Array:
    """Each coordinate is regressed on those before it, and the James-Stein factor removes what is only noise.

    Shrinking the covariance itself would blur thin ridges.
    """
    n_dim = covariances.shape[1]
    identity, n_regressors = np.eye(n_dim), np.arange(n_dim)
    variances, factors = np.einsum("kii->ki", covariances), np.linalg.cholesky(covariances)
    deviations = np.einsum("kii->ki", factors)
    explained = np.maximum(variances - deviations**2, 1e-16 * variances)
    residual = deviations**2 * counts / (counts - n_regressors - 1)
    noise = np.minimum(n_regressors * residual / counts / explained, 1)
    regressions = (np.linalg.inv(factors) * deviations[:, :, None] - identity) * (1 - noise[:, :, None])
    uncertain = 1 + (1 + n_regressors * (1 - noise)) / (counts - n_regressors - 1)
    return np.tril(regressions + identity) / np.sqrt(residual * uncertain)[:, :, None]


@kernel
def _box_muller(uniforms: Floats2, stretches: Floats1, normals: Floats2) -> None:
    for row in range(0, len(normals), LANES):
        stretch = read_column(stretches, row, 0)
        for axis in range(0, normals.shape[1] - 1, 2):
            radius = stretch * sqrt(-2.0 * log(maximum(1.0 - read_column(uniforms, row, axis), 1e-300)))
            sine, cosine = sin_cos(2 * math.pi * read_column(uniforms, row, axis + 1))
            write_column(normals, row, axis, radius * cosine)
            write_column(normals, row, axis + 1, radius * sine)


@kernel
def _displace(axes: Floats3, components: Ints1, normals: Floats2, points: Floats2) -> None:
    for row in range(len(points)):
        point = points[row]
        for j in range(len(point)):
            axis, amount = axes[components[row], j], normals[row, j]
            for i in range(len(point)):
                point[i] += amount * axis[i]


@kernel
def _evaluate(
    points: Floats2,
    means: Floats2,
    whiteners: Floats3,
    log_heights: Floats2,
    steepness: Floats1,
    log_densities: Floats1,
    parts: Floats2,
    work: Floats1,
) -> None:
    n_dim, n_tails = points.shape[1], len(steepness)
    offsets, terms = n_dim, 2 * n_dim  # slots of the workspace, after the point's own
    for row in range(0, len(points), LANES):
        for i in range(n_dim):
            store(work, i, read_column(points, row, i))
        peak = splat(-1e300)
        for k in range(len(means)):
            distance = splat(0.0)
            for i in range(n_dim):
                store(work, offsets + i, load(work, i) - means[k, i])
                white = splat(0.0)
                for j in range(i + 1):
                    white += whiteners[k, i, j] * load(work, offsets + j)
                distance += white * white
            for tail in range(n_tails):
                term = log_heights[k, tail] - steepness[tail] * distance
                store(work, terms + k * n_tails + tail, term)
                peak = maximum(term, peak)
        total = splat(0.0)
        for slot in range(terms, terms + log_heights.size):
            # The floor keeps products clear of denormal numbers, which are slow.
            store(work, slot, exp(maximum(load(work, slot) - peak, -200.0)))
            total += load(work, slot)
        write_column(log_densities, row, 0, peak + log(total))
        for k in range(parts.shape[1]):
            write_column(parts, row, k, load(work, terms + k) / total)


@kernel
def _accumulate(
    points: Floats2,
    weights: Floats1,
    parts: Floats2,
    means: Floats2,
    masses: Floats1,
    squares: Floats1,
    shifts: Floats2,
    scatters: Floats3,
    offset: Floats1,
) -> None:
    """Moments about the old means. Only the lower triangles of the scatters are filled."""
    for row in range(len(points)):
        for k in range(len(means)):
            if parts[row, k] > _NEGLIGIBLE:
                mass = weights[row] * parts[row, k]
                masses[k] += mass
                squares[k] += mass * weights[row]
                for i in range(len(offset)):
                    offset[i] = points[row, i] - means[k, i]
                    moment, scatter = mass * offset[i], scatters[k, i]
                    shifts[k, i] += moment
                    for j in range(i + 1):
                        scatter[j] += moment * offset[j]
