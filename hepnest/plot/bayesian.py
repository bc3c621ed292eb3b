"""The picture of a Bayesian bump hunt."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.plot.figures import literal, new_figure

Histogram = tuple[Array, Array]  # probabilities, edges


def hunt(
    edges: Array,
    counts: Sequence[Array],
    posteriors: Sequence[Histogram],
    models: dict[str, Sequence[float]],
    x_label: str,
    title: str,
) -> Any:
    """`counts` are observed, background and signal. `posteriors` are of mass and yield.

    `models` has each one's probability without a signal and with one.
    """
    figure = new_figure(6.2)
    figure.set_figwidth(9.6)
    left, right = figure.subfigures(1, 2, width_ratios=(2, 1))
    top, middle, bottom = left.subplots(3, sharex=True, height_ratios=(3, 1.4, 1.4))
    _spectrum(top, middle, edges, *counts)
    bottom.stairs(posteriors[0][0] / np.diff(posteriors[0][1]), posteriors[0][1], fill=True, color="C3", alpha=0.7)
    bottom.set(xlabel=literal(x_label), ylabel="Posterior of\nthe mass", xlim=edges[[0, -1]], yticks=[])
    figure.suptitle(literal(title))

    panels = right.subplots(1 + (len(models) > 1), squeeze=False)[:, 0]
    panels[-1].stairs(*posteriors[1], fill=True, color="C3", alpha=0.7)
    panels[-1].set(xlabel="Signal events", ylabel="Posterior", yticks=[])
    steps = np.diff(posteriors[1][1])
    if steps[-1] > 2 * steps[0]:
        panels[-1].set_xscale("log")
    else:
        panels[-1].locator_params(axis="x", nbins=4)
    if len(models) > 1:
        _probabilities(panels[0], models)
    return figure


def _spectrum(top: Any, below: Any, edges: Array, observed: Array, background: Array, signal: Array) -> None:
    centres, dots = (edges[1:] + edges[:-1]) / 2, {"fmt": "o", "color": "k", "markersize": 2.5, "linewidth": 0.8}
    top.errorbar(centres, observed, np.sqrt(observed), label="Data", **dots)
    top.stairs(background + signal, edges, baseline=None, color="C3", label="With the signal")
    top.stairs(background, edges, baseline=None, color="C0", label="Background")
    if background.max() > 30 * background.min():
        top.set(yscale="log", ylim=(max(background.min(), 0.02) / 2, 3 * max(observed.max(), 1)))
    top.set(ylabel="Events / bin")
    top.legend(frameon=False)
    noise = np.sqrt(np.maximum(background, 1))
    below.axhline(0, color="C0", linewidth=1)
    below.errorbar(centres, (observed - background) / noise, np.sqrt(observed) / noise, **dots)
    below.stairs(signal / noise, edges, baseline=None, color="C3", zorder=3)
    below.set(ylabel="(n − b) / √b")


def _probabilities(axes: Any, models: dict[str, Sequence[float]]) -> None:
    rows, (without, with_signal) = np.arange(len(models)), np.transpose(list(models.values()))
    axes.barh(rows - 0.2, without, 0.4, color="C0", label="No signal")
    axes.barh(rows + 0.2, with_signal, 0.4, color="C3", label="Signal")
    axes.set_yticks(rows, [literal(name) for name in models], fontsize="small")
    axes.set(xlabel="Posterior probability", xlim=(0, 1), ylim=(len(models) - 0.4, -0.6))
    axes.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), fontsize="small")
