"""Two searches constrain two Wilson coefficients. Each publishes a likelihood that is free of its own systematics."""

import numpy as np
from scipy import stats

import hepnest
from hepnest import inference

COEFFICIENTS = {"c1": stats.uniform(-4, 8), "c2": stats.uniform(-4, 8)}


def rate_search(p):
    """One count, which is quadratic in the coefficients, with an uncertain luminosity and background."""
    c1, c2, luminosity, background = p.T
    return stats.poisson.logpmf(155, luminosity * (background + 20 * (1 + c1 + 0.6 * c1**2 + c2**2)))


def shape_search(p):
    """Two ratios, with an uncertain energy scale."""
    c1, c2, scale = p.T
    return stats.norm.logpdf([0.15, 0.35], np.column_stack([0.3 * c1 + scale, 0.2 * c2**2 - scale]), 0.1).sum(axis=1)


searches = {
    "Rate": (rate_search, {"luminosity": stats.lognorm(0.03), "background": stats.gamma(400, scale=0.2)}),
    "Shape": (shape_search, {"scale": stats.norm(0, 0.1)}),
}
for seed, (name, (log_likelihood, nuisances)) in enumerate(searches.items()):
    run = hepnest.sample(log_likelihood, COEFFICIENTS | nuisances, vectorized=True, atol=0.005, seed=seed)
    inference.marginalise(run, ["c1", "c2"]).save(f"{name}.h5")

parts = [hepnest.load(f"{name}.h5") for name in searches]
both = inference.combine(*parts, seed=1)
print(*parts, both, both.modes, inference.tension(*parts, joint=both), sep="\n")
both.plot(list(searches), output="combining.png")

joint = hepnest.sample(
    lambda p: rate_search(p[:, :4]) + shape_search(p[:, [0, 1, 4]]),
    COEFFICIENTS | searches["Rate"][1] | searches["Shape"][1],
    vectorized=True,
    atol=0.005,
    seed=2,
)
print("The full joint run, for comparison:", joint)
