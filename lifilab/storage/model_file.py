"""The HDF5 file that holds any trained model: a method's name, its settings and its state."""

import json
import tomllib
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from lifilab.errors import InputError
from lifilab.support.hdf5 import MODEL, create_hdf5, read_hdf5
from lifilab.support.limits import require_within
from lifilab.support.outputs import StrPath, new_file
from lifilab.support.registry import ESTIMATOR, POSE_PREDICTOR, STATE_PREDICTOR
from lifilab.support.state import State, flatten, nest

MODEL_VERSION = 2
MAX_MODEL_BYTES = 4_000_000_000
_VERSION_1_PREFIXES = {"pose": POSE_PREDICTOR, "mobility": STATE_PREDICTOR}


class ModelFile(NamedTuple):
    """A model as it is stored. Reading it imports no method."""

    kind: str
    method: str
    settings: dict[str, Any]
    state: State


def model_summary(path: StrPath) -> dict[str, Any]:
    """What `lifilab info` shows."""
    kind, method, settings, state = read_model_file(path)
    with read_hdf5(Path(path), MODEL, MODEL_VERSION) as file:
        summary = {
            "kind": MODEL,
            "format_version": int(file.attrs["format_version"]),
            "software_version": str(file.attrs["software_version"]),
            "model": kind,
            "method": method,
            "settings": settings,
        }
    if state.get("rig"):
        summary["rig"] = tomllib.loads(state["rig"])["name"]
    return summary | ({"leds": list(state["names_"])} if "names_" in state else {})


def write_model_file(path: StrPath, model: ModelFile, overwrite: bool = False) -> None:
    arrays = dict(flatten(model.state))
    settings = json.dumps(model.settings, default=_plain_setting)
    with (
        new_file(path, overwrite=overwrite) as scratch,
        create_hdf5(scratch, MODEL, MODEL_VERSION) as file,
    ):
        file.attrs["kind"], file.attrs["method"] = model.kind, model.method
        file.attrs["crc32"] = _checksum(settings, arrays)
        file["settings"] = settings
        group = file.create_group("arrays")
        for name, array in arrays.items():
            group[name] = np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array


def read_model_file(path: StrPath) -> ModelFile:
    with read_hdf5(Path(path), MODEL, MODEL_VERSION) as file:
        items: dict[str, Any] = {}
        file["arrays"].visititems(items.__setitem__)
        datasets = {name: item for name, item in items.items() if isinstance(item, h5py.Dataset)}
        require_within(sum(d.nbytes for d in datasets.values()), MAX_MODEL_BYTES, "bytes of model")
        arrays = {name: _array(dataset) for name, dataset in datasets.items()}
        settings, method = file["settings"].asstr()[()], str(file.attrs["method"])
        if _checksum(settings, arrays) != file.attrs["crc32"]:
            raise ValueError("its checksum is wrong")
        if file.attrs["format_version"] == 1:
            return _from_version_1(method, json.loads(settings), nest(arrays))
        return ModelFile(str(file.attrs["kind"]), method, json.loads(settings), nest(arrays))


def _from_version_1(method: str, settings: dict[str, Any], state: State) -> ModelFile:
    """Version 1 told the kinds apart by a prefix, and kept some state among the settings."""
    prefix, _, name = method.partition("-")
    kind = _VERSION_1_PREFIXES.get(prefix, ESTIMATOR)
    if kind == POSE_PREDICTOR:
        learned = {key: settings.pop(key) for key in ("losses", "snr_range")}
        state = learned | {"rig": state.pop("rig"), "weights": state}
    return ModelFile(kind, method if kind == ESTIMATOR else name, settings, state)


def _plain_setting(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise InputError(
            f"cannot save the setting {value!r}: settings must be numbers, text or lists of these"
        )
    return value.tolist()


def _array(dataset: h5py.Dataset) -> NDArray[Any]:
    array = np.asarray(dataset[()])
    return np.asarray(np.char.decode(array, "utf-8")) if array.dtype.kind == "S" else array


def _checksum(settings: str, arrays: Mapping[str, NDArray[Any]]) -> int:
    """HDF5 does not notice a changed byte, which would make a model quietly wrong."""
    crc = zlib.crc32(settings.encode())
    for name, array in sorted(arrays.items()):
        data = json.dumps(array.tolist()).encode() if array.dtype.kind == "U" else array.tobytes()
        crc = zlib.crc32(data, zlib.crc32(name.encode(), crc))
    return crc
