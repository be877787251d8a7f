"""The two places where a recording's frames can be: its datasets, and the journal after them."""

import io
import json
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from lifilab.storage.recordings import journal
from lifilab.storage.recordings.frame_rows import COLUMNS, Rows, dataset_path, sample_type

Event = dict[str, Any]
FRAMES, EVENT = b"F", b"E"  # A journal record's first byte.
SAMPLES = "waveforms/samples"


class StoredFrames:
    def __init__(self, file: h5py.File) -> None:
        self._columns = {name: file[dataset_path(name)] for name in COLUMNS}
        self._samples = file[SAMPLES]
        self.count = len(self._columns["time_s"])
        self.sample_count = len(self._samples)
        self.sample_types = {self._samples.dtype} if self.sample_count else set()

    def read(self, rows: range, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        return {name: self._columns[name][rows.start : rows.stop : rows.step] for name in names}

    def samples(self, rows: Rows) -> list[NDArray[Any]]:
        """The waveforms of consecutive rows, in one read."""
        first, counts = rows["first_sample"][0], rows["sample_count"]
        pieces = np.split(self._samples[first : first + counts.sum()], np.cumsum(counts)[:-1])
        return [
            piece.astype(sample_type(row), copy=False)
            for piece, row in zip(pieces, rows, strict=True)
        ]


class JournalledFrames:
    """Keeps only where each frame is. A row's `first_sample` here is a place in the file."""

    def __init__(self, path: Path, offset: int, dtype: np.dtype[np.void]) -> None:
        self._dtype = dtype
        self._file = io.FileIO(path)
        self._offsets = array("q")
        self.events: list[Event] = []
        self.sample_count = 0
        self.sample_types: set[np.dtype[Any]] = set()
        try:
            for start, payload in journal.records(self._file, offset):
                if payload.startswith(EVENT):
                    self.events.append(json.loads(payload[len(EVENT) :]))
                else:
                    self._index(start, payload)
        except BaseException:
            self.close()
            raise
        self.count = len(self._offsets)

    def read(self, rows: range, names: Sequence[str]) -> dict[str, NDArray[Any]]:
        offsets, size = self._offsets[rows.start : rows.stop : rows.step], self._dtype.itemsize
        data = bytearray().join(journal.read_at(self._file, offset, size) for offset in offsets)
        table = np.frombuffer(data, self._dtype)
        table["first_sample"] = np.add(offsets, size)
        return {name: table[name] for name in names}

    def samples(self, rows: Rows) -> list[NDArray[Any]]:
        return [self._samples_of(row) for row in rows]

    def close(self) -> None:
        self._file.close()

    def _samples_of(self, row: np.void) -> NDArray[Any]:
        dtype = sample_type(row)
        size = row["sample_count"] * dtype.itemsize
        return np.frombuffer(journal.read_at(self._file, row["first_sample"], size), dtype)

    def _index(self, start: int, payload: bytes) -> None:
        place = len(FRAMES)
        while place < len(payload):
            self._offsets.append(start + place)
            row = np.frombuffer(payload, self._dtype, 1, place)[0]
            place += self._dtype.itemsize
            if count := int(row["sample_count"]):
                dtype = sample_type(row)
                self.sample_types.add(dtype)
                self.sample_count += count
                place += count * dtype.itemsize
