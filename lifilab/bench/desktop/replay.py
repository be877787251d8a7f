"""Playing a recording, with only the frames in hand in memory."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from lifilab.bench.desktop.desk import Desk
from lifilab.bench.desktop.follower import Follower
from lifilab.bench.desktop.state import ReplayState, Task
from lifilab.errors import InputError
from lifilab.positioning.estimator import Estimator
from lifilab.rig.rig import Rig
from lifilab.storage.recordings.recording import Recording
from lifilab.support.arrays import FloatArray

LEAD_IN_FRAMES = 150
_MOST_AT_ONCE = 256
_DRAW_S = 0.02
_LONGEST_WAIT_S = 1.0  # Between two points of a survey, minutes may have passed.


class Player:
    def __init__(self, desk: Desk, follow: Callable[[Rig], Follower]) -> None:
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
    def path(self) -> Path:
        if self._reel is None:
            raise InputError("no recording is open")
        return self._reel.recording.path

    @property
    def models(self) -> dict[str, Estimator]:
        return self._reel.follower.models if self._reel else {}

    def open(self, path: Path) -> None:
        with self._desk.busy(Task.READ, path.name):
            reel = _Reel(path, self._follow)
        self.close()
        self._reel = reel
        self._desk.note_use("recording", path)
        self.seek(0)

    def close(self) -> None:
        if self._reel:
            self._reel.recording.close()
        self._reel, self._playing, self.due = None, False, np.inf

    def refollow(self) -> None:
        if self._reel:
            self._reel.follower = self._follow(self._reel.recording.rig)
            self.seek(self._row())

    def play(self, on: bool) -> None:
        if on and self._reel and self._row() == len(self._reel.recording) - 1:
            self.seek(0)
        self._playing, self._lead_s = on, 0.0
        self.due = self._ticked_at = time.monotonic()

    def set_speed(self, speed: float) -> None:
        self._speed = speed

    def seek(self, row: int) -> None:
        """Takes effect at the next tick, so that a drag along the timeline costs only its end."""
        if self._reel:
            self._wanted = min(max(row, 0), len(self._reel.recording) - 1)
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
            self._playing = reel.row < len(reel.recording) - 1
        self._ticked_at = now
        self._desk.publish(reel.state(self._playing))
        if self._playing:
            self.due = now + _DRAW_S

    def _row(self) -> int:
        return self._wanted if self._wanted is not None else self._reel.row if self._reel else 0


class _Reel:
    """Frames go to the models in blocks, from their stored RSS, which equals the live run's."""

    def __init__(self, path: Path, follow: Callable[[Rig], Follower]) -> None:
        self.recording = recording = Recording(path)
        if not len(recording):
            recording.close()
            raise InputError(f"{path} has no frames")
        self.follower = follow(recording.rig)
        self.row = 0
        self._start_s, end_s = (self._times(row, 1)[0] for row in (0, len(recording) - 1))
        self._duration_s = float(end_s - self._start_s)

    def jump(self, row: int) -> None:
        """The frames just before `row` give the trails, and warm up the trackers."""
        self.follower.reset()
        self.row = max(row - LEAD_IN_FRAMES, -1)
        self.advance(row - self.row)

    def advance(self, frames: int) -> None:
        recording = self.recording
        rows = slice(self.row + 1, min(self.row + 1 + frames, len(recording)))
        if rows.stop > rows.start:
            self.row = rows.stop - 1
            self.follower.update(recording.readings(rows))

    def advance_by(self, seconds: float) -> float:
        """Go on by the frames that fit in `seconds`, and return how much of them was used."""
        waits_s = np.diff(self._times(self.row, _MOST_AT_ONCE + 1))
        due_s = np.append(0, np.clip(waits_s, 0, _LONGEST_WAIT_S).cumsum())
        frames = int(np.searchsorted(due_s, max(seconds, 0), "right")) - 1
        self.advance(frames)
        return seconds if frames == _MOST_AT_ONCE else float(due_s[frames])

    def state(self, playing: bool) -> ReplayState:
        recording = self.recording
        picture = self.follower.picture(recording.frame(self.row))
        elapsed_s = float(picture.frame.time_s - self._start_s)
        return ReplayState(
            recording.path,
            recording.outcome,
            recording.reason,
            recording.rig,
            len(recording),
            self._duration_s,
            elapsed_s,
            playing,
            picture,
        )

    def _times(self, row: int, count: int) -> FloatArray:
        return self.recording.column("time_s", slice(row, row + count))
