"""A lattice's thermodynamics against β."""

from typing import Any

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.plot.figures import literal, new_figure

_PANELS = {
    "log_z": "ln Z / V",
    "mean_action": "⟨S⟩ / V",
    "specific_heat": "Specific heat",
    "magnetisation": "⟨|m|⟩",
    "susceptibility": "Susceptibility",
    "plaquette": "Plaquette",
    "topological_susceptibility": "⟨Q²⟩ / V",
}
_EXTENSIVE = ("log_z", "mean_action")


def overview(title: str, volume: int, columns: dict[str, Array], beta: float, distribution: tuple[Array, Array]) -> Any:
    """A band of one standard error for each column that has a panel, and last the action's distribution at `beta`."""
    names = [name for name in _PANELS if name in columns]
    figure = new_figure(7.5)
    figure.suptitle(literal(title))
    panels = figure.subplots(3, 2).ravel()
    for axes, name in zip(panels, names, strict=False):
        values, errors = (columns[key] / (volume if name in _EXTENSIVE else 1) for key in (name, f"{name}_error"))
        axes.plot(columns["beta"], values, linewidth=1)
        axes.fill_between(columns["beta"], values - errors, values + errors, alpha=0.3, linewidth=0)
        axes.set(xlabel="β", ylabel=_PANELS[name], xlim=(0, columns["beta"][-1]))
    actions, probabilities = distribution
    first, *_, last = np.flatnonzero(probabilities >= 1e-4 * probabilities.max()).repeat(2)
    seen = slice(max(first - 1, 0), last + 2)
    panels[len(names)].plot(
        actions[seen] / volume, probabilities[seen] / probabilities.max(), ".-", markersize=2, linewidth=1
    )
    panels[len(names)].set(xlabel="S / V", ylabel=f"Relative P(S) at β = {beta:.5g}", ylim=(0, None))
    for axes in panels[len(names) + 1 :]:
        axes.remove()
    return figure
