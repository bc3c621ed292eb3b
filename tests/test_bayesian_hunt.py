import json

import numpy as np
import pytest
from bayesian_problems import EDGES, known_background, peak, spectrum, unknown_background
from click.testing import CliRunner
from scipy import integrate, stats

from hepnest import HepnestError, bayesian_bump_hunt
from hepnest.cli.main import main
from hepnest.significance.bayesian.backgrounds import SmoothBackgrounds
from hepnest.significance.fitting import deviance
from hepnest.significance.spectrum import as_spectrum

ONE_BIN = {"edges": [-100, 100], "masses": 0, "width": 1, "seed": 1}


def assert_close(hunt, log_b):
    assert abs(hunt.log_bayes_factor - log_b) < 4 * hunt.log_bayes_factor_error < 0.12


@pytest.mark.parametrize(("n", "b"), [(60, 10), (0, 3), (100_900, 100_000)])
def test_one_bin_has_a_closed_form(n, b):
    most = 20 * np.sqrt(b)
    exact = (stats.poisson.cdf(n, b) - stats.poisson.cdf(n, b + most)) / most / stats.poisson.pmf(n, b)
    assert_close(bayesian_bump_hunt(n, b, signal_yield=stats.uniform(0, most), seed=1), np.log(exact))


def test_an_error_on_the_background_is_a_gamma_distribution():
    def likelihood(mean):
        density = stats.gamma(mean**2 / 9, scale=9 / mean).pdf
        return integrate.quad(lambda true: stats.poisson.pmf(25, true) * density(true), 0, 100)[0]

    hunt = bayesian_bump_hunt(25, 10, background_error=3, signal_yield=12, **ONE_BIN)
    assert hunt.bayes_factor == pytest.approx(likelihood(22) / likelihood(10))


@pytest.mark.parametrize("make", [known_background, lambda: unknown_background(100), lambda: unknown_background(1e7)])
def test_agrees_with_quadrature(make):
    problem = make()
    hunt = bayesian_bump_hunt(problem.observed, seed=1, **problem.options)
    assert_close(hunt, problem.log_b)
    assert hunt.posterior(50_000)[:, 0].mean() == pytest.approx(problem.mean_mass, abs=10)
    assert [odds.with_signal for odds in hunt.models.values()] == pytest.approx(problem.shares, abs=0.02)
    assert not hunt.caveat


@pytest.mark.parametrize("n_background", [1e4, 100])
def test_a_tall_peak_is_measured_and_shown(tmp_path, n_background):
    """The background alone can bend to such a peak, and then leaves room for a false one."""
    observed = np.random.default_rng(1).poisson(spectrum(n_background, 0)[1] + 1e5 * peak(1700, 90))
    hunt = bayesian_bump_hunt(observed, edges=EDGES, families="dijet3", seed=1)
    for found, true in ((hunt.mass, 1700), (hunt.width, 90), (hunt.signal_yield, 1e5)):
        assert abs(found.median - true) < 2 * (found.high - found.low) < 0.03 * true
    assert "very strong evidence for a signal" in repr(hunt)
    assert json.loads(json.dumps(hunt.as_dict(), allow_nan=False))["bayes_factor"] is None
    hunt.plot(tmp_path / "hunt.png")
    assert (tmp_path / "hunt.png").stat().st_size > 10_000


def test_a_bad_background_is_flagged_and_threads_change_nothing():
    observed, background, _ = spectrum(1e5, 0)
    one, two = (bayesian_bump_hunt(observed, 0.9 * background, width=1, seed=1, threads=n) for n in (1, 2))
    assert "does not fit" in one.caveat
    assert one.as_dict() == two.as_dict()


def test_two_candidates_are_listed_apart():
    observed = np.full(20, 100) + 45 * np.isin(np.arange(20), [4, 15])
    hunt = bayesian_bump_hunt(observed, 100, edges=EDGES, width=30, seed=1)
    assert np.mean(hunt.smallest_intervals("mass"), axis=1) == pytest.approx([1450, 2550], abs=10)
    assert "%) or " in repr(hunt)


def test_the_command_uses_a_files_background_only_if_asked(tmp_path):
    observed, background, _ = spectrum(2000, 3)
    table, path = np.column_stack([EDGES[:-1], EDGES[1:], observed, background, background / 10]), tmp_path / "a.csv"
    np.savetxt(path, table, delimiter=",", header="low,high,data,fit,fit error")
    common = ["bayes", str(path), "--width", "80", "--masses", "1500,2500", "--seed", "1", "--json"]
    fitted, known = (
        json.loads(CliRunner().invoke(main, [*common, *more]).stdout)
        for more in (["--family", "dijet3"], ["--background", "fit"])
    )
    assert list(fitted["models"]) == ["dijet3"]
    options = {"width": 80, "masses": (1500, 2500), "seed": 1}
    for hunt in (
        bayesian_bump_hunt(observed, background, edges=EDGES, background_error=background / 10, **options),
        bayesian_bump_hunt(path, True, **options),
        bayesian_bump_hunt(path, "fit", **options),
    ):
        assert hunt.log_bayes_factor == known["log_bayes_factor"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"families": "dijets"}, "Did you mean 'dijet'"),
        ({"families": "dijet", "background": 100}, "not both"),
        ({"families": "dijet", "sqrt_s": 2000}, "sqrt_s"),
        ({"background": True}, "no background of its own"),
        ({"masses": (1, 3)}, "beyond the bins"),
        ({"width": (0, 100)}, "positive"),
        ({"width": 50, "relative_width": 0.1}, "not both"),
        ({"signal_yield": stats.norm(5, 1)}, "above 0"),
        ({"edges": None}, "edges"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(HepnestError, match=message):
        bayesian_bump_hunt(spectrum(2000, 0)[0], **{"edges": EDGES} | options)


@pytest.mark.parametrize(("n_bins", "low", "size"), [(20, 100, 1e12), (200, 100, 0.3), (200, 100, 1e8), (200, 0, 1e3)])
def test_the_compiled_deviances_are_those_of_the_whole_integrals(n_bins, low, size):
    edges, rng = np.linspace(low, 200, n_bins + 1), np.random.default_rng(1)
    counts = rng.poisson(size * np.exp(-edges[1:] / 60) * edges[1:] ** -0.5 * 50).astype(float)
    smooth = SmoothBackgrounds.of(as_spectrum(counts, False, edges), ["exponential4", "dijet5"], 13_000, 10)
    offsets, signals = rng.normal(size=(11, 5)), rng.random((11, n_bins))
    found = smooth._curves.deviances(smooth._parameters(offsets, signals), signals, counts)
    assert found[1] == pytest.approx(deviance(counts, smooth.means(offsets, signals) + signals, n_bins)[1], abs=2e-3)


def test_a_signal_that_is_the_whole_spectrum_is_doubted():
    hunt = bayesian_bump_hunt(
        [5, 4, 3, 9, 2, 1],
        edges=np.arange(7),
        families="exponential2",
        width=2,
        masses=2.3,
        atol=0.3,
        seed=1,
        threads=1,
    )
    assert hunt.log_bayes_factor > 1 and "may stand in for it" in hunt.caveat
