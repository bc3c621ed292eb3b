"""A HistFactory model as the tables that the kernel follows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hepnest.numerics.arrays import Array, floats, integers
from hepnest.significance.histfactory.rates import add_rates


class Sample(NamedTuple):
    """One sample in one channel. Parameters are numbered with the free ones first."""

    first_bin: int
    nominal: Array
    shifts: list[tuple[int, Array, Array]]  # the parameter, and the rates at −1 and 1
    factors: list[tuple[int, float, float]]  # the parameter, and the factors at −1 and 1, or NaN for itself
    gammas: list[Array]  # each bin's parameter


@dataclass(frozen=True)
class HistFactory:
    """The data are the bins, then the Poisson constraints, then the normal ones in units of their widths."""

    n_counts: int
    bounds: Array
    constants: Array  # the values of the fixed parameters
    constrained: Array  # the parameter that each constraint measures
    scales: Array  # and the constraint's mean when that parameter is 1
    n_bins: int
    tables: tuple[Array, ...]

    def means(self, parameters: Array) -> Array:
        return self._evaluate(parameters, 0)[0]

    def slopes(self, parameters: Array) -> tuple[Array, Array]:
        means, slopes = self._evaluate(parameters, len(self.bounds))
        slopes[:, self.constrained, self.n_bins + np.arange(len(self.scales))] = self.scales
        return means, slopes

    def _evaluate(self, parameters: Array, n_slopes: int) -> tuple[Array, Array]:
        n, n_free = parameters.shape
        values = np.empty((n, n_free + len(self.constants)))
        values[:, :n_free], values[:, n_free:] = parameters, self.constants
        means = np.zeros((n, self.n_bins + len(self.scales)))
        means[:, self.n_bins :] = parameters[:, self.constrained] * self.scales
        slopes = np.zeros((n, n_slopes, means.shape[1]))
        scratch = np.empty((2, 2 * values.shape[1])), np.empty((2, self.n_bins))
        add_rates(values, *self.tables, *scratch, means, slopes)  # type: ignore[call-arg]
        return means, slopes


def tabulate(samples: list[Sample]) -> tuple[Array, ...]:
    sizes = [(len(each.nominal), len(each.shifts), len(each.factors), len(each.gammas)) for each in samples]
    shifts = [(p, low - each.nominal, high - each.nominal) for each in samples for p, low, high in each.shifts]
    variations = [np.column_stack([high - low, high + low]) / 2 for _, low, high in shifts]
    factors = np.reshape([factor for each in samples for factor in each.factors], (-1, 3))
    gammas = [parameters for each in samples for parameters in each.gammas]
    return (
        integers(np.cumsum([(0, 0, 0, 0), *sizes], axis=0)),
        integers([each.first_bin for each in samples]),
        floats(np.concatenate([each.nominal for each in samples])),
        integers(np.column_stack([[p for p, _, _ in shifts], _starts(variations)])),
        floats(np.concatenate([np.empty((0, 2)), *variations])),
        integers(factors[:, 0]),
        floats(_curves(factors[:, 1], factors[:, 2])),
        integers(_starts(gammas)),
        integers(np.concatenate([[], *gammas])),
    )


def _starts(parts: list[Array]) -> Array:
    return np.cumsum([0, *map(len, parts)])[:-1]


def _curves(low: Array, high: Array) -> Array:
    """The polynomial 1 + a₁α + ... + a₆α⁶ that meets low^−α at −1 and high^α at 1, with two derivatives."""
    powers = np.arange(1, 7)
    derivatives = [np.ones(6), powers, powers * (powers - 1)]
    conditions = [derivatives[order] * side ** (powers - order) for side in (-1.0, 1.0) for order in range(3)]
    down, up = np.log(low), np.log(high)
    targets = np.column_stack([low - 1, -down * low, down**2 * low, high - 1, up * high, up**2 * high])
    return np.column_stack([down, up, targets @ np.linalg.inv(conditions).T])
