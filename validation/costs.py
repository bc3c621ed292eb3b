"""Start-up, memory, and what decay chains, named weights and file formats cost. Each command has one thread."""

import functools
import os
import subprocess
import sys
import tempfile
import time

TOP_PAIRS = ["p p > t t~", "--sqrt-s", "13000"]
DILEPTON = ["--sqrt-s", "13000", "--cut", "pt(l) > 25", "--cut", "pt(b) > 25", "--cut", "pt(b~) > 25"]
JETS = ["--sqrt-s", "13000", "--cut", "pt(j) > 30", "--cut", "abs(eta(j)) < 4.5", "--cut", "dr(j, j) > 0.4"]


def measure(arguments, environment, repeats=1):
    """The least CPU and wall seconds, and the peak memory in MB, of a whole command."""
    results = []
    for _ in range(repeats):
        start = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        job = subprocess.Popen([sys.executable, "-m", "hepnest", *arguments], env=environment, **quiet)
        _, status, usage = os.wait4(job.pid, 0)
        if status:
            raise RuntimeError(f"{arguments} failed")
        results.append((usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024))
    return min(results)


def generate(folder, process, n, *options, file="events.lhe.gz", threads=1):
    settings = ["-n", str(n), "-o", f"{folder}/{file}", "--threads", str(threads), "--seed", "1"]
    return ["generate", *process, *settings, *options]


def main(folder):
    environment = os.environ | {"NUMBA_CACHE_DIR": folder}

    job = functools.partial(generate, folder)
    cases = {
        "First run ever, 10⁴ tt̄ events": (job(TOP_PAIRS, 1e4), 1),
        "`--help`": (["--help"], 5),
        "10⁴ tt̄ events": (job(TOP_PAIRS, 1e4), 3),
        "10⁵ tt̄ events": (job(TOP_PAIRS, 1e5), 3),
        "the same with scale weights": (job(TOP_PAIRS, 1e5, "--scale-variations"), 3),
        "10⁶ tt̄ events": (job(TOP_PAIRS, 1e6), 2),
        "the same with scale weights ": (job(TOP_PAIRS, 1e6, "--scale-variations"), 2),
        "10⁶ tt̄ events as plain LHE": (job(TOP_PAIRS, 1e6, file="events.lhe"), 2),
        "10⁶ tt̄ events as ROOT": (job(TOP_PAIRS, 1e6, file="events.root"), 2),
        "10⁷ tt̄ events": (job(TOP_PAIRS, 1e7), 1),
        "10⁶ W+jj events as plain LHE": (job(["p p > e+ ve j j", *JETS], 1e6, file="events.lhe"), 1),
        "10⁵ W+jj events": (job(["p p > e+ ve j j", *JETS], 1e5), 2),
        "the same with scale weights  ": (job(["p p > e+ ve j j", *JETS], 1e5, "--scale-variations"), 2),
        "10⁴ dileptonic tt̄ events, as a chain": (
            job(["p p > t t~, t > b e+ ve, t~ > b~ mu- vm~", *DILEPTON], 1e4),
            1,
        ),
        "the same with all diagrams": (job(["p p > b e+ ve b~ mu- vm~", *DILEPTON], 1e4), 1),
    }
    print("| Command | CPU s | Wall s | Peak MB |")
    for name, (arguments, repeats) in cases.items():
        print(
            "| {} | {:.2f} | {:.2f} | {:.0f} |".format(name.strip(), *measure(arguments, environment, repeats)),
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
