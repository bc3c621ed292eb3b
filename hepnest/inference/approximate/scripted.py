"""Steering a simulator that draws its own noise, through a generator whose draws are coordinates of the unit cube."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.priors import Prior

MOST_DRAWS = 100  # of one simulation; moves in more dimensions cost more than they save
_TRIAL_SIZES = (3, 7)


class UnscriptedError(ValueError):
    """The simulator drew in a way that the script cannot follow."""


def _drawing(quantile: Callable[..., Any], **defaults: Any) -> Callable[..., Any]:
    """A method with NumPy's signature. `quantile` takes `scipy.stats`, uniform numbers and the parameters."""

    def method(self: Script, *given: Any, **named: Any) -> Any:
        from scipy import stats

        self.n_failed += 1  # until it returns, since a simulator may catch what is raised
        options = defaults | dict(zip(defaults, given, strict=False)) | named
        if len(options) != len(defaults) or len(given) > len(defaults):
            raise UnscriptedError
        *values, size = options.values()
        values = [np.asarray(value, float) for value in values]
        found = np.asarray(
            quantile(stats, self.take(np.broadcast(0, *values).shape if size is None else size), *values)
        )
        if not np.isfinite(found).all():
            raise UnscriptedError
        self.n_failed -= 1
        return found[()]

    return method


class Script(np.random.Generator):
    """`uniforms` has one simulation's numbers, or a row for each of a batch. Other methods use the bit generator."""

    def __init__(self, uniforms: Array, seed: int) -> None:
        super().__init__(np.random.PCG64(seed))
        self._uniforms, self.n_taken, self.n_failed = uniforms.clip(1e-300, 1 - 1e-16), 0, 0

    def take(self, size: Any) -> Array:
        shape, rows = tuple(np.atleast_1d(size).astype(int)), self._uniforms.shape[:-1]
        first, self.n_taken = self.n_taken, self.n_taken + math.prod(shape[len(rows) :])
        if shape[: len(rows)] != rows or self.n_taken > self._uniforms.shape[-1]:
            raise UnscriptedError
        return self._uniforms[..., first : self.n_taken].reshape(shape).copy()


def _normal(u: Array) -> Array:
    from scipy.special import ndtri

    return np.asarray(ndtri(u))


def _counts(values: Array) -> Array:
    return values.astype(int) if np.isfinite(values).all() else values


_METHODS = {
    "random": _drawing(lambda _, u: u, size=None),
    "uniform": _drawing(lambda _, u, low, high: low + (high - low) * u, low=0, high=1, size=None),
    "standard_normal": _drawing(lambda _, u: _normal(u), size=None),
    "normal": _drawing(lambda _, u, loc, scale: loc + scale * _normal(u), loc=0, scale=1, size=None),
    "lognormal": _drawing(lambda _, u, mean, sigma: np.exp(mean + sigma * _normal(u)), mean=0, sigma=1, size=None),
    "standard_exponential": _drawing(lambda _, u: -np.log1p(-u), size=None),
    "exponential": _drawing(lambda _, u, scale: -scale * np.log1p(-u), scale=1, size=None),
    "standard_cauchy": _drawing(lambda _, u: np.tan(np.pi * (u - 0.5)), size=None),
    "standard_t": _drawing(lambda s, u, df: s.t.ppf(u, df), df=None, size=None),
    "standard_gamma": _drawing(lambda s, u, shape: s.gamma.ppf(u, shape), shape=None, size=None),
    "gamma": _drawing(lambda s, u, shape, scale: scale * s.gamma.ppf(u, shape), shape=None, scale=1, size=None),
    "chisquare": _drawing(lambda s, u, df: s.chi2.ppf(u, df), df=None, size=None),
    "beta": _drawing(lambda s, u, a, b: s.beta.ppf(u, a, b), a=None, b=None, size=None),
    "poisson": _drawing(lambda s, u, lam: _counts(s.poisson.ppf(u, lam)), lam=1, size=None),
    "binomial": _drawing(lambda s, u, n, p: _counts(s.binom.ppf(u, n, p)), n=None, p=None, size=None),
}
for _name, _method in _METHODS.items():
    setattr(Script, _name, _method)


@dataclass(frozen=True)
class Scripted:
    """A `simulator(parameters, rng)` as a function of its parameters and `n_draws` uniform numbers."""

    simulator: Callable[[Array, Any], Any]
    n_draws: int = MOST_DRAWS

    @classmethod
    def of(cls, simulator: Callable, prior: Prior, vectorized: bool, rng: np.random.Generator) -> Scripted | None:
        """If in some trials it always takes as many numbers, and they alone decide its data."""
        trials = [rng.random((n, prior.n_dim + MOST_DRAWS)) for n in _TRIAL_SIZES]
        cases = [(prior.transform(cube[:, : prior.n_dim]), cube[:, prior.n_dim :]) for cube in trials]
        scripted, counts = cls(simulator), set()
        try:
            for parameters, uniforms in cases if vectorized else zip(*cases[-1], strict=True):
                (data, n), (again, _) = (scripted._played(parameters.copy(), uniforms, seed) for seed in (0, 1))
                counts.add(n if np.array_equal(data, again) else 0)
        except Exception:  # if the fault is the simulator's, a plain generator will show it
            return None
        return replace(scripted, n_draws=counts.pop()) if len(counts) == 1 and 0 not in counts else None

    def __call__(self, parameters: Array, uniforms: Array) -> Any:
        return self._played(parameters, uniforms, 0)[0]

    def _played(self, parameters: Array, uniforms: Array, seed: int) -> tuple[Any, int]:
        before = (script := Script(uniforms, seed)).bit_generator.state
        data = self.simulator(parameters, script)
        if script.n_failed or script.bit_generator.state != before:
            raise UnscriptedError
        return data, script.n_taken
