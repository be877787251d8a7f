"""Achievable rates of intensity modulation with a peak limit, in nats/s/Hz.

Symbols are uniform on [-1, 1]. An amplitude is the peak photocurrent that a symbol causes, over
the noise's standard deviation. A channel (..., users, APs) holds each AP's amplitude at full
swing, and a precoder (..., APs, users) the share of that swing that each user's symbol takes.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from lifilab.errors import InputError
from lifilab.support.arrays import FloatArray

ENTROPY_POWER = 2 / (math.pi * math.e)
SYMBOL_VARIANCE = 1 / 3
_HIGHEST_QOS_NATS = 100


def rate_of(amplitude: ArrayLike) -> FloatArray:
    """The rate of a link that nothing interferes with."""
    return 0.5 * np.log1p(ENTROPY_POWER * np.square(amplitude))


def amplitude_for(rate: float) -> float:
    """The inverse of `rate_of`."""
    return math.sqrt(math.expm1(2 * checked_qos(rate)) / ENTROPY_POWER)


def user_rates(channel: FloatArray, precoder: FloatArray) -> FloatArray:
    """(..., users): the entropy-power bound, with other users' symbols counted as interference."""
    power = np.square(channel @ precoder)
    received = power.sum(axis=-1)
    interference = received - np.diagonal(power, axis1=-2, axis2=-1)
    bound = np.log1p(ENTROPY_POWER * received) - np.log1p(SYMBOL_VARIANCE * interference)
    return np.maximum(0.5 * bound, 0)


def rates_ignoring_interference(channel: FloatArray, precoder: FloatArray) -> FloatArray:
    """(..., users): right only where the precoder zero-forces this very channel."""
    return rate_of(np.diagonal(channel @ precoder, axis1=-2, axis2=-1))


def tdma_rates(channel: FloatArray) -> FloatArray:
    """(..., users): each has every AP for an equal share of the time, which needs no prediction."""
    return rate_of(channel.sum(axis=-1)) / channel.shape[-2]


def in_bits_per_s(rates: Mapping[str, float], bandwidth_hz: float) -> dict[str, float]:
    """Named rates in nats/s/Hz, as bit/s over a band."""
    return {name: rate * bandwidth_hz / math.log(2) for name, rate in rates.items()}


def checked_qos(nats: float) -> float:
    """Refuses a QoS, in nats/s/Hz, that is negative or absurd."""
    if not 0 <= nats <= _HIGHEST_QOS_NATS:
        raise InputError(f"the QoS must be 0 to {_HIGHEST_QOS_NATS} nats/s/Hz, not {nats:g}")
    return nats


def checked_channel(channel: ArrayLike, dimensions: int) -> FloatArray:
    """As floats, refusing what is not finite and (users, APs) or (draws, users, APs)."""
    values = np.asarray(channel, float)
    if values.ndim != dimensions or not values.size:
        shape = ", ".join(("draws", "users", "APs")[-dimensions:])
        raise InputError(f"the channel must be ({shape}), not {values.shape}")
    if not np.isfinite(values).all():
        raise InputError("the channel holds NaN or infinity")
    return values
