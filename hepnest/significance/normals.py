"""A user's null, as a function of independent unit normals. The unit cube would end at 8σ."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.sampling.distributions import Product, is_discrete
from hepnest.sampling.priors import Prior
from hepnest.significance.runs import MAX_NATS

_FAR = 6.0  # σ, beyond which 1 − u has lost too many digits
_END_OF_CUBE = 8.0


@dataclass(frozen=True)
class Normals:
    n_dim: int
    data: Callable[[Array], Array]
    factors: tuple[Any, ...]

    @classmethod
    def of(cls, prior: Prior) -> Normals:
        factors = tuple(prior.product.factors) if prior.product else ()
        data = _Quantiles(factors, prior.names) if factors else functools.partial(_through_cube, prior.transform)
        return cls(prior.n_dim, data, factors)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((n, self.n_dim))

    def log_weights(self, states: Array) -> Array:
        return np.zeros(len(states))

    def stepped(self, states: Array, strengths: Array, rng: np.random.Generator) -> Array:
        return np.sqrt(1 - strengths**2) * states + strengths * rng.standard_normal(states.shape)

    def jumped(self, states: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Symmetries of the normals, which move a fluctuation elsewhere: a swap, a shift or a change of sign."""
        n, n_dim = states.shape
        rows, kinds = np.arange(n), rng.integers(4 if n_dim > 1 else 2, size=n)
        extreme, offsets = np.abs(states).argmax(axis=1), rng.integers(1, max(n_dim, 2), size=n)
        # Near places are the likeliest to suit, so short shifts are tried as often as long ones.
        shifts = np.where(rng.random(n) < 0.5, offsets, (n_dim ** rng.random(n)).astype(int)) * rng.choice([-1, 1], n)
        sources = (np.arange(n_dim) + np.where(kinds == 2, shifts, 0)[:, None]) % n_dim
        swaps, partners = rows[kinds == 3], (extreme + shifts) % n_dim
        sources[swaps, extreme[swaps]], sources[swaps, partners[swaps]] = partners[swaps], extreme[swaps]
        tried = np.take_along_axis(states, sources, axis=1)
        tried[kinds == 0] *= -1
        tried[rows[kinds == 1], extreme[kinds == 1]] *= -1
        return tried, np.zeros(n)

    def chi2(self, states: Array) -> Array:
        return np.einsum("ij,ij->i", states, states)

    def check_resolved(self, states: Array) -> None:
        is_beyond = states > _END_OF_CUBE
        if is_beyond.any(axis=1).mean() < 0.02:
            return
        for column in np.flatnonzero(is_beyond.any(axis=0)).tolist():
            near, far = self.data(np.eye(1, self.n_dim, column) * np.array([[9.0], [12.0]]))
            if np.array_equal(near, far) and not (self.factors and is_discrete(self.factors[column])):
                raise HepnestError(
                    f"This tail reaches beyond 8σ in coordinate {column} of the null, where its quantiles are "
                    "rounded to their end. Give the null as a list of scipy.stats distributions, such as norm()."
                )


class _Quantiles:
    """Normal columns are scaled, discrete ones looked up, and the others take their upper tails from `isf`."""

    def __init__(self, factors: tuple[Any, ...], names: tuple[str, ...]) -> None:
        is_normal = [getattr(getattr(factor, "dist", None), "name", "") == "norm" for factor in factors]
        moments = [(f.mean(), f.std()) if normal else (0, 1) for f, normal in zip(factors, is_normal, strict=True)]
        self._locations, self._scales = np.array(moments, float).T
        table_of = functools.cache(_table)
        tables = {k: table_of(factor) for k, factor in enumerate(factors) if not is_normal[k] and is_discrete(factor)}
        self._tables = {k: table for k, table in tables.items() if table}
        self._others = [k for k in range(len(factors)) if not is_normal[k] and k not in self._tables]
        self._product = Product.of([factors[k] for k in self._others], [names[k] for k in self._others])

    def __call__(self, normals: Array) -> Array:
        from scipy.special import ndtr

        data = self._locations + self._scales * normals
        for column, (first, steps) in self._tables.items():
            data[:, column] = first + np.searchsorted(steps, normals[:, column])
        if self._others:
            own = normals[:, self._others]
            data[:, self._others] = _through_cube(self._product.quantiles, own)
            for k in np.flatnonzero((own > _FAR).any(axis=0)).tolist():
                factor, rows = self._product.factors[k], own[:, k] > _FAR
                upper_quantile = factor.isf if hasattr(factor, "isf") else factor.iccdf
                data[rows, self._others[k]] = upper_quantile(np.maximum(ndtr(-own[rows, k]), 1e-307))
        return data


def _through_cube(transform: Callable[[Array], Array], normals: Array) -> Array:
    from scipy.special import ndtr

    return transform(np.clip(ndtr(normals), 1e-307, 1 - 2.0**-53))


def _table(factor: Any) -> tuple[float, Array] | None:
    """The least value of an integer distribution, and the normals at which it steps up. None if that is too long."""
    from scipy.special import ndtri_exp

    if hasattr(getattr(factor, "dist", factor), "xk"):  # any values, not only integers
        return None
    median, spans = factor.median(), 2.0 ** np.arange(18)
    is_beyond = factor.logpmf(median + np.outer([-1, 1], spans)) < -MAX_NATS - 50
    if not is_beyond.any(axis=1).all():
        return None
    reach = spans[is_beyond.argmax(axis=1)]
    values = np.arange(median - reach[0], median + reach[1] + 1)
    log_masses = factor.logpmf(values)
    below, above = np.logaddexp.accumulate(log_masses)[:-1], np.logaddexp.accumulate(log_masses[::-1])[-2::-1]
    return values[0], np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))
