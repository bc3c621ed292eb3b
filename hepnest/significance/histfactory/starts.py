"""Where a workspace's fits start. Interpolated systematics can give its likelihood several optima.

A fit that missed the best one would overstate a signal, or exclude too much.
"""

from dataclasses import replace

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.significance.fitting import Fit, try_fit
from hepnest.significance.histfactory.model import HistFactory
from hepnest.significance.optima import fit_both_sides
from hepnest.significance.profile import Experiment

_BEND = 0.1  # in standard deviations of the counts
_N_SCATTERED = 64
_GAIN = 1e-3


def settled(nominal: Experiment, alphas: list[int]) -> Experiment:
    """The experiment that starts from its best background-only fit, and knows the other optima of its data."""
    experiment = replace(nominal, two_sided=_two_sided(nominal, alphas))
    null = experiment.null()
    if not alphas:
        return replace(experiment, start=null.parameters[0])
    lowest = _lowest(experiment, experiment.possible(experiment.data), null.parameters[0], alphas, (0,))
    others = (null.parameters[0],) if lowest.deviance[0] < null.deviance[0] - _GAIN else ()
    experiment = replace(experiment, start=(lowest if others else null).parameters[0], other_starts=others)
    best = experiment.best(experiment.data[None], experiment.start)
    lowest = _lowest(experiment, experiment.data, best.parameters[0], alphas, ())
    if lowest.deviance[0] < best.deviance[0] - _GAIN:
        return replace(experiment, other_starts=(*others, lowest.parameters[0]))
    return experiment


def _lowest(experiment: Experiment, data: Array, start: Array, alphas: list[int], fixed: tuple[int, ...]) -> Fit:
    """A search that is too slow for every toy: from scattered starts, and then from the other side of each bend."""
    starts = np.tile(start, (2 + _N_SCATTERED, 1))
    starts[1, alphas] = 0
    starts[2:, alphas] = stream(0, "starts").normal(size=(_N_SCATTERED, len(alphas)))
    found = try_fit(experiment.model, np.tile(data, (len(starts), 1)), starts, fixed)
    start = found.parameters[found.deviance.argmin()]
    return fit_both_sides(experiment.model, data[None], start, fixed, experiment.two_sided, thorough=True)


def _two_sided(experiment: Experiment, alphas: list[int]) -> tuple[int, ...]:
    """The systematics whose two variations are so far from opposite that there may be an optimum on each side."""
    model, start = experiment.model, experiment.start.copy()
    assert isinstance(model, HistFactory)
    means, slopes = (each[0, ..., : model.n_bins] for each in model.slopes(start[None]))
    start[0] = 3 / np.sqrt(slopes[0] ** 2 @ (1 / (abs(means) + 1)) + 1e-100)  # a signal of about 3σ
    found = []
    for p in alphas:
        points = np.tile(start, (3, 1))
        points[:, p] = -1, 0, 1
        low, middle, high = model.means(points)[:, : model.n_bins]
        odd, even = np.array([high - low, high + low - 2 * middle]) / (2 * np.sqrt(abs(middle) + 1))
        bend = even - odd * np.clip(even @ odd / (odd @ odd + 1e-100), -1, 1)  # what is left turns the means around
        if np.linalg.norm(bend) > _BEND * (1 + np.linalg.norm(odd)):
            found.append(p)
    return tuple(found)
