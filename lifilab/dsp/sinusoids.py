"""Least squares for sinusoids of given frequencies, over many records at once.

Frequencies are in bins: cycles per record. Time is zero at the record's middle, where a
symmetric taper makes cosines orthogonal to sines. A complex amplitude c stands for
Re(c exp(i w t)).
"""

from functools import lru_cache
from math import isqrt

import numpy as np
from numpy.typing import NDArray

from lifilab.support.arrays import FloatArray

ComplexArray = NDArray[np.complex128]
_SIGNS = np.array([-1.0, 1.0])[:, None, None]


@lru_cache(maxsize=4)
def taper(count: int, share: float = 1.0) -> FloatArray:
    """A Tukey window, Hann's if `share` is 1, scaled so that a sinusoid projects to its peak."""
    edge = 0.5 - np.arange(count // 2 + 1) / count
    half = np.sin(np.pi * np.minimum(edge / share, 0.5)) ** 2 * (2 / (count * (1 - share / 2)))
    return np.concatenate([half[:0:-1], half])[:count]


def hann_spectra(records: FloatArray) -> FloatArray:
    """Peak amplitudes."""
    return np.abs(np.fft.rfft(records * taper(records.shape[1])))


def hann_response(offset: FloatArray) -> FloatArray:
    """What a Hann taper passes of a sinusoid that is `offset` bins away."""
    offset = offset + 1e-9  # Steps off the removable poles at 0 and 1.
    angle = np.pi * offset
    return np.sin(angle) / (angle * (1 - offset * offset))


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
    """Lines at `bins` (records, lines), in records of `count` samples.

    A record is treated as a near-square matrix, so that a line needs about 2 sqrt(count)
    phasors, and the work on samples is one matrix product.
    """

    def __init__(self, bins: FloatArray, count: int) -> None:
        self._bins, self._count = bins, count
        self._columns = _near_root_divisor(count)
        exponents = _phase_steps(count, self._columns) * bins[:, None, :]
        along, first, up = np.exp(exponents).swapaxes(0, 1)
        self._along = _powers(1, along, self._columns)
        self._up = _powers(first, up, count // self._columns)

    def project(self, tapered: FloatArray) -> ComplexArray:
        """Each record's Fourier transform at its lines."""
        rows = tapered.reshape(len(tapered), -1, self._columns) @ self._along.view(np.float64)
        return np.vecdot(self._up.swapaxes(1, 2), rows.view(np.complex128).swapaxes(1, 2))

    def synthesise(self, amplitudes: ComplexArray) -> FloatArray:
        weighted = self._up * amplitudes[:, None, :]
        samples = weighted.view(np.float64) @ self._along.view(np.float64).swapaxes(1, 2)
        return samples.reshape(len(samples), -1)

    def gram(self) -> FloatArray:
        """(records, 2, lines, lines): the Hann-weighted overlaps of sines, then cosines."""
        bins = self._bins[:, None]
        overlap = hann_response(fold(bins[..., None] + _SIGNS * bins[..., None, :], self._count))
        return overlap[:, :1] + _SIGNS * overlap[:, 1:]


@lru_cache(maxsize=64)
def _phase_steps(count: int, columns: int) -> ComplexArray:
    """For a line at one bin: back by a sample, from the middle to the start, and on by a row."""
    return np.array([[-1], [-(count // 2)], [columns]]) * (2j * np.pi / count)


def _powers(first: ComplexArray | int, ratio: ComplexArray, count: int) -> ComplexArray:
    terms = ratio[:, None].repeat(count, axis=1)
    terms[:, 0] = first
    return np.multiply.accumulate(terms, axis=1, out=terms)


@lru_cache(maxsize=64)
def _near_root_divisor(count: int) -> int:
    return count // next(rows for rows in range(isqrt(count), 0, -1) if count % rows == 0)
