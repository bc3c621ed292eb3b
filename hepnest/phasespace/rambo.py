"""Invertible RAMBO on 3n − 4 dimensions (Plätzer, arXiv:1308.2922).

Particles split off one at a time. The cube holds the n − 2 masses of what remains, then a pair of angles a split.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hepnest.errors import HepnestError, finite_number, positive_number
from hepnest.numerics.arrays import Array, Floats1, Floats2, Floats3, floats
from hepnest.numerics.elementary import clip, exp, log
from hepnest.numerics.jit import inline, kernel, subroutine
from hepnest.numerics.lorentz import difference, read_leg, square, write_leg
from hepnest.numerics.memory import read_column, write_column
from hepnest.numerics.simd import LANES, Pack, maximum, minimum, splat, sqrt
from hepnest.phasespace.two_body import angles, breakup_momentum, daughter, rest_energy, turn_of, z_axis

MAX_PARTICLES = 30
_ALMOST_ONE = 1 - 1e-9


class Rambo:
    """Outgoing momenta in their rest frame, with weights whose mean is ∫dΦ. Without masses they are constant.

    >>> rambo = Rambo(sqrt_s=100, masses=[0, 0, 5])
    >>> momenta, weights = rambo.map(np.random.default_rng().random((1000, rambo.n_dim)))
    """

    def __init__(self, sqrt_s: float, masses: Sequence[float]) -> None:
        self.sqrt_s = positive_number("sqrt_s", sqrt_s)
        if np.ndim(masses) != 1 or not 2 <= len(masses) <= MAX_PARTICLES:
            raise HepnestError(f"masses must list from 2 to {MAX_PARTICLES} particles, not {masses!r}.")
        self.masses = floats([finite_number("A mass", mass) for mass in masses])
        if self.masses.min() < 0:
            raise HepnestError(f"A mass must not be negative, but one is {self.masses.min():g}.")
        if self.masses.sum() >= sqrt_s:
            raise HepnestError(f"sqrt_s = {sqrt_s:g} GeV is not above the threshold, {self.masses.sum():g} GeV.")
        self.n_dim = 3 * len(masses) - 4

    def map(self, u: ArrayLike) -> tuple[Array, Array]:
        """(n, n_dim) -> (n, particles, 4) and (n,)."""
        cube = floats(u)
        if cube.shape[-1:] != (self.n_dim,) or not 0 <= cube.min(initial=0) <= cube.max(initial=1) <= 1:
            raise HepnestError(f"u must have the shape (n, {self.n_dim}), with values from 0 to 1.")
        rows = cube.reshape(-1, self.n_dim)
        momenta, weights = np.empty((len(rows), len(self.masses), 4)), np.empty(len(rows))
        spread(rows, np.full(len(rows), self.sqrt_s), self.masses, 0, momenta, weights)
        return momenta.reshape(*cube.shape[:-1], len(self.masses), 4), weights.reshape(cube.shape[:-1])

    def inverse(self, momenta: ArrayLike) -> Array:
        """(n, particles, 4) -> (n, n_dim)."""
        points = floats(momenta)
        if points.shape[-2:] != (len(self.masses), 4):
            raise HepnestError(f"momenta must have the shape (n, {len(self.masses)}, 4), not {points.shape}.")
        rows = points.reshape(-1, len(self.masses), 4)
        cube = np.empty((len(rows), self.n_dim))
        unspread(rows, np.full(len(rows), self.sqrt_s), self.masses, 0, cube, np.empty(len(rows)))
        return cube.reshape(*points.shape[:-2], self.n_dim)

    def __repr__(self) -> str:
        return f"Rambo(sqrt_s={self.sqrt_s:g}, masses={self.masses.tolist()})"


@subroutine
def _massless_volume(n: int, energy: Pack) -> Pack:
    volume = splat(1 / (8 * math.pi))
    for k in range(2, n):
        volume *= energy * energy / (16 * math.pi**2 * k * (k - 1))
    return volume


@subroutine
def _kept_share(u: Pack, k: int) -> Pack:
    """Solves u = x^(k−1) (k − (k−1) x) by Halley's method, from a guess that is right at both ends."""
    if k == 2:
        return minimum(u / (1.0 + sqrt(1.0 - u)), _ALMOST_ONE)
    u = maximum(u, 1e-100)
    target = -log(u)
    x = minimum(exp(sqrt(target * (target + 2.0 * (k - 1) / k)) * (-1 / (k - 1))), _ALMOST_ONE)
    for _ in range(3 + (k > 5)):
        power = x
        for _ in range(k - 3):
            power *= x
        excess, room = power * x * (k - (k - 1) * x) - u, x * (1.0 - x)
        slope = k * (k - 1) * power * room * (1.0 - x) - 0.5 * excess * (k - 2 - (k - 1) * x)
        x = minimum(x - excess * room / slope, _ALMOST_ONE)
    return x


@inline
def _mass_factor(kinetic: Pack, kept: Pack, rest_masses: float, own_mass: float, is_last: bool) -> Pack:
    """One split's weight, relative to that of massless particles with the same kinetic energies."""
    if rest_masses + own_mass == 0.0:
        return splat(1.0)
    mass, remainder, released = kinetic + rest_masses + own_mass, kept + rest_masses, maximum(kinetic - kept, 1e-300)
    wide = (mass + remainder - own_mass) * (mass + remainder + own_mass)
    factor = sqrt((1.0 + 2.0 * own_mass / released) * wide) / (kinetic + kept) * (kinetic / mass) * (kinetic / mass)
    return factor if is_last else factor * remainder / kept


@inline
def _sum_from(masses: Array, start: int) -> float:
    total = 0.0
    for leg in range(start, len(masses)):
        total += masses[leg]
    return total


@kernel
def spread(
    cube: Floats2, energies: Floats1, masses: Floats1, first_leg: int, momenta: Floats3, weights: Floats1
) -> None:
    n, zero = len(masses), splat(0.0)
    for row in range(0, len(cube), LANES):
        mass = read_column(energies, row, 0)
        parent, kinetic = (mass, zero, zero, zero), mass - _sum_from(masses, 0)
        weight = _massless_volume(n, kinetic)
        for leg in range(n - 1):
            rest_masses, kept = _sum_from(masses, leg + 1), zero
            if leg < n - 2:
                kept = maximum(kinetic * sqrt(_kept_share(read_column(cube, row, leg), n - 1 - leg)), 1e-60)
            weight *= _mass_factor(kinetic, kept, rest_masses, masses[leg], leg == n - 2)
            size = breakup_momentum(mass, splat(masses[leg]), kept + rest_masses)
            versine, turn = 2.0 * read_column(cube, row, n - 2 + 2 * leg), read_column(cube, row, n - 1 + 2 * leg)
            p = daughter(parent, mass, rest_energy(size, splat(masses[leg] ** 2)), size, z_axis(), versine, turn)
            write_leg(momenta, row, first_leg + leg, p)
            parent, mass, kinetic = difference(parent, p), kept + rest_masses, kept
        write_leg(momenta, row, first_leg + n - 1, parent)
        write_column(weights, row, 0, weight)


@kernel
def unspread(
    momenta: Floats3, energies: Floats1, masses: Floats1, first_leg: int, cube: Floats2, weights: Floats1
) -> None:
    n, zero = len(masses), splat(0.0)
    for row in range(0, len(cube), LANES):
        mass = read_column(energies, row, 0)
        parent, kinetic = (mass, zero, zero, zero), mass - _sum_from(masses, 0)
        weight = _massless_volume(n, kinetic)
        for leg in range(n - 1):
            p = read_leg(momenta, row, first_leg + leg)
            versine, across = angles(p, parent, mass, z_axis())
            write_column(cube, row, n - 2 + 2 * leg, clip(0.5 * versine, 0.0, 1.0))
            write_column(cube, row, n - 1 + 2 * leg, clip(turn_of(across), 0.0, 1.0))
            parent, rest_masses, kept = difference(parent, p), _sum_from(masses, leg + 1), zero
            if leg < n - 2:
                kept = minimum(maximum(sqrt(square(parent)) - rest_masses, 1e-60), kinetic)
                x, k = (kept / kinetic) * (kept / kinetic), n - 1 - leg
                u = k - (k - 1) * x
                for _ in range(k - 1):
                    u *= x
                write_column(cube, row, leg, clip(u, 0.0, 1.0))
            weight *= _mass_factor(kinetic, kept, rest_masses, masses[leg], leg == n - 2)
            mass, kinetic = kept + rest_masses, kept
        write_column(weights, row, 0, weight)
