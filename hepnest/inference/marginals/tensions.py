"""`tension`: the ratio R and the suspiciousness of data sets (Handley and Lemos, arXiv:1902.04029)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.evidence.run import Run
from hepnest.inference.marginals.combining import Combination, combine, reordered
from hepnest.inference.marginals.likelihoods import MarginalLikelihood
from hepnest.numerics.arrays import Array
from hepnest.sampling.estimate import with_error
from hepnest.sampling.weighted import condensed

Part = Run | MarginalLikelihood


@dataclass(frozen=True, repr=False)
class Tension:
    """log R = log S + information. R grows with the prior's breadth, and S does not."""

    log_r: float
    log_r_error: float
    log_s: float
    log_s_error: float
    dimensionality: float  # the number of shared parameters that the data constrain
    dimensionality_error: float
    caveat: str

    @property
    def information(self) -> float:
        return self.log_r - self.log_s

    @property
    def p_value(self) -> float:
        """If the data sets agree and the posteriors are Gaussian, d − 2 log S is χ² with d degrees of freedom."""
        from scipy.special import chdtrc

        d = self.dimensionality
        return float(chdtrc(d, max(d - 2 * self.log_s, 0))) if d > 0 else math.nan

    @property
    def sigma(self) -> float:
        """Two-sided, as is usual for tensions."""
        from scipy.special import ndtri

        return abs(float(ndtri(self.p_value / 2)))

    def __repr__(self) -> str:
        return (
            f"Tension({self.caveat or 'checks passed'}; {self.sigma:.1f}σ, p = {self.p_value:.2g}; "
            f"log R = {with_error(self.log_r, self.log_r_error)}; log S = {with_error(self.log_s, self.log_s_error)}; "
            f"d = {with_error(self.dimensionality, self.dimensionality_error)})"
        )


def tension(*parts: Part, joint: Run | Combination | None = None, **options: Any) -> Tension:
    """Between runs, given the `joint` run on all their data; or between marginal likelihoods, which are combined."""
    kind = Run if isinstance(joint, Run) else MarginalLikelihood
    if (
        len(parts) < 2
        or not all(isinstance(part, kind) for part in parts)
        or not isinstance(joint, Part | Combination | None)
    ):
        raise HepnestError("tension takes two or more marginal likelihoods, or runs together with their joint= run.")
    joint = joint or combine(*parts, **options)  # type: ignore[arg-type]
    signs = np.array([1] + [-1] * len(parts))
    values, errors = np.array([_summaries(each) for each in (joint, *parts)]).transpose(1, 0, 2)
    (log_r, log_s, d), (r_error, s_error, d_error) = (signs @ values).tolist(), np.linalg.norm(errors, axis=0).tolist()
    if isinstance(joint, Combination):  # the runs' own evidences cancel
        r_error = math.sqrt(joint.log_z_error**2 - sum(part.log_z_error**2 for part in parts))
        s_fit, d_fit = np.sqrt(
            np.sum(
                [np.mean((_response(part, joint) - _response(part, part)) ** 2, axis=1) for part in joint.parts], axis=0
            )
        )
        s_error, d_error = math.hypot(s_error, s_fit, joint.audit_error), math.hypot(d_error, d_fit)
    caveat = next(filter(None, (each.caveat for each in (joint, *parts))), "")
    if not caveat and -d < 2 * d_error:
        caveat = "CAUTION: the data sets constrain no parameter in common, so p means nothing"
    return Tension(log_r, r_error, log_s, s_error, -d, d_error, caveat)


def _summaries(result: Part | Combination) -> tuple[list[float], list[float]]:
    """log Z, ⟨log L⟩ and the dimensionality, and their errors."""
    weights, log_l = result.weights, result.log_l
    offsets = log_l - weights @ log_l
    d = float(2 * weights @ offsets**2)
    noise = np.linalg.norm(weights * np.stack([offsets, 2 * offsets**2 - d]), axis=1)
    if isinstance(result, Run) and result.method == "nested":  # the volumes are as uncertain again as counting says
        noise *= 1 + np.sqrt(np.array([1, 2]) * max(d, 1) / 2) / 2
    return [result.log_z, float(weights @ log_l), d], [result.log_z_error, *noise]


def _response(part: MarginalLikelihood, result: MarginalLikelihood | Combination) -> Array:
    """(2, replicas): of a result's ⟨log L⟩ and dimensionality, to the variations of one part."""
    rows, weights = condensed(result.weights, 3000)
    changes = part.variations(reordered(result.points[rows], result, part))
    offsets = result.log_l[rows] - weights @ result.log_l[rows]
    factors = np.stack([np.ones(len(rows)), 4 * offsets])
    if result is not part:  # a part's sample is its run's, but the joint one follows the fits
        factors += [offsets, 2 * offsets**2 - 2 * weights @ offsets**2]
    return (factors * weights) @ changes.T
