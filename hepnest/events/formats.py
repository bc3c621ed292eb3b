"""The formats of event files, by suffix."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from hepnest.errors import HepnestError, extra
from hepnest.events.hepmc import HepmcReader, write_hepmc
from hepnest.events.lhe_reader import LheReader
from hepnest.events.lhe_writer import write_lhe
from hepnest.events.record import EventBatch, RunInfo
from hepnest.events.root import RootReader, write_root
from hepnest.numerics.runner import Runner


class Reader(Protocol):
    run: RunInfo

    def __iter__(self) -> Iterator[EventBatch]: ...

    def completed(self, events: EventBatch) -> tuple[EventBatch, RunInfo]: ...


class Format(NamedTuple):
    write: Callable[[Path, RunInfo, Iterable[EventBatch], Runner], None]
    reader: Callable[[Path], Reader]
    needs_colour_flows: bool = False
    chunk: int = 4096  # events that are written at once: few, so that their text stays in the cache


_FORMATS = {
    ".lhe": Format(functools.partial(write_lhe, compressed=False), LheReader, True),
    ".lhe.gz": Format(functools.partial(write_lhe, compressed=True), LheReader, True),
    ".root": Format(write_root, RootReader, chunk=32_768),  # a basket
    ".hepmc": Format(functools.partial(write_hepmc, compressed=False), HepmcReader),
    ".hepmc.gz": Format(functools.partial(write_hepmc, compressed=True), HepmcReader),
}


def format_of(path: str | os.PathLike) -> Format:
    name = Path(path).name.lower().replace(".hepmc3", ".hepmc")
    for suffix, found in _FORMATS.items():
        if name.endswith(suffix):
            if found.reader is HepmcReader:
                extra("pyhepmc", "hepmc")
            return found
    raise HepnestError(f"Cannot tell the format of '{path}'. End its name with {', '.join(_FORMATS)}.")
