"""How strong a signal must be for a hunt to find it."""

import functools
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from hepnest.errors import HepnestError
from hepnest.numerics.arrays import Array
from hepnest.numerics.streams import stream
from hepnest.significance.bumps.statistic import BumpStatistic
from hepnest.significance.job import Job
from hepnest.significance.results import Curve, for_json, log_p_of, significance_of
from hepnest.significance.tail import MOST_SIGMAS

_QUANTILES = 0.1587, 0.5, 0.8413
_N_TOYS, _N_STRENGTHS, _BEYOND = 1000, 13, 1.2


@dataclass(frozen=True, repr=False)
class Injection:
    """`strength` times the signal, or `n_events`, has a median global significance of `sigma`."""

    sigma: float
    strength: float
    n_events: float
    strengths: Array
    significances: Array  # (strengths, 3): the 16%, 50% and 84% quantiles
    seed: int

    def plot(self, output: str | os.PathLike | None = None) -> Any:
        from hepnest.plot.significance import draw_injection, panels
        from hepnest.storage.pictures import picture_writer

        with picture_writer(output) as write:
            figure, (panel,) = panels(1)
            draw_injection(panel, self.strengths, self.significances, self.sigma, repr(self))
            return write(figure)

    def as_dict(self) -> dict[str, Any]:
        return {name: for_json(value) for name, value in vars(self).items()}

    def __repr__(self) -> str:
        return (
            f"A median of {self.sigma:g}σ global takes {self.strength:.3g} × the signal, or {self.n_events:.3g} events"
        )


def inject(statistic: BumpStatistic, signals: list[Array], sigma: float, job: Job) -> Injection:
    """`signals` are each channel's yields by bin. For a deficit, they are taken away."""
    if not 0 < sigma <= MOST_SIGMAS - 4:
        raise HepnestError(f"sigma must lie between 0 and {MOST_SIGMAS - 4:g}, not at {sigma:g}.")
    curve = _curve_to(statistic, sigma, job)
    sigmas_at = functools.partial(_significances, statistic, signals, curve, job.seed)
    reach = _strength_for(sigma, sigmas_at, statistic, signals)
    strengths = np.linspace(0, _BEYOND * reach, _N_STRENGTHS)
    significances = np.array(job.runner.map(sigmas_at, list(strengths), "Injecting"))
    strength = float(np.interp(sigma, np.maximum.accumulate(significances[:, 1]), strengths))
    return Injection(sigma, strength, strength * sum(map(np.sum, signals)), strengths, significances, job.seed)


def _curve_to(statistic: BumpStatistic, sigma: float, job: Job) -> Curve:
    for local in np.arange(sigma + 2, MOST_SIGMAS + 0.1):
        p = statistic.global_p(-float(log_p_of(local)), job)
        if p.curve and p.significance > sigma:
            return p.curve
    raise HepnestError(f"A global {sigma:g}σ would take over {MOST_SIGMAS:g}σ locally.")


def _strength_for(sigma: float, sigmas_at: Any, statistic: BumpStatistic, signals: list[Array]) -> float:
    """Within 5%, by bisection of its logarithm."""
    n_events, n_background = sum(map(np.sum, signals)), sum(c.spectrum.observed.sum() for c in statistic.channels)
    low, high = 0.1 / n_events, (1000 + 2 * n_background) / n_events
    ceiling = high
    while high > 1.05 * low:
        middle = np.sqrt(low * high)
        low, high = (low, middle) if sigmas_at(middle, _N_TOYS // 5)[1] >= sigma else (middle, high)
    if high == ceiling:
        raise HepnestError(
            f"No strength of this signal reaches {sigma:g}σ: the windows miss it, or the fit absorbs it."
        )
    return high


def _significances(
    statistic: BumpStatistic, signals: list[Array], curve: Curve, seed: int, strength: float, n: int = _N_TOYS
) -> Array:
    rng, blocks = stream(seed, "injection"), []
    for channel, signal in zip(statistic.channels, signals, strict=True):
        means = channel.null.means.copy()
        means[: signal.size] = np.maximum(means[: signal.size] + channel.windows.sign * strength * signal.ravel(), 0)
        blocks.append(channel.null.draw_about(np.tile(means, (n, 1)), rng))
    values = np.quantile(statistic(np.hstack(blocks)), _QUANTILES)
    # Beyond the curve, the trials factor is held at its last value.
    log_p = np.interp(values, curve.thresholds, curve.log_p) - np.maximum(values - curve.thresholds[-1], 0)
    return np.maximum(significance_of(log_p), 0)
