"""Likelihoods with known evidence, on uniform priors. Each is written once for NumPy and JAX, on the last axis."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import integrate, special, stats


class Problem(NamedTuple):
    formula: Callable  # of points and the array library
    n_dim: int
    low: float
    high: float
    log_z: float

    @property
    def prior(self):
        return [stats.uniform(self.low, self.high - self.low)] * self.n_dim

    def log_l(self, x):
        return self.formula(x, np)


LOG_ROOT = 0.5 * math.log(2 * math.pi)


def squared(x, xp):
    return xp.einsum("...i,...i->...", x, x)


def normal(x, xp, width=1.0):
    return -0.5 / width**2 * squared(x, xp) - x.shape[-1] * (LOG_ROOT + math.log(width))


def eggbox(x, xp):
    return (2 + xp.cos(x[..., 0] / 2) * xp.cos(x[..., 1] / 2)) ** 5


def correlated(x, xp, rho=0.95):
    d = x.shape[-1]
    along = xp.einsum("...i->...", x) ** 2 / d
    log_det = (d - 1) * math.log(1 - rho) + math.log(1 + (d - 1) * rho)
    return -0.5 * ((squared(x, xp) - along) / (1 - rho) + along / (1 + (d - 1) * rho) + log_det) - d * LOG_ROOT


def four_modes(x, xp):
    a, b = 5 * x[..., 0], 5 * x[..., 1]
    heights = 0.4 * xp.exp(a + b) + 0.3 * xp.exp(a - b) + 0.2 * xp.exp(b - a) + 0.1 * xp.exp(-a - b)
    return normal(x, xp) - 25 + xp.log(heights)


def shells(x, xp):
    """Radius 2 and width 0.1, at x0 = ±3.5."""
    rest = squared(x[..., 1:], xp)
    rings = (-50 * (xp.sqrt((x[..., 0] - centre) ** 2 + rest) - 2) ** 2 for centre in (-3.5, 3.5))
    return xp.logaddexp(*rings) - LOG_ROOT - math.log(0.1)


def shells_log_z(d):
    area = 2 * math.pi ** (d / 2) / math.gamma(d / 2)
    return math.log(2 * area * stats.norm(2, 0.1).moment(d - 1) / 12**d)


def rosenbrock(x, xp):
    return -xp.sum(100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (1 - x[..., :-1]) ** 2, axis=-1)


def rosenbrock_log_z(d, n=2000):
    """The chain of integrals, one variable at a time."""
    x, step = -5 + 10 * (np.arange(n) + 0.5) / n, 1 / n
    transfer = np.exp(-100 * (x[None] - x[:, None] ** 2) ** 2 - (1 - x[:, None]) ** 2) * step
    later = np.ones(n)
    for _ in range(d - 1):
        later = transfer @ later
    return math.log(later.sum() * step)


def funnel(x, xp):
    """x0 is a unit normal, and the others have the variance exp(x0)."""
    v, d = x[..., 0], x.shape[-1]
    return -0.5 * (v**2 + squared(x[..., 1:], xp) * xp.exp(-v) + (d - 1) * v) - d * LOG_ROOT


def funnel_log_z(d):
    inside = integrate.quad(
        lambda v: stats.norm.pdf(v) * special.erf(10 * math.exp(-v / 2) / 2**0.5) ** (d - 1), -10, 10
    )
    return math.log(inside[0] / 20**d)


def log_gamma(x, xp):
    """After Beaujean and Caldwell, arXiv:1304.7808: four modes, with a long tail along half of the axes."""

    def skewed(t, centre):
        return 30 * (t - centre) - xp.exp(30 * (t - centre)) + math.log(30)

    def even(t, centre):
        return -450 * (t - centre) ** 2 - LOG_ROOT + math.log(30)

    first, second = (xp.logaddexp(f(x[..., k], 1 / 3), f(x[..., k], 2 / 3)) for k, f in enumerate((skewed, even)))
    half = x.shape[-1] // 2 + 1
    return first + second - math.log(4) + skewed(x[..., 2:half], 2 / 3).sum(-1) + even(x[..., half:], 2 / 3).sum(-1)


def student(x, xp):
    """Three degrees of freedom, along each axis on its own."""
    return xp.sum(math.log(2 / (math.pi * 3**0.5)) - 2 * xp.log1p(x**2 / 3), axis=-1)


def spike_on_slab(x, xp):
    return xp.logaddexp(normal(x - 0.5, xp, 0.1), normal(x - 0.5, xp, 1e-4)) - math.log(2)


def staircase(x, xp):
    """Square terraces, each a twentieth of the box wider than the one above and one nat lower."""
    return -xp.floor(20 * xp.max(xp.abs(x), axis=-1))


def staircase_log_z(d):
    steps = np.arange(20)
    return math.log(np.sum(np.exp(-steps) * np.diff((np.arange(21) / 20) ** d)))


def narrow_second_mode(x, xp, width=0.5):
    """3% of the evidence, at x0 = x1 = 5."""
    centre = xp.asarray([5.0, 5.0] + [0.0] * (x.shape[-1] - 2))
    return xp.logaddexp(math.log(0.97) + normal(x, xp), math.log(0.03) + normal(x - centre, xp, width))


def gaussian_in_box(d):
    return Problem(normal, d, -5, 5, d * math.log(special.erf(5 / 2**0.5) / 10))


SUITE = {
    "eggbox": Problem(eggbox, 2, 0, 10 * math.pi, 235.85594),
    "correlated": Problem(correlated, 10, -10, 10, -10 * math.log(20)),
    "gaussian-30": gaussian_in_box(30),
    "four-modes": Problem(four_modes, 10, -10, 10, -10 * math.log(20)),
    "shells": Problem(shells, 5, -6, 6, shells_log_z(5)),
    "rosenbrock": Problem(rosenbrock, 4, -5, 5, rosenbrock_log_z(4)),
    "funnel": Problem(funnel, 10, -10, 10, funnel_log_z(10)),
    "log-gamma": Problem(log_gamma, 10, 0, 1, math.log(1 - (math.exp(-10) + math.exp(-20)) / 2)),
    "student": Problem(student, 5, -100, 100, 5 * math.log((1 - 2 * stats.t(3).sf(100)) / 200)),
    "spike": Problem(spike_on_slab, 2, 0, 1, math.log((1 + special.erf(5 / 2**0.5) ** 2) / 2)),
    "staircase": Problem(staircase, 4, -1, 1, staircase_log_z(4)),
    "gaussian-100": gaussian_in_box(100),
    "second-mode": Problem(narrow_second_mode, 10, -10, 10, -10 * math.log(20)),
}
