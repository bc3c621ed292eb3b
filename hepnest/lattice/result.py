"""What a lattice run gives."""

import functools
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hepnest.errors import HepnestError, finite_number, whole_number
from hepnest.lattice.ensembles import visit
from hepnest.lattice.memory import memory_limit
from hepnest.lattice.model import Model, Thermodynamics
from hepnest.lattice.phi4 import Phi4
from hepnest.lattice.quantities import quantities
from hepnest.lattice.saving import Saved
from hepnest.lattice.sharpening import Survey
from hepnest.lattice.transition import Transition, find_transition
from hepnest.lattice.volumes import ALL, Volumes, error_of, lag, scatter
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import chosen_seed, stream
from hepnest.sampling.estimate import Estimate, with_error
from hepnest.storage.pictures import picture_writer

_N_PLOTTED = 160
_LEAST_FALL = 6.0  # e-folds


class DensityOfStates(NamedTuple):
    """Z = Σ g exp(−βS) for Ising and Potts spins, and otherwise ∫ g exp(−βS) dS. The actions rise."""

    actions: Array
    log_g: Array
    log_g_error: Array


def _value_and_error(name: str, meaning: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def value(self: PartitionFunction, beta: ArrayLike) -> Any:
        return self._each(name, beta, lambda views: views[ALL])

    def error(self: PartitionFunction, beta: ArrayLike) -> Any:
        return self._each(name, beta, error_of)

    value.__doc__, error.__doc__ = f"{meaning}, at one β or an array of them.", f"The standard error of `{name}`."
    return value, error


class PartitionFunction:
    """Z(β) and thermal averages up to `beta_max`. V is the number of sites, and `n_calls` counts local updates."""

    def __init__(self, model: Model, beta_max: float, seed: int, survey: Survey) -> None:
        self.model, self.beta_max, self.seed, self.n_calls = model, beta_max, seed, int(survey.n_updates)
        self._survey, self._volumes = survey, Volumes(survey.ceilings, survey.totals, model.is_discrete)

    log_z, log_z_error = _value_and_error("log_z", "ln Z")
    mean_action, mean_action_error = _value_and_error("mean_action", "⟨S⟩ = −d ln Z/dβ, of the whole lattice")
    specific_heat, specific_heat_error = _value_and_error("specific_heat", "β² (⟨S²⟩ − ⟨S⟩²) / V")
    magnetisation, magnetisation_error = _value_and_error("magnetisation", "⟨|m|⟩, for the mean m of the field")
    susceptibility, susceptibility_error = _value_and_error("susceptibility", "β V (⟨m²⟩ − ⟨|m|⟩²)")
    binder_cumulant, binder_cumulant_error = _value_and_error("binder_cumulant", "1 − ⟨m⁴⟩ / 3⟨m²⟩²")
    plaquette, plaquette_error = _value_and_error("plaquette", "⟨Re tr U_p / N⟩")
    topological_susceptibility, topological_susceptibility_error = _value_and_error(
        "topological_susceptibility", "⟨Q²⟩ / V, for U(1) in two dimensions"
    )

    def __repr__(self) -> str:
        log_z = with_error(self.log_z(self.beta_max), self.log_z_error(self.beta_max))
        verdict = f"CAUTION: {self.caveat}" if self.caveat else "checks passed"
        cost = f"{self.n_calls:.1e} updates, seed {self.seed}"
        return f"{self.model!r}: ln Z({self.beta_max:g}) = {log_z} ({verdict}; {cost})"

    @functools.cached_property
    def caveat(self) -> str:
        """Empty if the walkers' ways down and up agree."""
        if self._each("log_z", self.beta_max, lag) <= self._each("log_z", self.beta_max, scatter):
            return ""
        return "cooling and heating differ, and errors are widened for it; a smaller atol gives both more time"

    def summary(self, beta: float) -> dict[str, float]:
        """Every average that the model has, and its error, by the names of their methods."""
        found = {"beta": self._checked(beta)}
        for name, views in quantities(self.model, self._volumes, found["beta"]).items():
            found |= {name: float(views[ALL]), f"{name}_error": float(error_of(views))}
        return found

    def density_of_states(self) -> DensityOfStates:
        """Over the actions that matter up to `beta_max`. Energies that no configuration has are left out."""
        return self._weighted_density(0.0)

    def action_distribution(self, beta: float) -> tuple[Array, Array]:
        """Actions, and their probabilities (or probability densities) at β."""
        actions, log_weights, _ = self._weighted_density(self._checked(beta))
        return actions, np.exp(log_weights - self.log_z(beta))

    def transition(self) -> Transition | None:
        """The peak of the specific heat, or None if it has none below `beta_max`."""
        return find_transition(self.model, self._volumes, self.beta_max)

    def configurations(
        self,
        beta: float,
        n: int = 100,
        *,
        seed: int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        executor: Any = None,
    ) -> Array:
        """n equally weighted configurations. They take up to half as long as the run did."""
        seed, n = chosen_seed(seed), whole_number("n", n)
        if (needed := 48 * n * self.model.state_size) > memory_limit():
            raise HepnestError(f"{n:,} configurations need about {needed / 1e9:,.0f} GB of memory. Use expectation().")
        found, _ = self._visit(beta, n, np.asarray, seed, Runner(threads, progress, executor))
        return found.reshape(-1, *found.shape[2:])[stream(seed, "order").permutation(len(found) * found.shape[1])[:n]]

    def expectation(
        self,
        observable: Callable[[Array], float],
        beta: float,
        n: int = 1000,
        *,
        seed: int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        executor: Any = None,
    ) -> Estimate:
        """The mean of a function of one configuration, from about n of them."""
        seed, read = chosen_seed(seed), functools.partial(_observed, observable)
        values, nodes = self._visit(beta, whole_number("n", n), read, seed, Runner(threads, progress, executor))
        shares = self._volumes.shares(self.model.tilt(beta))[:, nodes.ravel()]
        weights = shares / shares[ALL]  # of the draws, had the run come out as each of its views
        views, by_walker = weights @ values.ravel() / weights.sum(axis=1), values.mean(axis=0)
        error = math.hypot(error_of(views), by_walker.std() / math.sqrt(len(by_walker) - 3))
        return Estimate(float(values.mean()), error, values.size, seed, "walkers", self.caveat, "⟨O⟩")

    def plot(self, path: str | os.PathLike | None = None) -> Any:
        """The main averages against β, and the action's distribution at the transition. Returns the figure."""
        from hepnest.plot.lattices import overview

        with picture_writer(path) as write:
            lowest = 0.1 * self.beta_max if isinstance(self.model, Phi4) else 0  # its action grows as 1/β
            betas, peak = np.linspace(lowest, self.beta_max, _N_PLOTTED + 1)[1:], self.transition()
            if peak:  # which may be narrow
                near = peak.beta * (1 + np.linspace(-5, 5, 41) / math.sqrt(self.model.volume * peak.specific_heat))
                betas = np.union1d(betas, near[(near > lowest) & (near < self.beta_max)])
            rows, shown = [self.summary(beta) for beta in betas], peak.beta if peak else self.beta_max
            columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
            return write(overview(repr(self.model), self.model.volume, columns, shown, self.action_distribution(shown)))

    def save(self, path: str | os.PathLike) -> None:
        """For `hepnest.load`."""
        Saved.of(self.model, self.beta_max, self.seed, self._survey, True).write(Path(path).expanduser())

    def _weighted_density(self, beta: float) -> DensityOfStates:
        """g exp(−βS). A user's discrete model is smoothed, and only the model knows how that shifts with β."""
        if isinstance(self.model, Phi4):
            actions, log_g, error = self._saddle_point_density()
            return DensityOfStates(actions, log_g - beta * actions, error)
        heights, log_density = self._volumes.log_density()
        of_height = Thermodynamics(log_density - self.model.tilt(beta) * heights, heights, 0 * heights)
        log_weights, actions, _ = self.model.thermodynamics(beta, of_height)
        return DensityOfStates(actions, log_weights[ALL], error_of(log_weights))

    def _saddle_point_density(self) -> DensityOfStates:
        """For a run that is not in S. It is off by O(1/V). The tail of the ladder gives the actions below the mean."""
        model, volumes, step = self.model, self._volumes, min(0.4 / math.sqrt(self.model.volume), 0.05)
        betas = self.beta_max * np.exp(np.arange(20, -7 / step, -1) * step)
        betas = np.array([b for b in betas if b <= self.beta_max or volumes.fall_at_foot(model.tilt(b)) > _LEAST_FALL])
        found = [model.thermodynamics(b, volumes.canonical(model.tilt(b)).height) for b in betas]
        log_z, mean, variance = np.transpose(found, (1, 2, 0))
        log_g = log_z + betas * mean[ALL] - np.log(2 * math.pi * variance) / 2
        return DensityOfStates(mean[ALL], log_g[ALL], np.hypot(error_of(log_g), 0.5 / model.volume))

    def _checked(self, beta: Any) -> float:
        if not 0 <= (beta := finite_number("beta", beta)) <= self.beta_max * (1 + 1e-12):
            advice = f" Run again with beta_max={beta:g}." if beta > 0 else ""
            raise HepnestError(f"This run reaches from beta = 0 to {self.beta_max:g}, and not {beta:g}.{advice}")
        return beta

    def _each(self, name: str, beta: ArrayLike, reduce: Callable[[Array], Any]) -> Any:
        betas = np.asarray(beta)
        found = [quantities(self.model, self._volumes, self._checked(b)) for b in betas.ravel().tolist()]
        if found and name not in found[0]:
            raise HepnestError(f"{self.model!r} has no {name}. It has: {', '.join(found[0])}.")
        values = np.array([reduce(views[name]) for views in found]).reshape(betas.shape)
        return values if betas.ndim else float(values)

    def _visit(
        self, beta: float, n: int, read: Callable[[Array], Array], seed: int, runner: Runner
    ) -> tuple[Array, Array]:
        return visit(self.model, self._survey, self._volumes, self._checked(beta), n, read, seed, runner)


def _observed(observable: Callable[[Array], float], configurations: Array) -> Array:
    try:
        values = [np.asarray(observable(configuration)) for configuration in configurations]
    except Exception as error:
        raise HepnestError(
            f"The observable raised {error!r} on a configuration of shape {configurations.shape[1:]}."
        ) from error
    for value in values:
        if value.ndim or value.dtype.kind not in "biuf" or not np.isfinite(value):
            raise HepnestError(f"The observable must give one finite real number, not {value.tolist()!r:.80}.")
    return np.array(values, float)
