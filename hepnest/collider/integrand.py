"""dσ/dΦ of one subprocess, and its events."""

import copy
import functools
from typing import NamedTuple

import numpy as np

from hepnest.beams.pair import Partons
from hepnest.beams.pdf import PDF
from hepnest.collider.luminosity import Luminosity
from hepnest.collider.selection import PositiveQuantity, Selection
from hepnest.collider.setup import Setup
from hepnest.collider.subprocesses import Subprocess
from hepnest.events.record import EventBatch
from hepnest.numerics.arrays import Array
from hepnest.phasespace.collision import FLAVOUR, IS_PHYSICAL, ORIENTATION, SPLIT, Collision

PB_PER_INVERSE_GEV2 = 0.3893793721e9


class _Evaluated(NamedTuple):
    mu_r: Array
    mu_f: Array
    alpha_s: Array
    luminosity: Array
    flavours: Array
    densities: Array  # of those flavours


class SubprocessIntegrand:
    def __init__(self, setup: Setup, subprocess: Subprocess) -> None:
        self.subprocess, self._setup, beams = subprocess, setup, setup.beams
        self.selection = Selection(setup.cuts, subprocess.legs)
        masses, (mass_limits, pt_limits) = (
            tuple(particle.mass for particle in subprocess.particles),
            self.selection.limits,
        )
        self.collision = Collision(
            masses, len(beams.pdg), beams.sqrt_s, beams.vary, bool(beams.radiation), mass_limits, pt_limits
        )
        mu_r, mu_f = setup.scales[subprocess.process]
        self._mu_r = PositiveQuantity("scale", mu_r, subprocess.legs)
        self._mu_f = self._mu_r if mu_f is mu_r else PositiveQuantity("scale", mu_f, subprocess.legs)
        self._bias = None if setup.bias is None else PositiveQuantity("bias", setup.bias, subprocess.legs)
        self._is_biased = False
        self._luminosity = Luminosity(subprocess.flavours, beams)
        self._pdg = np.array([flavours.pdg for flavours in subprocess.flavours])

    @property
    def cost(self) -> float:
        return self.subprocess.amplitude.cost + (4e-7 if self.collision.varies else 1e-7)

    @property
    def species(self) -> list[int]:
        """A number for each leg, equal for identical particles unless a user's function could tell them apart."""
        if any(map(callable, self._setup.expressions)):
            return list(range(len(self.collision.masses)))
        return [particle.pdg for particle in self.subprocess.particles]

    def biased(self) -> SubprocessIntegrand:
        """The integrand times the bias, whose events have weights that undo it."""
        other = copy.copy(self)
        other._is_biased = True
        return other

    def __call__(self, points: Array) -> Array:
        values, (partons, momenta) = np.zeros(len(points)), self.laboratory(points)
        rows = self.selection.passing(momenta, points[:, -1, IS_PHYSICAL])
        if len(rows) < len(points):
            points, partons, momenta = points.take(rows, axis=0), partons.take(rows), momenta.take(rows, axis=0)
        found = self._evaluate(points, partons, momenta)
        factor = found.luminosity * self._inverse_flux(points) * self._bias_at(momenta)
        values[rows] = self.subprocess.amplitude(points, found.alpha_s) * factor
        return values

    def laboratory(self, points: Array) -> tuple[Partons, Array]:
        beams = self._setup.beams
        partons = beams.partons(points, SPLIT, ORIENTATION)
        return partons, beams.laboratory(points, len(self.collision.masses), partons)

    def events(self, points: Array, weights: Array, rng: np.random.Generator) -> EventBatch:
        if not self.collision.varies:
            points[:, -1, FLAVOUR] = rng.random(len(points))
        partons, momenta = self.laboratory(points)
        found = self._evaluate(points, partons, momenta)
        pdg, weights = self._pdg[found.flavours], weights / self._bias_at(momenta)
        colours, helicities, resonances = self.subprocess.amplitude.history(points, found.alpha_s, rng)
        turned = np.flatnonzero(partons.is_turned)
        for by_leg in (pdg, colours, helicities):
            by_leg[turned, :2] = by_leg[turned, 1::-1]
        return EventBatch(
            momenta=momenta,
            pdg=pdg,
            masses=np.tile(self.collision.masses, (len(points), 1)),
            colours=colours,
            helicities=helicities,
            resonances=resonances,
            weights=weights,
            variations=weights[:, None] * self._ratios(points, partons, found),
            x=partons.x,
            mu_r=found.mu_r,
            mu_f=found.mu_f,
            alpha_s=found.alpha_s,
        )

    def variation_ratios(self, points: Array) -> Array:
        partons, momenta = self.laboratory(points)
        return self._ratios(points, partons, self._evaluate(points, partons, momenta))

    def _evaluate(self, points: Array, partons: Partons, momenta: Array) -> _Evaluated:
        mu_r = self._mu_r(momenta)
        mu_f = mu_r if self._mu_f is self._mu_r else self._mu_f(momenta)
        alpha_s = (
            np.full(len(mu_r), self._fixed_alpha_s) if self._mu_r.fixed else self._setup.alpha_s(mu_r, self._setup.pdf)
        )
        return _Evaluated(
            mu_r, mu_f, alpha_s, *self._luminosity(partons, points[:, -1, FLAVOUR], self._setup.pdf, mu_f)
        )

    @functools.cached_property
    def _fixed_alpha_s(self) -> float:
        return self._setup.alpha_s(np.array([self._mu_r.fixed]), self._setup.pdf)[0]

    def _ratios(self, points: Array, partons: Partons, found: _Evaluated) -> Array:
        """(n, variations): each weight over the nominal one."""
        setup, amplitude = self._setup, self.subprocess.amplitude

        @functools.cache
        def coupling(k: float, pdf: PDF | None) -> Array | float:
            is_nominal = k == 1 and pdf is setup.pdf
            return (
                1.0
                if is_nominal
                else amplitude.coupling_ratio(points, found.alpha_s, setup.alpha_s(k * found.mu_r, pdf))
            )

        @functools.cache
        def densities(k: float, pdf: PDF | None) -> Array | float:
            if k == 1 and pdf is setup.pdf:
                return 1.0
            return self._luminosity.of_chosen(partons, found.flavours, pdf, k * found.mu_f) / found.densities

        ratios = np.empty((len(setup.variations), len(points)))
        for row, (_, mu_r, mu_f, pdf) in enumerate(setup.variations):
            ratios[row] = coupling(mu_r, pdf) * densities(mu_f, pdf)
        return ratios.T

    def _bias_at(self, momenta: Array) -> Array | float:
        return self._bias(momenta) if self._is_biased and self._bias else 1.0

    def _inverse_flux(self, points: Array) -> Array | float:
        if self._setup.is_decay:
            return 1 / (2 * self.collision.sqrt_s)
        return PB_PER_INVERSE_GEV2 / (4 * points[:, 0, 3] * (points[:, 0, 0] + points[:, 1, 0]))
