"""Calling a user's function of momenta, and checking what it returns."""

from collections.abc import Callable

import numpy as np

from hepnest.errors import DivergenceError, HepnestError
from hepnest.numerics.arrays import Array

MomentumFunction = Callable[[Array], Array]


def describe(function: object) -> str:
    return f"the function {getattr(function, '__name__', type(function).__name__)}"


def call(function: MomentumFunction, momenta: Array, role: str) -> Array:
    """Real, finite values of shape (n,). The function gets a copy, which it is free to change."""
    if not len(momenta):
        return np.zeros(0)
    with np.errstate(all="ignore"):
        values = np.asarray(function(momenta.copy()))
    if values.shape not in ((), (len(momenta),)) or values.dtype.kind not in "biuf":
        raise HepnestError(
            f"{role} must take momenta of shape (n, {momenta.shape[1]}, 4) and return n real numbers, but for "
            f"n = {len(momenta)} {describe(function)} returned {values.dtype} of shape {values.shape}."
        )
    values = np.full(len(momenta), values, dtype=float)
    if not np.isfinite(values).all():
        row = np.argmin(np.isfinite(values))
        problem = f"{role} is {values[row]} at the momenta {momenta[row].tolist()}."
        if np.isinf(values[row]):
            raise DivergenceError(f"{problem} If it diverges there, cut that region out.")
        raise HepnestError(problem)
    return values
