"""Moves on a quadratic model of the deviance, within bounds."""

import math

from hepnest.numerics.arrays import Array
from hepnest.numerics.jit import subroutine
from hepnest.significance.fit_kernels.score import FLOOR, dot

_RIDGE = 1e-13


@subroutine
def correct(matrix: Array, step: Array, change: Array, image: Array) -> None:
    """Powell's damped BFGS update, since at low counts the Fisher matrix is far from the Hessian."""
    for p in range(len(step)):
        image[p] = 0.0
        for q in range(len(step)):
            image[p] += matrix[max(p, q), min(p, q)] * step[q]
    expected, found = dot(step, image), dot(step, change)
    if not 0 < expected < math.inf or abs(found - expected) < 0.02 * expected:
        return
    share = 1.0 if found > 0.1 * expected else 0.9 * expected / (expected - found)
    for p in range(len(step)):
        change[p] = share * change[p] + (1 - share) * image[p]
    found = max(found, 0.1 * expected)
    for p in range(len(step)):
        for q in range(p + 1):
            matrix[p, q] += change[p] * change[q] / found - image[p] * image[q] / expected


@subroutine
def _solve(matrix: Array, ridge: float, moving: Array, work: Array, x: Array) -> None:
    """x = matrix⁻¹ x among the moving parameters. The last go first, so that sparse rows there fill nothing in."""
    for p in range(len(x)):
        for q in range(p):
            work[p, q] = matrix[p, q] * moving[p] * moving[q]
        work[p, p] = matrix[p, p] * (1 + ridge)
    for p in range(len(x) - 1, -1, -1):
        work[p, p] = 1 / max(work[p, p], ridge * matrix[p, p]) if moving[p] else 0.0
        for q in range(p):
            if work[p, q] != 0:
                factor = work[p, q] * work[p, p]
                x[q] -= factor * x[p]
                for r in range(q + 1):
                    work[q, r] -= factor * work[p, r]
    for p in range(len(x)):
        x[p] = (x[p] - dot(work[p, :p], x[:p])) * work[p, p]


@subroutine
def descend(
    gradient: Array, matrix: Array, reach: float, bounds: Array, free: Array, work: Array, trial: Array
) -> float:
    """Descend the quadratic model, pinning each parameter whose bound is met. Returns about the gain in deviance.

    A short reach also turns the step away from directions that the data hardly constrain.
    """
    moving, x = work[-1], work[-2]
    for p, k in enumerate(free):
        blocked = trial[k] <= bounds[k, 0] if gradient[p] > 0 else trial[k] >= bounds[k, 1]
        moving[p] = matrix[p, p] > 1e-280 and not blocked
    left, gain = 1.0, 0.0  # going part of the way leaves the same part of the gradient
    while True:
        for p in range(len(free)):
            x[p] = -gradient[p] * reach * left
        _solve(matrix, _RIDGE / reach**3, moving, work, x)
        share, pinned = 1.0, -1
        for p, k in enumerate(free):
            room = bounds[k, 1 if x[p] > 0 else 0] - trial[k]
            if abs(room) < share * abs(x[p]):
                share, pinned = room / x[p], p
        for p, k in enumerate(free):
            trial[k] = min(max(trial[k] + share * x[p], bounds[k, 0]), bounds[k, 1])
        gain -= share * dot(gradient, x)
        if pinned < 0:
            return gain
        trial[free[pinned]] = bounds[free[pinned], 1 if x[pinned] > 0 else 0]
        moving[pinned] = 0.0
        left *= 1 - share


@subroutine
def lift(
    before: Array, means: Array, slopes: Array, matrix: Array, bounds: Array, free: Array, work: Array, trial: Array
) -> bool:
    """Move a trial so that the mean that first went negative is just positive, and the fit slides along that wall."""
    wall, depth = -1, 0.0
    for i in range(len(before)):
        if means[i] < depth * (before[i] + FLOOR):
            wall, depth = i, means[i] / (before[i] + FLOOR)
    moving, x, rise = work[-1], work[-2], 0.0
    for p, k in enumerate(free):
        x[p], moving[p] = slopes[k, wall], matrix[p, p] > 1e-280 and bounds[k, 0] < trial[k] < bounds[k, 1]
    _solve(matrix, _RIDGE, moving, work, x)
    for p, k in enumerate(free):
        rise += x[p] * slopes[k, wall]
    if wall < 0 or not 0 < rise < math.inf:
        return False
    for p, k in enumerate(free):
        trial[k] += x[p] * (before[wall] / 20 + 1e-12 - means[wall]) / rise
        trial[k] = min(max(trial[k], bounds[k, 0]), bounds[k, 1])
    return True
