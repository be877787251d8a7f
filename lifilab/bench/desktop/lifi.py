"""Proactive LiFi: for the bench's own receivers, or for simulated users who walk its room."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lifilab.bench.desktop.jobs import Job, Jobs
from lifilab.bench.desktop.loader import Loader
from lifilab.bench.desktop.state import LifiState, SimulatedUsers, Task, Work
from lifilab.bench.desktop.station import Station
from lifilab.bench.desktop.workspace import Workspace
from lifilab.core.readings import Readings
from lifilab.rig.files import load_rig
from lifilab.rig.rig import Rig
from lifilab.storage.models import save_model
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress

if TYPE_CHECKING:
    from lifilab.bench.proactive_bench import BenchPrecoding
    from lifilab.bench.proactive_scene import ProactiveScene

_TRAINING = Work(Task.TRAIN_PREDICTOR)
_LOADING_PREDICTOR = Work(Task.LOAD_PREDICTOR)
_LOADING_PRECODERS = Work(Task.LOAD_PRECODERS)
_REHEARSED_FRAMES = 20  # Enough to measure the frame rate, to forecast and to score.


class BenchLifi:
    """Precodes ahead on the station's frames, and scores each precoder on a later frame."""

    def __init__(self, workspace: Workspace, loader: Loader, station: Station) -> None:
        self._workspace = workspace
        self._loader = loader
        self._station = station
        self._state = LifiState()

    def play(self, ahead_s: float = 0.5) -> None:
        """Start from nothing, since a forecast cannot bridge a pause."""
        ready = partial(_ready_precoding, self._station.bench.rig, ahead_s)
        self._loader.submit(_LOADING_PRECODERS, ready, self._begin)

    def stop(self) -> None:
        """Stop precoding. The last results stand."""
        self._loader.cancel(_LOADING_PRECODERS)
        if self._station.listener:
            self._station.listener = None
            self._show(replace(self._state, playing=False))

    def _begin(self, precoding: "BenchPrecoding") -> None:
        self._station.listener = partial(self._hear, precoding)
        self._show(LifiState(playing=True))

    def _hear(self, precoding: "BenchPrecoding", readings: Readings) -> None:
        try:
            slot = precoding.update(readings)
        except Exception:
            self.stop()
            raise
        number, means = self._state.number + 1, precoding.mean_bits_per_s
        self._show(LifiState(True, number, slot.time_s, slot.bits_per_s, means, slot.reason or ""))

    def _show(self, state: LifiState) -> None:
        self._state = state
        self._workspace.publish(state)


class SimulatedLifi:
    """Precodes ahead for simulated users, at a pace that can be watched."""

    def __init__(self, workspace: Workspace, jobs: Jobs, loader: Loader, station: Station) -> None:
        self._workspace = workspace
        self._jobs = jobs
        self._loader = loader
        self._station = station
        self._scene: ProactiveScene | None = None
        self._state = LifiState()
        self._errors = np.zeros(2)  # Their sum in metres, and their count.
        self._users, self._horizon, self._speed = 4, 2, 1.0
        self.due = np.inf

    def play(self, on: bool, room: str | None = None) -> None:
        """Play or pause. The first play trains a predictor, in the rig `room` or the station's."""
        if self._scene:
            self.due = time.monotonic() if on else np.inf
            self._publish()
        elif on and not (self._jobs.has(_TRAINING) or self._loader.has(_LOADING_PREDICTOR)):
            path = self._workspace.new_path("predictor")
            work = partial(_train_predictor, load_rig(room or self._station.rig), path)
            self._jobs.submit(Job(_TRAINING, work, lambda _: self.load(path)))

    def load(self, path: Path) -> None:
        """Play with the predictor in that file, in its own rig, as soon as it has been read."""

        def start(scene: "ProactiveScene") -> None:
            self._begin(scene)
            self.play(True)

        self._loader.submit(_LOADING_PREDICTOR, partial(_read_scene, path), start)

    def clear(self) -> None:
        """Drop the scene, and any that is on its way."""
        self._jobs.cancel(_TRAINING)
        self._loader.cancel(_LOADING_PREDICTOR)
        self._scene, self._state, self.due = None, LifiState(), np.inf
        self._publish()

    def arrange(self, users: int, horizon: int, speed: float) -> None:
        """Set the users, how many slots ahead to precode, and the multiple of real time."""
        changed = (users, horizon) != (self._users, self._horizon)
        self._users, self._horizon, self._speed = users, horizon, speed
        if changed and (scene := self._scene):
            self._begin(scene)

    def tick(self) -> None:
        """Play the next slot."""
        scene, self.due = self._scene, np.inf
        if scene:
            self._step(scene, due=time.monotonic() + scene.slot_s / self._speed)

    def _begin(self, like: "ProactiveScene") -> None:
        self._scene = type(like)(like.predictor, self._users, self._horizon)
        self._errors, self._state = np.zeros(2), LifiState()
        self._step(self._scene, self.due)

    def _step(self, scene: "ProactiveScene", due: float) -> None:
        slot, number = scene.step(), self._state.number + 1
        errors_m = np.linalg.norm((slot.predicted - slot.poses)[:, :2], axis=1)
        self._errors += (np.nansum(errors_m), np.isfinite(errors_m).sum())
        error_m = self._errors[0] / self._errors[1] if self._errors[1] else np.nan
        means = {
            name: (rate + (number - 1) * self._state.mean_bits_per_s.get(name, 0.0)) / number
            for name, rate in slot.bits_per_s.items()
        }
        poses, predicted = _from_above(slot.poses), _from_above(slot.predicted)
        users = SimulatedUsers(scene.rig, poses, predicted, slot.r95_m, error_m)
        reason = " ".join(f"User {user}: {why}." for user, why in slot.left_out.items())
        self.due = due
        self._state = LifiState(False, number, slot.time_s, slot.bits_per_s, means, reason, users)
        self._publish()

    def _publish(self) -> None:
        self._workspace.publish(replace(self._state, playing=self.due < np.inf))


def _ready_precoding(rig: Rig, ahead_s: float) -> "BenchPrecoding":
    """A new one, made once another has run on steady light and so has loaded every kernel."""
    from lifilab.bench.proactive_bench import BenchPrecoding

    rehearsal, rss = BenchPrecoding(rig, ahead_s), np.ones((1, len(rig.columns)))
    for frame in range(_REHEARSED_FRAMES):
        rehearsal.update(Readings(rig.columns, rss, time_s=np.array([frame * ahead_s])))
    return BenchPrecoding(rig, ahead_s)


def _read_scene(path: Path) -> "ProactiveScene":
    from lifilab.bench.proactive_scene import open_scene

    scene = open_scene(horizon=1, model=path)
    scene.step()  # This loads its kernels.
    return scene


def _train_predictor(rig: Rig, path: Path, progress: Progress) -> None:
    from lifilab.bench.proactive_scene import open_scene

    save_model(open_scene(rig, progress=progress).predictor, path)


def _from_above(poses: FloatArray) -> FloatArray:
    """Each user's x, y and heading. A user faces a quarter of a turn from the phone's yaw."""
    return np.column_stack([poses[:, :2], poses[:, 3] + np.pi / 2])
