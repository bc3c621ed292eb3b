"""Backgrounds with proper priors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hepnest.errors import HepnestError, positive_number, suggestion
from hepnest.numerics.arrays import Array
from hepnest.significance.backgrounds import Background, LogLinear
from hepnest.significance.bayesian.curves import Curves
from hepnest.significance.bayesian.likelihood import misfit
from hepnest.significance.fitting import fit
from hepnest.significance.search import HYPOTHESIS, YIELD, WithSignal
from hepnest.significance.spectrum import Spectrum

Families = str | Sequence[str] | Mapping[str, float] | None
TERMS = {"exponential": range(2, 7), "dijet": range(3, 7), "diphoton": range(3, 6)}


def prior_odds(spectrum: Spectrum, families: Families, sqrt_s: float) -> dict[str, float]:
    """A family that is named with no number of terms shares its probability among several."""
    edges = spectrum.finite_edges("A fitted background")
    if families is None:
        families = list(TERMS) if edges[0] >= 0 and edges[-1] <= positive_number("sqrt_s", sqrt_s) else "exponential"
    names = [families] if isinstance(families, str) else families
    if not isinstance(names, Sequence | Mapping) or not names or not all(isinstance(name, str) for name in names):
        raise HepnestError(f"families must be names, such as ['dijet', 'exponential4'], not {families!r:.60}.")
    most_terms, odds = min(int(np.count_nonzero(spectrum.observed)) - 1, len(edges) // 2), dict[str, float]()
    for given in names:
        name = given.strip().lower()
        if name.rstrip("0123456789") not in TERMS:
            raise HepnestError(f"There is no family '{given}'. {suggestion(name, TERMS)}")
        weight = positive_number(f"The weight of {given}", names[given]) if isinstance(names, Mapping) else 1.0
        members = [f"{name}{n}" for n in TERMS[name] if n <= most_terms] if name in TERMS else [name]
        for member in members:
            odds[member] = odds.get(member, 0) + weight / len(members)
    if not odds:
        raise HepnestError("Too few bins have events for a background to be fitted. Give one that is known.")
    return {name: weight / sum(odds.values()) for name, weight in odds.items()}


def _with_prior(spectrum: Spectrum, name: str, sqrt_s: float, term_scale: float) -> LogLinear:
    """The family's terms, made orthonormal over the centres of the bins, and scaled to be unit normal a priori."""
    family = Background.of(spectrum, name, sqrt_s=sqrt_s).model
    assert isinstance(family, LogLinear)
    n_terms, n_nodes, n_bins = family.basis.shape
    triangle = np.linalg.qr(family.basis[:, n_nodes // 2].T, "r")
    scales = np.sqrt(n_bins) * term_scale / np.maximum(np.arange(n_terms), 1) ** 2
    basis = np.tensordot(np.linalg.solve(triangle, np.diag(scales)).T, family.basis, 1)
    return LogLinear(basis, family.weights * spectrum.observed.sum() / family.weights.sum(), n_constrained=n_terms)


class SmoothBackgrounds:
    """Log-linear families, evaluated together. The shorter ones are padded with terms that do nothing.

    A posterior may fill 1e-20 of its prior. So it is integrated over offsets from the best fit, in units of the
    fit's errors, and the best fit is moved as a signal would move it. Any such map leaves the integral as it is.
    """

    def __init__(self, models: list[LogLinear], observed: Array, signal: Array) -> None:
        from scipy.sparse import csr_array

        self._models, self._observed, self._signal, self.n_dim = models, observed, signal, len(models[0].basis)
        data, shares = np.append(observed, np.zeros(self.n_dim))[None], csr_array(signal[None])
        flat = np.append([1, 0], np.zeros(self.n_dim))
        fits = [fit(WithSignal(model, shares), data, flat, fixed=(YIELD, HYPOTHESIS)) for model in models]
        self._centres = np.array([best.parameters[:, 2:] for best in fits])
        self._curves, means = Curves(models, self._centres[:, 0]), self._means(self._centres)
        self._closest = np.argmin([best.deviance for best in fits])
        self.reference = means[self._closest, 0]
        slopes = np.array([model.slopes(centre)[1][0] for model, centre in zip(models, self._centres, strict=True)])
        slopes = slopes[..., : len(observed)]
        weighted = slopes / np.maximum(means + signal, 1e-300)
        covariances = np.linalg.inv(weighted @ slopes.mT + np.eye(self.n_dim))
        self._roots, self._responses = np.linalg.cholesky(covariances).mT, weighted.mT @ covariances
        self._log_norms = np.linalg.slogdet(self._roots / np.sqrt(2 * np.pi))[1][:, None]

    @classmethod
    def of(cls, spectrum: Spectrum, names: list[str], sqrt_s: float, term_scale: float) -> SmoothBackgrounds:
        models = [_with_prior(spectrum, name, sqrt_s, term_scale) for name in names]
        n = max(len(model.basis) for model in models)
        padded = [LogLinear(np.pad(m.basis, [(0, n - len(m.basis)), (0, 0), (0, 0)]), m.weights, n) for m in models]
        return cls(padded, spectrum.observed, np.zeros(len(spectrum.observed)))

    def under(self, signal: Array) -> SmoothBackgrounds:
        """The same priors, with their maps centred on the fits that include this signal."""
        return SmoothBackgrounds(self._models, self._observed, signal)

    @property
    def rivals(self) -> list[LogLinear]:
        """For a first search: the family that fits best, and a straight line that cannot bend to a tall peak."""
        model = self._models[self._closest]
        return [model, LogLinear(model.basis[:2], model.weights, len(model.basis[:2]))]

    def log_values(self, offsets: Array, signals: Array) -> Array:
        """(models, n): each prior's density in the offsets, times the likelihood relative to the saturated one."""
        parameters = self._parameters(offsets, signals)
        deviances = self._curves.deviances(parameters, signals, self._observed)
        return self._log_norms - (np.vecdot(parameters, parameters) + deviances) / 2

    def means(self, offsets: Array, signals: Array) -> Array:
        """(models, n, bins)."""
        return self._means(self._parameters(offsets, signals))

    def _parameters(self, offsets: Array, signals: Array) -> Array:
        return self._centres + (self._signal - signals) @ self._responses + offsets @ self._roots

    def _means(self, parameters: Array) -> Array:
        models = zip(self._models, parameters, strict=True)
        return np.array([model.means(own)[:, : model.n_counts] for model, own in models])


@dataclass(frozen=True)
class GivenBackground:
    spectrum: Spectrum
    reference: Array
    n_dim: int = 0

    def under(self, signal: Array) -> GivenBackground:
        return self

    @property
    def rivals(self) -> list[LogLinear]:
        return [LogLinear(np.empty((0, 1, len(self.reference))), self.reference[None])]

    def log_values(self, offsets: Array, signals: Array) -> Array:
        return -misfit(self.spectrum.observed, self.reference + signals, self.spectrum)[None] / 2

    def means(self, offsets: Array, signals: Array) -> Array:
        return np.broadcast_to(self.reference, (1, *signals.shape))


Backgrounds = SmoothBackgrounds | GivenBackground


def best_signal(model: LogLinear, observed: Array, shapes: Array) -> tuple[int, float]:
    """The row of `shapes` that fits best, and its yield. Each starts with all the events under it."""
    from scipy.sparse import csr_array

    n, n_terms = len(shapes), len(model.basis)
    data, starts = np.tile(np.append(observed, np.zeros(n_terms)), (n, 1)), np.zeros((n, 2 + n_terms))
    starts[:, YIELD], starts[:, HYPOTHESIS] = shapes @ observed / (np.vecdot(shapes, shapes) + 1e-6), np.arange(n)
    best = fit(WithSignal(model, csr_array(shapes)), data, starts, fixed=[HYPOTHESIS])
    row = int(best.deviance.argmin())
    return row, best.parameters[row, YIELD]
