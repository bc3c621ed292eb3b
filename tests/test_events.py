import functools
import gzip
import tracemalloc
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pylhe
import pytest
import uproot
import vector
import yaml
from helpers import JET_CUTS, build_model, dot, mass2, pt, shower

from hepnest import Process

PARTICLES = build_model().particles
SAMPLES = {
    "leptons": ("e+ e- > mu- vm~ u d~", 240, {}),
    "ttbar": ("p p > t t~", 13_000, {}),
    "w_jets": ("p p > e+ ve j j", 13_000, {"cuts": JET_CUTS}),
    "jets": ("p p > j j j", 13_000, {"cuts": JET_CUTS}),
    "g_b": ("p p > g b", 13_000, {"cuts": ["pt(g) > 30"], "parameters": {"MB": 0}}),
    "g_bbar": ("p p > g b~", 13_000, {"cuts": ["pt(g) > 30"], "parameters": {"MB": 0}}),
    "chain": ("p p > t t~, (t > b w+, w+ > j j), t~ > b~ l- vl~", 13_000, {}),
    "sum": (["p p > e+ ve", "p p > e+ ve j"], 13_000, {"cuts": ["pt(j) > 30"], "scale_variations": True}),
    "higgs_jet": ("p p > h j, h > a a", 13_000, {"cuts": ["pt(j) > 30"], "model": "heft"}),
    "radiation": ("e+ e- > z h, z > mu+ mu-", 250, {"isr": True, "polarisation": (0.3, -0.8)}),
    "lepton_proton": ("e- p > ve j", None, {"beam_energies": (60, 7000)}),
    "nested_resonances": ("p p~ > b e+ ve t~", 1960, {}),
}
every_sample = pytest.mark.parametrize("name", SAMPLES)


@functools.cache
def process(name):
    text, sqrt_s, options = SAMPLES[name]
    return Process(text, sqrt_s, **options)


def read_lhe(path):
    file = pylhe.LHEFile.fromfile(path)
    return file.init, list(file.events)


def assert_balanced(ins, outs):
    """Momentum, charge and colour at one vertex."""
    totals = [np.sum([(p.e, p.px, p.py, p.pz, PARTICLES[p.id].charge) for p in side], axis=0) for side in (ins, outs)]
    np.testing.assert_allclose(*totals, atol=1e-7)
    starts = [p.color1 for p in ins] + [p.color2 for p in outs]
    ends = [p.color2 for p in ins] + [p.color1 for p in outs]
    assert sorted(filter(None, starts)) == sorted(set(filter(None, ends)))


@every_sample
def test_lhe_reads_back_and_balances_at_every_vertex(tmp_path, name):
    events = process(name).generate(500, seed=0)
    events.write(tmp_path / "events.lhe.gz")
    init, read = read_lhe(tmp_path / "events.lhe.gz")
    assert init.procInfo[0].xSection == pytest.approx(events.cross_section.value)
    assert [event.eventinfo.weight for event in read] == pytest.approx([events.cross_section.value] * 500)
    external = [[(p.id, p.e, p.px, p.py, p.pz) for p in event.particles if p.status != 2] for event in read]
    expected = np.dstack([events.pdg, events.momenta])[events.pdg != 0]
    np.testing.assert_allclose(np.concatenate(external), expected, rtol=1e-11)
    for event in read:
        particles = event.particles
        assert event.eventinfo.scale > 0
        assert_balanced(particles[:2], [p for p in particles if (p.mother1, p.mother2) == (1, 2)])
        for line, p in enumerate(particles, start=1):
            colour = PARTICLES[p.id].colour
            assert (p.color1 > 0, p.color2 > 0) == (colour in (3, 8), colour in (-3, 8))
            assert p.color1 != p.color2 or colour == 1
            assert p.mother1 < line
            assert p.e**2 - p.px**2 - p.py**2 - p.pz**2 == pytest.approx(p.m**2, abs=1e-9 * p.e**2)
            if p.status == 2:
                assert_balanced([p], [q for q in particles if q.mother1 == q.mother2 == line])


@every_sample
def test_pythia_showers_every_event(tmp_path, name):
    file = process(name).generate(200, output=tmp_path / "events.lhe.gz", seed=0)
    for pythia in shower(file.path, 200):
        assert pythia.event.size() > pythia.process.size()
    assert pythia.infoPython().sigmaGen() * 1e9 == pytest.approx(file.cross_section.value, rel=1e-6)


def test_a_dominant_resonance_is_written_within_fifteen_widths(tmp_path):
    events = Process("p p > e+ ve", 13_000).generate(3000, seed=0)
    events.write(tmp_path / "w.lhe")
    masses = np.sqrt(mass2(events.momenta, 2, 3))
    near = np.abs(masses - 80.419) < 15 * 2.0476
    assert 0.9 < near.mean() < 1
    for event, mass, is_near in zip(read_lhe(tmp_path / "w.lhe")[1], masses, near, strict=True):
        assert [(p.id, p.m) for p in event.particles if p.status == 2] == [(24, pytest.approx(mass))] * int(is_near)


def test_a_weak_resonance_is_not_written():
    assert not Process("u u~ > d d~ QED=2", 70, cuts=["pt(j) > 20"]).generate(200, seed=0).resonances.any()


def test_colour_flows_follow_their_leading_colour_weights():
    """For q g → q g, the flow in which the quarks are not joined through the s channel has the share s²/(s² + u²)."""
    events = Process("u g > u g", 100, cuts=["pt(j) > 45"]).generate(40_000, seed=0)
    p = events.momenta
    s, u = dot(p[:, 0], p[:, 1]), dot(p[:, 0], p[:, 3])
    annihilates = events.colours[:, 0, 0] == events.colours[:, 1, 1]
    assert annihilates.mean() == pytest.approx(np.mean(u**2 / (s**2 + u**2)), abs=0.008)
    quarks = Process("u u~ > d d~", 100).generate(100, seed=0).colours
    np.testing.assert_array_equal(quarks[:, 0], quarks[:, 2])


def test_flavours_and_beams():
    events = Process("p p~ > l+ vl", 1960).generate(20_000, seed=0)
    assert np.all(events.momenta[:, 0, 3] > 0)
    np.testing.assert_allclose(events.momenta[:, :2, 0], 980 * events.x)
    counts = Counter(map(tuple, events.pdg[:, :2].tolist()))
    assert set(counts) == {(2, -1), (-1, 2), (4, -3), (-3, 4)}
    assert counts[2, -1] > 4 * counts[-1, 2]
    assert np.mean(events.pdg[:, 2] == -11) == pytest.approx(0.5, abs=0.015)
    assert set(Process("e+ e- > j j", 91).generate(200, seed=0).pdg[:, 2]) == {1, 2, 3, 4}


def test_a_one_sided_cut_sees_the_laboratory_frame():
    whole, forward = (Process("p p > e+ ve", 13_000, cuts=cuts).generate(5000, seed=0) for cuts in ([], ["y(e+) > 0"]))
    assert forward.vectors.rapidity[:, 2].min() > 0
    assert forward.cross_section.value / whole.cross_section.value == pytest.approx(0.5, abs=0.01)


def test_a_changed_mass_is_used_everywhere(tmp_path):
    heavy = Process("e+ e- > ta+ ta-", 10, parameters={"MTA": 4.0}).generate(100, output=tmp_path / "tau.lhe", seed=0)
    massless = Process("e+ e- > mu+ mu-", 10).cross_section(seed=0)
    assert heavy.cross_section.value / massless.value == pytest.approx(0.6 * (3 - 0.6**2) / 2, rel=5e-3)
    tau = read_lhe(heavy.path)[1][0].particles[2]
    assert (tau.m, np.linalg.norm([tau.px, tau.py, tau.pz])) == pytest.approx((4, 3))


def test_exactly_n_distinct_events():
    events = process("w_jets").generate(10_000, seed=0)
    assert len(events) == len(np.unique(events.momenta[:, 2, 1])) == 10_000
    assert events.momenta.shape == (10_000, 6, 4)
    assert events.n_calls > 10_000
    np.testing.assert_allclose(events.vectors.pt, pt(events.momenta))
    assert np.shares_memory(events.vectors, events.momenta)
    assert events.vectors.pt[:, 4:].min() > 30


def test_the_seed_alone_fixes_the_events(tmp_path):
    def generate(**options):
        return Process("p p > t t~ j", 13_000, cuts=["pt(j) > 30"]).generate(30_000, **options)

    first, drawn = generate(seed=1, threads=1), generate()
    first.write(tmp_path / "kept.lhe.gz")
    generate(seed=1, threads=4, output=tmp_path / "streamed.lhe.gz")
    assert (tmp_path / "kept.lhe.gz").read_bytes() == (tmp_path / "streamed.lhe.gz").read_bytes()
    np.testing.assert_array_equal(generate(seed=drawn.seed).momenta, drawn.momenta)
    px = np.concatenate([events.momenta[:, 2, 1] for events in (first, drawn, generate(seed=2), generate())])
    assert len(np.unique(px)) == len(px)


def test_earlier_jobs_do_not_change_a_result():
    used = Process("p p > t t~", 13_000)
    used.cross_section(3e-4)
    np.testing.assert_array_equal(
        used.generate(50, seed=1).momenta, Process("p p > t t~", 13_000).generate(50, seed=1).momenta
    )


def test_slices_and_selections_are_samples(tmp_path):
    events = process("ttbar").generate(20_000, seed=0)
    events[:10].write(tmp_path / "ten.lhe")
    assert len(read_lhe(tmp_path / "ten.lhe")[1]) == 10
    hard = events.selected(pt(events.momenta[:, 2]) > 200)
    direct = Process("p p > t t~", 13_000, cuts=["pt(t) > 200"]).cross_section(seed=0)
    assert abs(hard.cross_section.value - direct.value) < 4 * hard.cross_section.error < 0.1 * direct.value
    assert hard.weights.mean() == pytest.approx(hard.cross_section.value)


def test_weighted_events():
    weighted, plain = (process("w_jets").generate(40_000, weighted=flag, seed=0) for flag in (True, False))
    assert weighted.weights.std() > 0.3 * weighted.weights.mean()
    assert weighted.weights.mean() == pytest.approx(weighted.cross_section.value)
    hard = [events.weights * (pt(events.momenta[:, 2]) > 60) for events in (weighted, plain)]
    assert abs(hard[0].mean() - hard[1].mean()) < 4 * np.hypot(*np.std(hard, axis=1)) / 200


def test_bins_have_poisson_variance():
    samples = np.array([process("leptons").generate(4000, seed=seed, threads=1).momenta[:, 2:] for seed in range(100)])
    ratios = []
    for values in np.moveaxis(samples.reshape(100, 4000, 16), -1, 0):
        edges = np.quantile(values, np.linspace(0, 1, 21))
        counts = np.array([np.histogram(row, edges)[0] for row in values])
        ratios.append(counts.var(axis=0, ddof=1) / (0.95 * counts.mean(axis=0)))
    assert 0.9 < np.mean(ratios) < 1.1


def test_root_file_has_nanoaod_names(tmp_path):
    events = process("ttbar").generate(40_000, seed=0)
    process("ttbar").generate(40_000, output=tmp_path / "run:1.root", seed=0)
    with uproot.open({tmp_path / "run:1.root": None}) as file:
        assert file["Events"].classname == "TTree"
        arrays, runs = file["Events"].arrays(how="zip"), file["Runs"].arrays(library="np")
        assert yaml.safe_load(str(file["setup"]))["seed"] == 0
    particles = vector.Array(arrays.LHEPart)
    np.testing.assert_array_equal(particles.pdgId, events.pdg)
    np.testing.assert_allclose(particles.energy[:, 2:], events.momenta[:, 2:, 0], rtol=1e-5)
    np.testing.assert_allclose(particles.px[:, 2:], events.momenta[:, 2:, 1], atol=1e-3)
    np.testing.assert_allclose(particles.incomingpz[:, :2], events.momenta[:, :2, 3], rtol=1e-6)
    np.testing.assert_allclose(arrays.Generator_x1, events.x[:, 0], rtol=1e-6)
    np.testing.assert_allclose(arrays.genWeight, events.weights, rtol=1e-6)
    assert runs["genEventSumw"][0] / runs["genEventCount"][0] == pytest.approx(events.cross_section.value)


def test_the_header_holds_the_setup_and_keeps_text_as_text(tmp_path):
    def hostile(momenta):
        return momenta[:, 2, 0] > 0

    hostile.__name__ = "</header>]]> & <event> é"
    cuts = ["pt(t)<ht", "pt(t) > 1" + " and pt(t) < 900" * 100, hostile]
    Process("e+ e- > t t~", 500, cuts=cuts, parameters={"MT": 172.5}).generate(3, output=tmp_path / "a.lhe.gz", seed=77)
    text = gzip.decompress((tmp_path / "a.lhe.gz").read_bytes()).decode()
    assert text.startswith('<LesHouchesEvents version="3.0">\n')
    assert max(map(len, text.splitlines())) < 1024
    setup = yaml.safe_load(ElementTree.fromstring(text).find("header/hepnest").text)
    assert setup["cuts"] == [*cuts[:2], f"the function {hostile.__name__}"]
    assert (setup["seed"], setup["parameters"]["MT"], setup["orders"]) == (77, 172.5, "QCD=0 QED=2")


@pytest.mark.parametrize("scale", [1e-250, 1e-30, 9.9999999999996, 1e120])
def test_numbers_of_any_size_are_written_in_full(tmp_path, scale):
    events = Process("e+ e- > mu+ mu-", 10, mu_f=scale).generate(1, output=tmp_path / "a.lhe")
    assert read_lhe(events.path)[1][0].eventinfo.scale == pytest.approx(scale, rel=1e-11, abs=0)


def test_text_keeps_twelve_digits_and_whole_ids(tmp_path):
    events, rng = Process("e+ e- > mu+ mu-", 10).generate(3000, seed=0), np.random.default_rng(0)
    shape = events.momenta.shape
    digits = np.floor(rng.uniform(1, 10, shape) * (places := 10.0 ** rng.integers(0, 15, shape))) / places
    digits = np.where(rng.random(shape) < 0.1, 10 - 10 ** rng.uniform(-15, -9, shape), digits)
    events.momenta[:] = rng.choice([-1, 1], shape) * digits * 10.0 ** rng.integers(-12, 14, shape)
    events.pdg[:] = rng.choice([-1, 1], shape[:2]) * np.rint(10 ** rng.uniform(0, 10, shape[:2]))
    events.write(tmp_path / "a.lhe")
    particles = [particle for event in read_lhe(tmp_path / "a.lhe")[1] for particle in event.particles]
    assert [p.id for p in particles] == events.pdg.ravel().tolist()
    np.testing.assert_allclose([(p.e, p.px, p.py, p.pz) for p in particles], events.momenta.reshape(-1, 4), 5.01e-12)


def test_a_decay_is_written(tmp_path):
    file = Process("t > b e+ ve").generate(50, output=tmp_path / "t.lhe", seed=0)
    init, events = read_lhe(file.path)
    assert (init.initInfo.beamA, init.initInfo.beamB, file.cross_section.unit) == (6, 0, "GeV")
    for event in events:
        assert_balanced(event.particles[:1], [p for p in event.particles if p.mother1 == 1])


def test_memory_does_not_grow_with_a_streamed_sample(tmp_path):
    def peak(n):
        tracemalloc.start()
        Process("e+ e- > mu+ mu-", 10).generate(n, output=tmp_path / "a.lhe.gz", seed=0, threads=1)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1)  # the first job may also compile
    assert peak(1_500_000) < 1.2 * peak(300_000) < 2e8


def test_a_failure_leaves_the_old_file(tmp_path):
    output = tmp_path / "old.lhe"
    output.write_text("old")
    with pytest.raises(ValueError, match="diverges"):
        Process("e+ e- > mu+ mu-", 10, matrix_element=lambda p: 1 / pt(p[:, 2]) ** 3).generate(10, output=output)
    assert (list(tmp_path.iterdir()), output.read_text()) == ([output], "old")


@pytest.mark.parametrize(
    ("n", "options", "message"),
    [
        (10, {"output": "events.txt"}, "End its name with"),
        (10, {"output": "no/such/folder/a.lhe"}, "Cannot write"),
        (0, {}, "at least 1"),
        (2.5, {}, "whole number"),
        (1e13, {}, "output="),
        (10, {"seed": -1}, "seed"),
        (10, {"threads": 0}, "threads"),
    ],
)
def test_bad_requests(n, options, message):
    with pytest.raises(ValueError, match=message):
        process("ttbar").generate(n, **options)
