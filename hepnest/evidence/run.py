"""The result of `hepnest.sample`."""

import functools
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hepnest.errors import HepnestError, finite_number, whole_number
from hepnest.evidence import export
from hepnest.evidence.findings import Findings, disagree
from hepnest.evidence.posterior import Key, Posterior
from hepnest.evidence.profiles import Champions, Profile
from hepnest.evidence.saving import write_run
from hepnest.evidence.volume_errors import NestedEvidence
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import stream
from hepnest.plot import runs
from hepnest.sampling.estimate import with_error
from hepnest.sampling.insertion import InsertionTest
from hepnest.sampling.likelihood import Likelihood
from hepnest.sampling.nested import Progress
from hepnest.sampling.weighted import Weighted, effective_size, normalised
from hepnest.storage.pictures import picture_writer

_UNFINISHED = math.log(3)  # what an imported run's last live points could add, over its Z


class Run(Posterior):
    """`method` says whether log Z and the posterior come from importance draws or from the dead points."""

    def __init__(self, findings: Findings, likelihood: Likelihood | None = None, runner: Runner | None = None) -> None:
        self.findings, self.likelihood, self._runner = findings, likelihood, runner or Runner()
        self.record, self.n_calls = findings.found.record, findings.n_calls
        sharpened, plain = findings.found.sharpened, self.record.evidence
        seed = int(findings.sources[0].split("/")[0])
        if sharpened and (sharpened.error < plain[1] or disagree(sharpened.estimate, plain)):
            self.method = "importance"
            # The drift of live points between modes can raise their estimate a little. A large excess is a loss here.
            excess = (plain[0] - sharpened.log_z) * disagree(sharpened.estimate, plain)
            evidence = sharpened.log_z, math.hypot(sharpened.error, excess if excess > 1 else 0)
            super().__init__(findings.space, sharpened.draws, evidence, 0.0, seed)
        else:
            self.method = "nested"
            super().__init__(findings.space, self.record.posterior, plain, plain[1], seed)

    @functools.cached_property
    def nested(self) -> NestedEvidence:
        """The estimate from the dead points alone."""
        return NestedEvidence.of(self.record)

    @functools.cached_property
    def insertion_test(self) -> InsertionTest:
        return InsertionTest.of(self.record)

    @property
    def insertion_p_value(self) -> float:
        """Tiny if the moves failed to sample the constrained prior."""
        return self.insertion_test.p_value

    @property
    def caveat(self) -> str:
        """Empty if every check passed, and otherwise why to take care."""
        sharpened, test = self.findings.found.sharpened, self.insertion_test
        if not test.passed:
            p_value = min(test.p_value, test.rolling_p_value)
            return f"UNRELIABLE: the insertion test fails (p = {p_value:.1g}), so raise n_steps or change the move"
        if self.findings.origin and Progress.resumed(self.record).log_remainder > _UNFINISHED:
            return "CAUTION: the run was stopped while its live points could still hold most of Z"
        if sharpened and disagree(sharpened.estimate, self.record.evidence):
            return (
                f"CAUTION: the dead points alone give {with_error(*self.record.evidence)}, "
                "so Z(β) and exports are off; raise n_live"
            )
        if sharpened and self.method == "importance" and not sharpened.is_whole:
            return "CAUTION: the error was widened to cover a region that draws missed"
        if self.record.log_l[0] == self.record.log_l[-1] and not self.record.n_vetoed:
            return f"CAUTION: log L is the same at all {self.record.n_calls:,} points, so any peak was missed"
        if (undefined := self.weights @ ~np.isfinite(self.points)).max() > 1e-4:
            name = self.names[undefined.argmax()]
            return f"CAUTION: summaries leave out the {undefined.max():.2%} where {name} is undefined"
        return ""

    @property
    def best_point(self) -> Array:
        """Where the likelihood is highest."""
        return self._space.columns(self._known.states)[self._known.log_l.argmax()]

    @property
    def max_log_l(self) -> float:
        return float(self._known.log_l.max())

    def log_z_at(self, beta: ArrayLike) -> tuple[Any, Any]:
        """log ∫ L^β dπ and its error, for a number or an array."""
        values, errors = np.vectorize(self._tempered, otypes=[float, float])(beta)
        return values[()], errors[()]

    def profile(self, *parameters: Key, bins: int | None = None) -> Profile:
        """The likelihood's maximum over all other parameters, as a curve for one parameter or a map for two."""
        columns, known, space = self._columns(parameters), self._known, self._space
        if len(columns) not in (1, 2):
            raise HepnestError("A profile is of one or two parameters.")
        n_bins = (60, 36)[len(columns) - 1] if bins is None else whole_number("bins", bins, 4)
        extents = np.array([self.central_interval(column, 0.999) for column in columns]).T
        places = space.columns(known.states)[:, columns]
        best = Champions(replace(known, states=space.cube(known.states)), places, extents, n_bins)
        if likelihood := self.likelihood:
            pool, rng = space.cube(self._sample.states[self._resampled(2000)]), stream(self.seed, "profile")
            best.polish(likelihood, lambda cube: likelihood.prior.columns(cube)[:, columns], pool, rng, self._runner)
        supports = space.supports
        support = supports[columns[0]] if supports is not None and columns[0] < len(supports) else None
        return best.profile(tuple(self.names[k] for k in columns), support, bool(likelihood))

    def plot_trace(self, parameters: Sequence[Key] | None = None, output: str | os.PathLike | None = None) -> Any:
        """The dead points of each parameter against the log of the prior volume."""
        columns, dead = self._columns(parameters), self.record.posterior
        with picture_writer(output) as write:
            values, names = self._space.columns(dead.states)[:, columns], [self.names[k] for k in columns]
            return write(runs.trace(self._log_x, values, dead.weights * self.record.n_live, names))

    def plot_run(self, output: str | os.PathLike | None = None) -> Any:
        """Live points, posterior mass, evidence so far and the rolling insertion test, against the prior volume."""
        record, test = self.record, self.insertion_test
        checks = self._log_x[np.searchsorted(record.log_l, test.stretch_log_l)], test.stretch_p_values
        log_z = np.logaddexp.accumulate(record.log_l + record.log_volumes)
        with picture_writer(output) as write:
            course = record.n_live, record.posterior_weights * record.n_live, log_z
            return write(runs.course(self._log_x, *course, (self.log_z, self.log_z_error), checks))

    def to_anesthetic(self) -> Any:
        """The dead points as `anesthetic.NestedSamples`."""
        return export.to_anesthetic(self.record, self._space)

    def write_polychord(self, root: str | os.PathLike) -> None:
        """ROOT_dead-birth.txt and ROOT.paramnames, which `anesthetic.read_chains(ROOT)` opens."""
        export.write_polychord(self.record, self._space, Path(root).expanduser())

    def save(self, path: str | os.PathLike) -> None:
        """For `hepnest.load`. Functions are not saved."""
        write_run(Path(path).expanduser(), findings=self.findings)

    def __repr__(self) -> str:
        caveat = self.caveat
        if not caveat and self.method == "nested" and not self.nested.errors_agree:
            caveat = "CAUTION: estimates of the error disagree, see .nested"
        summary = f"log Z = {with_error(self.log_z, self.log_z_error)}"
        source = f"from {origin}" if (origin := self.findings.origin) else f"{self.n_calls:,} calls, seed {self.seed}"
        costs = f"{self.n_eff:,.0f} effective points, {source}"
        return f"Run({caveat}; {summary}; {costs})" if caveat else f"Run({summary}; checks passed; {costs})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"likelihood": None}  # so that a pool of processes can return runs

    @functools.cached_property
    def _known(self) -> Weighted:
        found = self.findings.found
        return Weighted.pooled(
            [self.record.posterior, found.summits, *([found.sharpened.draws] if found.sharpened else [])]
        )

    @property
    def _log_x(self) -> Array:
        return self.record.log_volumes + np.log(self.record.n_live)

    def _tempered(self, beta: float) -> tuple[float, float]:
        """From the draws while they are even enough, and otherwise from the dead points."""
        record = self.record
        if finite_number("β", beta) < 0:
            raise HepnestError(f"β must be at least 0, not {beta}.")
        if self.method == "importance":
            weights, log_gain = normalised(np.log(self.weights) + (beta - 1) * self.log_l)
            # Below β = 1/2 the variance of these weights is infinite even for a Gaussian.
            if beta > 0.8 and effective_size(weights) > 0.3 * self.n_eff:
                return self.log_z + log_gain, math.hypot(self.log_z_error, np.linalg.norm(weights - self.weights))
        if beta > 1 and effective_size(normalised(beta * record.log_l + record.log_volumes)[0]) < 20:
            raise HepnestError(f"β = {beta:g} is beyond the reach of this run. Sample with the log-likelihood times β.")
        log_z, error = record.log_integral(beta * record.log_l)
        return log_z + error**2 / 2, error
