"""SU(2) links. The matrix [[a, b], [−b*, a*]] is kept as the pair (a, b), and so are sums of such matrices."""

import math

from hepnest.lattice.moves.links import LinkSums, lower_staple, no_sums, upper_staple, with_update
from hepnest.lattice.moves.order import site_after
from hepnest.lattice.moves.u1 import imaginary_part
from hepnest.lattice.moves.uniforms import two_uniforms
from hepnest.numerics.arrays import Floats1, Ints1, Ints2
from hepnest.numerics.elementary import sin_cos
from hepnest.numerics.jit import inline, subroutine
from hepnest.numerics.memory import load_complex, store
from hepnest.numerics.simd import (
    ComplexPack,
    Pack,
    add_product,
    conjugate,
    make_complex,
    maximum,
    real_part,
    sqrt,
    where,
)

type Quaternion = tuple[ComplexPack, ComplexPack]


@inline
def _link(field: Floats1, link: int) -> Quaternion:
    return load_complex(field, 4 * link), load_complex(field, 4 * link + 2)


@inline
def _times(p: Quaternion, q: Quaternion) -> Quaternion:
    return add_product(p[0] * q[0], -p[1], conjugate(q[1])), add_product(p[0] * q[1], p[1], conjugate(q[0]))


@inline
def _dagger(p: Quaternion) -> Quaternion:
    return conjugate(p[0]), -p[1]


@subroutine
def rotation(
    loop: Quaternion, weight: float, afresh: bool, random: Ints1, slack: Pack
) -> tuple[Quaternion, Pack, Pack]:
    """A step R for the local action −weight Re (R loop)[0], the slack after it, and the squared slope before.

    The trace is redrawn from all that the ceiling allows. The direction is reversed, which over-relaxes, or is drawn
    `afresh`.
    """
    trace, first = real_part(loop[0]), imaginary_part(loop[0])
    sideways = maximum(first * first + real_part(loop[1] * conjugate(loop[1])), 1e-300)
    size = sqrt(trace * trace + sideways)
    inverse = 1.0 / size
    old = trace * inverse
    u, v = two_uniforms(random)
    new = 1.0 - u * (1.0 - maximum(old - maximum(slack, 0.0) * (inverse * (1 / weight)), -1.0))
    new = where(v * v * (1.0 - old * old) < 1.0 - new * new, new, old)  # Haar's measure is √(1 − trace²)
    left = maximum(1.0 - new * new, 0.0)
    if afresh:
        u, v = two_uniforms(random)
        height = 2.0 * u - 1.0
        sine, cosine = sin_cos(2 * math.pi * v)
        target = (
            make_complex(new, height * sqrt(left)),
            make_complex(cosine, sine) * sqrt(left * (1.0 - height * height)),
        )
    else:
        scale = -sqrt(left / sideways)
        target = make_complex(new, first * scale), loop[1] * scale
    step = _times(target, _dagger((loop[0] * inverse, loop[1] * inverse)))
    return step, slack + weight * size * (new - old), weight * weight * sideways


@subroutine
def sweep_su2(
    field: Floats1, neighbours: Ints2, start: int, afresh: bool, random: Ints1, slack: Pack, drift: Pack
) -> tuple[Pack, LinkSums]:
    d, sums = neighbours.shape[1] // 2, no_sums()
    for axis in range(d):
        for k in range(len(neighbours)):
            site = site_after(start, k, len(neighbours))
            staples = make_complex(0.0, 0.0), make_complex(0.0, 0.0)
            for across in range(d):
                if across != axis:
                    a, b, c = upper_staple(neighbours, site, axis, across)
                    upper = _times(_link(field, a), _dagger(_times(_link(field, c), _link(field, b))))
                    staples = staples[0] + upper[0], staples[1] + upper[1]
                    a, b, c = lower_staple(neighbours, site, axis, across)
                    lower = _times(_dagger(_times(_link(field, b), _link(field, a))), _link(field, c))
                    staples = staples[0] + lower[0], staples[1] + lower[1]
            link = site * d + axis
            step, slack, squared_slope = rotation(
                _times(_link(field, link), staples), 1.0, afresh, random, slack + drift
            )
            new = _times(step, _link(field, link))
            store(field, 4 * link, new[0])
            store(field, 4 * link + 2, new[1])
            sums = with_update(sums, slack, squared_slope)
    return slack, sums
