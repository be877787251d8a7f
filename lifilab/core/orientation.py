"""A device's orientation: the rotation Rz(yaw) Rx(pitch) Ry(roll), in radians.

The device's x axis runs across its screen, y to its top edge and z out of the screen. A pose is
(x, y, z, yaw, pitch, roll).
"""

import numpy as np
from numpy.typing import ArrayLike

from lifilab.support.arrays import FloatArray


def wrap(angle_rad: ArrayLike) -> FloatArray:
    """The same angle, between -pi and pi."""
    angle = np.asarray(angle_rad)
    return angle - 2 * np.pi * np.rint(angle / (2 * np.pi))


def rotate(vector: ArrayLike, yaw: ArrayLike, pitch: ArrayLike, roll: ArrayLike) -> FloatArray:
    """One (3,) vector of the device's frame, as (..., 3) in the room's frame."""
    x, y, z = np.asarray(vector, float).tolist()
    z, x = turn(z, x, roll)
    y, z = turn(y, z, pitch)
    x, y = turn(x, y, yaw)
    return np.stack(np.broadcast_arrays(x, y, z), axis=-1)


def screen_normal(yaw: ArrayLike, pitch: ArrayLike, roll: ArrayLike) -> FloatArray:
    """The unit vector (..., 3) out of the screen."""
    return rotate((0, 0, 1), yaw, pitch, roll)


def turn(x: ArrayLike, y: ArrayLike, angle_rad: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """A plane vector, turned anticlockwise."""
    cos, sin = np.cos(angle_rad), np.sin(angle_rad)
    return cos * x - sin * y, sin * x + cos * y
