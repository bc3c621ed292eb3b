"""Running sums of weights."""

from dataclasses import dataclass

import numpy as np

from hepnest.numerics.arrays import Array


@dataclass(frozen=True)
class Moments:
    n: int = 0
    mean: float = 0.0
    scatter: float = 0.0  # the sum of squared deviations
    total_size: float = 0.0
    largest: float = 0.0

    @classmethod
    def of(cls, weights: Array, n: int = 0) -> Moments:
        """Of n draws, if those that had no weight are left out."""
        n, sizes = n or len(weights), np.abs(weights)
        mean = float(weights.sum()) / n
        scatter = float(np.sum((weights - mean) ** 2)) + (n - len(weights)) * mean * mean
        return cls(n, mean, scatter, float(sizes.sum()), sizes.max(initial=0.0))

    def __add__(self, other: Moments) -> Moments:
        n, gap = self.n + other.n, other.mean - self.mean
        share = other.n / max(n, 1)
        scatter = self.scatter + other.scatter + gap**2 * self.n * share
        largest = max(self.largest, other.largest)
        return Moments(n, self.mean + gap * share, scatter, self.total_size + other.total_size, largest)

    @property
    def mean_size(self) -> float:
        return self.total_size / max(self.n, 1)

    @property
    def deviation(self) -> float:
        return (self.scatter / self.n) ** 0.5

    @property
    def relative_variance(self) -> float:
        return (self.deviation / self.mean) ** 2

    @property
    def n_eff(self) -> float:
        return self.n / (1 + self.relative_variance)

    @property
    def error(self) -> float:
        """Of the mean."""
        return float(np.sqrt(self.scatter / (self.n * (self.n - 1.0)))) if self.n > 1 else self.largest
