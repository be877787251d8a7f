"""How a track begins: what it may assume, and the poses that it could be in."""

import numpy as np

from lifilab.core.fixes import Fix
from lifilab.core.imu import ImuSamples
from lifilab.optics.lambertian import UP
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.tracking import state as at
from lifilab.positioning.tracking.inertial import NOISE_WINDOW_S
from lifilab.positioning.tracking.motion import Freedom
from lifilab.positioning.tracking.rotations import rotation_matrix, tilt_vector
from lifilab.positioning.tracking.state import Nominal
from lifilab.positioning.tracking.stretch import Stretch
from lifilab.positioning.tracking.track import System, Track
from lifilab.support.arrays import IntArray

HEADINGS = 4
"""An extended Kalman filter finds a heading that is within about 45° of its first guess."""


def new_tracks(
    model: Calibrated, fix: Fix, row: Stretch, imu: ImuSamples, columns: IntArray, log_weight: float
) -> list[Track]:
    """Tracks that start at the `fix` of one `row`: one for each heading that it could have."""
    inertial, freedom = bool(row.steps.measured[0]), _freedom(model, fix)
    has_heading = inertial or freedom.heading
    system = System(model, freedom, inertial, np.pi / HEADINGS if has_heading else at.KNOWN)
    headings = 2 * np.pi * np.arange(HEADINGS if has_heading else 1) / HEADINGS
    if fix.heading_rad is not None and np.isfinite(fix.heading_rad):
        headings = np.array([fix.heading_rad])
    turns = rotation_matrix(headings[:, None] * UP)
    if inertial:
        recent = np.searchsorted(imu.time_s, row.time_s[0] - np.array([NOISE_WINDOW_S, 0]), "right")
        felt_up = imu.accel_m_per_s2[slice(*recent)].mean(axis=0)
        rotations = turns @ rotation_matrix(-tilt_vector(felt_up))
    else:
        rotations = rotation_matrix(tilt_vector(row.normals[0])) @ turns
    state = np.zeros((1, at.MODEL_ERRORS.start + len(columns)))
    state[:, at.POSITION] = fix.position_m
    starts = (Nominal(state, rotation[None], columns[None]) for rotation in rotations)
    return [Track(system, start, log_weight) for start in starts]


def _freedom(model: Calibrated, fix: Fix) -> Freedom:
    light = model.predict_light(fix.position_m[None])
    return Freedom(
        height_m=None if fix.covariance_m2[2, 2] > at.KNOWN**2 else float(fix.position_m[2]),
        heading=model.layout is not None and model.layout.detectors is not None,
        # A tilt of one radian changes the light by about all of itself.
        least_tilt_rad=float(np.nansum(light.model_sd * light.rss) / np.nansum(light.rss**2)),
    )
