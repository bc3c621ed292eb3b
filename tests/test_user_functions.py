import numba
import numpy as np
import pytest
from helpers import PB, assert_agrees, cosine, mass2, massless_volume, pt
from scipy import stats

import hepnest
from hepnest import MatrixElement, Process, Rambo, phase_space_integral

S = 100.0**2


def gaussian(x, centre, width):
    return np.exp(-0.5 * ((x - centre) / width) ** 2) / (width * np.sqrt(2 * np.pi))


def lorentzian(x, centre, width):
    return width / np.pi / ((x - centre) ** 2 + width**2)


def pair_density(s):
    """dΦ₃/ds₁₂."""
    return massless_volume(3, 100) * 2 * (1 - s / S) / S


@pytest.mark.parametrize(
    ("f", "n", "exact"),
    [
        (lambda p: lorentzian(mass2(p, 0, 2), 2500, 1e-5), 3, pair_density(2500)),
        (lambda p: 1 / S + lorentzian(mass2(p, 0, 1), 2500, 1e-5), 3, massless_volume(3, 100) / S + pair_density(2500)),
        (
            lambda p: lorentzian(mass2(p, 0, 1), 2500, 1e-5) + 0.1 * lorentzian(mass2(p, 1, 2), 6400, 1e-4),
            3,
            pair_density(2500) + 0.1 * pair_density(6400),
        ),
        (
            lambda p: lorentzian(mass2(p, 0, 2), 900, 1e-2) * lorentzian(mass2(p, 0, 2, 3), 3600, 1e-2),
            4,
            0.64 * 0.75 / (8 * np.pi) ** 3 / (2 * np.pi) ** 2,
        ),
        (
            lambda p: gaussian(cosine(p[:, 1]), 0.3, 1e-4) * gaussian(np.arctan2(p[:, 1, 2], p[:, 1, 1]), 1, 1e-4),
            2,
            massless_volume(2, 100) / (4 * np.pi),
        ),
    ],
    ids=["ridge", "ridge on a floor", "two ridges", "cascade", "spot"],
)
def test_peaks_that_random_points_miss(f, n, exact):
    rambo = Rambo(100, [0] * n)
    momenta, weights = rambo.map(np.random.default_rng(0).random((1_000_000, rambo.n_dim)))
    assert np.mean(f(momenta) * weights) < 0.5 * exact
    result = phase_space_integral(f, 100, [0] * n, rtol=5e-3, seed=0)
    assert result.error <= 5e-3 * result.value
    assert_agrees(result, exact)


@pytest.mark.parametrize("seed", range(3))
def test_a_broad_peak_does_not_hide_a_much_narrower_one(seed):
    def f(p):
        return lorentzian(mass2(p, 0, 1), 4900, 0.07) + lorentzian(mass2(p, 0, 1), 2500, 5e-6)

    assert_agrees(phase_space_integral(f, 100, [0] * 3, rtol=0.01, seed=seed), pair_density(4900) + pair_density(2500))


def test_a_constant_is_exact():
    result = phase_space_integral(lambda p: 1.0, 100, [0] * 6, seed=0)
    assert result.value == pytest.approx(massless_volume(6, 100), rel=1e-12)


@pytest.mark.parametrize("method", ["importance", "nested"])
def test_signs_are_kept(method):
    result = phase_space_integral(lambda p: 3 * cosine(p[:, 0]) - 1, 100, [0, 0], rtol=0.02, method=method, seed=0)
    assert_agrees(result, -massless_volume(2, 100))


def test_an_integral_that_cancels_ends_and_says_so():
    result = phase_space_integral(lambda p: cosine(p[:, 0]), 100, [0, 0], seed=0)
    assert_agrees(result, 0)
    assert "cancel" in repr(result)


@pytest.mark.parametrize(
    ("f", "n", "message"),
    [
        (lambda p: 1 / (1 + cosine(p[:, 0])), 2, "diverges"),
        (lambda p: 1 + 1e-3 / abs(cosine(p[:, 0]) - 0.3), 2, "diverges"),
        (lambda p: 1 / mass2(p, 0, 1), 3, "diverges"),
        (lambda p: 1 / pt(p[:, 0]) ** 3, 2, "diverges"),
        (lambda p: np.sqrt(p[:, 0, 3]), 2, "nan at the momenta"),
        (lambda p: p[:, 0], 2, "return n real numbers"),
        (lambda p: p[:, 0, 0] * 1j, 2, "complex"),
        (lambda p: 0.0, 2, "zero"),
    ],
)
def test_bad_integrands(f, n, message):
    with pytest.raises(ValueError, match=message):
        phase_space_integral(f, 100, [0] * n, seed=0)


def test_a_numba_matrix_element_gets_the_factor_for_identical_particles():
    @numba.njit
    def unit(momenta):
        return np.ones(len(momenta))

    sigma = Process("e+ e- > a a a", 100, matrix_element=unit).cross_section(seed=0)
    assert sigma.value == pytest.approx(PB * massless_volume(3, 100) / (2 * S) / 6, rel=1e-9)


def test_protons_take_a_dict_and_imply_the_other_beam_order():
    names = ["g g > t t~", *(f"{q} {q}~ > t t~" for q in "udsc"), "u~ u > t t~"]
    own = Process("p p > t t~", 2000, matrix_element={name: MatrixElement(name) for name in names})
    built_in = Process("p p > t t~", 2000, fixed_alpha_s=0.118).cross_section(seed=0)
    assert_agrees(own.cross_section(3e-3, seed=1), built_in.value, built_in.error)
    with pytest.raises(ValueError, match="must be a dict"):
        Process("p p > t t~", 2000, matrix_element=MatrixElement(names[0]))
    with pytest.raises(ValueError, match="not one subprocess"):
        Process("p p > t t~", 2000, matrix_element={"g g > b b~": len})


def test_lhe_needs_a_unique_or_given_colour_flow(tmp_path):
    unique = Process("e+ e- > t t~ g", 500, matrix_element=lambda p: 1.0).generate(5, seed=0)
    (t, t_bar, g) = unique.colours[0, 2:].tolist()
    assert g == [t_bar[1], t[0]] != [0, 0]
    ambiguous = Process("u u~ > d d~", 500, matrix_element=lambda p: 1.0)
    with pytest.raises(ValueError, match="colour_flow"):
        ambiguous.generate(5, output=tmp_path / "a.lhe")
    assert not list(tmp_path.iterdir())
    assert len(ambiguous.generate(5, output=tmp_path / "a.root")) == 5
    flow = [[501, 0], [0, 502], [501, 0], [0, 502]]
    assert Process("u u~ > d d~", 500, matrix_element=len, colour_flow=flow).generate(1).colours[0].tolist() == flow
    with pytest.raises(ValueError, match="each tag on two particles"):
        Process("u u~ > d d~", 500, matrix_element=len, colour_flow=[[501, 0], [0, 502], [502, 0], [0, 501]])


def test_negative_weights_keep_their_sign():
    events = Process("e+ e- > mu+ mu-", 100, matrix_element=lambda p: cosine(p[:, 2]) + 0.5).generate(20_000, seed=0)
    np.testing.assert_array_equal(np.sign(events.weights), np.sign(cosine(events.momenta[:, 2]) + 0.5))
    assert len(set(np.abs(events.weights))) == 1
    assert_agrees(events.cross_section, 0.5 * PB * massless_volume(2, 100) / (2 * S))
    assert abs(events.weights.mean() - events.cross_section.value) < 4 * events.weights.std() / np.sqrt(len(events))


def test_a_long_tail_has_its_share_and_poisson_scatter_in_small_samples():
    def x_of(momenta):
        return 1e-8 + (1 - 1e-8) * (1 - cosine(momenta[:, 2])) / 2

    process = Process("e+ e- > mu+ mu-", 100, matrix_element=lambda p: x_of(p) ** -0.5)
    x = np.array([x_of(process.generate(100, seed=seed, threads=1).momenta) for seed in range(1000)])
    for edge in (1e-4, 1e-6):
        counts, expected = (x < edge).sum(axis=1), 100 * (np.sqrt(edge) - 1e-4) / (1 - 1e-4)
        assert abs(counts.mean() - expected) < 4 * np.sqrt(expected / len(x))
        assert abs(counts.var() / counts.mean() - 1) < 4 * np.sqrt(2 / len(x))


def test_events_follow_a_curved_ridge_with_few_calls(tmp_path):
    def along(p):
        return (p[:, 2, 1] + p[:, 2, 3]) / 2**0.5  # uniform on ±50, and a ring in θ and φ

    def ridge(p):
        return gaussian(along(p), 15, 0.02)

    process = Process("e+ e- > mu+ mu-", sqrt_s=100, matrix_element=ridge)
    events = process.generate(20_000, seed=0)
    assert_agrees(events.cross_section, PB * massless_volume(2, 100) / 100 / (2 * S))
    assert stats.kstest(along(events.momenta), stats.norm(15, 0.02).cdf).pvalue > 1e-3
    assert events.n_calls < 3e6  # from flat draws it would be 4e7
    process.save(tmp_path / "ridge.h5")
    again = hepnest.load(tmp_path / "ridge.h5", matrix_element=ridge).generate(20_000, seed=0)
    np.testing.assert_array_equal(again.momenta, events.momenta)
