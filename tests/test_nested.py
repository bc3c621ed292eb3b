"""The nested loop, its record and its moves."""

import itertools

import numpy as np
import pytest
from helpers import assert_honest, gaussian, normal
from scipy import stats

import hepnest
from hepnest.numerics.runner import Runner
from hepnest.sampling.insertion import InsertionTest
from hepnest.sampling.likelihood import Likelihood
from hepnest.sampling.moves.choice import MOVES, ChosenMove
from hepnest.sampling.moves.slices import SliceMove
from hepnest.sampling.nested import Points, compress, converged, from_prior, nested_run, reached
from hepnest.sampling.priors import as_prior


def plain(log_likelihood, n_dim, **options):
    return hepnest.sample(log_likelihood, n_dim, vectorized=True, method="nested", **options)


@pytest.mark.parametrize(
    ("log_likelihood", "n_dim", "log_z"),
    [
        (gaussian, 1, 0.0),
        (gaussian, 2, 0.0),
        (gaussian, 6, 0.0),
        (lambda x: np.where(x[:, 0] < 0.1, normal(x[:, 1]), -np.inf), 2, np.log(0.1)),
        (lambda x: np.where(x[:, 0] < 0.1, normal(x[:, 1]), -1e30), 2, np.log(0.1)),
        (lambda x: np.where(x[:, 0] < 0.1, np.log(10), 0.0), 2, np.log(1.9)),
        (lambda x: np.log(1 + np.floor(8 * x[:, 0]) ** 2), 2, np.log(18.5)),
    ],
    ids=["1d", "2d", "6d", "veto", "finite veto", "step", "staircase"],
)
def test_errors_are_honest(log_likelihood, n_dim, log_z):
    runs = [plain(log_likelihood, n_dim, n_live=300, seed=seed) for seed in range(100)]
    assert_honest([(run.log_z - log_z) / run.log_z_error for run in runs])


def test_thirty_dimensions():
    run = plain(gaussian, 30, seed=0)
    assert abs(run.log_z) < 4 * run.log_z_error < 1


def test_insertion_test_passes_a_sound_move_and_fails_a_greedy_one():
    p_values = [plain(gaussian, 2, n_live=200, seed=s).insertion_p_value for s in range(50)]
    assert stats.kstest(p_values, "uniform").pvalue > 1e-3
    sound = SliceMove(gaussian, n_steps=6)

    def greedy(starts, thresholds, *others):
        return sound(starts, (thresholds + starts.log_l) / 2, *others)

    record = nested_run(lambda n, rng: sound.draw(2, n, rng), greedy, converged(1e-3), np.random.default_rng(0), 500)
    assert InsertionTest.of(record).p_value < 1e-6


@pytest.mark.parametrize("patience", [1, 100])
def test_filled_batches_are_fewer_and_leave_the_steps_as_they_are(patience):
    def moved(least_batch):
        def on_a_ridge(x):
            sizes.append(len(x))
            return -np.abs(x[:, 0] - 0.5)

        rng, n, sizes = np.random.default_rng(least_batch), 20_000, []
        move = SliceMove(on_a_ridge, n_steps=2, patience=patience, least_batch=least_batch)
        starts = Points(np.tile([0.52, 0.1], (n, 1)), np.full(n, -0.02))
        pool = np.random.default_rng(0).random((64, 2))
        ends, n_calls = move(starts, np.full(n, -0.03), pool, np.full(n, len(pool)), rng)
        assert n_calls == sum(sizes)
        np.testing.assert_array_equal(
            ends.log_l[ends.states[:, 0] != 0.52], on_a_ridge(ends.states[ends.states[:, 0] != 0.52])
        )
        return ends.states, len(sizes)

    (single, many_batches), (filled, few_batches) = moved(0), moved(100_000)
    assert few_batches < many_batches
    assert stats.ks_2samp(single, filled).pvalue.min() > 1e-3


def test_the_live_points_may_change_in_number():
    def log_z_pull(seed):
        move, rng = SliceMove(gaussian, n_steps=6), np.random.default_rng(seed)
        first = from_prior(lambda n, rng: move.draw(2, n, rng), rng, 400)
        record = compress(first, move, converged(1e-2), rng, lambda run: 50 if len(run.dead) % 4 == 2 else 400)
        return record.evidence[0] / record.evidence[1]

    assert_honest([log_z_pull(seed) for seed in range(100)])


def draw_coins(n, rng):
    coins = rng.integers(0, 2, (n, 40), dtype=np.int8)
    return Points(coins, coins.sum(axis=1).astype(float))


def flip_coins(starts, thresholds, pool, origins, rng):
    coins, heads, rows = starts.states.copy(), starts.log_l.copy(), np.arange(len(thresholds))
    for _ in range(400):
        which = rng.integers(0, 40, len(rows))
        change = rng.integers(0, 2, len(rows)) - coins[rows, which]
        change *= heads + change > thresholds
        coins[rows, which] += change
        heads += change
    return Points(coins, heads), 400 * len(rows)


def test_the_loop_drives_a_discrete_state_to_its_evidence():
    record = nested_run(draw_coins, flip_coins, converged(1e-3), np.random.default_rng(0), 1000, keep_states=False)
    log_z, error = record.log_integral(record.log_l)
    assert abs(log_z - 40 * np.log((1 + np.e) / 2)) < 4 * error < 0.6
    assert record.states is None


def test_a_run_that_stops_at_a_threshold_counts_ties():
    record = nested_run(draw_coins, flip_coins, reached(35), np.random.default_rng(0), 1000)
    log_p, error = record.log_volume_above(35)
    assert abs(log_p - stats.binom.logsf(34, 40, 0.5)) < 4 * error < 1


CENTRES, RADII = np.array([[0.3, 0.3, 0.5], [0.8, 0.8, 0.0]]), np.array([0.25, 0.18])


def in_balls(x):
    """log L is −log of the volume above it, but for a constant, in a ball and a smaller half ball at a wall."""
    return -3 * np.log(np.min(np.linalg.norm(x[:, None] - CENTRES, axis=2) / RADII, axis=1))


def in_balls_gradient(x):
    offsets = x - CENTRES[np.argmin(np.linalg.norm(x[:, None] - CENTRES, axis=2) / RADII, axis=1)]
    return -3 * offsets / np.sum(offsets**2, axis=1, keepdims=True)


@pytest.mark.parametrize("move", MOVES)
def test_a_move_leaves_the_constrained_prior_invariant_and_forgets_its_start(move):
    likelihood = Likelihood(in_balls, as_prior(3), True, 1e-3, Runner(1), in_balls_gradient)
    chosen, rng, starts, ends = ChosenMove(move, likelihood, None, {}), np.random.default_rng(0), [], []
    for _ in range(12):
        pool = rng.random((6000, 3))
        pool = pool[in_balls(pool) > -0.3]
        origins = np.flatnonzero(in_balls(pool) > 0)
        starts.append(in_balls(pool[origins]))
        moved, _ = chosen(Points(pool[origins], starts[-1]), np.zeros(len(origins)), pool, origins, rng)
        np.testing.assert_allclose(moved.log_l, in_balls(moved.states))
        ends.append(moved.states)
    starts, ends = np.concatenate(starts), np.concatenate(ends)
    is_large, share = ends[:, 0] < 0.6, RADII[0] ** 3 / (RADII[0] ** 3 + RADII[1] ** 3 / 2)
    offsets = ends[is_large] - CENTRES[0]
    cosines = offsets / np.linalg.norm(offsets, axis=1, keepdims=True)
    assert stats.kstest(in_balls(ends), "expon").pvalue > 1e-3
    assert stats.kstest(cosines[:, 2], stats.uniform(-1, 2).cdf).pvalue > 1e-3
    assert stats.binomtest(int(is_large.sum()), len(ends), share).pvalue > 1e-3
    assert abs(stats.spearmanr(starts, in_balls(ends)).statistic) < 0.07
    assert np.mean(np.isclose(starts, in_balls(ends), rtol=1e-12)) < 0.002


@pytest.mark.parametrize("move", MOVES)
def test_every_move_finds_the_evidence(move):
    run = plain(gaussian, 5, move=move, gradient=lambda x: -100 * (x - 0.5), n_live=500, seed=0)
    assert abs(run.log_z) < 4 * run.log_z_error < 0.5
    assert not run.caveat


def test_a_declared_cost_saves_calls():
    cheap, costly = (plain(gaussian, 6, cost=cost, n_live=500, seed=0, threads=1).n_calls for cost in (1e-8, 1e-3))
    assert costly < cheap / 10


def greedy_until(n_rounds):
    rounds = itertools.count()

    def build(log_likelihood):
        def move(starts, thresholds, *others):
            heights = (thresholds + starts.log_l) / 2 if next(rounds) < n_rounds else thresholds
            return SliceMove(log_likelihood, 6)(starts, heights, *others)

        return move

    return build


def test_a_failed_check_makes_the_run_work_harder():
    run = plain(gaussian, 2, move=greedy_until(8), seed=0)
    assert run.n_calls > run.record.n_calls * 1.1
    assert not run.caveat
    assert abs(run.log_z) < 4 * run.log_z_error


def test_a_check_that_still_fails_comes_first_in_the_repr():
    assert repr(plain(gaussian, 2, move=greedy_until(np.inf), n_live=200, seed=0)).startswith("Run(UNRELIABLE")


def test_the_rolling_test_sees_a_short_fault_that_the_whole_run_hides():
    sound, rounds = SliceMove(lambda x: gaussian(x) * 1e12, n_steps=6), itertools.count()

    def move(starts, thresholds, *others):
        return sound(starts, (thresholds + starts.log_l) / 2 if next(rounds) in (20, 21) else thresholds, *others)

    rng = np.random.default_rng(0)
    test = InsertionTest.of(nested_run(lambda n, rng: sound.draw(2, n, rng), move, converged(1e-3), rng, 2000))
    assert test.rolling_p_value < 1e-3 < test.p_value


def test_a_move_that_breaks_the_constraint_is_refused():
    def careless(log_likelihood):
        return lambda starts, thresholds, *others: (Points(starts.states, thresholds - 1), 0)

    with pytest.raises(ValueError, match="above its threshold"):
        plain(gaussian, 2, move=careless)


def test_three_errors_agree_on_a_gaussian_and_part_on_a_heavy_tail():
    errors = plain(gaussian, 6, seed=0).nested
    np.testing.assert_allclose(errors[1:], errors.by_moments, rtol=0.2)
    assert "disagree" not in repr(errors)

    def shallow_with_deep_spike(x):
        spike = np.log(0.1 * 1e8) + gaussian(1e4 * (x - 0.5) + 0.5)
        return np.logaddexp(1e-3 * gaussian(x), spike)

    deep = plain(shallow_with_deep_spike, 2, seed=0)
    assert not deep.nested.errors_agree
    assert "disagree" in repr(deep)


@pytest.mark.parametrize("goal", ["evidence", "posterior"])
def test_dynamic_runs_are_honest(goal):
    runs = [plain(lambda x: gaussian(10 * x - 4.5), 2, goal=goal, n_live=100, seed=seed) for seed in range(60)]
    assert_honest([(run.log_z + np.log(100)) / run.log_z_error for run in runs])


def test_each_goal_gains_what_it_aims_at():
    static, evidence, posterior = (
        plain(lambda x: gaussian(100 * x - 49.5), 3, goal=goal, seed=0) for goal in (None, "evidence", "posterior")
    )
    assert evidence.log_z_error**2 * evidence.n_calls < 0.95 * static.log_z_error**2 * static.n_calls
    assert posterior.n_eff / posterior.n_calls > 1.3 * static.n_eff / static.n_calls


def test_the_plain_estimate_reaches_a_given_error():
    run = plain(gaussian, 2, atol=0.015, seed=0)
    assert abs(run.log_z) < 4 * run.log_z_error < 0.06
    with pytest.raises(ValueError, match="too many to hold"):
        plain(gaussian, 2, atol=1e-5)
