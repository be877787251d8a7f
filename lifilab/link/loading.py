"""Sharing bits and power among subcarriers."""

import numpy as np

from lifilab.link.constellations import qam_snr
from lifilab.link.ofdm import CLIPPING_NOISE, MOST_BITS
from lifilab.support.arrays import FloatArray, IntArray

TARGET_BER = 2e-3
"""Error correction starts to fail near 5e-3, so the link can worsen by about 1 dB."""


def load_bits(snr: FloatArray, target_ber: float = TARGET_BER) -> tuple[IntArray, FloatArray]:
    """Each subcarrier's bits and power, for the most bits at the target (Hughes-Hartogs).

    `snr` is (subcarriers,), as a ratio, when each has a power of 1. The total power stays the
    same. Bits are bought cheapest first, and power that is left over is shared out as margin.
    """
    needed = np.append(0, qam_snr(np.arange(1, MOST_BITS + 1), target_ber))
    # Clipping comes in bursts, which do more harm than their mean power says: count it twice.
    snr = 1 / (1 / np.maximum(snr, 1e-12) + CLIPPING_NOISE)
    prices = np.diff(needed) / snr[:, None]
    cheapest = np.argsort(prices, axis=None)
    bought = cheapest[np.cumsum(prices.ravel()[cheapest]) <= len(snr)]
    bits = np.bincount(bought // MOST_BITS, minlength=len(snr))
    power = needed[bits] / snr
    return bits, power * len(snr) / (power.sum() or 1)
