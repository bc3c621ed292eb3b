"""The deviance of many log-linear backgrounds under many signals, which is nearly all of a hunt's time."""

import numpy as np

from hepnest.numerics.arrays import Array, Floats1, Floats2, Floats3, Ints1, floats, integers
from hepnest.numerics.elementary import exp, log
from hepnest.numerics.jit import inline, kernel
from hepnest.numerics.memory import load, read_column, store, workspace, write_column
from hepnest.numerics.simd import LANES, Pack, minimum, splat
from hepnest.significance.backgrounds import LogLinear

_FINE_BINS, _STRAIGHT = 60, 1e-3


class Curves:
    """The models all have one number of terms, of which the last may be 0."""

    def __init__(self, models: list[LogLinear], centres: Array) -> None:
        """In fine bins one node is enough, once it is weighted to be exact at each model's `centres`."""
        bases, weights = np.array([model.basis for model in models]), np.array([model.weights for model in models])
        terms = weights * np.exp(np.einsum("mp,mpki->mki", centres, bases))
        middle = [len(weights[0]) // 2]
        with np.errstate(all="ignore"):
            exact = weights[:, middle] * terms.sum(axis=1, keepdims=True) / terms[:, middle]
        if weights.shape[2] >= _FINE_BINS and np.allclose(exact, weights.sum(axis=1, keepdims=True), _STRAIGHT, 0):
            bases, weights = bases[:, :, middle], exact
        self._n_terms = integers(bases.any(axis=(2, 3)).sum(axis=1))
        self._bases = floats(bases.transpose(0, 3, 2, 1).reshape(len(models), -1, bases.shape[1]))
        self._log_weights = floats(np.log(weights).mT)

    def deviances(self, parameters: Array, signals: Array, counts: Array) -> Array:
        """(models, n, terms) and (n, bins) -> (models, n)."""
        found, room = (
            np.empty((len(signals), len(parameters))),
            (workspace(len(counts)), workspace(parameters.shape[2])),
        )
        tables = self._n_terms, self._bases, self._log_weights
        _deviances(floats(parameters), floats(signals), floats(counts), *tables, found, *room)
        return found.T


@kernel
def _deviances(
    parameters: Floats3, signals: Floats2, counts: Floats1, n_terms: Ints1, bases: Floats3, log_weights: Floats3,
    found: Floats2, signal: Floats1, terms: Floats1,
) -> None:  # fmt: skip
    """A pack of points at a time. `signal` and `terms` are room for theirs."""
    n_nodes = log_weights.shape[2]
    for row in range(0, len(signals), LANES):
        for i in range(len(counts)):
            store(signal, i, read_column(signals, row, i))
        for model in range(len(bases)):
            for p in range(n_terms[model]):
                store(terms, p, read_column(parameters[model], row, p))
            total = splat(0.0)
            for i in range(len(counts)):
                mean = load(signal, i)
                for node in range(n_nodes):
                    exponent = splat(log_weights[model, i, node])
                    for p in range(n_terms[model]):
                        exponent += bases[model, i * n_nodes + node, p] * load(terms, p)
                    mean += exp(minimum(exponent, 600.0))
                total += _half_deviance(counts[i], mean) if counts[i] > 0 else mean
            write_column(found, row, model, 2.0 * total)


@inline
def _half_deviance(count: float, mean: Pack) -> Pack:
    ratio = mean * (1 / count)
    return count * (ratio - 1.0 - log(ratio))  # near 1 the subtraction is exact, so rounding cancels
