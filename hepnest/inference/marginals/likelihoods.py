"""Likelihoods with their nuisance parameters integrated out, as in margarine (Bevins and others, arXiv:2207.11457)."""

import functools
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.evidence.posterior import Key
from hepnest.evidence.run import Run
from hepnest.inference.inputs import points_of
from hepnest.inference.marginals.axes import Axis, from_cube, is_supported, to_cube
from hepnest.inference.marginals.densities import FittedDensity
from hepnest.inference.marginals.learned_prior import LearnedPrior
from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import chosen_seed, stream
from hepnest.sampling.distributions import is_discrete, is_distribution
from hepnest.sampling.estimate import with_error
from hepnest.sampling.likelihood import asking
from hepnest.sampling.priors import Prior, columns_of
from hepnest.storage.archive import read_archive, write_archive
from hepnest.storage.atomic import atomic_path
from hepnest.storage.trees import from_tree, to_tree

KIND, FORMAT_VERSION = "marginal likelihood", 1

_MOST_PARAMETERS = 30
_FEWEST_EFFECTIVE = 50  # points, for each parameter
_PRIOR_DRAWS = 60_000
_PRIOR_FLOOR = math.log(1e-3)  # under a fitted prior, which is divided by
_TOUCHING = 1e-4  # of the posterior, where it runs flat into a bound
_ROUGH = 0.25  # an error in log L that deserves a caution


@dataclass(frozen=True, repr=False, eq=False)
class MarginalLikelihood:
    """L(θ) = P(θ) Z / π(θ). Call it for log L, with a dict, or one point or (n, d) in the order of `names`."""

    names: tuple[str, ...]
    axes: tuple[Axis, ...]
    fitted_posterior: FittedDensity
    fitted_prior: FittedDensity | None  # None if the prior is flat in the cube of the axes
    log_z: float
    log_z_error: float
    drift: float  # the error that a sample of dead points has beyond that of counting
    run_caveat: str

    def __call__(self, points: Any) -> Any:
        points = points_of(points, self.names)
        rows = points.reshape(-1, len(self.names))
        if asker := asking.get():
            self._check_order(rows, *asker)
            self._check_range(rows)
        return self.at(rows).reshape(points.shape[:-1])[()]

    def at(self, rows: Array) -> Array:
        return np.where(is_supported(self.axes, rows), self.in_cube(to_cube(self.axes, rows)), -np.inf)

    def _check_order(self, rows: Array, prior: Prior, batch: Array) -> None:
        """`hepnest.sample` passes parameters by place. Names that it made up, from x0 on, mean nothing."""
        leading, first = prior.names[: len(self.names)], batch[0, : len(self.names)]
        is_misplaced = any(name in self.names and self.names.index(name) != k for k, name in enumerate(leading))
        if is_misplaced and leading[0] != "x0" and len(set(first)) == len(first) and np.array_equal(rows[:1], [first]):
            raise HepnestError(f"The likelihood takes {self.names}, but the prior has {prior.names}. Use that order.")

    def _check_range(self, rows: Array) -> None:
        """To a sampler, −∞ beyond the run's prior would cut the posterior short."""
        for k, side in self._cliffs:
            (low, high), slack = self.axes[k].support, 1e-9 * np.ptp(self.axes[k].values)
            if (rows[:, k] > high + slack if side else rows[:, k] < low - slack).any():
                raise HepnestError(
                    f"The likelihood is known only for {self.names[k]} from {low:g} to {high:g}, and has not died "
                    "away there. Keep the prior within that, or make the run again with a wider one."
                )

    @functools.cached_property
    def _cliffs(self) -> Array:
        """The axis and the side of each bound that the posterior runs into."""
        cube, (low, high) = self.fitted_posterior.points, self.fitted_posterior.limits
        masses = np.column_stack([self.weights @ (cube < low), self.weights @ (cube > high)])
        return np.argwhere((masses > _TOUCHING) & (self.fitted_prior is None))

    def in_cube(self, cube: Array) -> Array:
        return self.log_z + self.fitted_posterior.log_density(cube) - self.log_prior_in_cube(cube)

    def log_prior_in_cube(self, cube: Array) -> Any:
        return np.logaddexp(self.fitted_prior.log_density(cube), _PRIOR_FLOOR) if self.fitted_prior else 0.0

    @property
    def points(self) -> Array:
        """The run's sample, in these parameters."""
        return from_cube(self.axes, self.fitted_posterior.points)

    @property
    def weights(self) -> Array:
        return self.fitted_posterior.weights

    @property
    def log_l(self) -> Array:
        return self.in_cube(self.fitted_posterior.points)

    @property
    def fit_error(self) -> float:
        """The r.m.s. error of log L over the posterior, apart from that of log Z."""
        return math.sqrt(self.fitted_posterior.misfit + (self.fitted_prior.misfit if self.fitted_prior else 0))

    @property
    def kl_divergence(self) -> float:
        """From the prior to the posterior of these parameters alone, in nats."""
        return float(self.weights @ self.log_l - self.log_z)

    @property
    def kl_divergence_error(self) -> float:
        """An error of the posterior's density enters at second order, and one of the prior's at first."""
        noise = np.linalg.norm(self.weights * (self.log_l - self.log_z - self.kl_divergence))
        prior_error = math.sqrt(self.fitted_prior.misfit) if self.fitted_prior else 0
        return math.hypot(noise, self.fitted_posterior.misfit, prior_error, self.drift)

    @property
    def dimensionality(self) -> float:
        return float(2 * self.weights @ (self.log_l - self.log_z - self.kl_divergence) ** 2)

    @property
    def caveat(self) -> str:
        is_rough = self.fit_error > _ROUGH
        return self.run_caveat or "CAUTION: the fit is rough, so keep fewer parameters or run for longer" * is_rough

    def as_prior(self, others: Mapping[str, Any] | None = None) -> LearnedPrior:
        """The posterior as a prior for `hepnest.sample`, followed by further parameters with their distributions."""
        return LearnedPrior(self.names, self.axes, self.fitted_posterior.mixture, others or {})

    def save(self, path: str | os.PathLike) -> None:
        """For `hepnest.load`."""
        with atomic_path(Path(path).expanduser()) as partial:
            write_archive(partial, KIND, FORMAT_VERSION, to_tree(self))

    def __repr__(self) -> str:
        return (
            f"MarginalLikelihood({self.caveat or 'checks passed'}; of {', '.join(self.names)}; "
            f"log Z = {with_error(self.log_z, self.log_z_error)}; "
            f"KL = {with_error(self.kl_divergence, self.kl_divergence_error)}; log L is good to {self.fit_error:.2g})"
        )


def read_marginal_likelihood(path: Path) -> MarginalLikelihood:
    return from_tree(MarginalLikelihood, read_archive(path, KIND, FORMAT_VERSION))


def marginalise(
    run: Run, parameters: Sequence[Key] | Key | None = None, *, prior: Any = None, seed: int | None = None
) -> MarginalLikelihood:
    """The likelihood of some of a run's parameters or derived quantities, with the others integrated out.

    Independent priors are read from the run exactly, and others are fitted. For an imported run, `prior` gives the
    distributions that it was made with, as a dict by name. `seed` is by default the run's.
    """
    if not isinstance(run, Run):
        raise HepnestError(f"marginalise takes a run, not {run!r:.80}.")
    space, rng = run.findings.space, stream(run.seed if seed is None else chosen_seed(seed), "marginalise")
    columns = columns_of(run.names[: space.n_dim] if parameters is None else parameters, run.names)
    names, values = tuple(run.names[k] for k in columns), run.points[:, columns]
    _check(run, names, values)
    axes = _own_axes(run, columns) if prior is None else _given_axes(prior, names, values)
    periodic, fitted_prior = tuple(k for k, column in enumerate(columns) if column in space.periodic), None
    if axes is None:
        draws, weights = _prior_sample(run, columns, rng)
        axes = tuple(Axis.straight(column.min(), column.max()) for column in np.vstack([draws, values]).T)
        fitted_prior = FittedDensity.of(to_cube(axes, draws), weights, periodic, np.ones((2, 1), bool), rng)
    is_bounded = np.isfinite([axis.support for axis in axes]).T
    fitted = FittedDensity.of(to_cube(axes, values), run.weights, periodic, is_bounded, rng)
    drift = run.log_z_error if run.method == "nested" else 0.0
    return MarginalLikelihood(names, axes, fitted, fitted_prior, run.log_z, run.log_z_error, drift, run.caveat)


def _check(run: Run, names: tuple[str, ...], values: Array) -> None:
    if not 0 < len(names) <= _MOST_PARAMETERS:
        raise HepnestError(f"Keep from 1 to {_MOST_PARAMETERS} parameters, not {len(names)}.")
    if run.n_eff < _FEWEST_EFFECTIVE * len(names):
        raise HepnestError(f"The run's {run.n_eff:.0f} effective points are too few to fit. Run it for longer.")
    for name, column in zip(names, values.T, strict=True):
        if not np.isfinite(column).all() or len(np.unique(column)) < len(column) / 10:
            raise HepnestError(f"{name} is discrete, or undefined in places, so it has no density to fit.")
    correlations = np.atleast_2d(np.corrcoef(values.T))
    if np.linalg.eigvalsh(correlations)[0] < 1e-13 or len(names) > run.findings.space.n_dim:
        raise HepnestError(f"Some of {', '.join(names)} are fixed by the others, so they have no joint density.")


def _own_axes(run: Run, columns: list[int]) -> tuple[Axis, ...] | None:
    """If each column is a function of an axis of its own in the run's cube, in which the prior is flat."""
    space, found = run.findings.space, run.findings.found
    if not run.findings.has_true_cube:
        return None
    assert found.record.states is not None
    states = np.vstack([found.record.states, *([found.sharpened.draws.states] if found.sharpened else [])])
    axes, few = {}, states[:: len(states) // 50 + 1]
    for k in columns:
        is_known = space.supports is not None and k < len(space.supports)
        rises = np.diff(space.cube(few)[np.argsort(space.columns(few)[:, k])], axis=0) > 0
        own = k if is_known else int(np.abs(rises.mean(axis=0) - 0.5).argmax())
        support = space.supports[k] if space.supports is not None and is_known else None
        if axis := Axis.through(space.columns(states)[:, k], states[:, own], support):
            axes[own] = axis
    return tuple(axes.values()) if len(axes) == len(columns) else None


def _given_axes(prior: Any, names: tuple[str, ...], values: Array) -> tuple[Axis, ...]:
    axes = []
    for name, column in zip(names, values.T, strict=True):
        given: Any = prior.get(name) if isinstance(prior, Mapping) else None
        if not is_distribution(given) or is_discrete(given):
            raise HepnestError(f"prior must be a dict that has a continuous distribution for {name}.")
        low, high = given.support()
        if column.min() < low or column.max() > high or not (axis := Axis.of(given, column)):
            raise HepnestError(f"The run has values of {name} outside ({low:g}, {high:g}), so it had another prior.")
        axes.append(axis)
    return tuple(axes)


def _prior_sample(run: Run, columns: list[int], rng: np.random.Generator) -> tuple[Array, Array]:
    space, record = run.findings.space, run.record
    if run.likelihood:
        draws = run.likelihood.prior.columns(rng.random((_PRIOR_DRAWS, space.n_dim)))[:, columns]
        weights = np.full(len(draws), 1 / len(draws))
    elif record.n_vetoed:
        raise HepnestError("This run did not keep its vetoed points, so its prior is unknown. Pass it as prior=.")
    else:
        assert record.states is not None
        draws, weights = space.columns(record.states)[:, columns], np.exp(record.log_volumes)
    if not np.isfinite(draws).all():
        raise HepnestError("A quantity that is kept must be defined throughout the prior.")
    return draws, weights
