"""The asymptotic global p, from the excursions of q₀ above low levels (Vitells and Gross, arXiv:1105.4355)."""

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.significance.results import PValue, log_p_of

LEVELS = np.array([1.0, 4.0])


def characteristics(fields: Array) -> Array:
    """The Euler characteristic of each field (widths, masses) above each level. In one row, the number of stretches."""
    above = fields[:, None] > LEVELS[:, None, None]
    along, across = above[..., 1:] & above[..., :-1], above[..., 1:, :] & above[..., :-1, :]
    squares = along[..., 1:, :] & along[..., :-1, :]
    return np.tensordot([1, -1, -1, 1], [cells.sum(axis=(2, 3)) for cells in (above, along, across, squares)], 1)


def gross_vitells(q0: float, of_toys: Array, n_dim: int) -> PValue:
    """The mean characteristic at u is the local p + exp(−u/2) (a + b √u), with b = 0 in one dimension."""
    heights = (of_toys - np.exp(log_p_of(np.sqrt(LEVELS)))) * np.exp(LEVELS / 2)
    lever = (np.sqrt(q0) - np.sqrt(LEVELS[0])) / np.ptp(np.sqrt(LEVELS)) * (n_dim == 2)
    extrapolated = heights @ [1 - lever, lever]
    log_p = np.logaddexp(log_p_of(np.sqrt(q0)), np.log(max(extrapolated.mean(), 1e-300)) - q0 / 2)
    log_error = np.exp(np.log(extrapolated.std() + 1e-300) - q0 / 2 - log_p) / np.sqrt(len(of_toys))
    return PValue(log_value=min(float(log_p), 0.0), log_error=float(log_error), method="Gross-Vitells")
