"""Resonance searches against plain toys: with a curve fitted to a few events, and over a range of widths.

Times are CPU seconds on one thread, for a whole search. Name rows to run only those.
"""

import argparse
import functools
import math
import sys
import time
from pathlib import Path

import numpy as np

import hepnest
from hepnest.significance.resonances.statistic import Discovery

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from significance_problems import NEAR_THREE_SIGMA

SPARSE = [2, 4, 0, 3, 0, 0, 1, 0, 0, 0, 1, 0, 0, 5, 0, 0, 0, 0, 0, 0]
FALLING = [9, 8, 9, 7, 6, 8, 6, 1, 8, 4, 7, 3, 15, 1, 1, 0, 1, 2, 1, 0]
search = functools.partial(hepnest.resonance_search, edges=np.linspace(100, 200, 21), width=3)
SEARCHES = {  # and the plain toys for each
    "exponential2": (functools.partial(search, SPARSE, fit="exponential2"), 400_000),
    "exponential3": (functools.partial(search, SPARSE, fit="exponential3"), 400_000),
    "dijet4": (functools.partial(search, SPARSE, fit="dijet4"), 400_000),
    "line": (functools.partial(search, FALLING, fit=lambda m, a, b: a + b * (m - 100), start=[1.6, -0.015]), 400_000),
    "widths": (NEAR_THREE_SIGMA["wide resonance"], 1_500_000),
}


def plain_hits(found, signals, n):
    statistic, rng = Discovery(found.search).only(signals), np.random.default_rng(2024)
    level = statistic(found.search.data[None])[0] * (1 - 1e-9)
    return sum(np.count_nonzero(statistic(found.search.null.draw(5000, rng)) >= level) for _ in range(n // 5000))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(SEARCHES))
    parser.add_argument("--seeds", type=int, default=12)
    options = parser.parse_args()
    print("| Search | p | Plain toys | Mean of seeds | Difference in errors | Scatter over error | CPU s |")
    for name in options.rows:
        (compute, n), start = SEARCHES[name], time.process_time()
        found = [compute(seed=seed, threads=1) for seed in range(options.seeds)]
        seconds, first = (time.process_time() - start) / options.seeds, found[0]
        for kind, signals in (("global", first.search.hypotheses.distinct()), ("local", [first.best])):
            values, errors = np.transpose([(p.value, p.error) for p in (getattr(each, f"{kind}_p") for each in found)])
            hits, mean, error = plain_hits(first, signals, n), values.mean(), values.std(ddof=1) / len(values) ** 0.5
            print(
                f"| {name} | {kind} | {hits / n:.3g} ± {hits**0.5 / n:.1g} | {mean:.3g} ± {error:.1g} "
                f"| {(mean - hits / n) / math.hypot(error, (mean / n) ** 0.5):+.1f} "
                f"| {values.std(ddof=1) / errors.mean():.2f} | {seconds:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
