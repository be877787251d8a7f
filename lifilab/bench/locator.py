"""The chain from RSS to positions, the same live and in replay."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lifilab.core.fixes import Fix, Fixes
from lifilab.core.frame import Frame
from lifilab.core.readings import Readings, column_order, readings_of
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.tracking.tracker import Tracker
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray
from lifilab.support.columns import DETECTOR_MARK, column_names

_TIMES = ("time_s", "unix_time_s")
_View = Callable[[Readings], Readings]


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
    """`Located` for consecutive frames. `misfit` is as it stood after the last of them."""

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

    `rig` may also be just the names of the frames' columns. On a rig with several receivers, a
    model follows each one that it suits: the first under its label, and others as "label@name".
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
        self._names, self._duties = rig, None
        if isinstance(rig, Rig):
            self._names, self._duties = rig.columns, np.take(rig.duties, rig.column_leds)
        self._followed = {
            label + suffix: (model, view)
            for label, model in models.items()
            for suffix, view in _receivers_of(model, rig)
        }
        self._track, self._ahead_s = track, ahead_s
        self.reset()
        # Kernels load on first use, which would otherwise hold up the first live frame.
        names = tuple(self._names)
        self.update_many(Readings(names, np.ones((1, len(names))), time_s=np.zeros(1)))
        self.reset()

    def reset(self) -> None:
        """Forget the frames so far, as after a jump in a replay."""
        self._followers = {
            label: _Follower(model, view, self._track, self._ahead_s)
            for label, (model, view) in self._followed.items()
        }

    def update(self, frame: Frame) -> dict[str, Located]:
        """Locate the next frame."""
        rows = self.update_many(readings_of([frame], self._names, self._duties))
        return {label: located[0] for label, located in rows.items()}

    def update_many(self, readings: Readings) -> dict[str, LocatedRows]:
        """The next frames at once. How they are split into calls changes nothing."""
        return {label: follower.update(readings) for label, follower in self._followers.items()}


def _receivers_of(model: Estimator, rig: Rig | Sequence[str]) -> Iterator[tuple[str, _View]]:
    """For each receiver that the model suits: its label's suffix, and how to get its readings."""
    model.require_fitted()
    needed, found = {name.casefold() for name in model.names_}, False
    if isinstance(rig, Rig) and len(rig.receivers) > 1:
        signals = list(rig.signals)
        for place, (receiver, detectors) in enumerate(rig.receivers.items()):
            if needed <= {name.casefold() for name in column_names(signals, detectors)}:
                found = True
                suffix = f"{DETECTOR_MARK}{receiver}" if place else ""
                yield suffix, partial(_of_receiver, signals, detectors, not place)
    if not found:
        column_order(rig.columns if isinstance(rig, Rig) else rig, model.names_)
        yield "", lambda readings: readings


def _of_receiver(
    signals: Sequence[str], detectors: Sequence[str], is_first: bool, readings: Readings
) -> Readings:
    """The truth and the IMU are the first receiver's."""
    own = readings.of_receiver(signals, detectors)
    return own if is_first else replace(own, positions_m=None, normals=None, imu=None)


class _Follower:
    def __init__(self, model: Estimator, view: _View, track: bool, ahead_s: float | None) -> None:
        self._model, self._view = model, view
        self._recent: Readings | None = None
        self._tracker = Tracker() if track else None
        self._look_ahead = None
        if ahead_s is not None:
            from lifilab.mobility.look_ahead import LookAhead

            self._look_ahead = LookAhead(ahead_s)

    def update(self, readings: Readings) -> LocatedRows:
        readings = self._view(readings)
        window = self._recent.followed_by(readings) if self._recent else readings
        fixes = self._model.locate_readings(window).rows(slice(len(window) - len(readings), None))
        if self._model.history > 1:
            self._recent = window.rows(slice(1 - self._model.history, None))
        times = {name: getattr(readings, name) for name in _TIMES}
        tracked, ahead_m = None, None
        if readings.time_s is not None and self._tracker:
            tracked = replace(self._tracker.update_many(readings.time_s, fixes), **times)
        if readings.time_s is not None and self._look_ahead:
            ahead_m = self._look_ahead.update_many(readings.time_s, fixes.position_m)
        return LocatedRows(fixes, tracked, ahead_m)
