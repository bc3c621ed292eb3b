"""P(statistic ≥ observed), by the cheapest method that can be trusted.

Plain toys serve where p is large. Otherwise draws come from a proposal, and nested runs audit it.
If it fails that audit, nested runs give the answer themselves.
"""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.weighted import even_weights, mass_beyond
from hepnest.significance.draws import Tally, first_draws, tallies, thresholds_among
from hepnest.significance.job import Job
from hepnest.significance.problem import Null, Problem, Proposal, Statistic
from hepnest.significance.results import Curve, PValue
from hepnest.significance.runs import Mover, Run, Runs, pooled
from hepnest.significance.steps import Steps

MOST_SIGMAS = 12.0  # audits grow long beyond it, so searches give a bound there
_LARGE_P = 0.01
_MARGIN = 0.7  # on rtol: stopping as soon as weighted draws meet it would favour those that lack their largest weights
_WORST_VARIANCE = 2000  # of one draw's weight, relative to p²
_FEWEST_RUNS = 24
_RUN_VARIANCE = 0.5  # beyond it, the scatter of a few runs misses the rare high ones that carry the mean
_MOST_STEPS = 500


def tail_probability(
    statistic: Statistic,
    null: Null,
    observed: float,
    job: Job,
    propose: Callable[[], Proposal],
    audited: bool = True,
) -> PValue:
    """Leave out the audit only if the proposal provably covers the whole tail."""
    problem, toys = by_toys(statistic, null, observed, job)
    if toys.method == "toys":
        return toys
    proposal = propose()
    steps = functools.partial(Steps, jump=functools.partial(_redrawn, proposal))
    n_calls, hits = toys.n_calls, np.empty((0, null.n_dim))
    if audited:
        audits = job.runner.map(Runs(problem, steps, audit_size(job, 100), 12, job.seed), [0, 1], "Auditing")
        n_calls, hits = n_calls + sum(run.n_calls for run in audits), np.concatenate([run.hits for run in audits])
    tally, is_sound = by_proposal(problem, proposal, hits, job)
    if is_sound:
        return p_value_of(tally.curve, problem, job, "importance sampling", n_calls + tally.n)
    return by_runs(problem, steps, audits if audited else [], job, n_calls + tally.n)


def by_toys(statistic: Statistic, null: Null, observed: float, job: Job) -> tuple[Problem, PValue]:
    """The method of the result is "toys" only if p is large enough for them."""
    first = first_draws(statistic, null, null.n_dim, job, "toys")
    problem = Problem.of(statistic, null, observed, first.values)
    if np.mean(first.values >= problem.level) < _LARGE_P:
        return problem, PValue(log_value=math.log(_LARGE_P), n_calls=len(first.values), method="too few toys")
    tally = next(t for t in tallies(problem, null, first, job, "toys", job.rtol) if t.error <= job.rtol)
    return problem, p_value_of(tally.curve, problem, job, "toys", tally.n)


def by_proposal(problem: Problem, proposal: Proposal, hits: Array, job: Job, fewest: int = 0) -> tuple[Tally, bool]:
    """The draws, and whether they can be trusted. `hits` are states in the tail that the proposal has not seen."""
    first = first_draws(problem.statistic, proposal, problem.null.n_dim, job, "weighted toys")
    log_weights, rtol = proposal.log_weights(hits) if len(hits) else np.empty(0), _MARGIN * job.rtol
    for tally in tallies(problem, proposal, first, job, "weighted toys", rtol):
        weights = np.exp(np.minimum(log_weights - tally.log_largest, 10))
        missed = mass_beyond(weights, even_weights(hits), 1.0) if len(hits) else 0.0
        if tally.n >= fewest and tally.error <= rtol and missed <= tally.error / 3:
            return tally, True
        if tally.n * min(max(tally.error, rtol, missed), 0.3) ** 2 > _WORST_VARIANCE:
            break
    return tally, False


def by_runs(problem: Problem, steps: Mover, pilots: list[Run], job: Job, n_calls: int) -> PValue:
    """Nested runs until their scatter meets rtol. If single runs scatter widely, their chains are lengthened."""
    depth = np.median([min(-run.at(np.array([problem.level]))[0][0], -run.log_tails[-2]) for run in pilots] or [20])
    n_live = int(np.clip(2.5 * depth / job.rtol**2 / _FEWEST_RUNS, max(12 * depth, 100), max(12 * depth, 2000)))
    maker = Runs(problem, steps, n_live, 24, job.seed)
    while True:
        runs, curve, variance = _enough_runs(maker, job)
        n_calls += sum(run.n_calls for run in runs)
        if variance <= _RUN_VARIANCE or maker.n_steps > _MOST_STEPS:
            break
        maker = replace(maker, n_steps=3 * maker.n_steps)
    caveat = "the runs disagree widely, so p may be larger than its error allows" if variance > _RUN_VARIANCE else ""
    return replace(p_value_of(curve, problem, job, f"{len(runs)} nested runs", n_calls), caveat=caveat)


def audit_size(job: Job, n_live: int) -> int:
    """Live points enough to notice a missed share of the order of the error."""
    return int(n_live * min(max(0.1 / job.rtol, 1), 30))


def p_value_of(curve: Curve, problem: Problem, job: Job, method: str, n_calls: int) -> PValue:
    place = np.searchsorted(curve.thresholds, problem.observed)
    is_known = (curve.errors < 0.5) | (curve.thresholds <= problem.observed)
    return PValue(
        log_value=float(curve.log_p[place]),
        log_error=float(curve.errors[place]),
        n_calls=n_calls,
        seed=job.seed,
        method=method,
        observed=problem.observed,
        curve=Curve(*(column[is_known] for column in curve)),
    )


def _enough_runs(maker: Runs, job: Job) -> tuple[list[Run], Curve, float]:
    """The runs, their curve, and the relative variance of one."""
    runs, problem, observed = [], maker.problem, np.array([maker.problem.observed])
    with job.runner.progress("Nested runs", 1.0) as show, job.runner.results(maker, itertools.count()) as results:
        for run in results:
            runs.append(run._replace(hits=np.empty(0)))
            error = pooled(runs, problem, observed).errors[0] if len(runs) > 1 else 1.0
            variance, is_many = error**2 * len(runs), len(runs) >= _FEWEST_RUNS
            show(min(len(runs) / _FEWEST_RUNS, (job.rtol / error) ** 2))
            if (is_many and error <= job.rtol) or variance > _RUN_VARIANCE * (1 if is_many else 4):
                break
    return runs, pooled(runs, problem, thresholds_among(runs[0].scores, problem.observed)), variance


def _redrawn(proposal: Proposal, states: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    tried = proposal.draw(len(states), rng)
    return tried, proposal.log_weights(tried) - proposal.log_weights(states)
