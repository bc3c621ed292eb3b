"""Each long job, as a process of its own, when the machine or the user gets in its way."""

import contextlib
import gzip
import json
import multiprocessing
import os
import pickle
import resource
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import ROOT
from significance_problems import DIJETS, EDGES, with_bump

import hepnest
from hepnest.cli.main import main

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

OLD = b"what was there before"
SAMPLE = """
import sys, time, hepnest
def log_likelihood(x):
    time.sleep(float(sys.argv[1]))
    return -50 * ((x - 0.5) ** 2).sum(axis=1)
print(hepnest.sample(log_likelihood, 3, vectorized=True, seed=1, checkpoint=sys.argv[2], progress=True).log_z)
"""
P_VALUE = """
import sys, hepnest
hepnest.p_value(lambda x: x.sum(), 30, 26, rtol=1e-4, threads=2, progress=True)
"""
WORKSPACE = {
    "channels": [
        {
            "name": "counts",
            "samples": [
                {"name": "s", "data": [5.0], "modifiers": [{"name": "mu", "type": "normfactor", "data": None}]},
                {"name": "b", "data": [10.0], "modifiers": [{"name": "error", "type": "shapesys", "data": [1.0]}]},
            ],
        }
    ],
    "observations": [{"name": "counts", "data": [28.0]}],
    "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": []}}],
    "version": "1.0.0",
}
# Each would take many minutes, and ends in the name of its output.
ENDLESS = {
    "generate": "generate 'p p > t t~' --sqrt-s 13000 -n 1000000000 -o out.lhe.gz",
    "explore": "explore 'g g > g g g g g' --sqrt-s 1000 --cut 'pt(g) > 30' --cut 'm(g, g) > 30' -o out.h5",
    "scan": "xsec 'p p > t t~' --sqrt-s 13000 --rtol 3e-6 --scan MT=170,175 --plot out.png",
    "bumphunt": "bumphunt dijets.csv --fit dijet --rtol 1e-4 --plot out.png",
    "search": "search dijets.csv --relative-width 0.05 --rtol 1e-4 --plot out.png",
    "bayes": "bayes dijets.csv --relative-width 0.05 --atol 1e-4 --plot out.png",
    "pvalue": "pvalue workspace.json --rtol 1e-4 --plot out.png",
    "limit": "limit dijets.csv --fit dijet --relative-width 0.05 --method toys --rtol 0.003 --plot out.png",
    "lattice": "lattice ising --shape 64 64 --beta 0.5 --atol 0.001 --plot out.png",
}
SHORT = {
    "lhe": "generate 'p p > t t~' --sqrt-s 13000 -n 3000 -o out.lhe.gz",
    "spool": "generate 'p p > t t~' --sqrt-s 13000 -n 150000 -o out.lhe",
    "root": "generate 'p p > t t~' --sqrt-s 13000 -n 3000 -o out.root",
    "hepmc": "generate 'p p > t t~' --sqrt-s 13000 -n 300 -o out.hepmc",
    "process": "explore 'p p > t t~' --sqrt-s 13000 -o out.h5",
    "plot": "bumphunt dijets.csv --plot out.png",
}


@pytest.fixture(scope="module", autouse=True)
def compiled(kernels):
    for each in kernels:
        each._prepare()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = np.column_stack([EDGES[:-1], EDGES[1:], with_bump(DIJETS, slice(12, 15), 5), DIJETS])
    np.savetxt("dijets.csv", rows, delimiter=",", header="low,high,observed,background", comments="")
    Path("workspace.json").write_text(json.dumps(WORKSPACE))
    return tmp_path


def command(text):
    return [sys.executable, "-m", "hepnest", *shlex.split(text)]


def script(text, *arguments):
    return [sys.executable, "-c", text, *arguments]


def run(words, **options):
    return subprocess.run(words, capture_output=True, text=True, timeout=300, **options)


def run_here(text):
    """Saves the start of a process, where no fault is to strike."""
    return CliRunner().invoke(main, text)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def cpu_seconds(job):
    return sum(map(int, Path(f"/proc/{job.pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def heeding_ctrl_c():
    """A shell's background jobs, and so perhaps these tests, inherit an order to ignore it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextlib.contextmanager
def under_way(words, seconds=0.7):
    """Once it has shown progress, and worked on for a while."""
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, preexec_fn=heeding_ctrl_c) as job:
        try:
            shown = b""
            while b"%|" not in shown:
                shown += (more := job.stderr.read1())
                assert more, shown.decode()
            until = cpu_seconds(job) + seconds
            while cpu_seconds(job) < until and job.poll() is None:
                time.sleep(0.02)
            yield job
        finally:
            job.kill()


def cpu_seconds_to_stop(job):
    """Unlike the wall time, this does not depend on what else the machine is doing."""
    before = cpu_seconds(job)
    job.send_signal(signal.SIGINT)
    (deadline := threading.Timer(60, job.kill)).start()
    message = job.stderr.read().decode()
    deadline.cancel()
    os.waitid(os.P_PID, job.pid, os.WEXITED | os.WNOWAIT)
    return cpu_seconds(job) - before, message


@pytest.mark.parametrize("name", ENDLESS)
def test_ctrl_c_stops_a_command_and_spares_its_output(folder, name):
    Path(ENDLESS[name].split()[-1]).write_bytes(OLD)
    before = contents(folder)
    with under_way(command(f"{ENDLESS[name]} --progress --threads 2")) as job:
        seconds, message = cpu_seconds_to_stop(job)
    assert seconds < 2  # a second on each thread
    assert message.endswith("Aborted!\n")
    assert "Traceback" not in message
    assert contents(folder) == before


@pytest.mark.parametrize("text", [SAMPLE, P_VALUE], ids=["sample", "p_value"])
def test_ctrl_c_stops_a_script(folder, text):
    with under_way(script(text, "0.01", "run.h5"), 0.05) as job:
        seconds, message = cpu_seconds_to_stop(job)
    assert seconds < 2
    assert message.rstrip().endswith("KeyboardInterrupt")


@pytest.mark.parametrize("name", ENDLESS)
def test_an_unwritable_output_is_noticed_before_the_work(folder, name):
    done = run_here(ENDLESS[name].replace(" out.", " missing/out."))
    assert done.exit_code == 1
    assert done.stderr.splitlines()[-1].startswith("Error: Cannot write missing/out.")


@pytest.mark.parametrize(
    "words", ["reweight absent.lhe --set MT=170 -o missing/out.lhe", "plot absent.lhe ht -o missing/out.png"]
)
def test_an_unwritable_output_is_noticed_before_events_are_read(folder, words):
    assert run_here(words).stderr.startswith("Error: Cannot write missing/out.")


def test_a_killed_generator_leaves_nothing_that_looks_complete(folder):
    Path("out.lhe.gz").write_bytes(OLD)
    before = contents(folder)
    with under_way(command(f"{ENDLESS['generate']} --progress")):
        pass
    assert {name: data for name, data in contents(folder).items() if not name.endswith(".partial")} == before


@pytest.mark.parametrize("name", ["sample", "lattice"])
def test_a_killed_run_resumes_to_the_same_end(folder, name):
    def words(path, pause="0"):
        lattice = f"lattice ising --shape 16 16 --beta 0.5 --atol 0.01 --seed 1 --progress --json --checkpoint {path}"
        return script(SAMPLE, pause, path) if name == "sample" else command(lattice)

    with under_way(words("killed.h5", "0.003"), 0) as job:
        first = Path("killed.h5").stat().st_mtime_ns
        while Path("killed.h5").stat().st_mtime_ns == first and job.poll() is None:
            time.sleep(0.01)
    resumed, whole = run(words("killed.h5")), run(words("whole.h5"))
    assert (resumed.returncode, resumed.stdout) == (0, whole.stdout)
    assert not list(folder.glob(".*.partial"))


RESUMED = {
    "generate": "generate 'p p > t t~' --sqrt-s 13000 -n 150000 -o out.lhe.gz",
    "bumphunt": "bumphunt dijets.csv --rtol 0.015",
}


@pytest.mark.parametrize("name", RESUMED)
def test_a_killed_command_resumes_to_the_same_end(folder, name):
    def result(words):
        done = run_here(f"{RESUMED[name]} --json {words}")
        return json.loads(done.stdout), [gzip.decompress(path.read_bytes()) for path in folder.glob("*.gz")]

    journal = Path("run.journal")
    with under_way(command(f"{RESUMED[name]} --progress --threads 1 --checkpoint {journal}"), 0) as job:
        while journal.stat().st_size < 100_000 and job.poll() is None:
            time.sleep(0.002)
    assert job.returncode == -signal.SIGKILL
    left, resumed = journal.stat().st_size, result(f"--checkpoint {journal}")
    assert resumed == result(f"--seed {resumed[0]['seed']} --checkpoint whole.journal")
    assert left < journal.stat().st_size == Path("whole.journal").stat().st_size  # so no block was saved twice
    assert not list(folder.glob(".*.partial"))


def with_a_full_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))


@pytest.mark.parametrize("name", SHORT)
def test_a_full_disk_gets_one_message_and_spares_the_output(folder, name):
    output = SHORT[name].split()[-1]
    assert run_here(SHORT[name].replace("150000", "1")).exit_code == 0
    before = contents(folder)
    done = run(command(SHORT[name]), preexec_fn=with_a_full_disk)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1] == f"Error: Cannot write {output}: File too large."
    assert "Traceback" not in done.stderr
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["sample", "lattice ising --shape 8 8 --beta 0.5", "bumphunt dijets.csv"])
def test_a_full_disk_leaves_a_checkpoint_that_resumes(folder, name):
    words = (
        script(SAMPLE, "0", "run.h5") if name == "sample" else command(f"{name} --seed 1 --json --checkpoint run.h5")
    )
    whole = run(words)
    Path("run.h5").unlink()
    assert run(words, preexec_fn=with_a_full_disk).stderr.endswith("Cannot write run.h5: File too large.\n")
    assert run(words).stdout == whole.stdout != ""


SMALL_JOB = script("import hepnest; print(hepnest.PDF().xf(21, 0.01, 100.0))")


def test_an_install_with_nowhere_to_write(tmp_path):
    """Files stand where the caches' folders would, since permissions do not stop root."""
    shutil.copytree(ROOT / "hepnest", tmp_path / "hepnest", ignore=shutil.ignore_patterns("__pycache__"))
    for package in tmp_path.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    before = set(tmp_path.rglob("*"))
    homeless = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)
    assert run(SMALL_JOB, cwd=tmp_path, env=homeless).stdout == run(SMALL_JOB).stdout != ""
    assert set(tmp_path.rglob("*")) == before


def test_several_first_runs_compile_at_once(tmp_path):
    fresh = os.environ | dict.fromkeys(("XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path))
    jobs = [subprocess.Popen(SMALL_JOB, env=fresh, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    answers = {job.communicate()[0] for job in jobs}
    later = run(SMALL_JOB, env=fresh)
    assert (answers, later.stderr) == ({later.stdout}, "")


def threaded_jobs():
    job = {"seed": 1, "threads": 2}
    return (
        hepnest.Process("e+ e- > mu+ mu-", sqrt_s=100).generate(1000, **job).momenta.sum(),
        hepnest.sample(lambda x: -50 * (x[:, 0] - 0.5) ** 2, 1, vectorized=True, **job).log_z,
        hepnest.bump_hunt([3, 20, 4], 4, **job).global_p.value,
        hepnest.lattice.partition_function(hepnest.lattice.Ising((4, 4)), 0.5, **job).log_z(0.4),
    )


@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork")  # pytest's threads, not ours
def test_use_after_fork():
    expected = threaded_jobs()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(threaded_jobs).get(300) == expected


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize("path", sorted((ROOT / "tests" / "saved").glob("*.h5")), ids=lambda path: path.name)
def test_spoilt_and_foreign_files_are_refused(folder, path):
    whole = path.read_bytes()
    for spoilt in (b"", whole[:100], whole[: len(whole) // 2], whole[:-1], b"low,high\n", pickle.dumps(Trap())):
        Path("spoilt.h5").write_bytes(spoilt)
        with pytest.raises(hepnest.HepnestError, match=r"spoilt\.h5"):
            hepnest.load("spoilt.h5")
    assert not Path("sprung").exists()
