from hepnest.inference.marginals.combining import Combination, combine
from hepnest.inference.marginals.likelihoods import MarginalLikelihood, marginalise
from hepnest.inference.marginals.tensions import Tension, tension
from hepnest.inference.tuning.counting import counting_experiment
from hepnest.inference.tuning.fit import Tune, tune
from hepnest.inference.tuning.surrogate import Surrogate

__all__ = [
    "Combination",
    "MarginalLikelihood",
    "Surrogate",
    "Tension",
    "Tune",
    "combine",
    "counting_experiment",
    "marginalise",
    "tension",
    "tune",
]
