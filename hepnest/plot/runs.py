"""Pictures of a sampler's run: corner, trace, course and profile likelihood."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, extra
from hepnest.numerics.arrays import Array
from hepnest.plot.figures import literal, new_figure

_VOLUME = "log X, the prior volume left"
_MOST_DOTS = 8000
_CONTOURS = {2.30: "68%", 6.18: "95%", 11.83: "99.7%"}  # Δχ² for two parameters


def corner(points: Array, weights: Array, names: Sequence[str]) -> Any:
    anesthetic, labels = extra("anesthetic", "plot"), [literal(name) for name in names]
    side = 1.8 + 1.3 * len(names)
    figure = extra("matplotlib.figure", "plot").Figure(figsize=(side, side), dpi=130)
    _, axes = anesthetic.make_2d_axes(labels, upper=False, fig=figure)
    samples, bins = anesthetic.Samples(points, columns=labels, weights=weights), 40
    samples.plot_2d(
        axes,
        kind={"diagonal": "hist_1d", "lower": "hist_2d"},
        diagonal_kwargs={"bins": bins, "q": 0.999},
        lower_kwargs={"bins": bins, "q": 0.999, "levels": [0.95, 0.68]},
    )
    figure.tight_layout()
    return figure


def trace(log_x: Array, values: Array, masses: Array, names: Sequence[str]) -> Any:
    figure, rows = new_figure(1 + 1.4 * len(names)), slice(None, None, len(log_x) // _MOST_DOTS + 1)
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    for axes, column, name in zip(panels, values.T, names, strict=True):
        dots = axes.scatter(
            log_x[rows], column[rows], c=masses[rows] / masses.max(), s=2, linewidths=0, rasterized=True
        )
        axes.set(ylabel=literal(name))
    figure.colorbar(dots, ax=panels, label="Posterior mass per unit of log X", aspect=40)
    panels[-1].set(xlabel=_VOLUME, xlim=log_x[[0, -1]])
    return figure


def course(
    log_x: Array, n_live: Array, masses: Array, log_z: Array, result: tuple[float, float], checks: tuple[Array, Array]
) -> Any:
    figure = new_figure(7.0)
    live, mass, evidence, insertion = figure.subplots(4, sharex=True)
    live.plot(log_x, n_live, linewidth=0.8)
    live.set(ylabel="Live points", ylim=(0, None))
    mass.fill_between(log_x, masses, alpha=0.6, linewidth=0, rasterized=True)
    mass.set(ylabel="Posterior mass\nper unit of log X", ylim=(0, None))
    evidence.plot(log_x, log_z, label="Dead points so far")
    evidence.axhline(result[0], color="C1", linewidth=1, label="Result")
    evidence.axhspan(result[0] - result[1], result[0] + result[1], color="C1", alpha=0.3, linewidth=0)
    evidence.set(ylabel="log Z", ylim=(min(result[0], log_z[-1]) - 4, max(result[0], log_z[-1]) + 1))
    evidence.legend(frameon=False, loc="lower right")
    insertion.plot(checks[0], np.maximum(checks[1], 1e-12), ".")
    insertion.axhline(1e-3 / max(len(checks[0]), 1), color="C3", linewidth=1, linestyle="--", label="Failure")
    insertion.set(ylabel="Insertion test p", yscale="log", xlabel=_VOLUME, xlim=log_x[[0, -1]])
    insertion.legend(frameon=False, loc="lower right")
    return figure


def profile(points: Array, delta_chi2: Array, names: Sequence[str]) -> Any:
    figure = new_figure()
    axes = figure.subplots()
    if len(names) == 1:
        axes.plot(points[:, 0], delta_chi2)
        for sigmas in (1, 2, 3):
            axes.axhline(sigmas**2, color="0.6", linewidth=0.8, linestyle=":")
        axes.set(xlabel=literal(names[0]), ylabel="−2 Δ log L", ylim=(0, 12))
        return figure
    if len(points) < 3 or np.linalg.matrix_rank(points - points[0]) < 2:
        raise HepnestError(f"The points of {' and '.join(names)} lie on one line, so there are no contours to draw.")
    # Triangles must be formed where both axes count alike.
    mesh = extra("matplotlib.tri", "plot").Triangulation(*(points / np.ptp(points, axis=0)).T)
    lines = axes.tricontour(*points.T, mesh.triangles, delta_chi2, levels=list(_CONTOURS), colors=["C0", "C1", "C2"])
    axes.clabel(lines, fmt=_CONTOURS)
    axes.plot(*points[delta_chi2.argmin()], "k+")
    axes.set(xlabel=literal(names[0]), ylabel=literal(names[1]))
    return figure
