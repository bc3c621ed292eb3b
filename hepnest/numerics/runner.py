"""The one runner of long jobs. It owns threads, executors, progress and Ctrl-C."""

import contextlib
import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from hepnest.errors import whole_number

_SPARE_IF_KEPT = 256  # results that are all kept take no more memory by waiting


class _Worker(threading.local):
    cancelled: threading.Event | None = None


_worker = _Worker()


def check_cancelled() -> None:
    """Blocks call this between batches, so that an abandoned job stops at once."""
    if _worker.cancelled and _worker.cancelled.is_set():
        raise CancelledError


class Runner:
    """Runs blocks on threads or an executor, and hands back their results in order, so that neither changes a result.

    An executor gets a copy of each block, which must therefore change nothing but return all that it finds.
    """

    keeps_results = False  # as one with a checkpoint does

    def __init__(self, threads: int | None = None, progress: bool | None = None, executor: Any = None) -> None:
        self.threads = _usable_cores() if threads is None else whole_number("threads", threads)
        self.shows_progress = _is_interactive() if progress is None else progress
        self.workers = None
        if executor is not None:
            from hepnest.numerics.executors import workers_of

            self.workers = workers_of(executor, self.threads)
        # Once glibc has freed an array this large it keeps smaller ones for reuse, and blocks stop faulting pages in.
        np.empty(30 * 2**20, dtype=np.uint8)

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (1, False)  # inside a worker's block

    @property
    def here(self) -> Runner:
        """For blocks that change this process's objects, or are not worth sending."""
        return Runner(self.threads, self.shows_progress)

    @property
    def width(self) -> int:
        """How many blocks can run at once."""
        return self.workers.width if self.workers else self.threads

    def shipped[T, R](self, block: Callable[[T], R]) -> Any:
        """In place of a block that many calls of `results` will use."""
        return self.workers.ship(block) if self.workers and callable(block) else block

    @contextlib.contextmanager
    def results[T, R](self, block: Callable[[T], R], keys: Iterable[T], spare: int = 1) -> Iterator[Iterator[R]]:
        """`block(key)` for each key, which may never end. Leaving the context abandons the rest.

        `spare` results may wait for an earlier one before a thread has to.
        """
        if self.workers:
            submit = functools.partial(self.workers.submit, self.shipped(block))
            with contextlib.closing(_in_order(submit, keys, lambda: 2 * self.width + spare)) as results:
                yield results
            return
        if self.threads == 1:
            yield map(block, keys)
            return
        cancelled = threading.Event()
        pool = ThreadPoolExecutor(self.threads, initializer=lambda: setattr(_worker, "cancelled", cancelled))
        try:
            yield _in_order(lambda key: pool.submit(block, key), keys, lambda: self.threads + spare)
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)

    def recall(self, subject: Any) -> Any:
        """What a checkpoint last kept about it, or None. This is for work whose blocks change their objects."""

    def keep(self, subject: Any, state: Callable[[], Any]) -> None:
        """Without a checkpoint, the state is not even made."""

    def by_rows(self, block: Callable[[Any], Any], rows: Any) -> Any:
        """`block(rows)`, with a share of the rows for each thread or worker."""
        with self.results(block, np.array_split(rows, min(self.width, len(rows)))) as parts:
            return np.concatenate(list(parts))

    def map[T, R](self, block: Callable[[T], R], keys: list[T], label: str) -> list[R]:
        done: list[R] = []
        with self.progress(label, len(keys)) as show, self.results(block, keys, _SPARE_IF_KEPT) as results:
            for result in results:
                check_cancelled()  # this may itself be a block of a larger job
                done.append(result)
                show(len(done))
        return done

    @contextlib.contextmanager
    def progress(self, label: str, total: float) -> Iterator[Callable[[float], Any]]:
        """Yields a function to call with the amount done so far."""
        if not self.shows_progress:
            yield lambda done: None
            return
        from tqdm.auto import tqdm

        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
        with tqdm(desc=label, total=total, bar_format=layout, leave=False, file=sys.stderr) as bar:
            yield lambda done: bar.update(min(done, total) - bar.n)


def _in_order[T, R](submit: Callable[[T], Future[R]], keys: Iterable[T], ahead: Callable[[], int]) -> Generator[R]:
    pending: deque[Future[R]] = deque()
    try:
        for key in keys:
            pending.append(submit(key))
            while len(pending) >= ahead():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _is_interactive() -> bool:
    return sys.stderr.isatty() or "ipykernel" in sys.modules
