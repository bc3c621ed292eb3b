"""Products of SciPy's distributions, without the checks that cost its `ppf` 50 µs a call."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array, Floats1, Floats2, floats
from hepnest.numerics.jit import kernel


@dataclass(frozen=True)
class Product:
    """Each parameter is `location + scale × standard quantile`."""

    locations: Array
    scales: Array
    standard: tuple[tuple[list[int], Callable[[Array], Array]], ...] = ()  # by columns; the others are uniform
    factors: Sequence[Any] = ()

    @classmethod
    def unit_cube(cls, n_dim: int) -> Product:
        return cls(np.zeros(n_dim), np.ones(n_dim))

    @classmethod
    def of(cls, factors: Sequence[Any], names: Sequence[str]) -> Product:
        locations, scales = np.zeros(len(factors)), np.ones(len(factors))
        alike: dict[Any, tuple[list[int], Callable[[Array], Array]]] = {}
        for column, (factor, name) in enumerate(zip(factors, names, strict=True)):
            if getattr(factor, "shapes", None):
                raise HepnestError(f"The prior of {name} needs its parameters: call it with {factor.shapes}.")
            median = _public_quantile(factor)(0.5)
            if np.ndim(median) or not np.isfinite(median):
                raise HepnestError(f"The prior of {name} must have valid parameters, each a single number.")
            kind, locations[column], scales[column], quantile = _standardised(factor)
            if kind != ("uniform",):
                alike.setdefault(kind, ([], quantile))[0].append(column)
        return cls(locations, scales, tuple(alike.values()), factors)

    def quantiles(self, cube: Array) -> Array:
        standard, points = cube.copy() if self.standard else floats(cube), np.empty(cube.shape)
        for columns, quantile in self.standard:
            standard[:, columns] = quantile(cube[:, columns].ravel()).reshape(len(cube), len(columns))
        _stretch(self.locations, self.scales, standard, points)
        return points

    def log_density(self, points: Array) -> Array:
        """Of the first columns. Discrete parameters count with their probabilities."""
        shaped = [column for columns, _ in self.standard for column in columns]
        values, (low, high) = points[:, : len(self.scales)], self.supports.T
        total = np.where(
            ((values >= low) & (values <= high)).all(axis=1), -np.log(np.delete(self.scales, shaped)).sum(), -np.inf
        )
        for factor, column in ((self.factors[k], values[:, k]) for k in shaped):
            total += factor.logpmf(column) if is_discrete(factor) else factor.logpdf(column)
        return total

    @functools.cached_property
    def supports(self) -> Array:
        """(parameters, 2)."""
        return floats([factor.support() for factor in self.factors] or [(0, 1)] * len(self.scales))


def is_distribution(thing: Any) -> bool:
    return hasattr(thing, "ppf") or hasattr(thing, "icdf")


def is_discrete(factor: Any) -> bool:
    return not hasattr(getattr(factor, "dist", factor), "pdf") or np.isposinf(factor.pdf(_public_quantile(factor)(0.5)))


def _public_quantile(factor: Any) -> Callable:
    return factor.ppf if hasattr(factor, "ppf") else factor.icdf


def _standardised(factor: Any) -> tuple[Any, float, float, Callable[[Array], Array]]:
    """A key that is equal for equal standard forms, the location, the scale and the standard quantile function."""
    from scipy import stats

    family: Any = getattr(factor, "dist", None)
    unfrozen = factor if family is None else family
    if isinstance(unfrozen, stats.rv_continuous) and type(unfrozen)._ppf is stats.rv_continuous._ppf:
        return id(factor), 0.0, 1.0, _interpolated_quantile(factor)
    is_builtin = family is not None and type(family) is type(getattr(stats, family.name, None))
    if not is_builtin:
        return id(factor), 0.0, 1.0, _public_quantile(factor)
    shape_names = (family.shapes or "").replace(",", " ").split()
    given = dict(zip([*shape_names, "loc", "scale"], factor.args, strict=False)) | factor.kwds
    shapes = [given[name] for name in shape_names]
    is_mild_cut = family.name == "truncnorm" and shapes[0] < 3 and shapes[1] > -3
    # `_ppf` is the hook that SciPy documents for its subclasses.
    quantile = functools.partial(_with_shapes, _truncated_normal if is_mild_cut else family._ppf, shapes)
    return (family.name, *shapes), given.get("loc", 0.0), given.get("scale", 1.0), quantile


def _interpolated_quantile(factor: Any) -> Callable[[Array], Array]:
    """Where SciPy has no formula it seeks a root for each point, which takes milliseconds."""
    from scipy.stats import sampling

    checks = np.linspace(0.01, 0.99, 15)
    with contextlib.suppress(sampling.UNURANError), warnings.catch_warnings(action="ignore"):
        low, centre, high = factor.ppf([1e-13, 0.5, 1 - 1e-13])
        table = sampling.NumericalInversePolynomial(factor, center=centre, domain=(low, high), u_resolution=1e-12)
        # It can overlook a part beyond a gap.
        if np.allclose(factor.cdf(table.ppf(checks)), checks, rtol=0, atol=1e-7):
            return table.ppf
    return factor.ppf


def _with_shapes(quantile: Callable, shapes: list[float], u: Array) -> Array:
    return np.asarray(quantile(u, *(np.full(len(u), shape) for shape in shapes)))


def _truncated_normal(u: Array, low: Array, high: Array) -> Array:
    from scipy.special import ndtr, ndtri

    mass = ndtr(high[0]) - ndtr(low[0])
    below, above = ndtr(low[0]) + u * mass, ndtr(-high[0]) + (1 - u) * mass
    return np.clip(np.copysign(ndtri(np.minimum(below, above)), below - above), low, high)


@kernel
def _stretch(locations: Floats1, scales: Floats1, standard: Floats2, points: Floats2) -> None:
    for row in range(len(points)):
        for k in range(len(scales)):
            points[row, k] = locations[k] + scales[k] * standard[row, k]
