"""A polynomial in the parameters for each bin, as in Professor (Buckley and others, arXiv:0907.2973)."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, whole_number
from hepnest.inference.inputs import points_of
from hepnest.inference.tuning.bins import read_rows
from hepnest.numerics.arrays import Array, Floats2, Ints2, floats, integers
from hepnest.numerics.inputs import numbers
from hepnest.numerics.jit import kernel

_SPARE_POINTS = 2  # beyond the coefficients, so that some can be left out
_SINGULAR = 1e-10
_EDGE_MARGIN = 1.15  # over the largest singular value that noise alone gives


class Surrogate:
    """Fitted to histograms made at scattered parameter points. Call it to predict them elsewhere.

    `points` is (n, d), a list of dicts, or a dict of n values by name. `histograms` has one entry a point: an array of
    bins, a `hist` object, or a dict of either. `errors` are their Monte Carlo errors, if they do not carry them.
    """

    def __init__(
        self, points: Any, histograms: Any, errors: Any = None, *, degree: int = 3, names: Sequence[str] | None = None
    ) -> None:
        self.names, self.points = _named_points(points, names)
        self.degree = whole_number("degree", degree)
        self.box = np.stack([self.points.min(axis=0), self.points.max(axis=0)], axis=1)
        self._check_points()
        self._recipe = _recipe(len(self.names), self.degree)
        self.binning, self._values, self._variances = read_rows(histograms, "the histograms", len(self.points))
        if errors is not None:
            self._variances = read_rows(errors, "the errors", len(self.points), self.binning).values ** 2
        left, sizes, right = np.linalg.svd(self.terms(self.points).T, full_matrices=False)
        self._leverages = np.sum(left**2, axis=1)
        if sizes[-1] < _SINGULAR * sizes[0]:
            raise HepnestError(
                f"The {len(self.points)} parameter points fix only {np.sum(sizes > _SINGULAR * sizes[0])} of the "
                f"{len(sizes)} coefficients: they repeat, or lie on a line or surface. Scatter them at random."
            )
        if self._leverages.max() > 1 - _SINGULAR:
            raise HepnestError(
                f"Point {self._leverages.argmax()} alone fixes a coefficient, so the surrogate cannot be checked "
                "without it. Add parameter points near it, or lower the degree."
            )
        self._solver = right.T / sizes @ left.T
        self.coefficients = self._solver @ self._values  # (terms, bins)
        self.residuals = self._values - left @ (left.T @ self._values)

    def __call__(self, points: Any) -> Any:
        """The histograms at one point, at (n, d) points, or at a dict of parameters."""
        points = points_of(points, self.names)
        rows = self.terms(points.reshape(-1, len(self.names))).T @ self.coefficients
        return self.binning.shaped(rows.reshape(*points.shape[:-1], -1))

    def terms(self, points: Array) -> Array:
        """(terms, n): the monomials of parameters that are scaled to (−1, 1) in the box."""
        terms = np.empty((len(self._recipe) + 1, len(points)))
        _monomials(floats(points), self.box, self._recipe, terms)
        return terms

    @property
    def left_out_errors(self) -> Any:
        """For each bin, the r.m.s. miss at a point that was left out of the fit, Monte Carlo noise included."""
        return self.binning.shaped(_rms(self._left_out))

    @property
    def accuracy(self) -> float:
        """The median over bins of `left_out_errors`, relative to the bin's content."""
        return float(np.median(self._relative_errors[self._values.any(axis=0)])) if self._values.any() else 0.0

    @functools.cached_property
    def noise_ratio(self) -> float | None:
        """The r.m.s. residual over the Monte Carlo errors, if those are known. Well above 1, the degree is too low."""
        if self._variances is None or not (is_noisy := self._variances.any(axis=0)).any():
            return None
        expected = (1 - self._leverages) @ self._variances
        return float(np.sqrt(np.mean(np.sum(self.residuals**2, axis=0)[is_noisy] / expected[is_noisy])))

    @property
    def misfit_variances(self) -> Array:
        """The mean square of each bin's residuals, beyond what its known errors explain."""
        return self._misfit[0] + np.sum(self._misfit[1] ** 2, axis=0)

    def uncertainty(self, point: Array) -> tuple[Array, Array]:
        """The prediction's covariance, as variances and rows of shifts that move bins together.

        Noise averages down in the fit, and is followed to the point. What the polynomial misses does not, and nor does
        noise that the residuals lack because all points share it, as when one sample is reweighted.
        """
        parts = (self.terms(point[None])[:, 0] @ self._solver) ** 2
        variances, shifts = self._misfit[0] * (1 + parts.sum()), self._misfit[1] * math.sqrt(1 + parts.sum())
        if self._variances is None or (ratio := self.noise_ratio) is None:
            return variances, shifts
        n_free = (len(self.points) - len(self.coefficients)) * np.count_nonzero(self._variances.any(axis=0))
        own = min(ratio**2 * (1 + 3 * math.sqrt(2 / n_free)), 1)
        return variances + (own * parts + (1 - own) / len(parts)) @ self._variances, shifts

    def noise_shape(self, bin_weights: Array) -> Array:
        """R, such that noise adds |R @ terms|² to a weighted sum of squares over bins, if it gives the residuals 1."""
        levels = np.zeros(len(self.points)) if self._variances is None else self._variances @ bin_weights
        levels += 1e-6 * levels.mean() or 1.0
        return triangle((self._solver * np.sqrt(levels / ((1 - self._leverages) @ levels))).T)

    def __repr__(self) -> str:
        worst, ratio = int(self._relative_errors.argmax()), self.noise_ratio
        verdict = "" if ratio is None else f"; residuals are {ratio:.2f} times the Monte Carlo errors"
        return (
            f"Surrogate(degree {self.degree} in {', '.join(self.names)}; {self._values.shape[1]:,} bins, "
            f"{len(self.points):,} points; left-out points are missed by {100 * self.accuracy:.2g}%, and by "
            f"{100 * self._relative_errors[worst]:.2g}% in {self.binning.label(worst)}{verdict})"
        )

    @property
    def _left_out(self) -> Array:
        return self.residuals / (1 - self._leverages[:, None])

    @functools.cached_property
    def _relative_errors(self) -> Array:
        return _rms(self._left_out) / (_rms(self._values) + 1e-300)

    @functools.cached_property
    def _misfit(self) -> tuple[Array, Array]:
        """What the residuals have beyond the known errors: variances, and patterns above the Marchenko-Pastur edge."""
        n_free = len(self.points) - len(self.coefficients)
        known = np.zeros(self._values.shape[1])
        if self._variances is not None:
            known = (1 - self._leverages) @ self._variances / n_free
        scales = np.sqrt(np.where(known > 0, known, np.sum(self.residuals**2, axis=0) / n_free))
        white = self.residuals / (scales * math.sqrt(n_free) + 1e-300)
        squares, mixes = np.linalg.eigh(white @ white.T)
        edge = _EDGE_MARGIN * (1 + math.sqrt(np.count_nonzero(scales) / n_free))
        patterns = mixes[:, squares > edge**2].T @ white
        rest, wobble = np.sum(white**2, axis=0) - np.sum(patterns**2, axis=0), math.sqrt(2 / n_free)
        is_usual = (known > 0) & (rest < 1 + 4 * wobble)
        if is_usual.any():  # one bin's excess is mostly chance
            rest[is_usual] = rest[is_usual].mean() - wobble / math.sqrt(is_usual.sum())
        return np.maximum(rest * scales**2 - known, 0), patterns * scales

    def _check_points(self) -> None:
        (n, n_dim), degree = self.points.shape, self.degree
        if n < (n_terms := math.comb(n_dim + degree, degree)) + _SPARE_POINTS:
            raise HepnestError(
                f"Too few parameter points: {n}. A polynomial of degree {degree} in {n_dim} parameters has "
                f"{n_terms} coefficients, so give at least {n_terms + _SPARE_POINTS} points, and better "
                f"{2 * n_terms}, or lower the degree."
            )
        for name, column in zip(self.names, self.points.T, strict=True):
            if (n_values := len(np.unique(column))) <= degree:
                raise HepnestError(
                    f"The parameter points have only {n_values} different values of {name}, "
                    f"and degree {degree} needs {degree + 1}."
                )


def _named_points(points: Any, names: Sequence[str] | None) -> tuple[tuple[str, ...], Array]:
    if isinstance(points, Sequence) and points and all(isinstance(point, Mapping) for point in points):
        if strays := [k for k, point in enumerate(points) if set(point) != set(points[0])]:
            raise HepnestError(f"Point {strays[0]} has {list(points[strays[0]])}, but point 0 has {list(points[0])}.")
        points = {name: [point[name] for point in points] for name in points[0]}
    if hasattr(points, "keys"):
        if names is not None:
            raise HepnestError("The parameter points have names already, so leave out names=.")
        names, table = list(points), numbers("The parameter points", [points[name] for name in points]).T
    else:
        table = numbers("The parameter points", points)
    names = [names] if isinstance(names, str) else names
    table = table[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or not table.size or not np.isfinite(table).all():
        raise HepnestError("The parameter points must be finite numbers, with a row for each point.")
    names = tuple(f"x{k}" for k in range(table.shape[1])) if names is None else tuple(map(str, names))
    if len(set(names)) != len(names) or len(names) != table.shape[1]:
        raise HepnestError(f"The points have {table.shape[1]} parameters, but their names are {names}.")
    return names, table


def triangle(matrix: Array) -> Array:
    """An upper triangle that gives every vector the same length as the matrix does."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _rms(rows: Array) -> Array:
    return np.sqrt(np.mean(rows**2, axis=0))


def _recipe(n_dim: int, degree: int) -> Array:
    """For each term after the constant, the two earlier ones that it is the product of."""
    powers = [p for k in range(degree + 1) for p in itertools.combinations_with_replacement(range(n_dim), k)]
    places = {power: k for k, power in enumerate(powers)}
    return integers([(places[power[:-1]], places[power[-1:]]) for power in powers[1:]])


@kernel
def _monomials(points: Floats2, box: Floats2, recipe: Ints2, terms: Floats2) -> None:
    for row in range(len(points)):
        terms[0, row] = 1.0
        for k in range(len(box)):
            terms[k + 1, row] = (2 * points[row, k] - box[k, 0] - box[k, 1]) / (box[k, 1] - box[k, 0])
    for k in range(len(box), len(recipe)):
        term, one, other = terms[k + 1], terms[recipe[k, 0]], terms[recipe[k, 1]]
        for row in range(len(term)):
            term[row] = one[row] * other[row]
