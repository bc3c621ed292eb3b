"""U(1) links, each a complex number."""

import math

from hepnest.lattice.moves.links import LinkSums, lower_staple, no_sums, upper_staple, with_update
from hepnest.lattice.moves.order import site_after
from hepnest.lattice.moves.uniforms import two_uniforms
from hepnest.numerics.arrays import Floats1, Ints1, Ints2
from hepnest.numerics.elementary import atan2, sin_cos
from hepnest.numerics.jit import inline, subroutine
from hepnest.numerics.memory import load_complex, store
from hepnest.numerics.simd import (
    ComplexPack,
    Pack,
    any_lane,
    conjugate,
    make_complex,
    maximum,
    nearest,
    real_part,
    splat,
    sqrt,
    where,
)


@inline
def imaginary_part(z: ComplexPack) -> Pack:
    return real_part(z * make_complex(0.0, -1.0))


@inline
def _upper(field: Floats1, neighbours: Ints2, site: int, axis: int, across: int) -> ComplexPack:
    a, b, c = upper_staple(neighbours, site, axis, across)
    return load_complex(field, 2 * a) * conjugate(load_complex(field, 2 * c) * load_complex(field, 2 * b))


@inline
def _plaquette(field: Floats1, neighbours: Ints2, site: int, axis: int, across: int) -> ComplexPack:
    link = site * (neighbours.shape[1] // 2) + axis
    return load_complex(field, 2 * link) * _upper(field, neighbours, site, axis, across)


@subroutine
def sweep_u1(
    field: Floats1, neighbours: Ints2, start: int, afresh: bool, random: Ints1, slack: Pack, drift: Pack
) -> tuple[Pack, LinkSums]:
    """Each link is drawn from the arc that the ceiling allows: from the far half of it, unless `afresh`."""
    d, sums = neighbours.shape[1] // 2, no_sums()
    for axis in range(d):
        for k in range(len(neighbours)):
            site = site_after(start, k, len(neighbours))
            staples = make_complex(0.0, 0.0)
            for across in range(d):
                if across != axis:
                    a, b, c = lower_staple(neighbours, site, axis, across)
                    corner = conjugate(load_complex(field, 2 * b) * load_complex(field, 2 * a))
                    staples += _upper(field, neighbours, site, axis, across) + corner * load_complex(field, 2 * c)
            slot = 2 * (site * d + axis)
            loop = load_complex(field, slot) * staples
            size = sqrt(maximum(real_part(staples * conjugate(staples)), 1e-300))
            inverse = 1.0 / size
            lowest = maximum((real_part(loop) - maximum(slack, 0.0)) * inverse, -1.0)
            u, v = two_uniforms(random)
            sine, cosine = sin_cos(u * atan2(sqrt(maximum(1.0 - lowest * lowest, 0.0)), lowest))
            side = v - 0.5 if afresh else imaginary_part(loop)
            store(field, slot, make_complex(cosine, where(side > 0.0, -sine, sine)) * conjugate(staples) * inverse)
            slack += drift + size * cosine - real_part(loop)
            sums = with_update(sums, slack, imaginary_part(loop) * imaginary_part(loop))
    return slack, sums


@subroutine
def add_flux(field: Floats1, neighbours: Ints2, shape: Ints1, turn: int, random: Ints1, slack: Pack) -> Pack:
    """Spreads one more or one fewer quantum of flux over the planes of one orientation, which take turns.

    Local moves would have to take a plaquette through −1 for that.
    """
    d = len(shape)
    axis = turn % d
    across = (axis + 1 + turn // d % (d - 1)) % d
    loops = make_complex(0.0, 0.0)
    for site in range(len(neighbours)):
        loops += _plaquette(field, neighbours, site, axis, across)
    angle = 2 * math.pi / (shape[axis] * shape[across])
    sign = where(two_uniforms(random)[0] < 0.5, -1.0, 1.0)
    change = real_part(loops * make_complex(1 - math.cos(angle), sign * -math.sin(angle)))
    allowed = change <= maximum(slack, 0.0)
    if any_lane(allowed):
        sign = where(allowed, sign, 0.0)
        for site in range(len(neighbours)):
            x, y = _coordinate(shape, site, axis), _coordinate(shape, site, across)
            _rotate(field, site * d + axis, sign * (-angle * y))
            if y == shape[across] - 1:
                _rotate(field, site * d + across, sign * (2 * math.pi * x / shape[axis]))
    return slack - where(allowed, change, 0.0)


@inline
def _coordinate(shape: Ints1, site: int, axis: int) -> int:
    for later in range(axis + 1, len(shape)):
        site //= shape[later]
    return site % shape[axis]


@inline
def _rotate(field: Floats1, link: int, angle: Pack) -> None:
    sine, cosine = sin_cos(angle)
    store(field, 2 * link, load_complex(field, 2 * link) * make_complex(cosine, sine))


@subroutine
def topological_charge(field: Floats1, neighbours: Ints2) -> Pack:
    total = splat(0.0)
    for site in range(len(neighbours)):
        loop = _plaquette(field, neighbours, site, 0, 1)
        total += atan2(imaginary_part(loop), real_part(loop))
    return nearest(total / (2 * math.pi))
