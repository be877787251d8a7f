"""A recording's tables, whose rows lie in its datasets and then in the journal after them."""

import io
import json
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from lifilab.storage.recordings import journal
from lifilab.storage.recordings.columns import (
    STANDARD_COLUMNS,
    Column,
    Columns,
    Values,
    row_type,
    sample_type,
)
from lifilab.support.hdf5 import require_stored

Event = dict[str, Any]
FRAMES, EVENT, STREAM = b"F", b"E", b"S"  # The first byte of each part of a journal record.
SAMPLES = "waveforms/samples"


class Table:
    """Rows of `columns`. Of those in the journal, only their places are kept in memory."""

    def __init__(
        self, columns: Columns, datasets: Mapping[str, h5py.Dataset], file: io.FileIO
    ) -> None:
        self.columns, self.dtype = columns, row_type(columns)
        self.stored = max(map(len, datasets.values()), default=0)
        for name, dataset in datasets.items():
            require_stored(dataset)
            if len(dataset) < self.stored:
                raise ValueError(f"its column {name} has {len(dataset):,} of {self.stored:,} rows")
        self._datasets, self._file = datasets, file
        # Run k of journalled rows is bounds[k] to bounds[k + 1], and begins at byte offsets[k].
        self._bounds = array("q", [self.stored])
        self.offsets = array("q")

    def __len__(self) -> int:
        return self._bounds[-1]

    def add_run(self, offset: int, rows: int) -> None:
        """Note that the next `rows` rows lie together in the journal, from the byte `offset`."""
        self.offsets.append(offset)
        self._bounds.append(len(self) + rows)

    def read(self, names: Sequence[str], start: int, stop: int) -> Values:
        """These columns' rows from `start` up to `stop`, wherever they lie."""
        values = {name: np.empty(stop - start, self.dtype[name]) for name in names}
        split = min(max(self.stored, start), stop)
        for name in names if start < split else ():
            values[name][: split - start] = self._datasets[name][start:split]
        step = journal.BYTES_AT_ONCE // self.dtype.itemsize + 1
        for first in range(split, stop, step):
            rows = self._journalled(first, min(first + step, stop))
            for name in names:
                values[name][first - start :][: len(rows)] = rows[name]
        return values

    def first_at_least(self, name: str, value: float) -> int:
        """The first row that reaches `value`, in a column that never falls."""
        return bisect_left(
            range(len(self)), value, key=lambda row: self.read([name], row, row + 1)[name][0]
        )

    def _journalled(self, start: int, stop: int) -> NDArray[np.void]:
        bounds, size, pieces = self._bounds, self.dtype.itemsize, []
        for run in range(bisect_right(bounds, start) - 1, bisect_left(bounds, stop)):
            first, last = max(start, bounds[run]), min(stop, bounds[run + 1])
            offset = self.offsets[run] + (first - bounds[run]) * size
            pieces.append(journal.read_at(self._file, offset, (last - first) * size))
        return np.frombuffer(b"".join(pieces), self.dtype)


class Contents:
    """Every table, waveform and event of one file, which is open both as HDF5 and as bytes."""

    def __init__(self, hdf5: h5py.File, file: io.FileIO, journal_offset: int) -> None:
        self._file = file
        datasets = {**hdf5["frames"], **hdf5.get("waveforms", {})}
        self._samples = datasets.pop("samples", np.empty(0, "u1"))
        self.frames = self._table(datasets)
        self.streams = {name: self._table(group) for name, group in hdf5.get("streams", {}).items()}
        self.sample_count = len(self._samples)
        self.sample_types = {self._samples.dtype} if self.sample_count else set()
        self.stored_events: list[Event] = [json.loads(event) for event in hdf5["events"]]
        self.later_events: list[Event] = []
        for offset, payload in journal.records(file, journal_offset):
            self._index(offset, payload)

    def samples(self, start: int, values: Values) -> list[list[NDArray[Any]]]:
        """Each detector's samples, for consecutive frames that are all stored or all journalled."""
        counts, types = values["sample_count"], map(sample_type, values["sample_type"].flat)
        counts = counts.reshape(len(counts), -1)
        if start < self.frames.stored:
            first = values["first_sample"].flat[0]
            whole = self._samples[first : first + counts.sum()]
            pieces = iter(np.split(whole, np.cumsum(counts)[:-1]))
            return [[next(pieces).astype(next(types), copy=False) for _ in row] for row in counts]
        frames = []
        for run, row in enumerate(counts, start - self.frames.stored):
            self._file.seek(self.frames.offsets[run] + self.frames.dtype.itemsize)
            sizes = zip(row, types, strict=False)
            frames.append([np.frombuffer(self._file.read(n * t.itemsize), t) for n, t in sizes])
        return frames

    def _table(self, datasets: Mapping[str, h5py.Dataset]) -> Table:
        """A file's datasets are its declaration. Those of version 1 do not state their order."""
        usual = {name: place for place, name in enumerate(STANDARD_COLUMNS)}
        datasets, columns = dict(datasets), {}
        for name in sorted(datasets, key=lambda n: datasets[n].attrs.get("order", usual.get(n, 0))):
            dataset = datasets[name]
            unit, meaning = (str(dataset.attrs.get(key, "")) for key in ("unit", "meaning"))
            columns[name] = Column(unit, meaning, dataset.dtype.str, dataset.shape[1:])
        return Table(columns, datasets, self._file)

    def _index(self, offset: int, payload: bytes) -> None:
        if payload.startswith(EVENT):
            self._index_event(json.loads(payload[len(EVENT) :]))
            return
        place = 0
        while payload.startswith(STREAM, place):
            end = payload.index(b"\n", place) + 1
            name, rows = json.loads(payload[place + len(STREAM) : end])
            self.streams[name].add_run(offset + end, rows)
            place = end + rows * self.streams[name].dtype.itemsize
        place += len(FRAMES)
        while place < len(payload):
            self.frames.add_run(offset + place, 1)
            row = np.frombuffer(payload, self.frames.dtype, 1, place)
            place += row.itemsize
            if "sample_count" in self.frames.columns and row["sample_count"].any():
                for count, code in zip(
                    row["sample_count"].flat, row["sample_type"].flat, strict=True
                ):
                    self.sample_types.add(dtype := sample_type(code))
                    self.sample_count += int(count)
                    place += int(count) * dtype.itemsize

    def _index_event(self, event: Event) -> None:
        self.later_events.append(event)
        if event["event"] == "declared":
            listed = event["columns"].items()
            columns = {
                name: Column(u, m, dtype, tuple(shape)) for name, (u, m, dtype, shape) in listed
            }
            self.streams[event["stream"]] = Table(columns, {}, self._file)
