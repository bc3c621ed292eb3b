"""The Potts and Ising models."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hepnest.errors import HepnestError, whole_number
from hepnest.lattice.model import Model, Thermodynamics
from hepnest.lattice.moves.shorts import WIDTH
from hepnest.lattice.moves.spins import RUN
from hepnest.numerics.arrays import Array

MAX_COLOURS = 256


class Spins(Model):
    lanes = WIDTH
    is_discrete = True

    def __init__(self, shape: int | Iterable[int], q: int, cost_of_broken_bond: int) -> None:
        super().__init__(shape)
        self.q = q
        self.integers = np.array([side for side in self.shape if side > 1], np.int64)
        self._bonds_per_height = 2 if q == 2 else 1  # two colours always break an even number
        self._bond_cost = cost_of_broken_bond
        self.ground_energy = -len(self.shape) * self.volume
        self.energy_step = self._bonds_per_height * cost_of_broken_bond
        # Clusters cost as much as hundreds of sweeps, but the smallest lattices need them to reach every state.
        self.sweeps_per_jump = min(max(self.volume**2 // 32, 32), 2048)
        self.nanoseconds_per_update = 3.0 + self.n_axes + 800 * self.n_axes / self.sweeps_per_jump
        if q > 2 and self.n_axes > 1:
            self.barrier = self.cross_section * math.log(q) / 2

    def _broken_bonds(self, spins: Array) -> Array:
        return sum((spins != np.roll(spins, 1, axis)).sum(self._axes) for axis in self._axes)  # type: ignore[return-value]

    def action(self, configurations: ArrayLike) -> Array:
        return self.ground_energy + self._bond_cost * self._broken_bonds(self._checked(configurations))

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        return rng.integers(self.q, size=(n, self.volume), dtype=np.int16)

    def configurations(self, states: Array, beta: float) -> Array:
        return states.astype(np.int64).reshape(-1, *self.shape)

    def heights(self, states: Array) -> Array:
        return self._broken_bonds(states.reshape(-1, *self.shape)) / self._bonds_per_height

    def least_settling(self, ceiling: float) -> int:
        """Near the ground state, neighbouring heights have quite different excitations, whichever way one comes.

        On a thin lattice the first flat walls are among them, and a slab must hit both of a pair to remove it.
        """
        n_sweeps = 8 * self.q if ceiling < 2 * self.n_axes * math.sqrt(self.volume) else 1
        n_walls = ceiling * self._bonds_per_height / self.cross_section
        if 1 < self.cross_section <= 2 * self.n_axes + 1 and n_walls >= 2:
            sweeps_per_hit = self.q * max(self.shape) ** 2 / (2 * math.ceil(self.volume / RUN))
            n_sweeps += int(4 * sweeps_per_hit * min(1, 25 / n_walls**2))
        return n_sweeps

    def tilt(self, beta: float) -> float:
        return beta * self.energy_step

    def thermodynamics(self, beta: float, of_height: Thermodynamics) -> Thermodynamics:
        log_z = of_height.log_z + self.volume * math.log(self.q) - beta * self.ground_energy
        mean = self.ground_energy + self.energy_step * of_height.mean
        return Thermodynamics(log_z, mean, self.energy_step**2 * of_height.variance)


class Potts(Spins):
    """Z = Σ exp(−βE) over colours 0 to q − 1, with E = −Σ δ(s_i, s_j) over the bonds of a periodic lattice."""

    def __init__(self, shape: int | Iterable[int], q: int = 10) -> None:
        if (q := whole_number("q", q, minimum=2)) > MAX_COLOURS:
            raise HepnestError(f"q can be at most {MAX_COLOURS}, not {q}.")
        super().__init__(shape, q, cost_of_broken_bond=1)

    @property
    def arguments(self) -> dict[str, Any]:
        return {"shape": self.shape, "q": self.q}


class Ising(Spins):
    """Z = Σ exp(−βE) over spins ±1, with E = −Σ s_i s_j over the bonds of a periodic lattice."""

    def __init__(self, shape: int | Iterable[int]) -> None:
        super().__init__(shape, 2, cost_of_broken_bond=2)

    def configurations(self, states: Array, beta: float) -> Array:
        return 2 * super().configurations(states, beta) - 1
