"""Named arrays, as MATLAB, HDF5, NumPy and LabVIEW's TDMS files hold them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lifilab.errors import InputError
from lifilab.storage.cells import key_of
from lifilab.storage.kinds import container_of, reporting_faults
from lifilab.support.limits import MAX_RECORD_SAMPLES, require_within


class Variable(NamedTuple):
    """An array of numbers or of text, without axes of length one.

    `group` is the name of the structure that holds it. `settings` are its attributes and the
    single values stored beside and above it, under the `key_of` their names.
    """

    name: str
    group: str
    values: NDArray[Any]
    settings: Mapping[str, Any]

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.kind in "iuf"


class _Group(NamedTuple):
    members: Mapping[str, Any]
    attributes: Mapping[str, Any]


class _Array(NamedTuple):
    values: Any
    attributes: Mapping[str, Any]


def read_variables(path: Path) -> list[Variable]:
    """Every array in the file, in the order stored. A plain .npy file's has no name."""
    container = container_of(path)
    read, wanted = {
        "mat": (_read_mat, "a MAT-file"),
        "hdf5": (_read_hdf5, "an HDF5 file"),
        "npy": (_read_numpy, "an array of numbers"),
        "tdms": (_read_tdms, "a TDMS file"),
    }[container]
    with reporting_faults(path, wanted):
        return list(_flatten(read(path), "", {}))


def _flatten(group: _Group, name: str, above: Mapping[str, Any]) -> Iterator[Variable]:
    arrays = {
        key: member if isinstance(member, _Array) else _Array(member, {})
        for key, member in group.members.items()
        if not isinstance(member, _Group)
    }
    beside = {key: array.values for key, array in arrays.items()}
    settings = {**above, **_single_values(group.attributes), **_single_values(beside)}
    for key, member in group.members.items():
        if isinstance(member, _Group):
            yield from _flatten(member, key, settings)
        elif (values := np.asarray(beside[key]).squeeze()).size > 1:
            yield Variable(key, name, values, settings | _single_values(arrays[key].attributes))


def _single_values(named: Mapping[str, Any]) -> dict[str, Any]:
    found = {key_of(k): np.asarray(v).item() for k, v in named.items() if np.size(v) == 1}
    return {key: v.decode("latin-1") if isinstance(v, bytes) else v for key, v in found.items()}


def _read_numpy(path: Path) -> _Group:
    found = np.load(path, mmap_mode="r", allow_pickle=False)
    if not isinstance(found, np.ndarray):
        with found:
            return _Group(dict(found), {})
    names = found.dtype.names
    return _Group({name: found[name] for name in names} if names else {"": found}, {})


def _read_mat(path: Path) -> _Group:
    import h5py
    from scipy.io import loadmat

    def convert(value: Any) -> Any:
        if isinstance(value, dict):
            return _Group({k: convert(v) for k, v in value.items() if k[:2] != "__"}, {})
        return np.asarray(value, object) if isinstance(value, list) else value

    if h5py.is_hdf5(path):  # As MATLAB saves with -v7.3.
        return _read_hdf5(path)
    return convert(loadmat(path, appendmat=False, simplify_cells=True))


def _read_hdf5(path: Path) -> _Group:
    import h5py

    from lifilab.support.hdf5 import require_stored

    def convert(name: str, item: Any) -> Any:
        if isinstance(item, h5py.Group):
            inside = (key for key in item if isinstance(item.get(key, getlink=True), h5py.HardLink))
            return _Group({k: convert(k, item[k]) for k in inside if k[0] != "#"}, dict(item.attrs))
        require_within(item.size or 0, MAX_RECORD_SAMPLES, f"values in {path}'s {name}")
        require_stored(item)
        kind = item.attrs.get("MATLAB_class")
        if kind == b"char":
            return "".join(map(chr, item[()].ravel()))
        if kind == b"cell":
            return np.array([convert(name, item.file[cell]) for cell in item[()].ravel()], object)
        # MATLAB stores its matrices transposed.
        return _Array(item[()] if kind is None else item[()].T, dict(item.attrs))

    with h5py.File(path, "r", locking=False) as file:
        return convert("", file)


def _read_tdms(path: Path) -> _Group:
    from nptdms import TdmsFile

    file = TdmsFile.read(path)
    if file.file_status.incomplete_final_segment:
        raise InputError(f"{path} is truncated")
    groups = {
        group.name: _Group(
            {c.name: _Array(c[:], c.properties) for c in group.channels()}, group.properties
        )
        for group in file.groups()
    }
    return _Group(groups, file.properties)
