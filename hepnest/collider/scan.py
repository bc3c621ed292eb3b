"""A cross section as a function of one parameter, or of the energy."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hepnest.collider.generator import Generator
from hepnest.collider.setup import Setup
from hepnest.errors import EmptyRegionError, HepnestError, finite_number
from hepnest.events.record import CrossSection
from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import offshoot
from hepnest.plot.figures import Series, curve
from hepnest.sampling.estimate import Estimate
from hepnest.storage.pictures import picture_writer


@dataclass(frozen=True, repr=False)
class Scan:
    process: str
    name: str
    points: Array
    results: list[CrossSection]

    @property
    def values(self) -> Array:
        return np.array([result.value for result in self.results])

    @property
    def errors(self) -> Array:
        return np.array([result.error for result in self.results])

    def plot(self, output: str | os.PathLike | None = None) -> Any:
        """Returns a Matplotlib figure."""
        first = self.results[0]
        band = tuple(np.transpose([result.scale_envelope for result in self.results])) if first.scale_envelope else None
        with picture_writer(output) as write:
            series = Series(self.process, self.values, self.errors, band)
            return write(curve(self.points, series, self.name, f"{first.symbol} [{first.unit}]"))

    def as_dict(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name).tolist() for name in ("points", "values", "errors")}
        return {"name": self.name, **arrays, "results": [result.as_dict() for result in self.results]}

    def __repr__(self) -> str:
        return "\n".join(
            f"{self.name} = {x:<10g} {result!r}" for x, result in zip(self.points, self.results, strict=True)
        )


def scan(start: Generator, name: str, values: Iterable[float], rtol: float | None, seed: int, runner: Runner) -> Scan:
    points = np.array([finite_number(f"A value of {name}", value) for value in values])
    if not len(points):
        raise HepnestError(f"A scan needs at least one value of {name}.")
    options, previous, results = start.setup.options, None, []
    others = {key: value for key, value in options.parameters.items() if key.lower() != name.lower()}  # type: ignore[union-attr]
    with runner.progress("Scanning", len(points)) as show:
        for k, value in enumerate(points.tolist()):
            is_energy = name.lower().replace("-", "_") == "sqrt_s"
            change: Any = (
                {"sqrt_s": value, "beam_energies": None} if is_energy else {"parameters": others | {name: value}}
            )
            try:
                previous = Generator(Setup(replace(options, **change)), teacher=previous)
                result = previous.integrate(rtol, "importance", offshoot(seed, k), runner)
            except EmptyRegionError as error:
                result = start.result(
                    Estimate(0.0, 0.0, 0, seed, caveat=str(error)), [0.0] * len(start.setup.variations)
                )
            except HepnestError as error:
                raise type(error)(f"At {name} = {value:g}: {error}") from None
            results.append(replace(result, seed=seed))
            show(k + 1)
    return Scan(start.setup.text, name, points, results)
