import functools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import ROOT, assert_honest
from inference_problems import Counts, Lifetime, LinearSimulator, MeanAndSpread
from scipy import stats

import hepnest
from hepnest import HepnestError, inference
from hepnest.inference.approximate.scripted import Scripted, UnscriptedError
from hepnest.sampling.priors import as_prior


def abc(model, tolerance, is_steered=True, **options):
    options = {"tolerance": tolerance, "vectorized": True, "n_live": 300, "seed": 0} | options
    simulator, noise = (model.steered, model.NOISE) if is_steered else (model.black_box, None)
    return inference.abc(simulator, model.PRIOR, model.OBSERVED, noise=noise, **options)


known = functools.cache(abc)


def assert_exact(found, model):
    log_z, mean, covariance = model.exact(found.tolerance)
    assert abs(found.log_z - log_z) < 4 * found.log_z_error
    assert np.all(np.abs(found.mean - mean) < 4 * np.sqrt(np.diag(covariance) / found.n_eff))
    np.testing.assert_allclose(np.diag(found.covariance), np.diag(covariance), rtol=4 * math.sqrt(3 / found.n_eff))
    assert not found.caveat


@pytest.mark.parametrize(("model", "tolerance"), [(LinearSimulator, 0.0142), (Lifetime, 2.5e-6), (MeanAndSpread, 5e-3)])
def test_an_acceptance_of_a_millionth_takes_under_a_hundredth_of_the_calls(model, tolerance):
    found, acceptance = known(model, tolerance), math.exp(model.exact(tolerance)[0])
    assert_exact(found, model)
    assert 5e-7 < acceptance < 2e-6
    assert found.n_calls < 0.01 * found.n_eff / acceptance


@pytest.mark.parametrize("is_steered", [True, False])
def test_one_run_serves_every_looser_tolerance(is_steered):
    found = known(LinearSimulator, 0.0142) if is_steered else abc(LinearSimulator, 0.2, False)
    for tolerance in (0.2, 0.7, 2):
        assert_exact(found.at(tolerance), LinearSimulator)
    assert found.log_z_at([0.7, 2])[0].tolist() == [found.at(0.7).log_z, found.at(2).log_z]
    with pytest.raises(HepnestError, match="beyond the reach"):
        found.at(1e-4)


def test_errors_are_honest_in_a_thin_shell():
    (log_z, mean, variance), runs = Lifetime.exact(1e-4), [abc(Lifetime, 1e-4, cost=1e-7, seed=s) for s in range(10)]
    assert_honest([(run.log_z - log_z) / run.log_z_error for run in runs])
    assert_honest([(run.mean - mean) / np.sqrt(variance[0] / run.n_eff) for run in runs])


def test_points_that_cannot_leave_their_parents_count_for_less():
    found = abc(Lifetime, 1e-4, distance=lambda data, observed: np.abs(data - observed), n_live=100, cost=1e-7)
    assert found.n_eff < len(found.points) / 3
    assert abs(found.mean - Lifetime.exact(1e-4)[1]) < 4 * np.sqrt(Lifetime.exact(1e-4)[2] / found.n_eff)


@pytest.mark.parametrize(("model", "tolerance"), [(LinearSimulator, 0.0142), (Counts, 0)])
def test_a_plain_simulator_is_steered_through_its_generator(model, tolerance):
    assert_exact(found := abc(model, tolerance, False), model)
    assert found.n_calls < 0.01 * found.n_eff / math.exp(model.exact(tolerance)[0])


@pytest.mark.parametrize(
    "draw",
    [
        *(lambda rng, n, name=name: getattr(rng, name)(n) for name in ("random", "standard_normal", "standard_cauchy")),
        *(lambda rng, n, name=name: getattr(rng, name)(2, 5, n) for name in ("uniform", "normal", "gamma", "beta")),
        *(lambda rng, n, name=name: getattr(rng, name)(3, n) for name in ("exponential", "poisson", "standard_t")),
        *(lambda rng, n, name=name: getattr(rng, name)(3, size=n) for name in ("chisquare", "standard_gamma")),
        lambda rng, n: rng.lognormal(sigma=0.5, size=n),
        lambda rng, n: rng.binomial(np.full(n, 9), 0.3),
        lambda rng, n: rng.choice(3, n, p=[0.2, 0.5, 0.3]),
        lambda rng, n: rng.multivariate_normal([0, 1], [[1, 0.5], [0.5, 1]], n).prod(axis=1),
        lambda rng, n: stats.expon.rvs(1, 2, size=n, random_state=rng),
    ],
)
def test_scripted_draws_follow_numpy(draw):
    rng = np.random.default_rng(0)
    scripted = Scripted.of(lambda p, rng: draw(rng, len(p)), as_prior(1), True, rng)
    ours, theirs = scripted(np.zeros((4000, 1)), rng.random((4000, scripted.n_draws))), draw(rng, 4000)
    assert ours.dtype == theirs.dtype
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-4


@pytest.mark.parametrize(
    "simulator",
    [
        lambda p, rng: rng.normal(size=(3, len(p))).sum(axis=0),
        lambda p, rng: rng.normal(size=len(p)) + rng.integers(5, size=len(p)),
        lambda p, rng: rng.normal(size=len(p)) + rng.spawn(1)[0].random(len(p)),
        lambda p, rng: [rng.random(n).sum() for n in rng.poisson(3, len(p))],
        lambda p, rng: rng.random((len(p), 500)).sum(axis=1),
    ],
)
def test_other_draws_are_not_scripted(simulator):
    assert Scripted.of(simulator, as_prior(1), True, np.random.default_rng(0)) is None


def test_a_simulator_cannot_hide_that_it_left_its_script():
    def guarded(p, rng):
        try:
            return rng.normal(size=1 + (p[0] > 1)).sum()
        except ValueError:
            return np.inf

    scripted = Scripted.of(guarded, as_prior(1), False, np.random.default_rng(0))
    with pytest.raises(UnscriptedError):
        scripted(np.array([2.0]), np.array([0.5]))


def test_a_simulator_that_leaves_its_script_gets_a_plain_generator():
    def simulator(p, rng):
        data = rng.normal(p[:, 0])
        return data + 0 * rng.integers(2) if np.abs(data).min() < 0.01 else data

    found = inference.abc(simulator, [stats.norm()], 0.0, tolerance=5e-4, vectorized=True, n_live=100, seed=0)
    assert found.n_calls > 100_000
    assert abs(found.log_z - math.log(1e-3 * stats.norm.pdf(0, 0, 2**0.5))) < 4 * found.log_z_error


def test_discrete_data_are_matched_exactly():
    assert_exact(abc(Counts, 0), Counts)


@pytest.mark.parametrize("is_steered", [True, False])
def test_neither_an_executor_nor_vectorising_changes_the_result(is_steered):
    tolerance = 1e-3 if is_steered else 0.1
    expected = abc(Lifetime, tolerance, is_steered, n_live=100)
    with ThreadPoolExecutor(2) as pool:
        assert repr(abc(Lifetime, tolerance, is_steered, n_live=100, executor=pool)) == repr(expected)
    assert repr(abc(Lifetime, tolerance, is_steered, n_live=100, vectorized=False)) == repr(expected)


def test_it_is_saved_stored_and_drawn(tmp_path):
    found, store = known(LinearSimulator, 0.0142), inference.Store(tmp_path)
    store.put(found, "linear", "three data")
    assert repr(store.get("linear", "three data").at(0.5)) == repr(found.at(0.5))
    assert len(found.plot("x1", tmp_path / "abc.png").axes) == 2


@pytest.mark.parametrize("name", ["steered", "drawn"])
def test_format_1_opens(name):
    assert_exact(hepnest.load(ROOT / "tests" / "saved" / f"abc_{name}_v1.h5").at(0.5), Lifetime)


def test_a_tolerance_out_of_reach_is_reported():
    assert "max_calls ran out" in abc(Lifetime, 1e-9, False, max_calls=5000).caveat
    options = {"noise": 1, "tolerance": 0.5, "vectorized": True, "n_live": 100, "seed": 0}
    assert "no simulation comes closer" in inference.abc(lambda p, noise: p + noise, 1, 3.0, **options).caveat


@pytest.mark.parametrize(
    ("simulator", "noise", "message"),
    [
        (lambda p, noise: [1, 2], None, r"The simulator raised .*shape \(2,\)"),
        (lambda p, noise: np.nan, 1, "a distance is NaN"),
        (lambda p, noise: np.random.default_rng().random(), 1, "The simulator differs between two calls"),
        (lambda p, noise: np.inf, None, "simulations failed"),
    ],
)
def test_faulty_simulators_are_named(simulator, noise, message):
    with pytest.raises(HepnestError, match=message):
        inference.abc(simulator, 1, 0.5, noise=noise, max_calls=2000, seed=0)


@pytest.mark.parametrize(
    ("simulator", "noise", "message"),
    [
        (lambda p, rng: p + rng.normal(), None, "the same noise"),
        (lambda p, rng: rng.normal(p[0], size=len(p)), None, "first row of parameters"),
        (lambda p, noise: p[0] + noise, 1, r"not p\[0\]"),
    ],
)
def test_what_a_whole_batch_shares_by_mistake_is_refused(simulator, noise, message):
    with pytest.raises(HepnestError, match=message):
        inference.abc(simulator, 1, 0.5, noise=noise, vectorized=True)
