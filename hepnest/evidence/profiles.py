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

_REACH = 13.0  # in log L below the best, which is over 5σ for one parameter
_ROUNDS_PER_DIMENSION = 50


@dataclass(frozen=True, repr=False)
class Profile:
    """Unless it is polished, it rests on stored points alone, and in many dimensions is too narrow."""

    names: tuple[str, ...]
    points: Array  # (n, 1 or 2), in the order of their bins
    log_l: Array
    bins: Array  # (n, 2): the ends of each point's bin in the first column, and infinite where the run can say no more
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
        # Where the next bin is empty, as at a veto or the prior's edge, an interval takes the whole of its own.
        x, above = np.column_stack([self.bins[:, 0], x, self.bins[:, 1]]).ravel(), np.repeat(above, 3)
        is_break = np.append(self.bins[1:, 0] > self.bins[:-1, 1], True)
        kept = np.column_stack([np.roll(is_break, 1), np.ones(len(is_break), bool), is_break]).ravel()
        stretches = np.split(np.flatnonzero(kept), np.cumsum(kept)[2::3][is_break][:-1])
        ends = np.concatenate([_crossings(x[rows], above[rows]) for rows in stretches])
        if np.isinf(ends).any():
            raise HepnestError(f"The profile of {self.names[0]} does not fall to this level within the run's reach.")
        return [(low, high) for low, high in ends.reshape(-1, 2).tolist()]

    def plot(self, output: str | os.PathLike | None = None) -> Any:
        with picture_writer(output) as write:
            return write(runs.profile(self.points, self.delta_chi2, self.names))

    def __repr__(self) -> str:
        caution = "" if self.is_polished else "CAUTION: from stored points alone, so perhaps too narrow; "
        return (
            f"Profile({caution}{', '.join(self.names)}: {len(self.log_l)} points, best log L = {self.log_l.max():.6g})"
        )


def _crossings(x: Array, above: Array) -> Array:
    """Where a curve goes below zero or back, counting its own ends."""
    k = np.flatnonzero(np.diff(above < 0))
    inner = x[k] + (x[k + 1] - x[k]) * above[k] / (above[k] - above[k + 1])
    return np.concatenate([x[:1][above[:1] < 0], inner, x[-1:][above[-1:] < 0]])


class Champions:
    """The best point so far in each bin."""

    def __init__(self, known: Weighted, places: Array, extents: Array, n_bins: int) -> None:
        """The bins span `extents`, (2, columns), and all that is within reach of the best point."""
        spanned = np.vstack([places[known.log_l > known.log_l.max() - _REACH], extents])
        spanned = spanned[np.isfinite(spanned).all(axis=1)]
        low, high = spanned.min(axis=0), spanned.max(axis=0)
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

    def profile(self, names: tuple[str, ...], support: Array | None, is_polished: bool) -> Profile:
        filled, n_bins = np.flatnonzero(self.log_l > -np.inf), self._shape[0]
        edges = self._low[0] + self._width[0] * np.arange(n_bins + 1)
        edges[[0, -1]] = -np.inf, np.inf
        bins = edges[np.unravel_index(filled, self._shape)[0][:, None] + [0, 1]]
        if support is not None:
            bins = np.clip(bins, *support)
            bins[[0, -1], [0, 1]] = np.where(np.isinf(support), support, bins[[0, -1], [0, 1]])
        return Profile(names, self.places[filled], self.log_l[filled], bins, is_polished)

    def polish(
        self,
        likelihood: Likelihood,
        place: Callable[[Array], Array],
        pool: Array,
        rng: np.random.Generator,
        runner: Runner,
    ) -> None:
        """Each champion tries steps in the posterior's shape, or follows the line through its neighbours."""
        n_dim, places = (
            pool.shape[1],
            np.column_stack([np.nan_to_num(place(pool), posinf=0, neginf=0), np.ones(len(pool))]),
        )
        pool = pool - places @ np.linalg.lstsq(places, pool)[0]  # steps that change the place would leave the bin
        lengths, n_rounds = np.full(len(self.log_l), 1 / n_dim), _ROUNDS_PER_DIMENSION * (n_dim + 1)
        with runner.progress("Profiling", n_rounds) as show:
            for done in range(n_rounds):
                bins = np.flatnonzero(self.log_l > self.log_l.max() - 1.5 * _REACH - n_dim)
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
