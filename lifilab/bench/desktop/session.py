"""All that the desktop application does, with no window: commands in, states out."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from lifilab.bench.campaigns.plan import DEFAULT_GRID
from lifilab.bench.desktop import training
from lifilab.bench.desktop.follower import Follower, Source
from lifilab.bench.desktop.jobs import Job, Jobs
from lifilab.bench.desktop.lifi import BenchLifi, SimulatedLifi
from lifilab.bench.desktop.link import LinkRun
from lifilab.bench.desktop.loader import Loader
from lifilab.bench.desktop.models import Models
from lifilab.bench.desktop.notices import publishing_notices
from lifilab.bench.desktop.replay import Player
from lifilab.bench.desktop.state import Problem, Publish, Task, Tracking, Work, explain
from lifilab.bench.desktop.station import Station
from lifilab.bench.desktop.survey import Surveyor, require_resumable
from lifilab.bench.desktop.workspace import Workspace
from lifilab.bench.positions import export_positions
from lifilab.errors import InputError, LifilabError, StorageError
from lifilab.rig.files import DEFAULT_RIG, dump_rig, parse_rig, rig_text, save_rig
from lifilab.rig.instruments import SIMULATED
from lifilab.rig.rig import Rig
from lifilab.storage.data import Data
from lifilab.storage.recordings.export import export_recording
from lifilab.storage.recordings.recording import Recording
from lifilab.support.hdf5 import RECORDING, file_kind
from lifilab.support.outputs import new_file, require_writable
from lifilab.support.progress import Progress

_POLL_S = 0.02


class Session:
    """The application's parts, and the commands that involve several of them.

    It calls `publish` with each new state. Call `tick` whenever `idle_s` has passed, and give
    commands in between, all from one thread. Leaving a `with` block makes the LEDs safe.
    """

    def __init__(self, publish: Publish) -> None:
        self._closing = ExitStack()
        self._workspace = workspace = Workspace(publish)
        self._tracking = Tracking()
        self._failed: object = None
        self.jobs = Jobs(publish)
        self._loader = loader = Loader(publish)
        self.models = Models(workspace, self.jobs, loader, self._refollow)
        self.station = Station(workspace, self._follow)
        self.receiver = self.station.receiver
        self.survey = Surveyor(workspace, self.station)
        self.player = Player(workspace, self._follow)
        self.link = LinkRun(workspace, self.station)
        self.lifi = SimulatedLifi(workspace, self.jobs, loader, self.station)
        self.bench_lifi = BenchLifi(workspace, loader, self.station)
        self._timed = (self.station, self.player, self.link, self.lifi)
        self._closing.enter_context(publishing_notices(publish))
        # These run last first, so the LEDs are safe before any file is touched.
        for part in (loader, self.jobs, self.player, self.survey):
            self._closing.callback(part.close)
        self._closing.callback(self.station.disconnect)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def execute(
        self, command: Callable[..., object], *arguments: object, **keywords: object
    ) -> None:
        """Run a method of the session or of a part, such as `Surveyor.undo`.

        An error is published as a `Problem`, which stands until that command next succeeds.
        """
        parts = (self, self.receiver, self.survey, self.models, self.jobs, self.bench_lifi)
        owner = next(p for p in (*parts, *self._timed) if command in vars(type(p)).values())
        if not self._attempt(partial(command, owner, *arguments, **keywords)):
            self._failed = command
        elif command == self._failed:
            self._failed = None
            self._workspace.publish(Problem(""))

    def idle_s(self) -> float:
        """How long it is until `tick` has something to do."""
        due = 0 if self.survey.running else min(part.due for part in self._timed)
        return min(max(due - time.monotonic(), 0), _POLL_S)

    def tick(self) -> None:
        """Do whatever is due. An error is published as a `Problem`."""
        self._attempt(self.jobs.poll)
        self._attempt(self._loader.poll)
        if self.survey.running:
            self._attempt(self.survey.tick)
        for part in self._timed:
            if part.due <= time.monotonic():
                self._attempt(part.tick)

    def start(self, source: str = DEFAULT_RIG, edited_text: str | None = None) -> None:
        """`use_rig`, but with the default rig if that one is missing or is no longer valid."""
        try:
            parse_rig(edited_text or rig_text(source), source)
        except LifilabError as error:
            self._workspace.publish(Problem(f"{error}. Using {DEFAULT_RIG} instead."))
            source, edited_text = DEFAULT_RIG, None
        with self._workspace.busy(Task.START):
            self.use_rig(source, edited_text)

    def warm_up(self) -> None:
        """Start the worker, so that it has loaded or compiled its kernels before the first job."""
        self.jobs.warm_up(training.warm_up)

    def set_folder(self, folder: Path) -> None:
        """Choose the data folder, for new surveys, recordings and models."""
        self._workspace.folder = folder

    def use_rig(self, source: str, edited_text: str | None = None) -> None:
        """Change to the rig in a file or built in, or to `edited_text`, which is a change of it.

        A simulated bench starts at once, but a real one waits for `Station.connect`.
        """
        text = edited_text or rig_text(source)
        rig = parse_rig(text, source)
        self.station.require_not_recording()
        if Path(source).is_file():
            self._workspace.note_use("rig", Path(source))
            source = str(Path(source).resolve())
        self.bench_lifi.stop()
        if _optics(rig) != _optics(self.station.rig):
            self.survey.close()
            self.models.hide_all()
            self.lifi.clear()
        self.station.use(rig, source, text, edited=bool(edited_text))
        if not self.survey.path:
            self.survey.follow_grid(*DEFAULT_GRID)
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
        """Carry on with a survey. One of another room, or of other LEDs, brings its own rig."""
        with Recording(path) as recording:
            require_resumable(recording)
            if _optics(recording.rig) != _optics(self.station.rig):
                self.use_rig("", dump_rig(recording.rig))
            self.survey.resume(recording)

    def follow_suggestions(self, label: str | None = None) -> None:
        """Plan the points that would teach that calibration most."""
        self.survey.follow("Suggested points", self.models.suggestions(label))

    def train(
        self,
        methods: Sequence[str],
        data: Path | None = None,
        leds: Path | None = None,
        height_m: float | None = None,
        solve_height: bool = False,
        columns: str | None = None,
    ) -> None:
        """Queue a model for each method, to learn from the file `data` or else from the survey.

        A table that comes with no table of `leds` is taken to be of this rig.
        """
        if (path := data or (self.survey.path if self.survey.points else None)) is None:
            raise InputError("there is nothing to train on: record a survey, or choose a file")
        rig = None if leds or file_kind(path) == RECORDING else self.station.rig

        def fit_each(loaded: Data) -> None:
            for method in methods:
                recipe = training.Recipe(method, loaded, height_m, solve_height)
                self.models.train(recipe, path.name)

        self._workspace.publish(Problem(""))
        read = partial(training.read, path, rig, leds, columns if data else None)
        self.jobs.submit(Job(Work(Task.READ, path.name), read, fit_each))

    def set_tracking(self, tracking: Tracking) -> None:
        """Turn the tracker and the look-ahead on or off, both live and in replay."""
        self._tracking = tracking
        self._workspace.publish(tracking)
        self._refollow()

    def clear_trails(self) -> None:
        """Start the live trails, trackers and mean errors afresh."""
        self.station.follower.reset()

    def export_readings(self, path: Path) -> None:
        """Write the player's recording as a table or a MATLAB file."""
        self._export(path, partial(_export_readings, self.player.playback.path, path))

    def export_positions(self, path: Path) -> None:
        """Write the ticked models' fixes for every frame of the player's file."""
        playback = self.player.playback
        if not (models := playback.follower.models):
            raise InputError("tick or load a model for this file's LEDs, to export positions")
        track, ahead_s = self._tracking.smooth, self._tracking.ahead_s
        run = partial(export_positions, playback.path, path, models, track, ahead_s)
        self._export(path, partial(run, overwrite=True, columns=playback.columns))

    def save_picture(self, path: Path, png: bytes) -> None:
        """Write an image that the window has drawn."""
        with new_file(path, overwrite=True) as scratch:
            scratch.write_bytes(png)
        self._workspace.note_saved(path)

    def _export(self, path: Path, work: Callable[..., object]) -> None:
        require_writable(path, overwrite=True)
        saved = self._workspace.note_saved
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
            self._workspace.publish(Problem(explain(error)))
            return False
        return True


def _export_readings(source: Path, target: Path, progress: Progress) -> None:
    export_recording(source, target, overwrite=True)


def _optics(rig: Rig) -> object:
    """What a survey's readings depend on. Tones and addresses may change under it."""
    leds = [led.model_dump(exclude={"tone_hz", "modulator", "channel"}) for led in rig.leds]
    return rig.room, leds, rig.receiver, rig.detectors, rig.simulated and rig.simulation
