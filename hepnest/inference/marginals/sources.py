"""What a run can tell of a marginal density: its points, and further calls of its likelihood."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hepnest.evidence.exploring import best_points
from hepnest.evidence.run import Run
from hepnest.evidence.sample import states_of
from hepnest.inference.marginals.axes import Axis, to_cube
from hepnest.inference.marginals.depths import Source
from hepnest.inference.marginals.mapped import MappedDensity
from hepnest.inference.marginals.tails import mapped
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.sampling.mixture import Mixture

_PROBES = np.array([1e-9, 1e-12])  # distances from a face


@dataclass(frozen=True)
class Projection:
    """Of a run onto some of its columns. `own` are their axes in the run's cube, or empty if they have none."""

    run: Run
    columns: Sequence[int]
    axes: tuple[Axis, ...]
    own: tuple[int, ...]
    rng: np.random.Generator

    def posterior(self, n_calls: int, runner: Runner) -> MappedDensity:
        run, space, record = self.run, self.run.findings.space, self.run.record
        assert record.states is not None
        log_l, log_total = record.log_l - run.log_z, record.log_integral(record.log_l)[0] - run.log_z
        sources = [self._source(record.states, log_l, record.log_volumes - log_total, not record.n_vetoed)]
        if run.method == "importance" and (sharpened := run.findings.found.sharpened):
            log_l = (run.log_l - run.log_z).clip(-600)
            sources.append(self._source(sharpened.draws.states, log_l, np.log(run.weights + 1e-300) - log_l, False))
        periodic = tuple(k for k, axis in enumerate(self._order) if axis in space.periodic)
        joint = Mixture(space.n_dim, periodic) if n_calls or sources[0].is_whole else None
        with runner.progress("Mapping the tails", n_calls) as show:
            shares: list[float] = []

            def draw(mixture: Mixture, share: float) -> Source:
                source = self._drawn(mixture, math.ceil(share * n_calls))
                shares.append(share)
                show(sum(shares) * n_calls)
                return source

            is_bounded = self._is_bounded & ~self._singular_faces() if n_calls and self.own else self._is_bounded
            return mapped(sources, is_bounded, self._periodic, self.rng, joint, draw if n_calls else None)

    def prior(self, values: Array, weights: Array) -> MappedDensity:
        kept = self._kept(values)
        return mapped(
            [Source(kept, kept, np.zeros(len(kept)), np.log(weights + 1e-300), False)],
            self._is_bounded,
            self._periodic,
            self.rng,
        )

    @property
    def _order(self) -> list[int]:
        return [*self.own, *(k for k in range(self.run.findings.space.n_dim) if k not in self.own)]

    @property
    def _is_bounded(self) -> Array:
        return np.isfinite([axis.support for axis in self.axes]).T

    @property
    def _periodic(self) -> tuple[int, ...]:
        return tuple(k for k, column in enumerate(self.columns) if column in self.run.findings.space.periodic)

    def _singular_faces(self) -> Array:
        """Where L goes as a power of the distance, as for a count with no background. They are best taken as open."""
        likelihood, n = self.run.likelihood, len(self.own)
        assert likelihood is not None
        cube = np.tile(self.run.findings.space.cube(best_points(self.run.record).states)[-1], (2, 2, n, 1))
        cube[..., range(n), self.own] = np.array([_PROBES, 1 - _PROBES])[..., None]
        log_l = likelihood(cube.reshape(4 * n, -1)).reshape(2, 2, n).clip(-1e9)
        is_singular = np.abs(log_l[:, 0] - log_l[:, 1]) > 1 + 1e-3 * np.abs(log_l[:, 0] - self.run.max_log_l)
        kept = self._kept(likelihood.prior.columns(cube[0, 0])[:, self.columns]).diagonal()
        return np.where(kept < 0.5, is_singular, is_singular[::-1])

    def _kept(self, values: Array) -> Array:
        return to_cube(self.axes, values).clip(0, 1)

    def _source(self, states: Array, log_l: Array, log_volumes: Array, is_whole: bool) -> Source:
        space = self.run.findings.space
        cube, kept = space.cube(states), to_cube(self.axes, space.columns(states)[:, self.columns])
        rows = np.flatnonzero((np.abs(kept - 0.5) < 0.5 + 1e-12).all(axis=1))
        is_whole = is_whole and bool(self.own)
        return Source(cube[rows][:, self._order], kept[rows].clip(0, 1), log_l[rows], log_volumes[rows], is_whole)

    def _drawn(self, mixture: Mixture, n: int) -> Source:
        likelihood = self.run.likelihood
        assert likelihood is not None
        cube = (drawn := mixture.sample(n, self.rng))[:, np.argsort(self._order)].copy(order="C")
        log_l, log_volumes = likelihood(cube) - self.run.log_z, -mixture.log_density(drawn) - math.log(n)
        return self._source(states_of(likelihood.prior, cube), log_l, log_volumes, True)
