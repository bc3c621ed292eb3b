"""A real field with the prior exp(−Σ aφ² + λφ⁴), whose height is Σ ½(∇φ)² + bφ². `couplings` holds a, λ and b."""

import math

from hepnest.lattice.moves.order import site_after
from hepnest.lattice.moves.uniforms import two_uniforms
from hepnest.numerics.arrays import Floats1, Ints1, Ints2
from hepnest.numerics.elementary import log
from hepnest.numerics.jit import inline, subroutine
from hepnest.numerics.memory import load, store
from hepnest.numerics.simd import LANES, Pack, maximum, splat, where


@inline
def _tried(old: Pack, new: Pack, pull: Pack, terms: tuple, slack: Pack, demon: Pack) -> tuple[Pack, Pack, Pack, Pack]:
    """The demon is an exponential variable that pays for the prior, and spares a logarithm at each step."""
    a, lam, stiffness = terms
    squares = (new - old) * (new + old)
    change, price = stiffness * squares - pull * (new - old), squares * (a + lam * (new * new + old * old))
    allowed = (change <= maximum(slack, 0.0)) & (price <= demon)
    moved = where(allowed, 1.0, 0.0)
    return where(allowed, new, old), slack - where(allowed, change, 0.0), demon - where(allowed, price, 0.0), moved


@inline
def _cost(phi: Pack, terms: tuple) -> Pack:
    return phi * phi * (terms[0] + terms[1] * phi * phi)


@subroutine
def sweep_scalars(
    field: Floats1,
    neighbours: Ints2,
    start: int,
    couplings: Floats1,
    step: float,
    flips: bool,
    random: Ints1,
    slack: Pack,
    drift: Pack,
    ceiling: Pack,
) -> tuple[Pack, Pack, Pack, Pack, Pack]:
    """Over-relaxation or a change of sign, then a small step. Returns the slack, and SLACK, HITS and the balances."""
    stiffness = neighbours.shape[1] / 2 + couplings[2]
    terms = couplings[0], couplings[1], stiffness
    mirror = 0.0 if flips or abs(stiffness) < 0.1 else 1 / stiffness
    total = n_moved = balance = virial = demon = spare = cost = splat(0.0)
    for site in range(len(neighbours)):
        cost += _cost(load(field, site), terms)
    n_done = 0
    for parity in range(2):
        for place in range(parity, len(neighbours), 2):
            site = site_after(start, place, len(neighbours))
            if n_done % 4 == 0:
                demon = -log(two_uniforms(random)[0])
            if n_done % 2:
                u = spare
            else:
                u, spare = two_uniforms(random)
            n_done += 1
            pull = splat(0.0)
            for k in range(neighbours.shape[1]):
                pull += load(field, neighbours[site, k])
            phi, purse = load(field, site), demon
            phi, slack, demon, _ = _tried(phi, mirror * pull - phi, pull, terms, slack + drift, demon)
            phi, slack, demon, moved = _tried(phi, phi + 2 * step * (u - 0.5), pull, terms, slack, demon)
            store(field, site, phi)
            total += slack
            n_moved += moved
            slope, prior_slope = 2 * stiffness * phi - pull, phi * (2 * terms[0] + 4 * terms[1] * phi * phi)
            balance += slack * (2 * stiffness - slope * prior_slope) - slope * slope
            cost += purse - demon
            virial += slack * cost
    power = 4 if terms[1] else 2  # of the prior's one term, whose sum is the cost
    return (
        slack,
        total,
        n_moved,
        balance,
        ((len(neighbours) + 2) * total - power * virial) / len(neighbours) - 2 * ceiling,
    )


@subroutine
def shift_scalars(field: Floats1, couplings: Floats1, random: Ints1, slack: Pack) -> Pack:
    """Moves the whole field up or down, which local steps do slowly if the mass is small."""
    a, lam, b, n = couplings[0], couplings[1], couplings[2], len(field) // LANES
    first, second, third = splat(0.0), splat(0.0), splat(0.0)
    for site in range(n):
        phi = load(field, site)
        first, second, third = first + phi, second + phi * phi, third + phi * phi * phi
    u, v = two_uniforms(random)
    u = 2.0 * u - 1.0
    shift = u * u * u * (3 / (math.sqrt(n * a) + (n * lam) ** 0.25))
    squares = shift * (2.0 * first + n * shift)
    quartics = shift * (4.0 * third + shift * (6.0 * second + shift * (4.0 * first + n * shift)))
    allowed = (b * squares <= maximum(slack, 0.0)) & (a * squares + lam * quartics <= -log(v))
    shift = where(allowed, shift, 0.0)
    for site in range(n):
        store(field, site, load(field, site) + shift)
    return slack - where(allowed, b * squares, 0.0)


@subroutine
def mean_field(field: Floats1, n_sites: int) -> Pack:
    total = splat(0.0)
    for site in range(n_sites):
        total += load(field, site)
    return total / n_sites
