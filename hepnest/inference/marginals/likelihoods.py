"""Likelihoods with their nuisance parameters integrated out, as in margarine (Bevins and others, arXiv:2207.11457)."""

import functools
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.inference.inputs import points_of
from hepnest.inference.marginals.axes import Axis, from_cube, is_supported, to_cube
from hepnest.inference.marginals.densities import FittedDensity
from hepnest.inference.marginals.learned_prior import LearnedPrior
from hepnest.inference.marginals.mapped import MappedDensity
from hepnest.inference.marginals.surfaces import N_REPLICAS
from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.sampling.estimate import with_error
from hepnest.sampling.gaussians import Gaussians
from hepnest.sampling.likelihood import asking
from hepnest.sampling.priors import Prior
from hepnest.sampling.weighted import condensed
from hepnest.storage.archive import read_archive, write_archive
from hepnest.storage.atomic import atomic_path
from hepnest.storage.trees import from_tree, to_tree

KIND, FORMAT_VERSION = "marginal likelihood", 2

_PRIOR_FLOOR = math.log(1e-3)  # under a fitted prior, which is divided by
_NEAR, _TOUCHING = 0.1, 1e-4  # standard deviations from a bound; and the posterior's mass there
_BLOCK, _FEW_POINTS = 8192, 2000
_WAVE = 3.0  # radians for each standard deviation
_ROUGH = 0.25  # an error in log L that deserves a caution


@dataclass(frozen=True, repr=False, eq=False)
class MarginalLikelihood:
    """L(θ) = P(θ) Z / π(θ). Call it for log L, with a dict, or one point or (n, d) in the order of `names`."""

    names: tuple[str, ...]
    axes: tuple[Axis, ...]
    fitted_posterior: MappedDensity | FittedDensity
    fitted_prior: MappedDensity | FittedDensity | None  # None if the prior is flat in the cube of the axes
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

    def error(self, points: Any) -> Any:
        """Of log L at each point, apart from that of log Z."""
        points = points_of(points, self.names)
        rows = points.reshape(-1, len(self.names))
        errors, inside = np.full(len(rows), np.inf), np.flatnonzero(is_supported(self.axes, rows))
        for block in np.array_split(inside, len(inside) // _BLOCK + 1):
            cube = to_cube(self.axes, rows[block])
            errors[block] = np.linalg.norm([each.errors(cube) for each in self._densities], axis=0)
        return errors.reshape(points.shape[:-1])[()]

    def variations(self, points: Array) -> Array:
        """(replicas, points): changes of log L that its errors allow and that keep Z, the same in each call."""
        (rows, shares), rng = condensed(self.weights, _FEW_POINTS), stream(0, "variations")
        cube = np.vstack([own := self.fitted_posterior.points[rows], to_cube(self.axes, points)])
        shape, changes = Gaussians.single(own, shares), np.zeros((N_REPLICAS, len(cube)))
        white = shape.whiteners[0] @ (cube - shape.means[0]).T / math.sqrt(len(self.names))
        for density in self._densities:
            # What a fit could not follow is like a wave, and a long one where there were no points.
            known, others = density.replicas(cube)
            waves = rng.exponential(_WAVE, (N_REPLICAS, 1)) * rng.standard_normal((N_REPLICAS, len(white))) @ white
            changes += known + math.sqrt(2) * others * np.cos(waves + rng.uniform(0, 2 * np.pi, (N_REPLICAS, 1)))
        return changes[:, len(own) :] - changes[:, : len(own)] @ shares[:, None]

    @property
    def _densities(self) -> list[MappedDensity | FittedDensity]:
        return [*filter(None, (self.fitted_posterior, self.fitted_prior))]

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
        cube, weights = self.fitted_posterior.points, self.weights
        quartiles = np.quantile(cube, [0.25, 0.5, 0.75], axis=0, weights=weights, method="inverted_cdf")
        near = _NEAR * np.diff(quartiles, axis=0).min(axis=0) / 0.67
        masses = np.column_stack([weights @ (cube < near), weights @ (cube > 1 - near)])
        return np.argwhere((masses > _TOUCHING) & (self.fitted_prior is None))

    def in_cube(self, cube: Array) -> Array:
        return self.log_z + self.fitted_posterior.log_density(cube) - self.log_prior_in_cube(cube)

    def log_prior_in_cube(self, cube: Array) -> Any:
        if isinstance(fitted := self.fitted_prior, MappedDensity) and fitted.doubt:
            return np.maximum(fitted.log_density(cube), fitted.doubt.lowest - 2)
        return np.logaddexp(fitted.log_density(cube), _PRIOR_FLOOR) if fitted else 0.0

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
    def reach(self) -> float:
        """In σ from the peak, out to which `error` is mostly below 0.3. It is 0 for a file of format 1."""
        return self.fitted_posterior.reach if isinstance(self.fitted_posterior, MappedDensity) else 0.0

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
        return LearnedPrior(self.names, self.axes, self.fitted_posterior, others or {})

    def save(self, path: str | os.PathLike) -> None:
        """For `hepnest.load`."""
        with atomic_path(Path(path).expanduser()) as partial:
            write_archive(partial, KIND, FORMAT_VERSION, to_tree(self))

    def __repr__(self) -> str:
        far = f", and to 0.3 out to {self.reach:.1f}σ" if self.reach else ""
        return (
            f"MarginalLikelihood({self.caveat or 'checks passed'}; of {', '.join(self.names)}; "
            f"log Z = {with_error(self.log_z, self.log_z_error)}; "
            f"KL = {with_error(self.kl_divergence, self.kl_divergence_error)}; "
            f"log L is good to {self.fit_error:.2g}{far})"
        )


def read_marginal_likelihood(path: Path) -> MarginalLikelihood:
    tree = read_archive(path, KIND, FORMAT_VERSION)
    densities: dict[str, Any] = {}
    for name in {"fitted_posterior", "fitted_prior"} & set(tree):
        densities[name] = from_tree(MappedDensity if "surface" in tree[name] else FittedDensity, tree.pop(name))
    return replace(from_tree(MarginalLikelihood, tree), **densities)
