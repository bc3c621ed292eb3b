"""The discovery p-value of one experiment, from weighted toys."""

import functools
import math
from dataclasses import replace

from hepnest.significance.ascents import learned, tilts_along
from hepnest.significance.job import Job
from hepnest.significance.problem import Proposal
from hepnest.significance.profile import TIE, Experiment
from hepnest.significance.rehearsal import rehearsed
from hepnest.significance.results import PValue
from hepnest.significance.tail import MOST_SIGMAS, tail_probability


def discovery_p(experiment: Experiment, q0: float, job: Job) -> PValue:
    """P(q₀ or more) among toys from the background-only fit, which is where the experiment must start."""
    level, bias = min(q0, MOST_SIGMAS**2), 0.0
    propose = functools.cache(lambda: tail_proposal(experiment, level, job))
    if experiment.bent and q0 > TIE:
        experiment, bias = rehearsed(before := experiment, propose(), 0.0, job)
        if experiment is not before:
            propose.cache_clear()
    p = tail_probability(experiment.q0, experiment.background, level - TIE, job, propose)
    return replace(p, observed=q0, is_bound=level < q0, log_error=math.hypot(p.log_error, bias))


def tail_proposal(experiment: Experiment, q0: float, job: Job) -> Proposal:
    """The observed data may lie far from where most of the tail is, so their own gradient is only a first guess."""
    null = experiment.background
    guess = tilts_along(null, experiment.q0_and_ascent(experiment.data[None])[1], math.sqrt(q0))
    return learned(experiment.q0_and_ascent, null, max(q0 - TIE, 0), job, guess, share=0.1, fewest_rounds=3)
