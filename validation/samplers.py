"""hepnest.sample beside dynesty, UltraNest, nautilus and blackjax, on one core, on problems with known evidence.

uv run --with dynesty,ultranest,nautilus-sampler,blackjax python validation/samplers.py [PROBLEM...]
"""

import contextlib
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from evidence_problems import SUITE

LIMIT = 50  # CPU seconds, past which a run has not finished
LONG_LIMIT = 200  # for nautilus up to 10 dimensions, since its calls are compared too
BUDGET = {"peer": 10, "hepnest": 20}  # CPU seconds, after which no further seed is started
MOST_SEEDS, FEWEST_FOR_RMS = 20, 5


def transform_of(problem):
    return lambda u: problem.low + (problem.high - problem.low) * u


def hepnest_with(**options):
    def prepare(problem):
        import hepnest

        def run(seed):
            found = hepnest.sample(problem.log_l, problem.prior, vectorized=True, seed=seed, threads=1, **options)
            return found.log_z, found.log_z_error, found.n_calls

        hepnest.sample(lambda x: -50 * x[:, 0] ** 2, 1, vectorized=True, n_live=100)  # loads the compiled code
        return run

    return prepare


def dynesty(problem):
    from dynesty import NestedSampler

    def run(seed):
        rng = np.random.default_rng(seed)
        sampler = NestedSampler(lambda x: float(problem.log_l(x)), transform_of(problem), problem.n_dim, rstate=rng)
        sampler.run_nested(print_progress=False)
        return sampler.results.logz[-1], sampler.results.logzerr[-1], sampler.ncall

    return run


def ultranest(problem):
    from ultranest import ReactiveNestedSampler, stepsampler

    def run(seed):
        np.random.seed(seed)  # noqa: NPY002
        names = [f"x{k}" for k in range(problem.n_dim)]
        sampler = ReactiveNestedSampler(names, problem.log_l, transform_of(problem), vectorized=True)
        if problem.n_dim > 10:
            sampler.stepsampler = stepsampler.SliceSampler(
                2 * problem.n_dim, stepsampler.generate_mixture_random_direction
            )
        result = sampler.run(show_status=False, viz_callback=False)
        return result["logz"], result["logzerr"], result["ncall"]

    return run


def nautilus(problem):
    """With one network for each bound. Its default of four takes minutes on most of these."""
    from nautilus import Sampler

    def run(seed):
        sampler = Sampler(
            transform_of(problem), problem.log_l, n_dim=problem.n_dim, vectorized=True, n_networks=1, seed=seed
        )
        sampler.run()
        return sampler.log_z, sampler.n_eff**-0.5, sampler.n_like

    return run


def blackjax(problem, n_live=1000):
    """It has no defaults. This deletes half of the live points at a time, and takes 3 steps a dimension."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # JAX would spread over all cores
    import jax

    jax.config.update("jax_enable_x64", True)
    import blackjax
    import jax.numpy as jnp

    from hepnest.sampling.record import Record

    def log_prior(x):
        return jnp.where(jnp.all((x > problem.low) & (x < problem.high)), 0.0, -jnp.inf)

    sampler = blackjax.nss(log_prior, lambda x: problem.formula(x, jnp), 3 * problem.n_dim, num_delete=n_live // 2)
    init, step = jax.jit(sampler.init), jax.jit(sampler.step)

    def run(seed, n_rounds=10_000):
        key, dead = jax.random.key(seed), []
        state = init(transform_of(problem)(jax.random.uniform(key, (n_live, problem.n_dim))))
        while len(dead) < n_rounds and not state.integrator.logZ_live < state.integrator.logZ - 3:
            state, info = step(jax.random.fold_in(key, len(dead)), state)
            dead.append(info.particles)
        log_l, births = (
            np.concatenate([getattr(points, name) for points in (*dead, state.particles)])
            for name in ("loglikelihood", "loglikelihood_birth")
        )
        order = np.argsort(log_l)
        return *Record(log_l[order], np.nan_to_num(births, nan=-np.inf)[order], None, 0, 0).evidence, np.nan

    run(0, n_rounds=2)  # compilation is not counted
    return run


PEERS = {"dynesty": dynesty, "UltraNest": ultranest, "nautilus": nautilus, "blackjax": blackjax}
OURS = {"hepnest": hepnest_with(), "hepnest, 1 ms": hepnest_with(cost=1e-3)}


def work(sampler, name):
    """Prints a line of JSON for each seed."""
    run, spent = (PEERS | OURS)[sampler](SUITE[name]), 0.0
    limit = LONG_LIMIT if sampler == "nautilus" and SUITE[name].n_dim <= 10 else LIMIT
    for seed in range(MOST_SEEDS):
        started = time.process_time()
        resource.setrlimit(resource.RLIMIT_CPU, (int(started + limit), resource.RLIM_INFINITY))
        with contextlib.redirect_stdout(sys.stderr):
            log_z, error, n_calls = map(float, run(seed))
        seconds = time.process_time() - started
        print(json.dumps([log_z - SUITE[name].log_z, error, n_calls, seconds]), flush=True)
        if (spent := spent + seconds) > BUDGET["peer" if sampler in PEERS else "hepnest"] and (
            sampler in PEERS or seed + 1 >= FEWEST_FOR_RMS
        ):
            break


def measure(sampler, name):
    """CPU seconds × error² and calls × error², or None. Too few seeds for a true rms are taken at their word."""
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, __file__, "--work", sampler, name], capture_output=True, env=one_thread)
    rows = np.array([json.loads(line) for line in done.stdout.splitlines()])
    if not len(rows) or not np.isfinite(rows[:, :2]).all():
        print(f"{name}, {sampler}: no result (exit status {done.returncode})", file=sys.stderr, flush=True)
        return None
    misses, errors, calls, seconds = rows.T
    rms, stated = np.sqrt(np.mean(misses**2)), np.sqrt(np.mean(errors**2))
    error = rms if len(rows) >= FEWEST_FOR_RMS else stated
    summary = f"{len(rows)} seeds, {seconds.mean():.2f} s, {calls.mean():.0f} calls, rms {rms:.2g}, stated {stated:.2g}"
    print(f"{name}, {sampler}: {summary}", file=sys.stderr, flush=True)
    return seconds.mean() * error**2, calls.mean() * error**2


def cell(result, column):
    return "" if result is None else f"{result[column]:.2g}"


def main(names):
    theirs = {name: {peer: measure(peer, name) for peer in PEERS} for name in names}
    lines, is_met = [], True
    for name, peers in theirs.items():
        ours = measure("hepnest", name)
        frugal = measure("hepnest, 1 ms", name) if SUITE[name].n_dim <= 10 else None
        best = min((result[0] for result in peers.values() if result), default=None)
        ratios = [best and best / ours[0], frugal and peers["nautilus"] and peers["nautilus"][1] / frugal[1]]
        is_met &= all(ratio is None or ratio >= target for ratio, target in zip(ratios, (10, 2), strict=True))
        by_time, by_calls = ("" if ratio is None else f"{ratio:,.{int(ratio < 10)}f}" for ratio in ratios)
        times = [cell(result, 0) for result in (*peers.values(), ours)]
        lines.append([name, *times, by_time, cell(frugal and peers["nautilus"], 1), cell(frugal, 1), by_calls])
    heads = ["Problem", *PEERS, "hepnest", "Ratio", "Calls: nautilus", "hepnest", "Ratio"]
    for line in (heads, ["---"] * len(heads), *lines):
        print(f"| {' | '.join(line)} |")
    return int(not is_met)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--work"]:
        work(*sys.argv[2:])
    else:
        sys.exit(main(sys.argv[1:] or [name for name in SUITE if name != "second-mode"]))
