"""The statistic of one or more channels, and its tail."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.significance.bumps.channel import Channel
from hepnest.significance.counts import Counts
from hepnest.significance.job import Job
from hepnest.significance.results import PValue, log_p_of, significance_of
from hepnest.significance.tail import MOST_SIGMAS, tail_probability
from hepnest.significance.tilts import Tilts

_DEEPEST = 5000.0  # −ln of a local 100σ, beyond which the rungs of a tilt lie too far apart


@dataclass(frozen=True)
class SideBySide[Part: (Counts, Tilts)]:
    """The distributions of independent channels, as one."""

    parts: tuple[Part, ...]

    @property
    def n_dim(self) -> int:
        return sum(part.n_dim for part in self.parts)

    def split(self, states: Array) -> list[Array]:
        return np.hsplit(states, list(itertools.accumulate(part.n_dim for part in self.parts[:-1])))

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        return np.hstack([part.draw(n, rng) for part in self.parts])

    def log_weights(self, states: Array) -> Array:
        blocks = zip(self.parts, self.split(states), strict=True)
        return np.sum([part.log_weights(block) for part, block in blocks], axis=0)


class JointNull(SideBySide[Counts]):
    def stepped(self, states: Array, strengths: Array, rng: np.random.Generator) -> Array:
        blocks = zip(self.parts, self.split(states), self.split(strengths), strict=True)
        return np.hstack([part.stepped(block, strength, rng) for part, block, strength in blocks])

    def chi2(self, states: Array) -> Array:
        return np.sum([part.chi2(block) for part, block in zip(self.parts, self.split(states), strict=True)], axis=0)

    def check_resolved(self, states: Array) -> None:
        """Counts are exact however far out they lie."""


@dataclass(frozen=True)
class BumpStatistic:
    """The sum of each channel's −ln(local p), or 0 if their windows have no mass in common."""

    channels: tuple[Channel, ...]

    @property
    def null(self) -> JointNull:
        return JointNull(tuple(channel.null for channel in self.channels))

    @property
    def data(self) -> Array:
        return np.hstack([channel.data for channel in self.channels])

    def __call__(self, states: Array) -> Array:
        found = [channel.scan(block) for channel, block in zip(self.channels, self.null.split(states), strict=True)]
        if len(found) == 1:
            return found[0].surprises
        limits = np.array([masses_of(c, each.windows) for c, each in zip(self.channels, found, strict=True)])
        overlap = np.all(limits[..., 0].max(axis=0) < limits[..., 1].min(axis=0), axis=1)
        return overlap * np.sum([each.surprises for each in found], axis=0)

    def local_p(self, value: float) -> PValue:
        """Fisher's combination, since a product of p-values is not one."""
        powers = [k * math.log(value) - math.lgamma(k + 1) for k in range(1, len(self.channels))] if value else []
        return PValue.exact(np.logaddexp.reduce([0.0, *powers]) - value, "local")

    def global_p(self, value: float, job: Job) -> PValue:
        first, is_alone = self.channels[0], len(self.channels) == 1
        is_plain = is_alone and first.is_fixed  # then each way into the tail is near a tilt, and no audit is needed
        if is_plain and value > _DEEPEST:
            log_bound = math.log(first.windows.n_windows) - value
            return PValue(log_value=log_bound, method="the local p times the windows", observed=value, is_bound=True)
        level = value if is_plain else min(value, -float(log_p_of(MOST_SIGMAS)))
        sigmas = max(float(significance_of(-level)), 1.0)

        def propose() -> SideBySide[Tilts]:
            return SideBySide(tuple(channel.tilts(sigmas, len(self.channels)) for channel in self.channels))

        return replace(tail_probability(self, self.null, level, job, propose, not is_plain), is_bound=level < value)


def masses_of(channel: Channel, windows: Array) -> Array:
    """(n, 2 axes, first and end) as (n, the spectrum's axes, low and high). Without edges, they stay bins."""
    edges, windows = channel.spectrum.edges, windows[:, -channel.spectrum.observed.ndim :]
    if edges is None:
        return windows
    axes = edges if isinstance(edges, tuple) else (edges,)
    return np.stack([axis[windows[:, k]] for k, axis in enumerate(axes)], axis=1)
