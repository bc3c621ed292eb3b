"""SU(3) links, as whole matrices. They move through three SU(2) subgroups, after Cabibbo and Marinari."""

from hepnest.lattice.moves.links import LinkSums, lower_staple, no_sums, upper_staple, with_update
from hepnest.lattice.moves.order import site_after
from hepnest.lattice.moves.su2 import Quaternion, rotation
from hepnest.numerics.arrays import Floats1, Ints1, Ints2
from hepnest.numerics.jit import inline, subroutine
from hepnest.numerics.memory import load_complex, store
from hepnest.numerics.simd import ComplexPack, Pack, add_product, conjugate, splat

_SLOTS = 18
SCRATCH = 2 * _SLOTS
_PART, _STAPLES = range(2)  # the matrices of the scratch space


@inline
def _slot(matrix: int, row: int, column: int) -> int:
    return _SLOTS * matrix + 6 * row + 2 * column


@inline
def _entry(matrices: Floats1, matrix: int, row: int, column: int) -> ComplexPack:
    return load_complex(matrices, _slot(matrix, row, column))


@subroutine
def _set_part(scratch: Floats1, left: Floats1, a: int, right: Floats1, b: int) -> None:
    """part = A B"""
    for i in range(3):
        for j in range(3):
            total = _entry(left, a, i, 0) * _entry(right, b, 0, j)
            for k in range(1, 3):
                total = add_product(total, _entry(left, a, i, k), _entry(right, b, k, j))
            store(scratch, _slot(_PART, i, j), total)


@subroutine
def _add_staple(scratch: Floats1, field: Floats1, link: int, is_upper: bool) -> None:
    """staples += link part†, or part† link"""
    for i in range(3):
        for j in range(3):
            total = _entry(scratch, _STAPLES, i, j)
            if is_upper:
                for k in range(3):
                    total = add_product(total, _entry(field, link, i, k), conjugate(_entry(scratch, _PART, j, k)))
            else:
                for k in range(3):
                    total = add_product(total, conjugate(_entry(scratch, _PART, k, i)), _entry(field, link, k, j))
            store(scratch, _slot(_STAPLES, i, j), total)


@subroutine
def _rotate_rows(matrices: Floats1, matrix: int, i: int, j: int, step: Quaternion) -> None:
    for column in range(3):
        top, bottom = _entry(matrices, matrix, i, column), _entry(matrices, matrix, j, column)
        store(matrices, _slot(matrix, i, column), add_product(step[0] * top, step[1], bottom))
        store(matrices, _slot(matrix, j, column), add_product(conjugate(step[0]) * bottom, -conjugate(step[1]), top))


@subroutine
def sweep_su3(
    field: Floats1,
    neighbours: Ints2,
    start: int,
    afresh: bool,
    random: Ints1,
    slack: Pack,
    drift: Pack,
    scratch: Floats1,
) -> tuple[Pack, LinkSums]:
    d, sums = neighbours.shape[1] // 2, no_sums()
    for axis in range(d):
        for k in range(len(neighbours)):
            site = site_after(start, k, len(neighbours))
            for slot in range(_SLOTS):
                store(scratch, _slot(_STAPLES, 0, 0) + slot, splat(0.0))
            for across in range(d):
                if across != axis:
                    a, b, c = upper_staple(neighbours, site, axis, across)
                    _set_part(scratch, field, c, field, b)
                    _add_staple(scratch, field, a, True)
                    a, b, c = lower_staple(neighbours, site, axis, across)
                    _set_part(scratch, field, b, field, a)
                    _add_staple(scratch, field, c, False)
            link = site * d + axis
            _set_part(scratch, field, link, scratch, _STAPLES)
            slack += drift
            for i in range(3):
                j = (i + 1) % 3
                diagonal = _entry(scratch, _PART, i, i) + conjugate(_entry(scratch, _PART, j, j))
                off_diagonal = _entry(scratch, _PART, i, j) - conjugate(_entry(scratch, _PART, j, i))
                step, slack, squared_slope = rotation((diagonal, off_diagonal), 1 / 3, afresh, random, slack)
                _rotate_rows(field, link, i, j, step)
                _rotate_rows(scratch, _PART, i, j, step)
                sums = with_update(sums, slack, squared_slope)
    return slack, (sums[0] / 3.0, sums[1] / 3.0, sums[2] / 3.0)
