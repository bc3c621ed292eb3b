"""An integral from nested runs alone."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from hepnest.errors import EmptyRegionError
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import stream
from hepnest.sampling.estimate import Estimate, allowed_error, check_reachable
from hepnest.sampling.exploration import Effort, guarded_run
from hepnest.sampling.moves.slices import PATIENT
from hepnest.sampling.part import Part
from hepnest.sampling.proposal import Proposal

_MIN_NESTED_RUNS = 12


def plain_estimate(parts: Sequence[Part], rtol: float, seed: int, runner: Runner) -> Estimate:
    """Independent runs, whose scatter shows what slow mixing adds to the error that their records predict."""
    runs = []
    with (
        runner.progress("Nested runs", 1.0) as show,
        runner.results(functools.partial(_nested_block, parts, seed), itertools.count()) as blocks,
    ):
        for n, run in enumerate(blocks, start=1):
            runs.append(run)
            values, sizes, errors, calls = np.array(runs).T
            scatter = sizes.mean() * np.std(values / sizes.mean(), ddof=n > 1)
            error = max(scatter / math.sqrt(n), math.hypot(*errors) / n)
            allowed = allowed_error(rtol, values.mean(), sizes.mean())
            if n >= _MIN_NESTED_RUNS:
                if error <= allowed:
                    break
                check_reachable(calls.sum() * (error / allowed) ** 2)
            show(min(n / _MIN_NESTED_RUNS, (allowed / max(error, allowed)) ** 2))
    return Estimate(float(values.mean()), float(error), int(calls.sum()), seed, method="nested")


def plain_effort(exploring: Effort, n_steps: int) -> Effort:
    """For the first few nats, plain draws are both cheaper and more precise than moves."""
    n_first = exploring.n_first // 2
    return exploring._replace(n_first=n_first, n_live=512, n_steps=n_steps, patience=PATIENT, spares_calls=True)


def _nested_block(parts: Sequence[Part], seed: int, index: int) -> tuple[float, float, float, int]:
    """One run on each part: ∫f, ∫|f|, the predicted error and the calls."""
    rng, results, empty = stream(seed, "nested", index), [], None
    for integrand, (density, *_), effort, _ in parts:
        proposal = Proposal(integrand, density)
        n_steps = 3 * (density.n_dim - len(density.selectors))
        try:
            record = guarded_run(proposal, plain_effort(effort, n_steps), rng)
        except EmptyRegionError as error:
            empty = error
            continue
        assert record.states is not None
        log_size, relative_error = record.log_integral(record.log_l)
        signs, size = np.sign(proposal.weigh(record.states)[1]), math.exp(log_size)
        value = size * (record.posterior_weights @ signs)
        results.append((value, size, abs(value) * relative_error, record.n_calls + len(signs)))
    if empty and not results:
        raise empty
    values, sizes, errors, calls = zip(*results, strict=True)
    return sum(values), sum(sizes), math.hypot(*errors), sum(calls)
