"""The angles of a two-body step that leave both clusters enough transverse momentum.

If the polar axis lies against a beam, a cluster with the share z of its parent's light-cone momentum has the
transverse momentum z P ± k. P is the parent's, k is the one about the axis, and the azimuth is the angle between them.
"""

import math

from hepnest.numerics.elementary import atan2, clip
from hepnest.numerics.jit import inline, subroutine
from hepnest.numerics.lorentz import Momentum
from hepnest.numerics.simd import Pack, maximum, minimum, sqrt, where

type Pair = tuple[Pack, Pack]  # for the first cluster and the second
type Range = tuple[Pack, Pack]  # a start and an extent

_NARROWEST = 1e-12


@inline
def least_pt(own_limit: Pack, least_transverse_mass: Pack, mass2: Pack) -> Pack:
    """A cluster's transverse mass is at least the sum of those of its parts."""
    return sqrt(maximum(least_transverse_mass * least_transverse_mass - mass2, own_limit * own_limit))


@inline
def drift_of(parent: Momentum, mass: Pack) -> Pack:
    return sqrt(parent[1] * parent[1] + parent[2] * parent[2]) / mass


@inline
def _half_angles(size: Pack, energy: Pack, drift: Pack, limit: Pack) -> Pair:
    """tan(θ/2) of the cones, forward and backward, in which no azimuth takes a cluster to its limit."""
    missing, swing = limit - energy * drift, size * drift
    scale = 1.0 / (size + sqrt(maximum(size * size - (missing - swing) * (missing + swing), 0.0)))
    return maximum(missing - swing, 0.0) * scale, maximum(missing + swing, 0.0) * scale


@subroutine
def versine_range(size: Pack, energies: Pair, drift: Pack, limits: Pair) -> Range:
    """Of 1 − cos θ. `size` and `energies` are in the parent's rest frame, and `drift` is its pT over its mass."""
    first, second = _half_angles(size, energies[0], drift, limits[0]), _half_angles(size, energies[1], drift, limits[1])
    forward, backward = minimum(maximum(first[0], second[1]), 1e50), minimum(maximum(first[1], second[0]), 1e50)
    start, end = 2.0 * forward * forward / (1.0 + forward * forward), 2.0 / (1.0 + backward * backward)
    return start, maximum(end - start, _NARROWEST)


@inline
def _excluded_turn(carried: Pack, k: Pack, limit: Pack) -> Pack:
    """How far, in turns, k must point away from straight against z P."""
    cosine, radius = carried * carried + k * k - limit * limit, 2.0 * carried * k
    angle = atan2(sqrt(maximum((radius - cosine) * (radius + cosine), 0.0)), cosine)
    return where(radius > 0.0, angle * (0.5 / math.pi), 0.0)


@subroutine
def turn_range(size: Pack, energies: Pair, drift: Pack, limits: Pair, versine: Pack) -> Range:
    """Of the azimuth in turns, from 0 to 1/2. Its mirror image is allowed too."""
    along, k = size * (1.0 - versine), size * sqrt(maximum(versine * (2.0 - versine), 0.0))
    start = _excluded_turn((energies[1] - along) * drift, k, limits[1])
    end = 0.5 - _excluded_turn((energies[0] + along) * drift, k, limits[0])
    return start, maximum(end - start, _NARROWEST)


@inline
def turn_within(x: Pack, arc: Range) -> Pack:
    turn = arc[0] + 2.0 * minimum(x, 1.0 - x) * arc[1]
    return where(x < 0.5, turn, 1.0 - turn)


@inline
def turn_within_inverse(turn: Pack, arc: Range) -> Pack:
    x = clip((minimum(turn, 1.0 - turn) - arc[0]) / (2.0 * arc[1]), 0.0, 0.5)
    return where(turn < 0.5, x, 1.0 - x)
