"""The nested run that finds where an integrand lives, and later audits the proposal fitted to it."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hepnest.errors import DivergenceError, HepnestError
from hepnest.numerics.arrays import Array
from hepnest.sampling.moves.slices import PATIENT, SliceMove
from hepnest.sampling.nested import Progress, Stop, compress, converged, from_prior
from hepnest.sampling.proposal import Proposal
from hepnest.sampling.record import Record

_MAX_COMPRESSION = 150.0  # nats
_RESOLVABLE_COMPRESSION = 30.0  # a plateau that is smaller than this is made by rounding
_FAR_ABOVE = 10.0
_FEWEST_POINTS = 4
_BULK = 0.1  # the bulk is past once the live points could add no more than this share
_THINNING = 8
_BATCH = 4096  # points that stay in the cache
_MAX_DEAD_POINTS = 20_000


class Effort(NamedTuple):
    n_first: int
    n_live: int
    n_steps: int
    tolerance: float
    trial_rounds: int  # of training, before any job asks for more
    patience: int = PATIENT
    second_looks: int = 0  # the most
    nats_per_fit: float = 1.25  # of the run's information, for each further fit to its dead points
    spares_calls: bool = False  # at the price of many small batches


class DeadPoints(NamedTuple):
    points: Array
    values: Array  # of the integrand
    masses: Array  # shares of ∫|f|


@dataclass(frozen=True)
class Exploration:
    guide: DeadPoints
    audit: DeadPoints  # never fitted to
    information: float
    allowed_share: float  # of the first draws
    n_calls: int


def explore(proposal: Proposal, effort: Effort, rng: np.random.Generator) -> Exploration:
    record = guarded_run(proposal, effort, rng)
    guide, audit = _dead_points(proposal, record, record.posterior_weights, rng)
    return Exploration(
        guide, audit, record.information, record.allowed_share, record.n_calls + len(guide.masses) + len(audit.masses)
    )


def look_again(
    flat: Proposal,
    trained: Proposal,
    size: float,
    ceiling: float,
    known: Exploration,
    effort: Effort,
    rng: np.random.Generator,
) -> tuple[Exploration, float]:
    """Climb the weights that a trained proposal leaves, in which the peaks that it knows no longer hide the others.

    Adds the points that far outweigh the ceiling, and returns their share of ∫|f| beside the `size` already known.
    """

    def log_weights(cube: Array) -> Array:
        points = flat.density.draw(cube)
        with np.errstate(divide="ignore"):
            return np.log(np.abs(trained.weights(points, flat.integrand(points))))

    def stop(progress: Progress) -> bool:
        return converged(10 * effort.tolerance)(progress) or -progress.log_volume > _RESOLVABLE_COMPRESSION

    # No thinning here: these weights have no bulk to get past, and fewer points missed half as many peaks again.
    move = SliceMove(log_weights, effort.n_steps, least_batch=trained.least_batch)
    record = compress(_first_points(move, flat, effort, rng), move, stop, rng, effort.n_live)
    heavy = np.flatnonzero(record.log_l > np.log(_FAR_ABOVE * ceiling))
    masses, n_calls = np.zeros(len(record.log_l)), known.n_calls + record.n_calls + len(heavy)
    assert record.states is not None
    masses[heavy] = np.exp(record.log_volumes[heavy]) * np.abs(flat.weigh(record.states[heavy])[1]) / size
    if not masses.any():
        return replace(known, n_calls=n_calls), 0.0
    guide, audit = (
        DeadPoints(*map(np.concatenate, zip(old, new, strict=True)))
        for old, new in zip((known.guide, known.audit), _dead_points(flat, record, masses, rng), strict=True)
    )
    guide, audit = (dead._replace(masses=dead.masses / (1 + masses.sum())) for dead in (guide, audit))
    information = max(known.information, record.information)
    return Exploration(guide, audit, information, known.allowed_share, n_calls), float(masses.sum())


def guarded_run(proposal: Proposal, effort: Effort, rng: np.random.Generator) -> Record:
    """A nested run on |weight| that refuses a divergent integral."""

    def n_live(progress: Progress) -> int:
        """Past the bulk, a run only watches for a peak or a divergence. Few points do that, until they find one."""
        return effort.n_live // _THINNING if converged(_BULK)(progress) else effort.n_live

    move = proposal.move(effort.n_steps, effort.patience, effort.spares_calls)
    stop = _refusing_divergence(converged(effort.tolerance))
    record = compress(_first_points(move, proposal, effort, rng), move, stop, rng, n_live)
    if record.n_live[0] < _FEWEST_POINTS:
        raise too_sparse()
    return record


def _first_points(move: SliceMove, proposal: Proposal, effort: Effort, rng: np.random.Generator) -> Progress:
    draw = functools.partial(move.draw, proposal.density.n_dim)
    return from_prior(draw, rng, effort.n_live, effort.n_first, batch=_BATCH)


def _dead_points(proposal: Proposal, record: Record, masses: Array, rng: np.random.Generator) -> list[DeadPoints]:
    """Two thirds and one third. The many first draws are thinned, keeping all that carry weight."""
    assert record.states is not None
    chance = np.where(record.log_l_birth > -np.inf, masses > 0, np.minimum(masses * _MAX_DEAD_POINTS, 1.0))
    kept, groups = rng.permutation(np.flatnonzero(rng.random(len(masses)) < chance)), []
    for rows in (kept[len(kept) // 3 :], kept[: len(kept) // 3]):
        points = proposal.density.draw(record.states[rows])
        groups.append(
            DeadPoints(points, proposal.integrand(points), masses[rows] / chance[rows] * len(kept) / max(len(rows), 1))
        )
    return groups


def too_sparse() -> HepnestError:
    return HepnestError(
        "The integrand is non-zero on under a millionth of the points tried, which is too little to explore. "
        "Widen the cuts, or write them as plain limits such as 'm(e+, e-) > 299.9', which the maps can follow."
    )


def _refusing_divergence(has_converged: Stop) -> Stop:
    def stop(progress: Progress) -> bool:
        if has_converged(progress):
            return True
        stalled = progress.live_log_l[len(progress.live_log_l) // 2] == progress.live_log_l[-1]
        if -progress.log_volume > (_RESOLVABLE_COMPRESSION if stalled else _MAX_COMPRESSION):
            raise DivergenceError(
                "The integral diverges, or is too singular for double precision: it is still growing in a region "
                f"that is {np.exp(progress.log_volume):.0e} of the whole. Cut that region out."
            )
        return False

    return stop
