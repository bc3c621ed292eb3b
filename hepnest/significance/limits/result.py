"""An upper limit, or one for each mass of a scan."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, positive_number
from hepnest.numerics.arrays import Array
from hepnest.numerics.inputs import numbers
from hepnest.sampling.estimate import with_error
from hepnest.significance.limits.signals import EVENTS, STRENGTH, method_name, spread_rows
from hepnest.significance.results import for_json

CROSS_SECTION = "σ × BR [pb]"
_VALUES, _BANDS = ("observed", "error", "asymptotic"), ("bands", "band_errors", "asymptotic_bands")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class UpperLimit:
    """In a scan, each limit has a first axis like `masses`. A limit is infinite where nothing can be excluded."""

    observed: Any
    error: Any  # of the observed limit, from the finite number of toys
    bands: Array  # expected at −2σ, −1σ, the median, +1σ and +2σ
    band_errors: Array
    asymptotic: Any
    asymptotic_bands: Array
    by_toys: Any
    cl: float
    quantity: str
    masses: Array | None
    widths: Array | None
    label: str
    n_toys: int
    seed: int
    notes: tuple[str, ...]
    curves: tuple[Array, Array] | None  # strengths, and ln CLs observed and expected

    @property
    def expected(self) -> Any:
        """The median with no signal."""
        return self.bands.T[2]

    @property
    def expected_error(self) -> Any:
        return self.band_errors.T[2]

    @property
    def method(self) -> str:
        return method_name(self.by_toys)

    def cross_section(self, luminosity: float, efficiency: Any = 1.0) -> UpperLimit:
        """Limits on σ × BR in pb, for a luminosity in fb⁻¹. The efficiency includes the acceptance.

        In a scan it may depend on the mass, in any of the forms of a theory curve.
        """
        if self.quantity != EVENTS:
            raise HepnestError(f"Only a limit on events can become a cross section. This one is on {self.quantity}.")
        efficiency = self._along_masses("efficiency", efficiency)
        if not ((efficiency > 0) & (efficiency <= 1)).all():
            raise HepnestError("efficiency must be above 0 and at most 1, at every mass.")
        unit = 1000 * positive_number("luminosity", luminosity) * efficiency
        scaled = {name: getattr(self, name) / unit for name in _VALUES}
        scaled |= {name: getattr(self, name) / unit[..., None] for name in _BANDS}
        curves = self.curves and (self.curves[0] / unit, self.curves[1])
        return replace(self, quantity=CROSS_SECTION, curves=curves, **scaled)

    def by_width(self) -> list[UpperLimit]:
        """A scan over several widths as one scan for each, the narrowest first."""
        if self.masses is None or len(self.masses) == 1:
            return [self]
        names = (*_VALUES, *_BANDS, "by_toys", "masses", "widths")
        parts = np.split(np.arange(len(self.masses)), np.flatnonzero(self.masses == self.masses[0])[1:])
        return [replace(self, **{name: getattr(self, name)[rows] for name in names}) for rows in parts]

    def excluded(self, theory: Any, expected: bool = False) -> list[tuple[float, float]]:
        """The ranges of mass in which a prediction exceeds the limit.

        `theory` is a function of the mass, a value for each of `masses`, or a pair (masses, values) to interpolate.
        """
        masses, values = self._scanned(), self._along_masses("theory", theory)
        with np.errstate(divide="ignore"):
            gaps = np.nan_to_num(np.log(values / (self.expected if expected else self.observed)), nan=-99).clip(-99)
        turns = np.flatnonzero(np.diff(gaps > 0))
        crossings = masses[turns] + np.diff(masses)[turns] * gaps[turns] / (gaps[turns] - gaps[turns + 1])
        crossings = np.where(np.isnan(values[turns]), masses[turns + 1], crossings)
        crossings = np.where(np.isnan(values[turns + 1]), masses[turns], crossings)
        ends = [*masses[:1][gaps[:1] > 0], *crossings, *masses[-1:][gaps[-1:] > 0]]
        return [(float(low), float(high)) for low, high in zip(ends[::2], ends[1::2], strict=True)]

    def plot(self, output: str | os.PathLike | None = None, theory: Any = None) -> Any:
        """The limits against mass, with the bands of the narrowest width, or for one signal, CLs against its size."""
        from hepnest.plot.limits import Theory, against_mass, against_strength
        from hepnest.storage.pictures import picture_writer

        with picture_writer(output) as write:
            title = f"{100 * self.cl:g}% CL upper limit (CLs, {self._how()})"
            quantity = self.quantity.capitalize() if self.quantity in (EVENTS, STRENGTH) else self.quantity
            if self.curves and theory is None:
                return write(against_strength(self.curves[0], np.exp(self.curves[1]), self.cl, quantity, title))
            first, *wider = self.by_width()
            curve = None if theory is None else Theory(first._along_masses("theory", theory), first.excluded(theory))
            others = {f"Observed, {each.widths[0] / first.widths[0]:.3g} × the width": each.observed for each in wider}  # type: ignore[index]
            values, mass = np.column_stack([first.observed, first.bands]), self.label or "Mass [GeV]"
            return write(against_mass(first._scanned(), values, others, curve, mass, quantity, title))

    def as_dict(self) -> dict[str, Any]:
        names = (*_VALUES, "expected", "expected_error", *_BANDS, "cl", "quantity")
        more = ("method", "by_toys", "masses", "widths", "n_toys", "seed", "notes")
        return {name: for_json(getattr(self, name)) for name in names + more}

    def __repr__(self) -> str:
        toys = f", {self.n_toys:,} toys, seed {self.seed}" if self.n_toys else ""
        lines = [f"Upper limit on {self.quantity} at {100 * self.cl:g}% CL [CLs, {self._how()}{toys}]"]
        limits = np.column_stack([np.atleast_1d(self.observed), np.atleast_2d(self.bands)])
        errors = np.column_stack([np.atleast_1d(self.error), np.atleast_2d(self.band_errors)])
        if self.masses is None:
            observed, *bands = map(_shown, limits[0], errors[0], strict=True)
            lines.append(f"Observed: {observed}" + (f" (asymptotic: {self.asymptotic:.4g})" if self.by_toys else ""))
            lines.append("Expected: {2}; 68% within {1} to {3}, 95% within {0} to {4}".format(*bands))
        else:
            headings = ("Observed", "−2σ", "−1σ", "Expected", "+1σ", "+2σ")
            lines += spread_rows(("Mass", "Width", *headings), np.column_stack([self.masses, self.widths, limits]))  # type: ignore[list-item]
            if self.n_toys:
                shares = "".join(f"{share:>11.1%}" for share in (errors / limits).max(axis=0))
                lines.append(f"{'Largest error':>21}{shares}")
        return "\n  ".join([*lines, *self.notes])

    def _how(self) -> str:
        if self.method == "mixed":
            return f"toys at {self.by_toys.sum()} of {len(self.by_toys)} masses, else asymptotic"
        return self.method

    def _scanned(self) -> Array:
        if self.masses is None or len(self.masses) < 2 or (np.diff(self.masses) <= 0).any():
            raise HepnestError("A curve against mass needs a scan over masses, with one width. See by_width().")
        return self.masses

    def _along_masses(self, name: str, given: Any) -> Array:
        """NaN beyond the ends of a table."""
        if callable(given) and self.masses is not None:
            given = [given(mass) for mass in self.masses]
        values = numbers(name, given)
        if not (np.isfinite(values) & (values >= 0)).all():
            raise HepnestError(f"{name} must be finite and not negative.")
        if values.ndim == 2 and len(values) == 2 and self.masses is not None:
            x, y = values[:, np.argsort(values[0])]
            return np.exp(np.interp(self.masses, x, np.log(np.maximum(y, 1e-300)), left=np.nan, right=np.nan))
        if values.shape not in ((), np.shape(self.observed)):
            raise HepnestError(f"{name} needs one value, one for each mass, a pair (masses, values) or a function.")
        return np.broadcast_to(values, np.shape(self.observed))


def _shown(limit: float, error: float) -> str:
    return with_error(limit, error) if error > 1e-4 * limit else f"{limit:.4g}"
