"""Where events wait until their cross section is known."""

import os
import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path

from hepnest.errors import HepnestError
from hepnest.events.record import EventBatch

_BYTES_IN_MEMORY = 16 * 2**20
_BYTES_PER_LEG = 200  # joining the batches holds each event twice


class Spool:
    """A nameless file beside the output, which only this process ever reads."""

    def __init__(self, output: str | os.PathLike) -> None:
        folder = Path(output).expanduser().resolve().parent
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY, dir=str(folder))  # noqa: SIM115
        self._n_batches = 0

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, *details: object) -> None:
        self._file.close()

    def append(self, batch: EventBatch) -> None:
        pickle.dump(batch, self._file, protocol=5)
        self._n_batches += 1

    def __iter__(self) -> Iterator[EventBatch]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._n_batches))


def check_fits_in_memory(n_events: int, n_legs: int) -> None:
    needed = n_events * n_legs * _BYTES_PER_LEG
    if hasattr(os, "sysconf") and needed > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise HepnestError(
            f"{n_events:,} events need about {needed / 1e9:.0f} GB of memory. Give output= to stream them."
        )
