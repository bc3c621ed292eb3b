"""A graph of currents as arrays, and its values for every helicity."""

import itertools

import numpy as np

from hepnest.amplitudes.currents import Currents, n_open_helicities
from hepnest.amplitudes.diagrams import Diagrams
from hepnest.amplitudes.graph import Node
from hepnest.amplitudes.kernel import FIRST_LEG_SLOT
from hepnest.amplitudes.nodes import FIRST_REAL, SECOND_REAL
from hepnest.amplitudes.tape import ABSENT, Values, n_slots_of
from hepnest.amplitudes.wavefunctions import LEG_SLOTS
from hepnest.numerics.arrays import Array


class FlatGraph:
    """All that tapes need of the currents, in a small share of their memory."""

    def __init__(self, diagrams: Diagrams, currents: Currents) -> None:
        self.diagrams, self.poles, self.lowest_power = diagrams, currents.poles, currents.lowest_power
        self.flows = sorted({flow for amplitudes in currents.amplitudes for flow in amplitudes.nodes})
        self.leading_flows = sorted({flow for amplitudes in currents.amplitudes for flow in amplitudes.leading})
        self._sets = [(right_handed, weight) for *_, right_handed, weight in currents.amplitudes]
        results = [
            [nodes.get(flow, ABSENT) for flow in self.flows] + [leading.get(f, ABSENT) for f in self.leading_flows]
            for nodes, leading, *_ in currents.amplitudes
        ]
        self._results, graph = np.array(results, dtype=int), currents.graph.nodes
        self._order = _in_order_of_need(graph, self._results.T[self._results.T != ABSENT].tolist())
        self._nodes = np.array([(n.size, n.legs, n.slot, len(n.terms), n.is_real_input) for n in graph]).T
        numbers = itertools.chain.from_iterable(term for node in graph for term in node.terms)
        self._terms = np.fromiter(numbers, float).reshape(-1, 4)

    def helicity_table(self) -> tuple[Array, Array]:
        """The helicities of the legs, and the weight, for each row of the values' `amplitudes`."""
        digits, particles = _digits(self.diagrams).T, self.diagrams.particles
        states = np.concatenate([digits + (legs >> np.arange(len(particles)) & 1) for legs, _ in self._sets])
        # An outgoing particle's state is that of an incoming one with the opposite helicity.
        signs = [(p.spin > 1) * (1 if leg < self.diagrams.n_incoming else -1) for leg, p in enumerate(particles)]
        weights = np.repeat([weight for _, weight in self._sets], len(digits))
        return (np.array([-1, 1, 0])[states] * signs).astype(np.int8), weights

    def values(self, circular: int, with_leading: bool) -> Values:
        """Each node is repeated for the helicities of its own legs, and no others.

        Vectors are linearly polarised, but for the legs in `circular`. Leading flows follow the others.
        """
        sizes, legs, slots, counts, _ = self._nodes
        is_real, table, coefficients = self._with_real_operands(circular)
        sets, legs = np.unique(legs, return_inverse=True)
        local, examples = _helicity_indices(_digits(self.diagrams), sets)
        copies, first_values = local.max(axis=1)[legs[self._order]] + 1, np.zeros(len(sizes), dtype=int)
        first_values[self._order] = _starts(copies)

        def value(node: Array, helicity: Array) -> Array:
            return first_values[node] + local.take(legs[node] * local.shape[1] + helicity)

        node, copy = np.repeat(self._order, copies), _positions(copies)
        rows = np.repeat(_starts(counts)[node], counts[node]) + _positions(counts[node])
        (products, a, b), helicity = table.take(rows, axis=1), np.repeat(examples[legs[node], copy], counts[node])
        results = self._results[:, None]
        amplitudes = np.where(results == ABSENT, ABSENT, value(results, np.arange(local.shape[1])[:, None]))
        return Values(
            sizes=sizes[node],
            is_real=is_real[node],
            input_slots=np.where(slots[node], slots[node] + copy * n_slots_of(sizes, is_real)[node], 0),
            n_terms=counts[node],
            terms=np.stack([products, value(a, helicity), value(b, helicity)], axis=1),
            coefficients=coefficients[rows],
            amplitudes=amplitudes.reshape(-1, results.shape[2])[:, : None if with_leading else len(self.flows)],
            first_free_slot=FIRST_LEG_SLOT + LEG_SLOTS * len(self.diagrams.particles) + 2 * len(self.poles),
        )

    def _with_real_operands(self, circular: int) -> tuple[Array, Array, Array]:
        """Which nodes are real; then the terms, whose products say which operands are; and their coefficients."""
        sizes, legs, slots, counts, is_real_input = self._nodes
        (products, a, b), owners = self._terms[:, :3].astype(int).T, np.repeat(np.arange(len(sizes)), counts)
        is_real = np.where(slots, (is_real_input == 1) & (legs & circular == 0), sizes != 2)
        while (turn_complex := is_real[owners] & ~(is_real[a] & is_real[b])).any():
            is_real[owners[turn_complex]] = False
        a, b = np.where((sizes[owners] == 1) & is_real[b], (b, a), (a, b))
        products = products + FIRST_REAL * is_real[a] + SECOND_REAL * is_real[b]
        like_together = np.lexsort((products, owners))  # which the processor predicts best
        return is_real, np.stack([products, a, b])[:, like_together], self._terms[like_together, 3]


def _in_order_of_need(graph: list[Node], results: list[int]) -> Array:
    """A node comes just before its first use, while it is still in the cache."""
    order: dict[int, None] = {}

    def visit(node: int) -> None:
        for _, a, b, _ in graph[node].terms:
            if b not in order:
                visit(b)
            if a not in order:
                visit(a)
        order[node] = None

    for result in results:
        visit(result)
    return np.array(list(order), dtype=int)


def _digits(diagrams: Diagrams) -> Array:
    """(legs, overall helicities): the state of each leg."""
    counts = [n_open_helicities(particle) for particle in diagrams.particles]
    return np.indices(counts, dtype=np.int32).reshape(len(counts), -1)


def _helicity_indices(digits: Array, sets: Array) -> tuple[Array, Array]:
    """For each set of legs: its own index within each overall helicity, and an overall one for each own index."""
    local = np.zeros((len(sets), digits.shape[1]), dtype=np.int32)
    for leg, digit in enumerate(digits):
        inside = (sets >> leg & 1).astype(bool)
        local[inside] = local[inside] * (digit.max() + 1) + digit
    examples = np.zeros_like(local)
    np.put_along_axis(examples, local, np.arange(digits.shape[1]), axis=1)
    return local, examples


def _starts(lengths: Array) -> Array:
    return np.cumsum(lengths) - lengths


def _positions(lengths: Array) -> Array:
    """0, 1, ... within each of several runs laid end to end."""
    return np.arange(lengths.sum()) - np.repeat(_starts(lengths), lengths)
