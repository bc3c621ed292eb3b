"""The files in reference/samplers were written by MultiNest 3.10 and dynesty 3.2, on flat priors from −5 to 5."""

import functools
import pickle
import shutil

import anesthetic
import numpy as np
import pytest
from helpers import ROOT
from inference_problems import BOX, normal

import hepnest
from hepnest import HepnestError, inference

SAMPLES = ROOT / "tests" / "reference" / "samplers"


def log_l(x, y):
    return normal(x, 1, 0.3) + normal(y, -1, 0.5)


@functools.cache
def textbook_run(n_live=100):
    """Dead and live rows of x, y, log L and its value at birth, by rejection from the prior."""
    draws = np.random.default_rng(0).uniform(-5, 5, (200_000, 2))
    rows = np.column_stack([draws, log_l(*draws.T), np.full(len(draws), -1e30)])
    live, dead = rows[:n_live].copy(), []
    for row in rows[n_live:]:
        if row[2] > live[worst := live[:, 2].argmin(), 2]:
            dead.append(live[worst].copy())
            live[worst] = *row[:3], live[worst, 2]
    return np.array(dead), live


def write(root, sampler, is_finished=False):
    dead, live = textbook_run()
    if sampler == "polychord":
        np.savetxt(f"{root}_dead-birth.txt", np.vstack([dead, live]) if is_finished else dead, "%24.15E")
        np.savetxt(f"{root}_phys_live-birth.txt", live, "%24.15E")
    else:
        volumes = -np.arange(len(dead)) / len(live) - np.log(len(live))
        np.savetxt(f"{root}dead-birth.txt", np.column_stack([dead, volumes, np.ones(len(dead))]))
        np.savetxt(f"{root}phys_live-birth.txt", np.column_stack([live, np.ones(len(live))]))
    root.with_suffix(".paramnames").write_text("x\tx_1\ny*\t\\Omega_{\\rm m} h^2\n")
    return getattr(inference, f"read_{sampler}")


@pytest.mark.parametrize(("sampler", "is_finished"), [("polychord", False), ("polychord", True), ("multinest", False)])
def test_runs_with_births_agree_with_anesthetic(tmp_path, sampler, is_finished):
    run = write(tmp_path / "run", sampler, is_finished)(tmp_path / "run")
    theirs = anesthetic.read_chains(tmp_path / "run")
    assert (run.names, run.caveat) == (("x", "y"), "")
    np.testing.assert_array_equal(run.record.n_live, theirs.nlive)
    assert run.log_z == pytest.approx(theirs.logZ(), abs=0.2 * run.log_z_error)
    assert abs(run.log_z + np.log(100)) < 4 * run.log_z_error


@pytest.mark.parametrize(("name", "log_z"), [("one_mode", -4.347), ("two_modes", -4.730)])
def test_multinest_runs_keep_their_evidence_and_the_weights_of_their_modes(name, log_z):
    """`log_z` is what MultiNest printed."""
    run, dead = inference.read_multinest(SAMPLES / f"{name}-"), np.loadtxt(SAMPLES / f"{name}-ev.dat")
    assert run.log_z == pytest.approx(log_z, abs=0.25 * run.log_z_error)
    is_dead = np.isin(run.points[:, 0], dead[:, 0])
    share = np.average(run.points[is_dead, 0] > 0, weights=run.weights[is_dead])
    assert share == pytest.approx(np.average(dead[:, 0] > 0, weights=np.exp(dead[:, 2] + dead[:, 3])), abs=0.03)


@pytest.mark.parametrize("name", ["static", "dynamic_with_veto", "merged"])
def test_dynesty_runs_keep_their_evidence_and_posterior(tmp_path, name):
    with np.load(path := SAMPLES / f"dynesty_{name}.npz") as arrays:
        results = dict(arrays)
    run = inference.from_dynesty(path, ["x", "y"])
    assert run.log_z == inference.from_dynesty(results).log_z
    assert run.log_z == pytest.approx(results["logz"][-1], abs=0.2 * run.log_z_error)
    means = np.average(results["samples"], axis=0, weights=np.exp(results["logwt"]))
    np.testing.assert_allclose(run.mean, means, atol=0.01)
    (store := inference.Store(tmp_path)).put(run, "SM", "Run 2")
    assert repr(store.get("SM", "Run 2")) == repr(run)


def test_an_exported_run_comes_back_and_can_be_marginalised(tmp_path):
    def vetoed(p):
        return np.where(p[:, 1] < 2, log_l(*p.T), -np.inf)

    ours = hepnest.sample(vetoed, BOX, vectorized=True, method="nested", seed=0, threads=1)
    ours.write_polychord(tmp_path / "run")
    run = inference.read_polychord(tmp_path / "run_dead-birth.txt")
    assert run.log_z == pytest.approx(ours.log_z, abs=0.01)
    part, points = inference.marginalise(run, "x", prior=BOX), np.array([0.7, 1.0, 1.3])
    np.testing.assert_allclose(part(points), normal(points, 1, 0.3) - np.log(10), atol=4 * run.log_z_error)
    with pytest.raises(HepnestError, match="imported"):
        hepnest.merge_runs([run, run])


def test_fortran_exponents_and_windows_lines_change_nothing(tmp_path):
    expected = write(tmp_path / "run", "polychord")(tmp_path / "run").log_z
    text = (path := tmp_path / "run_dead-birth.txt").read_text().replace("E+30", "+100").replace("E", "D")
    path.write_text(f"# x y logL birth\n{text}\n", encoding="utf-8-sig", newline="\r\n")
    assert inference.read_polychord(tmp_path / "run").log_z == expected


@pytest.mark.parametrize("n_lost", [60, 150])
def test_files_that_are_cut_short_are_refused(tmp_path, n_lost):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    for read, name in (
        (write(tmp_path / "a", "polychord"), "a_dead-birth.txt"),
        (write(tmp_path / "b", "multinest"), "bdead-birth.txt"),
        (inference.read_multinest, "one_mode-ev.dat"),
        (inference.read_multinest, "two_modes-ev.dat"),
    ):
        lines = (path := tmp_path / name).read_text().splitlines(keepends=True)
        path.write_text("".join(lines[:-n_lost]))
        with pytest.raises(HepnestError, match="cut short"):
            read(path)


def test_a_pickle_is_never_opened(tmp_path):
    class Code:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "dynesty.save").write_bytes(pickle.dumps(Code()))
    np.savez(tmp_path / "objects.npz", samples=np.array([Code()]))
    for name in ("dynesty.save", "objects.npz"):
        with pytest.raises(HepnestError, match="never opened"):
            inference.from_dynesty(tmp_path / name)
    assert not (tmp_path / "ran").exists()
