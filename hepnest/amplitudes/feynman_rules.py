"""The Lorentz structures of vertices and propagators, as terms of a graph.

A current solves the field equations order by order, so no factors of i appear. An antifermion's current is the
charge conjugate column, which obeys the same propagator. Two columns contract as [χ_L ψ_L] − [χ_R ψ_R].
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from hepnest.amplitudes.graph import Graph, Term, Value, term
from hepnest.amplitudes.kernel import FIRST_LEG_SLOT
from hepnest.amplitudes.nodes import OUTER, SCALE, SLASH_LEFT, SLASH_RIGHT, SPINOR_DOT, TWICE_DOT
from hepnest.amplitudes.wavefunctions import LEG_SLOTS, MOMENTUM
from hepnest.model.particles import FERMION, SCALAR, VECTOR, Vertex
from hepnest.numerics.bits import members

LEFT, RIGHT = 0, 1  # bosons count as LEFT
SIZES = {SCALAR: 1, FERMION: 2, VECTOR: 4}
_SLASH = (SLASH_LEFT, SLASH_RIGHT)


class Field(NamedTuple):
    value: Value
    legs: int
    hand: int


Source = tuple[int, list[Term]]  # a handedness, and terms that add to the current


class FeynmanRules:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._momentum = functools.cache(self._combine_momenta)

    def source(self, vertex: Vertex, fields: Sequence[Field | None]) -> Source:
        """The derivative of a vertex by the field that is missing from it."""
        missing = fields.index(None)
        after = [field for field in (*fields[missing:], *fields[:missing]) if field]
        if vertex.lorentz in ("FVF", "FSF"):
            return self._fermionic(vertex, missing, *after)
        (coupling,) = vertex.couplings
        if vertex.lorentz == "VVV":
            return LEFT, self._three_vectors(coupling, *after)
        if vertex.lorentz == "VVVV":
            a, b, c = (field.value for field in after)
            pairings = ((2.0, a, c, b), (-1.0, a, b, c), (-1.0, b, c, a))
            return LEFT, [term(n * coupling, SCALE, self.graph.dot(x, y), z) for n, x, y, z in pairings]
        if vertex.lorentz == "SVS":
            return LEFT, [self._scalar_current(coupling, missing, *after)]
        if vertex.lorentz == "GGS":
            return LEFT, self._field_strengths(coupling, fields)
        values = [field.value for field in fields if field]
        if vertex.lorentz == "VVS" and missing >= 2:
            values[:2] = [self.graph.dot(*values[:2])]
        scalar = functools.reduce(self.graph.scaled, values[1:] or [self.graph.one])
        return LEFT, [term(coupling, SCALE, scalar, values[0])]

    def propagated(self, spin: int, mass: complex, source: Field, pole: Value) -> list[Source]:
        """`pole` is 1/(p² − M² + iMΓ)."""
        value, hand = source.value, source.hand
        if spin == SCALAR:
            return [(hand, [term(-1.0, SCALE, pole, value)])]
        plain = [term(1.0, SCALE, pole, value)]
        if spin == VECTOR and not mass:
            return [(hand, plain)]
        momentum = self._momentum((source.legs, 1))
        over_pole = self.graph.scaled(pole, momentum)
        if spin == VECTOR:
            return [(hand, [*plain, term(-1 / mass**2, SCALE, self.graph.dot(momentum, value), over_pole)])]
        flipped = (1 - hand, [term(-1.0, _SLASH[hand], over_pole, value)])
        return [flipped, (hand, [term(-mass, SCALE, pole, value)])] if mass else [flipped]

    @staticmethod
    def contracted(spin: int, hand: int, coefficient: complex, a: Value, b: Value) -> Term:
        if spin == FERMION:
            return term(coefficient if hand == LEFT else -coefficient, SPINOR_DOT, a, b)
        return term(coefficient / 2, TWICE_DOT, a, b) if spin == VECTOR else term(coefficient, SCALE, a, b)

    def _fermionic(self, vertex: Vertex, missing: int, first: Field, second: Field) -> Source:
        couplings, is_vector = vertex.couplings, vertex.lorentz == "FVF"
        if missing == 1:
            psi, chi = first, second
            if is_vector == (psi.hand == chi.hand):
                return LEFT, []
            if not is_vector:
                return LEFT, [self.contracted(FERMION, psi.hand, couplings[psi.hand], chi.value, psi.value)]
            right, left = (chi, psi) if psi.hand == LEFT else (psi, chi)
            return LEFT, [term(2 * couplings[psi.hand], OUTER, right.value, left.value)]
        boson, fermion = (first, second) if missing == 0 else (second, first)
        hand = fermion.hand
        if not is_vector:
            return hand, [term(couplings[hand], SCALE, boson.value, fermion.value)]
        coupling = couplings[hand] if missing == 0 else -couplings[1 - hand]
        return 1 - hand, [term(coupling, _SLASH[hand], boson.value, fermion.value)]

    def _three_vectors(self, coupling: complex, a: Field, b: Field) -> list[Term]:
        dot = self.graph.dot
        return [
            term(coupling, SCALE, dot(a.value, b.value), self._momentum((a.legs, 1), (b.legs, -1))),
            term(coupling, SCALE, dot(a.value, self._momentum((a.legs, 1), (b.legs, 2))), b.value),
            term(-coupling, SCALE, dot(b.value, self._momentum((a.legs, 2), (b.legs, 1))), a.value),
        ]

    def _scalar_current(self, coupling: complex, missing: int, a: Field, b: Field) -> Term:
        if missing == 1:
            return term(coupling, SCALE, self.graph.scaled(a.value, b.value), self._momentum((a.legs, 1), (b.legs, -1)))
        vector, scalar, sign = (a, b, 1) if missing == 0 else (b, a, -1)
        along = self.graph.dot(vector.value, self._momentum((vector.legs, 1), (scalar.legs, 2)))
        return term(sign * coupling, SCALE, along, scalar.value)

    def _field_strengths(self, coupling: complex, fields: Sequence[Field | None]) -> list[Term]:
        """A sum of (a ∧ b)·(c ∧ d), where a field strength is k ∧ e for one boson and e ∧ e′ for two neighbours."""
        graph, (*bosons, scalar) = self.graph, fields
        others = tuple((field.legs, -1) for field in fields if field)
        e = [boson.value if boson else None for boson in bosons]
        k = [self._momentum((boson.legs, 1)) if boson else self._momentum(*others) for boson in bosons]
        if len(e) == 2:
            wedges: list[tuple[Value | None, ...]] = [(k[0], e[0], k[1], e[1])]
        elif len(e) == 3:
            wedges = [(k[i], e[i], e[i - 2], e[i - 1]) for i in range(3)]
        else:
            wedges = [(e[i], e[i + 1], e[i + 2], e[i - 1]) for i in range(2)]
        terms = []
        for a, b, c, d in wedges:
            for sign, *pairs in ((1, (a, c), (b, d)), (-1, (a, d), (b, c))):
                factors = [graph.dot(x, y) for x, y in pairs if x and y]
                if scalar:
                    (partner,) = (x or y for x, y in pairs if not (x and y))
                    factors = [graph.scaled(scalar.value, *factors), partner]  # type: ignore[list-item]
                terms.append(term(sign * coupling, SCALE, *factors))
        return terms

    def _combine_momenta(self, *multiples: tuple[int, int]) -> Value:
        graph = self.graph
        slots = ((n, FIRST_LEG_SLOT + LEG_SLOTS * leg + MOMENTUM) for legs, n in multiples for leg in members(legs))
        return graph.sum(4, [term(n, SCALE, graph.one, graph.input(4, slot, is_real=True)) for n, slot in slots])
