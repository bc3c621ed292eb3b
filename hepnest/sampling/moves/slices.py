"""Slice steps in the unit cube, along differences of two other points.

A kernel makes a proposal for every chain, and Python evaluates the batch, so any likelihood will do.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array, Floats1, Floats2, Floats3, Ints1, Ints2, floats
from hepnest.numerics.jit import inline, kernel
from hepnest.numerics.runner import check_cancelled
from hepnest.sampling.nested import Points

_STEPS_LEFT, _TRIES_LEFT = 0, 1  # columns of a chain's counters
_LOW, _HIGH = 0, 1  # columns of its bracket
PATIENT = 100  # rejections, by when a bracket has shrunk to its start
_MOST_TURNS = 12  # proposals of one chain in a batch


@dataclass(frozen=True)
class SliceMove:
    """Coordinates in `frozen` stay as they are. A step gives up, and stays put, after `patience` rejections.

    Given `brackets`, steps go along each of its rows in turn, and not along differences.

    A batch smaller than `least_batch` is filled with the proposals that would follow rejections. That spends calls
    to save batches, and leaves the distribution of a step as it is.
    """

    log_likelihood: Callable[[Array], Array]
    n_steps: int
    frozen: tuple[int, ...] = ()
    patience: int = PATIENT
    brackets: Array | None = None
    least_batch: int = 0

    def draw(self, n_dim: int, n: int, rng: np.random.Generator) -> Points:
        states = rng.random((n, n_dim))
        return Points(states, self.log_likelihood(states))

    def __call__(
        self, starts: Points, thresholds: Array, pool: Array, origins: Array, rng: np.random.Generator
    ) -> tuple[Points, int]:
        states, log_l = starts.states.copy(), starts.log_l.copy()
        n, n_dim = states.shape
        # Too few points span too few directions.
        pool = np.concatenate([pool, rng.random((max(n_dim + 3 - len(pool), 0), n_dim))])
        pool[:, list(self.frozen)] = 0
        given = np.empty((0, n_dim)) if self.brackets is None else floats(self.brackets)
        # Stepping out costs more calls than a bracket of three typical chords wastes.
        width = 1.0 if len(given) else 1 + 6 / np.sqrt(n_dim - len(self.frozen))
        counters = np.tile([self.n_steps + 1, 1], (n, 1))
        chains = (states, log_l, floats(thresholds), origins, np.zeros((n, n_dim)), np.zeros((n, 2)), counters)
        active, tried, answers, n_calls = np.arange(n), np.empty((n, 1, n_dim)), np.full((n, 1), -np.inf), 0
        ways = (pool, given, width, self.patience)
        while True:
            n_turns = max(min(self.least_batch // max(n, 1), _MOST_TURNS, self.patience + 1), 1)
            proposals = np.empty((n, n_turns, n_dim))
            n = _advance(*chains, active, tried, answers, *ways, rng.random((n, 3 + n_turns)), proposals)
            if not n:
                return Points(states, log_l), n_calls
            check_cancelled()
            tried = proposals[:n]
            answers = floats(self.log_likelihood(tried.reshape(-1, n_dim))).reshape(n, n_turns)
            n_calls += answers.size


@inline
def _choose_difference(pool: Array, origin: int, direction: Array, u: Array) -> None:
    # A direction that depends on the start would bias log Z, by −2.3 in 30 dimensions.
    first = int(u[0] * (len(pool) - 1))
    second = first + 1 + int(u[1] * (len(pool) - 2))
    second -= (len(pool) - 1) * (second >= len(pool) - 1)
    one, other = pool[first + (first >= origin)], pool[second + (second >= origin)]
    for k in range(len(direction)):
        direction[k] = one[k] - other[k]


@inline
def _open_bracket(x: Array, direction: Array, bracket: Array, width: float, offset: float) -> None:
    low, high = -width * offset, width * (1.0 - offset)
    for k in range(len(x)):
        # Most brackets lie inside the cube, and need no division.
        if abs(direction[k]) * width > min(x[k], 1.0 - x[k]):
            to_zero, to_one = -x[k] / direction[k], (1.0 - x[k]) / direction[k]
            low, high = max(low, min(to_zero, to_one)), min(high, max(to_zero, to_one))
    bracket[_LOW], bracket[_HIGH] = low, high


@kernel
def _advance(
    states: Floats2,
    log_l: Floats1,
    thresholds: Floats1,
    origins: Ints1,
    directions: Floats2,
    brackets: Floats2,
    counters: Ints2,
    active: Ints1,
    tried: Floats3,
    answers: Floats2,
    pool: Floats2,
    given: Floats2,
    width: float,
    patience: int,
    uniforms: Floats2,
    proposals: Floats3,
) -> int:
    """Take the answers to the points last tried, make the next proposals, and return how many chains are active."""
    n_active = 0
    for row in range(len(answers)):
        chain = active[row]
        x, direction, bracket, counter = states[chain], directions[chain], brackets[chain], counters[chain]
        for turn in range(answers.shape[1]):
            counter[_TRIES_LEFT] -= 1
            if answers[row, turn] > thresholds[chain]:
                log_l[chain], counter[_TRIES_LEFT] = answers[row, turn], 0
                for k in range(len(x)):
                    x[k] = tried[row, turn, k]
            if counter[_TRIES_LEFT] == 0:
                break
        if counter[_TRIES_LEFT] == 0:
            counter[_STEPS_LEFT] -= 1
            counter[_TRIES_LEFT] = patience + 1
            if counter[_STEPS_LEFT] == 0:
                continue
            if len(given):
                chosen = given[counter[_STEPS_LEFT] % len(given)]
                for k in range(len(x)):
                    direction[k] = chosen[k]
            else:
                _choose_difference(pool, origins[chain], direction, uniforms[row])
            _open_bracket(x, direction, bracket, width, uniforms[row, 2])
        for turn in range(proposals.shape[1]):
            along = bracket[_LOW] + uniforms[row, 3 + turn] * (bracket[_HIGH] - bracket[_LOW])
            bracket[_LOW if along < 0.0 else _HIGH] = along  # as if rejected, since otherwise the bracket is dropped
            for k in range(len(x)):
                proposals[n_active, turn, k] = min(max(x[k] + along * direction[k], 1e-300), 1.0 - 2.0**-53)
        active[n_active] = chain
        n_active += 1
    return n_active
