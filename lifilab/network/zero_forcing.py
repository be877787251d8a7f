"""Zero-forcing precoders of the greatest sum rate, under the peak and QoS constraints."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from lifilab.errors import InputError
from lifilab.network.interior_point import maximise
from lifilab.network.rates import ENTROPY_POWER, amplitude_for, checked_channel, rate_of
from lifilab.support.arrays import FloatArray, IntArray

CONCAVE_FROM_NATS = math.log(2) / 2
_MOST_CCP_STEPS = 200
_CCP_SETTLED_NATS = 1e-7


def zero_forcing(channel: ArrayLike, qos_nats: float = 1.0, solver: str = "direct") -> FloatArray:
    """The precoder (APs, users) for a channel (users, APs). Users left out have zero weights.

    It maximises the sum rate such that no user hears another, each AP's sum of absolute weights
    is at most 1, and each admitted user's rate is at least `qos_nats`. `solver` is "ccp", the
    convex-concave procedure; "general", scipy's SLSQP; or "direct", which needs one convex solve
    where the QoS is at least 0.347 nats, and is CCP below that.
    """
    if solver not in SOLVERS:
        raise InputError(f"no solver is named {solver!r}; try {', '.join(SOLVERS)}")
    gains = checked_channel(channel, 2)
    precoder = np.zeros(gains.shape[::-1])
    users, problem = _admit(gains, amplitude_for(qos_nats))
    if problem:
        weights = SOLVERS[solver](problem).T
        precoder[:, users] = weights / max(np.abs(weights).sum(axis=1).max(), 1)
    return precoder


class _Problem(NamedTuple):
    """Scaled so that every number is near 1, however alike two users' channels are.

    User k's weights w zero-force if `basis @ w = aims[k] * a`, at the amplitude `units[k] * a`.
    """

    basis: FloatArray
    aims: FloatArray
    units: FloatArray
    least_amplitude: float

    @classmethod
    def of(cls, gains: FloatArray, least_amplitude: float) -> Self:
        left, singular, basis = np.linalg.svd(gains, full_matrices=False)
        aims = left / np.maximum(singular, 1e-12)
        units = np.square(aims).sum(axis=1) ** -0.5
        return cls(basis, aims * units[:, None], units, least_amplitude)

    @property
    def least(self) -> FloatArray:
        return self.least_amplitude / self.units

    @property
    def inverse(self) -> FloatArray:
        """The pseudo-inverse's weights (users, APs), each user's of length 1."""
        return self.aims @ self.basis

    def amplitudes(self, weights: FloatArray) -> FloatArray:
        return self.units * (weights @ self.basis.T * self.aims).sum(axis=1)

    def solve(self, least: FloatArray, *terms: float | FloatArray) -> FloatArray:
        """The weights (users, APs) that maximise a sum of logs of quadratics in the amplitudes."""
        scaled = np.column_stack([term * self.units**power for power, term in enumerate(terms)])
        return maximise(self.basis, self.aims, least, scaled, 0.0)[0]


def _admit(gains: FloatArray, least_amplitude: float) -> tuple[IntArray, _Problem | None]:
    """While the QoS cannot be met, drop the user whom the pseudo-inverse spends the most on."""
    users = np.arange(len(gains))
    if len(users) > gains.shape[1]:
        users = np.sort(np.argsort(-gains.sum(axis=1))[: gains.shape[1]])
    while len(users):
        problem = _Problem.of(gains[users], least_amplitude)
        spent = np.abs(problem.inverse) * problem.least[:, None]
        if spent.sum(axis=0).max() <= 1 or _fits(problem):
            return users, problem
        users = np.delete(users, spent.sum(axis=1).argmax())
    return users, None


def _fits(problem: _Problem) -> bool:
    # No weights are shorter than the pseudo-inverse's, and all must fit in the APs' total swing.
    if problem.least.sum() > problem.basis.shape[1]:
        return False
    constant = np.tile([1.0, 0.0, 0.0], (len(problem.aims), 1))
    return maximise(problem.basis, problem.aims, problem.least, constant, 1.0)[1] < 1e-8


def _direct(problem: _Problem) -> FloatArray:
    if problem.least_amplitude < amplitude_for(CONCAVE_FROM_NATS):
        return _convex_concave(problem)
    return problem.solve(problem.least, 1.0, 0.0, ENTROPY_POWER)


def _convex_concave(problem: _Problem) -> FloatArray:
    """Replace each amplitude's square by its tangent, solve, and repeat from the result."""
    amplitudes = np.full(len(problem.units), max(problem.least_amplitude, 1.0))
    total = -np.inf
    for _ in range(_MOST_CCP_STEPS):
        tangent = 1 - ENTROPY_POWER * amplitudes**2, 2 * ENTROPY_POWER * amplitudes
        # Below this the tangent's logarithm is undefined.
        domain = np.maximum(-tangent[0], 0) / np.maximum(tangent[1], 1e-300) * (1 + 1e-6)
        weights = problem.solve(np.maximum(problem.least, domain / problem.units), *tangent, 0.0)
        amplitudes = problem.amplitudes(weights)
        total, before = rate_of(amplitudes).sum(), total
        if total - before < _CCP_SETTLED_NATS:
            break
    return weights


def _general(problem: _Problem) -> FloatArray:
    """SLSQP, over the amplitudes and the positive and negative parts of the weights."""
    from scipy.linalg import block_diag
    from scipy.optimize import Bounds, LinearConstraint, minimize

    users, aps = problem.basis.shape
    forcing, summing = np.kron(np.eye(users), problem.basis), np.tile(np.eye(aps), 2 * users)
    constraints = [
        LinearConstraint(np.hstack([-block_diag(*problem.aims).T, forcing, -forcing]), 0, 0),
        LinearConstraint(np.hstack([np.zeros((aps, users)), summing]), ub=1),
    ]

    def cost(x: FloatArray) -> tuple[float, FloatArray]:
        amplitudes = problem.units * x[:users]
        slopes = problem.units * amplitudes / (1 / ENTROPY_POWER + amplitudes**2)
        return -rate_of(amplitudes).sum(), np.pad(-slopes, (0, len(x) - users))

    start = problem.inverse / np.abs(problem.inverse).sum(axis=0).max()
    parts = np.maximum([start, -start], 0).ravel()
    result = minimize(
        cost,
        np.concatenate([problem.amplitudes(start) / problem.units, parts]),
        jac=True,
        method="SLSQP",
        bounds=Bounds(np.pad(problem.least, (0, len(parts))), np.inf),
        constraints=constraints,
        options={"ftol": 1e-9, "maxiter": 1000},
    )
    return np.subtract(*result.x[users:].reshape(2, users, aps))


SOLVERS: dict[str, Callable[[_Problem], FloatArray]] = {
    "direct": _direct,
    "ccp": _convex_concave,
    "general": _general,
}
