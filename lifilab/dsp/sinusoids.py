"""Least squares for sinusoids of given frequencies.

Frequencies are in bins: cycles per record. Time is zero at the record's middle, where a
symmetric taper makes cosines orthogonal to sines. A phasor c stands for Re(c exp(i w t)).
"""

from functools import lru_cache
from math import isqrt

import numpy as np
from numpy.typing import NDArray

from lifilab.support.arrays import FloatArray

ComplexArray = NDArray[np.complex128]
TINY = 1e-100  # Keeps a silent record from dividing by zero.
_SINE_AND_COSINE = np.array([-1.0, 1.0])[:, None, None]


@lru_cache(maxsize=8)
def taper(count: int, share: float = 1.0) -> FloatArray:
    """A Tukey window, Hann's if `share` is 1, scaled so that a sinusoid projects to its peak."""
    edge = 0.5 - np.arange(count // 2 + 1) / count
    half = np.sin(np.pi * np.minimum(edge / share, 0.5)) ** 2 * (2 / (count * (1 - share / 2)))
    return np.concatenate([half[:0:-1], half])[:count]


def hann_transform(record: FloatArray) -> ComplexArray:
    """The phasor that a Hann taper gives at each whole bin."""
    tapered, middle = record * taper(len(record)), len(record) // 2
    return np.fft.rfft(np.concatenate([tapered[middle:], tapered[:middle]]))


def hann_response(offset: FloatArray) -> FloatArray:
    """What a Hann taper passes of a sinusoid that is `offset` bins away."""
    offset = offset + 1e-9  # Steps off the removable poles at 0 and 1.
    angle = np.pi * offset
    return np.sin(angle) / (angle * (1 - offset * offset))


def overlaps(probes: FloatArray, lines: FloatArray, count: int) -> FloatArray:
    """(2, probes, lines): what a Hann taper passes of each line at each probe's frequency.

    The first layer is for the imaginary parts of phasors, and the second for the real parts.
    They differ by the line's mirror image at the negative frequency.
    """
    direct, mirror = hann_response(fold(probes[:, None] + _SINE_AND_COSINE * lines, count))
    return direct + _SINE_AND_COSINE * mirror


def by_layers(layers: FloatArray, phasors: ComplexArray) -> ComplexArray:
    """The product of a two-layered matrix, such as `overlaps` gives, and phasors."""
    return 1j * (layers[0] @ phasors.imag) + layers[1] @ phasors.real


def fold(bins: FloatArray, count: float) -> FloatArray:
    """Where frequencies appear once sampled `count` times a record."""
    return np.abs(bins - count * np.rint(bins / count))


@lru_cache(maxsize=64)
def fast_length(count: int) -> int:
    """The longest record within `count` samples that has no prime factor above 7."""
    lengths = [1]
    for prime in (7, 5, 3, 2):
        for length in lengths:  # The list grows as it is walked.
            if length * prime <= count:
                lengths.append(length * prime)
    return max(lengths)


class Sinusoids:
    """Lines at `bins` (lines,), in a record of `count` samples.

    The record is treated as a near-square matrix, so that a line needs about 2 sqrt(count)
    phasors, and the work on samples is one matrix product.
    """

    def __init__(self, bins: FloatArray, count: int) -> None:
        self._columns = _near_root_divisor(count)
        turn = bins * (2j * np.pi / count)
        self._along_row = _powers(1, np.exp(-turn), self._columns).view(np.float64)
        start, step = np.exp(-turn * (count // 2)), np.exp(turn * self._columns)
        self._row_starts = _powers(start, step, count // self._columns)

    def project(self, tapered: FloatArray) -> ComplexArray:
        """(lines,): the record's Fourier transform at each line."""
        rows = tapered.reshape(-1, self._columns) @ self._along_row
        return np.vecdot(self._row_starts.T, rows.view(np.complex128).T)

    def synthesise(self, phasors: ComplexArray) -> FloatArray:
        """(count,): the sum of the lines."""
        return ((self._row_starts * phasors).view(np.float64) @ self._along_row.T).ravel()


def _powers(first: ComplexArray | int, ratio: ComplexArray, count: int) -> ComplexArray:
    """(count, lines): geometric series, which cost far less than as many exponentials."""
    terms = ratio[None].repeat(count, axis=0)
    terms[0] = first
    return np.multiply.accumulate(terms, out=terms)


@lru_cache(maxsize=64)
def _near_root_divisor(count: int) -> int:
    return count // next(rows for rows in range(isqrt(count), 0, -1) if count % rows == 0)
