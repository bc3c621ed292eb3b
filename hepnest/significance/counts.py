"""The null of binned experiments: independent Poisson counts, and then unit-normal auxiliary measurements."""

from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array


@dataclass(frozen=True)
class Counts:
    means: Array
    n_counts: int

    @property
    def n_dim(self) -> int:
        return len(self.means)

    @property
    def is_count(self) -> Array:
        return np.arange(self.n_dim) < self.n_counts

    @property
    def variances(self) -> Array:
        return np.where(self.is_count, self.means, 1.0)

    def draw(self, n: int, rng: np.random.Generator) -> Array:
        return self.draw_about(np.broadcast_to(self.means, (n, self.n_dim)), rng)

    def draw_about(self, means: Array, rng: np.random.Generator) -> Array:
        """One pseudo-experiment for each row of other means."""
        counts, others = np.hsplit(means, [self.n_counts])
        return np.hstack([rng.poisson(counts), rng.normal(others)])

    def log_weights(self, states: Array) -> Array:
        return np.zeros(len(states))

    def stepped(self, states: Array, strengths: Array, rng: np.random.Generator) -> Array:
        """Each event is kept with some probability, and new ones make up for the loss."""
        kept, k = np.sqrt(1 - strengths**2), self.n_counts
        counts = rng.binomial(states[:, :k].astype(np.int64), kept[:, :k])
        counts += rng.poisson((1 - kept[:, :k]) * self.means[:k])
        others = rng.normal(self.means[k:] + kept[:, k:] * (states[:, k:] - self.means[k:]), strengths[:, k:])
        return np.hstack([counts, others])

    def chi2(self, states: Array) -> Array:
        return (states - self.means) ** 2 @ (1 / (self.variances + 0.1))

    def check_resolved(self, states: Array) -> None:
        """Counts are exact however far out they lie."""
