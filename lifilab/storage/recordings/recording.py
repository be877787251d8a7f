"""Reading a recording, however its run ended."""

import io
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lifilab.core.frame import NO_POINT, PER_COLUMN, Frame
from lifilab.core.imu import ImuSamples
from lifilab.core.readings import FRAME_FIELDS, Readings, frame_readings
from lifilab.errors import InputError
from lifilab.rig.files import parse_rig
from lifilab.storage.recordings.columns import IMU, Values, blank, standard_columns, to_frame
from lifilab.storage.recordings.contents import Contents, Event
from lifilab.support.hdf5 import RECORDING, open_hdf5, reporting_damage
from lifilab.support.outputs import StrPath

RECORDING_VERSION = 2
UNFINISHED = "unfinished"
_ROWS_AT_ONCE = 4096
_SAMPLES_AT_ONCE = 1_000_000


class Recording:
    """A recording of any version. Frames are read when they are asked for.

    `names` are the columns of RSS. `declared` describes each column of frames that the file has,
    and `streams` those of each side stream. A run that is still going is seen as it was on opening.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        with ExitStack() as opened, reporting_damage(self.path):
            file = opened.enter_context(open_hdf5(self.path, RECORDING, RECORDING_VERSION))
            self.rig = parse_rig(file["rig"].asstr()[()], f"the rig in {self.path}")
            self.plan: str = file["plan"].asstr()[()]
            self.instruments: dict[str, Any] = json.loads(file["instruments"][()])
            self.waveforms = str(file.attrs["waveforms"])
            self.simulated = bool(file.attrs["simulated"])
            self.software_version = str(file.attrs["software_version"])
            self.journal_offset = int(file.attrs["journal_offset"])
            raw = opened.enter_context(io.FileIO(self.path))
            self.contents = contents = Contents(file, raw, self.journal_offset)
            self.close = opened.pop_all().close
        self.names = self.rig.columns
        self.declared = contents.frames.columns
        self.streams = {name: table.columns for name, table in contents.streams.items()}
        self.events = contents.stored_events + contents.later_events
        self.outcome, self.reason = outcome_of(self.events)
        self.skipped = {event["point"] for event in self.events if event["event"] == "skipped"}
        self._amendments = [event for event in contents.later_events if event["event"] == "amended"]
        self._known = standard_columns(self.rig) | dict(self.declared)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self.contents.frames)

    def column(self, name: str, rows: slice = slice(None)) -> NDArray[Any]:
        """One value for each frame, such as "rss" (frames, columns) or "truth_m" (frames, 3)."""
        values = self.columns([name], rows)[name]
        return values.astype(bool) if name == "discarded" else values

    def columns(self, names: Sequence[str], rows: slice = slice(None)) -> Values:
        """Several columns at once. A standard one that the file lacks reads as unknown."""
        wanted = range(len(self))[rows]
        ends = (wanted[0], wanted[-1]) if wanted else None
        found = self._read(names, min(ends), max(ends) + 1) if ends else self._read(names, 0, 0)
        for name in found.keys() & PER_COLUMN:
            found[name] = found[name].reshape(-1, len(self.names))
        return {name: values[:: wanted.step] for name, values in found.items()}

    def stream(self, name: str, rows: slice = slice(None)) -> Values:
        """Consecutive rows of a side stream, as one array for each of its columns."""
        if (table := self.contents.streams.get(name)) is None:
            raise InputError(f"{self.path} has no stream {name!r}")
        start, stop, _ = rows.indices(len(table))
        with reporting_damage(self.path):
            return table.read(list(table.columns), start, max(start, stop))

    def imu(self) -> ImuSamples | None:
        """Every sample of the IMU, or None if the run had none."""
        return _imu_samples(self.stream(IMU)) if IMU in self.streams else None

    def frame(self, index: int) -> Frame:
        """One frame, with its waveforms. A negative index counts from the end."""
        index = range(len(self))[index]
        return next(self.frames(index, index + 1))

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        """Every frame with its waveforms, discarded ones included."""
        for first, values, samples in self.blocks(start, stop):
            imu = self._imu_of(range(first, first + len(samples)))
            for row, waveforms in enumerate(samples):
                own = {name: column[row] for name, column in values.items()}
                yield to_frame(first + row, own, waveforms, imu[row])

    def blocks(
        self, start: int = 0, stop: int | None = None
    ) -> Iterator[tuple[int, Values, list[list[NDArray[Any]]]]]:
        """A few megabytes of frames at a time.

        Each block is its first frame's number, every column with one row for each frame, and each
        frame's samples as one array for each detector.
        """
        contents, stored = self.contents, self.contents.frames.stored
        stop = len(self) if stop is None else min(stop, len(self))
        step = min(_SAMPLES_AT_ONCE * len(self) // (contents.sample_count + 1) + 1, _ROWS_AT_ONCE)
        while start < stop:
            end = min(start + step, stop, stored if start < stored else stop)
            values = self._read(list(self._known), start, end)
            with reporting_damage(self.path):
                samples = contents.samples(start, values)
            yield start, values, samples
            start = end

    def readings(self, rows: slice | None = None) -> Readings:
        """Every frame that was not discarded, or else just these `rows` with their IMU samples."""
        columns: dict[str, Any] = self.columns([*FRAME_FIELDS, "discarded"], rows or slice(None))
        if rows:
            columns["imu"] = self._imu_of(range(len(self))[rows])
        readings = frame_readings(self.names, self.rig.column_duties, columns)
        discarded = columns["discarded"] != 0
        return readings.rows(~discarded) if not rows and discarded.any() else readings

    def summary(self) -> dict[str, Any]:
        """Plain values that describe the run, for a person to read."""
        columns = self.columns(["point", "discarded", "flags"])
        points = columns["point"][(columns["point"] != NO_POINT) & (columns["discarded"] == 0)]
        times = [*self.column("time_s", slice(1)), *self.column("time_s", slice(-1, None))]
        return {
            "frames": len(self),
            "duration_s": float(times[-1] - times[0]) if times else 0.0,
            "outcome": self.outcome,
            "reason": self.reason,
            "started": self.events[0]["utc"],
            "rig": self.rig.name,
            "simulated": self.simulated,
            "leds": list(self.names),
            "points": len(np.unique(points)),
            "flagged_frames": int(columns["flags"].any(axis=1).sum()),
            "discarded_frames": int(np.count_nonzero(columns["discarded"])),
            "waveforms": self.waveforms,
            "streams": {name: len(table) for name, table in self.contents.streams.items()},
            "instruments": self.instruments,
            "software_version": self.software_version,
        }

    def _read(self, names: Sequence[str], start: int, stop: int) -> Values:
        """Columns in their declared shapes, with the corrections that the journal holds."""
        if unknown := [name for name in names if name not in self._known]:
            raise InputError(f"{self.path} has no column {unknown[0]!r}")
        needed = {*names, "point"} if self._amendments else set(names)
        with reporting_damage(self.path):
            values = self.contents.frames.read([*needed & self.declared.keys()], start, stop)
        values |= {name: self._assumed(name, stop - start) for name in needed - values.keys()}
        for amendment in self._amendments:
            earlier = np.arange(start, stop) < amendment["frame"]
            for name in amendment.keys() & values.keys() & {"truth_m", "discarded"}:
                values[name][earlier & (values["point"] == amendment["point"])] = amendment[name]
        return {name: values[name] for name in names}

    def _imu_of(self, frames: range) -> list[ImuSamples | None]:
        """The samples that came with each of these frames."""
        if IMU not in self.streams or not frames:
            return [None] * len(frames)
        with reporting_damage(self.path):
            ends = min(frames), max(frames) + 1
            rows = slice(*(self.contents.streams[IMU].first_at_least("frame", end) for end in ends))
        values = self.stream(IMU, rows)
        starts, stops = (values["frame"].searchsorted(frames, side) for side in ("left", "right"))
        samples = _imu_samples(values)
        return [
            samples.rows(slice(a, b)) if b > a else None for a, b in zip(starts, stops, strict=True)
        ]

    def _assumed(self, name: str, rows: int) -> NDArray[Any]:
        values = blank(self._known[name], rows)
        if name == "point":
            values[:] = NO_POINT
        elif name in ("tone_hz", "duty"):
            values.flat[:] = [getattr(self.rig.leds[led], name) for led in self.rig.column_leds]
        return values


def _imu_samples(values: Values) -> ImuSamples:
    return ImuSamples(values["time_s"], values["gyro_rad_per_s"], values["accel_m_per_s2"])


def outcome_of(events: Sequence[Event]) -> tuple[str, str]:
    """How the run ended, and why."""
    last = events[-1]
    return (last["outcome"], last["reason"]) if last["event"] == "ended" else (UNFINISHED, "")
