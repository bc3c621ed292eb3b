"""One particle into two: the step that every map is made of."""

import math

from hepnest.numerics.arrays import Array
from hepnest.numerics.elementary import atan2, sin_cos
from hepnest.numerics.jit import inline, subroutine
from hepnest.numerics.lorentz import Momentum, boost
from hepnest.numerics.simd import Mask, Pack, maximum, splat, sqrt, where

# A polar axis in the parent's rest frame: the cosine and sine of its azimuth, the sine and cosine of its angle to z.
type Axis = tuple[Pack, Pack, Pack, Pack]


@inline
def z_axis() -> Axis:
    return splat(1.0), splat(0.0), splat(0.0), splat(1.0)


@inline
def reference(along_beam: Mask, energy: Pack, masses: Array) -> Momentum:
    """The second beam, or the whole system."""
    beam = pz = 0.5 * energy
    if masses[0] or masses[1]:
        beam += 0.5 * (masses[1] ** 2 - masses[0] ** 2) / energy
        pz = sqrt(maximum(beam * beam - masses[1] ** 2, 0.0))
    return where(along_beam, beam, energy), splat(0.0), splat(0.0), where(along_beam, -pz, 0.0)


@inline
def axis_against(vector: Momentum, parent: Momentum, mass: Pack) -> tuple[Axis, Pack, Pack]:
    """The axis opposite a vector with no transverse part, and that vector's energy and momentum, in the rest frame."""
    energy, seen_x, seen_y, along = boost(vector, parent, mass, -1.0)
    pt = sqrt(parent[1] * parent[1] + parent[2] * parent[2])
    size = sqrt(seen_x * seen_x + seen_y * seen_y + along * along)
    per_pt, per_size = where(pt > 0.0, 1.0 / pt, 0.0), where(size > 0.0, -1.0 / size, 0.0)
    x, y = where(pt > 0.0, parent[1] * per_pt, 1.0), parent[2] * per_pt
    return (x, y, (seen_x * x + seen_y * y) * per_size, where(size > 0.0, along * per_size, 1.0)), energy, size


@inline
def breakup_momentum(mass: Pack, first: Pack, second: Pack) -> Pack:
    heavy, light = first + second, first - second
    return sqrt(maximum((mass - heavy) * (mass + heavy) * (mass - light) * (mass + light), 0.0)) / (2.0 * mass)


@inline
def rest_energy(size: Pack, mass2: Pack) -> Pack:
    return sqrt(size * size + mass2)


@subroutine
def daughter(parent: Momentum, mass: Pack, energy: Pack, size: Pack, axis: Axis, versine: Pack, turn: Pack) -> Momentum:
    """The daughter of this energy and momentum, at 1 − cos θ = `versine` and φ = 2π `turn`, in its parent's frame."""
    sine, cosine = sin_cos(2.0 * math.pi * turn)
    transverse, along = size * sqrt(maximum(versine * (2.0 - versine), 0.0)), size * (1.0 - versine)
    across, normal = transverse * cosine * axis[3] + along * axis[2], transverse * sine
    at_rest = (
        energy,
        across * axis[0] - normal * axis[1],
        across * axis[1] + normal * axis[0],
        along * axis[3] - transverse * cosine * axis[2],
    )
    return boost(at_rest, parent, mass, 1.0)


@inline
def angles(p: Momentum, parent: Momentum, mass: Pack, axis: Axis) -> tuple[Pack, tuple[Pack, Pack]]:
    """The inverse of `daughter`: its versine, and its components across the axis, for `turn_of`."""
    _, x, y, z = boost(p, parent, mass, -1.0)
    across, normal = x * axis[0] + y * axis[1], y * axis[0] - x * axis[1]
    along, in_plane = across * axis[2] + z * axis[3], across * axis[3] - z * axis[2]
    transverse2 = in_plane * in_plane + normal * normal
    size = sqrt(transverse2 + along * along)
    forward = along > 0.0
    return where(forward, transverse2, size - along) / (size * where(forward, size + along, 1.0)), (in_plane, normal)


@inline
def turn_of(across: tuple[Pack, Pack]) -> Pack:
    turn = atan2(across[1], across[0]) * (0.5 / math.pi)
    return where(turn < 0.0, turn + 1.0, turn)
