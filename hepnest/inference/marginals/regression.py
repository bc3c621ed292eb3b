"""Fitting a log density that is linear in its coefficients, as a Poisson regression with learned priors."""

from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import check_cancelled

_MOST_STEPS, _SUBSTEPS = 8, 5  # with a new curvature, and with the same
_LENGTHS = (0.0, 0.004, 0.015, 0.06, 0.25, 0.5, 1.0, 2.0)  # of Newton's step
_FIRST_WIDTH, _LOOSEST, _TIGHTEST = 1.0, 10.0, 1e-3
_MOST_EXCESS = 10
_DAMPING = 1e-4
_LEAST_NOISE = 1e-5


@dataclass
class Regression:
    """`masses` are expected to be exp(`offsets` + coefficients · `terms`).

    The coefficients of each group have a normal prior, whose width is learned by MacKay's rule. So terms that the
    data do not ask for are switched off.
    """

    terms: Array  # (coefficients, points)
    groups: Array
    masses: Array
    offsets: Array

    def solve(self, guess: Array) -> Array:
        """`guess` is of coefficients · terms."""
        self._ceilings = np.log(_MOST_EXCESS * (1 + self.masses))
        self._widths, self._noise = np.full(self.groups.max() + 1, _FIRST_WIDTH), 0.1
        gram, weights = self._curvature(self._expected(guess))
        self._coefficients = self._inverted(gram) @ (self.terms @ (weights * guess))
        self._change = self._coefficients @ self.terms
        for step in range(_MOST_STEPS):
            check_cancelled()
            gram = self._curvature(self._expected(self._change))[0] if step else gram
            for _ in range(_SUBSTEPS):
                self._inverse = self._inverted(gram)
                gain = self._descend()
                self._learn_priors()
            if step and gain < self._noise * len(gram) / 100:
                break
        self._inverse = self._inverted(gram)
        return self._coefficients

    @property
    def residuals(self) -> Array:
        return self.masses - self._expected(self._change)

    def replicas(self, n: int, rng: np.random.Generator) -> Array:
        """Changes of the coefficients, as the residuals would cause them with other signs, and the priors allow."""
        signs = rng.choice([-1.0, 1.0], (len(self.masses), n))
        prior = np.sqrt(self._noise * self._ridge)[:, None] * rng.standard_normal((len(self.terms), n))
        return (self._inverse @ (self.terms @ (signs * self.residuals[:, None]) + prior)).T

    @property
    def _ridge(self) -> Array:
        return self._noise / self._widths[self.groups] ** 2

    def _expected(self, change: Array) -> Array:
        return np.exp(np.minimum(self.offsets + change, self._ceilings))

    def _curvature(self, expected: Array) -> tuple[Array, Array]:
        """With the logarithmic mean as the weight, a step is one of least squares in logs, which is safe from afar."""
        with np.errstate(all="ignore"):
            mean = (self.masses - expected) / np.log(self.masses / expected)
        scaled = self.terms * np.sqrt(weights := np.where(mean > 0, mean, expected) + _DAMPING)
        return scaled @ scaled.T, weights

    def _inverted(self, gram: Array) -> Array:
        from scipy.linalg import inv

        scales = 1 / np.sqrt(np.diag(gram) + self._ridge)
        balanced = (gram + np.diag(self._ridge + 1e-11 * np.diag(gram))) * (outer := np.outer(scales, scales))
        return inv(balanced, assume_a="pos", check_finite=False) * outer

    def _descend(self) -> float:
        """Returns twice the gain that was expected."""
        ridge = self._ridge
        step = self._inverse @ (gradient := self.terms @ self.residuals - ridge * self._coefficients)
        slope = step @ self.terms

        def loss(length: float) -> float:
            change, coefficients = self._change + length * slope, self._coefficients + length * step
            cost = self._expected(change) @ (1 + np.maximum(self.offsets + change - self._ceilings, 0))
            return float(cost - self.masses @ change + ridge @ coefficients**2 / 2)

        length = min(_LENGTHS, key=loss)
        self._coefficients, self._change = self._coefficients + length * step, self._change + length * slope
        return float(gradient @ step)

    def _learn_priors(self) -> None:
        known = np.bincount(self.groups, np.clip(1 - np.diag(self._inverse) * self._ridge, 0, 1))
        squares = np.bincount(self.groups, self._coefficients**2)
        # One more coefficient of the usual size keeps a group that has few points from closing by chance.
        usual = np.median(squares / (known + 1e-9))
        self._widths = np.sqrt((squares + usual) / (known + 1)).clip(_TIGHTEST, _LOOSEST)
        spare = max(self.masses.sum() - known.sum(), 1)
        self._noise = float(np.clip(np.sum(self.residuals**2) / spare, _LEAST_NOISE, 1))
