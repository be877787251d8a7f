"""Reading a recording, however its run ended."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lifilab.core.frame import NO_POINT, Frame
from lifilab.core.readings import FRAME_FIELDS, Readings, frame_readings
from lifilab.rig.files import parse_rig
from lifilab.storage.recordings.frame_rows import COLUMNS, Rows, row_type, to_frame
from lifilab.storage.recordings.parts import Event, JournalledFrames, StoredFrames
from lifilab.support.hdf5 import RECORDING, open_hdf5, reporting_damage
from lifilab.support.outputs import StrPath

RECORDING_VERSION = 1
UNFINISHED = "unfinished"
_ROWS_AT_ONCE = 4096
_SAMPLES_AT_ONCE = 1_000_000


class Recording:
    """Frames are read when asked for. A run that is still going is seen as it was on opening."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        with ExitStack() as opened, reporting_damage(self.path):
            file = opened.enter_context(open_hdf5(self.path, RECORDING, RECORDING_VERSION))
            self.rig = parse_rig(file["rig"].asstr()[()], f"the rig in {self.path}")
            self.names = self.rig.names
            self.plan: str = file["plan"].asstr()[()]
            self.instruments: dict[str, Any] = json.loads(file["instruments"][()])
            self.waveforms = str(file.attrs["waveforms"])
            self.simulated = bool(file.attrs["simulated"])
            self.software_version = str(file.attrs["software_version"])
            self.journal_offset = int(file.attrs["journal_offset"])
            self._dtype = row_type(len(self.names))
            self._stored = StoredFrames(file)
            self._journal = JournalledFrames(self.path, self.journal_offset, self._dtype)
            opened.callback(self._journal.close)
            self.events: list[Event] = [*map(json.loads, file["events"]), *self._journal.events]
            self.close = opened.pop_all().close
        self._amendments = [event for event in self._journal.events if event["event"] == "amended"]
        self.outcome, self.reason = outcome_of(self.events)
        self.skipped = {event["point"] for event in self.events if event["event"] == "skipped"}
        self.sample_count = self._stored.sample_count + self._journal.sample_count
        self.sample_types = self._stored.sample_types | self._journal.sample_types

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self._stored.count + self._journal.count

    def column(self, name: str, rows: slice = slice(None)) -> NDArray[Any]:
        """One value for each frame, such as "rss" (frames, LEDs) or "truth_m" (frames, 3)."""
        values = self.columns([name], rows)[name]
        return values.astype(bool) if name == "discarded" else values

    def columns(self, names: Sequence[str], rows: slice = slice(None)) -> dict[str, NDArray[Any]]:
        wanted = range(len(self))[rows]
        names = list({*names, "point"} if self._amendments else names)
        early = wanted[: len(range(wanted.start, self._stored.count, wanted.step))]
        late = wanted[len(early) :]
        late = range(late.start - self._stored.count, late.stop - self._stored.count, late.step)
        with reporting_damage(self.path):
            parts = [self._stored.read(early, names)] if early or not late else []
            for start in range(0, len(late), _ROWS_AT_ONCE):
                block = self._journal.read(late[start : start + _ROWS_AT_ONCE], names)
                parts.append({name: values.copy() for name, values in block.items()})
        columns = {name: np.concatenate([part[name] for part in parts]) for name in names}
        for amendment in self._amendments:
            earlier = np.arange(wanted.start, wanted.stop, wanted.step) < amendment["frame"]
            for name in amendment.keys() & columns.keys() & {"truth_m", "discarded"}:
                columns[name][earlier & (columns["point"] == amendment["point"])] = amendment[name]
        return columns

    def frame(self, index: int) -> Frame:
        index = range(len(self))[index]
        return next(self.frames(index, index + 1))

    def frames(self, start: int = 0, stop: int | None = None) -> Iterator[Frame]:
        """Every frame with its waveform, discarded ones included."""
        for first, rows, waveforms in self.blocks(start, stop):
            for index, (row, samples) in enumerate(zip(rows, waveforms, strict=True), first):
                yield to_frame(index, row, samples if len(samples) else None)

    def blocks(
        self, start: int = 0, stop: int | None = None
    ) -> Iterator[tuple[int, Rows, list[NDArray[Any]]]]:
        """A few megabytes at a time: the first frame's number, the rows and their samples."""
        stop = len(self) if stop is None else min(stop, len(self))
        step = min(_SAMPLES_AT_ONCE * len(self) // (self.sample_count + 1) + 1, _ROWS_AT_ONCE)
        while start < stop:
            part = self._stored if start < self._stored.count else self._journal
            end = min(start + step, stop, self._stored.count if part is self._stored else stop)
            rows = np.empty(end - start, self._dtype)
            for name, values in self.columns(list(COLUMNS), slice(start, end)).items():
                rows[name] = values
            with reporting_damage(self.path):
                samples = part.samples(rows)
            yield start, rows, samples
            start = end

    def readings(self) -> Readings:
        """What estimators train on and locate: every frame that was not discarded."""
        columns = self.columns([*FRAME_FIELDS, "discarded"])
        kept = columns.pop("discarded") == 0
        readings = frame_readings(self.names, self.rig.duties, columns)
        return readings if kept.all() else readings.rows(kept)

    def summary(self) -> dict[str, Any]:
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
            "instruments": self.instruments,
            "software_version": self.software_version,
        }


def outcome_of(events: Sequence[Event]) -> tuple[str, str]:
    """How the run ended, and why."""
    last = events[-1]
    return (last["outcome"], last["reason"]) if last["event"] == "ended" else (UNFINISHED, "")
