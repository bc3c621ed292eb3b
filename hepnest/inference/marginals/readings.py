"""Points with masses and volumes, whose ratio over any region is a marginal density.

If the kept parameters θ are axes of the run's cube, a conditional density r(ν|θ) turns each point's volume into one of
θ alone. Mass over volume is then L(θ, ν) / r(ν|θ), which hardly depends on ν, so a few points say much. A poor r adds
noise, but no bias. Otherwise the volumes come from separate points, and only the counts tell the density.
"""

import math
from dataclasses import replace

import numpy as np

from hepnest.inference.marginals.depths import Depths, Source
from hepnest.inference.marginals.mapped import MappedDensity
from hepnest.inference.marginals.surfaces import Readings, gate_reach
from hepnest.numerics.arrays import Array
from hepnest.sampling.chart import Chart, is_inside
from hepnest.sampling.gaussians import Gaussians
from hepnest.sampling.mixture import Mixture
from hepnest.sampling.weighted import condensed, thinning

_ANCHOR = 0.03
_N_SENTINELS, _N_SEEN, _HEADROOM = 3000, 3000, 7.0
_MOST_PAIRED = 60_000
_NATS = 10  # no nat of depth counts for more than the readings over this


def log_conditional(joint: Mixture, source: Source) -> Array:
    """Of the other axes, given those kept. Whiteners are triangular, so their corners are those of the marginal."""
    assert joint.chart is not None
    assert joint.gaussians is not None
    n, whole = source.kept.shape[1], joint.gaussians
    gaussians = Gaussians(whole.shares, whole.means[:, :n].copy(), whole.whiteners[:, :n, :n].copy())
    marginal = Mixture(n, (), Chart(joint.chart.knots[:n], joint.chart.seams[:n]), gaussians, has_tails=False)
    return replace(joint, has_tails=False).log_density(source.cube) - marginal.log_density(source.cube[:, :n])


def paired(
    density: MappedDensity, depths: Depths, gates: Gaussians, log_conditionals: Array, is_sparse: bool
) -> Readings:
    """Points that each have a mass and a volume. The lightest are thinned."""
    factors = depths.factors((n := min(len(depths.masses), _MOST_PAIRED)) / _NATS)
    factors *= 1 if is_sparse else depths.favours  # as the draws did
    masses, log_volumes = depths.masses * factors, depths.log_volumes + np.log(factors) + log_conditionals
    sizes = masses + np.exp(np.minimum(log_volumes + depths.log_density, 3))
    rows, shares = thinning(sizes / sizes.sum(), n)
    gains = shares * sizes.sum() / sizes[rows]
    cube, masses, log_volumes = depths.kept[rows], masses[rows] * gains, log_volumes[rows] + np.log(gains)
    found = _readings(density, depths, gates, cube, masses, log_volumes, n)
    return _anchored(found, np.abs(masses - found.expected) if is_sparse else masses - found.expected)


def quadrature(density: MappedDensity, gates: Gaussians, n: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Up to n points of the cube, and the log of each one's volume."""
    from scipy.stats import qmc

    n_dim, both = gates.means.shape[1], gates + density.core  # in many dimensions, gates hardly ever hit the bulk
    uniforms = qmc.Sobol(n_dim + n_dim % 2 + 1, rng=rng).random_base2(int(math.log2(n)))
    components = np.searchsorted(np.cumsum(both.shares)[:-1], uniforms[:, 0] * 2 % 1)
    tails = np.array([[1.0, 1 + n_dim**-0.5], [0.5, 0.5]])
    points = both.draw(uniforms[:, 1:].copy(), components, np.where(uniforms[:, 0] < 0.5, *tails[0]))
    log_volumes = -both.log_density(points, tails) - density.stretch.log_factors(points) - math.log(len(points))
    return (cube := density.stretch.to_cube(points))[is_in := is_inside(cube)], log_volumes[is_in]


def counted(density: MappedDensity, depths: Depths, gates: Gaussians, n: int, rng: np.random.Generator) -> Readings:
    """The sources' points with masses, and others with volumes."""
    counts = depths.masses * depths.factors(n / _NATS)
    (rows, shares), (others, log_volumes) = condensed(counts, n // 2), quadrature(density, gates, 0.7 * n, rng)
    log_volumes += np.log(depths.factors_at(density.log_density(others), n / _NATS))
    cube, masses = np.vstack([depths.kept[rows], others]), np.pad(shares * counts.sum(), (0, len(others)))
    found = _readings(density, depths, gates, cube, masses, np.r_[np.full(len(rows), -np.inf), log_volumes], n)
    return _anchored(found, found.expected + masses)


def guarded(
    density: MappedDensity, found: Readings, gates: Gaussians, frame: Gaussians, rng: np.random.Generator
) -> Readings:
    """With sentinels wherever the gates hold, which object if a fit rises well above the nearest readings."""
    n_dim, rows = found.points.shape[1], rng.permutation(np.flatnonzero(found.masses > 0.02))[:_N_SEEN]
    white = rng.standard_normal((_N_SENTINELS, n_dim))
    white *= np.sqrt(rng.uniform(n_dim, gate_reach(n_dim), len(white)) / np.sum(white**2, axis=1))[:, None]
    cube = density.stretch.to_cube(gates.placed(white, rng.integers(len(gates), size=len(white))))
    points, base = density.based(cube := cube[is_inside(cube)])
    seen, blind = (
        ((x - frame.means[0]) @ frame.whiteners[0].T).astype(np.float32) for x in (found.points[rows], points)
    )
    nearest = rows[np.argmax(blind @ seen.T - np.sum(seen**2, axis=1) / 2, axis=1)]
    levels = np.maximum(np.log(found.masses[nearest]) - found.log_volumes[nearest], found.guess[nearest])
    guess = np.minimum(density.log_density(cube), levels := np.maximum(levels, base))
    sentinels = Readings(points, base, guess, np.zeros(len(cube)), -levels - _HEADROOM)
    return Readings(*map(np.concatenate, zip(vars(found).values(), vars(sentinels).values(), strict=True)))


def _readings(
    density: MappedDensity, depths: Depths, gates: Gaussians, cube: Array, masses: Array, log_volumes: Array, n: int
) -> Readings:
    """Where the last fit fell far short of points that are there, the gates give a better guess."""
    (points, base), guess = density.based(cube), density.log_density(cube)
    log_counts = gates.log_density(points) + density.stretch.log_factors(points) + math.log(depths.n_eff)
    raised = np.maximum(guess, log_counts - np.log(depths.factors_at(guess, n / _NATS)) - 3)
    is_short = np.log(masses + 1e-300) > np.maximum(log_volumes + guess + 2, -5)
    return Readings(points, base, np.where(is_short, raised, guess), masses, log_volumes)


def _anchored(readings: Readings, sizes: Array) -> Readings:
    """A volume with no mass near it would pull a fit down without end, and the reverse. So it is tied to the guess."""
    anchors = _ANCHOR * sizes.clip(1e-300, 1)
    log_volumes = np.logaddexp(readings.log_volumes, np.log(anchors) - readings.guess)
    return replace(readings, masses=readings.masses + anchors, log_volumes=log_volumes)
