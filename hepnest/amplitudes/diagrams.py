"""All tree diagrams of a subprocess at once, as lines that join at vertices. All particles are incoming."""

import functools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hepnest.model.particles import GLUON, PHOTON, Model, Orders, Particle, Vertex
from hepnest.model.syntax import OrderLimit
from hepnest.numerics.bits import members


class Line(NamedTuple):
    """The sum of all subdiagrams that turn a set of legs into one particle, at given orders."""

    legs: int
    pdg: int
    orders: Orders = Orders()
    g_s_power: int = 0
    found: int = 0  # the required propagators that it holds, as bits


class Join(NamedTuple):
    """A vertex with a line in every slot but one."""

    vertex: Vertex
    lines: tuple[Line | None, ...]


class Centre(NamedTuple):
    """A central vertex, and the line that fills its last slot."""

    line: Line
    join: Join
    orders: Orders
    g_s_power: int


class Propagator(NamedTuple):
    """`legs` are all outgoing if it is time-like, and otherwise include the second beam."""

    legs: int
    particle: Particle  # as it travels toward those legs
    width: float


@dataclass(frozen=True)
class Diagrams:
    model: Model
    particles: tuple[Particle, ...]
    n_incoming: int
    joins: dict[Line, list[Join]]  # smaller lines first; external ones have no joins
    centres: list[Centre]
    decayed: dict[int, int]  # the ids of the particles whose decays were asked for, by their legs
    squared_limits: tuple[OrderLimit, ...] = ()
    space_like_widths: frozenset[int] = frozenset()  # species that keep theirs

    def restricted(self, limits: Sequence[OrderLimit]) -> Diagrams:
        """The diagrams within the limits, without the lines that none of them uses."""
        squared = tuple(limit for limit in limits if limit.squared)
        allowed = {c.orders for c in self.centres if all(limit.squared or limit.allows(c.orders) for limit in limits)}
        allowed = {a for a in allowed if any(all(limit.allows(a, b) for limit in squared) for b in allowed)}
        centres = [centre for centre in self.centres if centre.orders in allowed]
        used = {line for centre in centres for line in (centre.line, *centre.join.lines)}
        for line, joins in reversed(self.joins.items()):
            if line in used:
                used.update(part for join in joins for part in join.lines)
        kept = {line: joins for line, joins in self.joins.items() if line in used}
        return replace(self, joins=kept, centres=centres, squared_limits=squared)

    @functools.cached_property
    def only_gluons(self) -> bool:
        return all(line.pdg == GLUON for line in self.joins)

    @functools.cached_property
    def propagators(self) -> dict[Line, Propagator]:
        """Widths vanish if space-like, and for an external species unless one of its poles can be reached.

        In the complex-mass scheme they never do.
        """
        n_legs = len(self.particles)
        bare = {line: propagator_of(line, self.model, n_legs) for line, joins in self.joins.items() if joins}
        if self.model.complex_mass:
            return bare
        resonant = {abs(found.particle.pdg) for found in bare.values() if self.is_reachable(found)}
        stable = {abs(particle.pdg) for particle in self.particles} - resonant
        dropped = stable | {
            line
            for line, found in bare.items()
            if self.is_space_like(found) and abs(line.pdg) not in self.space_like_widths
        }
        return {
            line: found._replace(width=0.0) if {line, abs(line.pdg)} & dropped else found
            for line, found in bare.items()
        }

    def safe_for_forward_photons(self) -> Diagrams:
        """With a photon in the t channel, charged particles keep their widths in space-like propagators too.

        Otherwise its Ward identity fails as q² → 0, and single-W production comes out 10⁵ times too large.
        """
        propagators = self.propagators.values()
        if not any(found.particle.pdg == PHOTON and self.is_space_like(found) for found in propagators):
            return self
        return replace(
            self, space_like_widths=frozenset(abs(f.particle.pdg) for f in propagators if f.width and f.particle.charge)
        )

    def is_space_like(self, propagator: Propagator) -> bool:
        return bool(propagator.legs & ((1 << self.n_incoming) - 1))

    def is_reachable(self, propagator: Propagator) -> bool:
        """Whether a time-like propagator can be on shell at some collision energy."""
        masses = [particle.mass for particle in self.particles]
        products = sum(masses[leg] for leg in members(propagator.legs))
        if self.is_space_like(propagator) or propagator.particle.mass <= products:
            return False
        return self.n_incoming == 2 or propagator.particle.mass < masses[0] - (sum(masses[1:]) - products)

    def shape_and_strength(self) -> tuple[Hashable, float]:
        """Subprocesses of one shape have the same |M|², up to the ratio of their strengths."""
        index: dict[Line | None, int] = {line: k for k, line in enumerate(self.joins)}
        factors: dict[Line | None, complex] = {None: 1.0}

        def relative(terms: list[tuple[Vertex, tuple[Line | None, ...]]]) -> tuple[Hashable, complex]:
            scaled = [[c * math.prod(factors[line] for line in lines) for c in v.couplings] for v, lines in terms]
            factor = next((c for couplings in scaled for c in couplings if c), 1.0)
            rounded = (tuple(f"{c / factor + 0j:.12g}" if c else "" for c in couplings) for couplings in scaled)
            structures = ((vertex.lorentz, tuple(map(index.get, lines))) for vertex, lines in terms)
            return tuple(zip(structures, rounded, strict=True)), factor

        shape = []
        for line, joins in self.joins.items():
            particle = self.model.particles[line.pdg]
            terms, factors[line] = relative(list(joins))
            identity = particle.pdg if particle.width or line.legs in self.decayed else 0
            shape.append((line.legs, line[2:], particle.spin, particle.colour, particle.mass, identity, terms))
        terms, factor = relative([(centre.join.vertex, (*centre.join.lines, centre.line)) for centre in self.centres])
        orders = tuple((centre.orders, centre.g_s_power) for centre in self.centres)
        return (tuple(shape), terms, orders), abs(factor) ** 2


def propagator_of(line: Line, model: Model, n_legs: int) -> Propagator:
    particle = model.particles[line.pdg]
    if line.legs & 1:
        return Propagator(line.legs ^ ((1 << n_legs) - 1), particle, particle.width)
    return Propagator(line.legs, model.particles[particle.anti], particle.width)
