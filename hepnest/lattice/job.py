"""`partition_function`, its checkpoints, and reading a saved run."""

import os
import time
from pathlib import Path
from typing import Any

from hepnest.errors import HepnestError, positive_number
from hepnest.lattice.exploring import explore
from hepnest.lattice.memory import check_fits
from hepnest.lattice.model import Model
from hepnest.lattice.result import PartitionFunction
from hepnest.lattice.saving import Saved
from hepnest.lattice.sharpening import Survey, sharpen
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import chosen_seed, stream
from hepnest.storage.atomic import remove_leftovers
from hepnest.storage.resuming import checkpoint_path

_LEAST_PAUSE = 2.0  # seconds between writes; the clock decides when to save, and nothing else
_PAUSE_PER_WRITE = 20


def partition_function(
    model: Model,
    beta_max: float,
    atol: float = 0.1,
    *,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike | None = None,
) -> PartitionFunction:
    """ln Z and thermal averages at every β up to `beta_max`, with an error on ln Z of at most `atol`.

    `checkpoint` is a file to save to and resume from. A finished one can be given again with a smaller `atol`.

    >>> z = partition_function(Ising(shape=(32, 32)), beta_max=0.6)
    >>> z.log_z(0.44), z.log_z_error(0.44)
    """
    if not isinstance(model, Model):
        raise HepnestError(f"The model must be one such as lattice.Ising(shape=(16, 16)), not {model!r}.")
    beta_max, atol = positive_number("beta_max", beta_max), positive_number("atol", atol)
    if beta_max > model.largest_beta:
        raise HepnestError(f"For {model!r}, beta_max can be at most {model.largest_beta:.3g}, not {beta_max:g}.")
    runner, tilt = Runner(threads, progress, executor), model.tilt(beta_max)
    check_fits(model)
    file = _Checkpoint(checkpoint, model, beta_max, seed)
    survey = file.survey
    file.write(survey)  # shows at once that it can be written
    try:
        if survey is None:
            with runner.progress("Exploring", 1.0) as show:
                survey = Survey.on(model, explore(model, tilt, stream(file.seed, "exploring"), show))
        for survey in sharpen(model, survey, tilt, atol, file.seed, runner):  # noqa: B020
            if time.monotonic() > file.next_write:
                file.write(survey)
    except BaseException:
        file.write(survey)
        raise
    file.write(survey, is_finished=True)
    return PartitionFunction(model, beta_max, file.seed, survey)


def load(path: str | os.PathLike, model: Model | None = None) -> PartitionFunction:
    """A saved run. Code is never saved, so a `LocalAction` must be given again as `model`."""
    saved = Saved.read(Path(path).expanduser())
    if not (saved.is_finished and saved.survey):
        raise HepnestError(f"The run in {path} has not finished. Resume it with partition_function(..., checkpoint=).")
    model = model or saved.built_in_model()
    if model is None or not (isinstance(model, Model) and saved.is_of(model)):
        raise HepnestError(
            f"{path} holds a run of {saved.description}. Pass that model, with the same terms, as model=."
        )
    return PartitionFunction(model, saved.beta_max, int(saved.seed), saved.survey)


class _Checkpoint:
    def __init__(self, path: str | os.PathLike | None, model: Model, beta_max: float, seed: int | None) -> None:
        self._path = checkpoint_path(path)
        self._model, self._beta_max, self.seed, self.next_write = model, beta_max, chosen_seed(seed), 0.0
        self.survey: Survey | None = None
        self._written: Survey | None = None
        if self._path and self._path.is_file() and self._path.stat().st_size:
            saved = Saved.read(self._path)
            if not saved.is_of(model) or saved.beta_max != beta_max or seed not in (None, int(saved.seed)):
                raise HepnestError(
                    f"{path} holds another run: of {saved.description}, with beta_max = {saved.beta_max:g} and seed "
                    f"{saved.seed}. Give this run a checkpoint of its own."
                )
            self.seed, self.survey, self._written = int(saved.seed), saved.survey, saved.survey
            remove_leftovers(self._path)

    def write(self, survey: Survey | None, is_finished: bool = False) -> None:
        """A finished run stays finished until there is something to add to it."""
        if self._path and (is_finished or survey is None or survey is not self._written):
            started = time.monotonic()
            Saved.of(self._model, self._beta_max, self.seed, survey, is_finished).write(self._path)
            self._written = survey
            self.next_write = time.monotonic() + max(_LEAST_PAUSE, _PAUSE_PER_WRITE * (time.monotonic() - started))
