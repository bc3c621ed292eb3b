"""A move along the thin shell of points whose data are close to those observed, where slice steps hardly get anywhere.

Where the prior is a unit normal, a point is split into m coordinates across the shell, one a datum, and the rest.
A step draws the data anew within the tolerance, moves the rest, and solves for the m. Metropolis's rule with the
Jacobian makes that exact, provided that the same solver finds the way back.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import check_cancelled
from hepnest.sampling.moves.shape import bystanders
from hepnest.sampling.nested import Move, Points
from hepnest.sampling.user_functions import Batched

_WORTH_TRYING = 40  # calls a point of the other move
_N_GUIDES = 16
_DIFFERENCE = 1e-4
_PRECISION = 1e-3  # of a solution, over the tolerance
_REACH = 7.0  # standard deviations
_MOST_ITERATIONS, _MOST_STEPS = 10, 60
_MEMORY, _STAYING = 0.15, 0.03  # a chain's correlation with its start, and the share that may not move at all
_ACCEPTANCE, _HOPELESS = 0.4, 0.05


class _Chains(NamedTuple):
    normals: Array
    gaps: Array
    slopes: Array  # (chains, data, directions across)

    def at(self, rows: Array) -> _Chains:
        return _Chains(*(part[rows] for part in self))


@dataclass
class Gliding:
    """`gaps` maps the cube to data less those observed. `other` serves while it is cheap, and where gliding fails."""

    gaps: Batched
    other: Move
    _stride: float = 1.0
    _rest: float = math.inf  # rounds until the next try
    _n_failures: int = 0

    def __call__(
        self, starts: Points, thresholds: Array, pool: Array, origins: Array, rng: np.random.Generator
    ) -> tuple[Points, int]:
        self._rest -= 1
        if self._rest < 0:
            with np.errstate(all="ignore"):
                starts, has_mixed = self._glided(starts, -thresholds[0], bystanders(pool, origins), rng)
            self._n_failures = 0 if has_mixed else self._n_failures + 1
            if has_mixed:
                return starts, 0  # `gaps` counts its own calls
            self._rest, self._stride = 2**self._n_failures, 1.0
        ends, n_calls = self.other(starts, thresholds, pool, origins, rng)
        if self._rest == math.inf and n_calls > _WORTH_TRYING * len(thresholds):
            self._rest = 0
        return ends, n_calls

    def _glided(self, starts: Points, radius: float, guides: Array, rng: np.random.Generator) -> tuple[Points, bool]:
        from scipy.special import ndtr, ndtri

        guides, normals = ndtri(guides[-_N_GUIDES:]), ndtri(starts.states)
        slopes = np.nan_to_num(self._slopes(guides, self._at(guides), np.eye(guides.shape[1])), posinf=0, neginf=0)
        directions = (slopes / (np.linalg.norm(slopes, axis=2, keepdims=True) + 1e-300)).reshape(-1, guides.shape[1])
        across = np.linalg.svd(directions, full_matrices=False)[2][: slopes.shape[1]]
        chains = _Chains(normals, gaps := self._at(normals), self._slopes(normals, gaps, across))
        has_moved, memory = np.zeros(len(normals), bool), 1.0
        for step in range(_MOST_STEPS):
            check_cancelled()
            has_moved[rows := self._step(chains, across, radius, rng)] = True
            acceptance = len(rows) / len(normals)
            memory *= 1 - acceptance * (1 - math.sqrt(1 - self._stride**2))
            self._stride = min(self._stride * math.exp(1.5 * (acceptance - _ACCEPTANCE)), 1.0)
            has_mixed = bool(memory < _MEMORY and has_moved.mean() > 1 - _STAYING)
            if has_mixed or (step > 1 and acceptance < _HOPELESS) or self._stride < 0.1:
                break
        states = np.where(has_moved[:, None], ndtr(chains.normals), starts.states)
        return Points(states, np.where(has_moved, -np.linalg.norm(chains.gaps, axis=1), starts.log_l)), has_mixed

    def _step(self, chains: _Chains, across: Array, radius: float, rng: np.random.Generator) -> Array:
        """Changes the chains, and returns the rows that moved."""
        n, n_data = chains.gaps.shape
        wanted = rng.standard_normal((n, n_data))
        wanted *= radius * rng.random((n, 1)) ** (1 / n_data) / np.linalg.norm(wanted, axis=1, keepdims=True)
        shifts = (math.sqrt(1 - self._stride**2) - 1) * chains.normals
        shifts += self._stride * rng.standard_normal(shifts.shape)
        shifts -= shifts @ across.T @ across
        normals, gaps = self._solved(chains.normals + shifts, chains.slopes, wanted, across, radius)
        rows = np.flatnonzero(np.linalg.norm(gaps, axis=1) < radius)
        old, new = chains.at(rows), _Chains(normals[rows], gaps[rows], self._slopes(normals[rows], gaps[rows], across))
        is_taken = np.log(rng.random(len(rows))) < _log_density(new, across) - _log_density(old, across)
        rows, old, new = rows[is_taken], old.at(is_taken), new.at(is_taken)
        back, gaps = self._solved(new.normals - shifts[rows], new.slopes, old.gaps, across, radius)
        misses = np.linalg.norm(old.slopes @ ((back - old.normals) @ across.T)[..., None], axis=(1, 2))
        is_taken = np.isfinite(gaps).all(axis=1) & (misses < 10 * _PRECISION * radius)
        for part, moved in zip(chains, new.at(is_taken), strict=True):
            part[rows[is_taken]] = moved
        return rows[is_taken]

    def _solved(
        self, normals: Array, slopes: Array, wanted: Array, across: Array, radius: float
    ) -> tuple[Array, Array]:
        """By Broyden's method. The gaps are NaN where it fails."""
        found, gaps, slopes = np.full(wanted.shape, np.nan), self._at(normals), slopes.copy()
        rows = np.arange(len(normals))
        for _ in range(_MOST_ITERATIONS):
            is_open = np.isfinite(gaps).all(axis=1) & np.isfinite(np.linalg.slogdet(slopes)[1])
            rows, gaps, slopes = rows[is_open], gaps[is_open], slopes[is_open]
            steps = np.linalg.solve(slopes, (wanted[rows] - gaps)[..., None])
            normals[rows] += steps[..., 0] @ across
            gaps = self._at(normals[rows])
            slopes += (gaps - wanted[rows])[..., None] @ steps.mT / (steps.mT @ steps)
            is_done = np.linalg.norm(gaps - wanted[rows], axis=1) < _PRECISION * radius
            found[rows[is_done]], gaps[is_done] = gaps[is_done], np.nan
        return normals, found

    def _slopes(self, normals: Array, gaps: Array, directions: Array) -> Array:
        moved = self._at((normals[:, None] + _DIFFERENCE * directions).reshape(-1, normals.shape[1]))
        return (moved.reshape(len(normals), len(directions), gaps.shape[1]) - gaps[:, None]).mT / _DIFFERENCE

    def _at(self, normals: Array) -> Array:
        from scipy.special import ndtr

        gaps = self.gaps(ndtr(normals[is_inside := np.all(np.abs(normals) < _REACH, axis=1)]))
        found = np.full((len(normals), gaps.shape[1]), np.nan)
        found[is_inside] = gaps
        return found


def _log_density(chains: _Chains, across: Array) -> Array:
    """Of the data, given the coordinates along the shell."""
    return -np.sum((chains.normals @ across.T) ** 2, axis=1) / 2 - np.linalg.slogdet(chains.slopes)[1]
