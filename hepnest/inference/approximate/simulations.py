"""A user's simulator as a "log L": minus the distance of its data from those observed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.inputs import numbers


@dataclass(frozen=True)
class Closeness:
    """A function of a point's parameters and then its noise, or of rows of those."""

    simulator: Callable[[Array, Any], Any]
    n_parameters: int
    observed: Array
    distance: Callable[[Array, Array], Any] | None
    vectorized: bool

    def __call__(self, points: Array) -> Any:
        return self.of(*np.split(points, [self.n_parameters], axis=-1))

    def of(self, parameters: Array, noise: Any) -> Any:
        if self.distance:
            distances = np.asarray(self.distance(self.simulator(parameters, noise), self.observed), float)
        else:
            distances = np.linalg.norm(self._gaps(parameters, noise), axis=-1)
        if not np.all(distances >= 0):
            raise HepnestError("a distance is NaN or negative; give inf for a simulation that failed")
        return -distances

    def gaps(self, points: Array) -> Array:
        """The data less those observed."""
        return self._gaps(*np.split(points, [self.n_parameters], axis=-1))

    def _gaps(self, parameters: Array, noise: Any) -> Array:
        data, rows = (
            numbers("The simulated data", self.simulator(parameters, noise), booleans=True),
            parameters.shape[:-1],
        )
        if data.size != self.observed.size * np.prod(rows) or data.shape[: len(rows)] != rows:
            raise HepnestError(f"the data have the shape {data.shape}, and those observed {self.observed.shape}")
        return data.reshape(*rows, -1) - self.observed.ravel()
