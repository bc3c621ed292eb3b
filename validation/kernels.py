"""Single kernels against their peers. Each function gives (seconds a point, a value to check) for the peer and for us.

The two take turns, and the least time of each counts, since a shared machine only ever adds to a time.
"""

import json
import lzma
import math
import tempfile
import time
from collections import Counter
from pathlib import Path

import madgraph
import numpy as np
import wheels

import hepnest
from hepnest.beams.pdf import DEFAULT_SET, PDF
from hepnest.numerics.bits import as_bits
from hepnest.numerics.lorentz import METRIC
from hepnest.phasespace.collision import Collision
from hepnest.phasespace.topologies import Pole, process_channels

SQRT_S = 1000.0
_TURNS, _CALLS_IN_A_TURN, _POINTS = 5, 20, 16_384
_W, _TOP = (80.4, 2.0), (173.0, 1.5)
# By the number of bodies: each propagator's legs, mass and width, and the same diagram's vertices for madspace.
_DIAGRAMS = {
    4: (
        [((2, 3), *_W), ((4, 5), *_W), ((1, 4, 5), 0.0, 0.0)],
        [["o0", "o1", "p0"], ["o2", "o3", "p1"], ["i0", "p0", "p2"], ["i1", "p1", "p2"]],
    ),
    6: (
        [((2, 3), *_W), ((5, 6), *_W), ((2, 3, 4), *_TOP), ((5, 6, 7), *_TOP), ((1, 5, 6, 7), _TOP[0], 0.0)],
        [
            *(["o0", "o1", "p0"], ["o3", "o4", "p1"], ["p0", "o2", "p2"], ["p1", "o5", "p3"]),
            *(["i0", "p2", "p4"], ["i1", "p3", "p4"]),
        ],
    ),
}


def matrix_element(process):
    """The value is the mean |M|², with MadGraph's 1/n!."""
    m2 = hepnest.MatrixElement(process, parameters={"WT": 0, "WZ": 0, "WW": 0})
    phase_space = hepnest.Rambo(SQRT_S, m2.masses[2:])
    outgoing, _ = phase_space.map(np.random.default_rng(0).random((1024, phase_space.n_dim)))
    beams = np.tile(SQRT_S / 2 * np.array([[1, 0, 0, 1], [1, 0, 0, -1]]), (len(outgoing), 1, 1))
    momenta = np.concatenate([beams, outgoing], axis=1)
    n_permutations = math.prod(map(math.factorial, Counter(m2.pdg[2:]).values()))
    with madgraph.standalone_timer(process) as theirs:
        return _in_turns(lambda: theirs(momenta), lambda: (m2(momenta) / n_permutations,))


def rambo(n_bodies):
    """The value is the volume of phase space."""
    mapping = hepnest.Rambo(SQRT_S, [0.0] * n_bodies)
    cube = np.random.default_rng(0).random((_POINTS, mapping.n_dim))
    theirs = _madspace("rambo", n_bodies=n_bodies, sqrt_s=SQRT_S, n=_POINTS)
    return _in_turns(theirs, lambda: mapping.map(cube)[1:])


def channel(n_bodies):
    """Momenta and their weight, through one diagram. The value is the integral of its Breit-Wigner peaks."""
    propagators, vertices = _DIAGRAMS[n_bodies]
    poles = [Pole(as_bits(legs), mass, width) for legs, mass, width in propagators]
    density = process_channels(Collision((0.0,) * (2 + n_bodies), 2, SQRT_S), poles, 0)
    cube = np.random.default_rng(0).random((_POINTS, density.n_dim))

    def ours():
        points = density.draw(cube)
        return 1 / density.evaluate(points), points

    def integral(weights, momenta):
        for legs, mass, width in propagators:
            s = momenta[:, legs].sum(axis=1) ** 2 @ METRIC
            weights = weights * (mass * width / ((s - mass**2) ** 2 + (mass * width) ** 2) if width else 1.0)
        return weights.mean()

    case = {"n_bodies": n_bodies, "sqrt_s": SQRT_S, "propagators": propagators, "vertices": vertices, "n": _POINTS}
    return _in_turns(_madspace("channel", **case), ours, integral)


def pdf():
    """All flavours, at a different x and Q for each point. The value is the mean of Σ x f."""
    rng, ours = np.random.default_rng(0), PDF()
    x, q = 10 ** rng.uniform(-5, -0.1, _POINTS), 10 ** rng.uniform(1, 3, _POINTS)
    packed = Path(hepnest.__file__).parent / f"beams/data/{DEFAULT_SET}/{DEFAULT_SET}_0000.dat.xz"
    with tempfile.NamedTemporaryFile(suffix=".dat") as grid:
        Path(grid.name).write_bytes(lzma.decompress(packed.read_bytes()))
        theirs = _madspace(
            "pdf", grid_file=grid.name, flavours=[*range(-6, 0), *range(1, 7), 21, 22], x=x.tolist(), q=q.tolist()
        )
        return _in_turns(theirs, lambda: (ours.all_xf(x, q),), lambda xf: np.sum(xf) / _POINTS)


def _madspace(kernel, **case):
    wheels.install()
    command = [wheels.PYTHON, Path(__file__).with_name("madspace_kernels.py"), kernel, str(_CALLS_IN_A_TURN)]
    return lambda: json.loads(madgraph.timed(command, input=json.dumps(case), env=wheels.ENVIRONMENT)[0])


def _in_turns(theirs, ours, summary=np.mean):
    """`ours` returns arrays by point, and `theirs` a time and then the same arrays, from which `summary` is taken."""
    their_seconds, our_seconds = [], []
    for _ in range(_TURNS):
        seconds, *their_arrays = theirs()
        their_seconds.append(seconds)
        for _ in range(_CALLS_IN_A_TURN):
            start = time.process_time()
            our_arrays = ours()
            our_seconds.append((time.process_time() - start) / len(our_arrays[0]))
    return (min(their_seconds), summary(*map(np.array, their_arrays))), (min(our_seconds), summary(*our_arrays))
