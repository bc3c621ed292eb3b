"""The jobs of a process: its subprocesses, what is learned about them, and the results."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from hepnest.collider.integrand import SubprocessIntegrand
from hepnest.collider.parts import part_of
from hepnest.collider.selection import check_particles_exist, names_used
from hepnest.collider.setup import Setup
from hepnest.collider.singularities import check_finite, no_phase_space
from hepnest.collider.subprocesses import standard_subprocesses
from hepnest.collider.user_amplitude import user_subprocesses
from hepnest.collider.user_functions import describe
from hepnest.errors import EmptyRegionError, HepnestError
from hepnest.events.record import CrossSection, EventBatch, RunInfo
from hepnest.model.standard_model import FIELDS
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import offshoot
from hepnest.sampling.estimate import Estimate
from hepnest.sampling.generation import Store, generate, plan_events
from hepnest.sampling.integrator import Integrator
from hepnest.sampling.unweighting import Harvest


class Generator:
    """`teacher` is a similar process, whose proposals are the starting point."""

    def __init__(self, setup: Setup, teacher: Generator | None = None) -> None:
        self.setup, options, names = setup, setup.options, names_used(setup.expressions)
        if options.matrix_element is not None:
            subprocesses = user_subprocesses(setup, names)
        elif options.colour_flow is None:
            subprocesses = standard_subprocesses(setup.model, setup.processes, names, setup.polarisation)
        else:
            raise HepnestError("'colour_flow' is for a matrix_element of your own. Built-in amplitudes draw theirs.")
        outgoing = [name for found in subprocesses for name in found.names[len(setup.beams.pdg) :]]
        check_particles_exist(setup.expressions, [found.legs for found in subprocesses], outgoing)
        integrands = [SubprocessIntegrand(setup, subprocess) for subprocess in subprocesses]
        self.integrands = [integrand for integrand in integrands if integrand.collision.is_open]
        if not self.integrands:
            raise no_phase_space(setup, integrands)
        check_finite(setup, self.integrands)
        self._lessons = teacher._learned() if teacher else {}

    @functools.cached_property
    def integrator(self) -> Integrator:
        return Integrator([part_of(integrand, self._lessons.get(_key(integrand))) for integrand in self.integrands])

    @functools.cached_property
    def event_integrator(self) -> Integrator:
        return (
            self.integrator if self.setup.bias is None else Integrator([part_of(i.biased()) for i in self.integrands])
        )

    @property
    def has_colour_flows(self) -> bool:
        return all(integrand.subprocess.amplitude.has_colour_flow for integrand in self.integrands)

    @property
    def n_legs(self) -> int:
        return max(len(integrand.collision.masses) for integrand in self.integrands)

    def description(self) -> dict[str, Any]:
        if self.setup.options.matrix_element is not None:
            return self.setup.description() | {"matrix_element": describe(self.setup.options.matrix_element)}
        diagrams = [integrand.subprocess.amplitude.diagrams for integrand in self.integrands]
        orders = sorted({centre.orders for found in diagrams if found for centre in found.centres}, reverse=True)
        return self.setup.description() | {"orders": " + ".join(map(str, orders))}

    def integrate(self, rtol: float | None, method: str, seed: int, runner: Runner) -> CrossSection:
        with self._explaining_emptiness():
            estimate = self.integrator.integrate(rtol, method, seed, runner)
            if not self.setup.variations:
                return self.result(estimate, [])
            # Ratios of weights scatter far less than weights do, so a few more draws match the precision.
            n = max(0.04 * (estimate.value / (estimate.error or estimate.value)) ** 2, 2000)
            ratios, n_calls = self.integrator.mean_of(self._ratios, min(n, estimate.n_calls), seed, runner)
        return self.result(replace(estimate, n_calls=estimate.n_calls + n_calls), estimate.value * ratios)

    def prepare(self, n: int, runner: Runner) -> None:
        """Learn all that a job of n events needs."""
        with self._explaining_emptiness():
            plan_events(self.event_integrator, n, False, runner)
            if self.setup.bias is not None:
                self._unbiased(n, 0, runner)

    def generate(
        self, n: int, weighted: bool, seed: int, job: int | None, runner: Runner, store: Store[EventBatch]
    ) -> tuple[RunInfo, Iterable[EventBatch]]:
        own_seed = seed if job is None else offshoot(seed, job)
        with self._explaining_emptiness():
            build = functools.partial(_events, [part.integrand for part in self.event_integrator.parts], self.n_legs)
            batches = generate(self.event_integrator, n, weighted, own_seed, runner, build, store)
            estimate = batches.estimate
            if self.setup.bias is not None:
                plain = self._unbiased(n, own_seed, runner)
                estimate = replace(
                    plain, n_calls=plain.n_calls + estimate.n_calls, caveat=plain.caveat or estimate.caveat
                )
        largest, ratios = batches.factor, np.zeros(0)
        if weighted or self.setup.bias is not None or self.setup.variations:
            summaries = [
                (np.abs(b.weights).max(), np.abs(b.weights).sum(), b.weights.sum(), b.variations.sum(axis=0))
                for b in batches
            ]
            maxima, sizes, totals, varied = zip(*summaries, strict=True)
            exact = batches.size * n / sum(sizes) if self.setup.bias is None else 1.0
            batches, largest = replace(batches, factor=batches.factor * exact), max(maxima) * exact
            ratios = np.sum(varied, axis=0) / (sum(totals) or np.inf)
        beams, model = self.setup.beams, self.setup.model
        run = RunInfo(
            cross_section=self.result(replace(estimate, seed=seed), estimate.value * ratios),
            n_events=n,
            streams=((seed, job),),
            beam_pdg=beams.pdg,
            beam_energies=beams.energies,
            pdf_id=self.setup.pdf.lhapdf_id if self.setup.pdf else 0,
            alpha_qed=1 / model.parameters["aEWM1"],
            largest_weight=float(largest),
            has_colour_flows=self.has_colour_flows,
            names=model.names,
            invisible=tuple(pdg for pdg, particle in model.particles.items() if particle.is_invisible),
            new_particles=tuple(model.particles[pdg] for pdg in model.fields if pdg not in FIELDS),
            setup=self.description() | {"weighted": bool(weighted)},
        )
        return run, batches

    def _unbiased(self, n_events: int, seed: int, runner: Runner) -> Estimate:
        """Biased events sample the bulk too thinly to give σ."""
        return self.integrator.integrate(max(n_events**-0.5 / 3, 1e-3), "importance", seed, runner)

    def _learned(self) -> dict[Any, Any]:
        return {_key(self.integrands[index]): lesson for index, lesson in self.integrator.lessons().items()}

    @contextlib.contextmanager
    def _explaining_emptiness(self) -> Iterator[None]:
        try:
            yield
        except EmptyRegionError:
            raise no_phase_space(self.setup, self.integrands) from None

    def result(self, estimate: Estimate, varied: Iterable[float]) -> CrossSection:
        labels: Any = {"symbol": "Γ", "unit": "GeV"} if self.setup.is_decay else {"symbol": "σ", "unit": "pb"}
        variations = {
            variation.name: float(value) for variation, value in zip(self.setup.variations, varied, strict=True)
        }
        return CrossSection(**asdict(estimate) | labels, variations=variations)

    def _ratios(self, part: int, points: Array) -> Array:
        return self.integrands[part].variation_ratios(points)


def _events(integrands: list[Any], n_legs: int, found: dict[int, Harvest], rng: np.random.Generator) -> EventBatch:
    batches = [integrands[k].events(harvest.points, harvest.weights, rng) for k, harvest in found.items()]
    batch = EventBatch.joined(batches, n_legs)
    del batches  # one copy fewer at the peak
    return batch[rng.permutation(len(batch))]


def _key(integrand: SubprocessIntegrand) -> Any:
    return integrand.subprocess.process, integrand.subprocess.flavours[0].pdg
