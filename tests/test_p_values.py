import functools
import json
import math

import numpy as np
import pytest
from scipy import stats
from significance_problems import TAILS, THIN_TAILS, chi2_tail

import hepnest
from hepnest.significance.normals import Normals
from hepnest.significance.problem import Problem
from hepnest.significance.runs import Runs
from hepnest.significance.steps import StepsAndSlices

NORMAL = [stats.norm()]


def first(x):
    return x[:, 0]


def pull(p, log_exact):
    return math.expm1(p.log_value - log_exact) / p.log_error


@pytest.mark.parametrize("case", TAILS["chi2_tails"]["values"][:8], ids=lambda case: f"{case['d']}-{case['sigma']}")
def test_chi2_tails(case):
    p = chi2_tail(case, seed=1)
    assert p.log_error <= 0.1
    assert abs(pull(p, math.log(case["p"]))) < 4
    assert p.significance == pytest.approx(case["sigma"], abs=0.15)


def test_errors_are_honest():
    case = TAILS["chi2_tails"]["values"][1]
    pulls = [pull(chi2_tail(case, seed=seed), math.log(case["p"])) for seed in range(30)]
    assert abs(np.mean(pulls)) < 3.5 / math.sqrt(30)
    assert 0.6 < np.std(pulls) < 1.45


@pytest.mark.parametrize(("b", "n"), [(0.5, 2), (0.01, 3), (3, 16), (10, 60), (340, 380)])
def test_ties_count(b, n):
    p = hepnest.p_value(first, [stats.poisson(b)], n, vectorized=True, seed=2)
    assert abs(pull(p, stats.poisson.logsf(n - 1, b))) < 4


def test_one_run_gives_the_whole_tail_beyond_ten_sigma():
    p = hepnest.p_value(first, NORMAL, 12, vectorized=True, seed=3)
    assert abs(pull(p, stats.norm.logsf(12))) < 4
    thresholds, log_p, errors = p.curve
    assert np.all(np.abs(log_p - stats.norm.logsf(thresholds)) < 4.5 * errors + 0.02)
    assert p.survival(2.0) == pytest.approx(stats.norm.sf(2), rel=0.4)
    with pytest.raises(ValueError, match="no further"):
        p.survival(13)


def test_no_mode_is_lost():
    p = hepnest.p_value(lambda x: x.max(axis=1), NORMAL * 20, 5, rtol=0.2, vectorized=True, seed=4)
    assert abs(pull(p, math.log(20 * stats.norm.sf(5)))) < 4


def test_a_large_p_takes_plain_toys_and_any_precision_is_met():
    large = hepnest.p_value(lambda x: x[0], NORMAL, 1, rtol=0.03, seed=5)
    assert large.method == "toys"
    assert large.log_error <= 0.03
    small = hepnest.p_value(first, NORMAL, 4, rtol=0.01, vectorized=True, seed=5)
    assert small.log_error <= 0.01
    assert abs(pull(small, stats.norm.logsf(4))) < 4


def test_a_certain_result_is_valid_json():
    p = hepnest.p_value(first, [stats.poisson(3)], 0, vectorized=True, seed=1)
    assert json.loads(json.dumps(p.as_dict(), allow_nan=False))["value"] == 1


def test_threads_do_not_change_the_result():
    assert len({chi2_tail({"d": 2, "threshold": 25}, seed=6, threads=n).log_value for n in (1, 3)}) == 1


@pytest.mark.parametrize(("failure", "message"), [(lambda: 1 / 0, "raised ZeroDivision"), (lambda: math.nan, "NaN")])
def test_a_failing_statistic_is_never_dropped(failure, message):
    with pytest.raises(ValueError, match=message):
        hepnest.p_value(lambda x: failure() if 3.5 < x[0] < 4 else x[0], NORMAL, 3, seed=7)


def test_a_value_out_of_reach_is_refused():
    with pytest.raises(ValueError, match="did not reach"):
        hepnest.p_value(lambda x: np.minimum(x[:, 0], 2), NORMAL, 3, vectorized=True, seed=8)


@pytest.mark.parametrize("name", list(THIN_TAILS)[:2])
def test_thin_tails_are_sampled_directly(name):
    *question, exact = THIN_TAILS[name]
    found = [hepnest.p_value(*question, vectorized=True, seed=seed) for seed in range(3)]
    assert all(abs(pull(p, math.log(exact))) < 4 for p in found)
    assert min(p.n_calls for p in found) < 300_000


def test_no_chain_sticks_in_a_thin_tail_of_uneven_width():
    statistic, _, observed, _ = THIN_TAILS["Product of two normals, near 0"]
    null = Normals(2, np.asarray, ())
    steps = functools.partial(StepsAndSlices, jump=null.jumped)
    run = Runs(Problem(statistic, null, observed, 1e-17), steps, n_live=200, n_steps=6, seed=1)(0)
    assert len(np.unique(run.hits, axis=0)) == len(run.hits) >= 100


def test_steps_catch_up_with_many_narrow_modes():
    def ripples(x):
        return np.sin(50 * x).sum(axis=1)

    p = hepnest.p_value(ripples, NORMAL * 2, 2 - 1e-5, vectorized=True, seed=1)
    assert abs(pull(p, math.log(1e-5 / (2 * math.pi)))) < 4


@pytest.mark.parametrize(("kind", "count", "observed"), [(np.float32, 7, 0.7), (float, 3, np.float32(0.3))])
def test_ties_count_in_single_precision(kind, count, observed):
    p = hepnest.p_value(lambda n: (n[:, 0] / 10).astype(kind), [stats.poisson(0.1)], observed, vectorized=True, seed=1)
    assert abs(pull(p, stats.poisson.logsf(count - 1, 0.1))) < 4


@pytest.mark.parametrize("null", [stats.poisson(6), stats.poisson([1, 2, 3]), stats.poisson(mu=[2, 4], loc=0)])
def test_one_distribution_stands_for_a_list(null):
    p = hepnest.p_value(lambda n: n.sum(axis=1), null, 20, vectorized=True, seed=1)
    assert abs(pull(p, stats.poisson.logsf(19, 6))) < 4


def test_a_vast_count_is_normal_and_keeps_its_last_digit():
    p = hepnest.p_value(first, [stats.poisson(1e10)], 1e10 + 5e5, vectorized=True, seed=2)
    assert abs(pull(p, stats.norm.logsf(5))) < 4  # SciPy's Poisson tail is ten times too small here
    p = hepnest.p_value(lambda x: x[:, 0] % 7, [stats.poisson(3e9)], 6, rtol=0.02, vectorized=True, seed=1)
    assert abs(pull(p, -math.log(7))) < 4
