"""What a resonance search found."""

import math
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.significance.poisson import signed_sigmas
from hepnest.significance.results import PValue, log_p_of
from hepnest.significance.search import Search

_MOST_CURVES = 4


@dataclass(frozen=True, repr=False, kw_only=True)
class ResonanceSearch:
    """`local_p` and `global_p` come from pseudo-experiments. `goodness_of_fit` is the background's alone."""

    search: Search
    best: int
    q0_scan: Array  # (widths, masses)
    n_signal: float
    with_signal: Array
    deviance: float
    goodness_of_fit: PValue
    local_p: PValue
    global_p: PValue
    gross_vitells_p: PValue
    caveat: str

    @property
    def q0(self) -> float:
        return float(self.q0_scan.flat[self.best])

    @property
    def mass(self) -> float | None:
        return self._of_best(self.search.masses)

    @property
    def width(self) -> float | None:
        return self._of_best(self.search.widths)

    @property
    def masses(self) -> Array:
        return self.search.hypotheses.masses[0]

    @property
    def p0(self) -> Array:
        """The asymptotic local p at each of the `masses`, for the best width there."""
        return np.exp(log_p_of(np.sqrt(self.q0_scan.max(axis=0))))

    @property
    def background(self) -> Array:
        return self.search.background.means[: self.search.model.n_counts]

    @property
    def asymptotic_p(self) -> PValue:
        """Local."""
        return PValue.exact(log_p_of(math.sqrt(self.q0)), "asymptotic")

    @property
    def trials_factor(self) -> float:
        return math.exp(max(self.global_p.log_value - self.local_p.log_value, 0))

    def plot(self, output: str | os.PathLike | None = None) -> Any:
        """The spectrum with the best signal, the scan of p₀, and the tail of q₀."""
        from hepnest.plot.significance import Binned, draw_scan, draw_spectrum, draw_tail, panels
        from hepnest.storage.pictures import picture_writer

        spectrum, is_scan = self.search.spectrum, len(self.masses) > 1
        sigmas = signed_sigmas(spectrum.observed, self.background, np.zeros(1))
        binned = Binned.of(spectrum.edges, spectrum.observed, self.background, sigmas, spectrum.label)
        with picture_writer(output) as write:
            figure, pictures = panels(2 + is_scan)
            draw_spectrum(pictures[0], binned._replace(with_signal=self.with_signal), self._headline)
            if is_scan:
                draw_scan(pictures[1], self.masses, self._curves, binned.label, f"Local {self.local_p}")
            if self.global_p.curve:
                draw_tail(pictures[-1], self.global_p.curve, self.q0, "Largest q₀", f"Global {self.global_p}")
            return write(figure)

    def as_dict(self) -> dict[str, Any]:
        numbers = ("mass", "width", "n_signal", "q0", "trials_factor", "deviance")
        p_values = ("local_p", "global_p", "asymptotic_p", "gross_vitells_p", "goodness_of_fit")
        scan = {"masses": self.masses.tolist(), "p0": self.p0.tolist()} if np.isfinite(self.masses).all() else {}
        return {
            **{name: getattr(self, name) for name in numbers},
            **{name: getattr(self, name).as_dict() for name in p_values},
            **scan,
            "toys": self.search.background.source_of_toys,
            "caveat": self._caveats,
            "seed": self.global_p.seed,
        }

    def __repr__(self) -> str:
        n_free = len(self.search.data) - len(self.search.background.parameters)
        p = repr(replace(self.global_p, caveat=self._caveats))
        lines = [f"{p}; asymptotic {self.asymptotic_p}"]
        if self.q0_scan.size > 1:
            lines = [f"Local  {self.local_p}; asymptotic {self.asymptotic_p}", f"Global {p}"]
            lines.append(f"Trials factor {self.trials_factor:.3g}; Gross-Vitells {self.gross_vitells_p}")
        lines.append(f"Background alone: deviance {self.deviance:.1f} for {n_free} d.o.f., {self.goodness_of_fit}")
        source = self.search.background.source_of_toys
        return "\n".join([f"{self._headline}, q0 = {self.q0:.2f}", *lines, f"Toys come from {source}"])

    @property
    def _caveats(self) -> str:
        return "; ".join(filter(None, dict.fromkeys([self.caveat, self.global_p.caveat, self.local_p.caveat])))

    @property
    def _headline(self) -> str:
        if not self.q0:
            return "No excess"
        place = "" if self.mass is None else f" at a mass of {self.mass:.5g} and a width of {self.width:.3g}"
        return f"{self.n_signal:,.1f} events{place}"

    @property
    def _curves(self) -> dict[str, Array]:
        """For a few widths, the best among them."""
        widths, (best_row, column) = self.search.hypotheses.widths, divmod(self.best, len(self.masses))
        rows = np.union1d(np.linspace(0, len(widths) - 1, _MOST_CURVES - 1).astype(int), [best_row])
        is_fixed = np.ptp(widths[0]) == 0
        names = [f"{w:.3g}" if is_fixed else f"{w / self.masses[column]:.2%}" for w in widths[rows, column]]
        return {f"Width {name}": log_p_of(np.sqrt(self.q0_scan[row])) for name, row in zip(names, rows, strict=True)}

    def _of_best(self, values: Array) -> float | None:
        return float(values[self.best]) if self.q0 and np.isfinite(values[self.best]) else None
