"""Readings in the form that the tracker takes them."""

import itertools
from typing import NamedTuple

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.core.imu import ImuSamples
from lifilab.core.readings import Readings
from lifilab.positioning.calibrated.fit.points import unit_normals
from lifilab.positioning.tracking.inertial import Steps, steps_between
from lifilab.support.arrays import BoolArray, FloatArray

LONGEST_PAUSE_S = 5.0
"""Rows that are further apart than this belong to different tracks."""
_JITTER_ROWS = 20
_FIRST_JITTER = 0.01**2
_LEAST_JITTER = 0.001**2
_MOST_JITTER_RISE = 4  # So that the edge of a shadow does not pass for noise.


class Stretch(NamedTuple):
    """Consecutive rows of readings.

    `rss`, its standard error `rss_sd` and its `change` since the row before are (rows, columns).
    `jitter` (rows,) is the variance that has lately been new in each row, as a share of RSS².
    `normals` (rows, 3) is the way that the receiver is stated to face, and `normals_before` the
    same for the row before. `continues` (rows,) is False after a pause. `fix_m` (rows, 3) and
    `fix_r95_m` (rows,) are the row's own fix, or NaN.
    The IMU's `steps` end `shift_s` (rows,) after each row's `time_s`.
    """

    time_s: FloatArray
    continues: BoolArray
    rss: FloatArray
    rss_sd: FloatArray
    change: FloatArray
    jitter: FloatArray
    normals: FloatArray
    normals_before: FloatArray
    fix_m: FloatArray
    fix_r95_m: FloatArray
    shift_s: FloatArray
    steps: Steps
    imu: ImuSamples

    def rows(self, index: slice) -> "Stretch":
        return Stretch._make(
            [*(column[index] for column in self[:-2]), self.steps.rows(index), self.imu]
        )


def stretch_of(
    readings: Readings, fixes: Fixes | None, imu: ImuSamples, earlier: Stretch | None = None
) -> Stretch:
    """`readings` have times, and `earlier` ends with the row before them."""
    time_s, trusted = np.asarray(readings.time_s, float), readings.trusted_rss()
    starts_s = np.append(earlier.time_s[-1] if earlier else -np.inf, time_s[:-1])
    continues = (starts_s <= time_s) & (time_s <= starts_s + LONGEST_PAUSE_S)
    rss = np.where(np.isfinite(trusted), np.maximum(trusted, 0, dtype=float), np.nan)
    change = np.diff(rss, axis=0, prepend=earlier.rss[-1:] if earlier else np.nan)
    error_share = 0.0 if readings.snr_db is None else 10 ** (-readings.snr_db / 20)
    normals = unit_normals(readings)
    before = np.vstack([earlier.normals[-1:] if earlier else normals[:1], normals[:-1]])
    return Stretch(
        time_s=time_s,
        continues=continues,
        rss=rss,
        rss_sd=np.nan_to_num(rss * error_share),
        change=change,
        jitter=_jitter(rss, change, earlier.jitter[-1] if earlier else _FIRST_JITTER),
        normals=normals,
        normals_before=np.where(continues[:, None], before, normals),
        fix_m=fixes.position_m if fixes else np.full((len(rss), 3), np.nan),
        fix_r95_m=fixes.r95_m if fixes else np.full(len(rss), np.nan),
        shift_s=np.zeros(len(rss)),
        steps=steps_between(np.where(continues, starts_s, time_s), time_s, imu),
        imu=imu,
    )


def _jitter(rss: FloatArray, change: FloatArray, earlier: float) -> FloatArray:
    """A running mean of half the squared change, which for white noise is its variance."""

    def running(mean: float, new: float) -> float:
        return mean + (min(new, _MOST_JITTER_RISE * mean + _LEAST_JITTER) - mean) / _JITTER_ROWS

    power = np.nansum(rss**2, axis=1)
    shares = np.nansum(change**2, axis=1) / (2 * np.where(power > 0, power, np.inf))
    return np.array(list(itertools.accumulate(shares.tolist(), running, initial=earlier))[1:])
