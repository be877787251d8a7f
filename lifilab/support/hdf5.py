"""What all of lifilab's HDF5 files share: a kind, a format version and guarded writing."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from lifilab import __version__
from lifilab.errors import InputError
from lifilab.support.limits import require_known_version

RECORDING = "recording"
MODEL = "model"
_CHUNK_CACHE_BYTES = 1 << 18  # For each dataset. HDF5's default is megabytes.
_MOST_COMPRESSION = 1100  # No data deflates by more.
_UNSTORED_BYTES = 10_000  # A small dataset may be left at its fill value, which takes no space.


def file_kind(path: Path) -> str | None:
    """The kind of a lifilab HDF5 file, such as "recording"; None for any other file."""
    try:
        with _open(path) as file:
            return _kind(file)
    except OSError:
        return None


def open_hdf5(path: Path, kind: str, newest_version: int) -> h5py.File:
    """Open for reading, refusing what is not a `kind` that this release understands."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        file = _open(path)
    except PermissionError as error:
        raise InputError(f"{path}: no permission to read it") from error
    except OSError as error:
        fault = "is truncated or damaged" if h5py.is_hdf5(path) else f"is not a lifilab {kind}"
        raise InputError(f"{path} {fault if path.stat().st_size else 'is empty'}") from error
    try:
        if (found := _kind(file)) != kind:
            actual = f"a {found}" if found else "some other HDF5 file"
            raise InputError(f"{path} is {actual}, not a lifilab {kind}")
        require_known_version(file.attrs["format_version"], newest_version, path)
    except BaseException:
        file.close()
        raise
    return file


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Whatever goes wrong in reading an open file means that it is not as it was written."""
    try:
        yield
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error


@contextmanager
def read_hdf5(path: Path, kind: str, newest_version: int) -> Iterator[h5py.File]:
    """`open_hdf5` for a `with` block, inside which any failure is reported as damage."""
    with reporting_damage(path), open_hdf5(path, kind, newest_version) as file:
        yield file


@contextmanager
def create_hdf5(path: Path, kind: str, version: int) -> Iterator[h5py.File]:
    """Create a new, stamped file. A full disk raises OSError when the block ends."""
    with _ForgivingFile(path, "x+") as raw:
        try:
            with h5py.File(
                raw, "w", libver=("earliest", "latest"), rdcc_nbytes=_CHUNK_CACHE_BYTES
            ) as file:
                file.attrs["format"] = f"lifilab-{kind}"
                file.attrs["format_version"] = version
                file.attrs["software_version"] = __version__
                yield file
        finally:
            if raw.failure:
                raise raw.failure
        os.fsync(raw.fileno())


def require_stored(dataset: h5py.Dataset) -> None:
    """Refuse a dataset that claims far more than the file holds, before it can fill the memory."""
    if dataset.nbytes > _MOST_COMPRESSION * (dataset.id.get_storage_size() + _UNSTORED_BYTES):
        raise InputError(
            f"{dataset.file.filename} is damaged: its {dataset.name} claims {dataset.size:,} "
            "values, which it does not hold"
        )


def _open(path: Path) -> h5py.File:
    while True:
        size = path.stat().st_size
        try:
            return h5py.File(path, "r", locking=False, rdcc_nbytes=_CHUNK_CACHE_BYTES)
        except OSError:
            # A recording that grows while it is being opened looks truncated.
            if path.stat().st_size == size:
                raise


def _kind(file: h5py.File) -> str | None:
    stamp = str(file.attrs.get("format", ""))
    return stamp.removeprefix("lifilab-") if stamp.startswith("lifilab-") else None


class _ForgivingFile(io.FileIO):
    """Keeps write errors from the HDF5 library, which crashes the process on a full disk."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        whole = left = memoryview(data).cast("B")
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0
