"""A subprocess's diagrams, ready to square."""

import functools
from collections.abc import Sequence

import numpy as np

from hepnest.amplitudes.colour import colour_matrix, gluon_basis_matrix
from hepnest.amplitudes.currents import Currents
from hepnest.amplitudes.diagrams import Diagrams, Propagator
from hepnest.amplitudes.helicity_sum import Drawn, HelicitySum
from hepnest.amplitudes.unrolling import FlatGraph
from hepnest.numerics.arrays import Array


class Amplitude:
    """|M|², averaged over incoming and summed over outgoing spins and colours.

    `polarisation` is the mean helicity of each incoming particle, from −1 to 1.
    """

    def __init__(self, diagrams: Diagrams, polarisation: Sequence[float] = ()) -> None:
        self._graph, self._polarisation = FlatGraph(diagrams, Currents(diagrams)), polarisation
        self.leading_flows = self._graph.leading_flows

    @property
    def n_operations(self) -> int:
        """Per event. One takes about 0.7 ns."""
        return self._summed.n_operations if self._graph.flows else 0

    def __call__(self, momenta: Array, alpha_s: Array, without: Propagator | None = None) -> Array:
        """(n, at least legs, 4) and (n,) -> (n,). Diagrams with `without` are left out."""
        if not self._graph.flows:  # every diagram is forbidden by handedness
            return np.zeros(len(momenta))
        poles = self._summed.poles
        if without:
            poles = poles.copy()
            poles[self._graph.poles[without.legs, without.particle.mass, without.width], 3] = 0
        return self._summed(momenta, alpha_s, poles)

    def draw(self, momenta: Array, alpha_s: Array, rng: np.random.Generator) -> Drawn:
        return self._drawing.draw(momenta, alpha_s, rng)

    @functools.cached_property
    def _summed(self) -> HelicitySum:
        return HelicitySum(self._graph, self._triangle, self._polarisation, draws=False)

    @functools.cached_property
    def _drawing(self) -> HelicitySum:
        return HelicitySum(self._graph, self._triangle, self._polarisation, draws=True)

    @functools.cached_property
    def _triangle(self) -> Array:
        """The lower triangle that gives the same quadratic form as the colour matrix."""
        flows, particles = self._graph.flows, self._graph.diagrams.particles
        if self._graph.diagrams.only_gluons:
            matrix = gluon_basis_matrix(flows, len(particles))
        else:
            matrix = colour_matrix(flows, [leg for leg, particle in enumerate(particles) if particle.colour == 8])
        return np.tril(matrix) + np.tril(matrix, -1)
