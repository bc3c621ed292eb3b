import copy
import functools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from anesthetic.tension import tension_stats
from helpers import assert_honest
from inference_problems import BOX, PAIRS, TAILS, normal
from scipy import integrate, stats

import hepnest
from hepnest import HepnestError, inference

sample = functools.partial(hepnest.sample, vectorized=True, seed=0, threads=1)


@functools.cache
def runs(name):
    return [PAIRS[name].run(k, k, atol=0.005) for k in (0, 1)]


@functools.cache
def parts(name):
    return [inference.marginalise(run, ["x", "y"]) for run in runs(name)]


def assert_close(part, exact_log_l, points, tolerance=0.1):
    """Over the posterior, to within the error that the fit claims."""
    miss = np.sqrt(np.mean((part(points) - exact_log_l) ** 2))
    assert miss < min(2.5 * math.hypot(part.fit_error, part.log_z_error), tolerance)


@pytest.mark.parametrize("name", ["skewed", "shaped priors", "5σ apart"])
def test_two_marginal_likelihoods_give_the_joint_analysis(name):
    pair, points = PAIRS[name], runs(name)[0].posterior(2000)[:, :2]
    (log_z, mean_log_l, _, mean, spread), singles = pair.exact(0, 1), [pair.exact(k) for k in (0, 1)]
    assert_close(first := parts(name)[0], pair.exact_log_l(0, *points.T), points, 0.2)
    assert abs(first.kl_divergence - singles[0][1] + singles[0][0]) < 4 * first.kl_divergence_error < 0.1
    both = inference.combine(*parts(name), seed=0, threads=1)
    assert abs(both.log_z - log_z) < 4 * both.log_z_error < 0.15
    np.testing.assert_allclose((both.mean - mean) / spread, 0, atol=0.1)
    np.testing.assert_allclose(np.sqrt(np.diag(both.covariance)), spread, rtol=0.06)
    found = inference.tension(*parts(name), joint=both)
    assert abs(found.log_r - log_z + singles[0][0] + singles[1][0]) < 4 * found.log_r_error
    assert abs(found.log_s - mean_log_l + singles[0][1] + singles[1][1]) < 4 * found.log_s_error
    assert not found.caveat


def test_the_combined_evidence_has_an_honest_error():
    def part(mean, seed):
        run = sample(
            lambda p: normal(p[:, 0] + p[:, 1], mean, 0.3), [BOX["x"], stats.norm(0, 0.4)], atol=0.01, seed=seed
        )
        return inference.marginalise(run, 0, max_calls=4000)

    pulls = []
    for seed in range(8):
        both = inference.combine(part(0, 2 * seed), part(1, 2 * seed + 1), seed=seed, threads=1, atol=0.005)
        pulls.append((both.log_z - normal(1, 0, 0.5**0.5) + math.log(10)) / both.log_z_error)
    assert_honest(pulls)


def test_the_tension_of_full_runs_is_that_of_anesthetic_and_of_their_marginals(tmp_path):
    one, other = runs("5σ apart")
    joint = PAIRS["5σ apart"].joint_run(2)
    found, marginal = inference.tension(one, other, joint=joint), inference.tension(*parts("5σ apart"), seed=0)
    theirs = tension_stats(*(run.to_anesthetic().stats(20) for run in (joint, one, other))).mean()
    noise = math.hypot(*(run.record.evidence[1] for run in (joint, one, other)))
    assert (found.log_r, found.log_s) == pytest.approx((theirs["logR"], theirs["logS"]), abs=4 * noise)
    assert abs(marginal.log_r - found.log_r) < 4 * math.hypot(marginal.log_r_error, found.log_r_error)
    exact = stats.norm.isf(stats.chi2.sf(25, 2) / 2)
    assert (found.sigma, marginal.sigma) == pytest.approx((exact, exact), abs=0.25)
    assert inference.combine(*parts("5σ apart"), seed=0).plot(["$A", "B"], tmp_path / "both.png").legends


def test_posteriors_that_do_not_overlap_are_flagged():
    far = [inference.marginalise(sample(lambda p, m=m: normal(p[:, 0], m, 0.1), [BOX["x"]])) for m in (-3, 3)]
    assert "hardly overlap" in repr(inference.combine(*far, seed=0))


def test_three_parts_may_have_their_parameters_in_any_order():
    swapped = inference.marginalise(runs("skewed")[1], ["y", "x"])
    both = inference.combine(*parts("skewed"), swapped, seed=0, threads=1)
    assert abs(both.log_z - PAIRS["skewed"].exact(0, 1, 1)[0]) < 4 * math.sqrt(2) * both.log_z_error


@pytest.mark.parametrize(
    ("prior", "options", "kept"),
    [
        ([stats.norm(), stats.norm()], {}, "x0"),
        (stats.norm.ppf, {"n_dim": 2}, "x0"),
        (lambda u: stats.norm.ppf(u) @ [[0.6, 0.8], [0.8, -0.6]], {"n_dim": 2}, "x0"),
        ([stats.norm(), stats.norm()], {"derived": {"sum": lambda p: p.sum(axis=1)}}, "sum"),
        ([stats.norm(), stats.norm()], {"method": "nested"}, "x0"),
    ],
)
def test_the_prior_is_divided_out_however_it_was_given(prior, options, kept):
    run = sample(lambda p: normal(p.sum(axis=1), 1, 0.5), prior, **options)
    points, part = run.posterior(1000)[:, run.names.index(kept)], inference.marginalise(run, kept)
    assert_close(part, normal(points, 1, 0.5 if kept == "sum" else 1.25**0.5), points)


def test_a_narrow_peak_and_a_periodic_parameter():
    def log_l(p):
        return normal(p[:, 0], 125.1, 1e-4) + 3 * np.cos(p[:, 1])

    run = sample(log_l, [stats.loguniform(1, 1e4), stats.uniform(0, 2 * np.pi)], periodic=[1])
    part, points = inference.marginalise(run), run.posterior(1000)
    assert_close(part, log_l(points), points, 0.15)
    assert part([0.5, 1.0]) == -np.inf


def test_it_serves_as_a_likelihood_and_as_a_prior():
    pair, (first, _) = PAIRS["5σ apart"], parts("5σ apart")
    again = sample(first, BOX, atol=0.005)
    assert abs(again.log_z - first.log_z) < 4 * again.log_z_error
    later = sample(lambda p: pair.log_l(1, *p.T), first.as_prior({"a": stats.norm(), "b": stats.norm()}), atol=0.005)
    log_z, _, _, mean, spread = pair.exact(0, 1)
    assert later.names == ("x", "y", "a", "b")
    assert first.log_z + later.log_z == pytest.approx(log_z, abs=0.05)
    np.testing.assert_allclose((later.mean[:2] - mean) / spread, 0, atol=0.1)


def test_a_run_makes_up_for_a_mixture_that_misfits_its_prior():
    first = copy.deepcopy(parts("5σ apart")[0])
    density, rough = first.fitted_posterior, first.fitted_posterior.mixture.gaussians
    vars(density)["mixture"] = replace(density.mixture, gaussians=replace(rough, whiteners=0.8 * rough.whiteners))
    mean = first.weights @ first.points

    def second(p):
        return normal(p, mean, 0.1).sum(axis=1)

    later, joint = sample(second, first.as_prior(), atol=0.01), sample(lambda p: first(p) + second(p), BOX, atol=0.01)
    assert abs(first.log_z + later.log_z - joint.log_z) < 4 * np.hypot(later.log_z_error, joint.log_z_error)


@pytest.mark.parametrize("name", ["On/off counting, 5σ", "Heavy tails, from an uncertain error"])
def test_the_likelihood_holds_out_to_five_sigma(name, tmp_path):
    tail = TAILS[name]
    run, points = tail.run(0, atol=0.01), np.linspace(0, 60 if "off" in name else 20, 61)
    exact, part = tail.exact(points[:, None]), inference.marginalise(run, 0)
    assert exact.max() - exact[[0, -1]].min() > 12.4
    np.testing.assert_allclose(part(points), exact, atol=0.2)
    assert part.reach > 5
    assert part.error(points).max() < 0.2
    shares = np.geomspace(1e-6, 0.5, 10)
    grid = np.linspace(*tail.prior[0].support(), 24_001)
    below = integrate.cumulative_trapezoid(np.exp(tail.exact(grid[:, None])), grid, initial=0)
    np.testing.assert_allclose(
        np.interp(part.as_prior()(shares[:, None])[:, 0], grid, below / below[-1]), shares, rtol=0.15
    )
    run.save(tmp_path / "run.h5")
    unaided = inference.marginalise(hepnest.load(tmp_path / "run.h5"), 0)
    assert 2.5 < unaided.reach < part.reach
    for each in (part, unaided):
        assert np.mean(np.abs(each(points) - exact) < 3 * each.error(points) + 0.01) > 0.9


def test_a_count_with_no_background_holds_as_the_signal_vanishes():
    part = inference.marginalise(sample(lambda p: stats.poisson.logpmf(2, p[:, 0]), [stats.uniform(0, 30)], atol=0.01))
    signals = np.geomspace(2e-3, 18, 20)
    np.testing.assert_allclose(part(signals), stats.poisson.logpmf(2, signals), atol=0.1)


def test_a_likelihood_that_has_changed_since_its_run_is_not_called():
    means = [1.0]
    run = sample(lambda p: normal(p.sum(axis=1), means[0], 0.6), [BOX["x"], stats.norm(0, 0.8)], atol=0.01)
    means[0] = 2.0
    np.testing.assert_allclose(inference.marginalise(run, 0)([0, 1, 3]), normal(np.array([0, 1, 3]), 1), atol=0.1)


def test_a_function_may_put_the_parameters_in_order_itself():
    first = parts("skewed")[0]
    run = sample(lambda p: first(p[:, ::-1]), {"y": BOX["y"], "x": stats.uniform(-5, 10)}, atol=0.02, n_live=200)
    assert abs(run.log_z - first.log_z) < 4 * run.log_z_error


def test_a_saved_one_is_the_same(tmp_path):
    part = parts("shaped priors")[0]
    part.save(tmp_path / "part.h5")
    loaded = hepnest.load(tmp_path / "part.h5")
    np.testing.assert_array_equal(loaded(part.points), part(part.points))
    assert loaded({"y": 2.0, "x": 1.0}) == part([1.0, 2.0])
    assert repr(loaded) == repr(part)


@pytest.mark.parametrize(
    ("version", "then"),
    [(1, [-9.0229728585, -0.8810912097, -7.0669540412]), (2, [-8.8876023958, -0.8878705531, -7.0153785079])],
)
def test_each_format_opens(version, then):
    """It is of a unit normal in x, with mean 1, on a flat prior from −5 to 5."""
    part = hepnest.load(Path(__file__).parent / "saved" / f"marginal_likelihood_v{version}.h5")
    assert part.names == ("x",)
    np.testing.assert_allclose(part([-3.0, 1.0, 4.5]), then, rtol=1e-9)
    assert abs(part(-3.0) - normal(-3.0, 1)) < 4 * part.error(-3.0) + 0.05
    assert inference.tension(part, part, seed=0, atol=0.02, n_live=200).sigma < 1
    np.testing.assert_allclose(part([0.0, 1.0, 2.0]), normal(np.arange(3.0), 1), atol=0.2)
    assert part.as_prior()(np.array([0.5])) == pytest.approx([1], abs=0.15)


def test_mistakes_are_named():
    def flat(p):
        return normal(p[:, 0])

    narrow = inference.marginalise(sample(flat, {"x": stats.uniform(-4, 8), "y": stats.uniform(-5, 10)}, atol=0.01))
    odd = sample(flat, {"x": BOX["x"], "n": stats.poisson(3)}, derived={"twice": lambda p: 2 * p[:, 0]}, atol=0.01)
    for mistake, message in (
        (lambda: inference.combine(narrow, parts("skewed")[0]), "different priors for x"),
        (lambda: inference.combine(narrow, inference.marginalise(odd, "x")), "Part 1 has the parameters"),
        (lambda: inference.marginalise(odd, "n"), "n is discrete"),
        (lambda: inference.marginalise(odd, ["x", "twice"]), "fixed by the others"),
        (lambda: inference.marginalise(odd, "z"), "no parameter 'z'"),
        (lambda: inference.tension(odd, odd), "joint="),
        (lambda: sample(narrow, {"y": BOX["y"], "x": BOX["x"]}), "Use that order"),
        (lambda: sample(narrow, {"x": BOX["x"], "y": stats.norm()}), "known only for y from -5 to 5"),
        (
            lambda: sample(lambda p: narrow(p[:2]), {"y": BOX["y"], **BOX, "z": BOX["x"]}, vectorized=False),
            "that order",
        ),
        (lambda: sample(lambda p: narrow(p * [1, 2]) + flat(p), BOX), "known only for y from -5 to 5"),
        (lambda: narrow([1, 2, 3]), "has the parameters x, y"),
    ):
        with pytest.raises(HepnestError, match=message):
            mistake()


def test_the_modes_of_a_discrete_nuisance_parameter():
    def log_likelihood(p):
        return -0.5 * ((p[:, 0] + 1.5 * p[:, 1] - 1) / 0.3) ** 2

    prior, a = {"a": stats.uniform(-10, 20), "k": stats.randint(0, 4)}, np.linspace(-4.5, 2, 300)
    part = inference.marginalise(hepnest.sample(log_likelihood, prior, vectorized=True, seed=1, threads=1), "a")
    exact = np.log(np.mean([np.exp(log_likelihood(np.c_[a, np.full(len(a), k)])) for k in range(4)], axis=0))
    assert np.all(np.abs(part(a[:, None]) - exact) < 0.1 + 3 * part.error(a[:, None]))
