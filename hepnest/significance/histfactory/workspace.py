"""From a parsed workspace to an experiment: a compiled model, its data, and a background-only fit to start from."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array, floats, integers
from hepnest.significance.histfactory.model import HistFactory, Sample, tabulate
from hepnest.significance.histfactory.reading import Parsed, parse
from hepnest.significance.histfactory.starts import settled
from hepnest.significance.profile import Experiment


class _Parameter(NamedTuple):
    name: str
    index: int  # type: ignore[assignment]
    label: str
    start: float
    bounds: tuple[float, float]
    is_fixed: bool
    constraint: str  # "poisson", "normal" or ""
    scale: float
    observed: float


@dataclass(frozen=True)
class Workspace:
    experiment: Experiment
    measurement: str
    parameters: list[str]  # the names of the free ones, with the signal strength first
    bins: list[str]

    def notes(self) -> list[str]:
        """What a reader of any result should know."""
        bounds, null = self.experiment.model.bounds, self.experiment.start
        is_whole = not (self.experiment.data[: len(self.bins)] % 1).any()
        notes = [] if is_whole else ["The observed counts are not whole numbers, so they are not real data."]
        pinned = [self.parameters[k] for k in range(1, len(null)) if null[k] in bounds[k] and abs(null[k]) > 1e-9]
        if pinned:
            notes.append(f"CAUTION: the background-only fit stops at the bound of {', '.join(pinned[:5])}.")
        return notes

    def check_counts(self) -> None:
        """What allows a limit, but no p-value: Asimov data, and a count with no background."""
        for i in np.flatnonzero(self.experiment.data[: len(self.bins)] % 1)[:1]:
            raise HepnestError(
                f"The count {self.experiment.data[i]:.12g} in {self.bins[i]} is not a whole number. "
                "For Asimov data, ask for the expected significance: hepnest pvalue --expected."
            )
        for i in np.flatnonzero(self.experiment.data != self.experiment.possible(self.experiment.data))[:1]:
            raise HepnestError(
                f"The background is 0 in {self.bins[i]}, where the count is {self.experiment.data[i]:g}. "
                "That is impossible without a signal. Give the background a value, or merge the bin with another."
            )


def read_workspace(source: Any, measurement: str | None = None) -> Workspace:
    parsed = parse(source, measurement)
    parameters = _parameters(parsed.config)
    free = [each for each in parameters if not each.is_fixed]
    constraints = [k for kind in ("poisson", "normal") for k, each in enumerate(free) if each.constraint == kind]
    samples = _samples(parsed, {(each.name, each.index): k for k, each in enumerate(parameters)})
    names = [channel["name"] for channel in parsed.channels]
    bins = [f"bin {i} of '{name}'" for name in names for i in range(len(parsed.observations[name]))]
    model = HistFactory(
        n_counts=len(bins) + sum(each.constraint == "poisson" for each in free),
        bounds=floats([each.bounds for each in free]),
        constants=floats([each.start for each in parameters[len(free) :]]),
        constrained=integers(constraints),
        scales=floats([free[k].scale for k in constraints]),
        n_bins=len(bins),
        tables=tabulate(samples),
    )
    data = np.concatenate([*(parsed.observations[name] for name in names), [free[k].observed for k in constraints]])
    start = floats([each.start for each in free])
    _check_rates(model, data, start, bins, free[0].name)
    experiment = settled(Experiment(model, data, start, bent=_alphas(samples, len(free))))
    return Workspace(experiment, parsed.measurement, [each.label for each in free], bins)


def _parameters(config: Any) -> list[_Parameter]:
    """The strength, the others that span bins, those of single bins, which the fitter wants last, and the fixed."""
    found = []
    for name in config.par_order:
        group = config.param_set(name)
        kind = group.pdf_type if group.constrained else ""
        if name == config.poi_name:
            if kind:
                raise HepnestError(f"The parameter of interest '{name}' must be a normfactor, with no constraint.")
            found.append(_Parameter(name, 0, name, 0.0, (0.0, np.inf), False, "", 1.0, 0.0))
            continue
        for i in range(group.n_parameters):
            label, width = name if group.is_scalar else f"{name}[{i}]", group.width()[i] if kind == "normal" else 1.0
            start, (low, high) = group.suggested_init[i], group.suggested_bounds[i]
            is_fixed = group.suggested_fixed[i] or width == 0 or low == high
            scale = group.factors[i] if kind == "poisson" else 1 / (width or 1)
            observed = group.auxdata[i] / (width or 1) if kind else 0.0
            is_sound = (
                np.isfinite([start, scale, observed]).all() and scale > 0 and (kind != "poisson" or observed >= 0)
            )
            if not (is_sound and low <= high):
                raise HepnestError(f"The measurement's settings for the parameter '{label}' are not possible.")
            found.append(_Parameter(name, i, label, start, (low, high), is_fixed, kind, scale, observed))
    return sorted(found, key=lambda each: (each.name != config.poi_name, each.is_fixed, each.label != each.name))


def _samples(parsed: Parsed, numbers: dict[tuple[str, int], int]) -> list[Sample]:
    samples, first_bin = [], 0
    offsets: dict[str, int] = {}  # a staterror that several channels name has parameters for each
    for channel in parsed.channels:
        n_bins, stat_errors = len(channel["samples"][0]["data"]), set()
        for spec in channel["samples"]:
            sample = Sample(first_bin, floats(spec["data"]), [], [], [])
            for (kind, name), data in {(m["type"], m["name"]): m["data"] for m in spec["modifiers"]}.items():
                if kind == "histosys":
                    sample.shifts.append((numbers[name, 0], floats(data["lo_data"]), floats(data["hi_data"])))
                elif kind == "normsys":
                    sample.factors.append((numbers[name, 0], data["lo"], data["hi"]))
                elif kind in ("normfactor", "lumi"):
                    sample.factors.append((numbers[name, 0], np.nan, np.nan))
                elif (name, offsets.get(name, 0) + n_bins - 1) not in numbers:
                    raise HepnestError(f"The {kind} '{name}' is shared by channels with different numbers of bins.")
                else:
                    sample.gammas.append(integers([numbers[name, offsets.get(name, 0) + i] for i in range(n_bins)]))
                    stat_errors |= {name} if kind == "staterror" else set()
            samples.append(sample)
        offsets |= {name: offsets.get(name, 0) + n_bins for name in stat_errors}
        first_bin += n_bins
    return samples


def _check_rates(model: HistFactory, data: Array, start: Array, bins: list[str], strength: str) -> None:
    background, both = model.means(np.array([start, [1.0, *start[1:]]]))[:, : len(bins)]
    for i in np.flatnonzero((background < 0) | ((background == 0) & (both <= 0) & (data[: len(bins)] > 0))):
        raise HepnestError(f"The background is {background[i]:g} in {bins[i]}, where the count is {data[i]:g}.")
    if np.array_equal(background, both):
        raise HepnestError(f"The parameter of interest '{strength}' changes no bin, so there is no signal.")


def _alphas(samples: list[Sample], n_free: int) -> tuple[int, ...]:
    """The free parameters that interpolate between two variations."""
    alphas = {p for each in samples for p, *_ in each.shifts}
    alphas |= {p for each in samples for p, low, _ in each.factors if low > 0}
    return tuple(sorted(p for p in alphas if p < n_free))
