"""Histograms with bands and a ratio panel, and curves with errors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hepnest.errors import extra
from hepnest.numerics.arrays import Array


class Series(NamedTuple):
    label: str
    values: Array
    errors: Array
    band: tuple[Array, Array] | None = None


def histograms(edges: Array, series: Sequence[Series], x_label: str, y_label: str, log: bool) -> Any:
    """The lower panel divides by the first series."""
    mplhep = extra("mplhep", "plot")
    figure = new_figure()
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    reference = np.where(series[0].values != 0, series[0].values, np.nan)
    for k, (label, values, errors, band) in enumerate(series):
        for axes, unit in ((top, 1.0), (bottom, reference)):
            shown = {"label": literal(label)} if axes is top else {}
            mplhep.histplot(
                np.nan_to_num(values / unit),
                edges,
                yerr=np.nan_to_num(errors / np.abs(unit)),
                color=f"C{k}",
                ax=axes,
                edges=False,
                **shown,
            )
            if band:
                low, high = (np.repeat(side / unit, 2) for side in band)
                note = "scale variation" if axes is top and k == 0 else None
                axes.fill_between(
                    np.repeat(edges, 2)[1:-1], low, high, color=f"C{k}", alpha=0.25, linewidth=0, label=note
                )
    top.set(ylabel=literal(y_label), yscale="log" if log else "linear", xlabel="")
    top.legend(frameon=False)
    ratios = np.concatenate([part / reference for s in series for part in (s.values, *(s.band or ()))])
    ratios = np.append(ratios[np.isfinite(ratios)], 1.0)
    if ratios.min() >= 0 and ratios.max() > 10:
        bottom.set_yscale("log")
    else:
        margin = 0.15 * np.ptp(ratios) + 0.1
        bottom.set_ylim(ratios.min() - margin, ratios.max() + margin)
    bottom.set(xlabel=literal(x_label), ylabel="Ratio", xlim=edges[[0, -1]])
    return figure


def curve(x: Array, series: Series, x_label: str, y_label: str) -> Any:
    figure = new_figure()
    axes = figure.subplots()
    axes.errorbar(x, series.values, series.errors, marker="o", markersize=3)
    if series.band:
        axes.fill_between(x, *series.band, alpha=0.25, linewidth=0)
    axes.set(xlabel=literal(x_label), ylabel=literal(y_label), title=literal(series.label))
    return figure


def new_figure(height: float = 5.2) -> Any:
    return extra("matplotlib.figure", "plot").Figure(figsize=(6.4, height), dpi=130, layout="constrained")


def literal(text: str) -> str:
    """Matplotlib would read dollars as TeX, and leave a label with a leading underscore out of the legend."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")
