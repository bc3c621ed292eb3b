"""A user's action, whose compiled terms are called through their addresses. So nothing here depends on them.

`settings` holds the blur and then the allowed values, or else a blur of 0 and the ends of an interval.
"""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from hepnest.lattice.moves.order import site_after, start_of, stride_of
from hepnest.lattice.moves.uniforms import two_uniforms
from hepnest.numerics.arrays import Floats1, Ints1, Ints2
from hepnest.numerics.elementary import log
from hepnest.numerics.jit import inline, subroutine
from hepnest.numerics.memory import gather, load, store
from hepnest.numerics.simd import LANES, Pack, floor, maximum, splat, where

N_TERMS = 2


@intrinsic
def called(typing: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * len(arguments))
        numbers = [builder.extract_value(values[1], k) for k in range(len(arguments))]
        return builder.call(builder.inttoptr(values[0], function.as_pointer()), numbers)

    return types.float64(address, arguments), generate


@inline
def _local_action(field: Floats1, neighbours: Ints2, terms: Ints1, site: int, lane: int, value: float) -> float:
    d, total = neighbours.shape[1] // 2, called(terms[0], (value,))
    for axis in range(d):
        total += called(terms[1], (value, field[neighbours[site, axis] * LANES + lane]))
        total += called(terms[1], (field[neighbours[site, d + axis] * LANES + lane], value))
    return total


@subroutine
def sweep_custom(
    field: Floats1,
    neighbours: Ints2,
    sweep: int,
    terms: Ints1,
    settings: Floats1,
    scales: tuple[float, float],
    random: Ints1,
    slack: Pack,
    drift: Pack,
    scratch: Floats1,
) -> tuple[Pack, Pack, Pack]:
    """Also returns the sum of the slack and the steps taken."""
    blur, (mean_slack, step) = settings[0], scales
    total, n_moved = splat(0.0), splat(0.0)
    site, stride = start_of(sweep, len(neighbours)), stride_of(sweep, len(neighbours))
    for _ in range(len(neighbours)):
        site = site_after(site, stride, len(neighbours))
        old, u = load(field, site), two_uniforms(random)[0]
        if blur:
            new = gather(settings, floor(u * (len(settings) - 1)), 1)
            slack = _move_blur(field, len(neighbours), blur, mean_slack, random, slack)
        else:
            width = settings[2] - settings[1]
            new = old + min(2 * step, width) * (u - 0.5)
            new -= width * floor((new - settings[1]) / width)
        store(scratch, 0, new)
        for lane in range(LANES):
            before = _local_action(field, neighbours, terms, site, lane, field[site * LANES + lane])
            scratch[lane] = _local_action(field, neighbours, terms, site, lane, scratch[lane]) - before
        change = load(scratch, 0)
        allowed = change <= maximum(slack, 0.0)
        store(field, site, where(allowed, new, old))
        slack += drift - where(allowed, change, 0.0)
        total += slack
        n_moved += where(allowed, 1.0, 0.0)
    return slack, total, n_moved


@inline
def _move_blur(field: Floats1, slot: int, blur: float, mean_slack: float, random: Ints1, slack: Pack) -> Pack:
    """The last slot holds a normal variable that is added to the action."""
    old, (u, v) = load(field, slot), two_uniforms(random)
    change = (u - 0.5) * (6 * mean_slack * blur / (mean_slack + blur))
    allowed = (change <= maximum(slack, 0.0)) & (change * (change + 2.0 * old) <= -2 * blur**2 * log(v))
    store(field, slot, old + where(allowed, change, 0.0))
    return slack - where(allowed, change, 0.0)
