"""Measured bins and their covariance, checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.inference.tuning.bins import Binning, read_bins
from hepnest.numerics.arrays import Array
from hepnest.numerics.inputs import numbers

_SINGULAR = 1e-10  # the share of a bin's variance that the bins before it leave unexplained


@dataclass(frozen=True)
class Measurements:
    values: Array
    covariance: Array  # or just its diagonal

    @classmethod
    def read(cls, data: Any, covariance: Any, errors: Any, binning: Binning) -> Measurements:
        _, values, variances = read_bins(data, "The measurement", binning)
        if covariance is not None and errors is not None:
            raise HepnestError("Give either covariance or errors. The covariance's diagonal holds the squared errors.")
        if errors is not None:
            variances = (errors := read_bins(errors, "errors", binning).values) * np.abs(errors)
        if covariance is not None:
            return cls(values, _checked_matrix(_matrix(covariance, data, binning), binning))
        if variances is None:
            raise HepnestError("The measurement needs its covariance=, or errors= if the bins are independent.")
        return cls(values, _checked_variances(variances, binning))

    @property
    def variances(self) -> Array:
        return self.covariance if self.covariance.ndim == 1 else np.diag(self.covariance)


def _matrix(covariance: Any, data: Any, binning: Binning) -> Array:
    """From one matrix over all bins, or from a dict with one for each histogram."""
    from scipy.linalg import block_diag

    if not isinstance(covariance, Mapping):
        if isinstance(data, Mapping) and tuple(map(str, data)) != binning.names:
            raise HepnestError(
                f"The measurement has the order {list(data)} and the surrogate {list(binning.names)}, "
                "so that of the covariance is ambiguous. Give all three in the surrogate's order."
            )
        return numbers("The covariance", covariance)
    blocks = {str(name): numbers(f"The covariance of '{name}'", block) for name, block in covariance.items()}
    if set(blocks) != set(binning.names):
        raise HepnestError(f"The covariance is of {list(blocks)}, but the surrogate has {list(binning.names)}.")
    for name, n in zip(binning.names, binning.sizes, strict=True):
        if blocks[name].shape != (n, n):
            raise HepnestError(f"'{name}' has {n} bins, but its covariance has the shape {blocks[name].shape}.")
    return block_diag(*(blocks[name] for name in binning.names))


def _checked_variances(variances: Array, binning: Binning) -> Array:
    if len(faulty := np.flatnonzero(~(variances > 0))):
        raise HepnestError(
            f"The covariance is singular: the error is zero or negative in {binning.labels(faulty)}. "
            "Give such bins an error, or leave them out."
        )
    return variances


def _checked_matrix(covariance: Array, binning: Binning) -> Array:
    from scipy.linalg import cho_solve, lapack

    n = sum(binning.sizes)
    if covariance.shape != (n, n):
        advice = " For independent bins, pass errors=." if covariance.ndim == 1 else ""
        raise HepnestError(f"There are {n} bins, but the covariance has the shape {covariance.shape}.{advice}")
    if len(faulty := np.flatnonzero(~np.isfinite(covariance).all(axis=1))):
        raise HepnestError(f"The covariance is not finite in {binning.labels(faulty)}.")
    deviations = np.sqrt(_checked_variances(np.diag(covariance), binning))
    correlations = covariance / deviations / deviations[:, None]
    if (gaps := np.abs(correlations - correlations.T)).max() > 1e-6:
        pair = np.array(np.unravel_index(gaps.argmax(), gaps.shape))
        raise HepnestError(f"The covariance is not symmetric between {binning.labels(pair)}.")
    factor, failed_at = lapack.dpotrf(correlations, lower=True)
    is_tied = np.diag(factor)[: failed_at - 1 if failed_at else n] ** 2 < _SINGULAR
    if failed_at or is_tied.any():
        k = int(is_tied.argmax()) if is_tied.any() else failed_at - 1
        parts = np.abs(cho_solve((factor[:k, :k], True), correlations[k, :k]))
        raise HepnestError(
            f"The covariance is singular, or not positive: {binning.label(k)} is fixed by "
            f"{binning.labels(np.flatnonzero(parts > 1e-3 * parts.max()))}. "
            "If a histogram is normalised, leave one of its bins out."
        )
    return covariance
