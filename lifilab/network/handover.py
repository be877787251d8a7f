"""Association, link adaptation and handover, decided from a predicted channel."""

import math
from dataclasses import dataclass

import numpy as np

from lifilab.errors import InputError
from lifilab.mobility.states import STEP_S
from lifilab.network.vcsel_link import VcselLink
from lifilab.support.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Policy:
    """The rate is chosen for `margin_db` less SINR than predicted.

    A user moves to an AP whose predicted SNR is `hysteresis_db` better, and then gets no data for
    `handover_s`. An AP predicted below `least_snr_db` neither takes a user over nor serves one.
    """

    margin_db: float = 1.0
    hysteresis_db: float = 3.0
    handover_s: float = 0.02
    least_snr_db: float = 0.0

    def __post_init__(self) -> None:
        for name in ("margin_db", "hysteresis_db", "handover_s"):
            if not 0 <= getattr(self, name) < math.inf:
                raise InputError(f"{name} must be finite, and zero or more")


@dataclass(frozen=True, eq=False)
class Service:
    """Arrays are (..., slots, users).

    In an `outage`, nothing gets through: the chosen rate was above what the true channel carries,
    or no AP was predicted to reach the user.
    """

    ap: IntArray
    throughput_bps: FloatArray
    outage: BoolArray
    handover: BoolArray


def serve(
    link: VcselLink, true_gain: FloatArray, predicted_gain: FloatArray, policy: Policy
) -> Service:
    """Run the downlink over gains (..., slots, users, APs), with one slot a step.

    The users of an AP share its time equally. An AP that serves nobody is dark.
    """
    snr = link.snr(predicted_gain)
    ap = _associate(snr, policy)
    served = _of_own_ap(snr, ap) >= _linear(policy.least_snr_db)
    load = ((ap[..., None] == np.arange(snr.shape[-1])) & served[..., None]).sum(-2, keepdims=True)
    chosen = _of_own_ap(link.sinr(predicted_gain, load > 0), ap) / _linear(policy.margin_db)
    outage = ~served | (chosen > _of_own_ap(link.sinr(true_gain, load > 0), ap))

    handover = np.diff(ap, axis=-2, prepend=ap[..., :1, :]) != 0
    share = _time_connected(handover, policy) / np.maximum(_of_own_ap(load, ap), 1)
    return Service(ap, link.rate_bps(chosen) * share * ~outage, outage, handover)


def _associate(snr: FloatArray, policy: Policy) -> IntArray:
    ap, best = snr.argmax(axis=-1), snr.max(axis=-1)
    for slot in range(1, ap.shape[-2]):
        present = ap[..., slot - 1, :]
        needed = _of_own_ap(snr[..., slot, :, :], present) * _linear(policy.hysteresis_db)
        stays = best[..., slot, :] <= np.maximum(needed, _linear(policy.least_snr_db))
        np.copyto(ap[..., slot, :], present, where=stays)
    return ap


def _time_connected(handover: BoolArray, policy: Policy) -> FloatArray:
    """The share of each slot that the latest handover leaves."""
    slots = np.arange(handover.shape[-2])[:, None]
    latest = np.maximum.accumulate(np.where(handover, slots, -np.inf), axis=-2)
    return np.clip(slots + 1 - latest - policy.handover_s / STEP_S, 0, 1)


def _of_own_ap(values: FloatArray, ap: IntArray) -> FloatArray:
    return np.take_along_axis(values, ap[..., None], axis=-1)[..., 0]


def _linear(db: float) -> float:
    return float(10 ** (db / 10))
