"""A hypothesis, summed over models of the background, as one integrand on the unit cube."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from hepnest.evidence.peaks import climb
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner, check_cancelled
from hepnest.numerics.simd import LANES
from hepnest.sampling.weighted import normalised
from hepnest.significance.bayesian.backgrounds import Backgrounds, best_signal
from hepnest.significance.bayesian.priors import SignalPrior
from hepnest.significance.spectrum import Spectrum

_BATCH = 2**16  # shares of signals at a time, which stay in the cache
_STRETCH, _TAIL = 0.56, 0.2  # make logits into offsets that are near unit normal, but reach 600σ
_FEWEST_CELLS, _SCANS_PER_CELL = 40, 50
_BEST_FITTED, _SPREAD_FITTED = 20, 300
_LATTICE = 1 / 1.2207440846057596 ** np.arange(1, 4)  # steps that fill a cube evenly


class Terms(NamedTuple):
    log_values: Array  # (models, n): odds × prior × likelihood, relative to the saturated model
    parameters: Array  # (n, 3): mass, width and yield
    signals: Array
    offsets: Array


@dataclass(frozen=True)
class Hypothesis:
    """The signal's coordinates come first. The models share the rest, as offsets from each one's own best fit."""

    spectrum: Spectrum
    odds: Array
    backgrounds: Backgrounds
    signals: SignalPrior | None = None
    cells: Array | None = None  # the shares of the cube's first axis that equal cells of the prior get

    @property
    def n_dim(self) -> int:
        return self._n_signal + self.backgrounds.n_dim

    @property
    def _n_signal(self) -> int:
        return self.signals.n_dim if self.signals else 0

    def __call__(self, cube: Array) -> Array:
        return np.concatenate([np.logaddexp.reduce(terms.log_values) for terms in self.terms(cube)])

    def terms(self, cube: Array) -> Iterator[Terms]:
        size = LANES * max(_BATCH // LANES // (len(self.spectrum.observed) + 50), 1)
        for first in range(0, len(cube), size):
            check_cancelled()
            with np.errstate(all="ignore"):  # far offsets overflow, and are vetoed
                found = self._terms(cube[first : first + size].clip(1e-16, 1 - 1e-16))
            yield found

    def _terms(self, cube: Array) -> Terms:
        own, rest = np.hsplit(cube, [self._n_signal])
        angles = _TAIL * np.log(rest / (1 - rest))
        offsets, log_slopes = _STRETCH / _TAIL * np.sinh(angles), np.log(_STRETCH * np.cosh(angles) / rest / (1 - rest))
        log_values = np.log(self.odds)[:, None] + log_slopes.sum(axis=1)
        if self.cells is not None:
            bounds = np.append(0, np.cumsum(self.cells))
            log_values -= np.log(len(self.cells) * self.cells)[np.searchsorted(bounds[1:-1], own[:, 0], "right")]
            own[:, 0] = np.interp(own[:, 0], bounds, np.linspace(0, 1, len(bounds)))
        if self.signals:
            found = self.signals(own)
            parameters, signals = found.parameters, found.means
        else:
            parameters, signals = np.zeros((len(cube), 3)), np.zeros((len(cube), len(self.spectrum.observed)))
        log_values += self.backgrounds.log_values(offsets, signals)
        log_values[np.isnan(log_values)] = -np.inf
        return Terms(log_values, parameters, signals, offsets)

    def mean_curves(self, cube: Array, weights: Array) -> Array:
        """The background and the signal, averaged over these points and the models."""
        curves, first = np.zeros((2, len(self.spectrum.observed))), 0
        for terms in self.terms(cube):
            own = weights[first : (first := first + len(terms.signals))]
            with np.errstate(all="ignore"):
                backgrounds = np.nan_to_num(self.backgrounds.means(terms.offsets, terms.signals), posinf=0)
            curves += np.tensordot(own * softmax(terms.log_values, axis=0), backgrounds), own @ terms.signals
        return curves

    def with_signal(self, signals: SignalPrior, runner: Runner) -> Hypothesis:
        """A scan shapes the maps, so that no narrow peak is missed and no tall one drags the background far."""
        plain = replace(self, signals=signals)
        if not signals.n_dim:
            return plain._centred_on(np.empty(0))
        n_cells = max(_FEWEST_CELLS, int(signals.n_places))
        steps = np.arange(n_cells * _SCANS_PER_CELL) + 0.5
        scan = np.column_stack([steps / len(steps), np.outer(steps, _LATTICE) % 1])[:, : signals.n_dim]
        pieces = np.array_split(scan, 1 + scan.size * len(self.spectrum.observed) // 10**6)
        heights = np.concatenate(runner.map(plain._at_best_fit, pieces, "Scanning"))
        tried = np.append(np.argsort(-heights)[:_BEST_FITTED], np.arange(0, len(scan), len(scan) // _SPREAD_FITTED))
        summits = [plain._climbed(start) for start in (scan[heights.argmax()], *plain._fitted(scan[tried]))]
        centred, best, height = max(summits, key=lambda summit: summit[2])
        row = int(best[0] * len(scan))
        heights[row] = max(heights[row], height)
        found = normalised(heights)[0].reshape(n_cells, -1).sum(axis=1)
        found = np.convolve(np.pad(found, 1, "edge"), [1, 2, 1], "valid")
        return replace(centred, cells=(1 / n_cells + found / found.sum()) / 2)

    def _fitted(self, own: Array) -> Iterator[Array]:
        """The best of these signals once their yields are fitted, which may lie too far out in the prior for a scan."""
        assert self.signals
        shapes = self.signals(own).shapes
        for model in self.backgrounds.rivals:
            row, events = best_signal(model, self.spectrum.observed, shapes)
            yield self.signals.with_yield(own[row], events)

    def _climbed(self, own: Array) -> tuple[Hypothesis, Array, float]:
        centred = self._centred_on(own)
        for _ in range(3):
            own = climb(centred._flattened, own, np.minimum(0.01, (1 - own) / 10)).states[0]
            centred = centred._centred_on(own)
        return centred, own, centred._at_best_fit(own[None])[0]

    def _flattened(self, own: Array) -> Array:
        """A trial yield may be vast, and a fall of 1e100 would end a climb's line search."""
        return np.arcsinh(self._at_best_fit(own))

    def _at_best_fit(self, own: Array) -> Array:
        return self(np.pad(own, [(0, 0), (0, self.n_dim - self._n_signal)], constant_values=0.5))

    def _centred_on(self, own: Array) -> Hypothesis:
        assert self.signals
        signal = self.signals(own[None]).means[0]
        return replace(self, backgrounds=self.backgrounds.under(signal))
