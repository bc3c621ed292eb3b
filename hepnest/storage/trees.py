"""Dataclasses to and from the nested dicts of an archive. The class is named by the reader, never by the file."""

import dataclasses
import types
import typing
from typing import Any


def to_tree(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, tuple):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        return {str(name): to_tree(item) for name, item in value.items() if item is not None}
    return value


def from_tree[T](kind: type[T], tree: Any) -> T:
    return typing.cast(T, _built(kind, tree))


def _built(kind: Any, tree: Any) -> Any:
    if tree is None:
        return None
    if isinstance(kind, types.UnionType):
        return _built(typing.get_args(kind)[0], tree)
    if typing.get_origin(kind) is tuple:
        return tuple(_built(typing.get_args(kind)[0], tree[str(k)]) for k in range(len(tree)))
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return kind(**{name: _built(hint, tree.get(name)) for name, hint in typing.get_type_hints(kind).items()})
    return tree
