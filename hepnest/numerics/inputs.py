"""Users' arrays."""

from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array


def numbers(name: str, values: Any, *, booleans: bool = False) -> Array:
    """A float64 copy. Masked entries become NaN, since what lies under a mask is not meant."""
    try:
        if np.asarray(values).dtype.kind not in "iufO" + "b" * booleans or values is None:
            raise TypeError
        return np.array(np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else values, float, order="C")
    except TypeError, ValueError, OverflowError:
        raise HepnestError(f"{name} must be numbers in a rectangular array, not {values!r:.60}.") from None
