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
from lifilab.support.kernels import kernel, subkernel

LOST, COASTED, REJECTED, USED = range(4)
# The bank has a group of filters for each share, and in it one filter for each process noise.
_PROCESS_NOISES = 30 * 15.0 ** -np.arange(7)  # m²/s³, from a flick of the hand down to rest.
_SHARES = 5 * 5.0 ** -np.arange(7)
_GROUP = len(_PROCESS_NOISES)
FILTERS = len(_SHARES) * _GROUP

_MANOEUVRE_S = 4.0  # How long a process noise lasts.
_MOST_SWITCHING = 0.1
_SHARE_SWITCHING = 1e-4  # In each step. A share belongs to the room, so it hardly changes.
_OUTLIER_DENSITY = 2e-3  # Per m² or m³: one fix in fifty, anywhere in a small room.
_GATE = 16.0  # A squared Mahalanobis distance.
_WALKING = 1  # The process noise of a person who may turn at any time.
_MOST_REJECTIONS = 2
_START_SPEED_M_PER_S = 1.0


class Gaussians(NamedTuple):
    """`mean` is (count, 6) and `covariance` (count, 6, 6)."""

    mean: FloatArray
    covariance: FloatArray

    @classmethod
    def zeros(cls, count: int) -> "Gaussians":
        return cls(np.zeros((count, 6)), np.zeros((count, 6, 6)))


class TrackState(NamedTuple):
    """`axes` is 2 or 3, or 0 with no track. `rejections` counts fixes refused in a row."""

    axes: int = 0
    time_s: float = 0.0
    used_at_s: float = 0.0
    rejections: int = 0


class Outputs(NamedTuple):
    """Zeros to fill in: each row's belief before its fix and after, likely share, and outcome."""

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
    """Carry the `bank` and its `weights` (FILTERS,) through the fixes, in place.

    `fixes` are (rows, 3) and (rows, 3, 3), and a NaN one is missing.
    """
    axes, last_s, used_at_s, rejections = track
    means, covariances = bank
    for row in range(len(time_s)):
        step_s, last_s, outcome = time_s[row] - last_s, time_s[row], LOST
        if not (step_s >= 0 and last_s - used_at_s <= max_coast_s):
            axes = 0
        if axes:
            _predict(bank, weights, step_s, axes)
            _merge(means, covariances, weights, out.before.mean[row], out.before.covariance[row])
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
            _merge(means, covariances, weights, out.after.mean[row], out.after.covariance[row])
        out.outcomes[row] = outcome
        for k in range(FILTERS):
            out.shares[row] += weights[k] * min(_SHARES[k // _GROUP], 1.0)
    return TrackState(axes, last_s, used_at_s, rejections)


@subkernel
def _start(
    bank: Gaussians, weights: FloatArray, fix: FloatArray, covariance: FloatArray, axes: int
) -> None:
    """A new track keeps what was learned of the share."""
    for first in range(0, FILTERS, _GROUP):
        total = _total(weights[first : first + _GROUP])
        for k in range(first, first + _GROUP):
            weights[k] = total / _GROUP
            for i in range(6):
                bank.mean[k, i] = 0
                for j in range(6):
                    bank.covariance[k, i, j] = 0
            for i in range(axes):
                bank.mean[k, 2 * i] = fix[i]
                bank.covariance[k, 2 * i + 1, 2 * i + 1] = _START_SPEED_M_PER_S**2
                for j in range(axes):
                    bank.covariance[k, 2 * i, 2 * j] = _SHARES[k // _GROUP] * covariance[i, j]


@subkernel
def _total(weights: FloatArray) -> float:
    """Their sum. numba's own takes much longer to compile."""
    total = 0.0
    for weight in weights:
        total += weight
    return total


@subkernel
def _merge(
    means: FloatArray,
    covariances: FloatArray,
    weights: FloatArray,
    mean: FloatArray,
    covariance: FloatArray,
) -> None:
    """Fill `mean` and `covariance`, which are zero, with those of a mixture."""
    total = _total(weights)
    for k in range(len(weights)):
        for i in range(6):
            mean[i] += weights[k] / total * means[k, i]
    for k in range(len(weights)):
        for i in range(6):
            for j in range(6):
                spread = (means[k, i] - mean[i]) * (means[k, j] - mean[j])
                covariance[i, j] += weights[k] / total * (covariances[k, i, j] + spread)


@subkernel
def _predict(bank: Gaussians, weights: FloatArray, step_s: float, axes: int) -> None:
    """Let each filter take in those that may have switched to it, and then move it on."""
    switching = min(step_s / _MANOEUVRE_S, _MOST_SWITCHING)
    for first in range(0, FILTERS, _GROUP):
        group = slice(first, first + _GROUP)
        total, merged, merged_covariance = _total(weights[group]), np.zeros(6), np.zeros((6, 6))
        _merge(bank.mean[group], bank.covariance[group], weights[group], merged, merged_covariance)
        revived = 1 - _SHARE_SWITCHING + _SHARE_SWITCHING / (len(_SHARES) * total)
        arriving = switching * total / _GROUP
        for k in range(first, first + _GROUP):
            mean, covariance = bank.mean[k], bank.covariance[k]
            weight = (1 - switching) * weights[k] + arriving
            weights[k], blend = weight * revived, arriving / weight
            for i in range(6):
                for j in range(6):
                    spread = (1 - blend) * (merged[i] - mean[i]) * (merged[j] - mean[j])
                    covariance[i, j] += blend * (
                        merged_covariance[i, j] - covariance[i, j] + spread
                    )
            for i in range(6):
                mean[i] += blend * (merged[i] - mean[i])
            for i in range(0, 2 * axes, 2):
                _coast(mean, covariance, i, step_s, _PROCESS_NOISES[k - first])


@subkernel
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


@subkernel
def _whitening(covariance: FloatArray) -> FloatArray:
    """(3, 3): the inverse of the Cholesky factor, whose rows give independent measurements."""
    rows = np.zeros((3, 3))
    for i in range(3):
        rows[i, i], variance = 1, covariance[i, i]
        for k in range(i):
            shared = rows[k, 0] * covariance[0, i] + rows[k, 1] * covariance[1, i]
            variance -= shared**2
            for j in range(i):
                rows[i, j] -= shared * rows[k, j]
        for j in range(i + 1):
            rows[i, j] /= math.sqrt(max(variance, 1e-12))
    return rows


@subkernel
def _correct(
    bank: Gaussians, weights: FloatArray, fix: FloatArray, covariance: FloatArray, axes: int
) -> bool:
    """Take in a fix, unless it is beyond a walker's gate and likelier to be an outlier."""
    means, covariances, posterior = bank.mean.copy(), bank.covariance.copy(), np.zeros(FILTERS)
    whitening, cross, inside, density = _whitening(covariance), np.zeros(6), 0.0, 1.0
    for axis in range(axes):
        density *= whitening[axis, axis] / math.sqrt(2 * math.pi)
    for k in range(FILTERS):
        mean, spread, distance, volume = means[k], covariances[k], 0.0, 1.0
        for axis in range(axes):
            a, b, c = whitening[axis, 0], whitening[axis, 1], whitening[axis, 2]
            for i in range(6):
                cross[i] = a * spread[0, i] + b * spread[2, i] + c * spread[4, i]
            precision = 1 / (_SHARES[k // _GROUP] + a * cross[0] + b * cross[2] + c * cross[4])
            surprise = a * (fix[0] - mean[0]) + b * (fix[1] - mean[2]) + c * (fix[2] - mean[4])
            distance, volume = distance + surprise**2 * precision, volume * precision
            for i in range(6):
                mean[i] += cross[i] * precision * surprise
                for j in range(6):
                    spread[i, j] -= cross[i] * cross[j] * precision
        posterior[k] = weights[k] * math.sqrt(volume) * math.exp(-min(distance, 400.0) / 2)
        if k % _GROUP == _WALKING and distance < _GATE:
            inside += _total(weights[k - _WALKING : k - _WALKING + _GROUP])
    evidence = _total(posterior)
    if not (evidence * density > _OUTLIER_DENSITY or inside > 0.5):
        return False
    for k in range(FILTERS):
        weights[k] = posterior[k] / evidence + 1e-30
        for i in range(6):
            bank.mean[k, i] = means[k, i]
            for j in range(6):
                bank.covariance[k, i, j] = covariances[k, i, j]
    return True
