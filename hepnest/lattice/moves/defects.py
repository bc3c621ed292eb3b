"""Moves of a user's model for the walls and windings that no single site can undo without passing the ceiling.

Without them, ln Z of 3 × 16 spins was too low by twice its error.
"""

import math

from hepnest.lattice.moves.custom import N_TERMS, called
from hepnest.lattice.moves.uniforms import two_uniforms
from hepnest.numerics.arrays import Floats1, Ints1, Ints2
from hepnest.numerics.jit import inline, subroutine
from hepnest.numerics.memory import load, store
from hepnest.numerics.simd import LANES, Pack

_EXCHANGE, _REFLECT, _TWIST = range(3)

Axis = tuple[int, int]  # its side and its stride
Move = tuple[int, int, float, float]  # its kind, its plane, and two values or a twist


@inline
def _moved(x: float, plane: int, move: Move, settings: Floats1) -> float:
    kind, chosen, a, b = move
    if kind != _TWIST and plane != chosen:
        return x
    if kind == _EXCHANGE:
        return b if x == a else a if x == b else x
    x, width = x + a * plane if kind == _TWIST else a + b - x, settings[2] - settings[1]
    return x - width * math.floor((x - settings[1]) / width)


@inline
def _change_at(
    field: Floats1, neighbours: Ints2, terms: Ints1, settings: Floats1, axis: Axis, lane: int, move: Move,
    plane: int, site: int,
) -> float:  # fmt: skip
    """Of a site's own term, and of the bonds that lead forward from it."""
    (side, stride), old = axis, field[site * LANES + lane]
    new = _moved(old, plane, move, settings)
    change = called(terms[0], (new,)) - called(terms[0], (old,)) if new != old else 0.0
    for other in neighbours[site, : neighbours.shape[1] // 2]:
        beside = field[other * LANES + lane]
        moved = _moved(beside, other // stride % side, move, settings)
        if new != old or moved != beside:
            change += called(terms[1], (new, moved)) - called(terms[1], (old, beside))
    return change


@inline
def _move_plane(field: Floats1, settings: Floats1, axis: Axis, lane: int, move: Move, plane: int, n_sites: int) -> None:
    side, stride = axis
    for start in range(plane * stride, n_sites, side * stride):
        for site in range(start, start + stride):
            field[site * LANES + lane] = _moved(field[site * LANES + lane], plane, move, settings)


@subroutine
def _attempt(
    field: Floats1, neighbours: Ints2, terms: Ints1, settings: Floats1, axis: Axis, lane: int, move: Move, slack: float
) -> float:
    """Returns the slack that is left."""
    (side, stride), change = axis, 0.0
    first, n_planes = (0, side) if move[0] == _TWIST else (move[1] + side - 1, 2)  # bonds lead forward from these
    for turn in range(first, first + n_planes):
        plane = turn % side
        for start in range(plane * stride, len(neighbours), side * stride):
            for site in range(start, start + stride):
                change += _change_at(field, neighbours, terms, settings, axis, lane, move, plane, site)
    if not change <= max(slack, 0.0):
        return slack
    for turn in range(first, first + n_planes):
        _move_plane(field, settings, axis, lane, move, turn % side, len(neighbours))
    return slack - change


@subroutine
def undo_defects(
    field: Floats1, neighbours: Ints2, terms: Ints1, settings: Floats1, twists: bool,
    random: Ints1, slack: Pack, scratch: Floats1,
) -> Pack:  # fmt: skip
    """`terms` end in the sides. Each thin plane has its first site set anew, and the others follow by a symmetry."""
    store(scratch, 0, slack)
    stride, is_discrete = len(neighbours), settings[0] != 0
    for side in terms[N_TERMS:]:
        stride //= side
        is_thin = 1 < len(neighbours) // side < 2 * neighbours.shape[1]  # a wall costs less than a few excitations
        for _ in range(side if is_thin else 0):
            u, v = two_uniforms(random)
            store(scratch, 1, u)
            store(scratch, 2, v)
            for lane in range(LANES):
                plane, share = int(scratch[LANES + lane] * side), scratch[2 * LANES + lane]
                if is_discrete:
                    kind, new = _EXCHANGE, settings[1 + int(share * (len(settings) - 1))]
                else:
                    kind, new = _REFLECT, settings[1] + share * (settings[2] - settings[1])
                move = kind, plane, field[plane * stride * LANES + lane], new
                if new != move[2]:
                    scratch[lane] = _attempt(
                        field, neighbours, terms, settings, (side, stride), lane, move, scratch[lane]
                    )
        if twists and not is_discrete:
            store(scratch, 1, two_uniforms(random)[0])
            for lane in range(LANES):
                move = _TWIST, 0, math.copysign((settings[2] - settings[1]) / side, scratch[LANES + lane] - 0.5), 0.0
                scratch[lane] = _attempt(field, neighbours, terms, settings, (side, stride), lane, move, scratch[lane])
    return load(scratch, 0)
