"""Elementary functions on packs, good to a few units in the last place. Numba has no vector ones."""

import math
from collections.abc import Callable

import numpy as np

from hepnest.numerics.jit import inline, subroutine
from hepnest.numerics.simd import (
    Pack,
    absolute,
    exponent,
    floor,
    maximum,
    minimum,
    nearest,
    power_of_two,
    where,
)

_LN2 = math.log(2)
_TAN_PI_16, _TAN_PI_8, _TAN_3PI_16 = (math.tan(k * math.pi / 16) for k in (1, 2, 3))


def _economised(series: Callable[[int], float], low: float, high: float, n: int) -> tuple[float, ...]:
    """n coefficients, highest power first. Higher powers are traded for Chebyshev polynomials, which stay small."""
    coefficients = np.array([series(k) for k in reversed(range(n + 6))])
    for degree in range(n + 5, n - 1, -1):
        roots = low + (high - low) * np.cos(np.arange(1, 2 * degree, 2) * np.pi / (4 * degree)) ** 2
        coefficients = (coefficients - coefficients[0] * np.poly(roots))[1:]
    return tuple(coefficients.tolist())


# Over the reduced ranges below. All but the first are in powers of the square.
_EXP = _economised(lambda k: 1 / math.factorial(k), -_LN2 / 2, _LN2 / 2, 12)
_ATANH = _economised(lambda k: 1 / (2 * k + 1), 0, (3 - 2 * math.sqrt(2)) ** 2, 8)
_ATAN = _economised(lambda k: (-1) ** k / (2 * k + 1), 0, _TAN_PI_16**2, 8)
_SINE = _economised(lambda k: (-1) ** k / math.factorial(2 * k + 1), 0, (math.pi / 4) ** 2, 8)
_COSINE = _economised(lambda k: (-1) ** k / math.factorial(2 * k), 0, (math.pi / 4) ** 2, 8)


@inline
def _polynomial(c: tuple[float, ...], x: Pack) -> Pack:
    """Four coefficients at a time (Estrin). In Horner's scheme each step would wait for the last."""
    square = x * x
    total = (c[0] * x + c[1]) * square + (c[2] * x + c[3])
    for k in range(4, len(c), 4):
        total = total * (square * square) + ((c[k] * x + c[k + 1]) * square + (c[k + 2] * x + c[k + 3]))
    return total


@inline
def clip(x: Pack, low: Pack, high: Pack) -> Pack:
    """NaN becomes `low`."""
    return minimum(maximum(x, low), high)


@subroutine
def exp(x: Pack) -> Pack:
    bounded = minimum(709.0, maximum(-708.0, x))
    k = nearest(bounded * (1 / _LN2))
    return _polynomial(_EXP, bounded - k * _LN2) * power_of_two(k)


@subroutine
def log(x: Pack) -> Pack:
    k = exponent(x * math.sqrt(2))
    z = (x - power_of_two(k)) / (x + power_of_two(k))
    value = 2.0 * z * _polynomial(_ATANH, z * z) + k * _LN2
    return where(x > 0.0, where(x < 1e307, value, x), where(x == 0.0, -math.inf, math.nan))


@subroutine
def sin_cos(angle: Pack) -> tuple[Pack, Pack]:
    """For angles of a few turns at most."""
    quarter = nearest(angle * (2 / math.pi))
    x = angle - quarter * (math.pi / 2)
    sine, cosine = x * _polynomial(_SINE, x * x), _polynomial(_COSINE, x * x)
    half = floor(0.5 * quarter)
    odd = quarter > 2.0 * half
    sign = 1.0 - 2.0 * (half - 2.0 * floor(0.5 * half))
    return sign * where(odd, cosine, sine), sign * where(odd, -sine, cosine)


@subroutine
def atan2(y: Pack, x: Pack) -> Pack:
    small = minimum(absolute(x), absolute(y))
    large = maximum(1e-300, maximum(absolute(x), absolute(y)))
    beyond_first, beyond_second = small > _TAN_PI_16 * large, small > _TAN_3PI_16 * large
    centre = where(beyond_second, math.pi / 4, where(beyond_first, math.pi / 8, 0.0))
    slope = where(beyond_second, 1.0, where(beyond_first, _TAN_PI_8, 0.0))
    z = (small - slope * large) / (large + slope * small)
    angle = centre + z * _polynomial(_ATAN, z * z)
    angle = where(absolute(y) > absolute(x), math.pi / 2 - angle, angle)
    angle = where(x < 0.0, math.pi - angle, angle)
    return where(y < 0.0, -angle, angle)
