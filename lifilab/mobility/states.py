"""A walking user's state, as the GM-LSTM paper defines it (its eq. 1).

The last axis of an array holds x, y, speed, heading, tilt and azimuth, in SI units and radians.
Tilt is the receiver's angle from straight up. Heading and azimuth run anticlockwise from +x.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from lifilab.core.orientation import screen_normal, wrap
from lifilab.errors import InputError
from lifilab.support.arrays import FloatArray

X, Y, SPEED, HEADING, TILT, AZIMUTH = range(6)
POSITION = slice(X, Y + 1)
ANGLES = slice(HEADING, AZIMUTH + 1, 2)  # The two that wrap.
SPEED_RANGE_M_PER_S = (0.2, 1.6)
STEP_S = 0.1
HISTORY = 8
HORIZONS = 5

Area = tuple[tuple[float, float], tuple[float, float]]


def difference(states: FloatArray, others: FloatArray) -> FloatArray:
    """`states - others`, with the angles taken the short way round."""
    change = states - others
    change[..., ANGLES] = wrap(change[..., ANGLES])
    return change


def unit_vector(angle_rad: ArrayLike) -> FloatArray:
    """(..., 2): the horizontal direction at each angle, anticlockwise from x."""
    return np.stack([np.cos(angle_rad), np.sin(angle_rad)], axis=-1)


def room_ahead_m(area_m: Area, position_m: FloatArray, direction: FloatArray) -> FloatArray:
    """(...): how far one can walk in the area, from (..., 2) along a unit direction (..., 2)."""
    low, high = np.array(area_m, position_m.dtype)
    gaps = np.where(direction > 0, high - position_m, position_m - low)
    spans = gaps / np.maximum(np.abs(direction), 1e-9)
    return np.maximum(np.minimum(spans[..., 0], spans[..., 1]), 0)


def receiver_normal(states: FloatArray) -> FloatArray:
    """(..., 3): the unit vector that the receiver faces along, from states (..., 6)."""
    return screen_normal(states[..., AZIMUTH] + np.pi / 2, states[..., TILT], 0.0)


def states_of_track(
    positions_m: FloatArray, normals: ArrayLike = (0, 0, 1), step_s: float = STEP_S, lag: int = 1
) -> FloatArray:
    """States (..., steps - lag, 6) from evenly timed positions (..., steps, 2 or 3).

    Speed and heading come from the last `lag` steps, so that no state holds any of the future.
    """
    moved = positions_m[..., lag:, :2] - positions_m[..., :-lag, :2]
    normal = np.broadcast_to(normals, (*positions_m.shape[:-1], 3))[..., lag:, :]
    states = np.empty((*moved.shape[:-1], 6))
    states[..., POSITION] = positions_m[..., lag:, :2]
    states[..., SPEED] = np.hypot(moved[..., 0], moved[..., 1]) / (lag * step_s)
    states[..., HEADING] = np.arctan2(moved[..., 1], moved[..., 0])
    states[..., TILT] = np.arccos(np.clip(normal[..., 2], -1, 1))
    states[..., AZIMUTH] = np.arctan2(normal[..., 1], normal[..., 0])
    return states


def windows(
    walks: FloatArray, history: int = HISTORY, horizons: int = HORIZONS, stride: int = 1
) -> tuple[FloatArray, FloatArray]:
    """Cut walks (..., steps, 6) into pasts (n, history, 6) and their futures (n, horizons, 6)."""
    length = history + horizons
    if walks.shape[-2] < length:
        raise InputError(f"a walk needs {length} steps or more, and these have {walks.shape[-2]}")
    views = sliding_window_view(walks, length, axis=-2)[..., ::stride, :, :]
    cut = views.swapaxes(-1, -2).reshape(-1, length, walks.shape[-1])
    return cut[:, :history], cut[:, history:]
