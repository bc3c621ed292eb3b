from dataclasses import dataclass

import numpy as np
from scipy import stats

from hepnest.numerics.runner import Runner
from hepnest.sampling.density import CubeDensity
from hepnest.sampling.exploration import Effort
from hepnest.sampling.grids import Grids
from hepnest.sampling.integrator import Integrator
from hepnest.sampling.part import Part
from hepnest.sampling.proposal import Proposal
from hepnest.sampling.unweighting import unweighted_points


@dataclass
class Function:
    function: object
    cost: float = 1e-7

    def __call__(self, x):
        return self.function(x)


def test_overweight_copies_are_exact_and_distinct_for_a_low_ceiling():
    proposal = Proposal(Function(lambda x: 4 * x[:, 0] ** 3), CubeDensity(Grids.uniform(2)))
    found = unweighted_points(proposal, 200_000, ceiling=1.0, rng=np.random.default_rng(0))
    assert found.n_siblings > 200_000  # so a clipped tail could not hide
    assert len(np.unique(found.points[:, 0])) == len(found.points)
    assert abs(len(found.points) / 200_000 - 1) < 0.012
    assert stats.kstest(found.points[::50, 0] ** 4, "uniform").pvalue > 1e-3
    assert abs(found.points[:, 0].mean() - 0.8) < 0.002


class Unteachable(CubeDensity):
    def fit(self, points, weights):
        return self


def test_dead_points_widen_the_error_when_a_proposal_misses_a_peak():
    integrand = Function(lambda x: 1 + 1e-3 / np.pi / (((x - 0.3) ** 2).sum(axis=1) / 1e-5 + 1e-7) ** 2 * 1e1)
    exact = 1 + 1e-2 * 1e-5 / 1e-7
    effort = Effort(n_first=10_000, n_live=500, n_steps=6, tolerance=1e-3, trial_rounds=2)
    integrator = Integrator([Part(integrand, [Unteachable(Grids.uniform(2))], effort)])
    estimate = integrator.integrate(0.5, "importance", seed=0, runner=Runner(1))
    assert "missed" in estimate.caveat
    assert abs(estimate.value - exact) < 2 * estimate.error
