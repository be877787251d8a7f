"""What the light says of the state: RSS, linearised about a nominal path."""

import numpy as np

from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.tracking import state as at
from lifilab.positioning.tracking.kalman import Measurements
from lifilab.positioning.tracking.rotations import rotation_matrix
from lifilab.positioning.tracking.state import Nominal
from lifilab.positioning.tracking.stretch import Stretch
from lifilab.support.arrays import FloatArray

_NUDGE = 1e-4  # In metres and radians, for finite differences.
_MOVES = _NUDGE * np.eye(7, 3, -1)  # The pose itself, three moves, and then three turns.
_TURNS = rotation_matrix(_NUDGE * np.eye(7, 3, -4))

# Besides its smooth errors, a model has rough ones, from glints, wobble and a window's length.
_ROUGH_SHARE = 0.6  # Of the model's error.
_ROUGH_LASTS_S = 0.3

_SHADOW_EVERY_S = 60.0  # For each LED, where people walk about.
_SHADOW_ODDS = (0.002, 0.1)  # Their limits in one step, for very fast and very slow frames.
_SHADOW_STAYS = 0.7
_SHADOW_SPREADS = 0.2  # The odds of a shadow on an LED, given one on another.
_GLITCH_ODDS = 1e-4  # Of a reading that is far too bright.
_WARY_SHARE = 0.05  # Whatever shadows one LED may graze the others, and block reflections.
_DARK_RANGE = 10  # Standard deviations: the range of an outlier where no light is expected.


def linearise_light(model: Calibrated, path: Nominal, stretch: Stretch) -> Measurements:
    """RSS = (1 + common gain) * the model's light + the model's error + noise."""
    rows, followed = path.columns.shape
    ahead_s = (path.state[:, at.CLOCK_OFFSET] - stretch.shift_s)[:, None]
    velocity, spin = path.state[:, at.VELOCITY], np.matvec(path.rotation, stretch.steps.rate)
    position = path.state[:, at.POSITION] + velocity * ahead_s
    rotation = rotation_matrix(spin * ahead_s) @ path.diode_rotation()

    positions, rotations = position[:, None] + _MOVES, _TURNS @ rotation[:, None]
    light = model.predict_light(positions.reshape(-1, 3), rotations.reshape(-1, 3, 3))
    picked = np.arange(rows)[:, None], path.columns
    around = np.maximum(light.rss, light.floor).reshape(rows, len(_MOVES), -1).mT[picked]
    noise_sd, model_sd = (sd[:: len(_MOVES)][picked] for sd in (light.noise_sd, light.model_sd))
    dead = np.isnan(around[..., 0])
    around[dead] = noise_sd[dead] = model_sd[dead] = 1
    rss, expected = np.where(dead, np.nan, stretch.rss[picked]), around[..., 0]
    by_move, by_turn = np.split((around[..., 1:] - around[..., :1]) / _NUDGE, 2, axis=2)

    jacobian = np.zeros((rows, followed, path.state.shape[1]))
    jacobian[..., at.POSITION], jacobian[..., at.VELOCITY] = by_move, by_move * ahead_s[..., None]
    jacobian[..., at.ATTITUDE], jacobian[..., at.LEAN] = by_turn, by_turn @ path.rotation[..., :2]
    jacobian[..., at.CLOCK_OFFSET] = np.matvec(by_move, velocity) + np.matvec(by_turn, spin)
    value = rss - expected + np.matvec(jacobian, path.state)
    jacobian[..., at.COMMON_GAIN] = expected
    jacobian[..., at.MODEL_ERRORS] = model_sd[..., None] * np.eye(followed)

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
    return Measurements(
        jacobian=jacobian,
        value=value,
        variance=variance,
        wary_variance=variance + (_WARY_SHARE * expected) ** 2,
        repeated_variance=shared_variance * repeats,
        high_score=np.log(_GLITCH_ODDS) + anywhere,
        low_score=np.log(odds) + anywhere,
        still_low_score=np.log(_SHADOW_STAYS / 2) + np.logaddexp(steady, anywhere),
        wary_odds=_SHADOW_SPREADS / odds[:, 0],
    )


def excess_light(light: Measurements, mean: FloatArray) -> FloatArray:
    """(rows,): the most by which a reading is brighter than the model at the estimates (rows, n).

    It is in standard deviations of noise and model error. No shadow can make it large.
    """
    rows, pose = slice(len(mean)), slice(at.MODEL_ERRORS.start)
    excess = light.value[rows] - np.matvec(light.jacobian[rows, :, pose], mean[:, pose])
    model_variance = (light.jacobian[rows, :, at.MODEL_ERRORS] ** 2).sum(axis=2)
    return np.fmax.reduce(excess / np.sqrt(light.variance[rows] + model_variance), 1, initial=0)


def _log_density(residual: FloatArray, variance: FloatArray) -> FloatArray:
    """Of a Gaussian. A missing residual has no density."""
    log_density = -(residual**2 / variance + np.log(2 * np.pi * variance)) / 2
    return np.where(np.isnan(log_density), -np.inf, log_density)
