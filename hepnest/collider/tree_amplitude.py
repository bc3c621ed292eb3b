"""A Standard Model amplitude as a process uses it: |M|² for weights, and a history for each event."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hepnest.amplitudes.amplitude import Amplitude
from hepnest.amplitudes.colour import colour_tags, links_of
from hepnest.amplitudes.diagrams import Diagrams, Propagator
from hepnest.amplitudes.helicity_sum import Drawn
from hepnest.numerics.arrays import Array, Floats1, Floats2, Floats3, Ints1, integers
from hepnest.numerics.jit import kernel
from hepnest.numerics.lorentz import read_legs, square, total
from hepnest.numerics.memory import workspace, write_column
from hepnest.numerics.simd import LANES

RESONANCE_WINDOW = 15.0  # widths


class History(NamedTuple):
    """As `EventBatch` holds them."""

    colours: Array
    helicities: Array
    resonances: Array


class TreeAmplitude:
    has_colour_flow = True

    def __init__(self, diagrams: Diagrams, polarisation: Sequence[float] = ()) -> None:
        self.diagrams, self._polarisation = diagrams, polarisation

    @property
    def cost(self) -> float:
        return 1e-7 + 7e-10 * self._amplitude.n_operations

    def __call__(self, points: Array, alpha_s: Array) -> Array:
        squared = self._amplitude(points, alpha_s)
        return np.where(squared < np.inf, squared, 0.0)  # rounding can land exactly on a harmless pole

    def coupling_ratio(self, points: Array, alpha_s: Array, varied: Array) -> Array:
        powers = {centre.g_s_power for centre in self.diagrams.centres}
        return (varied / alpha_s) ** powers.pop() if len(powers) == 1 else self(points, varied) / self(points, alpha_s)

    def history(self, points: Array, alpha_s: Array, rng: np.random.Generator) -> History:
        """A flow is drawn in proportion to its square at leading colour."""
        drawn = self._amplitude.draw(points, alpha_s, rng)
        return History(self._tags.take(drawn.flows, axis=0), drawn.helicities, self._resonances(points, alpha_s, drawn))

    @functools.cached_property
    def _amplitude(self) -> Amplitude:
        return Amplitude(self.diagrams, self._polarisation)

    @functools.cached_property
    def _tags(self) -> Array:
        return np.array(
            [
                colour_tags(flow, len(self.diagrams.particles), self.diagrams.n_incoming)
                for flow in self._amplitude.leading_flows
            ]
        )

    @functools.cached_property
    def _peaks(self) -> list[Propagator]:
        """Larger sets of legs first."""
        peaks = {
            found
            for found in self.diagrams.propagators.values()
            if found.legs in self.diagrams.decayed or (found.width and self.diagrams.is_reachable(found))
        }
        return sorted(peaks, key=lambda peak: (-peak.legs.bit_count(), peak))

    @functools.cached_property
    def _fits(self) -> Array:
        """Whether each peak can carry the colour of each flow."""
        return np.array([[_carries_colour(p, flow) for flow in self._amplitude.leading_flows] for p in self._peaks])

    def _resonances(self, points: Array, alpha_s: Array, drawn: Drawn) -> Array:
        """A propagator is written if it is near its pole, fits the colour flow, and gives over half of |M|².

        A decay that was asked for is always written.
        """
        n, n_outgoing = len(points), len(self.diagrams.particles) - self.diagrams.n_incoming
        resonances, n_written = np.zeros((n, n_outgoing - 1, 2), dtype=int), np.zeros(n, dtype=int)
        remainders, squared_masses = np.ones((len(self._peaks), n)), np.empty((n, len(self._peaks)))
        if self._peaks:
            _squared_masses(
                points, integers([peak.legs for peak in self._peaks]), workspace(4 * points.shape[1]), squared_masses
            )
        for k, peak in enumerate(self._peaks):
            if self.diagrams.decayed.get(peak.legs) == peak.particle.pdg:
                remainders[k] = -1.0
                continue
            distance = np.abs(np.sqrt(np.maximum(squared_masses[:, k], 0)) - peak.particle.mass)
            rows = np.flatnonzero(self._fits[k].take(drawn.flows) & (distance < RESONANCE_WINDOW * peak.width))
            without = self._amplitude(points.take(rows, axis=0), alpha_s[rows], without=peak)
            remainders[k, rows] = np.abs(without / drawn.squared[rows])
        for k, peak in enumerate(self._peaks):
            rivals = [i for i, other in enumerate(self._peaks) if i != k and _conflict(peak.legs, other.legs)]
            rows = np.flatnonzero(remainders[k] < remainders[rivals].min(axis=0, initial=0.5))
            at = 2 * (rows * (n_outgoing - 1) + n_written[rows])
            resonances.put(at, peak.particle.pdg)
            resonances.put(at + 1, peak.legs)
            n_written[rows] += 1
        return resonances


@kernel
def _squared_masses(points: Floats3, sets_of_legs: Ints1, work: Floats1, out: Floats2) -> None:
    for row in range(0, len(points), LANES):
        read_legs(points, row, points.shape[1], work)
        for k, legs in enumerate(sets_of_legs):
            write_column(out, row, k, square(total(work, legs, 0)))


def _conflict(a: int, b: int) -> bool:
    return a == b or a & b not in (0, a, b)


def _carries_colour(peak: Propagator, flow: int) -> bool:
    crossings = [(peak.legs >> source & 1) - (peak.legs >> target & 1) for source, target in links_of(flow)]
    return (crossings.count(1), crossings.count(-1)) == (
        peak.particle.colour in (3, 8),
        peak.particle.colour in (-3, 8),
    )
