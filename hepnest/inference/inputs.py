"""Users' arrays."""

from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array


def numbers(values: Any, role: str) -> Array:
    try:
        return np.asarray(values).astype(float, casting="same_kind")
    except TypeError, ValueError:
        raise HepnestError(f"{role} must be an array of numbers, not {values!r:.80}.") from None
