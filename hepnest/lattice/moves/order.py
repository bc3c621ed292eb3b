"""The order of a sweep.

The slack carries energy only a few sites along, so a falling ceiling cools the place where a sweep starts. A fixed
start would grow a cold spot, which biased ln Z of 64² Ising spins by 2 in a fast run.
"""

import math

from hepnest.numerics.jit import inline


@inline
def start_of(sweep: int, n_places: int) -> int:
    """Successive starts lie a golden section apart."""
    return int(sweep * 0.6180339887498949 % 1 * n_places)


@inline
def stride_of(sweep: int, n_sites: int) -> int:
    """A step that reaches every site. With short steps, a lone excitation would never get far from where it arose."""
    stride = int(sweep * 0.41421356237309503 % 1 * n_sites)
    while math.gcd(stride, n_sites) > 1:
        stride += 1
    return stride


@inline
def site_after(start: int, k: int, n_sites: int) -> int:
    return start + k - n_sites if start + k >= n_sites else start + k
