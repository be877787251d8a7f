"""How a track begins: what it may assume, and the poses that it could be in."""

from typing import NamedTuple

import numpy as np

from lifilab.optics.lambertian import UP
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.tracking import state as at
from lifilab.positioning.tracking.inertial import NOISE_WINDOW_S
from lifilab.positioning.tracking.motion import Freedom
from lifilab.positioning.tracking.observation import on_floor
from lifilab.positioning.tracking.rotations import rotation_matrix, tilt_vector
from lifilab.positioning.tracking.state import Nominal
from lifilab.positioning.tracking.stretch import Stretch
from lifilab.positioning.tracking.track import HEADINGS, System, Track
from lifilab.support.arrays import FloatArray, IntArray

_ROOM_ERROR_LENGTH_M = 2.0  # A room's model is wrong in the same way over about a lamp's footprint.
# On a floor with shared tones, errors come from walls and doorways. They are local.
_FLOOR_ERROR_LENGTH_M = 0.5
_FLOOR_TILT_RAD = np.radians(1)
_FAULTY_IMU = -20.0  # The logarithm of the odds, even after a track has failed.


class Place(NamedTuple):
    """Where one row of readings could have been taken, and facing which way if that shows."""

    position_m: FloatArray
    r95_m: float
    heading_rad: float | None = None


def new_tracks(
    model: Calibrated,
    place: Place,
    row: Stretch,
    columns: IntArray,
    log_weight: float,
    doubted: bool,
) -> list[Track]:
    """Tracks that start at a `place` of one `row`, one for each heading that it could have.

    If earlier tracks are `doubted`, their IMU may be at fault, so some new ones do without it.
    """
    measured, freedom = bool(row.steps.measured[0]), _freedom(model, place)
    state = np.zeros((1, at.MODEL_ERRORS.start + len(columns)))
    state[:, at.POSITION] = place.position_m
    choices = (True, False) if measured and doubted else (measured,)
    return [
        Track(
            system,
            Nominal(state, rotation[None], columns[None]),
            log_weight + (_FAULTY_IMU if measured and not system.inertial else 0),
        )
        for system in (System(model, freedom, inertial) for inertial in choices)
        for rotation in _rotations(system, place, row)
    ]


def _rotations(system: System, place: Place, row: Stretch) -> FloatArray:
    headings = 2 * np.pi * np.arange(HEADINGS if system.has_heading else 1) / HEADINGS
    if place.heading_rad is not None and np.isfinite(place.heading_rad):
        headings = np.array([place.heading_rad])
    turns = rotation_matrix(headings[:, None] * UP)
    if not system.inertial:
        return rotation_matrix(tilt_vector(row.normals_before[0])) @ turns
    recent = np.searchsorted(row.imu.time_s, row.time_s - [NOISE_WINDOW_S, 0], "right")
    felt_up = row.imu.accel_m_per_s2[slice(*recent)].mean(axis=0)
    return turns @ rotation_matrix(-tilt_vector(felt_up))


def _freedom(model: Calibrated, place: Place) -> Freedom:
    light, layout = model.predict_light(place.position_m[None]), model.layout
    # A tilt of one radian changes the light by about all of itself.
    hidden_rad = float(np.nansum(light.model_sd * light.rss) / np.nansum(light.rss**2))
    return Freedom(
        height_m=None if model.solves_height else float(place.position_m[2]),
        heading=layout is not None and layout.detectors is not None,
        least_tilt_rad=min(hidden_rad, _FLOOR_TILT_RAD) if on_floor(model) else hidden_rad,
        error_length_m=_FLOOR_ERROR_LENGTH_M if on_floor(model) else _ROOM_ERROR_LENGTH_M,
    )
