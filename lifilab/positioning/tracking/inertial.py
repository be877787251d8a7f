"""What an IMU says of the motion between two readings (Lupton and Sukkarieh's preintegration)."""

import math
from typing import NamedTuple

import numpy as np

from lifilab.core.imu import ImuSamples
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.support.arrays import BoolArray, FloatArray
from lifilab.support.kernels import kernel, subkernel

GRAVITY = np.array([0, 0, -9.80665])  # m/s²
LONGEST_GAP_S = 0.25
"""A sample stands for the motion until the next one, for at most this long."""
NOISE_WINDOW_S = 0.5
"""Vibration and stillness are judged over the last samples of this span, or the step if longer."""
# A receiver may be standing still only if its IMU varies less than this, in RMS over the axes.
_QUIET_M_PER_S2 = 0.15
_QUIET_RAD_PER_S = 0.03
_FASTEST_RAD_PER_S = 10.0  # Only a knock turns a receiver faster.
_KEPT_S = 2.0  # Covers the noise window and any clock offset.


class Steps(NamedTuple):
    """The motion from each row's predecessor to it, in the receiver's frame at the predecessor.

    `rotation` (rows, 3, 3) is the whole turn and `mean_rotation` its mean over the step.
    `velocity` and `position` (rows, 3) are the first and second integrals of the accelerometer,
    and `rate` (rows, 3) is the gyroscope's mean. The densities (rows,) are those of the samples'
    white noise, in m²/s³ and rad²/s. `measured` is False where the IMU has a gap.
    """

    duration_s: FloatArray
    rotation: FloatArray
    mean_rotation: FloatArray
    velocity: FloatArray
    position: FloatArray
    rate: FloatArray
    accel_density: FloatArray
    gyro_density: FloatArray
    quiet: BoolArray
    measured: BoolArray

    def rows(self, index: slice) -> "Steps":
        return Steps._make(column[index] for column in self)


def steps_between(starts_s: FloatArray, ends_s: FloatArray, imu: ImuSamples) -> Steps:
    """One step for each start and end. It draws on no sample after its end."""
    rows = len(ends_s)
    turns, vectors = np.tile(np.eye(3), (2, rows, 1, 1)), np.zeros((3, rows, 3))
    densities, marks = np.zeros((2, rows)), np.zeros((2, rows), bool)
    steps = Steps(ends_s - starts_s, *turns, *vectors, *densities, *marks)
    if len(imu):
        _integrate(ends_s, imu.time_s, imu.gyro_rad_per_s, imu.accel_m_per_s2, steps)
    return steps


def no_samples() -> ImuSamples:
    return ImuSamples(np.empty(0), np.empty((0, 3)), np.empty((0, 3)))


def joined(*parts: ImuSamples) -> ImuSamples:
    """All in turn, without samples that are incomplete or that do not move time forward."""
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    every = ImuSamples(*(np.concatenate(column, dtype=float) for column in columns))
    total = every.time_s + every.gyro_rad_per_s.sum(axis=1) + every.accel_m_per_s2.sum(axis=1)
    every = every.rows(np.isfinite(total))
    return every.rows(np.diff(np.maximum.accumulate(every.time_s), prepend=-np.inf) > 0)


def samples_in(readings: Readings) -> ImuSamples:
    """Those that came with the rows of a live run or a replay."""
    return joined(no_samples(), *filter(None, () if readings.imu is None else readings.imu))


def unbroken_span(imu: ImuSamples, first_s: float, last_s: float) -> tuple[float, float]:
    """How far before and after these times the samples go on with no gap."""
    gaps = np.flatnonzero(np.diff(imu.time_s, prepend=-np.inf, append=np.inf) > LONGEST_GAP_S)
    starts_s, ends_s = imu.time_s[gaps[:-1]], imu.time_s[gaps[1:] - 1] + LONGEST_GAP_S
    return starts_s[starts_s <= first_s].max(), ends_s[ends_s >= last_s].min()


def still_needed(imu: ImuSamples, time_s: float) -> ImuSamples:
    """The samples that steps from this time on will draw on."""
    return imu.rows(slice(np.searchsorted(imu.time_s, time_s - _KEPT_S), None))


def require_usable(imu: ImuSamples, time_s: FloatArray) -> None:
    """Refuse a whole log that is in other units, or on another clock than the readings' times."""
    if not len(imu):
        raise InputError("the IMU log has no samples")
    gravity = float(np.nanmedian(np.linalg.norm(imu.accel_m_per_s2, axis=1)))
    if not 0.8 < gravity / -GRAVITY[2] < 1.25:
        raise InputError(
            f"the IMU's acceleration is usually {gravity:.3g}, not about 9.8: it must be in m/s², "
            "with gravity left in"
        )
    if (
        fastest := np.nanquantile(np.abs(imu.gyro_rad_per_s).max(axis=1), 0.99)
    ) > _FASTEST_RAD_PER_S:
        raise InputError(f"the IMU often turns at {fastest:.3g}: its rates must be in rad/s")
    first, last = np.nanmin(imu.time_s), np.nanmax(imu.time_s)
    if len(time_s) and (first > time_s.max() or last < time_s.min()):
        raise InputError(
            f"the IMU's times, {first:g} to {last:g} s, do not overlap the readings', "
            f"{time_s.min():g} to {time_s.max():g} s: the two clocks must agree to about 0.3 s"
        )


@kernel
def _integrate(
    ends_s: FloatArray, time_s: FloatArray, gyro: FloatArray, accel: FloatArray, steps: Steps
) -> None:
    for row in range(len(ends_s)):
        start_s, end_s = ends_s[row] - steps.duration_s[row], ends_s[row]
        first = np.searchsorted(time_s, start_s, side="right") - 1
        stop = np.searchsorted(time_s, end_s, side="right")
        steps.measured[row] = first >= 0
        for sample in range(max(first, 0), stop):
            until_s = time_s[sample + 1] if sample + 1 < stop else end_s
            if until_s - time_s[sample] > LONGEST_GAP_S:
                steps.measured[row] = False
            held_s = until_s - max(time_s[sample], start_s)
            _add_sample(gyro[sample], accel[sample], held_s, steps, row)
        recent = min(np.searchsorted(time_s, end_s - NOISE_WINDOW_S, side="right"), max(first, 0))
        if stop - recent > 1:
            period_s = (time_s[stop - 1] - time_s[recent]) / (stop - recent - 1)
            accel_noise, accel_variance = _variances(accel[recent:stop])
            gyro_noise, gyro_variance = _variances(gyro[recent:stop])
            steps.accel_density[row] = accel_noise * period_s
            steps.gyro_density[row] = gyro_noise * period_s
            steps.quiet[row] = (
                accel_variance < _QUIET_M_PER_S2**2 and gyro_variance < _QUIET_RAD_PER_S**2
            )


@subkernel
def _add_sample(gyro: FloatArray, accel: FloatArray, held_s: float, steps: Steps, row: int) -> None:
    rotation, share = steps.rotation[row], held_s / max(steps.duration_s[row], 1e-9)
    _turn(rotation, gyro, held_s / 2)
    for i in range(3):
        force = rotation[i, 0] * accel[0] + rotation[i, 1] * accel[1] + rotation[i, 2] * accel[2]
        steps.position[row, i] += (steps.velocity[row, i] + force * held_s / 2) * held_s
        steps.velocity[row, i] += force * held_s
        steps.rate[row, i] += gyro[i] * share
        for j in range(3):
            steps.mean_rotation[row, i, j] += (rotation[i, j] - (i == j)) * share
    _turn(rotation, gyro, held_s / 2)


@subkernel
def _turn(rotation: FloatArray, rate: FloatArray, duration_s: float) -> None:
    """Turn about the receiver's axes in turn, which for so short a time is all at once."""
    for axis in range(3):
        cosine, sine = math.cos(rate[axis] * duration_s), math.sin(rate[axis] * duration_s)
        j, k = (axis + 1) % 3, (axis + 2) % 3
        for i in range(3):
            along_j, along_k = rotation[i, j], rotation[i, k]
            rotation[i, j] = cosine * along_j + sine * along_k
            rotation[i, k] = cosine * along_k - sine * along_j


@subkernel
def _variances(samples: FloatArray) -> tuple[float, float]:
    """The variance of the white noise, from successive differences, and the whole variance."""
    noise = whole = 0.0
    for axis in range(3):
        mean = samples[:, axis].mean()
        for i in range(1, len(samples)):
            noise += (samples[i, axis] - samples[i - 1, axis]) ** 2 / 2
            whole += (samples[i, axis] - mean) ** 2
    return noise / (3 * len(samples) - 3), whole / (3 * len(samples) - 3)
