"""Intervals and the mode of one column of a weighted sample."""

import numpy as np

from hepnest.errors import HepnestError, finite_number
from hepnest.numerics.arrays import Array
from hepnest.sampling.weighted import effective_size

ONE_SIGMA = 0.682689492137086
Interval = tuple[float, float]

_CELLS = 2000
_PIECE_PRICE = 1.5  # in mass times √n_eff: what noise alone could gain by a further piece


class Marginal:
    def __init__(self, values: Array, weights: Array) -> None:
        known = np.isfinite(values) & (weights > 0)
        if not known.any():
            raise HepnestError("This column is undefined throughout the posterior.")
        self._n_eff = effective_size(weights[known])
        self._values, places = np.unique(values[known], return_inverse=True)
        self._masses = np.bincount(places, weights[known]) / weights[known].sum()
        self.is_discrete = len(self._values) < known.sum() / 10

    def central(self, level: float) -> Interval:
        low, high = self.quantiles(np.array([1 - checked_level(level), 1 + level]) / 2).tolist()
        return low, high

    def smallest(self, level: float) -> list[Interval]:
        if self.is_discrete:
            order = np.argsort(-self._masses, kind="stable")
            n = np.searchsorted(np.cumsum(self._masses[order]), checked_level(level) - 1e-12) + 1
            pieces = _runs(np.isin(np.arange(len(order)), order[:n]))
            return [(float(self._values[a]), float(self._values[b - 1])) for a, b in pieces]
        tail = np.geomspace((1 - checked_level(level)) / 200, 0.02, _CELLS // 10)
        shares = np.unique(np.concatenate([[0], tail, np.linspace(0.0205, 0.9795, _CELLS), 1 - tail, [1]]))
        edges, price = self.quantiles(shares), min(_PIECE_PRICE * np.sqrt((1 - level) / self._n_eff), level / 4)
        pieces = _shortest_cells(np.diff(edges) + 1e-300, np.diff(shares), level, price)
        return [(float(edges[a]), float(edges[b])) for a, b in pieces]

    def mode(self) -> float:
        """The top of a cubic through the log density, in the densest piece of the smallest 60% region."""
        if self.is_discrete:
            return float(self._values[self._masses.argmax()])
        counts, edges = max(
            (np.histogram(self._values, 16, piece, weights=self._masses) for piece in self.smallest(0.6)),
            key=lambda found: found[0].sum() / np.ptp(found[1]),
        )
        cubic = np.polynomial.Polynomial.fit(
            edges[1:] / 2 + edges[:-1] / 2, np.log(counts + 1e-300), 3, w=np.sqrt(counts)
        )
        places = np.linspace(edges[0], edges[-1], 500)
        return float(places[cubic(places).argmax()])

    def quantiles(self, shares: Array) -> Array:
        below = np.cumsum(self._masses)
        if self.is_discrete:
            return self._values.take(np.searchsorted(below, shares), mode="clip")
        return np.interp(shares, below - self._masses / 2, self._values)


def checked_level(level: float) -> float:
    if not 0 < finite_number("level", level) < 1:
        raise HepnestError(f"level is a probability between 0 and 1, such as 0.95, not {level:g}.")
    return level


def _runs(chosen: Array) -> list[list[int]]:
    return np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2).tolist()


def _shortest_cells(lengths: Array, masses: Array, level: float, price: float) -> list[list[int]]:
    """Runs of cells that hold the level in the least length, where each run must pay a price in mass."""

    def denser_than(log_density: float) -> Array:
        return _best_cells(masses - np.exp(log_density) * lengths, price)

    low, high = (
        np.log((1 - level) / lengths.sum()) - 10,
        min(np.log(masses / lengths).max(), 600 - np.log(lengths.sum())),
    )
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if masses @ denser_than(middle) >= level else (low, middle)
    pieces, excess = _runs(denser_than(low)), masses @ denser_than(low) - level
    while True:  # a flat density is taken all at once, and has to be trimmed
        ends = [(piece, end, piece[end] - end) for piece in pieces for end in (0, 1) if piece[1] - piece[0] > 1]
        piece, end, cell = max(ends, key=lambda at: lengths[at[2]] / masses[at[2]], default=([], 0, 0))
        if not ends or excess < masses[cell] / 2:
            return pieces
        piece[end], excess = piece[end] + 1 - 2 * end, excess - masses[cell]


def _best_cells(gains: Array, price: float) -> Array:
    """The cells whose gains, less a price for each run of them, have the largest sum."""
    leads, lead = [], -price  # of being in a run over not being in one
    for gain in gains.tolist():
        lead = min(max(lead, -price), 0.0) + gain
        leads.append(lead)
    chosen, is_in = np.empty(len(gains), bool), False
    for k in reversed(range(len(gains))):
        chosen[k] = is_in = leads[k] > (-price if is_in else 0.0)
    return chosen
