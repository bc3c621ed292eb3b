"""The usual way to ln Z: compiled canonical sweeps, and thermodynamic integration. Nothing here uses hepnest.

A sweeper is `sweeps(state, neighbours, couplings, n, rng)`, and returns the mean of what is integrated.
"""

import json
import math
import sys
import time

import numba
import numpy as np

jit = numba.njit(fastmath=True, error_model="numpy")


def neighbours_of(shape):
    sites = np.arange(math.prod(shape)).reshape(shape)
    return np.column_stack([np.roll(sites, -way, axis).ravel() for way in (1, -1) for axis in range(len(shape))])


@jit
def uniform(rng):
    """xorshift64*, which is several times faster here than Numba's own generator."""
    x = rng[0]
    x ^= x >> np.uint64(12)
    x ^= x << np.uint64(25)
    rng[0] = x = x ^ (x >> np.uint64(27))
    return (np.int64((x * np.uint64(0x2545F4914F6CDD1D)) >> np.uint64(11)) + 0.5) * 2.0**-53


@jit
def root_of(parents, site):
    while parents[site] != site:
        parents[site] = parents[parents[site]]
        site = parents[site]
    return site


@jit
def swendsen_wang(spins, neighbours, couplings, n, rng):
    """Ising spins as 0 and 1. Returns the mean energy."""
    probability, parents, total = -math.expm1(-2 * couplings[0]), np.empty(len(spins), np.int64), 0
    for _ in range(n):
        for site in range(len(spins)):
            parents[site] = site
        for site in range(len(spins)):
            for axis in range(2):
                other = neighbours[site, axis]
                is_equal = spins[site] == spins[other]
                total += 1 - 2 * is_equal
                if is_equal & (uniform(rng) < probability):
                    a, b = root_of(parents, site), root_of(parents, other)
                    parents[max(a, b)] = min(a, b)
        for site in range(len(spins)):
            spins[site] = uniform(rng) < 0.5
            spins[site] = spins[parents[site]]
    return total / n


def mcising_swendsen_wang(simulation, neighbours, couplings, n, rng):
    """The state is an `IsingSimulation` of the package mcising, which is compiled from Rust."""
    found = simulation.production_sweeps(n, 1, temperature=1 / float(couplings[0]), store_configs=False)
    return np.mean(found["energies"]) * simulation.num_sites


@jit
def potts_heat_bath(colours, neighbours, couplings, n, rng):
    """Ten colours. Returns the mean energy."""
    factor, weights, total = math.exp(couplings[0]), np.ones(10), 0
    for _ in range(n):
        for site in range(len(colours)):
            norm = 10.0
            for k in range(4):
                norm += weights[colours[neighbours[site, k]]] * (factor - 1)
                weights[colours[neighbours[site, k]]] *= factor
            left, new = uniform(rng) * norm, 0
            for colour in range(9):
                left -= weights[colour]
                new += left > 0
            colours[site] = new
            for k in range(4):
                weights[colours[neighbours[site, k]]] = 1.0
                total -= colours[neighbours[site, k]] == new
    return total / (2 * n)


@jit
def phi4_metropolis(phi, neighbours, couplings, n, rng):
    """For the weight exp(−Σ aφ² + λφ⁴ − t Σ φφ'), with (t, a, λ, step). Returns the mean of −Σ φφ'."""
    t, a, lam, step = couplings
    total = 0.0
    for _ in range(n):
        for site in range(len(phi)):
            pull, old = 0.0, phi[site]
            for k in range(neighbours.shape[1]):
                pull += phi[neighbours[site, k]]
            new = old + step * (2 * uniform(rng) - 1)
            change = (new * new - old * old) * (a + lam * (new * new + old * old)) - t * pull * (new - old)
            phi[site] = new if uniform(rng) < math.exp(-change) else old
            total -= phi[site] * pull
    return total / (2 * n)


@jit
def times(p, q):
    return (
        p[0] * q[0] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3],
        p[0] * q[1] + p[1] * q[0] + p[2] * q[3] - p[3] * q[2],
        p[0] * q[2] - p[1] * q[3] + p[2] * q[0] + p[3] * q[1],
        p[0] * q[3] + p[1] * q[2] - p[2] * q[1] + p[3] * q[0],
    )


@jit
def link(links, site, axis, sign):
    return links[site, axis, 0], sign * links[site, axis, 1], sign * links[site, axis, 2], sign * links[site, axis, 3]


@jit
def heat_bath_trace(a, rng):
    """From √(1 − x²) exp(a x): Creutz's method for small a, and Kennedy and Pendleton's for large."""
    floor = math.exp(-2 * a) if a < 1.7 else 0.0
    while True:
        if a < 1.7:
            x = 1 + math.log(floor + (1 - floor) * uniform(rng)) / a
            if uniform(rng) ** 2 <= 1 - x * x:
                return x
        else:
            gap = -(math.log(uniform(rng)) + math.cos(2 * math.pi * uniform(rng)) ** 2 * math.log(uniform(rng))) / a
            if uniform(rng) ** 2 <= 1 - gap / 2:
                return 1 - gap


@jit
def su2_heat_bath(links, neighbours, couplings, n, rng):
    """Links as quaternions. Returns the mean action."""
    d, total = links.shape[1], 0.0
    for _ in range(n):
        for site in range(len(links)):
            for mu in range(d):
                s = 0.0, 0.0, 0.0, 0.0
                for nu in range(d):
                    if nu != mu:
                        ahead, below = neighbours[site, mu], neighbours[site, d + nu]
                        p = times(link(links, ahead, nu, 1.0), link(links, neighbours[site, nu], mu, -1.0))
                        p = times(p, link(links, site, nu, -1.0))
                        q = times(link(links, neighbours[below, mu], nu, -1.0), link(links, below, mu, -1.0))
                        q = times(q, link(links, below, nu, 1.0))
                        s = s[0] + p[0] + q[0], s[1] + p[1] + q[1], s[2] + p[2] + q[2], s[3] + p[3] + q[3]
                size = math.sqrt(s[0] ** 2 + s[1] ** 2 + s[2] ** 2 + s[3] ** 2)
                x, z, angle = (
                    heat_bath_trace(couplings[0] * size, rng),
                    2 * uniform(rng) - 1,
                    2 * math.pi * uniform(rng),
                )
                radius = math.sqrt(1 - x * x)
                ring = radius * math.sqrt(1 - z * z)
                drawn = x, ring * math.cos(angle), ring * math.sin(angle), radius * z
                new = times(drawn, (s[0] / size, -s[1] / size, -s[2] / size, -s[3] / size))
                for k in range(4):
                    links[site, mu, k] = new[k]
                total += 2 * (d - 1) - size * x
    return total / (4 * n)


def integrate(sweeps, state, neighbours, end, n_sweeps, seed, others=(), n_nodes=12, shares=None):
    """−∫ ⟨·⟩ from 0 to `end` by Gauss's rule, its error and the CPU seconds. A tenth of the sweeps are not counted.

    Also returns the shares of the sweeps that would have been best.
    """
    rng = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    nodes, weights = np.polynomial.legendre.leggauss(n_nodes)
    shares, n_bins = weights / 2 if shares is None else shares, 20
    lengths = np.ceil(n_sweeps * shares / n_bins).astype(int)
    sweeps(state, neighbours, np.array([end / 100, *others]), 1, rng)  # compiles
    start, means = time.process_time(), []
    for node, length in zip(nodes, lengths, strict=True):
        couplings = np.array([end * (1 + node) / 2, *others])
        means.append([sweeps(state, neighbours, couplings, length, rng) for _ in range(2 + n_bins)][2:])
    terms = -end / 2 * weights[:, None] * np.array(means)
    errors = terms.std(axis=1, ddof=1) / math.sqrt(n_bins)
    needs = errors * np.sqrt(lengths)
    return terms.mean(axis=1).sum(), math.hypot(*errors), time.process_time() - start, needs / needs.sum()


def measure(sweeps, state, shape, end, n_sweeps, offset, n_runs=3, **options):
    """Each run's ln Z, their root mean square error and mean seconds, after a run that finds the best shares."""
    arguments = sweeps, state, neighbours_of(shape), end
    shares = integrate(*arguments, n_sweeps, 99, **options)[3]
    found = np.array([integrate(*arguments, n_sweeps, seed, shares=shares, **options)[:3] for seed in range(n_runs)])
    return (offset + found[:, 0]).tolist(), math.sqrt(np.mean(found[:, 1] ** 2)), found[:, 2].mean()


def gauge_metropolis(shape, colours, beta, n_sweeps, seed):
    """The plaquette of SU(N) and its error, by plain Metropolis steps on whole matrices in NumPy. Sides are even."""
    from scipy.linalg import expm

    def dagger(matrices):
        return matrices.conj().swapaxes(-1, -2)

    def trace(a, b):
        return np.einsum("...ij,...ji", a, b).real / colours

    rng, d, parity = np.random.default_rng(seed), len(shape), np.indices(shape).sum(axis=0) % 2
    links = np.tile(np.eye(colours, dtype=complex), (d, *shape, 1, 1))
    noise = rng.normal(size=(2000, colours, 2 * colours)).view(complex)
    noise = noise + dagger(noise)
    steps = expm(0.35j / colours * (noise - np.einsum("nii", noise)[:, None, None] * np.eye(colours) / colours))
    steps, history = np.concatenate([steps, dagger(steps)]), []
    for _ in range(n_sweeps):
        total = 0.0
        for mu, half in np.ndindex(d, 2):
            staples = 0
            for nu in set(range(d)) - {mu}:
                ahead = np.roll(links[nu], -1, mu)
                staples += (ahead @ dagger(links[nu] @ np.roll(links[mu], -1, nu)))[parity == half]
                staples += np.roll(dagger(links[mu] @ ahead) @ links[nu], 1, nu)[parity == half]
            old = links[mu][parity == half]
            for _ in range(8):
                new = steps[rng.integers(len(steps), size=len(old))] @ old
                accepted = np.log(rng.random(len(old))) < beta * trace(new - old, staples)
                old[accepted] = new[accepted]
            links[mu][parity == half] = old
            total += trace(old, staples).mean() / (2 * (d - 1))
        history.append(total / (2 * d))
    bins = np.reshape(history, (25, -1))[1:].mean(axis=1)
    return bins.mean(), bins.std(ddof=1) / math.sqrt(len(bins))


if __name__ == "__main__":
    from mcising._core import IsingSimulation

    side, *rest = json.loads(sys.argv[1])
    simulation = IsingSimulation(side, 1, 0, 0, 0, 1, "swendsen_wang")
    print(json.dumps(measure(mcising_swendsen_wang, simulation, (side, side), *rest)))
