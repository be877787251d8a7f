"""Judging a method's fixes by those of a `Calibrated` model that was fitted beside it.

A regressor answers any input with a position. The physical model can tell that a reading belongs
nowhere, and knows how well the light determines a place. If its fix is c with covariance C, then
a method that answers p has an error whose second moment is C + (p - c)(p - c)ᵀ.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from lifilab.core.fixes import STATUS_DTYPE, Fixes
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.positioning.inputs import SenselessSurvey
from lifilab.positioning.uncertainty import ROUND_SIGMAS
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray
from lifilab.support.progress import Progress, silent

if TYPE_CHECKING:
    from lifilab.positioning.calibrated import Calibrated

# A round Gaussian holds 95% within ROUND_SIGMAS of its mean, and 95% on the near side of a line
# 1.645 deviations away. A radius about a point far from the mean tends to the second.
_ONE_SIDED_SHARE = 1.645 / ROUND_SIGMAS
# A shadow: an LED expected at over a quarter of the brightest one reads under half of that.
_BRIGHT_SHARE, _SHADOW_SHARE = 0.25, 0.5


def fit_check(
    layout: Layout | None,
    height_m: float | None,
    seed: int,
    survey: Readings,
    progress: Progress = silent,
) -> "Calibrated | None":
    """None if the data is too little for one. A senseless survey raises `SenselessSurvey`."""
    from lifilab.positioning.calibrated import Calibrated

    try:
        return Calibrated(layout, height_m, seed).fit_readings(survey, progress)
    except SenselessSurvey:
        raise
    except InputError as error:
        logging.getLogger(__name__).info("no check could be fitted: %s", error)
        return None


def checked(
    locate: Callable[[Readings], Fixes], check: "Calibrated", readings: Readings, fill_gaps: bool
) -> Fixes:
    """`locate`'s fixes with error bars, less the rows that `check` refuses.

    A shadowed LED counts as an empty cell. With `fill_gaps`, those get the RSS that it expects.
    """
    reference, shadowed = check.locate_with_shadows(readings)
    rss = np.where(reference.located[:, None], readings.rss, np.nan)
    if (rows := reference.located & (shadowed | np.isnan(rss).any(axis=1))).any():
        expected = _expected_rss(check, readings, reference, rows)
        bright = expected > _BRIGHT_SHARE * expected.max(axis=1, keepdims=True)
        gaps = np.isnan(rss[rows]) | (bright & (rss[rows] < _SHADOW_SHARE * expected))
        rss[rows] = np.where(gaps, expected if fill_gaps else np.nan, rss[rows])
    fixes = locate(replace(readings, rss=rss))

    status = np.where(reference.located, fixes.status, reference.status).astype(STATUS_DTYPE)
    offset_m = fixes.position_m - reference.position_m
    covariance_m2 = reference.covariance_m2 + offset_m[:, :, None] * offset_m[:, None]
    radius_m = offset_r95(reference.r95_m, np.hypot(offset_m[:, 0], offset_m[:, 1]))
    return _at_least(replace(fixes, status=status), covariance_m2, radius_m)


def unchecked(fixes: Fixes, extent_m: FloatArray) -> Fixes:
    """With no check, all that is known is that the receiver is in or near the box `extent_m`."""
    low, high = extent_m[:, :2]
    from_centre_m = np.linalg.norm(fixes.position_m[:, :2] - (low + high) / 2, axis=1)
    radius_m = from_centre_m + np.linalg.norm(high - low)
    variance_m2 = (radius_m / ROUND_SIGMAS) ** 2
    return _at_least(fixes, variance_m2[:, None, None] * np.diag([1, 1, 0]), radius_m)


def offset_r95(r95_m: FloatArray, offset_m: FloatArray) -> FloatArray:
    """The radius that holds 95% of a round Gaussian, about a point `offset_m` from its mean.

    This is the quantile of the Rice distribution, to within 1%.
    """
    return _ONE_SIDED_SHARE * r95_m + np.hypot(offset_m, (1 - _ONE_SIDED_SHARE) * r95_m)


def _expected_rss(
    check: "Calibrated", readings: Readings, reference: Fixes, rows: BoolArray
) -> FloatArray:
    """(rows, columns): what these located rows should read at their `reference` fixes."""
    normals = readings.normals
    if normals is not None:
        normals = np.where(np.isnan(normals[rows]), (0, 0, 1), normals[rows])
    return np.nan_to_num(check.expected_rss(reference.position_m[rows], normals))


def _at_least(fixes: Fixes, covariance_m2: FloatArray, r95_m: FloatArray) -> Fixes:
    """A method's own error bar stands where it is the wider. Refused rows become NaN."""
    own, kept = (fixes.r95_m > r95_m) | np.isnan(r95_m), np.where(fixes.located, 1, np.nan)
    covariance_m2 = np.where(own[:, None, None], fixes.covariance_m2, covariance_m2)
    return replace(
        fixes,
        position_m=fixes.position_m * kept[:, None],
        covariance_m2=covariance_m2 * kept[:, None, None],
        r95_m=np.where(own, fixes.r95_m, r95_m) * kept,
    )
