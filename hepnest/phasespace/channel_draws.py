"""Drawing from the channels of a process. Each lane of a pack takes its own steps.

The cube holds a selector, a mass and two angles for each step taken, then three more numbers if the energy varies.
"""

from hepnest.numerics.arrays import Array, Floats1, Floats2, Floats3
from hepnest.numerics.jit import inline, kernel, subroutine
from hepnest.numerics.lorentz import (
    Momentum,
    difference,
    load_momentum,
    store_momentum,
    write_leg,
)
from hepnest.numerics.memory import gather, load, read_column, scatter, store
from hepnest.numerics.simd import LANES, Mask, Pack, any_lane, maximum, splat, sqrt, where
from hepnest.phasespace.collision import write_beams
from hepnest.phasespace.steps import (
    ALONG_BEAM,
    ANGLE_SOFTENING,
    AZIMUTH_GRID,
    CUMULATIVE,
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
    N_COLUMNS,
    N_GRIDS,
    PARENT,
    POLAR_GRID,
    POLE,
    POLE_WIDTH,
    SECOND,
    SECOND_MT,
    SECOND_PT,
    SOFTENING,
    SPLIT_GRID,
    lower_limit,
    polar_softening,
    power_law,
    squared_mass,
)
from hepnest.phasespace.transverse import Pair, drift_of, least_pt, turn_range, turn_within, versine_range
from hepnest.phasespace.two_body import axis_against, breakup_momentum, daughter, reference, rest_energy
from hepnest.sampling.grids import warp

_MASS2, DRAW_SLOTS = 4, 5  # in the workspace, after a node's momentum
AXES_PER_STEP = 4
_SELECTOR, _MASS, _POLAR, _AZIMUTH = range(AXES_PER_STEP)


@inline
def _at(node: Pack, lane: Pack) -> Pack:
    return node * (DRAW_SLOTS * LANES) + lane


@inline
def _scatter_momentum(work: Array, at: Pack, p: Momentum) -> None:
    for k in range(4):
        scatter(work, at, k * LANES, p[k])


@inline
def _entry(steps: Array, step: Pack, column: int) -> Pack:
    return gather(steps, step * N_COLUMNS, column)


@inline
def _warped(u: Pack, grids: Array, steps: Array, step: Pack, grid: int) -> Pack:
    has_grid = _entry(steps, step, HAS_GRID + grid) > 0.0
    return where(has_grid, warp(grids, _entry(steps, step, KIND) * N_GRIDS + grid, u), u) if any_lane(has_grid) else u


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


@subroutine
def _draw_mass(u: Pack, step: Pack, is_root: bool, steps: Array, grids: Array, lane: Pack, work: Array) -> Mask:
    """Returns whether there was room."""
    first2 = gather(work, _at(_entry(steps, step, FIRST), lane), _MASS2 * LANES)
    second2 = gather(work, _at(_entry(steps, step, SECOND), lane), _MASS2 * LANES)
    lowest, high = _entry(steps, step, LOWEST), _entry(steps, step, HIGHEST)
    recoil = splat(0.0)
    if is_root and any_lane(_entry(steps, step, IS_LIMITED) > 0.0):
        limits = _least_pts(steps, step, first2, second2)
        recoil = maximum(limits[0], limits[1])
    low, threshold = lower_limit(lowest, _entry(steps, step, FOLLOWS_THRESHOLD), recoil, first2, second2)
    s = high
    if any_lane(lowest < high):
        pole, width = _entry(steps, step, POLE), _entry(steps, step, POLE_WIDTH)
        s = squared_mass(
            _warped(u, grids, steps, step, MASS_GRID), low, high, pole, width, _entry(steps, step, SOFTENING)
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
    along_beam = _entry(steps, step, ALONG_BEAM) > 0.0
    axis, seen_energy, seen_size = axis_against(reference(along_beam, energy, masses), parent, mass)
    energies, drift, limits = (
        (rest_energy(size, first2), rest_energy(size, second2)),
        splat(0.0),
        (splat(0.0), splat(0.0)),
    )
    start, extent, is_limited = splat(0.0), splat(2.0), any_lane(_entry(steps, step, IS_LIMITED) > 0.0)
    if is_limited:
        drift, limits = drift_of(parent, mass), _least_pts(steps, step, first2, second2)
        start, extent = versine_range(size, energies, drift, limits)
    x, turn = _warped(u[0], grids, steps, step, POLAR_GRID), _warped(u[1], grids, steps, step, AZIMUTH_GRID)
    value, softening = start + x * extent, _entry(steps, step, ANGLE_SOFTENING)
    if any_lane(softening < FLAT):
        shift = _entry(steps, step, IS_EXCHANGE) * (_entry(steps, step, EXCHANGED) - masses[1] ** 2 - second2)
        gap = polar_softening(size, energies[1], seen_energy, seen_size, shift, softening, start)
        value = where(softening < FLAT, start + power_law(x, extent, gap), value)
    if is_limited:
        turn = turn_within(turn, turn_range(size, energies, drift, limits, value))
    p = daughter(parent, mass, energies[0], size, axis, value, turn)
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
    n_out, root, zero = len(masses) - n_incoming, DRAW_SLOTS * (len(first_steps) - 1), splat(0.0)
    for k in range(LANES):
        path[k] = k
    lane = load(path, 0)
    for leg in range(n_out):
        store(work, DRAW_SLOTS * leg + _MASS2, splat(masses[n_incoming + leg] ** 2))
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
            p = load_momentum(work, DRAW_SLOTS * leg)
            write_leg(points, row, n_incoming + leg, p)
            has_room &= p[0] > 0.0
        split, flavour, orientation = zero, zero, zero
        if full_s:
            last = AXES_PER_STEP * (n_out - 1)
            split = _warped(read_column(cube, row, last), grids, steps, load(path, 0), SPLIT_GRID)
            flavour, orientation = read_column(cube, row, last + 1), read_column(cube, row, last + 2)
        write_leg(points, row, len(masses), (split, flavour, orientation, where(has_room, 1.0, 0.0)))
