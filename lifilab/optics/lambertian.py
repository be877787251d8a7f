"""Line of sight between Lambertian emitters and flat detectors."""

import math

import numpy as np
from numpy.typing import ArrayLike

from lifilab.support.arrays import FloatArray

UP = (0.0, 0.0, 1.0)
_TOUCHING_M2 = 1e-12  # Keeps a detector on an emitter from dividing by zero.


def link_geometry(
    source_m: ArrayLike, axis: ArrayLike, receiver_m: ArrayLike, normal: ArrayLike
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """cos(emission), cos(incidence) and distance squared.

    Arguments are (..., 3) and broadcast; directions are unit vectors. For many poses under many
    LEDs, pass `receiver_m[:, None]` and `normal[:, None]`.
    """
    source, receiver = np.asarray(source_m), np.asarray(receiver_m)
    axis, normal = np.asarray(axis), np.asarray(normal)
    # Component by component: numpy is slow along an axis of length 3.
    dx, dy, dz = (receiver[..., k] - source[..., k] for k in range(3))
    distance2 = np.maximum(dx * dx + dy * dy + dz * dz, _TOUCHING_M2)
    distance = np.sqrt(distance2)
    cos_emission = (dx * axis[..., 0] + dy * axis[..., 1] + dz * axis[..., 2]) / distance
    cos_incidence = -(dx * normal[..., 0] + dy * normal[..., 1] + dz * normal[..., 2]) / distance
    return cos_emission, cos_incidence, distance2


def falloff(
    source_m: ArrayLike,
    axis: ArrayLike,
    order: ArrayLike,
    receiver_m: ArrayLike,
    normal: ArrayLike = UP,
    fov_deg: float = 90.0,
    cosine_exponent: float = 1.0,
) -> FloatArray:
    """The Lambertian law: cos(emission)**order * cos(incidence) / d**2, in 1/m².

    Times an LED's gain, it is RSS. Vectors are (..., 3) and `order` is (...), and they broadcast.
    """
    cos_emission, cos_incidence, distance2 = link_geometry(source_m, axis, receiver_m, normal)
    emitted = np.maximum(cos_emission, 0) ** np.asarray(order) * (cos_emission > 0)
    return emitted * angular_response(cos_incidence, fov_deg, cosine_exponent) / distance2


def angular_response(cos_incidence: FloatArray, fov_deg: float, exponent: float) -> FloatArray:
    """A detector's response, relative to its axis: zero beyond the half-angle `fov_deg`."""
    seen = cos_incidence >= math.cos(math.radians(fov_deg))
    return np.maximum(cos_incidence, 0) ** exponent * seen


def peak_intensity(order: ArrayLike) -> FloatArray:
    """On-axis W/sr per W emitted. Times `falloff`, it is irradiance per watt."""
    return (np.asarray(order) + 1) / (2 * math.pi)
