"""The result of `hepnest.bayesian_bump_hunt`."""

import math
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hepnest.errors import whole_number
from hepnest.evidence.marginals import ONE_SIGMA, Marginal
from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.plot import bayesian
from hepnest.sampling.estimate import with_error
from hepnest.sampling.priors import column_of
from hepnest.significance.results import for_json
from hepnest.significance.spectrum import Spectrum
from hepnest.storage.pictures import picture_writer

NAMES = ("mass", "width", "signal_yield")
_STRENGTHS = ((5, "very strong"), (3, "strong"), (1, "positive"))  # of ln B, after Kass and Raftery


class Credible(NamedTuple):
    """A median, with the central 68% of the posterior."""

    median: float
    low: float
    high: float

    def __str__(self) -> str:
        if self.low == self.high:
            return f"{self.median:g}"
        decimals = 1 - math.floor(math.log10((self.high - self.low) / 2))
        median, up, down = (
            f"{round(value, decimals):,.{max(decimals, 0)}f}"
            for value in (self.median, self.high - self.median, self.median - self.low)
        )
        return f"{median} +{up} −{down}"


class BackgroundOdds(NamedTuple):
    """One model of the background. `probability` takes a signal to be as likely as none, before the data."""

    prior: float
    probability: float
    without_signal: float
    with_signal: float


@dataclass(frozen=True, eq=False, repr=False)
class BayesianHunt:
    """Logarithms are natural. The posteriors, and the mean `background` and `signal`, assume that there is a signal."""

    log_bayes_factor: float
    log_bayes_factor_error: float
    models: dict[str, BackgroundOdds]
    priors: dict[str, str]
    points: Array  # (n, 3): mass, width and yield
    weights: Array
    spectrum: Spectrum
    background: Array
    signal: Array
    caveat: str
    n_calls: int
    seed: int

    @property
    def bayes_factor(self) -> float:
        return math.exp(self.log_bayes_factor) if self.log_bayes_factor < 700 else math.inf

    @property
    def bayes_factor_error(self) -> float:
        return self.bayes_factor * self.log_bayes_factor_error

    @property
    def mass(self) -> Credible:
        return self._credible("mass")

    @property
    def width(self) -> Credible:
        return self._credible("width")

    @property
    def signal_yield(self) -> Credible:
        return self._credible("signal_yield")

    def smallest_intervals(self, parameter: str, level: float = ONE_SIGMA) -> list[tuple[float, float]]:
        """The shortest set with this probability, in one piece for each candidate."""
        return self._marginal(parameter).smallest(level)

    def posterior(self, n: int) -> Array:
        """(n, 3) equally weighted masses, widths and yields."""
        return stream(self.seed, "posterior").choice(self.points, whole_number("n", n), p=self.weights)

    def as_dict(self) -> dict[str, Any]:
        """For JSON, which has no infinity: a Bayes factor beyond 1e304 is None."""
        numbers = ("log_bayes_factor", "log_bayes_factor_error", "bayes_factor", "bayes_factor_error")
        return {
            **{name: for_json(getattr(self, name)) for name in numbers},
            **{name: self._credible(name)._asdict() for name in NAMES},
            "mass_intervals": self.smallest_intervals("mass"),
            "models": {name: odds._asdict() for name, odds in self.models.items()},
            **{name: getattr(self, name) for name in ("priors", "caveat", "n_calls", "seed")},
        }

    def plot(self, output: str | os.PathLike | None = None) -> Any:
        """The spectrum with the mean signal, the posteriors of mass and yield, and the odds of the backgrounds."""
        edges = self.spectrum.finite_edges("A plot")
        posteriors = [self._histogram("mass"), self._histogram("signal_yield")]
        models: Any = {name: (odds.without_signal, odds.with_signal) for name, odds in self.models.items()}
        counts = self.spectrum.observed, self.background, self.signal
        with picture_writer(output) as write:
            return write(
                bayesian.hunt(edges, counts, posteriors, models, self.spectrum.label or "Mass", self._headline)
            )

    def __repr__(self) -> str:
        ranked = sorted(self.models.items(), key=lambda item: -item[1].probability)
        shares = ", ".join(f"{name} {odds.probability:.0%}" for name, odds in ranked[:3] if odds.probability > 0.005)
        verdict = f"CAUTION: {self.caveat}" if self.caveat else "checks passed"
        return (
            f"{self._headline}\n"
            f"  if there is one: mass {self._candidates}, width {self.width}, {self.signal_yield} events\n"
            f"  background: {shares if len(ranked) > 1 else ranked[0][0]}\n"
            f"  ({verdict}; {self.n_calls:,} calls, seed {self.seed})"
        )

    @property
    def _headline(self) -> str:
        value = self.log_bayes_factor
        strength = next((word for least, word in _STRENGTHS if abs(value) >= least), "little")
        side = "for" if value > 0 else "against"
        return f"ln B = {with_error(value, self.log_bayes_factor_error)}: {strength} evidence {side} a signal"

    @property
    def _candidates(self) -> str:
        """A median would fall between two candidates."""
        pieces = self.smallest_intervals("mass")
        if len(pieces) < 2:
            return str(self.mass)
        masses = self.points[:, 0]
        shares = [(self.weights @ ((low <= masses) & (masses <= high)), low, high) for low, high in pieces]
        listed = [f"{low:.4g} to {high:.4g} ({share:.0%})" for share, low, high in sorted(shares, reverse=True)[:3]]
        return " or ".join(listed)

    def _marginal(self, parameter: str) -> Marginal:
        return Marginal(self.points[:, column_of(parameter, NAMES)], self.weights)

    def _credible(self, parameter: str) -> Credible:
        return Credible(*self._marginal(parameter).quantiles(0.5 + ONE_SIGMA / 2 * np.array([0, -1, 1])).tolist())

    def _histogram(self, parameter: str) -> tuple[Array, Array]:
        """The bins of the mass follow those of the spectrum. Those of a long-tailed yield grow evenly."""
        marginal = self._marginal(parameter)
        values, span = self.points[:, NAMES.index(parameter)], marginal.central(0.99)
        bins: Any = 40
        if parameter == "mass" and span[0] < span[1]:
            edges = self.spectrum.finite_edges("A plot")
            bins = np.interp(np.linspace(0, 1, 301), np.linspace(0, 1, len(edges)), edges)
        elif span[0] > 0 and span[1] > 8 * marginal.quantiles(np.array([0.5]))[0]:
            bins = np.geomspace(span[0], span[1], 41)
        return np.histogram(values, bins, span, weights=self.weights)
