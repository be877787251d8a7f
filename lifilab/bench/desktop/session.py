"""All that the desktop application does, with no window: commands in, states out."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from lifilab.bench.desktop.desk import Desk
from lifilab.bench.desktop.follower import Follower, Source
from lifilab.bench.desktop.jobs import Job, Jobs
from lifilab.bench.desktop.lifi import LifiBench, LifiShow
from lifilab.bench.desktop.link import LinkRun
from lifilab.bench.desktop.models import Shelf
from lifilab.bench.desktop.replay import Player
from lifilab.bench.desktop.state import Problem, Publish, Task, Tracking, Work, explain
from lifilab.bench.desktop.station import Station
from lifilab.bench.desktop.survey import USUAL_GRID, Surveyor, require_resumable
from lifilab.bench.desktop.training import Recipe, warm_up
from lifilab.bench.positions import export_positions
from lifilab.errors import InputError, LifilabError, StorageError
from lifilab.rig.files import DEFAULT_RIG, dump_rig, parse_rig, rig_text, save_rig
from lifilab.rig.instruments import SIMULATED
from lifilab.rig.rig import Rig
from lifilab.storage.data import load_data
from lifilab.storage.recordings.export import export_recording
from lifilab.storage.recordings.recording import Recording
from lifilab.support.hdf5 import RECORDING, file_kind
from lifilab.support.outputs import new_file, require_writable
from lifilab.support.progress import Progress

_POLL_S = 0.02


class Session:
    """Single-threaded: call `tick` whenever `idle_s` has passed, and give commands in between."""

    def __init__(self, publish: Publish) -> None:
        self._closing = ExitStack()
        self._desk = desk = Desk(publish)
        self._tracking = Tracking()
        self._failed: object = None
        self.jobs = Jobs(publish)
        self.models = Shelf(desk, self.jobs, self._refollow)
        self.station = Station(desk, self._follow)
        self.receiver = self.station.receiver
        self.survey = Surveyor(desk, self.station, partial(self.jobs.warm_up, warm_up))
        self.player = Player(desk, self._follow)
        self.link = LinkRun(desk, self.station)
        self.lifi = LifiShow(desk, self.jobs, self.station)
        self.lifi_bench = LifiBench(desk, self.station)
        self._timed = (self.station, self.player, self.link, self.lifi)
        logging.getLogger("lifilab").addHandler(desk)
        self._closing.callback(logging.getLogger("lifilab").removeHandler, desk)
        # These run last first, so the LEDs are safe before any file is touched.
        for part in (self.jobs, self.player, self.survey):
            self._closing.callback(part.close)
        self._closing.callback(self.station.disconnect)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def obey(self, command: Callable[..., object], *arguments: object, **keywords: object) -> None:
        """Run a method of the session or of a part, such as `Surveyor.undo`.

        An error is published as a `Problem`, which stands until that command next succeeds.
        """
        parts = (self, self.receiver, self.survey, self.models, self.jobs, self.lifi_bench)
        owner = next(p for p in (*parts, *self._timed) if command in vars(type(p)).values())
        if not self._attempt(partial(command, owner, *arguments, **keywords)):
            self._failed = command
        elif command == self._failed:
            self._failed = None
            self._desk.publish(Problem(""))

    def idle_s(self) -> float:
        due = 0 if self.survey.running else min(part.due for part in self._timed)
        return min(max(due - time.monotonic(), 0), _POLL_S)

    def tick(self) -> None:
        self._attempt(self.jobs.poll)
        if self.survey.running:
            self._attempt(self.survey.tick)
        for part in self._timed:
            if part.due <= time.monotonic():
                self._attempt(part.tick)

    def start(self, source: str = DEFAULT_RIG, edited_text: str | None = None) -> None:
        """With that rig; or with the default, if it has gone or been spoilt since its last use."""
        try:
            parse_rig(edited_text or rig_text(source), source)
        except LifilabError as error:
            self._desk.publish(Problem(f"{error}. Using {DEFAULT_RIG} instead."))
            source, edited_text = DEFAULT_RIG, None
        with self._desk.busy(Task.START):
            self.use_rig(source, edited_text)

    def set_folder(self, folder: Path) -> None:
        self._desk.folder = folder

    def use_rig(self, source: str, edited_text: str | None = None) -> None:
        """The rig in a file or built in. A simulated bench starts at once; real LEDs wait."""
        text = edited_text or rig_text(source)
        rig = parse_rig(text, source)
        self.station.require_not_recording()
        if Path(source).is_file():
            self._desk.note_use("rig", Path(source))
            source = str(Path(source).resolve())
        self.lifi_bench.stop()
        if _light(rig) != _light(self.station.rig):
            self.survey.close()
            self.models.hide_all()
            self.lifi.clear()
        self.station.use(rig, source, text, edited=bool(edited_text))
        if not self.survey.path:
            self.survey.follow_grid(*USUAL_GRID)
        if set(self.station.state.addresses.values()) == {SIMULATED}:
            self.station.connect()

    def create_rig(self, rig: Rig, path: Path) -> None:
        """Save a new rig, and use it. It is used even if it cannot be saved there."""
        try:
            save_rig(rig, path, overwrite=True)
        except StorageError:
            self.use_rig("", dump_rig(rig))
            raise
        self.use_rig(str(path))

    def open_survey(self, path: Path) -> None:
        """A survey of another room, or of other LEDs, brings its own rig."""
        with Recording(path) as recording:
            require_resumable(recording)
            if _light(recording.rig) != _light(self.station.rig):
                self.use_rig("", dump_rig(recording.rig))
            self.survey.resume(recording)

    def follow_suggestions(self, label: str | None = None) -> None:
        self.survey.follow("Calibrator's suggestions", self.models.suggestions(label))

    def train(
        self,
        methods: Sequence[str],
        data: Path | None = None,
        leds: Path | None = None,
        height_m: float | None = None,
        solve_height: bool = False,
        columns: str | None = None,
    ) -> None:
        """From the survey, or the file `data`. A table with no `leds` is taken to be this rig's."""
        if (path := data or (self.survey.path if self.survey.points else None)) is None:
            raise InputError("there is nothing to train on: record a survey, or choose a file")
        rig = None if leds or file_kind(path) == RECORDING else self.station.rig
        with self._desk.busy(Task.READ, path.name):
            loaded = load_data(path, rig, leds, columns=columns if data else None)
        self._desk.publish(Problem(""))
        for method in methods:
            self.models.train(Recipe(method, loaded, height_m, solve_height), path.name)

    def set_tracking(self, tracking: Tracking) -> None:
        self._tracking = tracking
        self._desk.publish(tracking)
        self._refollow()

    def clear_trails(self) -> None:
        self.station.follower.reset()

    def export_readings(self, path: Path) -> None:
        self._export(path, partial(_export_readings, self.player.reel.path, path))

    def export_positions(self, path: Path) -> None:
        reel = self.player.reel
        if not (models := reel.follower.models):
            raise InputError("tick or load a model for this file's LEDs, to export positions")
        track, ahead_s = self._tracking.smooth, self._tracking.ahead_s
        run = partial(export_positions, reel.path, path, models, track, ahead_s)
        self._export(path, partial(run, overwrite=True, columns=reel.columns))

    def save_picture(self, path: Path, png: bytes) -> None:
        with new_file(path, overwrite=True) as scratch:
            scratch.write_bytes(png)
        self._desk.note_saved(path)

    def _export(self, path: Path, work: Callable[..., object]) -> None:
        require_writable(path, overwrite=True)
        saved = self._desk.note_saved
        self.jobs.submit(Job(Work(Task.EXPORT, path.name), work, lambda _: saved(path)))

    def _follow(self, rig: Source) -> Follower:
        return Follower(rig, self.models.shown, self._tracking)

    def _refollow(self) -> None:
        self.station.refollow()
        self.player.refollow()

    def _attempt(self, act: Callable[[], object]) -> bool:
        try:
            act()
        except Exception as error:
            self._failed = None
            self._desk.publish(Problem(explain(error)))
            return False
        return True


def _export_readings(source: Path, target: Path, progress: Progress) -> None:
    export_recording(source, target, overwrite=True)


def _light(rig: Rig) -> object:
    """What a survey's readings depend on. Tones and addresses may change under it."""
    leds = [led.model_dump(exclude={"tone_hz", "modulator", "channel"}) for led in rig.leds]
    return rig.room, leds, rig.receiver, rig.detectors, rig.simulated and rig.simulation
