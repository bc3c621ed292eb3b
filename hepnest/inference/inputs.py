"""Users' arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array


def numbers(values: Any, role: str) -> Array:
    """Masked entries become NaN, since what lies under a mask is not meant."""
    try:
        found = np.asarray(values).astype(float, casting="same_kind")
    except TypeError, ValueError:
        raise HepnestError(f"{role} must be an array of numbers, not {values!r:.80}.") from None
    return np.where(values.mask, np.nan, found) if np.ma.isMA(values) else found


def points_of(points: Any, names: tuple[str, ...]) -> Array:
    """(…, parameters), from a dict of them, one point or many. Several values of a single parameter may be a list."""
    if isinstance(points, Mapping) and set(points) == set(names):
        points = np.stack(np.broadcast_arrays(*(points[name] for name in names)), axis=-1)
    points = np.atleast_1d(numbers(points, f"A point of {', '.join(names)}"))
    if points.shape[-1] == len(names):
        return points
    if points.ndim == len(names) == 1:
        return points[:, None]
    raise HepnestError(f"A point has the parameters {', '.join(names)}, but the shape is {points.shape}.")
