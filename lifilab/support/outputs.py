"""Writing an output file whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lifilab.errors import StorageError

StrPath = str | os.PathLike[str]


def require_writable(path: StrPath, *, overwrite: bool = False) -> Path:
    """Refuse an output that would fail or destroy something. Call it before long work."""
    target = Path(path)
    if target.is_dir():
        raise StorageError(f"cannot write {target}: it is a folder")
    if not target.parent.is_dir():
        raise StorageError(f"cannot write {target}: there is no folder {target.parent}")
    if not os.access(target.parent, os.W_OK):
        raise StorageError(f"cannot write {target}: no permission to write in {target.parent}")
    if target.exists():
        if _is_recording(target):
            raise StorageError(f"{target} is a recording, which is never overwritten")
        if not overwrite:
            raise StorageError(
                f"{target} exists already; choose another name, or overwrite it",
                setting="overwrite",
            )
        if not target.is_file():
            raise StorageError(f"cannot write {target}: it is not a plain file")
    return target


def output_folder(path: StrPath, names: Iterable[str], overwrite: bool = False) -> Path:
    """Make the folder, and check that files of these names can be written in it."""
    folder = Path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = "it is a file" if folder.is_file() else error.strerror
        raise StorageError(f"cannot write into {folder}: {cause}") from error
    for name in names:
        require_writable(folder / name, overwrite=overwrite)
    return folder


@contextmanager
def new_file(path: StrPath, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that becomes `path` if the block succeeds."""
    with replacing(require_writable(path, overwrite=overwrite)) as scratch:
        yield scratch


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """`new_file` without its checks."""
    scratch = target.with_name(f".{target.stem}.{secrets.token_hex(4)}.part{target.suffix}")
    try:
        yield scratch
        scratch.replace(target)
    except OSError as error:
        if error.filename and Path(error.filename).name != scratch.name:
            raise  # The block could not read its input.
        raise StorageError(f"cannot write {target}: {error.strerror or error}") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def _is_recording(path: Path) -> bool:
    from lifilab.support.hdf5 import RECORDING, file_kind

    return file_kind(path) == RECORDING
