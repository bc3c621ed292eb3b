"""Drawing from all channels of a process, and summing their densities.

A node is a cluster of legs, and chooses among its steps. The first nodes are single legs, and the last is the
whole final state. A channel is one choice at each node reached, so the sum over channels is a recursion whose
cost follows the number of steps, which grows far more slowly than the number of channels.

The cube holds a selector, a mass and two angles for each step taken, then three more numbers if the energy varies.
"""

import math

from hepnest.numerics.arrays import Array, Floats1, Floats2, Floats3, Ints2
from hepnest.numerics.elementary import clip
from hepnest.numerics.jit import inline, kernel, subroutine
from hepnest.numerics.lorentz import (
    Momentum,
    difference,
    load_momentum,
    read_legs,
    square,
    store_momentum,
    total,
    write_leg,
)
from hepnest.numerics.memory import gather, load, read_column, scatter, store, write_column
from hepnest.numerics.simd import LANES, Mask, Pack, any_lane, maximum, splat, sqrt, where
from hepnest.phasespace.collision import SPLIT, write_beams
from hepnest.phasespace.steps import (
    ALONG_BEAM,
    ANGLE_SOFTENING,
    AZIMUTH_GRID,
    CUMULATIVE,
    EXCHANGED,
    FIRST,
    FIRST_MT,
    FIRST_PT,
    FOLLOWS_THRESHOLD,
    HIGHEST,
    IS_EXCHANGE,
    IS_LIMITED,
    KIND,
    LOWEST,
    MASS_GRID,
    N_COLUMNS,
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
    squared_mass,
    squared_mass_inverse,
    versine,
    versine_inverse,
)
from hepnest.phasespace.transverse import Pair, least_pt, turn_range, turn_within, turn_within_inverse, versine_range
from hepnest.phasespace.two_body import Axis, angles, axis_against, breakup_momentum, daughter, z_axis
from hepnest.sampling.grids import locate, tally, warp

# A node's slots in the workspace, after its momentum.
_MASS2, _INSIDE, _OUTSIDE, NODE_SLOTS = 4, 5, 6, 7
# A step's slots: its density, then a cell for each grid.
STEP_SLOTS = 1 + N_GRIDS
AXES_PER_STEP = 4
_SELECTOR, _MASS, _POLAR, _AZIMUTH = range(AXES_PER_STEP)


@inline
def _reference(along_beam: Mask, energy: Pack, masses: Array) -> Momentum:
    """The second beam, or the whole system."""
    beam = 0.5 * (energy + (masses[1] ** 2 - masses[0] ** 2) / energy)
    pz = -sqrt(maximum(beam * beam - masses[1] ** 2, 0.0))
    return where(along_beam, beam, energy), splat(0.0), splat(0.0), where(along_beam, pz, 0.0)


@inline
def _lanes(scratch: Array) -> Pack:
    for k in range(LANES):
        scratch[k] = k
    return load(scratch, 0)


@inline
def _at(node: Pack, lane: Pack) -> Pack:
    return node * (NODE_SLOTS * LANES) + lane


@subroutine
def _scatter_momentum(work: Array, at: Pack, p: Momentum) -> None:
    for k in range(4):
        scatter(work, at, k * LANES, p[k])


@subroutine
def _entry(steps: Array, step: Pack, column: int) -> Pack:
    return gather(steps, step * N_COLUMNS, column)


@inline
def _grid(steps: Array, step: Pack, grid: int) -> Pack:
    return _entry(steps, step, KIND) * N_GRIDS + grid


@subroutine
def _choose_steps(cube: Array, row: int, steps: Array, first_steps: Array, n_out: int, lane: Pack, path: Array) -> None:
    """`path` is a queue of nodes, each replaced by the step that it takes."""
    store(path, 0, splat(len(first_steps) - 1))
    end = splat(1.0)
    for k in range(n_out - 1):
        step, u = gather(first_steps, load(path, k), 0), read_column(cube, row, AXES_PER_STEP * k + _SELECTOR)
        passed = u >= 0.0
        while any_lane(passed):
            passed = u > _entry(steps, step, CUMULATIVE)
            step += where(passed, 1.0, 0.0)
        store(path, k, step)
        for column in (FIRST, SECOND):
            child = _entry(steps, step, column)
            scatter(path, end * LANES + lane, 0, child)
            end += where(child >= n_out, 1.0, 0.0)


@subroutine
def _least_pts(steps: Array, step: Pack, first2: Pack, second2: Pack) -> Pair:
    first = least_pt(_entry(steps, step, FIRST_PT), _entry(steps, step, FIRST_MT), first2)
    return first, least_pt(_entry(steps, step, SECOND_PT), _entry(steps, step, SECOND_MT), second2)


@inline
def _energies(size: Pack, first2: Pack, second2: Pack) -> Pair:
    return sqrt(size * size + first2), sqrt(size * size + second2)


@inline
def _drift(p: Momentum, mass: Pack) -> Pack:
    return sqrt(p[1] * p[1] + p[2] * p[2]) / mass


@subroutine
def _draw_mass(u: Pack, step: Pack, is_root: bool, steps: Array, grids: Array, lane: Pack, work: Array) -> Mask:
    """Returns whether there was room."""
    first2 = gather(work, _at(_entry(steps, step, FIRST), lane), _MASS2 * LANES)
    second2 = gather(work, _at(_entry(steps, step, SECOND), lane), _MASS2 * LANES)
    lowest, high = _entry(steps, step, LOWEST), _entry(steps, step, HIGHEST)
    recoil = splat(0.0)
    if is_root:
        limits = _least_pts(steps, step, first2, second2)
        recoil = maximum(limits[0], limits[1])
    low, threshold = lower_limit(lowest, _entry(steps, step, FOLLOWS_THRESHOLD), recoil, first2, second2)
    s = high
    if any_lane(lowest < high):
        pole, width = _entry(steps, step, POLE), _entry(steps, step, POLE_WIDTH)
        s = squared_mass(
            warp(grids, _grid(steps, step, MASS_GRID), u), low, high, pole, width, _entry(steps, step, SOFTENING)
        )
    scatter(work, _at(_entry(steps, step, PARENT), lane), _MASS2 * LANES, s)
    return (threshold < high) & (threshold <= s) & (s > 0.0)


@subroutine
def _draw_angles(
    u: tuple[Pack, Pack], step: Pack, steps: Array, grids: Array, energy: Pack, masses: Array, lane: Pack, work: Array
) -> None:
    at = _at(_entry(steps, step, PARENT), lane)
    parent = gather(work, at, 0), gather(work, at, LANES), gather(work, at, 2 * LANES), gather(work, at, 3 * LANES)
    first_at, second_at = _at(_entry(steps, step, FIRST), lane), _at(_entry(steps, step, SECOND), lane)
    first2, second2 = gather(work, first_at, _MASS2 * LANES), gather(work, second_at, _MASS2 * LANES)
    mass, first = sqrt(gather(work, at, _MASS2 * LANES)), sqrt(first2)
    size = breakup_momentum(mass, first, sqrt(second2))
    reference = _reference(_entry(steps, step, ALONG_BEAM) > 0.0, energy, masses)
    axis, seen_energy, seen_size = axis_against(reference, parent, mass)
    energies, drift, limits = _energies(size, first2, second2), _drift(parent, mass), (splat(0.0), splat(0.0))
    start, extent, is_limited = splat(0.0), splat(2.0), any_lane(_entry(steps, step, IS_LIMITED) > 0.0)
    if is_limited:
        limits = _least_pts(steps, step, first2, second2)
        start, extent = versine_range(size, energies, drift, limits)
    shift = _entry(steps, step, IS_EXCHANGE) * (_entry(steps, step, EXCHANGED) - masses[1] ** 2 - second2)
    softening = _entry(steps, step, ANGLE_SOFTENING)
    softening = polar_softening(size, energies[1], seen_energy, seen_size, shift, softening, start)
    value = versine(warp(grids, _grid(steps, step, POLAR_GRID), u[0]), (start, extent, softening))
    turn = warp(grids, _grid(steps, step, AZIMUTH_GRID), u[1])
    if is_limited:
        turn = turn_within(turn, turn_range(size, energies, drift, limits, value))
    p = daughter(parent, mass, first, size, axis, value, turn)
    _scatter_momentum(work, first_at, p)
    _scatter_momentum(work, second_at, difference(parent, p))


@kernel
def draw_points(
    cube: Floats2,
    steps: Floats2,
    first_steps: Floats1,  # by node
    grids: Floats3,
    masses: Floats1,
    n_incoming: int,
    full_s: float,  # 0 unless the energy varies
    work: Floats1,
    path: Floats1,
    points: Floats3,
) -> None:
    n_out, root, zero = len(masses) - n_incoming, NODE_SLOTS * (len(first_steps) - 1), splat(0.0)
    lane = _lanes(path)
    for leg in range(n_out):
        store(work, NODE_SLOTS * leg + _MASS2, splat(masses[n_incoming + leg] ** 2))
    for row in range(0, len(cube), LANES):
        _choose_steps(cube, row, steps, first_steps, n_out, lane, path)
        has_room = zero < 1.0
        for k in range(n_out - 2, -1, -1):
            has_room &= _draw_mass(
                read_column(cube, row, AXES_PER_STEP * k + _MASS), load(path, k), k == 0, steps, grids, lane, work
            )
        energy = sqrt(load(work, root + _MASS2))
        store_momentum(work, root, (energy, zero, zero, zero))
        for k in range(n_out - 1):
            u = read_column(cube, row, AXES_PER_STEP * k + _POLAR), read_column(cube, row, AXES_PER_STEP * k + _AZIMUTH)
            _draw_angles(u, load(path, k), steps, grids, energy, masses, lane, work)
        write_beams(points, row, masses, n_incoming, energy)
        for leg in range(n_out):
            p = load_momentum(work, NODE_SLOTS * leg)
            write_leg(points, row, n_incoming + leg, p)
            has_room &= p[0] > 0.0
        split, flavour, orientation = zero, zero, zero
        if full_s:
            last = AXES_PER_STEP * (n_out - 1)
            split = warp(grids, _grid(steps, load(path, 0), SPLIT_GRID), read_column(cube, row, last))
            flavour, orientation = read_column(cube, row, last + 1), read_column(cube, row, last + 2)
        write_leg(points, row, len(masses), (split, flavour, orientation, where(has_room, 1.0, 0.0)))


@kernel
def name_grids(cube: Floats2, steps: Floats2, first_steps: Floats1, n_out: int, path: Floats1, names: Floats2) -> None:
    """The grid that each number of the cube will pass through. Other entries of `names` are left alone."""
    lane = _lanes(path)
    for row in range(0, len(cube), LANES):
        _choose_steps(cube, row, steps, first_steps, n_out, lane, path)
        for k in range(n_out - 1):
            step, first = load(path, k), _grid(steps, load(path, k), 0)
            varies = _entry(steps, step, LOWEST) < _entry(steps, step, HIGHEST)
            write_column(names, row, AXES_PER_STEP * k + _MASS, where(varies, first + MASS_GRID, -1.0))
            write_column(names, row, AXES_PER_STEP * k + _POLAR, first + POLAR_GRID)
            write_column(names, row, AXES_PER_STEP * k + _AZIMUTH, first + AZIMUTH_GRID)
        if cube.shape[1] > AXES_PER_STEP * (n_out - 1):
            write_column(names, row, AXES_PER_STEP * (n_out - 1), _grid(steps, load(path, 0), SPLIT_GRID))


@subroutine
def _grid_density(grids: Array, index: int, step: Array, grid: int, x: Pack, visits: Array) -> Pack:
    density, cell = locate(grids, splat(step[KIND] * N_GRIDS + grid), x)
    store(visits, index * STEP_SLOTS + 1 + grid, cell)
    return density


@subroutine
def _step_density(
    index: int,
    step: Array,
    is_root: bool,
    grids: Array,
    frame: tuple[Axis, Pack, Pack],
    beam_mass: float,
    work: Array,
    visits: Array,
) -> Pack:
    """Per ds dΦ₂/2π, or per dΦ₂ if the mass is fixed."""
    at, first_at, second_at = (
        NODE_SLOTS * int(step[PARENT]),
        NODE_SLOTS * int(step[FIRST]),
        NODE_SLOTS * int(step[SECOND]),
    )
    s, first2, second2 = load(work, at + _MASS2), load(work, first_at + _MASS2), load(work, second_at + _MASS2)
    mass, parent = sqrt(s), load_momentum(work, at)
    size = maximum(breakup_momentum(mass, sqrt(first2), sqrt(second2)), 1e-100)
    value, turn = angles(load_momentum(work, first_at), parent, mass, frame[0])
    energies, start, extent, recoil = _energies(size, first2, second2), splat(0.0), splat(2.0), splat(0.0)
    density = step[PROBABILITY] * 8.0 * math.pi * mass / size
    if step[IS_LIMITED]:
        drift = _drift(parent, mass)
        limits = least_pt(step[FIRST_PT], step[FIRST_MT], first2), least_pt(step[SECOND_PT], step[SECOND_MT], second2)
        start, extent = versine_range(size, energies, drift, limits)
        if is_root:
            recoil = maximum(limits[0], limits[1])
        else:
            turn, slope = turn_within_inverse(turn, turn_range(size, energies, drift, limits, value))
            density *= slope
    shift = step[IS_EXCHANGE] * (step[EXCHANGED] - beam_mass**2 - second2)
    softening = polar_softening(size, energies[1], frame[1], frame[2], shift, splat(step[ANGLE_SOFTENING]), start)
    x, slope = versine_inverse(value, (start, extent, softening))
    density *= slope * _grid_density(grids, index, step, POLAR_GRID, x, visits)
    density *= _grid_density(grids, index, step, AZIMUTH_GRID, turn, visits)
    if step[LOWEST] < step[HIGHEST]:
        low, _ = lower_limit(splat(step[LOWEST]), splat(step[FOLLOWS_THRESHOLD]), recoil, first2, second2)
        x, slope = squared_mass_inverse(s, low, step[HIGHEST], step[POLE], step[POLE_WIDTH], step[SOFTENING])
        density *= 2.0 * math.pi * slope * _grid_density(grids, index, step, MASS_GRID, x, visits)
    return density


@subroutine
def _store_nodes(legs: Array, node_legs: Array, masses: Array, n_incoming: int, work: Array) -> None:
    for node in range(len(node_legs)):
        at, p = NODE_SLOTS * node, total(legs, node_legs[node, 0], n_incoming)
        is_leg = node < len(masses) - n_incoming
        store_momentum(work, at, p)
        store(work, at + _MASS2, splat(masses[n_incoming + node] ** 2) if is_leg else maximum(square(p), 1e-100))
        store(work, at + _INSIDE, splat(1.0 if is_leg else 0.0))
        store(work, at + _OUTSIDE, splat(0.0))
    root, zero = NODE_SLOTS * (len(node_legs) - 1), splat(0.0)
    store_momentum(work, root, (sqrt(load(work, root + _MASS2)), zero, zero, zero))


@subroutine
def _share_out(steps: Array, varies: bool, work: Array, visits: Array, tallies: Array) -> None:
    """Credit each step with its share of a point's weight, from the whole final state downward."""
    for index in range(len(steps) - 1, -1, -1):
        step = steps[index]
        at = NODE_SLOTS * int(step[PARENT])
        share = load(visits, index * STEP_SLOTS) / load(work, at + _INSIDE)
        credit = load(work, at + _OUTSIDE) * clip(share, 0.0, 1.0)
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
    full_s: float,
    legs: Floats1,
    work: Floats1,
    visits: Floats1,
    densities: Floats1,
    weights: Floats1,  # if not empty, they are added to the tallies
    tallies: Floats2,
) -> None:
    root = len(node_legs) - 1
    for row in range(0, len(points), LANES):
        read_legs(points, row, len(masses) + 1, legs)
        _store_nodes(legs, node_legs, masses, n_incoming, work)
        energy = load(work, NODE_SLOTS * root)
        frame = z_axis(), energy, energy
        for index in range(len(steps)):
            step = steps[index]
            at = NODE_SLOTS * int(step[PARENT])
            if (
                index == 0
                or step[PARENT] != steps[index - 1, PARENT]
                or step[ALONG_BEAM] != steps[index - 1, ALONG_BEAM]
            ):
                reference = _reference(splat(step[ALONG_BEAM]) > 0.0, energy, masses)
                frame = axis_against(reference, load_momentum(work, at), sqrt(load(work, at + _MASS2)))
            density = _step_density(index, step, step[PARENT] == root, grids, frame, masses[1], work, visits)
            if full_s and step[PARENT] == root:
                split = load(legs, 4 * len(masses) + SPLIT)
                density *= _grid_density(grids, index, step, SPLIT_GRID, split, visits) * full_s / (2.0 * math.pi)
            density *= load(work, NODE_SLOTS * int(step[FIRST]) + _INSIDE) * load(
                work, NODE_SLOTS * int(step[SECOND]) + _INSIDE
            )
            density = maximum(density, 0.0)
            store(visits, index * STEP_SLOTS, density)
            store(work, at + _INSIDE, load(work, at + _INSIDE) + density)
        write_column(densities, row, 0, load(work, NODE_SLOTS * root + _INSIDE))
        if len(weights):
            store(work, NODE_SLOTS * root + _OUTSIDE, read_column(weights, row, 0))
            _share_out(steps, full_s > 0.0, work, visits, tallies)
