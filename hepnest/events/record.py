"""Events as arrays, and what is known of the run that made them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from hepnest.model.particles import Particle
from hepnest.numerics.arrays import Array
from hepnest.sampling.estimate import Estimate

UNKNOWN_HELICITY = 9
# Named weights. The scale factors are in NanoAOD's order.
SCALE_VARIATIONS = {f"MUR={r:g} MUF={f:g}": (r, f) for r in (0.5, 1.0, 2.0) for f in (0.5, 1.0, 2.0)}
SEVEN_POINTS = [name for name, (r, f) in SCALE_VARIATIONS.items() if 0.5 <= r / f <= 2]
PDF_PREFIX = "PDF="
_BY_LEG = ("momenta", "pdg", "masses", "colours", "helicities")


def weight_kind(name: str) -> str:
    """As NanoAOD has it in LHEScaleWeight, LHEPdfWeight and LHEReweightingWeight."""
    return "Scale" if name in SCALE_VARIATIONS else "Pdf" if name.startswith(PDF_PREFIX) else "Reweighting"


@dataclass(frozen=True, repr=False)
class CrossSection(Estimate):
    """Or a width. `variations` holds its value for each named weight."""

    variations: Mapping[str, float] = field(default_factory=dict)

    @property
    def scale_envelope(self) -> tuple[float, float] | None:
        """The lowest and highest of the seven scale choices within a factor of two of each other."""
        values = [self.variations[name] for name in SEVEN_POINTS if name in self.variations]
        return (min(values), max(values)) if values else None

    def reweighted(self, before: Array, after: Array, varied_sums: Array) -> CrossSection:
        """From the ratio of two sums over the same events, whose error vanishes as the change does."""
        factor, unit = after.sum() / before.sum(), self.value / before.sum()
        error = np.hypot(self.error * factor, unit * np.linalg.norm(after - factor * before))
        variations = dict(zip(self.variations, (unit * varied_sums).tolist(), strict=True))
        return replace(self, value=float(self.value * factor), error=float(error), variations=variations)

    def as_dict(self) -> dict[str, Any]:
        names = ("value", "error", "unit", "n_calls", "seed", "method", "caveat", "variations", "scale_envelope")
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        return f"{self} ({self.caveat or 'as the file states'})" if self.method == "file" else super().__repr__()

    def __str__(self) -> str:
        if not self.scale_envelope or not self.value:
            return super().__str__()
        low, high = ((side - self.value) / abs(self.value) for side in self.scale_envelope)
        return f"{super().__str__()}, scale {high:+.1%} {low:+.1%}"


@dataclass(frozen=True)
class RunInfo:
    cross_section: CrossSection
    n_events: int
    streams: tuple[tuple[int, int | None], ...]  # the seed and job of each run that the events come from
    beam_pdg: tuple[int, ...]  # one, for a decay
    beam_energies: tuple[float, ...]
    pdf_id: int
    alpha_qed: float
    largest_weight: float
    has_colour_flows: bool
    names: Mapping[str, tuple[int, ...]]  # the ids that the names in observables stand for
    invisible: tuple[int, ...]
    new_particles: tuple[Particle, ...]
    setup: dict[str, Any]

    @property
    def weight_names(self) -> list[str]:
        return list(self.cross_section.variations)

    def momentum_fractions(self, momenta: Array) -> Array:
        """(n, 2), from laboratory momenta. They are 1 for a decay."""
        return momenta[:, :2, 0] / self.beam_energies if len(self.beam_pdg) == 2 else np.ones((len(momenta), 2))


@dataclass(frozen=True, repr=False, eq=False)
class EventBatch:
    """External legs in the order of the process string, in the laboratory frame and in GeV, padded with zeros."""

    momenta: Array  # (n, legs, 4)
    pdg: Array  # (n, legs)
    masses: Array  # (n, legs)
    colours: Array  # (n, legs, 2): LHE's colour and anticolour tags
    helicities: Array  # (n, legs): −1, 0 or 1 in the partons' rest frame, or 9 if unknown
    resonances: Array  # (n, any, 2): an id, and the legs it decays to as bits. Mothers come first
    weights: Array  # (n,); their mean is the cross section
    variations: Array  # (n, named weights), in the same units
    x: Array  # (n, 2): the beams' momentum fractions
    mu_r: Array
    mu_f: Array
    alpha_s: Array

    @staticmethod
    def joined(batches: Sequence[EventBatch], n_legs: int = 0) -> EventBatch:
        by_column = zip(fields(EventBatch), zip(*(batch.columns for batch in batches), strict=True), strict=True)
        return EventBatch(*(_stacked(parts, n_legs * (column.name in _BY_LEG)) for column, parts in by_column))

    @property
    def columns(self) -> list[Array]:
        return [getattr(self, column.name) for column in fields(EventBatch)]

    @property
    def vectors(self) -> Any:
        """An (n, legs) view of the momenta as a `vector` array, with .pt, .eta, .mass and so on."""
        import vector

        components = np.dtype([(name, np.float64) for name in "txyz"])
        return np.ascontiguousarray(self.momenta).view(components)[..., 0].view(vector.MomentumNumpy4D)

    def scaled(self, factor: float) -> EventBatch:
        return replace(self, weights=self.weights * factor, variations=self.variations * factor)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: slice | Array) -> EventBatch:
        if isinstance(rows, slice):
            return EventBatch(*(column[rows] for column in self.columns))
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        return EventBatch(*(column.take(chosen, axis=0) for column in self.columns))  # faster than indexing

    def __repr__(self) -> str:
        return f"EventBatch({len(self):,} events)"


def _stacked(parts: Sequence[Array], least_width: int) -> Array:
    if parts[0].ndim == 1:
        return np.concatenate(parts)
    width = max(least_width, *(part.shape[1] for part in parts))
    gaps = [[(0, 0), (0, width - part.shape[1]), *[(0, 0)] * (part.ndim - 2)] for part in parts]
    return np.concatenate([np.pad(part, gap) if gap[1][1] else part for part, gap in zip(parts, gaps, strict=True)])
