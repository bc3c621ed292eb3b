"""Reflective Hamiltonian slices: straight flights that bounce off the threshold (Neal, physics/0009028, section 7)."""

from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.chart import is_inside
from hepnest.sampling.moves.shape import Tuning, pool_axes
from hepnest.sampling.moves.slices import SliceMove
from hepnest.sampling.nested import Points
from hepnest.sampling.user_functions import Batched

_FLIGHTS = 8
_FLIGHT_LENGTH = 2.0  # in standard deviations along each axis
_MOST_LEAPS = 100  # in a flight
_SHARE_INSIDE = 0.75  # of the leaps


@dataclass(frozen=True)
class ReflectiveSlices:
    """A leap that lands outside turns there, and a flight that ends outside is undone. So a wrong gradient is safe."""

    log_likelihood: Batched
    gradient: Batched
    tuning: Tuning
    n_steps: int | None = None  # flights

    def calls_per_point(self, n_dim: int) -> float:
        return (self.n_steps or _FLIGHTS) * self._n_leaps(n_dim) * (2 - _SHARE_INSIDE)

    def __call__(
        self, starts: Points, thresholds: Array, pool: Array, origins: Array, rng: np.random.Generator
    ) -> tuple[Points, int]:
        states, log_l, n_calls = starts.states.copy(), starts.log_l.copy(), 0
        axes = pool_axes(pool, origins)
        for _ in range(self.n_steps or _FLIGHTS):
            ends, calls = self._flight(states, thresholds, axes, rng)
            rows = ends.log_l > thresholds
            states[rows], log_l[rows], n_calls = ends.states[rows], ends.log_l[rows], n_calls + calls
        # Plain slices move the chains whose every flight was undone, and cross between modes.
        ends, calls = SliceMove(self.log_likelihood, 3)(Points(states, log_l), thresholds, pool, origins, rng)
        return ends, n_calls + calls

    def _leap(self, n_dim: int) -> float:
        return self.tuning.get("leap", 1 / n_dim)

    def _n_leaps(self, n_dim: int) -> int:
        return int(np.clip(_FLIGHT_LENGTH / self._leap(n_dim), 3, _MOST_LEAPS))

    def _flight(self, states: Array, thresholds: Array, axes: Array, rng: np.random.Generator) -> tuple[Points, int]:
        n, n_dim = states.shape
        leap, n_leaps, metric = self._leap(n_dim), self._n_leaps(n_dim), axes.T @ axes
        velocities = leap * rng.uniform(0.5, 1.5, (n, 1)) * (rng.standard_normal((n, n_dim)) @ axes)
        states, n_calls, n_inside = states.copy(), 0, 0
        for _ in range(n_leaps):
            states += velocities
            in_cube, log_l = is_inside(states), np.full(n, -np.inf)
            log_l[in_cube] = self.log_likelihood(states[in_cube])
            out = np.flatnonzero(log_l <= thresholds)
            normals = (states[out] <= 0) - (states[out] >= 1).astype(float)
            if (sloped := log_l[out] > -np.inf).any():
                normals[sloped] = self.gradient(states[out[sloped]])
            velocities[out] = _reflected(velocities[out], normals, metric)
            n_calls, n_inside = n_calls + int(in_cube.sum() + sloped.sum()), n_inside + n - len(out)
        self.tuning["leap"] = min(leap * float(np.exp(2 * (n_inside / (n * n_leaps) - _SHARE_INSIDE))), 1.0)
        return Points(states, log_l), n_calls


def _reflected(velocities: Array, normals: Array, metric: Array) -> Array:
    """Where there is no normal, as in a veto or on a plateau, straight back."""
    with np.errstate(all="ignore"):
        kicks = normals @ metric
        turned = velocities - 2 * kicks * (np.sum(velocities * normals, 1) / np.sum(kicks * normals, 1))[:, None]
    return np.where(np.isfinite(turned).all(axis=1, keepdims=True), turned, -velocities)
