"""A primal-dual interior-point method for the convex problems of zero-forcing.

With K users and M APs, the variables are all zero or more: the positive and the negative part of
each user's weights (K x M each), each user's amplitude above its least (K), each AP's unused swing
(M) and the overload that all APs may share (1). The constraints are K of zero-forcing for each
user, and a peak for each AP. Users meet only in the peaks, so a Newton step eliminates one user at
a time and costs K^2 M^2, where a general solver's costs (K M)^3.
"""

import numpy as np

from lifilab.support.arrays import FloatArray
from lifilab.support.kernels import kernel

_MOST_STEPS = 80
_GAP = 1e-9
_RESIDUAL = 1e-8


@kernel
def maximise(
    basis: FloatArray, aims: FloatArray, least: FloatArray, terms: FloatArray, elastic: float
) -> tuple[FloatArray, float]:
    """The weights (K, M) and the overload u that maximise sum(ln q_k(a_k)) / 2 - u.

    q_k is the quadratic whose coefficients, lowest first, are `terms[k]`. User k's weights w obey
    `basis @ w = aims[k] * a_k` with a_k >= `least[k]`, and each AP's sum(|w|) <= 1 + `elastic` u.
    """
    users, aps = basis.shape
    split = users * aps
    size, rows = 2 * split + users + aps + 1, users * users + aps
    x, z, y = np.full(size, 0.5 / users), np.ones(size), np.zeros(rows)
    best, least_error = x.copy(), np.inf
    for _ in range(_MOST_STEPS):
        primal, dual = -_apply(basis, aims, elastic, x), _transposed(basis, aims, elastic, y)
        primal[users * users :] += 1
        dual[-1] -= 1
        scale = x / z
        for k in range(users):
            at = 2 * split + k
            for i in range(users):
                primal[k * users + i] += aims[k, i] * least[k]
            slope, bend = _log_slopes(terms[k], least[k] + x[at])
            dual[at] += slope
            scale[at] = 1 / (z[at] / x[at] + max(-bend, 0.0))
        gap = _dot(x, z)
        unmet = dual + z
        error = max(gap / _GAP, np.sqrt(_dot(primal, primal) + _dot(unmet, unmet)) / _RESIDUAL)
        if error < least_error:
            best, least_error = x.copy(), error
        if not error > 1 or gap < 1e-4 * _GAP:
            break
        factors = _factorise(basis, aims, elastic, scale)
        # Mehrotra's predictor, then his corrector.
        push, dx, dz, dy, reach = np.zeros(size), x, z, y, 0.0
        for correcting in (False, True):
            pull = dual + push
            dy = _solve(factors, primal - _apply(basis, aims, elastic, scale * pull))
            dx = scale * (pull + _transposed(basis, aims, elastic, dy))
            dz = push - z - z / x * dx
            reach = min(_reach(x, dx), _reach(z, dz))
            if not correcting:
                shrink = _dot(x + reach * dx, z + reach * dz) / gap
                push = (shrink**3 * gap / size - dx * dz) / x
        x, y, z = x + reach * dx, y + reach * dy, z + reach * dz
    return (best[:split] - best[split : 2 * split]).reshape(users, aps), best[-1]


@kernel
def _log_slopes(terms: FloatArray, a: float) -> tuple[float, float]:
    value = terms[0] + a * (terms[1] + a * terms[2])
    slope = (terms[1] + 2 * a * terms[2]) / value
    return slope / 2, terms[2] / value - slope * slope / 2


@kernel
def _dot(first: FloatArray, second: FloatArray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def _reach(values: FloatArray, changes: FloatArray) -> float:
    """The longest step, up to 1, that keeps the values above zero."""
    steepest = 0.0
    for i in range(len(values)):
        steepest = max(steepest, -changes[i] / values[i])
    return 1 / max(steepest / 0.99, 1.0)


@kernel
def _apply(basis: FloatArray, aims: FloatArray, elastic: float, x: FloatArray) -> FloatArray:
    """The constraints' matrix times x."""
    users, aps = basis.shape
    split = users * aps
    out, weights = np.empty(users * users + aps), np.empty(aps)
    for m in range(aps):
        out[users * users + m] = x[2 * split + users + m] - elastic * x[-1]
    for k in range(users):
        for m in range(aps):
            weights[m] = x[k * aps + m] - x[split + k * aps + m]
            out[users * users + m] += x[k * aps + m] + x[split + k * aps + m]
        for i in range(users):
            out[k * users + i] = _dot(basis[i], weights) - aims[k, i] * x[2 * split + k]
    return out


@kernel
def _transposed(basis: FloatArray, aims: FloatArray, elastic: float, y: FloatArray) -> FloatArray:
    """The transpose of the constraints' matrix times y."""
    users, aps = basis.shape
    split, peaks = users * aps, y[users * users :]
    out = np.zeros(2 * split + users + aps + 1)
    for k in range(users):
        for m in range(aps):
            forced = 0.0
            for i in range(users):
                forced += basis[i, m] * y[k * users + i]
            out[k * aps + m], out[split + k * aps + m] = peaks[m] + forced, peaks[m] - forced
        out[2 * split + k] = -_dot(aims[k], y[k * users : (k + 1) * users])
    for m in range(aps):
        out[2 * split + users + m] = peaks[m]
        out[-1] -= elastic * peaks[m]
    return out


@kernel
def _factorise(
    basis: FloatArray, aims: FloatArray, elastic: float, scale: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The normal equations, eliminated: a block for each user, and what is left for the peaks."""
    users, aps = basis.shape
    split = users * aps
    blocks = np.zeros((users, users + aps, users + aps))
    peaks = np.full((aps, aps), elastic * elastic * scale[-1])
    for k in range(users):
        block, up, down = blocks[k], scale[k * aps :], scale[split + k * aps :]
        for i in range(users):
            for j in range(i, users):
                total = scale[2 * split + k] * aims[k, i] * aims[k, j]
                for m in range(aps):
                    total += basis[i, m] * basis[j, m] * (up[m] + down[m])
                block[i, j] = total
            for m in range(aps):
                block[i, users + m] = basis[i, m] * (up[m] - down[m])
        _eliminate(block, users)
        for m in range(aps):
            peaks[m, m] += up[m] + down[m]
            for n in range(m, aps):
                peaks[m, n] += block[users + m, users + n]
    for m in range(aps):
        peaks[m, m] += scale[2 * split + users + m]
    _eliminate(peaks, aps)
    return blocks, peaks


@kernel
def _eliminate(matrix: FloatArray, pivots: int) -> None:
    """Gaussian elimination of the first unknowns, on the upper triangle of a symmetric matrix."""
    for i in range(pivots):
        if not matrix[i, i] > 0:  # Rounding near the optimum; this leaves the unknown at zero.
            matrix[i, i] = 1e100
        for j in range(i + 1, len(matrix)):
            factor, source, target = matrix[i, j] / matrix[i, i], matrix[i, j:], matrix[j, j:]
            for n in range(len(target)):
                target[n] -= factor * source[n]


@kernel
def _solve(factors: tuple[FloatArray, FloatArray], right: FloatArray) -> FloatArray:
    """Overwrites `right` with the solution of the normal equations."""
    blocks, peaks = factors
    users = len(blocks)
    shared, nothing = right[users * users :], right[:0]
    for k in range(users):
        _forward(blocks[k], right[k * users : (k + 1) * users], shared)
    _forward(peaks, shared, nothing)
    _backward(peaks, shared, nothing)
    for k in range(users):
        _backward(blocks[k], right[k * users : (k + 1) * users], shared)
    return right


@kernel
def _forward(matrix: FloatArray, own: FloatArray, shared: FloatArray) -> None:
    for i in range(len(own)):
        value = own[i] / matrix[i, i]
        for j in range(i + 1, len(own)):
            own[j] -= matrix[i, j] * value
        for m in range(len(shared)):
            shared[m] -= matrix[i, len(own) + m] * value


@kernel
def _backward(matrix: FloatArray, own: FloatArray, shared: FloatArray) -> None:
    for i in range(len(own) - 1, -1, -1):
        known = _dot(own[i + 1 :], matrix[i, i + 1 :]) + _dot(shared, matrix[i, len(own) :])
        own[i] = (own[i] - known) / matrix[i, i]
