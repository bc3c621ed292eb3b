"""Thermal averages at one β, for each view of a run."""

from hepnest.lattice.gauge import Gauge
from hepnest.lattice.model import Model
from hepnest.lattice.volumes import Volumes
from hepnest.numerics.arrays import Array


def quantities(model: Model, volumes: Volumes, beta: float) -> dict[str, Array]:
    """All that the model has."""
    height, moments = volumes.canonical(model.tilt(beta))
    log_z, mean, variance = model.thermodynamics(beta, height)
    found = {"log_z": log_z, "mean_action": mean, "specific_heat": beta**2 * variance / model.volume}
    absolute, square, fourth = moments.T
    if not isinstance(model, Gauge):
        scale = model.field_scale(beta)
        found["magnetisation"] = scale * absolute
        found["susceptibility"] = beta * model.volume * scale**2 * (square - absolute**2)
        found["binder_cumulant"] = 1 - fourth / (3 * square**2)
        return found
    found["plaquette"] = 1 - mean / model.n_plaquettes
    if model.group == "U1" and len(model.shape) == 2:
        found["topological_susceptibility"] = square / model.volume
    return found
