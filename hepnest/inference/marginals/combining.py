"""`combine`: the joint evidence and posterior of marginal likelihoods, corrected for the errors of their fits.

With true densities P = q + δ, the evidence is ∫ q₁q₂ + ∫ δ₁q₂ + ∫ q₁δ₂ + ∫ δ₁δ₂. The first term is sampled. The next
two are measured with the runs' own samples in place of each q, and the last is seen in cells. Those measurements are
noisy, so they count only as far as the fits are less certain still.
"""

import functools
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hepnest.errors import EmptyRegionError, HepnestError
from hepnest.evidence.posterior import Posterior
from hepnest.evidence.run import Run
from hepnest.evidence.sample import sample
from hepnest.inference.marginals.axes import from_cube, is_supported, log_slopes, to_cube
from hepnest.inference.marginals.cells import Cells
from hepnest.inference.marginals.densities import FittedDensity
from hepnest.inference.marginals.likelihoods import MarginalLikelihood
from hepnest.inference.marginals.mapped import MappedDensity
from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.plot import inference as plots
from hepnest.sampling.estimate import with_error
from hepnest.sampling.priors import column_of
from hepnest.sampling.weighted import Weighted, condensed, effective_size, normalised
from hepnest.storage.pictures import picture_writer

_FEWEST_EFFECTIVE = 10  # points of a run, where the joint posterior lies
_FEW_POINTS = 3000
_ROUGH = 0.3  # an error of log Z
_SAME_PRIOR = 3e-3  # in the cumulative distribution


@dataclass(frozen=True)
class _Audit:
    """One fitted density's sample, weighted to be a sample of the joint posterior."""

    power: int  # −1 for a prior, which is divided by
    points: Array
    weights: Array
    log_gain: float  # of the evidence, when the sample stands in for the density
    error: float
    roughness: float  # the r.m.s. error of the log density
    depth: float  # how far down the density's tail the joint posterior lies


class Combination(Posterior):
    """The joint posterior. `fit_error` is the part of `log_z_error` that the densities cause."""

    def __init__(self, parts: Sequence[MarginalLikelihood], run: Run) -> None:
        self.parts, self.n_calls = tuple(parts), run.n_calls
        audits, (rows, shares) = _audits(parts, run), condensed(run.weights, _FEW_POINTS)
        changes = [part.variations(reordered(run.points[rows], parts[0], part)) @ shares for part in parts]
        gain, self.fit_error = 0.0, math.sqrt(np.mean(np.square(changes)) * len(parts))
        self.caveat = next(filter(None, [*(part.caveat for part in parts), run.caveat]), "")
        self.audit_error = 0.0
        n_eff = min(effective_size(audit.weights) if audit.weights.any() else 0 for audit in audits)
        if n_eff >= _FEWEST_EFFECTIVE:
            second_order = _second_order(audits, run, n_eff)
            # Errors that are finer than a cell may be alike too, as along an edge that the parts share.
            unseen = math.prod(sorted(audit.roughness for audit in audits)[-2:])
            doubt, error = math.hypot(self.fit_error, unseen), math.hypot(second_order, *(a.error for a in audits))
            share = doubt**2 / (doubt**2 + error**2)
            gain = share * (sum(audit.power * audit.log_gain for audit in audits) + second_order)
            self.audit_error, self.fit_error = share * error, math.hypot(math.sqrt(share) * error, share * unseen)
        elif self.fit_error > _ROUGH:
            self.fit_error = max(self.fit_error, math.hypot(*(audit.depth for audit in audits)) / 2)
            self.caveat = "UNRELIABLE: the posteriors hardly overlap, so their tails are extrapolated; run them jointly"
        error = math.hypot(self.fit_error, run.log_z_error, *(part.log_z_error for part in parts))
        states = run._sample.states
        log_l = run.log_l + gain - parts[0].log_prior_in_cube(run.findings.space.cube(states))
        evidence, drift = (run.log_z + gain, error), math.hypot(self.fit_error, *(part.drift for part in parts))
        super().__init__(run.findings.space, Weighted(states, log_l, run.weights), evidence, drift, run.seed)

    def plot(self, labels: Sequence[str] | None = None, output: str | os.PathLike | None = None) -> Any:
        """Each part's posterior and the joint one, in the first two parameters."""
        names = self.names[:2]
        labels = [f"Data set {k}" for k in range(len(self.parts))] if labels is None else labels
        if len(labels) != len(self.parts):
            raise HepnestError(f"There are {len(self.parts)} parts, but the labels are {labels!r}.")
        results: list[MarginalLikelihood | Combination] = [*self.parts, self]
        samples = [
            (str(label), part.points[:, [column_of(name, part.names) for name in names]], part.weights)
            for label, part in zip([*labels, "Combined"], results, strict=True)
        ]
        with picture_writer(output) as write:
            return write(plots.overlaid(samples, names))

    def __repr__(self) -> str:
        evidence = f"log Z = {with_error(self.log_z, self.log_z_error)}, of which ± {self.fit_error:.2g} from the fits"
        return f"Combination({self.caveat or 'checks passed'}; {evidence}; seed {self.seed})"


def combine(*parts: MarginalLikelihood, **options: Any) -> Combination:
    """The analysis of independent data sets together, from their marginal likelihoods in the same parameters.

    The runs must have had the same prior for those, and no nuisance parameter in common.
    Options, such as `seed`, are those of `hepnest.sample`.
    """
    if len(parts) < 2 or not all(isinstance(part, MarginalLikelihood) for part in parts):
        raise HepnestError("combine takes two or more marginal likelihoods, as marginalise gives.")
    for k, part in enumerate(parts):
        if set(part.names) != set(parts[0].names):
            raise HepnestError(f"Part {k} has the parameters {part.names}, but part 0 has {parts[0].names}.")
    _check_priors(parts)
    first = parts[0]
    try:
        run = sample(
            functools.partial(_log_joint, parts),
            functools.partial(from_cube, first.axes),
            n_dim=len(first.names),
            names=first.names,
            periodic=first.fitted_posterior.periodic,
            vectorized=True,
            **options,
        )
    except EmptyRegionError as error:
        raise HepnestError("The priors of the parts have no region in common.") from error
    return Combination(parts, run)


def _log_joint(parts: Sequence[MarginalLikelihood], points: Array) -> Array:
    """Prior times likelihoods, as a density in the first part's cube."""
    first = parts[0]
    own = first.log_z + first.fitted_posterior.log_density(to_cube(first.axes, points))
    others = sum(part.at(reordered(points, first, part)) for part in parts[1:])
    return np.where(is_supported(first.axes, points), own + others, -np.inf)


def reordered(points: Array, source: MarginalLikelihood | Combination, target: MarginalLikelihood) -> Array:
    return points[:, [source.names.index(name) for name in target.names]]


def _check_priors(parts: Sequence[MarginalLikelihood]) -> None:
    first, shares = parts[0], np.linspace(0.005, 0.995, 100)
    for k, part in enumerate(parts[1:], start=1):
        for name in first.names:
            (quantiles, _, noise), (_, below, other_noise) = (_prior_of(p, name, shares) for p in (first, part))
            if np.abs(below(quantiles) - shares).max() > _SAME_PRIOR + 3 * math.hypot(noise, other_noise):
                raise HepnestError(
                    f"Parts 0 and {k} had different priors for {name}. Run them with the same, "
                    "or add the likelihoods yourself in hepnest.sample."
                )


def _prior_of(part: MarginalLikelihood, name: str, shares: Array) -> tuple[Array, Any, float]:
    """Quantiles, the cumulative distribution, and the noise of that."""
    k, fitted = part.names.index(name), part.fitted_prior
    values, below, noise = part.axes[k].values, part.axes[k].places, 0.0
    if fitted:
        order = np.argsort(fitted.points[:, k])
        values, below = from_cube(part.axes, fitted.points)[order, k], np.cumsum(fitted.weights[order])
        noise = float(np.linalg.norm(fitted.weights))
    return np.interp(shares, below, values), lambda x: np.interp(x, values, below), noise


def _audits(parts: Sequence[MarginalLikelihood], run: Run) -> list[_Audit]:
    first = parts[0]

    def audit(part: MarginalLikelihood, fitted: MappedDensity | FittedDensity, power: int) -> _Audit:
        points = reordered(own := from_cube(part.axes, fitted.points), part, first)
        log_fit = fitted.log_density(fitted.points) if power > 0 else part.log_prior_in_cube(fitted.points)
        log_ratios = _log_joint(parts, points) - log_fit
        if part.fitted_prior or first.fitted_prior:  # otherwise the cubes are the same
            log_ratios += log_slopes(first.axes, points) - log_slopes(part.axes, own)
        weights, log_total = normalised(np.log(fitted.weights) + log_ratios)
        change = weights - fitted.weights
        error = math.hypot(np.linalg.norm(change), part.drift * np.abs(change).sum() / 2)
        there = fitted.log_density(to_cube(part.axes, reordered(run.points, first, part)))
        depth = fitted.weights @ log_fit - run.weights @ there
        return _Audit(power, points, weights, log_total - run.log_z, error, math.sqrt(fitted.misfit), max(depth, 0.0))

    return [
        *(audit(part, part.fitted_posterior, 1) for part in parts),
        *(audit(part, part.fitted_prior, -1) for part in parts[1:] if part.fitted_prior),
    ]


def _second_order(audits: Sequence[_Audit], run: Run, n_eff: float) -> float:
    """The covariance of the densities' errors over cells of the joint posterior."""
    cells = Cells.around(run.points, run.weights, stream(run.seed, "cells"), n_eff)
    fitted, noise = cells.masses(run.points, run.weights)
    misses = [replace(a, weights=cells.masses(a.points, a.weights)[0] - fitted) for a in audits]
    total = 0.0
    for k, one in enumerate(misses):
        for other in misses[:k]:
            total += one.power * other.power * (np.sum((one.weights * other.weights - noise) / fitted) + noise.sum())
    return math.log1p(max(float(total), -0.5))
