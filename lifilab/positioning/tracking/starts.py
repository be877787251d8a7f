"""How a track begins: what it may assume, and the poses that it could be in."""

import numpy as np

from lifilab.core.fixes import Fix
from lifilab.optics.lambertian import UP
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.tracking import state as at
from lifilab.positioning.tracking.inertial import NOISE_WINDOW_S
from lifilab.positioning.tracking.motion import Freedom
from lifilab.positioning.tracking.rotations import rotation_matrix, tilt_vector
from lifilab.positioning.tracking.state import Nominal
from lifilab.positioning.tracking.stretch import Stretch
from lifilab.positioning.tracking.track import HEADINGS, System, Track
from lifilab.support.arrays import FloatArray, IntArray


def new_tracks(
    model: Calibrated, fix: Fix, row: Stretch, columns: IntArray, log_weight: float, doubted: bool
) -> list[Track]:
    """Tracks that start at the `fix` of one `row`, one for each heading that it could have.

    If earlier tracks are `doubted`, their IMU may be at fault, so some new ones do without it.
    """
    measured, freedom = bool(row.steps.measured[0]), _freedom(model, fix)
    state = np.zeros((1, at.MODEL_ERRORS.start + len(columns)))
    state[:, at.POSITION] = fix.position_m
    choices = (True, False) if measured and doubted else (measured,)
    return [
        Track(system, Nominal(state, rotation[None], columns[None]), log_weight)
        for system in (System(model, freedom, inertial) for inertial in choices)
        for rotation in _rotations(system, fix, row)
    ]


def _rotations(system: System, fix: Fix, row: Stretch) -> FloatArray:
    headings = 2 * np.pi * np.arange(HEADINGS if system.has_heading else 1) / HEADINGS
    if fix.heading_rad is not None and np.isfinite(fix.heading_rad):
        headings = np.array([fix.heading_rad])
    turns = rotation_matrix(headings[:, None] * UP)
    if not system.inertial:
        return rotation_matrix(tilt_vector(row.normals[0])) @ turns
    recent = np.searchsorted(row.imu.time_s, row.time_s - [NOISE_WINDOW_S, 0], "right")
    felt_up = row.imu.accel_m_per_s2[slice(*recent)].mean(axis=0)
    return turns @ rotation_matrix(-tilt_vector(felt_up))


def _freedom(model: Calibrated, fix: Fix) -> Freedom:
    light = model.predict_light(fix.position_m[None])
    return Freedom(
        height_m=None if fix.covariance_m2[2, 2] > at.KNOWN**2 else float(fix.position_m[2]),
        heading=model.layout is not None and model.layout.detectors is not None,
        # A tilt of one radian changes the light by about all of itself.
        least_tilt_rad=float(np.nansum(light.model_sd * light.rss) / np.nansum(light.rss**2)),
    )
