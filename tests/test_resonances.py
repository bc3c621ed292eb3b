import json
import math

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import optimize, stats
from significance_problems import DIJETS, EDGES, NEAR_THREE_SIGMA, SPECTRA, TAILS, by_plain_toys, with_bump

from hepnest import Spectrum, resonance_search
from hepnest.cli.main import main
from hepnest.errors import HepnestError
from hepnest.significance.resonances.statistic import Discovery
from hepnest.significance.search import Search

needs_data = pytest.mark.skipif(not SPECTRA.is_dir(), reason="needs the public data")
BUMPY = with_bump(DIJETS, slice(12, 15), 3)


def test_q0_is_what_a_general_minimiser_finds():
    shares = np.diff(stats.norm.cdf(EDGES, 2200, 150))

    def least(free):
        def cost(x):
            return -2 * stats.poisson.logpmf(BUMPY, (1 + x[0] / 100) * DIJETS + free * x[1] * shares).sum()

        return optimize.minimize(cost, [0, 10], method="Nelder-Mead", options={"fatol": 1e-10, "xatol": 1e-7})

    found = resonance_search(BUMPY, DIJETS, edges=EDGES, masses=2200, width=150, rtol=0.05, seed=1)
    assert found.q0 == pytest.approx(least(0).fun - least(1).fun, abs=1e-4)
    assert found.n_signal == pytest.approx(least(1).x[1], rel=1e-3)
    assert found.local_p.value == pytest.approx(found.asymptotic_p.value, rel=0.2)
    assert found.trials_factor == 1


@pytest.mark.parametrize(("b", "n"), [(0.5, 2), (0.01, 3), (10, 60), (340, 380)])
def test_a_counting_experiment_needs_no_asymptotics(b, n):
    p = resonance_search([n], [b], signal=[1], seed=1).global_p
    assert abs(p.value - stats.poisson.sf(n - 1, b)) < 4 * p.error


@pytest.mark.parametrize("name", [name for name in NEAR_THREE_SIGMA if "resonance" in name])
def test_plain_toys_and_gross_vitells_agree_near_three_sigma(name):
    found = NEAR_THREE_SIGMA[name](seed=1)
    p, error = by_plain_toys(found, 20_000, seed=1)
    assert abs(found.global_p.value - p) < 4 * math.hypot(error, found.global_p.error) < 1.2 * p
    assert found.gross_vitells_p.value == pytest.approx(found.global_p.value, rel=0.5)
    assert found.global_p.observed == pytest.approx(found.q0, rel=1e-3)


def test_a_curve_fitted_to_a_dozen_events_needs_no_nested_runs():
    """Much of the tail is toys with two clusters of events, onto one of which the background shrinks."""
    counts = [2, 4, 0, 3, 0, 0, 1, 0, 0, 0, 1, 0, 0, 7, 0, 0, 0, 0, 0, 0]
    options = {"edges": np.linspace(100, 200, 21), "fit": "exponential", "width": 3, "masses": 167.7}
    p = resonance_search(counts, **options, seed=1, threads=1).local_p
    assert p.method == "importance sampling"
    assert abs(p.value - 1.57e-6) < 4 * p.error  # the asymptotic p is 2.7e-7


def test_wide_signals_get_wide_steps_and_lose_nothing():
    search = Search.of(BUMPY, edges=EDGES, fit="dijet3", relative_width=(0.02, 0.2))
    distinct, states = search.hypotheses.distinct(), search.null.draw(40, np.random.default_rng(1))
    assert len(distinct) < len(search.masses) / 2
    assert Discovery(search).only(distinct)(states) == pytest.approx(Discovery(search)(states), rel=0.02, abs=0.05)
    listed = Search.of(BUMPY, edges=EDGES, fit="dijet3", relative_width=(0.02, 0.2), masses=[2000, 2001, 2002])
    assert len(listed.hypotheses.distinct()) == len(listed.masses)


def test_a_few_full_fits_find_the_best_of_all():
    search = resonance_search(np.round(DIJETS), edges=EDGES, fit="dijet", relative_width=0.05, seed=1).search
    discovery, states = Discovery(search), search.null.draw(60, np.random.default_rng(1))
    signals = np.tile(np.arange(len(search.masses)), (60, 1))
    best = discovery.fitted(states, discovery.estimates(states), signals)[0].reshape(60, -1).max(axis=1)
    assert np.all(discovery(states) <= best + 1e-6)
    assert np.mean(best - discovery(states)) < 0.01 * best.mean()


def test_the_goodness_of_fit_follows_chi2_at_high_counts():
    counts = np.random.default_rng(1).poisson(100 * DIJETS)
    found = resonance_search(counts, edges=EDGES, fit="dijet3", masses=2000, width=100, seed=1)
    assert abs(found.goodness_of_fit.value - stats.chi2.sf(found.deviance, 27)) < 4 * found.goodness_of_fit.error
    wrong = resonance_search(counts, edges=EDGES, fit="exponential2", masses=2000, width=100, rtol=0.5, seed=1)
    assert wrong.goodness_of_fit.is_bound
    assert "CAUTION: the fit is poor" in repr(wrong)


def test_no_excess():
    found = resonance_search(Spectrum([2, 1], [3, 3], signal=[1, 1]), seed=1)
    assert (found.q0, found.global_p.value, found.mass) == (0, 1, None)
    json.dumps(found.as_dict(), allow_nan=False)


@needs_data
def test_the_higgs_boson():
    known = TAILS["higgs_resonance_reference"]
    table = SPECTRA / "atlas_higgs_diphoton_2012.csv"
    found = resonance_search(table, width=3.9 / 2.3548, masses=(110, 150), rtol=0.03, seed=1)
    assert found.q0 == pytest.approx(known["observed_statistic"], abs=0.05)
    assert found.mass == pytest.approx(known["observed_mass"], abs=0.2)
    assert found.global_p.value == pytest.approx(known["observed_global_p"], rel=0.1)
    for case in known["values"][:3]:
        assert found.global_p.survival(case["statistic"]) == pytest.approx(case["global_p"], rel=0.15)


@needs_data
@pytest.mark.parametrize(("width", "sigma"), [(6.0, 3.4), ((15, 60), 3.6)])
def test_the_excess_at_750_gev(width, sigma):
    table = SPECTRA / "atlas_diphoton_750_3p2fb.csv"
    found = resonance_search(table, fit="diphoton", width=width, masses=(600, 900), rtol=0.3, seed=1)
    assert stats.poisson.logpmf(found.search.data, found.background).sum() == pytest.approx(-81.9, abs=0.05)
    assert found.asymptotic_p.significance == pytest.approx(sigma, abs=0.05)


def test_the_command(tmp_path):
    table, picture = tmp_path / "dijets.csv", tmp_path / "search.pdf"
    np.savetxt(table, np.column_stack([EDGES[:-1], EDGES[1:], BUMPY]), delimiter=",", header="low,high,n", comments="")
    arguments = f"search {table} --fit dijet3 --width 120 --masses 1800,2600 --seed 1 --json --plot {picture}"
    found = json.loads(CliRunner().invoke(main, arguments).stdout)
    assert EDGES[12] < found["mass"] < EDGES[15]
    assert min(found["p0"]) == pytest.approx(found["asymptotic_p"]["value"])
    assert picture.stat().st_size > 10_000


@pytest.mark.parametrize("b", [1e-3, 30, 1e14])
def test_the_estimate_of_q0_is_exact_for_a_fixed_background(b):
    counts = np.ceil(b + np.arange(11) * np.sqrt(b))
    discovery = Discovery(Search.of(counts[:1], [b], signal=[1]))
    excess = counts - b
    exact = 2 * (counts * np.log1p(excess / b) - excess)
    assert discovery.estimates(counts[:, None]).q0[:, 0] == pytest.approx(exact, abs=1e-4)


def test_a_vast_background_error_is_refused_by_its_bin():
    with pytest.raises(HepnestError, match=r"background_error .* bin 1"):
        resonance_search([3, 3], [1, 1], signal=[1, 1], background_error=[1, 30])
