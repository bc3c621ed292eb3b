"""A hash of all that a block holds, which is the same in every run. A pickle's bytes are not."""

import contextlib
import dis
import functools
import hashlib
import sys
import types
from collections.abc import Iterable, Iterator, Set
from typing import Any

import numpy as np

from hepnest.numerics.runner import Runner

type Known = dict[int, tuple[Any, bytes]]  # by id. Holding the value keeps its id from being used again


def digest(*values: Any, lasting: Known | None = None) -> bytes:
    """What users define keeps its first digest in `lasting`, as their counters and caches change while a job runs."""
    return _digest(values, {}, {} if lasting is None else lasting)


def _digest(value: Any, seen: Known, lasting: Known) -> bytes:
    if isinstance(value, str | bytes | int | float | complex | range | slice | np.generic | None):
        return _hashed([value if isinstance(value, bytes) else repr(value).encode()])
    known = lasting if _is_users(value if isinstance(value, types.FunctionType) else type(value)) else seen
    if id(value) not in known:
        known[id(value)] = value, b"a cycle"
        with contextlib.suppress(RecursionError):
            parts = [_digest(part, seen, lasting) for part in _parts(value)]
            parts = sorted(parts) if isinstance(value, Set) else parts
            known[id(value)] = value, _hashed([type(value).__name__.encode(), *parts])
    return known[id(value)][1]


def _parts(value: Any) -> Iterable[Any]:
    match value:
        case np.ndarray():
            return value.dtype.str, value.shape, value.tolist() if value.dtype.hasobject else value.tobytes()
        case dict() | types.MappingProxyType():
            return list(value.items())
        case tuple() | list() | Set():
            return value
        case functools.partial():
            return value.func, value.args, value.keywords
        case types.MethodType():
            return value.__func__, value.__self__
        case types.FunctionType():
            return value.__code__, value.__defaults__, value.__kwdefaults__, *_captured(value)
        case types.CodeType():
            return value.co_code, value.co_consts, value.co_names
        case type() if _is_users(value):
            return value.__bases__, *(item for name, item in vars(value).items() if name[:2] != "__" or callable(item))
        case type() | types.ModuleType():
            return [value.__name__]
        case property():
            return [value.fget]
        case functools.cached_property():
            return [value.func]
        case Runner() | np.random.RandomState():  # SciPy's distributions hold NumPy's global state
            return ()
    if hasattr(type(value), "tocoo"):  # a sparse matrix
        return value.shape, *(entries := value.tocoo()).coords, entries.data
    if not _is_ours(kind := type(value)) or hasattr(value, "py_func"):
        return _state(value)
    held = vars(value).items()
    return [item for name, item in held if not isinstance(getattr(kind, name, None), functools.cached_property)]


def _state(value: Any) -> list[Any]:
    """The function that an object wraps, or else what a pickle of it would hold."""
    with contextlib.suppress(Exception):  # a lock or an open file has no such state
        if wrapped := getattr(value, "py_func", None) or getattr(value, "__wrapped__", None):
            return [wrapped]
        return [list(part) if isinstance(part, Iterator) else part for part in value.__reduce_ex__(4)]
    return [type(value), getattr(value, "__dict__", None) if _is_users(type(value)) else None]


def _captured(function: types.FunctionType) -> list[Any]:
    """Its closure. For a user's function, also the globals that it names, but none of the counters that it sets."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the cell is empty
            values[name] = cell.cell_contents
    if not _is_users(function):
        return list(values.values())
    steps = list(_steps(function.__code__))
    values |= {step.argval: function.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"}
    counters = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    found = [value for name, value in values.items() if name not in counters]
    for name in (step.argval for step in steps if step.opname == "LOAD_ATTR"):  # such as `settings.CUT`
        found += [vars(held).get(name) for held in found if isinstance(held, types.ModuleType) and _is_users(held)]
    return found


def _steps(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _steps(inner)


def _is_ours(definition: Any) -> bool:
    return str(definition.__module__).startswith("hepnest.")


def _is_users(definition: Any) -> bool:
    """Whether a module, class or function is neither ours, nor Python's, nor an installed package's."""
    name = definition.__name__ if isinstance(definition, types.ModuleType) else str(definition.__module__)
    if (package := name.partition(".")[0]) == "hepnest" or package in sys.stdlib_module_names:
        return False
    return "-packages" not in str(getattr(sys.modules.get(package), "__file__", ""))


def _hashed(parts: list[bytes]) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()[:16]
