"""The nested runs of a job: one from the prior to the peak, and further threads where a goal needs them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.errors import DivergenceError
from hepnest.evidence.findings import Discoveries
from hepnest.evidence.identity import N_WITNESSES, check_repeatable
from hepnest.evidence.ledger import Ledger
from hepnest.evidence.peaks import climb
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.sampling.likelihood import Likelihood
from hepnest.sampling.moves.choice import ChosenMove, MoveChoice
from hepnest.sampling.moves.slices import SliceMove
from hepnest.sampling.nested import Move, Points, Progress, compress, from_prior
from hepnest.sampling.record import Record
from hepnest.sampling.weighted import Weighted

GOALS = {"evidence": (0.0, 0.8), "posterior": (0.02, 0.98)}  # the shares of Z between which threads are added
_RESOLVED = 30  # nats of compression a dimension; double precision resolves about 37 away from zero
_LOWEST, _HIGHEST = 1e-80, 1 - 1e-13  # the places in the cube that moves and densities can resolve
_FLOOR_NUMBERS, _FLOOR_SECONDS, _LEAST_FLOOR_DRAWS = 5e6, 30, 20_000  # bound the search for points above a floor


@dataclass(frozen=True)
class Underway:
    """A nested run between two rounds, with all that the next depends on."""

    record: Record
    tuning: dict
    rng_state: dict


@dataclass(frozen=True)
class Explorer:
    likelihood: Likelihood
    move: MoveChoice
    n_steps: int | None
    effort: int
    tolerance: float  # the share of Z that the last live points may hold
    ledger: Ledger
    runner: Runner

    def whole_run(self, name: str, n_live: int) -> Discoveries:
        """It ends when even the peak that a climb from the best point reaches could add little."""
        n_dim = self.likelihood.prior.n_dim

        def summit(run: Progress) -> Weighted:
            start, scales = run.live_states[-1], run.live_states.std(axis=0)
            return self.ledger.once(f"{name} summit", Weighted, lambda _: climb(self.likelihood, start, scales))

        def nats_left(run: Progress) -> float:
            left = run.log_remainder - math.log(self.tolerance)
            if left > 0 and run.live_states.max(axis=0).min() < _LOWEST:
                raise self._unresolved(run.live_states[-1], run.live_states.max(axis=0).argmin())
            if left > 0 or run.log_volume < -_RESOLVED * n_dim:
                return left
            return left + max(summit(run).log_l[0] - run.live_log_l[-1], 0)

        record = self._compress(name, lambda _, rng: self._from_prior(rng, n_live), nats_left, n_live)
        dead = record.posterior
        if (crowding := dead.weights @ (dead.states > _HIGHEST)).max() > 2e-3:
            raise self._unresolved(dead.states[dead.weights.argmax()], crowding.argmax())
        return Discoveries(record, self.ledger.recall(f"{name} summit", Weighted) or best_points(record))

    def threads(self, name: str, record: Record, goal: str, n_live: int) -> Record:
        """Dynamic nested sampling (Higson, Handley, Hobson and Lasenby, arXiv:1704.03459), to merge with the record."""
        rows = np.searchsorted(np.cumsum(record.posterior_weights), GOALS[goal])
        levels = np.unique(record.log_l_birth)
        n_below = np.searchsorted(levels, record.log_l[rows[0]])
        depth = record.log_volumes[rows[0]] - record.log_volumes[rows[1]]

        def first(move: Move, rng: np.random.Generator) -> Progress:
            if n_below < 2:
                return self._from_prior(rng, n_live)
            assert record.states is not None
            level, pool = levels[n_below - 1], record.alive_at(levels[n_below - 2])
            origins = np.resize(rng.permutation(np.flatnonzero(record.log_l[pool] > level)), n_live)
            starts = Points(record.states[pool[origins]], record.log_l[pool[origins]])
            born, n_calls = move(starts, np.full(n_live, level), record.states[pool], origins, rng)
            return Progress.born(born, level, 0, n_calls)

        def nats_left(run: Progress) -> float:
            return 0.0 if run.live_log_l[0] >= record.log_l[rows[1]] else max(depth + run.log_volume, 0.1)

        return self._compress(name, first, nats_left, n_live)

    def _from_prior(self, rng: np.random.Generator, n_live: int) -> Progress:
        likelihood, n_dim = self.likelihood, self.likelihood.prior.n_dim
        draw = functools.partial(SliceMove(likelihood, n_steps=0).draw, n_dim)
        most_tied = max(min(_FLOOR_NUMBERS / (n_dim + 3), _FLOOR_SECONDS / likelihood.cost), _LEAST_FLOOR_DRAWS)
        run = from_prior(draw, rng, n_live, most_tied=int(most_tied))
        if run.n_vetoed or run.live_log_l[0] < run.live_log_l[-1]:
            return run
        return Progress.born(Points(run.live_states[:n_live], run.live_log_l[:n_live]), -np.inf, 0, run.n_calls)

    def _unresolved(self, point: Array, axis: Any) -> DivergenceError:
        prior = self.likelihood.prior
        name, place = prior.names[axis] if prior.product else f"axis {axis}", prior.transform(point[None])[0].tolist()
        return DivergenceError(
            f"The evidence grows without end toward the edge of the prior of {name}, or lies too far in its tail for "
            f"double precision. The run got as far as {place}. "
            "Check that the likelihood is bounded, and that the prior covers its peak."
        )

    def _compress(
        self, name: str, first: Callable[..., Progress], nats_left: Callable[[Progress], float], n_live: int
    ) -> Record:
        rng, saved = self.ledger.rng(name), self.ledger.recall(name, Underway)
        tuning = dict(saved.tuning) if saved else {}
        move = ChosenMove(self.move, self.likelihood, self.n_steps, tuning, self.effort)
        if saved:
            rng.bit_generator.state = saved.rng_state
        with self.runner.progress("Exploring", 1.0) as show:

            def stop(run: Progress) -> bool:
                self.ledger.keep(name, functools.partial(_underway, run, dict(tuning), dict(rng.bit_generator.state)))
                left = nats_left(run)
                show(-run.log_volume / (max(left, 1e-9) - run.log_volume))
                return left <= 0

            record = compress(Progress.resumed(saved.record) if saved else first(move, rng), move, stop, rng, n_live)
        ended = Underway(record, tuning, dict(rng.bit_generator.state))
        self.ledger.keep(name, lambda: ended)
        if not self.ledger.recall(f"{name} checked", bool):
            check_repeatable(self.likelihood, best_points(record))
            self.ledger.keep(f"{name} checked", lambda: True)
        return record


def best_points(record: Record) -> Weighted:
    assert record.states is not None
    return Weighted.even(record.states[-N_WITNESSES:], record.log_l[-N_WITNESSES:])


def _underway(run: Progress, tuning: dict, rng_state: dict) -> Underway:
    return Underway(run.record(), tuning, rng_state)
