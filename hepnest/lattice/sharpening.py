"""Independent walkers go down the ladder and up again, in ever slower rounds, until ln Z is as precise as asked."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from hepnest.errors import HepnestError
from hepnest.lattice.exploring import deeper
from hepnest.lattice.model import Model
from hepnest.lattice.volumes import ALL, UPDATES, Volumes, error_of, lag, scatter
from hepnest.lattice.walkers import Pack, Walkers, n_columns
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import stream

N_WALKERS = 32
MAX_UPDATES = 1e15
_TAIL = 14.0  # e-folds, by which the weight must have fallen at the foot of the ladder
_LEAST_NANOSECONDS = 1e5  # under one ceiling; with less, Python would take most of the time
_NANOSECONDS_PER_LEG = 4e8
_COUNTED_PER_SETTLING = 6  # sweeps
_MOST_GROWTH = 10.0
_EVEN_SHARE = 0.2  # of the time, which all ceilings share alike
_N_STRETCHES = 24
_N_TILTS = 12


@dataclasses.dataclass(frozen=True)
class Round:
    """A way down and up, of which `n_stops` stops are done."""

    sweeps: Array  # counted under each ceiling, each way
    totals: Array
    n_stops: int = 0
    packs: tuple[Pack, ...] | None = None


@dataclasses.dataclass(frozen=True)
class Survey:
    """All that a run knows. `totals` sums finished rounds, with the axes (way, walker, ceiling, column)."""

    ceilings: Array
    totals: Array
    n_rounds: int = 0
    n_updates: float = 0.0
    current: Round | None = None

    @classmethod
    def on(cls, model: Model, ceilings: Array) -> Survey:
        return cls(ceilings, _no_totals(model, ceilings))

    def sweeps(self, model: Model) -> Array:
        return self.totals[0, 0, :, UPDATES] / model.n_updates


def sharpen(model: Model, survey: Survey, tilt: float, atol: float, seed: int, runner: Runner) -> Iterator[Survey]:
    """Yields the survey several times a second. Any of them can be resumed, to the same end."""
    while survey.current or (survey := _planned(model, survey, tilt, atol)).current:
        assert survey.current
        spent = np.cumsum(np.concatenate([survey.current.sweeps, survey.current.sweeps[::-1]]))
        with runner.progress(f"Sharpening, round {survey.n_rounds + 1}", spent[-1]) as show:
            while survey.current:
                show(spent[survey.current.n_stops])
                survey = _after_leg(model, survey, spent, seed, runner)
                yield survey


def _no_totals(model: Model, ceilings: Array) -> Array:
    return np.zeros((2, N_WALKERS, len(ceilings), n_columns(model) + 1))


def _after_leg(model: Model, survey: Survey, spent: Array, seed: int, runner: Runner) -> Survey:
    current = survey.current
    assert current
    n, first = len(survey.ceilings), current.n_stops
    budget = _NANOSECONDS_PER_LEG / (model.n_updates * model.nanoseconds_per_update)
    stops = np.arange(first, np.searchsorted(spent, spent[first] + budget, "right"))
    ways, rungs = stops // n, np.minimum(stops, 2 * n - 1 - stops)
    leg: Callable[[tuple[int, Pack | None]], tuple[Pack, Array]] = functools.partial(
        _leg, model, survey.ceilings[rungs], current.sweeps[rungs], (seed, survey.n_rounds)
    )
    with runner.results(leg, enumerate(current.packs or (None,) * (N_WALKERS // model.lanes))) as results:
        packs, totals = zip(*results, strict=True)
    current.totals[ways, :, rungs] = np.concatenate(totals, axis=1)  # a repeated leg writes the same again
    if stops[-1] < 2 * n - 1:
        return dataclasses.replace(survey, current=Round(current.sweeps, current.totals, int(stops[-1]) + 1, packs))
    n_updates = survey.n_updates + float(model.lanes * model.n_updates) * sum(pack.clock for pack in packs)
    return Survey(survey.ceilings, survey.totals + current.totals, survey.n_rounds + 1, n_updates)


def _leg(
    model: Model, ceilings: Array, sweeps: Array, key: tuple[int, int], start: tuple[int, Pack | None]
) -> tuple[Pack, Array]:
    index, pack = start
    rng = stream(key[0], "walkers", key[1], index)
    walkers = Walkers(model, pack) if pack else Walkers.from_prior(model, ceilings[0], rng)
    totals = np.empty((len(ceilings), n_columns(model) + 1, model.lanes))
    totals[:, UPDATES] = sweeps[:, None] * float(model.n_updates)
    for k, (ceiling, n_sweeps) in enumerate(zip(ceilings.tolist(), sweeps.tolist(), strict=True)):
        walkers.move_to(ceiling, max(n_sweeps // _COUNTED_PER_SETTLING, model.least_settling(ceiling)))
        totals[k, :UPDATES] = walkers.sweep(n_sweeps, measures=True)
    return walkers.pack, totals.transpose(0, 2, 1)


def _planned(model: Model, survey: Survey, tilt: float, atol: float) -> Survey:
    """With the next round, if one is needed."""
    least = max(_LEAST_NANOSECONDS / (model.n_updates * model.nanoseconds_per_update), 2 if model.is_discrete else 16)

    def with_round(ceilings: Array, sweeps: Array, keeps_totals: bool) -> Survey:
        totals = _no_totals(model, ceilings)
        totals[:, :, : len(survey.ceilings)] = survey.totals * keeps_totals
        current = Round(np.ceil(np.maximum(sweeps, least)).astype(np.int64), _no_totals(model, ceilings))
        return Survey(ceilings, totals, survey.n_rounds, survey.n_updates, current)

    so_far = survey.sweeps(model)
    if not survey.n_rounds:
        return with_round(survey.ceilings, so_far, True)
    volumes = Volumes(survey.ceilings, survey.totals, model.is_discrete)
    if volumes.fall_at_foot(tilt) < _TAIL + model.barrier and not (model.is_discrete and survey.ceilings[-1] == 0):
        ceilings = deeper(model, survey.ceilings, volumes.mean_slacks[ALL, -1], -volumes.log_x[ALL, -1])
        return with_round(ceilings, np.pad(so_far, (0, len(ceilings) - len(so_far)), "edge"), True)
    log_z = np.column_stack([volumes.canonical(t).height.log_z for t in np.linspace(0, tilt, _N_TILTS + 1)[1:]])
    noise, trail = scatter(log_z).max() / atol, lag(log_z).max() / atol
    if error_of(log_z).max() <= atol or math.hypot(noise, trail) <= 0.5:  # time does not help the spline's error
        return survey
    growth = 1.3 * max(noise**2 + trail, 1)  # noise falls as the root of the time, and lag as the time
    if (n_updates := growth * survey.totals[..., UPDATES].sum()) > MAX_UPDATES:
        raise HepnestError(
            f"An error of {atol:g} on ln Z would take about {n_updates:.0e} updates, and the limit is "
            f"{MAX_UPDATES:.0e}. Ask for a larger atol, or a smaller lattice."
        )
    growth **= 1 / math.ceil(math.log(growth, _MOST_GROWTH))
    keeps_totals = bool(trail <= noise)
    more = max(growth - 1, 0.5) if keeps_totals else max(growth, 2)  # a round that was too fast would leave its bias
    return with_round(survey.ceilings, so_far.sum() * more * _best_shares(survey, volumes, tilt, model), keeps_totals)


def _best_shares(survey: Survey, volumes: Volumes, tilt: float, model: Model) -> Array:
    """The shares of the time that make ln Z most precise. Whole stretches of the ladder show slow modes and lag."""
    ceilings = survey.ceilings
    edges = np.unique(np.linspace(0, len(ceilings) - 1, _N_STRETCHES + 1).astype(int))
    nodes = np.searchsorted(-volumes.nodes, -ceilings[edges]).clip(max=len(volumes.nodes) - 1)
    mass_below = np.cumsum(volumes.shares(tilt)[:3, ::-1], axis=1).max(axis=0)[::-1]
    effects = np.diff(volumes.log_x[:, nodes]) * mass_below[nodes[:-1]]
    spent = np.add.reduceat(survey.sweeps(model), edges[:-1])
    needs = np.hypot(scatter(effects), lag(effects) / 2) * np.sqrt(spent) / np.diff(edges)
    needs = np.interp(np.arange(len(ceilings)), (edges[:-1] + edges[1:]) / 2, needs)
    return (1 - _EVEN_SHARE) * needs / needs.sum() + _EVEN_SHARE / len(ceilings)
