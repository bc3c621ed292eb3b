"""Pulls of log Z over 50 seeds on problems with known evidence, and the sampler's own time for each call.

python validation/evidence.py [--cost SECONDS] [PROBLEM...]
"""

import argparse
import sys
import time
from pathlib import Path

import numba
import numpy as np
from scipy import stats

import hepnest

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from evidence_problems import SUITE

N_SEEDS = 50


def row(name, cost):
    problem, started, results = SUITE[name], time.process_time(), []
    for seed in range(N_SEEDS):
        run = hepnest.sample(problem.log_l, problem.prior, vectorized=True, cost=cost, seed=seed, threads=1)
        results.append((run.log_z, run.log_z_error, *run.record.evidence, run.n_calls, bool(run.caveat)))
    seconds = (time.process_time() - started) / N_SEEDS
    log_z, errors, plain_log_z, plain_errors, calls, caveats = np.transpose(results)
    pulls, plain_pulls = (log_z - problem.log_z) / errors, (plain_log_z - problem.log_z) / plain_errors
    summaries = " | ".join(f"{p.mean():+.2f} / {p.std():.2f}" for p in (pulls, plain_pulls))
    costs = f"{np.median(errors):.4f} | {calls.mean():.1e} | {seconds:.1f}"
    print(f"| {name} | {problem.n_dim} | {costs} | {summaries} | {caveats.sum():.0f} |", flush=True)
    return abs(pulls.mean()) < 3 / N_SEEDS**0.5 and abs(pulls.std() - 1) < 3 / (2 * N_SEEDS) ** 0.5


@numba.njit
def trivial(x):
    total = 0.0
    for value in x:
        total -= value * value / 2
    return total


def microseconds_per_call(seed):
    started = time.process_time()
    run = hepnest.sample(trivial, [stats.uniform(-10, 20)] * 10, seed=seed, threads=1)
    return 1e6 * (time.process_time() - started) / run.n_calls


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=list(SUITE))
    parser.add_argument("--cost", type=float)
    options = parser.parse_args()
    print(f"Overhead in 10 dimensions: {np.median([microseconds_per_call(seed) for seed in range(9)]):.3f} µs a call")
    print("| Problem | Dimensions | Error | Calls | CPU s | Pull mean / width | Dead points alone | Caveats |")
    print("|---" * 8 + "|")
    verdicts = [row(name, options.cost) for name in options.names]
    sys.exit(int(not all(verdicts)))
