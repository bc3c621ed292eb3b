"""Wilson's gauge theories."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hepnest.errors import HepnestError, suggestion
from hepnest.lattice.model import Model
from hepnest.lattice.moves.walk import SU2, SU3, U1
from hepnest.numerics.arrays import Array

# The moves, the size of a matrix, the complex numbers kept of it, the eigenvalue of −∇² on its trace in the moves'
# coordinates, and the nanoseconds for a link and for a staple.
_GROUPS = {"U1": (U1, 1, 1, 1, 60, 4), "SU2": (SU2, 2, 2, 3, 50, 15), "SU3": (SU3, 3, 9, 2, 300, 120)}


class Gauge(Model):
    """Z = ∫ Π dU exp(−βS), with S = Σ (1 − Re tr U_p / N) over the plaquettes of a periodic lattice.

    Haar's measure has mass 1 on each link. A configuration has the shape (*shape, d, N, N), also for U(1).
    """

    def __init__(self, shape: int | Iterable[int], group: str = "SU3") -> None:
        super().__init__(shape, shortest=2)
        self.group = "".join(filter(str.isalnum, str(group))).upper()
        if self.group not in _GROUPS:
            raise HepnestError(f"There is no gauge group {group!r}. {suggestion(str(group), _GROUPS)}")
        if (d := len(self.shape)) < 2:
            raise HepnestError("A gauge theory needs 2 to 4 dimensions: a line has no plaquettes, so Z = 1.")
        self.kind, self._colours, self._kept, casimir, per_link, per_staple = _GROUPS[self.group]
        self.integers = np.array(self.shape, np.int64)
        self.numbers_per_site, self.updates_per_site = 2 * self._kept * d, d
        self.nanoseconds_per_update = per_link + per_staple * 2 * (d - 1)
        self.n_plaquettes = self.volume * math.comb(d, 2)
        self.numbers = np.array([4 * casimir / self.n_updates, self.n_plaquettes])
        self.barrier = 0.02 * self.cross_section if d == 4 else 0.0  # these transitions are weakly of first order

    @property
    def arguments(self) -> dict[str, Any]:
        return {"shape": self.shape, "group": self.group}

    @property
    def n_modes(self) -> float:
        return max(self._colours**2 - 1, 1) * (len(self.shape) - 1) * (self.volume - 1)

    def action(self, configurations: ArrayLike) -> Array:
        d, n = len(self.shape), self._colours
        links = np.moveaxis(self._checked(configurations, (d, n, n)), -3, 0)

        def corner(first: int, second: int) -> Array:
            return links[first] @ np.roll(links[second], -1, first - d - 2)

        traces = sum(
            (corner(mu, nu) * corner(nu, mu).conj()).real.sum(tuple(range(-d - 2, 0)))
            for mu, nu in itertools.combinations(range(d), 2)
        )
        return np.asarray(self.n_plaquettes - traces / n)[()]

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        rows = rng.normal(size=(n * self.n_updates, max(self._colours - 1, 1), 2 * self._colours)).view(complex)
        first = _normalised(rows[:, 0])
        if self.group != "SU3":
            return first.view(float).reshape(n, -1)
        second = _normalised(rows[:, 1] - first * (first.conj() * rows[:, 1]).sum(-1, keepdims=True))
        return np.hstack([first, second, np.cross(first, second).conj()]).view(float).reshape(n, -1)

    def configurations(self, states: Array, beta: float) -> Array:
        entries = np.ascontiguousarray(states).view(complex).reshape(-1, self._kept)
        if self.group == "SU2":
            entries = np.column_stack([entries, -entries[:, 1].conj(), entries[:, 0].conj()])
        return entries.reshape(-1, *self.shape, len(self.shape), self._colours, self._colours)


def _normalised(rows: Array) -> Array:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)
