"""The separate modes of a posterior: components of its mixture, joined wherever no deep valley parts them."""

import math
from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.estimate import with_error
from hepnest.sampling.gaussians import Gaussians
from hepnest.sampling.mixture import Mixture

_VALLEY = math.log(8)  # how far the density must fall below the lower of two peaks
_PATH = np.sin(np.linspace(0, math.pi / 2, 33)) ** 2


@dataclass(frozen=True, repr=False)
class Mode:
    weight: float
    error: float
    mean: Array
    best_point: Array

    def __repr__(self) -> str:
        place = np.array2string(self.mean, precision=3, threshold=6, suppress_small=True)
        return f"Mode(weight = {with_error(self.weight, self.error)}, mean = {place})"


def mode_labels(cube: Array, weights: Array, periodic: tuple[int, ...]) -> Array:
    mixture = Mixture(cube.shape[1], periodic).fit(cube, weights)
    assert mixture.chart is not None
    assert mixture.gaussians is not None
    owners = mixture.gaussians.memberships(mixture.chart.from_cube(cube)[0])[0].argmax(axis=1)
    return _joined(mixture.gaussians)[owners]


def weight_error(weights: Array, is_inside: Array, drift: float) -> float:
    """From counting, and from the `drift` of live points between modes if the sample is of dead points."""
    share = 1 - weights @ ~is_inside
    return math.sqrt(np.sum((weights * (is_inside - share)) ** 2) + drift**2 * abs(share * (1 - share)))


def _joined(gaussians: Gaussians) -> Array:
    """A label for each component. Passes are crossed from the highest down, so a broad one bridges nothing."""
    means, labels = gaussians.means, np.arange(len(gaussians))
    first, second = np.triu_indices(len(means), 1)
    passes = np.concatenate([_passes(gaussians, k) for k in range(len(means))])
    peaks = gaussians.log_density(means)
    for pair in np.argsort(-passes):
        lower, higher = sorted((labels[first[pair]], labels[second[pair]]), key=lambda label: peaks[label])
        if passes[pair] > peaks[lower] - _VALLEY:
            labels[labels == lower] = higher
    return labels


def _passes(gaussians: Gaussians, k: int) -> Array:
    """The lowest log density on the ridgeline from a component to each later one (Ray and Lindsay, math/0602238)."""
    n_dim, means = gaussians.means.shape[1], gaussians.means[k:] - gaussians.means[k]
    whiteners = gaussians.whiteners[k:] * np.exp(gaussians.log_volumes[k:] / n_dim)[:, None, None]
    precisions = whiteners.transpose(0, 2, 1) @ whiteners
    pulls = _PATH[:, None, None] * precisions[1:, None]
    paths = np.linalg.solve(pulls + (1 - _PATH)[:, None, None] * precisions[0], pulls @ means[1:, None, :, None])
    return gaussians.log_density(gaussians.means[k] + paths.reshape(-1, n_dim)).reshape(-1, len(_PATH)).min(axis=1)
