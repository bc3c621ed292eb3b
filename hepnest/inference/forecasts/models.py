"""A model of a planned experiment: how its data are simulated, and how likely they are."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.inputs import numbers
from hepnest.sampling.likelihood import VETO
from hepnest.sampling.priors import as_prior

_MOST_NUMBERS = 2**18  # of data, in one call of the likelihood


class Model:
    """`simulate(parameters, design, rng)` gives a data set for each row of (n, d) parameters, and
    `log_likelihood(parameters, data, design)` a number for each pair of rows. `prior` is None if there are none.
    """

    def __init__(
        self,
        prior: Any,
        simulate: Callable[[Array, Any, np.random.Generator], Any],
        log_likelihood: Callable[[Array, Array, Any], Any],
        *,
        n_dim: int | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.prior = None if prior is None else as_prior(prior, n_dim, True, names)
        self.n_dim = self.prior.n_dim if self.prior else 0
        self._simulate, self._log_likelihood = simulate, log_likelihood

    @classmethod
    def poisson(cls, prior: Any, expected: Callable[[Array, Any], Any]) -> Model:
        """Independent counts, whose means (n, bins) are `expected(parameters, design)`."""
        return cls(prior, functools.partial(_counts, expected), functools.partial(_log_poisson, expected))

    def simulated(self, cube: Array, design: Any, rng: np.random.Generator) -> Array:
        data = _called("simulate", self._simulate, self.parameters(cube), design, rng)
        if data.shape[:1] != (len(cube),) or not np.isfinite(data).all():
            raise HepnestError(f"simulate must give finite data for each of {len(cube)} points, not {data!r:.80}.")
        return data

    def log_l(self, data: Array, design: Any, rows: Array, cube: Array) -> Array:
        """Of each of the data sets in `rows`, at its own points of the cube."""
        owners = np.repeat(rows, cube.shape[1])
        points = self.parameters(cube.reshape(len(owners), -1))
        found, step = np.empty(len(points)), max(_MOST_NUMBERS // data[0].size, 1)
        for part in (slice(start, start + step) for start in range(0, len(points), step)):
            values = _called("The log-likelihood", self._log_likelihood, points[part], data[owners[part]], design)
            if values.shape != found[part].shape:
                raise HepnestError(
                    f"The log-likelihood must give one number a row, but {len(found[part])} gave {values.shape}."
                )
            found[part] = values
        if len(faulty := np.flatnonzero(~(found < np.inf))):
            raise HepnestError(
                f"The log-likelihood is {found[faulty[0]]} at {points[faulty[0]].tolist()}, for the design {design}."
            )
        return np.where(found > VETO, found, -np.inf).reshape(cube.shape[:2])

    def check_rows(self, data: Array, design: Any, cube: Array) -> None:
        """A function that was written for one point reads p[0] as a parameter, and may well broadcast."""
        rows = np.arange(len(cube))
        together, apart = (self.log_l(data, design, part, cube[part, None]) for part in (rows, rows[1::2]))
        if not np.allclose(together[1::2], apart, rtol=1e-5, atol=1e-3):
            raise HepnestError(
                "A model's likelihood at one point depends on the others in the batch. Its functions take (n, d) "
                "parameters, so write p[:, :1] and not p[0]. Only simulate may draw random numbers."
            )

    def parameters(self, cube: Array) -> Array:
        return self.prior.transform(cube) if self.prior else cube


def _called(role: str, function: Callable, parameters: Array, *arguments: Any) -> Array:
    try:
        values = function(parameters, *arguments)
    except HepnestError:
        raise
    except Exception as error:
        raise HepnestError(f"{role} raised {error!r}, for parameters of the shape {parameters.shape}.") from error
    return numbers(f"The result of {role[0].lower()}{role[1:]}", values, booleans=True)


def _means(expected: Callable, parameters: Array, design: Any) -> Array:
    means = _called("The function of expected counts", expected, parameters, design)
    if means.ndim == 1 and parameters.shape[1] and len(means) == len(parameters):
        means = means[:, None]
    means = np.atleast_2d(means)
    if means.ndim != 2 or len(means) not in (1, len(parameters)) or not means.min() >= 0:
        raise HepnestError(f"The expected counts must be (points, bins), and not negative, but are {means!r:.80}.")
    return means


def _counts(expected: Callable, parameters: Array, design: Any, rng: np.random.Generator) -> Array:
    means = _means(expected, parameters, design)
    return rng.poisson(means, (len(parameters), means.shape[1]))


def _log_poisson(expected: Callable, parameters: Array, counts: Array, design: Any) -> Array:
    from scipy.special import gammaln

    means = _means(expected, parameters, design)
    if means.shape[1] != counts.shape[1]:
        raise HepnestError(f"One model has {means.shape[1]} bins, and the other has {counts.shape[1]}.")
    # Each data set comes many times over, and its factorials are the dearest part.
    is_new = np.append(True, np.any(counts[1:] != counts[:-1], axis=1))
    factorials = gammaln(counts[is_new] + 1).sum(axis=1)[np.cumsum(is_new) - 1]
    logs = np.log(means, out=np.full(means.shape, 2 * VETO), where=means > 0)
    return np.einsum("ij,ij->i", counts, np.broadcast_to(logs, counts.shape)) - means.sum(axis=1) - factorials
