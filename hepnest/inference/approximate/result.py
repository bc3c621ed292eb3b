"""The result of `abc`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hepnest.errors import HepnestError, finite_number
from hepnest.evidence.findings import Space
from hepnest.evidence.posterior import Key, Posterior
from hepnest.inference.approximate.resimulation import Hits
from hepnest.numerics.arrays import Array
from hepnest.plot import inference as plots
from hepnest.sampling.estimate import with_error
from hepnest.sampling.mixture import Mixture
from hepnest.sampling.priors import column_of
from hepnest.sampling.record import Record
from hepnest.sampling.weighted import Weighted, normalised
from hepnest.storage.archive import read_archive, write_archive
from hepnest.storage.atomic import atomic_path
from hepnest.storage.pictures import picture_writer
from hepnest.storage.trees import from_tree, to_tree

KIND, FORMAT_VERSION = "approximate posterior", 1

_FEWEST_POINTS = 30


@dataclass(frozen=True)
class Simulations:
    """What a run found, for every tolerance. The states are those of `space`, without the noise."""

    space: Space
    steered: Record | None
    drawn: Hits | None  # if the simulator makes its own noise
    kinship: Array  # rows of a level, and the points above it that are worth one independent point
    n_calls: int
    seed: str
    caveat: str


class Abc(Posterior):
    """The posterior at `tolerance`. `log_z` is the log of the chance that a simulation comes that close."""

    def __init__(self, simulations: Simulations, tolerance: float) -> None:
        record, space = simulations.steered or simulations.drawn, simulations.space
        assert record is not None
        assert record.states is not None
        self._simulations, self._record, self._states = simulations, record, record.states
        self.tolerance, self.n_calls = tolerance, simulations.n_calls
        evidence, rows = self._evidence(tolerance), record.log_l >= -tolerance
        cube, weights = space.cube(self._states[rows]), normalised(record.log_volumes[rows])[0]
        # No likelihood is known, so the one that the sample implies stands in for it.
        log_l = evidence[0] + Mixture(space.n_dim, has_tails=False).fit(cube, weights).log_density(cube)
        drift = evidence[1] if simulations.steered else 0.0
        super().__init__(space, Weighted(self._states[rows], log_l, weights), evidence, drift, int(simulations.seed))

    @property
    def n_eff(self) -> float:
        """Allowing for points that descend from one another, and for heavy ones in the tails."""
        levels, kin = self._simulations.kinship.T
        squares = (self.points - self.mean) ** 2 + 1e-200
        for_means = self.weights @ squares / (self.weights**2 @ squares)
        return float(min(super().n_eff, *for_means) / kin[levels <= -self.tolerance][-1])

    @property
    def caveat(self) -> str:
        is_rough = self.n_eff < _FEWEST_POINTS
        return self._simulations.caveat or "CAUTION: the posterior is rough, so raise n_live" * is_rough

    def at(self, tolerance: float) -> Abc:
        """The result at any looser tolerance, with no further simulation."""
        return Abc(self._simulations, tolerance)

    def save(self, path: str | os.PathLike) -> None:
        """For `hepnest.load`. The simulator is not saved."""
        tree = to_tree({"simulations": self._simulations, "tolerance": self.tolerance})
        with atomic_path(Path(path).expanduser()) as partial:
            write_archive(partial, KIND, FORMAT_VERSION, tree)

    def log_z_at(self, tolerance: ArrayLike) -> tuple[Any, Any]:
        """log Z and its error, for a tolerance or an array of them."""
        values, errors = np.vectorize(self._evidence, otypes=[float, float])(tolerance)
        return values[()], errors[()]

    def plot(self, parameter: Key = 0, output: str | os.PathLike | None = None) -> Any:
        """The evidence and one parameter's posterior, as the tolerance shrinks."""
        record, column = self._record, column_of(parameter, self.names)
        rows = np.linspace(0, np.sum(record.log_l < -self.tolerance), 40).astype(int)
        tolerances, values = np.unique(-record.log_l[rows]), self._space.columns(self._states)
        shares, weights = [0.025, 0.16, 0.5, 0.84, 0.975], np.exp(record.log_volumes)
        bands = [
            np.quantile(values[:, column], shares, weights=weights * (record.log_l >= -t), method="inverted_cdf")
            for t in tolerances
        ]
        with picture_writer(output) as write:
            return write(plots.tolerances(tolerances, *self.log_z_at(tolerances), np.array(bands), self.names[column]))

    def __repr__(self) -> str:
        return (
            f"Abc({self.caveat or 'checks passed'}; log Z = {with_error(self.log_z, self.log_z_error)} at tolerance "
            f"{self.tolerance:.3g}; {self.n_eff:,.0f} effective points, {self.n_calls:,} simulations, seed {self.seed})"
        )

    def _evidence(self, tolerance: float) -> tuple[float, float]:
        if finite_number("The tolerance", tolerance) < reach(self._record):
            raise HepnestError(
                f"The tolerance {tolerance:g} is beyond the reach of this run, which ends at about "
                f"{reach(self._record):.3g}. Run it again with that tolerance."
            )
        log_z, error = self._record.log_volume_above(-tolerance)
        return log_z + error**2 / 2, error


def read_abc(path: Path) -> Abc:
    tree = read_archive(path, KIND, FORMAT_VERSION)
    return Abc(from_tree(Simulations, tree["simulations"]), tree["tolerance"])


def reach(record: Record | Hits, n_points: int = _FEWEST_POINTS) -> float:
    """The least tolerance that so many points lie within."""
    return abs(float(record.log_l[-n_points:][0]))
