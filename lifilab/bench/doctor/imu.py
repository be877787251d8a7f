"""Judging what an IMU prints while the receiver rests, face up."""

import numpy as np

from lifilab.bench.doctor.report import Report
from lifilab.core.imu import ImuSamples
from lifilab.hardware.traffic import IMU

_LEAST_RATE_HZ = 50.0
_MOST_TURN_RAD_PER_S = 0.1  # More than a gyroscope's bias, and less than that bias in deg/s.


def judge_imu(report: Report, samples: ImuSamples) -> None:
    """Judge its rate, its axes and the unit of its gyroscope."""
    rate_hz = 1 / np.median(np.diff(samples.time_s))
    force = np.median(samples.accel_m_per_s2, axis=0)
    gravity = np.linalg.norm(force)
    report.add("ok", IMU, f"{rate_hz:.0f} samples a second; gravity reads {gravity:.2f} m/s²")
    if rate_hz < _LEAST_RATE_HZ:
        report.add("warning", IMU, "it is slow; raise its rate, and imu.baud if need be")
    if force.argmax() != 2:
        report.add("warning", IMU, "its z axis is not up; print the forward, left and up axes")
    if np.median(np.linalg.norm(samples.gyro_rad_per_s, axis=1)) > _MOST_TURN_RAD_PER_S:
        report.add("warning", IMU, "it seems to turn while at rest; does it print rad/s?")
