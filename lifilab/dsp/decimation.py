"""Bringing a fast record down to the rate that its tones need."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lifilab.core.clipping import rails_of
from lifilab.core.waveform import Waveform
from lifilab.support.arrays import FloatArray

_SAMPLES_PER_CYCLE = 20  # Keeps the harmonics by which a hidden one is judged.
_LEAST_SAMPLES = 256  # Leaves enough bins to read the noise off.
_WIDE_BLOCK = 256
_STAIRS = 4
_WIDEST_STAIR = 256  # So that its bytes add up within 16 bits.
_CACHED_SAMPLES = 100_000  # Converted to floats at a time, so that they stay in the cache.


def decimate(waveform: Waveform, tones_hz: ArrayLike) -> Waveform:
    """The record at about 20 samples a cycle of its highest tone. It demodulates identically."""
    if waveform.block > 1:
        return waveform
    samples, rate_hz = waveform.samples, waveform.sample_rate_hz
    clipped = waveform.clipped or bool(rails_of(samples))
    block = block_size(len(samples), rate_hz, tones_hz)
    return Waveform(
        samples=triangular_means(samples, block),
        sample_rate_hz=rate_hz / block,
        volts_per_unit=waveform.volts_per_unit,
        offset_v=waveform.offset_v,
        start_s=waveform.start_s + (block - (_stair(block) + 1) / 2) / rate_hz,
        block=block,
        clipped=clipped,
        saturated=waveform.saturated,
    )


def block_size(count: int, sample_rate_hz: float, tones_hz: ArrayLike) -> int:
    """How many of a record's `count` samples one sample can stand for."""
    top_hz = max(np.ravel(tones_hz).tolist())
    block = min(int(sample_rate_hz / (_SAMPLES_PER_CYCLE * top_hz)), count // _LEAST_SAMPLES)
    return max(1, block - block % _stair(block))


def triangular_means(samples: NDArray[Any], block: int) -> NDArray[Any]:
    """One mean a block, weighted by a triangle two blocks wide.

    Plain block means would fold a strong square wave's harmonics onto a weak tone.
    """
    if block == 1:
        return samples
    dtype = np.result_type(samples.dtype, np.float32)
    stair = _stair(block)
    with np.errstate(invalid="ignore"):
        if stair > 1 and samples.itemsize == 1:
            starts = np.arange(0, len(samples) - stair + 1, stair)
            whole = samples[: len(starts) * stair]
            samples = np.add.reduceat(whole, starts, dtype=f"{samples.dtype.kind}2") / stair
        elif stair > 1:
            [samples] = _weighted_sums(samples, np.full((1, stair), 1 / stair, dtype))
        rises, falls = _weighted_sums(samples, _slopes(block // stair, dtype))
        return rises[:-1] + falls[1:]


def _stair(block: int) -> int:
    """A wide triangle is a staircase, whose steps take one pass over the samples, not two."""
    return 1 if block < _WIDE_BLOCK else min(block // (8 * _STAIRS) * 8, _WIDEST_STAIR)


def _weighted_sums(samples: NDArray[Any], weights: FloatArray) -> FloatArray:
    block = weights.shape[1]
    blocks = samples[: len(samples) // block * block].reshape(-1, block)
    sums, step = np.empty((len(weights), len(blocks)), weights.dtype), _CACHED_SAMPLES // block + 1
    for start in range(0, len(blocks), step):
        part = blocks[start : start + step].astype(weights.dtype, copy=False)
        for row, weight in enumerate(weights):
            part.dot(weight, out=sums[row, start : start + step])
    return sums


@lru_cache(maxsize=4)
def _slopes(block: int, dtype: np.dtype) -> FloatArray:
    rising = np.arange(1, block + 1) / block**2
    return np.array([rising, 1 / block - rising], dtype)


def droop(cycles_per_sample: FloatArray, block: int) -> FloatArray:
    """The gain of `triangular_means`, at frequencies relative to the rate after it."""
    angle = np.pi * cycles_per_sample + 1e-12
    return (np.sin(angle) / (block * np.sin(angle / block))) ** 2
