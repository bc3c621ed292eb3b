"""An integral with its error."""

import math
from dataclasses import dataclass

from hepnest.errors import HepnestError

MAX_CALLS = 1e12


@dataclass(frozen=True, repr=False)
class Estimate:
    """`caveat` is empty if every check passed, and otherwise says why to take care."""

    value: float
    error: float
    n_calls: int
    seed: int
    method: str = "importance"
    caveat: str = ""
    symbol: str = "∫"
    unit: str = ""

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{self.symbol} = {with_error(self.value, self.error)} {self.unit}".rstrip()

    def __repr__(self) -> str:
        verdict = f"CAUTION: {self.caveat}" if self.caveat else "checks passed"
        return f"{self} ({verdict}; {self.n_calls:,} calls, seed {self.seed})"


def with_error(value: float, error: float) -> str:
    """Rounded to two digits of the error."""
    if not error > 1e-13 * abs(value):
        return f"{value:.10g} ± {error:.1g}"
    last_digit = math.floor(math.log10(error)) - 1
    power = math.floor(math.log10(max(abs(value), error)))
    if -4 < power < 6:
        return f"{value:.{max(-last_digit, 0)}f} ± {error:.{max(-last_digit, 0)}f}"
    decimals = power - last_digit
    return f"({value / 10.0**power:.{decimals}f} ± {error / 10.0**power:.{decimals}f})e{power}"


def allowed_error(rtol: float, value: float, size: float) -> float:
    """An integral that all but cancels is judged against ∫|f|, or it would never end."""
    return min(rtol, 1e-3) * size if abs(value) < 3e-3 * size else rtol * max(abs(value), 0.03 * size)


def check_reachable(n_calls: float) -> None:
    if n_calls > MAX_CALLS:
        raise HepnestError(
            f"This would take about {n_calls:.0e} calls, and the limit is {MAX_CALLS:.0e}. "
            "Ask for less precision, or a smaller sample."
        )
