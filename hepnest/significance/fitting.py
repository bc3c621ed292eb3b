"""The one maximum-likelihood fitter. It fits many data sets at once, and each result depends on its own row alone.

Python asks the model for its means and slopes, and a kernel (`fit_kernels`) says where to look next.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array, floats
from hepnest.numerics.runner import check_cancelled
from hepnest.significance.fit_kernels.score import deviances
from hepnest.significance.fit_kernels.steps import DEVIANCE, N_MARKS, advance

_CHUNK = 2**18  # slopes in memory at a time: they should stay in the cache
_MAX_ROUNDS = 3000


class Model(Protocol):
    """The first `n_counts` columns of the data are Poisson, though not always whole. The rest are unit normal."""

    @property
    def n_counts(self) -> int: ...

    @property
    def bounds(self) -> Array:
        """(P, 2), which may be infinite."""

    def means(self, parameters: Array) -> Array:
        """(n, P) -> (n, D)."""

    def slopes(self, parameters: Array) -> tuple[Array, Array]:
        """The means (n, D) and their derivatives (n, P, D). Sparse derivatives are fastest if they come last."""


class Fit(NamedTuple):
    parameters: Array
    means: Array
    deviance: Array  # 2 ln(L_saturated / L), and infinite where the model cannot give the data

    def of_rows(self, rows: Array | slice) -> Fit:
        return Fit(*(column[rows] for column in self))

    def put(self, rows: Array, other: Fit) -> None:
        for column, values in zip(self, other, strict=True):
            column[rows] = values

    def improve(self, other: Fit) -> None:
        """Take over the rows in which the other is better."""
        rows = np.flatnonzero(other.deviance < self.deviance)
        self.put(rows, other.of_rows(rows))


def deviance(data: Array, means: Array, n_counts: int) -> Array:
    """2 ln(L_saturated / L) along the last axis. A negative mean, or a count where none is expected, gives infinity."""
    data, means = np.broadcast_arrays(data, means)
    result = np.empty(data.shape[:-1])
    rows = (result.size, data.shape[-1])
    deviances(floats(np.array(data)).reshape(rows), floats(np.array(means)).reshape(rows), n_counts, result.reshape(-1))
    return result


def fit(model: Model, data: Array, start: Array, fixed: Sequence[int] = ()) -> Fit:
    """The best parameters for each row of `data` (n, D), from `start`, (P,) or (n, P). `fixed` columns stay put."""
    result = try_fit(model, data, start, fixed)
    for row in np.flatnonzero(np.isinf(result.deviance) & (result.means[:, : model.n_counts] < 0).any(axis=1)):
        raise _cannot_start(result.parameters[row])
    return result


def try_fit(model: Model, data: Array, start: Array, fixed: Sequence[int] = ()) -> Fit:
    """As `fit`, but a row whose expected counts stay negative gets an infinite deviance."""
    data, bounds = floats(data), floats(model.bounds)
    free = np.delete(np.arange(len(bounds)), list(fixed))
    parameters = np.array(np.broadcast_to(start, (len(data), len(bounds))), np.float64, order="C")
    parameters[:, free] = parameters[:, free].clip(*bounds[free].T)
    result = Fit(parameters, np.empty_like(data), np.empty(len(data)))
    size = max(1, _CHUNK // max(1, len(bounds) * data.shape[1]))
    with np.errstate(all="ignore"):  # a trial may overflow, and is then turned down
        for first in range(0, len(data), size):
            rows = slice(first, first + size)
            _fit_chunk(model, data[rows], bounds, free, result.of_rows(rows))
    return result


def _fit_chunk(model: Model, data: Array, bounds: Array, free: Array, best: Fit) -> None:
    (n, n_data), n_free = data.shape, len(free)
    trials, rows = best.parameters.copy(), np.arange(n)
    memory = np.zeros((n, N_MARKS)), np.zeros((n, n_free)), np.zeros((n, n_free, n_free))
    scratch = *np.empty((2, n_free + 2, n_free)), np.empty((3, n_data)), np.empty(n_data, np.int64)
    for turn in range(_MAX_ROUNDS):
        check_cancelled()
        means, slopes = model.slopes(trials)
        asked = floats(means), floats(slopes), data, model.n_counts, bounds, free
        n = advance(turn, rows, trials, *asked, best.parameters, best.means, *memory, *scratch)
        trials, rows = trials[:n], rows[:n]
        if n == 0:
            break
    else:
        raise HepnestError(
            f"A fit was still improving after {_MAX_ROUNDS} steps, at the parameters {_shown(trials[0])}. "
            "Use a model with fewer parameters, or bound them."
        )
    best.deviance[:] = memory[0][:, DEVIANCE]
    for row in np.flatnonzero(np.isnan(best.deviance)):
        raise _cannot_start(best.parameters[row])


def _cannot_start(parameters: Array) -> HepnestError:
    return HepnestError(
        f"A fit cannot start: at the parameters {_shown(parameters)} the expected counts are "
        "negative, or they or their derivatives are not finite."
    )


def _shown(parameters: Array) -> str:
    return np.array2string(parameters, precision=6, separator=", ", threshold=12, max_line_width=1000)
