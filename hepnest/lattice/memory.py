"""Refusing a lattice that cannot fit, before anything of its size is made."""

import contextlib
import math
import os
from pathlib import Path

from hepnest.errors import HepnestError
from hepnest.lattice.model import Model
from hepnest.lattice.sharpening import N_WALKERS

_COPIES = 3  # of each walker: the last whole leg, the one under way, and room to draw and measure
_BYTES_PER_CEILING = 30_000
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def bytes_needed(model: Model) -> int:
    n_ceilings = model.n_axes * model.volume * model.is_discrete  # other ladders grow as the root of the volume
    return (
        8 * (_COPIES * N_WALKERS * model.state_size + 4 * model.n_axes * model.volume) + _BYTES_PER_CEILING * n_ceilings
    )


def check_fits(model: Model) -> None:
    needed, limit = bytes_needed(model), memory_limit()
    if needed > limit:
        n_sites = model.volume * int(limit) // needed
        side = math.floor(n_sites ** (1 / model.n_axes))
        raise HepnestError(
            f"{model!r} needs about {needed / 1e9:,.1f} GB of memory, and there are {limit / 1e9:,.1f} GB. "
            f"Up to {n_sites:,} sites would fit, such as the shape {(side,) * model.n_axes}."
        )


def memory_limit() -> float:
    """The least of the machine's memory, a container's limit and the process's own."""
    limits = [math.inf]
    with contextlib.suppress(ImportError):  # Windows
        import resource

        limits += [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    for name in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(name).read_text()))
    return min(limit for limit in limits if limit > 0)
