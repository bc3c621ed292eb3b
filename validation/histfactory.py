"""Workspaces against pyhf, exact tails and plain toys, limits from toys against plain toys, and the speed of each.

Times are CPU seconds on one thread. With --folder, the workspaces in that folder are compared too.
"""

import argparse
import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import optimize, stats

from hepnest.significance.counts import Counts
from hepnest.significance.fitting import deviance
from hepnest.significance.histfactory.discovery import workspace_p_value
from hepnest.significance.histfactory.workspace import read_workspace
from hepnest.significance.job import Job
from hepnest.significance.limits.upper import upper_limit
from hepnest.significance.optima import fit_scattered
from hepnest.significance.profile import TIE, q_tilde
from hepnest.significance.profile_tail import tail_proposal
from hepnest.significance.rehearsal import rehearsed

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from workspaces import (
    counting,
    every_modifier,
    modifier,
    pyhf,
    pyhf_cls,
    pyhf_model,
    pyhf_q0,
    random_workspace,
    with_signal,
)

QUIET = {"threads": 1, "progress": False}


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def with_excess(spec, sigmas):
    """Signal is added to the observations until the asymptotic significance is reached."""
    spec, read = json.loads(json.dumps(spec)), read_workspace(spec)
    experiment, n_bins = read.experiment, len(read.bins)
    signal, data = experiment.model.slopes(experiment.start[None])[1][0, 0, :n_bins], experiment.data.copy()
    for strength in np.arange(0, 100, 0.02):
        data[:n_bins] = np.round(experiment.data[:n_bins] + strength * signal)
        if experiment.q0(data[None])[0] >= sigmas**2:
            break
    counts = iter(data)
    for observation in sorted(spec["observations"], key=lambda each: each["name"]):
        observation["data"] = [next(counts) for _ in observation["data"]]
    return spec


def plain_toys(experiment, means, n, seed):
    return Counts(means, experiment.model.n_counts).draw(n, np.random.default_rng(seed))


def pyhf_toys(spec, n):
    """pyhf's q₀ for its own toys, from its own background-only fit, with its default optimiser."""
    model, data, bounds = pyhf_model(spec)
    pyhf.set_backend("numpy", "scipy")
    settings = model.config.suggested_init(), bounds, model.config.suggested_fixed()
    null = pyhf.infer.mle.fixed_poi_fit(0.0, data, model, *settings)
    np.random.seed(1)  # noqa: NPY002
    values = []
    for toy in model.make_pdf(null).sample((n,)):
        try:
            values.append(float(pyhf.infer.test_statistics.q0(0.0, toy, model, *settings)))
        except pyhf.exceptions.FailedMinimization:
            values.append(np.nan)
    return np.array(values)


def against_pyhf(specs):
    """pyhf's limits take minutes, so it is asked for CLs at ours, which should be 0.05."""
    print("| Workspace | q₀ | pyhf | Limit | pyhf's CLs there, and at the median | µs a toy | pyhf | 5σ to 10%, s |")
    for name, spec in specs.items():
        experiment, limit = read_workspace(spec).experiment, upper_limit(spec, method="asymptotic", **QUIET)
        _, ours = timed(experiment.q0, plain_toys(experiment, experiment.null().means[0], 2000, 1))
        _, theirs = timed(pyhf_toys, spec, 10)
        p, discovery = timed(workspace_p_value, with_excess(spec, 5), seed=1, **QUIET)
        print(
            f"| {name} ({len(experiment.start)}) | {experiment.q0(experiment.data[None])[0]:.5f} | {pyhf_q0(spec):.5f} "
            f"| {limit.observed:.4f} | {pyhf_cls(spec, limit.observed)[0]:.6f}, "
            f"{pyhf_cls(spec, limit.expected)[3]:.6f} "
            f"| {ours / 2000 * 1e6:.0f} | {theirs / 10 * 1e6:.0f} | {discovery:.1f} for {p} |"
        )


def scipy_deviance(model, data, starts, bounds):
    """The least that L-BFGS-B finds from any of the starts."""

    def objective(parameters):
        (means,), (slopes,) = model.slopes(parameters[None])
        value = deviance(data, means, model.n_counts)
        pulls = np.where(np.arange(len(data)) < model.n_counts, 1 - data / np.maximum(means, 1e-300), means - data)
        return (float(value), 2 * slopes @ pulls) if np.isfinite(value) else (1e6, 0 * parameters)

    settings = {"jac": True, "method": "L-BFGS-B", "bounds": bounds, "options": {"ftol": 1e-12, "maxfun": 300}}
    return min(optimize.minimize(objective, start, **settings).fun for start in starts)


def against_scipy(n_workspaces, n_toys):
    """Toys with and without a signal. SciPy starts from our optimum, and then from two random places as well."""
    print("| Events a bin | Fits | SciPy goes on by over 0.01 | Finds another optimum, better by that | Most |")
    for events in (0.5, 5, 50, 5000):
        gains, rng = [], np.random.default_rng(1)
        for _ in range(n_workspaces):
            experiment = read_workspace(random_workspace(events, rng)).experiment
            model, truths = experiment.model, np.tile(experiment.start, (2, 1))
            truths[1, 0] = 1
            toys = np.vstack([plain_toys(experiment, m, n_toys // 2, rng) for m in model.means(truths).clip(0)])
            null = experiment.at(0.0, toys)
            for fits, most in ((null, 0), (experiment.best(toys, null.parameters), np.inf)):
                bounds = np.vstack([[0, most], model.bounds[1:]])
                for toy, found, _, ours in zip(toys, *fits, strict=True):
                    others = np.where(bounds[:, 0] < 0, rng.normal(size=(2, len(found))), found)
                    gains.append([ours - scipy_deviance(model, toy, starts, bounds) for starts in ([found], others)])
        near, far = np.transpose(gains)
        stuck, missed = np.mean(near > 0.01), np.mean((far > 0.01) & (near <= 0.01))
        print(f"| {events} | {len(gains):,} | {stuck:.2%} | {missed:.2%} | {np.max(gains):.2f} |")


def against_scattered_starts(n_workspaces, n_toys):
    """Our own fitter from 8 random places, on toys from the background and from the tail of a strong excess."""
    rows = []
    for seed in range(n_workspaces):
        rng, job = np.random.default_rng(seed), Job.of(0.1, seed, 1, False, None)
        plain = read_workspace(with_signal(random_workspace((0.5, 5, 50, 5000)[seed % 4], rng), 2, rng)).experiment
        proposal = tail_proposal(plain, max(plain.q0(plain.data[None])[0], 1), job)
        toys = np.vstack([plain.background.draw(n_toys, rng), proposal.draw(n_toys, rng)])
        before, after = (each.both(0.0, toys) for each in (plain, rehearsed(plain, proposal, 0.0, job)[0]))
        rivals = [fit_scattered(plain.model, toys, after[k].parameters, (0,)[k:], plain.bent, 8, rng) for k in (0, 1)]
        lowest = np.minimum(*([fit.deviance for fit in fits] for fits in (after, rivals)))
        gains = np.array([[fit.deviance for fit in fits] for fits in (before, after)]) - lowest
        gains = gains.reshape(2, 2, 2, n_toys)  # rehearsed or not, which fit, which toys
        shifts = np.minimum(abs(gains[:, 0] - gains[:, 1]) / 2, 1).mean(axis=-1)
        rows.append([(gains > 0.01).mean(axis=(1, 3)).ravel(), shifts.ravel()])
    print("| Trial | Toys | Fits that miss by over 0.01 | In the worst workspace | Could move p by | In the worst |")
    names = "No | background", "No | tail", "Yes | background", "Yes | tail"
    for name, (misses, shifts) in zip(names, np.transpose(rows), strict=True):
        print(f"| {name} | {misses.mean():.3%} | {misses.max():.1%} | {shifts.mean():.3%} | {shifts.max():.2%} |")


def exact_tail(spec):
    """A sum over all outcomes, for a workspace whose data are all counts."""
    experiment = read_workspace(spec).experiment
    means, q0 = experiment.null().means[0], experiment.q0(experiment.data[None])[0]
    outcomes = np.indices(stats.poisson.isf(1e-14, means).astype(int) + 25).reshape(len(means), -1).T
    chances = stats.poisson.pmf(outcomes, means).prod(axis=1)
    likely = chances > 1e-8 * stats.norm.sf(q0**0.5)
    return chances[likely] @ (experiment.q0(outcomes[likely].astype(float)) >= q0 - TIE)


def against_exact_tails(n_seeds):
    specs = {
        "b = 0.5, n = 2": counting([1], [0.5], [2]),
        "b = 10, n = 30": counting([1], [10], [30]),
        "three bins, 2.3 events": counting([1, 1, 1], [2, 0.3, 0.01], [5, 4, 2]),
        "a sideband with one event": counting([1], [0.25], [11], modifier("shapesys", "off", [0.25])),
        "a free background in three bins": counting([0, 1, 3], [3, 1, 0.3], [2, 4, 11], modifier("normfactor", "k")),
    }
    print(f"| Workspace | Asymptotic | Exact | Mean pull of {n_seeds} seeds | Their spread |")
    for name, spec in specs.items():
        exact, found = exact_tail(spec), [workspace_p_value(spec, seed=seed, **QUIET) for seed in range(n_seeds)]
        pulls = [(p.log_value - np.log(exact)) / p.log_error for p in found]
        print(
            f"| {name} | {found[0].asymptotic.value:.3g} | {exact:.3g} | {np.mean(pulls):.2f} | {np.std(pulls):.2f} |"
        )


def plain_hits(spec, q0, n_toys, first=0):
    experiment = read_workspace(spec).experiment
    blocks = (plain_toys(experiment, experiment.null().means[0], 10_000, first + k) for k in range(n_toys // 10_000))
    return sum(np.sum(experiment.q0(block) >= q0 - TIE) for block in blocks)


def random_against_plain_toys(n_workspaces, n_toys):
    pulls, ratios = [], []
    for seed in range(n_workspaces):
        spec = with_excess(random_workspace(0.5 * 10 ** (seed % 3), np.random.default_rng(seed)), 2.7)
        p = workspace_p_value(spec, seed=seed, **QUIET)
        share = plain_hits(spec, p.q0, n_toys, 1000 * (seed + 1)) / n_toys
        pulls.append((p.value - share) / np.sqrt(p.error**2 + p.value / n_toys))
        ratios.append(p.asymptotic.value / p.value)
    print(
        f"{n_workspaces} random workspaces: pulls {np.mean(pulls):.2f} ± {np.std(pulls):.2f}, "
        f"from {min(pulls):.1f} to {max(pulls):.1f}. The asymptotic p is {min(ratios):.2f} to {max(ratios):.2f} of ours"
    )


def against_plain_toys(specs, n_toys, n_seeds):
    print(f"| Workspace | Asymptotic | {n_toys:,} plain toys | Mean of {n_seeds} seeds | Scatter over error |")
    for name, spec in specs.items():
        spec = with_excess(spec, 3)
        found = [workspace_p_value(spec, seed=seed, **QUIET) for seed in range(n_seeds)]
        values, errors = np.array([(p.value, p.error) for p in found]).T
        hits = plain_hits(spec, found[0].q0, n_toys)
        print(
            f"| {name} | {found[0].asymptotic.value:.3g} | {hits / n_toys:.3g} ± {hits**0.5 / n_toys:.1g} "
            f"| {values.mean():.3g} ± {stats.sem(values):.1g} | {values.std(ddof=1) / errors.mean():.2f} |"
        )


def against_pyhf_toys(spec, n_toys):
    spec = with_excess(spec, 1.5)
    p, theirs = workspace_p_value(spec, rtol=0.01, seed=1, **QUIET), pyhf_toys(spec, n_toys)
    share = np.mean(theirs >= p.q0 - 1e-4)
    print(
        f"{p}, asymptotic {p.asymptotic.value:.4f}; {n_toys:,} toys by pyhf give "
        f"{share:.4f} ± {np.sqrt(share * (1 - share) / n_toys):.4f}, and {np.isnan(theirs).sum()} of its fits fail"
    )


def plain_cls(experiment, strength, column, n):
    """From unweighted toys under each hypothesis, with a fit to each."""

    def q(data):
        best = experiment.best(data, experiment.start)
        return q_tilde(strength, experiment.at(strength, data).deviance, best)

    data = experiment.data[None]
    null, signal = (
        q(plain_toys(experiment, experiment.at(s, data).means[0], n, k)) for k, s in enumerate((0, strength))
    )
    cut = q(data)[0] if column == 0 else np.quantile(null, stats.norm.sf(column - 3), method="inverted_cdf")
    hits = np.sum(signal >= cut - TIE)
    return f"{hits / np.sum(null >= cut - TIE):.4f} ± {0.05 / np.sqrt(hits):.4f}"


def limits_from_toys(specs, n_toys, n_seeds):
    print("| Workspace | Asymptotic | Toys | Errors | Pull widths | Plain CLs there | At the median |")
    for name, spec in specs.items():
        found = [upper_limit(spec, method="toys", seed=seed, **QUIET) for seed in range(n_seeds)]
        limits, experiment = np.array([[each.observed, *each.bands] for each in found]), read_workspace(spec).experiment
        means, errors = limits.mean(axis=0), np.array([[each.error, *each.band_errors] for each in found])
        shares, widths = errors.mean(axis=0) / means, ((limits - means) / errors).std(axis=0, ddof=1)
        print(
            f"| {name} | {found[0].asymptotic:.3f} | {means[0]:.3f} | {shares.min():.1%} to {shares.max():.1%} "
            f"| {', '.join(f'{width:.2f}' for width in widths)} "
            f"| {' | '.join(plain_cls(experiment, means[column], column, n_toys) for column in (0, 3))} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=["fits", "optima", "pyhf", "exact", "toys", "random", "pyhf-toys", "limits"]
    )
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    uncertain = modifier("shapesys", "sideband", [1, 0.5]), modifier("normsys", "norm", {"lo": 0.8, "hi": 1.3})
    sparse = {
        "every modifier, 1/20 of the events": every_modifier(0.05),
        "two bins, 2.6 events": counting([1, 2], [2, 0.6], [2, 1], *uncertain),
    }
    paths = sorted(options.folder.glob("*.json")) if options.folder else []
    public = {path.stem: json.loads(path.read_text()) for path in paths}
    upper_limit(every_modifier(0.05), **QUIET), workspace_p_value(with_excess(every_modifier(), 4), **QUIET)  # warm up
    if "fits" in options.parts:
        against_scipy(25, 20)
    if "optima" in options.parts:
        against_scattered_starts(200, 200)
    if "pyhf" in options.parts:
        against_pyhf({"every modifier": every_modifier()} | sparse | public)
    if "exact" in options.parts:
        against_exact_tails(50)
    if "toys" in options.parts:
        against_plain_toys(sparse | public, 200_000, 10)
    if "random" in options.parts:
        random_against_plain_toys(20, 50_000)
    if "pyhf-toys" in options.parts:
        against_pyhf_toys(sparse["two bins, 2.6 events"], 1000)
    if "limits" in options.parts:
        limits_from_toys(sparse, 20_000, 60)


if __name__ == "__main__":
    main()
