"""`marginalise`: from a run to the likelihood of some of its parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, whole_number
from hepnest.evidence.identity import confirms
from hepnest.evidence.posterior import Key
from hepnest.evidence.run import Run
from hepnest.evidence.sample import states_of
from hepnest.inference.marginals.axes import Axis, to_cube
from hepnest.inference.marginals.likelihoods import MarginalLikelihood
from hepnest.inference.marginals.sources import Projection
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import chosen_seed, stream
from hepnest.sampling.distributions import is_discrete, is_distribution
from hepnest.sampling.priors import columns_of

_MOST_PARAMETERS = 30
_FEWEST_EFFECTIVE = 50  # points, for each parameter
_PRIOR_DRAWS = 60_000
_USUAL_CALLS = {3: 50_000, 4: 60_000, 5: 50_000, 6: 40_000}  # by the parameters kept, for time
_FEWEST_CALLS = 1000


def marginalise(
    run: Run,
    parameters: Sequence[Key] | Key | None = None,
    *,
    prior: Any = None,
    max_calls: float | None = None,
    seed: int | None = None,
    progress: bool | None = None,
) -> MarginalLikelihood:
    """The likelihood of some of a run's parameters or derived quantities, with the others integrated out.

    Independent priors are read from the run exactly, and others are fitted. For an imported run, `prior` gives the
    distributions that it was made with, as a dict by name. `seed` is by default the run's.
    If the run still has its likelihood, that is called up to `max_calls` more times to map the tails: by default
    30,000 to 60,000, or half of the run's own calls if that is less.
    """
    if not isinstance(run, Run):
        raise HepnestError(f"marginalise takes a run, not {run!r:.80}.")
    space, rng = run.findings.space, stream(run.seed if seed is None else chosen_seed(seed), "marginalise")
    columns = columns_of(run.names[: space.n_dim] if parameters is None else parameters, run.names)
    names, values = tuple(run.names[k] for k in columns), run.points[:, columns]
    _check(run, names, values)
    n_calls = min(_USUAL_CALLS.get(len(names), 30_000), run.n_calls // 2)
    n_calls = n_calls if max_calls is None else whole_number("max_calls", max_calls, 0)
    own, draws = _own_axes(run, columns), None
    if prior is not None:
        axes = _given_axes(prior, names, values)
        own = own if _are_same(axes, tuple(own.values()), values) else {}
    elif not (axes := tuple(own.values())):
        draws = _prior_sample(run, columns, rng)
        axes = tuple(Axis.straight(column.min(), column.max()) for column in np.vstack([draws[0], values]).T)
    projection = Projection(run, columns, axes, tuple(own), rng)
    fitted = projection.posterior(n_calls if n_calls >= _FEWEST_CALLS and _is_callable(run) else 0, Runner(1, progress))
    fitted_prior = projection.prior(*draws) if draws else None
    drift = run.log_z_error if run.method == "nested" else 0.0
    return MarginalLikelihood(names, axes, fitted, fitted_prior, run.log_z, run.log_z_error, drift, run.caveat)


def _check(run: Run, names: tuple[str, ...], values: Array) -> None:
    if not 0 < len(names) <= _MOST_PARAMETERS:
        raise HepnestError(f"Keep from 1 to {_MOST_PARAMETERS} parameters, not {len(names)}.")
    if run.n_eff < _FEWEST_EFFECTIVE * len(names):
        raise HepnestError(f"The run's {run.n_eff:.0f} effective points are too few to fit. Run it for longer.")
    for name, column in zip(names, values.T, strict=True):
        if not np.isfinite(column).all() or len(np.unique(column)) < len(column) / 10:
            raise HepnestError(f"{name} is discrete, or undefined in places, so it has no density to fit.")
    correlations = np.atleast_2d(np.corrcoef(values.T))
    if np.linalg.eigvalsh(correlations)[0] < 1e-13 or len(names) > run.findings.space.n_dim:
        raise HepnestError(f"Some of {', '.join(names)} are fixed by the others, so they have no joint density.")


def _is_callable(run: Run) -> bool:
    """A function may have changed since the run, as one does that reads the variable of a loop."""
    assert run.record.states is not None
    record = replace(run.record, states=run.findings.space.cube(run.record.states))
    try:
        return bool(run.likelihood and confirms(run.likelihood, record))
    except HepnestError:
        return False


def _own_axes(run: Run, columns: list[int]) -> dict[int, Axis]:
    """If each column is a function of an axis of its own in the run's cube, in which the prior is flat."""
    from scipy.special import ndtr

    space, found = run.findings.space, run.findings.found
    if not run.findings.has_true_cube:
        return {}
    assert found.record.states is not None
    states = np.vstack([found.record.states, *([found.sharpened.draws.states] if found.sharpened else [])])
    axes, few = {}, states[:: len(states) // 50 + 1]
    if run.likelihood:  # further draws may go where the run has not been
        diagonal = np.outer(ndtr(np.linspace(-7, 7, 3000)), np.ones(space.n_dim))
        states = np.vstack([states, states_of(run.likelihood.prior, diagonal)])
    for k in columns:
        is_known = space.supports is not None and k < len(space.supports)
        rises = np.diff(space.cube(few)[np.argsort(space.columns(few)[:, k])], axis=0) > 0
        own = k if is_known else int(np.abs(rises.mean(axis=0) - 0.5).argmax())
        support = space.supports[k] if space.supports is not None and is_known else None
        if axis := Axis.through(space.columns(states)[:, k], states[:, own], support):
            axes[own] = axis
    return axes if len(axes) == len(columns) else {}


def _are_same(axes: tuple[Axis, ...], others: tuple[Axis, ...], values: Array) -> bool:
    return bool(others) and np.allclose(to_cube(axes, values), to_cube(others, values), rtol=0, atol=1e-4)


def _given_axes(prior: Any, names: tuple[str, ...], values: Array) -> tuple[Axis, ...]:
    axes = []
    for name, column in zip(names, values.T, strict=True):
        given: Any = prior.get(name) if isinstance(prior, Mapping) else None
        if not is_distribution(given) or is_discrete(given):
            raise HepnestError(f"prior must be a dict that has a continuous distribution for {name}.")
        low, high = given.support()
        if column.min() < low or column.max() > high or not (axis := Axis.of(given, column)):
            raise HepnestError(f"The run has values of {name} outside ({low:g}, {high:g}), so it had another prior.")
        axes.append(axis)
    return tuple(axes)


def _prior_sample(run: Run, columns: list[int], rng: np.random.Generator) -> tuple[Array, Array]:
    space, record = run.findings.space, run.record
    if run.likelihood:
        draws = run.likelihood.prior.columns(rng.random((_PRIOR_DRAWS, space.n_dim)))[:, columns]
        weights = np.full(len(draws), 1 / len(draws))
    elif record.n_vetoed:
        raise HepnestError("This run did not keep its vetoed points, so its prior is unknown. Pass it as prior=.")
    else:
        assert record.states is not None
        draws, weights = space.columns(record.states)[:, columns], np.exp(record.log_volumes)
    if not np.isfinite(draws).all():
        raise HepnestError("A quantity that is kept must be defined throughout the prior.")
    return draws, weights
