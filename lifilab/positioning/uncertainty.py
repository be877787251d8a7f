"""From a covariance to the radius that holds the truth."""

import numpy as np
from numpy.typing import ArrayLike

from lifilab.support.arrays import FloatArray

THIN_SIGMAS, ROUND_SIGMAS = 1.96, 2.448
"""r95 in standard deviations, for an error along one line and for a round one."""


def r95(covariance_m2: ArrayLike) -> FloatArray:
    """The horizontal radius that holds 95% of a Gaussian, for (..., 2, 2) or (..., 3, 3).

    It runs from 1.96 standard deviations of the long axis, for a thin ellipse, to 2.45 for a
    circle. The cubic between them is good to 0.3%.
    """
    covariance = np.asarray(covariance_m2, float)
    xx, yy, xy = covariance[..., 0, 0], covariance[..., 1, 1], covariance[..., 0, 1]
    mean, split = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    major = mean + split
    ratio = np.sqrt(np.maximum(mean - split, 0) / (major + 1e-300))
    return np.sqrt(major) * (THIN_SIGMAS + ratio * (0.0041 + ratio * (0.1143 + ratio * 0.3693)))


def widened(covariance_m2: FloatArray, least_r95_m: ArrayLike) -> FloatArray:
    """(rows, 3, 3), with as much added along x and y as brings each r95 to about this, if short."""
    missing = np.maximum(np.square(least_r95_m) - r95(covariance_m2) ** 2, 0) / ROUND_SIGMAS**2
    return covariance_m2 + missing[:, None, None] * np.diag([1, 1, 0])


def stretched(covariance_m2: FloatArray, reach_m: FloatArray) -> FloatArray:
    """The same, along each horizontal vector of `reach_m` (rows, 2), until r95 is its length."""
    length2 = np.vecdot(reach_m, reach_m)
    share = np.maximum(length2 - r95(covariance_m2) ** 2, 0) / (length2 + 1e-300) / THIN_SIGMAS**2
    along = reach_m @ np.eye(2, 3)
    return covariance_m2 + share[:, None, None] * along[:, :, None] * along[:, None]
