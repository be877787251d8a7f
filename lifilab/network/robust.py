"""A precoder for a channel that is only known to be one of many."""

import numpy as np
from numpy.typing import ArrayLike

from lifilab.arrays import BoolArray, FloatArray
from lifilab.network.rates import (
    ENTROPY_POWER,
    SYMBOL_VARIANCE,
    checked_channel,
    checked_qos,
    user_rates,
)

_STARTS = 6
_STEPS = 40
_STRIDE = 0.5
_MOMENTUM = 0.7


def robust_precoder(draws: ArrayLike, qos_nats: float = 1.0) -> FloatArray:
    """The precoder (APs, users) of the greatest mean sum rate over channels (draws, users, APs).

    Interference is counted, not forced to zero. Each AP's sum of absolute weights is at most 1.
    A user whose mean rate stays under `qos_nats` is left out, with zero weights. The problem is
    not convex: this is the best local optimum that a few starts find.
    """
    channels, qos_nats = checked_channel(draws, 3), checked_qos(qos_nats)
    weights, served = _starts(channels)
    while True:
        weights = _climb(channels, weights, served)
        rates = user_rates(channels, weights.swapaxes(1, 2)[:, None]).mean(axis=1)
        best = [np.where(rates < qos_nats, 0, rates).sum(axis=1).argmax()]
        weights, served, rates = weights[best], served[best], rates[best]
        short = served & (rates < qos_nats)
        if not short.any():
            return weights[0].T.astype(float)
        served = served & ~(short & (rates <= max(rates[short].min(), qos_nats / 2)))


def _starts(channels: FloatArray) -> tuple[FloatArray, BoolArray]:
    """Regularised zero-forcing (starts, users, APs): for all users, then for fewer and fewer."""
    _, users, aps = channels.shape
    mean = channels.mean(axis=0)
    covariances = np.einsum("ska,skb->kab", channels, channels, optimize=True) / len(channels)
    served = np.ones(users, bool)
    starts = []
    for _ in range(users):
        weights = np.linalg.solve(covariances[served].sum(axis=0) + np.eye(aps), mean.T).T
        starts.append((weights / (np.abs(weights).max(axis=1, keepdims=True) + 1e-30), served))
        clarity = np.where(served, (weights * mean).sum(axis=1), np.inf)
        served = served & (np.arange(users) != clarity.argmin())
    chosen = np.unique(np.geomspace(1, users, 2 * _STARTS).round().astype(int))
    weights, masks = zip(*(starts[-count] for count in chosen), strict=True)
    return np.array(weights), np.array(masks)


def _climb(channels: FloatArray, weights: FloatArray, served: BoolArray) -> FloatArray:
    """Projected gradient ascent, from every start at once."""
    starts, users, aps = weights.shape
    flat = np.ascontiguousarray(channels.swapaxes(0, 1), np.float32).reshape(-1, aps)
    mask, own = served[..., None], np.arange(users)
    weights = _within_peaks(weights.astype(np.float32) * mask)
    velocity = np.zeros_like(weights)
    for step in range(_STEPS):
        # (starts, the user whom a symbol is for, the user who hears it, draws)
        heard = (weights.reshape(-1, aps) @ flat.T).reshape(starts, users, users, -1)
        wanted, received = heard[:, own, own], np.einsum("nkjs,nkjs->njs", heard, heard)
        above = 1 + ENTROPY_POWER * received
        below = 1 + SYMBOL_VARIANCE * np.maximum(received - wanted**2, 0)
        gain = (above > below) * ENTROPY_POWER / above
        heard *= (gain - (above > below) * SYMBOL_VARIANCE / below).astype(np.float32)[:, None]
        heard[:, own, own] = gain * wanted
        slope = (heard.reshape(starts * users, -1) @ flat).reshape(weights.shape) * mask
        slope /= np.abs(slope).max(axis=(1, 2), keepdims=True) + 1e-30
        velocity = _MOMENTUM * velocity + slope
        weights = _within_peaks(weights + _STRIDE * (1 - step / _STEPS) * velocity)
    return weights


def _within_peaks(weights: FloatArray) -> FloatArray:
    """The nearest weights (..., users, APs) whose absolute values sum to at most 1 at each AP."""
    sizes = np.abs(weights)
    counts = np.arange(1, sizes.shape[-2] + 1, dtype=sizes.dtype)[:, None]
    excess = (np.sort(sizes, axis=-2)[..., ::-1, :].cumsum(axis=-2) - 1) / counts
    cut = np.maximum(excess.max(axis=-2, keepdims=True), 0)
    return np.copysign(np.maximum(sizes - cut, 0), weights)
