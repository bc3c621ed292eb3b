"""A narrow diphoton resonance: its local and global significance, and its Bayes factor over many backgrounds."""

import argparse

import numpy as np

import hepnest

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("spectrum", nargs="?", help="CSV, HEPData or file.root:name; by default simulated, with a peak")
parser.add_argument("--fit", default="exponential3", help="the background's family and number of terms")
parser.add_argument("--width", type=float, default=1.7, help="the resolution, in GeV")
parser.add_argument("--masses", type=float, nargs=2, metavar=("LOW", "HIGH"), help="the range to search, if not all")
parser.add_argument("--seed", type=int, default=1)
args = parser.parse_args()


def simulated() -> hepnest.Spectrum:
    rng = np.random.default_rng(args.seed)
    masses = np.append(100 + rng.exponential(40, rng.poisson(75_000)), rng.normal(125, args.width, rng.poisson(400)))
    counts, edges = np.histogram(masses, np.arange(100, 161))
    return hepnest.Spectrum(counts, edges=edges, label="Diphoton mass [GeV]")


def main() -> None:
    spectrum = hepnest.read_spectrum(args.spectrum, background=False) if args.spectrum else simulated()
    common = {"width": args.width, "masses": args.masses, "seed": args.seed}

    search = hepnest.resonance_search(spectrum, fit=args.fit, **common)
    print(search)
    search.plot("diphoton_search.png")

    odds = hepnest.bayesian_bump_hunt(spectrum, **common)
    print(odds)
    odds.plot("diphoton_bayes.png")


try:
    main()
except hepnest.HepnestError as error:
    raise SystemExit(error) from None
