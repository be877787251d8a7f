"""Where a fit starts from, and what it may change."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from lifilab.optics.lambertian import UP
from lifilab.positioning.alignment.fit import (
    LEAN,
    OFFSET,
    ORDER,
    SHIFT,
    TURN,
    UNKNOWNS,
    Join,
    rough_fit,
)
from lifilab.positioning.alignment.lamps import LampModel
from lifilab.positioning.alignment.streams import Streams
from lifilab.support.arrays import FloatArray

LEAST_TURN_RAD = 0.03  # A direction in the body that swings less than this does not turn.
_HEADINGS = 8  # Starts for the frame, evenly around the vertical.
_TRIED = 3  # How many of the best of them are fitted.
_LEVEL_DEVIATIONS = 4  # A tilt of fewer deviations than this may be none.


def unmoved(streams: Streams, lamps: LampModel | None) -> Join:
    """The join that takes the log's frame as it is."""
    centre_m = streams.centre_m.copy()
    if lamps and not streams.has_height:
        centre_m[2] = lamps.usual_height_m
    start = Join(0.0, np.eye(3), centre_m, np.array(UP), np.zeros(3), np.zeros(3))
    return _upright(start, streams)


def free_directions(streams: Streams, lamps: LampModel | None, frame: bool) -> FloatArray:
    """(UNKNOWNS, directions): what a fit may change, bar the lever arm."""
    free = np.zeros(UNKNOWNS, bool)
    free[OFFSET] = True
    if lamps:
        free[ORDER] = True
        free[LEAN] = True, streams.has_rotations, streams.has_rotations
        free[TURN] = frame and streams.has_height, frame and streams.has_height, frame
        free[SHIFT] = frame, frame, frame or not streams.has_height
    return np.eye(UNKNOWNS)[:, free]


def lever_axes(streams: Streams, join: Join, frame: bool) -> FloatArray:
    """(3, axes) in the body along which to fit a lever arm.

    Its part along an axis that never turns is only a shift, so is held at zero if that is free.
    """
    axes = np.eye(3)
    if frame or not streams.has_height:
        bodies = streams.track.at(streams.shared_times(join.offset_s))[:, 3:].reshape(-1, 3, 3)
        swings = bodies - bodies.mean(axis=0)
        variances, axes = np.linalg.eigh((swings.mT @ swings).mean(axis=0))
        axes = axes[:, variances > LEAST_TURN_RAD**2]
    return axes


def frame_starts(streams: Streams, lamps: LampModel, start: Join) -> list[Join]:
    """The track turned about its z, and turned onto rough fixes, in case its z is not up."""
    time_s = streams.shared_times(start.offset_s)
    track = streams.track.at(time_s)[:, :3]
    rough = lamps.rough_positions(streams.light.at(time_s + start.offset_s))
    yaws = np.linspace(0, 2 * np.pi, _HEADINGS, endpoint=False)
    rotations = list(Rotation.from_rotvec(yaws[:, None] * UP).as_matrix())
    if streams.has_height:
        left, _, right = np.linalg.svd((rough - rough.mean(axis=0)).T @ track)
        rotations.append(left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right)
    centres_m = (rough.mean(axis=0) - rotation @ track.mean(axis=0) for rotation in rotations)
    starts = [
        _upright(replace(start, rotation=rotation, centre_m=centre_m), streams)
        for rotation, centre_m in zip(rotations, centres_m, strict=True)
    ]
    fixed = np.zeros((UNKNOWNS, 0))
    return sorted(starts, key=lambda s: rough_fit(streams, lamps, s, fixed).unexplained)[:_TRIED]


def levelled(join: Join, covariance: FloatArray) -> Join | None:
    """With the log's most upright axis made vertical, unless the light rules that out.

    Trackers are nearly always levelled, and far better than the light could level them.
    """
    axis = join.rotation[:, np.abs(join.rotation[2]).argmax()]
    righting, _ = Rotation.align_vectors(UP, axis * np.sign(axis[2]))
    tilt = righting.as_rotvec()[:2]
    if tilt @ np.linalg.solve(covariance[TURN, TURN][:2, :2], tilt) > _LEVEL_DEVIATIONS**2:
        return None
    return replace(join, rotation=righting.as_matrix() @ join.rotation)


def _upright(join: Join, streams: Streams) -> Join:
    """With the diode along the direction in the body that is usually up."""
    if not streams.has_rotations:
        return join
    bodies = streams.track.values[streams.track.known[:, 0], 3:].reshape(-1, 3, 3)
    up = (join.rotation @ bodies.mean(axis=0))[2]
    return replace(join, up=up / max(float(np.linalg.norm(up)), 1e-9))
