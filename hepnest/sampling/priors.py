"""Priors, as maps from the unit cube."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, suggestion, whole_number
from hepnest.numerics.arrays import Array
from hepnest.sampling.distributions import Product, is_distribution
from hepnest.sampling.user_functions import Batched, batched

MAX_DIMENSIONS = 1000


@dataclass(frozen=True)
class Prior:
    n_dim: int
    transform: Batched  # (n, n_dim) -> (n, parameters)
    names: tuple[str, ...]
    product: Product | None = None  # if each parameter has a distribution of its own
    periodic: tuple[int, ...] = ()
    derived: tuple[Batched, ...] = ()  # their names follow the parameters'
    misfit: Batched | None = None  # of a learned transform, in the cube: ln(the density meant / the density made)

    def columns(self, cube: Array) -> Array:
        """Parameters, and then derived quantities."""
        points = self.transform(cube)
        return np.column_stack([points, *(_one_each(quantity, points) for quantity in self.derived)])


def as_prior(
    prior: Any,
    n_dim: int | None = None,
    vectorized: bool = False,
    names: Sequence[str] | None = None,
    periodic: Sequence[str | int] = (),
    derived: Mapping[str, Callable] | None = None,
) -> Prior:
    found = _from_transform(prior, n_dim, vectorized) if callable(prior) and not is_distribution(prior) else _of(prior)
    if n_dim not in (None, found.n_dim):
        raise HepnestError(f"n_dim is {n_dim}, but the prior has {found.n_dim} dimensions.")
    if names is not None and (isinstance(names, str) or not isinstance(names, Sized) or len(names) != len(found.names)):
        raise HepnestError(f"The prior has {len(found.names)} parameters, but their names are {names!r}.")
    if not isinstance(derived or {}, Mapping):
        raise HepnestError(f"derived must be a dict of functions by name, not {derived!r}.")
    own = found.names if names is None else tuple(map(str, names))
    every = (*own, *map(str, derived or {}))
    if repeated := [name for name in every if every.count(name) > 1]:
        raise HepnestError(f"The name '{repeated[0]}' is used twice.")
    return replace(
        found,
        names=every,
        periodic=tuple(sorted(columns_of(periodic, own[: found.n_dim]))),
        derived=tuple(batched(f, vectorized, f"The derived quantity '{name}'") for name, f in (derived or {}).items()),
    )


def column_of(key: Any, names: Sequence[str]) -> int:
    """The place of a parameter that is given by name or by number."""
    if isinstance(key, Integral) and -len(names) <= int(key) < len(names):
        return int(key) % len(names)
    if key not in names:
        raise HepnestError(f"There is no parameter {key!r}. {suggestion(str(key), names)}")
    return names.index(key)


def columns_of(keys: Any, names: Sequence[str]) -> list[int]:
    """Of none, one or several, each once."""
    listed = keys if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys] * (keys is not None)
    return list(dict.fromkeys(column_of(key, names) for key in listed))


def _of(prior: Any) -> Prior:
    if isinstance(prior, Integral):
        n_dim = _dimensions(prior)
        return Prior(n_dim, np.asarray, _numbered(n_dim), Product.unit_cube(n_dim))
    factors = list(prior.values()) if isinstance(prior, Mapping) else prior
    if not isinstance(factors, Sequence) or not factors or not all(map(is_distribution, factors)):
        raise HepnestError(
            "A prior is a number of dimensions, a list or dict of frozen scipy.stats distributions, "
            f"or a transform of the unit cube, not {prior!r}."
        )
    names = tuple(map(str, prior)) if isinstance(prior, Mapping) else _numbered(len(factors))
    product = Product.of(factors, names)
    return Prior(_dimensions(len(factors)), product.quantiles, names, product)


def _from_transform(function: Callable, n_dim: int | None, vectorized: bool) -> Prior:
    if n_dim is None:
        raise HepnestError("A prior that is a transform of the unit cube needs n_dim.")
    n_dim, transform = _dimensions(n_dim), functools.partial(_as_rows, batched(function, vectorized, "The prior"))
    names = _numbered(transform(np.full((2, n_dim), 0.5)).shape[1])
    return Prior(n_dim, transform, names, misfit=getattr(function, "misfit", None))


def _as_rows(transform: Batched, cube: Array) -> Array:
    points = transform(cube)
    if points.shape[:1] != (len(cube),) or points.ndim > 2 or np.isnan(points).any():
        row = np.isnan(points).reshape(len(cube), -1).any(axis=1).argmax() if points.shape[:1] == (len(cube),) else 0
        raise HepnestError(
            f"The prior must return a row of numbers for each point, but did not at {cube[row].tolist()}."
        )
    return np.ascontiguousarray(points.reshape(len(cube), -1))


def _one_each(quantity: Batched, points: Array) -> Array:
    """NaN where the quantity is undefined, which should not cost the user a whole run."""
    try:
        with np.errstate(all="ignore"):
            values = quantity(points)
    except HepnestError as error:
        if not isinstance(error.__cause__, ValueError | ArithmeticError):
            raise
        halves = np.array_split(points, 2) if len(points) > 1 else []
        return np.concatenate([_one_each(quantity, half) for half in halves] or [np.full(1, np.nan)])
    if values.shape != (len(points),):
        raise HepnestError(f"A derived quantity must be one number a point, but {len(points)} gave {values.shape}.")
    return values


def _dimensions(number: object) -> int:
    n_dim = whole_number("The number of dimensions", number)
    if n_dim > MAX_DIMENSIONS:
        raise HepnestError(f"The prior has {n_dim:,} dimensions, and the limit is {MAX_DIMENSIONS:,}.")
    return n_dim


def _numbered(n: int) -> tuple[str, ...]:
    return tuple(f"x{k}" for k in range(n))
