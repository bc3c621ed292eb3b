"""Backgrounds with parameters: a template with uncertainties, a family of falling curves, or a user's function."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, positive_number, suggestion
from hepnest.numerics.arrays import Array, Floats2, Floats3, floats
from hepnest.numerics.inputs import numbers
from hepnest.numerics.jit import kernel
from hepnest.significance.fitting import Fit, Model, fit
from hepnest.significance.spectrum import Spectrum

FAMILIES = {"dijet": 4, "diphoton": 3, "exponential": 3}  # and their numbers of terms, if none is named
TEMPLATE_FITS = ("none", "normalisation")
MAX_TERMS, MAX_SYSTEMATICS, MAX_SHIFT = 10, 300, 10
FROM_FIT = "the background-only fit to the data"
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(3)


@dataclass(frozen=True)
class LogLinear:
    """Each bin's mean is Σ weights × exp(parameters · basis) over its nodes.

    The last `n_constrained` parameters each have a unit-normal measurement, which follows the bins.
    """

    basis: Array  # (parameters, nodes, bins)
    weights: Array  # (nodes, bins)
    n_constrained: int = 0

    @property
    def n_counts(self) -> int:
        return self.weights.shape[1]

    @property
    def bounds(self) -> Array:
        return np.tile([-np.inf, np.inf], (len(self.basis), 1))

    def means(self, parameters: Array) -> Array:
        return self._evaluate(parameters, 0)[0]

    def slopes(self, parameters: Array) -> tuple[Array, Array]:
        return self._evaluate(parameters, len(self.basis))

    def _evaluate(self, parameters: Array, n_slopes: int) -> tuple[Array, Array]:
        n, n_data, basis = len(parameters), self.n_counts + self.n_constrained, floats(self.basis)
        factors = np.exp(parameters @ basis.reshape(len(basis), self.weights.size)).reshape(n, *self.weights.shape)
        means, slopes = np.zeros((n, n_data)), np.zeros((n, n_slopes, n_data))
        _add_terms(floats(parameters), factors, floats(self.weights), basis, means, slopes)
        return means, slopes


@kernel
def _add_terms(
    parameters: Floats2, factors: Floats3, weights: Floats2, basis: Floats3, means: Floats2, slopes: Floats3
) -> None:
    n_nodes, n_bins = weights.shape
    for row in range(len(parameters)):
        for node in range(n_nodes):
            terms = factors[row, node]
            for i in range(n_bins):
                terms[i] *= weights[node, i]
                means[row, i] += terms[i]
            for p in range(slopes.shape[1]):
                slope, term = slopes[row, p], basis[p, node]
                for i in range(n_bins):
                    slope[i] += terms[i] * term[i]
        for i in range(n_bins, means.shape[1]):
            p = len(basis) - means.shape[1] + i
            means[row, i] = parameters[row, p]
            if slopes.shape[1]:
                slopes[row, p, i] = 1.0


@dataclass(frozen=True)
class UserCurve:
    """`density(mass, *parameters)`, integrated over the bins. Its derivatives are central differences."""

    density: Callable[..., Any]
    nodes: Array
    weights: Array
    scales: Array  # of the parameters
    broadcasts: bool = False

    @classmethod
    def of(cls, density: Callable[..., Any], edges: Array, start: Array) -> UserCurve:
        given = density, *_quadrature(edges), np.where(start == 0, 1, np.abs(start))
        rows = start * np.array([[1], [1.001], [0.999]])
        with np.errstate(all="ignore"):
            expected = cls(*given).means(rows)
            if not np.all(np.isfinite(expected[0]) & (expected[0] > 0)):
                raise HepnestError(f"The background function must be positive and finite at start={start.tolist()}.")
            try:  # Most formulas take columns of parameters as they stand, and are ten times faster so.
                return cls(*given, np.allclose(cls(*given, True).means(rows), expected, rtol=1e-12, atol=0))
            except HepnestError:
                return cls(*given)

    @property
    def n_counts(self) -> int:
        return self.weights.shape[1]

    @property
    def bounds(self) -> Array:
        return np.tile([-np.inf, np.inf], (len(self.scales), 1))

    def means(self, parameters: Array) -> Array:
        masses = self.nodes.flatten()
        try:
            if self.broadcasts:
                values = np.broadcast_to(
                    self.density(masses, *parameters.T[:, :, None]), (len(parameters), len(masses))
                )
            else:
                values = np.array([np.broadcast_to(self.density(masses, *row), masses.shape) for row in parameters])
            return np.einsum(
                "nki,ki->ni", values.astype(float, copy=False).reshape(-1, *self.nodes.shape), self.weights
            )
        except Exception as error:
            raise HepnestError(
                f"The background function, called with an array of masses and {parameters.shape[1]} parameters, "
                f"raised {error!r}."
            ) from error

    def slopes(self, parameters: Array) -> tuple[Array, Array]:
        n, n_parameters = parameters.shape
        steps = 1e-6 * np.maximum(np.abs(parameters), 1e-3 * self.scales)
        points = parameters[:, None] + steps[:, None] * self._stencil
        means = self.means(points.reshape(-1, n_parameters)).reshape(n, -1, self.n_counts)
        return means[:, 0], (means[:, 1 : 1 + n_parameters] - means[:, 1 + n_parameters :]) / (2 * steps[..., None])

    @functools.cached_property
    def _stencil(self) -> Array:
        axes = np.eye(len(self.scales))
        return np.vstack([0 * axes[0], axes, -axes])


@dataclass(frozen=True)
class Background:
    """A model, fitted to the observed counts and to the nominal values of its constraints."""

    name: str
    model: Model
    data: Array
    parameters: Array
    means: Array

    @classmethod
    def of(
        cls,
        spectrum: Spectrum,
        fit: str | Callable[..., Any] = "none",
        *,
        start: Sequence[float] | None = None,
        sqrt_s: float = 13_000,
        systematics: Sequence[Any] = (),
    ) -> Background:
        """Each of the `systematics` is the relative change of the background at 1σ: a number, or one for each bin."""
        shifts = _log_shifts(systematics, spectrum.observed.shape)
        if (start is None) == callable(fit):
            raise HepnestError(
                "start=, the first guess of the parameters, goes with a function for fit=, which needs it."
            )
        if callable(fit):
            if len(shifts):
                raise HepnestError("systematics need a template or a named family. Put them into your function.")
            guess = np.atleast_1d(numbers("start", start))
            model = UserCurve.of(fit, spectrum.finite_edges("A fitted background"), guess)
            return cls._fitted("your function", model, spectrum.observed, guess)
        name = _name_of(fit)
        basis, weights, guess = _template(spectrum, name) if name in TEMPLATE_FITS else _family(spectrum, name, sqrt_s)
        basis = np.concatenate([basis, np.broadcast_to(shifts[:, None], (len(shifts), *weights.shape))])
        data, guess = (np.append(values, np.zeros(len(shifts))) for values in (spectrum.observed, guess))
        return cls._fitted(name, LogLinear(basis, weights, len(shifts)), data, guess)

    @classmethod
    def _fitted(cls, name: str, model: Model, data: Array, guess: Array) -> Background:
        if not len(guess):
            return cls(name, model, data, guess, model.means(guess[None])[0])
        n_free = len(guess) - (len(data) - model.n_counts)
        if n_free and n_free >= (n_filled := np.count_nonzero(data[: model.n_counts])):
            raise HepnestError(
                f"The fit ({name}) needs more bins with events than its free parameters: {n_free + 1}, not {n_filled}."
            )
        best = fit(model, data[None], guess)
        return cls(name, model, data, best.parameters[0], best.means[0])

    @property
    def is_fitted(self) -> bool:
        return len(self.parameters) > 0

    @property
    def slopes(self) -> Array:
        return self.model.slopes(self.parameters[None])[1][0]

    @property
    def source_of_toys(self) -> str:
        return f"{FROM_FIT} ({self}), and each is refitted" if self.is_fitted else "the background as given"

    def refit(self, data: Array) -> Fit:
        return fit(self.model, data, self.parameters)

    def __str__(self) -> str:
        n_constrained = len(self.data) - self.model.n_counts
        parts = [] if self.name == "none" else [f"{self.name} fitted"]
        if n_constrained:
            parts.append(f"{n_constrained} {'uncertainty' if n_constrained == 1 else 'uncertainties'} fitted")
        return ", ".join(parts) or "fixed"


def uses_template(fit: object) -> bool:
    return not callable(fit) and _name_of(fit) in TEMPLATE_FITS


def _name_of(fit: object) -> str:
    return str(fit).strip().lower().replace("normalization", "normalisation")


def _template(spectrum: Spectrum, name: str) -> tuple[Array, Array, Array]:
    if spectrum.background is None:
        raise HepnestError(f"No background is given. Give one, or a curve to fit: {', '.join(FAMILIES)}.")
    weights, n_free = spectrum.background.reshape(1, -1), int(name == "normalisation")
    ratio = max(spectrum.observed.sum(), 1) / weights.sum()
    return np.ones((n_free, *weights.shape)), weights, np.full(n_free, np.log(ratio))


def _family(spectrum: Spectrum, name: str, sqrt_s: float) -> tuple[Array, Array, Array]:
    family, digits = re.findall(r"(?s)^(.*?)(\d*)$", name)[0]
    if family not in FAMILIES:
        raise HepnestError(f"There is no fit '{name}'. {suggestion(family, [*FAMILIES, *TEMPLATE_FITS])}")
    n_terms, edges = int(digits or FAMILIES[family]), spectrum.finite_edges("A fitted background")
    if not 1 <= n_terms <= min(MAX_TERMS, len(edges) - 2):
        raise HepnestError(
            f"A fit has 1 to {MAX_TERMS} terms, and fewer than its {len(edges) - 1} bins, not {n_terms}."
        )
    nodes, weights = _quadrature(edges)
    if family == "exponential":
        terms = _powers(nodes, n_terms)
    else:
        if edges[0] < 0 or edges[-1] > positive_number("sqrt_s", sqrt_s):
            raise HepnestError(
                f"The {family} function needs masses between 0 and sqrt_s = {sqrt_s:g} GeV, "
                f"but the bins span {edges[0]:g} to {edges[-1]:g}."
            )
        x = nodes / sqrt_s
        terms = np.insert(_powers(np.log(x), n_terms), 1, np.log1p(-(x if family == "dijet" else np.cbrt(x))), axis=0)
    # The terms are nearly parallel, so they are made orthonormal under the counts. The guess fits the counts' logs.
    roots = np.sqrt(spectrum.observed + 0.01)
    orthonormal, triangle = np.linalg.qr((terms[:n_terms, 1] * roots).T)
    logs = np.log(np.maximum(spectrum.observed, 0.3) / np.diff(edges))
    return np.tensordot(np.linalg.inv(triangle).T, terms[:n_terms], 1), weights, (roots * logs) @ orthonormal


def _powers(values: Array, n: int) -> Array:
    return (2 * (values - values.min()) / np.ptp(values) - 1) ** np.arange(n)[:, None, None]


def _quadrature(edges: Array) -> tuple[Array, Array]:
    halves = np.diff(edges) / 2
    return edges[:-1] + np.outer(1 + _NODES, halves), np.outer(_NODE_WEIGHTS, halves)


def _log_shifts(systematics: Sequence[Any], shape: tuple[int, ...]) -> Array:
    if not isinstance(systematics, list | tuple) or len(systematics) > MAX_SYSTEMATICS:
        raise HepnestError(f"systematics is a list of up to {MAX_SYSTEMATICS} relative shifts, such as [0.05, slope].")
    shifts = np.zeros((len(systematics), *shape))
    for k, given in enumerate(systematics):
        shift = numbers(f"Systematic {k}", given)
        if shift.shape not in ((), shape) or not np.all((shift > -1) & (shift < MAX_SHIFT)):
            raise HepnestError(
                f"Systematic {k} must be the relative change of the background, between −1 and {MAX_SHIFT}: "
                "one number, or one for each bin."
            )
        shifts[k] = np.log1p(shift)
    return shifts.reshape(len(shifts), np.prod(shape))
