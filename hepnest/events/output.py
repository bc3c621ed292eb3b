"""Event files, checked before the work and named only when complete."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from hepnest.errors import HepnestError
from hepnest.events.formats import format_of
from hepnest.events.record import EventBatch, RunInfo
from hepnest.numerics.runner import Runner
from hepnest.storage.atomic import atomic_path

Write = Callable[[RunInfo, Iterable[EventBatch]], None]


@contextlib.contextmanager
def event_writer(path: str | os.PathLike, has_colour_flows: bool, runner: Runner) -> Iterator[Write]:
    file_format = format_of(path)
    if file_format.needs_colour_flows and not has_colour_flows:
        raise HepnestError(
            "LHE needs a colour flow, and these events have none. With a matrix element of your own that allows "
            "several, give colour_flow=. Or write ROOT."
        )

    def write(run: RunInfo, batches: Iterable[EventBatch]) -> None:
        with runner.progress("Writing", run.n_events) as show:
            file_format.write(partial, run, _in_chunks(batches, file_format.chunk, show), runner)

    with atomic_path(Path(path).expanduser()) as partial:
        yield write


def _in_chunks(batches: Iterable[EventBatch], size: int, show: Callable[[float], object]) -> Iterator[EventBatch]:
    """Chunks of one size, so that a file's bytes depend on its events alone."""
    pending: list[EventBatch] = []
    n_done = n_pending = 0
    for batch in batches:
        while n_pending + len(batch) >= size:
            yield EventBatch.joined([*pending, batch[: size - n_pending]]) if pending else batch[:size]
            batch, pending, n_pending = batch[size - n_pending :], [], 0
            show(n_done := n_done + size)
        pending.append(batch)
        n_pending += len(batch)
    if n_pending:
        yield EventBatch.joined(pending)
