"""Spectra with their most discrepant window, scans of p₀, and a statistic's tail."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.plot.figures import literal, new_figure

_ACCENT, _MODEL, _GUIDE = "#c1272d", "#1f5fa8", "0.55"


class Binned(NamedTuple):
    edges: Any  # an array, or one for each axis
    observed: Array
    background: Array
    sigmas: Array  # each bin's signed significance
    label: str
    window: Any = None  # its limits, or a pair of them for each axis
    with_signal: Array | None = None

    @classmethod
    def of(
        cls, edges: Any, observed: Array, background: Array, sigmas: Array, label: str, window: Any = None
    ) -> Binned:
        """The window is in bins. A bin that is open on one side is drawn as wide as its neighbour."""
        label = label or ("Bin" if edges is None else "Mass")
        axes = (
            [np.arange(n + 1.0) for n in observed.shape] if edges is None else edges if observed.ndim == 2 else [edges]
        )
        axes = [_closed(axis) for axis in axes]
        limits = window and [axis[bins].tolist() for axis, bins in zip(axes, np.reshape(window, (-1, 2)), strict=True)]
        if observed.ndim == 2:
            return cls(axes, observed, background, sigmas, label, limits)
        return cls(axes[0], observed, background, sigmas, label, limits and limits[0])


def panels(n_columns: int, n_rows: int = 1) -> tuple[Any, list[Any]]:
    """A figure, and a subfigure for each picture."""
    figure = new_figure()
    figure.set_size_inches(6.0 * n_columns, 4.8 * n_rows)
    return figure, list(figure.subfigures(n_rows, n_columns, squeeze=False).ravel())


def draw_spectrum(panel: Any, binned: Binned, title: str) -> None:
    if binned.observed.ndim == 2:
        return _draw_map(panel, binned, title)
    edges, observed, background, sigmas, label, window, with_signal = binned
    top, bottom = panel.subplots(2, sharex=True, height_ratios=(3, 1))
    centres, filled = (edges[1:] + edges[:-1]) / 2, observed > 0
    low, high = _central_interval(observed[filled])
    size = 3.5 if len(centres) < 200 else 1
    errors = observed[filled] - low, high - observed[filled]
    top.errorbar(centres[filled], observed[filled], errors, fmt="ko", markersize=size, linewidth=size / 4, label="Data")
    top.stairs(background, edges, baseline=None, color=_MODEL, linewidth=1.5, label="Background", zorder=3)
    if with_signal is not None:
        top.stairs(with_signal, edges, baseline=None, color=_ACCENT, linewidth=1.5, label="With the best signal")
    bottom.stairs(sigmas, edges, fill=True, color=_MODEL)
    for axes in (top, bottom) if window else ():
        axes.axvspan(*window, color=_ACCENT, alpha=0.18, linewidth=0, label="Most discrepant window")
    if background.max() > 30 * background[background > 0].min():
        top.set_yscale("log")
        floor = min(0.02, 1e-3 * background.max(), 0.5 * background[filled].min(initial=1))
        top.set_ylim(bottom=max(0.5 * background[background > 0].min(), floor))
    top.set(ylabel="Events", xlim=edges[[0, -1]])
    top.set_title(literal(title), fontsize="medium")
    top.legend(frameon=False)
    reach = max(3, 1.1 * np.abs(sigmas).max())
    bottom.axhline(0, color=_GUIDE, linewidth=0.6)
    bottom.set(xlabel=literal(label), ylabel="Significance", ylim=(-reach, reach))


def draw_scan(panel: Any, masses: Array, log_p: Mapping[str, Array], label: str, title: str) -> None:
    axes = panel.subplots()
    for k, (name, values) in enumerate(log_p.items()):
        style = {"marker": "o"} if len(masses) == 1 else {}
        axes.plot(masses, _shown(values), color="k" if len(log_p) == 1 else f"C{k}", label=literal(name), **style)
    lowest = min(_shown(values).min() for values in log_p.values())
    axes.set(xlabel=literal(label), ylabel="Local p₀ (asymptotic)", yscale="log", ylim=(min(lowest / 5, 5e-4), 1))
    axes.margins(x=0)
    axes.set_title(literal(title), fontsize="medium")
    if len(log_p) > 1:
        axes.legend(frameon=False, loc="lower right")
    _mark_sigmas(axes)


def draw_tail(panel: Any, curve: tuple[Array, Array, Array], observed: float | None, label: str, title: str) -> None:
    (thresholds, log_p, errors), axes = curve, panel.subplots()
    axes.plot(thresholds, _shown(log_p), color=_MODEL, label="Background only")
    axes.fill_between(thresholds, _shown(log_p - errors), _shown(log_p + errors), color=_MODEL, alpha=0.25, linewidth=0)
    if observed is not None:
        axes.axvline(observed, color=_ACCENT, label="Observed")
    axes.set(xlabel=literal(label), ylabel="Probability of this value or more", yscale="log")
    axes.set_ylim(top=1.5)
    axes.set_title(literal(title), fontsize="medium")
    axes.legend(frameon=False, loc="lower left")
    _mark_sigmas(axes)


def draw_windows(panel: Any, binned: Binned, windows: Array, log_p: Array, title: str) -> None:
    """`windows` are rows of (first bin, last bin + 1)."""
    axes, exists = panel.subplots(), log_p < 0
    axes.hlines(_shown(log_p[exists]), *binned.edges[windows[exists]].T, color=_MODEL)
    axes.set(xlabel=literal(binned.label), xlim=binned.edges[[0, -1]])
    axes.set(ylabel="Local p", yscale="log", ylim=(_shown(log_p).min() / 5, 1))
    axes.set_title(literal(title), fontsize="medium")
    _mark_sigmas(axes)


def draw_injection(panel: Any, strengths: Array, sigmas: Array, target: float, title: str) -> None:
    axes = panel.subplots()
    axes.plot(strengths, sigmas[:, 1], color=_MODEL, label="Median")
    axes.fill_between(strengths, sigmas[:, 0], sigmas[:, 2], color=_MODEL, alpha=0.25, linewidth=0, label="68%")
    axes.axhline(target, color=_GUIDE, linestyle=":")
    axes.set(xlabel="Signal strength", ylabel="Global significance", xlim=strengths[[0, -1]], ylim=(0, None))
    axes.set_title(literal(title), fontsize="medium")
    axes.legend(frameon=False)


def _closed(edges: Array) -> Array:
    finite = edges[np.isfinite(edges)]
    first, last = np.diff(finite)[[0, -1]] if len(finite) > 1 else (1, 1)
    return np.clip(edges, finite[0] - first, finite[-1] + last) if len(finite) else np.arange(2.0)


def _draw_map(panel: Any, binned: Binned, title: str) -> None:
    axes, reach = panel.subplots(), max(3, np.abs(binned.sigmas).max())
    mesh = axes.pcolormesh(*binned.edges, binned.sigmas.T, cmap="RdBu_r", vmin=-reach, vmax=reach)
    panel.colorbar(mesh, label="Significance")
    if binned.window:
        (left, right), (low, high) = binned.window
        axes.plot([left, right, right, left, left], [low, low, high, high, low], color="k", linewidth=2)
    axes.set(xlabel=literal(binned.label))
    axes.set_title(literal(title), fontsize="medium")


def _mark_sigmas(axes: Any) -> None:
    from scipy.special import ndtr, ndtri

    deepest = int(-ndtri(axes.get_ylim()[0]))
    sigmas = np.arange(1, deepest + 1)
    sigmas = sigmas[(sigmas - 5) % (1 if deepest < 9 else 2 if deepest < 18 else 5) == 0]  # 5σ is always among them
    for p in ndtr(-sigmas):
        axes.axhline(p, color=_GUIDE, linewidth=0.6, linestyle=":")
    right = axes.secondary_yaxis("right")
    right.set_yticks(ndtr(-sigmas), [f"{sigma}σ" for sigma in sigmas])
    right.minorticks_off()


def _central_interval(counts: Array) -> tuple[Array, Array]:
    """Garwood's, at 68%."""
    from scipy.special import gammaincinv

    return gammaincinv(counts, 0.1587), gammaincinv(counts + 1, 0.8413)


def _shown(log_p: Array) -> Array:
    return np.exp(np.clip(log_p, -650, 0))
