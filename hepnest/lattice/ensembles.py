"""Equally weighted configurations: ceilings are drawn from the run's volumes, and new walkers pass below each."""

import functools
import math
from collections.abc import Callable

import numpy as np

from hepnest.lattice.model import Model
from hepnest.lattice.sharpening import N_WALKERS, Survey
from hepnest.lattice.volumes import ALL, Volumes
from hepnest.lattice.walkers import Walkers
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import stream

_LEAST_SWEEPS = 32  # between two configurations of one walker
_HURRY = 4  # the way down is so much faster than the run's, until the first configuration


def visit(
    model: Model,
    survey: Survey,
    volumes: Volumes,
    beta: float,
    n: int,
    read: Callable[[Array], Array],
    seed: int,
    runner: Runner,
) -> tuple[Array, Array]:
    """`read` of at least n configurations, and the nodes that they lie below, both with the axes (draw, walker)."""
    rng = stream(seed, "ceilings")
    size = math.ceil(n / N_WALKERS), N_WALKERS
    nodes = np.sort(rng.choice(len(volumes.nodes), size, p=volumes.shares(model.tilt(beta))[ALL]), axis=0)
    targets = volumes.nodes[nodes] + (not model.is_discrete) * volumes.widths[nodes] * (rng.random(size) - 0.5)
    block = functools.partial(_descend, model, survey.ceilings, survey.sweeps(model), beta, read, seed)
    packs = runner.map(block, list(enumerate(np.hsplit(targets, N_WALKERS // model.lanes))), "Drawing configurations")
    return np.concatenate(packs, axis=1), nodes


def _descend(
    model: Model,
    ladder: Array,
    pace: Array,
    beta: float,
    read: Callable[[Array], Array],
    seed: int,
    key: tuple[int, Array],
) -> Array:
    """Each walker takes the ladder's steps, with its own targets among them."""
    index, targets = key
    rungs = ladder[ladder >= targets.min()]
    stops = np.vstack([targets, np.repeat(rungs[:, None], model.lanes, axis=1)])
    order = np.argsort(-stops, axis=0, kind="stable")
    walkers = Walkers.from_prior(model, ladder[0], stream(seed, "configurations", index))
    found: dict[tuple[int, int], Array] = {}
    for rows, ceilings in zip(order, np.take_along_axis(stops, order, axis=0), strict=True):
        lanes = np.flatnonzero(rows < len(targets))
        share_on_rungs = 1 - len(lanes) / model.lanes
        n_sweeps = np.interp(-ceilings, -ladder, pace).max() * share_on_rungs / (1 if found else _HURRY)
        settling = max(map(model.least_settling, ceilings[ceilings != walkers.pack.ceilings].tolist()), default=1)
        walkers.move_to(ceilings, max(int(n_sweeps), settling, _LEAST_SWEEPS if len(lanes) else 2))
        if len(lanes):
            values = read(model.configurations(walkers.states[lanes], beta))
            found.update(zip(zip(rows[lanes].tolist(), lanes.tolist(), strict=True), values, strict=True))
    return np.array([[found[row, lane] for lane in range(model.lanes)] for row in range(len(targets))])
