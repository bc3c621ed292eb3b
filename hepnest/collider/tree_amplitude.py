"""A Standard Model amplitude as a process uses it: |M|² for weights, and a history for each event."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hepnest.amplitudes.amplitude import Amplitude
from hepnest.amplitudes.colour import colour_tags, links_of
from hepnest.amplitudes.diagrams import Diagrams, Propagator
from hepnest.amplitudes.helicity_sum import draw_columns
from hepnest.numerics.arrays import Array
from hepnest.numerics.bits import members
from hepnest.numerics.lorentz import METRIC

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
        return 1e-7 + 7e-10 * self._full.n_operations

    def __call__(self, points: Array, alpha_s: Array) -> Array:
        squared = self._full(points, alpha_s)
        return np.where(squared < np.inf, squared, 0.0)  # rounding can land exactly on a harmless pole

    def coupling_ratio(self, points: Array, alpha_s: Array, varied: Array) -> Array:
        powers = {centre.g_s_power for centre in self.diagrams.centres}
        return (varied / alpha_s) ** powers.pop() if len(powers) == 1 else self(points, varied) / self(points, alpha_s)

    def history(self, points: Array, alpha_s: Array, rng: np.random.Generator) -> History:
        """A flow is drawn in proportion to its square at leading colour."""
        several = len(self._leading.flows) > 1
        flows = draw_columns(self._leading(points, alpha_s), rng) if several else np.zeros(len(points), dtype=int)
        helicities = self._full.draw_helicities(points, alpha_s, rng)
        return History(self._tags.take(flows, axis=0), helicities, self._resonances(points, alpha_s, flows))

    @functools.cached_property
    def _full(self) -> Amplitude:
        return Amplitude(self.diagrams, polarisation=self._polarisation)

    @functools.cached_property
    def _leading(self) -> Amplitude:
        return Amplitude(self.diagrams, leading_colour=True, polarisation=self._polarisation)

    @functools.cached_property
    def _tags(self) -> Array:
        return np.array(
            [colour_tags(flow, len(self.diagrams.particles), self.diagrams.n_incoming) for flow in self._leading.flows]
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

    def _resonances(self, points: Array, alpha_s: Array, flows: Array) -> Array:
        """A propagator is written if it is near its pole, fits the colour flow, and gives over half of |M|².

        A decay that was asked for is always written.
        """
        n, n_outgoing = len(points), len(self.diagrams.particles) - self.diagrams.n_incoming
        resonances, n_written = np.zeros((n, n_outgoing - 1, 2), dtype=int), np.zeros(n, dtype=int)
        if not self._peaks:
            return resonances
        asked = [self.diagrams.decayed.get(peak.legs) == peak.particle.pdg for peak in self._peaks]
        squared, remainders = (
            None if all(asked) else self._full(points, alpha_s),
            np.tile(np.where(asked, -1.0, 1.0), (n, 1)),
        )
        for k, peak in enumerate(self._peaks):
            if squared is None or asked[k]:
                continue
            p = sum(points[:, leg] for leg in members(peak.legs))
            mass = np.sqrt(np.maximum(p**2 @ METRIC, 0))
            fits = np.array([_carries_colour(peak, flow) for flow in self._leading.flows])[flows]
            rows = np.flatnonzero(fits & (np.abs(mass - peak.particle.mass) < RESONANCE_WINDOW * peak.width))
            remainders[rows, k] = np.abs(self._full(points[rows], alpha_s[rows], without=peak) / squared[rows])
        for k, peak in enumerate(self._peaks):
            rivals = [i for i, other in enumerate(self._peaks) if i != k and _conflict(peak.legs, other.legs)]
            rows = np.flatnonzero(remainders[:, k] < remainders[:, rivals].min(axis=1, initial=0.5))
            resonances[rows, n_written[rows]] = peak.particle.pdg, peak.legs
            n_written[rows] += 1
        return resonances


def _conflict(a: int, b: int) -> bool:
    return a == b or a & b not in (0, a, b)


def _carries_colour(peak: Propagator, flow: int) -> bool:
    crossings = [(peak.legs >> source & 1) - (peak.legs >> target & 1) for source, target in links_of(flow)]
    return (crossings.count(1), crossings.count(-1)) == (
        peak.particle.colour in (3, 8),
        peak.particle.colour in (-3, 8),
    )
