"""A subprocess's diagrams, ready to square."""

import functools
from collections.abc import Sequence

import numpy as np

from hepnest.amplitudes.colour import colour_matrix, gluon_basis_matrix
from hepnest.amplitudes.currents import Currents
from hepnest.amplitudes.diagrams import Diagrams, Propagator
from hepnest.amplitudes.helicity_sum import HelicitySum
from hepnest.amplitudes.unrolling import FlatGraph
from hepnest.model.particles import VECTOR
from hepnest.numerics.arrays import Array
from hepnest.numerics.bits import as_bits


class Amplitude:
    """|M|², averaged over incoming and summed over outgoing spins and colours.

    With `leading_colour`, the result has a column for each of `flows`, squared on its own.
    `polarisation` is the mean helicity of each incoming particle, from −1 to 1.
    """

    def __init__(self, diagrams: Diagrams, leading_colour: bool = False, polarisation: Sequence[float] = ()) -> None:
        self._diagrams, self._polarisation, self._leading_colour = diagrams, polarisation, leading_colour
        self._graph = FlatGraph(diagrams, Currents(diagrams, leading_colour))
        self.flows = self._graph.flows
        self._vectors = as_bits(leg for leg, particle in enumerate(diagrams.particles) if particle.spin == VECTOR)
        self._polarised_vectors = self._vectors & as_bits(leg for leg, degree in enumerate(polarisation) if degree)

    @property
    def n_operations(self) -> int:
        """Per event. One takes about 0.7 ns."""
        return self._summed.n_operations if self.flows else 0

    def __call__(self, momenta: Array, alpha_s: Array, without: Propagator | None = None) -> Array:
        """(n, at least legs, 4) and (n,) -> (n,) or (n, flows). Diagrams with `without` are left out."""
        if not self.flows:  # every diagram is forbidden by handedness
            return np.zeros(len(momenta))
        poles = self._summed.poles
        if without:
            poles = poles.copy()
            poles[self._graph.poles[without.legs, without.particle.mass, without.width], 3] = 0
        squared = self._summed(momenta, alpha_s, poles)
        return squared if self._leading_colour else squared[:, 0]

    def draw_helicities(self, momenta: Array, alpha_s: Array, rng: np.random.Generator) -> Array:
        """(n, legs), in proportion to their share of |M|², in the frame of the momenta."""
        return self._by_helicity.draw(momenta, alpha_s, rng)

    @functools.cached_property
    def _summed(self) -> HelicitySum:
        return self._helicity_sum(circular=self._polarised_vectors)

    @functools.cached_property
    def _by_helicity(self) -> HelicitySum:
        return self._summed if self._vectors == self._polarised_vectors else self._helicity_sum(circular=self._vectors)

    def _helicity_sum(self, circular: int) -> HelicitySum:
        return HelicitySum(self._graph, self._triangle, self._polarisation, circular)

    @functools.cached_property
    def _triangle(self) -> Array:
        """The lower triangle that gives the same quadratic form as the colour matrix."""
        particles = self._diagrams.particles
        if self._leading_colour:
            return np.zeros((0, 0))
        if self._diagrams.only_gluons:
            matrix = gluon_basis_matrix(self.flows, len(particles))
        else:
            matrix = colour_matrix(self.flows, [leg for leg, particle in enumerate(particles) if particle.colour == 8])
        return np.tril(matrix) + np.tril(matrix, -1)
