"""Lines of sight that a person's body cuts."""

import numpy as np

from lifilab.support.arrays import BoolArray, FloatArray


def shadowed(
    device_m: FloatArray, source_m: FloatArray, body_m: FloatArray, radius_m: float, top_m: float
) -> BoolArray:
    """Whether the line from a device up to a source meets an upright cylinder.

    `device_m` and `source_m` are (..., 3), the cylinder's axis `body_m` is (..., 2), and they
    broadcast. `top_m` is the z of the top of the head.
    """
    return miss_distance_m(device_m, source_m, body_m, top_m) < radius_m


def miss_distance_m(
    device_m: FloatArray, source_m: FloatArray, body_m: FloatArray, top_m: float
) -> FloatArray:
    """How near that line comes to the body's axis below `top_m`; infinite if it starts above."""
    body_x, body_y = (body_m[..., k] - device_m[..., k] for k in range(2))
    dx, dy, dz = (source_m[..., k] - device_m[..., k] for k in range(3))
    below_head = (top_m - device_m[..., 2]) / np.maximum(dz, 1e-9)
    nearest = (body_x * dx + body_y * dy) / np.maximum(dx * dx + dy * dy, 1e-12)
    share = np.clip(nearest, 0, np.clip(below_head, 0, 1))
    return np.where(below_head > 0, np.hypot(share * dx - body_x, share * dy - body_y), np.inf)
