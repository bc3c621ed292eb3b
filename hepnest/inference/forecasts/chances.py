"""`forecast`: the chance that a planned experiment reaches a Bayes factor (Gessey-Jones and Handley, 2309.06942)."""

import functools
import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.errors import EmptyRegionError, HepnestError, positive_number, whole_number
from hepnest.evidence.marginals import checked_level
from hepnest.evidence.sample import sample
from hepnest.inference.forecasts.many_evidences import evidences
from hepnest.inference.forecasts.models import Model
from hepnest.numerics.arrays import Array
from hepnest.numerics.inputs import numbers
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import stream
from hepnest.plot import inference as plots
from hepnest.sampling.estimate import with_error
from hepnest.storage.pictures import picture_writer
from hepnest.storage.resuming import Checkpoint, resuming

_BLOCK = 200  # data sets
_EFFORTS = (1, 6)
_BATCH = 1000  # data sets × effort × dimensions², which bounds the memory
_SAFE = 3.0  # errors between a Bayes factor and the threshold
_UNSURE = 3.0  # the error in log K that uneven draws are given
_MOST_NESTED = 2  # runs for each model in a block


@dataclass(frozen=True, repr=False)
class Forecast:
    """`log_bayes_factors` and their errors have a row for each design, and a column for each simulated data set."""

    designs: Array
    bayes_factor: float
    log_bayes_factors: Array
    log_bayes_factor_errors: Array
    parameters: Array  # that each data set was simulated with
    seed: int

    @property
    def chances(self) -> Array:
        return self.chances_of(self.bayes_factor)[0]

    @property
    def errors(self) -> Array:
        return self.chances_of(self.bayes_factor)[1]

    @property
    def caveat(self) -> str:
        doubt = self._doubt(self.bayes_factor)
        if np.all(doubt < np.maximum(0.02, 0.5 / math.sqrt(len(self.parameters)))):
            return ""
        return f"CAUTION: errors were widened by up to {doubt.max():.0%}, for data sets whose verdict is unsure"

    def chances_of(self, bayes_factor: float) -> tuple[Array, Array]:
        """For each design, the chance of at least this Bayes factor, and its error."""
        reaches = self.log_bayes_factors >= math.log(positive_number("bayes_factor", bayes_factor))
        n = reaches.shape[1]
        smoothed = (reaches.sum(axis=1) + 1) / (n + 2)  # a share of 0 or 1 has an error too
        counting = np.sqrt(smoothed * (1 - smoothed) / n)
        return reaches.mean(axis=1), np.hypot(counting, self._doubt(bayes_factor))

    def design_for(self, chance: float) -> float:
        """The least design at which the chance reaches this, by interpolation. If it falls with them, the greatest."""
        chances, designs = self.chances[order := np.argsort(self.designs)], self.designs[order]
        if chances[0] > chances[-1]:
            chances, designs = chances[::-1], designs[::-1]
        k = int(np.argmax(chances >= checked_level(chance)))
        if k == 0:
            raise HepnestError(
                f"The chance goes from {chances[0]:.1%} to {chances[-1]:.1%}, and does not rise through {chance:.1%}. "
                "Forecast for more designs."
            )
        share, (low, high) = (chance - chances[k - 1]) / (chances[k] - chances[k - 1]), designs[k - 1 : k + 1]
        return float(low * (high / low) ** share if low > 0 and high > 0 else low + share * (high - low))

    def plot(self, label: str = "Design", output: str | os.PathLike | None = None) -> Any:
        """The chances for the Bayes factor asked for, and for a tenth and ten times of it."""
        curves = {factor: self.chances_of(factor) for factor in self.bayes_factor * np.array([0.1, 1, 10])}
        with picture_writer(output) as write:
            return write(plots.chances(self.designs, curves, label))

    def __repr__(self) -> str:
        rows = zip(self.designs, self.chances, self.errors, strict=True)
        summary = f"chance of a Bayes factor of {self.bayes_factor:g}; {len(self.parameters):,} data sets"
        lines = [f"  {design:g}: {with_error(chance, error)}" for design, chance, error in rows]
        return "\n".join([f"Forecast({self.caveat or 'checks passed'}; {summary}, seed {self.seed})", *lines])

    def _doubt(self, bayes_factor: float) -> Array:
        """How far the errors of log K may move each chance.

        Noise carries data sets across in both directions, and adding it once more shows what is left of that.
        Uneven draws may all be wrong the same way.
        """
        from scipy.special import ndtr

        margins, errors = self.log_bayes_factors - math.log(bayes_factor), self.log_bayes_factor_errors
        changes = ndtr(margins / (errors + 1e-100)) - (margins >= 0)
        noisy, uneven = changes * (errors < _UNSURE), changes * (errors >= _UNSURE)
        return np.abs(noisy.mean(axis=1)) + np.abs(uneven).mean(axis=1)


def forecast(
    model: Model,
    rival: Model,
    designs: Any,
    *,
    bayes_factor: float = 150.0,
    n_data_sets: int = 2000,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    executor: Any = None,
    checkpoint: Checkpoint = None,
) -> Forecast:
    """If `model` is true, the chance that the data will favour it over `rival` by `bayes_factor`, at each design.

    The chance is over the model's prior and over its data. Swap the models for the chance of an exclusion.
    """
    if not isinstance(model, Model) or not isinstance(rival, Model):
        raise HepnestError("forecast takes two Models: the one that is true, and its rival.")
    given, designs = designs, np.atleast_1d(numbers("The designs", designs, booleans=True))
    seed, runner = resuming(checkpoint, seed, Runner(threads, progress, executor))
    if designs.ndim != 1 or not designs.size or not np.isfinite(designs).all():
        raise HepnestError("The designs must be a list of finite numbers, such as luminosities.")
    level = math.log(positive_number("bayes_factor", bayes_factor))
    cube = stream(seed, "truths").random((whole_number("n_data_sets", n_data_sets, 10), model.n_dim))
    # Every design meets the same parameters and noise, which makes the curve smooth.
    # Whole numbers stay whole, since a design may be the size of a sample.
    keys = [(design, start) for design in np.ravel(given).tolist() for start in range(0, len(cube), _BLOCK)]
    block = functools.partial(_block, model, rival, cube, level, seed)
    blocks = runner.map(block, keys, "Forecast")
    log_k, errors = np.hstack(blocks).reshape(2, len(designs), len(cube))
    return Forecast(designs, float(bayes_factor), log_k, errors, model.parameters(cube), seed)


def _block(model: Model, rival: Model, cube: Array, level: float, seed: int, key: tuple[float, int]) -> Array:
    """log K and its error. Effort goes to the data sets whose verdict is in doubt, and nested runs to the hardest."""
    design, start = key
    truths, rng = cube[start : start + _BLOCK], stream(seed, "evidences", start)
    data = model.simulated(truths, design, stream(seed, "data", start))
    for each in (model, rival) * (start == 0):
        each.check_rows(data, design, stream(seed, "check").random((len(data), each.n_dim)))
    if np.isneginf(model.log_l(data, design, np.arange(len(data)), truths[:, None])).any():
        raise HepnestError("The model's likelihood is zero for data that it has simulated itself.")
    found = np.stack([np.zeros((2, len(data))), np.full((2, len(data)), np.inf)])  # (log Z or error, model, data set)

    def verdicts() -> Array:
        with np.errstate(invalid="ignore"):
            log_k = np.nan_to_num(found[0, 0] - found[0, 1], nan=level, posinf=np.inf, neginf=level)
        return np.stack([log_k, np.minimum(np.hypot(*found[1]), _UNSURE)])

    def doubtful(side: int) -> Array:
        log_k, errors = verdicts()
        is_rough = errors > 0.25 + 0.15 * np.abs(log_k - level)
        return np.flatnonzero(((np.abs(log_k - level) < _SAFE * errors) | is_rough) & (found[1, side] >= errors / 2))

    for effort in _EFFORTS:
        for side, (each, rows) in enumerate([(model, doubtful(0)), (rival, doubtful(1))]):
            log_l = functools.partial(each.log_l, data, design)
            for part in np.array_split(rows, len(rows) * effort * (each.n_dim + 1) ** 2 // _BATCH + 1):
                if len(part):
                    found[:, side, part] = evidences(
                        log_l, part, each.n_dim, None if side else truths[part], effort, rng
                    )
    for side, each in enumerate((model, rival)):
        rows = doubtful(side)
        rows = rows[np.isinf(found[1, side, rows])]
        for row in rows[np.argsort(np.abs(verdicts()[0, rows] - level))][:_MOST_NESTED]:
            found[:, side, row] = _nested(each, data, design, row, int(rng.integers(2**53)))
    return verdicts()


def _nested(model: Model, data: Array, design: float, row: int, seed: int) -> tuple[float, float]:
    def log_l(cube: Array) -> Array:
        return model.log_l(data, design, np.array([row]), cube[None])[0]

    try:
        run = sample(log_l, model.n_dim, vectorized=True, atol=0.02, n_live=400, seed=seed, threads=1, progress=False)
    except EmptyRegionError:
        return -np.inf, 0.0
    return run.log_z, run.log_z_error
