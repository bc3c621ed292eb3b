"""A spectrum's background together with the signals that may lie on it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array, Floats1, Floats2, Ints1, integers
from hepnest.numerics.jit import kernel
from hepnest.significance.backgrounds import MAX_SHIFT, MAX_SYSTEMATICS, Background, uses_template
from hepnest.significance.counts import Counts
from hepnest.significance.fitting import Model
from hepnest.significance.hypotheses import Hypotheses
from hepnest.significance.spectrum import Spectrum, as_spectrum

YIELD, HYPOTHESIS = 0, 1  # the first two parameters; the background's follow


@dataclass(frozen=True)
class WithSignal:
    """The index of the hypothesis rides along as a fixed parameter, so that one batch can fit many."""

    background: Model
    shares: Any

    @property
    def n_counts(self) -> int:
        return self.background.n_counts

    @property
    def bounds(self) -> Array:
        return np.vstack([[0, np.inf], [0, np.inf], self.background.bounds])

    def means(self, parameters: Array) -> Array:
        means = self.background.means(parameters[:, 2:])
        means[:, : self.n_counts] += parameters[:, :1] * self._shares(parameters)
        return means

    def slopes(self, parameters: Array) -> tuple[Array, Array]:
        (means, own), shares = self.background.slopes(parameters[:, 2:]), self._shares(parameters)
        means[:, : self.n_counts] += parameters[:, :1] * shares
        slopes = np.zeros((*parameters.shape, means.shape[1]))
        slopes[:, YIELD, : self.n_counts], slopes[:, 2:] = shares, own
        return means, slopes

    def _shares(self, parameters: Array) -> Array:
        rows = np.zeros((len(parameters), self.n_counts))
        _gather(*self._table, integers(parameters[:, HYPOTHESIS]), rows)
        return rows

    @functools.cached_property
    def _table(self) -> tuple[Array, Array, Array]:
        return integers(self.shares.indptr), integers(self.shares.indices), self.shares.data


@kernel
def _gather(starts: Ints1, bins: Ints1, shares: Floats1, signals: Ints1, rows: Floats2) -> None:
    """SciPy's own indexing would take a third of a fit's time."""
    for row, signal in enumerate(signals):
        for k in range(starts[signal], starts[signal + 1]):
            rows[row, bins[k]] = shares[k]


@dataclass(frozen=True)
class Search:
    spectrum: Spectrum
    background: Background
    hypotheses: Hypotheses

    @classmethod
    def of(
        cls,
        observed: Any,
        background: Any = None,
        *,
        edges: Any = None,
        fit: str | Callable[..., Any] | None = None,
        signal: Any = "gaussian",
        masses: Any = None,
        width: Any = None,
        relative_width: Any = None,
        background_error: Any = None,
        systematics: Sequence[Any] = (),
        start: Sequence[float] | None = None,
        sqrt_s: float = 13_000,
    ) -> Search:
        """See `resonance_search`. A background is fixed unless `fit` says otherwise."""
        fit = "none" if fit is None else fit
        spectrum = spectrum_to_fit(observed, background, edges, background_error, fit)
        if spectrum.observed.ndim != 1:
            raise HepnestError("A search for a signal needs a spectrum of one dimension.")
        if spectrum.background_error is not None and isinstance(systematics, list | tuple):
            systematics = [*systematics, *_bin_by_bin(spectrum)]
        fitted = Background.of(spectrum, fit, start=start, sqrt_s=sqrt_s, systematics=systematics)
        return cls(spectrum, fitted, Hypotheses.of(spectrum, signal, masses, width, relative_width))

    @property
    def masses(self) -> Array:
        """Of each hypothesis. NaN for a signal that is given bin by bin."""
        return self.hypotheses.masses.ravel()

    @property
    def widths(self) -> Array:
        return self.hypotheses.widths.ravel()

    @property
    def data(self) -> Array:
        return self.background.data

    @property
    def model(self) -> WithSignal:
        return WithSignal(self.background.model, self.hypotheses.shares)

    @property
    def start(self) -> Array:
        """The background-only fit to the data, at the first hypothesis."""
        return np.append([0.0, 0.0], self.background.parameters)

    @property
    def null(self) -> Counts:
        return Counts(self.background.means, self.background.model.n_counts)


def spectrum_to_fit(observed: Any, background: Any, edges: Any, background_error: Any, fit: object) -> Spectrum:
    """A fitted curve takes the place of the background in a file."""
    if uses_template(fit):
        return as_spectrum(observed, background, edges, background_error)
    if background is not None or background_error is not None:
        raise HepnestError("A curve is fitted in place of a background, so give fit or background, but not both.")
    return as_spectrum(observed, False, edges)


def _bin_by_bin(spectrum: Spectrum) -> list[Array]:
    assert spectrum.background is not None and spectrum.background_error is not None
    bins = np.flatnonzero(spectrum.background * spectrum.background_error)
    if len(bins) > MAX_SYSTEMATICS:
        raise HepnestError(f"A fit takes a background_error in up to {MAX_SYSTEMATICS} bins, not {len(bins):,}.")
    for k in bins[spectrum.background_error[bins] >= MAX_SHIFT * spectrum.background[bins]][:1]:
        raise HepnestError(f"A fit needs a background_error below {MAX_SHIFT} times the background, unlike bin {k}'s.")
    places = np.arange(len(spectrum.background))
    return [(places == k) * spectrum.background_error[k] / spectrum.background[k] for k in bins]
