"""The move that a user names or brings, made aware of periodic parameters and of the effort asked for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hepnest.errors import HepnestError, suggestion
from hepnest.numerics.arrays import Array
from hepnest.sampling.chart import is_inside, seams, turn
from hepnest.sampling.likelihood import Likelihood
from hepnest.sampling.moves.automatic import Automatic
from hepnest.sampling.moves.bounds import Ellipsoids, LearnedBounds
from hepnest.sampling.moves.hamiltonian import ReflectiveSlices
from hepnest.sampling.moves.mixing_slices import CALLS_PER_STEP, MixingSlices
from hepnest.sampling.moves.region import RegionMove
from hepnest.sampling.moves.shape import Tuning
from hepnest.sampling.moves.walk import RandomWalk
from hepnest.sampling.nested import Move, Points
from hepnest.sampling.user_functions import Batched

MOVES = ("auto", "slice", "walk", "ellipsoids", "learned", "hamiltonian")
MoveChoice = str | Callable[[Batched], Move]


def check_choice(choice: MoveChoice, has_gradient: bool) -> None:
    if not callable(choice) and choice not in MOVES:
        raise HepnestError(f"Unknown move {choice!r}. {suggestion(str(choice), MOVES)}")
    if choice == "hamiltonian" and not has_gradient:
        raise HepnestError("The move 'hamiltonian' needs gradient=, the gradient of the log-likelihood.")


@dataclass(frozen=True)
class ChosenMove:
    """Makes the move `effort` times over, in a cube whose periodic axes are cut open where the points are not."""

    choice: MoveChoice
    likelihood: Likelihood
    n_steps: int | None
    tuning: Tuning
    effort: int = 1

    def __call__(
        self, starts: Points, thresholds: Array, pool: Array, origins: Array, rng: np.random.Generator
    ) -> tuple[Points, int]:
        cuts, calls_before = seams(pool, self.likelihood.prior.periodic), self.likelihood.n_calls
        move = self._built(_turned(self.likelihood, cuts), _turned(self.likelihood.gradient, cuts))
        states, log_l = turn(starts.states, -cuts), starts.log_l
        for _ in range(self.effort):
            (states, log_l), _ = move(Points(states, log_l), thresholds, turn(pool, -cuts), origins, rng)
        if callable(self.choice) and not _is_allowed(states, log_l, starts, thresholds):
            raise HepnestError("A move must return one point for each start, inside the cube and above its threshold.")
        return Points(turn(states, cuts), log_l), self.likelihood.n_calls - calls_before

    def _built(self, log_likelihood: Batched, gradient: Batched) -> Move:
        if callable(self.choice):
            return self.choice(log_likelihood)
        slices = MixingSlices(log_likelihood, self.tuning, self.n_steps)
        n_steps = slices.steps(self.likelihood.prior.n_dim)
        flights = ReflectiveSlices(log_likelihood, gradient, self.tuning) if self.likelihood.has_gradient else None
        moves: dict[str, Move] = {
            "auto": Automatic(slices, self.likelihood.cost, flights),
            "slice": slices,
            "walk": RandomWalk(log_likelihood, self.tuning, self.n_steps),
            "ellipsoids": RegionMove(log_likelihood, Ellipsoids, n_steps, CALLS_PER_STEP * n_steps),
            "learned": RegionMove(log_likelihood, LearnedBounds, n_steps, CALLS_PER_STEP * n_steps),
            "hamiltonian": ReflectiveSlices(log_likelihood, gradient, self.tuning, self.n_steps),
        }
        return moves[self.choice]


def _turned(function: Batched, cuts: Array) -> Batched:
    return (lambda cube: function(turn(cube, cuts))) if cuts.any() else function


def _is_allowed(states: Array, log_l: Array, starts: Points, thresholds: Array) -> bool:
    is_complete = np.shape(states) == starts.states.shape and np.shape(log_l) == thresholds.shape
    return bool(is_complete and is_inside(states).all() and np.all(log_l > thresholds))
