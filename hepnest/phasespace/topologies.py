"""Which channels there are: those of a process's propagators, or generic ones for an unknown integrand."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

import hepnest.phasespace.steps as column
from hepnest.numerics.bits import halves, members
from hepnest.phasespace.channels import ChannelDensity
from hepnest.phasespace.collision import Collision

_ENDPOINT_SOFTENING = 1e-10  # of s
_MAX_FULLY_SPLIT = 4  # larger clusters of an unknown integrand split off one or two legs only


class Pole(NamedTuple):
    """`legs` are all outgoing for an s-channel propagator, and include the second beam for a t-channel one."""

    legs: int
    mass: float
    width: float


class Node(NamedTuple):
    legs: int
    on_ladder: bool = False  # whether it may still split by t-channel exchange


Step = tuple[Node, Node, dict[int, float]]  # two clusters, and columns of the table


def process_channels(
    collision: Collision, poles: Iterable[Pole], radiated: int, species: Sequence[int] = ()
) -> ChannelDensity:
    """`radiated` marks the legs that tend to be soft. Legs of equal `species` can be exchanged."""
    builder = _ProcessSteps(collision, poles, radiated, species or range(len(collision.masses)))
    return _tabulated(collision, Node(collision.outgoing, collision.n_incoming == 2), builder.steps, species)


def generic_channels(collision: Collision) -> ChannelDensity:
    """Cascades in which masses of clusters, and directions of their flight, are coordinates that grids can resolve."""

    def splits(legs: int) -> Iterator[tuple[int, int]]:
        singles, is_whole = [1 << leg for leg in members(legs)], legs == collision.outgoing
        if len(singles) <= _MAX_FULLY_SPLIT + is_whole:
            return halves(legs)
        pairs = [a | b for a in singles for b in singles if a < b] if len(singles) <= 10 else []
        return ((part, legs ^ part) for part in (singles + pairs if is_whole else singles[:1]))

    def steps(node: Node) -> Iterator[Step]:
        is_wide = collision.varies or node.legs != collision.outgoing
        softening = collision.highest_mass(node.legs) ** 2 * (1e-4 if collision.varies else 1.0)
        for first, second in splits(node.legs):
            # A peak in a cluster's mass is sharp on its grid only if the limits stand still.
            for follows in (1, 0) if is_wide and node.legs.bit_count() > 2 else (1,):
                entries = {
                    column.FOLLOWS_THRESHOLD: follows,
                    column.SOFTENING: softening,
                    column.ANGLE_SOFTENING: column.FLAT,
                }
                yield Node(first), Node(second), entries

    return _tabulated(collision, Node(collision.outgoing), steps)


class _ProcessSteps:
    def __init__(self, collision: Collision, poles: Iterable[Pole], radiated: int, species: Sequence[int]) -> None:
        self._collision, self._radiated, self._species = collision, radiated, species
        self._decays: dict[int, set[Pole]] = defaultdict(set)
        self._exchanges: dict[int, set[float]] = defaultdict(set)
        for pole in poles:
            if pole.legs & ~collision.outgoing:
                self._exchanges[pole.legs & collision.outgoing].add(pole.mass)
            else:
                self._decays[pole.legs].add(pole)

    def steps(self, node: Node) -> Iterator[Step]:
        exchanges = list(self._exchange_steps(node.legs)) if node.on_ladder else []
        if node.legs in self._decays or not exchanges:
            yield from self._decay_steps(node.legs)
        yield from exchanges

    def _is_cluster(self, legs: int) -> bool:
        return legs.bit_count() == 1 or legs in self._decays

    def _is_limited(self, legs: int) -> bool:
        """Whether a decay's angles can follow cuts on pT, which takes a massless beam for the axis."""
        collision = self._collision
        has_limits = any(part & legs == part != legs for part in collision.pt_limits)
        return has_limits and collision.n_incoming == 2 and not collision.masses[1]

    def _in_order(self, split: tuple[int, int]) -> tuple[int, int]:
        """By content, so that identical particles split alike however they are numbered."""
        first, second = sorted(split, key=lambda legs: sorted(self._species[leg] for leg in members(legs)))
        return first, second

    def _decay_steps(self, legs: int) -> Iterator[Step]:
        splits = [self._in_order(split) for split in halves(legs) if all(map(self._is_cluster, split))]
        for split in splits or [(legs & -legs, legs & (legs - 1))]:  # a contact vertex has no split of its own
            soft = [(a, b) for a, b in (split, split[::-1]) if b.bit_count() == 1 and b & self._radiated]
            for first, second in soft if soft and legs != self._collision.outgoing else [split]:
                energy = self._collision.pt_limits.get(second, 1.0)
                angle = {
                    column.ANGLE_SOFTENING: 10 * energy**2 if soft else column.FLAT,
                    column.ALONG_BEAM: self._is_limited(legs),
                }
                yield from ((Node(first), Node(second), angle | mass) for mass in self._mass_maps(legs))

    def _exchange_steps(self, legs: int) -> Iterator[Step]:
        for split in halves(legs):
            for emitted, rest in (split, split[::-1]):
                if not self._is_cluster(emitted):
                    continue
                pt = max(self._collision.pt_limits.get(part, 0.0) for part in (emitted, rest))
                softening = 0.5 * pt**2 if pt else 1e-6 * min(self._collision.sqrt_s**2, 1e6)
                for mass in sorted(self._exchanges.get(rest, ())):
                    entries = {
                        column.IS_EXCHANGE: 1,
                        column.ALONG_BEAM: 1,
                        column.EXCHANGED: mass**2,
                        column.ANGLE_SOFTENING: softening,
                    }
                    yield Node(emitted), Node(rest, rest.bit_count() > 1), entries | self._power_law(legs, 0.0)

    def _mass_maps(self, legs: int) -> Iterator[dict[int, float]]:
        """A Breit-Wigner for each peak in reach, and always a power law, for the regions off every peak."""
        low, high = self._collision.lowest_mass(legs), self._collision.highest_mass(legs)
        poles = sorted(self._decays.get(legs, ()))
        yield self._power_law(legs, min((pole.mass for pole in poles if pole.mass <= low), default=0.0))
        if self._collision.varies or legs != self._collision.outgoing:
            for _, mass, width in poles:
                if width and low - 10 * width < mass < high + 10 * width:
                    yield {column.FOLLOWS_THRESHOLD: 1, column.POLE: mass**2, column.POLE_WIDTH: mass * width}

    def _power_law(self, legs: int, mass: float) -> dict[int, float]:
        softening = 1e-3 * min(self._collision.highest_mass(legs) ** 2, 1e4 + 10 * mass**2)
        return {column.FOLLOWS_THRESHOLD: 1, column.POLE: mass**2, column.SOFTENING: softening}


def _with_endpoint(collision: Collision, steps: list[Step]) -> list[Step]:
    """Each power law again, falling from the full energy, for beams that mostly radiate very little."""
    softening = {column.SOFTENING: -_ENDPOINT_SOFTENING * collision.sqrt_s**2}
    return steps + [(a, b, entries | softening) for a, b, entries in steps if column.POLE_WIDTH not in entries]


def _tabulated(
    collision: Collision, root: Node, steps_of: Callable[[Node], Iterable[Step]], species: Sequence[int] = ()
) -> ChannelDensity:
    legs = members(collision.outgoing)
    index = {Node(1 << leg): k for k, leg in enumerate(legs)}
    shapes: list[Hashable] = [species[leg] if species else leg for leg in legs]  # equal for nodes that split alike
    kinds: dict[Hashable, int] = {}
    rows = []

    def visit(node: Node) -> int:
        if node not in index:
            own = list(steps_of(node))
            if node == root and collision.radiates:
                own = _with_endpoint(collision, own)
            children = [(visit(first), visit(second)) for first, second, _ in own]
            order = sorted(range(len(own)), key=lambda k: (own[k][2].get(column.ALONG_BEAM, 0), children[k]))
            own, children = [own[k] for k in order], [children[k] for k in order]
            splits = [
                (shapes[a], shapes[b], *sorted(step[2].items())) for (a, b), step in zip(children, own, strict=True)
            ]
            index[node] = len(index)
            shapes.append((node.on_ladder, frozenset(Counter(splits).items())))
            high = collision.highest_mass(node.legs)
            low = high if node == root and not collision.varies else collision.lowest_mass(node.legs)
            for (first, second, entries), pair, split in zip(own, children, splits, strict=True):
                row = np.zeros(column.N_COLUMNS)
                row[list(entries)] = list(entries.values())
                row[[column.PARENT, column.FIRST, column.SECOND]] = index[node], *pair
                row[[column.LOWEST, column.HIGHEST]] = low**2, high**2
                row[column.KIND] = kinds.setdefault((shapes[-1], split), len(kinds))
                if node == root or (row[column.ALONG_BEAM] and not collision.masses[1]):
                    row[[column.FIRST_PT, column.FIRST_MT]] = collision.transverse_limits(first.legs)
                    row[[column.SECOND_PT, column.SECOND_MT]] = collision.transverse_limits(second.legs)
                    row[column.IS_LIMITED] = row[column.FIRST_PT : column.SECOND_MT + 1].any()
                rows.append(row)
        return index[node]

    visit(root)
    return ChannelDensity.of(collision, [node.legs for node in index], np.array(rows))
