"""CLs from pseudo-experiments, with the nuisance parameters fitted to the data at each strength.

One set of toys serves every strength and both hypotheses. It is drawn from a mixture that covers the tails that matter,
and weighted. A toy that is drawn twice counts once, over its chance of being drawn at all (Horvitz and Thompson),
which makes small counting experiments exact.
"""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq
from scipy.special import gammaln, ndtr

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.significance.counts import Counts
from hepnest.significance.fitting import Fit
from hepnest.significance.job import Job
from hepnest.significance.limits.asymptotic import SIGMAS
from hepnest.significance.profile import TIE, Experiment
from hepnest.significance.rehearsal import rehearsed

_DRAWS = 50  # from each part of the mixture, in a block
_FEWEST_BLOCKS, _MOST_BLOCKS = 7, 600
_REPLICAS = 40
_SHARP, _FINE_STEP = 0.005, 0.0025  # limits with a smaller relative error are sought again, in such steps
_STEEPNESS = 5  # CLs changes by about this many times the relative change of the limit


class Scan(NamedTuple):
    strengths: Array
    log_cls: Array  # (strengths, 6)
    limits: Array
    errors: Array
    n_toys: int


class _Plan(NamedTuple):
    experiment: Experiment
    nodes: Array  # the strengths at which toys are fitted
    strengths: Array  # and those to which their deviances are interpolated
    mixture: Array  # means, with the background's first
    alternatives: Array  # means at each strength


class _Toys(NamedTuple):
    keys: Array
    q: Array  # (n, strengths)
    log_mixture: Array
    log_alternatives: Array


def toy_limits(experiment: Experiment, guesses: Array, cl: float, job: Job) -> Scan:
    """`guesses` are the asymptotic limits, and the experiment starts from its background-only fit."""
    experiment = _rehearsed(experiment, guesses[3], job)
    known = guesses[np.isfinite(guesses)]
    low, high = 0.7 * known.min(), 1.5 * known.max()
    for _ in range(4):
        while np.isinf(experiment.at(1.05 * high, experiment.data[None]).deviance[0]):  # a bin would be negative
            high /= 1.05
        scan = _scan(plan := _plan(experiment, np.minimum(guesses, high), low, high), cl, job)
        too_high, too_low = (scan.limits == 0).any(), np.isinf(scan.limits[np.isfinite(guesses)]).any()
        if not (too_high or too_low):
            break
        low, high = low / (4 if too_high else 1), high * (4 if too_low else 1)
    if too_high or too_low or np.isnan(scan.log_cls).any():
        raise HepnestError(
            "Toys cannot find this limit: the data are too far from the model, or the signal makes a bin negative. "
            'Try method="asymptotic".'
        )
    is_sharp = scan.errors < _SHARP * scan.limits
    if experiment.model.n_counts == len(experiment.data) and is_sharp.any():
        plan, n_blocks = _refined(plan, scan.limits[is_sharp]), scan.n_toys // (_DRAWS * len(plan.mixture))
        return _summary(plan, _blocks(plan, range(n_blocks), job), cl, n_replicas=2)._replace(errors=scan.errors)
    return scan


def _rehearsed(experiment: Experiment, strength: float, job: Job) -> Experiment:
    """The tails that set a limit are those of a signal's toys that look like the background."""
    return rehearsed(experiment, experiment.background, strength, replace(job, rtol=_STEEPNESS * job.rtol))[0]


def _plan(experiment: Experiment, guesses: Array, low: float, high: float) -> _Plan:
    def spaced(ratio: float) -> Array:
        return np.geomspace(low, high, int(np.log(high / low) / np.log(ratio)) + 2)

    close = guesses[0] + guesses[3] * np.linspace(-0.5, 0.5, 11)
    strengths = np.union1d(spaced(1.06), close[(close > low) & (close < high)])
    null, (parameters, (at_observed, at_median), _) = experiment.background.means, _fitted(experiment, guesses[[0, 3]])
    # An excess in the data sets the two hypotheses' backgrounds apart, and each then needs toys with a deficit.
    bare = experiment.model.means(np.append(0, parameters[1, 1:])[None])[0]
    n, signal = experiment.model.n_counts, at_median - bare
    bare[:n] = bare[:n].clip(0)
    deficits = [_tilted(each, each + signal, n, None) for each in (null, bare)]
    mixture = np.array([null, bare, *deficits, _tilted(null, at_observed, n, experiment.data), at_observed, at_median])
    return _Plan(experiment, spaced(1.5), strengths, mixture, _fitted(experiment, strengths).means)


def _refined(plan: _Plan, limits: Array) -> _Plan:
    """With few events CLs is a saw, and a limit may lie on a tooth between two strengths."""
    fine = np.exp(_FINE_STEP * np.unique(np.round(np.log(limits[:, None]) / _FINE_STEP) + np.arange(-25, 41)))
    strengths = np.union1d(plan.strengths, fine.clip(*plan.strengths[[0, -1]]))
    return plan._replace(strengths=strengths, alternatives=_fitted(plan.experiment, strengths).means)


def _fitted(experiment: Experiment, strengths: Array) -> Fit:
    return experiment.at(strengths, np.tile(experiment.data, (len(strengths), 1)))


def _tilted(null: Array, alternative: Array, n: int, data: Array | None) -> Array:
    """Means whose likelihood ratio is typically that of the data, or else that of a deficit of 2σ."""
    weights = np.append(np.log((alternative[:n].clip(0) + 1e-3) / (null[:n] + 1e-3)), (alternative - null)[n:])
    spread = np.sqrt(null[:n] @ weights[:n] ** 2 + weights[n:] @ weights[n:])
    target = null @ weights - 2 * spread if data is None else data @ weights

    def means(tilt: float) -> Array:
        return np.append(null[:n] * np.exp(tilt * weights[:n]), null[n:] + tilt * weights[n:])

    reach = 6 / max(np.abs(weights[:n]).max(), 1e-9)
    target = np.clip(target, means(-reach) @ weights, means(reach) @ weights)
    return means(brentq(lambda tilt: means(tilt) @ weights - target, -reach, reach))


def _scan(plan: _Plan, cl: float, job: Job) -> Scan:
    blocks: list[_Toys] = []
    wanted = first = int(np.clip(0.003 / job.rtol**2, _FEWEST_BLOCKS, _MOST_BLOCKS))
    while True:
        blocks += _blocks(plan, range(len(blocks), wanted), job)
        scan = _summary(plan, blocks, cl, _REPLICAS)
        ratios = scan.errors / np.where(scan.limits > 0, job.rtol * scan.limits, np.inf)
        # A band that lies on a step between two counts may never settle.
        ratio = max(ratios[0], ratios[1:].max() / 2 if wanted < 10 * first else 0)
        if not ratio > 1 or wanted == _MOST_BLOCKS:
            return scan
        wanted = min(math.ceil(1.2 * wanted * ratio**2), 4 * wanted, _MOST_BLOCKS)


def _blocks(plan: _Plan, indices: range, job: Job) -> list[_Toys]:
    return job.runner.map(functools.partial(_block, plan, job.seed), list(indices), "Toys")


def _block(plan: _Plan, seed: int, index: int) -> _Toys:
    n, rng = plan.experiment.model.n_counts, stream(seed, "limit", index)
    toys = np.concatenate([Counts(means, n).draw(_DRAWS, rng) for means in plan.mixture]).astype(float)
    keys = np.arange(len(toys)) + index * len(toys)
    if n == toys.shape[1]:
        keys, first = np.unique(toys.astype(int) @ stream(0, "keys").integers(2**63, size=n), return_index=True)
        toys = toys[first]
    return _Toys(keys, _q(plan, toys), _log_chances(toys, plan.mixture, n), _log_chances(toys, plan.alternatives, n))


def _q(plan: _Plan, data: Array) -> Array:
    best = plan.experiment.best(data, plan.experiment.start)
    rises, start = [], plan.experiment.start
    for strength in plan.nodes:
        start, _, deviance = plan.experiment.at(strength, data, start)
        rises.append(deviance - best.deviance)
    q = CubicSpline(plan.nodes, np.minimum(rises, 1e6))(plan.strengths).T
    return np.where(best.parameters[:, :1] < plan.strengths, np.maximum(q, 0), 0.0)


def _log_chances(toys: Array, means: Array, n: int) -> Array:
    counts, rest = toys[:, :n], toys[:, n:]
    own = gammaln(counts + 1).sum(axis=1) + (rest**2).sum(axis=1) / 2
    theirs = means[:, :n].sum(axis=1) + (means[:, n:] ** 2).sum(axis=1) / 2
    return counts @ np.log(np.maximum(means[:, :n], 1e-300)).T + rest @ means[:, n:].T - own[:, None] - theirs


def _weights(plan: _Plan, toys: _Toys, n_each: int) -> tuple[Array, Array, Array]:
    """Each toy's weight under the background and under each strength, and its chance of not being drawn."""
    log_drawn = np.log(n_each) + np.logaddexp.reduce(toys.log_mixture, axis=1)
    missed = np.ones(len(log_drawn))
    if plan.experiment.model.n_counts == len(plan.experiment.data):
        likely = log_drawn > -20
        log_missed = n_each * np.log1p(-np.minimum(np.exp(toys.log_mixture[likely]), 1 - 1e-12)).sum(axis=1)
        log_drawn[likely], missed[likely] = np.log(-np.expm1(log_missed)), np.exp(log_missed)
    return np.exp(toys.log_mixture[:, 0] - log_drawn), np.exp(toys.log_alternatives - log_drawn[:, None]), missed


def _summary(plan: _Plan, blocks: list[_Toys], cl: float, n_replicas: int) -> Scan:
    """The errors are the scatter over replicas, in which each toy's weight is moved up or down by its own error."""
    toys, n_blocks = _Toys(*map(np.concatenate, zip(*blocks, strict=True))), len(blocks)
    observed, (_, first) = _q(plan, plan.experiment.data[None])[0], np.unique(toys.keys, return_index=True)
    toys = _Toys(*(column[first] for column in toys))
    null, alternatives, missed = _weights(plan, toys, n_blocks * _DRAWS)
    factors = 1 + np.sqrt(missed)[:, None] * stream(0, "replicas").choice([-1, 1], (len(null), 1 + n_replicas))
    factors[:, 0] = 1
    log_cls = np.empty((1 + n_replicas, 6, len(plan.strengths)))
    for k, q in enumerate(toys.q.T):
        order = np.argsort(-q)
        log_cls[..., k] = _log_cls(q[order], observed[k], null[order], alternatives[order, k], factors[order])
    limits = _crossings(plan.strengths, log_cls, np.log1p(-cl))
    errors = limits[1:].clip(*plan.strengths[[0, -1]]).std(axis=0, ddof=1)
    return Scan(plan.strengths, log_cls[0].T, limits[0], errors, n_blocks * _DRAWS * len(plan.mixture))


def _log_cls(q: Array, observed: float, null: Array, alternative: Array, factors: Array) -> Array:
    """(replicas, 6), from the toys in the order of falling q."""
    tails = np.zeros((2, factors.shape[1], len(q) + 1))
    for tail, weights in zip(tails, (null, alternative), strict=True):
        np.cumsum(factors.T * weights, axis=1, out=tail[:, 1:])
    quantiles = q[[np.searchsorted(tail[1:], ndtr(SIGMAS) * tail[-1]) for tail in tails[0]]]
    sizes = np.searchsorted(-q, TIE - np.insert(quantiles, 0, observed, axis=1), "right")
    without, with_signal = np.take_along_axis(tails, sizes[None], axis=2)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(np.clip(with_signal / without, 1e-300, 1))  # the weights' noise can pass 1


def _crossings(strengths: Array, log_cls: Array, level: float) -> Array:
    """The end of the last strengths that are allowed: 0 or infinite if that is outside the scan."""
    is_allowed = log_cls > level
    last = len(strengths) - 1 - is_allowed[..., ::-1].argmax(axis=-1)
    pair = last.clip(max=len(strengths) - 2)[..., None] + np.array([0, 1])
    above, below = np.moveaxis(np.take_along_axis(log_cls, pair, axis=-1) - level, -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        found = np.interp(last + above / (above - below), np.arange(len(strengths)), strengths)
    return np.select([is_allowed[..., -1], is_allowed.any(axis=-1)], [np.inf, found], 0.0)
