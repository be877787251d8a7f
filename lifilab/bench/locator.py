"""The chain from RSS to positions, the same live and in replay."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lifilab.core.fixes import Fix, Fixes
from lifilab.core.frame import Frame
from lifilab.core.readings import Readings, column_order, readings_of
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.tracking.tracker import Tracker
from lifilab.support.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Located:
    """One frame's own fix, the tracker's, and where the receiver is expected to be."""

    fix: Fix
    tracked: Fix | None
    ahead_m: FloatArray | None


@dataclass(frozen=True, eq=False)
class LocatedRows:
    """`Located` for consecutive frames."""

    fixes: Fixes
    tracked: Fixes | None
    ahead_m: FloatArray | None

    def __getitem__(self, row: int) -> Located:
        ahead = None if self.ahead_m is None else self.ahead_m[row]
        return Located(
            self.fixes[row],
            self.tracked[row] if self.tracked else None,
            None if ahead is None or np.isnan(ahead[0]) else ahead,
        )

    def columns(self) -> dict[str, Any]:
        """As a table: the fix, then `tracked_` and `ahead_` columns."""
        columns = self.fixes.columns()
        if self.tracked:
            columns |= {f"tracked_{name}": rows for name, rows in self.tracked.columns().items()}
        if self.ahead_m is not None:
            columns |= {"ahead_x": self.ahead_m[:, 0], "ahead_y": self.ahead_m[:, 1]}
        return columns


class Locator:
    """Runs each model on frames whose LEDs are `names`. `duties` are those that it trained at."""

    def __init__(
        self,
        models: Mapping[str, Estimator],
        names: Sequence[str],
        track: bool = True,
        ahead_s: float | None = None,
        duties: Sequence[float] | None = None,
    ) -> None:
        for model in models.values():
            model.require_fitted()
            column_order(names, model.names_)
        self.models = dict(models)
        self._names, self._duties = names, duties
        self._track, self._ahead_s = track, ahead_s
        self.reset()
        # Kernels load on first use, which would otherwise hold up the first live frame.
        self.update_many(Readings(tuple(names), np.ones((1, len(names))), time_s=np.zeros(1)))
        self.reset()

    def reset(self) -> None:
        """Forget the frames so far, as after a jump in a replay."""
        self._followers = {
            label: _Follower(model, self._track, self._ahead_s)
            for label, model in self.models.items()
        }

    def update(self, frame: Frame) -> dict[str, Located]:
        rows = self.update_many(readings_of([frame], self._names, self._duties))
        return {label: located[0] for label, located in rows.items()}

    def update_many(self, readings: Readings) -> dict[str, LocatedRows]:
        """The next frames at once. How they are split into calls changes nothing."""
        return {label: follower.update(readings) for label, follower in self._followers.items()}


class _Follower:
    def __init__(self, model: Estimator, track: bool, ahead_s: float | None) -> None:
        self._model = model
        self._recent: Readings | None = None
        self._tracker = Tracker() if track else None
        self._look_ahead = None
        if ahead_s is not None:
            from lifilab.mobility.look_ahead import LookAhead

            self._look_ahead = LookAhead(ahead_s)

    def update(self, readings: Readings) -> LocatedRows:
        window = self._recent.followed_by(readings) if self._recent else readings
        fixes = self._model.locate_readings(window).rows(slice(len(window) - len(readings), None))
        if self._model.history > 1:
            self._recent = window.rows(slice(1 - self._model.history, None))
        time_s = readings.time_s
        assert time_s is not None
        return LocatedRows(
            fixes,
            self._tracker.update_many(time_s, fixes) if self._tracker else None,
            self._look_ahead.update_many(time_s, fixes.position_m) if self._look_ahead else None,
        )
