"""What is read from a run, against closed forms."""

import math
import pickle

import anesthetic
import numpy as np
import pytest
from evidence_problems import SUITE
from helpers import gaussian, normal
from scipy import optimize, special, stats

import hepnest


def solved(name):
    return hepnest.sample(SUITE[name].log_l, SUITE[name].prior, vectorized=True, seed=1)


@pytest.fixture(scope="module")
def correlated():
    return solved("correlated")


@pytest.fixture(scope="module")
def four_modes():
    return solved("four-modes")


@pytest.fixture(scope="module")
def counting():
    """Five events on a flat prior give a gamma density, and none seen an exponential one."""
    prior = {"five": stats.uniform(0, 40), "none": stats.uniform(0, 40)}
    return hepnest.sample(lambda s: 5 * np.log(s[:, 0]) - s.sum(axis=1), prior, vectorized=True, seed=0)


def test_information_and_the_best_point(correlated):
    top = SUITE["correlated"].log_l(np.zeros(10))
    assert correlated.kl_divergence == pytest.approx(top - 5 - SUITE["correlated"].log_z, abs=0.08)
    assert correlated.occam_penalty == pytest.approx(correlated.weights @ correlated.log_l - correlated.log_z)
    assert correlated.dimensionality == pytest.approx(10, abs=0.6)
    assert correlated.max_log_l == pytest.approx(top, abs=1e-6)
    np.testing.assert_allclose(correlated.best_point, 0, atol=1e-3)
    np.testing.assert_allclose(correlated.covariance, 0.95 + 0.05 * np.eye(10), atol=0.05)


def test_the_evidence_at_other_temperatures(correlated):
    betas, top = np.array([0.2, 0.5, 0.9, 1.0, 1.2, 2.0]), SUITE["correlated"].log_l(np.zeros(10))
    values, errors = correlated.log_z_at(betas)
    assert np.all(np.abs(values - (SUITE["correlated"].log_z + (betas - 1) * top - 5 * np.log(betas))) < 4 * errors)
    assert correlated.log_z_at(1) == pytest.approx((correlated.log_z, correlated.log_z_error))
    assert correlated.log_z_at(0) == pytest.approx((0, 0), abs=1e-9)
    with pytest.raises(ValueError, match="beyond the reach"):
        correlated.log_z_at(100)


def test_the_weight_of_each_mode(four_modes):
    assert len(four_modes.modes) == 4
    for mode, weight, place in zip(
        four_modes.modes, (0.4, 0.3, 0.2, 0.1), ((5, 5), (5, -5), (-5, 5), (-5, -5)), strict=True
    ):
        assert abs(mode.weight - weight) < 4 * mode.error < 0.02
        np.testing.assert_allclose(mode.mean[:2], place, atol=0.1)


@pytest.mark.parametrize(("name", "n_modes"), [("eggbox", 18), ("shells", 2), ("funnel", 1), ("second-mode", 2)])
def test_modes_are_counted(name, n_modes):
    assert len(solved(name).modes) == n_modes


def test_intervals_and_modes_of_skewed_marginals(counting):
    exact = stats.gamma(6)
    np.testing.assert_allclose(counting.central_interval("five", 0.9), exact.interval(0.9), rtol=0.025)
    start = optimize.minimize_scalar(lambda p: exact.ppf(p + 0.9) - exact.ppf(p), bounds=(0, 0.1)).x
    np.testing.assert_allclose(counting.smallest_intervals("five", 0.9), [exact.ppf([start, start + 0.9])], atol=0.25)
    np.testing.assert_allclose(counting.smallest_intervals("none", 0.95), [(0, -np.log(0.05))], atol=0.1)
    assert counting.marginal_mode("five") == pytest.approx(5, abs=0.3)
    assert counting.marginal_mode("none") == pytest.approx(0, abs=0.05)


def test_a_smallest_interval_may_be_disjoint(four_modes):
    pieces = four_modes.smallest_intervals(0, 0.9)
    assert len(pieces) == 2
    mass = sum(
        share * np.diff(stats.norm(at).cdf(piece))[0]
        for share, at, piece in zip((0.3, 0.7), (-5, 5), pieces, strict=True)
    )
    assert mass == pytest.approx(0.9, abs=0.01)
    assert four_modes.marginal_mode(0) == pytest.approx(5, abs=0.15)


def test_a_flat_marginal_has_intervals_of_the_right_length():
    run = hepnest.sample(lambda x: normal(x[:, 0]), 2, vectorized=True, seed=0)
    assert sum(high - low for low, high in run.smallest_intervals(1, 0.5)) == pytest.approx(0.5, abs=0.03)


def test_the_global_mode_includes_the_prior():
    run = hepnest.sample(lambda x: -0.5 * ((x - 2) ** 2).sum(axis=1), [stats.norm()] * 4, vectorized=True, seed=0)
    np.testing.assert_allclose(run.global_mode, 1, atol=1e-3)
    np.testing.assert_allclose(run.best_point, 2, atol=1e-3)


def test_profile_likelihoods(correlated, tmp_path):
    curve = correlated.profile(3)
    near = np.abs(curve.points[:, 0]) < 3
    np.testing.assert_allclose(curve.delta_chi2[near], curve.points[near, 0] ** 2, atol=0.1)
    np.testing.assert_allclose(curve.intervals(stats.chi2(1).cdf(4)), [(-2, 2)], atol=0.02)
    plane = correlated.profile(0, 1)
    exact = np.einsum("ni,ij,nj->n", plane.points, np.linalg.inv([[1, 0.95], [0.95, 1]]), plane.points)
    assert np.abs(plane.delta_chi2 - exact)[exact < 12].max() < 0.25
    correlated.save(tmp_path / "run.h5")
    assert "CAUTION" in repr(hepnest.load(tmp_path / "run.h5").profile(3))


def test_reweighting_to_another_prior(counting):
    posterior = counting.reweighted({"none": stats.uniform(0, 20), "five": stats.loguniform(0.01, 40)})
    assert abs(posterior.log_z - np.log(special.gamma(5) / np.log(4000) / 20)) < 4 * posterior.log_z_error < 0.03
    assert posterior.mean[0] == pytest.approx(5, abs=0.08)
    same = counting.reweighted(
        log_ratio=lambda s: np.log(80 / s[:, 0] / np.log(4000)) - np.where(s[:, 1] > 20, np.inf, 0)
    )
    assert same.log_z == pytest.approx(posterior.log_z, abs=1e-3)
    with pytest.raises(ValueError, match="none reaches beyond"):
        counting.reweighted([stats.uniform(0, 40), stats.norm(0, 10)])
    with pytest.raises(ValueError, match="Too few points"):
        counting.reweighted([stats.uniform(30, 10), stats.uniform(0, 40)])


@pytest.mark.parametrize("veto", [-np.inf, -1e30])
def test_vetoed_volume_survives_merging_and_export(veto, tmp_path):
    runs = [
        hepnest.sample(
            lambda x: np.where(x[:, 0] < 0.1, normal(x[:, 1]), veto), 2, vectorized=True, names=["a b", "ü"], seed=seed
        )
        for seed in range(2)
    ]
    merged = hepnest.merge_runs(runs)
    assert abs(merged.log_z - np.log(0.1)) < 4 * merged.log_z_error < 3.2 * runs[0].log_z_error
    assert abs(merged.nested.log_z - np.log(0.1)) < 4 * merged.nested.by_moments
    merged.write_polychord(tmp_path / "chains")
    for samples in (merged.to_anesthetic(), anesthetic.read_chains(str(tmp_path / "chains"))):
        assert samples.logZ() == pytest.approx(merged.nested.log_z, abs=0.005)
        assert samples["ü"].mean() == pytest.approx(0.5, abs=0.01)


def test_anesthetic_agrees_on_the_dead_points(correlated):
    samples = correlated.to_anesthetic()
    assert samples.logZ() == pytest.approx(correlated.nested.log_z, abs=0.03)
    assert samples.logZ(300).std() == pytest.approx(correlated.nested.by_simulation, rel=0.25)


def test_plots_keep_names_as_text(tmp_path):
    run = hepnest.sample(gaussian, 2, vectorized=True, names=["$m_{", "_b"], n_live=200, seed=0)
    run.plot_corner(output=tmp_path / "corner.svg")
    run.plot_trace(output=tmp_path / "trace.svg")
    run.plot_run(output=tmp_path / "run.png")
    run.profile(0).plot(tmp_path / "curve.svg")
    run.profile(0, 1, bins=12).plot(tmp_path / "contours.svg")
    assert all("m_{" in path.read_text() for path in tmp_path.glob("*.svg"))
    assert len(list(tmp_path.iterdir())) == 5


def test_a_run_can_be_returned_from_another_process(counting):
    assert pickle.loads(pickle.dumps(counting)).log_z == counting.log_z


def test_profile_intervals_at_edges_gaps_and_the_end_of_reach():
    def run(log_likelihood, prior):
        return hepnest.sample(log_likelihood, [prior], vectorized=True, seed=1).profile(0)

    edge = run(lambda x: -0.5 * (x[:, 0] - 1) ** 2, stats.uniform(0, 10))
    np.testing.assert_allclose(edge.intervals(0.95), [(0, 2.96)], atol=0.01)
    np.testing.assert_allclose(edge.intervals(stats.chi2(1).cdf(25)), [(0, 6)], atol=0.01)
    gap = run(lambda x: np.where(np.abs(x[:, 0] - 1) < 0.5, -np.inf, -0.5 * x[:, 0] ** 2), stats.uniform(-10, 20))
    np.testing.assert_allclose(gap.intervals(0.99), [(-2.576, 0.6), (1.4, 2.576)], atol=0.11)
    with pytest.raises(ValueError, match="within the run's reach"):
        run(lambda x: -((x[:, 0] - 10) ** 2) / 8, stats.norm()).intervals(0.95)


def test_a_smallest_interval_of_four_sigma(correlated):
    np.testing.assert_allclose(correlated.smallest_intervals(0, stats.chi2(1).cdf(16)), [(-4, 4)], atol=0.4)


def test_a_region_that_reweighting_has_dropped_cannot_come_back(counting):
    narrower = counting.reweighted([stats.uniform(5, 35), stats.uniform(0, 40)])
    with pytest.raises(ValueError, match="five reaches beyond"):
        narrower.reweighted([stats.uniform(0, 40)] * 2)


def test_a_derived_quantity_may_be_undefined_in_places():
    derived = {"rare": lambda x: math.log(x[0] - 0.01), "half": lambda x: math.sqrt(x[0] - 0.5)}
    run = hepnest.sample(gaussian, 1, derived=derived, n_live=100, seed=0)
    assert "where half is undefined" in run.caveat
    assert run.mean[1] == pytest.approx(stats.norm(0.49, 0.1).expect(np.log, lb=0), abs=0.01)
    assert run.central_interval("half", 0.5) == pytest.approx(np.sqrt(stats.halfnorm(0, 0.1).interval(0.5)), abs=0.01)
    assert run.plot_corner().axes


def test_a_small_allowed_region_is_exported_in_few_rows():
    run = hepnest.sample(
        lambda x: np.where(x[:, 0] < 5e-4, normal(x[:, 1]), -np.inf), 2, vectorized=True, n_live=300, seed=0
    )
    samples = run.to_anesthetic()
    assert len(samples) < run.record.n_vetoed / 10
    assert samples.logZ() == pytest.approx(run.nested.log_z, abs=0.03)
