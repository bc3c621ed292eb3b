"""A weighted sample of a posterior with its evidence, and the summaries that follow from it."""

import functools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, whole_number
from hepnest.evidence.findings import Space
from hepnest.evidence.marginals import ONE_SIGMA, Interval, Marginal
from hepnest.evidence.modes import Mode, mode_labels, weight_error
from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import chosen_seed, stream
from hepnest.plot import runs
from hepnest.sampling.distributions import is_discrete
from hepnest.sampling.estimate import with_error
from hepnest.sampling.priors import as_prior, column_of, columns_of
from hepnest.sampling.user_functions import batched
from hepnest.sampling.weighted import Weighted, normalised
from hepnest.storage.pictures import picture_writer

Key = str | int
_FEWEST_EFFECTIVE = 100
_MOST_PLOTTED = 6


class Posterior:
    """Parameters are given by name or by number. Derived quantities are further columns."""

    def __init__(self, space: Space, sample: Weighted, evidence: tuple[float, float], drift: float, seed: int) -> None:
        """`drift` is the error that a sample of dead points has beyond that of counting."""
        self._space, self._sample, self._drift = space, sample, drift
        self.names, self.seed = space.names, seed
        self.log_z, self.log_z_error = evidence
        self.points, self.weights, self.log_l = space.columns(sample.states), sample.weights, sample.log_l

    @property
    def n_eff(self) -> float:
        return self._sample.n_eff

    def posterior(self, n: int, seed: int | None = None) -> Array:
        """(n, columns) equally weighted points. They repeat if n is more than the sample can supply."""
        return self.points[self._resampled(whole_number("n", n), seed)]

    @property
    def mean(self) -> Array:
        return _mean(self.points, self.weights)

    @property
    def covariance(self) -> Array:
        rows = np.isfinite(self.points).all(axis=1)
        return np.atleast_2d(np.cov(self.points[rows].T, aweights=self.weights[rows], ddof=0))

    @property
    def kl_divergence(self) -> float:
        """From the prior to the posterior, in nats."""
        return float(self.weights @ (self.log_l - self.log_z))

    @property
    def occam_penalty(self) -> float:
        """What the evidence pays for the prior's breadth: log Z = ⟨log L⟩ − penalty. It equals the KL divergence."""
        return self.kl_divergence

    @property
    def dimensionality(self) -> float:
        """The number of parameters that the data constrain: twice the posterior variance of log L."""
        return float(2 * self.weights @ (self.log_l - self.weights @ self.log_l) ** 2)

    @property
    def global_mode(self) -> Array:
        """The point of highest posterior density."""
        self._check_density("The global mode", "best_point is the top of the likelihood")
        known = self._known
        return self._space.columns(known.states)[np.argmax(known.log_l + known.states[:, -1])]

    def marginal_mode(self, parameter: Key) -> float:
        return self._marginal(parameter).mode()

    def central_interval(self, parameter: Key, level: float = ONE_SIGMA) -> Interval:
        return self._marginal(parameter).central(level)

    def smallest_intervals(self, parameter: Key, level: float = ONE_SIGMA) -> list[Interval]:
        """The shortest set with this probability, in one or more pieces."""
        return self._marginal(parameter).smallest(level)

    @functools.cached_property
    def modes(self) -> list[Mode]:
        """The separate modes, heaviest first."""
        labels, modes = mode_labels(self._space.cube(self._sample.states), self.weights, self._space.periodic), []
        for is_inside in (labels == label for label in np.unique(labels[self.weights > 0])):
            weights, points = self.weights[is_inside], self.points[is_inside]
            error, best = weight_error(self.weights, is_inside, self._drift), points[self.log_l[is_inside].argmax()]
            modes.append(Mode(float(weights.sum()), error, _mean(points, weights), best))
        return sorted(modes, key=lambda mode: -mode.weight)

    def reweighted(self, prior: Any = None, *, log_ratio: Callable[[Array], Array] | None = None) -> Posterior:
        """Under another prior: distributions, or the log of new over old density as a function of (n, columns)."""
        if (prior is None) == (log_ratio is None):
            raise HepnestError("Give either the new prior, or log_ratio.")
        supports: Array | None
        if log_ratio is None:
            shifts, supports = self._log_ratios(prior)
        else:
            shifts = batched(log_ratio, True, "log_ratio")(self.points)
            supports = None if np.isneginf(shifts).any() else self._space.supports
        if shifts.shape != self.weights.shape or not np.all(shifts < np.inf):
            raise HepnestError("The ratio of the priors must be one finite number, or -inf in its log, for each point.")
        with np.errstate(divide="ignore"):
            weights, log_gain = normalised(np.log(self.weights) + shifts)
        states = np.column_stack([self._sample.states[:, :-1], self._sample.states[:, -1] + shifts])
        sample = Weighted(states, self.log_l, weights)
        if not weights.any() or sample.n_eff < _FEWEST_EFFECTIVE:
            raise HepnestError("Too few points of this run carry weight under the new prior. Sample with that prior.")
        change = np.abs(weights - self.weights)
        error = math.hypot(self.log_z_error, np.linalg.norm(change), self._drift * change.sum() / 2)
        space = replace(self._space, supports=supports)
        return Posterior(space, sample.at(weights > 0), (self.log_z + log_gain, error), self._drift, self.seed)

    def plot_corner(self, parameters: Sequence[Key] | None = None, output: str | os.PathLike | None = None) -> Any:
        """By default of the first six columns."""
        columns = self._columns(parameters)
        rows, names = np.isfinite(self.points[:, columns]).all(axis=1), [self.names[k] for k in columns]
        with picture_writer(output) as write:
            return write(runs.corner(self.points[rows][:, columns], self.weights[rows], names))

    def __repr__(self) -> str:
        return f"Posterior(log Z = {with_error(self.log_z, self.log_z_error)}, {self.n_eff:,.0f} effective points)"

    @property
    def _known(self) -> Weighted:
        """Every point whose likelihood is known."""
        return self._sample

    def _resampled(self, n: int, seed: int | None = None) -> Array:
        rng, cumulative = stream(self.seed if seed is None else chosen_seed(seed), "posterior"), np.cumsum(self.weights)
        return np.searchsorted(cumulative, cumulative[-1] * (rng.random() + rng.permutation(n)) / n)

    def _columns(self, parameters: Sequence[Key] | Key | None) -> list[int]:
        if parameters is None:
            return list(range(min(len(self.names), _MOST_PLOTTED)))
        return columns_of(parameters, self.names)

    def _marginal(self, parameter: Key) -> Marginal:
        return Marginal(self.points[:, column_of(parameter, self.names)], self.weights)

    def _check_density(self, what: str, advice: str) -> Array:
        if self._space.supports is None:
            raise HepnestError(f"{what} needs the prior's density, which a transform does not give: {advice}.")
        return self._space.supports

    def _log_ratios(self, prior: Any) -> tuple[Array, Array]:
        """And the ranges that both priors cover."""
        old = self._check_density("Reweighting to distributions", "pass log_ratio= instead")
        names = self.names[: len(old)]
        if isinstance(prior, Mapping) and set(prior) == set(names):
            prior = [prior[name] for name in names]
        product = as_prior(prior).product if isinstance(prior, Sequence) else None
        if product is None or len(product.factors) != len(names):
            raise HepnestError(f"The new prior must have one distribution for each of {', '.join(names)}.")
        for name, (low, high), (new_low, new_high), factor in zip(
            names, old, product.supports, product.factors, strict=True
        ):
            marginal = self._marginal(name)
            if marginal.is_discrete != is_discrete(factor):
                raise HepnestError(f"The new prior of {name} must be discrete if, and only if, the old one is.")
            near = marginal.quantiles(np.array([1e-3, 0.5, 1 - 1e-3]))
            reach = near[1] + 1.2 * (near - near[1])
            if (new_low < low and reach[0] <= low) or (new_high > high and reach[2] >= high):
                raise HepnestError(
                    f"The new prior of {name} reaches beyond ({low:g}, {high:g}), where the run has no points, "
                    "and the posterior comes close to that edge. Sample with the new prior."
                )
        with np.errstate(invalid="ignore"):
            shifts = product.log_density(self.points) - self._sample.states[:, -1]
        return shifts, np.clip(product.supports, old[:, :1], old[:, 1:])


def _mean(points: Array, weights: Array) -> Array:
    """Of each column, where it is defined."""
    is_defined = np.isfinite(points)
    with np.errstate(invalid="ignore"):
        return weights @ np.where(is_defined, points, 0) / (weights @ is_defined)
