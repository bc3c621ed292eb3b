import numpy as np
import pytest
from helpers import (
    JET_CUTS,
    PB,
    assert_agrees,
    assert_honest,
    build_model,
    cosine,
    delta_r,
    mass2,
    pt,
    rapidity,
    reference,
)
from scipy import stats

from hepnest import PDF, MatrixElement, Process
from hepnest.amplitudes.widths import two_body_width

MODEL = build_model()


def hardest(p):
    return np.take_along_axis(p, pt(p).argmax(axis=1)[:, None, None], axis=1)[:, 0]


OBSERVABLES = {
    "pT of the photon [GeV]": lambda p: pt(p[:, 4]),
    "m(mu+ mu-) [GeV]": lambda p: np.sqrt(mass2(p, 2, 3)),
    "rapidity of the mu-": lambda p: rapidity(p[:, 3]),
    "dR(photon, mu-)": lambda p: delta_r(p[:, 3], p[:, 4]),
    "m(u d~) [GeV]": lambda p: np.sqrt(mass2(p, 4, 5)),
    "cos(theta) of the mu- (+z is the e+ direction)": lambda p: cosine(p[:, 2]),
    "energy of the mu- [GeV]": lambda p: p[:, 2, 0],
    "cos(theta) of the (mu- vm~) system": lambda p: cosine(p[:, 2] + p[:, 3]),
    "m(e+ e-) [GeV]": lambda p: np.sqrt(mass2(p, 2, 3)),
    "rapidity of the (e+ e-) system": lambda p: rapidity(p[:, 2] + p[:, 3]),
    "pT of the e- [GeV]": lambda p: pt(p[:, 3]),
    "pT of the t [GeV]": lambda p: pt(p[:, 2]),
    "m(t t~) [GeV]": lambda p: np.sqrt(mass2(p, 2, 3)),
    "rapidity of the t": lambda p: rapidity(p[:, 2]),
    "rapidity of the (t t~) system": lambda p: rapidity(p[:, 2] + p[:, 3]),
    "pT of the hardest jet [GeV]": lambda p: pt(p[:, 4:]).max(axis=1),
    "m(j j) [GeV]": lambda p: np.sqrt(mass2(p, 4, 5)),
    "rapidity of the e+": lambda p: rapidity(p[:, 2]),
    "m(e+ ve) [GeV]": lambda p: np.sqrt(mass2(p, 2, 3)),
    "pT of the hardest gluon [GeV]": lambda p: pt(p[:, 2:]).max(axis=1),
    "pT of the softest gluon [GeV]": lambda p: pt(p[:, 2:]).min(axis=1),
    "rapidity of the hardest gluon": lambda p: rapidity(hardest(p[:, 2:])),
    "smallest dR between two outgoing gluons": lambda p: delta_r(p[:, [2, 2, 3]], p[:, [3, 4, 4]]).min(axis=1),
}


@pytest.mark.parametrize("run", reference("cross_sections")["runs"], ids=lambda run: run["process"])
def test_cross_section_and_histograms_match_madgraph(run):
    options = {key: run[key] for key in ("process", "sqrt_s", "cuts", "scale", "fixed_alpha_s") if key in run}
    events = Process(**options).generate(50_000 if "histograms" in run else 10_000, seed=0)
    assert not events.cross_section.caveat
    assert_agrees(events.cross_section, *run.get("independent_pb", (run["cross_section_pb"], run["error_pb"])))
    for histogram in run.get("histograms", []):
        values = OBSERVABLES[histogram["observable"]](events.momenta)
        ours = np.histogram(values, [-np.inf, *histogram["edges"], np.inf])[0]
        table = np.array([ours, [histogram["underflow"], *histogram["counts"], histogram["overflow"]]])
        assert stats.chi2_contingency(table[:, table.sum(axis=0) > 30]).pvalue > 1e-4, histogram["observable"]


def muon_pairs(sqrt_s):
    """Through a photon and a Z, in pb."""
    v = MODEL.parameters
    z = sqrt_s**2 / (sqrt_s**2 - v["MZ"] ** 2 + 1j * v["MZ"] * v["WZ"]) / (v["sw2"] * (1 - v["sw2"]))
    couplings = np.array([v["sw2"] - 0.5, v["sw2"]])
    return PB * np.pi / (3 * v["aEWM1"] ** 2 * sqrt_s**2) * np.sum(np.abs(1 + z * np.outer(couplings, couplings)) ** 2)


@pytest.mark.parametrize("sqrt_s", [0.5, 91.188, 3000])
def test_precision_is_reached(sqrt_s):
    sigma = Process("e+ e- > mu+ mu-", sqrt_s).cross_section(rtol=2e-4, seed=0)
    assert sigma.error <= 2e-4 * sigma.value
    assert_agrees(sigma, muon_pairs(sqrt_s))


@pytest.mark.parametrize("method", ["importance", "nested"])
def test_errors_are_honest(method):
    process = Process("e+ e- > mu+ mu-", 60)
    estimates = [process.cross_section(0.01, method=method, seed=seed, threads=1) for seed in range(100)]
    assert_honest([(estimate.value - muon_pairs(60)) / estimate.error for estimate in estimates])


def test_errors_are_honest_for_several_subprocesses():
    process = Process("p p > t t~ j", 13_000, cuts=["pt(j) > 30"])
    estimates = [process.cross_section(0.01, seed=seed, threads=1) for seed in range(100)]
    mean = np.mean([estimate.value for estimate in estimates])
    assert_honest([(estimate.value - mean) / estimate.error for estimate in estimates])


def test_nested_runs_add_up_subprocesses():
    process = Process("p p > t t~", 13_000, cuts=["pt(t) > 300"])
    sigma = process.cross_section(seed=0)
    assert_agrees(process.cross_section(0.02, method="nested", seed=0), sigma.value, sigma.error)


def test_one_particle_follows_the_parton_luminosity():
    mw, pdf = MODEL.parameters["MW"], PDF()
    y, weights = np.polynomial.legendre.leggauss(200)
    x1, x2 = (mw / 1960 * np.exp(sign * y * np.log(1960 / mw)) for sign in (1, -1))
    # The second beam is an antiproton.
    partons = sum(pdf.xf(a, x1, mw) * pdf.xf(b, x2, mw) for a, b in ((2, 1), (-1, -2), (4, 3), (-3, -4)))
    expected = PB * np.pi * np.sqrt(2) * MODEL.parameters["Gf"] / 3 * np.log(1960 / mw) * weights @ partons
    assert_agrees(Process("p p~ > w+", 1960).cross_section(seed=0), expected)


@pytest.mark.parametrize(("decay", "pdg"), [("t > b w+", 6), ("h > z z", 25)])
def test_two_body_widths(decay, pdg):
    parameters = {"MH": 300, "ymb": 0, "ymtau": 0}
    width = Process(decay, parameters=parameters).width(seed=0)
    others = Process("h > w+ w-", parameters=parameters).width(seed=1).value if pdg == 25 else 0
    assert width.value + others == pytest.approx(two_body_width(build_model(parameters), pdg), rel=1e-9)


def test_tau_decays_as_fermi_says():
    fermi = MODEL.parameters["Gf"] ** 2 * 1.777**5 / (192 * np.pi**3) * (1 + 0.6 * (1.777 / 80.419) ** 2)
    assert_agrees(Process("ta- > vt e- ve~").width(seed=0), fermi / (1 + (2.0476 / 80.419) ** 2))


def test_a_narrow_resonance_scales_with_its_width():
    """σ Γ = σ(ZH) Γ(H → b b̄)."""
    expected = Process("e+ e- > z h", 250).cross_section(2e-4, seed=0).value * Process("h > b b~").width(seed=0).value
    background = Process("e+ e- > z b b~", 250, parameters={"ymb": 0}).cross_section(2e-4, seed=0).value
    for share in (1e-3, 1e-6, 1e-12, 1e-16):
        sigma = Process("e+ e- > z b b~", 250, parameters={"WH": 125 * share}).cross_section(2e-4, seed=0)
        assert (sigma.value - background) * 125 * share == pytest.approx(expected, rel=0.02 if share > 1e-4 else 2e-3)


@pytest.mark.parametrize(
    ("process", "sqrt_s", "cuts", "subprocesses"),
    [
        ("e+ e- > mu+ mu- a", 91.188, ["pt(a) > 10", "dr(a, l) > 0.4", "dr(l, l) > 0.4"], None),
        ("a t > z t h", 1000, [], None),
        ("p p > w+ w- z", 13_000, [], [f"{q} {q}~ > w+ w- z" for q in "udsc"]),
    ],
)
def test_channels_agree_with_an_exploration_from_rambo(process, sqrt_s, cuts, subprocesses):
    own = {name: MatrixElement(name) for name in subprocesses} if subprocesses else MatrixElement(process)
    blind = Process(process, sqrt_s, cuts=cuts, matrix_element=own).cross_section(3e-3, seed=0)
    assert_agrees(Process(process, sqrt_s, cuts=cuts).cross_section(3e-3, seed=1), blind.value, blind.error)


@pytest.mark.parametrize("run", reference("more_cross_sections")["runs"], ids=lambda run: run["process"])
def test_other_set_ups_match_madgraph(run):
    sigma = Process(run["process"], scale=91.188, **run["options"]).cross_section(3e-3, seed=0)
    assert_agrees(sigma, run["value"], run["error"])


def test_a_tail_holds_its_share_of_the_events():
    events = Process("p p > t t~", 13_000).generate(300_000, seed=0)
    tail = Process("p p > t t~", 13_000, cuts=["m(t, t~) > 2000"]).cross_section(seed=0)
    expected = len(events) * tail.value / events.cross_section.value
    assert abs(np.sum(mass2(events.momenta, 2, 3) > 2000**2) - expected) < 4 * np.sqrt(expected)


def test_scales_and_couplings():
    events = Process("p p > t t~", 13_000, mu_f=100).generate(100, seed=0)
    np.testing.assert_allclose(events.mu_r, np.hypot(173, pt(events.momenta[:, 2])))
    np.testing.assert_allclose(events.alpha_s, PDF().alpha_s(events.mu_r))
    assert set(events.mu_f) == {100}
    events = Process("p p > e+ ve", 13_000, fixed_alpha_s=0.2).generate(100, seed=0)
    np.testing.assert_allclose(events.mu_f, np.sqrt(mass2(events.momenta, 2, 3)), rtol=1e-7)
    assert set(events.alpha_s) == {0.2}
    events = Process("e+ e- > t t~", 500, scale="MZ", parameters={"aS": 0.11}).generate(10, seed=0)
    np.testing.assert_allclose(events.alpha_s, 0.11)
    with pytest.warns(UserWarning, match="aS has no effect"):
        Process("p p > t t~", 13_000, parameters={"aS": 0.11})


@pytest.mark.parametrize(
    ("process", "options", "message"),
    [
        ("e+ e- > t t~", {"sqrt_s": 340}, "threshold at 346 GeV"),
        ("h > w+ w-", {"sqrt_s": None}, "threshold at 160.8"),
        ("e+ e- > t t~", {"cuts": ["e(t) > 1", "pt(t) > 300"]}, r"passes the cut 'pt\(t\) > 300'\.$"),
        ("e+ e- > t t~", {"cuts": ["y(t) > 0", "y(t~) > 0"]}, "together with"),
        ("e+ e- > t t~", {"cuts": ["m(t, t~) < 400"]}, "passes the cut"),
        ("e+ e- > z b b~", {"parameters": {"WH": 0}}, "pole of h > b b~ at 125 GeV.*WH"),
        ("p p > e+ ve", {"parameters": {"WW": 0}}, r"pole of w\+ > e\+ ve"),
        ("e- e- > e- e-", {}, r"e- goes along a beam.*pt\(e-\) > "),
        ("e+ e- > mu+ mu- a", {}, r"a is soft.*dr\(mu\+, a\) > "),
        ("p p > j j", {}, r"pt\(j\) > "),
        ("p p > j j", {"cuts": ["m(j, j) > 100"]}, "along a beam"),
        ("p p > j j", {"cuts": ["abs(eta(j)) < 2"]}, "j is soft"),
        ("p p > e+ e-", {}, r"m\(e\+, e-\) > "),
        ("p p > e+ ve j j", {"cuts": JET_CUTS[:2]}, r"dr\(j, j\) > "),
        ("p p > e+ ve j j", {"cuts": ["pt(j[1]) > 30", "dr(j, j) > 0.4"]}, "along a beam"),
        ("e+ e- > t t~ g", {}, "g is soft"),
        ("e- b > e- b", {}, "along a beam"),
        ("z e- > e- z", {"sqrt_s": 150}, "go on shell"),
        ("e+ e- > t t~", {"parameters": {"MW": 80}}, "derived from MZ, Gf and aEWM1"),
        ("e+ e- > t t~", {"parameters": {"MTOP": 170}}, "Did you mean 'MT'"),
        ("e+ e- > t t~", {"parameters": {"MT": -1}}, "negative"),
        ("e+ e- > t t~", {"parameters": {"MZ": 50}}, "no real W mass"),
        ("e+ e- > t t~", {"scale": 0}, "positive"),
        ("e+ e- > t t~", {"scale": "pz(t)"}, "must be positive"),
        ("p p > j j", {"scale": "pt(j)", "cuts": JET_CUTS}, "2 values"),
        ("e+ e- > t t~", {"sqrt_s": None}, "needs a collision energy"),
        ("e+ e- > t t~", {"sqrt_s": -5}, "positive"),
        ("e+ e- > mu+ muu-", {}, "Did you mean 'mu-'"),
        ("e+ e- mu+ mu-", {}, "Cannot read"),
        ("e+ e- > mu+ e-", {}, "no tree-level diagram"),
        ("e+ e- > mu+ mu- QED=1", {}, "raise the coupling orders"),
        ("e+ e- > mu+ mu- QDE=2", {}, "Unknown coupling order"),
        ("e+ e- > z", {}, "no phase space"),
        ("l+ l- > t t~", {}, "'l.' is several"),
        ("p p > g b", {}, "flavours is 5"),
        ("p p > j j j j j j", {}, "Amplitudes reach"),
    ],
)
def test_refusals(process, options, message):
    with pytest.raises(ValueError, match=message):
        Process(process, **{"sqrt_s": 500} | options).cross_section(0.1, seed=0)


@pytest.mark.parametrize(
    ("process", "options"),
    [
        ("p p > e+ ve", {}),
        ("p p > b b~", {}),
        ("p p > z j", {"cuts": ["pt(z) > 30"]}),
        ("p p > t j", {"parameters": {"MB": 0}}),
        ("e+ e- > e+ e-", {"cuts": ["abs(eta(l)) < 8"]}),
        ("e+ e- > mu+ mu- a", {"cuts": ["abs(eta(a)) < 3", "dr(a, l) > 0.4", "10 < m(mu+, mu-) < 400"]}),
        ("e+ e- > z b b~", {"parameters": {"WH": 0}, "cuts": ["abs(m(b, b~) - 125) > 5"]}),
    ],
)
def test_finite_processes_are_not_refused(process, options):
    sigma = Process(process, 500, **options).cross_section(0.01, seed=0)
    assert 0 < sigma.error <= 0.01 * sigma.value


def test_a_window_that_the_maps_cannot_follow_is_right_or_says_so():
    plain = Process("p p > e+ e-", 13_000, cuts=["abs(m(e+, e-) - 300) < 0.01"]).cross_section(0.01, seed=0)
    hidden = Process("p p > e+ e-", 13_000, cuts=["m(e+, e-) > 20", "abs(m(e+, e-)^2 - 300^2) < 6"])
    assert_agrees(hidden.cross_section(0.01, seed=0), plain.value, plain.error)
    with pytest.raises(ValueError, match=r"too little to explore|passes the cut"):
        Process("p p > e+ e-", 13_000, cuts=["m(e+, e-) > 20", "abs(m(e+, e-)^2 - 300^2) < 0.003"]).cross_section(0.01)


def test_an_unreachable_precision_is_refused():
    with pytest.raises(ValueError, match="less precision"):
        Process("e+ e- > mu+ mu-", 10).cross_section(rtol=1e-12)
