"""Fitting a proposal: first to the dead points, then in rounds of fresh draws.

Rounds have fixed random streams and are kept, so a job's result never depends on the jobs before it.
"""

from dataclasses import dataclass, replace

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import stream
from hepnest.sampling.exploration import DeadPoints, Exploration
from hepnest.sampling.moments import Moments
from hepnest.sampling.proposal import Proposal
from hepnest.sampling.unweighting import choose_ceiling
from hepnest.sampling.weighted import mass_beyond, thinning
from hepnest.storage.archive import Tree

MAX_ROUNDS = 20
_FIRST_ROUND, _GROWTH, _LARGEST_ROUND = 3000, 1.4, 120_000
_BLOCK, _NEVER_THINNED = 4096, 20_000  # points
_STALLED_ROUNDS, _STALLED_RATIO = 3, 1.25
_POOR_SPREAD, _LITTLE_MISSED = 1.5, 0.005  # while much is missed, a spread means little
_TAIL_POWERS = (3.0, 2.5, 2.0, 1.5, 1.25)
_ENOUGH_POINTS = 2000  # effective ones, for a fit to a power of the weights


@dataclass(frozen=True)
class Stage:
    """A frozen proposal, and what one round of draws says of it."""

    proposal: Proposal
    mean: float
    mean_size: float  # of |w|
    deviation: float
    ceiling: float
    occupancy: float  # the share of draws with any weight
    audit_weights: Array
    audit_masses: Array
    missed: float
    n_calls: int  # so far, exploration included

    @property
    def spread(self) -> float:
        return self.deviation / self.mean_size

    @property
    def merit(self) -> float:
        """Events per draw, marked down heavily for anything missed."""
        return self.mean_size / self.ceiling / (1 + 1e3 * self.missed)

    def missed_above(self, largest_weight: float) -> float:
        """The share of the integral, by the dead points, that lies where no draw has been."""
        return mass_beyond(self.audit_weights, self.audit_masses, largest_weight)


class Training:
    def __init__(self, proposal: Proposal, exploration: Exploration, key: tuple[int, ...]) -> None:
        self._next, self._exploration, self._key = proposal, exploration, key
        self._stages: list[Stage] = []
        self._is_exact = exploration.information < 1e-12  # weights are constant, and a fit could only add noise

    @classmethod
    def restored(cls, proposal: Proposal, state: Tree) -> Training | None:
        """None if the integrand is not the one that was trained on."""
        guide, audit = (DeadPoints(**state[name]) for name in ("guide", "audit"))
        if guide.points.shape[1:] != proposal.density.draw(np.full((1, proposal.density.n_dim), 0.5)).shape[1:]:
            return None
        if not np.allclose(proposal.integrand(guide.points), guide.values, rtol=1e-2, atol=0):
            return None

        def with_density(saved: Tree) -> Proposal:
            return replace(proposal, density=proposal.density.restored(saved))

        exploration = Exploration(guide, audit, state["information"], state["allowed_share"], state["n_calls"])
        training = cls(with_density(state["next"]), exploration, tuple(state["key"].tolist()))
        for k in range(len(state["stages"])):
            saved = state["stages"][str(k)]
            training._stages.append(Stage(**saved | {"proposal": with_density(saved["proposal"])}))
        return training

    def state(self) -> Tree:
        stages = {str(k): vars(s) | {"proposal": s.proposal.density.state()} for k, s in enumerate(self._stages)}
        dead = {name: getattr(self._exploration, name)._asdict() for name in ("guide", "audit")}
        return (
            vars(self._exploration)
            | dead
            | {"key": np.array(self._key), "stages": stages, "next": self._next.density.state()}
        )

    @property
    def latest(self) -> Stage:
        return self._stages[-1]

    @property
    def n_stages(self) -> int:
        return len(self._stages)

    @property
    def allowed_share(self) -> float:
        return self._exploration.allowed_share

    def fit_dead_points(self, nats_per_fit: float) -> None:
        guide, density = self._exploration.guide, self._next.density
        # An even share for every dead point covers the slopes that lead up to a peak.
        weights = guide.masses + 0.1 / len(guide.masses)
        for _ in range(0 if self._is_exact else 1 + int(self._exploration.information / nats_per_fit)):
            density = density.fit(guide.points, weights)
        self._next = replace(self._next, density=density)

    def stage(self, index: int, threads: int = 1) -> Stage:
        while len(self._stages) <= index:
            self._round(len(self._stages), Runner(threads, progress=False))
        return self._stages[index]

    def last_trial_round(self, n_rounds: int, good_merit: float) -> int:
        """A trial of the density ends early once its fits have stalled. A spread that leaps has just met a peak."""
        for index in range(_STALLED_ROUNDS - 1, n_rounds):
            recent = [self.stage(index - k) for k in range(_STALLED_ROUNDS)]
            spreads = [stage.spread for stage in recent]
            has_stalled = (
                max(spreads) <= _STALLED_RATIO * min(spreads) and max(s.missed for s in recent) < _LITTLE_MISSED
            )
            if has_stalled and (recent[0].merit > good_merit or min(spreads) > _POOR_SPREAD):
                return index
        return n_rounds - 1

    def cost_of(self, index: int) -> float:
        """Rough seconds for that round."""
        return _round_size(index) * self._next.cost

    def _draws(self, index: int, n: int, runner: Runner) -> tuple[Array, Array]:
        """The points of a round that have any weight, and their weights."""

        def block(start: int) -> tuple[Array, Array]:
            rng = stream(self._key[0], "training", *self._key[1:], index, start)
            points, weights = self._next.weigh(rng.random((min(_BLOCK, n - start), self._next.density.n_dim)))
            return points.compress(weights != 0, axis=0), weights[weights != 0]

        points, weights = zip(*runner.map(block, list(range(0, n, _BLOCK)), "Training"), strict=True)
        return np.concatenate(points), np.concatenate(weights)

    def _round(self, index: int, runner: Runner) -> None:
        proposal, n = self._next, _round_size(index)
        points, weights = self._draws(index, n, runner)
        sizes, audit = np.abs(weights), self._exploration.audit
        audit_weights = np.abs(proposal.weights(audit.points, audit.values))
        largest = sizes.max(initial=0.0)
        unseen = self._unseen(proposal, largest)
        scale = largest or unseen.values.mean()  # against underflow of squares
        moments = Moments.of(weights / scale, n)
        stage = Stage(
            proposal,
            mean=scale * moments.mean,
            mean_size=scale * moments.mean_size or scale / n,
            deviation=scale * moments.deviation or scale / n,
            ceiling=choose_ceiling(sizes) if len(sizes) else scale,
            occupancy=len(sizes) / n,
            audit_weights=audit_weights,
            audit_masses=audit.masses,
            missed=mass_beyond(audit_weights, audit.masses, largest),
            n_calls=n + (self._stages[-1] if self._stages else self._exploration).n_calls,
        )
        self._stages.append(stage)
        if not self._is_exact:
            # Light points add little to a fit, and cost as much as others.
            rows, emphasis = thinning(_emphasis(sizes / scale), max(len(sizes) / 3, _NEVER_THINNED))
            points = np.concatenate([points.take(rows, axis=0), unseen.points])
            density = proposal.density.fit(points, np.concatenate([emphasis, unseen.masses]))
            self._next = replace(proposal, density=density)

    def _unseen(self, proposal: Proposal, largest_weight: float) -> DeadPoints:
        """The guiding dead points that outweigh every draw, with their weights as values."""
        guide = self._exploration.guide
        weights = np.abs(proposal.weights(guide.points, guide.values))
        rows = weights > largest_weight
        return DeadPoints(guide.points[rows], weights[rows], guide.masses[rows])


def _round_size(index: int) -> int:
    return min(int(_FIRST_ROUND * _GROWTH**index), _LARGEST_ROUND)


def _emphasis(sizes: Array) -> Array:
    """Fitting to w itself leaves the tails of w too heavy, so take the highest power that there are points for."""
    if not len(sizes):
        return sizes
    for power in _TAIL_POWERS:
        shares = sizes**power
        shares /= shares.sum()
        if np.sum(shares**2) < 1 / _ENOUGH_POINTS:
            break
    damping = max(power - 1.5, 0.0)  # an even share, without which each fit would overshoot further than the last
    return (shares + damping / len(sizes)) / (1 + damping)
