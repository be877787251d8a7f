"""From a covariance to the radius that holds the truth."""

import numpy as np
from numpy.typing import ArrayLike

from lifilab.support.arrays import FloatArray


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
    return np.sqrt(major) * (1.96 + ratio * (0.0041 + ratio * (0.1143 + ratio * 0.3693)))
