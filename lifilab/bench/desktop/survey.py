"""Surveying by hand: a plan to follow, and one point at a time."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from lifilab.bench.campaigns.plan import Plan, Points, load_plan
from lifilab.bench.campaigns.points import plan_points
from lifilab.bench.desktop.desk import Desk
from lifilab.bench.desktop.points import PointBook
from lifilab.bench.desktop.state import SurveyPoint, SurveyState, Task, nowhere
from lifilab.bench.desktop.station import Station
from lifilab.bench.recorder import BenchRecorder
from lifilab.bench.survey import take_point
from lifilab.core.frame import NO_POINT
from lifilab.errors import InputError
from lifilab.hardware.stage import require_reachable
from lifilab.rig.rig import Rig
from lifilab.rig.section import Vector
from lifilab.storage.recordings.recorder import Recorder
from lifilab.storage.recordings.recording import Recording
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import require_within

USUAL_GRID = (4, 5)
MAX_POINTS = 10_000
_WALL_CLEARANCE_M = 0.5  # A receiver has a body, and a wall's reflection dominates nearer to it.
_TAPE_MARKS_M = (0.1, 0.05, 0.01, 0.001)
_MARKS_A_STEP = 4  # At least, so that rounding leaves the grid nearly even.


class Surveyor:
    """A planned point is done once the survey has a point at the same millimetre."""

    def __init__(self, desk: Desk, station: Station, on_open: Callable[[], object]) -> None:
        self._desk = desk
        self._station = station
        self._on_open = on_open
        self._book: PointBook | None = None
        self._title = ""
        self._plan_m = nowhere()
        self.running = False

    @property
    def path(self) -> Path | None:
        return self._book.recorder.path if self._book else None

    @property
    def points(self) -> list[SurveyPoint]:
        return self._book.points if self._book else []

    def follow(self, title: str, points_m: FloatArray) -> None:
        require_within(len(points_m), MAX_POINTS, "points in a survey by hand")
        self._title, self._plan_m, self.running = title, points_m.round(3), False
        self._publish()

    def follow_grid(self, across: int, up: int) -> None:
        """A grid over the work area, clear of the walls, at places that a tape measure finds."""
        self.follow(f"Grid of {across} × {up}", _tape_grid(self._station.rig, across, up))

    def follow_file(self, path: Path) -> None:
        """The points of a campaign's plan, or of a table."""
        is_plan = path.suffix.lower() == ".toml"
        plan = load_plan(path) if is_plan else Plan(points=Points(file=path))
        self.follow(path.name, plan_points(plan, self._station.rig))

    def follow_nothing(self) -> None:
        self.follow("", nowhere())

    def start(self, path: Path) -> PointBook:
        """A new survey, which keeps the plan now in hand."""
        station = self._station
        plan = tomli_w.dumps({"title": self._title, "at": self._plan_m.tolist()})
        return self._adopt(
            BenchRecorder.create(path, station.rig, station.bench.instruments(), plan=plan)
        )

    def resume(self, recording: Recording) -> None:
        """Carry on with a survey of this rig. `recording` is closed on the way."""
        plan = _stored_plan(recording)
        recording.close()
        if self.path != recording.path.resolve():
            self._adopt(BenchRecorder.resume(recording.path))
        self.follow(plan.get("title", ""), np.reshape(plan.get("at", []), (-1, 3)))

    def record(self, position_m: Vector, instead_of: SurveyPoint | None = None) -> None:
        station, bench = self._station, self._station.bench
        self._require_inside(position_m)
        if station.rig.stage:
            require_reachable(station.rig.stage, np.array([position_m]))
        book = self._book or self.start(self._desk.new_path("survey"))
        station.receiver.walk(0)
        station.receiver.tilt(0)
        by_stage = station.rig.stage is not None
        settle_s = Plan.model_fields["settle_s"].default if by_stage else 0
        with self._desk.busy(Task.MOVE if by_stage else Task.MEASURE):
            frames = take_point(
                bench, position_m, book.take_number(), by_stage=by_stage, settle_s=settle_s
            )
        self._desk.publish(book.add(frames, instead_of))
        self._publish()

    def redo(self, number: int) -> None:
        if self._book:
            point = self._book.point(number)
            self.record(point.position_m, instead_of=point)

    def edit(self, number: int, position_m: Vector) -> None:
        self._require_inside(position_m)
        if self._book:
            self._book.move(number, position_m)
        self._publish()

    def delete(self, number: int) -> None:
        if self._book:
            self._book.delete(number)
        self._publish()

    def undo(self) -> None:
        if self._book:
            self._book.undo()
        self._publish()

    def skip(self) -> None:
        self._plan_m = np.delete(self._plan_m, self._pending()[:1], axis=0)
        self._publish()

    def run(self, on: bool) -> None:
        """Have the simulator or the stage visit the rest of the plan, a point each `tick`."""
        rig = self._station.rig
        if on and not (rig.simulated or rig.stage):
            raise InputError("nothing can move this rig's receiver: record one point at a time")
        if on and rig.stage:
            require_reachable(rig.stage, self._plan_m[self._pending()])
        self.running = on
        self._publish()

    def tick(self) -> None:
        try:
            for x, y, z in self._plan_m[self._pending()[:1]].tolist():
                self.record((x, y, z))
        except Exception:
            self.run(False)
            raise

    def close(self) -> None:
        outcome = "stopped" if self._pending() else "completed"
        book, self._book, self.running = self._book, None, False
        self._publish()
        if book:
            book.recorder.close(outcome)

    def _adopt(self, recorder: Recorder) -> PointBook:
        if self._book:
            self.close()
        self._book = book = PointBook(recorder)
        self._on_open()
        self._desk.note_use("survey", recorder.path)
        self._publish()
        return book

    def _require_inside(self, position_m: Vector) -> None:
        room = self._station.rig.room
        if not room.contains(position_m):
            raise InputError(
                f"{position_m} is outside the room, which spans {room.origin_m} to "
                f"{room.far_corner_m} m"
            )

    def _pending(self) -> list[int]:
        done = {tuple(round(value, 3) for value in point.position_m) for point in self.points}
        return [place for place, at in enumerate(self._plan_m.tolist()) if tuple(at) not in done]

    def _publish(self) -> None:
        pending_m = self._plan_m[self._pending()]
        self.running &= len(pending_m) > 0
        can_undo = bool(self._book and self._book.can_undo)
        self._desk.publish(
            SurveyState(
                self.path, tuple(self.points), self._title, pending_m, can_undo, self.running
            )
        )


def _tape_grid(rig: Rig, across: int, up: int) -> FloatArray:
    room = rig.room
    area_m = np.array(room.area_m)
    if rig.stage:
        area_m = area_m.clip(*np.array(rig.stage.reach_m)[:, :2])
    # A narrow area keeps its middle half, even if that is nearer to a wall.
    inner_m = area_m + np.outer((1, -1), area_m[1] - area_m[0]) / 4
    clear_m = (
        np.add(room.origin_m, _WALL_CLEARANCE_M),
        np.subtract(room.far_corner_m, _WALL_CLEARANCE_M),
    )
    low_m = np.clip(clear_m[0][:2], area_m[0], inner_m[0])
    high_m = np.clip(clear_m[1][:2], inner_m[1], area_m[1])
    steps_m = (high_m - low_m) / np.maximum((across - 1, up - 1), 1)
    marks_m = np.array(
        [
            next(
                (mark for mark in _TAPE_MARKS_M if _MARKS_A_STEP * mark <= step), _TAPE_MARKS_M[-1]
            )
            for step in steps_m
        ]
    )
    marks = np.ceil((low_m / marks_m).round(6)), np.floor((high_m / marks_m).round(6))
    points = Points(grid=(across, up), area_m=(np.array(marks) * marks_m).round(3).tolist())
    points_m = plan_points(Plan(points=points), rig)
    points_m[:, :2] = np.round(points_m[:, :2] / marks_m) * marks_m
    return points_m


def require_resumable(recording: Recording) -> None:
    numbers = np.unique(recording.column("point"))
    if numbers.tolist() == [NO_POINT]:
        raise InputError(f"{recording.path} has no survey points; open it on the Replay page")
    require_within(len(numbers), MAX_POINTS, "points in a survey by hand")
    if "positions" in _stored_plan(recording) and recording.outcome != "completed":
        raise InputError(f"{recording.path} is an unfinished campaign; resume it as a campaign")


def _stored_plan(recording: Recording) -> dict[str, Any]:
    try:
        return tomllib.loads(recording.plan)
    except tomllib.TOMLDecodeError:  # A script may keep any text there.
        return {}
