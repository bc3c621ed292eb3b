"""A trial of an experiment's fits on toys, before many more are fitted.

A fit that misses the best optimum moves its toy across the observed statistic. So some toys are also fitted from
scattered starts, and what would have found their better optima is added to every later fit.
"""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.significance.fitting import Fit
from hepnest.significance.job import Job
from hepnest.significance.optima import fit_scattered
from hepnest.significance.problem import Proposal
from hepnest.significance.profile import Experiment

_BLOCK, _N_SCATTERED, _ROUNDS = 100, 6, 4
_MOST_STARTS, _MOST_CANDIDATES = 8, 12
_NEGLIGIBLE = 0.002  # a bias, in units of rtol


class _Trial(NamedTuple):
    """Deviances and parameters have an axis for the conditional and the free fit."""

    toys: Array
    deviances: Array
    lowest: Array
    optima: Array


def rehearsed(experiment: Experiment, source: Proposal, strength: float, job: Job) -> tuple[Experiment, float]:
    """For tests of this strength on toys like the source's. Also how far the remaining misses could move ln p."""
    if not experiment.bent:
        return experiment, 0.0
    blocks = list(range(math.ceil(0.4 / np.clip(job.rtol, 0.01, 0.1))))
    for turn in range(_ROUNDS):
        work = functools.partial(_trial, experiment, source, strength, job.seed, turn)
        trial = _Trial(*map(np.concatenate, zip(*job.runner.map(work, blocks, "Checking fits"), strict=True)))
        mended = _mended(experiment, trial, strength, job.rtol) if turn < _ROUNDS - 1 else experiment
        if mended is experiment:
            break
        experiment = mended
    return experiment, _shift(trial.deviances, trial.lowest) / len(trial.toys)


def _trial(experiment: Experiment, source: Proposal, strength: float, seed: int, turn: int, index: int) -> _Trial:
    rng = stream(seed, "rehearsal", turn, index)
    toys = source.draw(_BLOCK, rng).astype(float)
    fits = experiment.both(strength, toys)
    deviances = _deviances(fits)
    for fit, fixed in zip(fits, [(0,), ()], strict=True):
        fit.improve(fit_scattered(experiment.model, toys, fit.parameters, fixed, experiment.bent, _N_SCATTERED, rng))
    return _Trial(toys, deviances, _deviances(fits), np.stack([fit.parameters for fit in fits], axis=1))


def _mended(experiment: Experiment, trial: _Trial, strength: float, rtol: float) -> Experiment:
    """Remedies are taken one by one, the best first, for as long as they matter."""
    gains, least = trial.deviances - trial.lowest, _NEGLIGIBLE * rtol * len(trial.toys)
    worst = np.argsort(-gains, axis=None)[: min(_MOST_CANDIDATES, np.count_nonzero(gains > 1e-3))]
    starts = trial.optima.reshape(gains.size, -1)[worst]
    toys, deviances, lowest = (column[(gains > 1e-3).any(axis=1)] for column in trial[:3])
    left = _shift(deviances, lowest)
    while left > least:
        remedies = [replace(experiment, two_sided=experiment.bent)]
        if len(experiment.other_starts) < _MOST_STARTS:
            remedies += [replace(experiment, other_starts=(*experiment.other_starts, start)) for start in starts]
        shifts = [_shift(_deviances(each.both(strength, toys)), lowest) for each in remedies]
        if min(shifts) > left - least:
            break
        experiment, left = remedies[np.argmin(shifts)], min(shifts)
    return experiment


def _deviances(fits: tuple[Fit, Fit]) -> Array:
    return np.column_stack([fit.deviance for fit in fits]).clip(max=1e100)


def _shift(deviances: Array, lowest: Array) -> float:
    """A tail falls like exp(−q/2), and a toy can do no more than leave it."""
    errors = np.diff(np.maximum(deviances - lowest, 0))
    return float(np.minimum(np.abs(errors) / 2, 1).sum())
