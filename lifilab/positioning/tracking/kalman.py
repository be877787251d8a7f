"""Kalman filtering and smoothing of a linear system, with no knowledge of light.

The filter is an interacting multiple model (IMM) filter: it keeps one Gaussian for each mode of
motion, and mixes them before every step. A measurement may be an outlier, and the likeliest set
of outliers is left out. The smoother is Rauch, Tung and Striebel's.
"""

import math
from typing import NamedTuple

import numpy as np

from lifilab.support.arrays import BoolArray, FloatArray
from lifilab.support.kernels import kernel, subkernel

_LOG_2PI = math.log(2 * math.pi)
_LEAST_PROBABILITY = 1e-30


class Dynamics(NamedTuple):
    """In each mode, state = transition @ earlier state + offset + noise.

    `transition` and `noise` (a covariance) are (rows, modes, n, n), and `offset` is
    (rows, modes, n). `switching` is (rows, from, to), the probabilities of a change of mode.
    A mode may also hold a part of the state at `held_at` (rows, n), give or take a variance of
    `held_variance` (rows, modes, n), which is infinite for a part that is free.
    """

    transition: FloatArray
    offset: FloatArray
    noise: FloatArray
    switching: FloatArray
    held_at: FloatArray
    held_variance: FloatArray


class Measurements(NamedTuple):
    """value = jacobian @ state + noise. `jacobian` is (rows, m, n), and the rest (rows, m).

    A NaN value is missing. Each `*_score` is the logarithm of an outlier's prior odds times its
    probability density: for a value that is too high, that is too low, and that is too low again
    after being left out of the last row. Outliers come together, so a row that has one is looked
    at again with `wary_variance` more noise, and with low values `wary_odds` (rows,) likelier.
    `repeated_variance` is added for the update alone, to discount errors that rows share.
    """

    jacobian: FloatArray
    value: FloatArray
    variance: FloatArray
    wary_variance: FloatArray
    repeated_variance: FloatArray
    high_score: FloatArray
    low_score: FloatArray
    still_low_score: FloatArray
    wary_odds: FloatArray


class Beliefs(NamedTuple):
    """For each row and mode, a Gaussian and what led to it.

    `mean` is (rows, modes, n), `covariance` (rows, modes, n, n), `probability` (rows, modes) and
    `left_out` (rows, modes, m). `log_evidence` (rows,) is that of all measurements so far.
    """

    mean: FloatArray
    covariance: FloatArray
    probability: FloatArray
    left_out: BoolArray
    log_evidence: FloatArray

    def rows(self, index: slice) -> "Beliefs":
        return Beliefs._make(column[index] for column in self)

    def extended(self, count: int) -> "Beliefs":
        """The last row, followed by `count` rows of zeros for the filter to fill in."""
        longer = Beliefs._make(np.zeros((count + 1, *c.shape[1:]), c.dtype) for c in self)
        for column, own in zip(longer, self, strict=True):
            column[0] = own[-1]
        return longer

    def in_mode(self, mode: int) -> "Beliefs":
        """That mode alone, as if it were certain."""
        alone = Beliefs._make([*(column[:, [mode]] for column in self[:-1]), self.log_evidence])
        return alone._replace(probability=np.ones_like(alone.probability))

    def merged(self, size: int) -> tuple[FloatArray, FloatArray]:
        """The mean (rows, n) over the modes, and the covariance of its first `size` parts."""
        mean = np.einsum("rm,rmi->ri", self.probability, self.mean)
        apart = (self.mean - mean[:, None])[..., :size]
        second = self.covariance[..., :size, :size] + apart[..., :, None] * apart[..., None, :]
        return mean, np.einsum("rm,rmij->rij", self.probability, second)


@kernel
def run_filter(
    beliefs: Beliefs,
    dynamics: Dynamics,
    measurements: Measurements,
    nominal: FloatArray,
    tolerance: FloatArray,
) -> int:
    """Fill in `beliefs` after its first row, which is the prior.

    It stops after a row whose mean strays from `nominal` (rows, n) by more than `tolerance` (n,)
    and its own uncertainty, since the system was linearised there. Returns how many rows kept near.
    """
    modes, size = beliefs.mean.shape[1:]
    log_weights = np.zeros(modes)
    for row in range(len(nominal)):
        best = 0
        for mode in range(modes):
            mean, covariance = beliefs.mean[row + 1, mode], beliefs.covariance[row + 1, mode]
            left_out = beliefs.left_out[row + 1, mode]
            log_weights[mode] = _mix(beliefs, row, dynamics.switching[row], mode)
            log_weights[mode] += _predict(mean, covariance, dynamics, row, mode)
            log_weights[mode] += _update(mean, covariance, left_out, measurements, row)
            best = mode if log_weights[mode] > log_weights[best] else best
        total = 0.0
        for mode in range(modes):
            total += math.exp(log_weights[mode] - log_weights[best])
        log_total = log_weights[best] + math.log(total)
        for mode in range(modes):
            probability = math.exp(log_weights[mode] - log_total)
            beliefs.probability[row + 1, mode] = probability + _LEAST_PROBABILITY
        beliefs.log_evidence[row + 1] = beliefs.log_evidence[row] + log_total
        for i in range(size):
            stray = beliefs.mean[row + 1, best, i] - nominal[row, i]
            if stray**2 > tolerance[i] ** 2 + beliefs.covariance[row + 1, best, i, i]:
                return row
    return len(nominal)


@subkernel
def _mix(beliefs: Beliefs, row: int, switching: FloatArray, mode: int) -> float:
    """Start the mode's next belief from all that may switch to it. Returns its log probability."""
    modes, size = beliefs.mean.shape[1:]
    mean, covariance = beliefs.mean[row + 1, mode], beliefs.covariance[row + 1, mode]
    weights, total, likeliest = np.zeros(modes), 0.0, 0
    for source in range(modes):
        weights[source] = beliefs.probability[row, source] * switching[source, mode] + 1e-300
        total += weights[source]
        likeliest = source if weights[source] > weights[likeliest] else likeliest
    for source in range(modes):
        for i in range(size):
            mean[i] += weights[source] / total * beliefs.mean[row, source, i]
    for source in range(modes):
        share = weights[source] / total
        its_mean, its_covariance = beliefs.mean[row, source], beliefs.covariance[row, source]
        for i in range(size):
            apart = its_mean[i] - mean[i]
            for j in range(size):
                covariance[i, j] += share * (its_covariance[i, j] + apart * (its_mean[j] - mean[j]))
    for j in range(beliefs.left_out.shape[2]):
        beliefs.left_out[row + 1, mode, j] = beliefs.left_out[row, likeliest, j]
    return math.log(total)


@subkernel
def _predict(
    mean: FloatArray, covariance: FloatArray, dynamics: Dynamics, row: int, mode: int
) -> float:
    """Move the belief on, and condition it on what the mode holds. Returns a log likelihood.

    What a mode holds is no data, so it can only count against the mode.
    """
    moved, spread = _project(dynamics.transition[row, mode], mean, covariance)
    noise = dynamics.noise[row, mode]
    for i in range(len(mean)):
        mean[i] = moved[i] + dynamics.offset[row, mode, i]
        for j in range(len(mean)):
            covariance[i, j] = (spread[i, j] + spread[j, i]) / 2 + noise[i, j]
    log_likelihood, picked = 0.0, np.zeros(len(mean))
    for i in range(len(mean)):
        value, variance = dynamics.held_at[row, i], dynamics.held_variance[row, mode, i]
        if variance < np.inf:
            picked[i] = 1
            log_likelihood -= _observe(mean, covariance, picked, value, variance) / 2
            picked[i] = 0
    return log_likelihood


@subkernel
def _update(
    mean: FloatArray, covariance: FloatArray, left_out: BoolArray, given: Measurements, row: int
) -> float:
    """Take in the row's inliers, and mark the rest `left_out`. Returns the log likelihood."""
    jacobian, value, count = given.jacobian[row], given.value[row], len(left_out)
    residual, spread = _project(jacobian, mean, covariance)
    variance, low_score, extra_odds = np.zeros(count), np.zeros(count), np.zeros(count)
    log_wary_odds = onset_odds = math.log(given.wary_odds[row])
    for j in range(count):
        residual[j], variance[j] = value[j] - residual[j], given.variance[row, j]
        if left_out[j]:
            low_score[j] = given.still_low_score[row, j]
            onset_odds = onset_odds if math.isnan(value[j]) else 0.0
        else:
            low_score[j], extra_odds[j] = given.low_score[row, j], log_wary_odds
    log_likelihood = 0.0
    for wary in range(2):
        log_likelihood, outliers = find_outliers(
            spread, variance, residual, low_score, given.high_score[row], left_out
        )
        log_likelihood -= wary * onset_odds  # The first outlier was as rare as ever.
        if wary or not outliers:
            break
        for j in range(count):
            variance[j] += given.wary_variance[row, j]
            low_score[j] += extra_odds[j]
    for j in range(count):
        if not left_out[j]:
            noise = variance[j] + given.repeated_variance[row, j]
            _observe(mean, covariance, jacobian[j], value[j], noise)
    return log_likelihood


@subkernel
def _project(
    matrix: FloatArray, mean: FloatArray, covariance: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The mean and the covariance of `matrix` @ state. Most of a matrix here is zero."""
    count, size = matrix.shape
    projected, cross, spread = np.zeros(count), np.zeros((count, size)), np.zeros((count, count))
    for i in range(count):
        for k in range(size):
            factor = matrix[i, k]
            if factor != 0:
                projected[i] += factor * mean[k]
                for j in range(size):
                    cross[i, j] += factor * covariance[k, j]
    for i in range(count):
        for k in range(size):
            factor = matrix[i, k]
            if factor != 0:
                for j in range(count):
                    spread[i, j] += factor * cross[j, k]
    return projected, spread


@subkernel
def _observe(
    mean: FloatArray, covariance: FloatArray, slopes: FloatArray, value: float, variance: float
) -> float:
    """The Kalman update for value = `slopes` @ state + noise. Returns the residual's χ²."""
    cross, residual = np.zeros(len(mean)), value
    for i in range(len(mean)):
        residual -= slopes[i] * mean[i]
        for j in range(len(mean)):
            cross[i] += covariance[i, j] * slopes[j]
        variance += slopes[i] * cross[i]
    for i in range(len(mean)):
        gain = cross[i] / variance
        mean[i] += gain * residual
        for j in range(len(mean)):
            covariance[i, j] -= gain * cross[j]
    return residual**2 / variance


@kernel
def find_outliers(
    spread: FloatArray,
    variance: FloatArray,
    residual: FloatArray,
    low_score: FloatArray,
    high_score: FloatArray,
    left_out: BoolArray,
) -> tuple[float, int]:
    """Improve the guess `left_out` (m,). Returns its log likelihood, and how many are outliers.

    Inliers' residuals are Gaussian, with the covariance `spread` (m, m) plus `variance` (m,).
    The search climbs from the guess, from no outliers and from all, and keeps the best summit.
    """
    best, outliers, trial = -np.inf, 0, np.zeros(len(left_out), np.bool_)
    for start in range(3):
        for j in range(len(trial)):
            trial[j] = (left_out[j], False, True)[start] or math.isnan(residual[j])
        score, count = _climb(spread, variance, residual, low_score, high_score, trial)
        if score > best:
            best, outliers = score, count
            for j in range(len(trial)):
                left_out[j] = trial[j]
        if not outliers:
            break
    return best, outliers


@subkernel
def _climb(
    spread: FloatArray,
    variance: FloatArray,
    residual: FloatArray,
    low_score: FloatArray,
    high_score: FloatArray,
    left_out: BoolArray,
) -> tuple[float, int]:
    """Move one measurement at a time in or out, while that raises the likelihood."""
    count = len(residual)
    table = np.zeros((count, count + 1))
    for i in range(count):
        for j in range(count):
            table[i, j] = spread[i, j]
        table[i, i] += variance[i]
        table[i, count] = 0.0 if math.isnan(residual[i]) else residual[i]
    log_likelihood = 0.0
    for j in range(count):
        if not left_out[j]:
            log_likelihood += _given_inliers(table, j)[1]
            _sweep(table, j)
    for _ in range(2 * count):
        mover, most_gain = count, 0.0
        for j in range(count):
            surprise, as_inlier = _given_inliers(table, j)
            as_outlier = low_score[j] if surprise < 0 else high_score[j]
            gain = as_inlier - as_outlier if left_out[j] else as_outlier - as_inlier
            if gain > most_gain and not math.isnan(residual[j]):
                mover, most_gain = j, gain
        if mover == count:
            break
        log_likelihood += (1 if left_out[mover] else -1) * _given_inliers(table, mover)[1]
        left_out[mover] = not left_out[mover]
        _sweep(table, mover)
    outliers = 0
    for j in range(count):
        if left_out[j] and not math.isnan(residual[j]):
            log_likelihood += low_score[j] if table[j, count] < 0 else high_score[j]
            outliers += 1
    return log_likelihood, outliers


@subkernel
def _given_inliers(table: FloatArray, j: int) -> tuple[float, float]:
    """Measurement j's residual and log density, given the other inliers."""
    variance, surprise = table[j, j], table[j, -1]
    if variance < 0:  # It is an inlier itself, so the table holds the inverse.
        variance = -1 / variance
        surprise *= variance
    return surprise, -(_LOG_2PI + math.log(variance) + surprise**2 / variance) / 2


@subkernel
def _sweep(table: FloatArray, k: int) -> None:
    """Goodnight's sweep operator: condition the table [covariance | residual] on k, or undo it."""
    pivot = table[k, k]
    for i in range(len(table)):
        if i != k:
            factor = table[i, k] / pivot
            for j in range(table.shape[1]):
                table[i, j] -= factor * table[k, j]
            table[i, k] = factor * math.copysign(1.0, pivot)
    for j in range(table.shape[1]):
        table[k, j] /= abs(pivot)
    table[k, k] = -1 / pivot


def run_smoother(filtered: Beliefs, dynamics: Dynamics) -> tuple[FloatArray, FloatArray]:
    """Each row's mean (rows, n) and covariance (rows, n, n) given all rows, for a single mode.

    `filtered` starts with the prior, as `run_filter` leaves it.
    """
    mean, covariance = filtered.mean[1:, 0].copy(), filtered.covariance[1:, 0].copy()
    transition = dynamics.transition[1:, 0]
    predicted = np.einsum("rij,rj->ri", transition, mean[:-1]) + dynamics.offset[1:, 0]
    cross = transition @ covariance[:-1]
    predicted_covariance = cross @ transition.mT + dynamics.noise[1:, 0]
    gains = np.linalg.solve(predicted_covariance, cross).mT
    for row in range(len(mean) - 2, -1, -1):
        mean[row] += gains[row] @ (mean[row + 1] - predicted[row])
        change = covariance[row + 1] - predicted_covariance[row]
        covariance[row] += gains[row] @ change @ gains[row].T
    return mean, covariance


def smoothed_mode_probabilities(filtered: FloatArray, switching: FloatArray) -> FloatArray:
    """(rows, modes) given all rows, from those given the rows so far (Kim's smoother)."""
    smoothed = filtered.copy()
    predicted = np.einsum("ri,rij->rj", filtered[:-1], switching[1:]) + _LEAST_PROBABILITY
    for row in range(len(filtered) - 2, -1, -1):
        smoothed[row] *= switching[row + 1] @ (smoothed[row + 1] / predicted[row])
    return smoothed / smoothed.sum(axis=1, keepdims=True)
