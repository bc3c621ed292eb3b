"""A pack of walkers, each uniform in the prior below its own ceiling."""

import dataclasses
import math

import numpy as np

from hepnest.errors import HepnestError
from hepnest.lattice.model import Model
from hepnest.lattice.moves.clusters import N_LABELS
from hepnest.lattice.moves.spins import walk_spins
from hepnest.lattice.moves.su3 import SCRATCH
from hepnest.lattice.moves.totals import HITS, N_FIELD_COLUMNS, N_SPIN_COLUMNS, SLACK
from hepnest.lattice.moves.uniforms import generator_state
from hepnest.lattice.moves.walk import walk
from hepnest.lattice.spins import Spins
from hepnest.numerics.arrays import Array
from hepnest.numerics.memory import workspace
from hepnest.numerics.runner import check_cancelled
from hepnest.numerics.simd import LANES

_NANOSECONDS_PER_CALL = 5e7
_BEST_ACCEPTANCE = 0.55
_WARM_UP = 8
_PATIENCE = 4  # spells of sweeps that a walker gets to pass below its ceiling, before it is replaced
_MOST_SPELLS = 2000
_STILL = np.zeros(LANES)


@dataclasses.dataclass
class Pack:
    """All that walkers remember, as plain arrays."""

    field: Array
    random: Array
    ceilings: Array
    slacks: Array
    mean_slack: float
    step: float
    clock: int = 0


def n_columns(model: Model) -> int:
    return N_SPIN_COLUMNS if model.is_discrete else N_FIELD_COLUMNS


class Walkers:
    def __init__(self, model: Model, pack: Pack) -> None:
        """The pack is copied, so one that was saved stays as it was."""
        self._model = model
        arrays = {name: getattr(pack, name).copy() for name in ("random", "ceilings", "slacks")}
        field = workspace(model.state_size)
        self._scratch: tuple[Array, ...] = (workspace(SCRATCH),)
        if isinstance(model, Spins):
            field = workspace(model.state_size // 2 + 1).view(np.int16)[: len(pack.field)]
            labels = np.empty((N_LABELS, model.volume), np.int64)
            self._scratch = np.empty(model.q * model.lanes), np.empty(model.lanes, np.int16), labels
        field[:] = pack.field
        self.pack = dataclasses.replace(pack, field=field, **arrays)
        self._sweeps_per_call = math.ceil(_NANOSECONDS_PER_CALL / (model.n_updates * model.nanoseconds_per_update))

    @classmethod
    def from_prior(cls, model: Model, ceiling: float, rng: np.random.Generator) -> Walkers:
        states = model.draw(model.lanes, rng)
        heights = model.heights(states)
        ceilings = np.maximum(heights, ceiling)
        slacks = ceilings - heights
        clock = int(rng.integers(model.sweeps_per_jump))
        pack = Pack(states.T.ravel(), generator_state(rng), ceilings, slacks, slacks.mean(), model.first_step, clock)
        walkers = cls(model, pack)
        for _ in range(_WARM_UP):
            walkers.sweep(1)
        return walkers

    @property
    def states(self) -> Array:
        """A view, with a row for each walker."""
        return self.pack.field.reshape(-1, self._model.lanes).T

    def sweep(self, n_sweeps: int, measures: bool = False, drifts: Array = _STILL) -> Array:
        """Returns the totals of `walk`, with a column for each walker. Steps are tuned afterwards, never meanwhile."""
        model, pack, totals = self._model, self.pack, np.zeros((n_columns(self._model), self._model.lanes))
        for done in range(0, n_sweeps, self._sweeps_per_call):
            check_cancelled()
            n = min(self._sweeps_per_call, n_sweeps - done)
            tail: tuple = pack.clock, n, measures, totals.ravel(), *self._scratch
            if isinstance(model, Spins):
                state = pack.field, pack.random, pack.slacks, pack.mean_slack
                walk_spins(model.q, model.neighbours, model.integers, model.sweeps_per_jump, *state, *tail)
            else:
                moves = model.kind, model.neighbours, model.integers, model.numbers, model.sweeps_per_jump
                limits = pack.ceilings, pack.slacks, drifts
                walk(*moves, pack.field, pack.random, *limits, pack.mean_slack, pack.step, *tail)
            pack.clock += n
        slack, hits = (sum(totals[k].tolist()) / (n_sweeps * model.n_updates * model.lanes) for k in (SLACK, HITS))
        if slack > 0:
            pack.mean_slack += (slack - pack.mean_slack) * max(0.25, n_sweeps / (n_sweeps + 16))
        pack.step = min(pack.step * math.exp(hits - _BEST_ACCEPTANCE), 4 * model.first_step)
        return totals

    def move_to(self, ceilings: Array | float, n_sweeps: int) -> None:
        """Takes the ceilings elsewhere, and lets the walkers settle for `n_sweeps`."""
        pack = self.pack
        change = ceilings - pack.ceilings
        pack.ceilings += change
        if self._model.is_discrete:
            pack.slacks += change
        else:
            self.sweep(1, drifts=change / self._model.n_updates)
        self.sweep(n_sweeps)
        if pack.slacks.min() < 0:
            self._free_the_stuck(max(n_sweeps, self._model.sweeps_per_jump))

    def _free_the_stuck(self, n_sweeps: int) -> None:
        """A walker that stays above its ceiling dies, as in the nested run, and a copy of another takes its place."""
        pack = self.pack
        for spell in range(_MOST_SPELLS):
            self.sweep(min(2**spell, n_sweeps))
            if 2**spell >= _PATIENCE * n_sweeps:
                heights = pack.ceilings - pack.slacks
                for lane in np.flatnonzero(pack.slacks < 0):
                    if len(below := np.flatnonzero((heights <= pack.ceilings[lane]) & (pack.slacks >= 0))):
                        parent = below[(pack.clock + lane) % len(below)]
                        self.states[lane], pack.slacks[lane] = (
                            self.states[parent],
                            pack.ceilings[lane] - heights[parent],
                        )
            if pack.slacks.min() >= 0:
                return
        raise HepnestError(f"The moves freeze before they reach this beta for {self._model!r}. Lower beta_max.")
