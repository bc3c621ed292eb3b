"""Upper limits with their green and yellow bands."""

from typing import Any, NamedTuple

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.plot.figures import literal, new_figure

_GREEN, _YELLOW, _ACCENT = "#3cb44b", "#ffe119", "#c1272d"


class Theory(NamedTuple):
    values: Array
    excluded: list[tuple[float, float]]


def against_mass(
    masses: Array,
    limits: Array,
    others: dict[str, Array],
    theory: Theory | None,
    x_label: str,
    y_label: str,
    title: str,
) -> Any:
    """`limits` has six columns: observed, and expected from −2σ to 2σ."""
    figure, axes = _bands(masses, limits)
    for name, values in others.items():
        axes.plot(masses, values, linewidth=1, label=name)
    shown = np.column_stack([limits, *others.values()])
    shown = shown[np.isfinite(shown)]
    if theory is not None:
        axes.plot(masses, theory.values, color=_ACCENT, linewidth=2, label="Theory")
        for k, span in enumerate(theory.excluded):
            label = None if k else "Excluded: " + ", ".join(f"{a:.4g} to {b:.4g}" for a, b in theory.excluded[:3])
            axes.axvspan(*span, color=_ACCENT, alpha=0.1, linewidth=0, zorder=0, label=label)
        shown = np.append(shown, np.clip(theory.values, shown.min() / 10, shown.max() * 100))
    if shown.max() > 20 * shown.min():
        axes.set(yscale="log", ylim=(shown.min() / 2, shown.max() * 3))
    else:
        axes.set(ylim=(0, 1.35 * shown.max()))
    return _labelled(figure, axes, x_label, y_label, title)


def against_strength(strengths: Array, cls: Array, cl: float, x_label: str, title: str) -> Any:
    figure, axes = _bands(strengths, cls)
    axes.axhline(1 - cl, color=_ACCENT, label=f"{100 * cl:g}% CL")
    axes.set(yscale="log", ylim=((1 - cl) / 30, 1.5))
    return _labelled(figure, axes, x_label, "CLs", title)


def add_asymptotic_tail(axes: Any, q0: Array, log_p: Array) -> None:
    limits = axes.get_ylim()
    axes.plot(q0, np.exp(log_p), "k--", linewidth=1, label="Asymptotic")
    axes.set_ylim(limits)
    axes.legend(frameon=False, loc="lower left")


def _bands(x: Array, values: Array) -> tuple[Any, Any]:
    figure = new_figure(4.8)
    axes, values = figure.subplots(), np.where(np.isfinite(values), values, np.nan)
    axes.plot(x, values[:, 0], "k", label="Observed", zorder=4)
    axes.plot(x, values[:, 3], "k--", linewidth=1, label="Expected", zorder=3)
    axes.fill_between(x, values[:, 2], values[:, 4], color=_GREEN, linewidth=0, label="±1σ", zorder=2)
    axes.fill_between(x, values[:, 1], values[:, 5], color=_YELLOW, linewidth=0, label="±2σ", zorder=1)
    axes.margins(x=0)
    return figure, axes


def _labelled(figure: Any, axes: Any, x_label: str, y_label: str, title: str) -> Any:
    axes.set(xlabel=literal(x_label), ylabel=literal(y_label))
    axes.set_title(literal(title), fontsize="medium")
    axes.legend(frameon=False, loc="upper right", ncols=2)
    return figure
