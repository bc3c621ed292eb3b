"""Tuning, combining, forecasting and reusing runs, on the sampler of `hepnest.sample`. See docs/inference.md."""

from hepnest.inference.approximate.result import Abc
from hepnest.inference.approximate.running import abc
from hepnest.inference.forecasts.chances import Forecast, forecast
from hepnest.inference.forecasts.models import Model
from hepnest.inference.marginals.combining import Combination, combine
from hepnest.inference.marginals.likelihoods import MarginalLikelihood
from hepnest.inference.marginals.marginalising import marginalise
from hepnest.inference.marginals.tensions import Tension, tension
from hepnest.inference.store.entries import Entry
from hepnest.inference.store.importing import from_dynesty, read_multinest, read_polychord
from hepnest.inference.store.transfers import Store
from hepnest.inference.tuning.counting import counting_experiment
from hepnest.inference.tuning.fit import Tune, tune
from hepnest.inference.tuning.surrogate import Surrogate

__all__ = [
    "Abc",
    "Combination",
    "Entry",
    "Forecast",
    "MarginalLikelihood",
    "Model",
    "Store",
    "Surrogate",
    "Tension",
    "Tune",
    "abc",
    "combine",
    "counting_experiment",
    "forecast",
    "from_dynesty",
    "marginalise",
    "read_multinest",
    "read_polychord",
    "tension",
    "tune",
]
