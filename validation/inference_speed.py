"""CPU seconds on one core: a tune beside emcee, and marginal likelihoods. Needs emcee.

OMP_NUM_THREADS=1 python validation/inference_speed.py [tune] [marginal]
"""

import sys
import time
from pathlib import Path

import emcee
import numpy as np
from scipy import linalg, stats

import hepnest
from hepnest import inference

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from inference_problems import PAIRS, TAILS, Scan

N_STEPS, BURN_IN = 6000, 5  # the latter in autocorrelation times


def timed(function, *arguments, **options):
    started = time.process_time()
    return function(*arguments, **options), time.process_time() - started


def by_emcee(log_l, tuned, n_walkers, n_steps, moves):
    """Seconds for the tune's effective size, at the measured rate. Walkers start in the posterior, as a favour."""
    low, high = tuned.surrogate.box.T

    def log_p(points):
        return np.where(((points > low) & (points < high)).all(axis=1), log_l(points), -np.inf)

    sampler = emcee.EnsembleSampler(n_walkers, len(low), log_p, vectorize=True, moves=moves)
    seconds = timed(sampler.run_mcmc, tuned.posterior(n_walkers), n_steps)[1]
    tau = sampler.get_autocorr_time(tol=10).max()
    gaps = (sampler.get_chain(flat=True).mean(axis=0) - tuned.mean) / np.sqrt(np.diag(tuned.covariance))
    return seconds / n_steps * tau * (tuned.n_eff / n_walkers + BURN_IN), tau, np.abs(gaps).max()


def tune():
    scan, rng = Scan(8, 2000), np.random.default_rng(0)
    made, data = scan.made(400, rng), scan.measured(rng.uniform(-0.5, 0.5, 8), rng)

    def whole(seed):
        return inference.tune(inference.Surrogate(*made), data, scan.covariance, seed=seed, threads=1)

    whole(0)  # loads the compiled code
    tuned, seconds = timed(whole, 1)
    print(f"hepnest, from the histograms on: {seconds:.2f} s for {tuned.n_eff:,.0f} effective points")
    factor = linalg.cholesky(scan.covariance + np.diag(tuned.surrogate.uncertainty(tuned.best_point)[0]), lower=True)
    white, white_data = (linalg.solve_triangular(factor, x, lower=True) for x in (tuned.surrogate.coefficients.T, data))

    def over_bins(points):
        pulls = tuned.surrogate.terms(points).T @ white.T - white_data
        return -np.einsum("ij,ij->i", pulls, pulls) / 2

    differences = [(emcee.moves.DEMove(), 1.0)]
    for label, log_l, n_walkers, n_steps, moves in (
        ("whitened sum over bins, default move", over_bins, 128, N_STEPS // 2, None),
        ("whitened sum over bins, DE move", over_bins, 128, N_STEPS // 4, differences),
        ("our reduced likelihood, default move", tuned.log_likelihood, 64, N_STEPS, None),
        ("our reduced likelihood, default move", tuned.log_likelihood, 256, N_STEPS // 2, None),
        ("our reduced likelihood, DE move", tuned.log_likelihood, 256, N_STEPS // 4, differences),
    ):
        theirs, tau, gap = by_emcee(log_l, tuned, n_walkers, n_steps, moves)
        print(
            f"emcee, {label}, {n_walkers} walkers: {theirs:.1f} s, {theirs / seconds:.1f} times ours "
            f"(τ = {tau:.0f}; means agree to {gap:.2f}σ)",
            flush=True,
        )


def bananas(n_kept):
    def log_l(x):
        return -0.5 * np.sum((x[:, 1::2] - 0.4 * x[:, ::2] ** 2) ** 2 / 0.2 + x[:, ::2] ** 2, axis=1)

    prior = [stats.uniform(-6, 12), stats.norm(0, 3)] * (n_kept // 2 + 1)
    return hepnest.sample(log_l, prior, vectorized=True, seed=0, threads=1), range(n_kept)


def marginal():
    cases = {name: (pair.run(0, 0), ["x", "y"]) for name, pair in list(PAIRS.items())[:6]}
    cases |= {f"{n} curved parameters": bananas(n) for n in (4, 8, 12)}
    cases["4 couplings"] = TAILS["4 couplings"].run(0), range(4)
    inference.marginalise(*cases["Gaussian"])
    print("| Posterior | Fit, s | µs a point | `fit_error` |\n|---|---|---|---|")
    for name, (run, kept) in cases.items():
        found, seconds = timed(inference.marginalise, run, kept)
        points = run.posterior(200_000)[:, : len(kept)].copy()
        each = min(timed(found, points)[1] for _ in range(3)) / len(points)
        print(f"| {name} | {seconds:.2f} | {1e6 * each:.2f} | {found.fit_error:.3f} |", flush=True)


if __name__ == "__main__":
    for job in sys.argv[1:] or ("tune", "marginal"):
        {"tune": tune, "marginal": marginal}[job]()
