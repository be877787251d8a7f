"""Playing a table, or a recording with only the frames in hand in memory."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from lifilab.bench.desktop.follower import Follower, Source
from lifilab.bench.desktop.state import ReplayFile, ReplayState, Task, no_points
from lifilab.bench.desktop.workspace import Workspace
from lifilab.bench.positions import open_run
from lifilab.core.frame import Frame, unknown_vector
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.storage.recordings.recording import Recording
from lifilab.support.arrays import FloatArray

LEAD_IN_FRAMES = 150  # After a jump, these give the trails, and warm up the trackers.
_LEAD_IN_STEP = 10  # Frames at a time, so that neither capture nor the next jump waits for them.
_SETTLE_S = 0.05  # While jumps come closer together than this, the user is still dragging.
_MOST_AT_ONCE = 256
_DRAW_S = 0.02
_UNTIMED_ROW_S = 0.1  # The pace of a table that has no times.
_LONGEST_WAIT_S = 1.0  # Between two points of a survey, minutes may have passed.


class Player:
    """Plays one file through a `Follower` made by `follow`. Its next `tick` is `due`."""

    def __init__(self, workspace: Workspace, follow: Callable[[Source], Follower]) -> None:
        self._workspace = workspace
        self._follow = follow
        self._playback: Playback | None = None
        self._speed = 1.0
        self._playing = False
        self._wanted: int | None = None
        self._lead_in: Iterator[int] | None = None
        self._lead_s = 0.0
        self._ticked_at = 0.0
        self.due = np.inf

    @property
    def playback(self) -> "Playback":
        """The open file, or an `InputError` if there is none."""
        if self._playback is None:
            raise InputError("no recording or table is open")
        return self._playback

    def open(self, path: Path, columns: str | None = None) -> None:
        """Show a file's first frame. `columns` says which of a table's columns are which."""
        with self._workspace.busy(Task.READ, path.name):
            playback = Playback(path, columns, self._follow)
        self.close()
        self._playback = playback
        self._workspace.note_use("recording", path)
        self._workspace.publish(playback.file())
        self.seek(0)

    def close(self) -> None:
        if self._playback:
            self._playback.close()
        self._playback, self._playing, self.due = None, False, np.inf

    def refollow(self) -> None:
        """Make a new follower, as the models or the tracking have changed."""
        if playback := self._playback:
            playback.follower = self._follow(playback.source)
            self._workspace.publish(playback.file())
            self.seek(self._row())

    def play(self, on: bool) -> None:
        """Play or pause. From the last frame, it plays from the start."""
        if on and self._playback and self._row() == self._playback.frames - 1:
            self.seek(0)
        self._playing, self._lead_s = on, 0.0
        self.due = self._ticked_at = time.monotonic()

    def set_speed(self, speed: float) -> None:
        """Play at this multiple of real time."""
        self._speed = speed

    def seek(self, row: int) -> None:
        """Jump to a row at the next tick, so that of many jumps only the last is made."""
        if self._playback:
            self._wanted = min(max(row, 0), self._playback.frames - 1)
            self.due = time.monotonic()

    def step(self, frames: int) -> None:
        """Pause, and go on or back by some frames."""
        self.play(False)
        if self._playback and frames == 1 and self._wanted is None and not self._lead_in:
            self._playback.advance(1)
        else:
            self.seek(self._row() + frames)

    def tick(self) -> None:
        """Make a jump, go on with its lead-in, or play the frames that are due."""
        now, self.due = time.monotonic(), np.inf
        if (playback := self._playback) is None:
            return
        wanted, self._wanted = self._wanted, None
        if wanted is not None:
            playback.jump(wanted)
            self._lead_in = playback.lead_in() if wanted else None
        elif self._lead_in:
            if next(self._lead_in) < playback.row:
                self.due = now
                return
            self._lead_in = None
        elif self._playing:
            self._lead_s += min(now - self._ticked_at, _LONGEST_WAIT_S) * self._speed
            self._lead_s -= playback.advance_by(self._lead_s)
            self._playing = playback.row < playback.frames - 1
        self._ticked_at = now
        self._workspace.publish(playback.state(self._playing, settled=not self._lead_in))
        if self._lead_in:
            self.due = time.monotonic() + _SETTLE_S
        elif self._playing:
            self.due = now + _DRAW_S

    def _row(self) -> int:
        if self._wanted is not None:
            return self._wanted
        return self._playback.row if self._playback else 0


class Playback:
    """An open recording or table, of which the frames up to `row` have been followed.

    Frames go to the models in blocks, from their stored RSS, which equals the live run's.
    """

    def __init__(
        self, path: Path, columns: str | None, follow: Callable[[Source], Follower]
    ) -> None:
        with ExitStack() as opened:
            self._run, self.source = opened.enter_context(open_run(path, {}, columns=columns))
            self.path, self.columns, self.frames = path, columns, len(self._run)
            self.follower = follow(self.source)
            self._start_s, self._end_s = (self._times(row, 1)[0] for row in (0, self.frames - 1))
            self.close = opened.pop_all().close
        self.row = 0

    def file(self) -> ReplayFile:
        """What the window shows of the file itself."""
        run, duration_s = self._run, float(self._end_s - self._start_s)
        if isinstance(run, Recording):
            return ReplayFile(self.path, self.frames, duration_s, run.rig, run.outcome, run.reason)
        layouts = (model.layout for model in self.follower.models.values())
        leds_m = next((layout.positions_m for layout in layouts if layout), no_points())
        known_m = run.positions_m
        span_m = (
            no_points()
            if known_m is None
            else np.array([np.fmin.reduce(known_m), np.fmax.reduce(known_m)])
        )
        return ReplayFile(self.path, self.frames, duration_s, leds_m=leds_m, span_m=span_m)

    def jump(self, row: int) -> None:
        """Follow that frame alone, which is quick. `lead_in` then adds those before it."""
        self.follower.reset()
        self.row = row
        self._follow(row, row + 1)

    def lead_in(self) -> Iterator[int]:
        """Follow the frames up to `row` afresh, a few at a time, yielding the row reached."""
        self.follower.reset()
        end = self.row + 1
        for start in range(max(end - LEAD_IN_FRAMES, 0), end, _LEAD_IN_STEP):
            stop = min(start + _LEAD_IN_STEP, end)
            self._follow(start, stop)
            yield stop - 1

    def advance(self, frames: int) -> None:
        """Follow that many more frames, or as many as are left."""
        start, stop = self.row + 1, min(self.row + 1 + frames, self.frames)
        if stop > start:
            self.row = stop - 1
            self._follow(start, stop)

    def advance_by(self, seconds: float) -> float:
        """Go on by the frames that fit in `seconds`, and return how much of them was used."""
        waits_s = np.nan_to_num(
            np.diff(self._times(self.row, _MOST_AT_ONCE + 1)), nan=_UNTIMED_ROW_S
        )
        due_s = np.append(0, np.clip(waits_s, 0, _LONGEST_WAIT_S).cumsum())
        frames = int(np.searchsorted(due_s, max(seconds, 0), "right")) - 1
        self.advance(frames)
        return seconds if frames == _MOST_AT_ONCE else float(due_s[frames])

    def state(self, playing: bool, settled: bool) -> ReplayState:
        """The frame at `row`, with what has been followed since the last call."""
        run = self._run
        frame = run.frame(self.row) if isinstance(run, Recording) else _frame_of(run, self.row)
        elapsed_s = float(frame.time_s - self._start_s)
        return ReplayState(elapsed_s, playing, self.follower.snapshot(frame), settled)

    def _follow(self, start: int, stop: int) -> None:
        run, rows = self._run, slice(start, stop)
        self.follower.update(run.readings(rows) if isinstance(run, Recording) else run.rows(rows))

    def _times(self, row: int, count: int) -> FloatArray:
        run, rows = self._run, slice(row, min(row + count, self.frames))
        if isinstance(run, Recording):
            return run.column("time_s", rows)
        return np.full(rows.stop - row, np.nan) if run.time_s is None else run.time_s[rows]


def _frame_of(table: Readings, row: int) -> Frame:
    unknown = np.full(len(table.names), np.nan)
    return Frame(
        index=row,
        time_s=np.nan if table.time_s is None else table.time_s[row],
        rss=table.rss[row],
        frequency_hz=unknown,
        snr_db=unknown,
        flags=np.zeros(len(unknown), np.uint8) if table.flags is None else table.flags[row],
        tone_hz=unknown,
        duty=unknown,
        truth_m=unknown_vector() if table.positions_m is None else table.positions_m[row],
    )
