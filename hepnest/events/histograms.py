"""Histograms and plots of any observable of the cut language."""

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from hepnest.errors import HepnestError, extra, positive_number, suggestion, whole_number
from hepnest.events.record import SEVEN_POINTS, EventBatch, RunInfo
from hepnest.numerics.arrays import Array, floats
from hepnest.observables.binding import Binding, Leg
from hepnest.observables.parser import Expression
from hepnest.observables.program import Program
from hepnest.plot.figures import Series, histograms
from hepnest.storage.pictures import picture_writer

if TYPE_CHECKING:
    from hepnest.events.samples import Events

MAX_BINS = 100_000
_PB_PER_FB = 1000.0
_IN_GEV = re.compile(r"(pt|px|py|pz|e|m|mt|kt|durham|ht)\([^()]*\)|met|ht|ht_hard|sqrt_shat")

Bins = int | Any  # a number of equal bins, or their edges


def observable_values(events: EventBatch, run: RunInfo, text: str) -> tuple[Array, Array]:
    """A value for each particle, or set of them, that the names match, and the event of each. Resonances match too."""
    energy = run.setup.get("sqrt_s", 2 * np.sqrt(np.prod(run.beam_energies)))
    expression = Expression(text, False, run.names, run.setup.get("parameters", {}) | {"sqrt_s": energy})
    names = expression.particle_names
    ids = np.unique(np.concatenate([events.pdg.ravel(), events.resonances[..., 0].ravel()]))
    kinds = {
        pdg: (frozenset(n for n in names if pdg in run.names[n]), pdg in run.invisible, pdg != 0)
        for pdg in ids.tolist()
    }
    # Events whose particles the names cannot tell apart share one program.
    alike = np.array([list(kinds.values()).index(kind) for kind in kinds.values()])
    by_leg, by_resonance = (alike[np.searchsorted(ids, pdg)] for pdg in (events.pdg, events.resonances[..., 0]))
    layouts = np.concatenate([by_leg, events.masses == 0, by_resonance, events.resonances[..., 1]], axis=1)
    layout_of = np.unique(np.ascontiguousarray(layouts).view(f"V{8 * layouts.shape[1]}").ravel(), return_inverse=True)[
        1
    ]
    values, rows = [np.zeros(0)], [np.zeros(0, dtype=int)]
    for chosen in np.split(np.argsort(layout_of, kind="stable"), np.cumsum(np.bincount(layout_of))[:-1]):
        pdg, masses, resonances = (
            events.pdg[chosen[0]].tolist(),
            events.masses[chosen],
            events.resonances[chosen[0]].tolist(),
        )
        fixed = [float(column[0]) if np.ptp(column) == 0 else None for column in masses.T]
        legs = [Leg(k >= len(run.beam_pdg) and i != 0, kinds[i][0], fixed[k], kinds[i][1]) for k, i in enumerate(pdg)]
        legs += [Leg(True, kinds[i][0], None, products=products) for i, products in resonances if i]
        if terms := Binding(expression, legs).values():
            values.append(Program(terms)(floats(events.momenta[chosen])).ravel())
            rows.append(np.repeat(chosen, len(terms)))
    if len(values) == 1:
        present = [name for name, members in run.names.items() if set(members) & set(kinds)]
        raise expression.error(f"no event has such particles. The events have: {', '.join(present)}.")
    defined = ~np.isnan(np.concatenate(values))
    return np.concatenate(values)[defined], np.concatenate(rows)[defined]


def histogram(
    events: Events,
    text: str,
    bins: Bins,
    range: tuple[float, float] | None,
    luminosity: float | None,
    weight: str | None,
) -> Any:
    hist = extra("hist", "plot")
    if weight is not None and weight not in events.named_weights:
        hint = suggestion(weight, events.named_weights) if events.named_weights else "These events have none."
        raise HepnestError(f"There is no named weight '{weight}'. {hint}")
    values, rows = observable_values(events, events.run, text)
    weights = (events.weights if weight is None else events.named_weights[weight]) * _norm(events, luminosity)
    edges = _edges(values, bins, range)
    result = hist.Hist(hist.axis.Variable(edges, name="x", label=_x_label(text)), storage=hist.storage.Weight())
    result.label = _y_label(events, text, luminosity)
    sums, variances = _binned(values, rows, weights, edges)
    result.view(flow=True)[...] = np.stack([sums, variances], axis=1)
    return result


def plot_events(
    samples: Events | Mapping[str, Events],
    observable: str,
    *,
    bins: Bins = 40,
    range: tuple[float, float] | None = None,
    luminosity: float | None = None,
    log: bool = False,
    output: str | os.PathLike | None = None,
) -> Any:
    """A Matplotlib figure of one sample, or of several by label, with scale bands and their ratio to the first."""
    labelled = samples if isinstance(samples, Mapping) else {samples.title: samples}
    with picture_writer(output) as write:
        found = {label: observable_values(events, events.run, observable) for label, events in labelled.items()}
        edges, series = _edges(np.concatenate([values for values, _ in found.values()]), bins, range), []
        for label, events in labelled.items():
            norm, named = _norm(events, luminosity), events.named_weights
            columns = [events.weights, *(named[name] for name in SEVEN_POINTS if name in named)]
            (sums, variances), *varied = (_binned(*found[label], weights * norm, edges)[:, 1:-1] for weights in columns)
            band = (np.min(varied, axis=0)[0], np.max(varied, axis=0)[0]) if varied else None
            series.append(Series(str(label), sums, np.sqrt(variances), band))
        return write(histograms(edges, series, _x_label(observable), _y_label(events, observable, luminosity), log))


def _norm(events: Events, luminosity: float | None) -> float:
    return (1.0 if luminosity is None else _PB_PER_FB * positive_number("luminosity", luminosity)) / len(events)


def _binned(values: Array, rows: Array, weights: Array, edges: Array) -> Array:
    """Sums per unit and their variances, with underflow and overflow. One event's entries in a bin count together."""
    pairs, counts = np.unique(rows * (len(edges) + 1) + np.searchsorted(edges, values, "right"), return_counts=True)
    event, bin_ = np.divmod(pairs, len(edges) + 1)
    entries = counts * weights[event] / np.concatenate([[1.0], np.diff(edges), [1.0]])[bin_]
    return np.array([np.bincount(bin_, entries**power, len(edges) + 1) for power in (1, 2)])


def _edges(values: Array, bins: Bins, limits: tuple[float, float] | None) -> Array:
    if np.ndim(bins):
        edges = floats(bins)
    else:
        if limits is None:
            finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
            if np.all(finite == np.rint(finite)) and np.ptp(finite) < whole_number("bins", bins):
                return np.arange(finite.min() - 0.5, finite.max() + 1)
            low, high = np.quantile(finite, [0.002, 0.998])
            margin = 1e-9 * (high - low) if high - low > 1e-6 * abs(high) else 0.5
            limits = (0.0 if 0 <= low < 0.05 * high else low - margin), high + margin
        edges = np.linspace(*limits, min(whole_number("bins", bins), MAX_BINS + 1) + 1)
    if (
        edges.ndim != 1
        or not 2 <= len(edges) <= MAX_BINS + 1
        or not np.all((np.diff(edges) > 0) & np.isfinite(edges[1:] - edges[:-1]))
    ):
        raise HepnestError(f"A histogram needs from 1 to {MAX_BINS:,} bins, with finite, rising edges.")
    return edges


def _x_label(text: str) -> str:
    return f"{text} [GeV]" if _IN_GEV.fullmatch(text.strip().lower()) else text


def _y_label(events: Events, text: str, luminosity: float | None) -> str:
    per = "GeV" if _x_label(text) != text else "unit"
    sigma = events.cross_section
    return (
        f"d{sigma.symbol}/dx [{sigma.unit} / {per}]" if luminosity is None else f"Events / {per} at {luminosity:g} fb⁻¹"
    )
