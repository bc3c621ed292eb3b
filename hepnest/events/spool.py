"""Where events wait until their cross section is known."""

import os
import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hepnest.errors import HepnestError
from hepnest.events.record import EventBatch
from hepnest.numerics.arrays import Array

_BYTES_IN_MEMORY = 16 * 2**20
_BYTES_PER_LEG = 200  # joining the batches holds each event twice


class Spool:
    """A nameless file beside the output, which only this process ever reads."""

    def __init__(self, output: str | os.PathLike) -> None:
        folder = Path(output).expanduser().resolve().parent
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY, dir=str(folder))  # noqa: SIM115
        self._n_batches = 0

    def __enter__(self) -> Spool:
        return self

    def __exit__(self, *details: object) -> None:
        self._file.close()

    def append(self, batch: EventBatch) -> None:
        pickle.dump([(_compact(column), column.dtype, len(column)) for column in batch.columns], self._file, protocol=5)
        self._n_batches += 1

    def __iter__(self) -> Iterator[EventBatch]:
        self._file.seek(0)
        for _ in range(self._n_batches):
            yield EventBatch(*(_expanded(*column) for column in pickle.load(self._file)))


def _compact(column: Array) -> Array:
    """One row if all are alike, and narrow integers. That halves the spool, whose cost is in its bytes."""
    if not column.size:
        return column
    if np.array_equal(column[0], column[-1]) and np.array_equal(column[1:], column[:-1]):
        return column[:1]
    if column.dtype.kind == "i":
        return column.astype(np.min_scalar_type(min(int(column.min()), -1 - int(column.max()), -1)), copy=False)
    return column


def _expanded(column: Array, dtype: np.dtype, length: int) -> Array:
    widened = column.astype(dtype, copy=False)
    return widened if len(column) == length else widened.repeat(length, axis=0)


def check_fits_in_memory(n_events: int, n_legs: int) -> None:
    needed = n_events * n_legs * _BYTES_PER_LEG
    if hasattr(os, "sysconf") and needed > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise HepnestError(
            f"{n_events:,} events need about {needed / 1e9:.0f} GB of memory. Give output= to stream them."
        )
