"""Users' arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.inputs import numbers


def points_of(points: Any, names: tuple[str, ...]) -> Array:
    """(…, parameters), from a dict of them, one point or many. Several values of a single parameter may be a list."""
    if isinstance(points, Mapping) and set(points) == set(names):
        points = np.stack(np.broadcast_arrays(*(points[name] for name in names)), axis=-1)
    points = np.atleast_1d(numbers(f"A point of {', '.join(names)}", points))
    if points.shape[-1] == len(names):
        return points
    if points.ndim == len(names) == 1:
        return points[:, None]
    raise HepnestError(f"A point has the parameters {', '.join(names)}, but the shape is {points.shape}.")
