"""The proactive LiFi scene, at a pace that can be watched."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lifilab.bench.desktop.desk import Desk
from lifilab.bench.desktop.jobs import Job, Jobs
from lifilab.bench.desktop.state import LIFI_RIG, LifiState, Task, Work
from lifilab.storage.models import save_model
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress

if TYPE_CHECKING:
    from lifilab.bench.proactive_scene import ProactiveScene

_TRAINING = Work(Task.TRAIN_PREDICTOR)


class LifiShow:
    """The scene's module loads torch, so it is imported only when a scene is wanted."""

    def __init__(self, desk: Desk, jobs: Jobs) -> None:
        self._desk = desk
        self._jobs = jobs
        self._scene: ProactiveScene | None = None
        self._state: LifiState | None = None
        self._totals: dict[str, float] = {}
        self._users, self._horizon, self._speed = 4, 2, 1.0
        self.due = np.inf

    def play(self, on: bool) -> None:
        """The first start trains a small predictor, unless one has been loaded."""
        if self._scene:
            self.due = time.monotonic() if on else np.inf
            self._publish()
        elif on and not self._jobs.has(_TRAINING):
            path = self._desk.new_path("predictor")
            work = partial(_train_predictor, path)
            self._jobs.submit(Job(_TRAINING, work, lambda _: self.load(path)))

    def load(self, path: Path) -> None:
        """Play with the predictor in that file, as soon as it has been read."""
        self._jobs.load(partial(_read_scene, path), self._start)

    def arrange(self, users: int, horizon: int, speed: float) -> None:
        changed = (users, horizon) != (self._users, self._horizon)
        self._users, self._horizon, self._speed = users, horizon, speed
        if changed and (scene := self._scene):
            self._begin(type(scene)(scene.predictor, users, horizon))

    def tick(self) -> None:
        scene, self.due = self._scene, np.inf
        if scene:
            self._step(scene, due=time.monotonic() + scene.slot_s / self._speed)

    def _start(self, scene: "ProactiveScene") -> None:
        self._begin(type(scene)(scene.predictor, self._users, self._horizon))
        self.play(True)

    def _begin(self, scene: "ProactiveScene") -> None:
        self._scene, self._totals, self._state = scene, {}, None
        self._step(scene, self.due)

    def _step(self, scene: "ProactiveScene", due: float) -> None:
        slot = scene.step()
        number = self._state.number + 1 if self._state else 1
        error_m = np.linalg.norm((slot.predicted - slot.poses)[:, :2], axis=1).mean()
        for name, value in (slot.sum_rates | {"error": float(error_m)}).items():
            self._totals[name] = self._totals.get(name, 0.0) + value
        means = {name: total / number for name, total in self._totals.items()}
        self.due = due
        self._state = LifiState(
            rig=scene.rig,
            playing=False,
            number=number,
            time_s=slot.time_s,
            poses=_from_above(slot.poses),
            predicted=_from_above(slot.predicted),
            r95_m=slot.r95_m,
            sum_rates=slot.sum_rates,
            mean_error_m=means.pop("error"),
            mean_rates=means,
        )
        self._publish()

    def _publish(self) -> None:
        if self._state:
            self._desk.publish(replace(self._state, playing=self.due < np.inf))


def _read_scene(path: Path) -> "ProactiveScene":
    from lifilab.bench.proactive_scene import open_scene

    return open_scene(horizon=1, model=path)


def _train_predictor(path: Path, progress: Progress) -> None:
    from lifilab.bench.proactive_scene import open_scene

    save_model(open_scene(LIFI_RIG, progress=progress).predictor, path)


def _from_above(poses: FloatArray) -> FloatArray:
    return np.column_stack([poses[:, :2], poses[:, 3] + np.pi / 2])
