"""The proactive LiFi scene, at a pace that can be watched."""

import time
from collections import deque
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lifilab.bench.desktop.desk import Desk
from lifilab.bench.desktop.jobs import Job, Jobs
from lifilab.bench.desktop.state import LIFI_RIG, LifiState
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress

if TYPE_CHECKING:
    from lifilab.bench.proactive_scene import ProactiveScene, Slot

_TRAINING = "Training a pose predictor"
_TRAIL_SLOTS = 6
_SHOWN_SLOTS = 120
_SMOOTHED_SLOTS = 10


class LifiShow:
    """The scene's module loads torch, so it is imported only when a scene is wanted."""

    def __init__(self, desk: Desk, jobs: Jobs) -> None:
        self._desk = desk
        self._jobs = jobs
        self._scene: ProactiveScene | None = None
        self._slots: deque[Slot] = deque(maxlen=_SHOWN_SLOTS + _SMOOTHED_SLOTS)
        self._totals: dict[str, float] = {}
        self._count = 0
        self._users, self._horizon, self._speed = 4, 2, 1.0
        self.due = np.inf

    def play(self, on: bool) -> None:
        """The first start trains a small predictor, unless one has been loaded."""
        if self._scene:
            self.due = time.monotonic() if on else np.inf
            self._publish(self._scene)
        elif on and not self._jobs.has(_TRAINING):
            path = self._desk.scratch_path()
            work = partial(_train_predictor, path)
            self._jobs.submit(Job(_TRAINING, work, lambda _: self.load(path)))

    def load(self, path: Path) -> None:
        with self._desk.busy("Loading the pose predictor"):
            from lifilab.bench.proactive_scene import open_scene

            self._begin(open_scene(users=self._users, horizon=self._horizon, model=path))
        self.play(True)

    def arrange(self, users: int, horizon: int, speed: float) -> None:
        changed = (users, horizon) != (self._users, self._horizon)
        self._users, self._horizon, self._speed = users, horizon, speed
        if changed and (scene := self._scene):
            self._begin(type(scene)(scene.predictor, users, horizon))

    def tick(self) -> None:
        scene, self.due = self._scene, np.inf
        if scene:
            due = time.monotonic() + scene.slot_s / self._speed
            self._step(scene)
            self.due = due
            self._publish(scene)

    def _begin(self, scene: "ProactiveScene") -> None:
        self._scene, self._totals, self._count = scene, {}, 0
        self._slots.clear()
        self._step(scene)
        self._publish(scene)

    def _step(self, scene: "ProactiveScene") -> None:
        self._slots.append(slot := scene.step())
        error_m = np.linalg.norm((slot.predicted - slot.poses)[:, :2], axis=1).mean()
        for name, value in (slot.sum_rates | {"error": float(error_m)}).items():
            self._totals[name] = self._totals.get(name, 0.0) + value
        self._count += 1

    def _publish(self, scene: "ProactiveScene") -> None:
        slots, last = list(self._slots), self._slots[-1]
        means = {name: total / self._count for name, total in self._totals.items()}
        rates = {
            name: _smoothed([slot.sum_rates[name] for slot in slots]) for name in last.sum_rates
        }
        state = LifiState(
            rig=scene.rig,
            playing=self.due < np.inf,
            trails_m=np.array([slot.poses[:, :2] for slot in slots[-_TRAIL_SLOTS:]]),
            poses=_from_above(last.poses),
            predicted=_from_above(last.predicted),
            r95_m=last.r95_m,
            mean_error_m=means.pop("error"),
            time_s=np.array([slot.time_s for slot in slots[-_SHOWN_SLOTS:]]),
            rates=rates,
            mean_rates=means,
        )
        self._desk.publish(state)


def _train_predictor(path: Path, progress: Progress) -> None:
    from lifilab.bench.proactive_scene import open_scene

    open_scene(LIFI_RIG, progress=progress).predictor.save(path)


def _from_above(poses: FloatArray) -> FloatArray:
    return np.column_stack([poses[:, :2], poses[:, 3] + np.pi / 2])


def _smoothed(rates: list[float]) -> FloatArray:
    """Each slot's mean with the few before it."""
    window = np.ones(_SMOOTHED_SLOTS)
    sums, counts = (np.convolve(v, window)[: len(rates)] for v in (rates, np.ones(len(rates))))
    return (sums / counts)[-_SHOWN_SLOTS:]
