"""The volumes of whole-number heights, from counts of transitions.

Let X(c) be the volume at or below c. Each proposal that would raise a state by k is the reverse of one that would lower
another by k. So X(c) r(c) = X(c + k) f(c + k), where r and f are the rates of such proposals under a ceiling. Also
X(c − 1)/X(c) is the share of the time with some slack left, which holds across gaps. ln X is the least-squares fit.
"""

import numpy as np

from hepnest.lattice.moves.totals import FALLS, HITS, N_CHANGES, RISES, SLACK
from hepnest.numerics.arrays import Array

_FEWEST = 100  # counts, for their logarithm to be used
_RAREST = 0.1  # stands for a count of 0
_SLACK_WEIGHT = 0.1  # relative to the transitions


def log_volumes(sums: Array, n_updates: Array) -> Array:
    """From the top ceiling, where X = 1, downward. The first axis is the view; its first sets the weights."""
    from scipy.linalg import solveh_banded

    n = sums.shape[1]
    bands, pulls = np.zeros((N_CHANGES + 1, n)), np.zeros((len(sums), n))

    def require(k: int, drops: Array, weights: Array) -> None:
        """ln X(c) − ln X(c − k) = drops"""
        bands[0, :-k] += weights
        bands[0, k:] += weights
        bands[k, :-k] -= weights
        pulls[:, :-k] += weights * drops
        pulls[:, k:] -= weights * drops

    def log_rates(counts: Array) -> Array:
        return np.log(np.maximum(counts, _RAREST) / n_updates)

    information = np.full(n - 1, float(_FEWEST))
    for k in range(1, min(N_CHANGES + 1, n)):
        rises, falls = sums[..., RISES + k - 1], sums[..., FALLS + k - 1]
        up, down = rises[0, k:], falls[0, :-k]
        weights = np.where(np.minimum(up, down) >= _FEWEST, up * down / np.maximum(up + down, 1), 0)
        require(k, log_rates(rises)[:, k:] - log_rates(falls)[:, :-k], weights)
        information += k * np.convolve(weights, np.ones(k))
    # This is 1 if the slack is geometric. It falls to 0 for a height that no state has, where X must stay the same.
    occupancy = sums[0, :, HITS] * (sums[0, :, SLACK] + n_updates[0]) / n_updates[0] ** 2
    weights = _SLACK_WEIGHT * information / np.clip(occupancy[:-1], 1e-3, 1) ** 2
    require(1, -log_rates(n_updates - sums[..., HITS])[:, :-1], weights)
    return np.pad(solveh_banded(bands[: n - 1, 1:], pulls[:, 1:].T, lower=True).T, ((0, 0), (1, 0)))
