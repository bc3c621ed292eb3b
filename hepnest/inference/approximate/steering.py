"""A simulator that is handed its noise: a nested run in the joint space of parameters and noise."""

import functools
from dataclasses import dataclass, field

import numpy as np

from hepnest.evidence.identity import fingerprint
from hepnest.inference.approximate.gliding import Gliding
from hepnest.inference.approximate.goals import LOG_ACCEPTANCE, Goal
from hepnest.inference.approximate.simulations import Closeness
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import stream
from hepnest.sampling.insertion import InsertionTest
from hepnest.sampling.likelihood import Likelihood
from hepnest.sampling.moves.choice import ChosenMove
from hepnest.sampling.moves.slices import SliceMove
from hepnest.sampling.nested import Move, Points, Progress, nested_run, reached
from hepnest.sampling.priors import Prior
from hepnest.sampling.record import Record
from hepnest.sampling.user_functions import Batched, batched

_EFFORTS = (1, 3, 9)
_RESOLVED = 30  # nats of compression a dimension
_STALLED = 1e-4  # the live distances' range, over what is left to the tolerance


@dataclass
class _Kinship:
    """Copies that stay close to their parents are worth less than independent points. This follows how much less."""

    move: Move
    n_parameters: int
    rounds: list[tuple[float, float]] = field(default_factory=lambda: [(-np.inf, 1.0)])  # level, and points for one

    def __call__(
        self, starts: Points, thresholds: Array, pool: Array, origins: Array, rng: np.random.Generator
    ) -> tuple[Points, int]:
        ends, n_calls = self.move(starts, thresholds, pool, origins, rng)
        before, after = (points.states[:, : self.n_parameters] for points in (starts, ends))
        forgotten = np.mean((after - before) ** 2, axis=0) / (before.var(axis=0) + after.var(axis=0) + 1e-300)
        memory = np.clip(1 - forgotten.min() - len(before) ** -0.5, 0, 1)
        # Half of the points survive and each gets a copy, so this is the variance of their mean.
        self.rounds.append((thresholds[0], (self.rounds[-1][1] + 1) * (1 + memory) ** 2 / 4 + (1 - memory**2) / 2))
        return ends, n_calls


def joint_prior(parameters: Prior, noise: Prior) -> Prior:
    def transform(cube: Array) -> Array:
        n = parameters.n_dim
        return np.hstack([parameters.transform(cube[:, :n]), noise.transform(cube[:, n:])])

    return Prior(parameters.n_dim + noise.n_dim, transform, (*parameters.names, *noise.names))


def compressed(
    closeness: Closeness, likelihood: Likelihood, n_parameters: int, goal: Goal, seed: int, runner: Runner
) -> tuple[Record, Array, bool]:
    """The run, its rounds' kinship, and whether it passed the insertion test. If not, moves are made longer."""
    fingerprint(likelihood)  # refuses a simulator with further noise of its own
    n_dim = likelihood.prior.n_dim
    draw = functools.partial(SliceMove(likelihood, 0).draw, n_dim)
    with runner.progress("Compressing", 1.0) as show:

        def stop(run: Progress) -> bool:
            show(goal.share_done(run.log_volume))
            if likelihood.n_calls >= goal.max_calls or run.log_volume < -_RESOLVED * n_dim:
                return True
            if goal.tolerance is None:
                return run.log_volume < LOG_ACCEPTANCE
            is_stalled = 0 < np.ptp(run.live_log_l) < _STALLED * (-run.live_log_l[-1] - goal.tolerance)
            return bool(is_stalled or reached(-goal.tolerance)(run))

        for effort in _EFFORTS:
            move: Move = ChosenMove("auto", likelihood, None, {}, effort)
            if closeness.distance is None and closeness.observed.size < n_dim:
                move = Gliding(_counted_gaps(closeness, likelihood, runner), move)
            kinship = _Kinship(move, n_parameters)
            record = nested_run(draw, kinship, stop, stream(seed, "abc", effort), goal.n_live)
            if (has_mixed := InsertionTest.of(record).passed) or likelihood.n_calls > goal.max_calls / 4:
                break
    return record, np.array(kinship.rounds), has_mixed


def _counted_gaps(closeness: Closeness, likelihood: Likelihood, runner: Runner) -> Batched:
    transform, simulate = likelihood.prior.transform, batched(closeness.gaps, closeness.vectorized, "The simulator")

    def block(cube: Array) -> Array:
        return simulate(transform(cube))

    shipped = runner.shipped(block)

    def gaps(cube: Array) -> Array:
        if not len(cube):
            return np.empty((0, closeness.observed.size))
        likelihood.n_calls += len(cube)
        return runner.by_rows(shipped, cube)

    return gaps
