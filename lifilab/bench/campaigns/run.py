"""Running a campaign: a plain loop over its stops."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lifilab.bench.bench import Bench
from lifilab.bench.campaigns.checks import Campaign, check_campaign
from lifilab.bench.campaigns.movers import Answer, Ask, Person, ask_at_terminal
from lifilab.bench.campaigns.plan import Plan, Points
from lifilab.bench.campaigns.points import plan_points
from lifilab.bench.campaigns.resume import plan_text, recorded_points, require_unchanged
from lifilab.bench.measurement import faults_in_words
from lifilab.bench.survey import MovementWatch, take_point
from lifilab.core.frame import Frame
from lifilab.errors import InstrumentError, StorageError
from lifilab.hardware.stage import spelled
from lifilab.rig.rig import Rig
from lifilab.storage import load_data
from lifilab.storage.recordings.columns import Columns
from lifilab.storage.recordings.recorder import Recorder, require_new_recording
from lifilab.storage.recordings.recording import Recording
from lifilab.support.arrays import FloatArray
from lifilab.support.outputs import StrPath
from lifilab.support.progress import Progress, Step, silent

_CANDIDATES_A_SIDE = 20  # Of the grid of places that a stage may be sent to next.
_TRIES_BY_HAND = 3
_UNMOVED = "the readings have not changed since an earlier stop, so the receiver has not moved"


class Tally(NamedTuple):
    """Point numbers, from 0. Those `flagged` are among those `recorded`."""

    recorded: list[int]
    flagged: list[int]
    skipped: list[int]


def run_campaign(
    plan: StrPath | Plan | Campaign,
    output: StrPath,
    *,
    rig: StrPath | Rig | None = None,
    resume: bool = False,
    ask: Ask = ask_at_terminal,
    on_frame: Callable[[Frame], None] | None = None,
    progress: Progress = silent,
) -> Tally:
    """Record a plan's points in the recording `output`, or carry on with it if `resume` is set.

    `rig` replaces the plan's own. `ask` prompts a person who moves the receiver, and `on_frame` is
    given each frame once it is safely stored.
    """
    campaign = plan if isinstance(plan, Campaign) else check_campaign(plan, rig)
    path = Path(output)
    if check_output(campaign, path, resume):
        with Bench(campaign.rig) as bench:
            if campaign.mover == "stage":
                bench.stage.verify()  # It is homed before there is a file to leave behind.
            person = Person(ask, campaign.stops) if campaign.mover == "person" else None
            recorder = bench.record_to(
                path,
                campaign.plan.waveforms,
                plan_text(campaign),
                resume and path.exists(),
                _extra_columns(campaign.plan),
            )
            _Run(campaign, bench, person, recorder, on_frame, progress).visit_all()
    with Recording(path) as recording:
        points = recorded_points(recording)
        flagged = [point for point, is_flagged in points.items() if is_flagged]
        return Tally(list(points), flagged, sorted(recording.skipped - points.keys()))


def check_output(campaign: Campaign, path: Path, resume: bool) -> bool:
    """Refuse an output that will not do. False if it holds a finished run of this campaign."""
    needed = 2 * campaign.disk_bytes()  # A recording is copied when it ends.
    if resume and path.exists():
        with Recording(path) as recording:
            require_unchanged(recording, campaign)
            if recording.outcome == "completed":
                return False
        needed -= path.stat().st_size
    elif path.is_file():
        raise StorageError(
            f"{path} exists already; choose a new name, or resume it", setting="resume"
        )
    else:
        require_new_recording(path)
    if needed > (free := shutil.disk_usage(path.parent).free):
        raise StorageError(
            f"writing {path} needs {needed / 1e6:,.0f} MB; {free / 1e6:,.0f} are free"
        )
    return True


def describe_flagged(campaign: Campaign, path: StrPath, points: Sequence[int]) -> list[str]:
    """For each of these points of a recording, its stop, its place and what was wrong there."""
    with Recording(path) as recording:
        columns = recording.columns(["point", "discarded", "flags", "duty", "truth_m"])
    lines = []
    for point in points:
        rows = (columns["point"] == point) & (columns["discarded"] == 0)
        faults = faults_in_words(campaign.rig, columns["flags"][rows], columns["duty"][rows])
        place = spelled(columns["truth_m"][rows][0])
        lines.append(f"Stop {campaign.stop_of(point) + 1}, at {place} m: {'; '.join(faults)}")
    return lines


def _extra_columns(plan: Plan) -> Columns:
    if not plan.link:
        return {}
    from lifilab.bench.link import POINT_COLUMNS

    return POINT_COLUMNS


class _Run:
    """Goes from stop to stop, and leaves out the points that the recording has already."""

    def __init__(
        self,
        campaign: Campaign,
        bench: Bench,
        person: Person | None,
        recorder: Recorder,
        on_frame: Callable[[Frame], None] | None,
        progress: Progress,
    ) -> None:
        self._campaign, self._bench, self._recorder = campaign, bench, recorder
        self._person, self._on_frame, self._progress = person, on_frame, progress
        self._movement = MovementWatch(campaign.rig)
        with Recording(recorder.path) as recording:
            self._finished = recording.skipped | recorded_points(recording).keys()
            if len(recording) and not recording.column("discarded", slice(-1, None))[0]:
                self._movement.is_stuck([recording.frame(-1)])

    def visit_all(self) -> None:
        self._report()
        stop = 0
        while stop <= self._campaign.stops:
            if stop < self._campaign.stops:
                answer = self._visit(stop)
            else:
                answer = self._person.finish() if self._person else Answer.CONFIRM
            if answer != Answer.REDO:
                stop += 1
            elif stop > 0:
                stop -= 1
                self._discard(stop)

    def _visit(self, stop: int, tries: int = 1) -> Answer:
        points = [point for point in self._campaign.points_at(stop) if point not in self._finished]
        if not points:
            return Answer.CONFIRM
        position_m = self._position(stop)
        answer = self._person.bring(stop, position_m) if self._person else Answer.CONFIRM
        for point in points if answer != Answer.REDO else ():
            if answer == Answer.SKIP:
                self._recorder.skip(point)
            elif not self._measure(point, position_m):
                if self._person is None or tries == _TRIES_BY_HAND:
                    raise InstrumentError(f"stop {stop + 1}: {_UNMOVED}")
                self._person.tell([f"{_UNMOVED}; nothing was stored"])
                return self._visit(stop, tries + 1)
            self._finished.add(point)
            self._report()
        return answer

    def _measure(self, point: int, position_m: FloatArray) -> bool:
        """False, with nothing stored, if the receiver has not really moved."""
        plan, settings = self._campaign.plan, self._campaign.settings
        with suppress(InstrumentError):  # `take_point` waits for a board that is lost.
            self._bench.lights.apply(settings[point % len(settings)])
        frames = take_point(
            self._bench,
            position_m,
            point,
            plan.readings,
            plan.retakes,
            by_stage=self._campaign.mover == "stage",
            settle_s=plan.settle_s,
        )
        if self._movement.is_stuck(frames):
            return False
        if plan.link:
            from lifilab.bench.link import measure_point

            extras = measure_point(self._bench)
            frames = [replace(frame, extras=extras) for frame in frames]
        if self._person:
            flags, duty = np.array([f.flags for f in frames]), np.array([f.duty for f in frames])
            self._person.tell(faults_in_words(self._campaign.rig, flags, duty))
        for frame in self._recorder.append(*frames):
            if self._on_frame:
                self._on_frame(frame)
        return True

    def _discard(self, stop: int) -> None:
        for point in self._campaign.points_at(stop):
            self._recorder.amend(point, discarded=True)
            self._finished.discard(point)
        self._movement = MovementWatch(self._campaign.rig)

    def _position(self, stop: int) -> FloatArray:
        positions_m = self._campaign.positions_m
        return positions_m[stop] if stop < len(positions_m) else self._suggestion()

    def _suggestion(self) -> FloatArray:
        """Where a calibration from all the points so far most wants another."""
        from lifilab.positioning.calibrated import Calibrated

        rig, planned = self._campaign.rig, len(self._campaign.positions_m)
        model = Calibrated(rig.layout()).fit_readings(load_data(self._recorder.path).readings)
        with Recording(self._recorder.path) as recording:
            declined = sum(point >= planned for point in recording.skipped)
        among = None
        if self._campaign.mover == "stage" and rig.stage:
            floor_m = plan_points(Plan(points=Points(grid=_CANDIDATES_A_SIDE)), rig)
            among = np.unique(np.clip(floor_m, *rig.stage.reach_m), axis=0)
        place_m = model.suggest(declined + 1, among)[-1]
        return np.append(place_m[:2].round(2), place_m[2]) if self._person else place_m

    def _report(self) -> None:
        self._progress(Step("points", len(self._finished), self._campaign.points))
