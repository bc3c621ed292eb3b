"""The insertion-index test: new points should rank uniformly among the live ones.

See Fowlie, Handley and Su, arXiv:2006.03371.
"""

from typing import NamedTuple

import numpy as np

from hepnest.numerics.arrays import Array, Floats1, Ints1, Ints2
from hepnest.numerics.jit import inline, kernel
from hepnest.sampling.record import Record

_LEAST_P_VALUE = 1e-3
_SHORTEST_STRETCH = 50


class InsertionTest(NamedTuple):
    p_value: float  # of the whole run
    rolling_p_value: float  # of its worst stretch, allowing for the number of stretches
    stretch_p_values: Array
    stretch_log_l: Array  # the threshold at which each stretch begins

    @classmethod
    def of(cls, record: Record) -> InsertionTest:
        ranks, levels = _ranks(record)
        if not len(ranks):
            return cls(1.0, 1.0, np.empty(0), np.empty(0))
        n_rounds = len(np.unique(levels))
        stretches = np.array_split(np.arange(len(ranks)), max(min(n_rounds // 2, len(ranks) // _SHORTEST_STRETCH), 1))
        p_values = np.array([_uniformity(ranks[rows]) for rows in stretches])
        rolling = 1 - (1 - p_values.min()) ** len(stretches)
        return cls(_uniformity(ranks), float(rolling), p_values, levels[[rows[0] for rows in stretches]])

    @property
    def passed(self) -> bool:
        return min(self.p_value, self.rolling_p_value) > _LEAST_P_VALUE


def _uniformity(ranks: Array) -> float:
    from scipy.special import kolmogorov

    distance = np.abs(np.sort(ranks) - (np.arange(len(ranks)) + 0.5) / len(ranks)).max() + 0.5 / len(ranks)
    return float(kolmogorov(distance * np.sqrt(len(ranks))))


def _ranks(record: Record) -> tuple[Array, Array]:
    """On (0, 1), and their thresholds. A batch is inserted one by one in random order, so ranks are independent."""
    rng, log_l = np.random.default_rng(0), record.log_l
    order = rng.permutation(len(log_l))
    order = order[np.argsort(record.log_l_birth[order], kind="stable")]
    places = [
        log_l.searchsorted(record.log_l_birth, "right"),
        log_l.searchsorted(log_l),
        log_l.searchsorted(log_l, "right"),
    ]
    ranks = rng.random(len(log_l))
    _insert(np.stack(places, axis=1)[order], np.zeros(len(log_l) + 1, np.int64), ranks)
    levels = record.log_l_birth[order]
    return ranks[levels > -np.inf], levels[levels > -np.inf]


@inline
def _count_before(tree: Array, place: int) -> int:
    count = 0
    while place > 0:
        count += tree[place]
        place &= place - 1
    return count


@kernel
def _insert(places: Ints2, tree: Ints1, ranks: Floats1) -> None:
    """Places in the record are of the threshold and of both ends of a point's ties. `ranks` starts as jitter."""
    for n in range(len(places)):
        n_dead, n_below = _count_before(tree, places[n, 0]), _count_before(tree, places[n, 1])
        n_tied = _count_before(tree, places[n, 2]) - n_below
        ranks[n] = (n_below - n_dead + ranks[n] * (n_tied + 1)) / (n - n_dead + 1)
        place = places[n, 1] + 1
        while place < len(tree):  # a Fenwick tree of the points inserted
            tree[place] += 1
            place += place & -place
