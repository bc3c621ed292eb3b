"""Pulls and coverage of hepnest.inference over many seeds, against exact answers.

python validation/inference_errors.py [--seeds N] [tune] [top] [tails] [combine] [abc] [forecast]
"""

import argparse
import math
import runpy
import sys
from pathlib import Path

import numpy as np
from scipy import stats

from hepnest import inference

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from inference_problems import PAIRS, TAILS, Counts, Lifetime, LinearExperiment, LinearSimulator, MeanAndSpread, Scan  # noqa: E402


def summary(pulls):
    return f"{np.mean(pulls):+.2f} / {np.std(pulls):.2f}"


def coverage(label, fits, truths):
    def share(level):
        return np.mean(
            [
                any(low <= value <= high for low, high in fit.smallest_intervals(k, level))
                for fit, truth in zip(fits, truths, strict=True)
                for k, value in enumerate(truth)
            ]
        )

    pulls = [(fit.mean - truth) / np.sqrt(np.diag(fit.covariance)) for fit, truth in zip(fits, truths, strict=True)]
    chi2 = np.mean([fit.chi2 / fit.n_dof for fit in fits])
    print(f"| {label} | {share(0.683):.0%} | {share(0.95):.0%} | {summary(pulls)} | {chi2:.2f} |", flush=True)


def tune(n_seeds):
    """Each trial has a scan and data of its own."""
    print("| Scan | In 68% | In 95% | Pulls | χ² a degree of freedom |")
    small = Scan(2, 40, curvature=0.3)
    for label, scan, n_points, noise, degree, has_errors in (
        ("small noise", small, 40, 0.003, 3, True),
        ("noise of three times the data's errors", small, 40, 0.1, 3, True),
        ("the same, with no errors given", small, 40, 0.1, 3, False),
        ("a degree that is too low", Scan(2, 40, curvature=0.6), 40, 0.003, 1, True),
        ("8 parameters and 2,000 bins", Scan(8, 2000), 400, 0.01, 3, True),
    ):
        fits, truths = [], []
        for seed in range(16 * n_seeds // scan.n_dim):
            rng = np.random.default_rng(seed)
            surrogate = inference.Surrogate(*scan.made(n_points, rng, noise)[: 2 + has_errors], degree=degree)
            truths.append(rng.uniform(*surrogate.box.T))
            data = scan.measured(truths[-1], rng)
            fits.append(inference.tune(surrogate, data, scan.covariance, atol=0.01, seed=seed, threads=1))
        coverage(label, fits, truths)


def top(n_seeds):
    """The example's fit, on pseudo-data from events at random true values. A new scan serves every tenth trial."""
    example, fits, truths = runpy.run_path(str(ROOT / "examples" / "tuning.py")), [], []
    for seed in range(5 * n_seeds):
        rng = np.random.default_rng(seed)
        if seed % 10 == 0:
            surrogate = example["scanned"](rng)
        truths.append(rng.uniform(*surrogate.box.T))
        fits.append(inference.tune(surrogate, *example["measured"](*truths[-1], rng), atol=0.01, seed=seed, threads=1))
    coverage("top mass and α_s", fits, truths)


def tails(n_seeds):
    """With further calls, and from the run's points alone. Pulls are of all points out to 5σ, mostly far ones."""
    print("| Likelihood | Miss of log L: to 2σ | 2 to 4σ | 4 to 5σ | Pulls | The same without calls |")
    for name, tail in TAILS.items():
        (points, exact, sigmas), runs = tail.probes(), [tail.run(seed) for seed in range(max(n_seeds // 4, 1))]
        cells, bands = [], [(sigmas >= low) & (sigmas < high) for low, high in ((0, 2), (2, 4), (4, 5))]
        for max_calls in (None, 0):
            parts = [inference.marginalise(run, range(tail.n_kept), max_calls=max_calls) for run in runs]
            misses = np.array([part(points) - exact for part in parts])
            pulls = (misses / [part.error(points) for part in parts])[:, (sigmas > 2) & (sigmas < 5)]
            cells += [*(f"{np.mean(misses[:, band] ** 2) ** 0.5:.3f}" for band in bands), summary(pulls)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def combine(n_seeds):
    print("| Posteriors | Error of log Z | Pulls: log Z | KL | log S | d | Shift of means, σ | Of widths |")
    for name, pair in PAIRS.items():
        (log_z, *joint, mean, spread), singles, rows = pair.exact(0, 1), [pair.exact(k)[:3] for k in (0, 1)], []
        _, log_s, d = np.array([log_z, *joint]) - np.sum(singles, axis=0)
        for seed in range(n_seeds):
            parts = [inference.marginalise(pair.run(k, 2 * seed + k), ["x", "y"]) for k in (0, 1)]
            both = inference.combine(*parts, seed=seed, threads=1)
            found, part = inference.tension(*parts, joint=both), parts[seed % 2]
            kl = singles[seed % 2][1] - singles[seed % 2][0]
            rows.append(
                [
                    both.log_z_error,
                    (both.log_z - log_z) / both.log_z_error,
                    (part.kl_divergence - kl) / part.kl_divergence_error,
                    (found.log_s - log_s) / found.log_s_error,
                    (found.dimensionality + d) / found.dimensionality_error,
                    np.mean(((both.mean - mean) / spread) ** 2),
                    np.mean((np.sqrt(np.diag(both.covariance)) / spread - 1) ** 2),
                ]
            )
        errors, *pulls, shifts, widths = np.transpose(rows)
        shapes = f"{shifts.mean() ** 0.5:.3f} | {widths.mean() ** 0.5:.1%}"
        if "apart" in name:
            whole = pair.joint_run(0)
            shapes += f" | {found.sigma:.1f}σ; the joint run less the last: {whole.log_z - both.log_z:+.3f}"
        print(f"| {name} | {np.median(errors):.3f} | {' | '.join(map(summary, pulls))} | {shapes} |", flush=True)


def abc(n_seeds):
    """Rejection needs n/Z calls for n points, and 1/(Z error²) for that error on log Z."""
    print(
        "| Simulator | Acceptance | Calls | Saving: at equal points | at equal error | Pulls: log Z | at 5 ε | means |"
    )
    for label, model, is_steered, tolerance in (
        ("linear, 2 parameters and 3 of noise", LinearSimulator, True, 0.0142),
        ("a lifetime, and 12 of noise", Lifetime, True, 2.5e-6),
        ("a mean and a deviation, and 20 of noise", MeanAndSpread, True, 5e-3),
        ("four counts", Counts, True, 0),
        ("linear, steered through its generator", LinearSimulator, False, 0.0142),
        ("a lifetime, steered through its generator", Lifetime, False, 2.5e-6),
        ("four counts, steered through their generator", Counts, False, 0),
        ("linear, with its own noise", LinearSimulator, False, 0.1),
        ("a lifetime, with its own noise", Lifetime, False, 2.5e-3),
    ):
        simulator, noise = (model.steered, model.NOISE) if is_steered else (model.black_box, None)
        (log_z, mean, covariance), looser, rows = model.exact(tolerance), model.exact(5 * tolerance)[0], []
        for seed in range(2 * n_seeds):
            options = {"noise": noise, "tolerance": tolerance, "vectorized": True, "n_live": 400, "seed": seed}
            found = inference.abc(simulator, model.PRIOR, model.OBSERVED, **options)
            value, error = found.log_z_at(5 * tolerance)
            pulls = (found.log_z - log_z) / found.log_z_error, (value - looser) / error
            shifts = (found.mean - mean) / np.sqrt(np.diag(covariance) / found.n_eff)
            rows.append([found.n_calls, found.n_eff, found.log_z_error**-2, *pulls, *shifts])
        calls, n_eff, precision, tight, loose, *shifts = np.transpose(rows)
        savings = " | ".join(f"{n.mean() / math.exp(log_z) / calls.mean():,.1f}" for n in (n_eff, precision))
        pulls = " | ".join(map(summary, (tight, loose, shifts)))
        print(f"| {label} | {math.exp(log_z):.1e} | {calls.mean():,.0f} | {savings} | {pulls} |", flush=True)


def forecast(n_seeds):
    def ratio_of_evidences(mean):
        counts, signals = np.arange(400), (np.arange(4000) + 0.5) / 4000
        with_signal = stats.poisson.pmf(counts[:, None], mean * (1 + 2 * signals)).mean(axis=1)
        return with_signal[with_signal >= 20 * stats.poisson.pmf(counts, mean)].sum()

    linear, designs = LinearExperiment(), [10, 30, 100]
    signal = inference.Model.poisson([stats.uniform(0, 2)], lambda p, size: size * (1 + p))
    background = inference.Model.poisson(None, lambda p, size: size)
    for label, models, factor, exact in (
        (
            "linear Gaussian, discovery",
            (linear.signal, linear.background),
            150,
            [linear.chance(x, 150) for x in designs],
        ),
        (
            "linear Gaussian, exclusion",
            (linear.background, linear.signal),
            2,
            [linear.chance(x, 2, True) for x in designs],
        ),
        ("one Poisson count", (signal, background), 20, list(map(ratio_of_evidences, designs))),
    ):
        options = {"bayes_factor": factor, "n_data_sets": 400, "threads": 1}
        found = [inference.forecast(*models, designs, seed=seed, **options) for seed in range(2 * n_seeds)]
        pulls = np.array([(each.chances - exact) / each.errors for each in found])
        means = np.mean([each.chances for each in found], axis=0)
        print(f"| {label} | {np.round(exact, 3)} | {means.round(3)} | {summary(pulls)} |", flush=True)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (tune, top, tails, combine, abc, forecast)}
    parser = argparse.ArgumentParser()
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    for name in arguments.jobs:
        jobs[name](arguments.seeds)
