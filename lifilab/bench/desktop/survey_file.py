"""A survey's file: points that are stored as they are taken, with changes that can be undone."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lifilab.bench.desktop.sight import in_sight
from lifilab.bench.desktop.state import SurveyPoint
from lifilab.bench.measurement import faults_of
from lifilab.core.flags import Flag
from lifilab.core.frame import NO_POINT, Frame
from lifilab.errors import InputError
from lifilab.rig.rig import Rig
from lifilab.rig.section import Vector
from lifilab.storage.recordings.recorder import Recorder
from lifilab.storage.recordings.recording import Recording

_UNDO_DEPTH = 1000
_COLUMNS = ("point", "truth_m", "snr_db", "flags", "duty")
_Change = tuple[SurveyPoint | None, SurveyPoint | None]


class SurveyFile:
    """No reading is ever erased: a point that is deleted or redone is marked as discarded."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._history: deque[tuple[int, _Change]] = deque(maxlen=_UNDO_DEPTH)
        with Recording(recorder.path) as recording:
            columns = recording.columns([*_COLUMNS, "discarded"])
            self._rig = recording.rig
        self._next_number = int(columns["point"].max(initial=NO_POINT)) + 1
        kept = (columns.pop("discarded") == 0) & (columns["point"] != NO_POINT)
        self.points = _summarise(
            self._rig, {name: values[kept] for name, values in columns.items()}
        )

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    def take_number(self) -> int:
        """A number that no point of this file has had."""
        self._next_number += 1
        return self._next_number - 1

    def point(self, number: int) -> SurveyPoint:
        for point in self.points:
            if point.number == number:
                return point
        raise InputError("that point is no longer in the survey")

    def add(self, frames: Sequence[Frame], instead_of: SurveyPoint | None = None) -> SurveyPoint:
        """Store a point's frames, at the end of the list or in another point's place."""
        self.recorder.append(*frames)
        columns = {name: np.array([getattr(frame, name) for frame in frames]) for name in _COLUMNS}
        (point,) = _summarise(self._rig, columns)
        self._do(instead_of, point)
        return point

    def move(self, number: int, position_m: Vector) -> None:
        point = self.point(number)
        self._do(point, replace(point, position_m=position_m))

    def delete(self, number: int) -> None:
        self._do(self.point(number), None)

    def undo(self) -> None:
        if self._history:
            place, (before, after) = self._history[-1]
            self._swap(place, after, before)
            self._history.pop()

    def _do(self, before: SurveyPoint | None, after: SurveyPoint | None) -> None:
        place = self.points.index(before) if before else len(self.points)
        self._swap(place, before, after)
        self._history.append((place, (before, after)))

    def _swap(self, place: int, old: SurveyPoint | None, new: SurveyPoint | None) -> None:
        if new:
            self.recorder.amend(new.number, truth_m=new.position_m, discarded=False)
        if old and not (new and new.number == old.number):
            self.recorder.amend(old.number, discarded=True)
        self.points[place : place + bool(old)] = [new] if new else []


def _summarise(rig: Rig, columns: Mapping[str, Any]) -> list[SurveyPoint]:
    """One for each point in a recording's `_COLUMNS`. A lamp that is out of sight is no fault."""
    order = np.argsort(columns["point"], kind="stable")
    numbers, starts = np.unique(columns["point"][order], return_index=True)
    places_m = columns["truth_m"][order][starts]
    seen = in_sight(rig, places_m)
    snr_db = np.fmin.reduceat(columns["snr_db"][order], starts)
    faults = faults_of(rig, columns["flags"], columns["duty"])
    flags = np.bitwise_or.reduceat(faults[order], starts)
    flags[~seen] &= ~np.uint8(Flag.TONE_MISSING | Flag.UNSTEADY)
    snr_db = np.fmin.reduce(np.where(seen, snr_db, np.nan), axis=1)
    flags, positions = np.bitwise_or.reduce(flags, axis=1), map(tuple, places_m.tolist())
    return list(map(SurveyPoint, numbers.tolist(), positions, snr_db.tolist(), flags.tolist()))
