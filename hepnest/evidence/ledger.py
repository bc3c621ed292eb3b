"""The named steps of a job. Each has its own random stream, so a job that is resumed ends as an unbroken one does."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from hepnest.evidence.saving import write_run
from hepnest.numerics.streams import stream
from hepnest.sampling.likelihood import Likelihood
from hepnest.storage.archive import Tree
from hepnest.storage.trees import from_tree

_LEAST_PAUSE = 1.0  # seconds between writes; the clock decides when to save, and nothing else
_PAUSE_PER_WRITE = 20


class Stepwise(Protocol):
    @property
    def n_rounds(self) -> int: ...

    @property
    def is_done(self) -> bool: ...


class Ledger:
    def __init__(self, likelihood: Likelihood, key: tuple[int, int], path: Path | None, job: Tree, saved: Tree) -> None:
        self._likelihood, self._key, self._path, self._job = likelihood, key, path, job
        self._saved: Tree = saved.get("steps", {})
        # One assignment replaces both, so Ctrl-C cannot part them.
        self._kept: tuple[dict[str, Callable[[], Any]], int] = ({}, saved.get("n_calls", likelihood.n_calls))
        self._next_write = 0.0

    def rng(self, name: str, index: int = 0) -> np.random.Generator:
        return stream(self._key[0], name, self._key[1], index)

    def recall[T](self, name: str, kind: type[T]) -> T | None:
        return self._kept[0][name]() if name in self._kept[0] else from_tree(kind, self._saved.get(name))

    def keep(self, name: str, value: Callable[[], Any]) -> None:
        """The value is made only if it is written or recalled."""
        self._kept = (self._kept[0] | {name: value}, self._likelihood.n_calls)
        if self._path and time.monotonic() > self._next_write:
            self._write(self._path)

    def once[T](self, name: str, kind: type[T], compute: Callable[[np.random.Generator], T]) -> T:
        if (value := self.recall(name, kind)) is None:
            value = compute(self.rng(name))
            self.keep(name, lambda: value)
        return value

    def repeat[S: Stepwise](
        self, name: str, kind: type[S], first: Callable[[np.random.Generator], S], advance: Callable[..., S]
    ) -> S:
        """`advance(state, rng)` until the state is done."""
        state = self.once(name, kind, first)
        while not state.is_done:
            state = advance(state, self.rng(name, state.n_rounds + 1))
            self.keep(name, lambda state=state: state)  # type: ignore[misc]
        return state

    @contextlib.contextmanager
    def safeguard(self) -> Iterator[None]:
        """Checks at once that the file can be written, and saves the last whole step if the job breaks off."""
        self._likelihood.n_calls = self._kept[1]
        if self._path:
            self._write(self._path)
        try:
            yield
        except BaseException:
            if self._path:
                self._write(self._path)
            raise

    def _write(self, path: Path) -> None:
        started, (kept, n_calls) = time.monotonic(), self._kept
        steps = self._saved | {name: value() for name, value in kept.items()}
        write_run(path, job=self._job, steps=steps, n_calls=n_calls)
        self._next_write = time.monotonic() + max(_LEAST_PAUSE, _PAUSE_PER_WRITE * (time.monotonic() - started))
