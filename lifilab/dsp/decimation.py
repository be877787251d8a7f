"""Bringing a fast record down to the rate that its tones need."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lifilab.arrays import FloatArray
from lifilab.dsp.clipping import rails_of
from lifilab.waveform import Waveform

_SAMPLES_PER_CYCLE = 20
_LEAST_SAMPLES = 256
_CACHED_SAMPLES = 65_536  # Converted to floats at a time, so that they stay in the cache.


def decimate(waveform: Waveform, tones_hz: ArrayLike) -> Waveform:
    """The record at about 20 samples a cycle of its highest tone. It demodulates identically."""
    if waveform.block > 1:
        return waveform
    samples, rate_hz = waveform.samples, waveform.sample_rate_hz
    clipped = waveform.clipped or bool(rails_of(samples))
    block = block_size(len(samples), rate_hz, tones_hz)
    return replace(
        waveform,
        samples=triangular_means(samples, block),
        sample_rate_hz=rate_hz / block,
        start_s=waveform.start_s + (block - 1) / rate_hz,
        block=block,
        clipped=clipped,
    )


def block_size(count: int, sample_rate_hz: float, tones_hz: ArrayLike) -> int:
    """How many of a record's `count` samples one sample can stand for."""
    top_hz = np.asarray(tones_hz).max()
    return max(1, min(int(sample_rate_hz / (_SAMPLES_PER_CYCLE * top_hz)), count // _LEAST_SAMPLES))


def triangular_means(samples: NDArray[Any], block: int) -> NDArray[Any]:
    """One mean a block, weighted by a triangle two blocks wide.

    Plain block means would fold a strong square wave's harmonics onto a weak tone.
    """
    if block == 1:
        return samples
    blocks = samples[: len(samples) // block * block].reshape(-1, block)
    dtype = np.result_type(samples.dtype, np.float32)
    slopes, halves = _slopes(block, dtype), np.empty((2, len(blocks)), dtype)
    step = max(1, _CACHED_SAMPLES // block)
    with np.errstate(invalid="ignore"):
        for start in range(0, len(blocks), step):
            part = blocks[start : start + step].astype(dtype, copy=False)
            np.dot(part, slopes[0], out=halves[0, start : start + step])
            np.dot(part, slopes[1], out=halves[1, start : start + step])
        return halves[0, :-1] + halves[1, 1:]


@lru_cache(maxsize=4)
def _slopes(block: int, dtype: np.dtype) -> FloatArray:
    rising = np.arange(1, block + 1) / block**2
    return np.array([rising, 1 / block - rising], dtype)


def droop(cycles_per_sample: FloatArray, block: int) -> FloatArray:
    """The gain of `triangular_means`, at frequencies relative to the rate after it."""
    angle = np.pi * cycles_per_sample + 1e-12
    return (np.sin(angle) / (block * np.sin(angle / block))) ** 2
