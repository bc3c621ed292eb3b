"""What every lattice model brings to a run."""

import abc
import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hepnest.errors import HepnestError, whole_number
from hepnest.numerics.arrays import Array
from hepnest.numerics.simd import LANES

MAX_DIMENSIONS = 4


class Thermodynamics(NamedTuple):
    log_z: Array
    mean: Array
    variance: Array


class Model(abc.ABC):
    """A run works on *states*, flat rows that have a normalised prior and a *height*.

    The Boltzmann weight is the prior times exp(−tilt × height). Mostly the prior is uniform, the height is the action
    and the tilt is β, and then the defaults here hold.
    """

    kind: int  # which moves of `walk` apply, and their settings
    integers: Array = np.zeros(0, np.int64)
    numbers: Array = np.zeros(0)
    sweeps_per_jump = 4
    first_step = 1.0

    lanes = LANES  # walkers in a pack
    numbers_per_site = 1
    updates_per_site = 1
    nanoseconds_per_update: float  # for a pack; it sizes blocks of work and is never measured
    is_discrete = False  # whether heights are 0, 1, 2, ...
    barrier = 0.0  # the deepest dip in ln P(height) that may hide another phase
    largest_beta = 1e6  # beyond it, rounding in the action would show

    def __init__(self, shape: int | Iterable[int], shortest: int = 1) -> None:
        sides = shape if isinstance(shape, Iterable) and not isinstance(shape, str) else (shape,)
        self.shape = tuple(whole_number("Each side of the shape", side, shortest) for side in sides)
        if not 1 <= len(self.shape) <= MAX_DIMENSIONS:
            raise HepnestError(f"A shape has 1 to {MAX_DIMENSIONS} sides, such as (16, 16), not {len(self.shape)}.")
        self.volume = math.prod(self.shape)
        if self.volume < 2:
            raise HepnestError("A lattice needs at least two sites.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.arguments.items())})"

    @property
    def arguments(self) -> dict[str, Any]:
        """All that is not code."""
        return {"shape": self.shape}

    @property
    def n_axes(self) -> int:
        """Along a side of 1, a site is its own neighbour and the bond is constant."""
        return sum(side > 1 for side in self.shape)

    @property
    def cross_section(self) -> int:
        """The area of the smallest wall that cuts the lattice in two."""
        return self.volume // max(self.shape)

    @property
    def n_modes(self) -> float:
        """At most the number of quadratic degrees of freedom. It limits how far apart ceilings may lie."""
        return self.volume - 1

    @property
    def state_size(self) -> int:
        return self.volume * self.numbers_per_site

    @property
    def n_updates(self) -> int:
        return self.volume * self.updates_per_site

    @functools.cached_property
    def neighbours(self) -> Array:
        """For each site, those ahead of it along each axis, and then those behind."""
        sites = np.arange(self.volume, dtype=np.int64).reshape([side for side in self.shape if side > 1])
        return np.column_stack([np.roll(sites, -way, axis).ravel() for way in (1, -1) for axis in range(sites.ndim)])

    @abc.abstractmethod
    def action(self, configurations: ArrayLike) -> Array:
        """Of one configuration, or of an array of them."""

    @abc.abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> Array:
        """States from the prior."""

    def configurations(self, states: Array, beta: float) -> Array:
        return states.reshape(-1, *self.shape)

    def heights(self, states: Array) -> Array:
        return self.action(self.configurations(states, 1.0))

    def least_settling(self, ceiling: float) -> int:
        """Sweeps after a change of ceiling, before any are counted."""
        return 4

    def tilt(self, beta: float) -> float:
        return beta

    def thermodynamics(self, beta: float, of_height: Thermodynamics) -> Thermodynamics:
        """Those of the action, from those of the height under the normalised prior."""
        return of_height

    def field_scale(self, beta: float) -> float:
        """A configuration's size over its state's."""
        return 1.0

    def _checked(self, configurations: ArrayLike, trailing: tuple[int, ...] = ()) -> Array:
        array, expected = np.asarray(configurations), self.shape + trailing
        if array.shape[-len(expected) :] != expected:
            raise HepnestError(f"A configuration of {self!r} has the shape {expected}, not {array.shape}.")
        return array

    @property
    def _axes(self) -> tuple[int, ...]:
        return tuple(range(-len(self.shape), 0))
