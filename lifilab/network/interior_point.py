"""A primal-dual interior-point method for the convex problems of zero-forcing.

With K users and M APs, the variables are all zero or more: the positive and the negative part of
each user's weights (K x M each), each user's amplitude above its least (K), each AP's unused swing
(M) and the overload that all APs may share (1). The constraints are K of zero-forcing for each
user, and a peak for each AP. Users meet only in the peaks, so a Newton step eliminates one user at
a time and costs K^2 M^2, where a general solver's costs (K M)^3.
"""

import math
from typing import NamedTuple

import numpy as np

from lifilab.support.arrays import FloatArray
from lifilab.support.kernels import kernel, subkernel

_MOST_STEPS = 80
_GAP, _RESIDUAL = 1e-9, 1e-8  # The duality gap and the residual at which it has converged.


class _Constraints(NamedTuple):
    """The arguments of `maximise` that make the constraints' matrix."""

    basis: FloatArray
    aims: FloatArray
    elastic: float


def maximise(
    basis: FloatArray, aims: FloatArray, least: FloatArray, terms: FloatArray, elastic: float
) -> tuple[FloatArray, float]:
    """The weights (K, M) and the overload u that maximise sum(ln q_k(a_k)) / 2 - u.

    q_k is the quadratic whose coefficients, lowest first, are `terms[k]`. User k's weights w obey
    `basis @ w = aims[k] * a_k` with a_k >= `least[k]`, and each AP's sum(|w|) <= 1 + `elastic` u.
    """
    users, aps = basis.shape
    split = users * aps
    best = np.full(2 * split + users + aps + 1, 0.5 / users)
    bounds = np.append(aims * least[:, None], np.ones(aps))
    _iterate(
        _Constraints(np.ascontiguousarray(basis), np.ascontiguousarray(aims), elastic),
        bounds,
        least,
        terms,
        best,
        tuple(np.zeros((8, len(best)))),
        tuple(np.zeros((3, len(bounds)))),
        (np.empty((users, users + aps, users + aps)), np.empty((aps, aps))),
    )
    return (best[:split] - best[split : 2 * split]).reshape(users, aps), best[-1]


@kernel
def _iterate(
    matrix: _Constraints,
    bounds: FloatArray,
    least: FloatArray,
    terms: FloatArray,
    best: FloatArray,
    by_variable: tuple[FloatArray, ...],
    by_constraint: tuple[FloatArray, ...],
    factors: tuple[FloatArray, FloatArray],
) -> None:
    """Mehrotra's method for `matrix @ x = bounds`. `best` is the start, and becomes the solution.

    The multipliers are y for the constraints, and z for x >= 0. The last three arguments are room
    to work in, since a kernel that makes its own arrays takes far longer to compile.
    """
    x, z, dx, dz, dual, scale, push, pull = by_variable
    y, dy, primal = by_constraint
    size, first_amplitude, least_error = len(x), 2 * matrix.basis.size, np.inf
    for i in range(size):
        x[i], z[i] = best[i], 1
    for _ in range(_MOST_STEPS):
        _residual(matrix, x, bounds, primal)
        _transposed(matrix, y, dual)
        dual[-1] -= 1
        for i in range(size):
            scale[i], push[i] = x[i] / z[i], 0
        for k in range(len(least)):
            at = first_amplitude + k
            slope, bend = _log_slopes(terms[k], least[k] + x[at])
            dual[at] += slope
            scale[at] = 1 / (z[at] / x[at] + max(-bend, 0.0))
        gap, unmet = _dot(x, z), _dot(primal, primal)
        for i in range(size):
            unmet += (dual[i] + z[i]) * (dual[i] + z[i])
        error = max(gap / _GAP, math.sqrt(unmet) / _RESIDUAL)
        if error < least_error:
            least_error = error
            for i in range(size):
                best[i] = x[i]
        if not error > 1 or gap < 1e-4 * _GAP:
            return

        _factorise(matrix, scale, factors)
        for predicting in (True, False):  # Then correcting, with what the prediction showed.
            for i in range(size):
                pull[i] = scale[i] * (dual[i] + push[i])
            _residual(matrix, pull, primal, dy)
            _solve(factors, dy)
            _transposed(matrix, dy, dx)
            for i in range(size):
                dx[i] = pull[i] + scale[i] * dx[i]
                dz[i] = push[i] - z[i] - z[i] / x[i] * dx[i]
            reach = _reach(x, dx, z, dz)
            if predicting:
                shrink = 1 + reach * (_dot(x, dz) + _dot(dx, z) + reach * _dot(dx, dz)) / gap
                for i in range(size):
                    push[i] = (shrink * shrink * shrink * gap / size - dx[i] * dz[i]) / x[i]
        for i in range(size):
            x[i] += reach * dx[i]
            z[i] += reach * dz[i]
        for i in range(len(y)):
            y[i] += reach * dy[i]


@subkernel
def _log_slopes(terms: FloatArray, a: float) -> tuple[float, float]:
    """The first and the second derivative of ln(q(a)) / 2."""
    value = terms[0] + a * (terms[1] + a * terms[2])
    slope = (terms[1] + 2 * a * terms[2]) / value
    return slope / 2, terms[2] / value - slope * slope / 2


@subkernel
def _dot(first: FloatArray, second: FloatArray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@subkernel
def _reach(x: FloatArray, dx: FloatArray, z: FloatArray, dz: FloatArray) -> float:
    """The longest step, up to 1, that keeps x and z above zero."""
    steepest = 0.0
    for i in range(len(x)):
        steepest = max(steepest, max(-dx[i] / x[i], -dz[i] / z[i]))
    return 1 / max(steepest / 0.99, 1.0)


@subkernel
def _residual(matrix: _Constraints, x: FloatArray, bounds: FloatArray, out: FloatArray) -> None:
    """out = bounds - matrix @ x."""
    basis, aims, elastic = matrix
    users, aps = basis.shape
    split, peaks = users * aps, out[users * users :]
    for m in range(aps):
        peaks[m] = bounds[users * users + m] - x[2 * split + users + m] + elastic * x[-1]
    for k in range(users):
        up, down = x[k * aps :], x[split + k * aps :]
        for m in range(aps):
            peaks[m] -= up[m] + down[m]
        for i in range(users):
            total = bounds[k * users + i] + aims[k, i] * x[2 * split + k]
            for m in range(aps):
                total -= basis[i, m] * (up[m] - down[m])
            out[k * users + i] = total


@subkernel
def _transposed(matrix: _Constraints, y: FloatArray, out: FloatArray) -> None:
    """out = matrix.T @ y."""
    basis, aims, elastic = matrix
    users, aps = basis.shape
    split, peaks = users * aps, y[users * users :]
    for k in range(users):
        for m in range(aps):
            forced = 0.0
            for i in range(users):
                forced += basis[i, m] * y[k * users + i]
            out[k * aps + m], out[split + k * aps + m] = peaks[m] + forced, peaks[m] - forced
        out[2 * split + k] = -_dot(aims[k], y[k * users :])
    out[-1] = 0
    for m in range(aps):
        out[2 * split + users + m] = peaks[m]
        out[-1] -= elastic * peaks[m]


@subkernel
def _factorise(
    matrix: _Constraints, scale: FloatArray, factors: tuple[FloatArray, FloatArray]
) -> None:
    """The normal equations, eliminated: a block for each user, and what is left for the peaks."""
    (basis, aims, elastic), (blocks, peaks) = matrix, factors
    users, aps = basis.shape
    split = users * aps
    for m in range(aps):
        for n in range(m, aps):
            peaks[m, n] = elastic * elastic * scale[-1]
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
        for m in range(users, users + aps):
            for n in range(m, users + aps):
                block[m, n] = 0
        _eliminate(block, users)
        for m in range(aps):
            peaks[m, m] += up[m] + down[m]
            for n in range(m, aps):
                peaks[m, n] += block[users + m, users + n]
    for m in range(aps):
        peaks[m, m] += scale[2 * split + users + m]
    _eliminate(peaks, aps)


@subkernel
def _eliminate(matrix: FloatArray, pivots: int) -> None:
    """Gaussian elimination of the first unknowns, on the upper triangle of a symmetric matrix."""
    for i in range(pivots):
        if not matrix[i, i] > 0:  # Rounding near the optimum; this leaves the unknown at zero.
            matrix[i, i] = 1e100
        for j in range(i + 1, len(matrix)):
            factor, source, target = matrix[i, j] / matrix[i, i], matrix[i, j:], matrix[j, j:]
            for n in range(len(target)):
                target[n] -= factor * source[n]


@subkernel
def _solve(factors: tuple[FloatArray, FloatArray], right: FloatArray) -> None:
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


@subkernel
def _forward(matrix: FloatArray, own: FloatArray, shared: FloatArray) -> None:
    for i in range(len(own)):
        value = own[i] / matrix[i, i]
        for j in range(i + 1, len(own)):
            own[j] -= matrix[i, j] * value
        for m in range(len(shared)):
            shared[m] -= matrix[i, len(own) + m] * value


@subkernel
def _backward(matrix: FloatArray, own: FloatArray, shared: FloatArray) -> None:
    for i in range(len(own) - 1, -1, -1):
        known = _dot(own[i + 1 :], matrix[i, i + 1 :]) + _dot(shared, matrix[i, len(own) :])
        own[i] = (own[i] - known) / matrix[i, i]
