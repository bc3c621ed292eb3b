"""CPU seconds × (error of ln Z)² on one core, beside thermodynamic integration, and the growth with volume.

The peers get their best share of sweeps for each node from a run that is not charged. hepnest is charged for all but
compilation. The Ising peer is the package mcising, which uv installs.
Arguments pick the parts: ising, phi4, su2, potts, volume.
"""

import json
import math
import subprocess
import sys
import time

import lattice_peers as peers
import numpy as np
from scipy.integrate import quad

from hepnest.lattice import Gauge, Ising, Phi4, Potts, partition_function

BETA_C = math.log(1 + math.sqrt(2)) / 2
WITH_MCISING = "uv run -q --no-project --python 3.11 --with mcising==1.1.0 --with numba python"  # no wheel for 3.14


def ours(model, beta, atol, n_runs):
    """Mean ln Z, root mean square error, and mean seconds."""
    found = []
    for seed in range(n_runs):
        start = time.process_time()
        z = partition_function(model, beta, atol, seed=seed, threads=1)
        found.append((z.log_z(beta), z.log_z_error(beta) ** 2, time.process_time() - start))
    log_z, variance, seconds = np.mean(found, axis=0)
    return log_z, math.sqrt(variance), seconds


def show(name, own, peer):
    figures = [seconds * error**2 for _, error, seconds in (own, peer)]
    cells = (
        f"{np.mean(v):.2f} ± {e:.3f} in {s:.2g} s | {f:.2g}" for (v, e, s), f in zip((own, peer), figures, strict=True)
    )
    print(f"| {name} | {' | '.join(cells)} | {figures[1] / figures[0]:.1f} |", flush=True)


def ising():
    for side, n_sweeps, atol, n_runs in ((16, 60_000, 0.1, 10), (32, 20_000, 0.1, 6), (64, 8000, 0.2, 3)):
        shape, rest = (side, side), (BETA_C, n_sweeps, side**2 * math.log(2), 2)
        own = ours(Ising(shape), BETA_C, atol, n_runs)
        printed = subprocess.check_output([*WITH_MCISING.split(), peers.__file__, json.dumps([side, *rest])])
        show(f"Ising {side}², mcising", own, json.loads(printed))
        show(f"Ising {side}², Numba", own, peers.measure(peers.swendsen_wang, np.zeros(side**2, np.int8), shape, *rest))


def phi4():
    """The peer starts from independent sites with the whole potential, and turns on the hopping."""
    for shape, m2, step, atol in (((16, 16), -4, 1.4, 0.05), ((16, 16), 1, 1.2, 0.007), ((4,) * 4, -2, 1.1, 0.02)):
        a, n = len(shape) + m2 / 2, math.prod(shape)
        offset = n * math.log(quad(lambda x, a=a: math.exp(-a * x * x - x**4), -5, 5)[0])
        peer = peers.measure(peers.phi4_metropolis, np.zeros(n), shape, 1.0, 200_000, offset, others=(a, 1.0, step))
        show(f"φ⁴ {shape}, m² = {m2}, λ = 1", ours(Phi4(shape, m2=m2, lam=1), 1.0, atol, 3), peer)


def su2():
    for shape, beta, n_sweeps, atol in (((16, 16), 4.0, 20_000, 0.03), ((4,) * 4, 2.3, 10_000, 0.2)):
        links = np.tile([1.0, 0, 0, 0], (math.prod(shape), len(shape), 1))
        peer = peers.measure(peers.su2_heat_bath, links, shape, beta, n_sweeps, 0.0)
        show(f"SU(2) {shape}, β = {beta}", ours(Gauge(shape, "SU2"), beta, atol, 3), peer)


def potts():
    """The peer's error is its distance from hepnest's mean, as its own error bar ignores the bias."""
    shape, beta = (32, 32), 1.44
    own = ours(Potts(shape), beta, 0.3, 2)
    for n_nodes, n_sweeps in ((24, 50_000), (96, 50_000), (96, 400_000)):
        state, offset = np.zeros(1024, np.int8), 1024 * math.log(10)
        values, _, seconds = peers.measure(peers.potts_heat_bath, state, shape, beta, n_sweeps, offset, n_nodes=n_nodes)
        show(
            f"Potts 32², β = {beta}, {n_nodes} nodes",
            own,
            (values, math.sqrt(np.mean(np.square(np.subtract(values, own[0])))), seconds),
        )


def volume():
    """At an atol that grows with the side, so that the error for each site falls."""
    print("| Model | Error | Seconds | s × error² | The same over V², in ns |")
    for make, beta, sides in ((Ising, BETA_C, (16, 32, 64)), (lambda s: Gauge(s, "SU2"), 4.0, (8, 16, 32, 64))):
        for side in sides:
            _, error, seconds = ours(model := make((side, side)), beta, (side / 64) ** 1.5 / 4, 1)
            figure = seconds * error**2
            print(
                f"| {model} | {error:.3f} | {seconds:.2g} | {figure:.2g} | {1e9 * figure / side**4:.1f} |", flush=True
            )


if __name__ == "__main__":
    for warm_up in (Ising((4, 4)), Phi4((2, 2))):
        partition_function(warm_up, 1.0)
    print("| Case | hepnest | s × error² | Peer | s × error² | Ratio |")
    for part in (ising, phi4, su2, potts, volume):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
