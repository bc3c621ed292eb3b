"""Berends-Giele recursion: diagrams become a graph of currents, by colour flow and handedness."""

import cmath
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from hepnest.amplitudes.colour import (
    N_COLOURS,
    Colour,
    external_colour,
    gluon_flows,
    may_join_gluon_basis,
    product,
    trace,
)
from hepnest.amplitudes.diagrams import Diagrams, Join, Line
from hepnest.amplitudes.feynman_rules import LEFT, RIGHT, SIZES, FeynmanRules, Field
from hepnest.amplitudes.graph import Graph, Term, Value, term
from hepnest.amplitudes.kernel import FIRST_LEG_SLOT, POWER_SLOT
from hepnest.amplitudes.nodes import SCALE
from hepnest.amplitudes.wavefunctions import LEG_SLOTS, STATES
from hepnest.model.particles import FERMION, GLUON, Orders, Particle, Vertex
from hepnest.numerics.bits import as_bits, members


class State(NamedTuple):
    """Massless fermions are followed by handedness, so that forbidden helicities never arise."""

    colour: Colour
    right_handed: int  # legs
    hand: int


class Amplitudes(NamedTuple):
    """Nodes by flow, whose colour-summed square adds to |M|² with this weight."""

    nodes: dict[int, int]
    leading: dict[int, int]  # at leading colour, up to a sign
    right_handed: int
    weight: float


Current = dict[State, Value]
ByOrders = dict[tuple[Orders, int], list[Term]]  # and by the power of g_s


def n_open_helicities(particle: Particle) -> int:
    """The helicities of a leg that `State` does not track."""
    return 1 if particle.spin == FERMION and not particle.mass else particle.n_helicities


class Currents:
    """`amplitudes` are nodes of `graph`, short of g_s to the `lowest_power`."""

    def __init__(self, diagrams: Diagrams) -> None:
        self.graph = Graph()
        self.poles: dict[tuple[int, float, float], int] = {}
        self.lowest_power = min(centre.g_s_power for centre in diagrams.centres)
        self._diagrams = diagrams
        self._rules = FeynmanRules(self.graph)
        self._fermions = as_bits(leg for leg, p in enumerate(diagrams.particles) if p.spin == FERMION)
        self.amplitudes = list(self._amplitudes())

    def _external(self, line: Line) -> Current:
        (leg,) = members(line.legs)
        particle = self._diagrams.model.particles[line.pdg]
        colour, slot = external_colour(leg, particle.colour), FIRST_LEG_SLOT + LEG_SLOTS * leg + STATES
        first = self.graph.input(SIZES[particle.spin], slot, line.legs, is_real=particle.spin != FERMION)
        left = {State(colour, 0, LEFT): first}
        if particle.spin != FERMION:
            return left
        if particle.mass:
            return left | {State(colour, 0, RIGHT): self.graph.input(2, slot + 8, line.legs)}
        return left | {State(colour, line.legs, RIGHT): self.graph.input(2, slot + 12, line.legs)}

    def _internal(self, line: Line, joins: list[Join]) -> Current:
        legs, particle, width = self._diagrams.propagators[line]
        index = self.poles.setdefault((legs, particle.mass, width), len(self.poles))
        slot = FIRST_LEG_SLOT + LEG_SLOTS * len(self._diagrams.particles) + 2 * index
        pole = self.graph.input(1, slot, is_real=not width)
        is_complex = width and self._diagrams.model.complex_mass
        mass = cmath.sqrt(particle.mass * (particle.mass - 1j * width)) if is_complex else particle.mass
        terms: dict[State, list[Term]] = defaultdict(list)
        for state, value in self._sources(particle, joins).items():
            for hand, parts in self._rules.propagated(particle.spin, mass, Field(value, line.legs, state.hand), pole):
                terms[state._replace(hand=hand)] += parts
        return self._summed(particle, terms)

    def _sources(self, particle: Particle, joins: Iterable[Join]) -> Current:
        """The current before its propagator."""
        terms: dict[State, list[Term]] = defaultdict(list)
        for vertex, lines in joins:
            missing, present = lines.index(None), [line for line in lines if line]
            sign = self._exchange_sign(*(line.legs for line in present))
            for choice in itertools.product(*(self._currents[line].items() for line in present)):
                states = [state for state, _ in choice]
                gluons = [state.colour for state, line in zip(states, present, strict=True) if line.pdg == GLUON]
                joined = product(state.colour for state in states[missing:] + states[:missing])
                outcomes = self._colours(particle, vertex, joined, sum(colour.is_singlet for colour in gluons))
                if not outcomes:
                    continue
                fields: list[Field | None] = [
                    Field(value, line.legs, state.hand) for line, (state, value) in zip(present, choice, strict=True)
                ]
                fields.insert(missing, None)
                hand, parts = self._rules.source(vertex, fields)
                for colour, factor in outcomes:
                    state = State(colour, sum(state.right_handed for state in states), hand)
                    terms[state] += [Term(*part[:3], sign * factor * part.coefficient) for part in parts]
        return self._summed(particle, terms)

    def _colours(
        self, particle: Particle, vertex: Vertex, joined: Colour, n_singlets: int
    ) -> list[tuple[Colour, float]]:
        """An octet is a U(3) matrix M plus the singlet −Tr M/3, so two of them contract as Tr MM′ − 3 ss′."""
        coloured = [pdg for pdg in vertex.particles if self._diagrams.model.particles[pdg].colour != 1]
        n_gluons = len(coloured) if set(coloured) == {GLUON} else 0  # in a vertex where only they have colour
        if n_gluons > 2 and (n_singlets or (self._diagrams.only_gluons and not may_join_gluon_basis(joined))):
            return []
        if particle.colour == 1:
            return [] if n_gluons == 2 and n_singlets == 1 else [(trace(joined), -N_COLOURS if n_singlets == 2 else 1)]
        if particle.colour == 8 and n_gluons < 2 and not self._leading_colour:
            return [(joined, 1), (trace(joined), -1 / N_COLOURS)]
        return [(joined, 1)]

    def _summed(self, particle: Particle, terms: dict[State, list[Term]]) -> Current:
        values = {state: self.graph.sum(SIZES[particle.spin], parts) for state, parts in terms.items()}
        return {state: value for state, value in values.items() if value.factor}

    def _exchange_sign(self, *sets: int) -> int:
        """The sign of bringing the fermions of these sets of legs into rising order."""
        order = [leg for legs in sets for leg in members(legs & self._fermions)]
        return (-1) ** sum(a > b for a, b in itertools.combinations(order, 2))

    def _amplitudes(self) -> Iterator[Amplitudes]:
        exact = self._terms(leading_colour=False)
        has_two_quark_lines = sum(abs(particle.colour) == 3 for particle in self._diagrams.particles) > 2
        leading = self._terms(leading_colour=True) if has_two_quark_lines else exact
        for (weight, factors), (right_handed, by_flow) in itertools.product(self._squares(), sorted(exact.items())):
            nodes = {flow: self._combined(by_orders, factors) for flow, by_orders in by_flow.items()}
            leading_nodes = {flow: self._combined(by_orders, {}) for flow, by_orders in leading[right_handed].items()}
            if self._diagrams.only_gluons:
                leading_nodes = self._all_gluon_flows(leading_nodes)
            yield Amplitudes(nodes, leading_nodes, right_handed, weight)

    def _terms(self, leading_colour: bool) -> dict[int, dict[int, ByOrders]]:
        """By the right-handed legs, and by flow."""
        self._leading_colour, self._currents = leading_colour, dict[Line, Current]()
        for line, joins in self._diagrams.joins.items():
            self._currents[line] = self._internal(line, joins) if joins else self._external(line)
        centres = defaultdict(list)
        for line, join, orders, power in self._diagrams.centres:
            centres[line, orders, power - self.lowest_power].append(join)
        terms: dict[int, dict[int, ByOrders]] = defaultdict(dict)
        for (line, orders, power), joins in centres.items():
            for right_handed, flow, contraction in self._contractions(line, joins):
                terms[right_handed].setdefault(flow, {}).setdefault((orders, power), []).append(contraction)
        return terms

    def _all_gluon_flows(self, basis: dict[int, int]) -> dict[int, int]:
        """A flow and its mirror image differ by a sign at most, and so share a node."""
        return {
            flow: self.graph.sum(1, (term(sign, SCALE, self.graph.one, Value(basis[f])) for sign, f in parts)).node
            for flow, parts in gluon_flows(len(self._diagrams.particles)).items()
        }

    def _squares(self) -> list[tuple[float, dict[Orders, float]]]:
        """The allowed products of orders, as a weighted sum of squares: 2ab = ½(a + b)² − ½(a − b)²."""
        classes, limits = sorted({centre.orders for centre in self._diagrams.centres}), self._diagrams.squared_limits
        if not limits:
            return [(1.0, {})]
        allowed = [[float(all(limit.allows(a, b) for limit in limits)) for a in classes] for b in classes]
        weights, vectors = np.linalg.eigh(allowed)
        pairs = zip(weights.tolist(), vectors.T.tolist(), strict=True)
        return [(weight, dict(zip(classes, vector, strict=True))) for weight, vector in pairs if abs(weight) > 1e-9]

    def _combined(self, by_orders: ByOrders, factors: dict[Orders, float]) -> int:
        graph, terms = self.graph, []
        for (orders, power), parts in by_orders.items():
            if (factor := factors.get(orders, 1.0)) != 1 or power:
                parts = [term(factor, SCALE, graph.input(1, POWER_SLOT + power, is_real=True), graph.sum(1, parts))]
            terms += parts
        return graph.result(terms)

    def _contractions(self, line: Line, joins: list[Join]) -> Iterator[tuple[int, int, Term]]:
        particle = self._diagrams.model.particles[line.pdg]
        sign = self._exchange_sign(line.legs, as_bits(range(len(self._diagrams.particles))) ^ line.legs)
        for b, source in self._sources(particle, joins).items():
            for a, value in self._currents[line].items():
                if a.hand != b.hand or a.colour.is_singlet != b.colour.is_singlet:
                    continue
                colour = trace(product((a.colour, b.colour)))
                factor = -N_COLOURS * sign if particle.colour == 8 and a.colour.is_singlet else sign
                if not self._diagrams.only_gluons or may_join_gluon_basis(colour):
                    contraction = self._rules.contracted(particle.spin, a.hand, factor, value, source)
                    yield a.right_handed | b.right_handed, colour.links, contraction
