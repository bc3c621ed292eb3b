"""Lattice results against exact ones."""

import itertools
import math

import numpy as np
import pytest
from helpers import assert_honest, reference
from scipy.special import iv, logsumexp

from hepnest.lattice import Gauge, Ising, LocalAction, Phi4, Potts, partition_function
from hepnest.lattice.moves.totals import BALANCE, VIRIAL
from hepnest.lattice.volumes import Volumes, scatter

EXACT = reference("lattices")


def rows(kind, **wanted):
    found = [row for row in EXACT[kind] if wanted.items() <= row.items()]
    return {key: np.array([row[key] for row in found]) for key in found[0]}


def run(model, beta_max, atol=0.1, seed=1):
    return partition_function(model, beta_max, atol, seed=seed, threads=1)


def assert_matches(z, name, beta, exact, largest_error=math.inf):
    value, error = getattr(z, name)(beta), getattr(z, f"{name}_error")(beta)
    assert np.all(np.abs(value - exact) <= 4.5 * error + 1e-9), f"{name}: {value} ± {error} against {exact}"
    assert np.all(error <= largest_error)


def all_states(shape, values):
    return np.array(list(itertools.product(values, repeat=math.prod(shape)))).reshape(-1, *shape)


def bond_sum(states, term):
    return (
        sum(term(states, np.roll(states, -1, axis)) for axis in range(1, states.ndim)).reshape(len(states), -1).sum(1)
    )


def assert_matches_enumeration(z, energies, m):
    for beta in np.array([0, 0.1, 0.5, 1]) * z.beta_max:
        log_z, volume = logsumexp(-beta * energies), z.model.volume
        p = np.exp(-beta * energies - log_z)
        assert_matches(z, "log_z", beta, log_z, 0.1)
        assert_matches(z, "mean_action", beta, p @ energies)
        assert_matches(z, "specific_heat", beta, beta**2 * (p @ energies**2 - (p @ energies) ** 2) / volume)
        assert_matches(z, "magnetisation", beta, p @ abs(m), 0.03)
        assert_matches(z, "susceptibility", beta, beta * volume * (p @ m**2 - (p @ abs(m)) ** 2))
        assert_matches(z, "binder_cumulant", beta, 1 - p @ m**4 / (3 * (p @ m**2) ** 2))


@pytest.mark.parametrize("side", [4, 8, 16, 32])
def test_ising(side):
    exact = rows("ising", L=side)
    z = run(Ising((side, side)), 1.0, atol=0.2)
    assert_matches(z, "log_z", exact["beta"], exact["lnZ"], 0.2)
    assert_matches(z, "mean_action", exact["beta"], exact["energy_per_site"] * side**2)
    assert_matches(z, "specific_heat", exact["beta"], exact["heat_capacity_per_site"], 0.2)


@pytest.mark.parametrize("side", [4, 8])
def test_ising_density_of_states_has_the_gaps(side):
    energies, log_g, error = run(Ising((side, side)), 1.0).density_of_states()
    exact = np.array(EXACT["ising_density"][f"L{side}"])[np.rint((energies + 2 * side**2) / 4).astype(int)]
    assert list(energies[:2]) == [-2 * side**2, 8 - 2 * side**2]
    assert np.all((np.abs(log_g - np.log(exact)) < 4.5 * error)[energies <= 0])
    assert error[energies <= 0].max() < 0.1


@pytest.mark.parametrize("shape", [(2,), (13,), (2, 2), (3, 5), (1, 7), (2, 3, 2), (2, 2, 2, 2)])
def test_ising_of_any_shape(shape):
    spins = all_states(shape, (-1, 1))
    energies = -bond_sum(spins, np.multiply)
    assert np.array_equal(Ising(shape).action(spins), energies)
    assert_matches_enumeration(run(Ising(shape), 0.8), energies, spins.reshape(len(spins), -1).mean(1))


@pytest.mark.parametrize(("shape", "q"), [((3, 3), 3), ((2, 2, 2), 4), ((5,), 7), ((2, 2), 17), ((4, 3), 2)])
def test_potts_of_any_shape(shape, q):
    colours = all_states(shape, range(q))
    most = np.max([(colours == k).reshape(len(colours), -1).mean(1) for k in range(q)], axis=0)
    energies = -bond_sum(colours, lambda a, b: 1 * (a == b))
    assert_matches_enumeration(run(Potts(shape, q), 2.0), energies, (q * most - 1) / (q - 1))


@pytest.mark.parametrize(("section", "length", "q"), [((3,), 41, 2), ((2, 2), 24, 2), ((3,), 16, 4)])
def test_thin_lattices_whose_flat_walls_no_single_spin_can_move(section, length, q):
    layers, beta = all_states(section, range(q)), 2.0
    within, flat = bond_sum(layers, lambda a, b: 1 * (a == b)), layers.reshape(len(layers), -1)
    transfer = np.exp(beta * ((flat[:, None] == flat).sum(-1) + (within[:, None] + within) / 2))
    exact = logsumexp(length * np.log(np.linalg.eigvalsh(transfer)))
    assert_matches(run(Potts((*section, length), q), beta, 0.04), "log_z", beta, exact, 0.04)


@pytest.mark.parametrize("side", [3, 4, 5])
def test_potts_with_ten_colours(side):
    exact = rows("potts", L=side)
    assert_matches(run(Potts((side, side)), 2.0, 0.04), "log_z", exact["beta"], exact["lnZ"], 0.04)


def test_first_order_transition():
    z, bulk = run(Potts((16, 16), q=10), 1.5, 0.15), EXACT["potts_infinite"]
    peak = z.transition()
    # The q ordered phases shift the peak by ln q over the latent heat of the lattice.
    assert peak.beta == pytest.approx(bulk["beta_c"] - math.log(10) / (256 * bulk["latent_heat"]), abs=0.004)
    assert peak.latent_heat == pytest.approx(bulk["latent_heat"], abs=0.08)
    assert z.log_z(bulk["beta_c"]) - 256 * bulk["lnZ_per_site_at_beta_c"] == pytest.approx(math.log(11), abs=0.5)
    energies, p = z.action_distribution(peak.beta)
    ordered, between, disordered = (p[np.abs(energies / 256 + e).argmin()] for e in (1.7, 1.28, 0.92))
    assert between < min(ordered, disordered) / 3


def test_continuous_transition_and_none():
    peak = run(Ising((16, 16)), 0.6).transition()
    assert abs(peak.beta - 0.43150) < 4 * peak.beta_error < 0.01  # from Kaufman's formula
    assert peak.latent_heat is None
    far_below = run(Ising((9, 9)), 50).transition()
    assert abs(far_below.beta - 0.42510) < 4 * far_below.beta_error < 0.01
    assert run(Ising((16, 16)), 0.3).transition() is None
    assert run(Phi4((4, 4), m2=1, lam=0), 1).transition() is None


@pytest.mark.parametrize(
    ("shape", "m2"), [((2, 2), 0.01), ((8, 8), 0.25), ((7,), 3), ((3, 2, 5), 1), ((2, 2, 2, 2), 0.01)]
)
def test_free_scalar_at_every_beta(shape, m2):
    waves = np.meshgrid(*[4 * np.sin(np.pi * np.arange(side) / side) ** 2 for side in shape])
    n, beta, z = math.prod(shape), np.array([1e-6, 0.3, 2.0]), run(Phi4(shape, m2=m2, lam=0), 2.0, 0.05)
    log_z_at_1 = np.log(2 * np.pi / (m2 + sum(waves))).sum() / 2
    assert_matches(z, "log_z", beta, log_z_at_1 - n / 2 * np.log(beta), 0.05)
    assert_matches(z, "mean_action", beta, n / 2 / beta)
    assert_matches(z, "magnetisation", beta, np.sqrt(2 / (np.pi * beta * m2 * n)))
    actions, log_g, error = z.density_of_states()
    assert np.all(np.abs(log_g - log_z_at_1 - (n / 2 - 1) * np.log(actions) + math.lgamma(n / 2)) < 4 * error)


def test_phi4_action_distribution_has_both_flanks():
    z = run(Phi4((6, 6), m2=-2, lam=1), 1.0)
    actions, p = z.action_distribution(1.0)
    assert np.trapezoid(p, actions) == pytest.approx(1, abs=0.03)
    assert np.trapezoid(p * actions, actions) == pytest.approx(z.mean_action(1.0), abs=0.3)


@pytest.mark.parametrize("row", EXACT["phi4"], ids=str)
def test_small_phi4(row):
    assert_matches(run(Phi4((row["L"],) * 2, m2=row["m2"], lam=1), 1.0, 0.01), "log_z", 1.0, row["lnZ"], 0.01)


@pytest.mark.parametrize(("m2", "lam"), [(-3, 0.7), (0, 2), (2, 1e-3)])
def test_phi4_at_every_beta_against_quadrature(m2, lam):
    z = run(Phi4((3,), m2=m2, lam=lam), 2.5, 0.01)
    for beta in (0.01, 0.4, 2.5):
        reach = min(3 * (beta * lam) ** -0.25 + 1, 6 / math.sqrt(beta * max(m2, 1e-9)))
        phi = all_states((3,), np.linspace(-reach, reach, 61))
        actions = bond_sum(phi, lambda a, b: (a - b) ** 2 / 2 + m2 * a**2 / 2 + lam * a**4)
        p = np.exp(-beta * actions - logsumexp(-beta * actions))
        assert_matches(z, "log_z", beta, logsumexp(-beta * actions) + 3 * math.log(reach / 30), 0.01)
        assert_matches(z, "mean_action", beta, p @ actions)
        assert_matches(z, "specific_heat", beta, beta**2 * (p @ actions**2 - (p @ actions) ** 2) / 3)
        assert_matches(z, "magnetisation", beta, p @ np.abs(phi.mean(1)))


@pytest.mark.parametrize("group", ["U1", "SU2", "SU3"])
@pytest.mark.parametrize("shape", [(2, 2), (8, 2)])
def test_gauge_in_two_dimensions(group, shape):
    exact = rows("gauge", group=group, L=math.isqrt(math.prod(shape)))  # only the area matters
    z = run(Gauge(shape, group), exact["beta"].max(), 0.05)
    assert_matches(z, "log_z", exact["beta"], exact["lnZ"], 0.05)
    assert_matches(z, "plaquette", exact["beta"], exact["plaquette"], 0.01)
    if group == "U1":
        seen = exact["mean_Q2"] > 1e-3
        assert_matches(z, "topological_susceptibility", exact["beta"][seen], exact["mean_Q2"][seen] / z.model.volume)


def test_gauge_in_three_dimensions_at_strong_coupling():
    beta, z = 0.5, run(Gauge((4, 3, 5), "U1"), 0.5, 0.02)
    u = iv(1, beta) / iv(0, beta)
    assert_matches(z, "log_z", beta, 180 * (math.log(iv(0, beta)) - beta) + 2 * 60 * u**6, 0.02)  # plaquettes and cubes


@pytest.mark.parametrize(
    "model",
    [Phi4((4, 5), 1, 1), Phi4((3, 3, 2), 0.3, 0), *(Gauge((3, 2, 3), g) for g in ("U1", "SU2", "SU3"))],
    ids=repr,
)
def test_balances_vanish_and_steady_the_slack(model):
    survey = run(model, 2.0)._survey
    sums = survey.totals.sum(axis=0)[..., [BALANCE] + [VIRIAL] * isinstance(model, Phi4)]
    pulls = sums.mean(axis=0) / sums.std(axis=0) * math.sqrt(len(sums) - 3)
    assert np.all(np.abs(pulls.mean(axis=0)) < 0.5)
    plain = survey.totals.copy()
    plain[..., [BALANCE, VIRIAL]] = 0
    steady, noisy = (Volumes(survey.ceilings, totals, False).mean_slacks for totals in (survey.totals, plain))
    assert np.median(scatter(steady) / scatter(noisy)) < 0.7


def test_users_discrete_model_with_incommensurate_energies():
    def site(s):
        return 0.7 * s * s - 0.137 * s

    spins = all_states((3, 3), (-1, 0, 1))
    model = LocalAction((3, 3), site=site, bond=lambda a, b: -a * b + 0.3 * a * b * b, values=(-1, 0, 1))
    energies = bond_sum(spins, lambda a, b: site(a) / 2 - a * b + 0.3 * a * b * b)
    assert model.action(spins) == pytest.approx(energies)
    assert_matches_enumeration(z := run(model, 1.0), energies, spins.mean((1, 2)))
    actions, p = z.action_distribution(0.8)
    assert np.trapezoid(p, actions) == pytest.approx(1, abs=0.03)
    assert np.trapezoid(p * actions, actions) == pytest.approx(z.mean_action(0.8), abs=0.5)


@pytest.mark.parametrize("values", [range(20), (0, 0.01, 2, 2.01)], ids=["many", "two scales"])
def test_users_discrete_model_whose_levels_span_a_wide_range(values):
    z, x = run(LocalAction(6, bond=lambda a, b: (a - b) ** 2, values=values), 1.0), np.array(values)
    exact = math.log(np.sum(np.linalg.eigvalsh(np.exp(-((x[:, None] - x) ** 2))) ** 6))
    assert_matches(z, "log_z", 1.0, exact, 0.1)


def strip_log_z(model, beta, points, site, bond, measure=1.0):
    """By the transfer matrix along the last axis, on a grid of values."""
    width, length = model.shape
    rings = np.array(list(itertools.product(points, repeat=width)))
    own = site(rings).sum(axis=1) + bond(rings, np.roll(rings, 1, axis=1)).sum(axis=1)
    matrix = np.exp(-beta * (bond(rings[:, None], rings).sum(axis=2) + (own[:, None] + own) / 2)) * measure**width
    return math.log(np.sum(np.linalg.eigvalsh(matrix) ** length))


def test_users_model_sheds_its_walls_on_a_thin_lattice():
    def bond(a, b):
        return -a * b

    model = LocalAction((3, 16), bond=bond, values=(-1, 1))
    assert_matches(run(model, 1.0, 0.04), "log_z", 1.0, strip_log_z(model, 1.0, (-1, 1), np.zeros_like, bond), 0.04)


def test_users_model_crosses_between_wells():
    terms = {"site": lambda a: 3 * (a * a - 1) ** 2, "bond": lambda a, b: 0.5 * (a - b) ** 2}
    model, (points, step) = LocalAction((2, 10), interval=(-2, 2), **terms), np.linspace(-2, 2, 41, retstep=True)
    assert_matches(run(model, 2.0), "log_z", 2.0, strip_log_z(model, 2.0, points, measure=step, **terms), 0.1)


def test_users_model_unwinds():
    z = run(LocalAction(32, bond=lambda a, b: -math.cos(a - b), interval=(0, 2 * math.pi)), 8.0)
    assert_matches(z, "log_z", 8.0, math.log(sum((2 * math.pi * iv(n, 8.0)) ** 32 for n in range(-9, 10))), 0.1)


def test_users_continuous_model():
    z = run(LocalAction(6, bond=lambda a, b: -math.cos(a - b), interval=(0, 2 * math.pi)), 3.0, 0.03)
    beta = np.array([0, 1, 3.0])
    exact = np.log(sum(iv(n, beta) ** 6 for n in range(-9, 10))) + 6 * math.log(2 * math.pi)
    assert_matches(z, "log_z", beta, exact, 0.03)


@pytest.mark.parametrize(
    ("model", "beta"),
    [(Ising((6, 5)), 0.45), (Potts((4, 4), 5), 1.2), (Phi4((4, 3), -2, 0.5), 0.6)]
    + [(Gauge((2, 3, 2), group), 2.5) for group in ("U1", "SU2", "SU3")],
    ids=repr,
)
def test_configurations_are_canonical(model, beta):
    z = run(model, 1.2 * beta)
    found = z.configurations(beta, 500, seed=2, threads=1)
    actions = model.action(found)
    assert len(actions) == 500
    assert abs(actions.mean() - z.mean_action(beta)) < 4.5 * math.hypot(
        actions.std() / 500**0.5, z.mean_action_error(beta)
    )
    assert beta**2 * actions.var() / model.volume == pytest.approx(z.specific_heat(beta), rel=0.35)
    if isinstance(model, Gauge):
        assert np.allclose(found @ found.conj().swapaxes(-1, -2), np.eye(found.shape[-1]))
        assert model.group == "U1" or np.allclose(np.linalg.det(found), 1)


def test_users_observable():
    beta, spins = 0.35, all_states((4, 4), (-1, 1))
    weights = np.exp(beta * bond_sum(spins, np.multiply))
    found = run(Ising((4, 4)), 0.5).expectation(lambda s: np.mean(s * np.roll(s, 2, 0)), beta, 3000, seed=3, threads=1)
    exact = np.average((spins * np.roll(spins, 2, 1)).mean((1, 2)), weights=weights)
    assert abs(found.value - exact) < 4 * found.error < 0.06


def test_errors_are_honest():
    exact = rows("ising", L=8, beta=0.5)["lnZ"][0]
    runs = [run(Ising((8, 8)), 0.5, seed=seed) for seed in range(30)]
    assert_honest([(z.log_z(0.5) - exact) / z.log_z_error(0.5) for z in runs])
