"""The deviance, its gradient and the Fisher matrix, for one row of data."""

import math

from hepnest.numerics.arrays import Array, Floats1, Floats2
from hepnest.numerics.jit import inline, kernel, subroutine

FLOOR = 1e-7  # an empty bin with a mean of 1e-30 would otherwise be so stiff that the fit looked finished


@inline
def _count_deviance(count: float, mean: float) -> float:
    if mean < 0 or mean == math.inf:
        return math.inf
    if count == 0:
        return 2 * mean
    v = (count - mean) / (count + mean)
    if abs(v) < 0.05:  # the series of artanh, since the two terms below cancel
        w = v * v
        return 2 * v * (count - mean + 2 * count * w * (1 / 3 + w * (1 / 5 + w * (1 / 7 + w * (1 / 9 + w / 11)))))
    return 2 * (mean - count + count * math.log(count / mean))


@subroutine
def row_deviance(data: Array, means: Array, n_counts: int) -> float:
    total = 0.0
    for i in range(n_counts):
        total += _count_deviance(data[i], means[i])
    for i in range(n_counts, len(data)):
        total += (data[i] - means[i]) ** 2
    return total


@kernel
def deviances(data: Floats2, means: Floats2, n_counts: int, out: Floats1) -> None:
    for row in range(len(data)):
        out[row] = row_deviance(data[row], means[row], n_counts)


@subroutine
def weigh(data: Array, means: Array, n_counts: int, pulls: Array, weights: Array) -> None:
    """Each column's slope, and expected curvature, of half the deviance in its mean."""
    for i in range(n_counts):
        weights[i] = 1 / (means[i] + (0.0 if data[i] > 0 else FLOOR))
        pulls[i] = (means[i] - data[i]) * weights[i] if data[i] > 0 else 1.0
    for i in range(n_counts, len(data)):
        pulls[i], weights[i] = means[i] - data[i], 1.0


@subroutine
def weigh_squares(data: Array, means: Array, n_counts: int, pulls: Array, weights: Array) -> float:
    """The same for a sum of squares, which is returned. It leads away from a start whose deviance is infinite."""
    misfit = 0.0
    for i in range(len(data)):
        target, weights[i] = (data[i] + 1, (data[i] + 1) ** -2.0) if i < n_counts else (data[i], 1.0)
        pulls[i] = (means[i] - target) * weights[i]
        misfit += (means[i] - target) * pulls[i]
    return misfit


@inline
def dot(a: Array, b: Array) -> float:
    s0 = s1 = s2 = s3 = 0.0
    for quad in range(len(a) // 4):
        s0 += a[4 * quad] * b[4 * quad]
        s1 += a[4 * quad + 1] * b[4 * quad + 1]
        s2 += a[4 * quad + 2] * b[4 * quad + 2]
        s3 += a[4 * quad + 3] * b[4 * quad + 3]
    for i in range(len(a) // 4 * 4, len(a)):
        s0 += a[i] * b[i]
    return (s0 + s1) + (s2 + s3)


@subroutine
def score(slopes: Array, free: Array, columns: Array, used: Array, gradient: Array, fisher: Array) -> bool:
    """The gradient and the lower half of the Fisher matrix. Returns whether they are finite."""
    pulls, weights, weighted = columns[0], columns[1], columns[2]
    check = 0.0
    for p in range(len(free)):
        slope, n_used = slopes[free[p]], 0
        for i in range(len(slope)):
            used[n_used] = i
            n_used += slope[i] != 0
        gradient[p], fisher[p, : p + 1] = 0.0, 0.0
        # Most slopes fill one stretch of columns, and then perhaps the far one of their constraint.
        if n_used > 8 and 3 * n_used > used[n_used - 2] - used[0]:
            first, end = used[0], used[n_used - 2] + 1
            for i in range(first, end):
                weighted[i] = slope[i] * weights[i]
            gradient[p] = dot(slope[first:end], pulls[first:end])
            for q in range(p + 1):
                fisher[p, q] = dot(weighted[first:end], slopes[free[q], first:end])
            used[0], n_used = used[n_used - 1], 1
        for i in used[:n_used]:
            gradient[p] += slope[i] * pulls[i]
            for q in range(p + 1):
                fisher[p, q] += slope[i] * weights[i] * slopes[free[q], i]
        check += gradient[p] + fisher[p, p]
    return math.isfinite(check)
