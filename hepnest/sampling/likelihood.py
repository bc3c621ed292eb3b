"""A user's log-likelihood and its gradient, as checked functions of batches in the unit cube."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np
from numba.extending import is_jitted

from hepnest.errors import HepnestError, positive_number
from hepnest.numerics.arrays import Array, Floats1, floats
from hepnest.numerics.jit import kernel
from hepnest.numerics.runner import Runner
from hepnest.sampling.priors import Prior
from hepnest.sampling.user_functions import Batched, batched

VETO = -1e30
_COST_WORTH_THREADS = 1e-4
_COST_IN_PYTHON = 1e-4  # if none is declared; wasting calls on a slow function is the worse mistake
_COST_PER_DIMENSION = 1e-8  # likewise, of a vectorised or compiled function

# The prior and the batch in hand, for a marginal likelihood to check, however deep in a user's function it is called.
asking: ContextVar[tuple[Prior, Array] | None] = ContextVar("asking", default=None)


class Likelihood:
    """`cost` is the seconds that a call is declared or assumed to take. It is never timed."""

    def __init__(
        self,
        function: Callable[[Array], Any],
        prior: Prior,
        vectorized: bool,
        cost: float | None,
        runner: Runner,
        gradient: Callable[[Array], Any] | None = None,
    ) -> None:
        self.prior, self.n_calls = prior, 0
        self._function = batched(function, vectorized, "The log-likelihood")
        self._gradient = None if gradient is None else batched(gradient, vectorized, "The gradient")
        assumed = _COST_PER_DIMENSION * prior.n_dim if vectorized or is_jitted(function) else _COST_IN_PYTHON
        self.cost = assumed if cost is None else positive_number("cost", cost)
        self._is_worth_threads = cost is not None and cost >= _COST_WORTH_THREADS
        self.share_among(runner)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_shared": {}}

    def share_among(self, runner: Runner) -> None:
        self._runner = runner
        self._shared: dict[Batched, Batched] = {}
        if runner.workers or runner.keeps_results or (self._is_worth_threads and runner.threads > 1):
            functions = [self._log_l, self._slopes] if self.has_gradient else [self._log_l]
            self._shared = {function: runner.shipped(function) for function in functions}

    @property
    def has_gradient(self) -> bool:
        return self._gradient is not None

    def __call__(self, cube: Array) -> Array:
        return self._counted(self._log_l, cube) if len(cube) else np.empty(0)

    def gradient(self, cube: Array) -> Array:
        """With respect to the cube, by differences of the prior's transform."""
        points, slopes = self.prior.transform(cube), self._counted(self._slopes, cube)
        steps = 1e-6 * np.minimum(cube, 1 - cube) + 1e-14
        steps *= np.where(cube < 0.5, 1, -1)
        with np.errstate(all="ignore"):
            if self.prior.product:
                return slopes * (self.prior.transform(cube + steps) - points) / steps
            moved = (self.prior.transform(cube + steps * axis) for axis in np.eye(self.prior.n_dim))
            return np.stack([np.sum(slopes * (there - points), axis=1) for there in moved], axis=1) / steps

    def _counted(self, function: Batched, cube: Array) -> Array:
        self.n_calls += len(cube)
        return self._runner.by_rows(self._shared[function], cube) if self._shared else function(cube)

    def _log_l(self, cube: Array) -> Array:
        return log_likelihoods(self._function, self.prior, cube)

    def _slopes(self, cube: Array) -> Array:
        assert self._gradient is not None
        points = self.prior.transform(cube)
        slopes = self._gradient(points)
        if slopes.shape != points.shape:
            raise HepnestError(f"The gradient must have the points' shape, {points.shape}, not {slopes.shape}.")
        return slopes


def log_likelihoods(function: Batched, prior: Prior, cube: Array) -> Array:
    points = prior.transform(cube)
    with asking.set((prior, points)):
        log_l = function(points)
    if log_l.shape != (len(cube),):
        if log_l.shape != (len(cube), 1):
            raise HepnestError(
                f"The log-likelihood must give one number a point, but {len(cube)} gave the shape {log_l.shape}."
            )
        log_l = log_l[:, 0]
    checked = np.empty(len(cube))
    if (row := _veto_or_fault(floats(log_l), checked)) >= 0:
        raise HepnestError(
            f"The log-likelihood is {log_l[row]} at {points[row].tolist()}. Return -inf to veto a point."
        )
    return checked


@kernel
def _veto_or_fault(log_l: Floats1, checked: Floats1) -> int:
    """Copies, with −inf for vetoes. Returns the first row that is NaN or +inf, or else −1."""
    for row in range(len(log_l)):
        if not log_l[row] < np.inf:
            return row
        checked[row] = log_l[row] if log_l[row] > VETO else -np.inf
    return -1
