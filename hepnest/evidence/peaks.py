"""Local climbs, which find what live points are too few or too coarse to find: spikes, and narrow modes."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.chart import is_inside
from hepnest.sampling.likelihood import Likelihood
from hepnest.sampling.mixture import Mixture
from hepnest.sampling.moves.slices import SliceMove
from hepnest.sampling.nested import Points
from hepnest.sampling.weighted import Weighted

_MARGIN = 1e-15  # of the cube, whose very edge may be singular
_DIFFERENCE = 1e-6
_CLIMB_STEPS = 60
_SCOUTS_PER_DIMENSION, _MOST_SCOUTS = 4000, 40_000
_STRETCHES = (1.6, 4.0)  # of the fitted density, for scouts
_AMONG = 100  # points of about one height, of which one is looked at
_PATH = np.array([0.0, 0.02, 0.15, 0.3, 0.5, 0.75])
_ODD = 4.0  # times the gap from the median to the ninth decile
_DROP = 0.2  # in log L
_MOST_CLIMBS, _MOST_MODES = 12, 4
_UNEXPLAINED = math.log(30)  # a peak's weight over the mean weight
_NEGLIGIBLE = math.log(1e-7)  # of the evidence, by widths along the axes, which understate a tilted mode
_WIDTHS = np.geomspace(1e-12, 1, 25)


def climb(log_density: Callable[[Array], Array], start: Array, scales: Array) -> Weighted:
    """The best point that a quasi-Newton ascent meets."""
    from scipy.optimize import minimize

    scales = np.maximum(scales, 1e-9 * start + 1e-100)
    best, height = start, log_density(start[None])[0]
    base = height
    if not np.isfinite(height) or np.any(start < _MARGIN) or np.any(start > 1 - _MARGIN):
        return Weighted.even(start[None], np.array([height]))

    def descent(offset: Array) -> tuple[float, Array]:
        nonlocal best, height
        point = np.clip(start + np.nan_to_num(offset) * scales, _MARGIN, 1 - _MARGIN)
        steps = np.where(point < 0.5, _DIFFERENCE, -_DIFFERENCE)
        values = log_density(np.vstack([point, point + np.diag(steps * scales)]))
        if not np.isfinite(values[0]):
            return 10.0, np.zeros(len(point))
        if values[0] > height:
            best, height = point, values[0]
        return base - values[0], np.where(np.isfinite(values[1:]), values[0] - values[1:], 0) / steps

    bounds = np.stack([_MARGIN - start, 1 - _MARGIN - start], axis=1) / scales[:, None]
    options = {"maxfun": _CLIMB_STEPS, "ftol": 1e-13, "gtol": 0.0}
    minimize(descent, np.zeros(len(start)), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return Weighted.even(best[None], np.array([height]))


def unexplained_modes(
    likelihood: Likelihood, dead: Weighted, summits: Weighted, mixture: Mixture, log_z: float, rng: np.random.Generator
) -> list[tuple[Weighted, float]]:
    """Samples of modes that the mixture lacks, each with the log of its rough evidence, relative to Z."""
    assert mixture.chart is not None
    scouts = _scouts(mixture, rng)
    heights = np.concatenate([dead.log_l, likelihood(scouts)])
    order = np.argsort(heights)[np.sum(heights == -np.inf) :]
    known = Points(np.concatenate([dead.states, scouts])[order], heights[order])
    climbs = [climb(likelihood, start, mixture.chart.scales) for start in _suspects(likelihood, known, mixture)]
    tops = Weighted.pooled([summits, *climbs])
    excess = tops.log_l - mixture.log_density(tops.states) - log_z
    modes: list[tuple[Weighted, float]] = []
    seen: list[tuple[Array, Array]] = []
    for row in np.argsort(-excess)[: np.sum(excess > _UNEXPLAINED)]:
        top, height = tops.states[row], tops.log_l[row]
        if len(modes) < _MOST_MODES and not any(np.all(np.abs(top - other) < 3 * reach) for other, reach in seen):
            widths = _widths(likelihood, top, height)
            seen.append((top, widths))
            if (log_share := height + np.log(np.minimum(3 * widths, 1)).sum() - log_z) > _NEGLIGIBLE:
                modes.append((_surroundings(likelihood, top, height, widths, rng), log_share))
    return modes


def _scouts(mixture: Mixture, rng: np.random.Generator) -> Array:
    """Independent draws from the outskirts of the known posterior, which few dead points reach if calls are dear."""
    assert mixture.chart is not None
    assert mixture.gaussians is not None
    n, gaussians = min(_SCOUTS_PER_DIMENSION * mixture.n_axes, _MOST_SCOUTS), mixture.gaussians
    components, stretches = rng.choice(len(gaussians), n, p=gaussians.shares), np.geomspace(*_STRETCHES, n)
    points = mixture.chart.to_cube(gaussians.draw(rng.random((n, mixture.n_dim)), components, stretches))
    return points[is_inside(points)]


def _suspects(likelihood: Likelihood, known: Points, mixture: Mixture) -> Array:
    """Of points in rising order, the highest for their density, if far so or if their way home leads downhill."""
    assert mixture.chart is not None
    assert mixture.gaussians is not None
    excess = known.log_l - replace(mixture, has_tails=False).log_density(known.states)
    groups = excess[: len(excess) // _AMONG * _AMONG].reshape(-1, _AMONG)
    middle, high, highest = np.quantile(groups, [0.5, 0.9, 1], axis=1) if len(groups) else np.empty((3, 0))
    oddity = (highest - middle) / (high - middle + 0.1)
    order = np.argsort(-oddity)
    starts, is_odd = known.states[_AMONG * order + groups.argmax(axis=1)[order]], oddity[order] > _ODD
    nearest = mixture.gaussians.memberships(mixture.chart.from_cube(starts)[0])[0].argmax(axis=1)
    homes = np.clip(mixture.chart.to_cube(mixture.gaussians.means), _MARGIN, 1 - _MARGIN)[nearest]
    paths = starts[:, None] + _PATH[:, None] * (homes - starts)[:, None]
    heights = np.maximum(likelihood(paths.reshape(-1, starts.shape[1])).reshape(paths.shape[:2]), -1e300)
    drops = np.maximum.accumulate(heights, axis=1) - heights
    chosen = np.flatnonzero(is_odd | (drops.max(axis=1) > _DROP))[:_MOST_CLIMBS]
    before = np.arange(len(_PATH)) < drops[chosen].argmax(axis=1)[:, None]
    return paths[chosen, np.where(before, heights[chosen], -np.inf).argmax(axis=1)]


def _widths(likelihood: Likelihood, top: Array, height: float) -> Array:
    """How far each axis can be followed, one way or the other, before log L has fallen by 2."""
    widths = np.empty(len(top))
    for k, axis in enumerate(np.eye(len(top))):
        points = top + np.concatenate([_WIDTHS, -_WIDTHS])[:, None] * axis
        is_high = (points[:, k] > 0) & (points[:, k] < 1)
        is_high[is_high] = likelihood(points[is_high]) > height - 2
        widths[k] = _WIDTHS[np.cumprod(is_high.reshape(2, -1), axis=1).sum(axis=1).max(initial=1) - 1]
    return widths


def _surroundings(
    likelihood: Likelihood, top: Array, height: float, widths: Array, rng: np.random.Generator
) -> Weighted:
    """An ensemble that starts at the top and spreads over the mode, by slice steps under the curve."""
    n = max(100, 12 * len(top))
    points = Points(np.tile(top, (n, 1)), np.full(n, height))
    for sweep in range(2 * len(top) + 10):
        move = SliceMove(likelihood, len(top), brackets=np.diag(8 * widths)) if sweep < 3 else SliceMove(likelihood, 2)
        points, _ = move(points, points.log_l - rng.exponential(size=n), points.states, np.arange(n), rng)
    return Weighted.even(*points)
