"""Telling files apart by their first bytes."""

from pathlib import Path

from lifilab.errors import InputError
from lifilab.support.outputs import StrPath

_SIGNATURES = {
    b"\x89HDF": "hdf5",
    b"MATL": "mat",
    b"RIFF": "wav",
    b"RIFX": "wav",
    b"RF64": "wav",
    b"\x93NUM": "npy",
}
_SUFFIXES = {".h5": "hdf5", ".hdf5": "hdf5", ".mat": "mat", ".wav": "wav", ".npy": "npy"}


def existing_file(path: StrPath) -> Path:
    found = Path(path)
    if not found.is_file():
        raise InputError(f"{found}: {'it is a folder' if found.is_dir() else 'no such file'}")
    if not found.stat().st_size:
        raise InputError(f"{found} is empty")
    return found


def container_of(path: StrPath) -> str:
    """One of "hdf5", "mat", "wav", "npy" and "text". A damaged file is taken at its suffix."""
    found = existing_file(path)
    with found.open("rb") as file:
        return _SIGNATURES.get(file.read(4)) or _SUFFIXES.get(found.suffix.lower(), "text")
