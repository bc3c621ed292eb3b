"""Four-momenta as tuples of packs, (E, px, py, pz)."""

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.jit import inline, subroutine
from hepnest.numerics.memory import load, read_four_columns, store, write_four_columns
from hepnest.numerics.simd import Pack, fma, splat

METRIC = np.array([1.0, -1.0, -1.0, -1.0])  # for arrays of momenta, outside kernels

type Momentum = tuple[Pack, Pack, Pack, Pack]


@inline
def difference(p: Momentum, q: Momentum) -> Momentum:
    return p[0] - q[0], p[1] - q[1], p[2] - q[2], p[3] - q[3]


@inline
def square(p: Momentum) -> Pack:
    """Explicit fused operations give the same bits in every kernel. See `total`."""
    return fma(p[0], p[0], -fma(p[1], p[1], fma(p[2], p[2], p[3] * p[3])))


@inline
def boost(p: Momentum, frame: Momentum, mass: Pack, direction: float) -> Momentum:
    """Take p out of the rest frame of `frame` (direction 1) or into it (direction -1)."""
    energy = (p[0] * frame[0] + direction * (p[1] * frame[1] + p[2] * frame[2] + p[3] * frame[3])) / mass
    shift = direction * (p[0] + energy) / (frame[0] + mass)
    return energy, p[1] + shift * frame[1], p[2] + shift * frame[2], p[3] + shift * frame[3]


@inline
def load_momentum(work: Array, slot: int) -> Momentum:
    return load(work, slot), load(work, slot + 1), load(work, slot + 2), load(work, slot + 3)


@inline
def store_momentum(work: Array, slot: int, p: Momentum) -> None:
    for k in range(4):
        store(work, slot + k, p[k])


@subroutine
def read_leg(momenta: Array, row: int, leg: int) -> Momentum:
    return read_four_columns(momenta, row, 4 * leg)


@subroutine
def write_leg(momenta: Array, row: int, leg: int, p: Momentum) -> None:
    write_four_columns(momenta, row, 4 * leg, p)


@subroutine
def read_legs(momenta: Array, row: int, n_legs: int, work: Array) -> None:
    """Copy one pack of events to the first 4 × n_legs slots of a workspace."""
    for leg in range(n_legs):
        store_momentum(work, 4 * leg, read_leg(momenta, row, leg))


@inline
def total(work: Array, legs: int, n_incoming: int) -> Momentum:
    """The momentum that leaves through a set of legs, given as bits, after `read_legs`.

    Amplitudes and channel densities both take invariants from here. Their rounding errors are then the same,
    and a Breit-Wigner peak cancels in the weight even if it is narrower than those errors.
    """
    e, x, y, z = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
    leg = 0
    while legs >> leg:
        if legs >> leg & 1:
            p = load_momentum(work, 4 * leg)
            sign = -1.0 if leg < n_incoming else 1.0
            e, x, y, z = e + sign * p[0], x + sign * p[1], y + sign * p[2], z + sign * p[3]
        leg += 1
    return e, x, y, z
