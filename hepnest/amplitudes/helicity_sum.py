"""A tape, less the helicities that vanish or repeat at generic points."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hepnest.amplitudes.kernel import ROWS_AT_ONCE, run_tape
from hepnest.amplitudes.tape import Tape
from hepnest.amplitudes.unrolling import FlatGraph
from hepnest.model.particles import VECTOR
from hepnest.numerics.arrays import Array, floats
from hepnest.numerics.bits import as_bits
from hepnest.numerics.lorentz import METRIC
from hepnest.numerics.memory import workspace
from hepnest.numerics.runner import check_cancelled
from hepnest.numerics.simd import LANES

_OPERATIONS_PER_CALL = 100_000_000  # about 0.1 s, after which Ctrl-C is seen
_NO_SHARES = np.zeros((0, 2))

Squaring = tuple[Array, Array, Array]  # the weights, columns and triangle of `run_tape`


class Drawn(NamedTuple):
    squared: Array
    helicities: Array  # (n, legs), in proportion to their share of |M|², in the frame of the momenta
    flows: Array  # positions among the leading flows, in proportion to their squares


class HelicitySum:
    """One of each class of equal helicities is computed, with the weight of them all.

    Unless it `draws`, unpolarised vectors are summed over linear polarisations, which is faster.
    """

    def __init__(self, graph: FlatGraph, triangle: Array, polarisation: Sequence[float], draws: bool) -> None:
        particles, n_incoming = graph.diagrams.particles, graph.diagrams.n_incoming
        polarised = as_bits(leg for leg, degree in enumerate(polarisation) if degree)
        vectors = as_bits(leg for leg, particle in enumerate(particles) if particle.spin == VECTOR)
        circular = vectors if draws else vectors & polarised
        self._legs = floats([(p.spin, p.mass, circular >> leg & 1) for leg, p in enumerate(particles)])
        self._process = self._legs, n_incoming, graph.lowest_power
        self.poles = floats([(legs, m * m, m * width, 1) for legs, m, width in graph.poles]).reshape(-1, 4)
        helicities, weights = graph.helicity_table()
        weights /= math.prod(p.n_helicities * abs(p.colour) for p in particles[:n_incoming])
        for leg, degree in enumerate(polarisation):
            weights *= 1 + degree * helicities[:, leg]
        values, classes = graph.values(circular, with_leading=draws), np.arange(len(weights))
        if n_incoming == 2 and len(particles) > 3:  # otherwise generic points are not to be had, and tapes are short
            classes = self._classes(values.tape(classes), len(classes), triangle)
        totals, sizes = (
            np.bincount(classes[classes >= 0], w[classes >= 0], len(classes)) for w in (weights, abs(weights))
        )
        kept = np.flatnonzero(np.abs(totals) > 1e-9 * sizes)
        members = np.flatnonzero(np.isin(classes, kept))
        members = members[np.argsort(classes[members], kind="stable")]
        self._tape, self._sizes = (tape := values.tape(kept)), sizes[kept]
        self._squaring = totals[kept][tape.helicities], tape.helicities * draws, triangle
        self._helicities, self._member_edges = helicities[members], np.cumsum(abs(weights[members]))
        self.n_operations = _n_operations(tape, triangle)

    def __call__(self, momenta: Array, alpha_s: Array, poles: Array) -> Array:
        return self._run(momenta, alpha_s, _NO_SHARES, poles, self._tape, self._squaring, 1)[:, 0]

    def draw(self, momenta: Array, alpha_s: Array, rng: np.random.Generator) -> Drawn:
        shares = rng.random((len(momenta), 2))
        squared, chosen, flows = self._run(momenta, alpha_s, shares, self.poles, self._tape, self._squaring, 3).T
        chosen = chosen.astype(int)
        within = np.cumsum(self._sizes)[chosen] - rng.random(len(chosen)) * self._sizes[chosen]
        helicities = self._helicities.take(np.searchsorted(self._member_edges[:-1], within), axis=0)
        return Drawn(squared, helicities, flows.astype(int))

    def _run(
        self, momenta: Array, alpha_s: Array, shares: Array, poles: Array, tape: Tape, squaring: Squaring, width: int
    ) -> Array:
        if not len(tape.parts):
            return np.zeros((len(momenta), width))
        out, program = np.empty((len(momenta), width)), (*self._process, *tape[:4], *squaring)
        n_scratch = 4 * len(self._legs) + len(tape.parts) + width + ROWS_AT_ONCE * tape.parts.shape[1]
        memory = workspace(tape.n_slots), workspace(n_scratch)
        step = LANES * (1 + _OPERATIONS_PER_CALL // (LANES * (1 + _n_operations(tape, squaring[2]))))
        for start in range(0, len(momenta), step):
            check_cancelled()
            rows = slice(start, start + step)
            run_tape(momenta[rows], alpha_s[rows], shares[rows], poles, *program, *memory, out[rows])
        return out

    def _classes(self, tape: Tape, n: int, triangle: Array) -> Array:
        """For each of n helicities, the first that it equals (by parity, say), or −1 if it vanishes."""
        rng = np.random.default_rng(0)
        momenta = _generic_momenta(self._legs[:, 1], rng)
        alpha_s = rng.uniform(0.1, 0.2, len(momenta))
        with_leading = np.diag(1 + rng.random(tape.parts.shape[1]))  # whose squares must be equal too
        with_leading[: len(triangle), : len(triangle)] = triangle
        squaring = np.ones(len(tape.parts)), tape.helicities, with_leading
        values = self._run(momenta, alpha_s, _NO_SHARES, self.poles, tape, squaring, n).T
        order, classes = np.argsort(values[:, 0]), np.empty(n, dtype=int)
        ranked = values[order]
        is_new = np.append(True, ~np.all(np.abs(ranked[1:] - ranked[:-1]) <= 1e-10 * ranked[1:], axis=1))
        classes[order] = np.minimum.reduceat(order, np.flatnonzero(is_new))[np.cumsum(is_new) - 1]
        classes[np.all(values <= 1e-24 * values.sum(axis=0), axis=1) & values.any()] = -1
        return classes


def _n_operations(tape: Tape, triangle: Array) -> int:
    return len(tape.terms) + len(tape.parts) * triangle.size // 16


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
