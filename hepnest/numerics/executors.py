"""Blocks on other processes and machines: any `concurrent.futures.Executor`, or a Dask client."""

import functools
import pickle
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

import cloudpickle

import hepnest
from hepnest.errors import HepnestError

_SECONDS_BETWEEN_COUNTS = 2.0


class Shipped(NamedTuple):
    """A block, pickled once for all of its keys."""

    parcel: Any


class Pool:
    def __init__(self, executor: Executor, threads: int) -> None:
        self._executor, self.width = executor, getattr(executor, "_max_workers", threads)

    def ship(self, block: Callable) -> Shipped:
        return Shipped(_pickled(block))

    def submit(self, block: Shipped, key: Any) -> Future:
        return self._executor.submit(_run, hepnest.__version__, block.parcel, key)


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client, self._width, self._counted_at = client, 0, -_SECONDS_BETWEEN_COUNTS

    @property
    def width(self) -> int:
        """Workers come and go as a batch system starts and ends them."""
        if time.monotonic() > self._counted_at + _SECONDS_BETWEEN_COUNTS:
            self._width, self._counted_at = sum(self._client.nthreads().values()), time.monotonic()
        return max(self._width, 1)

    def ship(self, block: Callable) -> Shipped:
        """As the result of a task, each worker fetches it once. Scattered data would be lost with its worker."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return Shipped(self._client.submit(bytes, _pickled(block), pure=False))

    def submit(self, block: Shipped, key: Any) -> Future:
        # Dask would search a key's tuples and lists for tasks of its own.
        return self._client.submit(functools.partial(_run, key=key), hepnest.__version__, block.parcel, pure=False)


def workers_of(executor: Any, threads: int) -> Pool | Cluster:
    if isinstance(executor, Executor):
        return Pool(executor, threads)
    if hasattr(executor, "nthreads") and hasattr(executor, "submit"):
        return Cluster(executor)
    raise HepnestError(f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}.")


def _pickled(block: Callable) -> bytes:
    try:
        return cloudpickle.dumps(block)
    except (pickle.PicklingError, TypeError) as error:
        raise HepnestError(
            f"A function of yours cannot be sent to the workers: {error}. Create that object inside the function."
        ) from error


_unpickled = functools.lru_cache(maxsize=2)(pickle.loads)


def _run(version: str, parcel: bytes, key: Any) -> Any:
    if version != hepnest.__version__:
        raise HepnestError(f"A worker has hepnest {hepnest.__version__}, but this job comes from {version}.")
    return _unpickled(parcel)(key)
