"""What a second thread gains in wall time, for whole commands. It needs two idle cores."""

import os
import sys
import tempfile

from costs import JETS, TOP_PAIRS, generate, measure

TARGET = 1.8
CASES = {
    "10⁷ tt̄ events": (TOP_PAIRS, 1e7, "events.lhe.gz"),
    "10⁶ W+jj events as plain LHE": (["p p > e+ ve j j", *JETS], 1e6, "events.lhe"),
}


def main():
    print("| Command | One thread: CPU s | Wall s | Peak MB | Two: CPU s | Wall s | Peak MB | Gain |")
    gains = []
    for name, (process, n, file) in CASES.items():
        runs = []
        for n_events, threads in ((1, 1), (n, 1), (n, 2)):  # the first leaves nothing to compile
            with tempfile.TemporaryDirectory() as folder:  # replacing a file would add the time to delete it
                runs.append(measure(generate(folder, process, n_events, file=file, threads=threads), os.environ))
        _, one, two = runs
        gains.append(one[1] / two[1])
        cells = ("{:.2f} | {:.2f} | {:.0f} |".format(*run) for run in (one, two))
        print(f"| {name} |", *cells, f"{gains[-1]:.2f} |", flush=True)
    return min(gains) < TARGET


if __name__ == "__main__":
    sys.exit(int(main()))
