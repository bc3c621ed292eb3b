"""Sums of products, built symbolically, with repeated ones shared even if they differ by a factor."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from hepnest.amplitudes.kernel import I_SLOT, POWER_SLOT
from hepnest.amplitudes.nodes import SCALE, TWICE_DOT


class Value(NamedTuple):
    node: int
    factor: complex = 1.0


class Term(NamedTuple):
    product: int
    a: int
    b: int
    coefficient: complex


class Node(NamedTuple):
    """One value for each helicity of `legs`. An input has a slot and no terms."""

    size: int
    legs: int
    terms: tuple[Term, ...] = ()
    slot: int = 0
    is_real_input: bool = False


def term(coefficient: complex, product: int, a: Value, b: Value) -> Term:
    return Term(product, a.node, b.node, coefficient * a.factor * b.factor)


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._known: dict[tuple, int] = {}
        self.one = self.input(1, POWER_SLOT, is_real=True)

    def input(self, size: int, slot: int, legs: int = 0, is_real: bool = False) -> Value:
        return Value(self._shared(("input", size, slot), Node(size, legs, (), slot, is_real)))

    def sum(self, size: int, terms: Iterable[Term]) -> Value:
        merged = self._merged(terms)
        if size == 4:
            merged = self._factorised(merged)
        if len(merged) == 1 and merged[0].product == SCALE and merged[0].a == self.one.node:
            return Value(merged[0].b, merged[0].coefficient)
        factor = max((t.coefficient for t in merged), key=abs, default=0.0)
        scaled = self._with_real_coefficients([Term(*t[:3], t.coefficient / factor) for t in merged])
        key = (size, *((*t[:3], f"{t.coefficient:.14g}") for t in scaled))
        return Value(self._shared(key, self._node(size, scaled)), factor)

    def result(self, terms: Iterable[Term]) -> int:
        """A scalar node that holds exactly this sum, with no factor left over."""
        node = self._node(1, self._with_real_coefficients(self._merged(terms)))
        return self._shared(node, node)

    def scaled(self, scalar: Value, value: Value) -> Value:
        return self.sum(self.nodes[value.node].size, [term(1.0, SCALE, scalar, value)])

    def dot(self, a: Value, b: Value) -> Value:
        return self.sum(1, [term(0.5, TWICE_DOT, *sorted((a, b), key=lambda value: value.node))])

    def _factorised(self, terms: list[Term]) -> list[Term]:
        """a V + b V = (a + b) V, where the scalar sum depends on fewer helicities."""
        scalars = defaultdict(list)
        for t in terms:
            if t.product == SCALE:
                scalars[t.b].append(Term(SCALE, self.one.node, t.a, t.coefficient))
        grouped = [term(1.0, SCALE, self.sum(1, parts), Value(vector)) for vector, parts in scalars.items()]
        return self._merged(grouped + [t for t in terms if t.product != SCALE])

    def _with_real_coefficients(self, terms: list[Term]) -> list[Term]:
        """The kernel has no others, which keeps the common case fast. An imaginary part gets a term of its own."""
        real = []
        for product, a, b, coefficient in terms:
            real.append(Term(product, a, b, coefficient.real))
            if abs(coefficient.imag) > 1e-15 * abs(coefficient):
                real.append(Term(product, self.scaled(self.input(1, I_SLOT), Value(a)).node, b, coefficient.imag))
        return real

    @staticmethod
    def _merged(terms: Iterable[Term]) -> list[Term]:
        totals: dict[tuple[int, int, int], complex] = defaultdict(float)
        for t in terms:
            totals[t[:3]] += t.coefficient
        return [Term(*key, total) for key, total in sorted(totals.items()) if total]

    def _node(self, size: int, terms: list[Term]) -> Node:
        legs = 0
        for t in terms:
            legs |= self.nodes[t.a].legs | self.nodes[t.b].legs
        return Node(size, legs, tuple(terms))

    def _shared(self, key: tuple, node: Node) -> int:
        if key not in self._known:
            self._known[key] = len(self.nodes)
            self.nodes.append(node)
        return self._known[key]
