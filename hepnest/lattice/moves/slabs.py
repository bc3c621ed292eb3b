"""Recolouring all between two planes, which moves, makes and removes flat walls.

On a thin lattice, such walls are among the lowest states. No single spin can move one without passing the ceiling:
without this move, ln Z of 3 × 41 Ising spins was too high by 0.4.
"""

import numpy as np

from hepnest.lattice.moves.shorts import (
    Shorts,
    Shorts1,
    any_true,
    filled,
    larger,
    random_shorts,
    read,
    scaled,
    write,
)
from hepnest.numerics.arrays import Ints1
from hepnest.numerics.jit import inline, subroutine

_LARGEST_WALL = 12  # sites; states with larger ones are vanishingly rare


@inline
def shifted(colour: Shorts, step: Shorts, q: int) -> Shorts:
    colour += step
    return colour - ((colour > q - 1) & q)


@subroutine
def recolour_slab(field: Shorts1, sides: Ints1, axis: int, q: int, random: Ints1, slacks: Shorts1) -> None:
    side, n_before, n_after = sides[axis], 1, 1
    for other in range(len(sides)):
        n_before *= sides[other] if other < axis else 1
        n_after *= sides[other] if other > axis else 1
    if n_before * n_after > _LARGEST_WALL:
        return
    step, bits = scaled(random_shorts(random), q), np.uint64(random[0])
    first = np.int64((bits >> np.uint64(32)) * np.uint64(side) >> np.uint64(32))
    thickness = 1 + np.int64((bits & np.uint64(2**32 - 1)) * np.uint64(side - 1) >> np.uint64(32))
    change = filled(0)
    for inside, outside in ((first, first + side - 1), (first + thickness - 1, first + thickness)):
        inside, outside = inside % side, outside % side
        for row in range(0, n_before * side, side):
            for k in range(n_after):
                colour, beyond = read(field, (row + inside) * n_after + k), read(field, (row + outside) * n_after + k)
                change += (shifted(colour, step, q) == beyond) - (colour == beyond)
    if q == 2:
        change = scaled(change + 2 * _LARGEST_WALL, 2**15) - _LARGEST_WALL  # heights count pairs of bonds
    allowed = (change <= larger(read(slacks, 0), 0)) & (step > 0)
    if any_true(allowed):
        write(slacks, 0, read(slacks, 0) - (change & allowed))
        for row in range(0, n_before * side, side):
            for start, stop in ((first, min(first + thickness, side)), (0, first + thickness - side)):
                for site in range((row + start) * n_after, (row + stop) * n_after):
                    write(field, site, shifted(read(field, site), step & allowed, q))
