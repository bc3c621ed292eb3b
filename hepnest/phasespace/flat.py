"""RAMBO as a density over points, with a learned density on its cube."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hepnest.numerics.arrays import Array, Floats1, Floats3, floats
from hepnest.numerics.jit import kernel
from hepnest.numerics.memory import read_column
from hepnest.numerics.simd import LANES
from hepnest.phasespace.collision import IS_PHYSICAL, Collision, write_beams
from hepnest.phasespace.rambo import spread, unspread
from hepnest.sampling.chart import is_inside
from hepnest.sampling.density import CubeDensity
from hepnest.sampling.grids import Grids
from hepnest.sampling.mixture import Mixture

# If the energy varies, RAMBO's axes are followed by this one (unless a single particle fixes it) and by the extras.
ENERGY_AXIS = -4


@dataclass(frozen=True)
class FlatDensity:
    collision: Collision
    cube: CubeDensity | Mixture

    @classmethod
    def of(cls, collision: Collision) -> FlatDensity:
        n_dim = 3 * collision.outgoing.bit_count() - 4 + 4 * collision.varies
        return cls(collision, CubeDensity(Grids.uniform(n_dim)))

    def curved(self) -> FlatDensity:
        """With a mixture, which follows ridges and separate peaks that a grid on each axis cannot."""
        return replace(self, cube=Mixture(self.cube.n_axes))

    @property
    def n_dim(self) -> int:
        return self.cube.n_dim

    @property
    def selectors(self) -> tuple[int, ...]:
        return self.cube.selectors

    @property
    def cost(self) -> float:
        return 3 * self.cube.cost

    def draw(self, cube: Array) -> Array:
        collision, x = self.collision, self.cube.draw(cube)
        inside = is_inside(x)
        x[~inside] = 0.5
        points, energies = collision.new_points(len(x)), np.full(len(x), collision.sqrt_s)
        extras = points[:, -1]
        extras[:] = 0
        if collision.varies:
            low, span, softening = self._energy_range
            energies = np.sqrt(low + softening * np.expm1(span * x[:, ENERGY_AXIS] if span else np.zeros(len(x))))
            extras[:, :IS_PHYSICAL] = x[:, ENERGY_AXIS + 1 :]
        _write_beams(points, floats(collision.masses), collision.n_incoming, energies)
        weights = np.ones(len(x))
        spread(x, energies, self._masses, collision.n_incoming, points, weights)
        extras[:, IS_PHYSICAL] = (weights > 0) & np.isfinite(points[:, -2, 0]) & inside
        return points

    def evaluate(self, points: Array) -> Array:
        x, volumes = self._inverse(points)
        return self.cube.evaluate(x) / volumes

    def fit(self, points: Array, weights: Array) -> FlatDensity:
        return replace(self, cube=self.cube.fit(np.nan_to_num(self._inverse(points)[0], nan=0.5), weights))

    def state(self) -> dict[str, Array]:
        return self.cube.state()

    def restored(self, state: Mapping[str, Array]) -> FlatDensity:
        return replace(self, cube=self.cube.restored(state))

    @property
    def _masses(self) -> Array:
        return floats(self.collision.masses[self.collision.n_incoming :])

    @property
    def _energy_range(self) -> tuple[float, float, float]:
        """ŝ − low + softening is uniform in its logarithm, over this span."""
        collision = self.collision
        if len(self._masses) == 1:
            return self._masses[0] ** 2, 0.0, 0.0
        low, high = collision.lowest_mass(collision.outgoing) ** 2, collision.highest_mass(collision.outgoing) ** 2
        softening = max(low, 1e-8 * high)
        return low, math.log1p((high - low) / softening), softening

    def _inverse(self, points: Array) -> tuple[Array, Array]:
        collision, extras = self.collision, points[:, -1]
        x, volumes = np.full((len(points), self.cube.n_axes), 0.5), np.empty(len(points))
        energies = points[:, : collision.n_incoming, 0].sum(axis=1)
        unspread(points, energies, self._masses, collision.n_incoming, x, volumes)
        if collision.varies:
            low, span, softening = self._energy_range
            if span:
                x[:, ENERGY_AXIS] = np.log1p(np.maximum(energies**2 - low, 0) / softening) / span
                volumes *= span * (energies**2 - low + softening)
            else:
                volumes[:] = 2 * math.pi  # dΦ₁ = 2π δ(ŝ − m²)
            x[:, ENERGY_AXIS + 1 :] = extras[:, :IS_PHYSICAL]
            volumes /= collision.sqrt_s**2
        return x, volumes


@kernel
def _write_beams(points: Floats3, masses: Floats1, n_incoming: int, energies: Floats1) -> None:
    for row in range(0, len(points), LANES):
        write_beams(points, row, masses, n_incoming, read_column(energies, row, 0))
