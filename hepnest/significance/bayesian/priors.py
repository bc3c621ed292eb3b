"""The prior of a signal's mass, width and yield, as a map from the unit cube."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hepnest.errors import HepnestError, positive_number
from hepnest.numerics.arrays import Array
from hepnest.numerics.inputs import numbers
from hepnest.sampling.distributions import Product, is_distribution
from hepnest.significance.shapes import Signal, Template, signal_shapes

_YIELD_SCALE = 3.0  # the median yield, in units of the noise under the peak
_YIELD_GRID = 1 / (1 + np.exp(np.linspace(5, -30, 350)))


@dataclass(frozen=True)
class Range:
    """Uniform, in the logarithm if `is_log`. Equal ends fix the value."""

    low: float
    high: float
    is_log: bool = False

    def ppf(self, u: Array) -> Array:
        return self.low * (self.high / self.low) ** u if self.is_log else self.low + (self.high - self.low) * u


class Distribution:
    def __init__(self, name: str, given: Any) -> None:
        self._product, self.kind = (
            Product.of([given], [name]),
            getattr(getattr(given, "dist", None), "name", "as given"),
        )

    def ppf(self, u: Array) -> Array:
        return self._product.quantiles(u[:, None])[:, 0]


def _as_prior(name: str, given: Any, is_log: bool = False) -> Range | Distribution:
    if is_distribution(given):
        return Distribution(name, given)
    ends = np.atleast_1d(numbers(name, given))
    if ends.shape not in ((1,), (2,)) or not np.isfinite(ends).all() or ends[0] > ends[-1] or (is_log and ends[0] <= 0):
        raise HepnestError(
            f"{name} must be a {'positive ' * is_log}number, a pair (low, high) or a frozen scipy.stats distribution, "
            f"not {given!r:.60}."
        )
    return Range(float(ends[0]), float(ends[-1]), is_log)


def _ends(prior: Any) -> Array:
    return prior.ppf(np.array([1e-6, 1 - 1e-6]))


def _is_fixed(prior: Any) -> bool:
    return isinstance(prior, Range) and prior.low == prior.high


def _described(prior: Any, unit: str = "") -> str:
    if not isinstance(prior, Range):
        return f"{prior.kind}, with a median of {prior.ppf(np.array([0.5]))[0]:.4g}{unit}"
    if _is_fixed(prior):
        return f"fixed at {prior.low:g}{unit}"
    return f"{'log-' * prior.is_log}uniform from {prior.low:g} to {prior.high:g}{unit}"


class Signals(NamedTuple):
    parameters: Array  # (n, 3): mass, width and yield
    shapes: Array  # (n, bins)

    @property
    def means(self) -> Array:
        return self.parameters[:, 2:] * self.shapes


class SignalPrior:
    """`reference` is a smooth background, which sets the scale of the default yield."""

    def __init__(
        self, signal: Signal, edges: Array, reference: Array, masses: Any, width: Any, relative_width: Any, events: Any
    ) -> None:
        self._signal, self._edges, self._reference = signal, edges, reference
        self._mass = _as_prior("masses", edges[[0, -1]] if masses is None else masses)
        low, high = self.mass_range = _ends(self._mass)
        slack = 1e-9 * np.abs(edges).max()
        if low < edges[0] - slack or high > edges[-1] + slack:
            raise HepnestError(
                f"masses reach from {low:g} to {high:g}, beyond the bins: {edges[0]:g} to {edges[-1]:g}."
            )
        self._choose_width(width, relative_width)
        self._yield = None if events is None else _as_prior("signal_yield", events)
        if self._yield is not None and not (_ends(self._yield)[1] > 0 and self._yield.ppf(np.zeros(1))[0] >= 0):
            raise HepnestError("signal_yield is a number of events: its prior must lie above 0.")
        self._free = [k for k, prior in enumerate((self._mass, self._width, self._yield)) if not _is_fixed(prior)]
        self.n_dim = len(self._free)
        self(np.full((1, self.n_dim), 0.5))  # a faulty shape should fail now

    def _choose_width(self, width: Any, relative_width: Any) -> None:
        if width is not None and relative_width is not None:
            raise HepnestError("Give width, in GeV, or relative_width, as a share of the mass, but not both.")
        edges = self._edges
        self._knots = (edges[1:] + edges[:-1]) / 2
        if relative_width is not None:
            self._width, self._unit_name = _as_prior("relative_width", relative_width, True), " of the mass"
            self._knots = self._units = edges
        elif callable(width) and not is_distribution(width):
            self._knots = np.linspace(self.mass_range[0], self.mass_range[1], 1000)
            self._units = np.array([positive_number("width", width(mass)) for mass in self._knots.tolist()])
            self._width, self._unit_name = Range(1, 1), " times the given function"
        elif width is not None or isinstance(self._signal, Template):
            self._width = _as_prior("width", getattr(self._signal, "width", 0) if width is None else width, True)
            self._unit_name, self._units = "", np.ones(len(self._knots))
        else:
            self._width = Range(0.5, max(3, len(self._knots) / 20), True)
            self._unit_name, self._units = " bins", np.diff(edges)

    @property
    def n_places(self) -> float:
        """How many of the narrowest peaks that the bins resolve fit into the range of masses."""
        masses = np.linspace(self.mass_range[0], self.mass_range[1], 1000)
        widths = self._width.ppf(np.array([0.1])) * np.interp(masses, self._knots, self._units)
        bins = np.diff(np.interp(self.mass_range, self._edges, np.arange(len(self._edges))))[0]
        return float(min(np.ptp(masses) * np.mean(1 / np.maximum(widths, 1e-300)), bins))

    @property
    def descriptions(self) -> dict[str, str]:
        default = f"half-Cauchy, with a median of {_YIELD_SCALE:g} times the noise under the peak"
        return {
            "mass": _described(self._mass),
            "width": _described(self._width, self._unit_name),
            "signal_yield": default if self._yield is None else _described(self._yield),
        }

    def with_yield(self, point: Array, events: float) -> Array:
        """The point of the cube with the same mass and width, and a yield as near to this as the prior has."""
        if _is_fixed(self._yield):
            return point
        points = np.tile(point, (len(_YIELD_GRID), 1))
        points[:, -1] = _YIELD_GRID
        return np.append(point[:-1], np.interp(events, self(points).parameters[:, 2], _YIELD_GRID))

    def __call__(self, cube: Array) -> Signals:
        u = np.full((3, len(cube)), 0.5)
        u[self._free] = cube.T
        mass = self._mass.ppf(u[0])
        width = self._width.ppf(u[1]) * np.interp(mass, self._knots, self._units)
        shapes = signal_shapes(self._signal, self._edges, mass, width)
        if self._yield is None:
            squares = shapes**2
            variance = squares @ self._reference / np.maximum(squares.sum(axis=1), 1e-100) ** 2
            events = _YIELD_SCALE * np.sqrt(1 + variance) * np.tan(np.pi / 2 * u[2])
        else:
            events = self._yield.ppf(u[2])
        return Signals(np.column_stack([mass, width, events]), shapes)
