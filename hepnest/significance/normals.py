"""A user's null, as a function of independent unit normals. The unit cube would end at 8σ."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array, Floats1, Floats2, Ints1, Ints2, floats, integers
from hepnest.numerics.jit import kernel
from hepnest.sampling.distributions import Product, is_discrete
from hepnest.sampling.priors import Prior
from hepnest.significance.runs import MAX_NATS

_FAR = 6.0  # σ, beyond which 1 − u has lost too many digits
_END_OF_CUBE = 8.0
_MOST_CELLS = 2**18
_GUIDE_STEP, _GUIDE_END = 1 / 64, 4.0  # a guide to a table says where to look for each such range of normals
_GUIDE_EDGES = np.r_[-np.inf, -_GUIDE_END:_GUIDE_END:_GUIDE_STEP, np.inf]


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
        found = {k: table for k, table in tables.items() if table}
        ends = np.cumsum([0, *(len(table.steps) for table in found.values())])
        steps = np.concatenate([[], *(table.steps for table in found.values())])
        cells = floats([table[:2] for table in found.values()]).reshape(-1, 2)
        guides = integers([np.searchsorted(table.steps, _GUIDE_EDGES) for table in found.values()])
        self._tables = integers(list(found)), cells, ends, steps, guides.reshape(-1, len(_GUIDE_EDGES))
        self._others = [k for k in range(len(factors)) if not is_normal[k] and k not in found]
        self._product = Product.of([factors[k] for k in self._others], [names[k] for k in self._others])

    def __call__(self, normals: Array) -> Array:
        from scipy.special import ndtr

        data = floats(self._locations + self._scales * normals)
        _look_up(*self._tables, data)
        if self._others:
            own = normals[:, self._others]
            data[:, self._others] = _through_cube(self._product.quantiles, own)
            for k in np.flatnonzero((own > _FAR).any(axis=0)).tolist():
                factor, rows = self._product.factors[k], own[:, k] > _FAR
                upper_quantile = factor.isf if hasattr(factor, "isf") else factor.iccdf
                data[rows, self._others[k]] = upper_quantile(np.maximum(ndtr(-own[rows, k]), 1e-307))
        return data


@kernel
def _look_up(columns: Ints1, cells: Floats2, ends: Ints1, steps: Floats1, guides: Ints2, data: Floats2) -> None:
    """Turns the normals of those columns into counts."""
    for k, column in enumerate(columns):
        first, stride, own = cells[k, 0], cells[k, 1], steps[ends[k] : ends[k + 1]]
        for row in range(len(data)):
            normal = data[row, column]
            place = int(min(max((normal + _GUIDE_END) / _GUIDE_STEP + 1, 0), guides.shape[1] - 2))
            cell, end = guides[k, place], guides[k, place + 1]
            while cell < end:
                middle = (cell + end) // 2
                cell, end = (middle + 1, end) if own[middle] < normal else (cell, middle)
            data[row, column] = first + stride * cell
            if stride > 1 and 0 < cell < len(own):
                data[row, column] += stride * (normal - own[cell - 1]) // (own[cell] - own[cell - 1])


def _through_cube(transform: Callable[[Array], Array], normals: Array) -> Array:
    from scipy.special import ndtr

    return transform(np.clip(ndtr(normals), 1e-307, 1 - 2.0**-53))


class _Table(NamedTuple):
    """An integer distribution in cells of `stride` values, and the normals at which it steps from one to the next."""

    first: float
    stride: float
    steps: Array


def _table(factor: Any) -> _Table | None:
    """None if its tail is too long. SciPy's own quantiles are slow, and NaN far out."""
    from scipy.special import ndtri_exp

    if hasattr(getattr(factor, "dist", factor), "xk"):  # any values, not only integers
        return None
    median, spans = factor.median(), 2.0 ** np.arange(32)
    is_beyond = factor.logpmf(median + np.outer([-1, 1], spans)) < -MAX_NATS - 50
    if not is_beyond.any(axis=1).all():
        return None
    reach = spans[is_beyond.argmax(axis=1)]
    stride = 1 + 2 * (reach.max() // _MOST_CELLS)  # odd, so that a cell has a middle
    if stride > 1 and not (reach.min() > reach.max() / 4 and stride < factor.std() / 300):  # not one smooth hump
        return None
    middles = np.arange(median - reach[0], median + reach[1] + 1, stride)
    log_masses = factor.logpmf(middles) + np.log(stride)
    below, above = np.logaddexp.accumulate(log_masses)[:-1], np.logaddexp.accumulate(log_masses[::-1])[-2::-1]
    steps = np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))
    return _Table(middles[0] - stride // 2, stride, steps)
