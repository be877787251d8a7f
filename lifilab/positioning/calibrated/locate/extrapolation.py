"""Wider error bars for poses unlike any in the survey, which no left-out point has tested."""

from dataclasses import replace

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.fit.optimise import Fit
from lifilab.positioning.points import squared_distances
from lifilab.positioning.uncertainty import r95
from lifilab.support.arrays import FloatArray


def widened_far_from(surveyed_m: FloatArray, inflation: float, fixes: Fixes) -> Fixes:
    """Left-out points vouch for a small `inflation` only near the survey, at (points, 3)."""
    if inflation >= const.UNSEEN_INFLATION:
        return fixes
    middle = surveyed_m[:, :2].mean(axis=0)
    places, points = fixes.position_m[:, :2] - middle, surveyed_m[:, :2] - middle
    gaps2 = np.abs(squared_distances(points, places).min(axis=0))
    radii = np.sqrt(gaps2 / (points.var(axis=0).sum() + const.TINY))
    factors = np.interp(radii, const.UNSEEN_RADII, (1, const.UNSEEN_INFLATION / inflation))
    covariance_m2 = fixes.covariance_m2 * factors[:, None, None]
    return replace(fixes, covariance_m2=covariance_m2, r95_m=fixes.r95_m * np.sqrt(factors))


def widened_for_tilt(fit: Fit, normals: FloatArray, fixes: Fixes) -> Fixes:
    """Widen the fixes of one detector as its `normals` (rows, 3) turn away from the survey's.

    At one facing, the detector's cosine exponent cannot be told from the LEDs' order. An error in
    it acts as the same share of the tilt, and a tilt moves a fix by drop / (order + 3) a radian.
    """
    # The distance between two unit vectors is close to their angle in radians.
    tilts2 = squared_distances(fit.points.normals, normals).min(axis=0)
    if not (tilts2 > const.TINY).any():
        return fixes
    lever_m = fit.hyper.reach_m**2 / (4 * fit.hyper.drop_m)  # Equal to drop / (order + 3).
    variances_m2 = (const.HYPERPRIORS["shared exponent"][0] * lever_m) ** 2 * tilts2
    covariance_m2 = fixes.covariance_m2 + variances_m2[:, None, None] * np.diag([1, 1, 0])
    r95_m = np.maximum(r95(covariance_m2), fixes.r95_m)
    return replace(fixes, covariance_m2=covariance_m2, r95_m=r95_m)
