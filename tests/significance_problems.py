"""Searches on simulated spectra, shared with validation/significance.py."""

import json
import math
from pathlib import Path

import numpy as np
from scipy import stats

import hepnest
from hepnest.significance.bumps.statistic import BumpStatistic
from hepnest.significance.resonances.statistic import Discovery

TAILS = json.loads((Path(__file__).parent / "reference" / "tails.json").read_text())
SPECTRA = Path(__file__).parents[2] / "shared" / "public-data" / "spectra"
BACKGROUNDS = {"falling": np.array(TAILS["min_poisson_p"]["falling"]["background"]), "flat": np.full(40, 3.0)}

EDGES = np.geomspace(1000, 6000, 31)
_X = np.sqrt(EDGES[1:] * EDGES[:-1]) / 13_000
DIJETS = 3e-3 * (1 - _X) ** 9 * _X**-5 * np.diff(EDGES) / 10


def with_bump(background, where, sigmas):
    """The background's own counts, and that much more in some bins."""
    counts = np.array(background, float)
    counts[where] *= 1 + sigmas / np.sqrt(counts[where].sum())
    return np.round(counts)


def chi2_tail(case, **job):
    null = [stats.norm()] * case["d"]
    return hepnest.p_value(lambda x: (x * x).sum(axis=1), null, case["threshold"], vectorized=True, **job)


def _student(x):
    return x.mean(axis=1) / x.std(axis=1, ddof=1) * math.sqrt(x.shape[1])


def _correlation(x):
    a, b = (half - half.mean(axis=1, keepdims=True) for half in np.hsplit(x, 2))
    return (a * b).sum(axis=1) / np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))


_NORMAL, _UNIFORM = [stats.norm()], [stats.uniform()]
# The statistic, the null, the observed value and the exact p.
THIN_TAILS = {
    "Ratio of two normals": (lambda x: x[:, 0] / x[:, 1], _NORMAL * 2, 1e6, stats.cauchy.sf(1e6)),
    "Student's t of 10": (_student, _NORMAL * 10, 13, stats.t(9).sf(13)),
    "Range of 5 uniforms": (lambda x: -np.ptp(x, axis=1), _UNIFORM * 5, -0.01, stats.beta(4, 2).cdf(0.01)),
    "Product of two normals, near 0": (
        lambda x: -abs(x.prod(axis=1)),
        _NORMAL * 2,
        -1e-8,
        2e-8 / math.pi * (1 - math.log(5e-9) - np.euler_gamma),
    ),
    "Correlation of 6 pairs": (_correlation, _NORMAL * 12, 0.9995, stats.beta(2, 2).sf(1.9995 / 2)),
    "64 narrow peaks": (lambda x: np.sin(50 * x).sum(axis=1), _UNIFORM * 2, 2 - 1e-5, 64 * math.pi * 2e-5 / 50**2),
    "Least gap of 5 uniforms": (lambda x: -np.diff(np.sort(x)).min(axis=1), _UNIFORM * 5, -1e-8, 1 - (1 - 4e-8) ** 5),
}


def one_high_bin(name, case, widest, **job):
    """Its neighbours are empty, so that no wider window beats it."""
    counts = np.zeros(40)
    counts[case["bin"]] = case["count"]
    return hepnest.bump_hunt(counts, BACKGROUNDS[name], (1, widest), **job)


_MAP = np.outer(np.geomspace(200, 2, 10), np.geomspace(1, 0.2, 8))
_BUMP = slice(12, 15)


def _hunt(sigmas, **options):
    return lambda **job: hepnest.bump_hunt(with_bump(DIJETS, _BUMP, sigmas), edges=EDGES, **options, **job)


def _search(sigmas, **options):
    return lambda **job: hepnest.resonance_search(with_bump(DIJETS, _BUMP, sigmas), edges=EDGES, **options, **job)


def _channels(**job):
    backgrounds = {"a": DIJETS, "b": DIJETS / 30}
    observed = {name: with_bump(b, _BUMP, 3.2) for name, b in backgrounds.items()}
    return hepnest.bump_hunt(observed, backgrounds, (2, 5), **job)


NEAR_THREE_SIGMA = {
    "refitted dijet": _hunt(5.3, fit="dijet"),
    "side bands": _hunt(5.2, background=DIJETS, widths=(2, 4), sideband=True),
    "errors by bin": _hunt(4.5, background=DIJETS, background_error=0.05 * DIJETS),
    "systematics": _hunt(4.2, background=DIJETS, systematics=[0.1, np.linspace(-0.2, 0.2, 30)]),
    "deficit": _hunt(-4.0, background=DIJETS, deficit=True),
    "steps": _hunt(3.9, background=DIJETS, widths=(3, 12), width_step=3, scan_step="half"),
    "two channels": _channels,
    "two dimensions": lambda **job: hepnest.bump_hunt(with_bump(_MAP, np.s_[3:5, 2:4], 4.8), _MAP, **job),
    "resonance": _search(4.9, fit="dijet", relative_width=0.05),
    "wide resonance": _search(5.2, fit="dijet3", signal="breit-wigner", relative_width=(0.05, 0.12)),
}


def by_plain_toys(result, n, seed):
    """The global p and its error, from the same statistic on unweighted pseudo-experiments."""
    if hasattr(result, "channels"):
        statistic = BumpStatistic(tuple(bump.channel for bump in result.channels.values()))
        null = statistic.null
    else:
        statistic, null = Discovery(result.search).only(result.search.hypotheses.distinct()), result.search.null
    rng, level = np.random.default_rng(seed), result.global_p.observed * (1 - 1e-9)
    hits = sum(np.count_nonzero(statistic(null.draw(5000, rng)) >= level) for _ in range(n // 5000))
    return hits / n, np.sqrt(hits) / n
