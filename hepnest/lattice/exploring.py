"""The nested run, which finds the range of heights that matters and lays a ladder of ceilings across it."""

import math
from collections.abc import Callable

import numpy as np

from hepnest.lattice.model import Model
from hepnest.lattice.walkers import Walkers
from hepnest.numerics.arrays import Array
from hepnest.sampling.nested import Points, Progress, nested_run
from hepnest.sampling.record import Record

_TAIL = 24.0  # the run goes on until the weight at the largest tilt has fallen by so many e-folds
_OVERSHOOT = 1.05  # of the tilt, since a run this fast is supercooled
_LEAST_UPDATES = 512  # in a round


def explore(model: Model, tilt: float, rng: np.random.Generator, show: Callable[[float], object]) -> Array:
    """Falling ceilings, from above the whole prior to below the distribution at `tilt`. `show` takes a share done."""
    top = _top(model, rng)
    move = _Sweeps(model, top, rng)
    height, fall, done = math.inf, 0.0, 0.0

    def stop(run: Progress) -> bool:
        """The weight's fall from its peak comes from the slack. Counting so few live points would overstate it."""
        nonlocal height, fall, done
        last, height = height, -run.live_log_l[model.lanes]
        if last < math.inf:
            fall = max(fall + (move.cooling - _OVERSHOOT * tilt) * (last - height), 0.0)
        show(done := max(done, move.cooling / tilt))
        at_foot = model.is_discrete and height < 1
        return at_foot or (fall > _TAIL + model.barrier and run.log_volume < -_TAIL)

    # Half of the live points move in a round, as one pack.
    record = nested_run(move.draw, move, stop, rng, 2 * model.lanes, keep_states=False)
    if model.is_discrete:
        return np.arange(math.ceil(top), math.floor(-record.log_l[-1]) - 1, -1.0)
    return _ladder(model, record, top)


def deeper(model: Model, ceilings: Array, mean_slack: float, depth: float) -> Array:
    """A longer ladder, from the mean slack and −ln(prior volume) at its foot."""
    if model.is_discrete:
        return np.arange(ceilings[0], max(ceilings[-1] - 8 - len(ceilings) // 2, 0) - 1, -1.0)
    # Near a minimum the volume is a power of the height above it, and the power is at least this.
    power = max(model.n_modes / 2, 1.0)
    gained = _depths(model, depth, 1.1 * depth + _TAIL)[1:] - depth
    return np.append(ceilings, ceilings[-1] + mean_slack * power * np.expm1(-gained / power))


class _Sweeps:
    """The nested loop's move. Its log L is minus the height, to which a uniform number is added if heights tie."""

    def __init__(self, model: Model, top: float, rng: np.random.Generator) -> None:
        self._model, self._walkers = model, Walkers.from_prior(model, top, rng)
        self._n_sweeps = math.ceil(_LEAST_UPDATES / model.n_updates)

    @property
    def cooling(self) -> float:
        """Roughly the tilt that the run has reached."""
        inverse = 1 / self._walkers.pack.mean_slack
        return math.log1p(inverse) if self._model.is_discrete else inverse

    def draw(self, n: int, rng: np.random.Generator) -> Points:
        states = self._model.draw(n, rng)
        return Points(states, -self._model.heights(states) - self._model.is_discrete * rng.random(n))

    def __call__(
        self, starts: Points, thresholds: Array, pool: Array, origins: Array, rng: np.random.Generator
    ) -> tuple[Points, int]:
        walkers, n, lanes = self._walkers, len(thresholds), self._model.lanes
        for first in range(0, n, lanes):
            rows = np.arange(first, first + lanes) % n
            walkers.states[:] = starts.states if n == lanes else starts.states[rows]
            walkers.pack.slacks[:] = starts.log_l[rows] - thresholds[rows]
            walkers.sweep(self._n_sweeps)
            part = slice(first, first + lanes)
            starts.states[part] = walkers.states[: n - first]
            starts.log_l[part] = thresholds[part] + walkers.pack.slacks[: n - first]
        if self._model.is_discrete:
            heights = np.floor(-starts.log_l)
            starts.log_l[:] = -heights - rng.random(n) * np.minimum(-thresholds - heights, 1)
        return starts, n * self._n_sweeps * self._model.n_updates


def _top(model: Model, rng: np.random.Generator) -> float:
    """A height that about one draw in a million exceeds, or fewer."""
    n_batches, size = 6, min(max(2**15 // model.state_size, 8), 1024)
    heights = np.concatenate([model.heights(model.draw(size, rng)) for _ in range(n_batches)])
    return float(max(heights.mean() + 7 * heights.std(), 2 * heights.max() - np.median(heights)))


def _smoothness(model: Model, depth: float) -> float:
    """Up to 1. A few modes have a density with kinks and edges, which need closer ceilings."""
    return min((model.n_modes + depth) / 16, 1.0)


def _depths(model: Model, first: float, last: float) -> Array:
    """Values of −ln(prior volume), about a third of the width of a canonical distribution apart."""
    depths = [first]
    while depths[-1] < last:
        width = math.sqrt(max(min(2 * depths[-1], model.n_modes / 2), 1))
        depths.append(depths[-1] + width / 3 * _smoothness(model, depths[-1]))
    return np.array(depths)


def _ladder(model: Model, record: Record, top: float) -> Array:
    from scipy.ndimage import gaussian_filter1d

    dead = slice(-2 * model.lanes)
    depths = np.cumsum(1 / record.n_live)[dead]
    rough = np.interp(_depths(model, math.log(2), depths[-1])[:-1], depths, -record.log_l[dead])
    rough = np.unique(rough)
    # Uneven steps would give some ceilings more weight than their share of the time.
    steps = np.exp(gaussian_filter1d(np.log(np.diff(rough)), 3.0, mode="nearest"))
    ceilings = [rough[0], *(rough[0] + np.cumsum(steps) * np.ptp(rough) / steps.sum())]
    while ceilings[-1] < top:
        ceilings.append(ceilings[-1] + (1 + 0.1 * _smoothness(model, 0)) * (ceilings[-1] - ceilings[-2]))
    return np.array(ceilings[::-1])
