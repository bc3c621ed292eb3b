"""What earlier formats of a saved process learned, in today's layout."""

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.phasespace.steps import ALONG_BEAM, FIRST_PT, HAS_GRID, IS_EXCHANGE, IS_LIMITED, KIND, N_COLUMNS, SECOND_PT
from hepnest.storage.archive import Tree


def from_version_1(tree: Tree) -> Tree:
    """Only the tables of steps differ. They keep the maps that their grids were fitted to."""
    return {
        name: from_version_1(item) if isinstance(item, dict) else _widened(item) if name == "steps" else item
        for name, item in tree.items()
    }


def _widened(old: Array) -> Array:
    """The last column was one limit on pT for both clusters, and each step had grids of its own."""
    steps, least_pt = np.zeros((len(old), N_COLUMNS)), old[:, -1]
    steps[:, : old.shape[1] - 1] = old[:, :-1]
    steps[:, ALONG_BEAM], steps[:, IS_LIMITED] = old[:, IS_EXCHANGE], least_pt > 0
    steps[:, FIRST_PT] = steps[:, SECOND_PT] = least_pt
    steps[:, KIND], steps[:, HAS_GRID:] = np.arange(len(old)), 1
    return steps
