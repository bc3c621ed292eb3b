"""Tilts toward every signal of a search."""

from dataclasses import replace

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.significance.search import Search
from hepnest.significance.tilts import Directions, Tilts

_CHUNK = 1_000_000  # numbers in an intermediate array


def directions_of(search: Search, entries: Array) -> Directions:
    """`entries` take the place of the signals' shares."""
    from scipy import sparse

    shares, null, background = search.hypotheses.shares, search.null, search.background
    signals = sparse.csr_array((entries, shares.indices, shares.indptr), (shares.shape[0], null.n_dim))
    return Directions.of(null, signals, background.slopes if background.is_fitted else None)


def toward_signals(search: Search, sigmas: float, kept: Array) -> Tilts:
    """At low counts a tilt is not proportional to the signal, so each is made for the yield that matters.

    `kept` is about the share of each signal's significance that a refit leaves.
    """
    shares, n = search.hypotheses.shares, len(kept)
    rows, means = np.repeat(np.arange(n), np.diff(shares.indptr)), search.null.means[shares.indices]
    yields = np.ones(n)
    for _ in range(12):
        signal = yields[rows] * shares.data
        asimov = 2 * np.bincount(rows, (means + signal) * np.log1p(signal / means) - signal, n)
        yields *= np.clip(sigmas**2 / (asimov * kept**2 + 1e-300), 1e-3, 1e3) ** 0.6
    directions = directions_of(search, np.log1p(yields[rows] * shares.data / means))[np.flatnonzero(asimov)]
    if search.background.is_fitted:
        size = max(_CHUNK // search.null.n_dim, 1)
        parts = [_balanced(search, directions[first : first + size]) for first in range(0, len(directions.kept), size)]
        directions = replace(directions, absorbed=np.concatenate(parts))
    return Tilts.of(search.null, directions, np.full(len(directions.kept), sigmas))


def _balanced(search: Search, directions: Directions) -> Array:
    """What must be absorbed for the fit to the tilted means to stay put. First order fails for a tall peak."""
    null, tangents, absorbed = search.null, directions.tangents, directions.absorbed.copy()
    for _ in range(20):
        tilts = replace(directions, absorbed=absorbed).dense()
        variances = np.where(null.is_count, null.means * np.exp(tilts.clip(max=100)), 1)
        pulls = np.where(null.is_count, variances - null.means, tilts) @ tangents.T
        sizes = np.vecdot(pulls, pulls)
        if sizes.max() < 0.01:
            break
        absorbed += pulls * (sizes / (np.vecdot((pulls @ tangents) ** 2, variances) + 1e-300))[:, None]
    return absorbed
