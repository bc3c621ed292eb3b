"""Mapping a marginal density out to 6σ, from a run's points and from further calls of its likelihood.

Each round spreads the points evenly in depth, fits a mixture to them, draws from that, and fits the surface again.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hepnest.inference.marginals import readings
from hepnest.inference.marginals.depths import Depths, Source
from hepnest.inference.marginals.mapped import Doubt, MappedDensity, Stretch
from hepnest.inference.marginals.refining import doubled, refined
from hepnest.inference.marginals.surfaces import Surface, gate_size, monomials
from hepnest.numerics.arrays import Array
from hepnest.sampling.chart import Chart, seams
from hepnest.sampling.gaussians import Gaussians
from hepnest.sampling.mixture import Mixture
from hepnest.sampling.splitting import grown
from hepnest.sampling.weighted import condensed, effective_size, normalised

_ROUNDS = (
    (0.12, 120, 5000),
    (0.23, 200, 10_000),
    (0.65, 500, 24_000),
)  # the share of the calls; terms; readings, if counted
_FITTED, _FITTED_CORE, _QUADRATURE = 6000, 30_000, 2**16  # points
_PLENTY = 300  # effective points in a nat of depth
_MOST_GATES = (16, 40)  # for one parameter, and for more
_PER_TERM = 10  # effective points
_FEW = 6  # parameters, for which gates can follow any shape, so that the core may be rough
_GOOD = 0.3  # an error of the log density

type Draw = Callable[[Mixture, float], Source]  # from a density, with a share of the calls


class _Trust(NamedTuple):
    """Set on exact cases, so that pulls have a width near 1."""

    n_enough: int  # effective points in a nat of depth
    scale: float
    slope: float


_DRAWN, _DEAD, _COUNTED = _Trust(30, 1.25, 0.04), _Trust(30, 1.7, 0.04), _Trust(8, 1.1, 0.12)


def mapped(
    sources: list[Source],
    is_bounded: Array,
    periodic: tuple[int, ...],
    rng: np.random.Generator,
    joint: Mixture | None = None,
    draw: Draw | None = None,
) -> MappedDensity:
    """`joint` is a blank mixture on the sources' cube. It is needed to draw, and if the first source is whole."""
    density, paired = _rough(sources, is_bounded, periodic, rng), []
    for share, n_terms, n_counted in _ROUNDS:
        depths = Depths(sources, density)
        if joint and draw:
            mixture = _fitted(joint, depths.cube, depths.even_weights(), density.stretch, share)
            sources = [*sources, drawn := draw(mixture, share)]
            paired += [(drawn, readings.log_conditional(mixture, drawn))] * drawn.is_whole
        elif joint and share != _ROUNDS[-1][0]:
            paired = [(sources[0], _left_out_conditional(joint, sources[0], depths, density.stretch))]
        depths = Depths([source for source, _ in paired] or sources, density)
        gates, frame, mixing = _layout(density, depths, n_terms)
        if paired:
            found = readings.paired(density, depths, gates, np.concatenate([r for _, r in paired]), not draw)
        else:
            found = readings.counted(density, depths, gates, n_counted, rng)
        found = readings.guarded(density, found, gates, frame, rng)
        density = replace(density, surface=Surface.fitted(gates, frame, mixing, found, rng))
    trust = (_DRAWN if draw else _DEAD) if paired else _COUNTED
    lowest = Depths([source for source, _ in paired] or sources, density).lowest(trust.n_enough)
    # In many dimensions no two points are near, so a misfit passes for noise.
    scale = trust.scale * (max((len(density.stretch.seams) + 1) / 5, 1) if paired else 1)
    cube, log_volumes = readings.quadrature(density, gates, _QUADRATURE, rng)
    log_mass = normalised(density.log_density(cube) + log_volumes)[1]
    return _audited(replace(density, doubt=Doubt(scale, lowest, trust.slope), log_mass=log_mass), sources)


def _rough(
    sources: list[Source], is_bounded: Array, periodic: tuple[int, ...], rng: np.random.Generator
) -> MappedDensity:
    source = max(sources, key=lambda source: effective_size(source.masses))
    is_smooth = source.kept.shape[1] <= _FEW and sources[0].is_whole  # others may have sharp edges
    rows, weights = condensed(source.masses, _FITTED if is_smooth else _FITTED_CORE)
    stretch = Stretch(is_bounded, periodic, seams(cube := source.kept[rows], periodic))
    (points, log_factors), (few, shares) = stretch.from_cube(cube), condensed(weights, _FITTED // 2)
    core = grown(Gaussians.single(points[few], shares), points[few], shares, np.ones(points.shape[1]))
    core = core if is_smooth else refined(core, points, weights, rng)
    return MappedDensity(stretch, core, float(np.max(core.log_density(points) + log_factors)) + 1, cube, weights)


def _audited(density: MappedDensity, sources: Sequence[Source]) -> MappedDensity:
    """With all sources as one sample of the posterior, and with the summaries of its errors."""
    from scipy.special import ndtri

    depths = Depths(sources, density)
    rows = np.flatnonzero((weights := depths.posterior_weights) > 1e-30)
    (bulk, shares), even = condensed(weights, 2000), condensed(depths.even_weights(), 2000)[0]
    misfit, errors = float(shares @ density.errors(depths.kept[bulk]) ** 2), density.errors(depths.kept[even])
    bands = depths.bands[even]
    is_good = np.bincount(bands, errors < _GOOD) >= np.maximum(0.7 * np.bincount(bands), 1)
    reach = min(abs(float(ndtri(math.exp(-np.argmin(np.r_[is_good, False])) / 2))), 6.0)
    return replace(density, points=depths.kept[rows], weights=weights[rows], misfit=misfit, reach=reach)


def _fitted(blank: Mixture, cube: Array, weights: Array, stretch: Stretch, share: float) -> Mixture:
    """The usual chart would stretch the bounds of kept parameters, and the others would then seem to drift there."""
    rows, weights = condensed(weights, int(_FITTED * math.sqrt(share)))
    chart, n = Chart.fitted(cube := cube[rows], weights, blank.periodic), len(stretch.seams)
    points = stretch.from_cube(cube[:, :n])[0]
    steps, spreads = np.linspace(-5, 5, chart.knots.shape[1]), np.sqrt(weights @ (points - weights @ points) ** 2)
    knots = stretch.to_cube(weights @ points + np.outer(steps, spreads)).T
    straight = [k for k in range(n) if k not in blank.periodic and np.diff(knots[k]).min() > 0]
    chart.knots[straight] = knots[straight]
    return replace(blank, chart=chart).fit(cube, weights)


def _left_out_conditional(blank: Mixture, dead: Source, depths: Depths, stretch: Stretch) -> Array:
    """A mixture is too high at the points that shaped it, so each half of them gets one that was fitted without it."""
    found = np.empty(len(dead.cube))
    for half in (0, 1):
        weights = depths.even_weights(_PLENTY)
        weights[half : len(found) : 2] = 0
        found[half::2] = readings.log_conditional(_fitted(blank, depths.cube, weights, stretch, 0.6), dead)[half::2]
    return found


def _layout(density: MappedDensity, depths: Depths, n_terms: int) -> tuple[Gaussians, Gaussians, int]:
    """Gates, the polynomial's frame, and its mixing."""
    rows, weights = condensed(depths.even_weights(), _FITTED)
    points, n_dim = density.stretch.from_cube(depths.kept[rows])[0], depths.kept.shape[1]
    mixing = max(k for k in range(5) if k == 0 or len(monomials(n_dim, k)) <= n_terms)
    n_left = min(n_terms, depths.n_eff / _PER_TERM, 1.25 * n_terms - len(monomials(n_dim, mixing)))
    n_gates = min(int(n_left / gate_size(n_dim)), _MOST_GATES[n_dim > 1])
    gates = frame = Gaussians.single(points, weights)
    while len(gates) < n_gates:
        gates = doubled(gates, min(len(gates), n_gates - len(gates)), points, weights)
        for _ in range(12):
            gates = gates.refitted(points, weights)
    if mixing < min(n_dim, 4):  # the monomials are then of the parameters themselves
        frame = replace(frame, whiteners=np.diag(1 / np.linalg.norm(frame.axes[0], axis=0))[None])
    return gates, frame, mixing
