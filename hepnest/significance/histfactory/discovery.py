"""The discovery p-value of a workspace, without asymptotics."""

import math
import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.significance.histfactory.workspace import read_workspace
from hepnest.significance.job import Job
from hepnest.significance.profile_tail import discovery_p
from hepnest.significance.results import PValue, log_p_of
from hepnest.storage.resuming import Checkpoint


@dataclass(frozen=True, repr=False, kw_only=True)
class WorkspacePValue(PValue):
    """`parameters` and `null_parameters` are the best fits with and without a signal."""

    q0: float
    strength: float
    asymptotic: PValue
    measurement: str
    parameters: dict[str, float] = field(compare=False)
    null_parameters: dict[str, float] = field(compare=False)
    notes: tuple[str, ...]

    def plot(self, output: str | os.PathLike | None = None) -> Any:
        """The tail of q₀, with the asymptotic formula beside it."""
        from hepnest.plot.limits import add_asymptotic_tail
        from hepnest.plot.significance import draw_tail, panels
        from hepnest.storage.pictures import picture_writer

        with picture_writer(output) as write:
            figure, (panel,) = panels(1)
            draw_tail(panel, self._curve(), self.q0, "q₀", str(self))
            q0 = np.linspace(0, self._curve().thresholds[-1], 200).clip(0)
            add_asymptotic_tail(panel.axes[0], q0, log_p_of(np.sqrt(q0)))
            return write(figure)

    def as_dict(self) -> dict[str, Any]:
        names = ("q0", "strength", "measurement", "parameters", "null_parameters", "notes")
        return (
            super().as_dict()
            | {name: getattr(self, name) for name in names}
            | {"asymptotic": self.asymptotic.as_dict()}
        )

    def __repr__(self) -> str:
        strength = next(iter(self.parameters))
        lines = [
            f"Measurement '{self.measurement}': {strength} = {self.strength:.4g}, q0 = {self.q0:.5g}",
            f"  From toys:  {super().__repr__()}",
            f"  Asymptotic: {self.asymptotic}",
        ]
        return "\n".join(lines + [f"  {note}" for note in self.notes])


def workspace_p_value(
    workspace: Any,
    measurement: str | None = None,
    rtol: float = 0.1,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
    checkpoint: Checkpoint = None,
) -> WorkspacePValue:
    """P(q₀ ≥ observed) with no signal, for a HistFactory workspace: a path, a dict or a pyhf.Workspace.

    Toys, with their auxiliary data, come from the background-only fit, and each is fitted twice.
    The signal strength is at least 0 and has no upper bound, whatever the workspace says.
    """
    job = Job.of(rtol, seed, threads, progress, executor, checkpoint)
    read = read_workspace(workspace, measurement)
    experiment = read.experiment
    read.check_counts()
    q0, best = float(experiment.q0(experiment.data[None])[0]), experiment.both(0.0, experiment.data[None])[1]
    if not math.isfinite(q0):
        raise HepnestError("The background-only model cannot give the observed data.")
    origin = ["Toys come from the background-only fit to the data."] if len(read.parameters) > 1 else []
    return WorkspacePValue(
        **vars(discovery_p(experiment, q0, job)),
        q0=q0,
        strength=float(best.parameters[0, 0]),
        asymptotic=PValue.exact(log_p_of(math.sqrt(q0)), "asymptotic"),
        measurement=read.measurement,
        parameters=dict(zip(read.parameters, best.parameters[0].tolist(), strict=True)),
        null_parameters=dict(zip(read.parameters, experiment.start.tolist(), strict=True)),
        notes=(*origin, *read.notes()),
    )
