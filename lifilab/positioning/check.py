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

from lifilab.core.fixes import STATUS_DTYPE, Fixes, Status
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.positioning.inputs import SenselessSurvey
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray
from lifilab.support.progress import Progress, silent

if TYPE_CHECKING:
    from lifilab.positioning.calibrated import Calibrated

# A round Gaussian holds 95% within 2.448 deviations of its mean, and 95% on the near side of a
# line 1.645 deviations away. A radius about a point far from the mean tends to the second.
_R95_DEVIATIONS = 2.448
_ONE_SIDED_SHARE = 1.645 / _R95_DEVIATIONS
# A shadow: an LED expected at over a quarter of the brightest one reads under half of that.
_BRIGHT_SHARE, _SHADOW_SHARE = 0.25, 0.5
# It has misled a method that is outside the check's r95, or this share of the survey's width away.
_ASTRAY_SHARE = 0.05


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
    """`locate`'s fixes with error bars, less the rows that `check` refuses or a shadow misleads."""
    reference = check._locate(readings)
    rss = np.where(reference.located[:, None], readings.rss, np.nan)
    if fill_gaps and (gaps := reference.located & np.isnan(rss).any(axis=1)).any():
        expected = _expected_rss(check, readings, reference, gaps)
        rss[gaps] = np.where(np.isnan(rss[gaps]), expected, rss[gaps])
    fixes = locate(replace(readings, rss=rss))

    offset_m = fixes.position_m - reference.position_m
    apart_m = np.hypot(offset_m[:, 0], offset_m[:, 1])
    status = np.where(reference.located, fixes.status, reference.status).astype(STATUS_DTYPE)
    near_m = np.fmin(reference.r95_m, _ASTRAY_SHARE * np.linalg.norm(np.ptp(check.extent_m_, 0)))
    if (astray := (status == Status.OK.value) & (apart_m > near_m)).any():
        expected = _expected_rss(check, readings, reference, astray)
        bright = expected > _BRIGHT_SHARE * expected.max(axis=1, keepdims=True)
        shadowed = (bright & (readings.rss[astray] < _SHADOW_SHARE * expected)).any(axis=1)
        status[np.flatnonzero(astray)[shadowed]] = Status.BLOCKED.value
    covariance_m2 = reference.covariance_m2 + offset_m[:, :, None] * offset_m[:, None]
    radius_m = offset_r95(reference.r95_m, apart_m)
    return _at_least(replace(fixes, status=status), covariance_m2, radius_m)


def unchecked(fixes: Fixes, extent_m: FloatArray) -> Fixes:
    """With no check, all that is known is that the receiver is in or near the box `extent_m`."""
    low, high = extent_m[:, :2]
    from_centre_m = np.linalg.norm(fixes.position_m[:, :2] - (low + high) / 2, axis=1)
    radius_m = from_centre_m + np.linalg.norm(high - low)
    variance_m2 = (radius_m / _R95_DEVIATIONS) ** 2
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
