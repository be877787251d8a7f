"""Zero-forcing by CCP in cvxpy, as a researcher would write it: the peer for speed and results."""

import cvxpy as cp
import numpy as np

from lifilab.support.arrays import FloatArray

_C = 2 / (np.pi * np.e)


class CvxpyCcp:
    """The problem is compiled once, with parameters, which is cvxpy at its fastest."""

    def __init__(self, users: int, aps: int) -> None:
        self._channel = cp.Parameter((users, aps))
        self._offset, self._slope, self._least = (cp.Parameter(users) for _ in range(3))
        self._weights, self._amplitudes = cp.Variable((aps, users)), cp.Variable(users)
        tangent = self._offset + cp.multiply(self._slope, self._amplitudes)
        constraints = [
            self._channel @ self._weights == cp.diag(self._amplitudes),
            cp.sum(cp.abs(self._weights), axis=1) <= 1,
            self._amplitudes >= self._least,
        ]
        self._problem = cp.Problem(cp.Maximize(cp.sum(cp.log(tangent))), constraints)

    def sum_rate(self, channel: FloatArray, qos_nats: float = 1.0) -> float:
        """With every user served; NaN if they cannot be."""
        sizes = np.linalg.norm(channel, axis=1)  # Clarabel fails on the problem unscaled.
        least = np.sqrt(np.expm1(2 * qos_nats) / _C)
        self._channel.value, self._least.value = channel / sizes[:, None], least / sizes
        amplitudes, total = np.full(len(channel), max(least, 1)), -np.inf
        while True:
            value = 1 + _C * amplitudes**2
            self._offset.value = (2 - value) / value
            self._slope.value = 2 * _C * amplitudes * sizes / value
            self._problem.solve(cp.CLARABEL)
            if self._amplitudes.value is None:
                return np.nan
            amplitudes = self._amplitudes.value * sizes
            total, before = 0.5 * np.log1p(_C * amplitudes**2).sum(), total
            if total - before < 1e-6 * total:
                return float(total)
