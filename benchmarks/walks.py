"""A simulated walk with its readings, its IMU samples and a model of its room."""

import numpy as np

from lifilab import ImuSamples, Readings, make_estimator
from lifilab.sim import Scene

FRAME_RATE_HZ = 50
IMU_RATE_HZ = 200
SURVEY_POINTS = 30


def simulated_walk(rig, duration_s, seed, tilt_deg=0):
    """The IMU has a consumer part's noise and biases, and its clock is 0.1 s late."""
    rig = rig.with_changes(imu={}, simulation={"seed": seed})
    scene, layout, rng = Scene(rig, seed), rig.layout(), np.random.default_rng(seed)
    corners = np.column_stack([layout.area_m, [layout.height_m] * 2])
    points = rng.uniform(*corners, (SURVEY_POINTS, 3))
    model = make_estimator("calibrated", layout).fit(scene.noisy_rss(points), points)

    scene.walk(0.5, tilt_deg=tilt_deg)
    time_s = np.arange(0.2, duration_s, 1 / FRAME_RATE_HZ)
    path = scene.motion(time_s)
    rss = scene.noisy_rss(path.position_m, path.normal, path.heading_rad, time_s)
    readings = Readings(layout.columns, rss, positions_m=path.position_m, time_s=time_s)

    time_s = np.arange(0, duration_s, 1 / IMU_RATE_HZ)
    felt = scene.motion(time_s)
    gyro = rng.normal(felt.angular_rate_rad_per_s + rng.normal(0, 0.005, 3), 0.003)
    accel = rng.normal(felt.specific_force_m_per_s2 + rng.normal(0, 0.05, 3), 0.03)
    return model, readings, ImuSamples(time_s + 0.1, gyro, accel)
