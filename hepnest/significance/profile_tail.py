"""The discovery p-value of one experiment, from weighted toys."""

import functools
import math
from dataclasses import replace

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.significance.ascents import learned, tilts_along
from hepnest.significance.job import Job
from hepnest.significance.problem import Proposal
from hepnest.significance.profile import TIE, Experiment
from hepnest.significance.rehearsal import rehearsed
from hepnest.significance.results import PValue
from hepnest.significance.tail import MOST_SIGMAS, tail_probability

_N_WIDE, _N_OTHERS = 600, 60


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
    ascents = experiment.q0_and_ascent(experiment.data[None])[1]
    if experiment.bent:
        ascents = np.vstack([*[ascents] * (_N_OTHERS // 3), _other_ways(experiment, job)])
    guess = tilts_along(null, ascents, math.sqrt(q0))
    return learned(experiment.q0_and_ascent, null, max(q0 - TIE, 0), job, guess, share=0.1, fewest_rounds=3)


def _other_ways(experiment: Experiment, job: Job) -> Array:
    """Each optimum has its own way into the tail. Toys that scatter twice as widely as the background show them."""
    null, rng = experiment.background, stream(job.seed, "other ways")
    toys = null.draw(_N_WIDE, rng)
    for _ in range(3):
        toys = null.draw_about(toys, rng)
    found = job.runner.map(experiment.q0_and_ascent, np.split(toys, 4), "Finding the tail")
    values, ascents = map(np.concatenate, zip(*found, strict=True))
    return ascents[np.argsort(-values)[:_N_OTHERS]]
