"""Finding the diagrams of a subprocess, by a recursion on flavours alone.

Every diagram has one central vertex, whose branches each hold at most half of the legs. Currents are built
up to that size only and meet there, so the costly ones depend on few helicities. A decay counts as one leg.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hepnest.amplitudes.diagrams import Centre, Diagrams, Join, Line, propagator_of
from hepnest.model.particles import GLUON, Model, Orders, Vertex
from hepnest.model.syntax import OrderLimit
from hepnest.numerics.bits import as_bits, halves

Partitions = list[tuple[int, ...]]


class Rule(NamedTuple):
    """Which diagrams of one collision or decay count."""

    limits: tuple[OrderLimit, ...] = ()
    required: tuple[frozenset[int], ...] = ()  # one of each set must be an s-channel propagator
    excluded: frozenset[int] = frozenset()
    excluded_s_channel: frozenset[int] = frozenset()


class Branch(NamedTuple):
    """An outgoing particle, and what it decays to."""

    pdg: int
    name: str = ""  # as the user wrote it
    products: tuple[Branch, ...] = ()
    rule: Rule = Rule()

    @property
    def leaves(self) -> list[Branch]:
        return [leaf for product in self.products for leaf in product.leaves] or [self]

    @property
    def identity(self) -> tuple:
        """Equal for branches that cannot be told apart."""
        return self.pdg, tuple(sorted(product.identity for product in self.products))


def find_diagrams(model: Model, incoming: Sequence[int], outgoing: Sequence[Branch], rule: Rule) -> Diagrams:
    """Diagrams of every order. Call `restricted` on them before use."""
    pdg = [*incoming, *(leaf.pdg for branch in outgoing for leaf in branch.leaves)]
    search = _Search(model, len(incoming), len(pdg))
    ends = [search.external(i) for i in incoming] + [search.ending(branch) for branch in outgoing]
    lines, centres = {1 << k: found for k, found in enumerate(ends)}, []
    recipes = _recipes(len(ends), search.max_parts)
    for subset, partitions, _ in recipes:
        if partitions:
            lines[subset] = search.propagated(lines, partitions, rule)
    for subset, _, partitions in recipes:
        for rest, join in search.joined(lines, partitions) if lines[subset] else ():
            for line in lines[subset]:
                if (
                    model.particles[line.pdg].anti == rest.pdg
                    and line.found | rest.found == 2 ** len(rule.required) - 1
                ):
                    centres.append(
                        Centre(line, join, _summed(line.orders, rest.orders), line.g_s_power + rest.g_s_power)
                    )
    centres = [centre for centre in centres if _is_valid(centre.orders)]
    return Diagrams(model, tuple(model.particles[i] for i in pdg), len(incoming), search.joins, centres, search.decayed)


class _Search:
    def __init__(self, model: Model, n_incoming: int, n_legs: int) -> None:
        self.joins: dict[Line, list[Join]] = {}
        self.decayed: dict[int, int] = {}
        self._model, self._n_incoming, self._n_legs, self._table = model, n_incoming, n_legs, _vertex_table(model)
        self._legs = itertools.count()
        self.max_parts = max(len(vertex.particles) for vertex in model.vertices) - 1

    def external(self, incoming_pdg: int) -> list[Line]:
        line = Line(1 << next(self._legs), incoming_pdg)
        self.joins[line] = []
        return [line]

    def ending(self, branch: Branch) -> list[Line]:
        """An external line, or the current of a decay."""
        anti, rule = self._model.particles[branch.pdg].anti, branch.rule
        if not branch.products:
            return self.external(anti)
        lines = {1 << k: self.ending(product) for k, product in enumerate(branch.products)}
        whole, ends = as_bits(range(len(lines))), dict[Line, None]()
        for subset in sorted(range(1, whole), key=int.bit_count)[len(lines) :]:
            lines[subset] = self.propagated(lines, _partitions(subset, self.max_parts), rule)
        for line, join in self.joined(lines, _partitions(whole, self.max_parts)):
            within = _is_valid(line.orders) and all(limit.allows(line.orders) for limit in rule.limits)
            if line.pdg == anti and within and line.found == 2 ** len(rule.required) - 1:
                ends[end := Line(line.legs, anti, g_s_power=line.g_s_power)] = None
                self.joins.setdefault(end, []).append(join)
                self.decayed[line.legs] = branch.pdg
        return list(ends)

    def propagated(self, lines: dict[int, list[Line]], partitions: Partitions, rule: Rule) -> list[Line]:
        found: dict[Line, None] = {}
        for line, join in self.joined(lines, partitions):
            if rule.required or rule.excluded or rule.excluded_s_channel:
                legs, particle, _ = propagator_of(line, self._model, self._n_legs)
                s_channel = 0 if legs & ((1 << self._n_incoming) - 1) else particle.pdg
                if particle.pdg in rule.excluded or s_channel in rule.excluded_s_channel:
                    continue
                # A species that is required twice needs two propagators.
                wanted = (k for k, ids in enumerate(rule.required) if s_channel in ids and not line.found >> k & 1)
                line = line._replace(found=line.found | as_bits(itertools.islice(wanted, 1)))
            found[line] = None
            self.joins.setdefault(line, []).append(join)
        return list(found)

    def joined(self, lines: dict[int, list[Line]], partitions: Partitions) -> Iterator[tuple[Line, Join]]:
        for partition in partitions:
            for parts in itertools.product(*[lines[subset] for subset in partition]):
                for missing, vertex, order in self._table.get(tuple([part.pdg for part in parts]), ()):
                    padded, legs, power, found = (*parts, None), 0, vertex.orders.g_s_power, 0
                    for part in parts:
                        legs, power, found = legs | part.legs, power + part.g_s_power, found | part.found
                    orders = _summed(vertex.orders, *[part.orders for part in parts])
                    line = Line(legs, self._model.particles[missing].anti, orders, power, found)
                    yield line, Join(vertex, tuple([padded[k] for k in order]))


def _is_valid(orders: Orders) -> bool:
    """An effective vertex is the first term of an expansion, and may be used once."""
    return orders.hig <= 1 and orders.hiw <= 1


def _summed(*orders: Orders) -> Orders:
    return Orders(*map(sum, zip(*orders, strict=True)))


def _rank(subset: int) -> tuple[int, int]:
    return subset.bit_count(), subset


@functools.cache
def _recipes(n_ends: int, max_parts: int) -> list[tuple[int, Partitions, Partitions]]:
    """Each subset that gets a current, its splits, and the splits of the rest into lesser subsets."""
    whole = as_bits(range(n_ends))
    small = sorted((subset for subset in range(1, whole) if _rank(subset) < _rank(whole ^ subset)), key=_rank)
    return [
        (s, _partitions(s, max_parts), [p for p in _partitions(whole ^ s, max_parts) if max(map(_rank, p)) < _rank(s)])
        for s in small
    ]


@functools.cache
def _partitions(subset: int, max_parts: int) -> Partitions:
    further = ((first, *others) for first, rest in halves(subset) for others in _partitions(rest, max_parts - 1))
    return [*halves(subset), *(further if max_parts > 2 else ())]


@functools.lru_cache(maxsize=4)
def _vertex_table(model: Model) -> dict[tuple[int, ...], list[tuple[int, Vertex, tuple[int, ...]]]]:
    """For some particles: a particle that completes a vertex, the vertex, and which of them takes each slot."""
    table = defaultdict(list)
    for vertex in model.vertices:
        seen, has_two_gluons = set(), vertex.particles.count(GLUON) > 1
        coloured = {pdg for pdg in vertex.particles if has_two_gluons and model.particles[pdg].colour != 1}
        for order in itertools.permutations(range(len(vertex.particles))):
            *parts, missing = (vertex.particles[order.index(k)] for k in range(len(order)))
            ring = [k for k, pdg in zip(order, vertex.particles, strict=True) if pdg in coloured]
            cyclic_order = tuple(ring[ring.index(max(ring)) :] + ring[: ring.index(max(ring))]) if len(ring) > 2 else ()
            if (*parts, cyclic_order) not in seen:
                seen.add((*parts, cyclic_order))
                table[tuple(parts)].append((missing, vertex, order))
    return table
