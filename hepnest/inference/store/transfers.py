"""A store of runs by model and data set, as in unimpeded, in a folder or at any fsspec address.

Nothing is overwritten, so there are no locks. Each put writes VERSION.h5 under a name of its own, reads it back, and
only then writes VERSION.json, which makes it visible. Two copies of that follow, under fixed names, for servers that
list no folders: an interrupted put can spoil only one.
"""

import contextlib
import hashlib
import os
import re
import secrets
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hepnest.errors import HepnestError, extra, suggestion
from hepnest.evidence.run import Run
from hepnest.evidence.saving import read_findings
from hepnest.inference.saved import READERS
from hepnest.inference.store.entries import FOLDER, VERSION, Entry, Storable, checksum, folder_of, plain_setup
from hepnest.plot import inference as plots
from hepnest.storage.archive import kind_of
from hepnest.storage.atomic import atomic_path
from hepnest.storage.pictures import picture_writer

_SECRETS = re.compile(r"(?<=://).*@", re.DOTALL)  # a user and password, whatever characters they hold
_PASSWORD = re.compile(r"(://[^:/]*):[^/]*@")
_POINTERS = ("latest", "latest-copy")
_NO_LISTING = (400, 403, 405, 501)  # HTTP statuses
_MOST_SUGGESTED = 50  # runs that are read to find a misspelt name


class StoreError(HepnestError):
    """The store could not be reached, or a transfer failed."""


class Store:
    """`cache` is the folder that keeps what was fetched. Other options, such as `headers`, go to the file system."""

    def __init__(self, address: str | os.PathLike, cache: str | os.PathLike | None = None, **options: Any) -> None:
        fsspec, self.address = extra("fsspec", "store"), _SECRETS.sub("", os.fspath(address))
        self._has_secrets = bool(options) or self.address != os.fspath(address)
        if re.search(r"://.*\?", os.fspath(address), re.DOTALL):
            raise HepnestError("A store's address cannot hold a '?'. Pass a token in params= or headers=.")
        with self._failing("open"):
            if "://" in self.address:
                self._files, root = fsspec.url_to_fs(os.fspath(address), **options)
            else:  # fsspec would cut a folder's name short at a "::"
                self._files, root = fsspec.filesystem("file"), Path(address).expanduser().absolute().as_posix()
        self._root, self._is_local = root.rstrip("/"), "local" in self._files.protocol
        usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "hepnest", "runs")
        self.cache = Path(cache or usual).expanduser()
        identity = _PASSWORD.sub(r"\1@", os.fspath(address))  # what stands before an @ may also name a container
        self._seen = self.cache / hashlib.sha256(os.fsencode(identity)).hexdigest()[:24]

    def put(self, run: Storable, model: str, data_set: str, setup: Mapping | None = None) -> Entry:
        """Add a result, as a new version. `setup` is whatever should be recorded with it."""
        if not isinstance(run, Storable):
            raise HepnestError(f"A store takes the results of sample, marginalise and abc, not {run!r:.80}.")
        folder, setup = folder_of(model, data_set), plain_setup(setup)
        with tempfile.TemporaryDirectory() as scratch, self._failing("write to"):
            run.save(file := Path(scratch, "run.h5"))
            number = max((int(version.split("-")[0]) for version in self._versions(folder)), default=0) + 1
            entry = Entry.of(run, model, data_set, f"{number:06}-{secrets.token_hex(8)}", setup, file)
            for suffix, content in (("h5", file.read_bytes()), ("json", entry.text)):
                self._write(path := f"{self._root}/{folder}/{entry.version}.{suffix}", content)
                if self._files.cat_file(path) != content:
                    raise StoreError(f"{entry!r} did not reach the store {self.address} whole. Put it again.")
            for pointer in _POINTERS:
                self._write(f"{self._root}/{folder}/{pointer}.json", entry.text)
        return entry

    def get(self, model: str, data_set: str, version: str | None = None) -> Any:
        """The latest version, or the one named, checked against its checksum."""
        entry = self.entry(model, data_set, version)
        remote = f"{self._root}/{folder_of(model, data_set)}/{entry.version}.h5"
        path = Path(remote) if self._is_local else self.cache / f"{entry.sha256}.h5"
        with self._failing("read"):
            if self._is_local:
                self._verify(path, entry)
            elif not path.is_file() or checksum(path) != entry.sha256:
                with atomic_path(self._made(path)) as partial:
                    self._files.get_file(remote, str(partial))
                    self._verify(partial, entry)
            kind = kind_of(path, "run")
            return READERS[kind](path) if kind in READERS else Run(read_findings(path))

    def entry(self, model: str, data_set: str, version: str | None = None) -> Entry:
        """The record of a run, without fetching it. If the store is out of reach, the cache answers, with a warning."""
        folder = folder_of(model, data_set)
        if version is not None and not VERSION.fullmatch(str(version)):
            raise HepnestError(f"{version!r} is not a version. Those of a run are in store.entries(model, data_set).")
        try:
            with self._failing("read"):
                entries = (self._read(folder, v) for v in ([version] if version else self._versions(folder)[::-1]))
                entry = next(filter(None, entries), None)
        except StoreError as error:
            kept = sorted((self._seen / folder).glob(f"{version or '*'}.json"))
            if not kept or not (entry := Entry.parsed(kept[-1].read_bytes())):
                raise
            warnings.warn(f"{error} The cache has version {entry.version}, which is used.", stacklevel=2)
        if entry is None:
            hint = "" if version else self._hint(model, data_set)
            wanted = f"{f'version {version}' if version else 'run'} of {model!r} on {data_set!r}"
            raise HepnestError(f"The store {self.address} has no {wanted}. {hint}".strip())
        if not self._is_local:
            with atomic_path(self._made(self._seen / folder / f"{entry.version}.json")) as partial:
                partial.write_bytes(entry.text)
        return entry

    def entries(self, model: str | None = None, data_set: str | None = None) -> list[Entry]:
        """All versions of all runs, or of those of a model or data set, the latest of each last."""
        with self._failing("read"):
            folders = [folder_of(model, data_set)] if model and data_set else filter(FOLDER.fullmatch, self._list(""))
            found = [entry for f in folders for version in self._versions(f) if (entry := self._read(f, version))]
        chosen = [e for e in found if model in (None, e.model) and data_set in (None, e.data_set)]
        return sorted(chosen, key=lambda entry: (entry.model, entry.data_set, entry.version))

    def plot(self, output: str | os.PathLike | None = None) -> Any:
        """For each data set, the evidence of each model against that of the best."""
        if not (table := {(entry.model, entry.data_set): entry.log_z for entry in self.entries()}):
            raise HepnestError(f"The store {self.address} lists no runs.")
        with picture_writer(output) as write:
            return write(plots.evidence_grid(table))

    def __repr__(self) -> str:
        return f"Store({self.address!r})"

    def _hint(self, model: str, data_set: str) -> str:
        with contextlib.suppress(StoreError), self._failing("read"):
            if 0 < len(self._list("")) <= _MOST_SUGGESTED and (known := self.entries()):
                return suggestion(f"{model}, {data_set}", [f"{entry.model}, {entry.data_set}" for entry in known])
        return ""

    def _list(self, folder: str) -> list[str]:
        self._files.invalidate_cache()
        try:
            paths = self._files.ls(f"{self._root}/{folder}".rstrip("/") + "/", detail=False)
        except FileNotFoundError:
            return []
        except Exception as error:
            if folder and (isinstance(error, PermissionError) or getattr(error, "status", 0) in _NO_LISTING):
                return []
            raise
        return sorted({path.rstrip("/").rpartition("/")[2] for path in paths})

    def _versions(self, folder: str) -> list[str]:
        stems = [name.removesuffix(".json") for name in self._list(folder) if name.endswith(".json")]
        if versions := list(filter(VERSION.fullmatch, stems)):
            return versions
        return sorted({entry.version for pointer in _POINTERS if (entry := self._read(folder, pointer))})

    def _read(self, folder: str, version: str) -> Entry | None:
        try:
            entry = Entry.parsed(self._files.cat_file(f"{self._root}/{folder}/{version}.json"))
        except FileNotFoundError:
            return None
        if entry and folder_of(entry.model, entry.data_set) == folder and version in (entry.version, *_POINTERS):
            return entry
        warnings.warn(f"{self.address}/{folder}/{version}.json is incomplete or damaged, and is skipped.", stacklevel=2)
        return None

    def _write(self, path: str, content: bytes) -> None:
        if self._is_local:
            with atomic_path(self._made(Path(path))) as partial:
                partial.write_bytes(content)
        elif "http" in self._files.protocol:  # fsspec leaves its options out of a PUT, and changes the headers it gets
            options = self._files.kwargs
            self._files.pipe_file(path, content, **options | {"headers": dict(options.get("headers", {}))})
        else:
            self._files.makedirs(path.rpartition("/")[0], exist_ok=True)
            self._files.pipe_file(path, content)

    def _verify(self, path: Path, entry: Entry) -> None:
        if checksum(path) != entry.sha256:
            raise StoreError(f"{entry!r} in {self.address} fails its checksum: it is damaged, or came incomplete.")

    @staticmethod
    def _made(path: Path) -> Path:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise HepnestError(f"Cannot make the folder {path.parent}: {error.strerror}.") from error
        return path

    @contextlib.contextmanager
    def _failing(self, action: str) -> Iterator[None]:
        """Each file system has exceptions of its own, which may quote headers and passwords."""
        try:
            yield
        except HepnestError, Warning:
            raise
        except Exception as error:
            is_safe = not self._has_secrets or isinstance(error, ImportError)
            status, number = getattr(error, "status", None), getattr(error, "errno", None)
            detail = error if is_safe else f"status {status}" if status else os.strerror(number) if number else "hidden"
            raise StoreError(f"Cannot {action} the store {self.address} ({type(error).__name__}: {detail}).") from None
