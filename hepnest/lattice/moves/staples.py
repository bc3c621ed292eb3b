"""The staples of a link, which close it into plaquettes. Link `site * d + axis` points forward from its site."""

from hepnest.numerics.arrays import Ints2
from hepnest.numerics.jit import inline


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
