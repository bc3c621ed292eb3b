"""Groups of flavours that share one amplitude."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hepnest.amplitudes.diagrams import Diagrams
from hepnest.amplitudes.expansion import Expanded, expand, likeness
from hepnest.beams.pair import HADRONS
from hepnest.collider.overlaps import check_disjoint
from hepnest.collider.tree_amplitude import History, TreeAmplitude
from hepnest.model.particles import Model, Particle
from hepnest.model.syntax import ProcessString
from hepnest.numerics.arrays import Array
from hepnest.observables.binding import Leg


class SquaredAmplitude(Protocol):
    @property
    def cost(self) -> float: ...

    @property
    def diagrams(self) -> Diagrams | None:
        """None if the user wrote it."""

    @property
    def has_colour_flow(self) -> bool: ...

    def __call__(self, points: Array, alpha_s: Array) -> Array: ...

    def coupling_ratio(self, points: Array, alpha_s: Array, varied: Array) -> Array:
        """|M|² at the varied α_s, over its value at `alpha_s`."""

    def history(self, points: Array, alpha_s: Array, rng: np.random.Generator) -> History: ...


class Flavours(NamedTuple):
    """`shares` multiply the group's |M|², for the beam order as written and turned around."""

    pdg: tuple[int, ...]
    shares: tuple[float, float]

    @classmethod
    def of(cls, pdg: tuple[int, ...], share: float, turned_too: bool) -> Flavours:
        if turned_too and pdg[0] == pdg[1]:
            share /= 2
        return cls(pdg, (share, share * turned_too))


@dataclass(frozen=True)
class Subprocess:
    process: ProcessString
    flavours: list[Flavours]
    particles: tuple[Particle, ...]  # of the first flavours
    names: tuple[str, ...]  # as the user wrote them
    legs: tuple[Leg, ...]
    amplitude: SquaredAmplitude


def has_two_hadrons(process: ProcessString) -> bool:
    return len(process.incoming) == 2 and all(name in HADRONS for name in process.incoming)


def legs_of(
    model: Model, pdg: Sequence[int], n_incoming: int, names: frozenset[str], decayed: Mapping[int, int] | None = None
) -> tuple[Leg, ...]:
    """The legs as cuts see them, which is by the given names only."""
    legs = []
    for k, (products, i) in enumerate([*((0, i) for i in pdg), *(decayed or {}).items()]):
        particle, matched = model.particles[i], frozenset(name for name in names if i in model.ids(name))
        legs.append(Leg(k >= n_incoming, matched, particle.mass, particle.is_invisible, products))
    return tuple(legs)


def standard_subprocesses(
    model: Model, processes: Sequence[ProcessString], names: frozenset[str], polarisation: Sequence[float]
) -> list[Subprocess]:
    subprocesses = []
    expansions = [expand(model, process, _initial_states(model, process)) for process in processes]
    check_disjoint(model, processes, expansions)
    for process, expansion in zip(processes, expansions, strict=True):
        groups: dict[Hashable, list[tuple[Expanded, float]]] = defaultdict(list)
        for found in expansion:
            shape, strength = found.diagrams.shape_and_strength()
            groups[shape, _legs(found, names)].append((found, strength))
        subprocesses += [_grouped(process, group, names, polarisation) for group in groups.values()]
    return subprocesses


def _grouped(
    process: ProcessString, group: list[tuple[Expanded, float]], names: frozenset[str], polarisation: Sequence[float]
) -> Subprocess:
    (first, unit), flavours = group[0], []
    for found, strength in group:
        pdg = tuple(particle.pdg for particle in found.diagrams.particles)
        flavours.append(Flavours.of(pdg, strength / unit / found.n_permutations, has_two_hadrons(process)))
    written = (*process.incoming, *(leaf.name for branch in first.outgoing for leaf in branch.leaves))
    amplitude = TreeAmplitude(first.diagrams.safe_for_forward_photons(), polarisation)
    return Subprocess(process, flavours, first.diagrams.particles, written, _legs(first, names), amplitude)


def _legs(found: Expanded, names: frozenset[str]) -> tuple[Leg, ...]:
    diagrams = found.diagrams
    return legs_of(diagrams.model, [p.pdg for p in diagrams.particles], diagrams.n_incoming, names, diagrams.decayed)


def _initial_states(model: Model, process: ProcessString) -> list[tuple[int, ...]]:
    if has_two_hadrons(process):
        return list(itertools.combinations_with_replacement(sorted(model.ids("p"), key=likeness), 2))
    return list(itertools.product(*map(model.ids, process.incoming)))
