"""Jobs on worker processes, which must give what they give here."""

import json
import multiprocessing
import os
import signal
import socket
import threading
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from helpers import JET_CUTS
from scipy import stats
from significance_problems import NEAR_THREE_SIGMA
from workspaces import every_modifier

import hepnest
from hepnest import inference, lattice
from hepnest.cli.main import main
from hepnest.numerics.runner import Runner

SIGNAL = inference.Model.poisson(1, lambda p, size: size * (1 + p))
NULL = inference.Model.poisson(None, lambda p, size: size)
JOBS = {
    "events": lambda **job: (
        hepnest.Process("p p > t t~ j", 13_000, cuts=JET_CUTS[:1], scale_variations=True).generate(5000, **job).momenta
    ),
    "variations": lambda **job: (
        hepnest.Process("p p > t t~", 13_000, scale_variations=True).cross_section(0.01, **job).scale_envelope
    ),
    "nested": lambda **job: hepnest.Process("e+ e- > mu+ mu-", 50).cross_section(0.05, method="nested", **job).value,
    "integral": lambda **job: hepnest.phase_space_integral(lambda p: p[:, 0, 0], 100, [0, 0], rtol=0.01, **job).value,
    "likelihood": lambda **job: (
        hepnest.sample(lambda x: -50 * ((x - 0.5) ** 2).sum(), 2, cost=1, n_live=60, atol=0.1, **job).log_z
    ),
    "p-value": lambda **job: hepnest.p_value(lambda x: x.sum(), [stats.poisson(2)] * 3, 20, 0.2, **job).log_value,
    "bump hunt": lambda **job: NEAR_THREE_SIGMA["refitted dijet"](rtol=0.2, **job).global_p.log_value,
    "resonance": lambda **job: NEAR_THREE_SIGMA["resonance"](rtol=0.3, **job).global_p.log_value,
    "workspace": lambda **job: hepnest.workspace_p_value(every_modifier(), rtol=0.3, **job).log_value,
    "limit": lambda **job: hepnest.upper_limit(3, 1.2, background_error=0.3, rtol=0.1, **job).observed,
    "lattice": lambda **job: lattice.partition_function(lattice.Ising((8, 8)), 0.5, **job).log_z(0.44),
    "abc": lambda **job: inference.abc(lambda p, rng: rng.poisson(9 * p), 1, 3, tolerance=0, n_live=100, **job).points,
    "steered abc": lambda **job: (
        inference.abc(lambda p, u: p + u, 1, 0.8, noise=1, tolerance=0.05, n_live=100, **job).points
    ),
    "forecast": lambda **job: inference.forecast(SIGNAL, NULL, [3, 30], n_data_sets=300, **job).log_bayes_factors,
}


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(scheduler_port=0, **options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize("name", JOBS)
def test_results_are_those_of_a_local_run(name, client, pool):
    here = JOBS[name](seed=1, threads=1)
    assert np.array_equal(JOBS[name](seed=1, executor=client), here)
    assert np.array_equal(JOBS[name](seed=1, executor=pool), here)


def test_the_work_is_done_elsewhere_and_a_run_outlives_its_executor():
    def log_likelihood(x, home=os.getpid()):  # noqa: B008
        return -50 * (x[:, 0] - (0.3 if os.getpid() == home else 0.6)) ** 2

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        run = hepnest.sample(log_likelihood, 1, vectorized=True, cost=1, n_live=60, atol=0.1, seed=1, executor=pool)
    assert run.posterior(1000).mean() == pytest.approx(0.6, abs=0.05)
    assert run.likelihood(np.array([[0.3]])) == 0


def test_killing_a_worker_loses_nothing(client, tmp_path):
    mark = tmp_path / "killed"

    def cut(momenta, home=os.getpid()):  # noqa: B008
        if os.getpid() != home and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return momenta[:, 2, 0] > 200

    process = hepnest.Process("p p > t t~", 13_000, cuts=[cut])
    process.generate(50_000, output=tmp_path / "there.lhe", seed=1, executor=client)
    process.generate(50_000, output=tmp_path / "here.lhe", seed=1)
    assert mark.exists()
    assert (tmp_path / "there.lhe").read_bytes() == (tmp_path / "here.lhe").read_bytes()


def test_the_command_takes_a_scheduler(client):
    def n_tasks():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    command, before = "lattice ising --shape 6 6 --beta 0.4 --seed 1 --json", n_tasks()
    there = CliRunner().invoke(main, f"{command} --scheduler {client.scheduler.address}")
    assert json.loads(there.stdout) == json.loads(CliRunner().invoke(main, command).stdout)
    assert n_tasks() > before


def test_a_scheduler_that_does_not_answer_gets_one_message():
    import dask

    with socket.socket() as unheard, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        done = CliRunner().invoke(main, f"lattice ising --shape 4 4 --beta 0.4 --scheduler {address}")
    assert done.exit_code == 1
    assert done.stderr.startswith("Error:")
    assert address in done.stderr


def test_mistakes_are_named(client):
    lock = threading.Lock()
    with pytest.raises(ValueError, match="cannot be sent to the workers"):
        hepnest.p_value(lambda x: lock.locked() + x[0], 1, 0.5, executor=client)
    with pytest.raises(hepnest.HepnestError, match="raised ZeroDivisionError"):
        hepnest.p_value(lambda x: 1 / 0, 1, 0.5, executor=client)
    with pytest.raises(ValueError, match="or a Dask Client"):
        Runner(executor="cluster")
