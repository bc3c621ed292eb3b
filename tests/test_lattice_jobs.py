"""Lattice runs as jobs: seeds, files, refusals and the command."""

import functools
import json
import math
import multiprocessing
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from helpers import ROOT

import hepnest
from hepnest import HepnestError, lattice
from hepnest.lattice import Gauge, Ising, LocalAction, Phi4, Potts, memory, partition_function, sharpening


@pytest.fixture(scope="module")
def z():
    return partition_function(Ising((8, 8)), 0.6, seed=1, threads=1)


def command(text, *more):
    return subprocess.run(
        [sys.executable, "-m", "hepnest", "lattice", *text.split(), *more], capture_output=True, text=True
    )


def test_a_seed_fixes_the_result_whatever_the_threads(z):
    assert partition_function(Ising((8, 8)), 0.6, seed=1, threads=3).summary(0.4) == z.summary(0.4)
    unseeded = partition_function(Ising((8, 8)), 0.6)
    assert unseeded.log_z(0.4) != z.log_z(0.4)
    assert partition_function(Ising((8, 8)), 0.6, seed=unseeded.seed).log_z(0.4) == unseeded.log_z(0.4)
    assert np.array_equal(*(z.configurations(0.4, 5, seed=1, threads=threads) for threads in (1, 2)))


def test_numbers_and_arrays(z):
    assert z.log_z(0) == pytest.approx(64 * math.log(2), abs=1e-12)
    assert isinstance(z.log_z(0.3), float)
    assert z.log_z([[0.1, 0.3]]).tolist() == [[z.log_z(0.1), z.log_z(0.3)]]
    assert repr(z).startswith("Ising(shape=(8, 8)): ln Z(0.6) = 78.")


@pytest.mark.parametrize("model", [Potts((6, 6), 3), Gauge((3, 3), "U1")], ids=repr)
def test_an_interrupted_run_resumes_to_the_same_end(model, tmp_path, monkeypatch):
    options = {"beta_max": 1.5, "atol": 0.02, "threads": 1}
    monkeypatch.setattr(sharpening, "_NANOSECONDS_PER_LEG", 3e6)
    whole, leg, calls = partition_function(model, seed=5, **options), sharpening._leg, iter(range(9, -1, -1))

    def failing(*arguments):
        if not next(calls):
            raise KeyboardInterrupt
        return leg(*arguments)

    monkeypatch.setattr(sharpening, "_leg", failing)
    with pytest.raises(KeyboardInterrupt):
        partition_function(model, seed=5, checkpoint=(path := tmp_path / "run.h5"), **options)
    with pytest.raises(HepnestError, match="has not finished"):
        lattice.load(path)
    monkeypatch.setattr(sharpening, "_leg", leg)
    assert partition_function(model, checkpoint=path, **options).summary(1) == whole.summary(1)
    assert repr(lattice.load(path)) == repr(whole)


def test_a_finished_checkpoint_goes_on_to_a_smaller_error_and_belongs_to_one_run(tmp_path):
    path = tmp_path / "run.h5"
    rough = partition_function(Ising((8, 8)), 0.5, checkpoint=path)
    fine = partition_function(Ising((8, 8)), 0.5, rough.log_z_error(0.5) / 2, checkpoint=path)
    assert fine.seed == rough.seed
    assert fine.log_z_error(0.5) <= rough.log_z_error(0.5) / 2
    for model, beta, seed in ((Ising((8, 9)), 0.5, None), (Ising((8, 8)), 0.6, None), (Ising((8, 8)), 0.5, 1)):
        with pytest.raises(HepnestError, match="another run"):
            partition_function(model, beta, seed=seed, checkpoint=path)
    with pytest.raises(HepnestError, match="limit"):
        partition_function(Ising((8, 8)), 0.5, 1e-9, checkpoint=path)
    assert repr(lattice.load(path)) == repr(fine)


def test_a_checkpoint_never_overwrites_another_file(tmp_path):
    (path := tmp_path / "notes.txt").write_text("keep me")
    with pytest.raises(HepnestError, match="not a lattice run"):
        partition_function(Ising((4, 4)), 0.5, checkpoint=path)
    assert path.read_text() == "keep me"


def test_a_saved_run_of_a_users_model_needs_that_model(tmp_path):
    model = LocalAction(4, bond=lambda a, b: -a * b, values=(-1, 1))
    (z := partition_function(model, 0.5, seed=1)).save(path := tmp_path / "z.h5")
    assert hepnest.load(path, model=model).summary(0.3) == z.summary(0.3)
    for other in (None, LocalAction(4, bond=lambda a, b: a * b, values=(-1, 1))):
        with pytest.raises(HepnestError, match="model="):
            lattice.load(path, model=other)


def test_the_first_format_opens_and_goes_on(tmp_path):
    z, exact = hepnest.load(path := shutil.copy(ROOT / "tests" / "saved" / "lattice_v1.h5", tmp_path)), -6.108564
    assert repr(z.model) == "Gauge(shape=(2, 2), group='SU2')"
    assert abs(z.log_z(2) - exact) < 4 * z.log_z_error(2) < 0.1
    finer = partition_function(z.model, z.beta_max, atol := z.log_z_error(2) / 2, checkpoint=path, threads=1)
    assert abs(finer.log_z(2) - exact) < 4 * finer.log_z_error(2) <= 4 * atol


def test_blocks_run_in_another_process():
    model = LocalAction(6, bond=lambda a, b: -math.cos(a - b), interval=(0, 2 * math.pi))
    block = functools.partial(sharpening._leg, model, np.array([6.0, 3.0]), np.array([9, 9]), (1, 0))
    pack, totals = block((0, None))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert np.array_equal(pool.submit(block, (0, None)).result()[1], totals)
        assert np.array_equal(pool.submit(block, (0, pack)).result()[1], block((0, pack))[1])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda z: z.log_z(0.61), "beta_max=0.61"),
        (lambda z: z.log_z_error([0.1, -0.1]), "from beta = 0 to 0.6"),
        (lambda z: z.specific_heat(math.nan), "finite number"),
        (lambda z: z.configurations(0.7), "reaches"),
        (lambda z: z.configurations(0.5, 1e13), "memory"),
        (lambda z: z.plaquette(0.5), "has no plaquette"),
        (lambda z: z.expectation(lambda s: s, 0.5, 10), "one finite real number"),
        (lambda z: z.expectation(lambda s: s[9, 9], 0.5, 10), "IndexError"),
        (lambda z: z.model.action(np.ones((8, 7))), r"shape \(8, 8\)"),
        (lambda z: Ising((2,) * 5), "1 to 4 sides"),
        (lambda z: Ising((4, 0)), "at least 1"),
        (lambda z: Ising((4, 2.5)), "whole number"),
        (lambda z: Potts((4, 4), q=1), "at least 2"),
        (lambda z: Phi4((4, 4), m2=0, lam=0), "infinite"),
        (lambda z: Phi4((4, 4), lam=-1), "infinite"),
        (lambda z: partition_function(Phi4((2, 2)), 1).log_z(0), "infinite"),
        (lambda z: Gauge((4, 4), "SU4"), "no gauge group"),
        (lambda z: Gauge((4,), "U1"), "no plaquettes"),
        (lambda z: LocalAction(4, site=lambda x: x), "either values"),
        (lambda z: LocalAction(4, values=(0, 1)), "the same for every"),
        (lambda z: LocalAction(4, site=lambda x: 1 / x, values=(0, 1)), r"site\(0\) is inf"),
        (lambda z: LocalAction(4, bond=lambda x: x, interval=(0, 1)), "2 floats"),
        (lambda z: partition_function(Ising, 1), "The model must be"),
        (lambda z: partition_function(Ising((4, 4)), -1), "beta_max must be positive"),
        (lambda z: partition_function(Gauge((2, 2)), 1e15), r"at most 1e\+06"),
        (lambda z: partition_function(Phi4((2, 2), m2=-1e4), 1), "at most 0.0016"),
        (lambda z: partition_function(Ising((4, 4)), 1, atol=0), "atol must be positive"),
    ],
)
def test_mistakes_are_named(z, mistake, message):
    with pytest.raises(HepnestError, match=message):
        mistake(z)


@pytest.mark.parametrize("model", [Gauge((512,) * 4, "SU3"), Ising((10**6, 10**6)), Phi4((10**4,) * 3)], ids=repr)
def test_a_lattice_too_large_is_refused_with_a_size_that_fits(model):
    with pytest.raises(HepnestError, match="GB of memory") as refusal:
        partition_function(model, 1)
    side = int(str(refusal.value).rpartition("(")[2].partition(",")[0])
    fitting, larger = (type(model)(**model.arguments | {"shape": (n,) * len(model.shape)}) for n in (side, side + 1))
    assert memory.bytes_needed(fitting) <= memory.memory_limit() < memory.bytes_needed(larger)


def test_the_command_gives_pythons_numbers_and_a_plot(z, tmp_path):
    done = command("ising --shape 8 8 --beta 0.4 --beta-max 0.6 --seed 1 --json --progress --plot", tmp_path / "z.png")
    found = json.loads(done.stdout)
    assert z.summary(0.4).items() <= found.items()
    assert found["transition"]["beta"] == z.transition().beta
    assert "Sharpening" in done.stderr
    assert (tmp_path / "z.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_takes_several_betas_and_compiles_nothing_again(z):
    partition_function(Gauge((2, 2), "U1"), 1)
    done = command("gauge --group U(1) --shape 2 2 --beta 1 2")
    assert (done.returncode, done.stderr, done.stdout.count("topological_susceptibility")) == (0, "", 2)


def test_the_command_names_a_mistake():
    done = command("ising --shape 8 8 --beta 0.4 --q 3")
    assert (done.returncode, done.stderr) == (1, "Error: ising takes no --q.\n")
