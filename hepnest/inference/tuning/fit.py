"""`tune`: the posterior of a generator's or an effective theory's parameters, through a surrogate."""

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hepnest.errors import HepnestError
from hepnest.evidence.marginals import ONE_SIGMA, checked_level
from hepnest.evidence.peaks import climb
from hepnest.evidence.run import Run
from hepnest.evidence.sample import sample
from hepnest.inference.tuning.gaussian import GaussianLikelihood
from hepnest.inference.tuning.measurements import Measurements
from hepnest.inference.tuning.surrogate import Surrogate
from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.plot import inference as plots
from hepnest.sampling.distributions import is_distribution
from hepnest.sampling.priors import column_of
from hepnest.storage.pictures import picture_writer

_POOR_FIT = 1e-3  # p-value
_MOST_OUTSIDE = 0.02  # of the posterior, beyond the box of points
_EDGE = 0.01  # of the posterior's width
_N_LIVE, _ATOL = 500, 1e-3  # draws are cheap, and make intervals precise
_N_PROPAGATED, _N_SCOUTS = 4000, 4096


class Prediction(NamedTuple):
    """The posterior of each bin: its mean, its standard deviation and a central interval."""

    mean: Any
    error: Any
    low: Any
    high: Any


class Tune(Run):
    """A run that also knows its surrogate and its data."""

    def __init__(self, run: Run, gaussian: GaussianLikelihood, data: Measurements, has_own_prior: bool) -> None:
        super().__init__(run.findings, run.likelihood, run._runner)
        self.surrogate, self._data, self._has_own_prior = gaussian.surrogate, data, has_own_prior
        self.log_likelihood, self._n_dim = gaussian, len(gaussian.surrogate.names)

    @functools.cached_property
    def chi2(self) -> float:
        """At the best point, with the surrogate's uncertainty there."""
        best = self.best_point[: self._n_dim]
        return GaussianLikelihood.of(self.surrogate, self._data, best).chi2(best)

    @functools.cached_property
    def n_dof(self) -> int:
        """A direction along which no bin changes fits nothing."""
        steps = 1e-3 * np.ptp(self.surrogate.box, axis=1) * np.eye(self._n_dim + 1, self._n_dim, -1)
        terms = self.surrogate.terms(self.best_point[: self._n_dim] + steps)
        sizes = np.linalg.svd(self.log_likelihood.misses @ (terms[:, 1:] - terms[:, :1]), compute_uv=False)
        return len(self._data.values) - int(np.sum(sizes > 1e-7 * sizes[0]))

    @property
    def p_value(self) -> float:
        """Of the best point's χ². NaN if no degree of freedom is left."""
        from scipy.special import chdtrc

        return float(chdtrc(self.n_dof, self.chi2)) if self.n_dof > 0 else np.nan

    @property
    def caveat(self) -> str:
        if caveat := super().caveat:
            return caveat
        if np.mean(self.surrogate.misfit_variances / self._data.variances) > 1:
            return "CAUTION: the surrogate is less precise than the data, so raise its degree or narrow the scan"
        if self.p_value < _POOR_FIT:
            return "CAUTION: no parameters describe the data, so the intervals mean little"
        for name, values, (low, high) in zip(self.surrogate.names, self.points.T, self.surrogate.box, strict=False):
            margin = 0.05 * (high - low)
            if (outside := self.weights @ ((values < low - margin) | (values > high + margin))) > _MOST_OUTSIDE:
                return f"CAUTION: {outside:.0%} of the posterior of {name} is beyond the surrogate's points"
            width = _EDGE * np.ptp(self.central_interval(name))
            if (
                not self._has_own_prior
                and self.weights @ ((values < low + width) | (values > high - width)) > _EDGE / 8
            ):
                return f"CAUTION: the posterior of {name} is cut off by the range of the surrogate's points"
        return ""

    def predict(self, surrogate: Surrogate | None = None, level: float = ONE_SIGMA) -> Prediction:
        """The posterior carried to the fitted histograms, or to those of another surrogate in the same parameters."""
        surrogate = surrogate or self.surrogate
        points = self.posterior(_N_PROPAGATED)[:, [column_of(name, self.names) for name in surrogate.names]]
        rows = surrogate.coefficients.T @ surrogate.terms(points)
        ends = np.quantile(rows, [(1 - checked_level(level)) / 2, (1 + level) / 2], axis=1)
        return Prediction(*map(surrogate.binning.shaped, (rows.mean(axis=1), rows.std(axis=1), *ends)))

    def plot(self, histograms: Sequence[str] | str | None = None, output: str | os.PathLike | None = None) -> Any:
        """The data, the posterior's 95% band and the range of the surrogate's points. By default the first four."""
        binning = self.surrogate.binning
        names = binning.names[:4] if histograms is None else [histograms] if isinstance(histograms, str) else histograms
        fitted = [
            np.hstack(list(part.values())) if isinstance(part, dict) else part for part in self.predict(level=0.95)
        ]
        spanned = self.surrogate.terms(self.surrogate.points).T @ self.surrogate.coefficients
        rows = self._data.values, np.sqrt(self._data.variances), fitted[0], *fitted[2:], spanned.min(0), spanned.max(0)
        tables, chosen = binning.split(np.array(rows)), [column_of(name, binning.names) for name in names]
        with picture_writer(output) as write:
            return write(plots.tuned([(binning.names[k], binning.edges[k], tables[k]) for k in chosen]))

    def __repr__(self) -> str:
        lines = [f"Tune(χ² = {self.chi2:.1f} for {self.n_dof:,} degrees of freedom, p = {self.p_value:.2g})"]
        for name, mode, variance in zip(self.names, self.global_mode, np.diag(self.covariance), strict=True):
            digits = max(1 - int(np.floor(np.log10(np.sqrt(variance) + 1e-15 * abs(mode) + 1e-300))), 0)
            pieces = " or ".join(f"{a:.{digits}f} to {b:.{digits}f}" for a, b in self.smallest_intervals(name))
            lines.append(f"  {name} = {mode:.{digits}f}, and {pieces} at 68%")
        return "\n".join([*lines, f"  {super().__repr__()}"])


def tune(
    surrogate: Surrogate, data: Any, covariance: Any = None, *, errors: Any = None, prior: Any = None, **options: Any
) -> Tune:
    """Sample the Gaussian likelihood of measured histograms, with the surrogate's own uncertainty added.

    `covariance` is over all bins, or a dict of one for each histogram; `errors` stands for it if bins are independent.
    `prior` is a dict of distributions. A parameter without one is flat over the range of the surrogate's points.
    Other options, such as `seed`, are those of `hepnest.sample`.
    """
    from scipy import stats

    if not isinstance(surrogate, Surrogate):
        raise HepnestError(f"tune takes a Surrogate first, not {surrogate!r:.80}.")
    measured, names = Measurements.read(data, covariance, errors, surrogate.binning), surrogate.names
    priors = [stats.uniform(low, high - low) for low, high in surrogate.box]
    if isinstance(prior, Sequence) and len(prior) == len(names):
        prior = dict(zip(names, prior, strict=True))
    if not isinstance(prior, Mapping | None):
        raise HepnestError(f"The prior is a dict of distributions for any of {', '.join(names)}, not {prior!r:.80}.")
    for name, distribution in (prior or {}).items():
        if not is_distribution(distribution):
            raise HepnestError(f"The prior of {name} must be a scipy.stats distribution, not {distribution!r:.80}.")
        priors[column_of(name, names)] = distribution
    gaussian = GaussianLikelihood.of(surrogate, measured, _rough_fit(surrogate, measured))
    options = {"cost": gaussian.cost, "n_live": _N_LIVE, "atol": _ATOL} | options
    run = sample(gaussian, priors, vectorized=True, names=names, **options)
    return Tune(run, gaussian, measured, len(prior or ()) == len(names))


def _rough_fit(surrogate: Surrogate, data: Measurements) -> Array:
    """Where to judge the surrogate's noise. Correlations between bins matter little for that."""
    low, width = surrogate.box[:, 0], np.ptp(surrogate.box, axis=1)
    gaussian = GaussianLikelihood.of(surrogate, Measurements(data.values, data.variances), low + width / 2)
    scouts = stream(0, "rough fit").random((_N_SCOUTS, len(low)))
    start = scouts[gaussian(low + width * scouts).argmax()]
    return low + width * climb(lambda cube: gaussian(low + width * cube), start, np.full(len(low), 0.1)).states[0]
