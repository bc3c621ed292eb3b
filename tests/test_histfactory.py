"""HistFactory workspaces, against pyhf and exact tails."""

import copy
import json
import socket

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import ROOT
from scipy import stats
from workspaces import (
    MU,
    counting,
    every_modifier,
    modifier,
    pyhf,
    pyhf_model,
    pyhf_q0,
    random_workspace,
    sample,
    with_signal,
    workspace,
)

from hepnest.cli.main import main
from hepnest.errors import HepnestError
from hepnest.significance.counts import Counts
from hepnest.significance.fitting import deviance, fit, try_fit
from hepnest.significance.histfactory.discovery import workspace_p_value
from hepnest.significance.histfactory.workspace import read_workspace
from hepnest.significance.job import Job
from hepnest.significance.limits.upper import upper_limit
from hepnest.significance.optima import fit_scattered
from hepnest.significance.rehearsal import rehearsed

PUBLIC = ROOT.parent / "shared" / "public-data" / "histfactory"


def q0_of(spec, measurement=None):
    experiment = read_workspace(spec, measurement).experiment
    return experiment.q0(experiment.data[None])[0]


def scattered(read, n):
    is_alpha = read.experiment.model.bounds[:, 0] < 0
    noise = np.random.default_rng(1).uniform(-1, 1, (n, len(is_alpha)))
    return np.where(is_alpha, 2 * noise, 1 + 0.4 * noise)


@pytest.mark.parametrize("measurement", ["main", "other"])
def test_the_likelihood_is_that_of_pyhf(measurement):
    read, (model, data, _) = read_workspace(every_modifier(), measurement), pyhf_model(every_modifier(), measurement)
    ours, points = read.experiment.model, scattered(read, 10)
    theirs = np.tile(model.config.suggested_init(), (len(points), 1))
    theirs[:, [model.config.par_names.index(name) for name in read.parameters]] = points
    means = ours.means(points)
    assert means[:, :9] == pytest.approx(np.array([model.expected_actualdata(point) for point in theirs]), rel=1e-12)
    offsets = deviance(read.experiment.data, means, ours.n_counts) + [2 * model.logpdf(p, data)[0] for p in theirs]
    assert np.ptp(offsets) < 1e-8


def test_slopes_match_differences_also_at_zero_strength():
    read = read_workspace(every_modifier())
    model, points = read.experiment.model, scattered(read, 6)
    points[0, 0] = 0
    slopes = model.slopes(points)[1]
    for k, step in enumerate(1e-6 * np.eye(points.shape[1])):
        assert slopes[:, k] == pytest.approx((model.means(points + step) - model.means(points - step)) / 2e-6, abs=1e-5)


@pytest.mark.parametrize(("scale", "measurement"), [(1, "main"), (1, "other"), (0.05, "main")])
def test_q0_is_that_of_pyhf(scale, measurement):
    spec = every_modifier(scale)
    assert q0_of(spec, measurement) == pytest.approx(pyhf_q0(spec, measurement), abs=1e-5)


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="needs the public data")
@pytest.mark.parametrize(
    ("name", "q0"),
    [
        ("2-bin_1-channel", 0),
        ("xmlimport_input", 3.5696),
        ("made_diphoton_30bin", 13.503),
        ("multichan_coupledhistosys_histfactory", 1.6427),  # pyhf's from α = 0.5; from 0 it stops at a lesser optimum
    ],
)
def test_known_workspaces(name, q0):
    assert q0_of(PUBLIC / f"{name}.json") == pytest.approx(q0, rel=1e-4)


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="needs the public data")
def test_the_proposal_covers_the_tail_of_a_lesser_optimum():
    spec = json.loads((PUBLIC / "multichan_coupledhistosys_histfactory.json").read_text())
    observations = sorted(spec["observations"], key=lambda each: each["name"])
    observations[0]["data"], observations[1]["data"] = [207, 263], [110, 105]
    p = workspace_p_value(spec, seed=1, threads=1)
    assert p.method == "importance sampling" and p.n_calls < 50_000


def test_the_better_of_two_optima_is_found():
    """Both variations raise the background, so that α = 0 is a saddle, and a fit that stayed there would see 4.6σ."""
    spec = counting([1], [100], [150], modifier("normsys", "both_up", {"lo": 1.3, "hi": 1.3}))
    model, data, _ = pyhf_model(spec)
    lowest = min(-2 * model.logpdf([0, alpha], data)[0] for alpha in np.linspace(1, 2, 100))
    assert q0_of(spec) == pytest.approx(lowest + 2 * model.logpdf([50, 0], data)[0], abs=1e-2)


@pytest.mark.parametrize(("events", "seed"), [(50, 41), (5000, 126)])
def test_optima_that_a_fit_from_the_nominal_model_misses(events, seed):
    """The first would overstate q₀ by 1.9. In the second, the free fit would stop 72 too high."""
    rng = np.random.default_rng([seed, 10 * events])
    spec = with_signal(random_workspace(events, rng), 1.5, rng)
    experiment = read_workspace(spec).experiment
    starts = rng.normal(size=(300, len(experiment.start))) * (experiment.model.bounds[:, 0] < 0)
    null, best = (try_fit(experiment.model, np.tile(experiment.data, (300, 1)), starts, fixed) for fixed in ([0], []))
    assert q0_of(spec) == pytest.approx(null.deviance.min() - best.deviance.min(), abs=1e-4)


def test_toys_find_the_better_optimum_too():
    shift = modifier("histosys", "lopsided", {"lo_data": [64, 44, 31], "hi_data": [58, 49, 30]})
    experiment = read_workspace(counting([0, 1, 2], [50, 40, 30], [55, 42, 30], shift)).experiment
    toys = Counts(experiment.null().means[0], 3).draw(2000, np.random.default_rng(1))
    scan = np.column_stack([np.zeros(2001), np.linspace(-5, 5, 2001)])
    lowest = np.array([deviance(toy, experiment.model.means(scan), 3).min() for toy in toys])
    assert np.mean(fit(experiment.model, toys, experiment.start, [0]).deviance > lowest + 0.01) > 0.1
    assert np.mean(experiment.at(0, toys).deviance > lowest + 0.01) < 0.005


@pytest.mark.parametrize("seed", [51, 119])
def test_a_rehearsal_teaches_the_fits_what_they_miss(seed):
    rng = np.random.default_rng(seed)
    plain = read_workspace(random_workspace(5000, rng)).experiment
    null = plain.background
    (taught, bias), toys = rehearsed(plain, null, 0.0, Job.of(0.1, 1, 1, False, None)), null.draw(1000, rng)
    lowest = fit_scattered(plain.model, toys, plain.both(0, toys)[1].parameters, (), plain.bent, 10, rng).deviance
    before, after = (np.mean(each.both(0, toys)[1].deviance > lowest + 0.01) for each in (plain, taught))
    assert before > 0.01 and after < 0.005 and bias < 0.005


@pytest.mark.parametrize(("b", "n", "exact"), [(0.5, 2, 0.090204), (340, 380, 0.017366), (0.01, 3, 1.6542e-7)])
def test_ties_count_and_an_empty_bin_does_not(b, n, exact):
    found = [workspace_p_value(counting([1, 0], [b, 0], [n, 0]), seed=seed, threads=1) for seed in range(4)]
    assert abs(np.mean([(p.value - exact) / p.error for p in found])) < 3 / np.sqrt(len(found))


def test_far_beyond_discovery_p_is_a_bound():
    p = workspace_p_value(counting([1], [100], [900]), seed=1, threads=1)
    assert p.is_bound and "over 12" in repr(p)
    assert p.asymptotic.significance == pytest.approx(np.sqrt(2 * (900 * np.log(9) - 800)))


def test_the_command(tmp_path):
    def run(*arguments):
        done = CliRunner().invoke(main, ["pvalue", str(path), "--json", *arguments], catch_exceptions=False)
        return json.loads(done.stdout, parse_constant=pytest.fail)

    path = tmp_path / "deficit.json"
    path.write_text(json.dumps(counting([90], [900], [850])))
    assert run("--plot", str(tmp_path / "tail.svg"))["value"] == 1
    assert (tmp_path / "tail.svg").exists()
    assert run("--expected")["significance"] == pytest.approx(np.sqrt(2 * (990 * np.log(1.1) - 90)))


def test_the_bound_on_the_strength_does_not_cap_the_significance():
    p = workspace_p_value(counting([1], [10], [60]), seed=1, threads=1)
    assert p.strength == pytest.approx(50, rel=1e-4)
    assert abs(p.log_value - np.log(6.5219e-27)) < 3 * p.log_error <= 0.3


def test_auxiliary_data_fluctuate_about_the_background_only_fit():
    """With a Poisson constraint this is the on/off problem, whose tail is a double sum."""
    on, off, ratio = 17, 4, 1
    n, m = np.indices((80, 80))
    null = (n + m) / (1 + ratio)
    q0 = np.where(n > m / ratio, deviance(np.stack([n, m], -1), np.stack([null, ratio * null], -1), 2), 0)
    chances = stats.poisson.pmf(n, null[on, off]) * stats.poisson.pmf(m, ratio * null[on, off])
    p = workspace_p_value(counting([1], [4], [on], modifier("shapesys", "off", [2])), rtol=0.03, seed=1, threads=1)
    assert p.q0 == pytest.approx(q0[on, off])
    assert abs(p.value - chances[q0 >= q0[on, off] - 1e-9].sum()) < 3 * p.error
    assert "background-only fit" in repr(p)


def test_every_form_of_input_and_any_threads_give_one_result(tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    spec, path = every_modifier(), tmp_path / "workspace.json"
    path.write_text(json.dumps(spec, indent=1), encoding="utf-8-sig", newline="\r\n")
    sources = spec, str(path), pyhf.Workspace(spec, validate=False)
    results = [workspace_p_value(source, seed=3, threads=k + 1) for k, source in enumerate(sources)]
    assert results[0] == results[1] == results[2]
    assert spec == every_modifier()
    assert json.loads(json.dumps(results[0].as_dict()))["q0"] == results[0].q0


def test_doubts_are_shown():
    assert "not whole numbers" in repr(upper_limit(counting([1], [1000], [1000.5])))
    channels = {"a": [sample("signal", [5, 0], MU), sample("rest", [1, 1], modifier("normfactor", "k"))]}
    assert "bound of k" in repr(workspace_p_value(workspace(channels, {"a": [20, 20]}), seed=1))


def changed(path, value):
    spec = place = copy.deepcopy(every_modifier())
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return spec


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (counting([1, 1], [5, 0], [5, 50]), "background is 0 in bin 1 of 'region'"),
        (counting([1, 0], [5, 0], [5, 50]), "background is 0 in bin 1 of 'region'"),
        (counting([1], [10], [20.5]), "20.5 in bin 0 of 'region' is not a whole number"),
        (counting([1], [-2], [5]), "background is -2 in bin 0"),
        (counting([1], [np.nan], [5]), "'background' in the channel 'region' is nan in bin 0"),
        (counting([1], [2], [-5]), "observation of 'region' is -5"),
        (counting([1], [2], [5, 5]), "2 entries, but the channel has 1"),
        (counting([0], [2], [5]), "changes no bin"),
        (counting([1], [2], [5], modifier("normsys", "x", {"lo": 0, "hi": 2})), "normsys 'x'.*positive"),
        (counting([1], [2], [5], modifier("lumi", "lumi")), "'lumi'"),
        (counting([1], [2], [5], modifier("nonsense", "x")), r"not valid at \$.channels\[0\].samples\[1\]"),
        (counting([1], [2], [5], modifier("normsys", "mu", {"lo": 1, "hi": 2})), "pyhf cannot build"),
        (changed(["version"], "2.0.0"), "not valid at.*version"),
        (changed(["observations", 0, "name"], "elsewhere"), "'search' has no observation"),
        (changed(["channels", 0, "samples", 2, "name"], "top"), "2 samples .* named 'top'"),
        (changed(["measurements", 0, "config", "poi"], "mu_"), "Did you mean 'mu'"),
        (changed(["measurements", 0, "config", "poi"], "jes"), "must be a normfactor"),
        ({"patches": []}, "Apply a patch"),
        ("absent.json", "Cannot read"),
    ],
)
def test_refusals_name_the_cause(spec, message):
    with pytest.raises(HepnestError, match=message):
        workspace_p_value(spec)


def test_an_unknown_measurement():
    with pytest.raises(HepnestError, match="Did you mean 'other'"):
        workspace_p_value(every_modifier(), "othr")
