"""Are the errors of lattice runs honest? Pulls against exact values over many seeds, at the default atol.

Arguments pick the parts: ising, large_ising, small_potts, scalar, gauge, potts (the transition as the lattice grows)
and metropolis (4⁴).
"""

import json
import math
import sys
import time
from pathlib import Path

import lattice_peers as peers
import numpy as np

from hepnest.lattice import Gauge, Ising, Phi4, Potts, partition_function

EXACT = json.loads((Path(__file__).parents[1] / "tests/reference/lattices.json").read_text())


def rows(kind, **wanted):
    found = [row for row in EXACT[kind] if wanted.items() <= row.items()]
    return {key: np.array([row[key] for row in found]) for key in found[0]}


def show_pulls(model, n_runs, betas, atol=0.1, **exact):
    """The mean and the root mean square of the pulls, over all seeds and betas. An exact value of NaN is skipped."""
    start, pulls = time.process_time(), {name: [] for name in exact}
    for seed in range(n_runs):
        z = partition_function(model, max(betas), atol, seed=seed, threads=1)
        for name, values in exact.items():
            pulls[name].append((getattr(z, name)(betas) - values) / getattr(z, f"{name}_error")(betas))
    cells = (f"{name} {np.nanmean(p):+.2f}, {np.sqrt(np.nanmean(np.square(p))):.2f}" for name, p in pulls.items())
    print(f"| {model} | {n_runs} | {(time.process_time() - start) / n_runs:.2g} s | {' | '.join(cells)} |", flush=True)


def ising(runs=((4, 100), (8, 100), (16, 100), (32, 40)), atol=0.1, largest_beta=1.0):
    for side, n_runs in runs:
        exact = rows("ising", L=side)
        exact = {name: column[exact["beta"] <= largest_beta] for name, column in exact.items()}
        heats = {"mean_action": exact["energy_per_site"] * side**2, "specific_heat": exact["heat_capacity_per_site"]}
        show_pulls(Ising((side, side)), n_runs, exact["beta"], atol, log_z=exact["lnZ"], **heats)


def large_ising():
    ising([(64, 16)], 0.5, 0.5)


def small_potts():
    for side in (3, 5):
        exact = rows("potts", L=side)
        show_pulls(Potts((side, side)), 60, exact["beta"], log_z=exact["lnZ"])


def scalar():
    for d, side, m2, n_runs in ((2, 2, 1, 60), (2, 8, 0.25, 60), (2, 16, 1, 30), (4, 2, 1, 60), (4, 4, 0.01, 20)):
        exact = rows("free_scalar", d=d, L=side, m2=m2)
        show_pulls(Phi4((side,) * d, m2=m2, lam=0), n_runs, [1.0], log_z=exact["lnZ"])
    for row in EXACT["phi4"]:
        show_pulls(Phi4((row["L"],) * 2, m2=row["m2"], lam=1), 40, [1.0], log_z=row["lnZ"])


def gauge():
    for group in ("U1", "SU2", "SU3"):
        for side, n_runs in ((2, 40), (4, 30), (8, 10)) if group == "SU3" else ((2, 60), (8, 40), (16, 12)):
            exact = rows("gauge", group=group, L=side)
            wanted = {"log_z": exact["lnZ"], "plaquette": exact["plaquette"]}
            if group == "U1":  # rarer charges than this are not seen at all
                charges = np.where(exact["mean_Q2"] > 1e-3, exact["mean_Q2"], math.nan)
                wanted["topological_susceptibility"] = charges / side**2
            show_pulls(Gauge((side, side), group), n_runs, exact["beta"], **wanted)


def potts():
    """The q ordered phases shift the peak by ln q over the lattice's latent heat, and add ln(q + 1) to ln Z."""
    bulk = EXACT["potts_infinite"]
    for side, atol in ((8, 0.05), (12, 0.05), (16, 0.1), (24, 0.2), (32, 0.3)):
        start = time.process_time()
        z = partition_function(Potts((side, side)), 1.45, atol, seed=1, threads=1)
        seconds, peak = time.process_time() - start, z.transition()
        shifted = peak.beta + math.log(10) / (side**2 * bulk["latent_heat"])
        excess = z.log_z(bulk["beta_c"]) - side**2 * bulk["lnZ_per_site_at_beta_c"]
        error = z.log_z_error(bulk["beta_c"])
        print(f"| {side}² | {peak} | {shifted:.5f} | {excess:.2f} ± {error:.2f} | {seconds:.2g} s |", flush=True)


def metropolis():
    for colours, betas, n_sweeps in ((2, (1.5, 2.3), 3000), (3, (4.0, 5.9), 3000)):
        z = partition_function(Gauge((4,) * 4, f"SU{colours}"), max(betas), 0.5, seed=1, threads=1)
        for beta in betas:
            plain = "{:.5f} ± {:.5f}".format(*peers.gauge_metropolis((4,) * 4, colours, beta, n_sweeps, seed=1))
            own = f"{z.plaquette(beta):.5f} ± {z.plaquette_error(beta):.5f}"
            print(f"| SU({colours}) | {beta} | {own} | {plain} |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ising, large_ising, small_potts, scalar, gauge, potts, metropolis)}
    for name in sys.argv[1:] or parts:
        parts[name]()
