"""The one interface of learned densities, and its simplest form."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from hepnest.numerics.arrays import Array, Floats1, Floats2, Floats3, floats
from hepnest.numerics.jit import kernel
from hepnest.numerics.memory import read_column, write_column
from hepnest.numerics.simd import LANES, splat
from hepnest.sampling.grids import Grids, locate, tally, warp


class Density(Protocol):
    """An immutable density over points, which are the rows of any array."""

    @property
    def n_dim(self) -> int: ...

    @property
    def selectors(self) -> tuple[int, ...]:
        """The coordinates of the cube that choose between components, and so change what the others mean."""

    @property
    def cost(self) -> float:
        """Rough seconds to draw and evaluate a point."""

    def draw(self, cube: Array) -> Array:
        """Points that follow the density if `cube` (n, n_dim) is uniform."""

    def evaluate(self, points: Array) -> Array:
        """The density itself, since weights need it and not its log."""

    def fit(self, points: Array, weights: Array) -> Self:
        """One step toward the maximum of the weighted likelihood."""

    def state(self) -> dict[str, Array]:
        """All that fits have changed."""

    def restored(self, state: Mapping[str, Array]) -> Self: ...


@dataclass(frozen=True)
class CubeDensity:
    """A product of one grid for each axis of the unit cube."""

    grids: Grids
    selectors: tuple[int, ...] = ()

    @property
    def n_dim(self) -> int:
        return len(self.grids.table)

    n_axes = n_dim

    @property
    def cost(self) -> float:
        return 2e-8 * self.n_dim

    def draw(self, cube: Array) -> Array:
        if self._is_flat:
            return cube.copy()
        points = np.empty_like(cube)
        _draw(self.grids.table, cube, points)
        return points

    def evaluate(self, points: Array) -> Array:
        return np.ones(len(points)) if self._is_flat else self._visit(points, np.empty(0), np.empty((0, 0)))

    def fit(self, points: Array, weights: Array) -> CubeDensity:
        tallies = self.grids.new_tallies()
        self._visit(points, padded_weights(weights), tallies)
        return CubeDensity(self.grids.fitted(tallies))

    def state(self) -> dict[str, Array]:
        return {"grids": self.grids.table}

    def restored(self, state: Mapping[str, Array]) -> CubeDensity:
        return CubeDensity(Grids(state["grids"]))

    @functools.cached_property
    def _is_flat(self) -> bool:
        return bool(self.grids.is_flat.all())

    def _visit(self, points: Array, weights: Array, tallies: Array) -> Array:
        densities = np.empty(len(points))
        _evaluate(self.grids.table, floats(points), densities, weights, tallies)
        return densities


def padded_weights(weights: Array) -> Array:
    """Scaled against overflow, and with a zero for the lanes past the last point."""
    return np.append(weights / weights.max(), 0.0)


@kernel
def _draw(table: Floats3, cube: Floats2, points: Floats2) -> None:
    for row in range(0, len(cube), LANES):
        for axis in range(len(table)):
            write_column(points, row, axis, warp(table, splat(axis), read_column(cube, row, axis)))


@kernel
def _evaluate(table: Floats3, points: Floats2, densities: Floats1, weights: Floats1, tallies: Floats2) -> None:
    for row in range(0, len(points), LANES):
        product = splat(1.0)
        for axis in range(len(table)):
            density, cell = locate(table, splat(axis), read_column(points, row, axis))
            product *= density
            if len(weights):
                tally(tallies, splat(axis), cell, read_column(weights, row, 0))
        write_column(densities, row, 0, product)
