"""`hepnest.sample`: evidence under default settings, priors, and bad input."""

import tracemalloc

import numba
import numpy as np
import pytest
from evidence_problems import SUITE
from helpers import assert_honest, gaussian, normal
from scipy import special, stats

import hepnest
from hepnest.evidence import sharpening
from hepnest.sampling.priors import as_prior


def assert_evidence(run, log_z, most_error=0.005):
    assert abs(run.log_z - log_z) < 4 * run.log_z_error < 4 * most_error, f"{run!r} against {log_z}"


@pytest.mark.parametrize("name", [name for name in SUITE if name != "gaussian-100"])
def test_known_evidence(name):
    problem = SUITE[name]
    run = hepnest.sample(problem.log_l, problem.prior, vectorized=True, seed=0)
    assert_evidence(run, problem.log_z)
    assert "checks passed" in repr(run)


@pytest.mark.parametrize(
    ("log_likelihood", "log_z"),
    [
        (gaussian, 0.0),
        (lambda x: np.where(x[:, 0] < 0.1, normal(x[:, 1]), -np.inf), np.log(0.1)),
        (lambda x: np.where(x[:, 0] < 0.1, np.log(10), 0.0), np.log(1.9)),
    ],
    ids=["gaussian", "veto", "step"],
)
def test_errors_are_honest(log_likelihood, log_z):
    runs = [hepnest.sample(log_likelihood, 2, vectorized=True, n_live=200, atol=0.01, seed=seed) for seed in range(50)]
    assert_honest([(run.log_z - log_z) / run.log_z_error for run in runs])


def test_a_constant_likelihood_is_exact():
    run = hepnest.sample(lambda x: 0.0, 2, seed=0)
    assert "any peak was missed" in run.caveat
    assert run.log_z == pytest.approx(0, abs=1e-12)
    assert run.log_z_error < 1e-12


def test_a_costly_likelihood_gets_few_calls():
    run = hepnest.sample(gaussian, 4, vectorized=True, cost=1e-3, threads=1, seed=0)
    assert_evidence(run, 0)
    assert run.n_calls < 60_000


def test_a_narrow_second_mode_is_found_with_few_calls_too():
    problem = SUITE["second-mode"]
    assert_evidence(
        hepnest.sample(problem.log_l, problem.prior, vectorized=True, cost=1e-3, threads=1, seed=0), problem.log_z
    )


def test_an_integrable_singularity():
    assert_evidence(hepnest.sample(lambda x: -0.5 * np.log(x[:, 0]), 1, vectorized=True, seed=0), np.log(2))


def test_a_thin_tilted_ridge():
    run = hepnest.sample(
        lambda x: normal(x[:, 0]) + normal(0.5 + 1e5 * (x[:, 1] - x[:, 0])), 2, vectorized=True, seed=0
    )
    assert_evidence(run, np.log(1e-5))


def test_the_error_covers_a_mode_that_the_density_cannot_learn(monkeypatch):
    class Blind(sharpening.Mixture):
        def fit(self, points, weights):
            return super().fit(points, weights * (points[:, 0] < 0.5) + 1e-300)

    def two_modes(x):
        return np.logaddexp(
            *(np.log(share) + gaussian(10 * (x - at) + 0.5) for share, at in ((0.97, 0.3), (0.03, 0.7)))
        )

    monkeypatch.setattr(sharpening, "Mixture", Blind)
    run = hepnest.sample(two_modes, 6, vectorized=True, seed=0)
    assert_evidence(run, -6 * np.log(10), most_error=0.15)
    assert "widened" in run.caveat


@pytest.mark.parametrize(
    ("prior", "options"),
    [
        ([stats.norm(0, 3), stats.norm(0, 3)], {}),
        ({"a": stats.norm(0, 3), "b": stats.Normal(mu=0, sigma=3)}, {"vectorized": True}),
        (lambda u: 3 * stats.norm.ppf(u), {"n_dim": 2, "vectorized": True}),
    ],
)
def test_priors_and_posterior(prior, options):
    run = hepnest.sample(lambda x: -0.5 * ((x - 1) ** 2).sum(axis=-1), prior, seed=0, **options)
    assert_evidence(run, np.log(0.1) - 0.1)
    posterior = run.posterior(1000)
    assert posterior.shape == (1000, 2)
    np.testing.assert_allclose(posterior.mean(axis=0), 0.9, atol=0.15)
    np.testing.assert_allclose(posterior.var(axis=0), 0.9, atol=0.2)


def test_fast_transforms_are_scipys():
    factors = [
        *(
            stats.uniform(-1, 3),
            stats.uniform(scale=2),
            stats.norm(1, 2),
            stats.norm(scale=4),
            stats.loguniform(1e-3, 5),
        ),
        *(stats.truncnorm(-1, np.inf, 2, 3), stats.truncnorm(a=9, b=11), stats.lognorm(0.5, scale=3), stats.beta(2, 3)),
        *(stats.gamma(3, loc=1), stats.expon(), stats.t(4), stats.halfnorm(), stats.cauchy(1), stats.vonmises(2)),
        *(stats.randint(2, 7), stats.poisson(3, loc=1), stats.bernoulli(0.3), stats.norm),
        *(stats.rv_discrete(values=([1, 4], [0.2, 0.8])), stats.rv_histogram(([1, 2], [0, 1, 2]))()),
    ]
    cube = np.random.default_rng(0).random((50, len(factors)))
    expected = np.transpose([factor.ppf(u) for factor, u in zip(factors, cube.T, strict=True)])
    np.testing.assert_allclose(as_prior(factors).transform(cube), expected, rtol=1e-9, atol=1e-12)


def test_discrete_and_derived_parameters():
    prior = {"n": stats.randint(0, 5), "x": stats.norm()}
    derived = {"sum": lambda p: p[:, 0] + p[:, 1]}
    run = hepnest.sample(lambda p: -0.5 * (p[:, 0] + p[:, 1] - 3) ** 2, prior, vectorized=True, derived=derived, seed=0)
    by_n = np.exp(-((np.arange(5) - 3) ** 2) / 4) / np.sqrt(2) / 5
    assert_evidence(run, np.log(by_n.sum()))
    assert run.names == ("n", "x", "sum")
    np.testing.assert_allclose(np.bincount(run.points[:, 0].astype(int), run.weights), by_n / by_n.sum(), atol=0.015)
    np.testing.assert_array_equal(run.points[:, 2], run.points[:, 0] + run.points[:, 1])
    assert run.marginal_mode("n") == 3
    assert run.smallest_intervals("n", 0.7) == [(2, 4)]


def test_a_periodic_parameter_has_one_mode_across_its_ends():
    prior = {"phase": stats.uniform(0, 2 * np.pi), "x": stats.uniform()}
    run = hepnest.sample(
        lambda p: 50 * np.cos(p[:, 0]) + normal(p[:, 1]), prior, vectorized=True, periodic=["phase"], seed=0
    )
    assert_evidence(run, np.log(special.i0(50)))
    assert len(run.modes) == 1
    assert len(run.smallest_intervals("phase")) == 2


def test_compiled_functions_give_the_vectorised_run():
    def log_l(x):
        return -0.5 * (x[0] ** 2 + x[1] ** 2)

    def transform(u):
        return 10 * u - 5

    compiled = hepnest.sample(numba.njit(log_l), numba.njit(transform), n_dim=2, n_live=200, seed=0)
    vectorised = hepnest.sample(lambda x: log_l(x.T), transform, vectorized=True, n_dim=2, n_live=200, seed=0)
    assert (compiled.log_z, compiled.n_calls) == (vectorised.log_z, vectorised.n_calls)


def test_a_seed_fixes_the_run_whatever_the_threads_or_global_generator():
    def noisy(x):
        np.random.random()  # noqa: NPY002
        return gaussian(x)

    first, second = (hepnest.sample(noisy, 2, n_live=50, seed=3, cost=1e-3, threads=n) for n in (1, 3))
    assert (first.log_z, first.n_calls) == (second.log_z, second.n_calls)
    assert len({hepnest.sample(gaussian, 2, vectorized=True, n_live=50).seed for _ in range(2)}) == 2


def test_every_call_is_counted_and_may_change_its_argument():
    sizes = []

    def vandal(x):
        sizes.append(len(x))
        x -= 0.5
        return gaussian(x + 0.5)

    run = hepnest.sample(vandal, 2, vectorized=True, n_live=200, seed=0)
    assert run.n_calls == sum(sizes)
    assert_evidence(run, 0)


@pytest.mark.parametrize("options", [({"n_steps": 10}, {"n_steps": 100}), ({"atol": 5e-4}, {"atol": 2e-4})])
def test_memory_does_not_follow_the_calls(options):
    peaks, calls = [], []
    for choice in (options[0], *options):
        tracemalloc.start()
        calls.append(hepnest.sample(gaussian, 3, vectorized=True, n_live=300, seed=0, **choice).n_calls)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert calls[2] > 4 * calls[1]
    assert peaks[2] < 1.3 * peaks[1]


def fussy(x):
    if np.any(x[..., 0] > 0.99):
        raise ZeroDivisionError("no such model")
    return gaussian(x)


@numba.njit
def compiled_fussy(x):
    if x[0] > 0.99:
        raise ZeroDivisionError("no such model")
    return -x[0]


@pytest.mark.parametrize(
    ("log_likelihood", "prior", "options", "message"),
    [
        (lambda x: np.full(len(x), -np.inf), 2, {}, "vetoed, at all of 2,0"),
        (lambda x: np.where(x[:, 0] > 0.9, np.nan, 0.0), 2, {}, r"nan at \[0.9"),
        (lambda x: np.where(x[:, 0] > 0.9, np.inf, 0.0), 2, {}, r"inf at \[0.9"),
        (fussy, 2, {}, r"no such model'\) at \[0.99"),
        (fussy, 2, {"vectorized": False}, r"no such model'\) at \[0.99"),
        (compiled_fussy, 2, {"vectorized": False}, r"no such model'\) at \[0.99"),
        (lambda x: -2 * np.log(x[:, 0]), 1, {}, "without end"),
        (lambda x: x, 2, {}, "one number a point"),
        (lambda x: "high", 2, {}, "real numbers"),
        (lambda x: gaussian(x) + np.random.default_rng().normal(0, 0.01, len(x)), 2, {}, "differs between two calls"),
        (lambda x: -x[:, 0] - (x**2).sum(), 2, {}, r"sum\(axis=1\), not"),
        (lambda x: gaussian(x) + 0j, 2, {}, "real numbers"),
        (gaussian, [stats.gamma], {}, "call it with a"),
        (gaussian, 2, {"checkpoint": True}, "path of a file"),
        (3, 2, {}, "must be a function"),
        (gaussian, np.sqrt, {}, "needs n_dim"),
        (gaussian, "wide", {}, "A prior is"),
        (gaussian, 5000, {}, "the limit is 1,000"),
        (gaussian, {"m": stats.norm(0, -1)}, {}, "prior of m must have valid"),
        (gaussian, lambda u: np.where(u > 0.9, np.nan, u), {"n_dim": 2}, "prior must return"),
        (gaussian, 2, {"names": ["a"]}, "2 parameters"),
        (gaussian, 2, {"names": ["a", "a"]}, "used twice"),
        (gaussian, {"phase": stats.uniform()}, {"periodic": ["phaze"]}, "Did you mean 'phase'"),
        (gaussian, 2, {"derived": {"r": lambda x: x}}, "one number a point"),
        (gaussian, 2, {"move": "slices"}, "Did you mean 'slice'"),
        (gaussian, 2, {"move": "hamiltonian"}, "needs gradient="),
        (gaussian, 2, {"move": "hamiltonian", "gradient": gaussian}, "gradient must have"),
        (gaussian, 2, {"goal": "evidense"}, "Did you mean 'evidence'"),
        (gaussian, 2, {"atol": 1e-9}, "the limit is 1e"),
    ],
)
def test_bad_input(log_likelihood, prior, options, message):
    with pytest.raises(ValueError, match=message):
        hepnest.sample(log_likelihood, prior, seed=0, **{"vectorized": True} | options)


def peak(x, centre, width):
    return stats.norm.logpdf(x, centre, width).sum(axis=1)


@pytest.mark.parametrize(
    ("log_likelihood", "n_dim", "log_z"),
    [
        (lambda x: np.log(np.exp(peak(x, 0.5, 0.002)) + 1e-300), 5, 0.0),
        (lambda x: np.where((np.abs(x - 0.5) < 0.08).all(axis=1), peak(x, 0.5, 0.01), -1e10), 5, 0.0),
        (lambda x: np.maximum(0, peak(x, 0.5, 0.005)), 3, np.log(2)),
    ],
)
def test_a_floor_does_not_hide_a_small_peak(log_likelihood, n_dim, log_z):
    assert_evidence(hepnest.sample(log_likelihood, n_dim, vectorized=True, seed=1), log_z)


@pytest.mark.parametrize(("centre", "width"), [(10, 1), (-14, 0.1), (6.5, 0.1)])
def test_a_posterior_far_in_the_tail_of_its_prior(centre, width):
    run = hepnest.sample(lambda x: peak(x, centre, width), [stats.norm()], vectorized=True, seed=1)
    assert_evidence(run, stats.norm.logpdf(centre, 0, np.hypot(1, width)), most_error=0.02)


@pytest.mark.parametrize(("centre", "width"), [([13], 1), ([10], 0.1), ([-30], 0.1), ([9, 0, 0], 0.3)])
def test_a_posterior_beyond_double_precision_is_refused(centre, width):
    with pytest.raises(ValueError, match="prior of x0, or lies too far in its tail"):
        hepnest.sample(
            lambda x: peak(x, centre, width), [stats.norm()] * len(centre), vectorized=True, n_live=200, seed=1
        )
