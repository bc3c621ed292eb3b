"""The batched fitter, against closed forms and SciPy's minimisers."""

from decimal import Decimal

import numpy as np
import pytest
from scipy import optimize

from hepnest.errors import HepnestError
from hepnest.significance.fitting import deviance, fit


class Spectrum:
    """A peak, whose yield is column 0, on the exponential of a polynomial."""

    def __init__(self, n_bins=40, n_terms=3, centre=0.2, lowest=0.0):
        x = np.linspace(-1, 1, n_bins)
        self.n_counts, self.basis = n_bins, x ** np.arange(n_terms)[:, None]
        self.peak = np.exp(-(((x - centre) / 0.1) ** 2) / 2)
        self.peak /= self.peak.sum()
        self.bounds = np.array([[lowest, np.inf]] + [[-np.inf, np.inf]] * n_terms)

    def means(self, parameters):
        return self.slopes(parameters)[0]

    def slopes(self, parameters):
        smooth = np.exp((parameters[:, 1:, None] * self.basis).sum(1))
        peak = np.broadcast_to(self.peak, smooth.shape)
        return smooth + parameters[:, :1] * peak, np.concatenate([peak[:, None], smooth[:, None] * self.basis], 1)


class Linear:
    def __init__(self, offset, templates, bounds, n_counts=None):
        self.offset, self.templates, self.bounds = (np.array(a, float) for a in (offset, templates, bounds))
        self.n_counts = len(offset) if n_counts is None else n_counts

    def means(self, parameters):
        return self.offset + parameters @ self.templates

    def slopes(self, parameters):
        return self.means(parameters), np.tile(self.templates, (len(parameters), 1, 1))


def polished(model, data, start):
    def objective(parameters):
        with np.errstate(all="ignore"):
            return min(deviance(data, model.means(parameters[None])[0], model.n_counts), 1e30)

    return optimize.minimize(objective, start, method="Nelder-Mead", bounds=model.bounds, tol=1e-9).fun


@pytest.mark.parametrize(("count", "mean"), [(1e7, 1e7 + 3), (1e12, 1e12 - 1e6), (100, 109), (3, 1e-200), (2.5, 40)])
def test_deviance_keeps_its_digits(count, mean):
    n, m = Decimal(count), Decimal(mean)
    assert deviance(np.array([count]), np.array([mean]), 1) == pytest.approx(
        float(2 * (m - n + n * (n / m).ln())), 1e-12
    )


def test_deviance_of_empty_impossible_and_normal_columns():
    means = np.array([[0, 1, -1], [2, 1, 1], [0, 0, 1], [-1, 1, 1]])
    assert deviance(np.array([0, 1, 1]), means, 2).tolist() == [4, 4, np.inf, np.inf]


@pytest.mark.parametrize("truth", [(0, 15, -3, 0.5), (30, 2, -2, 0), (2, -1, -3, 0), (3, -12, -14, 0)])
def test_nothing_is_left_for_scipy_to_gain(truth):
    model, truth = Spectrum(), np.array(truth, float)
    data = np.random.default_rng(1).poisson(model.means(truth[None]), (200, 40))
    best = fit(model, data, truth * [0, 1, 1, 1])
    assert np.allclose(best.means, model.means(best.parameters), rtol=1e-12)
    assert np.array_equal(best.deviance, deviance(data, best.means, 40))
    for row in range(4):
        assert best.deviance[row] - polished(model, data[row], best.parameters[row]) < 1e-4


def test_a_row_does_not_depend_on_the_others():
    model, truth = Spectrum(), np.array([1.0, 0, -2, 0])
    data = np.random.default_rng(2).poisson(model.means(truth[None]), (2000, 40))
    together = fit(model, data, truth)
    for row in (0, 777, 1999):
        assert np.array_equal(fit(model, data[row : row + 1], truth).parameters[0], together.parameters[row])


@pytest.mark.parametrize("start", [(0, -60, 0, 0), (1e6, 40, 10, -5), (-500, 0, 0, 0)])
def test_bad_starts(start):
    model, truth = Spectrum(lowest=-np.inf), np.array([30.0, 4, -2, 0])
    assert fit(model, model.means(truth[None]), np.array(start)).parameters[0] == pytest.approx(truth, abs=1e-3)


def test_bounds_and_fixed_columns_match_bounded_least_squares():
    rng = np.random.default_rng(3)
    model = Linear(np.zeros(9), rng.normal(size=(6, 9)) + 1, [[-0.3, 0.3]] * 6, n_counts=0)
    data = rng.normal(size=(100, 9))
    best = fit(model, data, np.array([2.0, 0, 0, 0, 0, 0]), fixed=[0])
    exact = [
        optimize.lsq_linear(model.templates[1:].T, row - 2 * model.templates[0], (-0.3, 0.3), "bvls") for row in data
    ]
    assert (best.parameters[:, 0] == 2).all()
    assert best.deviance == pytest.approx([2 * solution.cost for solution in exact], abs=1e-7)


@pytest.mark.parametrize("tiny", [0, 1e-30, 1e-9])
def test_an_empty_bin_without_background_does_not_hold_the_signal_at_zero(tiny):
    best = fit(Linear([1, tiny], [[1, 1]], [[0, np.inf]]), np.array([[5, 0]]), np.zeros(1))
    assert best.parameters[0, 0] == pytest.approx(1.5, abs=1e-3)


def test_singular_matrices_and_optima_at_infinity():
    twins = Linear([1, 1], [[1, 2], [1, 2], [0, 0]], [[-np.inf, np.inf]] * 3)
    assert fit(twins, np.array([[3, 5]]), np.zeros(3)).deviance < 1e-8
    assert (fit(Spectrum(), np.vstack([np.zeros(40), np.eye(40)]), np.zeros(4), fixed=[0]).deviance < 1e-3).all()


def test_means_stop_at_zero():
    line = Linear(np.zeros(5), [np.ones(5), np.arange(5)], [[-np.inf, np.inf]] * 2)
    best = fit(line, np.array([[9, 4, 1, 0, 0]]), np.array([3.0, 0]))
    assert best.means[0] == pytest.approx(1.4 * np.arange(4, -1, -1), abs=1e-3)


def test_impossible_data_and_broken_models():
    model = Linear([0, 1], [[1, 0]], [[0, np.inf]])
    assert fit(model, np.array([[2, 1]]), np.zeros(1), fixed=[0]).deviance == np.inf
    assert fit(model, np.array([[2, 1]]), np.zeros(1)).parameters[0] == pytest.approx([2], abs=1e-4)
    for offset in (np.nan, -1):
        with pytest.raises(HepnestError, match="cannot start"):
            fit(Linear([1, offset], [[1, 0]], [[0, 1]]), np.array([[2, 1]]), np.zeros(1))


def test_a_normalisation_that_is_tied_to_the_shape_by_a_curved_valley():
    x = np.geomspace(1100, 8000, 92) / 13_000
    basis = np.array([np.log1p(-x), -np.log(x), -(np.log(x) ** 2)])

    class Dijet:
        n_counts, bounds = 92, np.array([[-np.inf, np.inf]] * 4)

        def slopes(self, parameters):
            shape = np.exp(parameters[:, 1:] @ basis)
            means = parameters[:, :1] * shape
            return means, np.concatenate([shape[:, None], means[:, None] * basis], 1)

    straight, truth = Spectrum(92), np.array([1e-3, 10, 5, 0.05])
    straight.basis, straight.bounds = np.vstack([np.ones(92), basis]), np.array([[-np.inf, np.inf]] * 5)
    data = np.random.default_rng(4).poisson(Dijet().slopes(truth[None])[0], (100, 92))
    expected = fit(straight, data, np.array([0, np.log(1e-3), *truth[1:]]), fixed=[0])
    assert fit(Dijet(), data, truth).deviance == pytest.approx(expected.deviance, abs=1e-6)
