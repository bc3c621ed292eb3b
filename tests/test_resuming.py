"""Checkpoints of jobs that run in blocks. test_faults.py kills real processes."""

import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import helpers
import numpy as np
import pytest
import scipy.stats
from helpers import ROOT
from significance_problems import DIJETS, EDGES, NEAR_THREE_SIGMA, with_bump
from test_cli import run
from test_clusters import JOBS as ON_CLUSTERS
from test_faults import WORKSPACE, Trap

import hepnest
from hepnest.numerics.runner import Runner
from hepnest.sampling.likelihood import Likelihood
from hepnest.sampling.priors import as_prior
from hepnest.storage.digests import digest
from hepnest.storage.journal import Journal
from hepnest.storage.packing import Packer
from hepnest.storage.resuming import resuming


def tops(**options):
    return hepnest.Process("g g > t t~", sqrt_s=1000, **options)


def chi2(x):
    return (x * x).sum(axis=1)


JOBS = {
    "events": lambda **job: [
        column.tobytes()
        for column in hepnest.Process("p p > t t~", 13_000, scale_variations=True).generate(30_000, **job).columns
    ],
    "cross section": lambda **job: hepnest.Process("p p > t t~", 13_000, scale_variations=True).cross_section(**job),
    "scan": lambda **job: tops().scan("MT", [170, 175], 2e-4, **job).as_dict(),
    "nested integral": lambda **job: hepnest.phase_space_integral(
        lambda p: p[:, 0, 0] ** 2, 100, [0, 0, 5], rtol=0.1, method="nested", **job
    ),
    "p_value": lambda **job: hepnest.p_value(chi2, 3, 2.95, vectorized=True, **job).as_dict(),
    "hunt": lambda **job: NEAR_THREE_SIGMA["refitted dijet"](**job).as_dict(),
    "injection": lambda **job: hepnest.bump_hunt([3, 5, 4], 4, seed=1).inject([0, 3, 1], sigma=3, **job).as_dict(),
    "search": lambda **job: NEAR_THREE_SIGMA["resonance"](**job).as_dict(),
    "workspace": lambda **job: hepnest.workspace_p_value(WORKSPACE, **job).as_dict(),
    "limit": lambda **job: hepnest.upper_limit(3, 1.2, background_error=0.3, **job).as_dict(),
    "limits": lambda **job: hepnest.upper_limit(
        with_bump(DIJETS, 3, 0), DIJETS, edges=EDGES, width=200, masses=[5000, 5300, 5600], method="toys", **job
    ).as_dict(),
    "expected": lambda **job: hepnest.expected_significance(background=3.2, signal=8, **job).as_dict(),
} | {name: lambda name=name, **job: ON_CLUSTERS[name](**job).tolist() for name in ("abc", "steered abc", "forecast")}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.journal"


@pytest.mark.parametrize("name", JOBS)
def test_a_job_resumes_from_a_torn_file(path, name):
    whole, complete = repr(JOBS[name](seed=1, threads=1, checkpoint=path)), path.read_bytes()
    assert len(complete) > 1000
    path.write_bytes(complete[: len(complete) * 2 // 3])
    assert repr(JOBS[name](threads=2, checkpoint=path)) == whole
    assert path.read_bytes() == complete  # so no block was saved twice


def test_a_process_is_not_learned_again(path, tmp_path, monkeypatch):
    def process():
        return hepnest.Process("p p > e+ e- j", 13_000, cuts=["pt(j) > 30", "m(e+, e-) > 50"])

    plain = process().generate(1000, seed=1)
    process().save(tmp_path / "z.h5", n=1000, checkpoint=path)
    for name in ("integrator.Integrator._learn", "training.Training._round"):
        monkeypatch.delattr(f"hepnest.sampling.{name}")
    resumed = process().generate(1000, seed=1, checkpoint=path)
    assert np.array_equal(resumed.momenta, plain.momenta)
    assert resumed.cross_section == plain.cross_section


def test_a_bayesian_hunt_resumes(path):
    def hunt(**job):
        return hepnest.bayesian_bump_hunt([3, 12, 4], [4, 4, 4], masses=1.5, width=0.3, checkpoint=path, **job)

    assert hunt().as_dict() == hunt().as_dict()


n_calls, CUT = 0, np.inf


def counted(x):
    global n_calls
    n_calls += len(x)
    return np.where(x[:, 0] < CUT, chi2(x), 0)


def test_finished_blocks_are_not_run_again(path):
    job = {"rtol": 0.01, "vectorized": True, "seed": 1}
    plain = hepnest.p_value(counted, 3, 2.95, **job)
    hepnest.p_value(counted, 3, 2.95, checkpoint=path, **job)
    before = n_calls
    with ThreadPoolExecutor(2) as pool:
        assert hepnest.p_value(counted, 3, 2.95, checkpoint=path, executor=pool, **job).as_dict() == plain.as_dict()
    assert 0 < n_calls - before < 0.4 * plain.n_calls


def test_a_likelihood_is_not_called_again_for_the_same_batch(path):
    def values(threads):
        runner = resuming(path, 1, Runner(threads))[1]
        likelihood = Likelihood(counted, as_prior(3), True, None, runner)
        return [likelihood(cube).tolist() for cube in np.random.default_rng(1).random((5, 10, 3))]

    first, before = values(2), n_calls
    assert (values(1), n_calls - before) == (first, 10)


class Scaled:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, x):
        return self.factor * chi2(x)


def test_another_job_takes_nothing_from_the_file(path, monkeypatch):
    def check(job, *inputs, **options):
        options = {"seed": 1} | options
        assert repr(job(*inputs, checkpoint=path, **options).as_dict()) == repr(job(*inputs, **options).as_dict())

    for statistic, observed, seed in [(Scaled(1), 2, 1), (Scaled(1.01), 2, 1), (Scaled(1), 2.1, 1), (Scaled(1), 2, 2)]:
        check(hepnest.p_value, statistic, 3, observed, 0.02, vectorized=True, seed=seed)
    for cut in (np.inf, 0.9999):  # too rare for a first block to meet
        monkeypatch.setitem(globals(), "CUT", cut)
        check(hepnest.p_value, counted, 3, 2, 0.01, vectorized=True)
    for last in (0, 5):  # a bin that the first block of masses does not reach
        counts = np.append(np.full(39, 200), 200 + last)
        check(hepnest.upper_limit, counts, np.full(40, 200), edges=np.arange(41), width=0.5)
    for mass in (173, 173.001):
        check(tops(parameters={"MT": mass}).cross_section, 3e-4)


SETTINGS = {"cuts": [Scaled(1)], "noise": scipy.stats.norm(0, 1), "lock": threading.Lock()}


def test_a_digest_sees_all_that_a_function_reads(monkeypatch):
    def reading(x, *, factor=1):
        return sum(SETTINGS[name] for name in x) + helpers.ROOT

    found = [digest(reading)]
    for change in [
        lambda: monkeypatch.setattr(SETTINGS["cuts"][0], "factor", 2),
        lambda: monkeypatch.setattr(Scaled, "__call__", chi2),
        lambda: monkeypatch.setitem(SETTINGS, "noise", scipy.stats.norm(0, 2)),
        lambda: monkeypatch.setattr(helpers, "ROOT", Path("elsewhere")),
        lambda: reading.__kwdefaults__.update(factor=2),
    ]:
        change()
        found.append(digest(reading))
    assert len(set(found)) == len(found)
    SETTINGS["noise"].rvs()
    assert digest(reading) == found[-1]


def test_a_tally_that_a_function_keeps_does_not_stop_it_resuming(path):
    def n_calls(sizes):
        hepnest.p_value(
            lambda x: sizes.append(len(x)) or chi2(x), 3, 2.95, 0.01, vectorized=True, seed=1, checkpoint=path
        )
        return sum(sizes)

    assert 0.4 * n_calls([]) > n_calls([])


def test_a_damaged_entry_is_run_again(path):
    whole, content = JOBS["limit"](checkpoint=path), bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content + bytes(100))  # as after a power cut
    assert JOBS["limit"](checkpoint=path) == whole


@pytest.mark.parametrize("content", [b"low,high\n", b"hepnest journal 1, se", b"hepnest journal 2, seed 1\n", None])
def test_other_files_are_refused_and_spared(path, content):
    path.write_bytes(content := content or pickle.dumps(Trap()))
    with pytest.raises(hepnest.HepnestError, match=r"run\.journal"):
        JOBS["limit"](checkpoint=path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("checkpoint", ["missing/run.journal", ".", True])
def test_an_impossible_checkpoint_is_refused(checkpoint):
    with pytest.raises(hepnest.HepnestError, match=r"Cannot write|path of a file"):
        JOBS["limit"](checkpoint=checkpoint)


def test_the_output_is_refused_as_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(hepnest.HepnestError, match="both the checkpoint and the output"):
        tops().generate(10, output="a.lhe", checkpoint=tmp_path / "a.lhe")
    for command in (["lattice", "ising", "--shape", 4, 4, "--beta", 0.1], ["bumphunt", "a.csv"], ["bayes", "a.csv"]):
        assert "both the checkpoint and" in run(*command, "--plot", "a.png", "--checkpoint", "./a.png").stderr
    assert not list(tmp_path.iterdir())


class Pair(NamedTuple):
    first: object
    second: object


def test_the_first_format_still_opens(path):
    shutil.copy(ROOT / "tests" / "saved" / "journal_v1", path)
    assert resuming(path, None, Runner())[0] == 7
    entry, packer = Journal(Path(path), 0)[b"sixteen letters."], Packer()
    with pytest.raises(KeyError):
        packer.unpacked(entry)  # the file cannot name a class
    packer.packed(Pair(0, 0))
    assert repr(packer.unpacked(entry)) == repr(Pair([np.arange(3.0), np.float32(0.1)], (None, "text", 2, np.inf)))
