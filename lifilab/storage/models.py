"""Saving and loading position estimators.

An estimator's learned attributes may be arrays, numbers, text, tuples of text, None, and dicts or
dataclasses of these. A dataclass is rebuilt from the annotation of the attribute that holds it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, get_args, get_type_hints

from numpy.typing import NDArray

from lifilab.errors import InputError
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.methods.registry import METHODS, make_estimator
from lifilab.rig.layout import Layout
from lifilab.storage.model_file import read_model_file, write_model_file
from lifilab.support.outputs import StrPath

_NONE = "<none>"


def save_model(model: Estimator, path: StrPath, overwrite: bool = False) -> None:
    model.require_fitted()
    settings = model.get_params()
    learned = {name: value for name, value in vars(model).items() if name.endswith("_")}
    arrays = dict(_flatten(learned | {"layout": settings.pop("layout")}))
    write_model_file(path, model.method, settings, arrays, overwrite)


def load_model(path: StrPath) -> Estimator:
    method, settings, arrays = read_model_file(path)
    if method not in METHODS:
        found = "a pose predictor" if method.startswith("pose-") else f"a {method!r} model"
        raise InputError(f"{path} is {found}, not a positioning model that this release has")
    model = make_estimator(method, **settings)
    types = get_type_hints(type(model)) | {"layout": Layout}
    try:
        vars(model).update(_rebuild(_nest(arrays), types))
    except TypeError as error:
        raise InputError(f"{path} does not hold what this release's {method} needs") from error
    return model


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in fields(value)}
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}/")
        else:
            yield prefix + name, _NONE if value is None else value


def _nest(arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for path, array in arrays.items():
        *groups, name = path.split("/")
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
        if array.ndim == 0:
            branch[name] = None if array.item() == _NONE else array.item()
        else:
            branch[name] = tuple(array.tolist()) if array.dtype.kind == "U" else array
    return tree


def _rebuild(tree: dict[str, Any], types: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in tree.items():
        for kind in (types.get(name), *get_args(types.get(name))):
            if isinstance(value, dict) and isinstance(kind, type) and is_dataclass(kind):
                tree[name] = kind(**_rebuild(value, get_type_hints(kind)))
    return tree
