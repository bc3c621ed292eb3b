"""What a run has found, as plain data. This is what is saved and merged."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hepnest.numerics.arrays import Array
from hepnest.sampling.record import Record
from hepnest.sampling.weighted import Weighted, audited_error, normalised

MOST_DRAWS_KEPT = 60_000
_DISAGREEMENT = 4.0  # standard deviations


@dataclass(frozen=True)
class Sharpened:
    """The evidence from independent draws, and a bounded share of those draws."""

    log_z: float
    noise: float
    missed: float  # the posterior mass that no draw came near, by the dead points
    draws: Weighted

    @classmethod
    def combined(cls, parts: Sequence[Sharpened]) -> Sharpened:
        """If the parts disagree, some missed a region, and their spread counts as missed."""
        shares = normalised(-2 * np.log([part.error for part in parts]))[0]
        log_z = float(shares @ [part.log_z for part in parts])
        noise = math.hypot(*(share * part.noise for share, part in zip(shares, parts, strict=True)))
        gaps = [abs(part.log_z - log_z) for part in parts if disagree(part.estimate, (log_z, noise))]
        missed = max([float(shares @ [part.missed for part in parts]), *gaps])
        draws = Weighted.pooled([part.draws for part in parts], shares.tolist()).thinned(2 * MOST_DRAWS_KEPT)
        return cls(log_z, noise, missed, draws)

    def reweighted(self, log_ratio: Callable[[Array], Array]) -> Sharpened:
        weights, log_gain = normalised(np.log(self.draws.weights + 1e-300) + log_ratio(self.draws.states))
        noise = math.hypot(self.noise, np.linalg.norm(weights - self.draws.weights))
        return Sharpened(self.log_z + log_gain, noise, self.missed, replace(self.draws, weights=weights))

    @property
    def is_whole(self) -> bool:
        return self.missed <= self.noise

    @property
    def error(self) -> float:
        return audited_error(self.noise, self.missed)

    @property
    def estimate(self) -> tuple[float, float]:
        return self.log_z, self.error


@dataclass(frozen=True)
class Discoveries:
    record: Record
    summits: Weighted  # that climbs reached
    sharpened: Sharpened | None = None

    def restated(self, states_of: Callable[[Array], Array]) -> Discoveries:
        """With other columns for each point."""
        assert self.record.states is not None
        sharpened = self.sharpened
        if sharpened:
            sharpened = replace(sharpened, draws=replace(sharpened.draws, states=states_of(sharpened.draws.states)))
        record = replace(self.record, states=states_of(self.record.states))
        return Discoveries(record, replace(self.summits, states=states_of(self.summits.states)), sharpened)


@dataclass(frozen=True)
class Space:
    """A state is a point of the cube, then the named columns, then the log of the prior's density."""

    n_dim: int
    names: tuple[str, ...]
    periodic: tuple[int, ...]
    supports: Array | None  # (parameters, 2), if the prior's density is known

    def cube(self, states: Array) -> Array:
        return np.ascontiguousarray(states[:, : self.n_dim])

    def columns(self, states: Array) -> Array:
        return states[:, self.n_dim : -1]


@dataclass(frozen=True)
class Findings:
    space: Space
    found: Discoveries
    fingerprint: Array
    sources: tuple[str, ...]  # the seed of each job that contributed, and its place among them
    n_calls: int

    @property
    def origin(self) -> str:
        """The sampler that an imported run came from, which stands in its source. Empty for a run of ours."""
        place = self.sources[0].split("/")[1]
        return "" if place.isdigit() else place

    @property
    def has_true_cube(self) -> bool:
        """Whether the prior is flat in the states' cube. Some samplers write only the parameters."""
        return not self.sources[0].endswith("/no cube")


def disagree(first: tuple[float, float], second: tuple[float, float]) -> bool:
    return abs(first[0] - second[0]) > _DISAGREEMENT * math.hypot(first[1], second[1]) + 1e-9
