"""A model's state: what it has learned, as plain data that a file can hold."""

import inspect
import sys
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from types import SimpleNamespace
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from lifilab.errors import InputError

State = dict[str, Any]
"""Nested dicts of arrays, numbers, text, tuples of text and None. A dataclass counts as a dict."""

Record = TypeVar("Record")
_NONE = "<none>"


def flatten(state: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    """Each value as an array, under a path such as "layout/names"."""
    for name, value in state.items():
        if is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in fields(value)}
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}/")
        else:
            yield f"{prefix}{name}", _plain_array(value, f"{prefix}{name}")


def nest(arrays: Mapping[str, NDArray[Any]]) -> State:
    """The inverse of `flatten`, except that a dataclass comes back as a dict."""
    state: State = {}
    for path, array in arrays.items():
        *groups, name = path.split("/")
        branch = state
        for group in groups:
            branch = branch.setdefault(group, {})
        if array.ndim == 0:
            branch[name] = None if array.item() == _NONE else array.item()
        else:
            branch[name] = tuple(array.tolist()) if array.dtype.kind == "U" else array
    return state


def rebuild(record: type[Record], state: State) -> Record:
    """A dataclass from the dict of its fields, with any dataclasses inside it."""
    return record(**with_dataclasses(state, record))


def with_dataclasses(state: State, owner: type) -> State:
    """`state`, with each dict that `owner` annotates as a dataclass made into one."""
    built = dict(state)
    for name, value in state.items():
        if isinstance(value, dict):
            annotation = _annotation(owner, name)
            for option in (annotation, *get_args(annotation)):
                if isinstance(option, type) and is_dataclass(option):
                    built[name] = rebuild(option, value)
    return built


def _annotation(owner: type, name: str) -> Any:
    """Only this one is resolved, since others may name what is imported for type checking alone."""
    for base in owner.__mro__:
        if name in (declared := inspect.get_annotations(base)):
            holder = SimpleNamespace(__annotations__={name: declared[name]})
            return get_type_hints(holder, vars(sys.modules[base.__module__]))[name]
    return None


def _plain_array(value: Any, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(_NONE if value is None else value)
    except (ValueError, TypeError, RuntimeError):
        array = np.empty(0, object)
    if array.dtype.kind not in "biufcU":
        raise InputError(
            f"cannot save {name}, a {type(value).__name__}: a model's state holds only arrays, "
            "numbers and text, and dicts or dataclasses of these"
        )
    return array
