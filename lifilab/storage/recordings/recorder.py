"""Writing a recording frame by frame, so that no kill or full disk loses a stored frame."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import ArrayLike

from lifilab.core.frame import Frame
from lifilab.errors import Cancelled, InputError, StorageError
from lifilab.rig.rig import Rig
from lifilab.storage.recordings.columns import (
    IMU,
    IMU_COLUMNS,
    STANDARD_COLUMNS,
    Column,
    Columns,
    packed,
    packed_frame,
    standard_columns,
)
from lifilab.storage.recordings.contents import EVENT, FRAMES, STREAM, Event
from lifilab.storage.recordings.file import write_copy, write_empty
from lifilab.storage.recordings.journal import SPARE_BYTES, JournalWriter
from lifilab.storage.recordings.recording import Recording
from lifilab.support.outputs import StrPath, replacing, require_writable

WAVEFORM_CHOICES = ("decimated", "raw", "none")
_LONGEST_REASON = SPARE_BYTES // 8
_LEAST_PAUSE_S = 1.0  # Between a resumed run's frames and the earlier ones, whatever clocks say.
_OTHER_FORMATS = (".csv", ".tsv", ".txt", ".xlsx", ".mat", ".json", ".tum", ".mcap", ".wav")


class Recorder:
    """Use `create` or `resume`. Leaving a `with` block stores how the run ended.

    Waveforms are stored as they are given. `Bench.record_to` has a recorder that decimates them.
    """

    def __init__(self, path: Path, held: ExitStack) -> None:
        with Recording(path) as stored:
            self.path, self.rig, self.waveforms = path, stored.rig, stored.waveforms
            self._count = len(stored)
            self._columns, self._streams = stored.declared, stored.streams
            self._last = stored.columns(["time_s", "unix_time_s"], slice(-1, None))
            self._journal: JournalWriter | None = JournalWriter(path, stored.journal_offset)
        self._shift_s: float | None = None if self._count else 0.0
        self._held = held.pop_all()

    @classmethod
    def create(
        cls,
        path: StrPath,
        rig: Rig,
        instruments: dict[str, Any] | None = None,
        waveforms: str = "decimated",
        plan: str = "",
        extra_columns: Columns | None = None,
    ) -> Self:
        """A new recording. Frames give the values of `extra_columns` in their `extras`."""
        if waveforms not in WAVEFORM_CHOICES:
            raise InputError(f"waveforms is {waveforms!r}, not {' or '.join(WAVEFORM_CHOICES)}")
        extras = _checked(extra_columns or {})
        if taken := extras.keys() & {*STANDARD_COLUMNS, "samples"}:
            raise InputError(f"an extra column cannot be named {min(taken)!r}")
        target, columns = require_new_recording(path), {**standard_columns(rig), **extras}
        with ExitStack() as held:
            held.enter_context(_sole_writer(target))
            with replacing(require_new_recording(target)) as scratch:
                started = _event("started", 0)
                write_empty(scratch, rig, instruments or {}, waveforms, plan, columns, started)
            return cls(target, held)

    @classmethod
    def resume(cls, path: StrPath) -> Self:
        """Go on with a recording, finished or not. Its frames' numbers and times carry on."""
        target = Path(path).resolve()
        with ExitStack() as held:
            held.enter_context(_sole_writer(target))
            _fold_journal(target)  # Which also brings it to today's version.
            recorder = cls(target, held)
        recorder._note("resumed")
        return recorder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None:
            self.close("completed")
            return
        stopped = isinstance(error, KeyboardInterrupt | Cancelled | GeneratorExit | BrokenPipeError)
        with suppress(StorageError):  # The first error says more, and the frames are safe.
            reason = str(error) or ("" if stopped else type(error).__name__)
            self.close("stopped" if stopped else "failed", reason)

    def __len__(self) -> int:
        return self._count

    def declare_stream(self, name: str, columns: Columns) -> None:
        """Add a side stream: a table with its own rows, usually with `time_s` on its own clock."""
        _require_plain(name)
        if name not in self._streams and columns:
            columns = _checked(columns)
            self._note("declared", stream=name, columns=columns)
            self._streams[name] = columns

    def append(
        self, *frames: Frame, streams: Mapping[str, Mapping[str, ArrayLike]] | None = None
    ) -> list[Frame]:
        """Store these frames and these rows of side streams, all of them or none.

        `streams` gives each stream's columns, with one value for each new row. The frames are
        returned as they were stored, once they are on the disk.
        """
        if self._shift_s is None and frames:
            pause_s = np.fmax(frames[0].unix_time_s - self._last["unix_time_s"][0], _LEAST_PAUSE_S)
            self._shift_s = float(self._last["time_s"][0] + pause_s - frames[0].time_s)
        stored = [self._as_stored(*numbered) for numbered in enumerate(frames, self._count)]
        parts = [self._stream_part(*rows) for rows in (streams or {}).items()]
        for frame in stored:
            if frame.imu is not None:
                self.declare_stream(IMU, IMU_COLUMNS)
                numbers = np.full(len(frame.imu), frame.index)
                parts.append(self._stream_part(IMU, vars(frame.imu) | {"frame": numbers}))
        rows = [packed_frame(self._columns, frame) for frame in stored]
        self._write(b"".join([*parts, FRAMES, *rows]))
        self._count += len(stored)
        return stored

    def amend(
        self, point: int, truth_m: ArrayLike | None = None, discarded: bool | None = None
    ) -> None:
        """Correct, discard or restore the frames that a survey point has so far."""
        changes: dict[str, Any] = {} if discarded is None else {"discarded": bool(discarded)}
        if truth_m is not None:
            changes["truth_m"] = np.asarray(truth_m, float).reshape(3).tolist()
        self._note("amended", point=int(point), **changes)

    def skip(self, point: int) -> None:
        """Note that a survey point was left out on purpose."""
        self._note("skipped", point=int(point))

    def close(self, outcome: str = "completed", reason: str = "") -> None:
        """Store the outcome ("completed", "stopped" or "failed"), and leave plain HDF5."""
        if (journal := self._journal) is None:
            return
        reason = reason.encode(errors="backslashreplace").decode()  # It may quote an odd path.
        with self._held:
            try:
                self._note("ended", outcome=outcome, reason=reason[:_LONGEST_REASON])
            finally:
                self._journal = None
                journal.close()
            try:
                _fold_journal(self.path)
            except StorageError as error:
                raise StorageError(f"{error}. Its {len(self):,} frames are safe") from error

    def _as_stored(self, index: int, frame: Frame) -> Frame:
        keeps = self.waveforms != "none" and "sample_count" in self._columns
        shift_s = self._shift_s or 0.0
        return replace(
            frame,
            index=index,
            time_s=frame.time_s + shift_s,
            waveforms=frame.waveforms if keeps else (),
            imu=replace(frame.imu, time_s=frame.imu.time_s + shift_s) if frame.imu else None,
        )

    def _stream_part(self, name: str, values: Mapping[str, ArrayLike]) -> bytes:
        if name not in self._streams:
            raise InputError(f"declare the stream {name!r} before storing rows in it")
        count = max((len(np.atleast_1d(column)) for column in values.values()), default=0)
        head = json.dumps([name, count]).encode()
        return b"".join([STREAM, head, b"\n", packed(self._streams[name], values, count)])

    def _note(self, name: str, **details: Any) -> None:
        event = _event(name, self._count, **details)
        self._write(EVENT + json.dumps(event).encode(), last=name == "ended")

    def _write(self, payload: bytes, last: bool = False) -> None:
        if self._journal is None:
            raise StorageError(f"{self.path} is closed")
        try:
            self._journal.append(payload, last=last)
        except OSError as error:
            raise StorageError(
                f"cannot write {self.path}: {error.strerror}. Its {len(self):,} frames are safe"
            ) from error


def require_new_recording(path: StrPath) -> Path:
    """Refuse a name that a new recording cannot take. Call it before lighting the bench."""
    target = Path(path)
    if target.suffix.lower() in _OTHER_FORMATS:
        raise StorageError(f"cannot record to {target}: a recording is HDF5, so name it *.h5")
    if target.is_file():
        raise StorageError(f"{target} exists already, and is never overwritten; choose a new name")
    return require_writable(target)


def _require_plain(name: str) -> None:
    """Names become paths in the file, and variables in an export."""
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise InputError(f"{name!r} cannot name a column or a stream: use letters, digits and _")


def _checked(columns: Columns) -> dict[str, Column]:
    """The columns as a file spells them. One that no file can hold would make it unreadable."""
    checked = {}
    for name, column in columns.items():
        _require_plain(name)
        dtype = np.dtype((column.dtype, column.shape))
        if dtype.base.kind not in "biufcS" or not dtype.itemsize:
            raise InputError(f"the column {name} must hold numbers or bytes of a fixed size")
        checked[name] = column._replace(dtype=dtype.base.str, shape=dtype.shape)
    return checked


def _event(name: str, frame: int, **details: Any) -> Event:
    utc = datetime.now(UTC).isoformat(timespec="seconds")
    return {"event": name, "utc": utc, "frame": frame, **details}


def _fold_journal(path: Path) -> None:
    with Recording(path) as recording, replacing(path) as scratch:
        write_copy(scratch, recording)
        recording.close()  # Windows cannot replace an open file.


@contextmanager
def _sole_writer(path: Path) -> Iterator[None]:
    lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise StorageError(f"{path} is being recorded by another program") from None
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()
