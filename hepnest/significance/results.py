"""A p-value, and the tail that it was read from."""

import math
import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.inputs import numbers
from hepnest.sampling.estimate import with_error


class Curve(NamedTuple):
    """ln P(statistic ≥ threshold), at rising thresholds. Its errors are also the relative errors of p."""

    thresholds: Array
    log_p: Array
    errors: Array


@dataclass(frozen=True, repr=False, kw_only=True)
class PValue:
    """`caveat` is empty if every check passed. If `is_bound`, the true p is smaller than this one."""

    log_value: float
    log_error: float = 0.0
    n_calls: int = 0
    seed: int | None = None
    method: str = "exact"
    observed: float | None = None
    is_bound: bool = False
    caveat: str = ""
    curve: Curve | None = field(default=None, compare=False)

    @classmethod
    def exact(cls, log_p: float, method: str = "exact") -> PValue:
        """From a formula, and so with no error of sampling."""
        return PValue(log_value=min(float(log_p), 0.0), method=method)

    @property
    def value(self) -> float:
        return math.exp(self.log_value)

    @property
    def error(self) -> float:
        return self.value * self.log_error

    @property
    def significance(self) -> float:
        """One-sided, in standard deviations."""
        return float(significance_of(self.log_value))

    @property
    def significance_error(self) -> float:
        if not self.log_error:
            return 0.0
        return float(significance_of(self.log_value - self.log_error) - self.significance)

    def survival(self, threshold: ArrayLike) -> Any:
        """P(statistic ≥ threshold), for any threshold up to the observed value."""
        (thresholds, log_p, _), asked = self._curve(), numbers("threshold", threshold)
        if np.any(asked > thresholds[-1]):
            raise HepnestError(f"This run reached a statistic of {thresholds[-1]:.6g}, and no further.")
        return np.exp(np.interp(asked, thresholds, log_p, left=0.0))

    def plot(self, output: str | os.PathLike | None = None) -> Any:
        """The statistic's tail."""
        from hepnest.plot.significance import draw_tail, panels
        from hepnest.storage.pictures import picture_writer

        with picture_writer(output) as write:
            figure, (panel,) = panels(1)
            draw_tail(panel, self._curve(), self.observed, "Statistic", str(self))
            return write(figure)

    def as_dict(self) -> dict[str, Any]:
        names = ("value", "error", "log_value", "log_error", "significance", "n_calls", "seed", "method")
        return {name: for_json(getattr(self, name)) for name in (*names, "is_bound", "caveat")}

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{self._brief()} [CAUTION: {self.caveat}]" if self.caveat else self._brief()

    def __repr__(self) -> str:
        if not self.n_calls:
            return f"{self} [{self.method}]"
        verdict = f"CAUTION: {self.caveat}" if self.caveat else "checks passed"
        return f"{self._brief()} [{verdict}; {self.method}, {self.n_calls:,} calls, seed {self.seed}]"

    def _brief(self) -> str:
        less, more = ("< ", "over ") if self.is_bound else ("= ", "")
        sigma = f" ({more}{self.significance:.2f}σ)" if self.value < 0.5 else ""
        return f"p {less}{self._digits()}{sigma}"

    def _digits(self) -> str:
        has_error = self.log_error and not self.is_bound
        if self.log_value > -690:
            return with_error(self.value, self.error) if has_error else f"{self.value:.{2 if self.is_bound else 3}g}"
        power, rest = divmod(self.log_value / math.log(10), 1)
        digits = f"({with_error(10**rest, 10**rest * self.log_error)})" if has_error else f"{10**rest:.3g}"
        return f"{digits}e{power:.0f}"

    def _curve(self) -> Curve:
        if self.curve is None:
            raise HepnestError(f"This p-value is {self.method}: no distribution was sampled for it.")
        return self.curve


def for_json(value: Any) -> Any:
    """Lists for arrays, and None for infinity."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        return [for_json(each) for each in value]
    return None if value in (np.inf, -np.inf) else value


def significance_of(log_p: ArrayLike) -> Any:
    from scipy.special import ndtri_exp

    return 0.0 - ndtri_exp(log_p)


def log_p_of(significance: ArrayLike) -> Any:
    from scipy.special import log_ndtr

    return log_ndtr(np.negative(significance))
