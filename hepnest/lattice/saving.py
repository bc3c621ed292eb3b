"""The one file format of lattice runs, finished or not. It holds numbers and names, never code."""

import dataclasses
import json
from pathlib import Path

import numpy as np

from hepnest.lattice.custom import LocalAction
from hepnest.lattice.gauge import Gauge
from hepnest.lattice.model import Model
from hepnest.lattice.phi4 import Phi4
from hepnest.lattice.sharpening import Survey
from hepnest.lattice.spins import Ising, Potts
from hepnest.numerics.arrays import Array
from hepnest.storage.archive import read_archive, write_archive
from hepnest.storage.atomic import atomic_path
from hepnest.storage.trees import from_tree, to_tree

KIND, FORMAT_VERSION = "lattice run", 1
_BUILT_IN = {model.__name__: model for model in (Ising, Potts, Phi4, Gauge)}


@dataclasses.dataclass(frozen=True)
class Saved:
    description: str  # the model's class and arguments, as JSON
    fingerprint: Array  # values of a user's terms
    beta_max: float
    seed: str  # it may exceed 64 bits
    is_finished: bool
    survey: Survey | None

    @classmethod
    def of(cls, model: Model, beta_max: float, seed: int, survey: Survey | None, is_finished: bool) -> Saved:
        return cls(_description(model), _fingerprint(model), beta_max, str(seed), is_finished, survey)

    def write(self, path: Path) -> None:
        with atomic_path(path) as partial:
            write_archive(partial, KIND, FORMAT_VERSION, to_tree(self))

    @classmethod
    def read(cls, path: Path) -> Saved:
        return from_tree(cls, read_archive(path, KIND, FORMAT_VERSION))

    def is_of(self, model: Model) -> bool:
        return self.description == _description(model) and np.allclose(self.fingerprint, _fingerprint(model), 1e-12)

    def built_in_model(self) -> Model | None:
        name, arguments = json.loads(self.description)
        return _BUILT_IN[name](**arguments) if name in _BUILT_IN else None


def _description(model: Model) -> str:
    return json.dumps([type(model).__name__, model.arguments])


def _fingerprint(model: Model) -> Array:
    return model.fingerprint if isinstance(model, LocalAction) else np.zeros(1)
