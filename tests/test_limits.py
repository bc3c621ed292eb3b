"""Upper limits and expected significances, against exact Poisson sums, plain toys and pyhf."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import optimize, stats
from workspaces import counting, every_modifier, modifier, pyhf_cls

from hepnest.cli.main import main
from hepnest.errors import HepnestError
from hepnest.significance.counts import Counts
from hepnest.significance.histfactory.workspace import read_workspace
from hepnest.significance.limits.expected import expected_significance
from hepnest.significance.limits.upper import upper_limit
from hepnest.significance.profile import TIE, q_tilde

EDGES = np.linspace(100, 200, 26)
BACKGROUND = 3000 * np.exp(-np.arange(25) / 2.5)
COUNTS = np.random.default_rng(1).poisson(BACKGROUND)
FAINT = counting([0.1, 0.2], [9, 5], [3, 2], modifier("staterror", "s", [2, 1]))  # its limits are beyond 10
UNKNOWN_EFFICIENCY = counting([1], [5], [5])
UNKNOWN_EFFICIENCY["channels"][0]["samples"][0]["modifiers"].append(modifier("normfactor", "efficiency"))


def exact_limit(n, b, cl=0.95):
    return optimize.brentq(
        lambda s: stats.poisson.logcdf(n, s + b) - stats.poisson.logcdf(n, b) - np.log1p(-cl), 0, 300
    )


@pytest.fixture(scope="module")
def scan():
    return upper_limit(COUNTS, edges=EDGES, fit="exponential2", width=3, masses=[110, 130, 150, 190], seed=1, threads=1)


@pytest.mark.parametrize(
    ("n", "b", "cl"), [(0, 0, 0.95), (3, 0, 0.9), (0, 3, 0.95), (5, 3, 0.99), (60, 10, 0.95), (2, 40, 0.68)]
)
def test_counting_experiments_are_exact(n, b, cl):
    limit = upper_limit(n, b, cl=cl, seed=1, threads=1)
    quantiles = stats.poisson.ppf(stats.norm.cdf(np.arange(-2, 3)), b)
    assert limit.method == "toys"
    assert limit.observed == pytest.approx(exact_limit(n, b, cl), rel=2e-3)
    assert limit.bands == pytest.approx([exact_limit(k, b, cl) for k in quantiles], rel=2e-3)


def test_a_limit_on_a_tooth_of_the_saw():
    """From sums over all outcomes, at 1,500 strengths."""
    limit = upper_limit([3, 1], [1, 0.5], signal=[1, 2], seed=1, threads=1)
    assert [limit.observed, *limit.bands] == pytest.approx([2.2108, 0.9975, 0.9975, 1.2845, 1.7232, 2.3788], rel=3e-3)


@pytest.mark.parametrize("n", [0, 2])
def test_a_bin_with_signal_alone_gives_the_limit_of_the_total(n):
    """The first bin's share of the signal is too small to tell anything."""
    limit = upper_limit(counting([1e-6, 1], [3, 0], [3, n]), seed=1, threads=1)
    assert stats.poisson.cdf(n - 1, limit.observed) - 1e-3 < 0.05 < stats.poisson.cdf(n, limit.observed) + 1e-3


def test_a_signal_that_interferes_stops_short_of_a_negative_bin():
    spec = counting([5, -3], [10, 14], [25, 8])
    limit = upper_limit(spec, seed=1, threads=1)
    n, m = np.indices((90, 50)).reshape(2, -1, 1)

    def deviances(n, m, s):
        return -2 * (stats.poisson.logpmf(n, 10 + 5 * s) + stats.poisson.logpmf(m, 14 - 3 * s))

    scan = deviances(n, m, grid := np.linspace(0, 4.666, 300))
    q = np.where(
        grid[scan.argmin(axis=1)] < limit.observed, deviances(n, m, limit.observed)[:, 0] - scan.min(axis=1), 0
    )
    tails = [np.exp(-deviances(n, m, s)[q >= q[25 * 50 + 8]] / 2).sum() for s in (limit.observed, 0)]
    assert tails[0] / tails[1] == pytest.approx(0.05, rel=0.2)


def test_the_command(scan, tmp_path):
    def run(line):
        return CliRunner().invoke(main, ["limit", *line.split(), "--json", "--seed", "1"], catch_exceptions=False)

    assert json.loads(run("3 --background 1 --signal 2").stdout)["observed"] == pytest.approx(
        exact_limit(3, 1) / 2, 2e-3
    )
    table = tmp_path / "spectrum.csv"
    np.savetxt(
        table, np.column_stack([EDGES[:-1], EDGES[1:], COUNTS]), "%d", ",", header="low,high,events", comments=""
    )
    found = run(f"{table} --fit exponential2 --width 3 --masses 110,130,150,190 --luminosity 2 --efficiency 0.5")
    assert json.loads(found.stdout)["observed"] == pytest.approx(scan.observed / 1000)
    assert "is for a file" in run("3 --background 1 --between 1 2").stderr


def test_high_counts_are_asymptotic_and_a_template_scales_the_limit():
    limit = upper_limit(2550, 2500)
    assert limit.method == "asymptotic"
    assert limit.observed == pytest.approx(exact_limit(2550, 2500), rel=0.01)
    assert upper_limit([1275, 1275], [1250, 1250], signal=[4, 4]).observed == pytest.approx(
        limit.observed / 8, rel=1e-5
    )
    assert "CAUTION" in repr(upper_limit(0, 0.1, method="asymptotic"))


@pytest.mark.parametrize(("spec", "column"), [(every_modifier(), 0), (FAINT, 0), (FAINT, 1), (FAINT, 5)])
def test_asymptotic_limits_are_those_of_pyhf_whatever_the_bound(spec, column):
    limit = upper_limit(spec, method="asymptotic")
    assert pyhf_cls(spec, [limit.observed, *limit.bands][column])[column] == pytest.approx(0.05, rel=1e-4)


def test_weighted_toys_match_plain_ones_with_nuisance_parameters():
    uncertain = modifier("shapesys", "sideband", [1, 0.5]), modifier("normsys", "norm", {"lo": 0.8, "hi": 1.3})
    spec = counting([1, 2], [2, 0.6], [2, 1], *uncertain)
    limit, experiment = upper_limit(spec, rtol=0.01, seed=1, threads=1), read_workspace(spec).experiment

    def q(data):
        best = experiment.best(data, experiment.start)
        return q_tilde(limit.observed, experiment.at(limit.observed, data).deviance, best)

    data, rng = experiment.data[None], np.random.default_rng(1)
    toys = (Counts(experiment.at(s, data).means[0], 4).draw(40_000, rng) for s in (limit.observed, 0))
    with_signal, without = (np.mean(q(each) >= q(data) - TIE) for each in toys)
    assert with_signal / without == pytest.approx(0.05, rel=0.1)
    assert limit.error < 0.01 * limit.observed


def test_every_band_has_an_honest_error():
    found = [
        upper_limit([9, 11, 3, 1], [7, 8, 4, 0.5], signal=[1, 2, 3, 1], seed=seed, threads=1) for seed in range(20)
    ]
    bands, errors = (np.array([each.as_dict()[name] for each in found]) for name in ("bands", "band_errors"))
    assert ((bands - bands.mean(axis=0)) / errors).std(axis=0, ddof=1) == pytest.approx(np.ones(5), abs=0.5)
    assert repr(found[0]).count("±") == 6
    assert upper_limit(3, 1, seed=1, threads=1).band_errors == pytest.approx(np.zeros(5), abs=1e-3)


def test_the_bands_hold_under_a_strong_excess():
    """The fit with a signal then has another background than the fit without."""
    edges = np.linspace(200, 800, 31)
    counts = np.round(36 * np.exp(-np.arange(30) / 5.5) + 24 * np.diff(stats.norm.cdf(edges, 605, 15)))
    limit = upper_limit(counts, edges=edges, fit="exponential2", width=15, masses=605, seed=1, threads=1)
    assert (np.diff(limit.bands) > 0).all() and (limit.band_errors < 0.05 * limit.bands).all()


def test_threads_do_not_change_a_limit(scan):
    again = upper_limit(COUNTS, edges=EDGES, fit="exponential2", width=3, masses=scan.masses, seed=1, threads=3)
    assert again.as_dict() == scan.as_dict() == json.loads(json.dumps(scan.as_dict()))
    assert upper_limit(3, 2, background_error=1, seed=1, threads=1).as_dict() == (
        upper_limit(3, 2, background_error=1, seed=1, threads=2).as_dict()
    )


def test_a_scan_uses_toys_where_counts_are_low_and_matches_single_templates(scan):
    assert scan.by_toys.tolist() == [False, False, True, True]
    assert (np.diff(scan.bands) > 0).all()
    shape = np.diff(stats.norm.cdf(EDGES, 130, 3))
    assert upper_limit(COUNTS, edges=EDGES, fit="exponential2", signal=shape).observed == pytest.approx(
        scan.observed[1], 1e-5
    )


def test_cross_sections_and_excluded_ranges(scan, tmp_path):
    sigma = scan.cross_section(1, efficiency=lambda mass: mass / 400)
    assert sigma.bands[:, 2] == pytest.approx(scan.expected / 1000 / (scan.masses / 400))
    assert sigma.expected_error / sigma.expected == pytest.approx(scan.band_errors[:, 2] / scan.expected)
    theory = sigma.observed * [4, 0.25, 0.5, 8]
    assert sigma.excluded(theory) == pytest.approx(np.array([(110, 120), (160, 190)]))
    assert sigma.excluded(([120, 160], [1e3, 1e3])) == [(130, 150)]  # nothing is claimed beyond a table
    labels = sigma.plot(tmp_path / "limit.png", theory=theory).axes[0].get_legend_handles_labels()[1]
    assert "Excluded: 110 to 120, 160 to 190" in labels


def test_the_plot_of_one_signal():
    axes = upper_limit(2, 10, signal=3, seed=1, threads=1).plot().axes[0]
    assert axes.get_xlabel() == "Signal strength"
    assert max(band.get_paths()[0].vertices[:, 1].max() for band in axes.collections) <= 1


def test_several_widths():
    limits = upper_limit(COUNTS, BACKGROUND, edges=EDGES, width=[2, 4, 8], masses=[110, 120, 130])
    wide = upper_limit(COUNTS, BACKGROUND, edges=EDGES, width=8, masses=[110, 120, 130])
    assert limits.by_width()[2].observed == pytest.approx(wide.observed)
    assert len(limits.plot().axes[0].lines) == 4


def test_expected_significance_at_high_counts_is_the_asimov_formula():
    s, b = 150, 2000
    found = expected_significance(background=b, signal=s)
    assert found.significance == pytest.approx(np.sqrt(2 * ((s + b) * np.log1p(s / b) - s)))
    # With a sideband: Cowan, "Discovery sensitivity for a counting experiment with background uncertainty" (2012).
    v = 50**2
    exact = (s + b) * np.log((s + b) * (b + v) / (b * b + (s + b) * v)) - b * b / v * np.log1p(v * s / (b * (b + v)))
    spec = counting([s / 3], [b], [s + b], modifier("shapesys", "off", [50]))
    assert expected_significance(spec, strength=3).significance == pytest.approx(np.sqrt(2 * exact))


@pytest.mark.parametrize(("s", "b"), [(5, 0.5), (2, 0.01), (0.1, 0.3), (1, 0.01)])
def test_expected_significance_at_low_counts_is_that_of_the_median_count(s, b):
    found = expected_significance(background=b, signal=s, seed=1, threads=1)
    exact = max(stats.norm.isf(stats.poisson.sf(stats.poisson.median(s + b) - 1, b)), 0)
    assert abs(found.significance - exact) <= 3 * found.error < 0.15
    assert found.asymptotic - exact > 0.1


def test_a_signal_at_the_median_limit_is_expected_at_about_two_sigma():
    options = {"edges": EDGES, "fit": "exponential2", "width": 3, "masses": [110, 120, 130]}
    found = expected_significance(COUNTS, strength=upper_limit(COUNTS, **options).expected, **options)
    assert found.significance == pytest.approx([1.96] * 3, rel=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: upper_limit(3, 1, cl=95), "such as 0.95"),
        (lambda: upper_limit(3, 1, method="toy"), "Did you mean 'toys'"),
        (lambda: upper_limit(2.5, 1), "not a whole number"),
        (lambda: upper_limit(3, -1), "negative"),
        (lambda: upper_limit(COUNTS, BACKGROUND, widht=3), "Did you mean 'width'"),
        (lambda: upper_limit(3, 1, backgroud_error=1), "Did you mean 'background_error'"),
        (lambda: upper_limit(3), "No background"),
        (lambda: upper_limit(COUNTS, BACKGROUND), "Give signal"),
        (lambda: upper_limit(every_modifier(), width=3), "width cannot be given"),
        (lambda: upper_limit(UNKNOWN_EFFICIENCY), "can mimic any"),
        (lambda: upper_limit(3, 1, signal=2).cross_section(100), "Only a limit on events"),
        (lambda: upper_limit(300, 300).cross_section(100, efficiency=50), "at most 1"),
        (lambda: upper_limit(300, 300).excluded(3), "needs a scan"),
        (lambda: expected_significance(background=3), "size of the signal"),
        (lambda: expected_significance(background=0, signal=3), "background is 0"),
        (lambda: expected_significance(background=3, signal=3, strength=-1), "not negative"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(HepnestError, match=message):
        call()
