"""External states.

Fermions and antifermions alike are columns that flow into the diagram: u if incoming, v if outgoing.
Massless vectors have ε⁰ = 0 in the frame of the momenta, as in HELAS.
"""

import math

from hepnest.amplitudes.nodes import Matrix, Spinor, store_real_vector, store_spinor, store_vector
from hepnest.model.particles import FERMION, VECTOR
from hepnest.numerics.arrays import Array
from hepnest.numerics.jit import inline, subroutine
from hepnest.numerics.lorentz import Momentum
from hepnest.numerics.memory import store
from hepnest.numerics.simd import (
    Pack,
    absolute,
    conjugate,
    make_complex,
    real_part,
    splat,
    sqrt,
    where,
)

# A leg's slots: its incoming momentum, then its states. Those of a vector have spin −, + and 0 along the
# momentum, or are linearly polarised and so real. Those of a fermion are the left-handed halves of two states,
# then their right-handed halves. Without a mass, the first is purely left-handed and the second right-handed.
MOMENTUM, STATES, LEG_SLOTS = 0, 4, 28


@inline
def _helicity_spinors(p: Momentum, size: Pack) -> tuple[Spinor, Spinor]:
    """Eigenvectors of p⃗·σ⃗, for − and +, with phases that keep them precise along either beam and at rest."""
    length = where(size > 0.0, size, 1.0)
    along = where(size > 0.0, size + absolute(p[3]), 2.0)
    norm, is_backward = 1.0 / sqrt(2.0 * length * along), p[3] < 0.0
    upper = norm * make_complex(where(is_backward, p[1], along), where(is_backward, -p[2], 0.0))
    lower = norm * make_complex(where(is_backward, along, p[1]), where(is_backward, 0.0, p[2]))
    return (-conjugate(lower), conjugate(upper)), (upper, lower)


@inline
def _times(factor: Pack, f: Spinor) -> Spinor:
    return factor * f[0], factor * f[1]


@inline
def _dyad(factor: Pack, f: Spinor, g: Spinor) -> Matrix:
    row = conjugate(g[0]), conjugate(g[1])
    return _times(factor * f[0], row) + _times(factor * f[1], row)


@inline
def _store_real_part(work: Array, slot: int, v: Matrix) -> None:
    store_real_vector(work, slot, real_part(v[0]), 0.5 * (v[1] + conjugate(v[2])), real_part(v[3]))


@subroutine
def store_leg(work: Array, slot: int, p: Momentum, spin: float, mass: float, incoming: bool, circular: bool) -> None:
    sign = 1.0 if incoming else -1.0
    store_real_vector(work, slot, sign * (p[0] + p[3]), sign * make_complex(p[1], -p[2]), sign * (p[0] - p[3]))
    slot += STATES
    size = sqrt(p[1] * p[1] + p[2] * p[2] + p[3] * p[3])
    minus, plus = _helicity_spinors(p, size)
    if spin == FERMION:
        large = sqrt(p[0] + size)
        store_spinor(work, slot, _times(large, minus))
        store_spinor(work, slot + 12, _times(large, plus))
        if mass:
            small = sign * mass / large
            store_spinor(work, slot + 4, _times(small, plus))
            store_spinor(work, slot + 8, _times(small, minus))
    elif spin == VECTOR:
        if circular:
            store_vector(work, slot, _dyad(splat(math.sqrt(2.0)), minus, plus))
            store_vector(work, slot + 8, _dyad(splat(math.sqrt(2.0)), plus, minus))
        else:
            _store_real_part(work, slot, _dyad(splat(2.0), minus, plus))
            _store_real_part(work, slot + 4, _dyad(make_complex(0.0, 2.0), minus, plus))
        if mass:
            stretch = (p[0] + size) / mass
            a, b = _dyad(stretch, plus, plus), _dyad(1.0 / stretch, minus, minus)
            longitudinal = a[0] - b[0], a[1] - b[1], a[2] - b[2], a[3] - b[3]
            if circular:
                store_vector(work, slot + 16, longitudinal)
            else:
                _store_real_part(work, slot + 8, longitudinal)
    else:
        store(work, slot, splat(1.0))
