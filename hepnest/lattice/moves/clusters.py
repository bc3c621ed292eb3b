"""A cluster move that conserves the energy.

Given Swendsen and Wang's bonds, all colourings of the clusters are equally likely. Clusters are recoloured at random,
and the walk stops on its nth return to the first energy. A reversible chain that is watched on one set of states keeps
its distribution there, which is uniform whatever the bond probability. On its way it passes over any ceiling.
"""

import math

import numpy as np

from hepnest.lattice.moves.shorts import WIDTH, Shorts1, random_shorts
from hepnest.numerics.arrays import Ints1, Ints2
from hepnest.numerics.jit import inline, subroutine

N_LABELS = 4
_COLOUR, _ROOT, _NEXT, _ROOTS = range(N_LABELS)
_STEPS_PER_CLUSTER = 6  # a longer walk is rejected, as its reverse would be


@subroutine
def recolour_clusters(
    field: Shorts1, neighbours: Ints2, q: int, mean_slack: float, random: Ints1, labels: Ints2
) -> None:
    coupling = math.log1p(1 / max(mean_slack, 1e-3)) * (0.5 if q == 2 else 1.0)
    random_shorts(random)
    state = np.uint64(random[0])
    for lane in range(WIDTH):
        state, u = _next_uniform(state)
        # Fewer bonds make for longer excursions, which small lattices need to reach isolated states.
        probability = -math.expm1(-coupling * (1 - u * min(1.0, 3 / math.sqrt(len(neighbours)))))
        for site in range(len(neighbours)):
            labels[_COLOUR, site] = field[site * WIDTH + lane]
        state, n_clusters = _find_clusters(neighbours, probability, state, labels)
        state, has_returned = _walk_to_return(neighbours, q, n_clusters, state, labels)
        if has_returned:
            for site in range(len(neighbours)):
                field[site * WIDTH + lane] = labels[_COLOUR, site]


@inline
def _next_uniform(state: np.uint64) -> tuple[np.uint64, float]:
    """SplitMix64, for draws that come one at a time."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, float(np.int64(bits >> np.uint64(32))) * 2.0**-32 + 2.0**-33


@inline
def _root(labels: Ints2, site: int) -> int:
    while labels[_ROOT, site] != site:
        labels[_ROOT, site] = labels[_ROOT, labels[_ROOT, site]]
        site = labels[_ROOT, site]
    return site


@subroutine
def _find_clusters(neighbours: Ints2, probability: float, state: np.uint64, labels: Ints2) -> tuple[np.uint64, int]:
    """A cluster's root is its first site, from which `_NEXT` leads through the rest."""
    for site in range(len(neighbours)):
        labels[_ROOT, site], labels[_NEXT, site] = site, -1
    for site in range(len(neighbours)):
        for axis in range(neighbours.shape[1] // 2):
            other = neighbours[site, axis]
            state, u = _next_uniform(state)
            if (labels[_COLOUR, site] == labels[_COLOUR, other]) & (u < probability):
                first, second = _root(labels, site), _root(labels, other)
                labels[_ROOT, max(first, second)] = min(first, second)
    n_clusters = 0
    for site in range(len(neighbours)):
        root = labels[_ROOT, site] = labels[_ROOT, labels[_ROOT, site]]
        if root == site:
            labels[_ROOTS, n_clusters] = site
            n_clusters += 1
        else:
            labels[_NEXT, site], labels[_NEXT, root] = labels[_NEXT, root], site
    return state, n_clusters


@subroutine
def _walk_to_return(
    neighbours: Ints2, q: int, n_clusters: int, state: np.uint64, labels: Ints2
) -> tuple[np.uint64, bool]:
    n_returns, height = 1 + int(0.7 * math.sqrt(n_clusters)), 0  # about one recolouring of each cluster
    for _ in range(_STEPS_PER_CLUSTER * n_clusters):
        state, u = _next_uniform(state)
        root = site = labels[_ROOTS, int(u * n_clusters)]
        old = labels[_COLOUR, root]
        new = old + 1
        if q > 2:
            state, u = _next_uniform(state)
            new += int(u * (q - 1))
        new -= q * (new >= q)
        while site >= 0:
            for k in range(neighbours.shape[1]):
                other = neighbours[site, k]
                colour = labels[_COLOUR, other]
                height += (labels[_ROOT, other] != root) * ((colour == old) - (colour == new))
            labels[_COLOUR, site], site = new, labels[_NEXT, site]
        n_returns -= height == 0
        if not n_returns:
            return state, True
    return state, False
