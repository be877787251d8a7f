"""What the light says of the state: RSS, linearised about a nominal path."""

from typing import NamedTuple

import numpy as np

from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.tracking import state as at
from lifilab.positioning.tracking.inertial import GRAVITY, steps_between
from lifilab.positioning.tracking.kalman import Measurements
from lifilab.positioning.tracking.rotations import cross_matrix, rotation_matrix, rotation_vector
from lifilab.positioning.tracking.state import Nominal
from lifilab.positioning.tracking.stretch import Stretch
from lifilab.support.arrays import BoolArray, FloatArray, IntArray, unit

_NUDGE = 1e-4  # In metres and radians, for finite differences.
_MOVES = _NUDGE * np.eye(7, 3, -1)  # The pose itself, three moves, and then three turns.
_TURNS = rotation_matrix(_NUDGE * np.eye(7, 3, -4))

# Besides its smooth errors, a model has rough ones, from glints, wobble and a window's length.
_ROUGH_SHARE = 0.6  # Of the model's error.
_ROUGH_LASTS_S = 0.3
_OWN_ERROR = 1.0  # Of each detector, against what it shares with each other one.

_NEAR_FIX_RADII = 3.0  # Times a fix's r95. Further off, it is of a place that only looks alike.
_LEAST_SPAN_S = 0.1  # Over less, vibration hides the motion.
_DISAGREES = 12.0  # χ² with two degrees of freedom, which chance passes once in 400.
_ANYWHERE_M = 1.0

_SHADOW_EVERY_S = 60.0  # For each LED, where people walk about.
_SHADOW_ODDS = (0.002, 0.1)  # Their limits in one step, for very fast and very slow frames.
_SHADOW_STAYS = 0.7
_SHADOW_SPREADS = 0.5  # The odds of a shadow on an LED, given one on another.
_GLITCH_ODDS = 1e-4  # Of a reading that is far too bright.
_WARY_SHARE = 0.05  # Whatever shadows one LED may graze the others, and block reflections.
_DARK_RANGE = 10  # Standard deviations: the range of an outlier where no light is expected.


class Poses(NamedTuple):
    """The photodiodes' nominal pose at each reading's time, and how the state changes it.

    `position_m` is (rows, 3) and `rotation` (rows, 3, 3). `move` and `turn` are (rows, 3, n): the
    slopes of the position, and of a small turn about the room's axes.
    """

    position_m: FloatArray
    rotation: FloatArray
    move: FloatArray
    turn: FloatArray


def poses_of(path: Nominal, stretch: Stretch) -> Poses:
    """The state is on the IMU's clock, so it is carried over the offset to the light's."""
    ahead_s = (path.state[:, at.CLOCK_OFFSET] - stretch.shift_s)[:, None]
    force, acceleration, spin = _recent_motion(path, stretch, np.abs(ahead_s[:, 0]))
    mean_velocity = path.state[:, at.VELOCITY] + acceleration * ahead_s / 2
    move, turn = np.zeros((2, len(ahead_s), 3, path.state.shape[1]))
    move[..., at.POSITION], move[..., at.VELOCITY] = np.eye(3), np.eye(3) * ahead_s[..., None]
    move[..., at.ATTITUDE] = -cross_matrix(force * ahead_s**2 / 2)
    move[..., at.CLOCK_OFFSET] = mean_velocity + acceleration * ahead_s / 2
    turn[..., at.ATTITUDE], turn[..., at.LEAN] = np.eye(3), path.rotation[..., :2]
    turn[..., at.CLOCK_OFFSET] = spin
    lean = path.state[:, at.LEAN] @ np.eye(2, 3)
    rotation = rotation_matrix(spin * ahead_s) @ path.rotation @ rotation_matrix(lean)
    return Poses(path.state[:, at.POSITION] + mean_velocity * ahead_s, rotation, move, turn)


def on_floor(model: Calibrated) -> bool:
    """Whether lamps share tones. Walls and doorways make the light of such a floor rough."""
    return model.layout is not None and model.layout.shares_tones


def linearise_light(
    model: Calibrated, path: Nominal, poses: Poses, stretch: Stretch
) -> tuple[Measurements, FloatArray]:
    """RSS = (1 + common gain) * the model's light + the model's error + noise.

    Also returns (rows,), how far in metres the model's light as a whole may be displaced.
    """
    rows = len(path.state)
    to_fix_m = _to_own_fix(poses, stretch) if on_floor(model) else np.zeros((rows, 3))
    positions = (poses.position_m + to_fix_m)[:, None] + _MOVES
    rotations = _TURNS @ poses.rotation[:, None]
    light = model.predict_light(positions.reshape(-1, 3), rotations.reshape(-1, 3, 3))
    picked = np.arange(rows)[:, None], path.columns
    around = np.maximum(light.rss, light.floor).reshape(rows, len(_MOVES), -1).mT[picked]
    noise_sd, model_sd = (sd[:: len(_MOVES)][picked] for sd in (light.noise_sd, light.model_sd))
    dead = np.isnan(around[..., 0])
    around[dead] = noise_sd[dead] = model_sd[dead] = 1
    rss, expected = np.where(dead, np.nan, stretch.rss[picked]), around[..., 0]
    by_move, by_turn = np.split((around[..., 1:] - around[..., :1]) / _NUDGE, 2, axis=2)

    jacobian = by_move @ poses.move + by_turn @ poses.turn
    value = rss - expected + np.matvec(jacobian, path.state) + np.matvec(by_move, to_fix_m)
    jacobian[..., at.COMMON_GAIN] = expected
    jacobian[..., at.GAIN_ERROR] = expected * light.gain_sd[:: len(_MOVES), None]
    jacobian[..., at.MODEL_ERRORS] = model_sd[..., None] * _error_mixing(model, path.columns)

    step_s = stretch.steps.duration_s[:, None]
    rough_variance = (_ROUGH_SHARE * model_sd) ** 2
    variance = np.maximum(noise_sd, stretch.rss_sd[picked]) ** 2 + rough_variance
    # Only the jitter is new in every row. Fast frames repeat the rest, which must count once.
    shared_variance = np.maximum(variance - stretch.jitter[:, None] * expected**2, rough_variance)
    repeats = np.maximum(_ROUGH_LASTS_S / np.where(step_s > 0, step_s, np.inf) - 1, 0)

    # A shadowed LED reads anything from nothing up to what was expected.
    anywhere = -np.log(np.maximum(expected, 0) + _DARK_RANGE * np.hypot(noise_sd, model_sd))
    odds = np.clip(step_s / _SHADOW_EVERY_S, *_SHADOW_ODDS)
    # One that stays may keep its depth. Without that, a track would rather move into the dark.
    steady = _log_density(stretch.change[picked], variance + (_WARY_SHARE * rss) ** 2)
    measurements = Measurements(
        jacobian=jacobian,
        value=value,
        variance=variance,
        wary_variance=(_WARY_SHARE * expected) ** 2,
        repeated_variance=shared_variance * repeats,
        high_score=np.log(_GLITCH_ODDS) + anywhere,
        low_score=np.log(odds) + anywhere,
        still_low_score=np.log(_SHADOW_STAYS / 2) + np.logaddexp(steady, anywhere),
        wary_odds=_SHADOW_SPREADS / odds[:, 0],
    )
    return measurements, light.position_sd_m[:: len(_MOVES)]


def check_against_light(
    light: Measurements, mean: FloatArray, left_out: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """How estimates (rows, n) stand against the plain model, with none of its errors learned.

    Returns the most by which a reading is too bright, (rows,), in standard deviations: no shadow
    can make that large. And the move (rows, 3) in metres that the light clearly asks for, if any.
    """
    jacobian, pose = light.jacobian, slice(at.MODEL_ERRORS.start)
    deviation = np.sqrt(light.variance + (jacobian[..., at.MODEL_ERRORS] ** 2).sum(axis=2))
    residual = (light.value - np.matvec(jacobian[..., pose], mean[:, pose])) / deviation
    slopes = jacobian[..., at.POSITION] * [1, 1, 0] * (~left_out / deviation)[..., None]
    gradient = np.vecmat(np.where(left_out, 0, residual), slopes)
    information = slopes.mT @ slopes + np.eye(3) / _ANYWHERE_M**2
    move_m = np.linalg.solve(information, gradient[..., None])[..., 0]
    clear = np.vecdot(move_m, gradient) > _DISAGREES
    return np.fmax.reduce(residual, axis=1, initial=0), move_m * clear[:, None]


def _to_own_fix(poses: Poses, stretch: Stretch) -> FloatArray:
    """(rows, 3): the way to each row's own fix, or zero where that is elsewhere or missing.

    Rough light is linearised there. Its slopes at a track that has strayed would not lead back.
    """
    apart_m = stretch.fix_m - poses.position_m
    near = np.linalg.norm(apart_m, axis=1) < _NEAR_FIX_RADII * stretch.fix_r95_m
    return np.where(near[:, None], apart_m, 0)


def _error_mixing(model: Calibrated, columns: IntArray) -> FloatArray:
    """(rows, followed, followed), each row of unit length. Detectors share a lamp's error."""
    signals = columns % len(model.layout.signal_names if model.layout else model.names_)
    mixing = (signals[:, :, None] == signals[:, None]) + _OWN_ERROR * np.eye(columns.shape[1])
    return unit(mixing)


def _recent_motion(
    path: Nominal, stretch: Stretch, span_s: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The mean specific force, acceleration and rate of turn (rows, 3), along the room's axes.

    They carry a pose over the clock's offset, so they are taken over the last `span_s` (rows,).
    """
    if not stretch.steps.measured.any():
        nothing = np.zeros((len(span_s), 3))
        return nothing, nothing, nothing
    ends_s, span_s = stretch.time_s + stretch.shift_s, np.maximum(span_s, _LEAST_SPAN_S)
    recent = steps_between(ends_s - span_s, ends_s, stretch.imu)
    per_s, before = (recent.measured / span_s)[:, None], path.rotation @ recent.rotation.mT
    force = np.matvec(before, recent.velocity) * per_s
    spin = np.matvec(before, rotation_vector(recent.rotation)) * per_s
    return force, force + GRAVITY * recent.measured[:, None], spin


def _log_density(residual: FloatArray, variance: FloatArray) -> FloatArray:
    """Of a Gaussian. A missing residual has no density."""
    log_density = -(residual**2 / variance + np.log(2 * np.pi * variance)) / 2
    return np.where(np.isnan(log_density), -np.inf, log_density)
