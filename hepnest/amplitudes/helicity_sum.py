"""A tape, less the helicities that vanish or repeat at generic points."""

import math
from collections.abc import Sequence

import numpy as np

from hepnest.amplitudes.kernel import ROWS_AT_ONCE, run_tape
from hepnest.amplitudes.tape import Tape
from hepnest.amplitudes.unrolling import FlatGraph
from hepnest.numerics.arrays import Array, Floats1, Floats2, Ints1, floats
from hepnest.numerics.jit import kernel
from hepnest.numerics.lorentz import METRIC
from hepnest.numerics.memory import workspace
from hepnest.numerics.runner import check_cancelled
from hepnest.numerics.simd import LANES

_OPERATIONS_PER_CALL = 100_000_000  # about 0.1 s, after which Ctrl-C is seen


class HelicitySum:
    """One of each class of equal helicities is computed, with the weight of them all.

    Vectors in the legs of `circular` have definite helicity. The others are linearly polarised, which is faster.
    """

    def __init__(self, graph: FlatGraph, triangle: Array, polarisation: Sequence[float], circular: int) -> None:
        particles, self._n_incoming, self._triangle = graph.diagrams.particles, graph.diagrams.n_incoming, triangle
        self._legs = floats([(p.spin, p.mass, circular >> leg & 1) for leg, p in enumerate(particles)])
        self._process = self._legs, self._n_incoming, graph.lowest_power
        self.poles = floats([(legs, m * m, m * width, 1) for legs, m, width in graph.poles]).reshape(-1, 4)
        helicities, weights = graph.helicity_table()
        weights /= math.prod(p.n_helicities * abs(p.colour) for p in particles[: self._n_incoming])
        for leg, degree in enumerate(polarisation):
            weights *= 1 + degree * helicities[:, leg]
        values = graph.values(circular)
        classes = self._classes(values.tape(np.arange(len(weights))), len(weights))
        totals, sizes = (
            np.bincount(classes[classes >= 0], w[classes >= 0], len(classes)) for w in (weights, abs(weights))
        )
        kept = np.flatnonzero(np.abs(totals) > 1e-9 * sizes)
        members = np.flatnonzero(np.isin(classes, kept))
        members = members[np.argsort(classes[members], kind="stable")]
        self._tape, self._weights, self._sizes = values.tape(kept), totals[kept], sizes[kept]
        self._helicities, self._member_edges = helicities[members], np.cumsum(abs(weights[members]))

    @property
    def n_operations(self) -> int:
        """Per event. One takes about 0.7 ns."""
        return _n_operations(self._tape, self._triangle)

    def __call__(self, momenta: Array, alpha_s: Array, poles: Array) -> Array:
        """(n, 1), or without a colour matrix (n, flows)."""
        columns = np.zeros(len(self._weights), dtype=int)
        return self._run(self._tape, momenta, alpha_s, poles, self._weights, columns, self._triangle)

    def draw(self, momenta: Array, alpha_s: Array, rng: np.random.Generator) -> Array:
        sizes, columns = self._sizes, np.arange(len(self._sizes))
        if len(sizes) > 1:
            chosen = draw_columns(
                self._run(self._tape, momenta, alpha_s, self.poles, sizes, columns, self._triangle), rng
            )
        else:
            chosen = np.zeros(len(momenta), dtype=int)
        within = np.cumsum(sizes)[chosen] - rng.random(len(chosen)) * sizes[chosen]
        return self._helicities.take(np.searchsorted(self._member_edges[:-1], within), axis=0)

    def _run(
        self, tape: Tape, momenta: Array, alpha_s: Array, poles: Array, weights: Array, columns: Array, triangle: Array
    ) -> Array:
        n_flows = tape.parts.shape[1]
        out = np.empty((len(momenta), columns.max(initial=0) + 1 if len(triangle) else n_flows))
        program = (*tape[:4], weights[tape.helicities], columns[tape.helicities], triangle)
        memory = workspace(tape.n_slots), workspace(4 * len(self._legs) + ROWS_AT_ONCE * n_flows + out.shape[1])
        step = LANES * (1 + _OPERATIONS_PER_CALL // (LANES * (1 + _n_operations(tape, triangle))))
        for start in range(0, len(momenta), step):
            check_cancelled()
            rows = slice(start, start + step)
            run_tape(momenta[rows], alpha_s[rows], *self._process, poles, *program, *memory, out[rows])
        return out

    def _classes(self, tape: Tape, n: int) -> Array:
        """For each of n helicities, the first that it equals (by parity, say), or −1 if it vanishes."""
        classes = np.arange(n)
        if self._n_incoming == 1 or len(self._legs) == 3:
            return classes  # generic on-shell points are not to be had, and such tapes are short
        rng = np.random.default_rng(0)
        momenta = _generic_momenta(self._legs[:, 1], rng)
        triangle = self._triangle if len(self._triangle) else np.diag(1 + rng.random(tape.parts.shape[1]))
        alpha_s = rng.uniform(0.1, 0.2, len(momenta))
        values = self._run(tape, momenta, alpha_s, self.poles, np.ones(n), classes, triangle).T
        order = np.argsort(values[:, 0])
        ranked = values[order]
        is_new = np.append(True, ~np.all(np.abs(ranked[1:] - ranked[:-1]) <= 1e-10 * ranked[1:], axis=1))
        classes[order] = np.minimum.reduceat(order, np.flatnonzero(is_new))[np.cumsum(is_new) - 1]
        classes[np.all(values <= 1e-24 * values.sum(axis=0), axis=1) & values.any()] = -1
        return classes


def draw_columns(weights: Array, rng: np.random.Generator) -> Array:
    """One column for each row, in proportion to its weight."""
    chosen = np.empty(len(weights), dtype=int)
    _choose(weights, rng.random(len(weights)), chosen)
    return chosen


@kernel
def _choose(weights: Floats2, shares: Floats1, chosen: Ints1) -> None:
    for row in range(len(weights)):
        total, passed, n_passed = 0.0, 0.0, 0
        for weight in weights[row]:
            total += weight
        for weight in weights[row, :-1]:
            passed += weight
            n_passed += passed < shares[row] * total
        chosen[row] = n_passed


def _n_operations(tape: Tape, triangle: Array) -> int:
    return len(tape.terms) + tape.parts.size * len(triangle) // 16


def _generic_momenta(masses: Array, rng: np.random.Generator) -> Array:
    """Collisions in no special frame, half of them soft enough for the smallest mass to matter."""
    scales = np.resize([100.0, 3 * min(masses[masses > 0], default=30.0)], 8) + masses[:2].sum()
    momenta = rng.normal(size=(len(scales), len(masses), 4)) * scales[:, None, None]
    momenta[:, 3, 1:] = 4 * np.sign(momenta[:, 3, 1:]) * scales[:, None]
    momenta[:, 2, 1:] -= momenta[:, 3, 1:]
    momenta[..., 0] = np.sqrt(masses**2 + (momenta[..., 1:] ** 2).sum(axis=-1))
    total = momenta[:, 2:].sum(axis=1)
    s = (total**2 @ METRIC)[:, None]
    axis = momenta[:, 0] - total * ((momenta[:, 0] * total) @ METRIC)[:, None] / s
    share = (s + masses[0] ** 2 - masses[1] ** 2) / (2 * s)
    momenta[:, 0] = share * total + axis * np.sqrt((masses[0] ** 2 - share**2 * s) / (axis**2 @ METRIC)[:, None])
    momenta[:, 1] = total - momenta[:, 0]
    return momenta
