"""The discovery p-value of one experiment, from weighted toys."""

import functools
import math
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.significance.counts import Counts
from hepnest.significance.job import Job
from hepnest.significance.profile import TIE, Experiment
from hepnest.significance.rehearsal import rehearsed
from hepnest.significance.results import PValue
from hepnest.significance.tail import MOST_SIGMAS, tail_probability
from hepnest.significance.tilts import Directions, Tilts

_ROUNDS, _SCOUTS, _DIRECTIONS = 3, 400, 40


def discovery_p(experiment: Experiment, q0: float, job: Job) -> PValue:
    """P(q₀ or more) among toys from the background-only fit, which is where the experiment must start."""
    null = Counts(experiment.model.means(experiment.start[None])[0], experiment.model.n_counts)
    level, bias = min(q0, MOST_SIGMAS**2), 0.0
    propose = functools.cache(lambda: tail_tilts(experiment, null, level, job))
    if experiment.bent and q0 > TIE:
        experiment, bias = rehearsed(before := experiment, propose(), 0.0, job)
        if experiment is not before:
            propose.cache_clear()
    p = tail_probability(experiment.q0, null, level - TIE, job, propose)
    return replace(p, observed=q0, is_bound=level < q0, log_error=math.hypot(p.log_error, bias))


def tail_tilts(experiment: Experiment, null: Counts, q0: float, job: Job) -> Tilts:
    """Tilts up the gradients of q₀ at typical toys in the tail, which are found in rounds.

    Nuisance parameters curve the tail's edge, so that the observed data may lie far from where most of it is.
    """

    def tilts(ascents: Array, sigmas: float) -> Tilts:
        return Tilts.of(null, Directions.of(null, ascents), np.full(len(ascents), max(sigmas, 1.4)))

    ascents, sigmas = experiment.q0_and_ascent(experiment.data[None])[1], np.sqrt(q0)
    for turn in range(_ROUNDS):
        rng, proposal = stream(job.seed, "tilts", turn), tilts(ascents, sigmas)
        toys = proposal.draw(_SCOUTS, rng)
        found = job.runner.map(experiment.q0_and_ascent, np.split(toys, 4), "Finding the tail")
        values, tried = map(np.concatenate, zip(*found, strict=True))
        if len(hits := np.flatnonzero(values >= q0 - TIE)):
            # Weights are flattened, so that lesser parts of the tail keep some directions.
            chosen = rng.choice(hits, _DIRECTIONS, p=softmax(0.7 * proposal.log_weights(toys[hits])))
            ascents = np.vstack([ascents[::3], tried[chosen]])
        sigmas += np.clip(np.sqrt(q0) - np.sqrt(np.quantile(values.clip(0), 0.65)), -0.5, 1)  # 35% in the tail
    return tilts(ascents, sigmas)
