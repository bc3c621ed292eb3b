"""Times one of madspace's kernels. `kernels.py` runs it with madspace's own Python, and sends the case as JSON."""

import json
import operator
import sys
import time

import madspace
import numpy as np

_CONTEXT = madspace.Context(thread_count=1)


def rambo(n_bodies, sqrt_s, n):
    runtime = madspace.FunctionRuntime(madspace.FastRamboMapping(n_bodies, massless=True).forward_function(), _CONTEXT)
    cube, energy = np.random.default_rng(0).random((3 * n_bodies - 4, n)), np.full(n, sqrt_s)
    return lambda: (runtime(*cube, energy)[-1] * (2 * np.pi) ** (4 - 3 * n_bodies),)


def channel(n_bodies, sqrt_s, propagators, vertices, n):
    lines = [madspace.Propagator(mass, width) for _, mass, width in propagators]
    topology = madspace.Topology(madspace.Diagram([0.0, 0.0], [0.0] * n_bodies, lines, vertices))
    mapping = madspace.PhaseSpaceMapping(topology, sqrt_s, leptonic=True)
    runtime = madspace.FunctionRuntime(mapping.forward_function(), _CONTEXT)
    cube = np.random.default_rng(0).random((n, mapping.random_dim()))
    return lambda: operator.itemgetter(-1, 0)(runtime(cube))  # weights and momenta


def pdf(grid_file, flavours, x, q):
    grid = madspace.PdfGrid(grid_file)
    grid.initialize_globals(_CONTEXT)
    runtime = madspace.FunctionRuntime(madspace.PartonDensity(grid, flavours).function(), _CONTEXT)
    x, q = np.array(x), np.array(q)
    return lambda: (runtime(x, q),)


def main():
    case = json.load(sys.stdin)
    call, seconds = {"rambo": rambo, "channel": channel, "pdf": pdf}[sys.argv[1]](**case), []
    for _ in range(int(sys.argv[2])):
        start = time.process_time()
        arrays = call()
        seconds.append(time.process_time() - start)
    print(json.dumps([min(seconds) / len(arrays[0]), *(array.tolist() for array in arrays)]))


if __name__ == "__main__":
    main()
