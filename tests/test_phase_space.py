from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT, dot, massless_volume, pt
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad

from hepnest import Process, Rambo, load
from hepnest.numerics.bits import members
from hepnest.phasespace.collision import IS_PHYSICAL, Collision
from hepnest.phasespace.flat import FlatDensity
from hepnest.phasespace.topologies import Pole, generic_channels, process_channels


@settings(deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([0.0, 0.1, 4.7, 80.4, 173.0]), min_size=2, max_size=12), st.floats(10, 1e4))
def test_rambo_conserves_momentum_and_inverts(masses, excess):
    rambo = Rambo(sum(masses) + excess, masses)
    u = np.random.default_rng(0).uniform(0.001, 0.999, (37, 3 * len(masses) - 4))
    momenta, weights = rambo.map(u)
    np.testing.assert_allclose(momenta.sum(axis=1), [[rambo.sqrt_s, 0, 0, 0]] * 37, atol=1e-12 * rambo.sqrt_s)
    np.testing.assert_allclose(dot(momenta, momenta), [np.square(masses)] * 37, atol=1e-12 * rambo.sqrt_s**2)
    np.testing.assert_allclose(rambo.inverse(momenta), u, atol=1e-8)
    assert np.all(weights > 0)


@pytest.mark.parametrize("n", [2, 3, 5, 10])
def test_massless_rambo_is_flat(n):
    momenta, weights = Rambo(100, [0] * n).map(np.random.default_rng(0).random((100_000, 3 * n - 4)))
    np.testing.assert_allclose(weights, massless_volume(n, 100), rtol=1e-13)
    np.testing.assert_allclose(momenta[..., 0].mean(axis=0), 100 / n, rtol=0.01)
    np.testing.assert_allclose((momenta[..., 3] ** 2).mean(axis=0), (momenta[..., 0] ** 2).mean() / 3, rtol=0.04)


def test_corners_of_the_cube_are_finite():
    momenta, weights = Rambo(100, [0, 5, 0, 0]).map([[0] * 8, [1] * 8, [0, 1] * 4])
    assert np.isfinite(momenta).all()
    assert np.isfinite(weights).all()


def volume(sqrt_s, masses):
    def two_body(mass, a, b):
        return np.sqrt((mass**2 - (a + b) ** 2) * (mass**2 - (a - b) ** 2)) / (8 * np.pi * mass**2)

    if len(masses) == 2:
        return two_body(sqrt_s, *masses)
    first, *rest = masses
    return quad(lambda m: two_body(sqrt_s, first, m) * volume(m, rest) * m / np.pi, sum(rest), sqrt_s - first)[0]


def assert_mean(weights, expected):
    assert abs(weights.mean() - expected) < 4 * weights.std() / np.sqrt(len(weights)) < 0.05 * expected


@pytest.mark.parametrize("masses", [[30, 0, 50], [0, 0, 5], [10, 20, 0, 60]])
def test_massive_volume(masses):
    rambo = Rambo(100, masses)
    assert_mean(rambo.map(np.random.default_rng(0).random((200_000, rambo.n_dim)))[1], volume(100, masses))


def inverse_densities(density, rng, n=400_000):
    points = density.draw(rng.random((n, density.n_dim)))
    physical, weights = points[:, -1, IS_PHYSICAL] > 0, np.zeros(n)
    weights[physical] = 1 / density.evaluate(points[physical])
    return points, weights


POLES = [
    Pole(0b001100, 40, 5),
    Pole(0b110000, 0, 0),
    Pole(0b011100, 70, 8),
    Pole(0b110010, 30, 0),
    Pole(0b100010, 20, 0),
]


@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize("build", [FlatDensity.of, generic_channels, lambda c: process_channels(c, POLES, 0b100000)])
def test_densities_match_their_draws_before_and_after_a_lopsided_fit(build, varies):
    masses, rng = [10, 5, 20, 0], np.random.default_rng(0)
    density = build(Collision((0.0, 0.0 if varies else 3.0, *masses), 2, 100.0, varies))
    expected = volume(100, masses)
    if varies:
        x, w = np.polynomial.legendre.leggauss(12)
        energies = 67.5 + 32.5 * x
        expected = 32.5 * w @ [volume(e, masses) * 2 * e / 1e4 for e in energies]
    for _ in range(3):
        points, weights = inverse_densities(density, rng)
        kept = points[weights > 0]
        density = density.fit(kept, weights[weights > 0] * (1.2 + kept[:, 2, 1] / kept[:, 2, 0]))
        assert abs(weights.mean() - expected) < 4 * weights.std() / np.sqrt(len(weights))
    assert_mean(weights, expected)
    np.testing.assert_allclose(kept[:, :2].sum(axis=1), kept[:, 2:-1].sum(axis=1), atol=1e-10)
    np.testing.assert_allclose(dot(kept[:, 2:-1], kept[:, 2:-1]), np.tile(np.square(masses), (len(kept), 1)), atol=1e-7)


@pytest.mark.parametrize("varies", [False, True])
def test_channels_that_follow_limits_on_pt_cover_all_that_passes_them(varies):
    limits = {0b000100: 12.0, 0b001000: 12.0, 0b100000: 8.0, 0b110000: 15.0}
    collision, rng = Collision((0.0, 0.0, 0.0, 0.0, 20.0, 0.0), 2, 100.0, varies), np.random.default_rng(0)
    poles = [*POLES, Pole(0b111010, 0, 0), Pole(0b110110, 0, 0), Pole(0b001110, 0, 0)]
    limited = process_channels(replace(collision, pt_limits=limits), poles, 0b101100, species=[1, 1, 2, 2, 3, 4])
    results = []
    for density in (limited, FlatDensity.of(collision)):
        for _ in range(3):
            points, weights = inverse_densities(density, rng, 100_000)
            weights *= np.all([pt(points[:, members(legs)].sum(axis=1)) > low for legs, low in limits.items()], axis=0)
            density = density.fit(points[weights > 0], weights[weights > 0])
        results.append((weights.mean(), weights.var() / len(weights), np.mean(weights > 0)))
    (ours, our_variance, share), (flat, flat_variance, _) = results
    assert abs(ours - flat) < 4 * np.sqrt(our_variance + flat_variance) < 0.04 * flat
    assert share > 0.85


@pytest.mark.parametrize(
    "cuts", [["pt(g) > 60", "dr(g, g) > 1.5"], ["pt(g) > 30", "100 < m(g, g) < 800"], ["pt(g) > 30", "dr(g, g) > 3.3"]]
)
def test_limits_in_the_maps_lose_nothing(cuts):
    process = Process("g g > g g g", 1000, cuts=cuts)
    (integrand,) = process._generator.integrands
    selection, collision = integrand.selection, integrand.collision
    hidden = Process(
        "g g > g g g", 1000, cuts=[lambda p: np.isin(np.arange(len(p)), selection.passing(p, np.ones(len(p))))]
    )
    assert collision.mass_limits
    first, second = process.cross_section(5e-3, seed=0), hidden.cross_section(5e-3, seed=1)
    assert abs(first.value - second.value) < 4 * np.hypot(first.error, second.error)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((100, [60, 60]), "threshold, 120"),
        ((100, [0]), "from 2"),
        ((100, [0, -1]), "negative"),
        ((np.nan, [0, 0]), "finite"),
    ],
)
def test_bad_rambo(arguments, message):
    with pytest.raises(ValueError, match=message):
        Rambo(*arguments)


def test_channels_saved_in_format_1_keep_their_limits_and_grids():
    process = load(ROOT / "tests/saved/gluons_v1.h5")
    events = process.generate(2000, seed=0)
    assert abs(events.cross_section.value - 24_840) < 4 * events.cross_section.error  # arXiv:2205.02030
    stage = process._generator.integrator._trainings[0].training.stage(2)
    _, weights = stage.proposal.weigh(np.random.default_rng(0).random((20_000, stage.proposal.density.n_dim)))
    assert np.mean(weights > 0) == pytest.approx(stage.occupancy, abs=0.03)


def test_identical_particles_share_grids_unless_a_function_could_tell_them_apart():
    def n_grids(*cuts):
        process = Process("g g > g g g g", 1000, cuts=["pt(g) > 30", "m(g, g) > 30", *cuts])
        return len(process._generator.integrator.parts[0].densities[0].grids.table)

    assert 5 * n_grids() < n_grids(lambda p: pt(p[:, 2]) > 100)
