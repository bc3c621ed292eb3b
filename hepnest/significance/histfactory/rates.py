"""The expected counts of a HistFactory model, and their derivatives.

A sample's rate in a bin is (nominal + Σ shifts) × Π factors × Π per-bin factors. Shifts and factors are interpolated by
pyhf's default codes 4p and 4 (Cranmer et al., CERN-OPEN-2012-016).
"""

import math

from hepnest.numerics.arrays import Array, Floats1, Floats2, Floats3, Ints1, Ints2
from hepnest.numerics.jit import inline, kernel, subroutine

# Where each sample's entries start in the tables below. The next row says where they end.
CELLS, SHIFTS, FACTORS, GAMMAS = range(4)


@inline
def _factor(alpha: float, curve: Array) -> tuple[float, float]:
    """Value and slope. `curve` is ln lo, ln hi and the polynomial between them, or NaN for the parameter itself."""
    if math.isnan(curve[0]):
        return alpha, 1.0
    if abs(alpha) >= 1:
        rate = curve[1] if alpha > 0 else -curve[0]
        value = math.exp(alpha * rate)
        return value, value * rate
    value = slope = 0.0
    for power in range(6, 0, -1):
        value, slope = value * alpha + curve[1 + power], slope * alpha + power * curve[1 + power]
    return 1 + value * alpha, slope


@inline
def _rounded_modulus(alpha: float) -> tuple[float, float]:
    if abs(alpha) > 1:
        return abs(alpha), math.copysign(1.0, alpha)
    square = alpha * alpha
    return square * (15 + square * (3 * square - 10)) / 8, alpha * (30 + square * (18 * square - 40)) / 8


@subroutine
def _product(values: Array, factors: Array, curves: Array, partials: Array) -> float:
    """The product of the factors and its derivatives, with no division, since a factor may be zero."""
    before = after = 1.0
    for k in range(len(factors)):
        partials[1, k], slope = _factor(values[factors[k]], curves[k])
        partials[0, k] = before * slope
        before *= partials[1, k]
    for k in range(len(factors) - 1, -1, -1):
        partials[0, k] *= after
        after *= partials[1, k]
    return before


@kernel
def add_rates(
    all_values: Floats2, samples: Ints2, first_bins: Ints1, nominal: Floats1, shifts: Ints2, variations: Floats2,
    factors: Ints1, curves: Floats2, gammas: Ints1, gamma_parameters: Ints1,
    partials: Floats2, cells: Floats2, all_means: Floats2, all_slopes: Floats3,
) -> None:  # fmt: skip
    """Values past the last row of the slopes are those of fixed parameters.

    A shift is its parameter and its first row in `variations`, whose columns multiply α and about |α|.
    A per-bin factor is where its bins' parameters start in `gamma_parameters`.
    """
    n_free, shape, gamma = all_slopes.shape[1], cells[0], cells[1]
    for row in range(len(all_values)):
        values, means, slopes = all_values[row], all_means[row], all_slopes[row]
        for s, first in enumerate(first_bins):
            start, end = samples[s], samples[s + 1]
            n_bins, own = end[CELLS] - start[CELLS], gammas[start[GAMMAS] : end[GAMMAS]]
            norm = _product(values, factors[start[FACTORS] : end[FACTORS]], curves[start[FACTORS] :], partials)
            for i in range(n_bins):
                shape[i], gamma[i] = nominal[start[CELLS] + i], 1.0
                for g in own:
                    gamma[i] *= values[gamma_parameters[g + i]]
            for k in range(start[SHIFTS], end[SHIFTS]):
                p, variation = shifts[k, 0], variations[shifts[k, 1] :]
                modulus, sign = _rounded_modulus(values[p])
                for i in range(n_bins):
                    shape[i] += values[p] * variation[i, 0] + modulus * variation[i, 1]
                for i in range(n_bins if p < n_free else 0):
                    slopes[p, first + i] += (variation[i, 0] + sign * variation[i, 1]) * gamma[i] * norm
            for i in range(n_bins):
                means[first + i] += shape[i] * gamma[i] * norm
                for g in own:
                    p, others = gamma_parameters[g + i], shape[i] * norm
                    for h in own:
                        others *= values[gamma_parameters[h + i]] if h != g else 1.0
                    if p < n_free:
                        slopes[p, first + i] += others
            for k, p in enumerate(factors[start[FACTORS] : end[FACTORS]]):
                for i in range(n_bins if p < n_free else 0):
                    slopes[p, first + i] += shape[i] * gamma[i] * partials[0, k]
