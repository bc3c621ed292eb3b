"""Array types. The ranked ones are C-contiguous, and give compiled kernels their signatures."""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]

Floats1: TypeAlias = Annotated[Array, "float64", 1]
Floats2: TypeAlias = Annotated[Array, "float64", 2]
Floats3: TypeAlias = Annotated[Array, "float64", 3]
Ints1: TypeAlias = Annotated[Array, "int64", 1]
Ints2: TypeAlias = Annotated[Array, "int64", 2]
Ints3: TypeAlias = Annotated[Array, "int64", 3]
Codes2: TypeAlias = Annotated[Array, "uint32", 2]
Bytes1: TypeAlias = Annotated[Array, "uint8", 1]


def floats(values: ArrayLike) -> Array:
    """The values as a kernel takes them, copied only if need be."""
    return _writable(np.asarray(values, np.float64, order="C"))


def integers(values: ArrayLike) -> Array:
    return _writable(np.asarray(values, np.int64, order="C"))


def _writable(array: Array) -> Array:
    return array if array.flags.writeable else array.copy()
