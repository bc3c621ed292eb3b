"""Upper limits on a signal by CLs (Read, J. Phys. G 28, 2693), with the statistic q̃."""

import functools
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, finite_number
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.significance.job import Job
from hepnest.significance.limits.asymptotic import Asymptotics
from hepnest.significance.limits.result import UpperLimit
from hepnest.significance.limits.signals import Signals, check_method, needs_toys, signals_of
from hepnest.significance.limits.toys import Scan, toy_limits
from hepnest.storage.resuming import Checkpoint

_BLOCK = 16  # signals whose asymptotic limits are sought together
_NO_BACKGROUND = 1e-12  # a p-value must refuse a background of 0, but a limit is continuous there


def upper_limit(
    observed: Any,
    background: Any = None,
    *,
    cl: float = 0.95,
    method: str = "auto",
    measurement: str | None = None,
    rtol: float = 0.02,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
    checkpoint: Checkpoint = None,
    **search: Any,
) -> UpperLimit:
    """The observed limit, and the expected one with its bands.

    upper_limit("workspace.json")                            # on the parameter of interest
    upper_limit(3, 1.2, background_error=0.3)                # on the signal events in one count
    upper_limit(counts, background, signal=template)         # on the factor in front of the template
    upper_limit(counts, edges=edges, fit="dijet", width=50)  # on the yield at each mass

    A spectrum takes the arguments of `resonance_search`, but a given background stays fixed unless `fit` says
    otherwise. The method "auto" uses toys where the counts under the signal are low, and the asymptotic formulas
    elsewhere. `rtol` is the error allowed on an observed limit from toys.
    """
    if not 0.5 < finite_number("cl", cl) <= 0.9999:
        raise HepnestError(f"cl must be above 0.5 and at most 0.9999, such as 0.95, not {cl:g}.")
    if not 0.002 <= finite_number("rtol", rtol) < 1:
        raise HepnestError(f"rtol is the relative error of the limit, at least 0.002 and below 1, not {rtol:g}.")
    check_method(method)
    job = Job.of(rtol, seed, threads, progress, executor, checkpoint)
    if observed is None:
        raise HepnestError("A limit needs a workspace or observed counts.")
    if isinstance(background, Real) and background is not False and background == 0:
        background = _NO_BACKGROUND
    signals = signals_of(observed, background, measurement, search)
    blocks = np.split(signals.starts, range(_BLOCK, len(signals.starts), _BLOCK))
    found = job.runner.map(functools.partial(_asymptotic, signals, cl), blocks, "Limits")
    asymptotic, effective_events, starts = map(np.concatenate, zip(*found, strict=True))
    is_sensitive = np.isfinite(asymptotic[:, 3])
    if not is_sensitive.any():
        raise HepnestError("No signal strength can be excluded: the background or its uncertainties can mimic any.")

    by_toys = needs_toys(method, effective_events) & is_sensitive
    work = functools.partial(_by_toys, replace(signals, starts=starts), asymptotic, cl, job)
    scans = signals.each(work, np.flatnonzero(by_toys), job.runner, "Toys")
    limits, errors = asymptotic.copy(), np.zeros_like(asymptotic)
    for row, scan in zip(np.flatnonzero(by_toys), scans, strict=True):
        limits[row], errors[row] = scan.limits, scan.errors
    curves = None
    if len(starts) == 1:
        curves = (scans[0].strengths, scans[0].log_cls) if scans else _asymptotic_curves(signals, limits[0])
    notes = signals.notes()
    if method == "asymptotic" and needs_toys("auto", effective_events).any():
        notes += ("CAUTION: counts are low, where asymptotic limits exclude too much. The default method uses toys.",)
    return UpperLimit(
        observed=signals.shaped(limits[:, 0]),
        error=signals.shaped(errors[:, 0]),
        bands=signals.shaped(limits[:, 1:]),
        band_errors=signals.shaped(errors[:, 1:]),
        asymptotic=signals.shaped(asymptotic[:, 0]),
        asymptotic_bands=signals.shaped(asymptotic[:, 1:]),
        by_toys=signals.shaped(by_toys),
        cl=float(cl),
        quantity=signals.quantity,
        masses=signals.masses,
        widths=signals.widths,
        label=signals.label,
        n_toys=sum(scan.n_toys for scan in scans),
        seed=job.seed,
        notes=notes,
        curves=curves,
    )


def _asymptotic(signals: Signals, cl: float, starts: Array) -> tuple[Array, Array, Array]:
    """The limits, the effective events under a signal at the median limit, and the background-only parameters."""
    formulas = Asymptotics(signals.experiment, starts)
    limits = formulas.limits(cl)
    rows, events = np.flatnonzero(np.isfinite(limits[:, 3])), np.full(len(starts), np.inf)
    alternative = formulas.on_asimov(limits[rows, 3], rows).means
    events[rows] = signals.experiment.effective_events(formulas.null.means[rows], alternative)
    return limits, events, formulas.null.parameters


def _by_toys(signals: Signals, guesses: Array, cl: float, job: Job, runner: Runner, row: int) -> Scan:
    """All signals share their random numbers, which keeps the curves smooth."""
    experiment = replace(signals.experiment, start=signals.starts[row])
    return toy_limits(experiment, guesses[row], cl, replace(job, runner=runner))


def _asymptotic_curves(signals: Signals, limits: Array) -> tuple[Array, Array]:
    strengths = np.linspace(0.02, 1.25, 30) * limits[np.isfinite(limits)].max()
    points, columns = np.indices((len(strengths), 6)).reshape(2, -1)
    log_cls = Asymptotics(signals.experiment, signals.starts).log_cls(strengths[points], 0 * points, columns)
    return strengths, log_cls.reshape(-1, 6)
