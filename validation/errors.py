"""Whether errors are honest over 100 seeds, and events independent.

Every seed explores and trains anew, so that the check covers what is learned as well as what is drawn.
"""

import math
import sys
from pathlib import Path

import numpy as np

import hepnest
from hepnest.collider.card import read_card
from hepnest.sampling.integrator import Integrator

CARDS = Path(__file__).parents[1] / "processes"
N_SEEDS, N_EVENTS = 100, 5000
CASES = [
    "qed_mumu",
    "ee_mumu_photon",
    "ee_4fermions",
    "drell_yan",
    "ttbar",
    "ttbar_jet",
    "gg_3gluons",
    "w_2jets",
    "ttbar_dilepton",
]
NESTED_CASES = ["qed_mumu", "drell_yan"]


def relearned(process, seed):
    generator = process._generator
    generator.integrator = generator.event_integrator = Integrator(generator.integrator.parts, learning_seed=seed)
    return process


def pulls(estimates, truth):
    values = np.array([(e.value - truth.value) / math.hypot(e.error, truth.error) for e in estimates])
    honest = abs(values.mean()) < 3 / math.sqrt(N_SEEDS) and abs(values.std() - 1) < 3 / math.sqrt(2 * N_SEEDS)
    return f"{values.mean():+.2f} / {values.std():.2f}", honest


def variance_ratio(samples):
    """Over multinomial scatter, pooled over 20 bins of each of several observables, with the tails split finely."""
    quantiles = np.concatenate([[0.001, 0.01], np.linspace(0.06, 0.94, 15), [0.99, 0.999]])
    pt, pz = (np.array([getattr(events.vectors, name) for events in samples]) for name in ("pt", "pz"))
    ratios = []
    for values in (pt[..., 2], pt[..., -1], pz[..., 3], pz[..., -1]):
        edges = np.quantile(values, quantiles)
        counts = np.array([np.bincount(np.searchsorted(edges, row), minlength=20) for row in values])
        mean = counts.mean(axis=0)
        ratios.append(counts.var(axis=0, ddof=1) / (mean * (1 - mean / N_EVENTS)))
    return np.mean(ratios)


def tail_pull(options, samples, total):
    """The share of events in the top percent of pT, against the ratio of cross sections."""
    pt = np.concatenate([events.vectors.pt[:, -1] for events in samples])
    edge = np.quantile(pt, 0.99)
    cuts = [*options.get("cuts", []), lambda p: np.hypot(p[:, -1, 1], p[:, -1, 2]) > edge]
    tail = hepnest.Process(**options | {"cuts": cuts}).cross_section(3e-3, seed=0)
    return (tail.value / total.value - 0.01) / math.hypot(tail.error / total.value, math.sqrt(0.01 / len(pt)))


def main():
    print("| Card | σ: pull mean / width | σ with events | Nested σ | Variance / Poisson | Tail pull |")
    passed = True
    for card in sys.argv[1:] or CASES:
        options = read_card(CARDS / f"{card}.toml")
        process = hepnest.Process(**options)
        estimates, samples = [], []
        for seed in range(1, N_SEEDS + 1):
            estimates.append(relearned(process, seed).cross_section(1e-2, seed=seed))
            samples.append(process.generate(N_EVENTS, seed=seed))
        # The reference's own error shifts every pull alike, so it must be far smaller than theirs.
        rtol = min(
            np.median([e.error / e.value for e in group]) for group in (estimates, [s.cross_section for s in samples])
        )
        truth = process.cross_section(rtol / 25, seed=0)
        checks = [pulls(estimates, truth), pulls([events.cross_section for events in samples], truth), ("", True)]
        if card in NESTED_CASES:
            checks[2] = pulls([process.cross_section(0.05, method="nested", seed=s) for s in range(N_SEEDS)], truth)
        ratio, tail = variance_ratio(samples), tail_pull(options, samples, truth)
        checks += [(f"{ratio:.2f}", ratio <= 1.1), (f"{tail:+.1f}", abs(tail) < 3)]
        passed &= all(ok for _, ok in checks)
        print(f"| {card} |", *(f"{text}{'' if ok else ' FAILED'} |" for text, ok in checks), flush=True)
    return not passed


if __name__ == "__main__":
    sys.exit(int(main()))
