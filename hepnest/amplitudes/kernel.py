"""The interpreter of tapes, from momenta to squares. It is compiled once and serves every process."""

from hepnest.amplitudes.nodes import run_nodes
from hepnest.amplitudes.wavefunctions import LEG_SLOTS, store_leg
from hepnest.numerics.arrays import Array, Codes2, Floats1, Floats2, Floats3, Ints1
from hepnest.numerics.jit import inline, kernel, subroutine
from hepnest.numerics.lorentz import load_momentum, read_legs, square, total
from hepnest.numerics.memory import load, read_column, store, write_column
from hepnest.numerics.simd import LANES, Pack, absolute, make_complex, splat, sqrt, where

# The workspace starts with zero, i and the powers of g_s, then the legs, the propagators and the nodes.
ZERO_SLOT, I_SLOT, POWER_SLOT, N_POWERS = 0, 1, 3, 13
FIRST_LEG_SLOT = POWER_SLOT + N_POWERS
ROWS_AT_ONCE = 4  # in the colour sum, which is enough independent sums to keep the multipliers busy

Four = tuple[Pack, Pack, Pack, Pack]


@subroutine
def _store_inputs(work: Array, p: Array, alpha_s: Pack, legs: Array, n_incoming: int, poles: Array) -> None:
    g_s, power = sqrt(12.566370614359172 * alpha_s), splat(1.0)
    store(work, I_SLOT, make_complex(0.0, 1.0))
    for k in range(N_POWERS):
        store(work, POWER_SLOT + k, power)
        power *= g_s
    for leg in range(len(legs)):
        slot, momentum = FIRST_LEG_SLOT + LEG_SLOTS * leg, load_momentum(p, 4 * leg)
        store_leg(work, slot, momentum, legs[leg, 0], legs[leg, 1], leg < n_incoming, legs[leg, 2] != 0)
    for k in range(len(poles)):
        offset, width = square(total(p, int(poles[k, 0]), n_incoming)) - poles[k, 1], poles[k, 2]
        norm = poles[k, 3] / (offset * offset + width * width)
        store(work, FIRST_LEG_SLOT + LEG_SLOTS * len(legs) + 2 * k, make_complex(offset * norm, -width * norm))


@inline
def _four(work: Array, slot: int) -> Four:
    return load(work, slot), load(work, slot + 1), load(work, slot + 2), load(work, slot + 3)


@inline
def _add_products(s: Four, a: Four, b: Four) -> Four:
    return s[0] + a[0] * b[0], s[1] + a[1] * b[1], s[2] + a[2] * b[2], s[3] + a[3] * b[3]


@inline
def _colour_sums(scratch: Array, at: int, triangle: Array) -> Four:
    """Of four rows of amplitudes, which start `at` a slot and are stored by flow."""
    zeros = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
    sums = zeros
    for i in range(len(triangle)):
        products = zeros
        for j in range(i + 1):
            c = splat(triangle[i, j])
            products = _add_products(products, (c, c, c, c), _four(scratch, at + ROWS_AT_ONCE * j))
        sums = _add_products(sums, products, _four(scratch, at + ROWS_AT_ONCE * i))
    return sums


@subroutine
def _store_colour_sums(work: Array, parts: Array, weights: Array, columns: Array, triangle: Array, sums: Array) -> None:
    """A slot for each column. Those after them are room for four rows of amplitudes."""
    room = columns[-1] + 1
    for column in range(room):
        store(sums, column, splat(0.0))
    for row in range(0, len(parts), ROWS_AT_ONCE):
        for flow in range(len(triangle)):
            for k in range(ROWS_AT_ONCE):
                store(sums, room + ROWS_AT_ONCE * flow + k, load(work, parts[row + k, flow]))
        squares = _colour_sums(sums, room, triangle)
        for k in range(ROWS_AT_ONCE):
            store(sums, columns[row + k], load(sums, columns[row + k]) + weights[row + k] * squares[k])


@subroutine
def _store_leading_squares(work: Array, parts: Array, weights: Array, first_flow: int, sums: Array) -> None:
    for flow in range(first_flow, parts.shape[1]):
        summed = splat(0.0)
        for row in range(len(parts)):
            part = load(work, parts[row, flow])
            summed += abs(weights[row]) * part * part
        store(sums, flow - first_flow, summed)


@subroutine
def _drawn(sums: Array, n: int, share: Pack) -> tuple[Pack, Pack]:
    """One of the first n slots, in proportion to its size; and their total."""
    summed, size, passed, chosen = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
    for k in range(n):
        summed, size = summed + load(sums, k), size + absolute(load(sums, k))
    for k in range(n - 1):
        passed += absolute(load(sums, k))
        chosen += where(passed < share * size, 1.0, 0.0)
    return chosen, summed


@kernel
def run_tape(
    momenta: Floats3,
    alpha_s: Floats1,
    shares: Floats2,  # if not empty, uniform numbers: `out` is then the total, a drawn column and a drawn leading flow
    poles: Floats2,  # legs, M², MΓ and a factor
    legs: Floats2,  # 2s + 1, the mass, and whether a vector is circularly polarised
    n_incoming: int,
    g_s_power: int,  # that the tape leaves out
    nodes: Codes2,
    terms: Codes2,
    coefficients: Floats1,
    parts: Codes2,  # slots, by flow and then by leading flow. A row is the real or imaginary part of a helicity
    weights: Floats1,  # by row
    columns: Ints1,  # of `out`, to which each row adds
    triangle: Floats2,  # of the colour matrix
    work: Floats1,
    scratch: Floats1,
    out: Floats2,
) -> None:
    for row in range(0, len(momenta), LANES):
        read_legs(momenta, row, len(legs), scratch)
        _store_inputs(work, scratch, read_column(alpha_s, row, 0), legs, n_incoming, poles)
        run_nodes(work, nodes, terms, coefficients)
        _store_colour_sums(work, parts, weights, columns, triangle, scratch)
        coupling = load(work, POWER_SLOT + g_s_power) * load(work, POWER_SLOT + g_s_power)
        if len(shares):
            column, squared = _drawn(scratch, columns[-1] + 1, read_column(shares, row, 0))
            _store_leading_squares(work, parts, weights, len(triangle), scratch)
            flow, _ = _drawn(scratch, parts.shape[1] - len(triangle), read_column(shares, row, 1))
            for k, result in enumerate((coupling * squared, column, flow)):
                write_column(out, row, k, result)
        else:
            for k in range(out.shape[1]):
                write_column(out, row, k, coupling * load(scratch, k))
