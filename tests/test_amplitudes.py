import itertools
import math
from collections import Counter

import numpy as np
import pytest
from helpers import NO_WIDTHS, build_model, collisions, dot, reference

from hepnest import MatrixElement, Process
from hepnest.amplitudes import kernel
from hepnest.amplitudes.colour import links_of
from hepnest.amplitudes.currents import Currents
from hepnest.amplitudes.wavefunctions import LEG_SLOTS, MOMENTUM
from hepnest.amplitudes.widths import two_body_width

MADGRAPH = reference("matrix_elements")["processes"]
UNSTABLE = {6, 23, 24, 25}


def assert_matches_madgraph(case, key, parameters):
    points = [point for point in case["points"] if point[key] is not None]
    symmetry = math.prod(map(math.factorial, Counter(case["pdg"][case["n_initial"] :]).values()))
    ours = MatrixElement(case["process"], parameters=parameters)([point["momenta"] for point in points])
    np.testing.assert_allclose(ours / symmetry, [point[key] for point in points], rtol=1e-9)


def by_process(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case["process"])


@by_process(reference("more_matrix_elements")["processes"])
def test_madgraph_on_other_processes_and_models(case):
    ours = MatrixElement(case["process"], **case["options"])(case["momenta"])
    np.testing.assert_allclose(ours, case["m2"], rtol=case["rtol"])


@by_process(MADGRAPH)
def test_madgraph_without_widths(case):
    assert_matches_madgraph(case, "m2_zero_widths", NO_WIDTHS)


@by_process([case for case in MADGRAPH if not UNSTABLE & set(map(abs, case["pdg"]))])
def test_madgraph_with_widths(case):
    assert_matches_madgraph(case, "m2_zero_tchannel_widths", {})


def test_five_gluons_follow_the_parke_taylor_formula():
    p = collisions([0] * 5)
    s = {pair: dot(p[:, pair[0]], p[:, pair[1]]) for pair in itertools.permutations(range(5), 2)}
    rings = sum(
        1 / np.prod([s[ring[k - 1], ring[k]] for k in range(5)], axis=0) for ring in itertools.permutations(range(5))
    )
    expected = 27 / 16 * (4 * np.pi * 0.1) ** 3 * sum(v**4 for v in s.values()) / 2 * rings / 10
    np.testing.assert_allclose(MatrixElement("g g > g g g", alpha_s=0.1)(p), expected, rtol=1e-10)


@pytest.mark.parametrize("process", ["g g > g g g g", "w+ a > w+ z h", "u g > u d d~ a", "u u > u u g QED=2 QCD=3"])
def test_linear_and_circular_polarisations_give_one_sum(process):
    m2 = MatrixElement(process)
    p = collisions(m2.masses)
    drawn = m2._amplitude.draw(p, np.full(len(p), m2.alpha_s), np.random.default_rng(0))
    np.testing.assert_allclose(drawn.squared, m2(p), rtol=1e-10)


def test_gluon_helicities_and_flows_follow_the_parke_taylor_formula():
    amplitude, n = MatrixElement("g g > g g g")._amplitude, 50_000
    p = collisions([0] * 5, n=1)
    drawn = amplitude.draw(np.repeat(p, n, axis=0), np.full(n, 0.1), np.random.default_rng(0))
    s = np.array([[dot(p[:, a], p[:, b])[0] for a in range(5)] for b in range(5)])
    by_flow = np.array([1 / math.prod(s[link] for link in links_of(flow)) for flow in amplitude.leading_flows])
    pairs = list(itertools.combinations(range(5), 2))
    outgoing = drawn.helicities * [-1, -1, 1, 1, 1]
    is_minority = outgoing == -outgoing.sum(axis=1, keepdims=True)
    for counts, shares in (
        (np.bincount(drawn.flows, minlength=24), by_flow),
        (
            np.array([is_minority[:, pair].all(axis=1).sum() for pair in pairs]),
            np.array([s[pair] ** 4 for pair in pairs]),
        ),
    ):
        expected = n * shares / shares.sum()
        assert np.all(np.abs(counts - expected) < 5 * np.sqrt(expected + 1))


def test_seven_gluons_are_symmetric():
    """The minimal colour basis singles out the first two legs, so this is a strong check."""
    m2, p = MatrixElement("g g > g g g g g"), collisions([0] * 7)
    np.testing.assert_allclose(m2(p[:, [1, 0, 4, 6, 2, 3, 5]]), m2(p), rtol=1e-10)


@pytest.mark.parametrize(
    ("process", "leg", "options"),
    [
        ("g g > t t~ g", 0, {}),
        ("u d~ > w+ g g", 4, {"parameters": NO_WIDTHS}),
        ("e+ e- > w+ w- a", 4, {"parameters": NO_WIDTHS}),
        ("u d > u d g a", 5, {}),
        ("g g > g g g", 3, {}),
        ("g g > h g g", 3, {"model": "heft"}),
        ("u u~ > h d d~ g", 5, {"model": "heft"}),
        ("e+ e- > e- ve~ u d~ a", 6, {"complex_mass": True}),
        ("g g > b e+ ve b~ d u~", 0, {"complex_mass": True}),
    ],
)
def test_ward_identity(monkeypatch, process, leg, options):
    """With a polarisation replaced by the momentum, the amplitude vanishes."""
    m2 = MatrixElement(process, **options)
    physical = Currents._external

    def longitudinal(self, line):
        momentum = self.graph.input(4, kernel.FIRST_LEG_SLOT + LEG_SLOTS * leg + MOMENTUM, is_real=True)
        return dict.fromkeys(physical(self, line), momentum) if line.legs == 1 << leg else physical(self, line)

    monkeypatch.setattr(Currents, "_external", longitudinal)
    p = collisions(m2.masses)
    gauge_part = MatrixElement(process, **options)(p)
    assert np.all(gauge_part / p[:, leg, 0] ** 2 < 1e-22 * m2(p))


@pytest.mark.parametrize("process", ["g g > t t~ g", "w+ w- > z z h", "u d~ > e+ ve a g", "b b~ > ta+ ta- h"])
def test_lorentz_invariance(process):
    from scipy.linalg import expm

    m2, generator = MatrixElement(process, parameters=NO_WIDTHS), np.random.default_rng(1).normal(size=(4, 4))
    transformation = expm(0.5 * (generator - generator.T) @ np.diag([1, -1, -1, -1]))
    p = collisions(m2.masses)
    np.testing.assert_allclose(m2(p @ transformation.T), m2(p), rtol=1e-9)


def test_crossing():
    """One function of s, t and u serves every channel, with a sign for each fermion crossed."""

    def two_quarks_two_gluons(s, t, u):
        return (4 * np.pi * 0.118) ** 2 * 256 * (t**2 + u**2) * (1 / (6 * t * u) - 3 / (8 * s**2))

    p = collisions([0] * 4)
    s, t, u = 2 * dot(p[:, 0], p[:, 1]), -2 * dot(p[:, 0], p[:, 2]), -2 * dot(p[:, 0], p[:, 3])
    np.testing.assert_allclose(256 * MatrixElement("g g > u u~")(p), two_quarks_two_gluons(s, t, u), rtol=1e-11)
    np.testing.assert_allclose(36 * MatrixElement("u u~ > g g")(p), two_quarks_two_gluons(s, t, u), rtol=1e-11)
    np.testing.assert_allclose(96 * MatrixElement("u g > u g")(p), -two_quarks_two_gluons(t, s, u), rtol=1e-11)


def test_orders_add_up_where_they_cannot_interfere():
    p = collisions([0] * 4)
    strong, weak, both = (MatrixElement(f"u u~ > c c~ {orders}")(p) for orders in ("", "QCD=0", "QED=2"))
    np.testing.assert_allclose(strong + weak, both, rtol=1e-12)
    np.testing.assert_allclose(MatrixElement("u u~ > c c~ QED==2")(p), weak, rtol=1e-12)


def test_an_external_species_keeps_its_width_only_if_its_pole_can_be_reached():
    for process, matters in (("g g > t t~ g", False), ("g g > t w- b~", True)):
        default, stable = MatrixElement(process), MatrixElement(process, parameters={"WT": 0})
        p = collisions(default.masses)
        assert np.array_equal(default(p), stable(p)) != matters


def test_yukawa_couplings_and_widths_follow_masses_unless_set():
    model = build_model()
    assert two_body_width(model, 6) == pytest.approx(model.parameters["WT"], rel=1e-4)
    nine_doublets = 9 * model.parameters["Gf"] * model.parameters["MW"] ** 3 / (6 * np.sqrt(2) * np.pi)
    assert two_body_width(build_model({"MTA": 0}), 24) == pytest.approx(nine_doublets, rel=1e-12)
    decays = [Process(f"z > {products}").width().value for products in ("j j", "b b~", "l+ l-", "ta+ ta-", "vl vl~")]
    assert two_body_width(model, 23) == pytest.approx(sum(decays), rel=1e-9)
    changed = build_model({"mt": 180}).parameters
    assert (changed["ymt"], changed["WZ"]) == (180, model.parameters["WZ"])
    ratio = (changed["MW"] / 180) ** 2
    massless_b = changed["Gf"] * 180**3 / (8 * np.sqrt(2) * np.pi) * (1 - ratio) ** 2 * (1 + 2 * ratio)
    assert changed["WT"] == pytest.approx(massless_b, rel=4 * (4.7 / 180) ** 2)
    assert build_model({"MT": 180, "ymt": 160, "WT": 2}).parameters.items() >= {"ymt": 160, "WT": 2}.items()


def test_any_array_of_momenta_is_taken():
    m2, p = MatrixElement("e+ e- > mu+ mu-"), collisions([0] * 4, n=13)
    frozen = np.asfortranarray(p)
    frozen.flags.writeable = False
    np.testing.assert_array_equal(m2(frozen), m2(p))
    assert m2(p[0].tolist()) == m2(p)[0]
    assert m2(p[:0]).shape == (0,)
    with pytest.raises(ValueError, match=r"shape \(n, 4, 4\)"):
        m2(p[:, 2:])
    with pytest.raises(ValueError, match="'p' stands for several"):
        MatrixElement("p p > t t~")
