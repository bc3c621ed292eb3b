"""Array types. The ranked ones are C-contiguous, and give compiled kernels their signatures."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]

type Floats1 = Annotated[Array, "float64", 1]
type Floats2 = Annotated[Array, "float64", 2]
type Floats3 = Annotated[Array, "float64", 3]
type Ints1 = Annotated[Array, "int64", 1]
type Ints2 = Annotated[Array, "int64", 2]
type Ints3 = Annotated[Array, "int64", 3]
type Codes2 = Annotated[Array, "uint32", 2]
type Bytes1 = Annotated[Array, "uint8", 1]


def floats(values: ArrayLike) -> Array:
    """The values as a kernel takes them, copied only if need be."""
    return _writable(np.asarray(values, np.float64, order="C"))


def integers(values: ArrayLike) -> Array:
    return _writable(np.asarray(values, np.int64, order="C"))


def fit_in_float32(values: Array) -> bool:
    """Whether none has more than its 24 bits, as if they had been computed in it."""
    return not np.any(np.frexp(values[np.isfinite(values)])[0] * 2**24 % 1)


def _writable(array: Array) -> Array:
    return array if array.flags.writeable else array.copy()
