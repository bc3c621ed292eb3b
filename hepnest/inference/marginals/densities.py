"""The density that a marginal likelihood of format 1 holds."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.mixture import Mixture


@dataclass(frozen=True)
class FittedDensity:
    """A Gaussian mixture in the unit cube."""

    mixture: Mixture
    limits: Array  # (2, axes): the density is constant beyond them, where no points could shape it
    log_mass: float  # of the mixture, inside the cube
    misfit: float  # the mean square of the error in the log density
    points: Array  # the lightest too, since they audit the tails
    weights: Array

    @property
    def periodic(self) -> tuple[int, ...]:
        return self.mixture.periodic

    def errors(self, cube: Array) -> Array:
        """Of the log density. A mixture knows nothing of tails, where it is off by about a sixth of the fall."""
        falls = np.maximum(self.weights @ self.log_density(self.points) - self.log_density(cube), 0)
        return np.hypot(math.sqrt(self.misfit), falls / 6)

    def replicas(self, cube: Array) -> tuple[Any, Array]:
        return 0.0, self.errors(cube)

    def log_density(self, cube: Array) -> Array:
        return self.mixture.log_density(np.clip(cube, *self.limits)) - self.log_mass
