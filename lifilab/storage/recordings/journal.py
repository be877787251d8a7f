"""Checksummed records appended after the end of an HDF5 file.

HDF5 rewrites its own structures as datasets grow, so a kill at the wrong write can lose all of
them. Appending touches nothing that is already stored.
"""

import io
import mmap
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from lifilab.errors import InputError

SPARE_BYTES = 4096  # Kept after the last record, so that a full disk can still be noted.
BYTES_AT_ONCE = 1 << 20  # Read or copied at a time, so that memory stays flat.

_MARK = b"LIFJ"
_HEAD = struct.Struct("<4sIQ")  # Mark, CRC-32 of the payload, and its length.
_HDF5_END_ADDRESS = 40  # Where a version 0 superblock keeps the file's length.


class JournalWriter:
    """Appends records to a file from the byte `offset` on."""

    def __init__(self, path: Path, offset: int) -> None:
        self._file = path.open("r+b", buffering=0)
        self._end = offset

    def append(self, payload: bytes, *, last: bool = False) -> None:
        """On return the record is on the disk. After an error, the next one takes its place."""
        record = _HEAD.pack(_MARK, zlib.crc32(payload), len(payload)) + payload
        self._write(self._end, record + bytes(0 if last else SPARE_BYTES))
        os.fsync(self._file.fileno())
        # HDF5 tools that open a file for writing cut off whatever lies past this address.
        self._write(_HDF5_END_ADDRESS, struct.pack("<Q", self._end + len(record)))
        self._end += len(record)

    def close(self) -> None:
        self._file.close()

    def _write(self, offset: int, data: bytes) -> None:
        self._file.seek(offset)
        left = memoryview(data)
        while left:
            left = left[self._file.write(left) :]


def records(file: io.FileIO, offset: int) -> Iterator[tuple[int, bytes]]:
    """Each whole record's payload and where it starts. A last record that was cut is left out."""
    size = os.fstat(file.fileno()).st_size
    while offset < size:
        payload = _payload_at(file, offset, size)
        if payload is None and _any_record_after(file, offset, size):
            payload = _payload_at(file, offset, size)  # A writer may have just finished it.
            if payload is None:
                raise InputError(f"{file.name} is damaged at byte {offset:,}")
        if payload is None:
            return
        yield offset + _HEAD.size, payload
        offset += _HEAD.size + len(payload)


def read_at(file: io.FileIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def _payload_at(file: io.FileIO, offset: int, size: int) -> bytes | None:
    mark, checksum, length = _HEAD.unpack(read_at(file, offset, _HEAD.size).ljust(_HEAD.size))
    if mark != _MARK or not 0 < length <= size - offset:
        return None
    payload = file.read(length)
    return payload if zlib.crc32(payload) == checksum else None


def _any_record_after(file: io.FileIO, offset: int, size: int) -> bool:
    with mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as contents:
        while (offset := contents.find(_MARK, offset + 1)) >= 0:
            if _payload_at(file, offset, size) is not None:
                return True
    return False
