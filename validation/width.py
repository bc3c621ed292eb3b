"""The CPU time and peak memory of every feature, from Python and as a command, on a small input and on ten times that.

Each figure is of a fresh interpreter on one thread, imports included. Name features to run only those.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

JOB, OPTIONS = "seed=1, threads=1", "--seed 1 --threads 1"
SURROGATE = """
rng = np.random.default_rng(0)
points, slopes, bins = rng.random((80, 4)), rng.normal(size=(4, {n})), np.arange({n})
surrogate = inference.Surrogate(points, np.exp(0.2 * points @ slopes) + rng.normal(0, 0.003, (80, {n})))
covariance = 1e-3 * 0.6 ** abs(bins - bins[:, None])
data = np.exp(0.1 * slopes.sum(axis=0)) + np.linalg.cholesky(covariance) @ rng.normal(size={n})
"""
COUNTS = """
x = np.linspace(0, 1, {n})
b = 30 / {n} * np.exp(-2 * x)
signal = inference.Model.poisson(2, lambda p, size: size * b * (1 + p[:, :1] * x ** (3 * p[:, 1:])))
null = inference.Model.poisson(None, lambda p, size: size * b)
"""
STUDENT = "lambda x: -4 * np.log1p((20 * (x - 0.4)) ** 2 / 7).sum(axis=1)"


class Feature(NamedTuple):
    unit: str
    size: int  # of the small input
    python: str
    command: str = ""


FEATURES = {
    "events": Feature(
        "Z+j events as LHE",
        30_000,
        "hepnest.Process('p p > mu+ mu- j', 13600, cuts=['pt(j) > 40', 'm(mu+, mu-) > 50'])"
        f".generate({{n}}, output='out.lhe.gz', {JOB})",
        f"generate z.toml -n {{n}} -o out.lhe.gz {OPTIONS}",
    ),
    "merge": Feature(
        "events in two files",
        30_000,
        "hepnest.merge(['{n}-0.lhe.gz', '{n}-1.lhe.gz'], 'out.lhe.gz')",
        "merge {n}-0.lhe.gz {n}-1.lhe.gz -o out.lhe.gz",
    ),
    "reweight": Feature(
        "events",
        30_000,
        "hepnest.reweight(hepnest.read_events('{n}.lhe.gz'), dict(WZ=2.6), threads=1).write('out.lhe.gz')",
        "reweight {n}.lhe.gz --set WZ=2.6 -o out.lhe.gz --threads 1",
    ),
    "plot": Feature(
        "events",
        30_000,
        "hepnest.read_events('{n}.lhe.gz').plot('pt(j)', output='out.pdf')",
        "plot {n}.lhe.gz pt(j) -o out.pdf",
    ),
    "sample": Feature("dimensions", 3, f"hepnest.sample({STUDENT}, {{n}}, vectorized=True, {JOB})"),
    "p_value": Feature(
        "counts, at about 5σ",
        10,
        "hepnest.p_value(lambda n: ((n - 6) ** 2).sum(axis=1) / 6, [stats.poisson(6)] * {n},"
        f" {{n}} + 11 * {{n}} ** 0.5 + 25, vectorized=True, {JOB})",
    ),
    "bumphunt": Feature(
        "bins, refitted",
        25,
        f"hepnest.bump_hunt('{{n}}.csv', fit='dijet', {JOB})",
        f"bumphunt {{n}}.csv --fit dijet {OPTIONS}",
    ),
    "search": Feature(
        "bins, refitted",
        25,
        f"hepnest.resonance_search('{{n}}.csv', fit='dijet', relative_width=0.04, {JOB})",
        f"search {{n}}.csv --fit dijet --relative-width 0.04 {OPTIONS}",
    ),
    "pvalue": Feature(
        "bins, each with a nuisance parameter",
        10,
        f"hepnest.workspace_p_value('{{n}}.json', {JOB})",
        f"pvalue {{n}}.json {OPTIONS}",
    ),
    "limit": Feature(
        "bins of that workspace", 10, f"hepnest.upper_limit('{{n}}.json', {JOB})", f"limit {{n}}.json {OPTIONS}"
    ),
    "bayes": Feature(
        "bins",
        25,
        f"hepnest.bayesian_bump_hunt('{{n}}.csv', relative_width=0.04, {JOB})",
        f"bayes {{n}}.csv --relative-width 0.04 {OPTIONS}",
    ),
    "lattice": Feature(
        "rows of 8 Ising spins",
        6,
        f"hepnest.lattice.partition_function(hepnest.lattice.Ising(({{n}}, 8)), 0.4, {JOB})",
        f"lattice ising --shape {{n}} 8 --beta 0.4 {OPTIONS}",
    ),
    "tune": Feature("correlated bins", 200, f"{SURROGATE}inference.tune(surrogate, data, covariance, {JOB})"),
    "marginalise": Feature("parameters kept, of 20", 2, "inference.marginalise(hepnest.load('run.h5'), range({n}))"),
    "abc": Feature(
        "noise variables",
        5,
        "inference.abc(lambda p, z: np.exp(p * z).mean(axis=1), [stats.uniform(0, 2)], 1.3,"
        f" noise=[stats.norm()] * {{n}}, vectorized=True, {JOB})",
    ),
    "forecast": Feature("bins, 3 designs", 10, f"{COUNTS}inference.forecast(signal, null, [1, 3, 10], {JOB})"),
    "store": Feature(
        "runs, put and got",
        10,
        "store, run = inference.Store('store'), hepnest.load('small.h5')\n"
        "for k in range({n}): store.put(run, 'model', str(k)), store.get('model', str(k))",
    ),
}
EVENT_FILES = """
process = hepnest.Process(**tomllib.loads(Path('z.toml').read_text()))
for n in (30_000, 300_000):
    parts = [f'{n}-{k}.lhe.gz' for k in (0, 1)]
    for k, part in enumerate(parts):
        process.generate(n // 2, output=part, seed=n + k)
    hepnest.merge(parts, f'{n}.lhe.gz')
"""
RUNS = f"""
for name, n in dict(run=20, small=3).items():
    hepnest.sample({STUDENT}, n, vectorized=True, seed=1).save(f'{{name}}.h5')
"""
PREPARATIONS = {EVENT_FILES: {"merge", "reweight", "plot"}, RUNS: {"marginalise", "store"}}
IMPORTS = {
    "np.": "import numpy as np",
    "stats.": "from scipy import stats",
    "inference.": "from hepnest import inference",
    "tomllib.": "import tomllib\nfrom pathlib import Path",
}


def write_inputs():
    Path("z.toml").write_text('process = "p p > mu+ mu- j"\nsqrt_s = 13600\ncuts = ["pt(j) > 40", "m(mu+, mu-) > 50"]')
    rng = np.random.default_rng(0)
    for n in (25, 250):
        edges = np.geomspace(1100, 6000, n + 1)
        x = np.sqrt(edges[1:] * edges[:-1]) / 13_000
        means = 200 / n * x**-4.2 * (1 - x) ** 8 * (1 + 0.09 * np.exp(-0.5 * ((x / 0.2 - 1) / 0.04) ** 2))
        table = np.column_stack([edges[:-1], edges[1:], rng.poisson(means)])
        np.savetxt(f"{n}.csv", table, "%.8g", ",", header="low,high,observed", comments="")
    for n in (10, 100):
        background, signal = 60 * np.exp(-np.linspace(0, 1, n)), 30 / n**0.5 * np.linspace(0.2, 1, n)
        modifiers = [("shapesys", "stat", (0.05 * background).tolist()), ("normsys", "norm", {"lo": 0.97, "hi": 1.03})]
        samples = [sample("signal", signal, [("normfactor", "mu", None)]), sample("rest", background, modifiers)]
        workspace = {
            "channels": [{"name": "region", "samples": samples}],
            "observations": [{"name": "region", "data": rng.poisson(background + 1.5 * signal).tolist()}],
            "measurements": [{"name": "main", "config": {"poi": "mu", "parameters": []}}],
            "version": "1.0.0",
        }
        Path(f"{n}.json").write_text(json.dumps(workspace))


def sample(name, counts, modifiers):
    modifiers = [dict(zip(("type", "name", "data"), each, strict=True)) for each in modifiers]
    return {"name": name, "data": counts.tolist(), "modifiers": modifiers}


def script(code):
    return ["-c", "\n".join(["import hepnest", *(line for key, line in IMPORTS.items() if key in code), code])]


def cost(arguments):
    """CPU seconds and peak MB."""
    job = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    messages, (_, status, usage) = job.stderr.read(), os.wait4(job.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed: {messages}")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def main(names):
    write_inputs()
    for code, users in PREPARATIONS.items():
        if users & set(names):
            cost(script(code))
    print("| Feature | Small input | Python | Ten times | Command | Ten times |\n" + "|---" * 6 + "|")
    for name in names:
        unit, size, python, command = FEATURES[name]
        jobs = [script(python.format(n=n)) for n in (size, 10 * size)]
        jobs += [command and ["-m", "hepnest", *command.format(n=n).split()] for n in (size, 10 * size)]
        cost(jobs[0])  # compiles
        print(f"| `{name}` | {size:,} {unit} | {' | '.join(job and cost(job) for job in jobs)} |", flush=True)


if __name__ == "__main__":
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(sys.argv[1:] or list(FEATURES))
