"""Small p-values: pulls against exact values and plain toys, and speed beside pyBumpHunter.

Name tables to run only those: pulls, thin, toys, speed. The last needs pyBumpHunter, and the folder of ATLAS spectra:

    uv run --with pyBumpHunter python validation/significance.py speed --spectra FOLDER
"""

import argparse
import contextlib
import functools
import io
import math
import resource
import sys
import time
from pathlib import Path

import numpy as np
from scipy import stats

import hepnest

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import significance_problems as problems

TOYS_FOR_FIVE_SIGMA = 3.5e8
BEST_SAMPLER = {1: 6.3e4, 5: 2.1e5, 30: 8.3e6}  # calls, from arXiv:2105.13923


def timed(function, *args, **options):
    start = time.process_time()
    return function(*args, **options), time.process_time() - start


def exact_problems():
    for case in problems.TAILS["chi2_tails"]["values"]:
        if case["d"] in BEST_SAMPLER and case["sigma"] == 5:
            yield f"χ², {case['d']} d.o.f.", case["p"], functools.partial(problems.chi2_tail, case)
    for b, n in ((0.01, 3), (10, 60), (10_000, 10_505)):
        compute = functools.partial(hepnest.p_value, lambda x: x[:, 0], [stats.poisson(b)], n, vectorized=True)
        yield f"Poisson, {n:,} over {b:,}", stats.poisson.sf(n - 1, b), compute
    for name in problems.BACKGROUNDS:
        for case in problems.TAILS["min_poisson_p"][name]["values"][-2:]:
            for widest, key in ((1, "global_p"), (3, "windows_1_to_3_global_p")):
                hunt = functools.partial(problems.one_high_bin, name, case, widest)
                yield f"Hunt, {name}, widths to {widest}", case[key], lambda hunt=hunt, **job: hunt(**job).global_p


def thin_problems():
    for name, (*question, exact) in problems.THIN_TAILS.items():
        yield name, exact, functools.partial(hepnest.p_value, *question, vectorized=True)


def thin(options):
    pulls(options, thin_problems)


def pulls(options, cases=exact_problems):
    print("| Problem | Exact p | Calls | CPU s | Pull mean / width |")
    for name, exact, compute in cases():
        found, seconds = zip(*(timed(compute, seed=seed, threads=1) for seed in range(options.seeds)), strict=True)
        found_pulls, calls = [(p.value - exact) / p.error for p in found], np.mean([p.n_calls for p in found])
        spread = f"{np.mean(found_pulls):+.2f} / {np.std(found_pulls, ddof=1):.2f}"
        print(f"| {name} | {exact:.3g} | {calls:,.0f} | {np.median(seconds):.2f} | {spread} |", flush=True)


def toys(options):
    print("| Search | Plain toys | hepnest, mean of seeds | Difference in errors | Scatter over stated error |")
    for name, compute in problems.NEAR_THREE_SIGMA.items():
        found = [compute(seed=seed, threads=1) for seed in range(options.seeds // 2)]
        values, errors = np.transpose([(each.global_p.value, each.global_p.error) for each in found])
        plain, plain_error = problems.by_plain_toys(found[0], 100_000 if "resonance" in name else 400_000, seed=0)
        mean, error = values.mean(), values.std(ddof=1) / math.sqrt(len(values))
        print(
            f"| {name} | {plain:.5f} ± {plain_error:.5f} | {mean:.5f} ± {error:.5f} | "
            f"{(mean - plain) / math.hypot(error, plain_error):+.1f} | {values.std(ddof=1) / errors.mean():.2f} |",
            flush=True,
        )


def pybumphunter_seconds(spectrum, counts, n=1000):
    from pyBumpHunter import BumpHunter1D

    hunter = BumpHunter1D(width_min=2, width_max=46, npe=n, nworker=1, bins=spectrum.edges, seed=1)
    with contextlib.redirect_stdout(io.StringIO()):
        _, seconds = timed(hunter.bump_scan, counts, spectrum.background, is_hist=True)
    return seconds / n * TOYS_FOR_FIVE_SIGMA


def speed(options):
    dijets = hepnest.read_spectrum(options.spectra / "atlas_dijet_37fb.csv")
    higgs = hepnest.read_spectrum(options.spectra / "atlas_higgs_diphoton_2012.csv")
    bumpy = functools.partial(problems.with_bump, dijets.background, slice(40, 44))
    peak = np.diff(stats.norm.cdf(higgs.edges, 126.5, 1.656))
    fine = np.geomspace(1e4, 0.1, 3000)
    hunt, search = (functools.partial(f, threads=1, seed=1) for f in (hepnest.bump_hunt, hepnest.resonance_search))
    scan = {"edges": higgs.edges, "width": 1.656, "masses": (110, 150)}
    jobs = {
        "92 dijet bins, fixed": lambda: hunt(bumpy(6.3), dijets.background),
        "92 dijet bins, refitted": lambda: hunt(bumpy(6.9), edges=dijets.edges, fit="dijet"),
        "Higgs diphotons, as observed": lambda: search(higgs.observed, higgs.background, **scan),
        "Higgs diphotons, stronger": lambda: search(np.round(higgs.background + 490 * peak), higgs.background, **scan),
        "3,000 bins, widths to 50": lambda: hunt(problems.with_bump(fine, slice(900, 920), 6.8), fine, (2, 50)),
        "3,000 bins, widths to 1,500": lambda: hunt(problems.with_bump(fine, slice(900, 920), 6.9), fine),
    }
    hunt(bumpy(5), edges=dijets.edges, fit="dijet", rtol=0.5), search(higgs, **scan, rtol=0.5)  # compile and import
    print("| Search | Global p | Calls | CPU s | Peak MB so far |")
    for name, job in jobs.items():
        found, seconds = timed(job)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"| {name} | {found.global_p} | {found.global_p.n_calls:,} | {seconds:.2f} | {peak_mb:.0f} |", flush=True)
    hours = pybumphunter_seconds(dijets, bumpy(6.3)) / 3600
    print(f"pyBumpHunter on the first row, scaled from 1,000 toys: {hours:.0f} h")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (pulls, thin, toys, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--spectra", type=Path, default=problems.SPECTRA)
    arguments = parser.parse_args()
    for name in arguments.tables:
        tables[name](arguments)
