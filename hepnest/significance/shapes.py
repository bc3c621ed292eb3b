"""The share of a resonance's events that falls in each bin."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hepnest.errors import HepnestError, finite_number, positive_number, suggestion
from hepnest.numerics.arrays import Array, floats
from hepnest.numerics.inputs import numbers
from hepnest.significance.binned import as_axes, as_binned, shape_of


class Shape:
    """A distribution of z = (x − mass) / width."""

    def cdf(self, z: Array) -> Array:
        raise NotImplementedError


class Gaussian(Shape):
    def cdf(self, z: Array) -> Array:
        from scipy.special import ndtr

        return ndtr(z)


class BreitWigner(Shape):
    """1 / ((x − mass)² + Γ²/4)."""

    def cdf(self, z: Array) -> Array:
        return np.arctan2(0.5, -z) / np.pi


@dataclass(frozen=True)
class CrystalBall(Shape):
    """A Gaussian core that turns into a power −n at `alpha` widths below the mass, or above it if `alpha` < 0."""

    alpha: float = 1.5
    n: float = 5.0

    def __post_init__(self) -> None:
        if finite_number("alpha", self.alpha) == 0 or finite_number("n", self.n) <= 1:
            raise HepnestError(f"A Crystal Ball needs alpha ≠ 0 and n > 1, not {self.alpha:g} and {self.n:g}.")

    def cdf(self, z: Array) -> Array:
        return self._with_low_tail(z) if self.alpha > 0 else 1 - self._with_low_tail(-z)

    def _with_low_tail(self, z: Array) -> Array:
        a, n, normal = abs(self.alpha), self.n, Gaussian().cdf
        tail = n / (a * (n - 1)) * np.exp(-a * a / 2) / np.sqrt(2 * np.pi)
        core = normal(np.maximum(z, -a)) - normal(np.array(-a))
        return (tail * (1 + a / n * np.maximum(-a - z, 0)) ** (1 - n) + core) / (tail + normal(np.array(a)))


class Template(Shape):
    """A histogram of a signal of one mass and width, which is shifted and stretched to others.

    `mass` and `width` default to the histogram's mean and standard deviation. It is flat within each bin.
    """

    def __init__(
        self, histogram: Any, edges: ArrayLike | None = None, mass: float | None = None, width: float | None = None
    ) -> None:
        axes = None if edges is None else as_axes(edges)
        binned = as_binned("The template", histogram, axes, counts=False)
        values, axes = binned.values, binned.axes or axes
        if axes is None or len(axes) != 1 or values.shape != shape_of(axes) or not np.isfinite(axes[0]).all():
            raise HepnestError("A template needs bins in one dimension, and finite edges, one more than the bins.")
        if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
            raise HepnestError("A template's bins must be finite and not negative, and one must be positive.")
        self.edges, self.shares = axes[0], values / values.sum()
        centres = (self.edges[1:] + self.edges[:-1]) / 2
        mean = self.shares @ centres
        variance = self.shares @ ((centres - mean) ** 2 + np.diff(self.edges) ** 2 / 12)
        self.mass = finite_number("mass", mean if mass is None else mass)
        self.width = positive_number("width", np.sqrt(variance) if width is None else width)

    def cdf(self, z: Array) -> Array:
        return np.interp(self.mass + self.width * z, self.edges, np.append(0, np.cumsum(self.shares)))

    def __repr__(self) -> str:
        return f"Template({len(self.shares)} bins, mass={self.mass:g}, width={self.width:g})"


Signal = str | Shape | Callable[[Array, float, float], ArrayLike]
NAMED = {"gaussian": Gaussian(), "breit-wigner": BreitWigner(), "crystal-ball": CrystalBall()}


def signal_shapes(signal: Signal, edges: ArrayLike, masses: ArrayLike, widths: ArrayLike) -> Array:
    """(K, bins) shares for K masses and widths. What falls outside the edges is lost, so a row sums to at most 1.

    The width is σ for "gaussian" and "crystal-ball", and Γ for "breit-wigner".
    A function of (edges, mass, width) returns one row.
    """
    edges = floats(edges)
    masses, widths = np.broadcast_arrays(np.ravel(numbers("masses", masses)), np.ravel(numbers("widths", widths)))
    if not (np.isfinite(masses).all() and np.isfinite(widths).all() and (widths > 0).all()):
        raise HepnestError("A signal needs a finite mass and a positive width.")
    if isinstance(signal, str):
        name = signal.strip().lower().replace("_", "-").replace(" ", "-")
        if name not in NAMED:
            raise HepnestError(f"There is no signal shape '{signal}'. {suggestion(name, NAMED)}")
        signal = NAMED[name]
    if isinstance(signal, Shape):
        return np.maximum(np.diff(signal.cdf((edges - masses[:, None]) / widths[:, None])), 0)
    if not callable(signal) or isinstance(signal, type):
        raise HepnestError(
            f"signal must be one of {', '.join(NAMED)}, a CrystalBall(), a Template(), "
            f"or a function of (edges, mass, width), not {signal!r:.60}."
        )
    rows = [_checked_row(signal, edges, mass, width) for mass, width in zip(masses, widths, strict=True)]
    return np.reshape(rows, (len(masses), len(edges) - 1))


def _checked_row(signal: Callable[..., ArrayLike], edges: Array, mass: float, width: float) -> Array:
    row = numbers("The signal function's result", signal(edges.copy(), float(mass), float(width)))
    if row.shape != (len(edges) - 1,) or not np.all(np.isfinite(row) & (row >= -1e-12)):
        raise HepnestError(
            f"The signal function must return a finite share, not negative, for each of {len(edges) - 1} bins. "
            f"At mass {mass:g} and width {width:g} it returned {np.array2string(row, threshold=6)}."
        )
    return np.maximum(row, 0)
