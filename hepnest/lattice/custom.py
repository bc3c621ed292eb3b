"""A user's own model."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike

from hepnest.errors import HepnestError, finite_number
from hepnest.lattice.model import Model, Thermodynamics
from hepnest.lattice.moves.walk import CUSTOM
from hepnest.numerics.arrays import Array

_N_PROBES = 65  # values across an interval, at which the terms are checked
_N_FILLING = 4  # sites
_N_MODES_IF_DISCRETE = 16  # their heat capacity vanishes in the cold, so ceilings stay close


class LocalAction(Model):
    """S = Σ site(φ(x)) + Σ bond(φ(x), φ(x + μ)), for one real number at each site of a periodic lattice.

    Z sums exp(−βS) over the `values` that a site can take, or integrates it over an `interval` (low, high).
    `site` and `bond` are functions of floats that Numba can compile.

    >>> xy = LocalAction((8, 8), bond=lambda a, b: -math.cos(a - b), interval=(0, 2 * math.pi))
    """

    kind = CUSTOM
    largest_beta = 1e100  # the action may be in any unit

    def __init__(
        self,
        shape: int | Iterable[int],
        *,
        site: Callable[[float], float] | None = None,
        bond: Callable[[float, float], float] | None = None,
        values: Iterable[float] | None = None,
        interval: tuple[float, float] | None = None,
    ) -> None:
        super().__init__(shape, shortest=2)
        if (values is None) == (interval is None):
            raise HepnestError("Give either values=, such as (-1, 0, 1), or interval=, such as (0, 6.283).")
        self._name = "interval" if values is None else "values"
        self._range = _numbers(self._name, interval if values is None else values)
        self._site = _Term("site", (lambda x: 0.0) if site is None else site, 1)
        self._bond = _Term("bond", (lambda x, y: 0.0) if bond is None else bond, 2)
        self.integers = np.array([self._site.address, self._bond.address, *self.shape], np.int64)
        width = float(np.ptp(self._range))
        probes = self._range[0] + width * (np.arange(_N_PROBES) + 0.5) / _N_PROBES if values is None else self._range
        sites, bonds = self._site(probes), self._bond(probes[:, None], probes)
        levels = sites + 2 * self.n_axes * np.vstack([bonds, bonds.T])  # of one site, among neighbours all alike
        if not np.ptp(levels, axis=1).any():
            raise HepnestError("This action is the same for every configuration, so there is nothing to compute.")
        self.fingerprint = np.concatenate([sites, bonds.ravel()])
        # A normal variable added to a discrete action smooths its density of states, and is divided out exactly.
        self._blur = 0.0 if values is None else _widest_gap(levels) / 2
        self._log_size = math.log(width if values is None else len(self._range))
        self.numbers = np.concatenate([[self._blur], self._range])
        self.first_step = width / 2
        self.nanoseconds_per_update = 100.0 + 200.0 * self.n_axes
        self.barrier = self.cross_section if self.n_axes > 1 else 0.0

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Addresses hold in one process only."""
        vars(self).update(state)
        self.integers = np.array([self._site.address, self._bond.address, *self.shape], np.int64)

    @property
    def arguments(self) -> dict[str, Any]:
        return {"shape": self.shape, self._name: tuple(self._range.tolist())}

    @property
    def n_modes(self) -> float:
        return min(self.volume - 1, _N_MODES_IF_DISCRETE) if self._blur else (self.volume - 1) / 2

    @property
    def state_size(self) -> int:
        return self.volume + 1

    def action(self, configurations: ArrayLike) -> Array:
        phi = self._checked(configurations).astype(float)
        return (self._site(phi) + sum(self._bond(phi, np.roll(phi, -1, axis)) for axis in self._axes)).sum(self._axes)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        size = n, self.volume
        phi = rng.choice(self._range, size) if self._blur else rng.uniform(self._range[0], self._range[1], size)
        return np.column_stack([phi, self._blur * rng.normal(size=n)])

    def configurations(self, states: Array, beta: float) -> Array:
        return states[:, :-1].reshape(-1, *self.shape)

    def heights(self, states: Array) -> Array:
        return super().heights(states) + states[:, -1]

    def thermodynamics(self, beta: float, of_height: Thermodynamics) -> Thermodynamics:
        log_z = of_height.log_z + self.volume * self._log_size - (beta * self._blur) ** 2 / 2
        return Thermodynamics(log_z, of_height.mean + beta * self._blur**2, of_height.variance - self._blur**2)


def _widest_gap(levels: Array) -> float:
    """In any row, among the gaps that a few sites' lower excitations would not fill."""
    ordered = np.sort(levels, axis=1)
    gaps = np.diff(ordered, axis=1)
    return float(gaps[gaps >= _N_FILLING * (ordered[:, :-1] - ordered[:, :1])].max())


def _numbers(name: str, given: Any) -> Array:
    listed = [finite_number(f"Each number of {name}", x) for x in given] if isinstance(given, Iterable) else []
    if name == "interval" and not (len(listed) == 2 and listed[0] < listed[1]):
        raise HepnestError(f"interval is (low, high), not {given!r}.")
    if len(listed) < 2 or len(set(listed)) < len(listed):
        raise HepnestError(f"values must be two or more different numbers, not {given!r}.")
    return np.array(listed)


class _Term:
    """A user's function of floats, compiled for the moves and for arrays."""

    def __init__(self, name: str, function: Any, n_arguments: int) -> None:
        self._name, self._n_arguments = name, n_arguments
        signature = numba.float64(*[numba.float64] * n_arguments)
        try:
            plain = getattr(function, "py_func", function)
            self._portable = numba.njit(plain)  # unlike a lambda, it can be pickled, and is one object in each process
            self._compiled = numba.cfunc(signature, error_model="numpy")(plain)
            self._on_arrays = numba.vectorize([signature])(plain)
        except (numba.NumbaError, TypeError, AttributeError) as error:
            raise HepnestError(
                f"{name} must be a function of {n_arguments} float{'s' * (n_arguments - 1)} that Numba can compile to "
                f"return a real number. Numba says: {' '.join(str(error).split()):.300}"
            ) from error
        self.address = self._compiled.address

    def __reduce__(self) -> tuple:
        return _unpickled_term, (self._name, self._portable, self._n_arguments)

    def __call__(self, *arguments: Array) -> Array:
        with np.errstate(all="ignore"):
            values = self._on_arrays(*arguments)
        if (bad := ~np.isfinite(values)).any():
            place = ", ".join(f"{np.broadcast_to(x, bad.shape)[bad][0]:g}" for x in arguments)
            raise HepnestError(f"The action must be finite, but {self._name}({place}) is {values[bad][0]}.")
        return values


@functools.lru_cache
def _unpickled_term(name: str, function: Any, n_arguments: int) -> _Term:
    return _Term(name, function, n_arguments)
