"""Gray-coded PAM and QAM.

A PAM level is an odd integer. A QAM symbol is two PAM levels, with the odd bit, if there is one,
on the real axis. Bits are uint8 arrays of zeros and ones, most significant first.
"""

import hashlib

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.kernels import kernel


def pseudo_random_bits(label: str, count: int) -> IntArray:
    """(count,) bits that depend on `label` alone, and so are the same in every release."""
    stream = hashlib.shake_128(label.encode()).digest(-(-count // 8))
    return np.unpackbits(np.frombuffer(stream, np.uint8), count=count)


def axis_bits(bits: ArrayLike) -> IntArray:
    """(..., 2): how a QAM symbol's bits are shared between its real and imaginary axes."""
    total = np.asarray(bits, np.int64)
    return np.stack([total - total // 2, total // 2], axis=-1)


def qam_rms(bits: ArrayLike) -> FloatArray:
    """The RMS of QAM symbols of so many bits, whose levels are odd integers."""
    return np.sqrt(np.sum(4.0 ** axis_bits(bits) - 1, axis=-1) / 3)


def qam_ber(bits: ArrayLike, snr: ArrayLike) -> FloatArray:
    """The bit error ratio in Gaussian noise, counting errors into neighbouring symbols only.

    `snr` is a symbol's mean energy over the complex noise's variance.
    """
    return _neighbours_per_bit(bits) * ndtr(-np.sqrt(2 * np.asarray(snr)) / qam_rms(bits))


def qam_snr(bits: ArrayLike, ber: float) -> FloatArray:
    """The SNR at which `qam_ber` is `ber`."""
    return (ndtri(ber / _neighbours_per_bit(bits)) * qam_rms(bits)) ** 2 / 2


def _neighbours_per_bit(bits: ArrayLike) -> FloatArray:
    return np.sum(2 - 2.0 ** (1 - axis_bits(bits)), axis=-1) / np.asarray(bits)


def levels_of(bits: IntArray, widths: IntArray) -> FloatArray:
    """(symbols, axes) float32 levels, where each axis takes its `widths` of the bits in turn."""
    levels = np.empty((len(bits) // widths.sum(), len(widths)), np.float32)
    _map(bits, widths, levels)
    return levels


def bits_of(levels: FloatArray, widths: IntArray) -> IntArray:
    """The bits of the nearest levels to (symbols, axes) noisy ones: the inverse of `levels_of`."""
    bits = np.empty(len(levels) * widths.sum(), np.uint8)
    _demap(np.ascontiguousarray(levels, np.float32), widths, bits)
    return bits


@kernel
def _map(bits: IntArray, widths: IntArray, levels: FloatArray) -> None:
    place = 0
    for symbol in range(len(levels)):
        for axis in range(len(widths)):
            rank = 0
            for _ in range(widths[axis]):
                rank = 2 * rank + ((rank & 1) ^ bits[place])
                place += 1
            levels[symbol, axis] = 2 * rank + 1 - (1 << widths[axis])


@kernel
def _demap(levels: FloatArray, widths: IntArray, bits: IntArray) -> None:
    place = 0
    for symbol in range(len(levels)):
        for axis in range(len(widths)):
            width = widths[axis]
            count = 1 << width
            rank = min(max(int(levels[symbol, axis] + count) >> 1, 0), count - 1)
            gray = rank ^ (rank >> 1)
            for bit in range(width):
                bits[np.uint64(place + bit)] = (gray >> (width - 1 - bit)) & 1
            place += width
