"""The densities through which an integrand is explored and sampled, and how hard it is explored."""

from collections.abc import Sequence

from hepnest.amplitudes.diagrams import Diagrams
from hepnest.collider.integrand import SubprocessIntegrand
from hepnest.model.particles import VECTOR
from hepnest.numerics.bits import as_bits
from hepnest.phasespace.channels import ChannelDensity
from hepnest.phasespace.collision import Collision
from hepnest.phasespace.flat import FlatDensity
from hepnest.phasespace.topologies import Pole, generic_channels, process_channels
from hepnest.sampling.density import Density
from hepnest.sampling.exploration import Effort
from hepnest.sampling.part import Lesson, Part
from hepnest.sampling.proposal import Integrand

# Channels already flatten every propagator, which leaves the nested run only cuts, PDFs and numerators to find.
# Its points stay close to their parents, so repeated fits would learn their noise.
_THROUGH_CHANNELS = Effort(
    n_first=2048, n_live=256, n_steps=1, tolerance=0.1, trial_rounds=2, patience=3, nats_per_fit=5
)


def unknown_part(integrand: Integrand, collision: Collision) -> Part:
    """Explored from flat RAMBO."""
    flat = FlatDensity.of(collision)
    densities: list[Density] = [flat]
    if collision.outgoing.bit_count() + collision.varies > 2:
        densities.append(generic_channels(collision))
    densities.append(flat.curved())
    return Part(
        integrand,
        densities,
        Effort(n_first=2**17, n_live=1024, n_steps=flat.n_dim + 3, tolerance=1e-4, trial_rounds=9, second_looks=4),
    )


def part_of(integrand: SubprocessIntegrand, lesson: Lesson | None = None) -> Part:
    collision, diagrams = integrand.collision, integrand.subprocess.amplitude.diagrams
    if diagrams is None:
        return unknown_part(integrand, collision)
    if not diagrams.propagators:
        return Part(integrand, [FlatDensity.of(collision)], _THROUGH_CHANNELS)
    density = channels(collision, diagrams, integrand.species)
    if lesson and (taught := density.taught_by(lesson.density)):
        return Part(integrand, [taught], _THROUGH_CHANNELS._replace(trial_rounds=1), lesson)
    return Part(integrand, [density], _THROUGH_CHANNELS)


def channels(
    collision: Collision, diagrams: Diagrams, species: Sequence[int] = (), least_relative_width: float = 0.0
) -> ChannelDensity:
    poles = {
        Pole(legs, particle.mass, max(width, least_relative_width * particle.mass))
        for legs, particle, width in diagrams.propagators.values()
    }
    radiated = as_bits(
        leg for leg, particle in enumerate(diagrams.particles) if particle.spin == VECTOR and not particle.mass
    )
    return process_channels(collision, poles, radiated, species)
