"""The density of all the channels of a process together, and each step's share of a point."""

import math
from typing import NamedTuple

from hepnest.numerics.arrays import Array, Floats1, Floats2, Floats3, Ints2
from hepnest.numerics.elementary import clip
from hepnest.numerics.jit import inline, kernel, subroutine
from hepnest.numerics.lorentz import (
    load_momentum,
    read_legs,
    square,
    store_momentum,
    total,
)
from hepnest.numerics.memory import load, read_column, store, write_column
from hepnest.numerics.simd import LANES, Pack, maximum, splat, sqrt
from hepnest.phasespace.collision import SPLIT
from hepnest.phasespace.steps import (
    ALONG_BEAM,
    ANGLE_SOFTENING,
    AZIMUTH_GRID,
    EXCHANGED,
    FIRST,
    FIRST_MT,
    FIRST_PT,
    FLAT,
    FOLLOWS_THRESHOLD,
    HAS_GRID,
    HIGHEST,
    IS_EXCHANGE,
    IS_LIMITED,
    KIND,
    LOWEST,
    MASS_GRID,
    N_GRIDS,
    PARENT,
    POLAR_GRID,
    POLE,
    POLE_WIDTH,
    PROBABILITY,
    SECOND,
    SECOND_MT,
    SECOND_PT,
    SOFTENING,
    SPLIT_GRID,
    lower_limit,
    polar_softening,
    power_law_inverse,
    squared_mass_inverse,
)
from hepnest.phasespace.transverse import (
    Pair,
    drift_of,
    least_pt,
    turn_range,
    turn_within_inverse,
    versine_range,
)
from hepnest.phasespace.two_body import (
    Axis,
    angles,
    axis_against,
    breakup_momentum,
    reference,
    rest_energy,
    turn_of,
    z_axis,
)
from hepnest.sampling.grids import locate, tally

# A node's slots in the workspace, after its momentum.
_MASS2, _MASS, _INSIDE, _OUTSIDE, NODE_SLOTS = range(4, 9)
# A step's slots: its density, then a cell for each grid.
STEP_SLOTS = 1 + N_GRIDS


class _Split(NamedTuple):
    """What steps have in common if they join the same clusters about the same axis."""

    density: Pack  # of flat angles
    size: Pack
    second_energy: Pack
    versine: Pack
    start: Pack
    extent: Pack
    azimuth: Pair
    arc: Pair
    recoil: Pack


@inline
def _node(work: Array, node: float, slot: int) -> Pack:
    return load(work, NODE_SLOTS * int(node) + slot)


@inline
def _breakup(step: Array, work: Array) -> Pack:
    masses = _node(work, step[PARENT], _MASS), _node(work, step[FIRST], _MASS), _node(work, step[SECOND], _MASS)
    return maximum(breakup_momentum(*masses), 1e-100)


@inline
def _is_isotropic(step: Array) -> bool:
    has_grid = step[HAS_GRID + POLAR_GRID] + step[HAS_GRID + AZIMUTH_GRID] > 0
    return step[ANGLE_SOFTENING] >= FLAT and not (has_grid or step[IS_LIMITED])


@inline
def _split(step: Array, is_root: bool, axis: Axis, work: Array) -> _Split:
    parent, mass = load_momentum(work, NODE_SLOTS * int(step[PARENT])), _node(work, step[PARENT], _MASS)
    first2, second2 = _node(work, step[FIRST], _MASS2), _node(work, step[SECOND], _MASS2)
    size = _breakup(step, work)
    versine, azimuth = angles(load_momentum(work, NODE_SLOTS * int(step[FIRST])), parent, mass, axis)
    second_energy, recoil = rest_energy(size, second2), splat(0.0)
    (start, extent), arc = (splat(0.0), splat(2.0)), (splat(0.0), splat(0.5))
    if step[IS_LIMITED]:
        limits = least_pt(step[FIRST_PT], step[FIRST_MT], first2), least_pt(step[SECOND_PT], step[SECOND_MT], second2)
        energies, drift = (rest_energy(size, first2), second_energy), drift_of(parent, mass)
        start, extent = versine_range(size, energies, drift, limits)
        if is_root:
            recoil = maximum(limits[0], limits[1])
        else:
            arc = turn_range(size, energies, drift, limits, versine)
    density = 4.0 * math.pi * mass / (size * extent * arc[1])
    return _Split(density, size, second_energy, versine, start, extent, azimuth, arc, recoil)


@subroutine
def _grid_density(grids: Array, step: Array, grid: int, x: Pack, visits: Array) -> Pack:
    density, cell = locate(grids, splat(step[KIND] * N_GRIDS + grid), x)
    store(visits, 1 + grid, cell)
    return density


@inline
def _angular_density(
    step: Array, split: _Split, seen: Pair, shift: Pack, is_fitting: bool, grids: Array, visits: Array
) -> Pack:
    """Per dΦ₂. A point's place on a flat grid is not worked out unless it is to be tallied."""
    density, uses_grid = split.density, is_fitting or step[HAS_GRID + POLAR_GRID] > 0
    x = split.versine - split.start
    if step[ANGLE_SOFTENING] < FLAT:
        softening = splat(step[ANGLE_SOFTENING])
        gap = polar_softening(split.size, split.second_energy, seen[0], seen[1], shift, softening, split.start)
        x, slope = power_law_inverse(x, split.extent, gap, uses_grid)
        density *= slope * split.extent
    else:
        x /= split.extent
    if uses_grid:
        density *= _grid_density(grids, step, POLAR_GRID, x, visits)
    if is_fitting or step[HAS_GRID + AZIMUTH_GRID]:
        x = turn_within_inverse(turn_of(split.azimuth), split.arc)
        density *= _grid_density(grids, step, AZIMUTH_GRID, x, visits)
    return density


@inline
def _mass_density(step: Array, recoil: Pack, is_fitting: bool, grids: Array, work: Array, visits: Array) -> Pack:
    """Per ds/2π."""
    first2, second2 = _node(work, step[FIRST], _MASS2), _node(work, step[SECOND], _MASS2)
    low, _ = lower_limit(splat(step[LOWEST]), splat(step[FOLLOWS_THRESHOLD]), recoil, first2, second2)
    s, uses_grid = _node(work, step[PARENT], _MASS2), is_fitting or step[HAS_GRID + MASS_GRID] > 0
    x, slope = squared_mass_inverse(s, low, step[HIGHEST], step[POLE], step[POLE_WIDTH], step[SOFTENING], uses_grid)
    return 2.0 * math.pi * (slope * _grid_density(grids, step, MASS_GRID, x, visits) if uses_grid else slope)


@subroutine
def _store_nodes(legs: Array, node_legs: Array, masses: Array, n_incoming: int, work: Array) -> None:
    for node in range(len(node_legs)):
        at, p = NODE_SLOTS * node, total(legs, node_legs[node, 0], n_incoming)
        is_leg = node < len(masses) - n_incoming
        mass2 = splat(masses[n_incoming + node] ** 2) if is_leg else maximum(square(p), 1e-100)
        store_momentum(work, at, p)
        store(work, at + _MASS2, mass2)
        store(work, at + _MASS, sqrt(mass2))
        store(work, at + _INSIDE, splat(1.0 if is_leg else 0.0))
        store(work, at + _OUTSIDE, splat(0.0))
    root, zero = NODE_SLOTS * (len(node_legs) - 1), splat(0.0)
    store_momentum(work, root, (load(work, root + _MASS), zero, zero, zero))


@inline
def _differ(steps: Array, index: int, column: int) -> bool:
    return index == 0 or steps[index, column] != steps[index - 1, column]


@subroutine
def _sum_steps(
    steps: Array, grids: Array, masses: Array, full_s: float, share: Pack, is_fitting: bool, work: Array, visits: Array
) -> None:
    """From the legs upward. `share` is what splits the energy between the beams."""
    root, zero = steps[-1, PARENT], splat(0.0)
    axis, seen_energy, seen_size = z_axis(), zero, zero
    split = _Split(zero, zero, zero, zero, zero, zero, (zero, zero), (zero, zero), zero)
    has_axis = has_split = False
    for index in range(len(steps)):
        step, visit = steps[index], visits[index * STEP_SLOTS * LANES :]
        at = NODE_SLOTS * int(step[PARENT])
        has_axis &= not (_differ(steps, index, PARENT) or _differ(steps, index, ALONG_BEAM))
        has_split &= has_axis and not _differ(steps, index, FIRST)
        if _is_isotropic(step) and not is_fitting:
            density, recoil = 4.0 * math.pi * load(work, at + _MASS) / _breakup(step, work), zero
        else:
            if not has_axis:
                against = reference(splat(step[ALONG_BEAM]) > 0.0, _node(work, root, _MASS), masses)
                axis, seen_energy, seen_size = axis_against(against, load_momentum(work, at), load(work, at + _MASS))
            if not has_split:
                split = _split(step, step[PARENT] == root, axis, work)
            has_axis, has_split, recoil = True, True, split.recoil
            shift = step[IS_EXCHANGE] * (step[EXCHANGED] - masses[1] ** 2 - _node(work, step[SECOND], _MASS2))
            density = _angular_density(step, split, (seen_energy, seen_size), shift, is_fitting, grids, visit)
        if step[LOWEST] < step[HIGHEST]:
            density *= _mass_density(step, recoil, is_fitting, grids, work, visit)
        if full_s and step[PARENT] == root:
            density *= full_s / (2.0 * math.pi)
            if is_fitting or step[HAS_GRID + SPLIT_GRID]:
                density *= _grid_density(grids, step, SPLIT_GRID, share, visit)
        below = _node(work, step[FIRST], _INSIDE) * _node(work, step[SECOND], _INSIDE)
        density = maximum(step[PROBABILITY] * density * below, 0.0)
        store(visit, 0, density)
        store(work, at + _INSIDE, load(work, at + _INSIDE) + density)


@subroutine
def _share_out(steps: Array, varies: bool, work: Array, visits: Array, tallies: Array) -> None:
    """Credit each step with its share of a point's weight, from the whole final state downward."""
    for index in range(len(steps) - 1, -1, -1):
        step = steps[index]
        share = load(visits, index * STEP_SLOTS) / _node(work, step[PARENT], _INSIDE)
        credit = _node(work, step[PARENT], _OUTSIDE) * clip(share, 0.0, 1.0)
        for column in (FIRST, SECOND):
            child = NODE_SLOTS * int(step[column]) + _OUTSIDE
            store(work, child, load(work, child) + credit)
        first_grid = MASS_GRID if step[LOWEST] < step[HIGHEST] else POLAR_GRID
        end = N_GRIDS if varies and step[PARENT] == steps[-1, PARENT] else SPLIT_GRID
        for grid in range(first_grid, end):
            tally(tallies, splat(step[KIND] * N_GRIDS + grid), load(visits, index * STEP_SLOTS + 1 + grid), credit)


@kernel
def sum_densities(
    points: Floats3,
    steps: Floats2,
    node_legs: Ints2,
    grids: Floats3,
    masses: Floats1,
    n_incoming: int,
    full_s: float,  # 0 unless the energy varies
    legs: Floats1,
    work: Floats1,
    visits: Floats1,
    densities: Floats1,
    weights: Floats1,  # if not empty, they are added to the tallies
    tallies: Floats2,
) -> None:
    root, is_fitting = NODE_SLOTS * (len(node_legs) - 1), len(weights) > 0
    for row in range(0, len(points), LANES):
        read_legs(points, row, len(masses) + 1, legs)
        _store_nodes(legs, node_legs, masses, n_incoming, work)
        _sum_steps(steps, grids, masses, full_s, load(legs, 4 * len(masses) + SPLIT), is_fitting, work, visits)
        write_column(densities, row, 0, load(work, root + _INSIDE))
        if is_fitting:
            store(work, root + _OUTSIDE, read_column(weights, row, 0))
            _share_out(steps, full_s > 0.0, work, visits, tallies)
