"""`counting_experiment`: the posterior of a signal, from one count."""

import functools
import math
from numbers import Real
from typing import Any

import numpy as np

from hepnest.errors import HepnestError, finite_number, whole_number
from hepnest.evidence.run import Run
from hepnest.evidence.sample import sample
from hepnest.numerics.arrays import Array
from hepnest.sampling.priors import as_prior


def counting_experiment(
    observed: int, prior: Any = None, *, background: Any = 0.0, efficiency: Any = 1.0, **options: Any
) -> Run:
    """The count is Poisson, with the mean efficiency × signal + background.

    `prior` is the signal's distribution, by default flat from 0 to far beyond the count. `background` and `efficiency`
    are numbers, or distributions that make them nuisance parameters. Other options are those of `hepnest.sample`.
    """
    from scipy import stats

    observed = whole_number("observed", observed, 0)
    given = {"signal": prior, "background": background, "efficiency": efficiency}
    fixed = {name: finite_number(name, given[name]) for name in list(given)[1:] if isinstance(given[name], Real)}
    if fixed.get("background", 0) < 0 or fixed.get("efficiency", 1) <= 0:
        raise HepnestError("The background cannot be negative, and the efficiency must be positive.")
    if prior is None:
        lowest = fixed.get("efficiency") or _lowest(efficiency)
        given["signal"] = stats.uniform(0, (observed + 10 * math.sqrt(observed) + 25) / lowest)
    priors = {name: value for name, value in given.items() if name not in fixed}
    return sample(functools.partial(_log_l, observed, tuple(priors), fixed), priors, vectorized=True, **options)


def _lowest(efficiency: Any) -> float:
    tail, median = as_prior({"efficiency": efficiency}).transform(np.array([[1e-3], [0.5]]))[:, 0]
    return float(max(tail, 0.05 * median))


def _log_l(observed: int, names: tuple[str, ...], fixed: dict[str, float], points: Array) -> Array:
    from scipy.special import xlogy

    values: dict[str, Any] = fixed | dict(zip(names, points.T, strict=True))
    mean = values["efficiency"] * values["signal"] + values["background"]
    return np.where(mean >= 0, xlogy(observed, np.abs(mean)) - mean - math.lgamma(observed + 1), -np.inf)
