"""A list of values, and the integer arrays that make the kernel compute some of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hepnest.amplitudes.kernel import ROWS_AT_ONCE, ZERO_SLOT
from hepnest.amplitudes.nodes import REAL
from hepnest.numerics.arrays import Array, Ints1, Ints2
from hepnest.numerics.jit import kernel

ABSENT = -1  # an amplitude
_WIDEST, _UNUSED = 8, -1


class Tape(NamedTuple):
    """See `run_tape` for the columns."""

    nodes: Array
    terms: Array
    coefficients: Array
    parts: Array
    helicities: Array  # of each row of `parts`. Rows of zeros fill it up, and repeat the last
    n_slots: int


@dataclass(frozen=True)
class Values:
    """Each is made before it is used. Terms and amplitudes refer to values by their position."""

    sizes: Array
    is_real: Array
    input_slots: Array  # 0 for a computed value
    n_terms: Array
    terms: Array
    coefficients: Array
    amplitudes: Array  # by helicity and flow
    first_free_slot: int

    def tape(self, helicities: Array) -> Tape:
        """For some rows of `amplitudes`, with only the values that they need."""
        amplitudes = self.amplitudes[helicities]
        has_real_part = amplitudes != ABSENT
        slots, n_slots = self._slots(amplitudes[has_real_part])
        live = slots >= self.first_free_slot
        live_terms = np.repeat(live, self.n_terms)
        products, a, b = self.terms.compress(live_terms, axis=0).T
        has_part = np.stack([has_real_part, has_real_part & ~self.is_real[amplitudes]], axis=1)
        parts = np.where(has_part, slots[amplitudes][:, None] + [[0], [1]], ZERO_SLOT)
        rows, sides = np.nonzero(np.logical_or(has_part.any(axis=2), [True, False]))  # each helicity has a row
        padding = np.full((-len(rows) % ROWS_AT_ONCE, parts.shape[2]), ZERO_SLOT)
        return Tape(
            _codes((self.sizes + REAL * self.is_real)[live], slots[live], np.cumsum(self.n_terms[live])),
            _codes(products, slots[a], slots[b]),
            self.coefficients[live_terms],
            np.concatenate([parts[rows, sides], padding]).astype(np.uint32),
            np.append(rows, rows[-1:].repeat(len(padding))),
            n_slots,
        )

    def _slots(self, outputs: Array) -> tuple[Array, int]:
        last_use, slots, ends = np.full(len(self.sizes), _UNUSED), self.input_slots.copy(), np.cumsum(self.n_terms)
        last_use[outputs] = len(self.terms)
        free = np.empty((_WIDEST + 1, len(slots)), dtype=int), np.zeros(_WIDEST + 1, dtype=int)
        values = n_slots_of(self.sizes, self.is_real), ends - self.n_terms, ends, self.terms
        return slots, _assign_slots(*values, last_use, *free, slots, self.first_free_slot)


def n_slots_of(sizes: Array, is_real: Array) -> Array:
    return sizes * (2 - is_real)


def _codes(*columns: Array) -> Array:
    return np.stack(columns, axis=1, dtype=np.uint32, casting="unsafe")


@kernel
def _assign_slots(
    widths: Ints1,
    starts: Ints1,
    ends: Ints1,
    terms: Ints2,
    last_use: Ints1,  # a term
    free: Ints2,  # a stack of slots for each width
    n_free: Ints1,
    slots: Ints1,
    first_free: int,
) -> int:
    """A slot is reused after its value's last use, which keeps the workspace in the cache. Returns its size."""
    for value in range(len(widths) - 1, -1, -1):
        for t in range(starts[value], ends[value] if last_use[value] != _UNUSED else 0):
            for operand in terms[t, 1:]:
                last_use[operand] = max(last_use[operand], t)
    n_slots = first_free
    for value in range(len(widths)):
        if slots[value] or last_use[value] == _UNUSED:
            continue
        # A node reads all that it needs before it writes, so it may take the slot of an operand.
        for t in range(starts[value], ends[value]):
            for operand in terms[t, 1:]:
                if last_use[operand] == t and slots[operand] >= first_free:
                    free[widths[operand], n_free[widths[operand]]] = slots[operand]
                    n_free[widths[operand]] += 1
                    last_use[operand] = _UNUSED
        width = widths[value]
        if n_free[width]:
            n_free[width] -= 1
            slots[value] = free[width, n_free[width]]
        else:
            slots[value], n_slots = n_slots, n_slots + width
    return n_slots
