"""The serial fraction of jobs on a Dask cluster, and what Amdahl's law makes of it on 1,000 cores.

The serial part is the CPU time of this process, which holds the scheduler too. The rest is the workers'.
"""

import tempfile
import time

import numpy as np
from distributed import Client, LocalCluster
from scipy import stats

import hepnest
from hepnest import lattice
from hepnest.lattice.sharpening import N_WALKERS

JET_CUTS = ["pt(j) > 30", "abs(eta(j)) < 4.5", "dr(j, j) > 0.4"]
N_CORES = 1000


def costly(seconds, function):
    def slowly(x):
        end = time.process_time() + seconds
        while time.process_time() < end:
            pass
        return function(x)

    return slowly


def events(text, n, **options):
    process = hepnest.Process(text, 13_000, **options)

    def generate(**job):
        with tempfile.TemporaryDirectory() as folder:
            process.generate(n, output=f"{folder}/events.lhe", **job)

    return generate


def bowl(x):
    return -50 * np.sum((x - 0.5) ** 2, axis=-1)


def mean_width():
    """The likelihood's calls, over the turns that N_CORES would take to make them, batch by batch."""
    sizes = []
    hepnest.sample(lambda x: sizes.append(len(x)) or bowl(x), 4, vectorized=True, cost=1e-3, seed=1, threads=1)
    return sum(sizes) / np.ceil(np.array(sizes) / N_CORES).sum()


def jobs():
    """Each with the most blocks that it can run at once."""
    yield "10⁶ tt̄ events, written", events("p p > t t~", 1e6), N_CORES
    top_jets = events("p p > t t~ j j", 3e5, cuts=JET_CUTS)
    yield "3 × 10⁵ tt̄jj events, written", top_jets, N_CORES
    yield "the same, once learned", top_jets, N_CORES
    likelihood = costly(1e-3, bowl)
    yield "A likelihood of 1 ms", lambda **job: hepnest.sample(likelihood, 4, cost=1e-3, **job), mean_width()
    statistic, null = costly(1e-4, lambda x: x @ x), [stats.norm()] * 5
    yield (
        "A 5σ p-value to 2%, statistic of 0.1 ms",
        lambda **job: hepnest.p_value(statistic, null, 38.6, 0.02, **job),
        N_CORES,
    )
    model = lattice.Gauge((4, 4, 4, 4), "SU2")
    yield "SU(2) on 4⁴", lambda **job: lattice.partition_function(model, 2.5, 0.1, **job), N_WALKERS // model.lanes


def main():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(scheduler_port=0, **options) as cluster, Client(cluster) as client:

        def clocks():
            return np.array([time.process_time(), sum(client.run(time.process_time).values())])

        events("p p > t t~", 1e5)(executor=client)  # imports and compiles
        print("| Job | CPU s here | On workers | Serial fraction | Most speed-up on 1,000 cores |")
        for name, job, n_blocks in jobs():
            start = clocks()
            job(seed=1, threads=1, executor=client)
            here, there = clocks() - start
            serial = here / (here + there)
            gain = 1 / (serial + (1 - serial) / n_blocks)
            print(f"| {name} | {here:.1f} | {there:.1f} | {serial:.1%} | {gain:.1f} |", flush=True)


if __name__ == "__main__":
    main()
