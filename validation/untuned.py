"""Events per CPU second against MadGraph on six kinds of process that hepnest was not tuned on.

Each is run as a whole command and as a whole Python script, for 100 and for a million events.
MadGraph makes 100 and 20,000.
"""

import json
import math
import sys
import tempfile
from pathlib import Path

TARGET, THEIR_MOST = 10, 20_000
LHC, JET_CARD = {"sqrt_s": 13_000}, {"ptj": 30, "etaj": 4.5, "drjj": 0.4}
JETS = ["pt(j) > 30", "abs(eta(j)) < 4.5"]
PHOTONS = ["pt(a) > 25", "abs(eta(a)) < 2.5", "dr(a, a) > 0.4", "dr(a, j) > 0.4"]
THREE_JETS = {"sqrt_s": 30, "cuts": ["pt(j) > 2", "dr(j, j) > 0.4"], "matrix_element": "untuned.py:three_jets"}
# the process, our options, and MadGraph's run card
CASES = {
    "Vector-boson fusion": (
        "p p > h j j QCD=0",
        LHC | {"cuts": [*JETS, "dr(j, j) > 0.4", "m(j, j) > 500"]},
        JET_CARD | {"mmjj": 500},
    ),
    "Photons": (
        "p p > a a j",
        LHC | {"cuts": [*JETS, *PHOTONS]},
        JET_CARD | {"pta": 25, "etaa": 2.5, "draa": 0.4, "draj": 0.4},
    ),
    "Narrow resonances": ("e+ e- > ve ve~ b b~", {"sqrt_s": 365}, {}),
    "Decay chain": ("p p > w+ z, w+ > l+ vl, z > l+ l-", LHC | {"cuts": ["pt(l) > 20"]}, {"ptl": 20}),
    "Tight cut": ("p p > z j", LHC | {"cuts": ["pt(j) > 2000", "abs(eta(j)) < 1"]}, {"ptj": 2000, "etaj": 1}),
    "A user's \\|M\\|²": ("e+ e- > u u~ g", THREE_JETS, {"ptj": 2, "drjj": 0.4}),
}
SCRIPT = """
import json, sys, hepnest, untuned
options = json.loads(sys.argv[1]) | ({"matrix_element": untuned.three_jets} if "matrix_element" in sys.argv[1] else {})
hepnest.Process(**options).generate(int(sys.argv[2]), output=sys.argv[3], threads=1)
"""


def three_jets(p):
    """Through a photon alone, with MadGraph's couplings."""

    def dot(a, b):
        return (p[:, a] * p[:, b]) @ [1, -1, -1, -1]

    couplings = (4 * math.pi / 132.507 * 2 / 3) ** 2 * 4 * math.pi * 0.118
    return 8 * couplings * sum(dot(a, b) ** 2 for a in (0, 1) for b in (2, 3)) / (dot(0, 1) * dot(2, 4) * dot(3, 4))


def ours(options, n, timed):
    """σ, and the CPU seconds of the command and of the script."""
    with tempfile.TemporaryDirectory() as folder:
        card, output = Path(folder) / "card.toml", f"{folder}/events.lhe"
        card.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in options.items()))
        (Path(folder) / "untuned.py").write_text(Path(__file__).read_text())
        command = [sys.executable, "-m", "hepnest", "generate", card, "-n", str(n), "-o", output]
        log, by_command = timed([*command, "--threads", "1", "--json"])
        _, by_script = timed([sys.executable, "-c", SCRIPT, json.dumps(options), str(n), output], cwd=folder)
    return json.loads(log)["cross_section"], by_command, by_script


def main():
    import madgraph  # here, since a card runs this file too

    madgraph.install()
    ours({"process": "p p > t t~"} | LHC, 1, madgraph.timed)  # leaves nothing to compile
    print("| Kind | Process | MadGraph σ/pb | hepnest σ/pb | 100: command | Python | 10⁶: command | Python |")
    print("|---" * 8 + "|")
    least = math.inf
    for kind, (process, options, run_card) in CASES.items():
        their_process, ratios = process + " / z" * ("matrix_element" in options), []
        for n in (100, 10**6):
            value, error, seconds = madgraph.generate(their_process, options["sqrt_s"], min(n, THEIR_MOST), run_card)
            sigma, *times = ours({"process": process, "scale": 91.188} | options, n, madgraph.timed)
            ratios += [seconds / min(n, THEIR_MOST) / (time / n) for time in times]
        sigmas = f"{value:.5g} ± {error:.2g} | {sigma['value']:.5g} ± {sigma['error']:.2g}"
        print(f"| {kind} | `{process}` | {sigmas} | {' | '.join(f'{ratio:.0f}' for ratio in ratios)} |", flush=True)
        least = min(least, *ratios)
    return int(least < TARGET)


if __name__ == "__main__":
    sys.exit(main())
