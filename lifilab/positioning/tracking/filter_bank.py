"""The kernel of `Tracker`: interacting constant-velocity Kalman filters on finished fixes.

Each filter assumes one process noise, and one share of a fix's covariance that changes from
frame to frame. The rest of that covariance is an error that stays, which no averaging removes.
The filters are weighted by how well they foresee the fixes, so nothing needs tuning.

A state is (x, vx, y, vy, z, vz), of which a level track uses the first four.
"""

import math
from typing import NamedTuple

import numpy as np

from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.kernels import kernel

LOST, COASTED, REJECTED, USED = range(4)
PROCESS_NOISES = 30 * 15.0 ** -np.arange(7)  # m²/s³, from a flick of the hand down to rest.
SHARES = 5 * 5.0 ** -np.arange(7)

_MANOEUVRE_S = 4.0  # How long a process noise lasts.
_MOST_SWITCHING = 0.1
_SHARE_SWITCHING = 1e-4  # In each step. A share belongs to the room, so it hardly changes.
_OUTLIER_DENSITY = 2e-3  # Per m² or m³: one fix in fifty, anywhere in a small room.
_GATE = 16.0  # A squared Mahalanobis distance.
_WALKING = 1  # The process noise of a person who may turn at any time.
_MOST_REJECTIONS = 2
_START_SPEED_M_PER_S = 1.0


class Gaussians(NamedTuple):
    """`mean` is (..., 6) and `covariance` (..., 6, 6)."""

    mean: FloatArray
    covariance: FloatArray

    @classmethod
    def zeros(cls, *shape: int) -> "Gaussians":
        return cls(np.zeros((*shape, 6)), np.zeros((*shape, 6, 6)))


class TrackState(NamedTuple):
    """`axes` is 2 or 3, or 0 with no track. `rejections` counts fixes refused in a row."""

    axes: int = 0
    time_s: float = 0.0
    used_at_s: float = 0.0
    rejections: int = 0


class Outputs(NamedTuple):
    """For each row: the belief before its fix and after it, the likely share, and the outcome."""

    before: Gaussians
    after: Gaussians
    shares: FloatArray
    outcomes: IntArray


@kernel
def run_filters(
    bank: Gaussians,
    weights: FloatArray,
    track: TrackState,
    time_s: FloatArray,
    fixes: Gaussians,
    max_coast_s: float,
    out: Outputs,
) -> TrackState:
    """Carry the `bank` and its `weights` (shares, process noises) through the fixes, in place.

    `fixes` are (rows, 3) and (rows, 3, 3), and a NaN one is missing.
    """
    axes, last_s, used_at_s, rejections = track
    means, covariances = bank.mean.reshape(-1, 6), bank.covariance.reshape(-1, 6, 6)
    every_weight = weights.reshape(-1)
    for row in range(len(time_s)):
        step_s, last_s, outcome = time_s[row] - last_s, time_s[row], LOST
        if not (step_s >= 0 and last_s - used_at_s <= max_coast_s):
            axes = 0
        if axes:
            _predict(bank, weights, step_s, axes)
            _merge(
                means, covariances, every_weight, out.before.mean[row], out.before.covariance[row]
            )
            outcome = COASTED
        fix, covariance = fixes.mean[row], fixes.covariance[row]
        if not math.isnan(fix[0]):
            if axes and _correct(bank, weights, fix, covariance, axes):
                outcome = USED
            elif axes and rejections < _MOST_REJECTIONS:
                outcome, rejections = REJECTED, rejections + 1
            else:
                axes, outcome = 3 if covariance[2, 2] > 1e-9 else 2, USED
                _start(bank, weights, fix, covariance, axes)
        if outcome == USED:
            used_at_s, rejections = last_s, 0
        if axes:
            _merge(means, covariances, every_weight, out.after.mean[row], out.after.covariance[row])
        out.outcomes[row] = outcome
        for k in range(len(SHARES)):
            out.shares[row] += weights[k].sum() * min(SHARES[k], 1)
    return TrackState(axes, last_s, used_at_s, rejections)


@kernel
def _start(
    bank: Gaussians, weights: FloatArray, fix: FloatArray, covariance: FloatArray, axes: int
) -> None:
    """A new track keeps what was learned of the noise."""
    bank.mean.fill(0)
    bank.covariance.fill(0)
    for k in range(len(SHARES)):
        weights[k].fill(weights[k].mean())
        for mode in range(len(PROCESS_NOISES)):
            for i in range(axes):
                bank.mean[k, mode, 2 * i] = fix[i]
                bank.covariance[k, mode, 2 * i + 1, 2 * i + 1] = _START_SPEED_M_PER_S**2
                for j in range(axes):
                    bank.covariance[k, mode, 2 * i, 2 * j] = SHARES[k] * covariance[i, j]


@kernel
def _merge(
    means: FloatArray,
    covariances: FloatArray,
    weights: FloatArray,
    mean: FloatArray,
    covariance: FloatArray,
) -> None:
    """Set `mean` and `covariance` to those of a mixture."""
    total = weights.sum()
    mean.fill(0)
    covariance.fill(0)
    for k in range(len(weights)):
        for i in range(6):
            mean[i] += weights[k] / total * means[k, i]
    for k in range(len(weights)):
        for i in range(6):
            for j in range(6):
                spread = (means[k, i] - mean[i]) * (means[k, j] - mean[j])
                covariance[i, j] += weights[k] / total * (covariances[k, i, j] + spread)


@kernel
def _predict(bank: Gaussians, weights: FloatArray, step_s: float, axes: int) -> None:
    """Let each filter take in those that may have switched to it, and then move it on."""
    switching = min(step_s / _MANOEUVRE_S, _MOST_SWITCHING)
    merged_mean, merged_covariance = np.empty(6), np.empty((6, 6))
    for k in range(len(SHARES)):
        total = weights[k].sum()
        _merge(bank.mean[k], bank.covariance[k], weights[k], merged_mean, merged_covariance)
        revived = 1 - _SHARE_SWITCHING + _SHARE_SWITCHING / (len(SHARES) * total)
        arriving = switching * total / len(PROCESS_NOISES)
        for mode in range(len(PROCESS_NOISES)):
            mean, covariance = bank.mean[k, mode], bank.covariance[k, mode]
            weight = (1 - switching) * weights[k, mode] + arriving
            weights[k, mode], blend = weight * revived, arriving / weight
            for i in range(6):
                for j in range(6):
                    spread = (1 - blend) * (merged_mean[i] - mean[i]) * (merged_mean[j] - mean[j])
                    covariance[i, j] += blend * (
                        merged_covariance[i, j] - covariance[i, j] + spread
                    )
            for i in range(6):
                mean[i] += blend * (merged_mean[i] - mean[i])
            for i in range(0, 2 * axes, 2):
                _coast(mean, covariance, i, step_s, PROCESS_NOISES[mode])


@kernel
def _coast(mean: FloatArray, covariance: FloatArray, i: int, step_s: float, density: float) -> None:
    """Move coordinate i by its velocity, under white acceleration of this density."""
    mean[i] += step_s * mean[i + 1]
    for j in range(6):
        covariance[i, j] += step_s * covariance[i + 1, j]
    for j in range(6):
        covariance[j, i] += step_s * covariance[j, i + 1]
    covariance[i, i] += density * step_s**3 / 3
    covariance[i, i + 1] += density * step_s**2 / 2
    covariance[i + 1, i] += density * step_s**2 / 2
    covariance[i + 1, i + 1] += density * step_s


@kernel
def _whitening(covariance: FloatArray) -> FloatArray:
    """(3, 3): the inverse of the Cholesky factor, whose rows give independent measurements."""
    rows = np.eye(3)
    for i in range(3):
        variance = covariance[i, i]
        for k in range(i):
            shared = rows[k, 0] * covariance[0, i] + rows[k, 1] * covariance[1, i]
            variance -= shared**2
            for j in range(i):
                rows[i, j] -= shared * rows[k, j]
        for j in range(i + 1):
            rows[i, j] /= math.sqrt(max(variance, 1e-12))
    return rows


@kernel
def _correct(
    bank: Gaussians, weights: FloatArray, fix: FloatArray, covariance: FloatArray, axes: int
) -> bool:
    """Take in a fix, unless it is beyond a walker's gate and likelier to be an outlier."""
    means, covariances, posterior = bank.mean.copy(), bank.covariance.copy(), weights.copy()
    whitening, cross, inside, density = _whitening(covariance), np.zeros(6), 0.0, 1.0
    for axis in range(axes):
        density *= whitening[axis, axis] / math.sqrt(2 * math.pi)
    for k in range(len(SHARES)):
        for mode in range(len(PROCESS_NOISES)):
            mean, spread, distance, volume = means[k, mode], covariances[k, mode], 0.0, 1.0
            for axis in range(axes):
                a, b, c = whitening[axis, 0], whitening[axis, 1], whitening[axis, 2]
                for i in range(6):
                    cross[i] = a * spread[0, i] + b * spread[2, i] + c * spread[4, i]
                precision = 1 / (SHARES[k] + a * cross[0] + b * cross[2] + c * cross[4])
                surprise = a * (fix[0] - mean[0]) + b * (fix[1] - mean[2]) + c * (fix[2] - mean[4])
                distance, volume = distance + surprise**2 * precision, volume * precision
                for i in range(6):
                    mean[i] += cross[i] * precision * surprise
                    for j in range(6):
                        spread[i, j] -= cross[i] * cross[j] * precision
            posterior[k, mode] *= math.sqrt(volume) * math.exp(-min(distance, 400) / 2)
            if mode == _WALKING and distance < _GATE:
                inside += weights[k].sum()
    evidence = posterior.sum()
    if not (evidence * density > _OUTLIER_DENSITY or inside > 0.5):
        return False
    for k, mode in np.ndindex(weights.shape):
        weights[k, mode] = posterior[k, mode] / evidence + 1e-30
        for i in range(6):
            bank.mean[k, mode, i] = means[k, mode, i]
            for j in range(6):
                bank.covariance[k, mode, i, j] = covariances[k, mode, i, j]
    return True
