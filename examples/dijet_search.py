"""A dijet search: a bump hunt over a fit that every pseudo-experiment repeats, then limits on Gaussian signals."""

import argparse

import numpy as np
from scipy import stats

import hepnest

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("spectrum", nargs="?", help="CSV, HEPData or file.root:name; by default simulated, with a bump")
parser.add_argument("--fit", default="dijet4", help="the background's family and number of terms")
parser.add_argument("--sqrt-s", type=float, default=13_000, help="in GeV")
parser.add_argument("--luminosity", type=float, default=37, help="in fb⁻¹")
parser.add_argument("--seed", type=int, default=1)
args = parser.parse_args()


def simulated() -> hepnest.Spectrum:
    edges = np.geomspace(1100, 6000, 51).round()
    x = np.linspace(edges[:-1], edges[1:], 41)[1::2] / args.sqrt_s
    background = ((1 - x) ** 9 * x**-5).mean(axis=0) * np.diff(edges)
    means = 7e6 * background / background.sum() + 650 * np.diff(stats.norm(3000, 120).cdf(edges))
    return hepnest.Spectrum(np.random.default_rng(args.seed).poisson(means), edges=edges, label="Dijet mass [GeV]")


def main() -> None:
    spectrum = hepnest.read_spectrum(args.spectrum, background=False) if args.spectrum else simulated()
    common = {"fit": args.fit, "sqrt_s": args.sqrt_s, "seed": args.seed}

    hunt = hepnest.bump_hunt(spectrum, **common)
    print(hunt)
    hunt.plot("dijet_bump.png")

    # A signal at either end of the spectrum could not be told from the background.
    masses = np.geomspace(1.2 * spectrum.edges[0], 0.85 * spectrum.edges[-1], 30)
    limit = hepnest.upper_limit(spectrum, masses=masses, relative_width=0.04, **common)
    limit = limit.cross_section(args.luminosity)  # so it is on σ × BR × acceptance
    print(limit)
    limit.plot("dijet_limit.png")


try:
    main()
except hepnest.HepnestError as error:
    raise SystemExit(error) from None
