"""The median significance that a signal would reach."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.inputs import numbers
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import stream
from hepnest.significance.counts import Counts
from hepnest.significance.job import Job
from hepnest.significance.limits.signals import (
    Signals,
    check_method,
    method_name,
    needs_toys,
    signals_of,
    spread_rows,
)
from hepnest.significance.profile import TIE, Experiment
from hepnest.significance.profile_tail import discovery_p
from hepnest.significance.results import for_json
from hepnest.significance.tail import MOST_SIGMAS
from hepnest.storage.resuming import Checkpoint

_BLOCK, _N_BLOCKS = 250, 16  # toys with a signal, for the median


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ExpectedSignificance:
    """Local and one-sided. In a scan, each value is an array like `masses`."""

    significance: Any
    error: Any
    asymptotic: Any  # √q₀ of the Asimov data
    by_toys: Any
    masses: Array | None
    widths: Array | None
    seed: int
    notes: tuple[str, ...]

    @property
    def method(self) -> str:
        return method_name(self.by_toys)

    def as_dict(self) -> dict[str, Any]:
        return {name: for_json(value) for name, value in vars(self).items()} | {"method": self.method}

    def __float__(self) -> float:
        return float(self.significance)

    def __repr__(self) -> str:
        how = "asymptotic" if self.method == "asymptotic" else f"toys, seed {self.seed}"
        if self.masses is None:
            more = f" ± {self.error:.2f}σ (asymptotic: {self.asymptotic:.2f}σ)" if self.by_toys else ""
            lines = [f"Median expected significance: {self.significance:.2f}σ{more} [{how}]"]
        else:
            columns = np.array([self.masses, self.widths, self.significance, self.error, self.asymptotic]).T
            how += "; asymptotic where the error is 0" if self.method == "mixed" else ""
            lines = [f"Median expected local significance [{how}]"]
            lines += spread_rows(("Mass", "Width", "Sigmas", "Error", "Asymptotic"), columns)
        return "\n  ".join([*lines, *self.notes])


def expected_significance(
    observed: Any = None,
    background: Any = None,
    *,
    strength: Any = None,
    method: str = "auto",
    measurement: str | None = None,
    rtol: float = 0.1,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
    checkpoint: Checkpoint = None,
    **search: Any,
) -> ExpectedSignificance:
    """The median local significance if the signal is there. The arguments are those of `upper_limit`.

    expected_significance("workspace.json")
    expected_significance(background=3.2, signal=8)
    expected_significance(counts, edges=edges, fit="dijet", width=50, strength=300)

    `strength` multiplies the signal of a workspace or a template. In a scan it is the yield: one for all masses,
    one for each, or a function of the mass. Observed counts serve only to fit the background.
    """
    check_method(method)
    job = Job.of(rtol, seed, threads, progress, executor, checkpoint)
    signals = signals_of(observed, background, measurement, search)
    experiment, truths = signals.experiment, _truths(signals, strength)
    expected = experiment.model.means(truths)
    asimov, notes = experiment.possible(expected), set(signals.notes())
    if (expected - asimov).sum(axis=1).max() > 0.01:
        notes.add("Signal events in bins with no background are left out.")
    null = experiment.at(0.0, asimov, signals.starts)
    asymptotic = np.sqrt(null.deviance)
    by_toys = needs_toys(method, experiment.effective_events(null.means, asimov))
    by_toys &= (asymptotic > 1e-3) & (asymptotic < MOST_SIGMAS - 1)
    values, errors = asymptotic.copy(), np.zeros(len(truths))
    work = functools.partial(_by_toys, experiment, asimov, null.parameters, job)
    rows = np.flatnonzero(by_toys)
    for row, found in zip(rows, signals.each(work, rows, job.runner, "Toys"), strict=True):
        values[row], errors[row], caveat = found
        notes |= {f"CAUTION: {caveat}."} if caveat else set()
    return ExpectedSignificance(
        significance=signals.shaped(values),
        error=signals.shaped(errors),
        asymptotic=signals.shaped(asymptotic),
        by_toys=signals.shaped(by_toys),
        masses=signals.masses,
        widths=signals.widths,
        seed=job.seed,
        notes=tuple(sorted(notes)),
    )


def _truths(signals: Signals, strength: Any) -> Array:
    """A workspace's nuisance parameters are fitted with the signal, as in pyhf, and a spectrum's without it."""
    if strength is None and not signals.has_size:
        raise HepnestError(
            "Give the size of the signal: strength, which is its yield, or signal, its events in each bin."
        )
    if callable(strength) and signals.masses is not None:
        strength = [strength(mass) for mass in signals.masses]
    strengths = numbers("strength", 1.0 if strength is None else strength)
    if strengths.shape not in ((), (len(signals.starts),)) or not ((strengths >= 0) & (strengths < 1e15)).all():
        raise HepnestError("strength must be a finite number, not negative, or in a scan one for each mass.")
    experiment = signals.experiment
    data = np.tile(experiment.data, (len(signals.starts), 1))
    truths = experiment.at(strengths if signals.workspace else 0.0, data, signals.starts).parameters
    truths[:, 0] = strengths
    return truths


def _by_toys(
    experiment: Experiment, asimov: Array, starts: Array, job: Job, runner: Runner, row: int
) -> tuple[float, float, str]:
    """The p-value of the median q₀. A median that is no excess counts as 0σ."""
    experiment = replace(experiment, data=asimov[row], start=starts[row])
    q0 = np.sort(np.concatenate(runner.map(functools.partial(_q0, experiment, job.seed), [*range(_N_BLOCKS)], "Toys")))
    middle, spread = len(q0) // 2, round(math.sqrt(len(q0)) / 2)
    if q0[middle] <= TIE:
        return 0.0, 0.0, ""
    p = discovery_p(experiment, q0[middle], replace(job, runner=runner))
    median_error = (math.sqrt(q0[middle + spread]) - math.sqrt(q0[middle - spread])) / 2
    return max(p.significance, 0.0), math.hypot(p.significance_error, median_error), p.caveat


def _q0(experiment: Experiment, seed: int, index: int) -> Array:
    return experiment.q0(Counts(experiment.data, experiment.model.n_counts).draw(_BLOCK, stream(seed, "signal", index)))
