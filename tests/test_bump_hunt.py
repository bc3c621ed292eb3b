import itertools
import json
import math

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats
from significance_problems import (
    DIJETS,
    EDGES,
    NEAR_THREE_SIGMA,
    SPECTRA,
    TAILS,
    by_plain_toys,
    one_high_bin,
    with_bump,
)

from hepnest import bump_hunt, read_spectrum
from hepnest.cli.main import main

needs_data = pytest.mark.skipif(not SPECTRA.is_dir(), reason="needs the public data")
BUMPY = with_bump(DIJETS, slice(12, 15), 4)


@pytest.mark.parametrize("case", TAILS["poisson_tails"]["values"], ids=lambda case: f"{case['b']}-{case['n']}")
def test_one_bin_is_exact(case):
    hunt = bump_hunt([case["n"]], [case["b"]])
    assert hunt.global_p.log_value == hunt.local_p.log_value == pytest.approx(case["ln_p"], rel=1e-11)
    assert hunt.global_p.significance == pytest.approx(case["sigma"], rel=1e-9)


@pytest.mark.parametrize(("b", "n"), [(100, 10), (3.3, 0), (0.2, 0), (1e9, 1e9 - 2e5), (1e9, 1e9 + 3), (1e-20, 1)])
def test_tails_on_either_side(b, n):
    expected = stats.poisson.logcdf(n, b) if n < b else stats.poisson.logsf(n - 1, b)
    assert bump_hunt([n], [b], deficit=n < b).local_p.log_value == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(("n", "expected"), [(60, stats.binom.sf(59, 160, 1 / 6)), (8, stats.binom.cdf(8, 108, 1 / 6))])
def test_an_uncertain_background_is_an_on_off_measurement(n, expected):
    hunt = bump_hunt([n], [20], background_error=[2], deficit=n < 20, seed=1)
    assert hunt.local_p.value == pytest.approx(expected, rel=1e-10)
    assert 0.3 * expected < hunt.global_p.value < 1.3 * expected  # the binomial test is conservative


def brute_force(counts, background, spans, deficit=False, sideband=False):
    def local_p(span):
        where = tuple(slice(*pair) for pair in span)
        n, b = counts[where].sum(), background[where].sum()
        b *= (counts.sum() - n) / (background.sum() - b) if sideband else 1
        if deficit:
            return stats.poisson.cdf(n, b) if n < b else 1
        return stats.poisson.sf(n - 1, b) if n > b else 1

    return min((local_p(span), span) for span in spans)


@pytest.mark.parametrize("seed", range(8))
def test_the_scan_finds_the_least_probable_window(seed):
    rng = np.random.default_rng(seed)
    background = np.geomspace(10 ** rng.uniform(0, 6), 0.05, 24)
    counts, options = rng.poisson(background), {"deficit": seed % 2 == 1, "sideband": seed % 4 > 1}
    margin, step = rng.integers(3), rng.integers(1, 3)
    spans = [((a, a + w),) for w in range(1, 10, step) for a in range(margin, 25 - margin - w, max(w // 2, 1))]
    hunt = bump_hunt(counts, background, (1, 9), width_step=step, scan_step="half", sideband_width=margin, **options)
    p, (window,) = brute_force(counts, background, spans, **options)
    assert (hunt.local_p.value, hunt.window) == (pytest.approx(p, rel=1e-7), window)


def test_two_dimensions():
    background = np.outer(np.geomspace(100, 1, 7), np.linspace(1, 2, 6))
    counts, edges = np.random.default_rng(1).poisson(background), (np.arange(8.0), 10 * np.arange(7.0))
    rows, columns = ([(a, a + w) for w in ws for a in range(n - w + 1)] for n, ws in ((7, (1, 2, 3)), (6, (2, 3, 4))))
    hunt = bump_hunt(counts, background, ((1, 3), (2, 4)), edges=edges)
    p, window = brute_force(counts, background, itertools.product(rows, columns))
    assert (hunt.local_p.value, hunt.window) == (pytest.approx(p, rel=1e-9), window)
    assert hunt.mass_range == (window[0], tuple(10 * k for k in window[1]))
    assert len(hunt.plot().subfigs) == 2


@pytest.mark.parametrize(("name", "widest"), list(itertools.product(("falling", "flat"), (1, 3))))
def test_exact_global_p_values(name, widest):
    for case in TAILS["min_poisson_p"][name]["values"]:
        hunt = one_high_bin(name, case, widest, rtol=0.02, seed=1)
        assert hunt.local_p.value == pytest.approx(case["local_p"], rel=1e-9)
        exact = case["global_p" if widest == 1 else "windows_1_to_3_global_p"]
        assert abs(hunt.global_p.value - exact) < 4 * hunt.global_p.error <= 0.08 * hunt.global_p.value


@pytest.mark.parametrize("count", [32, 60, 900])
def test_a_global_p_is_never_zero(count):
    hunt = bump_hunt([10, 10, count, 10, 10], [10] * 5, (1, 1), seed=1)
    assert hunt.window == (2, 3)
    assert abs(hunt.global_p.log_value - hunt.local_p.log_value - math.log(5)) < 4 * hunt.global_p.log_error


@pytest.mark.parametrize("name", [name for name in NEAR_THREE_SIGMA if "resonance" not in name])
def test_plain_toys_agree_near_three_sigma(name):
    hunt = NEAR_THREE_SIGMA[name](rtol=0.05, seed=1)
    p, error = by_plain_toys(hunt, 50_000, seed=1)
    assert (hunt.global_p.method, hunt.global_p.caveat) == ("importance sampling", "")
    assert abs(hunt.global_p.value - p) < 4 * math.hypot(error, hunt.global_p.error) < p


def test_empty_bins_are_as_if_absent():
    counts, background = np.array([9, 20, 21, 10, 8.0]), np.full(5, 10.0)
    whole = bump_hunt(counts, background, (2, 2), rtol=0.02, seed=1)
    gapped = bump_hunt(*(np.insert(x, [0, 2, 2], 0) for x in (counts, background)), (2, 2), rtol=0.02, seed=2)
    assert (gapped.local_p, gapped.window) == (whole.local_p, (2, 6))
    assert gapped.global_p.value == pytest.approx(whole.global_p.value, rel=0.08)


def test_no_excess_anywhere():
    hunt = bump_hunt([1, 2, 1, 0], [3] * 4, seed=1)
    assert (hunt.window, hunt.local_p.value, hunt.global_p.value) == (None, 1, 1)
    assert "No window" in repr(hunt)
    json.dumps(hunt.as_dict(), allow_nan=False)


def test_channels_count_only_where_their_windows_overlap():
    elsewhere = with_bump(DIJETS, slice(3, 6), 4)
    together = bump_hunt({"a": BUMPY, "b": BUMPY}, DIJETS, edges=EDGES, seed=1)
    assert together.window == {"a": (12, 15), "b": (12, 15)}
    assert together.local_p.value == pytest.approx(stats.chi2.sf(2 * together.statistic, 4))
    apart = bump_hunt({"a": BUMPY, "b": elsewhere}, DIJETS, edges=EDGES, seed=1)
    assert apart.global_p.value == 1
    assert "do not overlap" in repr(apart)


def test_a_function_gives_what_its_family_does():
    def dijet(mass, scale, a, b):
        return scale * (1 - mass / 13_000) ** a * (mass / 13_000) ** -b

    named = bump_hunt(BUMPY, edges=EDGES, fit="dijet3", rtol=0.3, seed=1)
    own = bump_hunt(BUMPY, edges=EDGES, fit=dijet, start=[1e-3, 8, 4], rtol=0.3, seed=1)
    np.testing.assert_allclose(own.background, named.background, rtol=1e-4)
    assert own.global_p.value == pytest.approx(named.global_p.value, rel=0.5)
    assert "background-only fit to the data" in repr(own)


def test_masses_limit_the_scan():
    hunt = bump_hunt(BUMPY, DIJETS, edges=EDGES, masses=(EDGES[13] - 1, 5000), seed=1)
    assert (hunt.window, hunt.mass_range) == ((13, 15), tuple(EDGES[[13, 15]]))


def test_a_background_that_fails_everywhere_is_flagged():
    assert "fit is poor" in bump_hunt(np.round(DIJETS), DIJETS * np.resize([1.2, 0.8], 30), (1, 2), seed=1).caveat
    assert not bump_hunt(BUMPY, DIJETS, seed=1).caveat


def test_a_huge_refitted_excess_is_a_bound():
    p = bump_hunt(with_bump(DIJETS, slice(12, 15), 40), DIJETS, (2, 4), 0.3, fit="normalisation", seed=1).global_p
    assert p.is_bound
    assert 11 < p.significance < 13


def test_injection_reaches_the_significance_that_a_hunt_then_finds():
    signal = np.isin(np.arange(30), [12, 13, 14]) * DIJETS / 100
    injection = bump_hunt(np.round(DIJETS), DIJETS, (2, 6), seed=1).inject(signal, sigma=4)
    assert injection.n_events == pytest.approx(injection.strength * signal.sum())
    found = bump_hunt(np.round(DIJETS + injection.strength * signal), DIJETS, (2, 6), seed=1)
    assert 3.6 < found.global_p.significance < 4.1  # a fluctuating signal may also pick a luckier window
    assert injection.plot().get_axes()


@pytest.mark.parametrize(
    ("observed", "background", "options", "message"),
    [
        ([3, 50], [3, 0], {}, "background is 0 in bin 1"),
        ([3, math.nan], [3, 3], {}, "bin 1, which is missing"),
        ([3, 3], [3, -1], {}, "bin 1, which is negative"),
        ([3, 20.5], [3, 3], {}, "bin 1, which is not a whole number"),
        ([3, 3], None, {}, "No background"),
        ([3, 3], [3, 3], {"widths": (3, 4)}, "do not fit"),
        ([3, 3], [3, 3], {"widths": (2, 1)}, "largest width"),
        ([3, 3], [3, 3], {"scan_step": "third"}, "'half' or 'full'"),
        ([3, 3], [3, 3], {"fit": "dijet"}, "not both"),
        ({"a": [3, 3]}, {"b": [3, 3]}, {}, "not the channels"),
        ({"a": [3, 3], "b": [3]}, 3, {}, "compared between channels"),
        (np.ones(9000), 1, {}, "windows, and the limit"),
    ],
)
def test_refusals(observed, background, options, message):
    with pytest.raises(ValueError, match=message):
        bump_hunt(observed, background, **options)


@needs_data
@pytest.mark.parametrize(
    ("path", "widest", "masses", "local_p", "global_p", "error"),
    [
        ("../hepdata/HEPData-ins1519428-v2-Table_1.csv", 46, (4326, 4595), 7.566e-3, 0.620, 0.008),
        ("../hepdata/HEPData-ins1759712-v1-Table_2.yaml", 45, (1341, 1416), 2.029e-2, 0.894, 0.005),
    ],
)
def test_pybumphunter_on_atlas_dijets(path, widest, masses, local_p, global_p, error):
    hunt = bump_hunt(SPECTRA / path, widths=(2, widest), rtol=0.01, seed=1)
    assert hunt.mass_range == pytest.approx(masses)
    assert hunt.local_p.value == pytest.approx(local_p, rel=3e-4)
    assert abs(hunt.global_p.value - global_p) < 4 * math.hypot(error, hunt.global_p.error)


@needs_data
def test_pybumphunter_on_its_own_example():
    spectrum = read_spectrum(SPECTRA / "pybumphunter_example.csv", between=(0, 19.34))
    hunt = bump_hunt(spectrum, widths=(2, 6), rtol=0.03, seed=1)
    assert (hunt.window, hunt.local_p.value) == ((16, 20), pytest.approx(1.7341e-4, rel=1e-4))
    assert hunt.global_p.value == pytest.approx(0.0177, rel=0.12)


def test_the_command(tmp_path):
    table, picture = tmp_path / "dijets.csv", tmp_path / "bump.png"
    rows = np.column_stack([EDGES[:-1], EDGES[1:], BUMPY, DIJETS])
    np.savetxt(table, rows, delimiter=",", header="low,high,observed,background", comments="")
    done = CliRunner().invoke(main, f"bumphunt {table} --widths 2 6 --seed 1 --json --plot {picture}")
    hunt = bump_hunt(BUMPY, DIJETS, (2, 6), edges=EDGES, seed=1)
    assert json.loads(done.stdout) == json.loads(json.dumps(hunt.as_dict()))
    assert picture.stat().st_size > 10_000
    assert len(hunt.plot_windows().get_axes()[0].collections[0].get_segments()) == 5
    assert "dijet fitted" in CliRunner().invoke(main, f"bumphunt {table} --fit dijet").stdout


def test_a_vast_excess_over_a_fixed_background_is_a_bound_at_once():
    hunt = bump_hunt([10, 10**9, 10], [10] * 3, widths=1)
    assert hunt.global_p.is_bound
    assert hunt.global_p.log_value - hunt.local_p.log_value == pytest.approx(math.log(3), abs=1e-4)


def test_an_open_bin_is_null_in_json():
    edges = [0, 1, 2, np.inf]
    for observed in ([10, 10, 20], {"a": [10, 10, 20], "b": [10, 10, 15]}):
        text = json.dumps(bump_hunt(observed, [10] * 3, edges=edges, seed=1).as_dict(), allow_nan=False)
        assert "[2.0, null]" in text


def test_plots_show_an_open_bin_and_a_tiny_background():
    hunt = bump_hunt([0, 0, 0, 1], [1e-2, 1e-3, 1e-4, 1e-5], (1, 2), edges=[0, 1, 2, 3, np.inf], seed=1)
    low, high = hunt.plot().axes[0].get_ylim()
    assert low < 1e-5 < 1 < high
    lines = hunt.plot_windows().axes[0].collections[0].get_segments()
    assert [line[:, 0].tolist() for line in lines] == [[3, 4], [2, 4]]


def test_one_file_under_two_names_is_not_two_channels():
    assert "named twice" in CliRunner().invoke(main, ["bumphunt", "a.csv", "./a.csv"]).output


@pytest.mark.parametrize("first", [126, 127, 128, 295])
def test_a_long_spectrum_loses_no_window_between_blocks(first):
    observed = np.full(300, 50)
    observed[first : first + 5] = 56
    assert bump_hunt(observed, 50, (4, 6), seed=1).window == (first, first + 5)


def test_large_errors_need_no_nested_runs():
    p = bump_hunt([10, 10, 90, *[10] * 7], 10, (1, 3), background_error=5, seed=1).global_p
    assert p.method == "importance sampling"
    assert abs(p.value - 3.80e-9) < 4 * math.hypot(p.error, 0.35e-9)  # from 24 nested runs


def test_the_local_p_is_printed_to_three_digits():
    assert f"Local  p = {stats.poisson.sf(11, 4):.3g} (3.12σ)" in repr(bump_hunt([12], [4]))
