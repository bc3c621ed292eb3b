"""The maps of one step of a channel, each with its inverse and density.

A step joins two clusters. Its mass follows a Breit-Wigner or a power law, starting from their threshold.
Its polar angle follows a power law too: in t for a t-channel step, and otherwise in the second cluster's energy.
"""

from hepnest.numerics.elementary import atan2, clip, exp, log, sin_cos
from hepnest.numerics.jit import inline
from hepnest.numerics.simd import Pack, any_lane, maximum, minimum, splat, sqrt, where

# The columns of a table of steps.
(
    PARENT,  # nodes
    FIRST,
    SECOND,
    PROBABILITY,  # among the parent's steps
    CUMULATIVE,
    LOWEST,  # limits of the squared mass
    HIGHEST,
    FOLLOWS_THRESHOLD,  # 1 if the lower limit rises with the clusters' masses
    POLE,  # M²
    POLE_WIDTH,  # MΓ, or 0 for a power law
    SOFTENING,  # of the power law, in GeV²; negative if it falls from the upper limit
    IS_EXCHANGE,  # 1 for a t-channel step
    EXCHANGED,  # its M²
    ANGLE_SOFTENING,  # in GeV²
    ALONG_BEAM,  # 1 if the polar axis lies against the second beam, and not against the whole system
    IS_LIMITED,  # 1 if cuts limit the angles, by these of each cluster:
    FIRST_PT,  # its least transverse momentum
    SECOND_PT,
    FIRST_MT,  # and transverse mass
    SECOND_MT,
    KIND,  # steps that differ only by an exchange of identical particles are of one kind, and learn together
    HAS_GRID,  # a column for each of its grids, which is 0 while that is flat
) = range(22)

# The grids of a kind of step.
MASS_GRID, POLAR_GRID, AZIMUTH_GRID, SPLIT_GRID, N_GRIDS = range(5)
N_COLUMNS = HAS_GRID + N_GRIDS

FLAT = 1e100  # the softening of an angle that follows no power law
_FLATTEST = 100.0  # a power law that is softened by this many times its range is as good as flat


@inline
def lower_limit(lowest: Pack, follows: Pack, least_pt: Pack, first2: Pack, second2: Pack) -> tuple[Pack, Pack]:
    """Of the squared mass: the limit that the map uses, and the threshold if both clusters need `least_pt`."""
    first, second = first2 + least_pt * least_pt, second2 + least_pt * least_pt
    threshold = first + second + 2.0 * sqrt(first * second)
    return maximum(follows * threshold, lowest), threshold


@inline
def power_law(x: Pack, extent: Pack, softening: Pack) -> Pack:
    """z from 0 to `extent`, with a density that falls as 1/(z + softening)."""
    return softening * (exp(x * log(1.0 + extent / softening)) - 1.0)


@inline
def power_law_inverse(z: Pack, extent: Pack, softening: Pack, wants_x: bool) -> tuple[Pack, Pack]:
    """x, if it is wanted, and its derivative."""
    inside = clip(z, 0.0, extent)
    per_span = 1.0 / log(1.0 + extent / softening)
    return log(1.0 + inside / softening) * per_span if wants_x else z, per_span / (inside + softening)


@inline
def _mass_softening(low: Pack, pole: Pack, softening: Pack) -> Pack:
    return where(softening < 0.0, -softening, softening + 0.3 * maximum(low - pole, 0.0))


@inline
def _arc(start: Pack, end: Pack, width: Pack) -> Pack:
    """atan(end/width) − atan(start/width), without cancellation far from the peak."""
    return atan2((end - start) * width, width * width + start * end)


@inline
def squared_mass(x: Pack, low: Pack, high: Pack, pole: Pack, width: Pack, softening: Pack) -> Pack:
    s = low
    if any_lane(width == 0.0):
        distance = power_law(x, high - low, _mass_softening(low, pole, softening))
        s = where(softening < 0.0, high - distance, low + distance)
    if any_lane(width > 0.0):
        start = low - pole
        sine, cosine = sin_cos(x * _arc(start, high - pole, width))
        s = where(width > 0.0, pole + width * (start * cosine + width * sine) / (width * cosine - start * sine), s)
    return clip(s, low, high)


@inline
def squared_mass_inverse(
    s: Pack, low: Pack, high: float, pole: float, width: float, softening: float, wants_x: bool
) -> tuple[Pack, Pack]:
    """x, if it is wanted, and its derivative."""
    if not width:
        distance = high - s if softening < 0 else s - low
        return power_law_inverse(distance, high - low, _mass_softening(low, splat(pole), splat(softening)), wants_x)
    offset, per_arc = s - pole, 1.0 / _arc(low - pole, splat(high - pole), splat(width))
    x = _arc(low - pole, offset, splat(width)) * per_arc if wants_x else s
    return x, per_arc * width / (offset * offset + width * width)


@inline
def polar_softening(
    size: Pack, second_energy: Pack, energy: Pack, momentum: Pack, shift: Pack, softening: Pack, start: Pack
) -> Pack:
    """Of 1 − cos θ from its `start`, for a density that falls as 1/(shift + 2 r·p₂).

    The reference vector r has this energy and momentum, and the second cluster has the momentum `size`.
    """
    closest = shift + 2.0 * (energy * second_energy - momentum * size)
    return minimum((maximum(closest, 0.0) + softening) / (2.0 * momentum * size) + start, _FLATTEST)
