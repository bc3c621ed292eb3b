import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from helpers import ROOT

import hepnest
from hepnest.numerics.runner import Runner, check_cancelled
from hepnest.observables import program
from hepnest.observables.program import COMPONENT, Program, Term


def on_packs(operation, *columns):
    momenta = np.zeros((len(columns[0]), 1, 4))
    momenta[:, 0, : len(columns)] = np.transpose(columns)
    return Program([Term(operation, *(Term(COMPONENT, value=k) for k in range(len(columns))))])(momenta)[:, 0]


def test_elementary_functions_match_numpy():
    rng = np.random.default_rng(0)
    wide, angle = 10 ** rng.uniform(-300, 300, 10_001), rng.uniform(-7, 7, 10_001)
    y, x = rng.normal(size=(2, 10_001)) * 10 ** rng.uniform(-8, 8, (2, 10_001))
    np.testing.assert_allclose(on_packs(program.LOG, wide), np.log(wide), rtol=1e-15)
    np.testing.assert_allclose(on_packs(program.EXP, 5 * angle), np.exp(5 * angle), rtol=1e-14)
    np.testing.assert_allclose(on_packs(program.SIN, angle), np.sin(angle), rtol=0, atol=1e-15)
    np.testing.assert_allclose(on_packs(program.COS, angle), np.cos(angle), rtol=0, atol=1e-15)
    np.testing.assert_allclose(on_packs(program.ATAN2, y, x), np.arctan2(y, x), rtol=2e-15)
    np.testing.assert_array_equal(on_packs(program.LOG, [0, np.inf, -1]), [-np.inf, np.inf, np.nan])


def test_runner_keeps_order_and_abandons_unneeded_blocks():
    def block(key):
        while key >= 6:
            check_cancelled()
        time.sleep(0.01 * (3 - key % 3))
        return key

    with Runner(threads=3).results(block, range(100)) as results:
        assert [next(results) for _ in range(6)] == list(range(6))


def test_a_slow_block_does_not_hold_up_a_list():
    last_is_done = threading.Event()
    done = Runner(threads=2).map(
        lambda k: last_is_done.set() if k == 19 else k or last_is_done.wait(60), list(range(20)), ""
    )
    assert done == [True, *range(1, 19), None]


def test_progress_goes_to_standard_error(capsys):
    hepnest.Process("e+ e- > mu+ mu-", sqrt_s=10).generate(10, progress=True)
    printed = capsys.readouterr()
    assert "Generating" in printed.err
    assert "MT=173" in printed.err
    assert not printed.out


def test_a_trained_process_is_picklable():
    process = hepnest.Process("p p > t t~", sqrt_s=13_000)
    first = process.cross_section(0.01, seed=1)
    assert pickle.loads(pickle.dumps(process)).cross_section(0.01, seed=1) == first


def test_cache_notices_a_change_in_a_callee_and_says_when_it_compiles(tmp_path):
    shutil.copytree(ROOT / "hepnest", tmp_path / "hepnest", ignore=shutil.ignore_patterns("__pycache__"))
    code = (
        "import numpy as np; from hepnest.sampling.density import *;"
        "print(CubeDensity(Grids(Grids.uniform(1).table ** 2)).evaluate(np.full((1, 1), 0.5))[0])"
    )

    def run():
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return float(done.stdout), "compiling" in done.stderr

    assert run() == (1.0, True)
    assert run() == (1.0, False)
    callee = tmp_path / "hepnest/sampling/grids.py"
    callee.write_text(callee.read_text().replace("per_width = 1.0 /", "per_width = 2.00 /"))
    assert run() == (2.0, True)


@pytest.mark.parametrize("threads", ["1", "2"])
@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_job_leaves_the_old_file_and_nothing_else(tmp_path, threads, interrupt):
    output = tmp_path / "events.lhe"
    output.write_text("old")
    arguments = ["generate", "p p > t t~", "--sqrt-s", "13000", "-n", "1e9", "-o", output, "--threads", threads]
    # A shell's background jobs start with SIGINT ignored.
    code = "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); runpy.run_module('hepnest')"
    with subprocess.Popen([sys.executable, "-c", code, *arguments], stderr=subprocess.PIPE, text=True) as job:
        try:
            while len(list(tmp_path.iterdir())) == 1 and job.poll() is None:
                time.sleep(0.05)
            time.sleep(1)
            job.send_signal(interrupt)
            assert job.communicate(timeout=120)[1].strip().endswith("Aborted!")
        finally:
            job.kill()
    assert job.returncode
    assert list(tmp_path.iterdir()) == [output]
    assert output.read_text() == "old"
