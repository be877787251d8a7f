"""The chain from RSS to positions, the same live and in replay."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lifilab.core.fixes import Fix, Fixes
from lifilab.core.frame import Frame
from lifilab.core.imu import ImuSamples
from lifilab.core.readings import Readings, column_order, readings_of
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.misfit import MisfitWatch
from lifilab.positioning.tracking.receiver import ReceiverTracker
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray
from lifilab.support.columns import DETECTOR_MARK, column_names

_TIMES = ("time_s", "unix_time_s")
_REHEARSED_FRAMES, _REHEARSED_FRAME_S, _IMU_SAMPLES_A_FRAME = 3, 0.02, 4


@dataclass(frozen=True, eq=False)
class Located:
    """One frame's own fix, the tracker's, and where the receiver is expected to be, as (3,).

    `misfit` names the likely cause where the run has long disagreed with the model.
    """

    fix: Fix
    tracked: Fix | None
    ahead_m: FloatArray | None
    misfit: str | None = None


@dataclass(frozen=True, eq=False)
class LocatedRows:
    """`Located` for consecutive frames. `misfit` is the latest that was found among them."""

    fixes: Fixes
    tracked: Fixes | None
    ahead_m: FloatArray | None
    misfit: str | None = None

    def __getitem__(self, row: int) -> Located:
        ahead = None if self.ahead_m is None else self.ahead_m[row]
        return Located(
            self.fixes[row],
            self.tracked[row] if self.tracked else None,
            None if ahead is None or np.isnan(ahead[0]) else ahead,
            self.misfit,
        )

    def columns(self) -> dict[str, Any]:
        """As a table without its times: the fix, then `tracked_` and `ahead_` columns."""
        columns = {
            prefix + name: values
            for prefix, fixes in (("", self.fixes), ("tracked_", self.tracked))
            for name, values in (fixes.columns() if fixes else {}).items()
            if name not in _TIMES
        }
        if self.ahead_m is not None:
            columns |= {"ahead_x": self.ahead_m[:, 0], "ahead_y": self.ahead_m[:, 1]}
        return columns


class Locator:
    """Runs each of `models` on the frames of a rig, and answers under the same labels.

    Each model is checked against `rig`: it corrects for what has changed, or refuses it. With just
    the names of the frames' columns in place of a rig, only a changed duty is known. On a rig with
    several receivers, a model follows each one that it suits: the first under its label, and the
    others as "label@name".

    `track` adds a tracked fix, and `ahead_s` a forecast, where the readings have times.
    """

    def __init__(
        self,
        models: Mapping[str, Estimator],
        rig: Rig | Sequence[str],
        track: bool = True,
        ahead_s: float | None = None,
    ) -> None:
        self.models = dict(models)
        self._names = rig.columns if isinstance(rig, Rig) else tuple(rig)
        self._subjects = {
            label + suffix: subject
            for label, model in models.items()
            for suffix, subject in _subjects_of(model, rig)
        }
        self._track, self._ahead_s = track, ahead_s
        # Kernels load on first use, which would otherwise hold up the first live frames.
        for model, *_ in self._subjects.values():
            rehearsal = _rehearsal(model, with_imu=isinstance(rig, Rig) and rig.imu is not None)
            _Follower(_Subject(model, None), track, ahead_s).update(rehearsal)
        self.reset()

    def reset(self) -> None:
        """Forget the frames so far, as after a jump in a replay."""
        self._followers = {
            label: _Follower(subject, self._track, self._ahead_s)
            for label, subject in self._subjects.items()
        }

    def update(self, frame: Frame) -> dict[str, Located]:
        """Locate the next frame. RSS at a changed duty is scaled back."""
        return {
            label: follower.update(readings_of([frame], self._names, follower.subject.duties))[0]
            for label, follower in self._followers.items()
        }

    def update_many(self, readings: Readings) -> dict[str, LocatedRows]:
        """The next frames at once. How they are split into calls changes nothing."""
        return {label: follower.update(readings) for label, follower in self._followers.items()}


class _Subject(NamedTuple):
    """A model, the duties that it takes RSS to be at, and how it picks its receiver's readings."""

    model: Estimator
    duties: FloatArray | None
    view: Callable[[Readings], Readings] = lambda readings: readings


def _subjects_of(model: Estimator, rig: Rig | Sequence[str]) -> list[tuple[str, _Subject]]:
    """The label's suffix and the subject, for each receiver that the model suits."""
    model.require_fitted()
    if not isinstance(rig, Rig):
        column_order(rig, model.names_)
        own = model.rig
        duties = own.column_duties if own and own.columns == tuple(rig) else None
        return [("", _Subject(model, duties))]
    duties, subjects = rig.column_duties, []
    needed, signals = {name.casefold() for name in model.names_}, list(rig.signals)
    for place, (receiver, detectors) in enumerate(rig.receivers.items()):
        own_columns = {name.casefold() for name in column_names(signals, detectors)}
        if len(rig.receivers) > 1 and needed <= own_columns:
            view = partial(_of_receiver, signals, detectors, not place)
            suffix = f"{DETECTOR_MARK}{receiver}" if place else ""
            subjects.append((suffix, _Subject(model.for_rig(rig), duties, view)))
    if subjects:
        return subjects
    column_order(rig.columns, model.names_)
    return [("", _Subject(model.for_rig(rig), duties))]


def _of_receiver(
    signals: Sequence[str], detectors: Sequence[str], is_first: bool, readings: Readings
) -> Readings:
    """The truth and the IMU are the first receiver's."""
    own = readings.of_receiver(signals, detectors)
    return own if is_first else replace(own, positions_m=None, normals=None, imu=None)


def _rehearsal(model: Estimator, with_imu: bool) -> Readings:
    """A few frames of a receiver at rest, where the model can place it if it knows the light."""
    rss = np.ones(len(model.names_))
    if (light := model.light_model) and light.layout and light.names_ == model.names_:
        rss = light.expected_rss(light.layout.positions_m[:, :2].mean(axis=0, keepdims=True))[0]
    time_s, imu = np.arange(1, _REHEARSED_FRAMES + 1) * _REHEARSED_FRAME_S, None
    if with_imu:
        ticks_s = np.linspace(0, time_s[-1], _REHEARSED_FRAMES * _IMU_SAMPLES_A_FRAME)
        still = np.zeros((len(ticks_s), 3))
        imu = np.full(len(time_s), None)
        imu[0] = ImuSamples(ticks_s, still, still + np.array([0, 0, 9.81]))
    return Readings(model.names_, np.tile(rss, (len(time_s), 1)), time_s=time_s, imu=imu)


class _Follower:
    def __init__(self, subject: _Subject, track: bool, ahead_s: float | None) -> None:
        self.subject, self._model = subject, subject.model
        self._recent: Readings | None = None
        self._tracker = ReceiverTracker(self._model, watch=False) if track else None
        self._watch = MisfitWatch(self._model)
        self._look_ahead = None
        if ahead_s is not None:
            from lifilab.mobility.look_ahead import LookAhead

            self._look_ahead = LookAhead(ahead_s)

    def update(self, readings: Readings) -> LocatedRows:
        readings = self.subject.view(readings)
        window = self._recent.followed_by(readings) if self._recent else readings
        fixes = self._model.locate_readings(window).rows(slice(len(window) - len(readings), None))
        if self._model.history > 1:
            self._recent = window.rows(slice(1 - self._model.history, None))
        series, ahead_m = [fixes], None
        if readings.time_s is not None and self._tracker:
            series.append(self._tracker.update(readings, fixes))
        if readings.time_s is not None and self._look_ahead:
            ahead_m = self._look_ahead.update_many(readings.time_s, fixes.position_m)
        own, *tracked = self._watch.update_all(readings, series)
        misfit = self._watch.recent_finding
        return LocatedRows(own, tracked[0] if tracked else None, ahead_m, misfit)
