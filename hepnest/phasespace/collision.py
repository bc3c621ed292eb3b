"""What a phase space needs to know, and the layout of its points.

A point is a (legs + 1, 4) array: momenta in the partonic rest frame, incoming first, and a row of extras.
Densities are with respect to dΦ, with its (2π)^(4−3n), times d(x₁x₂) if the energy varies.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.bits import as_bits, members
from hepnest.numerics.jit import subroutine
from hepnest.numerics.lorentz import write_leg
from hepnest.numerics.simd import Pack, splat, sqrt

# The extras: three numbers from 0 to 1, which split x₁x₂ between the beams, choose the flavours, and choose which
# beam gives which parton; then 1 or 0 for whether the point is physical.
SPLIT, FLAVOUR, ORIENTATION, IS_PHYSICAL = range(4)


@dataclass(frozen=True)
class Collision:
    """The limits are those that cuts imply, by set of legs. Maps need not cover what lies beyond them."""

    masses: tuple[float, ...]
    n_incoming: int
    sqrt_s: float
    varies: bool = False  # whether the energy does, up to sqrt_s
    radiates: bool = False  # whether it peaks at sqrt_s
    mass_limits: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    pt_limits: Mapping[int, float] = field(default_factory=dict)

    @property
    def outgoing(self) -> int:
        return as_bits(range(self.n_incoming, len(self.masses)))

    def new_points(self, n: int) -> Array:
        return np.empty((n, len(self.masses) + 1, 4))

    def rest_mass(self, legs: int) -> float:
        return sum(self.masses[leg] for leg in members(legs))

    def lowest_mass(self, legs: int) -> float:
        limits = [(part, low) for part, (low, _) in self.mass_limits.items() if part & legs == part]
        lowest = max([self.rest_mass(legs), *(low + self.rest_mass(legs ^ part) for part, low in limits)])
        if legs.bit_count() > 2:
            pairs = sum(self.lowest_mass(as_bits(pair)) ** 2 for pair in itertools.combinations(members(legs), 2))
            singles = (legs.bit_count() - 2) * sum(self.masses[leg] ** 2 for leg in members(legs))
            lowest = max(lowest, math.sqrt(pairs - singles))
        if legs == self.outgoing:
            lowest = max(lowest, self.transverse_limits(legs)[1])
        return lowest

    def transverse_limits(self, legs: int) -> tuple[float, float]:
        """The least pT of a cluster, and the least transverse mass that limits on its parts imply, if there are any."""
        pts = {leg: self.pt_limits.get(1 << leg, 0.0) for leg in members(legs)}
        has_parts = len(pts) > 1 and any(pts.values())
        return self.pt_limits.get(legs, 0.0), has_parts * sum(math.hypot(self.masses[k], pt) for k, pt in pts.items())

    def highest_mass(self, legs: int) -> float:
        others = self.outgoing ^ legs
        limits = [(whole, high) for whole, (_, high) in self.mass_limits.items() if whole & legs == legs]
        room = self.sqrt_s - self.lowest_mass(others)
        return min([room, *(high - self.rest_mass(whole ^ legs) for whole, high in limits)])

    @property
    def is_open(self) -> bool:
        """False if the limits leave no room."""
        sets = {self.outgoing, *self.mass_limits}
        if not self.varies and self.highest_mass(self.outgoing) < self.sqrt_s:
            return False
        if self.outgoing.bit_count() == 1:
            return self.masses[-1] < self.sqrt_s
        return all(self.lowest_mass(legs) < self.highest_mass(legs) for legs in sets)


@subroutine
def write_beams(points: Array, row: int, masses: Array, n_incoming: int, energy: Pack) -> None:
    zero = splat(0.0)
    if n_incoming == 1:
        write_leg(points, row, 0, (energy, zero, zero, zero))
    else:
        first = 0.5 * (energy + (masses[0] ** 2 - masses[1] ** 2) / energy)
        pz = sqrt((first - masses[0]) * (first + masses[0])) if masses[0] else first
        write_leg(points, row, 0, (first, zero, zero, pz))
        write_leg(points, row, 1, (energy - first, zero, zero, -pz))
