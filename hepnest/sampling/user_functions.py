"""A user's function of one point or of many, as a function of a batch whose errors show the point at fault."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array

Batched = Callable[[Array], Array]


def batched(function: Callable[[Array], Any], vectorized: bool, role: str) -> Batched:
    """`role` names the function in messages. It may change the points that it is given."""
    if not callable(function):
        raise HepnestError(f"{role} must be a function, not {function!r}.")
    if vectorized:
        on_batch = function
    else:
        on_batch = _compiled_loop(function) if is_jitted(function) else lambda points: [function(x) for x in points]

    def call(points: Array) -> Array:
        try:
            values = on_batch(points.copy())
        except Exception as error:
            raise HepnestError(f"{role} raised {error!r} {_place_of_error(on_batch, points)}.") from error
        try:
            return np.asarray(values).astype(float, casting="same_kind", copy=False)
        except TypeError, ValueError:
            raise HepnestError(f"{role} must give real numbers, as many for each point, not {values!r:.80}.") from None

    return call


def _place_of_error(on_batch: Callable[[Array], Any], points: Array) -> str:
    for point in points:
        try:
            on_batch(point[None].copy())
        except Exception:
            return f"at {point.tolist()}"
    return f"on a batch of {len(points)} points, though on none of them alone"


@functools.lru_cache(maxsize=32)
def _compiled_loop(function: Any) -> Callable[[Array], Array]:
    """Numba compiles only the one of the two loops that is called."""

    @numba.njit(nogil=True)
    def fill_numbers(points: Array, values: Array) -> None:
        for row in range(len(points)):
            values[row] = function(points[row])

    @numba.njit(nogil=True, boundscheck=True)
    def fill_rows(points: Array, values: Array) -> None:
        for row in range(len(points)):
            for column, value in enumerate(function(points[row])):
                values[row, column] = value

    shapes: dict[int, tuple[int, ...]] = {}  # of the value, by the length of a point

    def loop(points: Array) -> Array:
        if points.shape[1] not in shapes:
            shapes[points.shape[1]] = np.shape(function(points[0].copy()))
        if shape := shapes[points.shape[1]]:
            fill_rows(points, values := np.full((len(points), *shape), np.nan))
        else:
            fill_numbers(points, values := np.empty(len(points)))
        return values

    return loop
