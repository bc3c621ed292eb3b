"""Fits of a likelihood that may have an optimum on each side of 0 in some parameters.

A fit from the other side of each would cost as many fits as there are such parameters. So the deviance there is
forecast first, with the other parameters following linearly, and only the promising sides are fitted.
"""

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.significance.fit_kernels.score import FLOOR
from hepnest.significance.fitting import Fit, Model, try_fit

_DISTANCES = np.array([[0.4, 1.2], [0.7, np.inf]])  # the ranges in which the mirror image of a parameter is forecast
_PROMISING = 0.8  # a rise of the deviance, or for a short move that share of what a unit-normal constraint gives
_GAIN, _SCATTER = 1e-5, 1.2
_CHUNK = 2**18  # numbers in an intermediate array


def fit_both_sides(
    model: Model, data: Array, start: Array, fixed: tuple[int, ...], columns: tuple[int, ...], thorough: bool = False
) -> Fit:
    """If `thorough`, the other side of every column is fitted, whatever the forecast."""
    best = try_fit(model, data, start, fixed)
    size = max(1, _CHUNK // (data.shape[1] * (len(_DISTANCES) * len(columns) + start.shape[-1])))
    left = np.flatnonzero(np.isfinite(best.deviance) & bool(columns))
    while len(left):
        parts = [left[first : first + size] for first in range(0, len(left), size)]
        found = [
            _rivals(model, data, best, part, fixed, np.array(columns), np.inf if thorough else _PROMISING)
            for part in parts
        ]
        rows, starts = map(np.concatenate, zip(*found, strict=True))
        rivals = try_fit(model, data[rows], starts, fixed)
        order = np.argsort(rivals.deviance, kind="stable")
        order = order[rivals.deviance[order] < best.deviance[rows[order]] - _GAIN]
        left, first_of_row = np.unique(rows[order], return_index=True)
        best.put(left, rivals.of_rows(order[first_of_row]))
    return best


def fit_scattered(
    model: Model, data: Array, starts: Array, fixed: tuple[int, ...], columns: tuple[int, ...], n: int,
    rng: np.random.Generator,
) -> Fit:  # fmt: skip
    """For each row, the best of n fits from its start with these columns drawn at random."""
    starts = np.repeat(starts, n, axis=0)
    starts[:, columns] = rng.normal(0, _SCATTER, (len(starts), len(columns)))
    found = try_fit(model, np.repeat(data, n, axis=0), starts, fixed)
    return found.of_rows(found.deviance.reshape(-1, n).argmin(axis=1) + n * np.arange(len(data)))


def _rivals(
    model: Model, data: Array, best: Fit, rows: Array, fixed: tuple[int, ...], columns: Array, limit: float
) -> tuple[Array, Array]:
    """The promising starts for these rows, and the row of each."""
    parameters, data = best.parameters[rows], data[rows]
    tried = np.repeat(columns, len(_DISTANCES))
    each, (low, high) = np.arange(len(tried)), model.bounds.T
    trials = np.repeat(parameters[:, None], len(tried), axis=1)
    distances = np.clip(np.abs(parameters[:, columns, None]), *_DISTANCES).reshape(len(rows), -1)
    sides = np.copysign(distances, -parameters[:, tried])
    trials[:, each, tried] = sides.clip(low[tried], high[tried])
    means, slopes = model.slopes(parameters)
    changes = model.means(trials.reshape(-1, len(low))).reshape(len(rows), len(tried), -1) - means[:, None]
    is_possible = (changes + means[:, None] >= 0)[..., : model.n_counts].all(axis=2)

    # In units of the data's deviations, the deviance is about a sum of squares.
    scales = np.where(np.arange(data.shape[1]) < model.n_counts, 1 / np.sqrt(abs(means) + FLOOR), 1)[:, None]
    is_free = (low < parameters) & (parameters < high) & ~np.isin(np.arange(len(low)), fixed)
    slopes, changes, pulls = slopes * is_free[..., None] * scales, changes * scales, (means - data)[:, None] * scales
    covariance = np.linalg.inv(slopes @ slopes.mT * (1 + 1e-9 * np.eye(len(low))) + 1e-30 * np.eye(len(low)))
    gradients = changes @ slopes.mT
    steps = gradients @ covariance
    # The tried parameter stays put, so its share of the gain is taken back.
    gains = (gradients * steps).sum(axis=2) - steps[:, each, tried] ** 2 / covariance[:, tried, tried]
    rises = (changes * (changes + 2 * pulls)).sum(axis=2) - gains
    scores = rises / np.clip((trials[:, each, tried] - parameters[:, tried]) ** 2, 1e-12, 1)
    scores = np.where(is_possible, scores, np.inf).reshape(len(rows), len(columns), -1)
    row, column = np.nonzero(scores.min(axis=2) < limit)
    return rows[row], trials[row, column * len(_DISTANCES) + scores[row, column].argmin(axis=1)]
