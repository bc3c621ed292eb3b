"""Checkpoints for any job whose work is in blocks: a resumed job takes the finished ones from a journal."""

import contextlib
import itertools
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

import hepnest
from hepnest.errors import HepnestError
from hepnest.numerics.runner import Runner
from hepnest.numerics.streams import chosen_seed
from hepnest.storage.digests import Known, digest
from hepnest.storage.journal import Journal
from hepnest.storage.packing import Packer

type Checkpoint = str | os.PathLike | None


def checkpoint_path(checkpoint: Checkpoint) -> Path | None:
    if not isinstance(checkpoint, str | os.PathLike | None):
        raise HepnestError(f"checkpoint is the path of a file, not {checkpoint!r}.")
    return None if checkpoint is None else Path(checkpoint).expanduser()


def check_apart(checkpoint: Checkpoint, output: str | os.PathLike) -> None:
    if (path := checkpoint_path(checkpoint)) and path.resolve() == Path(output).expanduser().resolve():
        raise HepnestError(f"{output} cannot be both the checkpoint and the output. Give each a file of its own.")


def resuming(checkpoint: Checkpoint, seed: int | None, runner: Runner) -> tuple[int, Runner]:
    """A job's seed and runner. Without a seed, the job has that of its checkpoint."""
    if (path := checkpoint_path(checkpoint)) is None:
        return chosen_seed(seed), runner
    journal = Journal(path, chosen_seed(seed))
    return journal.seed if seed is None else chosen_seed(seed), _Resuming(runner, journal)


class _Entries:
    """The results of one block. Each is named by the block, its key and the first result, so no other job finds it.

    The first key is always run. That shows changes that a digest cannot see, as in a file that is read or in the CPU.
    """

    def __init__(self, journal: Journal, work: bytes, shipped: Any) -> None:
        self.shipped, self._journal, self._packer = shipped, journal, Packer()
        self._work, self._first = work, b""
        self.may_exist = self._work in journal

    def recall(self, key: Any) -> Any:
        """Raises KeyError if it must be run."""
        return self._packer.unpacked(self._journal[digest(self._first, key)])

    def keep[R](self, key: Any, result: R) -> R:
        content = self._packer.packed(result)
        if self._first:
            self._journal.add(digest(self._first, key), content)
        else:
            self._first = digest(self._work, content)
            if not self.may_exist:
                self._journal.add(self._work, b"")
        return result


class _Resuming(Runner):
    keeps_results = True

    def __init__(self, runner: Runner, journal: Journal) -> None:
        vars(self).update(vars(runner))
        self._plain, self._journal, self._written = runner, journal, set[bytes]()
        self._users_own: Known = {}

    def shipped(self, block: Any) -> _Entries:
        if isinstance(block, _Entries):
            return block
        return _Entries(self._journal, self._name(block), self._plain.shipped(block))

    @contextlib.contextmanager
    def results[T, R](self, block: Callable[[T], R], keys: Iterable[T], spare: int = 1) -> Iterator[Iterator[R]]:
        with contextlib.closing(self._results(self.shipped(block), iter(keys), spare)) as results:
            yield results

    def recall(self, subject: Any) -> Any:
        with contextlib.suppress(KeyError):
            return self._fetched(self._name(subject))

    def keep(self, subject: Any, state: Callable[[], Any]) -> None:
        self._journal.add(self._name(subject), self._outlined(state()))

    def _name(self, subject: Any) -> bytes:
        return digest(hepnest.__version__, subject, lasting=self._users_own)

    def _outlined(self, value: Any) -> bytes:
        """Most of a state stays as it was, so each branch is an entry that is named by its content and written once."""
        if not isinstance(value, dict):
            return Packer().packed([value])
        contents = {key: self._outlined(branch) for key, branch in value.items()}
        names = {key: digest(content) for key, content in contents.items()}
        for key, name in names.items():
            if name not in self._journal and name not in self._written:
                self._journal.add(name, contents[key])
                self._written.add(name)
        return Packer().packed({key: name.hex() for key, name in names.items()})

    def _fetched(self, name: bytes) -> Any:
        outline = Packer().unpacked(self._journal[name])
        if isinstance(outline, list):
            return outline[0]
        return {key: self._fetched(bytes.fromhex(name)) for key, name in outline.items()}

    def by_rows(self, block: Callable[[Any], Any], rows: Any) -> Any:
        """The rows are one entry, however many workers share them."""
        entries = self.shipped(block)
        with contextlib.suppress(KeyError):
            return entries.recall(rows)
        return entries.keep(rows, self._plain.by_rows(entries.shipped, rows))

    def _results(self, entries: _Entries, keys: Iterator, spare: int) -> Generator:
        if entries.may_exist:
            yield from self._run(entries, itertools.islice(keys, 1), spare)
            for key in keys:
                try:
                    result = entries.recall(key)
                except KeyError:
                    keys = itertools.chain([key], keys)
                    break
                yield result
        yield from self._run(entries, keys, spare)

    def _run(self, entries: _Entries, keys: Iterator, spare: int) -> Generator:
        keys, names = itertools.tee(keys)
        with self._plain.results(entries.shipped, keys, spare) as results:
            yield from map(entries.keep, names, results, strict=True)
