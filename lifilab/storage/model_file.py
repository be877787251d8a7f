"""The HDF5 file that holds any trained model: a method's name, its settings and its arrays."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lifilab.support.hdf5 import MODEL, create_hdf5, read_hdf5
from lifilab.support.limits import require_within
from lifilab.support.outputs import StrPath, new_file

MODEL_VERSION = 1
MAX_MODEL_BYTES = 4_000_000_000


class ModelFile(NamedTuple):
    method: str
    settings: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


def write_model_file(
    path: StrPath,
    method: str,
    settings: Mapping[str, Any],
    arrays: Mapping[str, ArrayLike],
    overwrite: bool = False,
) -> None:
    """`settings` are stored as JSON. `arrays` hold numbers or text; a "/" in a name nests them."""
    values = {name: np.asarray(array) for name, array in arrays.items()}
    text = json.dumps(dict(settings), default=lambda number: number.tolist())
    with (
        new_file(path, overwrite=overwrite) as scratch,
        create_hdf5(scratch, MODEL, MODEL_VERSION) as file,
    ):
        file.attrs["method"] = method
        file.attrs["crc32"] = _checksum(text, values)
        file["settings"] = text
        group = file.create_group("arrays")
        for name, array in values.items():
            group[name] = np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array


def read_model_file(path: StrPath) -> ModelFile:
    with read_hdf5(Path(path), MODEL, MODEL_VERSION) as file:
        datasets = _datasets(file)
        require_within(sum(d.nbytes for d in datasets.values()), MAX_MODEL_BYTES, "bytes of model")
        arrays = {name: _array(dataset) for name, dataset in datasets.items()}
        text = file["settings"].asstr()[()]
        if _checksum(text, arrays) != file.attrs["crc32"]:
            raise ValueError("its checksum is wrong")
        return ModelFile(str(file.attrs["method"]), json.loads(text), arrays)


def model_summary(path: StrPath) -> dict[str, Any]:
    """What `lifilab info` shows."""
    method, settings, arrays = read_model_file(path)
    with read_hdf5(Path(path), MODEL, MODEL_VERSION) as file:
        summary = {
            "kind": MODEL,
            "format_version": int(file.attrs["format_version"]),
            "software_version": str(file.attrs["software_version"]),
            "method": method,
            "settings": settings,
        }
    return summary | ({"leds": arrays["names_"].tolist()} if "names_" in arrays else {})


def _datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    found: dict[str, Any] = {}
    file["arrays"].visititems(found.__setitem__)
    return {name: item for name, item in found.items() if isinstance(item, h5py.Dataset)}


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
