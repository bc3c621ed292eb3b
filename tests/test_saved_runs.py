"""Saving, resuming, extending and merging runs."""

import contextlib
import itertools
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, gaussian, normal

import hepnest

SMALL = {"vectorized": True, "n_live": 200}


def vetoed(x):
    return np.where(x[:, 0] < 0.1, normal(x[:, 1]), -np.inf)


def assert_identical(first, second):
    assert (first.log_z, first.log_z_error, first.n_calls) == (second.log_z, second.log_z_error, second.n_calls)
    assert (repr(first), first.names) == (repr(second), second.names)
    np.testing.assert_array_equal(first.posterior(100), second.posterior(100))
    np.testing.assert_array_equal(first.record.states, second.record.states)
    np.testing.assert_array_equal(first.best_point, second.best_point)


def interrupted(log_likelihood, n_batches):
    count = itertools.count()

    def call(x):
        if next(count) == n_batches:
            raise KeyboardInterrupt
        return log_likelihood(x)

    return call


def test_a_saved_run_opens_whole(tmp_path):
    run = hepnest.sample(vetoed, 2, names=["α/β", ""], derived={"r": lambda x: x.sum(axis=1)}, seed=2**70, **SMALL)
    run.save(tmp_path / "run.h5")
    assert_identical(hepnest.load(tmp_path / "run.h5"), run)


@pytest.mark.parametrize(
    "options", [{}, {"cost": 1e-3, "threads": 1}, {"goal": "posterior", "move": "walk", "n_steps": 8}]
)
def test_a_run_that_is_broken_anywhere_resumes_to_the_same_end(tmp_path, options):
    sizes = []
    whole = hepnest.sample(lambda x: sizes.append(len(x)) or vetoed(x), 2, seed=1, **SMALL, **options)
    for stop in (3, 4, len(sizes) // 4, len(sizes) // 2, *(len(sizes) - k for k in (40, 20, 16, 12, 6, 1))):
        path = tmp_path / f"{stop}.h5"
        with pytest.raises(KeyboardInterrupt):
            hepnest.sample(interrupted(vetoed, stop), 2, seed=1, checkpoint=path, **SMALL, **options)
        assert_identical(hepnest.sample(vetoed, 2, checkpoint=path, **SMALL, **options), whole)
    assert_identical(hepnest.load(path), whole)
    assert_identical(hepnest.sample(interrupted(vetoed, 4), 2, checkpoint=path, **SMALL, **options), whole)


KILLED_WHILE_WRITING = """
import os, signal, sys
import hepnest
from hepnest.evidence import ledger
from hepnest.storage import archive

def write(group, tree, write=archive._write):
    if "run 1 summit" in tree:
        os.kill(os.getpid(), signal.SIGKILL)
    write(group, tree)

archive._write, ledger._LEAST_PAUSE, ledger._PAUSE_PER_WRITE = write, 0, 0
options = dict(vectorized=True, n_live=200, seed=1, checkpoint=sys.argv[1])
hepnest.sample(lambda x: -50 * ((x - 0.5) ** 2).sum(axis=1), 2, **options)
"""


def test_a_kill_during_a_write_loses_only_the_last_step(tmp_path):
    path, sizes = tmp_path / "run.h5", []
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, path]).returncode == -signal.SIGKILL
    assert len(list(tmp_path.iterdir())) == 2
    with pytest.raises(ValueError, match="has not finished"):
        hepnest.load(path)

    def log_l(x):
        sizes.append(len(x))
        return -50 * ((x - 0.5) ** 2).sum(axis=1)

    resumed = hepnest.sample(log_l, 2, checkpoint=path, **SMALL)
    assert sum(sizes) < resumed.n_calls - 0.9 * resumed.record.n_calls
    assert_identical(resumed, hepnest.sample(log_l, 2, seed=1, **SMALL))
    assert list(tmp_path.iterdir()) == [path]


def test_the_checkpoint_survives_a_fault_in_the_likelihood(tmp_path):
    def faulty(x):
        return np.where(np.abs(x - 0.5).max(axis=1) < 3e-3, np.nan, gaussian(x))

    with pytest.raises(ValueError, match=r"nan at \[0.[45]"):
        hepnest.sample(faulty, 2, seed=1, checkpoint=tmp_path / "run.h5", **SMALL)
    resumed = hepnest.sample(gaussian, 2, checkpoint=tmp_path / "run.h5", **SMALL)
    assert_identical(resumed, hepnest.sample(gaussian, 2, seed=1, **SMALL))


@pytest.mark.parametrize("n_batches", [200, np.inf], ids=["underway", "finished"])
@pytest.mark.parametrize(
    ("log_likelihood", "prior", "options", "message"),
    [
        (lambda x: gaussian(x) + 0.01, 2, {}, "another likelihood"),
        (lambda x: np.minimum(gaussian(x), 2.6), 2, {}, "another likelihood"),
        (lambda x: np.where(abs(x[:, 0] - 0.57) < 0.01, -np.inf, gaussian(x)), 2, {}, "another likelihood"),
        (gaussian, 3, {}, "another likelihood or prior"),
        (gaussian, 2, {"seed": 2}, "seed=1"),
        (gaussian, 2, {"n_live": 300}, "n_live=200"),
    ],
)
def test_another_job_is_refused_and_the_file_kept(tmp_path, n_batches, log_likelihood, prior, options, message):
    path = tmp_path / "run.h5"
    with contextlib.suppress(KeyboardInterrupt):
        hepnest.sample(interrupted(gaussian, n_batches), 2, seed=1, checkpoint=path, **SMALL)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        hepnest.sample(log_likelihood, prior, checkpoint=path, **SMALL | options)
    assert path.read_bytes() == before


def test_a_checkpoint_never_replaces_another_file(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    shutil.copy(ROOT / "tests/saved/process_v1.h5", tmp_path)
    shutil.copy(ROOT / "tests/saved/run_v1.h5", tmp_path)
    (tmp_path / "short.h5").write_bytes((tmp_path / "run_v1.h5").read_bytes()[:5000])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in (*before, tmp_path, tmp_path / "no" / "run.h5"):
        with pytest.raises(ValueError, match=path.name):
            hepnest.sample(interrupted(gaussian, 4), 2, checkpoint=path, **SMALL)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_files_of_format_1_still_open(tmp_path):
    run = hepnest.load(ROOT / "tests/saved/run_v1.h5")
    assert run.names == ("x0", "x1")
    assert abs(run.log_z - np.log(0.1)) < 4 * run.log_z_error
    assert abs(run.to_anesthetic().logZ() - np.log(0.1)) < 4 * run.nested.by_moments
    path = shutil.copy(ROOT / "tests/saved/checkpoint_v1.h5", tmp_path)
    resumed = hepnest.sample(vetoed, 2, vectorized=True, n_live=50, atol=0.05, checkpoint=path)
    assert abs(resumed.log_z - np.log(0.1)) < 4 * resumed.log_z_error


def test_a_finished_run_can_be_continued(tmp_path):
    first = hepnest.sample(vetoed, 2, seed=1, **SMALL)
    first.save(tmp_path / "run.h5")
    longer = hepnest.sample(vetoed, 2, extend=hepnest.load(tmp_path / "run.h5"), seed=1, **SMALL)
    assert abs(longer.log_z - np.log(0.1)) < 4 * longer.log_z_error < 3.4 * first.log_z_error
    assert longer.nested.by_moments < 0.85 * first.nested.by_moments
    assert len(np.unique(longer.record.log_l)) == len(longer.record.log_l)
    richer = hepnest.sample(vetoed, 2, extend=longer, goal="posterior", method="nested", **SMALL)
    assert richer.record.posterior.n_eff > longer.record.posterior.n_eff
    with pytest.raises(ValueError, match="another likelihood"):
        hepnest.sample(gaussian, 2, extend=first, **SMALL)


def test_continuing_with_more_live_points_finds_a_spike_off_the_peak():
    def log_l(x):
        return np.logaddexp(gaussian(x), gaussian(1e3 * (x - 0.55) + 0.5) + np.log(1e6)) - np.log(2)

    first = hepnest.sample(log_l, 2, vectorized=True, n_live=20, n_steps=1, atol=0.05, seed=0)
    assert first.log_z < -0.6
    longer = hepnest.sample(log_l, 2, vectorized=True, n_live=20_000, extend=first, seed=0)
    assert abs(longer.log_z) < 4 * longer.log_z_error < 0.02


def test_runs_that_are_not_independent_or_alike_are_not_merged():
    run = hepnest.sample(gaussian, 2, seed=1, **SMALL)
    for other, message in (
        (run, "not independent"),
        (hepnest.sample(gaussian, 2, extend=run, **SMALL), "not independent"),
        (hepnest.sample(vetoed, 2, **SMALL), "another likelihood"),
        ("run.h5", "list of runs"),
    ):
        with pytest.raises(ValueError, match=message):
            hepnest.merge_runs([run, other])


def test_a_large_offset_does_not_hide_another_likelihood():
    runs = [hepnest.sample(lambda x, shift=shift: gaussian(x + shift) - 1e9, 2, **SMALL) for shift in (0, 0.01)]
    with pytest.raises(ValueError, match="another likelihood"):
        hepnest.merge_runs(runs)
