"""Install a wheel of this checkout, and its git URL, each in a new environment, and run the main job elsewhere.

It needs uv. The git URL has only what is committed.
"""

import json
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXTRAS = {
    "plot": ["plot", "ttbar.lhe.gz", "pt(t)", "-o", "pt.pdf"],
    "hepmc": ["merge", "ttbar.lhe.gz", "-o", "ttbar.hepmc"],
    "histfactory": ["pvalue", "workspace.json"],
    "cluster": ["lattice", "ising", "--shape", "4", "4", "--beta", "0.4", "--scheduler", "127.0.0.1:0"],
}


def check(source, folder):
    def run(*words, check=True):
        return subprocess.run(words, cwd=folder, check=check, capture_output=True, text=True)

    run("uv", "venv", "--seed", "--python", (ROOT / ".python-version").read_text().strip(), "venv")
    run("venv/bin/pip", "install", source)
    job = ["generate", "p p > t t~", "--sqrt-s", "13000", "-n", "100000", "-o", "ttbar.lhe.gz", "--json"]
    result = json.loads(run("venv/bin/hepnest", *job).stdout)
    assert result["n_events"] == 100_000
    assert list(folder.glob("venv/lib/*/site-packages/hepnest/py.typed"))
    (folder / "workspace.json").write_text("{}")
    for extra, command in EXTRAS.items():
        assert f"the extra '{extra}'" in run("venv/bin/hepnest", *command, check=False).stderr, extra
    print(f"{source}: σ = {result['cross_section']['value']:.1f} pb, and each missing extra is named")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", name, ROOT], check=True)
        for k, source in enumerate([str(*Path(name).glob("*.whl")), f"git+{ROOT.as_uri()}"]):
            (folder := Path(name, str(k))).mkdir()
            check(source, folder)
