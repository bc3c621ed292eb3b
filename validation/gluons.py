"""Gluon scattering against the table of Yallup, Janßen, Schumann and Handley (arXiv:2205.02030).

Every count of calls includes exploration and training, and points that fail the cuts. The nested runs take
millions of calls.
"""

import argparse
import math
import sys
from typing import NamedTuple

import numpy as np

import hepnest
from hepnest.sampling.estimate import with_error
from hepnest.sampling.exploration import guarded_run
from hepnest.sampling.proposal import Proposal

ALPHA_S = 0.0885088  # the paper states none; with this one Sherpa gives its cross sections
SETUP = {"sqrt_s": 1000, "cuts": ["pt(g) > 30", "m(g, g) > 30"], "fixed_alpha_s": ALPHA_S}
N_EVENTS, HAAG_CALLS = 100_000, 10**7


class Published(NamedTuple):
    nested: tuple[float, float]  # σ in nb, and its error
    haag: tuple[float, float]
    haag_events_per_call: float
    nested_events_per_call: float = 0.01


PAPER = {
    3: Published((24.67, 0.47), (24.840, 0.017), 0.029),
    4: Published((9.84, 0.19), (9.853, 0.006), 0.023),
    5: Published((2.612, 0.051), (2.685, 0.001), 0.025),
}


def in_nb(estimate):
    return estimate.value / 1000, estimate.error / 1000


def pull(ours, theirs):
    return (ours[0] - theirs[0]) / math.hypot(ours[1], theirs[1])


def against_haag(text, paper, threads):
    """The error is scaled to HAAG's calls as 1/√N, which overstates it, since training is a part of this N."""
    events = hepnest.Process(text, **SETUP).generate(N_EVENTS, seed=1, threads=threads)
    sigma, per_call = in_nb(events.cross_section), N_EVENTS / events.n_calls
    scaled_error = sigma[1] * math.sqrt(events.n_calls / HAAG_CALLS)
    cells = [
        with_error(*paper.haag),
        f"{with_error(*sigma)} (± {scaled_error:.2g} at 10⁷ calls)",
        f"{events.n_calls:,}",
        f"{paper.haag_events_per_call:.1%}",
        f"{per_call:.1%}",
    ]
    is_better = scaled_error <= paper.haag[1] and per_call >= 2 * paper.haag_events_per_call
    return cells, is_better and abs(pull(sigma, paper.haag)) < 3


def against_nested(text, paper, threads):
    """An |M|² that is handed over as a function is explored through flat RAMBO."""
    process = hepnest.Process(text, **SETUP, matrix_element=hepnest.MatrixElement(text, alpha_s=ALPHA_S))
    sigma = process.cross_section(paper.nested[1] / paper.nested[0], method="nested", seed=1, threads=threads)
    cells = [
        with_error(*paper.nested),
        with_error(*in_nb(sigma)),
        f"{sigma.n_calls:,}",
        f"{paper.nested_events_per_call:.1%}",
        f"{dead_point_events_per_call(process):.2%}",
    ]
    return cells, abs(pull(in_nb(sigma), paper.nested)) < 3


def dead_point_events_per_call(process):
    """The dead points of one run that survive unweighting, with a slice step for each dimension."""
    ((integrand, (rambo, *_), effort, _),) = process._generator.integrator.parts
    effort = effort._replace(n_first=10_000, n_live=1000, n_steps=rambo.n_dim, spares_calls=True)
    record = guarded_run(Proposal(integrand, rambo), effort, np.random.default_rng(1))
    return 1 / record.posterior_weights.max() / record.n_calls


def main():
    comparisons = {"HAAG": against_haag, "PolyChord": against_nested}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gluons", type=int, nargs="+", choices=PAPER, default=list(PAPER))
    parser.add_argument("--peers", nargs="+", choices=comparisons, default=list(comparisons))
    parser.add_argument("--threads", type=int)
    options, passed = parser.parse_args(), True
    for peer in options.peers:
        print(
            f"\n| Gluons | {peer} σ/nb | hepnest σ/nb | Calls | {peer} events per call | hepnest |\n" + "|---" * 6 + "|"
        )
        for n in options.gluons:
            cells, ok = comparisons[peer]("g g >" + " g" * n, PAPER[n], options.threads)
            print(f"| {n} |", " | ".join(cells), "|" if ok else "| FAILED", flush=True)
            passed &= ok
    return not passed


if __name__ == "__main__":
    sys.exit(int(main()))
