"""Surveying by hand: a plan to follow, and one point at a time."""

import logging
import time
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from lifilab.bench.campaigns.plan import Plan, Points, load_plan
from lifilab.bench.campaigns.points import plan_points
from lifilab.bench.desktop.state import SurveyPoint, SurveyState, Task, no_points
from lifilab.bench.desktop.station import Station
from lifilab.bench.desktop.survey_file import SurveyFile
from lifilab.bench.desktop.workspace import Workspace
from lifilab.bench.recorder import BenchRecorder
from lifilab.bench.survey import MovementWatch, take_point
from lifilab.core.frame import NO_POINT
from lifilab.errors import InputError
from lifilab.hardware.stage import require_reachable
from lifilab.rig.section import Vector
from lifilab.storage.recordings.recorder import Recorder
from lifilab.storage.recordings.recording import Recording
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import require_within

log = logging.getLogger(__name__)

MAX_POINTS = 10_000
_DECIMALS = 3  # A planned point is done once the survey has a point at the same millimetre.


class Surveyor:
    """The survey in hand, and its plan. It is `running` while it visits the plan by itself."""

    def __init__(self, workspace: Workspace, station: Station) -> None:
        self._workspace = workspace
        self._station = station
        self._file: SurveyFile | None = None
        self._movement: MovementWatch | None = None
        self._title = ""
        self._plan_m = no_points()
        self.running = False

    @property
    def path(self) -> Path | None:
        """The survey's file, once there is one."""
        return self._file.recorder.path if self._file else None

    @property
    def points(self) -> list[SurveyPoint]:
        """The points so far, without those that were deleted or redone."""
        return self._file.points if self._file else []

    def follow(self, title: str, points_m: FloatArray) -> None:
        """Plan to visit (points, 3), in that order."""
        require_within(len(points_m), MAX_POINTS, "points in a survey by hand")
        self._title, self._plan_m, self.running = title, points_m.round(_DECIMALS), False
        self._publish()

    def follow_grid(self, across: int, up: int) -> None:
        """Plan a grid that is clear of the walls, at places that a tape measure can find."""
        plan = Plan(points=Points(tape_grid=(across, up)))
        self.follow(f"Grid of {across} × {up}", plan_points(plan, self._station.rig))

    def follow_file(self, path: Path) -> None:
        """Plan the points of a campaign's plan, or of a table."""
        is_plan = path.suffix.lower() == ".toml"
        plan = load_plan(path) if is_plan else Plan(points=Points(file=path))
        self.follow(path.name, plan_points(plan, self._station.rig))

    def follow_nothing(self) -> None:
        """Drop the plan."""
        self.follow("", no_points())

    def start(self, path: Path) -> SurveyFile:
        """Begin a new survey file, which stores the plan that is now in hand."""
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
        """Measure and store a point. The first one begins a survey in the data folder."""
        station, bench = self._station, self._station.bench
        self._require_inside(position_m)
        if station.rig.stage:
            require_reachable(station.rig.stage, np.array([position_m]))
        file = self._file or self.start(self._workspace.new_path("survey"))
        station.receiver.walk(0)
        station.receiver.tilt(0)
        by_stage = station.rig.stage is not None
        settle_s = Plan.model_fields["settle_s"].default if by_stage else 0
        with self._workspace.busy(Task.MOVE if by_stage else Task.MEASURE):
            frames = take_point(
                bench, position_m, file.take_number(), by_stage=by_stage, settle_s=settle_s
            )
        self._workspace.publish(file.add(frames, instead_of))
        station.show(frames[-1], time.monotonic())
        self._movement = self._movement or MovementWatch(station.rig)
        if self._movement.is_stuck(frames):
            self.running = False
            log.warning("The light is as at the last point. Move the receiver, and redo this one.")
        self._publish()

    def redo(self, number: int) -> None:
        """Measure a point again."""
        if self._file:
            point = self._file.point(number)
            self.record(point.position_m, instead_of=point)

    def edit(self, number: int, position_m: Vector) -> None:
        """Correct a point's position."""
        self._require_inside(position_m)
        if self._file:
            self._file.move(number, position_m)
        self._amended()

    def delete(self, number: int) -> None:
        """Leave a point out of the survey."""
        if self._file:
            self._file.delete(number)
        self._amended()

    def undo(self) -> None:
        """Take back the last change to the points."""
        if self._file:
            self._file.undo()
        self._amended()

    def skip(self) -> None:
        """Leave out the plan's next point."""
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
        """Record the plan's next point. An error stops the run."""
        try:
            for x, y, z in self._plan_m[self._pending()[:1]].tolist():
                self.record((x, y, z))
        except Exception:
            self.run(False)
            raise

    def close(self) -> None:
        """Close the survey's file, and keep the plan."""
        outcome = "stopped" if self._pending() else "completed"
        file, self._file, self.running = self._file, None, False
        self._publish()
        if file:
            file.recorder.close(outcome)

    def _adopt(self, recorder: Recorder) -> SurveyFile:
        if self._file:
            self.close()
        self._file = file = SurveyFile(recorder)
        self._movement = None
        self._workspace.note_use("survey", recorder.path)
        self._publish()
        return file

    def _amended(self) -> None:
        self._movement = None  # The point that it compares with may have been the wrong one.
        self._publish()

    def _require_inside(self, position_m: Vector) -> None:
        room = self._station.rig.room
        if not room.contains(position_m):
            raise InputError(
                f"{position_m} is outside the room, which spans {room.origin_m} to "
                f"{room.far_corner_m} m"
            )

    def _pending(self) -> list[int]:
        done = {
            tuple(round(value, _DECIMALS) for value in point.position_m) for point in self.points
        }
        return [place for place, at in enumerate(self._plan_m.tolist()) if tuple(at) not in done]

    def _publish(self) -> None:
        pending_m = self._plan_m[self._pending()]
        self.running &= len(pending_m) > 0
        can_undo = bool(self._file and self._file.can_undo)
        self._workspace.publish(
            SurveyState(
                self.path, tuple(self.points), self._title, pending_m, can_undo, self.running
            )
        )


def require_resumable(recording: Recording) -> None:
    """Refuse a recording that cannot be carried on by hand."""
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
