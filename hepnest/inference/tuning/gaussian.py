"""The Gaussian likelihood of measured bins, reduced once to as many numbers as the surrogate has terms."""

import math
from dataclasses import dataclass

import numpy as np

from hepnest.inference.tuning.measurements import Measurements
from hepnest.inference.tuning.surrogate import Surrogate, triangle
from hepnest.numerics.arrays import Array

_CHUNK = 256  # points, whose terms stay in the processor's cache


@dataclass(frozen=True)
class GaussianLikelihood:
    """χ² is the squared length of `misses @ terms`, so its cost does not depend on the number of bins."""

    surrogate: Surrogate
    misses: Array
    calibrated: Array  # the same, less the surrogate's noise. This is what is sampled
    log_height: float

    @classmethod
    def of(cls, surrogate: Surrogate, data: Measurements, point: Array) -> GaussianLikelihood:
        """The surrogate's uncertainty at `point` is added to that of the data."""
        variances, shifts = surrogate.uncertainty(point)
        n = len(surrogate.coefficients)
        rows = np.vstack([surrogate.coefficients, data.values, surrogate.residuals])
        white, log_volume = _whitened(rows, data.covariance, variances, shifts)
        terms, measured = np.hsplit(triangle(white[:, : n + 1]), [n])
        constant, noise = measured * np.eye(1, n), np.sum(white[:, n + 1 :] ** 2)
        denoised = _denoised(terms, surrogate.noise_shape(1 / (data.variances + variances)), noise)
        log_height = -log_volume - len(white) / 2 * math.log(2 * math.pi)
        return cls(surrogate, terms - constant, triangle(denoised - constant), log_height)

    @property
    def cost(self) -> float:
        return 1e-7 + 3e-11 * self.calibrated.size

    def chi2(self, point: Array) -> float:
        return float(np.sum((self.misses @ self.surrogate.terms(point[None])) ** 2))

    def __call__(self, points: Array) -> Array:
        from scipy.linalg.blas import dtrmm

        chi2, matrix = np.empty(len(points)), self.calibrated
        for start in range(0, len(points), _CHUNK):
            terms = self.surrogate.terms(points[start : start + _CHUNK])
            is_triangle = len(matrix) == len(terms)
            pulls = dtrmm(1.0, matrix.T, terms.T, 1, 1, overwrite_b=1).T if is_triangle else matrix @ terms
            chi2[start : start + _CHUNK] = np.einsum("ij,ij->j", pulls, pulls)
        return self.log_height - chi2 / 2


def _whitened(rows: Array, covariance: Array, variances: Array, shifts: Array) -> tuple[Array, float]:
    """The rows as columns, in units of the whole uncertainty, and the log of the root of its determinant."""
    from scipy.linalg import cholesky, solve_triangular

    columns = np.vstack([shifts, rows]).T
    if covariance.ndim == 1:
        deviations = np.sqrt(covariance + variances)
        columns /= deviations[:, None]
    else:
        total = covariance.copy()
        total[np.diag_indices(len(total))] += variances
        factor = cholesky(total.T, lower=True, overwrite_a=True, check_finite=False)
        deviations = np.diag(factor)
        columns = solve_triangular(factor, columns, lower=True, overwrite_b=True, check_finite=False)
    directions, sizes, _ = np.linalg.svd(columns[:, : len(shifts)], full_matrices=False)
    white, stretches = columns[:, len(shifts) :], np.hypot(1, sizes)
    white -= directions * (1 - 1 / stretches) @ (directions.T @ white)
    return white, float(np.log(deviations).sum() + np.log(stretches).sum())


def _denoised(terms: Array, shape: Array, noise: float) -> Array:
    """Regression calibration: each combination of terms shrinks by the share of its χ² that is noise.

    Noise adds to χ² most where the scan is sparse, and gives slopes that are not there. Left in, it drew a fit of 2,000
    bins toward the middle of the scan by many standard deviations, though it was a third of the data's errors.
    """
    left, sizes, right = np.linalg.svd(np.linalg.solve(shape.T, terms.T).T, full_matrices=False)
    return terms - left * np.minimum(sizes, noise / (sizes + 1e-100)) @ right @ shape
