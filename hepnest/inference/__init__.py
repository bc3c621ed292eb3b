"""Tuning, combining, forecasting and reusing runs, on the sampler of `hepnest.sample`. See docs/inference.md."""

from hepnest.inference.tuning.counting import counting_experiment
from hepnest.inference.tuning.fit import Tune, tune
from hepnest.inference.tuning.surrogate import Surrogate

__all__ = [
    "Surrogate",
    "Tune",
    "counting_experiment",
    "tune",
]
