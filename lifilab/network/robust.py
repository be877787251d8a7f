"""A precoder for a channel that is only known to be one of many."""

import numpy as np
from numpy.typing import ArrayLike

from lifilab.network.rates import (
    ENTROPY_POWER,
    SYMBOL_VARIANCE,
    checked_channel,
    checked_qos,
    user_rates,
)
from lifilab.support.arrays import BoolArray, FloatArray

DRAWS = 128  # Of the channel: enough for a mean rate, in a few milliseconds.
_MOST_STARTS = 6
_STEPS = 15
_ADMM_STEPS = 3
_ADMM_PENALTY = 0.7  # Its rho, which holds a step near to weights within the peak limit.


def robust_precoder(draws: ArrayLike, qos_nats: float = 1.0) -> FloatArray:
    """The precoder (APs, users) of the greatest mean sum rate over channels (draws, users, APs).

    Interference is counted, not forced to zero. Each AP's sum of absolute weights is at most 1.
    A user whose mean rate stays under `qos_nats` is left out, with zero weights. The problem is
    not convex: this is the best local optimum that a few starts find.
    """
    channels, qos_nats = checked_channel(draws, 3), checked_qos(qos_nats)
    weights, served = _starts(channels)
    while True:
        weights = _ascend(channels, weights, served)
        rates = user_rates(channels, weights.swapaxes(1, 2)[:, None]).mean(axis=1)
        # A list, which keeps the axis of starts.
        best = [np.where(rates < qos_nats, 0, rates).sum(axis=1).argmax()]
        weights, served, rates = weights[best], served[best], rates[best]
        short = served & (rates < qos_nats)
        if not short.any():
            return weights[0].T.astype(float)
        # The worst goes, and with it any who are far short.
        served = served & ~(short & (rates <= max(rates[short].min(), qos_nats / 2)))


def _starts(channels: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Regularised zero-forcing (starts, users, APs): for all users, then for fewer and fewer."""
    _, users, aps = channels.shape
    mean = channels.mean(axis=0)
    covariances = np.einsum("ska,skb->kab", channels, channels, optimize=True) / len(channels)
    served = np.ones(users, bool)
    starts, masks = [], []
    for _ in range(users):
        weights = np.linalg.solve(covariances[served].sum(axis=0) + np.eye(aps), mean.T).T
        starts.append(weights / (np.abs(weights).max(axis=1, keepdims=True) + 1e-30))
        masks.append(served)
        own_gain = np.where(served, (weights * mean).sum(axis=1), np.inf)
        served = served & (np.arange(users) != own_gain.argmin())
    chosen = np.unique(np.linspace(1, users, _MOST_STARTS).round().astype(int))
    return np.array(starts)[-chosen], np.array(masks)[-chosen]


def _ascend(channels: FloatArray, weights: FloatArray, served: BoolArray) -> FloatArray:
    """Newton-like steps from every start at once, each held to the peak limit by ADMM.

    Diffuse light makes all channels alike, so plain gradient steps would take thousands. The
    first and the last weights are scaled to the limit, not cut to it: a cut spoils the nulls,
    which costs much of the rate where the SNR is high.
    """
    gains = np.ascontiguousarray(channels.swapaxes(0, 1), np.float32)
    penalty = _ADMM_PENALTY * np.eye(gains.shape[2], dtype=np.float32)
    weights = allowed = _at_full_swing(weights.astype(np.float32) * served[..., None])
    excess = np.zeros_like(weights)
    for _ in range(_STEPS):
        slope, own, other = _slopes(gains, weights)
        inverse = np.linalg.inv(_curvature(gains, own, other) + penalty) * served[..., None, None]
        for _ in range(_ADMM_STEPS):
            pull = slope + _ADMM_PENALTY * (allowed - excess - weights)
            free = weights + (inverse @ pull[..., None])[..., 0]
            allowed = _within_peaks(free + excess)
            excess += free - allowed
        weights = free
    return _at_full_swing(weights)


def _slopes(gains: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The mean sum rate's gradient, and what a user's own and others' power weigh in each draw."""
    starts, users, aps = weights.shape
    flat, each = gains.reshape(-1, aps), np.arange(users)
    # (starts, the user whom a symbol is for, the user who hears it, draws)
    heard = (weights.reshape(-1, aps) @ flat.T).reshape(starts, users, users, -1)
    wanted, received = heard[:, each, each], np.einsum("nkjs,nkjs->njs", heard, heard)
    above = 1 + ENTROPY_POWER * received
    below = 1 + SYMBOL_VARIANCE * np.maximum(received - wanted**2, 0)
    share = (above > below) / np.float32(gains.shape[1])
    own, other = share * ENTROPY_POWER / above, share * SYMBOL_VARIANCE / below
    heard *= (own - other)[:, None]
    heard[:, each, each] = own * wanted
    return (heard.reshape(starts * users, -1) @ flat).reshape(weights.shape), own, other


def _curvature(gains: FloatArray, own: FloatArray, other: FloatArray) -> FloatArray:
    """(starts, users, APs, APs): a positive stand-in for each user's block of minus the Hessian."""
    wanted, leaked = ((gains * w[..., None]).swapaxes(-1, -2) @ gains for w in (own, other))
    return wanted + leaked.sum(axis=1, keepdims=True) - leaked


def _at_full_swing(weights: FloatArray) -> FloatArray:
    """The weights (..., users, APs), scaled alike so that the busiest AP is at its limit."""
    busiest = np.abs(weights).sum(axis=-2, keepdims=True).max(axis=-1, keepdims=True)
    return weights / np.maximum(busiest, 1e-30)


def _within_peaks(weights: FloatArray) -> FloatArray:
    """The nearest weights (..., users, APs) whose absolute values sum to at most 1 at each AP."""
    sizes = np.abs(weights)
    counts = np.arange(1, sizes.shape[-2] + 1, dtype=sizes.dtype)[:, None]
    excess = (np.sort(sizes, axis=-2)[..., ::-1, :].cumsum(axis=-2) - 1) / counts
    cut = np.maximum(excess.max(axis=-2, keepdims=True), 0)
    return np.copysign(np.maximum(sizes - cut, 0), weights)
