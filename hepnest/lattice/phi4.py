"""φ⁴ theory, whose Lebesgue measure is no prior.

With φ = β^(−1/4) ψ, the weight splits into exp(−λ Σψ⁴), which is a prior, and exp(−√β Q) for the quadratic part Q of
the action. So one run in Q reaches every β, however small. If λ = 0, the mass term is the prior, φ = ψ/√β, and the
tilt is always 1.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hepnest.errors import HepnestError, finite_number
from hepnest.lattice.model import Model, Thermodynamics
from hepnest.lattice.moves.walk import SCALARS
from hepnest.numerics.arrays import Array

_DEEPEST_WELL = 1e4  # of β S at one site; the run passes through as many e-folds of the prior for each


class Phi4(Model):
    """Z = ∫ Π dφ exp(−βS), with S = Σ ½ (φ(x + μ) − φ(x))² + Σ (½ m2 φ² + lam φ⁴), on a periodic lattice."""

    kind = SCALARS

    def __init__(self, shape: int | Iterable[int], m2: float = 1.0, lam: float = 1.0) -> None:
        super().__init__(shape)
        self.m2, self.lam = finite_number("m2", m2), finite_number("lam", lam)
        if self.lam < 0 or (self.lam == 0 and self.m2 <= 0):
            raise HepnestError(f"Z is infinite for m2 = {m2:g} and lam = {lam:g}. Take lam > 0, or lam = 0 and m2 > 0.")
        # The prior of a site is exp(−|ψ/width|^power).
        self._power = 4 if self.lam else 2
        self._width: float = (self.lam or self.m2 / 2) ** (-1 / self._power)
        self._mass_in_height = self.m2 if self.lam else 0.0
        self.numbers = np.array([(self.m2 - self._mass_in_height) / 2, self.lam, self._mass_in_height / 2])
        self.first_step = self._width
        self.largest_beta = min(16 * _DEEPEST_WELL * self.lam / self.m2 / self.m2, 1e100) if self.m2 < 0 else 1e100
        self.nanoseconds_per_update = 18.0 + self.n_axes

    @property
    def arguments(self) -> dict[str, Any]:
        return {"shape": self.shape, "m2": self.m2, "lam": self.lam}

    def _quadratic(self, phi: Array, m2: float) -> Array:
        return (sum((np.roll(phi, 1, axis) - phi) ** 2 for axis in self._axes) + m2 * phi**2).sum(self._axes) / 2

    def action(self, configurations: ArrayLike) -> Array:
        phi = self._checked(configurations)
        return self._quadratic(phi, self.m2) + self.lam * (phi**4).sum(self._axes)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        size = n, self.volume
        return self._width * rng.uniform(-1, 1, size) * rng.gamma(1 + 1 / self._power, size=size) ** (1 / self._power)

    def configurations(self, states: Array, beta: float) -> Array:
        return self.field_scale(beta) * states.reshape(-1, *self.shape)

    def heights(self, states: Array) -> Array:
        return self._quadratic(states.reshape(-1, *self.shape), self._mass_in_height)

    def tilt(self, beta: float) -> float:
        if beta == 0:
            raise HepnestError("For φ⁴, Z is infinite at beta = 0. Any beta above 0 will do.")
        return math.sqrt(beta) if self.lam else 1.0

    def field_scale(self, beta: float) -> float:
        return beta ** (-1 / self._power)

    def thermodynamics(self, beta: float, of_height: Thermodynamics) -> Thermodynamics:
        site_integral = 2 * self._width * self.field_scale(beta) * math.gamma(1 + 1 / self._power)
        # With the first and second derivatives of the tilt by β.
        slope, bend = (beta**-0.5 / 2, -(beta**-1.5) / 4) if self.lam else (0.0, 0.0)
        return Thermodynamics(
            of_height.log_z + self.volume * math.log(site_integral),
            self.volume / (self._power * beta) + slope * of_height.mean,
            self.volume / (self._power * beta**2) + slope**2 * of_height.variance - bend * of_height.mean,
        )
