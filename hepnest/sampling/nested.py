"""The one nested loop: delete the worst points, copy survivors, and move the copies above the threshold.

An application brings states (any array, a row each), a move and a stopping rule.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from hepnest.errors import EmptyRegionError
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import check_cancelled
from hepnest.sampling.record import Record

MAX_PRIOR_DRAWS = 2_000_000
_FEW = 32  # points, which show that ten times more draws are worth making
_MAX_BATCH = 16_384


class Points(NamedTuple):
    states: Array
    log_l: Array


class Move(Protocol):
    def __call__(
        self, starts: Points, thresholds: Array, pool: Array, origins: Array, rng: np.random.Generator
    ) -> tuple[Points, int]:
        """Move each start, leaving the prior above its threshold invariant. Also returns the calls made.

        The states in `pool` may shape a move, except for the row in `origins`, which is the start itself.
        """


class Progress(NamedTuple):
    """A run between two rounds. The live points are in rising order."""

    live_log_l: Array
    live_births: Array
    live_states: Array
    dead: tuple[tuple[Array, Array, Array], ...] = ()  # the same three, for each round
    log_volume: float = 0.0  # of the live points
    log_z: float = -np.inf  # of the dead points
    n_vetoed: int = 0
    n_calls: int = 0

    @classmethod
    def born(cls, points: Points, level: float, n_vetoed: int, n_calls: int) -> Progress:
        order, n = _rising(points.log_l), len(points.log_l)
        live = points.log_l[order], np.full(n, level), points.states.take(order, axis=0)
        return cls(*live, (), np.log(n / (n + n_vetoed)), -np.inf, n_vetoed, n_calls)

    @classmethod
    def resumed(cls, record: Record) -> Progress:
        """A run as it was when it stopped."""
        assert record.states is not None
        n = np.searchsorted(record.log_l, record.log_l_birth.max(), "right")
        dead, live = (
            (record.log_l[rows], record.log_l_birth[rows], record.states[rows]) for rows in (slice(n), slice(n, None))
        )
        log_volume = record.log_volumes[n] + np.log(record.n_live[n])
        log_z = np.logaddexp.reduce((record.log_l + record.log_volumes)[:n])
        return cls(*live, (dead,), log_volume, log_z, record.n_vetoed, record.n_calls)

    @property
    def log_remainder(self) -> float:
        """The most that the live points could add, relative to the evidence so far."""
        return float(self.live_log_l[-1] + self.log_volume - self.log_z)

    def record(self, keep_states: bool = True) -> Record:
        """As if the run ended here."""
        live = self.live_log_l, self.live_births, self.live_states
        log_l, births, states = map(np.concatenate, zip(*self.dead, live, strict=True))
        return Record(log_l, births, states if keep_states else None, self.n_vetoed, self.n_calls)


Draw = Callable[[int, np.random.Generator], Points]
Stop = Callable[[Progress], bool]


def converged(tolerance: float) -> Stop:
    return lambda progress: progress.log_remainder < np.log(tolerance)


def reached(level: float) -> Stop:
    """Stop once half of the live points are at or above a level. See `Record.log_volume_above`."""
    return lambda progress: progress.live_log_l[len(progress.live_log_l) // 2] >= level


def nested_run(
    draw: Draw,
    move: Move,
    stop: Stop,
    rng: np.random.Generator,
    n_live: int,
    n_first: int = 0,
    keep_states: bool = True,
) -> Record:
    """From the prior until `stop`. A large `n_first` starts from the best of many draws."""
    return compress(from_prior(draw, rng, n_live, n_first), move, stop, rng, n_live, keep_states)


def compress(
    run: Progress,
    move: Move,
    stop: Stop,
    rng: np.random.Generator,
    n_live: int | Callable[[Progress], int],
    keep_states: bool = True,
) -> Record:
    """Go on until `stop`, or until all live points tie. The number of live points may follow the progress."""
    while not stop(run):
        check_cancelled()
        log_l, births, states = run.live_log_l, run.live_births, run.live_states
        n_wanted = n_live(run) if callable(n_live) else n_live
        n_dying = _n_dying(log_l, n_wanted)
        if not (n_survivors := len(log_l) - n_dying):
            break
        parents = n_dying + np.resize(rng.permutation(n_survivors), max(n_wanted - n_survivors, 0))
        thresholds = np.full(len(parents), log_l[n_dying - 1])
        n_outside = max(len(log_l) - n_wanted, 0) if n_survivors < n_wanted else 0
        born, n_calls = Points(states[parents], log_l[parents]), 0
        if len(parents):
            born, n_calls = move(born, thresholds, states[n_outside:], parents - n_outside, rng)
        live = [
            np.concatenate([old[n_dying:], new])
            for old, new in ((log_l, born.log_l), (births, thresholds), (states, born.states))
        ]
        order = np.argsort(live[0], kind="stable")
        run = Progress(
            live[0][order],
            live[1][order],
            live[2][order],
            (*run.dead, (log_l[:n_dying], births[:n_dying], states[: n_dying if keep_states else 0].copy())),
            run.log_volume + np.log1p(-n_dying / len(log_l)),
            np.logaddexp(run.log_z, np.logaddexp.reduce(log_l[:n_dying]) + run.log_volume - np.log(len(log_l))),
            run.n_vetoed,
            run.n_calls + n_calls,
        )
    return run.record(keep_states)


def _rising(log_l: Array) -> Array:
    """The stable order. Without ties it is the only one, and a sort that is several times faster finds it."""
    order = np.argsort(log_l)
    ranked = log_l[order]
    return order if np.all(ranked[1:] > ranked[:-1]) else np.argsort(log_l, kind="stable")


def _n_dying(log_l: Array, n_live: int) -> int:
    """All but the best n_live/2. Ties go together, and a plateau at the top waits until it is alone."""
    threshold = log_l[-1 - min(n_live, len(log_l)) // 2]
    side_of_ties = "left" if log_l[0] < threshold == log_l[-1] else "right"
    return int(np.searchsorted(log_l, threshold, side_of_ties))  # type: ignore[call-overload]


def from_prior(
    draw: Draw, rng: np.random.Generator, n_live: int, n_first: int = 0, most_tied: int = 0, batch: int = _MAX_BATCH
) -> Progress:
    """The first live points. Draws that are vetoed are only counted.

    A floor under the likelihood hides a small region as a veto does, so up to `most_tied` draws seek points above it.
    """
    batches: list[tuple[Array, Array]] = []
    n_first, n_drawn, n_found = max(n_first, n_live), 0, 0

    def needs_more() -> bool:
        if n_found < n_live:
            return n_drawn < MAX_PRIOR_DRAWS * (10 if 0 < n_found < _FEW else 1)
        if n_drawn >= most_tied:
            return False
        found = np.concatenate([log_l for _, log_l in batches])
        return bool(np.sum(found > found.min()) < min(_FEW, n_live // 2))

    while n_drawn < n_first or needs_more():
        check_cancelled()
        states, log_l = draw(min(n_first - n_drawn if n_drawn < n_first else n_drawn, batch), rng)
        allowed = log_l > -np.inf
        batches.append((states.compress(allowed, axis=0), log_l.compress(allowed)))
        n_drawn, n_found = n_drawn + len(log_l), n_found + int(allowed.sum())
    if not n_found:
        raise EmptyRegionError(f"The integrand is zero, or vetoed, at all of {n_drawn:,} random points.")
    return Progress.born(Points(*map(np.concatenate, zip(*batches, strict=True))), -np.inf, n_drawn - n_found, n_drawn)
