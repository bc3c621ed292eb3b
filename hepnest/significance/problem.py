"""The question P(statistic ≥ observed), and what the methods that answer it need from a null and a proposal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hepnest.numerics.arrays import Array, fit_in_float32

Statistic = Callable[[Array], Array]
Jump = Callable[[Array, np.random.Generator], tuple[Array, Array]]  # new states, and the logs of their Hastings ratios


class Proposal(Protocol):
    """A distribution of pseudo-experiments, a row each."""

    def draw(self, n: int, rng: np.random.Generator) -> Array: ...

    def log_weights(self, states: Array) -> Array:
        """ln(null density / own density)."""


class Null(Proposal, Protocol):
    @property
    def n_dim(self) -> int: ...

    def stepped(self, states: Array, strengths: Array, rng: np.random.Generator) -> Array:
        """A step that is reversible under the null. A strength of 0 keeps a coordinate, and 1 draws it anew."""

    def chi2(self, states: Array) -> Array:
        """How far from typical each state is."""

    def check_resolved(self, states: Array) -> None:
        """Refuses states that lie where floating point cannot follow the null."""


@dataclass(frozen=True)
class Problem:
    statistic: Statistic
    null: Null
    observed: float
    tolerance: float  # values this near are tied, so that rounding cannot drop a tie

    @classmethod
    def of(cls, statistic: Statistic, null: Null, observed: float, typical: Array) -> Problem:
        """`typical` holds values of the statistic under the null."""
        finite = typical[np.isfinite(typical)]
        spread = float(np.ptp(finite)) if len(finite) else 0.0
        scale = min(abs(observed) or spread or 1.0, 1e4 * spread or np.inf)
        rounding = 3e-7 if _are_single(finite) or _are_single(np.array([observed])) else 1e-9
        return cls(statistic, null, observed, max(rounding * scale, 1e-15 * abs(observed)))

    @property
    def level(self) -> float:
        return self.observed - self.tolerance

    def scores(self, states: Array) -> Array:
        """The statistic, with ties broken outward. A nested run could not otherwise cross a wide plateau."""
        chi2 = self.null.chi2(states)
        remoteness = chi2 / (chi2 + self.null.n_dim + 100)
        return np.minimum(self.statistic(states), 1e300) + 0.5 * self.tolerance * remoteness


def _are_single(values: Array) -> bool:
    """Whether they were rounded to float32. Counts and simple fractions fit in it too, but use 16 bits or fewer."""
    return fit_in_float32(values) and bool(np.any((np.frexp(values)[0] * 2**16 % 1 > 0) & (values % 1 > 0)))
