"""The one home of Numba's options and of the cache of compiled code."""

import contextlib
import functools
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import numba
from numba.core import caching, compiler_lock
from numba.core.runtime import rtsys

_OPTIONS = {
    "error_model": "numpy",  # 1/0 is inf, with no branch before each division
    "_nrt": False,  # callers allocate, so no array is reference-counted in a hot loop
    "no_cfunc_wrapper": True,
}
_SOURCE_ROOT = Path(__file__).parents[2]


def inline[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A helper for kernels, merged into its caller. Python cannot call it."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def subroutine[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A helper for kernels that is too long to copy into each caller."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


class kernel[**P, R]:
    """A cached, GIL-free function that Python calls, with the one signature that its annotations give.

    If one kernel is missing from the cache, all are compiled, so that users wait once.
    """

    _all: list[kernel] = []  # noqa: RUF012

    def __init__(self, function: Callable[P, R]) -> None:
        self.py_func = function
        self.__module__ = function.__module__
        self._dispatcher = numba.njit(function, nogil=True, **_OPTIONS)
        self._signature = tuple(
            _numba_type(hint) for name, hint in function.__annotations__.items() if name != "return"
        )
        self._ready = False
        self._all.append(self)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if not self._ready and self._prepare():
            for other in self._all:
                other._prepare()
        return self._dispatcher(*args)

    def __reduce__(self) -> str:
        return self.py_func.__name__  # a worker has its own

    @compiler_lock.global_compiler_lock
    def _prepare(self) -> bool:
        """Load or compile the code. Returns whether it had to be compiled."""
        if self._ready:
            return False
        with contextlib.suppress(RuntimeError):  # no writable folder: compile in every run
            self._dispatcher._cache = _Cache(self.py_func)
        self._dispatcher.compile(self._signature)
        self._dispatcher.disable_compile()
        self._ready = True
        return bool(self._dispatcher.stats.cache_misses)


def _numba_type(hint: Any) -> Any:
    scalars = {int: numba.int64, float: numba.float64, bool: numba.boolean}
    if hint in scalars:
        return scalars[hint]
    _, dtype, rank = get_args(hint.__value__)
    return numba.types.Array(getattr(numba, dtype), rank, "C")


class _Cache(caching.FunctionCache):
    """Numba's cache watches only a function's own file. This one watches all that the file imports."""

    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        sources = b"".join(_source(module) for module in sorted(_imported(function.__module__)))
        self._cache_file._source_stamp = hashlib.sha256(sources).digest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base class first imports all of Numba's compiler, which takes 0.7 s and is not needed to load.
        rtsys.initialize(target_context)
        loaded = self._load_overload(sig, target_context)
        if loaded is None:
            _announce_compilation()
        return loaded


@functools.cache
def _announce_compilation() -> None:
    print("hepnest: compiling for this machine, which happens once and takes under a minute", file=sys.stderr)


@functools.cache
def _source(module: str) -> bytes:
    return _SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py").read_bytes()


@functools.cache
def _imported(module: str) -> frozenset[str]:
    """A module and those of ours that it imports, however indirectly."""
    direct = re.findall(rb"^from (hepnest\.[\w.]+) import", _source(module), re.MULTILINE)
    return frozenset({module}).union(*(_imported(name.decode()) for name in direct))
