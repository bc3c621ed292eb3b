from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from inference_problems import LinearExperiment, normal
from scipy import special, stats

from hepnest import HepnestError, inference

LINEAR, DESIGNS = LinearExperiment(), [10, 30, 100]
COUNT = inference.Model.poisson([stats.uniform(0, 2)], lambda p, size: size * (1 + p))
NOTHING = inference.Model.poisson(None, lambda p, size: size)


def forecast(*arguments, **options):
    return inference.forecast(*arguments, **{"n_data_sets": 400, "seed": 0, "threads": 1} | options)


@pytest.mark.parametrize(("is_exclusion", "factor"), [(False, 150), (True, 2)])
def test_a_linear_gaussian_model_has_a_closed_form(is_exclusion, factor):
    found = forecast(*(LINEAR.signal, LINEAR.background)[:: -1 if is_exclusion else 1], DESIGNS, bayes_factor=factor)
    exact = [LINEAR.chance(design, factor, is_exclusion) for design in DESIGNS]
    assert np.all(np.abs(found.chances - exact) < 4 * found.errors)
    assert found.errors.max() < 0.04
    assert not found.caveat


def test_each_bayes_factor_of_a_bump_at_an_unknown_mass_is_right():
    x, seen = np.linspace(0, 1, 30), []

    def expected(p, size):
        return size * (1 + p[:, :1] * np.exp(-0.5 * ((x - p[:, 1:]) / 0.03) ** 2))

    def log_l(p, counts, size):
        return stats.poisson.logpmf(counts, expected(p, size)).sum(axis=1)

    def simulate(p, size, rng):
        seen.extend(rng.poisson(expected(p, size)))
        return np.array(seen)

    flat = inference.Model.poisson(None, lambda p, size: np.full(30, size))
    found = forecast(inference.Model(2, simulate, log_l), flat, 30, bayes_factor=20, n_data_sets=60)
    grid = np.stack(np.meshgrid(*[(np.arange(200) + 0.5) / 200] * 2)).reshape(2, -1).T
    ratios = np.log(expected(grid, 1)) @ np.transpose(seen) - (expected(grid, 30) - 30).sum(axis=1, keepdims=True)
    exact = special.logsumexp(ratios, axis=0) - np.log(len(grid))
    assert np.mean(np.abs(found.log_bayes_factors[0] - exact) < 3 * found.log_bayes_factor_errors[0]) > 0.9
    assert found.chances[0] == pytest.approx(np.mean(exact > np.log(20)), abs=0.02)


def test_the_design_for_a_chance_and_the_plot(tmp_path):
    found = forecast(COUNT, NOTHING, [100, 3, 30, 10], bayes_factor=20)
    counts, signals = np.arange(200), (np.arange(500) + 0.5) / 250
    with_signal = stats.poisson.pmf(counts[:, None], (mean := found.design_for(0.6)) * (1 + signals)).mean(axis=1)
    assert with_signal[with_signal >= 20 * stats.poisson.pmf(counts, mean)].sum() == pytest.approx(0.6, abs=0.1)
    assert found.plot("$L", tmp_path / "forecast.png").axes[0].get_legend()
    with pytest.raises(HepnestError, match="does not rise through 99"):
        found.design_for(0.99)


def test_a_design_may_be_the_size_of_a_sample():
    def model(prior):
        return inference.Model(
            prior,
            lambda p, n, rng: rng.normal(p.sum(axis=1, keepdims=True), size=(len(p), n)),
            lambda p, data, n: normal(data, p.sum(axis=1, keepdims=True)).sum(axis=1),
        )

    found, n = forecast(model([stats.norm()]), model(None), [2, 20], bayes_factor=10), np.array([2, 20])
    assert np.all(np.abs(found.chances - 2 * stats.norm.sf(np.sqrt(np.log(100 * (1 + n)) / n))) < 4 * found.errors)


def test_threads_and_executors_change_nothing():
    expected = forecast(COUNT, NOTHING, DESIGNS).log_bayes_factors
    with ThreadPoolExecutor(2) as pool:
        for options in ({"threads": 2}, {"executor": pool}):
            np.testing.assert_array_equal(forecast(COUNT, NOTHING, DESIGNS, **options).log_bayes_factors, expected)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (inference.Model.poisson(1, lambda p, size: p - 1), "not negative"),
        (inference.Model.poisson(1, lambda p, size: p * [1, 2]), "has 1 bins, and the other has 2"),
        (inference.Model(1, lambda p, size, rng: p, lambda p, data, size: 0.0), "one number a row"),
        (inference.Model(1, lambda p, size, rng: p, lambda p, data, size: p[:, 0] * np.nan), "log-likelihood is nan"),
        (inference.Model.poisson(1, lambda p, size: size * (1 + p[0])), r"not p\[0\]"),
        (inference.Model.poisson(1, lambda p, size: p[:, 1]), "expected counts raised IndexError"),
        (None, "two Models"),
    ],
)
def test_faulty_models_are_named(model, message):
    with pytest.raises(HepnestError, match=message):
        forecast(model, NOTHING, DESIGNS)
