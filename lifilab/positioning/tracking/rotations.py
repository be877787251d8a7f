"""Rotation matrices (..., 3, 3) and rotation vectors (..., 3), in radians.

A receiver's matrix has its forward, left and up axes as columns, in the room's frame.
"""

import numpy as np

from lifilab.support.arrays import FloatArray

_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(0, 2, 1).reshape(3, 9)
_TINY = 1e-12


def cross_matrix(vector: FloatArray) -> FloatArray:
    """The matrix that takes the cross product with `vector`, from the left."""
    return (vector @ _CROSS).reshape(*vector.shape[:-1], 3, 3)


def rotation_matrix(vector: FloatArray) -> FloatArray:
    """Rodrigues' formula."""
    angle = np.sqrt((vector * vector).sum(axis=-1))[..., None, None] + _TINY
    cross = cross_matrix(vector) / angle
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * (cross @ cross)


def rotation_vector(matrix: FloatArray) -> FloatArray:
    """The inverse of `rotation_matrix`, for less than half a turn."""
    scaled_axis = matrix.reshape(*matrix.shape[:-2], 9) @ _CROSS.T / 2
    return _scaled_to_angle(scaled_axis, (np.trace(matrix, axis1=-2, axis2=-1) - 1) / 2)


def tilt_vector(normal: FloatArray) -> FloatArray:
    """The rotation about a horizontal axis that takes straight up to the direction `normal`."""
    return _scaled_to_angle(normal @ _CROSS[2].reshape(3, 3).T, normal[..., 2])


def heading_of(matrix: FloatArray) -> FloatArray:
    """The direction of the forward axis, anticlockwise from x."""
    return np.arctan2(matrix[..., 1, 0], matrix[..., 0, 0])


def _scaled_to_angle(axis_times_sine: FloatArray, cosine: FloatArray) -> FloatArray:
    sine = np.sqrt((axis_times_sine * axis_times_sine).sum(axis=-1)) + _TINY
    return axis_times_sine * (np.arctan2(sine, cosine) / sine)[..., None]
