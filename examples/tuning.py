"""The top mass and α_s from a spectrum of top pairs, through a surrogate of our own events. Then a single count."""

import numpy as np
from scipy import stats

import hepnest
from hepnest import inference

MASS, EDGES = "m(t, t~)", [300, 420, 460, 500, 560, 640, 740, 900, 1200]
LUMINOSITY_ERROR = 0.02


def spectrum(mass, alpha_s, n_events, rng):
    process = hepnest.Process("p p > t t~", sqrt_s=13_000, parameters={"MT": mass}, fixed_alpha_s=alpha_s)
    return process.generate(n_events, seed=int(rng.integers(2**31)), progress=False).histogram(MASS, EDGES)


def scanned(rng):
    points = stats.qmc.scale(stats.qmc.LatinHypercube(2, seed=rng).random(12), [162, 0.10], [183, 0.135])
    histograms = [{MASS: spectrum(*point, 40_000, rng)} for point in points]
    return inference.Surrogate(points, histograms, names=["MT", "aS"], degree=2)


def measured(mass, alpha_s, rng, n_events=10_000):
    """Pseudo-data and their covariance: counting errors, and a luminosity that moves all bins together."""
    n_seen = rng.poisson(n_events)
    data = spectrum(mass, alpha_s, n_seen, rng) * (n_seen / n_events * rng.normal(1, LUMINOSITY_ERROR))
    return {MASS: data}, np.diag(data.variances()) + LUMINOSITY_ERROR**2 * np.outer(data.values(), data.values())


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    surrogate = scanned(rng)
    fit = inference.tune(surrogate, *measured(172.5, 0.118, rng), seed=1)
    print(surrogate, fit, "The true values are 172.5 and 0.118.\n", sep="\n")
    fit.plot(output="tuning.png")

    priors = {
        "flat": stats.uniform(0, 50),  # the posterior is a gamma distribution of shape 6, and its limit 10.51
        "1/√s": stats.powerlaw(0.5, scale=50),
        "1/s": stats.loguniform(0.01, 50),
        "exponential": stats.expon(scale=2),
    }
    for name, prior in priors.items():
        run = inference.counting_experiment(5, prior, atol=1e-3, seed=1)
        mode, limit = run.global_mode[0], run.central_interval("signal", 0.9)[1]
        print(f"Five events, {name} prior: the signal is most likely {mode:.2f}, and below {limit:.1f} at 95%")
