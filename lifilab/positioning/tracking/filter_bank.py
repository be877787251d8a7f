"""The tracker's kernel: interacting constant-velocity Kalman filters.

Each filter assumes one process noise and one share of a fix's covariance that changes from
frame to frame. The rest of that covariance is an error that stays, which no averaging removes.
The filters are weighted by how well they foresee the fixes, so nothing needs tuning.

A state is (x, vx, y, vy, z, vz), of which a level track uses the first four. It is stored as
7 rows of 6: the covariance, then the mean.
"""

import math

import numpy as np

from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.kernels import kernel

LOST, COASTED, REJECTED, USED = range(4)
MEAN = 6
PROCESS_NOISES = 30 * 15.0 ** -np.arange(7)  # m²/s³, from a flick of the hand down to rest.
SHARES = 5 * 5.0 ** -np.arange(7)
# What `memory` holds.
AXES, TIME, USED_AT, REJECTIONS = range(4)

_MANOEUVRE_S = 4.0
_MOST_SWITCHING = 0.1
_SHARE_SWITCHING = 1e-4
_OUTLIER_DENSITY = 2e-3  # Per m² or m³: one fix in fifty, anywhere in a small room.
_GATE = 16.0
_WALKING = 1  # The process noise of a person who may turn at any time.
_MOST_REJECTIONS = 2
_START_SPEED_M_PER_S = 1.0


@kernel
def run_filters(
    states: FloatArray,
    weights: FloatArray,
    memory: FloatArray,
    time_s: FloatArray,
    fixes_m: FloatArray,
    covariances: FloatArray,
    max_coast_s: float,
    estimates: FloatArray,
    shares: FloatArray,
    outcomes: IntArray,
) -> None:
    """Carry the bank through the fixes, of which a NaN one is missing.

    `estimates` is (rows, 1, 7, 6) for the state after each fix, or (rows, 2, 7, 6) for the one
    before it too.
    """
    scratch, whitened, likelihoods = np.zeros((7, 6)), np.zeros((3, 4)), np.zeros(weights.shape)
    bank, all_weights = states.reshape(-1, 7, 6), weights.reshape(-1)
    for row in range(len(time_s)):
        step_s, memory[TIME] = time_s[row] - memory[TIME], time_s[row]
        if not (step_s >= 0 and time_s[row] - memory[USED_AT] <= max_coast_s):
            memory[AXES] = 0
        axes, outcome = int(memory[AXES]), LOST
        if axes:
            _predict(states, weights, step_s, axes, scratch)
            if estimates.shape[1] > 1:
                _merge(bank, all_weights, axes, estimates[row, 1])
            outcome = COASTED
        if not math.isnan(fixes_m[row, 0]):
            _whiten(fixes_m[row], covariances[row], whitened)
            if axes and _correct(states, weights, whitened, axes, likelihoods):
                outcome = USED
            elif axes and memory[REJECTIONS] < _MOST_REJECTIONS:
                outcome = REJECTED
                memory[REJECTIONS] += 1
            else:
                axes, outcome = 3 if covariances[row, 2, 2] > 1e-9 else 2, USED
                _start(states, weights, fixes_m[row], covariances[row], axes)
        if outcome == USED:
            memory[AXES], memory[USED_AT], memory[REJECTIONS] = axes, time_s[row], 0
        if axes:
            _merge(bank, all_weights, axes, estimates[row, 0])
        outcomes[row], shares[row] = outcome, 0
        for k in range(len(SHARES)):
            for mode in range(len(PROCESS_NOISES)):
                shares[row] += weights[k, mode] * min(SHARES[k], 1)


@kernel
def _start(
    states: FloatArray, weights: FloatArray, fix: FloatArray, covariance: FloatArray, axes: int
) -> None:
    """A new track keeps what was learned of the noise."""
    for k in range(len(SHARES)):
        total = weights[k].sum()
        for mode in range(len(PROCESS_NOISES)):
            weights[k, mode] = total / len(PROCESS_NOISES)
            state = states[k, mode]
            state.fill(0)
            for i in range(axes):
                state[MEAN, 2 * i] = fix[i]
                state[2 * i + 1, 2 * i + 1] = _START_SPEED_M_PER_S**2
                for j in range(axes):
                    state[2 * i, 2 * j] = SHARES[k] * covariance[i, j]


@kernel
def _merge(states: FloatArray, weights: FloatArray, axes: int, merged: FloatArray) -> float:
    """The one Gaussian with a mixture's mean and covariance. Returns the mixture's weight."""
    size, total = 2 * axes, 0.0
    merged.fill(0)
    for k in range(len(weights)):
        total += weights[k]
        for i in range(size):
            merged[MEAN, i] += weights[k] * states[k, MEAN, i]
    for i in range(size):
        merged[MEAN, i] /= total
    for k in range(len(weights)):
        weight = weights[k] / total
        for i in range(size):
            off = states[k, MEAN, i] - merged[MEAN, i]
            for j in range(6):
                spread = off * (states[k, MEAN, j] - merged[MEAN, j])
                merged[i, j] += weight * (states[k, i, j] + spread)
    return total


@kernel
def _predict(
    states: FloatArray, weights: FloatArray, step_s: float, axes: int, merged: FloatArray
) -> None:
    size, switching = 2 * axes, min(step_s / _MANOEUVRE_S, _MOST_SWITCHING)
    for k in range(len(SHARES)):
        total = _merge(states[k], weights[k], axes, merged)
        revived = 1 - _SHARE_SWITCHING + _SHARE_SWITCHING / (len(SHARES) * total)
        arriving = switching * total / len(PROCESS_NOISES)
        for mode in range(len(PROCESS_NOISES)):
            state = states[k, mode]
            weight = (1 - switching) * weights[k, mode] + arriving
            weights[k, mode], blend = weight * revived, arriving / weight
            for i in range(size):
                off = (1 - blend) * (merged[MEAN, i] - state[MEAN, i])
                for j in range(6):
                    spread = off * (merged[MEAN, j] - state[MEAN, j])
                    state[i, j] += blend * (merged[i, j] - state[i, j] + spread)
            for i in range(size):
                state[MEAN, i] += blend * (merged[MEAN, i] - state[MEAN, i])
            noise = PROCESS_NOISES[mode] * step_s
            for i in range(0, size, 2):
                for j in range(6):
                    state[i, j] += step_s * state[i + 1, j]
            for i in range(0, size, 2):
                state[MEAN, i] += step_s * state[MEAN, i + 1]
                for j in range(size):
                    state[j, i] += step_s * state[j, i + 1]
                state[i, i] += noise * step_s**2 / 3
                state[i, i + 1] += noise * step_s / 2
                state[i + 1, i] += noise * step_s / 2
                state[i + 1, i + 1] += noise


@kernel
def _whiten(fix: FloatArray, covariance: FloatArray, whitened: FloatArray) -> None:
    """Three independent measurements of unit variance: each row has its weights, then its value."""
    whitened.fill(0)
    for i in range(3):
        whitened[i, i], variance = 1, covariance[i, i]
        for k in range(i):
            shared = whitened[k, 0] * covariance[0, i] + whitened[k, 1] * covariance[1, i]
            variance -= shared**2
            for j in range(i):
                whitened[i, j] -= shared * whitened[k, j]
        for j in range(i + 1):
            whitened[i, j] /= math.sqrt(max(variance, 1e-12))
            whitened[i, 3] += whitened[i, j] * fix[j]


@kernel
def _correct(
    states: FloatArray,
    weights: FloatArray,
    whitened: FloatArray,
    axes: int,
    likelihoods: FloatArray,
) -> bool:
    """Take in a fix, unless it is beyond a walker's gate and likelier to be an outlier."""
    corrected, gains, size = states.copy(), np.zeros(6), 2 * axes
    evidence, inside, density = 0.0, 0.0, 1.0
    for axis in range(axes):
        density *= whitened[axis, axis] / math.sqrt(2 * math.pi)
    for k in range(len(SHARES)):
        for mode in range(len(PROCESS_NOISES)):
            state, distance, volume = corrected[k, mode], 0.0, 1.0
            for axis in range(axes):
                a, b, c = whitened[axis, 0], whitened[axis, 1], whitened[axis, 2]
                for i in range(6):
                    gains[i] = a * state[0, i] + b * state[2, i] + c * state[4, i]
                precision = 1 / (SHARES[k] + a * gains[0] + b * gains[2] + c * gains[4])
                surprise = whitened[axis, 3] - a * state[MEAN, 0] - b * state[MEAN, 2]
                surprise -= c * state[MEAN, 4]
                distance, volume = distance + surprise**2 * precision, volume * precision
                for i in range(size):
                    state[MEAN, i] += gains[i] * precision * surprise
                    for j in range(6):
                        state[i, j] -= gains[i] * gains[j] * precision
            likelihood = math.sqrt(volume) * math.exp(-min(distance, 400) / 2)
            likelihoods[k, mode] = weights[k, mode] * likelihood
            evidence += likelihoods[k, mode]
            if mode == _WALKING and distance < _GATE:
                inside += weights[k].sum()
    if not (evidence * density > _OUTLIER_DENSITY or inside > 0.5):
        return False
    for k in range(len(SHARES)):
        for mode in range(len(PROCESS_NOISES)):
            weights[k, mode] = likelihoods[k, mode] / evidence + 1e-30
            for i in range(7):
                for j in range(6):
                    states[k, mode, i, j] = corrected[k, mode, i, j]
    return True
