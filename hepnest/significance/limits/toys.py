"""CLs from pseudo-experiments, with the nuisance parameters fitted to the data at each strength.

One set of toys serves every strength and both hypotheses. It is drawn from a mixture that covers the tails that matter,
and weighted. A toy that is drawn twice counts once, over its chance of being drawn at all (Horvitz and Thompson),
which makes small counting experiments exact.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq
from scipy.special import gammaln, ndtr

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import stream
from hepnest.significance.counts import Counts
from hepnest.significance.limits.asymptotic import SIGMAS
from hepnest.significance.profile import TIE, Experiment

_DRAWS = 50  # from each part of the mixture, in a block
_FEWEST_BLOCKS, _MOST_BLOCKS = 7, 700


class Scan(NamedTuple):
    strengths: Array
    log_cls: Array  # (strengths, 6)
    limits: Array
    error: float  # of the observed limit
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


def toy_limits(experiment: Experiment, guesses: Array, cl: float, rtol: float, seed: int, runner: Runner) -> Scan:
    """`guesses` are the asymptotic limits, and the experiment starts from its background-only fit."""
    known = guesses[np.isfinite(guesses)]
    low, high = 0.7 * known.min(), 1.5 * known.max()
    for _ in range(4):
        while np.isinf(experiment.at(1.05 * high, experiment.data[None]).deviance[0]):  # a bin would be negative
            high /= 1.05
        scan = _scan(_plan(experiment, np.minimum(guesses, high), low, high), cl, rtol, seed, runner)
        too_high, too_low = (scan.limits == 0).any(), np.isinf(scan.limits[np.isfinite(guesses)]).any()
        if not (too_high or too_low):
            break
        low, high = low / (4 if too_high else 1), high * (4 if too_low else 1)
    if too_high or too_low or np.isnan(scan.log_cls).any():
        raise HepnestError(
            "Toys cannot find this limit: the data are too far from the model, or the signal makes a bin negative. "
            'Try method="asymptotic".'
        )
    return scan


def _plan(experiment: Experiment, guesses: Array, low: float, high: float) -> _Plan:
    def spaced(ratio: float) -> Array:
        return np.geomspace(low, high, int(np.log(high / low) / np.log(ratio)) + 2)

    def means(strengths: Array) -> Array:
        return experiment.at(strengths, np.tile(experiment.data, (len(strengths), 1))).means

    close = guesses[0] + guesses[3] * np.linspace(-0.5, 0.5, 11)
    strengths = np.union1d(spaced(1.06), close[(close > low) & (close < high)])
    null, (at_observed, at_median) = experiment.null().means[0], means(guesses[[0, 3]])
    n_counts = experiment.model.n_counts
    tilted = _tilted(null, at_observed, n_counts, experiment.data), _tilted(null, at_median, n_counts, None)
    mixture = np.array([null, null, *tilted, at_observed, at_median])
    return _Plan(experiment, spaced(1.5), strengths, mixture, means(strengths))


def _tilted(null: Array, alternative: Array, n: int, data: Array | None) -> Array:
    """Means whose likelihood ratio is typically that of the data, or else that of a deficit of 2σ."""
    weights = np.append(np.log((alternative[:n] + 1e-3) / (null[:n] + 1e-3)), (alternative - null)[n:])
    spread = np.sqrt(null[:n] @ weights[:n] ** 2 + weights[n:] @ weights[n:])
    target = null @ weights - 2 * spread if data is None else data @ weights

    def means(tilt: float) -> Array:
        return np.append(null[:n] * np.exp(tilt * weights[:n]), null[n:] + tilt * weights[n:])

    reach = 6 / max(np.abs(weights[:n]).max(), 1e-9)
    target = np.clip(target, means(-reach) @ weights, means(reach) @ weights)
    return means(brentq(lambda tilt: means(tilt) @ weights - target, -reach, reach))


def _scan(plan: _Plan, cl: float, rtol: float, seed: int, runner: Runner) -> Scan:
    observed, blocks = _q(plan, plan.experiment.data[None])[0], []  # type: ignore[var-annotated]
    wanted = int(np.clip(0.003 / rtol**2, _FEWEST_BLOCKS, _MOST_BLOCKS))  # for the bands, whose errors are not known
    while True:
        blocks += runner.map(functools.partial(_block, plan, seed), list(range(len(blocks), wanted)), "Toys")
        scan = _summary(plan, _Toys(*map(np.concatenate, zip(*blocks, strict=True))), len(blocks), observed, cl)
        if not scan.error > rtol * scan.limits[0] or wanted == _MOST_BLOCKS:
            return scan
        wanted = min(int(1.2 * wanted * (scan.error / (rtol * scan.limits[0])) ** 2), 4 * wanted, _MOST_BLOCKS)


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


def _summary(plan: _Plan, toys: _Toys, n_blocks: int, observed: Array, cl: float) -> Scan:
    _, first = np.unique(toys.keys, return_index=True)
    toys = _Toys(*(column[first] for column in toys))
    null, alternatives, missed = _weights(plan, toys, n_blocks * _DRAWS)
    log_cls, variances = np.empty((len(plan.strengths), 6)), np.empty(len(plan.strengths))
    with np.errstate(divide="ignore", invalid="ignore"):
        for k, q in enumerate(toys.q.T):
            order = np.argsort(-q)
            q, weights = q[order], np.array([null[order], alternatives[order, k]])
            tails = np.cumsum(np.insert(weights, 0, 0, axis=1), axis=1)
            cuts = np.append(observed[k], q[np.searchsorted(tails[0, 1:], ndtr(SIGMAS) * tails[0, -1])])
            sizes = np.searchsorted(-q, TIE - cuts, "right")
            log_cls[k] = np.log(np.clip(tails[1, sizes] / tails[0, sizes], 1e-300, 1))  # weights' noise can pass 1
            shares = weights[:, : sizes[0]] / tails[:, sizes[:1]]
            variances[k] = (shares[1] - shares[0]) ** 2 @ missed[order[: sizes[0]]]
    limits = np.array([_crossing(plan.strengths, column, np.log1p(-cl)) for column in log_cls.T])
    error = 0.0
    if 0 < limits[0] < np.inf:
        around = np.clip(limits[0] + min(limits[0], limits[3]) * np.array([-0.15, 0.15]), *plan.strengths[[0, -1]])
        slope = np.diff(np.interp(around, plan.strengths, log_cls[:, 0])) / np.diff(around)
        error = np.sqrt(np.interp(limits[0], plan.strengths, variances)) / abs(slope[0])
    return Scan(plan.strengths, log_cls, limits, error, n_blocks * _DRAWS * len(plan.mixture))


def _crossing(strengths: Array, log_cls: Array, level: float) -> float:
    """The end of the last strengths that are allowed: 0 or infinite if that is outside the scan."""
    allowed = np.flatnonzero(log_cls > level)
    if len(allowed) == 0 or allowed[-1] == len(strengths) - 1:
        return np.inf if len(allowed) else 0.0
    pair = allowed[-1] + np.array([1, 0])
    return float(np.interp(level, log_cls[pair], strengths[pair]))
