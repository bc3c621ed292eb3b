"""A file of named entries that only grows, so that being killed can spoil no more than its last one."""

import contextlib
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from isal import isal_zlib

from hepnest.errors import HepnestError
from hepnest.storage.atomic import atomic_path

FORMAT_VERSION = 1
_TITLE = re.compile(rb"hepnest journal (\d+), seed (\d+)\n")
_HEAD = struct.Struct("<16sQ")  # a name, and the length of what follows: the name and the content, zipped


class Journal:
    """`seed` is for a new file. An old one has its own."""

    def __init__(self, path: Path, seed: int) -> None:
        self.path, self._places = path, dict[bytes, tuple[int, int]]()
        if not path.is_file() or not path.stat().st_size:
            with atomic_path(path) as partial:
                partial.write_text(f"hepnest journal {FORMAT_VERSION}, seed {seed}\n", newline="")
        with self._opened("r+b") as file:
            if not (title := _TITLE.fullmatch(file.readline(1000))):
                raise HepnestError(f"{path} is not a checkpoint of this kind of job. Give it a file of its own.")
            if int(title[1]) > FORMAT_VERSION:
                raise HepnestError(f"{path} was saved by a later hepnest. Upgrade to read it.")
            self.seed, end, size = int(title[2]), title.end(), os.fstat(file.fileno()).st_size
            while len(head := file.read(_HEAD.size)) == _HEAD.size:
                name, length = _HEAD.unpack(head)
                if not 0 < length <= size - file.tell():
                    break
                self._places[name] = file.tell(), length
                end = file.seek(length, os.SEEK_CUR)
            file.truncate(end)

    def __contains__(self, name: bytes) -> bool:
        return name in self._places

    def __getitem__(self, name: bytes) -> bytes:
        """What the file held under that name when it was opened. A damaged entry counts as missing."""
        start, length = self._places[name]
        with self._opened("rb") as file, contextlib.suppress(isal_zlib.error):  # type: ignore[arg-type]
            file.seek(start)
            if (entry := isal_zlib.decompress(file.read(length))).startswith(name):
                return entry[len(name) :]
        raise KeyError(name)

    def add(self, name: bytes, content: bytes) -> None:
        entry = isal_zlib.compress(name + content, 1)
        with self._opened("ab") as file:
            file.write(_HEAD.pack(name, len(entry)) + entry)

    @contextlib.contextmanager
    def _opened(self, mode: str) -> Iterator[IO[bytes]]:
        try:
            with self.path.open(mode) as file:
                yield file
        except OSError as error:
            raise HepnestError(
                f"Cannot {'read' if mode == 'rb' else 'write'} {self.path}: {error.strerror}."
            ) from error
