"""`abc`: approximate Bayesian computation, by compression toward the observed data."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, finite_number, positive_number, whole_number
from hepnest.evidence.sample import space_of, states_of
from hepnest.inference.approximate.goals import Goal
from hepnest.inference.approximate.resimulation import Hits, check_batches, is_hopeless, resimulated
from hepnest.inference.approximate.result import Abc, Simulations, reach
from hepnest.inference.approximate.scripted import Scripted
from hepnest.inference.approximate.simulations import Closeness
from hepnest.inference.approximate.steering import compressed, joint_prior
from hepnest.numerics.arrays import Array
from hepnest.numerics.inputs import numbers
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import stream
from hepnest.sampling.likelihood import Likelihood, log_likelihoods
from hepnest.sampling.priors import Prior, as_prior
from hepnest.sampling.record import Record
from hepnest.sampling.user_functions import batched
from hepnest.storage.resuming import Checkpoint, resuming

_USUAL_COST = 1e-4  # seconds, at which calls are worth saving, and worth threads if the user has declared it

type Found = tuple[Record | Hits, Array, bool, int]  # with the kinship, whether the moves mixed, and the calls


def abc(
    simulator: Callable[[Array, Any], Any],
    prior: Any,
    observed: Any,
    *,
    noise: Any = None,
    tolerance: float | None = None,
    distance: Callable[[Array, Array], Any] | None = None,
    vectorized: bool = False,
    n_dim: int | None = None,
    names: Sequence[str] | None = None,
    n_live: int = 1000,
    max_calls: float = 2e7,
    cost: float | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
    checkpoint: Checkpoint = None,
) -> Abc:
    """The posterior and evidence of a model that can only be simulated, at every tolerance down to the last.

    `simulator(parameters, noise)` returns data, or summaries of them. `noise` is given like a prior, and the run then
    steers it too, which saves most of the calls. Without it the second argument is a NumPy generator, whose common
    draws are steered as well if a `tolerance` calls for that.
    `distance(data, observed)` is Euclidean by default. Without a `tolerance`, the run ends at an acceptance of 1e-6.
    A declared `cost` of 1e-4 seconds or more lets the simulator run on several threads.
    """
    prior = as_prior(prior, n_dim, vectorized, names)
    is_slow = cost is not None and positive_number("cost", cost) >= _USUAL_COST
    seed, runner = resuming(checkpoint, seed, Runner(threads if is_slow else 1, progress, executor))
    cost = cost or _USUAL_COST
    if tolerance is not None and finite_number("tolerance", tolerance) < 0:
        raise HepnestError(f"tolerance cannot be negative, as {tolerance:g} is.")
    if distance is None and not np.isfinite(observed := numbers("The observed data", observed, booleans=True)).all():
        raise HepnestError("The observed data must be finite.")
    goal = Goal(tolerance, whole_number("n_live", n_live, 100), positive_number("max_calls", max_calls))
    closeness = Closeness(simulator, len(prior.names), observed, distance, vectorized)

    try:
        if noise is None:
            record, kinship, has_mixed, n_calls = _with_generator(closeness, prior, goal, cost, seed, runner)
        else:
            record, kinship, has_mixed, n_calls = _with_noise(closeness, prior, noise, goal, cost, seed, runner)
    except HepnestError as error:
        raise type(error)(str(error).replace("The log-likelihood", "The simulator", 1)) from error.__cause__
    caveat = "" if has_mixed else "UNRELIABLE: the insertion test fails, so use fewer summaries or a looser tolerance"
    if tolerance is not None and tolerance < reach(record):
        cause = "max_calls ran out" if n_calls >= max_calls else "no simulation comes closer"
        caveat, tolerance = caveat or f"CAUTION: the tolerance {tolerance:g} was not reached, because {cause}", None
    assert record.states is not None
    record = replace(record, states=states_of(prior, record.states[:, : prior.n_dim]))
    steered, drawn = (record, None) if isinstance(record, Record) else (None, record)
    found = Simulations(space_of(prior), steered, drawn, kinship, n_calls, str(seed), caveat)
    return Abc(found, reach(record, goal.n_live) if tolerance is None else tolerance)


def _with_noise(
    closeness: Closeness, prior: Prior, noise: Any, goal: Goal, cost: float, seed: int, runner: Runner
) -> Found:
    likelihood = Likelihood(closeness, joint_prior(prior, as_prior(noise)), closeness.vectorized, cost, runner)
    return *compressed(closeness, likelihood, prior.n_dim, goal, seed, runner), likelihood.n_calls


def _with_generator(closeness: Closeness, prior: Prior, goal: Goal, cost: float, seed: int, runner: Runner) -> Found:
    """Independent simulations are best while they come close often enough. After that, the noise is steered."""
    simulate, n_spent = functools.partial(_with_own_noise, closeness, prior), 0
    if closeness.vectorized:
        check_batches(simulate, prior.n_dim)
    scripted = None
    if goal.tolerance is not None:
        scripted = Scripted.of(closeness.simulator, prior, closeness.vectorized, stream(seed, "script"))
    hits = resimulated(simulate, prior.n_dim, goal, seed, runner, is_patient=not scripted)
    if scripted and hits.n_calls < goal.max_calls and is_hopeless(goal, hits.log_l, hits.n_calls):
        n_spent, rest = hits.n_calls, goal._replace(max_calls=goal.max_calls - hits.n_calls)
        with contextlib.suppress(HepnestError):  # it drew otherwise than in the trials
            record, kinship, has_mixed, n_calls = _with_noise(
                replace(closeness, simulator=scripted), prior, scripted.n_draws, rest, cost, seed, runner
            )
            return record, kinship, has_mixed, n_spent + n_calls
        hits = resimulated(simulate, prior.n_dim, goal, seed, runner, is_patient=True)
    return hits, np.array([[-np.inf, 1.0]]), True, n_spent + hits.n_calls


def _with_own_noise(closeness: Closeness, prior: Prior, cube: Array, rng: np.random.Generator) -> Array:
    simulate = batched(functools.partial(closeness.of, noise=rng), closeness.vectorized, "The simulator")
    return log_likelihoods(simulate, prior, cube) if len(cube) else np.empty(0)
