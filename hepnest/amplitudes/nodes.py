"""The arithmetic of a tape: each node is a sum of products of two earlier values.

A value is a scalar, a two-component spinor, or a vector held as the matrix V⁰ + V⃗·σ⃗: 1, 2 or 4 complex numbers.
A real scalar or vector takes half of the slots, and the same formulas spend a half or a quarter of the time on it.
"""

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.jit import inline, subroutine
from hepnest.numerics.memory import load, load_complex, store
from hepnest.numerics.simd import ComplexPack, Pack, add_product, conjugate, make_complex, splat

# Products, by the size of their result.
SCALE = 0  # any size: a scalar times a value
TWICE_DOT, SPINOR_DOT = 1, 2  # 1: 2 a·b of vectors; a₀b₁ − a₁b₀ of spinors of one handedness
SLASH_LEFT, SLASH_RIGHT = 1, 2  # 2: a vector acts on a spinor of that handedness
OUTER = 1  # 4: half the current of a right-handed and a left-handed spinor
# Added to a product, for each operand that is real. If only one of two like operands is, it comes first.
FIRST_REAL, SECOND_REAL = 3, 6
_BOTH_REAL = FIRST_REAL + SECOND_REAL
REAL = 8  # added to a node's size

Spinor = tuple[ComplexPack, ComplexPack]
Matrix = tuple[ComplexPack, ComplexPack, ComplexPack, ComplexPack]


@inline
def _zero() -> ComplexPack:
    return make_complex(0.0, 0.0)


@inline
def _spinor(work: Array, slot: int) -> Spinor:
    return load_complex(work, slot), load_complex(work, slot + 2)


@inline
def store_spinor(work: Array, slot: int, f: Spinor) -> None:
    store(work, slot, f[0])
    store(work, slot + 2, f[1])


@inline
def _vector(work: Array, slot: int) -> Matrix:
    return _spinor(work, slot) + _spinor(work, slot + 4)


@inline
def store_vector(work: Array, slot: int, v: Matrix) -> None:
    store_spinor(work, slot, v[:2])
    store_spinor(work, slot + 4, v[2:])


@inline
def _real_vector(work: Array, slot: int) -> Matrix:
    corner = load_complex(work, slot + 1)
    return load(work, slot), corner, conjugate(corner), load(work, slot + 3)


@inline
def store_real_vector(work: Array, slot: int, upper: Pack, corner: ComplexPack, lower: Pack) -> None:
    """Its matrix is Hermitian."""
    store(work, slot, upper)
    store(work, slot + 1, corner)
    store(work, slot + 3, lower)


@inline
def _twice_dot(zero: ComplexPack, a: Matrix, b: Matrix) -> ComplexPack:
    diagonal = add_product(add_product(zero, a[0], b[3]), a[3], b[0])
    return add_product(add_product(diagonal, -a[1], b[2]), -a[2], b[1])


@inline
def _add_to_spinor(s: Spinor, a: ComplexPack, f: Spinor) -> Spinor:
    return add_product(s[0], a, f[0]), add_product(s[1], a, f[1])


@inline
def _add_to_vector(s: Matrix, a: ComplexPack, v: Matrix) -> Matrix:
    return _add_to_spinor(s[:2], a, v[:2]) + _add_to_spinor(s[2:], a, v[2:])


@inline
def _add_slashed(s: Spinor, c: float, v: Matrix, f: Spinor) -> Spinor:
    return _add_to_spinor(_add_to_spinor(s, c * f[0], (v[0], v[2])), c * f[1], (v[1], v[3]))


@inline
def _adjugate(v: Matrix) -> Matrix:
    return v[3], -v[1], -v[2], v[0]


@inline
def _add_real_scalar_term(s: Pack, work: Array, product: int, i: int, j: int, c: float) -> Pack:
    if product == TWICE_DOT + _BOTH_REAL:
        return add_product(s, c, _twice_dot(splat(0.0), _real_vector(work, i), _real_vector(work, j)))
    return add_product(s, c * load(work, i), load(work, j))


@inline
def _add_scalar_term(s: ComplexPack, work: Array, product: int, i: int, j: int, c: float) -> ComplexPack:
    if product == SPINOR_DOT:
        f, g = _spinor(work, i), _spinor(work, j)
        return add_product(s, c, add_product(f[0] * g[1], -f[1], g[0]))
    if product == TWICE_DOT + FIRST_REAL:
        return add_product(s, c, _twice_dot(_zero(), _real_vector(work, i), _vector(work, j)))
    if product == TWICE_DOT:
        return add_product(s, c, _twice_dot(_zero(), _vector(work, i), _vector(work, j)))
    if product == SCALE + FIRST_REAL:
        return add_product(s, c * load(work, i), load_complex(work, j))
    if product == SCALE:
        return add_product(s, c * load_complex(work, i), load_complex(work, j))
    return add_product(s, 1.0, _add_real_scalar_term(splat(0.0), work, product, i, j, c))


@inline
def _add_spinor_term(s: Spinor, work: Array, product: int, i: int, j: int, c: float) -> Spinor:
    if product == SLASH_LEFT + FIRST_REAL:
        return _add_slashed(s, c, _real_vector(work, i), _spinor(work, j))
    if product == SLASH_RIGHT + FIRST_REAL:
        return _add_slashed(s, c, _adjugate(_real_vector(work, i)), _spinor(work, j))
    if product == SLASH_LEFT:
        return _add_slashed(s, c, _vector(work, i), _spinor(work, j))
    if product == SLASH_RIGHT:
        return _add_slashed(s, c, _adjugate(_vector(work, i)), _spinor(work, j))
    if product == SCALE + FIRST_REAL:
        return _add_to_spinor(s, c * load(work, i), _spinor(work, j))
    return _add_to_spinor(s, c * load_complex(work, i), _spinor(work, j))


@inline
def _add_real_vector_term(s: Matrix, work: Array, i: int, j: int, c: float) -> Matrix:
    return _add_to_vector(s, c * load(work, i), _real_vector(work, j))


@inline
def _add_vector_term(s: Matrix, work: Array, product: int, i: int, j: int, c: float) -> Matrix:
    if product == OUTER:
        right, left = _spinor(work, i), _spinor(work, j)
        row = -left[1], left[0]
        return _add_to_spinor(s[:2], c * right[0], row) + _add_to_spinor(s[2:], c * right[1], row)
    if product == SCALE + FIRST_REAL:
        return _add_to_vector(s, c * load(work, i), _vector(work, j))
    if product == SCALE + SECOND_REAL:
        return _add_to_vector(s, c * load_complex(work, i), _real_vector(work, j))
    if product == SCALE:
        return _add_to_vector(s, c * load_complex(work, i), _vector(work, j))
    return _add_real_vector_term(s, work, i, j, c)


@subroutine
def run_nodes(work: Array, nodes: Array, terms: Array, coefficients: Array) -> None:
    """A node has its size, its slot and the end of its terms. A term has a product and two slots."""
    first = np.uint32(0)
    for k in range(len(nodes)):
        size, out, end = nodes[k, 0], nodes[k, 1], nodes[k, 2]
        if size == 1 + REAL:
            x = splat(0.0)
            for t in range(first, end):
                x = _add_real_scalar_term(x, work, terms[t, 0], terms[t, 1], terms[t, 2], coefficients[t])
            store(work, out, x)
        elif size == 4 + REAL:
            h = splat(0.0), _zero(), _zero(), splat(0.0)
            for t in range(first, end):
                h = _add_real_vector_term(h, work, terms[t, 1], terms[t, 2], coefficients[t])
            store_real_vector(work, out, h[0], h[1], h[3])
        elif size == 1:
            z = _zero()
            for t in range(first, end):
                z = _add_scalar_term(z, work, terms[t, 0], terms[t, 1], terms[t, 2], coefficients[t])
            store(work, out, z)
        elif size == 2:
            f = _zero(), _zero()
            for t in range(first, end):
                f = _add_spinor_term(f, work, terms[t, 0], terms[t, 1], terms[t, 2], coefficients[t])
            store_spinor(work, out, f)
        else:
            v = _zero(), _zero(), _zero(), _zero()
            for t in range(first, end):
                v = _add_vector_term(v, work, terms[t, 0], terms[t, 1], terms[t, 2], coefficients[t])
            store_vector(work, out, v)
        first = end
