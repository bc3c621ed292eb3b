"""`hepnest.sample`."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, positive_number, suggestion, whole_number
from hepnest.evidence.exploring import GOALS, Underway
from hepnest.evidence.findings import Discoveries, Findings, Space
from hepnest.evidence.identity import confirms, fingerprint, is_same_problem
from hepnest.evidence.job import Job, Settings
from hepnest.evidence.ledger import Ledger
from hepnest.evidence.run import Run
from hepnest.evidence.saving import read_run, write_run
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import chosen_seed
from hepnest.sampling.likelihood import Likelihood
from hepnest.sampling.moves.choice import MoveChoice, check_choice
from hepnest.sampling.priors import Prior, as_prior
from hepnest.storage.archive import Tree
from hepnest.storage.atomic import remove_leftovers
from hepnest.storage.resuming import checkpoint_path
from hepnest.storage.trees import from_tree

_METHODS = ("importance", "nested")
_MANY_DIMENSIONS = 40


def sample(
    log_likelihood: Callable[[Array], Any],
    prior: Any,
    *,
    vectorized: bool = False,
    n_dim: int | None = None,
    names: Sequence[str] | None = None,
    periodic: Sequence[str | int] = (),
    derived: Mapping[str, Callable] | None = None,
    gradient: Callable[[Array], Any] | None = None,
    cost: float | None = None,
    atol: float | None = None,
    method: str = "importance",
    goal: str | None = None,
    move: MoveChoice = "auto",
    n_live: int | None = None,
    n_steps: int | None = None,
    extend: Run | None = None,
    checkpoint: str | os.PathLike | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
) -> Run:
    """The evidence Z = ∫ L dπ and the posterior, by nested sampling and then importance sampling.

    `prior` is a number of dimensions (the unit cube), a list or dict of frozen `scipy.stats` distributions,
    or a transform of the unit cube together with `n_dim`. With `vectorized`, functions take (n, d) arrays.
    A log-likelihood of −1e30 or less is a veto. `cost` is the seconds that a call takes, and `atol` the error wanted
    on log Z. `checkpoint` is a file to save to and resume from, and `extend` a finished run to add to.
    docs/sampler.md has the rest.

    >>> run = sample(lambda x: -0.5 * (x @ x), [scipy.stats.uniform(-5, 10)] * 3)
    >>> run.log_z, run.log_z_error, run.posterior(1000)
    """
    if callable(prior) and n_dim is None:  # a transform may know its own size, as a learned prior does
        n_dim, names = getattr(prior, "n_dim", None), getattr(prior, "names", None) if names is None else names
    prior, runner = as_prior(prior, n_dim, vectorized, names, periodic, derived), Runner(threads, progress, executor)
    likelihood = Likelihood(log_likelihood, prior, vectorized, cost, runner, gradient)
    settings = _settings(likelihood, n_live, n_steps, move, method, goal, atol)
    space, marks = space_of(prior), fingerprint(likelihood)
    earlier = None if extend is None else _continued(extend, likelihood, space, marks)
    path = checkpoint_path(checkpoint)
    saved = read_run(path) if path and path.exists() and (path.is_dir() or path.stat().st_size) else {}
    seed = chosen_seed(int(saved["job"]["seed"]) if seed is None and "job" in saved else seed)
    sources = extend.findings.sources if extend else ()
    job = {"seed": str(seed), "fingerprint": marks, "options": _options_text(settings, likelihood, sources)}
    if path and saved:
        _check_resumable(path, saved, job, likelihood)
        remove_leftovers(path)
    if "findings" in saved:
        return _finished(from_tree(Findings, saved["findings"]), likelihood, runner)
    ledger = Ledger(likelihood, (seed, len(sources)), path, job, saved)
    with ledger.safeguard():
        found = Job(likelihood, settings, ledger, runner).run(earlier).restated(lambda cube: states_of(prior, cube))
    n_calls = likelihood.n_calls + (extend.n_calls if extend else 0)
    findings = Findings(space, found, marks, (*sources, f"{seed}/{len(sources)}"), n_calls)
    if path:
        write_run(path, job=job, findings=findings)
    return _finished(findings, likelihood, runner)


def _finished(findings: Findings, likelihood: Likelihood, runner: Runner) -> Run:
    likelihood.share_among(runner.here)  # a run outlives its executor
    return Run(findings, likelihood, runner.here)


def _settings(
    likelihood: Likelihood, n_live: Any, n_steps: Any, move: MoveChoice, method: str, goal: str | None, atol: Any
) -> Settings:
    check_choice(move, likelihood.has_gradient)
    if method not in _METHODS:
        raise HepnestError(f"Unknown method {method!r}. {suggestion(str(method), _METHODS)}")
    if goal not in (None, *GOALS):
        raise HepnestError(f"Unknown goal {goal!r}. {suggestion(str(goal), GOALS)}")
    n_dim = likelihood.prior.n_dim
    default_n_live = max(500, 4 * n_dim) if n_dim > _MANY_DIMENSIONS else 1000
    return Settings(
        default_n_live if n_live is None else whole_number("n_live", n_live, 10),
        None if n_steps is None else whole_number("n_steps", n_steps),
        move,
        method,
        goal,
        None if atol is None else positive_number("atol", atol),
    )


def space_of(prior: Prior) -> Space:
    prior.columns(np.full((2, prior.n_dim), 0.4))  # a faulty derived quantity should fail now, not after the work
    return Space(prior.n_dim, prior.names, prior.periodic, prior.product.supports if prior.product else None)


def states_of(prior: Prior, cube: Array) -> Array:
    columns = prior.columns(cube)
    return np.column_stack(
        [cube, columns, prior.product.log_density(columns) if prior.product else np.zeros(len(cube))]
    )


def _continued(run: Run, likelihood: Likelihood, space: Space, marks: Array) -> Discoveries:
    if not isinstance(run, Run):
        raise HepnestError(f"extend takes a run, such as hepnest.load gives, not {run!r}.")
    if is_same_problem(marks, run.findings.fingerprint) and space.n_dim == run.findings.space.n_dim:
        found = run.findings.found.restated(space.cube)
        if confirms(likelihood, found.record):
            return found
    raise HepnestError("The run to extend was made with another likelihood or prior.")


def _options_text(settings: Settings, likelihood: Likelihood, sources: tuple[str, ...]) -> str:
    """All that the course of a job depends on, but for the seed and the functions."""
    prior = likelihood.prior
    others = {"cost": likelihood.cost, "gradient": likelihood.has_gradient, "extend": sources}
    return json.dumps(
        vars(settings) | others | {"periodic": prior.periodic, "names": prior.names}, default=lambda _: "own"
    )


def _check_resumable(path: Path, saved: Tree, job: Tree, likelihood: Likelihood) -> None:
    advice = "Give this run a checkpoint of its own."
    if "job" not in saved:
        raise HepnestError(f"{path} is a saved run, not a checkpoint. {advice} To add to that run, pass it as extend=.")
    steps = saved.get("steps", {}).values()
    records = [from_tree(Underway, step).record for step in steps if isinstance(step, dict) and "record" in step]
    if "findings" in saved:
        findings = from_tree(Findings, saved["findings"])
        records = [findings.found.restated(findings.space.cube).record]
    is_same = is_same_problem(job["fingerprint"], saved["job"]["fingerprint"])
    if not is_same or not all(confirms(likelihood, record) for record in records):
        raise HepnestError(f"{path} was made with another likelihood or prior. {advice}")
    then, now = (json.loads(side["options"]) | {"seed": int(side["seed"])} for side in (saved["job"], job))
    if changed := [f"{name}={then[name]!r}" for name in now if now[name] != then[name]]:
        raise HepnestError(f"{path} was made with {' and '.join(changed)}. Resume it with the same. Or: {advice}")
