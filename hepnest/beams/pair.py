"""Two beams, or one decaying particle: what momentum fractions collide, and how the laboratory sees them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hepnest.beams.radiation import Radiation
from hepnest.numerics.arrays import Array, Floats1, Floats2, Floats3
from hepnest.numerics.elementary import clip, exp, log
from hepnest.numerics.jit import kernel
from hepnest.numerics.lorentz import read_leg, write_leg
from hepnest.numerics.memory import read_column, write_column
from hepnest.numerics.simd import LANES, absolute, minimum, sqrt, where

HADRONS = {"p": 2212, "p~": -2212}
_LEAST_TAU = 1e-300


class Partons(NamedTuple):
    """By beam. `density` is per d(x₁x₂) d(split), and needs only a factor x f(x) from each hadron."""

    x: Array
    is_turned: Array  # whether the first incoming leg comes from the second beam
    density: Array

    def take(self, rows: Array) -> Partons:
        return Partons(*(column.take(rows, axis=0) for column in self))


@dataclass(frozen=True)
class Beams:
    pdg: tuple[int, ...]
    energies: tuple[float, ...]
    masses: tuple[float, ...]
    sqrt_s: float
    radiation: Radiation | None = None

    @property
    def hadrons(self) -> list[int]:
        return [beam for beam, pdg in enumerate(self.pdg) if pdg in HADRONS.values()]

    @property
    def vary(self) -> bool:
        """Whether the energy of the hard collision does."""
        return bool(self.hadrons or self.radiation)

    def partons(self, points: Array, split: int, orientation: int) -> Partons:
        """From points in the partons' rest frame, whose last row has uniform numbers in those two columns.

        Between two hadrons, half of the events are turned around, so that one map serves both beam orders.
        """
        n, hadrons = len(points), self.hadrons
        if len(hadrons) == 2:
            partons, last = Partons(np.empty((n, 2)), np.empty(n), np.empty(n)), 4 * (points.shape[1] - 1)
            _between_hadrons(points, last + split, last + orientation, self.sqrt_s, *partons)
            return partons
        x, is_turned = np.ones((n, 2)), np.zeros(n)
        if not self.vary:
            return Partons(x, is_turned, np.ones(n))
        tau = np.clip(np.square(points[:, 0, 0] * (2 / self.sqrt_s)), _LEAST_TAU, 1.0)
        if self.radiation and not hadrons:
            x, density = self.radiation(-np.log(tau), points[:, -1, split])
            return Partons(x, is_turned, density)
        x[:, hadrons[0]] = tau
        return Partons(x, is_turned, 1 / tau)

    def laboratory(self, points: Array, n_legs: int, partons: Partons) -> Array:
        """The first legs of each point, from the partons' rest frame to the laboratory."""
        drift = 1.0
        if len(self.pdg) == 2 and self.energies[0] != self.energies[1]:
            first, second = (math.sqrt(e * e - m * m) for e, m in zip(self.energies, self.masses, strict=True))
            drift = ((sum(self.energies) + abs(first - second)) / self.sqrt_s) ** math.copysign(1, first - second)
        if drift == 1 and not self.vary:
            return points[:, :n_legs].copy()
        momenta = np.empty((len(points), n_legs, 4))
        _turn_and_boost(points, partons.is_turned, partons.x, drift, momenta)
        return momenta


@kernel
def _between_hadrons(
    points: Floats3, split: int, orientation: int, sqrt_s: float, x: Floats2, is_turned: Floats1, density: Floats1
) -> None:
    for row in range(0, len(points), LANES):
        share = read_column(points, row, 0) * (2 / sqrt_s)
        tau, turned = clip(share * share, _LEAST_TAU, 1.0), where(read_column(points, row, orientation) < 0.5, 1.0, 0.0)
        v = -log(tau)
        first = exp(-v * absolute(turned - read_column(points, row, split)))
        write_column(x, row, 0, first)
        write_column(x, row, 1, minimum(tau / first, 1.0))
        write_column(is_turned, row, 0, turned)
        write_column(density, row, 0, 2.0 * v / tau)


@kernel
def _turn_and_boost(points: Floats3, is_turned: Floats1, x: Floats2, drift: float, momenta: Floats3) -> None:
    for row in range(0, len(points), LANES):
        forward = 0.5 * drift * sqrt(read_column(x, row, 0) / read_column(x, row, 1))
        turned = read_column(is_turned, row, 0) > 0.0
        backward, sign = 0.25 / forward, where(turned, -1.0, 1.0)
        for leg in range(momenta.shape[1]):
            e, px, py, pz = read_leg(points, row, leg)
            if leg >= 2:  # partons that can be turned are massless, so turning and swapping them changes nothing
                py, pz = sign * py, sign * pz
            plus, minus = forward * (e + pz), backward * (e - pz)
            write_leg(momenta, row, leg, (plus + minus, px, py, plus - minus))
