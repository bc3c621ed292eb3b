"""A Gaussian mixture that follows a known density down its tails, for use as a prior."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hepnest.inference.marginals.refining import doubled, fitted_mixture, settled
from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.sampling.gaussians import Gaussians
from hepnest.sampling.mixture import Mixture
from hepnest.sampling.weighted import condensed

_LEAST_MASS = 3e-8  # 5.5σ
_POINTS, _STEPS = 7000, 250


def imitation(
    log_density: Callable[[Array], Array], points: Array, weights: Array, periodic: tuple[int, ...]
) -> Mixture:
    """From a sample of the density in the unit cube. Least squares in the logarithm treat each nat of depth alike."""
    from scipy.optimize import minimize

    order = np.argsort(levels := log_density(points := points.clip(1e-300, 1 - 1e-16)))
    points, weights, levels = points[order], weights[order], levels[order]
    tilts = 1 / (np.cumsum(weights) + _LEAST_MASS)
    floor, even = levels[np.argmax(tilts < 0.5 / _LEAST_MASS)] - 2, weights * (tilts + 10)
    bulk = fitted_mixture(points, weights, periodic, stream(0, "mixture"))
    assert bulk.chart is not None
    assert bulk.gaussians is not None
    chart, (rows, shares) = bulk.chart, condensed(even * (tilts > 30), _POINTS)
    tails = Gaussians.single(coordinates := chart.from_cube(points[rows])[0], shares)
    for _ in range(3 + (points.shape[1] > 1)):
        tails = settled(doubled(tails, len(tails), coordinates, shares), coordinates, shares)
    parts = tails.memberships(coordinates)[0] * shares[:, None]
    depths = np.log(tilts[rows]) @ parts / (parts.sum(axis=0) + 1e-300)
    start = bulk.gaussians + replace(tails, shares=tails.shares * np.exp(-depths) + 1e-30)
    rows, shares = condensed(even + 0.1 * even.mean(), _POINTS)  # the deepest points keep the mixture low there
    coordinates, log_factors = chart.from_cube(points[rows])
    shares *= 1 + 30 / tilts[rows]
    misfit = _Misfit(start, coordinates, shares / shares.sum(), levels[rows] - log_factors, floor - log_factors)
    found = minimize(
        misfit, np.zeros(misfit.size), jac=True, method="L-BFGS-B", options={"maxfun": _STEPS, "maxcor": 30}
    )
    return Mixture(points.shape[1], periodic, chart, misfit.gaussians(found.x), has_tails=False)


class _Misfit:
    """The changes are of each component's log share, and of an affine map of its first whitened coordinates."""

    def __init__(self, start: Gaussians, points: Array, weights: Array, targets: Array, floors: Array) -> None:
        self._start, self._points, self._weights = start, points, weights
        self._targets, self._floors = np.logaddexp(targets, floors), floors
        white = start.whiteners @ (points - start.means[:, None]).mT
        self._white = np.concatenate([white, np.ones_like(white[:, :1])], axis=1)
        self._eye = np.eye(points.shape[1])
        self.size = len(start) * (1 + self._eye.size + len(self._eye))

    def gaussians(self, changes: Array) -> Gaussians:
        shares, maps = self._unpacked(changes)
        whiteners = maps[..., :-1] @ self._start.whiteners
        return Gaussians(shares, self._start.means - np.linalg.solve(whiteners, maps[..., -1:])[..., 0], whiteners)

    def __call__(self, changes: Array) -> tuple[float, Array]:
        (shares, maps), (parts, fitted) = self._unpacked(changes), self.gaussians(changes).memberships(self._points)
        misses = (floored := np.logaddexp(fitted, self._floors)) - self._targets
        losses = np.hypot(0.5, misses)  # an edge cannot be followed, and should not spoil the rest
        pulls = parts.T * (self._weights * misses / losses * np.exp(fitted - floored))
        totals, slopes = pulls.sum(axis=1), -maps @ ((self._white * pulls[:, None]) @ self._white.mT)
        square = slopes[..., :-1]
        square[:] = np.tril(square, -1) + self._eye * (square * maps[..., :-1] + totals[:, None, None])
        return float(self._weights @ losses), np.r_[totals - shares * totals.sum(), 0.3 * slopes.ravel()]

    def _unpacked(self, changes: Array) -> tuple[Array, Array]:
        n, n_dim = self._start.means.shape
        shares, maps = self._start.shares * np.exp(changes[:n].clip(-40, 40)), 0.3 * changes[n:].reshape(n, n_dim, -1)
        maps[..., :-1] = np.tril(maps[..., :-1], -1) + self._eye * np.exp(maps[..., :-1].clip(-10, 10))
        return shares / shares.sum(), maps
