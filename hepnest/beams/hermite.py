"""LHAPDF's cubic interpolation, which a library spline would not match."""

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.elementary import clip
from hepnest.numerics.jit import inline, subroutine
from hepnest.numerics.memory import gather
from hepnest.numerics.simd import Pack, splat, where


def knot_slopes(knots: Array, values: Array) -> Array:
    """Along the first axis: the plain mean of the adjacent secants, one-sided at the ends and at repeated knots."""
    steps = np.diff(knots).reshape(-1, *[1] * (values.ndim - 1))
    secants = np.diff(values, axis=0) / np.where(steps > 0, steps, np.inf)
    sums, counts = np.zeros(values.shape), np.zeros((len(knots), *steps.shape[1:]))
    for side in (slice(1, None), slice(-1)):
        sums[side] += secants
        counts[side] += steps > 0
    return sums / np.maximum(counts, 1)


@subroutine
def interval(knots: Array, position: Pack) -> tuple[Pack, Pack, Pack]:
    """Its first knot, its length and the place within it. A repeated knot belongs to the interval above."""
    low, size = splat(0.0), len(knots) - 1
    while size > 1:
        half = size >> 1
        low, size = low + where(gather(knots, low, half) <= position, half, 0.0), size - half
    step = gather(knots, low, 1) - gather(knots, low, 0)
    return low, step, clip((position - gather(knots, low, 0)) / step, 0.0, 1.0)


@inline
def basis(t: Pack, step: Pack) -> tuple[Pack, Pack, Pack, Pack]:
    """The weights of the value and the slope at the left knot, then at the right."""
    right, bend = t * t * (3.0 - 2.0 * t), t * (1.0 - t) * step
    return 1.0 - right, bend * (1.0 - t), right, -bend * t
