"""Runs that come with volumes or numbers of live points, and no births.

Once MultiNest has separated modes, each is a run of its own, so points at the same level stand for different volumes.
"""

import math

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.sampling.weighted import normalised

_SPACINGS = 20


def single_run(log_l: Array, dead_log_volumes: Array, modes: Array, source: str) -> tuple[Array, Array, Array]:
    """Of MultiNest's dead and then live points, the rows that make one run, and their levels at death and birth."""
    n_dead, log_volumes = len(dead_log_volumes), np.resize(dead_log_volumes, len(log_l))
    is_dead, sizes = np.arange(len(log_l)) < n_dead, dict(zip(*np.unique_counts(modes[n_dead:]), strict=True))
    for mode, size in sizes.items():
        dead, live = np.flatnonzero(is_dead & (modes == mode)), ~is_dead & (modes == mode)
        if not len(dead) or _is_far_below(log_l[dead], log_l[live]):
            raise HepnestError(f"{source} is cut short: it ends far below the live points.")
        log_volumes[live] = log_volumes[dead[-1]] - 1 / size
    rows, n_live = np.argsort(log_l, kind="stable"), len(log_l) - n_dead
    levels = log_l[rows]
    if np.ptp(modes):
        weights = normalised(log_l + log_volumes)[0]
        # As many live points as give the error that the modes have together.
        n_live = min(round(1 / sum((weights @ (modes == mode)) ** 2 / n for mode, n in sizes.items())), n_live)
        rows = rows[places := _evenly(log_volumes[rows], modes[rows], n_live)]
        repeats = np.searchsorted(places, places, "right") - np.arange(1, len(places) + 1)
        levels = log_l[rows] - repeats * np.abs(np.spacing(log_l[rows]))  # a point that repeats is no plateau
    elif abs(n_live * np.ptp(dead_log_volumes) - (n_dead - 1)) > 0.002 * n_dead + 0.1:
        raise HepnestError(
            f"The volumes in {source} do not fit its {n_dead} points and the {n_live} live ones. A file is cut short."
        )
    return rows, levels, plausible_births(levels, np.minimum(np.arange(len(levels), 0, -1), n_live))


def _is_far_below(dead: Array, live: Array) -> bool:
    """Whether the step from a mode's last death to its lowest live point is longer than many on either side of it."""
    spans = [np.ptp(side) for side in (dead[-_SPACINGS:], np.sort(live)[:_SPACINGS]) if len(side) == _SPACINGS]
    return live.min() - dead[-1] > 2 * min(spans, default=np.inf) > 0


def _evenly(log_volumes: Array, modes: Array, n_live: int) -> Array:
    """Points in rising order, thinned or repeated mode by mode until each fills a shell of a run of `n_live`."""
    left = np.logaddexp.accumulate(log_volumes[::-1])[::-1]
    middles = left + np.log1p(-np.exp(log_volumes - left) / 2)
    shells = np.maximum(middles + math.log(-math.log1p(-1 / n_live)), log_volumes[-1])
    order = np.argsort(modes, kind="stable")
    counts = np.diff(np.rint(np.cumsum(np.exp(log_volumes - shells)[order])).astype(int), prepend=0)
    return np.sort(np.repeat(order, counts))


def plausible_births(log_l: Array, n_live: Array) -> Array:
    """For a run with these numbers of live points at its deaths. Volumes do not depend on the choice."""
    live: list[float] = []
    births, earlier = [], [-np.inf, *log_l.tolist()]
    for k, share in enumerate(stream(0, "births").random(len(log_l)).tolist()):
        live += [earlier[k]] * max(int(n_live[k]) - len(live), not live)
        if live[slot := int(share * len(live))] >= earlier[k + 1]:  # tied points were all born below their plateau
            slot = int(np.argmin(live))
        births.append(live.pop(slot))
    return np.array(births)
