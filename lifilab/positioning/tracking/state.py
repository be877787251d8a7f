"""What the tracker estimates, and what it believes before the first reading."""

from typing import NamedTuple

import numpy as np

from lifilab.positioning.tracking.rotations import rotation_matrix
from lifilab.support.arrays import FloatArray, IntArray

# Where each quantity lies in the state vector.
POSITION = slice(0, 3)  # m
VELOCITY = slice(3, 6)  # m/s
ATTITUDE = slice(6, 9)  # rad: a small turn about the room's axes, after the nominal rotation.
GYRO_BIAS = slice(9, 12)  # rad/s
ACCEL_BIAS = slice(12, 15)  # m/s²
LEAN = slice(15, 17)  # rad: the photodiode's turn about the IMU's forward and left axes.
CLOCK_OFFSET = 17  # s: added to a reading's time, it gives the IMU's.
COMMON_GAIN = 18  # The share by which all light is brighter than the model says.
# The model's own errors, in their standard deviations: in that gain, and in each followed column.
GAIN_ERROR = 19
MODEL_ERRORS = slice(20, None)
HEIGHT, CLIMB, TILT, HEADING = 2, 5, slice(6, 8), 8
MOST_FOLLOWED = 16
"""Of a receiver's columns, only the brightest are followed. The rest would add time, not news."""

# Standard deviations at the start of a track.
_START_POSITION_M = 1.0  # Wide, so that the reading that gave the first fix counts only once.
_START_SPEED_M_PER_S = 0.7
_GYRO_BIAS_RAD_PER_S = 0.01  # A consumer MEMS part, after its factory trim.
_ACCEL_BIAS_M_PER_S2 = 0.1
_LEAN_RAD = np.radians(4)  # Mounted by eye.
_CLOCK_OFFSET_S = 0.2
COMMON_GAIN_SD = 0.02  # Lamps warm up, and the mains sags.
KNOWN = 1e-5
"""The standard deviation of what is not estimated. Zero would make the covariance singular."""


class Nominal(NamedTuple):
    """The path about which a stretch of rows is linearised.

    `state` is (rows, n) with no `ATTITUDE`, which `rotation` (rows, 3, 3) holds instead.
    `columns` (rows, followed) says which columns of RSS the model errors belong to.
    """

    state: FloatArray
    rotation: FloatArray
    columns: IntArray

    def rows(self, index: slice) -> "Nominal":
        return Nominal._make(column[index] for column in self)

    def corrected(self, mean: FloatArray) -> "Nominal":
        """The path that estimates (rows, n) about this one stand for."""
        state = mean.copy()
        state[:, ATTITUDE] = 0
        return Nominal(state, rotation_matrix(mean[:, ATTITUDE]) @ self.rotation, self.columns)


def start_deviations(
    followed: int, tilt_rad: float, heading_rad: float, inertial: bool
) -> FloatArray:
    """(n,): the standard deviation of each part of a new track's state."""
    deviations = np.full(MODEL_ERRORS.start + followed, KNOWN)
    deviations[POSITION], deviations[VELOCITY] = _START_POSITION_M, _START_SPEED_M_PER_S
    deviations[TILT], deviations[HEADING] = tilt_rad, heading_rad
    deviations[COMMON_GAIN], deviations[GAIN_ERROR:] = COMMON_GAIN_SD, 1
    if inertial:
        deviations[GYRO_BIAS], deviations[ACCEL_BIAS] = _GYRO_BIAS_RAD_PER_S, _ACCEL_BIAS_M_PER_S2
        deviations[LEAN], deviations[CLOCK_OFFSET] = _LEAN_RAD, _CLOCK_OFFSET_S
    return deviations
