from hepnest.inference.marginals.combining import Combination, combine
from hepnest.inference.marginals.likelihoods import MarginalLikelihood, marginalise
from hepnest.inference.marginals.tensions import Tension, tension
from hepnest.inference.store.entries import Entry
from hepnest.inference.store.importing import from_dynesty, read_multinest, read_polychord
from hepnest.inference.store.transfers import Store
from hepnest.inference.tuning.counting import counting_experiment
from hepnest.inference.tuning.fit import Tune, tune
from hepnest.inference.tuning.surrogate import Surrogate

__all__ = [
    "Combination",
    "Entry",
    "MarginalLikelihood",
    "Store",
    "Surrogate",
    "Tension",
    "Tune",
    "combine",
    "counting_experiment",
    "from_dynesty",
    "marginalise",
    "read_multinest",
    "read_polychord",
    "tension",
    "tune",
]
