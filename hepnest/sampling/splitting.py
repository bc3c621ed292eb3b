"""Growing a mixture of Gaussians: split each component, and keep the splits that gain more than noise would."""

import itertools
from collections.abc import Callable

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import check_cancelled
from hepnest.sampling.gaussians import Gaussians, fewest_points

MAX_COMPONENTS = 128
_MAX_ATTEMPTS = 24
_TRIAL_STEPS, _SETTLING_STEPS = 6, 3
_LEAST_GAIN = 0.01  # nats for each of a component's points
_GAIN_PER_PARAMETER = 1.2  # a half is overfitting, and as much again is lost on new points

# From a component's own points, whitened, their weights, and directions of note: which go to the first child.
Cut = Callable[[Array, Array, Array], Array]


def grown(gaussians: Gaussians, points: Array, weights: Array, scales: Array) -> Gaussians:
    """Split until no kind of cut gains. `scales` turns coordinates into lengths that can be compared."""
    gaussians, n_failed = _settled(gaussians, points, weights, _SETTLING_STEPS), 0
    for cut in itertools.islice(itertools.cycle(_CUTS), _MAX_ATTEMPTS):
        check_cancelled()
        larger = _split(gaussians, points, weights, scales, cut)
        gaussians, n_failed = (gaussians, n_failed + 1) if larger is None else (larger, 0)
        if n_failed == len(_CUTS):
            break
    return gaussians


def _settled(gaussians: Gaussians, points: Array, weights: Array, n_steps: int) -> Gaussians:
    for _ in range(n_steps if len(gaussians) > 1 else 1):
        gaussians = gaussians.refitted(points, weights)
    return gaussians


def _split(gaussians: Gaussians, points: Array, weights: Array, scales: Array, cut: Cut) -> Gaussians | None:
    parts, before = gaussians.memberships(points)
    n_dim, masses = points.shape[1], weights @ parts + 1e-300
    counts, n_parameters = masses**2 / (weights**2 @ parts + 1e-300), (n_dim + 1) * (n_dim + 2) / 2
    owners, parents, children = parts.argmax(axis=1), [], []
    for k in np.argsort(-masses)[: MAX_COMPONENTS - len(gaussians)]:
        if counts[k] > max(3 * fewest_points(n_dim), n_parameters):
            own = np.flatnonzero(owners == k)
            if pair := _children(gaussians[k[None]], points[own], weights[own], scales, cut):
                parents.append(k)
                children += pair
    if not parents:
        return None
    split = np.array(parents)
    offspring = Gaussians(*map(np.concatenate, zip(*(vars(child).values() for child in children), strict=True)))
    trial = _settled(
        offspring + gaussians[np.setdiff1d(np.arange(len(gaussians)), split)], points, weights, _TRIAL_STEPS
    )
    gains = ((weights * (trial.log_density(points) - before)) @ parts / masses)[split]
    pays = gains > np.maximum((_GAIN_PER_PARAMETER * n_parameters + 4) / counts[split], _LEAST_GAIN)
    if not pays.any():
        return None
    unsplit = gaussians[np.setdiff1d(np.arange(len(gaussians)), split[pays])]
    return _settled(trial[np.flatnonzero(np.repeat(pays, 2))] + unsplit, points, weights, _SETTLING_STEPS)


def _children(parent: Gaussians, points: Array, weights: Array, scales: Array, cut: Cut) -> list[Gaussians]:
    fewest = fewest_points(points.shape[1])
    if len(points) < 2 * fewest:
        return []
    weights, axes = weights / weights.sum(), parent.axes[0]
    white = (points - weights @ points) @ parent.whiteners[0].T
    longest = np.linalg.svd(axes * scales)[0][:, :1]
    first = cut(white, weights, np.concatenate([axes, longest], axis=1))
    if min(first.sum(), (~first).sum()) < fewest:
        return []
    fits = [(weights[side].sum(), parent.refitted(points[side], weights[side])) for side in (first, ~first)]
    return [Gaussians(parent.shares * share, fit.means, fit.whiteners) for share, fit in fits]


def _between_humps(white: Array, weights: Array, directions: Array) -> Array:
    """Along the direction that is nearest to two points, for which kurtosis − skewness² is least."""
    flattest = np.linalg.eigh((white.T * (weights * np.sum(white**2, axis=1))) @ white)[1][:, :1]
    along = _projected(white, weights, np.concatenate([directions, flattest], axis=1))
    squares = along * along
    skewness = weights @ (squares * along)
    best = np.argmin(weights @ (squares * squares) - skewness**2)
    return along[:, best] > skewness[best] / 2


def _along_skew(white: Array, weights: Array, directions: Array) -> Array:
    """Parts the wide end of a funnel from the narrow one."""
    return white @ ((weights * np.sum(white**2, axis=1)) @ white) > 0


def _around_core(white: Array, weights: Array, directions: Array) -> Array:
    """Parts a peak from its tails: along one direction if they are much heavier there, and otherwise all around."""
    along = _projected(white, weights, directions)
    kurtosis = weights @ (along * along) ** 2
    distances = (
        np.abs(along[:, kurtosis.argmax()])
        if kurtosis.max() > 1.5 * np.median(kurtosis)
        else np.linalg.norm(white, axis=1)
    )
    return distances < weights @ distances


def _projected(white: Array, weights: Array, directions: Array) -> Array:
    along = white @ directions
    return along / (np.sqrt(weights @ along**2) + 1e-300)


_CUTS = (_between_humps, _along_skew, _around_core)
