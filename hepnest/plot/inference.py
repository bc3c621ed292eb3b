"""Pictures of a tune, a combination, an approximate posterior, a forecast and a store."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.plot.figures import literal, new_figure

_BINS = 60
_MOST_MARKERS = 80


def tuned(histograms: Sequence[tuple[str, Array | None, Array]]) -> Any:
    """Each table has rows of data, errors, the posterior's mean and band, and the surrogate's range."""
    figure = new_figure(4.6)
    figure.set_figwidth(2 + 3.4 * len(histograms))
    panels = figure.subplots(2, len(histograms), sharex="col", height_ratios=(3, 2), squeeze=False)
    for (top, bottom), (name, edges, table) in zip(panels.T, histograms, strict=True):
        has_edges = edges is not None and len(edges) == table.shape[1] + 1
        edges = edges if edges is not None and has_edges else np.arange(table.shape[1] + 1) - 0.5
        data, errors, mean = table[:3]
        steps, centres = np.repeat(edges, 2)[1:-1], (edges[1:] + edges[:-1]) / 2
        dots = {"fmt": "ko", "markersize": 3 if len(data) < _MOST_MARKERS else 0.5, "elinewidth": 0.8}
        top.fill_between(steps, *np.repeat(table[5:], 2, axis=1), color="0.88", linewidth=0, label="Range of the scan")
        top.plot(steps, np.repeat(mean, 2), linewidth=1, label="Posterior, with 95% band")
        top.fill_between(steps, *np.repeat(table[3:5], 2, axis=1), alpha=0.4, linewidth=0)
        top.errorbar(centres, data, errors, label="Data", **dots)
        top.set(yscale="log" if 0 < 100 * data.min() < data.max() else "linear")
        bottom.fill_between(steps, *np.repeat((table[3:5] - mean) / errors, 2, axis=1), alpha=0.4, linewidth=0)
        bottom.errorbar(centres, (data - mean) / errors, 1.0, **dots)
        bottom.set(xlabel=literal(name) + ("" if has_edges else " (bin)" if name else "Bin"), xlim=edges[[0, -1]])
    panels[0, 0].legend(frameon=False)
    panels[0, 0].set(ylabel="Content")
    panels[1, 0].set(ylabel="(Data − fit) / error")
    return figure


def overlaid(samples: Sequence[tuple[str, Array, Array]], names: Sequence[str]) -> Any:
    """Densities of one parameter, or 68% and 95% regions of two. The last sample is filled."""
    from scipy.ndimage import gaussian_filter

    figure = new_figure()
    axes = figure.subplots()
    for k, (label, points, weights) in enumerate(samples):
        ends = np.quantile(points, [5e-4, 1 - 5e-4], axis=0, weights=weights, method="inverted_cdf")
        ends += np.array([[-0.1], [0.1]]) * np.ptp(ends, axis=0) * (len(names) > 1)  # so that contours close
        masses, edges = np.histogramdd(points, _BINS, ends.T.tolist(), weights=weights)
        if len(names) == 1:
            axes.stairs(masses / np.diff(edges[0]), edges[0], color=f"C{k}", fill=k == len(samples) - 1, alpha=0.7)
        else:
            ranked = np.sort(masses := gaussian_filter(masses, 1.2), axis=None)
            levels = np.unique([*ranked[np.searchsorted(np.cumsum(ranked), [0.05, 0.32])], 2 * ranked[-1]])
            grid = [(side[1:] + side[:-1]) / 2 for side in edges]
            axes.contour(*grid, masses.T, levels, colors=f"C{k}", linewidths=1.2)
            if k == len(samples) - 1:
                for level in levels[:-1]:
                    axes.contourf(*grid, masses.T, [level, levels[-1]], colors=f"C{k}", alpha=0.25)
        axes.plot([], [], color=f"C{k}", label=literal(label))
    axes.set(xlabel=literal(names[0]), ylabel=literal(names[1]) if len(names) > 1 else "Posterior density")
    figure.legend(loc="outside upper center", ncols=4, frameon=False, title="68% and 95%" if len(names) > 1 else None)
    return figure


def tolerances(distances: Array, log_z: Array, errors: Array, quantiles: Array, name: str) -> Any:
    figure = new_figure()
    top, bottom = figure.subplots(2, sharex=True)
    top.plot(distances, log_z)
    top.fill_between(distances, log_z - errors, log_z + errors, alpha=0.4, linewidth=0)
    top.set(ylabel="log of the acceptance")
    for k, label in enumerate(("95%", "68%")):
        bottom.fill_between(distances, *quantiles.T[[k, -1 - k]], color="C0", alpha=0.2 + 0.2 * k, lw=0, label=label)
    bottom.plot(distances, quantiles[:, 2], label="Median")
    bottom.set(xlabel="Tolerance", ylabel=literal(name), xscale="log" if distances.min() > 0 else "linear")
    bottom.legend(frameon=False, ncols=3)
    bottom.invert_xaxis()
    return figure


def chances(designs: Array, curves: Mapping[float, tuple[Array, Array]], label: str) -> Any:
    figure = new_figure(4.4)
    axes, order = figure.subplots(), np.argsort(designs)
    for factor, (values, errors) in curves.items():
        axes.errorbar(designs[order], values[order], errors[order], marker="o", markersize=3, label=f"{factor:g}")
    is_wide = 0 < 20 * designs.min() < designs.max()
    axes.set(xlabel=literal(label), ylabel="Chance", ylim=(0, 1), xscale="log" if is_wide else "linear")
    axes.legend(frameon=False, title="Bayes factor of at least")
    return figure


def evidence_grid(log_z: Mapping[tuple[str, str], float]) -> Any:
    models, data_sets = (sorted({key[k] for key in log_z}) for k in (0, 1))
    table = np.array([[log_z.get((model, data_set), np.nan) for data_set in data_sets] for model in models])
    table -= np.nanmax(table, axis=0)
    figure = new_figure(1.8 + 0.45 * len(models))
    figure.set_figwidth(max(3.5 + 0.9 * len(data_sets), 6.4))
    axes = figure.subplots()
    image = axes.imshow(table, vmin=-10, vmax=0, cmap="Blues", aspect="auto")
    for row, column in np.argwhere(np.isfinite(table)):
        value = table[row, column]
        axes.text(column, row, f"{value:.1f}", ha="center", va="center", color="w" if value > -4 else "k")
    axes.set_xticks(range(len(data_sets)), map(literal, data_sets), rotation=25, ha="right")
    axes.set_yticks(range(len(models)), map(literal, models))
    figure.colorbar(image, label="log Z − best", extend="min")
    return figure
