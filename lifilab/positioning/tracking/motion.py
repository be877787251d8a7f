"""How the state changes from one reading to the next, with an IMU and without."""

from typing import NamedTuple

import numpy as np

from lifilab.positioning.tracking import state as at
from lifilab.positioning.tracking.inertial import GRAVITY, Steps
from lifilab.positioning.tracking.kalman import Dynamics
from lifilab.positioning.tracking.rotations import (
    cross_matrix,
    rotation_vector,
    tilt_vector,
)
from lifilab.positioning.tracking.state import KNOWN, Nominal
from lifilab.positioning.tracking.stretch import Stretch
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

# With no IMU, a mode is one of three paces (parked, on wheels, in a hand), level or tilting.
_ACCEL_DENSITY = np.array([1e-6, 0.02, 1.0])  # m²/s³, horizontally.
_TURNS_PER_S = 0.3  # A turn changes the velocity by about itself, so noise grows with speed.
_MOST_TURNING = 0.08  # m²/s³. Anything livelier is left to the mode for a hand.
_CLIMB_DENSITY = np.array([1e-6, 1e-4, 0.5])  # m²/s³
_TILT_MEMORY_S = np.array([1000.0, 5.0, 1.0])
_HEADING_DENSITY = np.array([1e-6, 0.1, 1.0])  # rad²/s
_TILTING_RAD = np.radians(6)  # In a hand, or on a loose mast.
_PACE, _TILTING = np.divmod(np.arange(6), 2)
_CLEAR_TILT_RAD = np.radians(3)
_CLEAR_TILT_RATIO = 6  # Times the tilt that the model's errors hide.
_COLUMNS_FOR_TILT = 5  # With fewer, a position and a tilt fit any reading.
STAYS_TILTING_S = 10.0
"""A tilt can pass for a move, so a receiver is not taken for level this soon after a clear one."""
MOST_MODES = len(_PACE)
_PACE_LASTS_S = 10.0
_SHADOW_DROP = 1.0  # A reading that fell by more than is left of it has met a shadow.
_PICKED_UP_IN_SHADOW = 0.001  # The odds that the receiver was picked up at that very moment.
_STARTS_TILTING = 0.02
_TILTING_LASTS_S = 60.0

# With an IMU, the modes are the three paces. The floors stand for all that is not white noise.
_LEAST_ACCEL_DENSITY = 1e-5  # m²/s³
_LEAST_GYRO_DENSITY = 1e-7  # rad²/s
_SCALE_ERROR = 0.01  # Of a MEMS sensor's gain and alignment, over a second of motion.
_MISDIRECTED = 0.1  # Of an acceleration: that too, and a heading that is not yet well known.
_GYRO_BIAS_DENSITY = 1e-9  # rad²/s³
_ACCEL_BIAS_DENSITY = 1e-6  # m²/s⁵
_CLOCK_DENSITY = 1e-4  # s²/s: far more than clocks drift, so that a poor first guess is outgrown.
_PARKS_WITHIN_S = 0.5  # Once the IMU is quiet.
_CREEPS_WITHIN_S = 30.0  # Moving off too gently for the IMU to feel it.

_PARKED_SPEED_M_PER_S = 0.003
_FLOOR_DENSITY = 1e-5  # m²/s: the height of a receiver on wheels wanders by about 1 cm in 10 s.
_PARKED_RATE_RAD_PER_S = 0.001  # Over a second.
_DRIFT_S = 600.0  # A model's errors change as lamps warm up, and so does the common gain.


class Freedom(NamedTuple):
    """What the light can show of a pose.

    `height_m` is None where height is estimated. `heading` is True for detectors that look
    different ways. `least_tilt_rad` is a tilt that the model's own errors would hide, and
    `error_length_m` the distance over which they stay alike.
    """

    height_m: float | None
    heading: bool
    least_tilt_rad: float
    error_length_m: float


def start_tilts_rad(inertial: bool, freedom: Freedom) -> FloatArray:
    """(modes,): the standard deviation of the tilt in each mode, at the start of a track."""
    if inertial:
        return np.full(3, _TILTING_RAD)
    return np.where(_TILTING, _TILTING_RAD, min(freedom.least_tilt_rad, _TILTING_RAD))


def start_probabilities(inertial: bool) -> FloatArray:
    """(modes,). With no IMU a receiver is taken for level until the light shows otherwise."""
    odds = np.ones(3) if inertial else np.where(_TILTING, _STARTS_TILTING, 1.0)
    return odds / odds.sum()


def is_tilted(path: Nominal, normals: FloatArray, freedom: Freedom) -> BoolArray:
    """(rows,): whether the path is clearly tilted from the stated `normals`."""
    clear_rad = max(_CLEAR_TILT_RAD, _CLEAR_TILT_RATIO * freedom.least_tilt_rad)
    shows = path.columns.shape[1] >= _COLUMNS_FOR_TILT
    return shows & (np.vecdot(path.rotation[..., 2], normals) < np.cos(clear_rad))


def tilting_modes(modes: IntArray) -> IntArray:
    """With no IMU: the modes of the same pace in which the receiver tilts."""
    return modes - _TILTING[modes] + 1


def forbid_level(dynamics: Dynamics, rows: BoolArray) -> None:
    """With no IMU: make every mode lead to a tilting one at these rows."""
    switching = dynamics.switching[rows]
    switching[..., _TILTING == 1] += switching[..., _TILTING == 0]
    dynamics.switching[rows] = switching * _TILTING


def coast(start: Nominal, steps: Steps) -> Nominal:
    """A guess at the path after one row `start`: the same velocity, and the gyroscope's turns."""
    rows = len(steps.duration_s)
    state = start.state.repeat(rows, axis=0)
    state[:, at.POSITION] += np.cumsum(steps.duration_s)[:, None] * state[:, at.VELOCITY]
    rotations = [start.rotation[0]]
    for turn in steps.rotation:
        rotations.append(rotations[-1] @ turn)
    return Nominal(state, np.array(rotations)[1:], start.columns.repeat(rows, axis=0))


def free_dynamics(path: Nominal, stretch: Stretch, freedom: Freedom) -> Dynamics:
    """With no IMU: nearly constant velocity, and a tilt that wanders about the stated facing.

    `path` has one row more than `stretch`, at its start.
    """
    steps = stretch.steps
    dynamics = _common_dynamics(path, steps, len(_PACE), freedom.error_length_m)
    step_s = steps.duration_s[:, None]
    densities = np.column_stack([_ACCEL_DENSITY, _ACCEL_DENSITY, _CLIMB_DENSITY])[_PACE]
    speed2 = np.vecdot(path.state[1:, at.VELOCITY], path.state[1:, at.VELOCITY])[:, None, None]
    turning = np.minimum(_TURNS_PER_S * speed2, _MOST_TURNING) * np.outer(_PACE > 0, [1, 1, 0])
    _add_acceleration_noise(dynamics, steps, densities + turning)

    kept = np.exp(-step_s / _TILT_MEMORY_S[_PACE])[..., None]
    tilt_rad = start_tilts_rad(False, freedom)[:, None]
    nominal, before, stated = (
        tilt_vector(normals)[:, None, :2]
        for normals in (path.rotation[..., 2], stretch.normals_before, stretch.normals)
    )
    _diagonal(dynamics.transition)[..., at.TILT] = kept
    dynamics.offset[..., at.TILT] = kept * (nominal[:-1] - before) + stated - nominal[1:]
    _diagonal(dynamics.noise)[..., at.TILT] += (1 - kept**2) * tilt_rad**2
    turns = rotation_vector(path.rotation[:-1] @ path.rotation[1:].mT)
    dynamics.offset[..., at.HEADING] = turns[:, 2:]
    if freedom.heading:
        dynamics.noise[..., at.HEADING, at.HEADING] += step_s * _HEADING_DENSITY[_PACE]

    dynamics.held_variance[:, _PACE == 0, at.VELOCITY] = _PARKED_SPEED_M_PER_S**2
    dynamics.held_variance[:, _PACE == 1, at.CLIMB] = _FLOOR_DENSITY / np.maximum(step_s, KNOWN)
    pace, tilting = _switching(step_s, _PACE_LASTS_S, 3), _switching(step_s, _TILTING_LASTS_S, 2)
    # Otherwise a dart to some dim place would explain any shadow.
    pace[(stretch.change < -_SHADOW_DROP * stretch.rss).any(axis=1), :2, 2] *= _PICKED_UP_IN_SHADOW
    pace /= pace.sum(axis=2, keepdims=True)
    dynamics.switching[:] = pace[:, _PACE][..., _PACE] * tilting[:, _TILTING][..., _TILTING]
    return _at_height(dynamics, freedom)


def inertial_dynamics(path: Nominal, steps: Steps, freedom: Freedom) -> Dynamics:
    """Strapdown navigation, linearised in the attitude and the biases.

    `path` has one row more than `steps`, at its start.
    """
    dynamics = _common_dynamics(path, steps, 3, freedom.error_length_m)
    step_s, before = steps.duration_s[:, None], path.rotation[:-1]
    swept = before @ steps.mean_rotation * step_s[..., None]
    velocity, position = np.matvec(before, steps.velocity), np.matvec(before, steps.position)
    transition, offset = dynamics.transition.swapaxes(0, 1), dynamics.offset.swapaxes(0, 1)

    transition[..., at.ATTITUDE, at.GYRO_BIAS] = -swept
    offset[..., at.ATTITUDE] = rotation_vector(before @ steps.rotation @ path.rotation[1:].mT)
    transition[..., at.VELOCITY, at.ATTITUDE] = -cross_matrix(velocity)
    transition[..., at.VELOCITY, at.ACCEL_BIAS] = -swept
    transition[..., at.VELOCITY, at.GYRO_BIAS] = cross_matrix(velocity) @ swept / 2
    offset[..., at.VELOCITY] = velocity + GRAVITY * step_s
    transition[..., at.POSITION, at.ATTITUDE] = -cross_matrix(position)
    transition[..., at.POSITION, at.ACCEL_BIAS] = -swept * step_s[..., None] / 2
    transition[..., at.POSITION, at.GYRO_BIAS] = cross_matrix(position) @ swept / 3
    offset[..., at.POSITION] = position + GRAVITY * step_s**2 / 2

    felt = offset[0, :, at.VELOCITY] / np.maximum(step_s, KNOWN)
    accel_density = steps.accel_density + _MISDIRECTED**2 * (felt**2).sum(axis=1)
    gyro_density = steps.gyro_density + _SCALE_ERROR**2 * (steps.rate**2).sum(axis=1)
    _add_acceleration_noise(dynamics, steps, accel_density[:, None, None] + _LEAST_ACCEL_DENSITY)
    noise = _diagonal(dynamics.noise).swapaxes(0, 1)
    noise[..., at.ATTITUDE] += step_s * (gyro_density[:, None] + _LEAST_GYRO_DENSITY)
    noise[..., at.GYRO_BIAS] += step_s * _GYRO_BIAS_DENSITY
    noise[..., at.CLOCK_OFFSET] += steps.duration_s * _CLOCK_DENSITY
    noise[..., at.ACCEL_BIAS] += step_s * _ACCEL_BIAS_DENSITY

    # Parked, the receiver has no velocity, and all that the gyroscope reads is its bias.
    dynamics.held_variance[:, 0, at.VELOCITY] = _PARKED_SPEED_M_PER_S**2
    dynamics.held_at[:, at.GYRO_BIAS] = steps.rate
    rate_density = steps.gyro_density[:, None] + _PARKED_RATE_RAD_PER_S**2
    dynamics.held_variance[:, 0, at.GYRO_BIAS] = rate_density / np.maximum(step_s, KNOWN)
    parks = steps.quiet * -np.expm1(-steps.duration_s / _PARKS_WITHIN_S)
    stays = steps.quiet * np.exp(-steps.duration_s / _CREEPS_WITHIN_S)
    dynamics.switching[:, :, 0] = np.column_stack([stays, parks, parks])
    dynamics.switching[:, 0, 1:] = (1 - stays[:, None]) / 2
    dynamics.switching[:, 1:, 1:] = (1 - parks[:, None, None]) * _switching(
        step_s, _PACE_LASTS_S, 2
    )
    dynamics.held_variance[:, 1, at.CLIMB] = _FLOOR_DENSITY / np.maximum(steps.duration_s, KNOWN)
    return _at_height(dynamics, freedom)


def _common_dynamics(path: Nominal, steps: Steps, modes: int, length_m: float) -> Dynamics:
    """Constant velocity, and errors of the light model that fade as the receiver moves on."""
    rows, size = len(steps.duration_s), path.state.shape[1]
    step_s = steps.duration_s[:, None]
    travel_m = np.linalg.norm(path.state[1:, at.VELOCITY], axis=1, keepdims=True) * step_s
    kept, deviation = np.ones((rows, size)), np.ones(size)
    kept[:, at.COMMON_GAIN :] = np.exp(-step_s / _DRIFT_S)
    kept[:, at.GAIN_ERROR :] *= np.exp(-travel_m / length_m)
    kept[:, at.MODEL_ERRORS] *= path.columns[1:] == path.columns[:-1]
    deviation[at.COMMON_GAIN] = at.COMMON_GAIN_SD

    transition, noise = np.zeros((2, rows, modes, size, size))
    _diagonal(transition)[:] = kept[:, None]
    _diagonal(transition[..., at.POSITION, at.VELOCITY])[:] = step_s[..., None]
    _diagonal(noise)[:] = ((1 - kept**2) * deviation**2 + KNOWN**2 * KNOWN)[:, None]
    offset, free = np.zeros((rows, modes, size)), np.full((rows, modes, size), np.inf)
    switching = np.empty((rows, modes, modes))
    return Dynamics(transition, offset, noise, switching, np.zeros((rows, size)), free)


def _add_acceleration_noise(dynamics: Dynamics, steps: Steps, density: FloatArray) -> None:
    """White acceleration, whose `density` in m²/s³ broadcasts to (rows, modes, 3)."""
    step_s, noise = steps.duration_s[:, None, None], dynamics.noise
    _diagonal(noise)[..., at.POSITION] += density * step_s**3 / 3
    _diagonal(noise)[..., at.VELOCITY] += density * step_s
    _diagonal(noise[..., at.POSITION, at.VELOCITY])[:] = density * step_s**2 / 2
    _diagonal(noise[..., at.VELOCITY, at.POSITION])[:] = density * step_s**2 / 2


def _at_height(dynamics: Dynamics, freedom: Freedom) -> Dynamics:
    """A model that was surveyed at one height keeps the track there."""
    if freedom.height_m is not None:
        vertical = [at.HEIGHT, at.CLIMB]
        dynamics.transition[..., vertical, :] = dynamics.noise[..., vertical, :] = 0
        dynamics.noise[..., vertical] = 0
        dynamics.offset[..., vertical] = freedom.height_m, 0
        dynamics.noise[..., vertical, vertical] = KNOWN**2
    return dynamics


def _switching(step_s: FloatArray, lasts_s: float, count: int) -> FloatArray:
    """(rows, count, count): a mode lasts about `lasts_s`, and then any may follow."""
    stays = np.exp(-step_s / lasts_s)[..., None]
    return stays * np.eye(count) + (1 - stays) / count


def _diagonal(matrices: FloatArray) -> FloatArray:
    """A view of the diagonals that can be written to."""
    return np.einsum("...ii->...i", matrices)
