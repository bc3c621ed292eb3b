"""How a window with a measured background most likely comes to be significant.

At large errors that is mostly by a low measurement, and a tilt along n − B would miss it.
"""

from typing import NamedTuple

import numpy as np

from hepnest.numerics.arrays import Array

_LEAST_DISPERSION = 1e-8
_FEWEST = 0.2  # a mean count that stands for none


class Way(NamedTuple):
    """The logarithms by which the means change, that of the background over its dispersion; and how far that is."""

    of_count: Array
    of_background: Array
    sigmas: Array


def likeliest_way(means: Array, dispersions: Array, sigmas: float) -> Way:
    """Events pass from the measurement to the window, or back for a deficit. If they run out, more must come."""
    from scipy.special import kl_div

    dispersions = np.maximum(dispersions, _LEAST_DISPERSION)
    measured = means / dispersions
    low, high = np.full(len(means), 1e-6), np.full(len(means), 1e12)
    for _ in range(20):
        middle = np.sqrt(low * high)
        moved = np.sign(sigmas) * middle
        here, there = (
            np.maximum(mean + change, np.minimum(mean / 2, _FEWEST))
            for mean, change in ((means, moved), (measured, -moved))
        )
        growth = (here + there) / (means + measured)
        is_beyond = 2 * (kl_div(here, growth * means) + kl_div(there, growth * measured)) > sigmas**2
        low, high = np.where(is_beyond, low, middle), np.where(is_beyond, middle, high)
    distances = np.sqrt(2 * (kl_div(here, means) + kl_div(there, measured)))
    return Way(np.log(here / means), np.log(there / measured) / dispersions, distances)
