"""Speed on one core, side by side with MadGraph, Sherpa and madspace, which it installs in validation/peers.

Name rows or tables to run only those. It fails if a ratio is below its target.

Events: our time is a whole command, after the one compilation, from start-up to a plain LHE file. MadGraph's is too,
with writing and compiling its code for the process. Sherpa's leaves out its start-up and its integration, which
is done once and kept, and takes up to 20 minutes.
"""

import argparse
import functools
import json
import sys
import tempfile
from collections.abc import Callable
from typing import NamedTuple

import kernels
import madgraph
import sherpa
import wheels

SCALE = 91.188
JET_CUTS = {"pt(j) > 30": ("ptj", 30), "abs(eta(j)) < 4.5": ("etaj", 4.5), "dr(j, j) > 0.4": ("drjj", 0.4)}
GLUONS = {"sqrt_s": 1000, "least_pt": 30, "least_mass": 30, "alpha_s": 0.0885088}  # arXiv:2205.02030


class Row(NamedTuple):
    label: str
    peer: str
    target: float
    measure: Callable  # the share of the events to run -> (seconds for each, cells) of the peer, and then ours


def whole_command(process, sqrt_s, n, options):
    """σ, its error and the CPU seconds. A first small command makes sure that nothing is left to compile."""
    with tempfile.TemporaryDirectory() as folder:
        start = [sys.executable, "-m", "hepnest", "generate", "-o", f"{folder}/events.lhe", "--threads", "1", "--json"]
        madgraph.timed([*start, "p p > t t~", "--sqrt-s", "13000", "-n", "1"])
        output, seconds = madgraph.timed([*start, process, "--sqrt-s", str(sqrt_s), "-n", str(n), *options])
    result = json.loads(output)["cross_section"]
    return result["value"], result["error"], seconds


def event_rate(n, generate):
    value, error, seconds = generate(n := max(1, round(n)))
    return seconds / n, f"{n:,} | {value:.5g} ± {error:.2g} | {n / seconds:,.{0 if n > 100 * seconds else 2}f}"


def against_madgraph(process, sqrt_s, cuts, their_n, our_n, target):
    def measure(share):
        madgraph.install()
        run_card = dict(JET_CUTS[cut] for cut in cuts)
        options = [f"--scale={SCALE}", *(f"--cut={cut}" for cut in cuts)]
        return (
            event_rate(share * their_n, lambda n: madgraph.generate(process, sqrt_s, n, run_card)),
            event_rate(share * our_n, lambda n: whole_command(process, sqrt_s, n, options)),
        )

    return Row(f"`{process}`", "MadGraph", target, measure)


def against_sherpa(n_gluons, their_n, our_n, target):
    process = "g g >" + " g" * n_gluons
    cuts = f"pt(g) > {GLUONS['least_pt']}", f"m(g, g) > {GLUONS['least_mass']}"
    options = [f"--fixed-alpha-s={GLUONS['alpha_s']}", *(f"--cut={cut}" for cut in cuts)]

    def measure(share):
        wheels.install()
        return (
            event_rate(share * their_n, lambda n: sherpa.gluon_events(n_gluons, **GLUONS, n=n)),
            event_rate(share * our_n, lambda n: whole_command(process, GLUONS["sqrt_s"], n, options)),
        )

    return Row(f"`{process}`", "Sherpa", target, measure)


def kernel_row(label, peer, target, both):
    return Row(label, peer, target, lambda share: [(t, f"{value:.9g} | {1e6 * t:.4g}") for t, value in both()])


def against_standalone(process, target):
    return kernel_row(f"`{process}`", "MadGraph", target, functools.partial(kernels.matrix_element, process))


TABLES = {
    "events": (
        "Events | σ/pb | Events/s",
        {
            "tt": against_madgraph("p p > t t~", 13_000, [], 100_000, 10**6, 60),
            "ee4f": against_madgraph("e+ e- > mu- vm~ u d~", 240, [], 40_000, 10**6, 200),
            "ttj": against_madgraph("p p > t t~ j", 13_000, ["pt(j) > 30"], 40_000, 10**6, 40),
            "wjj": against_madgraph("p p > e+ ve j j", 13_000, JET_CUTS, 30_000, 10**6, 150),
            "ttjj": against_madgraph("p p > t t~ j j", 13_000, JET_CUTS, 3000, 100_000, 100),
            "3g": against_sherpa(3, 5000, 10**6, 200),
            "4g": against_sherpa(4, 500, 100_000, 200),
            "5g": against_sherpa(5, 50, 100_000, 200),
        },
    ),
    "amplitudes": (
        "Mean \\|M\\|² | µs",
        {
            "m2-ee4f": against_standalone("e+ e- > mu- vm~ u d~", 7),
            "m2-wgg": against_standalone("u d~ > e+ ve g g", 7),
            "m2-3g": against_standalone("g g > g g g", 20),
            "m2-ttgg": against_standalone("g g > t t~ g g", 20),
            "m2-4g": against_standalone("g g > g g g g", 30),
        },
    ),
    "kernels": (
        "Check | µs",
        {
            "rambo4": kernel_row("RAMBO, 4 bodies", "madspace", 2, functools.partial(kernels.rambo, 4)),
            "rambo6": kernel_row("RAMBO, 6 bodies", "madspace", 2, functools.partial(kernels.rambo, 6)),
            "channel4": kernel_row("One channel, 4 bodies", "madspace", 2, functools.partial(kernels.channel, 4)),
            "channel6": kernel_row("One channel, 6 bodies", "madspace", 2, functools.partial(kernels.channel, 6)),
            "pdf": kernel_row("PDF, all flavours", "madspace", 2, kernels.pdf),
        },
    ),
}


def main():
    known = [*TABLES, *(name for _, rows in TABLES.values() for name in rows)]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--share", type=float, default=1.0, help="of the events, for a quick look at σ")
    options, missed = parser.parse_args(), False
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no {', '.join(sorted(unknown))}. Choose from {', '.join(known)}")
    for table, (columns, rows) in TABLES.items():
        chosen = [row for name, row in rows.items() if not options.names or {name, table} & set(options.names)]
        if chosen:
            print(f"\n| | Peer | {columns} | hepnest: {columns} | Ratio | Target |")
            print("|---" * (4 + 2 * len(columns.split(" | "))) + "|")
        for row in chosen:
            (their_seconds, theirs), (our_seconds, ours) = row.measure(options.share)
            ratio = their_seconds / our_seconds
            missed |= ratio < row.target
            print(f"| {row.label} | {row.peer} | {theirs} | {ours} | {ratio:.1f} | {row.target} |", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(int(main()))
