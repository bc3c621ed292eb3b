"""The significance of a count, and the limit that it sets, without asymptotics.

TABLE has a row for each signal region, and the columns observed and background. It may also have
background_error, and signal: the events that a model predicts. Several regions need that to be combined.
"""

import argparse

import numpy as np

import hepnest

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", nargs="?", help="by default, three simulated regions with a signal")
parser.add_argument("--seed", type=int, default=1)
args = parser.parse_args()


def simulated() -> hepnest.Spectrum:
    background, signal = np.array([4.2, 1.1, 0.3]), np.array([5.0, 4.0, 2.5])
    observed = np.random.default_rng(args.seed).poisson(background + signal)
    return hepnest.Spectrum(observed, background, background_error=0.2 * background, signal=signal)


def main() -> None:
    regions = hepnest.read_spectrum(args.table) if args.table else simulated()
    if regions.signal is None and regions.observed.size > 1:
        parser.error("to combine several regions, the table needs a column signal")
    print(regions)

    signal = 1.0 if regions.signal is None else regions.signal  # one event, if there is no model
    search = hepnest.resonance_search(regions, fit="none", signal=signal, seed=args.seed)
    print(f"Discovery: {search.global_p!r}; asymptotic {search.asymptotic_p}")
    if regions.signal is not None:
        print(hepnest.expected_significance(regions, seed=args.seed))

    limit = hepnest.upper_limit(regions, seed=args.seed)
    print(limit)
    search.plot("counting_discovery.png")
    limit.plot("counting_limit.png")


try:
    main()
except hepnest.HepnestError as error:
    raise SystemExit(error) from None
