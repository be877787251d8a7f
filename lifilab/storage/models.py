"""Saving and loading trained models of every kind."""

from pathlib import Path
from typing import Any

from lifilab.core.model import Model
from lifilab.errors import InputError
from lifilab.storage.model_file import ModelFile, read_model_file, write_model_file
from lifilab.support.hdf5 import reporting_damage
from lifilab.support.outputs import StrPath
from lifilab.support.registry import method_class


def save_model(model: Model, path: StrPath, overwrite: bool = False) -> None:
    """Write a trained estimator, pose predictor or state predictor. Nothing is pickled."""
    owner = method_class(model.kind, model.method)
    if repr(owner) != repr(type(model)):  # By name, since a notebook may define a class anew.
        raise InputError(
            f"cannot save this {type(model).__name__}: its method name {model.method!r} belongs "
            f"to {owner.__module__}.{owner.__name__}; give it a name of its own"
        )
    write_model_file(path, ModelFile(model.kind, model.method, *model.to_state()), overwrite)


def load_model(path: StrPath, kind: str | None = None) -> Any:
    """The model in a file from this release or an earlier one.

    With `kind` ("estimator", "pose predictor" or "state predictor"), any other kind is refused.
    """
    stored = read_model_file(path)
    if kind not in (None, stored.kind):
        raise InputError(f"{path} holds the {stored.kind} {stored.method}, which is no {kind}")
    with reporting_damage(Path(path)):
        try:
            model_class = method_class(stored.kind, stored.method)
            model = model_class.from_state(stored.settings, stored.state)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    model.method = stored.method
    return model
