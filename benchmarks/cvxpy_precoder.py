"""Zero-forcing by CCP in cvxpy, as a researcher would write it: the peer for speed and results."""

import contextlib
import warnings

import cvxpy as cp
import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
_C = 2 / (np.pi * np.e)
_PAST = 16  # Frames that a forecast is made from.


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

    @property
    def precoder(self) -> FloatArray:
        """(APs, users) from the last solve; zeros if it failed."""
        weights = self._weights.value
        return np.zeros(self._weights.shape) if weights is None else weights


def precode_ahead(track: FloatArray, users: int, lead: int, slots: int) -> FloatArray:
    """The mean sum rates of zero forcing on the perfect, stale, line and learnt forecasts.

    `track` is (rows, APs) over the noise. The network trains once, on all of it.
    """
    from sklearn.neural_network import MLPRegressor

    past = np.lib.stride_tricks.sliding_window_view(track, _PAST, axis=0)[:-lead]
    now, later = past[..., -1], track[_PAST - 1 + lead :]
    inputs = (past / now[..., None] - 1).reshape(-1, _PAST)
    network = MLPRegressor(hidden_layer_sizes=(32, 32), early_stopping=True, random_state=0)
    learnt = network.fit(inputs, (later / now - 1).ravel()).predict(inputs).reshape(now.shape)
    forecasts = later, now, now + (now - past[..., -1 - lead]), now * (1 + learnt)

    solver, length = CvxpyCcp(users, track.shape[1]), len(now) // users
    totals = np.zeros(len(forecasts))
    for slot in np.linspace(0, length - 1, slots).astype(int):
        rows = slot + length * np.arange(users)
        for series, forecast in enumerate(forecasts):
            with contextlib.suppress(cp.SolverError), warnings.catch_warnings(action="ignore"):
                solver.sum_rate(forecast[rows])
                power = (later[rows] @ solver.precoder) ** 2
                heard = power.sum(axis=1)
                bound = np.log1p(_C * heard) - np.log1p((heard - power.diagonal()) / 3)
                totals[series] += np.maximum(bound / 2, 0).sum()
    return totals / slots
