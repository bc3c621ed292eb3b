"""The importance stage: independent draws from a mixture that dead points have shaped, and that others audit."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hepnest.evidence.findings import MOST_DRAWS_KEPT, Discoveries, Sharpened
from hepnest.evidence.ledger import Ledger
from hepnest.evidence.peaks import unexplained_modes
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.sampling.estimate import check_reachable
from hepnest.sampling.likelihood import Likelihood
from hepnest.sampling.mixture import Mixture
from hepnest.sampling.moments import Moments
from hepnest.sampling.weighted import Weighted, mass_beyond, normalised

DEFAULT_ATOL = 2e-3
_FEWEST_EFFECTIVE, _WANTED_EFFECTIVE = 300, 10_000  # draws
_LEAST_BUDGET = 100_000
_ATTEMPTS, _MOST_ROUNDS = 2, 8
_FIRST_ROUND, _GROWTH, _LARGEST_BLOCK = 2000, 1.6, 16_384
_NEW_MODE_SHARE = 0.1  # in the fit, until draws tell its weight
_FIT_COST = 1e5  # as many evaluations of the mixture
_POOL = 30_000
_LEAST_GAIN, _POOR_SPREAD = 0.9, 4.0  # a spread that is poorer is too noisy to show a gain


@dataclass(frozen=True)
class _Lesson:
    mixture: Mixture
    pool: Weighted  # all that is known of the posterior, but for the audit
    audit: Weighted
    log_z: float
    spread: float = 0.0  # the variance of the weights over their squared mean
    n_rounds: int = 0
    is_done: bool = False


@dataclass(frozen=True)
class _Tally:
    moments: Moments  # of weights over the lesson's Z
    draws: Weighted | None = None
    n_rounds: int = 0
    is_done: bool = False


@dataclass(frozen=True)
class Sharpener:
    """Without `atol`, the default is pursued for about as many calls as the exploration took."""

    likelihood: Likelihood
    found: Discoveries
    atol: float | None
    ledger: Ledger
    runner: Runner

    def sharpen(self, name: str, hints: Sequence[Weighted] = ()) -> Sharpened | None:
        """None if the draws are too uneven to be trusted. `hints` are earlier samples of the posterior."""
        results: list[Sharpened] = []
        for attempt in range(_ATTEMPTS):
            first = functools.partial(self._first_lesson, [*hints, *(result.draws for result in results)])
            with self.runner.progress("Learning", _MOST_ROUNDS) as show:
                teach = functools.partial(self._next_lesson, show)
                lesson = self.ledger.repeat(f"{name} lesson {attempt}", _Lesson, first, teach)
            with self.runner.progress("Sharpening", 1.0) as show:
                draw = functools.partial(self._next_tally, lesson, show)
                tally = self.ledger.repeat(f"{name} tally {attempt}", _Tally, lambda _: _Tally(Moments()), draw)
            if tally.draws is None or tally.moments.n_eff < _FEWEST_EFFECTIVE:
                break
            log_z, noise = lesson.log_z + math.log(tally.moments.mean), tally.moments.error / tally.moments.mean
            missed = _missed(lesson, lesson.log_z + math.log(tally.moments.largest))
            missed = -math.log1p(-min(missed, 1 - 1e-9))
            # Heavy tails always leave a little out. More than the noise is a fault, and widens the error.
            results.append(Sharpened(log_z + min(missed, noise), noise, missed, tally.draws))
            if results[-1].is_whole:
                return results[-1]
        return min(results, key=lambda result: result.error, default=None)

    @property
    def _budget(self) -> float:
        return math.inf if self.atol else max(self.found.record.n_calls, _LEAST_BUDGET)

    def _draws_needed(self, spread: float) -> float:
        needed = max(spread / (self.atol or DEFAULT_ATOL) ** 2, _WANTED_EFFECTIVE * (1 + spread))
        return min(needed, max(self._budget, min(3 * _FEWEST_EFFECTIVE * (1 + spread), 3 * self._budget)))

    def _first_lesson(self, hints: Sequence[Weighted], rng: np.random.Generator) -> _Lesson:
        dead, log_z, prior = self.found.record.posterior, self.found.record.evidence[0], self.likelihood.prior
        is_guide = rng.random(len(dead.weights)) < 2 / 3
        is_guide[np.argsort(dead.weights)[-2:]] = False, True
        pool, audit = _pooled([dead.at(is_guide), *hints]), dead.at(~is_guide)
        blank = Mixture(prior.n_dim, prior.periodic)
        mixture = blank.fit(pool.states, pool.weights)
        if modes := unexplained_modes(self.likelihood, dead, self.found.summits, mixture, log_z, rng):
            samples, log_shares = zip(*modes, strict=True)
            shares, log_gain = normalised(np.array([0.0, *log_shares]))
            pool = Weighted.pooled([pool, *samples], np.maximum(shares, _NEW_MODE_SHARE).tolist())
            audit = Weighted.pooled([audit, *samples], shares.tolist())
            mixture, log_z = blank.fit(pool.states, pool.weights), log_z + log_gain
        return _Lesson(mixture, pool, audit, log_z)

    def _next_lesson(self, show: Callable[[float], Any], lesson: _Lesson, rng: np.random.Generator) -> _Lesson:
        show(lesson.n_rounds)
        mixture, n = lesson.mixture, int(_FIRST_ROUND * _GROWTH**lesson.n_rounds * (1 + min(lesson.spread, 3)))
        cube, log_l, log_weights = self._draw(mixture, n, rng)
        weights, log_total = normalised(log_weights)
        if log_total == -np.inf:
            return replace(lesson, is_done=True)
        spread = Moments.of(weights, n).relative_variance
        needed, cost = self._draws_needed(spread), self.likelihood.cost + mixture.cost
        pays = needed * cost > 4 * n * cost + 2 * _FIT_COST * mixture.cost and not _has_stalled(lesson, spread)
        is_unsound = _missed(lesson, log_weights.max()) > math.sqrt(spread / needed) and 3 * n < self._budget
        lesson = replace(lesson, log_z=log_total - math.log(n), spread=spread, n_rounds=lesson.n_rounds + 1)
        if lesson.n_rounds > _MOST_ROUNDS or not (pays or is_unsound):
            return replace(lesson, is_done=True)
        pool = _pooled([lesson.pool, Weighted(cube, log_l, weights)])
        # The posterior's own weights leave the mixture too thin where L/q is large, which is what the error feels.
        emphasis = np.exp(np.clip(pool.log_l - mixture.log_density(pool.states) - lesson.log_z, -3, 3) / 2)
        return replace(lesson, mixture=mixture.fit(pool.states, pool.weights * emphasis), pool=pool)

    def _next_tally(
        self, lesson: _Lesson, show: Callable[[float], Any], tally: _Tally, rng: np.random.Generator
    ) -> _Tally:
        n = int(np.clip(self._draws_needed(min(lesson.spread, 1e9)) / 12, _FIRST_ROUND, _LARGEST_BLOCK))
        cube, log_l, log_weights = self._draw(lesson.mixture, n, rng)
        weights = np.exp(np.minimum(log_weights - lesson.log_z, 300))
        moments, draws = tally.moments + Moments.of(weights, n), tally.draws
        if not moments.mean:
            return replace(tally, is_done=True)
        if weights.any():
            new = Weighted(cube, log_l, weights).at(np.flatnonzero(weights))
            draws = Weighted.pooled([draws, new], [tally.moments.total_size, weights.sum()]) if draws else new
            draws = draws.thinned(MOST_DRAWS_KEPT) if len(draws.weights) > 1.5 * MOST_DRAWS_KEPT else draws
        needed = self._draws_needed(moments.relative_variance)
        check_reachable(needed)
        show(moments.n / needed)
        return _Tally(moments, draws, tally.n_rounds + 1, moments.n >= needed)

    def _draw(self, mixture: Mixture, n: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """Points, log L and log weights. Those of the n that fall outside the cube are left out."""
        cube = mixture.sample(n, rng)
        log_l = self.likelihood(cube)
        return cube, log_l, log_l - mixture.log_density(cube)


def _pooled(samples: Sequence[Weighted]) -> Weighted:
    return Weighted.pooled(samples, [sample.n_eff for sample in samples]).thinned(_POOL)


def _has_stalled(lesson: _Lesson, spread: float) -> bool:
    """The last fit gained nothing, as on heavy tails in many dimensions. A spread that leaps has just met a peak."""
    return lesson.n_rounds > 1 and _LEAST_GAIN * lesson.spread < spread < min(2 * lesson.spread, _POOR_SPREAD)


def _missed(lesson: _Lesson, largest_log_weight: float) -> float:
    log_weights = lesson.audit.log_l - lesson.mixture.log_density(lesson.audit.states)
    return mass_beyond(np.exp(np.minimum(log_weights - largest_log_weight, 300)), lesson.audit.weights, 1.0)
