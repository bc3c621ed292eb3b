"""`hepnest.phase_space_integral`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.collider.parts import unknown_part
from hepnest.collider.user_functions import MomentumFunction, call
from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.phasespace.collision import IS_PHYSICAL, Collision
from hepnest.phasespace.rambo import Rambo
from hepnest.sampling.estimate import Estimate
from hepnest.sampling.integrator import Integrator
from hepnest.storage.resuming import Checkpoint, resuming


@dataclass(frozen=True)
class _OfOutgoing:
    function: MomentumFunction
    cost: float = 5e-7

    def __call__(self, points: Array) -> Array:
        values, physical = np.zeros(len(points)), points[:, -1, IS_PHYSICAL] > 0
        values[physical] = call(self.function, points[physical, 1:-1], "The integrand")
        return values


def phase_space_integral(
    f: MomentumFunction,
    sqrt_s: float,
    masses: Sequence[float],
    *,
    rtol: float | None = None,
    method: str = "importance",
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
    checkpoint: Checkpoint = None,
) -> Estimate:
    """∫ f dΦ, with the (2π)^(4−3n). f maps outgoing momenta in their rest frame, (n, particles, 4), to (n,).

    >>> phase_space_integral(lambda p: p[:, 0, 0] ** 2, sqrt_s=100, masses=[0, 0, 5])
    """
    if not callable(f):
        raise HepnestError(f"The integrand must be a function of the momenta, not {f!r}.")
    space = Rambo(sqrt_s, masses)
    collision = Collision((space.sqrt_s, *space.masses.tolist()), n_incoming=1, sqrt_s=space.sqrt_s)
    seed, runner = resuming(checkpoint, seed, Runner(threads, progress, executor))
    integrator = Integrator([unknown_part(_OfOutgoing(f), collision)], learning_seed=seed)
    return integrator.integrate(rtol, method, seed, runner)
