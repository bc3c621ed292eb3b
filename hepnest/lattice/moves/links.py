"""What the gauge groups share: the staples of a link, which close it into plaquettes, and the sums of a sweep.

Link `site * d + axis` points forward from its site.
"""

from hepnest.numerics.arrays import Ints2
from hepnest.numerics.jit import inline
from hepnest.numerics.simd import Pack, splat

type LinkSums = tuple[Pack, Pack, Pack]  # of the slack, its square, and the action's squared gradient


@inline
def upper_staple(neighbours: Ints2, site: int, axis: int, across: int) -> tuple[int, int, int]:
    """The links of A (C B)†."""
    d = neighbours.shape[1] // 2
    return neighbours[site, axis] * d + across, neighbours[site, across] * d + axis, site * d + across


@inline
def lower_staple(neighbours: Ints2, site: int, axis: int, across: int) -> tuple[int, int, int]:
    """The links of (B A)† C."""
    d = neighbours.shape[1] // 2
    below = neighbours[site, d + across]
    return neighbours[below, axis] * d + across, below * d + axis, below * d + across


@inline
def no_sums() -> LinkSums:
    return splat(0.0), splat(0.0), splat(0.0)


@inline
def with_update(sums: LinkSums, slack: Pack, squared_slope: Pack) -> LinkSums:
    return sums[0] + slack, sums[1] + slack * slack, sums[2] + squared_slope
