"""Bayesian bump hunts with answers by quadrature, written from docs/bayesian.md without hepnest."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import special, stats

EDGES = np.linspace(1000, 3000, 21)


class Problem(NamedTuple):
    observed: np.ndarray
    options: dict
    log_b: float
    mean_mass: float
    shares: np.ndarray  # of the models, with a signal


def gauss(low, high, n):
    """Points, and weights that sum to 1."""
    points, weights = np.polynomial.legendre.leggauss(n)
    return low + (high - low) * (points + 1) / 2, weights / 2


def peak(mass, width, edges=EDGES):
    return np.diff(special.ndtr((edges - np.asarray(mass)[..., None]) / np.asarray(width)[..., None]))


def spectrum(n_events, n_sigma):
    x = (EDGES[1:] + EDGES[:-1]) / 26_000
    background = (1 - x) ** 8 * x**-2.0
    background *= n_events / background.sum()
    n_signal = n_sigma * np.sqrt(3 * background[9])
    return np.random.default_rng(0).poisson(background + n_signal * peak(1950, 80)), background, n_signal


def known_background():
    """Every prior is the default."""
    observed, background, _ = spectrum(2000, 3)
    (masses, a), (logs, b), (u, c) = gauss(1000, 3000, 300), gauss(np.log(50), np.log(300), 12), gauss(0, 1, 60)
    shapes = peak(masses[:, None], np.exp(logs))
    noise = np.sqrt(1 + shapes**2 @ background / np.sum(shapes**2, axis=-1) ** 2)
    signals = (3 * noise[..., None] * stats.halfcauchy.ppf(u))[..., None] * shapes[:, :, None]
    by_mass = np.exp(np.log1p(signals / background) @ observed - signals.sum(axis=-1)) @ c @ b * a
    options = {"background": background, "edges": EDGES}
    return Problem(observed, options, np.log(by_mass.sum()), by_mass @ masses / by_mass.sum(), np.ones(1))


def unknown_background(n_events):
    observed, _, n_signal = spectrum(n_events, 3)
    (masses, a), (yields, b) = gauss(1500, 2500, 50), gauss(0, 3 * n_signal, 20)
    signals = (yields[:, None] * peak(masses, 80)[:, None]).reshape(-1, len(observed))
    families = {
        "exponential2": lambda x: [x**0, x],
        "exponential3": lambda x: [x**0, x, x**2],
        "dijet3": lambda x: [x**0, np.log(1 - x), np.log(x)],
        "diphoton3": lambda x: [x**0, np.log(1 - np.cbrt(x)), np.log(x)],
    }
    logs = np.array([log_evidences(observed, terms, np.vstack([0 * observed, signals])) for terms in families.values()])
    ratios = np.exp(logs[:, 1:] - special.logsumexp(logs[:, 0])).reshape(len(families), len(a), len(b)) @ b * a
    options = {"edges": EDGES, "families": list(families), "masses": (1500, 2500), "width": 80}
    options["signal_yield"], total = (0, 3 * n_signal), ratios.sum()
    return Problem(observed, options, np.log(total), ratios.sum(axis=0) @ masses / total, ratios.sum(axis=1) / total)


def log_evidences(observed, terms, signals):
    """For each signal, by Gauss-Hermite quadrature about the top of the background's posterior."""
    nodes, weights = gauss(EDGES[:-1, None], EDGES[1:, None], 5)
    basis = np.array(terms(nodes / 13_000))
    n, n_bins = basis.shape[:2]
    triangle = np.linalg.qr(basis[:, :, 2].T / np.sqrt(n_bins))[1]
    basis = np.einsum("pik,pq->qik", basis, np.linalg.inv(triangle) * 10 / np.array([1, 1, 4])[:n])

    def parts(parameters):
        return observed.mean() * weights * np.exp(np.tensordot(parameters, basis, 1))

    guess = np.linalg.lstsq(basis[:, :, 2].T, np.log((observed + 0.5) / observed.mean()))[0]
    top = np.tile(guess, (len(signals), 1))
    for _ in range(60):
        means, slopes = parts(top).sum(axis=-1) + signals, np.einsum("nik,pik->npi", parts(top), basis)
        covariance = np.linalg.inv(slopes / means[:, None] @ slopes.mT + np.eye(n))
        top += 0.3 * np.einsum("npq,nq->np", covariance, np.einsum("npi,ni->np", slopes, observed / means - 1) - top)
    roots, total = np.linalg.cholesky(covariance), -np.inf
    for grid in itertools.product(np.transpose(np.polynomial.hermite_e.hermegauss(7)), repeat=n):
        z, factors = np.transpose(grid)
        parameters = top + roots @ z
        means = parts(parameters).sum(axis=-1) + signals
        log_l = np.log(means) @ observed - means.sum(axis=1) + stats.norm.logpdf(parameters).sum(axis=1)
        total = np.logaddexp(total, log_l + z @ z / 2 + np.log(factors).sum())
    return total + np.linalg.slogdet(roots)[1]
