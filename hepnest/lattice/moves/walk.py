"""The kernel of all models but spins: sweeps under a ceiling, with jumps and measurements between them.

The slack is the ceiling less the height. A move that would make it negative is refused, and while it is negative,
after a fall of the ceiling, only moves downhill are taken. `drift` moves the ceiling a little at each site.
"""

import math

from hepnest.lattice.moves.custom import sweep_custom
from hepnest.lattice.moves.defects import undo_defects
from hepnest.lattice.moves.order import start_of
from hepnest.lattice.moves.scalars import mean_field, shift_scalars, sweep_scalars
from hepnest.lattice.moves.su2 import sweep_su2
from hepnest.lattice.moves.su3 import sweep_su3
from hepnest.lattice.moves.totals import (
    ABSOLUTE,
    BALANCE,
    FOURTH,
    HITS,
    MEASUREMENTS,
    SLACK,
    SQUARE,
    SWEEPS_PER_MEASUREMENT,
    VIRIAL,
)
from hepnest.lattice.moves.u1 import add_flux, sweep_u1, topological_charge
from hepnest.numerics.arrays import Floats1, Ints1, Ints2
from hepnest.numerics.jit import inline, kernel
from hepnest.numerics.memory import load, store
from hepnest.numerics.simd import Pack, absolute, splat

SCALARS, U1, SU2, SU3, CUSTOM = range(5)


@inline
def _add(totals: Floats1, slot: int, value: Pack) -> None:
    store(totals, slot, load(totals, slot) + value)


@kernel
def walk(
    kind: int,
    neighbours: Ints2,
    integers: Ints1,
    numbers: Floats1,
    sweeps_per_jump: int,
    field: Floats1,
    random: Ints1,
    ceilings: Floats1,
    slacks: Floats1,
    drifts: Floats1,
    mean_slack: float,
    step: float,
    clock: int,
    n_sweeps: int,
    measures: bool,
    totals: Floats1,
    scratch: Floats1,
) -> None:
    ceiling, slack, drift = load(ceilings, 0), load(slacks, 0), load(drifts, 0)
    for sweep in range(clock, clock + n_sweeps):
        jumps, afresh, start = sweep % sweeps_per_jump == 0, sweep % 4 == 0, start_of(sweep, len(neighbours))
        hits = balance = virial = splat(0.0)
        if kind == SCALARS:
            if jumps:
                slack = shift_scalars(field, numbers, random, slack)
            slack, total, hits, balance, virial = sweep_scalars(
                field, neighbours, start, numbers, step, afresh, random, slack, drift, ceiling
            )
        elif kind == CUSTOM:
            slack = undo_defects(field, neighbours, integers, numbers, jumps, random, slack, scratch)
            if jumps and not numbers[0]:  # steps across the whole interval, which reach other wells
                slack, _, _ = sweep_custom(
                    field,
                    neighbours,
                    sweep,
                    integers,
                    numbers,
                    (mean_slack, math.inf),
                    random,
                    slack,
                    splat(0.0),
                    scratch,
                )
            scales = mean_slack, step
            slack, total, hits = sweep_custom(
                field, neighbours, sweep, integers, numbers, scales, random, slack, drift, scratch
            )
        else:
            afresh |= len(integers) == 2  # a plane's plaquettes are independent, so there is nothing to over-relax
            if kind == U1:
                if jumps:
                    slack = add_flux(field, neighbours, integers, sweep // sweeps_per_jump, random, slack)
                slack, sums = sweep_u1(field, neighbours, start, afresh, random, slack, drift)
            elif kind == SU2:
                slack, sums = sweep_su2(field, neighbours, start, afresh, random, slack, drift)
            else:
                slack, sums = sweep_su3(field, neighbours, start, afresh, random, slack, drift, scratch)
            # The Laplacian, for each link, is numbers[0] × (the number of plaquettes − the action).
            total, squares, squared_slopes = sums
            balance = numbers[0] * ((numbers[1] - ceiling) * total + squares) - squared_slopes
        _add(totals, BALANCE, balance)
        _add(totals, VIRIAL, virial)
        _add(totals, SLACK, total)
        _add(totals, HITS, hits)
        if measures and (clock + n_sweeps - 1 - sweep) % SWEEPS_PER_MEASUREMENT == 0:
            m = splat(0.0)
            if kind in (SCALARS, CUSTOM):
                m = mean_field(field, len(neighbours))
            elif kind == U1 and len(integers) == 2:
                m = topological_charge(field, neighbours)
            _add(totals, MEASUREMENTS, splat(1.0))
            _add(totals, ABSOLUTE, absolute(m))
            _add(totals, SQUARE, m * m)
            _add(totals, FOURTH, (m * m) * (m * m))
    store(slacks, 0, slack)
