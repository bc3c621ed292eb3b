"""How far down a density's tails points lie, and what each sample is worth there."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hepnest.inference.marginals.mapped import MappedDensity
from hepnest.numerics.arrays import Array

_LEAST_MASS = 1e-9  # 6σ, beyond which depths are not told apart
_NEAR, _FAVOUR = 0.15, 8  # standard deviations from a bound, and the further weight there


@dataclass(frozen=True)
class Source:
    """Points of a run's cube, at which the posterior's density is exp(`log_l`)."""

    cube: Array
    kept: Array  # in the cube of the parameters that are kept
    log_l: Array
    log_volumes: Array
    is_whole: bool  # no point was dropped for its low likelihood

    @property
    def masses(self) -> Array:
        return np.exp(self.log_l + self.log_volumes)


class Depths:
    """A point's depth is −log of the posterior mass at lower marginal densities than its own.

    Masses are tilted into counts, so that in each nat of depth a source counts for the effective points it has there.
    """

    def __init__(self, sources: Sequence[Source], density: MappedDensity) -> None:
        from scipy.ndimage import uniform_filter1d

        names = "cube", "kept", "masses", "log_volumes"
        self.cube, self.kept, self.masses, self.log_volumes = (
            np.concatenate([getattr(source, name) for source in sources]) for name in names
        )
        self._owners = np.repeat(np.arange(len(sources)), [len(source.cube) for source in sources])
        self._is_bounded = density.stretch.is_bounded
        self.log_density = density.log_density(self.kept)
        order = np.argsort(self.log_density)
        self._levels = self.log_density[order]
        self._below = np.cumsum(self.masses[order]) / self.masses.sum() + _LEAST_MASS
        self._tilts = np.empty(len(order))
        self._tilts[order] = 1 / self._below
        self.bands = np.log(self._tilts).astype(int)
        shape = len(sources), self.bands.max() + 1
        cells, tilted = np.ravel_multi_index((self._owners, self.bands), shape), self.masses * self._tilts
        sums, squares = (np.bincount(cells, tilted**k, math.prod(shape)).reshape(shape) for k in (1, 2))
        # Each nat should have a mass of 1. A source that has less has missed its heavy points, however even it looks.
        near, squares = (uniform_filter1d(values, 3, mode="nearest").clip(0) for values in (sums, squares))
        self._worths = near**3 / (squares + 1e-3 * near + 1e-9) / np.maximum(near, 0.7) ** 2
        self._totals = np.sum(self._worths * sums, axis=0)

    @property
    def n_eff(self) -> float:
        return float(self._totals.sum())

    def lowest(self, n_trusted: int) -> float:
        """The log density down to which each nat has so many effective points."""
        has_enough = np.convolve(self._totals, np.ones(3) / 3)[1:-1] >= n_trusted
        return float(
            self.log_density[self.bands <= max(np.argmin(np.r_[has_enough, False]) - 1, self.bands.min())].min()
        )

    @property
    def posterior_weights(self) -> Array:
        weights = self.masses * (self._worths / (self._worths.sum(axis=0) + 1e-300))[self._owners, self.bands]
        return weights / weights.sum()

    def even_weights(self, least: float = 10) -> Array:
        """Under which each nat has the same mass, or less if it has fewer points than most, and than `least`."""
        return self._even(least) * self.favours

    @functools.cached_property
    def favours(self) -> Array:
        """A bound is where a null hypothesis lies, and a fit has points on only one side of it."""
        weights = self._even(10)
        spreads = np.sqrt(np.diag(np.atleast_2d(np.cov(self.kept.T, aweights=weights, ddof=0))))
        distances = np.abs(self.kept - np.arange(2)[:, None, None]) / (_NEAR * spreads + 1e-300)
        # At an open end, a level of L holds ever less of the prior. One parameter has points to spare for that.
        far = (self.kept.shape[1] == 1) * 0.2 / (distances + 0.05)
        return np.asarray(1 + _FAVOUR * np.where(self._is_bounded[:, None], np.exp(-distances), far).sum(axis=(0, 2)))

    def factors(self, most: float) -> Array:
        """That turn masses into counts, of at most so many in a nat, or a few times that in the bulk."""
        return self._tilts * (self._worths * self._caps(most))[self._owners, self.bands] + 1e-300

    def factors_at(self, log_density: Array, most: float) -> Array:
        """The same for all sources together, at other points."""
        below = self._below.take(np.searchsorted(self._levels, log_density, "right") - 1, mode="clip")
        worths = self._worths.sum(axis=0) * self._caps(most)
        return worths.take(np.log(1 / below).astype(int), mode="clip") / below + 1e-300

    def _even(self, least: float) -> Array:
        return self.masses * self.factors(max(float(np.quantile(self._totals, 0.3)), least))

    def _caps(self, most: float) -> Array:
        return np.minimum(most * (1 + 3 * np.exp(-np.arange(len(self._totals)))) / (self._totals + 1e-9), 1)
