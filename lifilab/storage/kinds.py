"""Telling files apart by their first bytes and their names."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
    b"TDSm": "tdms",
}
_SUFFIXES = {
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".mat": "mat",
    ".wav": "wav",
    ".npy": "npy",
    ".npz": "npy",
    ".tdms": "tdms",
    **dict.fromkeys((".bin", ".wfm", ".trc", ".isf", ".hdr"), "scope"),
}
# Many loggers give the name .xls to plain text, so a workbook needs its first bytes too.
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNREAD = {
    ".psdata": "a PicoScope data file; save it from PicoScope as CSV or MATLAB",
    ".sal .logicdata": "a Saleae capture; export its analog channels as CSV",
    ".sr": "a sigrok session; export it as CSV or WAV",
    ".dwf3work .dwf3scope": "a WaveForms workspace; export the acquisition as CSV",
    ".lsf": "a GW Instek binary file; save the waveform as CSV",
    ".wdf": "a Yokogawa WDF file; save the waveform as CSV",
    ".wvf": "the samples of a Yokogawa pair; give the .hdr file beside it",
    ".tdms_index": "the index of a TDMS file; give the .tdms file beside it",
    ".mp3 .m4a .aac .ogg .opus .flac .aif .aiff": "audio in another format than WAV; save as WAV",
    ".png .jpg .jpeg .bmp .gif .tif .tiff": "a picture; save the numbers as CSV",
    ".pdf .doc .docx .fig": "a document; save the numbers as CSV",
    ".zip .gz .bz2 .xz .7z .rar .tar": "an archive; unpack it first",
    ".pkl .pickle .pt .joblib": "a pickle, which is never opened; save it as CSV or .npy",
    ".parquet .feather": "an Arrow table; save it as CSV",
    ".json .jsonl .xml": "structured text, not a table; save it as CSV",
    ".toml": "a rig, a plan or a link's profile, not data",
    ".numbers": "an Apple Numbers document; export it as CSV or .xlsx",
    ".bag .db3 .mcap": "a ROS bag; export its poses as a TUM file, or its readings as CSV",
    ".c3d .tak .qtm": "a motion-capture recording; export it as CSV or TSV",
}
ARRAY_CONTAINERS = ("hdf5", "mat", "npy", "tdms")


def existing_file(path: StrPath) -> Path:
    """The path, once it is known to be a file with something in it."""
    found = Path(path)
    if not found.is_file():
        raise InputError(f"{found}: {'it is a folder' if found.is_dir() else 'no such file'}")
    if not found.stat().st_size:
        raise InputError(f"{found} is empty")
    return found


def container_of(path: StrPath) -> str:
    """One of `ARRAY_CONTAINERS`, "wav", "scope" (a maker's binary), "workbook" and "text".

    A damaged file is taken at its suffix. A format that is not read is refused by name.
    """
    found = existing_file(path)
    with found.open("rb") as file:
        signature = file.read(4)
    suffix = found.suffix.lower()
    if container := _SIGNATURES.get(signature) or _SUFFIXES.get(suffix):
        return container
    for suffixes, advice in _UNREAD.items():
        if suffix in suffixes.split():
            raise InputError(f"{found} is not read: it is {advice}")
    return "workbook" if signature in _WORKBOOK_SIGNATURES else "text"


def is_own_file(path: StrPath) -> bool:
    """Whether lifilab wrote this MATLAB or HDF5 file. A damaged HDF5 file counts as its own."""
    container = container_of(path)
    if container == "hdf5":
        import h5py

        from lifilab.support.hdf5 import file_kind

        with suppress(OSError), h5py.File(path, "r", locking=False):
            return file_kind(Path(path)) is not None
        return True
    if container == "mat":
        from scipy.io import whosmat

        with suppress(Exception):  # Reading it as another's file then names the damage.
            return "format_version" in (name for name, _, _ in whosmat(path, appendmat=False))
    return False


@contextmanager
def reporting_faults(path: StrPath, wanted: str) -> Iterator[None]:
    """Another library's reader raises whatever a damaged file leads it to. Name the file instead.

    `wanted` is what the file should have been, such as "a MAT-file".
    """
    try:
        yield
    except (InputError, PermissionError):
        raise
    except MemoryError as error:
        raise InputError(f"{path} is damaged, or claims more data than memory holds") from error
    except Exception as error:
        cause = str(error).strip()[:100]
        raise InputError(f"{path} is truncated or damaged, or is not {wanted} ({cause})") from error
