"""Where a workspace's fits start. Interpolated systematics can give its likelihood several optima.

A fit that missed the best one would overstate a signal, or exclude too much.
"""

from dataclasses import replace

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.significance.fitting import Fit, try_fit
from hepnest.significance.histfactory.model import HistFactory
from hepnest.significance.optima import fit_both_sides, fit_scattered
from hepnest.significance.profile import Experiment

_BEND = 0.1  # in standard deviations of the counts
_N_SCATTERED = 64
_GAIN = 1e-3


def settled(nominal: Experiment) -> Experiment:
    """The experiment that starts from its best background-only fit, and knows the other optima of its data."""
    experiment = replace(nominal, two_sided=_two_sided(nominal))
    null = experiment.null()
    if not experiment.bent:
        return replace(experiment, start=null.parameters[0])
    lowest = _lowest(experiment, experiment.possible(experiment.data), null.parameters[0], (0,))
    others = (null.parameters[0],) if lowest.deviance[0] < null.deviance[0] - _GAIN else ()
    experiment = replace(experiment, start=(lowest if others else null).parameters[0], other_starts=others)
    best = experiment.best(experiment.data[None], experiment.start)
    lowest = _lowest(experiment, experiment.data, best.parameters[0], ())
    if lowest.deviance[0] < best.deviance[0] - _GAIN:
        return replace(experiment, other_starts=(*others, lowest.parameters[0]))
    return experiment


def _lowest(experiment: Experiment, data: Array, start: Array, fixed: tuple[int, ...]) -> Fit:
    """A search that is too slow for every toy: from scattered starts, and then from the other side of each bend."""
    model, alphas, data = experiment.model, experiment.bent, data[None]
    found = fit_scattered(model, data, start[None], fixed, alphas, _N_SCATTERED, stream(0, "starts"))
    for other in (start, np.where(np.isin(np.arange(len(start)), alphas), 0, start)):
        found.improve(try_fit(model, data, other, fixed))
    return fit_both_sides(model, data, found.parameters[0], fixed, alphas, thorough=True)


def _two_sided(experiment: Experiment) -> tuple[int, ...]:
    """The systematics whose two variations are so far from opposite that there may be an optimum on each side."""
    model, start = experiment.model, experiment.start.copy()
    assert isinstance(model, HistFactory)
    means, slopes = (each[0, ..., : model.n_bins] for each in model.slopes(start[None]))
    start[0] = 3 / np.sqrt(slopes[0] ** 2 @ (1 / (abs(means) + 1)) + 1e-100)  # a signal of about 3σ
    found = []
    for p in experiment.bent:
        points = np.tile(start, (3, 1))
        points[:, p] = -1, 0, 1
        low, middle, high = model.means(points)[:, : model.n_bins]
        odd, even = np.array([high - low, high + low - 2 * middle]) / (2 * np.sqrt(abs(middle) + 1))
        bend = even - odd * np.clip(even @ odd / (odd @ odd + 1e-100), -1, 1)  # what is left turns the means around
        if np.linalg.norm(bend) > _BEND * (1 + np.linalg.norm(odd)):
            found.append(p)
    return tuple(found)
