"""Joining a tracker's log to readings."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from lifilab.core.readings import Readings
from lifilab.core.truth_log import TruthLog
from lifilab.errors import InputError
from lifilab.positioning.alignment.fit import (
    LEVER,
    OFFSET,
    SHIFT,
    TURN,
    UNKNOWNS,
    Fit,
    Join,
    full_fit,
    rough_fit,
)
from lifilab.positioning.alignment.lamps import LampModel
from lifilab.positioning.alignment.refusals import (
    clear_best,
    require_determined,
    require_same_frame,
    undetermined,
)
from lifilab.positioning.alignment.search import candidate_offsets
from lifilab.positioning.alignment.starts import (
    LEAST_TURN_RAD,
    frame_starts,
    free_directions,
    levelled,
    lever_axes,
    unmoved,
)
from lifilab.positioning.alignment.streams import LEAST_ROWS, Streams, is_covered, streams_of
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray

_LEAST_TRAVEL_M = 0.02  # A track that strays less than this from its centre stands still.
_SURE_DEVIATIONS = 3  # An offset this far past what the caller allowed contradicts them.


@dataclass(frozen=True, eq=False)
class Alignment:
    """How a log joins the readings. Each `_sd` is one standard deviation.

    `offset_s` is added to the log's times. A position p in the log is then at
    `rotation @ (p + body @ lever_arm_m) + shift_m`, where `body` is the log's own rotation.
    `rotation` is (3, 3), and `rotation_sd_rad` is about x, y and z. What was not asked for is None,
    and a part that cannot be told from another is zero, with a deviation of NaN.
    `readings` have these positions, and NaN where the log does not cover them.
    """

    readings: Readings
    offset_s: float
    offset_sd_s: float
    rotation: FloatArray | None = None
    rotation_sd_rad: FloatArray | None = None
    shift_m: FloatArray | None = None
    shift_sd_m: FloatArray | None = None
    lever_arm_m: FloatArray | None = None
    lever_arm_sd_m: FloatArray | None = None

    def __repr__(self) -> str:
        others = ", a frame" * (self.rotation is not None)
        others += ", a lever arm" * (self.lever_arm_m is not None)
        return f"Alignment(offset {self.offset_s:.3f} ± {self.offset_sd_s:.3f} s{others})"

    def summary(self) -> dict[str, Any]:
        """The findings by name, with the rotation as a rotation vector in degrees."""
        found: dict[str, Any] = {"offset_s": self.offset_s, "offset_sd_s": self.offset_sd_s}
        if self.rotation is not None and self.rotation_sd_rad is not None:
            found["rotation_deg"] = Rotation.from_matrix(self.rotation).as_rotvec(degrees=True)
            found["rotation_sd_deg"] = np.degrees(self.rotation_sd_rad)
        for name in ("shift_m", "shift_sd_m", "lever_arm_m", "lever_arm_sd_m"):
            if getattr(self, name) is not None:
                found[name] = getattr(self, name)
        joined = np.isfinite(np.asarray(self.readings.positions_m)[:, 0]).sum()
        return found | {"rows": len(self.readings), "rows_with_position": int(joined)}

    def to_pandas(self) -> Any:
        """The joined readings as a data frame, with the columns that `lifilab align` writes."""
        import pandas

        from lifilab.storage import reading_columns

        return pandas.DataFrame(reading_columns(self.readings))


def align(
    readings: Readings,
    log: TruthLog,
    layout: Layout | None = None,
    *,
    frame: bool = False,
    lever_arm: bool = False,
    within_s: float | None = None,
) -> Alignment:
    """Give readings the positions in a tracker's log, whose clock offset is found from the light.

    With `frame`, also find the rotation and shift from the log's frame to the LEDs'. With
    `lever_arm`, find where the photodiode is on the tracked body. Both need the LEDs' `layout`.
    `within_s` is the most that the clocks can differ by, which tells one lap from the next.
    What the motion does not determine is refused.
    """
    if within_s is not None and not within_s > 0:
        raise InputError(f"the clocks cannot be within {within_s:g} s", setting="within")
    time_s = _rising_times(readings)
    streams = streams_of(readings, time_s, log)
    if np.linalg.norm(streams.track.values[:, :3], axis=1).max() < _LEAST_TRAVEL_M:
        raise undetermined("clock offset")
    placed = layout is not None and np.isfinite(layout.positions_m).all()
    lamps = LampModel(layout, streams.signals) if layout is not None and placed else None
    if lamps is None and (frame or lever_arm):
        raise InputError("a frame or a lever arm needs every LED's position", setting="leds")
    if lever_arm and log.rotations is None:
        raise InputError("a lever arm needs the body's rotation, which the log does not have")
    best = _best_rough_fit(streams, lamps, frame, np.inf if within_s is None else within_s)
    join, covariance = _refine(best, streams, lamps, frame, lever_arm)
    offset_s = float(join.offset_s + streams.origins_s)
    deviations = np.sqrt(np.diag(covariance))
    if within_s is not None and abs(offset_s) > within_s + _SURE_DEVIATIONS * deviations[OFFSET]:
        cause = f"the light puts the clock offset at {offset_s:.3f} s, not within {within_s:g} s"
        raise InputError(cause, setting="within")
    joined = _joined(readings, time_s - offset_s, log, join, streams, lamps is not None)
    found = Alignment(joined, offset_s, float(deviations[OFFSET]))
    if frame:
        found = _with_frame(found, join, covariance, streams.centre_m)
    if lever_arm:
        held = (lever_axes(streams, join, frame) ** 2).sum(axis=1) < 0.5
        lever_sd_m = np.where(held, np.nan, deviations[LEVER])
        found = replace(found, lever_arm_m=join.lever_m, lever_arm_sd_m=lever_sd_m)
    return found


def _best_rough_fit(streams: Streams, lamps: LampModel | None, frame: bool, within_s: float) -> Fit:
    start, predicted = unmoved(streams, lamps), None
    if lamps and not frame:
        predicted = replace(streams.track, values=lamps.light(*start.poses(streams.track.values)))
    starts = [
        replace(start, offset_s=offset_s)
        for offset_s in candidate_offsets(streams, predicted, within_s)
        if len(streams.shared_times(offset_s)) >= LEAST_ROWS
    ]
    if lamps and frame:
        starts = [turned for start in starts for turned in frame_starts(streams, lamps, start)]
    free = free_directions(streams, lamps, frame)
    best = clear_best([rough_fit(streams, lamps, s, free) for s in starts], streams, lamps, frame)
    if lamps and not frame:
        require_same_frame(best, streams, lamps)
    return best


def _refine(
    rough: Fit, streams: Streams, lamps: LampModel | None, frame: bool, lever_arm: bool
) -> tuple[Join, FloatArray]:
    """The final join, and its covariance."""
    free = free_directions(streams, lamps, frame)
    if lever_arm:
        axes = lever_axes(streams, rough.join, frame)
        if axes.shape[1] < 2:
            raise undetermined("lever arm")
        free = np.hstack([free, np.eye(UNKNOWNS)[:, LEVER] @ axes])
        rough = rough_fit(streams, lamps, rough.join, free)
    join, covariance = full_fit(streams, lamps, rough.join, free)
    # How far the frame rests on the map of errors adds to its uncertainty.
    covariance += np.outer(*[join.step_to(rough.join) / 2] * 2)
    require_determined(covariance, frame)
    if frame and streams.has_height and (level := levelled(join, covariance)):
        tilts = free[TURN][:2].any(axis=0)
        join, _ = full_fit(streams, lamps, level, free[:, ~tilts])
    return join, covariance


def _rising_times(readings: Readings) -> FloatArray:
    time_s = readings.unix_time_s if readings.time_s is None else readings.time_s
    if time_s is None:
        raise InputError("the readings have no column time_s", setting="columns")
    if not (rising := np.diff(time_s, prepend=time_s[:1]) >= 0).all():
        raise InputError(f"the readings' time is missing or goes back in row {rising.argmin() + 1}")
    return time_s


def _joined(
    readings: Readings, log_s: FloatArray, log: TruthLog, join: Join, streams: Streams, faces: bool
) -> Readings:
    """With the log's own poses, not the smoothed ones. `faces` says that the lean was fitted."""
    covered = is_covered(log_s, log.time_s)
    about_centre = np.nan_to_num(log.positions_m) - streams.centre_m
    track = np.column_stack([np.interp(log_s, log.time_s, axis) for axis in about_centre.T])
    if log.rotations is None:
        track = np.hstack([track, np.zeros_like(track)])
    else:
        turning = Slerp(log.time_s, Rotation.from_matrix(log.rotations))
        bodies = turning(log_s.clip(*log.time_s[[0, -1]])).as_matrix()
        track = np.hstack([track, bodies.reshape(-1, 9)])
    positions_m, normals = join.poses(track)
    if not streams.has_height:
        positions_m[:, 2] = np.nan
    blank = np.where(covered, 0, np.nan)[:, None]
    tilts = faces and normals[covered].std(axis=0).max() > LEAST_TURN_RAD
    return replace(
        readings,
        positions_m=positions_m + blank,
        normals=normals + blank if tilts else readings.normals,
    )


def _with_frame(
    found: Alignment, join: Join, covariance: FloatArray, log_centre_m: FloatArray
) -> Alignment:
    """The shift is of the log's origin, so a turn about the track's centre moves it too."""
    reach_m = join.rotation @ log_centre_m
    sensitivity = np.zeros((3, UNKNOWNS))
    sensitivity[:, TURN], sensitivity[:, SHIFT] = np.cross(np.eye(3), reach_m), np.eye(3)
    return replace(
        found,
        rotation=join.rotation,
        rotation_sd_rad=np.sqrt(np.diag(covariance)[TURN]),
        shift_m=join.centre_m - reach_m,
        shift_sd_m=np.sqrt(np.diag(sensitivity @ covariance @ sensitivity.T)),
    )
