"""Problems with known answers, for the tests and the validation of hepnest.inference."""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import hepnest
from hepnest import inference

BOX = {"x": stats.uniform(-5, 10), "y": stats.uniform(-5, 10)}


def normal(x, mean=0.0, width=1.0):
    return -0.5 * ((x - mean) / width) ** 2 - math.log(width * math.sqrt(2 * math.pi))


class Pair(NamedTuple):
    """Two data sets. Each multiplies its shape in (x, y) by a term in two nuisance parameters that depends on them."""

    shapes: tuple
    prior: dict = BOX

    def log_l(self, k, x, y, a, b):
        return self.shapes[k](x, y) + normal(a, 0.2 * (x - y), 0.3) + normal(b, 0.1 * y, 0.5)

    def exact_log_l(self, k, x, y):
        return self.shapes[k](x, y) + normal(0.2 * (x - y), 0, 1.09**0.5) + normal(0.1 * y, 0, 1.25**0.5)

    def run(self, k, seed, **options):
        prior = self.prior | {"a": stats.norm(), "b": stats.norm()}
        return hepnest.sample(lambda p: self.log_l(k, *p.T), prior, vectorized=True, seed=seed, threads=1, **options)

    def joint_run(self, seed):
        def log_l(p):
            return self.log_l(0, *p.T[:4]) + self.log_l(1, *p.T[[0, 1, 4, 5]])

        prior = self.prior | dict.fromkeys("abcd", stats.norm())
        return hepnest.sample(log_l, prior, vectorized=True, seed=seed, threads=1)

    def exact(self, *ks):
        """log Z, ⟨log L⟩, the dimensionality, means and deviations, by the midpoint rule in the prior's cube."""
        t = (np.arange(1200) + 0.5) / 1200
        u, du = np.sin(np.pi * t / 2) ** 2, np.sin(np.pi * t) * np.pi / 2 / len(t)
        points = np.stack(np.meshgrid(self.prior["x"].ppf(u), self.prior["y"].ppf(u * (1 - 1e-9)))).reshape(2, -1)
        log_l = np.maximum(sum(self.exact_log_l(k, *points) for k in ks), -1e4)
        weights = np.exp(log_l) * np.outer(du, du).ravel()
        mean = functools.partial(np.average, weights=weights, axis=-1)
        spread = np.sqrt(mean(points**2) - mean(points) ** 2)
        return math.log(weights.sum()), mean(log_l), 2 * mean((log_l - mean(log_l)) ** 2), mean(points), spread


def two_modes(x, y, share, widths):
    one, other = normal(x, -2, widths[0]) + normal(y, -1, 0.4), normal(x, 2, widths[1]) + normal(y, 1 + 0.3 * x, 0.3)
    return np.logaddexp(one + math.log(share), other + math.log(1 - share))


def apart(sigmas):
    shift = sigmas * 0.3 / math.sqrt(2)
    return Pair(tuple(lambda x, y, s=s: normal(x, s * shift, 0.3) + normal(y, 0, 0.3) for s in (-1, 1)))


PAIRS = {
    "Gaussian": Pair(
        (
            lambda x, y: normal(x + y, 0.5, 0.2) + normal(x, 0, 0.8),
            lambda x, y: normal(x - y, 0.3, 0.3) + normal(y, 0.4, 0.6),
        )
    ),
    "skewed": Pair(
        (
            lambda x, y: normal(y - 0.7 * x**2, -1, 0.25) + normal(x, 0.3, 0.9),
            lambda x, y: 2 * x - np.exp(2 * x - 1) - np.abs(y + 0.3) * 2,
        )
    ),
    "bounded": Pair(
        (lambda x, y: -2 * x + normal(y, x, 0.5), lambda x, y: normal(x + y, -0.3, 0.6)),
        {"x": stats.uniform(0, 5), "y": stats.uniform(0, 5)},
    ),
    "two modes": Pair((lambda x, y: two_modes(x, y, 0.7, (0.2, 0.5)), lambda x, y: two_modes(x, y, 0.2, (0.4, 0.3)))),
    "shaped priors": Pair(
        (lambda x, y: normal(x + np.log(y), 1, 0.3), lambda x, y: normal(x, 1.2, 0.5) + normal(y, 1, 0.7)),
        {"x": stats.norm(), "y": stats.loguniform(0.01, 10)},
    ),
    "a shared veto": Pair(
        (
            lambda x, y: np.where(x > 1.3 * y, normal(x, 0, 0.5) + normal(y, 0, 0.5), -np.inf),
            lambda x, y: np.where(x > 1.3 * y, normal(x, -0.3, 0.6) + normal(y, 0.2, 0.4), -np.inf),
        )
    ),
    "3σ apart": apart(3),
    "5σ apart": apart(5),
    "curved, 4σ apart": Pair(
        (
            lambda x, y: normal(y - 0.5 * x**2, -1, 0.3) + normal(x, 0, 0.6),
            lambda x, y: normal(x, 1, 0.25) + 3 * (-y - 2.3) - 3 * np.exp(-y - 2.3) + normal(y, -2.3, 0.3),
        )
    ),
    "heavy tails, 5σ apart": Pair(
        (
            lambda x, y: stats.t.logpdf(x, 12, -1.5, 0.3) + normal(y, 0.5 * x, 0.4),
            lambda x, y: stats.gumbel_r.logpdf(x, 1.5, 0.3) + normal(y, 0.2, 0.5),
        )
    ),
}


class Tail(NamedTuple):
    """The first `n_kept` parameters have the likelihood `exact`."""

    prior: list
    n_kept: int
    log_l: object
    exact: object

    def run(self, seed, **options):
        return hepnest.sample(self.log_l, self.prior, vectorized=True, seed=seed, threads=1, **options)

    def probes(self):
        """Points, their exact log L, and how many σ out they lie, by the posterior's mass at lower L."""
        run = Tail(self.prior[: self.n_kept], self.n_kept, self.exact, None).run(0, method="nested", n_live=500)
        return run.points, run.log_l, stats.norm.isf(np.minimum(np.cumsum(run.weights), 1) / 2)


def on_off(n_on, n_off, ratio, signal):
    """The background, flat from 0 to 60, is integrated out term by term of the binomial (s + b)ⁿ."""

    def log_l(p):
        return stats.poisson.logpmf(n_on, p.sum(axis=1)) + stats.poisson.logpmf(n_off, ratio * p[:, 1])

    def exact(s):
        k = np.arange(n_on + 1)
        terms = stats.poisson.logpmf(n_on - k, s) + stats.nbinom.logpmf(k, n_off + 1, ratio / (1 + ratio))
        return special.logsumexp(terms, axis=1) - math.log(60 * ratio)

    return Tail([signal, stats.uniform(0, 60)], 1, log_l, exact)


def couplings(n_kept, n_bins):
    """Counts that are quadratic in the couplings. Each has a factor with a gamma prior, so is a negative binomial."""
    rng = np.random.default_rng(n_kept)
    slopes, levels = rng.normal(0, 0.4, (n_kept, n_bins)), np.geomspace(150, 8, n_bins)

    def means(c):
        return levels * (0.5 + 0.5 * (1 + c @ slopes) ** 2 + 0.1 * c**2 @ slopes**2)

    counts = rng.poisson(means(np.full((1, n_kept), 0.6)))

    def log_l(p):
        mean = means(p[:, :n_kept]) * p[:, n_kept:]
        return np.sum(counts * np.log(mean) - mean - special.gammaln(counts + 1), axis=1)

    def exact(c):
        return stats.nbinom.logpmf(counts, 100, 100 / (100 + means(c))).sum(axis=1)

    return Tail([stats.uniform(-8, 16)] * n_kept + [stats.gamma(100, scale=0.01)] * n_bins, n_kept, log_l, exact)


TAILS = {
    "On/off counting, 5σ": on_off(31, 18, 2.5, stats.uniform(0, 120)),
    "A few events, on a log-uniform prior": on_off(11, 5, 4.0, stats.loguniform(0.01, 60)),
    "An excess with 20 nuisance parameters": Tail(
        [stats.uniform(0, 15), *[stats.norm()] * 20],
        1,
        lambda p: normal(p[:, 0] + (0.1 + 0.015 * p[:, 0]) * p[:, 1:].sum(axis=1), 3.3, 0.5),
        lambda s: stats.norm.logpdf(s[:, 0], 3.3, np.hypot(0.5, 20**0.5 * (0.1 + 0.015 * s[:, 0]))),
    ),
    "Heavy tails, from an uncertain error": Tail(
        [stats.uniform(-60, 120), stats.gamma(3, scale=1 / 3)],
        1,
        lambda p: stats.norm.logpdf(p[:, 0], 1, p[:, 1] ** -0.5),
        lambda x: stats.t.logpdf(x[:, 0], 6, 1),
    ),
    "Two modes of unlike widths": Tail(
        [BOX["x"], stats.norm(0, 0.1)],
        1,
        lambda p: np.logaddexp(normal(p.sum(axis=1), -2, 0.05), normal(p.sum(axis=1), 1.5, 0.4) - 3),
        lambda x: np.logaddexp(normal(x[:, 0], -2, 0.0125**0.5), normal(x[:, 0], 1.5, 0.17**0.5) - 3),
    ),
    "A ring that meets a bound": Tail(
        [stats.uniform(0, 6), stats.norm(0, 3), stats.norm(0, 0.2)],
        2,
        lambda p: normal(np.hypot(p[:, 0], p[:, 1]) + p[:, 2], 2.5, 0.15) + normal(p[:, 1], 1, 1.5),
        lambda p: normal(np.hypot(p[:, 0], p[:, 1]), 2.5, 0.25) + normal(p[:, 1], 1, 1.5),
    ),
    "1 coupling": couplings(1, 3),
    "2 couplings": couplings(2, 5),
    "3 couplings": couplings(3, 7),
    "4 couplings": couplings(4, 10),
}


class Scan:
    """Bins that are smooth but not polynomial in the parameters, made with Monte Carlo noise at scattered points."""

    def __init__(self, n_dim, n_bins, seed=0, curvature=0.15, error=0.03):
        rng = np.random.default_rng(seed)
        self.n_dim, self.levels = n_dim, np.geomspace(1000, 10, n_bins)
        waves = np.cos(np.outer(np.arange(1, n_dim + 1), np.linspace(0, 6, n_bins)) + rng.uniform(0, 6, (n_dim, 1)))
        self.slopes = curvature * (np.eye(n_dim) + 0.4 * rng.standard_normal((n_dim, n_dim))) @ waves / n_dim**0.5
        gaps = np.abs(np.subtract.outer(np.arange(n_bins), np.arange(n_bins)))
        self.covariance = np.outer(error * self.levels, error * self.levels) * (0.6**gaps + 0.3)
        self._factor = np.linalg.cholesky(self.covariance)

    def truth(self, points):
        return self.levels * np.exp(points @ self.slopes)

    def made(self, n_points, rng, noise=0.01):
        """Points, histograms and their errors."""
        points = rng.uniform(-1, 1, (n_points, self.n_dim))
        errors = noise * self.truth(points)
        return points, self.truth(points) + errors * rng.standard_normal(errors.shape), errors

    def measured(self, point, rng):
        return self.truth(point) + self._factor @ rng.standard_normal(len(self.levels))


class LinearSimulator:
    """Three data from two parameters with unit normal priors, so the distance follows a generalised χ²."""

    MATRIX, WIDTH, OBSERVED = np.array([[1.0, 0.3], [-0.5, 1.0], [0.8, 0.8]]), 0.3, np.array([0.9, -0.2, 0.7])
    PRIOR, NOISE = [stats.norm()] * 2, [stats.norm()] * 3

    @classmethod
    def steered(cls, parameters, noise):
        return parameters @ cls.MATRIX.T + cls.WIDTH * noise

    @classmethod
    def black_box(cls, parameters, rng):
        return cls.steered(parameters, rng.standard_normal((*parameters.shape[:-1], 3)))

    @classmethod
    def exact(cls, tolerance):
        """The log of the acceptance, and the posterior's mean and covariance, by quadrature over the ball."""
        cube = 2 * stats.qmc.Sobol(3, seed=0).random(2**16) - 1
        data = cls.OBSERVED + tolerance * cube[np.sum(cube**2, axis=1) < 1]
        total = cls.MATRIX @ cls.MATRIX.T + cls.WIDTH**2 * np.eye(3)
        weights, gain = stats.multivariate_normal(cov=total).pdf(data), cls.MATRIX.T @ np.linalg.inv(total)
        covariance = np.eye(2) - gain @ cls.MATRIX + np.cov(gain @ data.T, aweights=weights)
        log_z = math.log(weights.mean() * 4 / 3 * np.pi * tolerance**3)
        return log_z, gain @ np.average(data, axis=0, weights=weights), covariance


class Lifetime:
    """The mean of twelve decay times, which has a gamma distribution. The prior of the rate is one too."""

    PRIOR, NOISE, OBSERVED = [stats.gamma(2)], [stats.expon()] * 12, 1.4

    @staticmethod
    def steered(parameters, noise):
        return noise.mean(axis=-1) / parameters[..., 0]

    @classmethod
    def black_box(cls, parameters, rng):
        return cls.steered(parameters, rng.exponential(size=(*parameters.shape[:-1], 12)))

    @classmethod
    def exact(cls, tolerance):
        rates = np.linspace(1e-3, 10, 10_000)
        low, high = (stats.gamma.cdf(12 * rates * (cls.OBSERVED + sign * tolerance), 12) for sign in (-1, 1))
        weights = (high - low) * cls.PRIOR[0].pdf(rates)
        return (
            math.log(weights.sum() * 1e-3),
            np.average(rates, weights=weights),
            np.cov(rates, aweights=weights, ddof=0)[None, None],
        )


class MeanAndSpread:
    """The mean and the deviation of twenty normal draws, which are independent. The data's surface is curved."""

    PRIOR, NOISE, OBSERVED = [stats.norm(0, 3), stats.loguniform(0.1, 10)], [stats.norm()] * 20, np.array([1.0, 2.0])

    @staticmethod
    def steered(parameters, noise):
        draws = parameters[..., :1] + parameters[..., 1:] * noise
        return np.stack([draws.mean(axis=-1), draws.std(axis=-1)], axis=-1)

    @classmethod
    def exact(cls, tolerance):
        """For a tolerance over which the data's density is nearly constant."""
        u = (np.arange(1500) + 0.5) / 1500
        mean, width = points = np.stack(np.meshgrid(*(prior.ppf(u) for prior in cls.PRIOR))).reshape(2, -1)
        scale = width / 20**0.5
        weights = stats.norm.pdf(cls.OBSERVED[0], mean, scale) * stats.chi.pdf(cls.OBSERVED[1], 19, scale=scale)
        moments = np.average(points, axis=1, weights=weights), np.cov(points, aweights=weights, ddof=0)
        return math.log(weights.mean() * np.pi * tolerance**2), *moments


class Counts:
    """Four Poisson counts with one mean, to be matched exactly."""

    PRIOR, NOISE, OBSERVED = [stats.gamma(2, scale=10)], [stats.norm()] * 4, np.array([12, 17, 9, 14])

    @staticmethod
    def steered(parameters, noise):
        return stats.poisson.ppf(stats.norm.cdf(noise), parameters)

    @staticmethod
    def black_box(parameters, rng):
        return rng.poisson(parameters, (*parameters.shape[:-1], 4))

    @classmethod
    def exact(cls, tolerance):
        total, shape = cls.OBSERVED.sum(), 2 + cls.OBSERVED.sum()
        log_z = stats.nbinom.logpmf(total, 2, 1 / 41) + stats.multinomial.logpmf(cls.OBSERVED, total, [0.25] * 4)
        return log_z, shape / 4.1, np.array([[shape / 4.1**2]])


class LinearExperiment:
    """Twelve bins with errors 1/√luminosity. Both models have a background of `n_shared` terms, and one has a bump."""

    def __init__(self, n_shared=2):
        x = np.linspace(-1, 1, 12)
        self.templates = np.array([*(x**k for k in range(n_shared)), 0.5 * np.exp(-((x / 0.3) ** 2))])
        self.signal, self.background = self._model(self.templates), self._model(self.templates[:-1])

    @staticmethod
    def _model(templates):
        def simulate(parameters, luminosity, rng):
            return rng.normal(parameters @ templates, luminosity**-0.5)

        def log_l(parameters, data, luminosity):
            misses = data - parameters @ templates
            return 6 * math.log(luminosity / (2 * np.pi)) - luminosity / 2 * np.einsum("ij,ij->i", misses, misses)

        return inference.Model([stats.norm()] * len(templates) or None, simulate, log_l)

    def chance(self, luminosity, bayes_factor, is_exclusion=False):
        """log K = (r z² / (1 + r) − log(1 + r)) / 2, where z² is χ²₁ without a signal and (1 + r) χ²₁ with one."""
        *shared, bump = self.templates
        noise = np.eye(12) / luminosity + sum(np.outer(row, row) for row in shared)
        r = bump @ np.linalg.solve(noise, bump)
        if is_exclusion:
            return stats.chi2.cdf((math.log1p(r) - 2 * math.log(bayes_factor)) * (1 + r) / r, 1)
        return stats.chi2.sf((2 * math.log(bayes_factor) + math.log1p(r)) / r, 1)
