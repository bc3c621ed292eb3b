import hist
import numpy as np
import pandas as pd
import pytest
from helpers import assert_honest
from inference_problems import Scan
from scipy import stats

import hepnest
from hepnest import HepnestError, inference

QUICK = {"atol": 0.01, "threads": 1}
RNG = np.random.default_rng(0)
POINTS, SLOPES = RNG.uniform(-8, 8, (30, 2)), RNG.standard_normal((2, 6))
COVARIANCE = 0.25 * 0.7 ** np.abs(np.subtract.outer(np.arange(6), np.arange(6)))
DATA = RNG.multivariate_normal(5 + np.array([0.5, -1]) @ SLOPES, COVARIANCE)


def linear(split=False):
    rows = 5 + POINTS @ SLOPES
    return inference.Surrogate(POINTS, {"pt": rows[:, :4], "y": rows[:, 4:]} if split else rows, names=["a", "b"])


def histogram(values, edges):
    made = hist.Hist.new.Variable(edges).Weight()
    made[...] = np.column_stack([values, np.full(len(values), 0.01)])
    return made


def test_a_cubic_is_reproduced_in_any_units():
    def cubic(points):
        x, y = (points[:, 0] - 1e4) / 10, points[:, 1] * 1e6
        return np.column_stack([x**3 - x * y**2, 2 + x * y, 0 * x])

    points = [1e4, 0] + POINTS * [10, 1e-6]
    surrogate = inference.Surrogate(points[:20], cubic(points[:20]))
    np.testing.assert_allclose(surrogate(points), cubic(points), atol=1e-8)
    assert surrogate.accuracy < 1e-10


def test_left_out_errors_are_those_of_refitting_without_each_point():
    points, rows, errors = Scan(2, 5).made(16, np.random.default_rng(1))
    misses = [
        inference.Surrogate(np.delete(points, k, 0), np.delete(rows, k, 0))(points[k]) - rows[k] for k in range(16)
    ]
    surrogate = inference.Surrogate(points, rows, errors)
    np.testing.assert_allclose(surrogate.left_out_errors, np.sqrt(np.mean(np.square(misses), axis=0)))
    assert "left-out points are missed by" in repr(surrogate)


def test_the_noise_ratio_tells_a_degree_that_is_too_low():
    made = Scan(2, 40, curvature=0.6).made(60, np.random.default_rng(1))
    assert inference.Surrogate(*made).noise_ratio == pytest.approx(1, abs=0.1)
    assert inference.Surrogate(*made, degree=1).noise_ratio > 3


def test_a_linear_model_gives_generalised_least_squares():
    fit = inference.tune(linear(), DATA, COVARIANCE, seed=0, threads=1)
    precision = np.linalg.inv(COVARIANCE)
    covariance = np.linalg.inv(SLOPES @ precision @ SLOPES.T)
    best = covariance @ SLOPES @ precision @ (DATA - 5)
    misses, widths = DATA - 5 - best @ SLOPES, np.sqrt(np.diag(covariance))
    log_z = stats.multivariate_normal.logpdf(misses, cov=COVARIANCE) + np.log(
        2 * np.pi * np.linalg.det(covariance) ** 0.5 / np.ptp(POINTS, axis=0).prod()
    )
    assert abs(fit.log_z - log_z) < 4 * fit.log_z_error < 0.01
    np.testing.assert_allclose(fit.global_mode, best, atol=1e-3)
    np.testing.assert_allclose(fit.covariance, covariance, atol=0.03 * widths.prod())
    np.testing.assert_allclose(
        fit.smallest_intervals("b"), [best[1] + widths[1] * np.array([-1, 1])], atol=0.06 * widths[1]
    )
    assert (fit.chi2, fit.n_dof) == (pytest.approx(misses @ precision @ misses, abs=1e-4), 4)
    assert fit.p_value == pytest.approx(stats.chi2.sf(fit.chi2, 4))
    predicted, errors = fit.predict(), np.sqrt(np.diag(SLOPES.T @ covariance @ SLOPES))
    np.testing.assert_allclose((predicted.mean - 5 - best @ SLOPES) / errors, 0, atol=0.06)
    np.testing.assert_allclose([predicted.error, (predicted.high - predicted.low) / 2], [errors] * 2, rtol=0.06)
    unmeasured = inference.Surrogate({"b": POINTS[:, 1]}, {"other": 3 * POINTS[:, 1:]})
    assert fit.predict(unmeasured).error["other"] == pytest.approx([3 * widths[1]], rel=0.05)
    assert not fit.caveat


def test_a_prior_moves_the_mode_that_is_printed():
    surrogate = inference.Surrogate({"a": POINTS[:, 0]}, POINTS[:, :1])
    fit = inference.tune(surrogate, [2.0], errors=[1.0], prior={"a": stats.norm()}, seed=0, **QUICK)
    assert abs(fit.log_z - stats.norm.logpdf(2, scale=2**0.5)) < 4 * fit.log_z_error
    assert "a = 1.00," in repr(fit) or "a = 0.99," in repr(fit) or "a = 1.01," in repr(fit)


def test_a_quadratic_effective_theory_has_two_modes():
    c = np.linspace(-4, 2, 9)
    fit = inference.tune(inference.Surrogate({"c": c}, (1 + c) ** 2, degree=2), [1.0], errors=[0.1], seed=0, **QUICK)
    np.testing.assert_allclose(fit.smallest_intervals("c"), [(-2.05, -1.95), (-0.05, 0.05)], atol=0.01)
    assert [mode.weight for mode in fit.modes] == pytest.approx([0.5, 0.5], abs=0.03)


@pytest.mark.parametrize(("n_bins", "noise", "degree"), [(40, 0.1, 3), (400, 0.05, 3), (40, 0.003, 1)])
def test_intervals_allow_for_a_noisy_or_poor_surrogate(n_bins, noise, degree):
    scan, pulls = Scan(2, n_bins, curvature=0.5), []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        surrogate = inference.Surrogate(*scan.made(40, rng, noise), degree=degree)
        truth = rng.uniform(*surrogate.box.T)
        fit = inference.tune(surrogate, scan.measured(truth, rng), scan.covariance, seed=seed, n_live=200, **QUICK)
        pulls.extend((fit.mean - truth) / np.sqrt(np.diag(fit.covariance)))
    assert_honest(pulls)


def test_noise_that_all_points_share_does_not_average_down():
    reweighted = inference.Surrogate({"a": POINTS[:, 0]}, POINTS[:, :1], np.full((30, 1), 0.4))
    fit = inference.tune(reweighted, [0.0], errors=[0.3], seed=0, threads=1)
    assert fit.covariance[0, 0] == pytest.approx(0.3**2 + 0.4**2, rel=0.03)


def test_histograms_may_come_in_any_form(tmp_path):
    edges = {"pt": [0, 1, 2, 4, 8], "$y": [0, 1, 2]}

    def named(row):
        return {"pt": histogram(row[:4], edges["pt"]), "$y": histogram(row[4:], edges["$y"])}

    points = [{"a": a, "b": b} for a, b in POINTS]
    surrogate = inference.Surrogate(points, [named(row) for row in 5 + POINTS @ SLOPES])
    np.testing.assert_allclose(surrogate({"b": 2, "a": 1})["$y"], (5 + np.array([1, 2]) @ SLOPES)[4:])
    backwards = dict(reversed(named(DATA).items()))
    fits = [
        inference.tune(surrogate, *arguments, seed=0, **QUICK)
        for arguments in (
            [backwards],
            [DATA, 0.01 * np.eye(6)],
            [backwards, {"$y": np.eye(2) / 100, "pt": np.eye(4) / 100}],
        )
    ]
    assert [fit.chi2 for fit in fits] == pytest.approx([fits[0].chi2] * 3)
    assert len(fits[0].plot(output=tmp_path / "fit.png").axes) == 4
    fits[0].save(tmp_path / "fit.h5")
    assert hepnest.load(tmp_path / "fit.h5").log_z == fits[0].log_z
    with pytest.raises(HepnestError, match="edge 3 of 'pt' at 5, but the surrogate has it at 4"):
        inference.tune(surrogate, named(DATA) | {"pt": histogram(DATA[:4], [0, 1, 2, 5, 8])})


@pytest.mark.parametrize(
    ("data", "prior", "caveat"),
    [
        (DATA + np.array([3, -3] * 3), None, "no parameters describe the data"),
        (5 + np.array([7.9, 0]) @ SLOPES, None, "posterior of a is cut off"),
        (5 + np.array([0, 12]) @ SLOPES, {"b": stats.norm(0, 20)}, "posterior of b is beyond the surrogate's points"),
    ],
)
def test_a_fit_that_cannot_be_trusted_says_so(data, prior, caveat):
    assert caveat in repr(inference.tune(linear(), data, COVARIANCE, prior=prior, seed=0, **QUICK))


def test_a_surrogate_that_is_too_crude_is_blamed():
    scan, rng = Scan(2, 40, curvature=2), np.random.default_rng(0)
    surrogate = inference.Surrogate(*scan.made(40, rng), degree=1)
    fit = inference.tune(surrogate, scan.measured(np.zeros(2), rng), scan.covariance, seed=0, **QUICK)
    assert "less precise than the data" in fit.caveat


NORMALISED = np.block([[np.eye(4) - 0.25, np.zeros((4, 2))], [np.zeros((2, 4)), np.eye(2)]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"covariance": NORMALISED}, "singular.*bin 3 of 'pt' is fixed by bin 0 of 'pt', bin 1 of 'pt', bin 2 of 'pt'"),
        ({"errors": [1, 1, 1, 1, 0, 1]}, "singular.*bin 0 of 'y'"),
        ({"covariance": np.triu(COVARIANCE)}, "not symmetric"),
        ({"covariance": np.eye(5)}, r"6 bins, but the covariance has the shape \(5, 5\)"),
        ({"covariance": {"pt": np.eye(4), "y": np.eye(3)}}, "'y' has 2 bins"),
        ({}, "needs its covariance"),
        ({"data": {"pt": DATA[:3], "y": DATA[4:]}}, "3 bins of 'pt', but the surrogate has 4"),
        ({"data": {"pt": DATA[:4]}}, r"has the histograms \['pt'\]"),
        ({"data": {"y": DATA[4:], "pt": DATA[:4]}, "covariance": COVARIANCE}, "ambiguous"),
        ({"data": [1, 2, np.nan, 4, 5, 6]}, "nan in bin 2 of 'pt'"),
        ({"covariance": COVARIANCE, "prior": {"c": stats.norm()}}, "no parameter 'c'"),
        ({"data": np.ma.masked_equal(DATA, DATA[1]), "errors": DATA}, "measurement is nan in bin 1"),
        ({"errors": np.ones(len(DATA)), "prior": {0: (0, 1)}}, "must be a scipy.stats distribution"),
    ],
)
def test_faulty_measurements_are_named(arguments, message):
    with pytest.raises(HepnestError, match=message):
        inference.tune(linear(split=True), **({"data": DATA} | arguments))


@pytest.mark.parametrize(
    ("points", "rows", "message"),
    [
        (POINTS[:11], np.ones((11, 3)), "Too few parameter points: 11.*10 coefficients"),
        (POINTS[:, [0, 0]], np.ones((30, 3)), "fix only 4 of the 10 coefficients"),
        (np.sign(POINTS), np.ones((30, 3)), "only 2 different values of x0"),
        (POINTS, np.ones((29, 3)), "30 parameter points"),
        (POINTS, [[1, 2, 3]] * 29 + [[1, 2]], "Point 29 of the histograms has 2 bins"),
        ([{"a": 1}, {"b": 1}], np.ones((2, 3)), r"Point 1 has \['b'\]"),
    ],
)
def test_faulty_scans_are_named(points, rows, message):
    with pytest.raises(HepnestError, match=message):
        inference.Surrogate(points, rows)


@pytest.mark.parametrize(
    ("prior", "posterior", "z"),
    [
        (stats.uniform(0, 50), stats.gamma(6), 1 / 50),
        (stats.powerlaw(0.5, scale=50), stats.gamma(5.5), 52.34277778 / 120 / 200**0.5),
        (stats.expon(scale=2), stats.gamma(6, scale=2 / 3), 0.5 / 1.5**6),
    ],
)
def test_five_events_give_a_gamma_distribution(prior, posterior, z):
    run = inference.counting_experiment(5, prior, atol=1e-3, seed=0, threads=1)
    assert abs(run.log_z - np.log(z)) < 4 * run.log_z_error
    assert run.central_interval("signal", 0.9) == pytest.approx(posterior.interval(0.9), rel=0.02)


def test_no_events_give_the_same_limit_whatever_the_background():
    run = inference.counting_experiment(0, background=stats.gamma(3), efficiency=0.5, atol=1e-3, seed=0, threads=1)
    assert run.names == ("signal", "background")
    assert run.central_interval("signal", 0.9)[1] == pytest.approx(2 * np.log(20), rel=0.02)


def test_a_scan_may_be_data_frames_or_have_one_name():
    rows = pd.DataFrame(POINTS[:, :1] * [1, 2, 3])
    assert inference.Surrogate(pd.DataFrame({"m": POINTS[:, 0]}), rows)({"m": 0.5}) == pytest.approx([0.5, 1, 1.5])
    assert inference.Surrogate(POINTS[:, 0], rows, names="mass")([0.5, 0.25])[:, 1] == pytest.approx([1, 0.5])


def test_an_efficiency_may_be_any_distribution():
    run = inference.counting_experiment(3, efficiency=stats.Normal(mu=0.5, sigma=1e-3), atol=0.05, seed=0, threads=1)
    assert run.mean[0] == pytest.approx(8, rel=0.03)
