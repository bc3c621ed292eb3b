"""The place of a transition, as the peak of the specific heat."""

import dataclasses
import math

import numpy as np

from hepnest.lattice.model import Model
from hepnest.lattice.quantities import quantities
from hepnest.lattice.volumes import ALL, Volumes, error_of
from hepnest.numerics.arrays import Array
from hepnest.sampling.estimate import with_error

_N_POINTS = 41
_LOWEST = 1e-7  # of beta_max
_SHOULDER = 0.75  # of the peak's height
_LEAST_DIP = 0.25  # in ln P(action), between two phases
_LEAST_PHASE = 0.15  # of the probability
_LEAST_WIDTH = 8  # of the dip, in ceilings; a narrower one is a gap between single levels


@dataclasses.dataclass(frozen=True, repr=False)
class Transition:
    """The peak of the specific heat on this lattice.

    The latent heat, for each site, is twice the standard deviation of the action there. It is None unless the action's
    distribution has two peaks.
    """

    beta: float
    beta_error: float
    specific_heat: float
    specific_heat_error: float
    latent_heat: float | None
    latent_heat_error: float | None

    def __repr__(self) -> str:
        peak = with_error(self.specific_heat, self.specific_heat_error)
        text = f"The specific heat peaks at β = {with_error(self.beta, self.beta_error)}, at {peak}"
        if self.latent_heat is None or self.latent_heat_error is None:
            return text
        return f"{text}; two phases, with a latent heat of {with_error(self.latent_heat, self.latent_heat_error)}"


def find_transition(model: Model, volumes: Volumes, beta_max: float) -> Transition | None:
    def heats(betas: Array) -> Array:
        return np.column_stack([quantities(model, volumes, beta)["specific_heat"] for beta in betas])

    # A first-order peak may fall between two points, but the drop in the action shows where it is.
    betas = np.geomspace(_LOWEST * beta_max, beta_max, 3 * _N_POINTS)
    ends = heats(betas[[0, -1]])
    while True:
        means = np.array([quantities(model, volumes, beta)["mean_action"][ALL] for beta in betas])
        average_heats = -np.diff(means) / np.diff(betas) * betas[1:] * betas[:-1]
        best = int(average_heats.argmax())
        low = np.flatnonzero(average_heats < _SHOULDER * average_heats[best])
        first, last = low[low < best].max(initial=0), low[low > best].min(initial=len(betas) - 2) + 1
        is_resolved = last - first >= _N_POINTS // 4 or np.ptp(betas) < 1e-9 * betas[0]
        betas = np.geomspace(betas[first], betas[last], _N_POINTS)
        if is_resolved:
            break
    places, peaks = _summits(betas, heats(betas))
    rise = peaks[:, None] - ends
    if not np.all(rise[ALL] > 3 * error_of(rise) + 1e-3 * peaks[ALL]):
        return None
    latent = 2 * np.sqrt(peaks / model.volume) / places
    phases = (
        (float(latent[ALL]), float(error_of(latent))) if _has_two_peaks(model, volumes, places[ALL]) else (None, None)
    )
    return Transition(float(places[ALL]), float(error_of(places)), float(peaks[ALL]), float(error_of(peaks)), *phases)


def _summits(betas: Array, heats: Array) -> tuple[Array, Array]:
    """Of the parabola through each view's highest point and its neighbours."""
    best = heats.argmax(axis=1).clip(1, len(betas) - 2)
    left, middle, right = (heats[np.arange(len(heats)), best + k] for k in (-1, 0, 1))
    shift = np.clip((right - left) / (2 * np.maximum(2 * middle - left - right, 1e-100)), -1, 1)
    return betas[best] * (betas[1] / betas[0]) ** shift, middle + shift * (right - left) / 4


def _has_two_peaks(model: Model, volumes: Volumes, beta: float) -> bool:
    log_terms, passed = volumes.log_terms(model.tilt(beta))[ALL], np.cumsum(volumes.shares(model.tilt(beta))[ALL])
    rims = np.minimum(np.maximum.accumulate(log_terms), np.maximum.accumulate(log_terms[::-1])[::-1])
    between = (passed > _LEAST_PHASE) & (passed < 1 - _LEAST_PHASE)
    dips = (rims - log_terms)[between]
    return bool(dips.max(initial=-math.inf) > _LEAST_DIP and np.sum(dips > 0) >= _LEAST_WIDTH)
