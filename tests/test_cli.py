import json
import re
import runpy
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner
from helpers import ROOT

import hepnest
from hepnest.cli.main import main
from hepnest.collider.card import read_card


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def python(code, cwd=None):
    return subprocess.run([sys.executable, "-c", code], cwd=cwd, capture_output=True, text=True, check=True)


def test_the_readme_command(tmp_path):
    command = re.search(r"uv run hepnest (generate .*)", (ROOT / "README.md").read_text())[1]
    done = subprocess.run(
        [sys.executable, "-m", "hepnest", *shlex.split(command)], cwd=tmp_path, capture_output=True, text=True
    )
    assert float(re.search(r"σ = (\S+) ± \S+ pb", done.stdout)[1]) == pytest.approx(513.2, rel=0.005)
    assert "QCD=2 QED=0" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["ttbar.lhe.gz"]


def test_another_process_compiles_nothing_and_imports_little(tmp_path):
    python("import hepnest; hepnest.Process('e+ e- > mu+ mu-', 10).cross_section()")
    job = "import hepnest, sys; hepnest.Process('p p > z j', 8000, cuts=['pt(j) > 9']).generate(9, output='a.lhe.gz')"
    done = python(f"{job}; print(*sys.modules)", tmp_path)
    assert not done.stderr
    assert not {"scipy.stats", "scipy.linalg", "vector", "uproot", "h5py", "awkward", "matplotlib"} & set(
        done.stdout.split()
    )


def test_help_does_not_import_numpy():
    assert "numpy" not in python("import sys, hepnest.cli.main; print(*sys.modules)").stdout.split()
    assert "generate" in run("--help").stdout


def test_public_names():
    assert all(callable(getattr(hepnest, name)) for name in hepnest.__all__)


def test_json_matches_python():
    options = ["--sqrt-s", 500, "--cut", "pt(t) > 50", "--set", "MT=172.5", "--rtol", 0.01, "--seed", 4, "--json"]
    printed = json.loads(run("xsec", "e+ e- > t t~", *options).stdout)
    sigma = hepnest.Process("e+ e- > t t~", 500, cuts=["pt(t) > 50"], parameters={"MT": 172.5}).cross_section(
        0.01, seed=4
    )
    assert (printed["value"], printed["error"], printed["n_calls"]) == (sigma.value, sigma.error, sigma.n_calls)
    assert "GeV" in run("xsec", "t > b w+").stdout


def test_options_add_to_a_card(tmp_path):
    options = [
        "--cut",
        "pt(e+) > 20",
        "--set",
        "mz=91",
        "--sqrt-s",
        7000,
        "-n",
        "1e2",
        "-o",
        tmp_path / "a.root",
        "--json",
    ]
    printed = json.loads(run("generate", ROOT / "processes/drell_yan.toml", *options).stdout)
    assert (printed["n_events"], printed["setup"]["sqrt_s"], printed["setup"]["parameters"]["MZ"]) == (100, 7000, 91)
    assert printed["setup"]["cuts"] == ["60 < m(e+, e-) < 120", "pt(e+) > 20"]


@pytest.mark.parametrize("card", sorted((ROOT / "processes").glob("*.toml")), ids=lambda path: path.stem)
def test_cards_define_processes(card):
    assert hepnest.Process(**read_card(card)).setup["sqrt_s"] > 0


def test_a_card_with_its_own_matrix_element():
    printed = json.loads(run("xsec", ROOT / "processes/qed_mumu.toml", "--json", "--seed", 0).stdout)
    assert abs(printed["value"] - 868.545) < 4 * printed["error"]


def test_a_card_saved_on_windows(tmp_path):
    original = ROOT / "processes/w_2jets.toml"
    (tmp_path / "card.toml").write_text(
        original.read_text().replace("sqrt_s =", "  SQRT_S   ="), encoding="utf-8-sig", newline="\r\n"
    )
    assert read_card(tmp_path / "card.toml") == read_card(original)


@pytest.mark.parametrize(
    ("card", "message"),
    [
        ('process = "e+ e- > t t~"\nsqrts = 500', "Did you mean 'sqrt_s'"),
        ("process = e+ e- > t t~", "line 1"),
        ("sqrt_s = 500", "needs a line such as"),
        ('process = "e+ e- > t t~"\nsqrt_s = "500"', "sqrt_s must be a finite number"),
        ('process = "e+ e- > t t~"\n[parameters]\nsqrt_s = 500', "line 3: 'sqrt_s' must stand above [parameters]"),
        ('sqrt_s = 500\n\nprocess = "e+ e- > t tt~"', "line 3: Unknown particle 'tt~'. Did you mean 't~'"),
        ('process = "e+ e- > t t~"\nsqrt_s = 500\n[parameters]\nMTT = 1', "line 4: Unknown parameter 'MTT'"),
        ('sqrt_s = 500\nprocess = "e+ e- > z h, h > t t~"', "line 2: The decay 'h > t t~' is closed"),
        ('process = "e+ e- > t t~"\nsqrt_s = 500\nmatrix_element = "none.py:f"', "file.py:function"),
        ('process = "e+ e- > t t~"\nsqrt_s = 300', "threshold"),
    ],
)
def test_a_mistake_gets_one_line_and_spares_the_output(tmp_path, card, message):
    (tmp_path / "card.toml").write_text(card)
    (tmp_path / "old.lhe").write_text("old")
    result = run("generate", tmp_path / "card.toml", "-o", tmp_path / "old.lhe")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
    assert (tmp_path / "old.lhe").read_text() == "old"


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_examples_run(tmp_path, monkeypatch, capsys, example):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")
    assert "±" in capsys.readouterr().out


def test_an_example_takes_a_users_table(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["", "table.csv"])
    with pytest.raises(SystemExit, match="Cannot read the spectrum"):
        runpy.run_path(str(ROOT / "examples/counting_experiment.py"))
    (tmp_path / "table.csv").write_text("Observed;Background\n0;2,1\n")
    runpy.run_path(str(ROOT / "examples/counting_experiment.py"))
    assert "Observed: 2.996" in capsys.readouterr().out  # −ln 0.05, whatever the background
