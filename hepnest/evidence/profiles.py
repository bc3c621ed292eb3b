"""Profile likelihoods: the best point of a run in each bin of one or two columns, polished by further calls."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.evidence.marginals import ONE_SIGMA, Interval, checked_level
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.plot import runs
from hepnest.sampling.chart import is_inside
from hepnest.sampling.likelihood import Likelihood
from hepnest.sampling.weighted import Weighted
from hepnest.storage.pictures import picture_writer

_REACH = 8.0  # in log L below the best, which is 4σ for one parameter
_ROUNDS_PER_DIMENSION = 50


@dataclass(frozen=True, repr=False)
class Profile:
    """Unless it is polished, it rests on stored points alone, and in many dimensions is too narrow."""

    names: tuple[str, ...]
    points: Array  # (n, 1 or 2), in the order of their bins
    log_l: Array
    is_polished: bool

    @property
    def delta_chi2(self) -> Array:
        return 2 * (self.log_l.max() - self.log_l)

    def intervals(self, level: float = ONE_SIGMA) -> list[Interval]:
        """Where a curve lies below Wilks's threshold."""
        if len(self.names) != 1:
            raise HepnestError("Intervals belong to the profile of one parameter. Contours are drawn by plot().")
        from scipy.special import chdtri

        # The root of Δχ² is straight for a Gaussian, so it interpolates best.
        x, above = self.points[:, 0], np.sqrt(self.delta_chi2) - np.sqrt(chdtri(1, 1 - checked_level(level)))
        k = np.flatnonzero(np.diff(above < 0))
        crossings = x[k] + (x[k + 1] - x[k]) * above[k] / (above[k] - above[k + 1])
        ends = np.concatenate([x[:1][above[:1] < 0], crossings, x[-1:][above[-1:] < 0]])
        return [(low, high) for low, high in ends.reshape(-1, 2).tolist()]

    def plot(self, output: str | os.PathLike | None = None) -> Any:
        with picture_writer(output) as write:
            return write(runs.profile(self.points, self.delta_chi2, self.names))

    def __repr__(self) -> str:
        caution = "" if self.is_polished else "CAUTION: from stored points alone, so perhaps too narrow; "
        return (
            f"Profile({caution}{', '.join(self.names)}: {len(self.log_l)} points, best log L = {self.log_l.max():.6g})"
        )


class Champions:
    """The best point so far in each bin."""

    def __init__(self, known: Weighted, places: Array, extents: Array, n_bins: int) -> None:
        """The bins span `extents`, (2, columns), and all that is within reach of the best point."""
        spanned = np.vstack([places[known.log_l > known.log_l.max() - _REACH], extents])
        low, high = np.nanmin(spanned, axis=0), np.nanmax(spanned, axis=0)
        self._low, self._width = low - 0.1 * (high - low), 1.2 * (high - low) / n_bins + 1e-300
        self._shape = (n_bins,) * places.shape[1]
        n = n_bins ** places.shape[1]
        self.cube, self.log_l, self.places = (
            np.zeros((n, known.states.shape[1])),
            np.full(n, -np.inf),
            np.zeros((n, len(low))),
        )
        self.offer(known.states, known.log_l, places)

    def offer(self, cube: Array, log_l: Array, places: Array) -> Array:
        """Returns the bins that improved."""
        cells = np.floor((places - self._low) / self._width)
        rows = np.flatnonzero(((cells >= 0) & (cells < self._shape[0])).all(axis=1))
        rows = rows[np.argsort(-log_l[rows])]
        bins, firsts = np.unique(np.ravel_multi_index(tuple(cells[rows].astype(int).T), self._shape), return_index=True)
        is_better = log_l[rows[firsts]] > self.log_l[bins]
        bins, rows = bins[is_better], rows[firsts][is_better]
        self.cube[bins], self.log_l[bins], self.places[bins] = cube[rows], log_l[rows], places[rows]
        return bins

    def polish(
        self,
        likelihood: Likelihood,
        place: Callable[[Array], Array],
        pool: Array,
        rng: np.random.Generator,
        runner: Runner,
    ) -> None:
        """Each champion tries steps in the posterior's shape, or follows the line through its neighbours."""
        n_dim, places = pool.shape[1], np.column_stack([np.nan_to_num(place(pool)), np.ones(len(pool))])
        pool = pool - places @ np.linalg.lstsq(places, pool)[0]  # steps that change the place would leave the bin
        lengths, n_rounds = np.full(len(self.log_l), 1 / n_dim), _ROUNDS_PER_DIMENSION * (n_dim + 1)
        with runner.progress("Profiling", n_rounds) as show:
            for done in range(n_rounds):
                bins = np.flatnonzero(self.log_l > self.log_l.max() - 2 * _REACH - n_dim)
                if done % 4:
                    ends = pool[rng.integers(len(pool), size=(2, len(bins)))]
                    steps = lengths[bins, None] * (ends[0] - ends[1])
                else:
                    others = np.clip(np.arange(len(bins)) + rng.integers(-3, 4, len(bins)), 0, len(bins) - 1)
                    steps = rng.uniform(-1.5, 1.5, (len(bins), 1)) * (self.cube[bins[others]] - self.cube[bins])
                cube = self.cube[bins] + steps
                cube = cube[is_inside(cube)]
                improved = self.offer(cube, likelihood(cube), place(cube)) if len(cube) else bins[:0]
                if done % 4:
                    lengths[bins] *= 0.93  # with the next line, this keeps a fifth of the steps successful
                    lengths[improved] *= 1.44
                show(done)
