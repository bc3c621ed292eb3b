import json
import math
from pathlib import Path

import numpy as np
import pythia8mc

import hepnest
from hepnest.amplitudes.widths import two_body_width
from hepnest.model.building import ModelBuilder

ROOT = Path(__file__).parents[1]
METRIC = np.array([1.0, -1.0, -1.0, -1.0])
JET_CUTS = ["pt(j) > 30", "abs(eta(j)) < 4.5", "dr(j, j) > 0.4"]
NO_WIDTHS = {"WT": 0, "WZ": 0, "WW": 0, "WH": 0}
PB = 0.3893793721e9


def build_model(parameters=None, model="sm"):
    return ModelBuilder(model, parameters, None, None).build(two_body_width)


def reference(name):
    return json.loads((ROOT / "tests" / "reference" / f"{name}.json").read_text())


def dot(p, q):
    return (p * q) @ METRIC


def mass2(momenta, *legs):
    total = momenta[:, list(legs)].sum(axis=1)
    return dot(total, total)


def pt(p):
    return np.hypot(p[..., 1], p[..., 2])


def rapidity(p):
    return np.arctanh(p[..., 3] / p[..., 0])


def delta_r(p, q):
    dphi = np.angle((p[..., 1] + 1j * p[..., 2]) * (q[..., 1] - 1j * q[..., 2]))
    return np.hypot(rapidity(p) - rapidity(q), dphi)


def massless_volume(n, sqrt_s):
    factorials = math.factorial(n - 1) * math.factorial(n - 2)
    return (2 * np.pi) ** (4 - 3 * n) * (np.pi / 2) ** (n - 1) * sqrt_s ** (2 * n - 4) / factorials


def collisions(masses, sqrt_s=1000.0, n=8, seed=0):
    """Random 2 → n momenta in their rest frame."""
    rambo = hepnest.Rambo(sqrt_s, masses[2:])
    outgoing, _ = rambo.map(np.random.default_rng(seed).uniform(0.05, 0.95, (n, rambo.n_dim)))
    incoming, _ = hepnest.Rambo(sqrt_s, masses[:2]).map(np.zeros((n, 2)))
    return np.concatenate([incoming, outgoing], axis=1)


def cosine(p):
    return p[:, 3] / np.linalg.norm(p[:, 1:], axis=1)


def shower(path, n, *settings):
    """Yields Pythia after each of a file's n events, all of which it must take."""
    pythia = pythia8mc.Pythia("", False)
    for setting in (
        "Beams:frameType = 4",
        f"Beams:LHEF = {path}",
        "Print:quiet = on",
        "PartonLevel:MPI = off",
        *settings,
    ):
        assert pythia.readString(setting)
    assert pythia.init()
    for _ in range(n):
        assert pythia.next()
        yield pythia
    assert not pythia.next()
    assert pythia.infoPython().atEndOfFile()


def normal(t):
    return -50 * (t - 0.5) ** 2 - np.log(0.1 * np.sqrt(2 * np.pi))


def gaussian(x):
    return normal(x).sum(axis=-1)


def assert_agrees(estimate, value, error=0.0):
    assert abs(estimate.value - value) <= 4 * math.hypot(estimate.error, error), f"{estimate!r} against {value}"


def assert_honest(pulls):
    n = len(pulls)
    assert abs(np.mean(pulls)) < 3 / math.sqrt(n)
    assert abs(np.std(pulls) - 1) < 3 / math.sqrt(2 * n)
