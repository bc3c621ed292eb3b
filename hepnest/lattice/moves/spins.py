"""The kernel of Potts spins, of which Ising's are q = 2. Their height counts broken bonds, in pairs if q = 2.

It is `walk` for whole numbers: see there for the slack.
"""

import math

import numpy as np

from hepnest.lattice.moves.clusters import recolour_clusters
from hepnest.lattice.moves.order import site_after, start_of, stride_of
from hepnest.lattice.moves.shorts import (
    WIDTH,
    Shorts,
    Shorts1,
    add_to_floats,
    filled,
    larger,
    random_shorts,
    read,
    scaled,
    write,
)
from hepnest.lattice.moves.slabs import recolour_slab, shifted
from hepnest.lattice.moves.totals import (
    ABSOLUTE,
    FALLS,
    FOURTH,
    HITS,
    MEASUREMENTS,
    RISES,
    SLACK,
    SQUARE,
    SWEEPS_PER_MEASUREMENT,
)
from hepnest.numerics.arrays import Floats1, Ints1, Ints2
from hepnest.numerics.jit import inline, kernel, subroutine

_IDLE = -(2**15) * 3 // 4  # one random short in eight lies below
RUN = 88  # sites between two emptyings of the counters: the slack's changes, each up to 8, then sum to under 2¹⁵


@kernel
def walk_spins(
    q: int,
    neighbours: Ints2,
    sides: Ints1,
    sweeps_per_jump: int,
    field: Shorts1,
    random: Ints1,
    slacks: Floats1,
    mean_slack: float,
    clock: int,
    n_sweeps: int,
    measures: bool,
    totals: Floats1,
    scratch: Floats1,
    whole_slacks: Shorts1,
    labels: Ints2,
) -> None:
    d, n_sites = neighbours.shape[1] // 2, len(neighbours)
    for lane in range(WIDTH):
        whole_slacks[lane] = math.floor(slacks[lane])
        slacks[lane] -= whole_slacks[lane]
    for sweep in range(clock, clock + n_sweeps):
        if sweep % sweeps_per_jump == 0:
            recolour_clusters(field, neighbours, q, mean_slack, random, labels)
        start, stride = start_of(sweep, n_sites), stride_of(sweep, n_sites)
        for done in range(0, n_sites, RUN):
            for axis in range(d):
                recolour_slab(field, sides, axis, q, random, whole_slacks)
            run = (start + done * stride) % n_sites, stride, min(RUN, n_sites - done)
            if q == 2 and d == 2:  # with constants, the compiler drops a third of the work
                _update(field, neighbours, run, random, whole_slacks, totals, 2, 2)
            elif q == 2:
                _update(field, neighbours, run, random, whole_slacks, totals, 2, d)
            else:
                _update(field, neighbours, run, random, whole_slacks, totals, q, d)
        if measures and (clock + n_sweeps - 1 - sweep) % (SWEEPS_PER_MEASUREMENT * (q // 2)) == 0:
            _measure(field, q, totals, scratch)
    add_to_floats(slacks, 0, read(whole_slacks, 0))


@inline
def _tallied(counts: tuple, change: Shorts, size: int) -> tuple:
    return counts[0] - (change == size), counts[1] - (change == -size)


@inline
def _proposal(
    field: Shorts1, neighbours: Ints2, site: np.uint64, bits: Shorts, q: int, d: int
) -> tuple[Shorts, Shorts, Shorts]:
    """The step in colour, the change of height, and whether to try. Ising spins idle at random, or they would cycle."""
    old = read(field, site)
    if q == 2:
        change = filled(-d)
        for k in range(0, 2 * d, 2):
            change -= (read(field, neighbours[site, k]) == old) + (read(field, neighbours[site, k + 1]) == old)
        return filled(1) - (old + old), change, bits > _IDLE
    new, change = shifted(old, scaled(bits, q), q), filled(0)
    for k in range(0, 2 * d, 2):
        one, other = read(field, neighbours[site, k]), read(field, neighbours[site, k + 1])
        change += ((one == new) - (one == old)) + ((other == new) - (other == old))
    return new - old, change, filled(-1)


@inline
def _update(
    field: Shorts1, neighbours: Ints2, run: tuple, random: Ints1, slacks: Shorts1, totals: Floats1, q: int, d: int
) -> None:
    (site, stride, n_sites), slack = run, read(slacks, 0)
    gain, n_empty = slack * -n_sites, filled(0)  # the sum may wrap around on its way
    ones = twos = threes = fours = filled(0), filled(0)
    for _ in range(n_sites):
        site = site_after(site, stride, len(neighbours))
        step, change, tries = _proposal(field, neighbours, np.uint64(site), random_shorts(random), q, d)
        allowed = (change <= larger(slack, 0)) & tries
        write(field, site, read(field, site) + (step & allowed))
        slack -= change & allowed
        gain += slack
        n_empty -= slack == 0
        ones, twos = _tallied(ones, change, 1), _tallied(twos, change, 2)
        if q > 2 or d > 2:
            threes, fours = _tallied(threes, change, 3), _tallied(fours, change, 4)
    for lane in range(WIDTH):
        totals[SLACK * WIDTH + lane] += n_sites * slacks[lane]
    write(slacks, 0, slack)
    add_to_floats(totals, SLACK, gain)
    add_to_floats(totals, HITS, n_empty)
    _add_transitions(totals, 0, ones)
    _add_transitions(totals, 1, twos)
    if q > 2 or d > 2:
        _add_transitions(totals, 2, threes)
        _add_transitions(totals, 3, fours)


@inline
def _add_transitions(totals: Floats1, k: int, counts: tuple) -> None:
    add_to_floats(totals, RISES + k, counts[0])
    add_to_floats(totals, FALLS + k, counts[1])


@subroutine
def _measure(field: Shorts1, q: int, totals: Floats1, counts: Floats1) -> None:
    """The order parameter is (q f − 1)/(q − 1), for the largest share f of one colour."""
    n_sites = len(field) // WIDTH
    for k in range(q * WIDTH):
        counts[k] = 0.0
    for first in range(0, n_sites, 512):
        for colour in range(q):
            count = filled(0)
            for site in range(first, min(first + 512, n_sites)):
                count -= read(field, site) == colour
            add_to_floats(counts, colour, count)
    for lane in range(WIDTH):
        most = 0.0
        for colour in range(q):
            most = max(most, counts[colour * WIDTH + lane])
        m = (q * most / n_sites - 1) / (q - 1)
        for column, value in ((MEASUREMENTS, 1.0), (ABSOLUTE, m), (SQUARE, m**2), (FOURTH, m**4)):
            totals[column * WIDTH + lane] += value
