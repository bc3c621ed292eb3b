"""Checkpoints for any job whose work is in blocks: a resumed job takes the finished ones from a journal."""

import contextlib
import itertools
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path

import hepnest
from hepnest.errors import HepnestError
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import chosen_seed
from hepnest.storage.digests import digest
from hepnest.storage.journal import Journal
from hepnest.storage.packing import Packer

type Checkpoint = str | os.PathLike | None


def checkpoint_path(checkpoint: Checkpoint) -> Path | None:
    if not isinstance(checkpoint, str | os.PathLike | None):
        raise HepnestError(f"checkpoint is the path of a file, not {checkpoint!r}.")
    return None if checkpoint is None else Path(checkpoint).expanduser()


def resuming(checkpoint: Checkpoint, seed: int | None, runner: Runner) -> tuple[int, Runner]:
    """A job's seed and runner. Without a seed, the job has that of its checkpoint."""
    if (path := checkpoint_path(checkpoint)) is None:
        return chosen_seed(seed), runner
    journal = Journal(path, chosen_seed(seed))
    return journal.seed if seed is None else chosen_seed(seed), _Resuming(runner, journal)


class _Resuming(Runner):
    """An entry is named by its block, its key and the first block's result, so no other job can find it.

    The first block is always run. That shows any change that a digest cannot see, as in a user's globals or in the CPU.
    """

    def __init__(self, runner: Runner, journal: Journal) -> None:
        vars(self).update(vars(runner))
        self._journal = journal

    @contextlib.contextmanager
    def results[T, R](self, block: Callable[[T], R], keys: Iterable[T], spare: int = 1) -> Iterator[Iterator[R]]:
        if callable(block):
            with contextlib.closing(self._results(block, iter(keys), spare)) as results:
                yield results
        else:  # it has been shipped, and can no longer be looked into
            with super().results(block, keys, spare) as results:
                yield results

    def _results(self, block: Callable, keys: Iterator, spare: int) -> Generator:
        journal, packer = self._journal, Packer()
        work, first, sent = digest(hepnest.__version__, block), None, self.shipped(block)
        if work in journal:
            with super().results(sent, itertools.islice(keys, 1)) as results:
                for result in list(results):
                    first = digest(work, packer.packed(result))
                    yield result
            for key in keys:
                try:
                    result = packer.unpacked(journal[digest(first, key)])
                except KeyError:
                    keys = itertools.chain([key], keys)
                    break
                yield result
        else:
            journal.add(work, b"")
        keys, names = itertools.tee(keys)
        with super().results(sent, keys, spare) as results:
            for key, result in zip(names, results, strict=True):
                if first is None:
                    first = digest(work, packer.packed(result))
                else:
                    journal.add(digest(first, key), packer.packed(result))
                yield result
