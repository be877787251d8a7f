"""Rows of RSS, from a table or a recording."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lifilab.core.frame import Frame
from lifilab.errors import InputError
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.columns import DETECTOR_MARK, column_names

FRAME_FIELDS = ("rss", "flags", "snr_db", "duty", "time_s", "unix_time_s", "truth_m", "normal")
_PER_COLUMN = ("rss", "flags", "snr_db")
_COLUMNS = (*_PER_COLUMN, "positions_m", "time_s", "unix_time_s", "normals", "imu")


@dataclass(frozen=True, eq=False)
class Readings:
    """Rows of RSS, with what else is known of each.

    `rss`, `flags` and `snr_db` are (rows, columns), with one column for each of `names`. A column
    is one signal at one detector: in the simplest rig, one LED. RSS is an amplitude in any linear
    unit, and `snr_db` compares it with its own standard error. `positions_m` and `normals`, the
    receiver's true place and facing, are (rows, 3). `time_s` is on the run's own clock, and
    `unix_time_s` on the wall clock. `imu` has, for each row of a live run or a replay, the
    `ImuSamples` that arrived with it, or None.

    NaN marks a missing reading or an unknown coordinate. A column that the source lacks is None.
    """

    names: tuple[str, ...]
    rss: FloatArray
    flags: IntArray | None = None
    positions_m: FloatArray | None = None
    time_s: FloatArray | None = None
    normals: FloatArray | None = None
    snr_db: FloatArray | None = None
    unix_time_s: FloatArray | None = None
    imu: NDArray[np.object_] | None = None

    def __len__(self) -> int:
        return len(self.rss)

    def __repr__(self) -> str:
        others = "".join(f", {name}" for name in self._present() if name != "rss")
        return f"Readings({len(self):,} rows of {len(self.names):,} columns{others})"

    def trusted_rss(self) -> FloatArray:
        """(rows, columns): RSS with NaN where it is flagged, which is what an estimator may see."""
        return self.rss if self.flags is None else np.where(self.flags == 0, self.rss, np.nan)

    def rows(self, index: Any) -> Self:
        """The rows that a slice, a mask or a list of row numbers picks."""
        return replace(self, **{name: column[index] for name, column in self._present().items()})

    def followed_by(self, later: Self) -> Self:
        """Both sets of rows, in the columns that both have."""
        first, second = self._present(), later._present()
        joined = {
            name: np.concatenate([first[name], second[name]]) for name in first.keys() & second
        }
        return type(self)(self.names, **joined)

    def select(self, names: Sequence[str]) -> Self:
        """These LEDs' columns, in this order."""
        order = column_order(self.names, names)
        picked = {
            name: values[:, order]
            for name, values in self._present().items()
            if name in _PER_COLUMN
        }
        return replace(self, names=tuple(names), **picked)

    def of_receiver(self, signals: Sequence[str], detectors: Sequence[str]) -> Self:
        """One receiver's columns out of several receivers', named as if it were alone."""
        marked = [f"{signal}{DETECTOR_MARK}{name}" for name in detectors for signal in signals]
        return replace(self.select(marked), names=column_names(signals, detectors))

    def _present(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _COLUMNS if getattr(self, name) is not None}


def frame_readings(
    names: Sequence[str], rig_duties: ArrayLike | None, columns: Mapping[str, Any]
) -> Readings:
    """Readings from frames' `FRAME_FIELDS`. RSS taken at another duty is scaled to the rig's."""
    rss, duty = columns["rss"], columns["duty"]
    if rig_duties is not None and (swept := (duty != rig_duties) & (duty > 0) & (duty < 1)).any():
        usual = np.sin(np.pi * np.asarray(rig_duties))
        rss = np.where(swept, rss * usual / np.sin(np.pi * np.where(swept, duty, 0.5)), rss)
    truth, normals = (
        None if np.isnan(columns[name]).all() else columns[name] for name in ("truth_m", "normal")
    )
    same = {name: columns[name] for name in ("flags", "snr_db", "time_s", "unix_time_s")}
    if any(samples is not None for samples in columns.get("imu", ())):
        same["imu"] = np.fromiter(columns["imu"], object)
    return Readings(tuple(names), rss, positions_m=truth, normals=normals, **same)


def readings_of(
    frames: Sequence[Frame], names: Sequence[str], rig_duties: ArrayLike | None = None
) -> Readings:
    """One row for each frame. `names` are the frames' columns, and `rig_duties` their duties."""
    columns = {name: np.array([getattr(frame, name) for frame in frames]) for name in FRAME_FIELDS}
    return frame_readings(names, rig_duties, columns | {"imu": [frame.imu for frame in frames]})


def column_order(present: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Where each wanted LED is among those present, whatever the letter case."""
    places = {name.casefold(): place for place, name in enumerate(present)}
    if missing := [name for name in wanted if name.casefold() not in places]:
        raise InputError(
            f"no readings of LED {', '.join(missing)}; the data has {', '.join(present) or 'none'}"
        )
    return [places[name.casefold()] for name in wanted]
