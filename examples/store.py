"""Keep the runs of three models on three data sets in a store, and compare them later with no sampling."""

import functools

import numpy as np
from scipy import stats

import hepnest
from hepnest import inference

X, ERROR = np.linspace(-1, 1, 20), 0.1
TRUTHS = {"Run 1": [0.3, 0.02, 0], "Run 2": [0.3, 0.2, 0], "Run 3": [0.3, 0.2, 0.4]}


def log_likelihood(data, p):
    return stats.norm.logpdf(data, p @ np.vander(X, p.shape[1], increasing=True).T, ERROR).sum(axis=1)


store = inference.Store("runs")  # or an address, such as "s3://bucket/runs"
rng = np.random.default_rng(1)
for data_set, truth in TRUTHS.items():
    data = rng.normal(np.polynomial.polynomial.polyval(X, truth), ERROR)
    for n_terms, model in enumerate(("constant", "line", "parabola"), start=1):
        prior = [stats.norm()] * n_terms
        run = hepnest.sample(functools.partial(log_likelihood, data), prior, vectorized=True, n_live=300, atol=0.01)
        store.put(run, model, data_set, setup={"error": ERROR, "data": data})

print(*store.entries(data_set="Run 2"), sep="\n")
print(store.get("line", "Run 2"), store.entry("line", "Run 2").run, sep="\n")
store.plot(output="store.png")
