"""What limits and expected significances are asked about: a workspace, a counting experiment, a template or a scan."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, suggestion
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.significance.backgrounds import uses_template
from hepnest.significance.binned import as_binned
from hepnest.significance.histfactory.reading import is_workspace
from hepnest.significance.histfactory.workspace import Workspace, read_workspace
from hepnest.significance.profile import LOW_COUNTS, Experiment
from hepnest.significance.search import HYPOTHESIS, Search, spectrum_to_fit

METHODS = ("auto", "asymptotic", "toys")
EVENTS, STRENGTH = "signal events", "signal strength"
_SHOWN_ROWS = 12


@dataclass(frozen=True)
class Signals:
    """One experiment, and a row of `starts` for each signal that is tried on it."""

    experiment: Experiment
    starts: Array
    quantity: str  # what the strength measures
    workspace: Workspace | None = None
    masses: Array | None = None
    widths: Array | None = None
    label: str = ""
    has_size: bool = True  # a resonance's shape has none, nor has the signal of a bare count

    def each[R](self, work: Callable[[Runner, int], R], rows: Array, runner: Runner, label: str) -> list[R]:
        """Threads share the signals if there are several, and otherwise the work on the one."""
        if len(rows) == 1:
            return [work(runner, int(rows[0]))]
        return runner.map(lambda row: work(Runner(1, False), row), rows.tolist(), label) if len(rows) else []

    def shaped(self, rows: Array) -> Any:
        """Only a scan has an axis of signals."""
        return rows if self.masses is not None else rows[0] if rows.ndim > 1 else rows[0].item()

    def notes(self) -> tuple[str, ...]:
        return tuple(self.workspace.notes()) if self.workspace else ()


def signals_of(observed: Any, background: Any, measurement: str | None, options: dict[str, Any]) -> Signals:
    """`options` are those of a search. Without `observed`, the data are the nominal background."""
    options = {name: value for name, value in options.items() if value is not None}
    if is_workspace(observed):
        for name in [*["background"] * (background is not None), *options][:1]:
            raise HepnestError(f"A workspace holds its whole model, so {name} cannot be given with it.")
        read = read_workspace(observed, measurement)
        return Signals(read.experiment, read.experiment.start[None], read.parameters[0], read)
    known = list(inspect.signature(Search.of).parameters)
    for name in options.keys() - known:
        raise HepnestError(f"There is no option '{name}'. {suggestion(name, known)}")
    if measurement is not None:
        raise HepnestError("Only a workspace has measurements.")
    search, total = _search(observed, background, options)
    model, start, data = replace(search.model, shares=search.model.shares * (total or 1)), search.start, search.data
    if observed is None:
        start = np.zeros_like(start)
        data = model.means(start[None])[0]
    starts = np.tile(start, (len(search.masses), 1))
    starts[:, HYPOTHESIS] = np.arange(len(starts))
    experiment, quantity = (
        Experiment(model, data, start, (HYPOTHESIS,)),
        EVENTS if math.isclose(total or 1, 1) else STRENGTH,
    )
    signals = Signals(experiment, starts, quantity, label=search.spectrum.label, has_size=total is not None)
    if np.isnan(search.masses[0]):
        return signals
    return replace(signals, masses=search.masses, widths=search.widths)


def _search(observed: Any, background: Any, options: dict[str, Any]) -> tuple[Search, float | None]:
    """Also the events of a signal that is given bin by bin."""
    if observed is None:
        if background is None or not uses_template(options.get("fit", "none")):
            raise HepnestError("Give a workspace, a background, or observed counts to fit one to.")
        nominal = as_binned("background", background, None, counts=False).values
        observed = np.ceil(np.nan_to_num(nominal, posinf=0).clip(0))
    spectrum = spectrum_to_fit(
        observed,
        background,
        options.pop("edges", None),
        options.pop("background_error", None),
        options.get("fit", "none"),
    )
    if not options.keys() & {"signal", "masses", "width", "relative_width"}:
        if spectrum.signal is None and spectrum.observed.size > 1:
            raise HepnestError("Give signal, with its events in each bin, or the width of a resonance to scan in mass.")
        if spectrum.signal is None:
            return Search.of(spectrum, signal=1.0, **options), None
        options["signal"] = spectrum.signal
    search = Search.of(spectrum, **options)
    if not np.isnan(search.masses[0]):
        return search, None
    return search, float(as_binned("signal", options["signal"], None, counts=False).values.sum())


def needs_toys(method: str, effective_events: Array) -> Array:
    return effective_events < LOW_COUNTS if method == "auto" else np.full(len(effective_events), method == "toys")


def check_method(method: str) -> None:
    if method not in METHODS:
        raise HepnestError(f"There is no method {method!r}. {suggestion(str(method), METHODS)}")


def method_name(by_toys: Array) -> str:
    return "toys" if np.all(by_toys) else "mixed" if np.any(by_toys) else "asymptotic"


def spread_rows(headings: tuple[str, ...], table: Array) -> list[str]:
    """The lines of a table, thinned evenly if it is long."""
    shown = np.unique(np.linspace(0, len(table) - 1, _SHOWN_ROWS).round().astype(int))
    lines = [" ".join(f"{value:>10.{5 if k == 0 else 4}g}" for k, value in enumerate(row)) for row in table[shown]]
    rest = [f"({len(shown)} of {len(table)} rows)"] if len(shown) < len(table) else []
    return [" ".join(f"{heading:>10}" for heading in headings), *lines, *rest]
