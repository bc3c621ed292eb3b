"""Two searches constrain two Wilson coefficients. Each publishes a likelihood that is free of its own systematics."""

import math

import numpy as np
from scipy import stats

import hepnest
from hepnest import inference

COEFFICIENTS = {"c1": stats.uniform(-4, 8), "c2": stats.uniform(-4, 8)}
OPTIONS = {"vectorized": True, "n_live": 400, "atol": 0.005}


def rate_search(p):
    """One count, which is quadratic in the coefficients, with an uncertain luminosity and background."""
    c1, c2, luminosity, background = p.T
    mean = luminosity * (background + 20 * (1 + c1 + 0.6 * c1**2 + c2**2))
    return 155 * np.log(mean) - mean - math.lgamma(156)


def shape_search(p):
    """Two ratios, with an uncertain energy scale."""
    c1, c2, scale = p.T
    chi2 = ((0.3 * c1 + scale - 0.15) ** 2 + (0.2 * c2**2 - scale - 0.35) ** 2) / 0.1**2
    return -chi2 / 2 - math.log(2 * math.pi * 0.1**2)


searches = {
    "Rate": (rate_search, {"luminosity": stats.lognorm(0.03), "background": stats.norm(80, 4)}),
    "Shape": (shape_search, {"scale": stats.norm(0, 0.1)}),
}
for seed, (name, (log_likelihood, nuisances)) in enumerate(searches.items()):
    run = hepnest.sample(log_likelihood, COEFFICIENTS | nuisances, seed=seed, **OPTIONS)
    inference.marginalise(run, ["c1", "c2"]).save(f"{name}.h5")

parts = [hepnest.load(f"{name}.h5") for name in searches]
both = inference.combine(*parts, seed=1, n_live=400)
print(*parts, both, both.modes, inference.tension(*parts, joint=both), sep="\n")
both.plot(list(searches), output="combining.png")

joint = hepnest.sample(
    lambda p: rate_search(p[:, :4]) + shape_search(p[:, [0, 1, 4]]),
    COEFFICIENTS | searches["Rate"][1] | searches["Shape"][1],
    seed=2,
    **OPTIONS,
)
print("The full joint run, for comparison:", joint)
