"""Explore, then sharpen: a sum of integrals from independent draws of proposals that nested runs have shaped."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hepnest.errors import EmptyRegionError, HepnestError, positive_number, suggestion
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import stream
from hepnest.sampling.estimate import Estimate, allowed_error, check_reachable
from hepnest.sampling.exploration import Exploration, explore, look_again, too_sparse
from hepnest.sampling.moments import Moments
from hepnest.sampling.nested import MAX_PRIOR_DRAWS
from hepnest.sampling.part import Lesson, Part
from hepnest.sampling.plain_estimate import plain_estimate
from hepnest.sampling.plan import Plan
from hepnest.sampling.proposal import Proposal
from hepnest.sampling.training import MAX_ROUNDS, Stage, Training
from hepnest.storage.archive import Tree

DEFAULT_RTOL = {"importance": 1e-3, "nested": 1e-2}
_TRAINING_SHARE = 0.4  # of the calls that the job itself will need
_TRAINING_SCALE = 350
_BLOCK_SECONDS = 0.75  # each block pays for a few small batches, in which threads wait on each other
_SPARSE = 1e-3  # a share of allowed points, below which a part with none may simply have been missed
_NEGLIGIBLE = 1e-3  # a share of the integral that further rounds of draws can be left to find
_GOOD_ENOUGH = 0.6  # a merit that no other density need be tried against
_LATER_DENSITY = 0.2  # lowers that merit for each one tried, since later ones cost more to train


class _Learned(NamedTuple):
    training: Training
    choice: int  # of the part's densities
    other_calls: int  # spent on the others


class Integrator:
    """Learns once, from streams of its own, and serves any number of jobs."""

    def __init__(self, parts: Sequence[Part], learning_seed: int = 0) -> None:
        self.parts, self._learning_seed = parts, learning_seed
        self._trainings: dict[int, _Learned] = {}
        self._subject = parts, learning_seed  # all that the learning depends on

    def integrate(self, rtol: float | None, method: str, seed: int, runner: Runner) -> Estimate:
        if method not in DEFAULT_RTOL:
            raise HepnestError(f"Unknown method '{method}'. {suggestion(str(method), DEFAULT_RTOL)}")
        rtol = DEFAULT_RTOL[method] if rtol is None else positive_number("rtol", rtol)
        estimator = functools.partial(plain_estimate, self.parts) if method == "nested" else self._importance
        estimate = estimator(rtol, seed, runner)
        if estimate.error > rtol * abs(estimate.value) and not estimate.caveat:
            return replace(estimate, caveat="positive and negative parts all but cancel, so rtol was not reached")
        return estimate

    def mean_of(
        self, function: Callable[[int, Array], Array], n: float, seed: int, runner: Runner
    ) -> tuple[Array, int]:
        """The mean of `function(part, points)`, (points, k), under the integrand, from about n draws. And the calls."""
        plan = self.plan(lambda stages: n * _in_proportion([s.mean_size + s.deviation for s in stages]), runner)

        def block(index: int) -> Array:
            rng, sums = stream(seed, "mean", index), []
            for (part, stage), count in zip(plan.stages.items(), plan.counts, strict=True):
                for _, points, weights in stage.proposal.batches(count, rng):
                    rows = np.flatnonzero(weights)
                    sums.append(np.append(weights[rows] @ function(part, points[rows]), weights.sum()) / count)
            return np.sum(sums, axis=0)

        n_blocks = math.ceil(n / plan.block_size)
        totals = np.sum(runner.map(block, list(range(n_blocks)), "Varying"), axis=0)
        return totals[:-1] / totals[-1], n_blocks * int(plan.counts.sum())

    def lessons(self) -> dict[int, Lesson]:
        latest = {index: learned.training.latest for index, learned in self._trainings.items()}
        return {k: Lesson(s.proposal.density, self.parts[k].calls_invested(s), s.spread) for k, s in latest.items()}

    def state(self) -> Tree:
        """All that has been learned."""
        trainings = {
            str(k): found._asdict() | {"training": found.training.state()} for k, found in self._trainings.items()
        }
        return {"n_parts": len(self.parts), "trainings": trainings}

    def restore(self, state: Tree) -> bool:
        """Returns whether the state belongs to these integrands."""
        if state.get("n_parts") != len(self.parts):
            return False
        for index in sorted(map(int, state["trainings"])):
            saved, part = state["trainings"][str(index)], self.parts[index]
            training = Training.restored(Proposal(part.integrand, part.densities[saved["choice"]]), saved["training"])
            if training is None:
                return False
            self._trainings[index] = _Learned(training, saved["choice"], saved["other_calls"])
        return True

    def plan(self, draws_needed: Callable[[list[Stage]], Array], runner: Runner) -> Plan:
        """Train each part for as long as that pays, given the draws that a job needs from each."""
        self._explore(runner)
        rounds = {k: self._last_trial_round(k, found.training, found.choice) for k, found in self._trainings.items()}

        def stage(index: int, threads: int = 1) -> Stage:
            return self._trainings[index].training.stage(rounds[index], threads)

        def wants_more(index: int, needed: float, error: float) -> bool:
            # A long exploration is no reason to go on with a poor fit.
            spent = self.parts[index].calls_invested(stage(index)) - self._trainings[index].training.stage(0).n_calls
            unsound = stage(index).missed * stage(index).mean_size > error
            return rounds[index] < MAX_ROUNDS and (unsound or spent < _worth_training(needed, stage(index).spread))

        with runner.progress("Training", MAX_ROUNDS) as show:
            while True:
                stages = [stage(index) for index in rounds]
                needed = draws_needed(stages)
                error = sum(s.mean_size for s in stages) / np.sqrt(needed.sum() + 1e4) / len(stages)
                pending = [index for index, n in zip(rounds, needed, strict=True) if wants_more(index, n, error)]
                if not pending:
                    break
                rounds.update({index: rounds[index] + 1 for index in pending})
                train = functools.partial(stage, threads=math.ceil(runner.threads / len(pending)))
                pending.sort(key=lambda index: -self._trainings[index].training.cost_of(rounds[index]))
                is_new = any(rounds[index] >= self._trainings[index].training.n_stages for index in pending)
                with runner.here.results(train, pending, spare=len(pending)) as trained:
                    list(trained)
                if is_new:
                    runner.keep(self._subject, self.state)
                show(max(rounds.values()))
        if not any(s.occupancy for s in stages):
            raise too_sparse()
        needed = np.maximum(needed, 1e-9 + 0.02 * needed.mean())  # every part is looked at
        shares = needed / needed.sum()
        cost = shares @ [s.proposal.cost for s in stages]
        n_calls = sum(s.n_calls for s in stages) + sum(learned.other_calls for learned in self._trainings.values())
        n_empty = len(self.parts) - len(stages)
        is_doubtful = n_empty and max(found.training.allowed_share for found in self._trainings.values()) < _SPARSE
        caveat = "the cuts are so tight that a subprocess with no point found may yet contribute" if is_doubtful else ""
        n_calls += n_empty * MAX_PRIOR_DRAWS
        return Plan(dict(zip(rounds, stages, strict=True)), shares, _block_size(needed.sum(), cost), n_calls, caveat)

    def _explore(self, runner: Runner) -> None:
        if not self._trainings and not ((state := runner.recall(self._subject)) and self.restore(state)):
            learned = runner.here.map(self._learn, list(range(len(self.parts))), "Exploring")
            self._trainings = {index: found for index, found in enumerate(learned) if not isinstance(found, Exception)}
            if not self._trainings:
                raise next(found for found in learned if isinstance(found, Exception))
            runner.keep(self._subject, self.state)

    def _learn(self, index: int) -> _Learned | EmptyRegionError:
        integrand, densities, effort, _ = self.parts[index]
        flat, rng = Proposal(integrand, densities[0]), stream(self._learning_seed, "explore", index)
        try:
            exploration = explore(flat, effort, rng)
        except EmptyRegionError as error:
            return error
        learned = self._best_training(index, exploration)
        for _ in range(effort.second_looks if learned.training.latest.spread > 1e-9 else 0):
            stage = learned.training.latest
            wider, found = look_again(flat, stage.proposal, stage.mean_size, stage.ceiling, exploration, effort, rng)
            if found < _NEGLIGIBLE:
                return learned._replace(other_calls=learned.other_calls + wider.n_calls - exploration.n_calls)
            exploration = replace(
                wider, n_calls=wider.n_calls + stage.n_calls - exploration.n_calls + learned.other_calls
            )
            learned = self._best_training(index, exploration)
        return learned

    def _best_training(self, index: int, exploration: Exploration) -> _Learned:
        integrand, densities, effort, lesson = self.parts[index]
        tried: list[tuple[Stage, Training, int]] = []
        for k, density in enumerate(densities):
            training = Training(Proposal(integrand, density), exploration, (self._learning_seed, index, k))
            if not lesson:
                training.fit_dead_points(effort.nats_per_fit)
            tried.append((training.stage(self._last_trial_round(index, training, k)), training, k))
            if max(stage.merit for stage, *_ in tried) > _good_merit(k):
                break
        *others, (_, best, choice) = sorted(tried, key=lambda entry: entry[0].merit)
        return _Learned(best, choice, sum(stage.n_calls - exploration.n_calls for stage, *_ in others))

    def _last_trial_round(self, index: int, training: Training, choice: int) -> int:
        return training.last_trial_round(self.parts[index].effort.trial_rounds, _good_merit(choice))

    def _importance(self, rtol: float, seed: int, runner: Runner) -> Estimate:
        def draws_needed(stages: list[Stage]) -> Array:
            mean, size = sum(s.mean for s in stages), sum(s.mean_size for s in stages)
            relative = np.array([s.deviation for s in stages]) / allowed_error(rtol, mean, size)
            return relative * relative.sum()

        plan = self.plan(draws_needed, runner)
        totals = [Moments()] * len(plan.stages)
        with (
            runner.progress("Integrating", 1.0) as show,
            runner.results(functools.partial(_integrate_block, plan, seed), itertools.count()) as blocks,
        ):
            for block in blocks:
                totals = [total + new for total, new in zip(totals, block, strict=True)]
                estimate = plan.estimate(totals, seed)
                noise, allowed = plan.noise(totals), allowed_error(rtol, estimate.value, plan.size(totals))
                if noise <= allowed:
                    break
                show((allowed / noise) ** 2)
        return estimate


def _good_merit(choice: int) -> float:
    return _GOOD_ENOUGH * _LATER_DENSITY**choice


def _worth_training(needed: float, spread: float) -> float:
    """The calls to spend. What a fit leaves to gain falls as their inverse, so the best number grows as a root."""
    return min(_TRAINING_SHARE * needed, _TRAINING_SCALE * spread * math.sqrt(needed))


def _in_proportion(sizes: list[float]) -> Array:
    return np.array(sizes) / sum(sizes)


def _block_size(needed: float, cost: float) -> int:
    check_reachable(needed)
    return int(min(max(1.02 * needed / 8, 16_384), max(_BLOCK_SECONDS / cost, 2048)))


def _integrate_block(plan: Plan, seed: int, index: int) -> list[Moments]:
    rng = stream(seed, "integrate", index)
    return [
        sum((Moments.of(weights / unit) for *_, weights in stage.proposal.batches(n, rng)), Moments())
        for stage, unit, n in zip(plan.stages.values(), plan.units, plan.counts, strict=True)
    ]
