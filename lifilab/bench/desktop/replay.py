"""Playing a table, or a recording with only the frames in hand in memory."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from lifilab.bench.desktop.desk import Desk
from lifilab.bench.desktop.follower import Follower, Source
from lifilab.bench.desktop.state import ReplayFile, ReplayState, Task, nowhere
from lifilab.bench.positions import open_run
from lifilab.core.frame import Frame, unknown_vector
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.storage.recordings.recording import Recording
from lifilab.support.arrays import FloatArray

LEAD_IN_FRAMES = 150
_MOST_AT_ONCE = 256
_DRAW_S = 0.02
_UNTIMED_ROW_S = 0.1  # The pace of a table that has no times.
_LONGEST_WAIT_S = 1.0  # Between two points of a survey, minutes may have passed.


class Player:
    def __init__(self, desk: Desk, follow: Callable[[Source], Follower]) -> None:
        self._desk = desk
        self._follow = follow
        self._reel: _Reel | None = None
        self._speed = 1.0
        self._playing = False
        self._wanted: int | None = None
        self._lead_s = 0.0
        self._ticked_at = 0.0
        self.due = np.inf

    @property
    def reel(self) -> "_Reel":
        if self._reel is None:
            raise InputError("no recording or table is open")
        return self._reel

    def open(self, path: Path, columns: str | None = None) -> None:
        """`columns` says which of a table's columns are which, as for `load_data`."""
        with self._desk.busy(Task.READ, path.name):
            reel = _Reel(path, columns, self._follow)
        self.close()
        self._reel = reel
        self._desk.note_use("recording", path)
        self._desk.publish(reel.file())
        self.seek(0)

    def close(self) -> None:
        if self._reel:
            self._reel.close()
        self._reel, self._playing, self.due = None, False, np.inf

    def refollow(self) -> None:
        if reel := self._reel:
            reel.follower = self._follow(reel.source)
            self._desk.publish(reel.file())
            self.seek(self._row())

    def play(self, on: bool) -> None:
        if on and self._reel and self._row() == self._reel.frames - 1:
            self.seek(0)
        self._playing, self._lead_s = on, 0.0
        self.due = self._ticked_at = time.monotonic()

    def set_speed(self, speed: float) -> None:
        self._speed = speed

    def seek(self, row: int) -> None:
        """Takes effect at the next tick, so that a drag along the timeline costs only its end."""
        if self._reel:
            self._wanted = min(max(row, 0), self._reel.frames - 1)
            self.due = time.monotonic()

    def step(self, frames: int) -> None:
        self.play(False)
        if self._reel and frames == 1 and self._wanted is None:
            self._reel.advance(1)
        else:
            self.seek(self._row() + frames)

    def tick(self) -> None:
        now, self.due = time.monotonic(), np.inf
        if (reel := self._reel) is None:
            return
        wanted, self._wanted = self._wanted, None
        if wanted is not None:
            reel.jump(wanted)
        elif self._playing:
            self._lead_s += min(now - self._ticked_at, _LONGEST_WAIT_S) * self._speed
            self._lead_s -= reel.advance_by(self._lead_s)
            self._playing = reel.row < reel.frames - 1
        self._ticked_at = now
        self._desk.publish(reel.state(self._playing))
        if self._playing:
            self.due = now + _DRAW_S

    def _row(self) -> int:
        return self._wanted if self._wanted is not None else self._reel.row if self._reel else 0


class _Reel:
    """Frames go to the models in blocks, from their stored RSS, which equals the live run's."""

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
        run, duration_s = self._run, float(self._end_s - self._start_s)
        if isinstance(run, Recording):
            return ReplayFile(self.path, self.frames, duration_s, run.rig, run.outcome, run.reason)
        layouts = (model.layout for model in self.follower.models.values())
        leds_m = next((layout.positions_m for layout in layouts if layout), nowhere())
        known_m = run.positions_m
        span_m = (
            nowhere()
            if known_m is None
            else np.array([np.fmin.reduce(known_m), np.fmax.reduce(known_m)])
        )
        return ReplayFile(self.path, self.frames, duration_s, leds_m=leds_m, span_m=span_m)

    def jump(self, row: int) -> None:
        """The frames just before `row` give the trails, and warm up the trackers."""
        self.follower.reset()
        self.row = max(row - LEAD_IN_FRAMES, -1)
        self.advance(row - self.row)

    def advance(self, frames: int) -> None:
        run = self._run
        rows = slice(self.row + 1, min(self.row + 1 + frames, self.frames))
        if rows.stop > rows.start:
            self.row = rows.stop - 1
            self.follower.update(
                run.readings(rows) if isinstance(run, Recording) else run.rows(rows)
            )

    def advance_by(self, seconds: float) -> float:
        """Go on by the frames that fit in `seconds`, and return how much of them was used."""
        waits_s = np.nan_to_num(
            np.diff(self._times(self.row, _MOST_AT_ONCE + 1)), nan=_UNTIMED_ROW_S
        )
        due_s = np.append(0, np.clip(waits_s, 0, _LONGEST_WAIT_S).cumsum())
        frames = int(np.searchsorted(due_s, max(seconds, 0), "right")) - 1
        self.advance(frames)
        return seconds if frames == _MOST_AT_ONCE else float(due_s[frames])

    def state(self, playing: bool) -> ReplayState:
        run = self._run
        frame = run.frame(self.row) if isinstance(run, Recording) else _frame_of(run, self.row)
        return ReplayState(
            float(frame.time_s - self._start_s), playing, self.follower.picture(frame)
        )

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
