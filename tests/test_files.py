import functools
import gzip
import json

import h5py
import numpy as np
import pyhepmc
import pylhe
import pytest
import uproot
from helpers import ROOT, pt
from test_cli import run

import hepnest
from hepnest import Process, read_events

FOREIGN = ROOT.parent / "shared/public-data/lhe"
SUFFIXES = [".lhe", ".lhe.gz", ".root", ".hepmc", ".hepmc.gz"]


@functools.cache
def sample():
    processes = ["p p > t t~, (t > b w+, w+ > e+ ve)", "p p > t t~ j, (t > b w+, w+ > e+ ve)"]
    options = {"cuts": ["pt(j) > 30"], "scale_variations": True, "pdf_members": [0], "bias": "ht"}
    return Process(processes, beam_energies=(7000, 6000), **options).generate(300, seed=0)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_our_files_read_back_whole(tmp_path, suffix):
    sample().write(tmp_path / f"a{suffix}")
    read, rtol = read_events(tmp_path / f"a{suffix}"), 1e-5 if suffix == ".root" else 1e-6
    assert read.run == sample().run
    for name in ("pdg", "colours", "helicities"):
        np.testing.assert_array_equal(getattr(read, name), getattr(sample(), name))
    np.testing.assert_array_equal(read.resonances[:, :2], sample().resonances[:, :2])
    for name in ("momenta", "masses", "weights", "variations", "x", "mu_f", "alpha_s"):
        np.testing.assert_allclose(
            getattr(read, name), getattr(sample(), name), rtol=rtol, atol=1e-3 * (name == "momenta")
        )


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.98])
def test_a_truncated_file_is_refused(tmp_path, suffix, share):
    sample().write(path := tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=f"Cannot read .*a{suffix}"):
        read_events(path)


def test_a_file_cut_between_events_is_refused(tmp_path):
    sample().write(path := tmp_path / "a.lhe")
    text = path.read_text()
    for ending in ("", "</LesHouchesEvents>\n"):
        path.write_text(text[: text.rindex("<event>")] + ending)
        with pytest.raises(ValueError, match="cut short"):
            read_events(path)


def test_other_readers_see_the_named_weights(tmp_path):
    events = sample()
    for suffix in (".lhe", ".root", ".hepmc"):
        events.write(tmp_path / f"a{suffix}")
    lhe = list(pylhe.LHEFile.fromfile(tmp_path / "a.lhe").events)
    np.testing.assert_allclose([list(event.weights.values()) for event in lhe], events.variations)
    assert [p.spin for p in lhe[0].particles if p.status != 2] == events.helicities[0, events.pdg[0] != 0].tolist()
    with uproot.open(tmp_path / "a.root") as file:
        ratios = np.concatenate(
            [file["Events"][name].array().to_numpy() for name in ("LHEScaleWeight", "LHEPdfWeight")], axis=1
        )
    np.testing.assert_allclose(ratios * events.weights[:, None], events.variations, rtol=1e-6)
    with pyhepmc.open(tmp_path / "a.hepmc") as file:
        first = file.read()
    assert first.weight("MUR=2_MUF=0.5") == pytest.approx(events.named_weights["MUR=2 MUF=0.5"][0])
    assert first.cross_section.xsec() == pytest.approx(events.cross_section.value)
    assert [(p.pid, p.momentum.e) for p in first.particles if p.status == 4] == [(2212, 7000), (2212, 6000)]
    (top,) = (p for p in first.particles if p.pid == 6)
    assert sorted(p.pid for p in top.children) == [5, 24]


@pytest.mark.parametrize(
    ("name", "n"),
    [
        ("madgraph-2.0.0-wbj.lhe", 59),
        ("madgraph-2.2.1-Z-fxfx-first200.lhe.gz", 200),
        ("powheg-box-v2-hvq.lhe", 6),
        ("pythia-8.3.14-weakbosons.lhe", 100),
        ("sherpa-3.0.1-eejjj.lhe", 100),
    ],
)
def test_other_generators_files(tmp_path, name, n):
    if not FOREIGN.exists():
        pytest.skip("the other generators' files are not at hand")
    events, theirs = read_events(FOREIGN / name), list(pylhe.LHEFile.fromfile(FOREIGN / name).events)
    assert len(events) == len(theirs) == n
    external = [(p.id, p.e, p.px, p.py, p.pz) for event in theirs for p in event.particles if abs(p.status) == 1]
    np.testing.assert_array_equal(np.dstack([events.pdg, events.momenta])[events.pdg != 0], external)
    assert np.count_nonzero(events.resonances[..., 0]) == sum(
        p.status == 2 for event in theirs for p in event.particles
    )
    assert np.ptp(events.weights / [event.eventinfo.weight for event in theirs]) < 1e-9
    events.write(tmp_path / "a.root")
    np.testing.assert_allclose(read_events(tmp_path / "a.root").variations, events.variations, rtol=1e-6)
    assert events.histogram("ht").sum(flow=True).value


def test_an_lhe_file_saved_on_windows_with_fortran_exponents(tmp_path):
    sample().write(tmp_path / "a.lhe")
    header, body = (tmp_path / "a.lhe").read_text().split("</init>")
    (tmp_path / "b.lhe").write_text(header + "</init>" + body.replace("e+", "D+"), newline="\r\n", encoding="utf-8-sig")
    np.testing.assert_array_equal(read_events(tmp_path / "b.lhe").momenta, read_events(tmp_path / "a.lhe").momenta)


@pytest.mark.parametrize("suffix", [".lhe", ".lhe.gz"])
def test_concatenated_lhe_files_are_refused(tmp_path, suffix):
    ours = (ROOT / "tests/saved/events_v1.lhe").read_bytes()
    foreign, pack = ours.replace(b"hepnest>", b"other>"), gzip.compress if suffix.endswith("gz") else bytes
    for text in (ours, foreign, foreign.replace(b"</LesHouchesEvents>", b"")):
        (path := tmp_path / f"a{suffix}").write_bytes(pack(text) + pack(ours))
        with pytest.raises(hepnest.HepnestError, match=r"several files joined.*hepnest merge"):
            read_events(path)


@pytest.mark.parametrize("origin", ["hepnest>", "other>"])
@pytest.mark.parametrize(
    ("usual", "rare"),
    [
        ("\n", "\r"),
        ("</event>", "</event >"),
        ("</init>", "</init\n>"),
        ("<event>\n", "<event>\n# 1 < 2\n\n #\n"),
        ("<init>", "<!-- <init> 1 </init> --><![CDATA[ </init> ]]><init><!-- </init> -->"),
    ],
)
def test_rare_forms_of_lhe_read_like_the_usual(tmp_path, monkeypatch, origin, usual, rare):
    text, found = (ROOT / "tests/saved/events_v1.lhe").read_text().replace("hepnest>", origin), []
    monkeypatch.setattr("hepnest.events.lhe_reader._BLOCK", 101)
    for form in (usual, rare):
        (tmp_path / "a.lhe").write_bytes(text.replace(usual, form).encode())
        events = read_events(tmp_path / "a.lhe")
        found.append((events.run, events.momenta.tolist(), events.variations.tolist()))
    assert found[0] == found[1]


def foreign_lhe(path, *events):
    header = "<header><weight id='a'/><weight id='b'/></header>\n<init>\n11 -11 50 50 0 0 0 0 -4 1\n1 0 1 1\n</init>"
    path.write_text(f"<LesHouchesEvents>\n{header}\n{''.join(events)}</LesHouchesEvents>")
    return read_events(path)


def lhe_event(px="1", rest="<weights>1 2</weights>"):
    beams = "11 -1 0 0 0 0 0 0 50 50 0 0 9\n-11 -1 0 0 0 0 0 0 -50 50 0 0. 9.\n"
    return f"<event>\n3 1 7 91 0.007 0.1\n{beams}\t23 1 1 2 0 0 {px} 0 0 100 100 0 9\n{rest}</event>\n"


def test_lhe_numbers_are_those_that_python_reads(tmp_path):
    rng = np.random.default_rng(1)
    usual = [f"{x:{form}}" for x in rng.normal(0, 300, 200) for form in ("+.10E", ".6f", ".12g")]
    odd = [".5", "5.", "-0", "1e-320", "1e-999", "NaN", "-Infinity", "1" * 30, "0." + "0" * 25 + "7" * 25]
    odd += [f"{x:.17e}" for x in np.exp(rng.uniform(-700, 700, 200))]
    px = foreign_lhe(tmp_path / "a.lhe", *map(lhe_event, [*usual, *odd, "0.25D+02", "0.25-100"])).momenta[:, 2, 1]
    assert px[: len(usual)].tolist() == list(map(float, usual))
    np.testing.assert_allclose(px[len(usual) :], [*map(float, odd), 25, 0.25e-100], rtol=1e-15)


def test_lhe_weights_come_from_tags_before_lists(tmp_path):
    tags, listed = "<rwgt><wgt id='a'>\n 3\n</wgt><wgt id='b'>4</wgt></rwgt>", "<weights>1\n2</weights>"
    events = [lhe_event(rest=rest) for rest in (listed, f"# 1 < 2\n{tags}{listed}", listed + tags)]
    found = foreign_lhe(tmp_path / "a.lhe", "<eventgroup>", *events, "</eventgroup>")
    assert found.variations.tolist() == [[1, 2], [3, 4], [3, 4]]


def test_lhe_weights_go_by_their_names(tmp_path):
    event = lhe_event(rest="<wgt id='b'>4</wgt><wgt id='a'>3</wgt>")
    assert foreign_lhe(tmp_path / "a.lhe", event).variations.tolist() == [[3, 4]]


def test_lhe_comments_are_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr("hepnest.events.lhe_reader._BLOCK", 50)  # so that blocks end within them
    events = [
        lhe_event("1"),
        f"<!-- {lhe_event('2')} -->",
        lhe_event("3", "<!-- <wgt>0</wgt> --><weights>1 2</weights>"),
    ]
    assert foreign_lhe(tmp_path / "a.lhe", *events).momenta[:, 2, 1].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("event", "cause"),
    [(lhe_event(px), "13 for each") for px in ("", "1 1", "1e", "1.5-2.5", "x", "-", "1,5")]
    + [(lhe_event().replace("3 1 7", f"{n} 1 7"), "13 for each") for n in (4, -1, "1e18", "nan")]
    + [(lhe_event().replace(tag, ""), "tag") for tag in ("<event>", "</event>")]
    + [(lhe_event(rest=rest), "named weight") for rest in ("", "<weights>1</weights>", "<weights>1 x</weights>")],
)
def test_a_faulty_lhe_event_is_refused(tmp_path, event, cause):
    with pytest.raises(hepnest.HepnestError, match=cause):
        foreign_lhe(tmp_path / "a.lhe", lhe_event(), event, lhe_event())


@pytest.mark.parametrize("path", sorted((ROOT / "tests/saved").glob("events_*")), ids=lambda path: path.name)
def test_event_files_of_every_format_version_open(path):
    events = read_events(path)
    assert (len(events), events.seed, len(events.named_weights)) == (5, 1, 9)
    assert events.weights == pytest.approx([events.cross_section.value] * 5)


@pytest.mark.parametrize("path", sorted((ROOT / "tests/saved").glob("process_*")), ids=lambda path: path.name)
def test_processes_of_every_format_version_open(path):
    assert hepnest.load(path).generate(1000, job=1).cross_section.value == pytest.approx(0.2389, rel=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"process": "p p > t t~ j", "sqrt_s": 13_000, "cuts": ["pt(j) > 30"], "bias": "pt(t)", "pdf_members": [0]},
        {
            "process": "e+ e- > v v",
            "sqrt_s": 900,
            "model": ROOT / "processes/models/higgs_singlet.toml",
            "labels": {"v": "z h2"},
        },
    ],
)
def test_a_saved_process_gives_the_same_events_without_learning_again(tmp_path, monkeypatch, options):
    process = Process(**options)
    process.save(tmp_path / "a.h5", n=5000)
    expected = process.generate(5000, seed=1)
    monkeypatch.setattr("hepnest.sampling.training.Training._round", None)
    loaded = hepnest.load(tmp_path / "a.h5")
    events = loaded.generate(5000, seed=1)
    np.testing.assert_array_equal(events.momenta, expected.momenta)
    assert events.run == expected.run


def test_functions_are_passed_again_and_checked(tmp_path):
    def m2(p):
        return pt(p[:, 2]) ** 2

    Process("e+ e- > mu+ mu- a", 100, matrix_element=m2).save(tmp_path / "a.h5", n=100)
    assert len(hepnest.load(tmp_path / "a.h5", matrix_element=m2).generate(10)) == 10
    with pytest.raises(ValueError, match="Pass matrix_element="):
        hepnest.load(tmp_path / "a.h5")
    with pytest.raises(ValueError, match="another integrand"):
        hepnest.load(tmp_path / "a.h5", matrix_element=lambda p: pt(p[:, 3]))


def test_bad_saved_processes(tmp_path):
    Process("e+ e- > t t~", 500).save(path := tmp_path / "a.h5", n=100)
    for change in ({"sqrt_s": 600}, {"cuts": ["pt(t) > 0"]}, {"parameters": {"MT": 173.01}}):
        with pytest.raises(ValueError, match="learned with another"):
            hepnest.load(path, **change)
    assert hepnest.load(path, sqrt_s=500.0, scale_variations=True).generate(1).named_weights
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(ValueError, match="later hepnest"):
        hepnest.load(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match="cut short"):
        hepnest.load(path)


def test_a_farm(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not run(
        "explore", "p p > t t~", "--sqrt-s", 13_000, "--scale-variations", "-n", 1000, "-o", "tt.h5"
    ).exit_code
    for job, n, name in ((1, 1000, "a.lhe.gz"), (2, 3000, "b.root"), (1, 1000, "again.lhe.gz")):
        assert not run("generate", "tt.h5", "--job", job, "-n", n, "-o", name).exit_code
    assert gzip.decompress((tmp_path / "a.lhe.gz").read_bytes()) == gzip.decompress(
        (tmp_path / "again.lhe.gz").read_bytes()
    )
    printed = json.loads(run("merge", "a.lhe.gz", "b.root", "-o", "all.lhe.gz", "--json").stdout)
    parts, merged = [read_events(name) for name in ("a.lhe.gz", "b.root")], read_events("all.lhe.gz")
    sigma = (parts[0].cross_section.value + 3 * parts[1].cross_section.value) / 4
    assert printed["cross_section"]["value"] == merged.cross_section.value == pytest.approx(sigma)
    assert merged.weights == pytest.approx([sigma] * 4000)
    assert len(np.unique(merged.momenta[:, 2, 1].astype(np.float32))) > 3995
    assert merged.cross_section.error < parts[0].cross_section.error
    for files in (["a.lhe.gz", "again.lhe.gz"], ["all.lhe.gz", "b.root"]):
        assert "same random stream" in run("merge", *files, "-o", "bad.lhe").stderr
    Process("p p > t t~", 8000, scale_variations=True).generate(10, output="other.lhe")
    assert "differ in 'sqrt_s'" in run("merge", "a.lhe.gz", "other.lhe", "-o", "bad.lhe").stderr
    assert not (tmp_path / "bad.lhe").exists()
