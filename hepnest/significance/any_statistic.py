"""`hepnest.p_value`: the tail of any statistic under any null."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import is_jitted

from hepnest.errors import HepnestError, finite_number
from hepnest.numerics.arrays import Array
from hepnest.sampling.distributions import is_distribution
from hepnest.sampling.priors import as_prior
from hepnest.sampling.user_functions import Batched, batched
from hepnest.significance.draws import Tally, thresholds_among
from hepnest.significance.job import Job
from hepnest.significance.learned import Learned
from hepnest.significance.normals import Normals
from hepnest.significance.problem import Problem
from hepnest.significance.results import Curve, PValue
from hepnest.significance.runs import Run, Runs, pooled
from hepnest.significance.steps import StepsAndSlices
from hepnest.significance.tail import audit_size, by_proposal, by_runs, by_toys, p_value_of
from hepnest.storage.resuming import Checkpoint

_HITS_PER_DIMENSION = 2  # that a proposal needs to be learned
_AMPLE_DRAWS = 15_000


def p_value(
    statistic: Callable[[Array], Any],
    null: Any,
    observed: float,
    rtol: float = 0.1,
    *,
    vectorized: bool = False,
    n_dim: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
    checkpoint: Checkpoint = None,
) -> PValue:
    """P(statistic(data) ≥ observed) for data from the null, to a relative error of `rtol`.

    The null is given like a prior: a list or dict of scipy.stats distributions, a number of dimensions, or a transform
    of the unit cube with `n_dim`. A statistic that is not compiled runs on several threads only if they are asked for.
    """
    job = Job.of(
        rtol, seed, 1 if threads is None and not is_jitted(statistic) else threads, progress, executor, checkpoint
    )
    normals = Normals.of(as_prior(_listed(null), n_dim, vectorized))
    checked = functools.partial(_values, batched(statistic, vectorized, "The statistic"), normals.data)
    problem, toys = by_toys(checked, normals, finite_number("observed", observed), job)
    if toys.method == "toys":
        return toys
    steps = functools.partial(StepsAndSlices, jump=normals.jumped)
    n_live, n_steps = audit_size(job, min(60 + 20 * normals.n_dim, 500)), min(4 + normals.n_dim, 20)
    pilots = job.runner.map(Runs(problem, steps, n_live, n_steps, job.seed), [0, 1, 2, 3], "Exploring")
    n_calls = toys.n_calls + sum(run.n_calls for run in pilots)
    seen, unseen = (np.concatenate([run.hits for run in half]) for half in (pilots[:2], pilots[2:]))
    if min(len(seen), len(unseen)) > _HITS_PER_DIMENSION * normals.n_dim:
        # The error of a few skewed weights is least when their mean is low, and more draws cost little beside the runs.
        tally, is_sound = by_proposal(problem, Learned.fitted(seen), unseen, job, min(n_calls // 5, _AMPLE_DRAWS))
        n_calls += tally.n
        if is_sound:
            return p_value_of(_joined(pilots, tally, problem), problem, job, "importance sampling", n_calls)
    return by_runs(problem, steps, pilots, job, n_calls)


def _listed(null: Any) -> Any:
    """One distribution stands for a list, with an entry for each of its parameters' values."""
    if not hasattr(null, "dist"):
        return [null] if is_distribution(null) else null
    n_places, names = len(null.args), list(null.kwds)
    entries = np.broadcast(0, *null.args, *null.kwds.values())
    return [null.dist(*values[:n_places], **dict(zip(names, values[n_places:], strict=True))) for _, *values in entries]


def _joined(runs: list[Run], tally: Tally, problem: Problem) -> Curve:
    """The runs' curve below the observed value, on top of the draws' mass beyond it."""
    thresholds = thresholds_among(runs[0].scores[runs[0].scores < problem.level], problem.observed)
    _, log_p, errors = pooled(runs, problem, thresholds)
    with np.errstate(divide="ignore"):
        log_between = log_p + np.log1p(-np.exp(log_p[-1] - log_p))
    total = np.logaddexp(log_between, tally.log_p)
    errors = np.hypot(errors * np.exp(log_between - total), tally.error * np.exp(tally.log_p - total))
    return Curve(thresholds, np.minimum(total, 0), errors)


def _values(statistic: Batched, data_of: Batched, normals: Array) -> Array:
    data = data_of(normals)
    values = statistic(data)
    if values.shape not in ((len(data),), (len(data), 1)):
        raise HepnestError(f"The statistic must be one number for each data set, but {len(data)} gave {values.shape}.")
    if np.isnan(values).any():
        raise HepnestError(f"The statistic is NaN at {data[np.isnan(values).argmax()].tolist()}.")
    return values.reshape(-1)
