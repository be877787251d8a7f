"""Reading a capture on the sender's clock."""

import math
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import i0

from lifilab.core.waveform import Waveform
from lifilab.errors import InputError
from lifilab.storage.waveforms.traces import release_pages
from lifilab.support.arrays import FloatArray
from lifilab.support.kernels import kernel

PASSBAND = 0.45
"""The share of the slower sample rate up to which resampling is flat."""

# A Kaiser-windowed sinc of this length and shape is flat up to PASSBAND, and 54 dB down from
# 1 - PASSBAND on, so nothing folds into the passband.
_TAPS = 32
_KAISER_BETA = 5.0
_PHASES = 1024  # Rounding the time to one of these leaves an error near -62 dB.
_INPUTS_AT_ONCE = 1 << 20
_LEAST_RATE_SHARE = 0.1  # A slower capture holds too few subcarriers for a frame to be found.


class Resampler:
    """Band-limited values between the `samples` of a capture, of which it reads only slices.

    `step` is the usual distance between two values, in the capture's samples. Past either end
    the capture keeps its last value.
    """

    def __init__(self, samples: NDArray[Any], step: float) -> None:
        self.samples = samples
        self.step = step

    @classmethod
    def at_rate(cls, capture: Waveform, rate_hz: float) -> Self:
        """For a waveform that was sent at `rate_hz`."""
        if capture.sample_rate_hz < _LEAST_RATE_SHARE * rate_hz:
            raise InputError(
                f"a capture at {capture.sample_rate_hz:g} Sa/s is too slow to hold a waveform "
                f"that was sent at {rate_hz:g} Sa/s: check both rates"
            )
        return cls(capture.samples, capture.sample_rate_hz / rate_hz)

    def take(self, start: float, count: int, step: float | None = None) -> FloatArray:
        """(count,) float32: the values at start, start + step, and so on."""
        step = step or self.step
        values = np.empty(count, np.float32)
        filters = _polyphase_filters(round(max(self.step, 1.0), 3))
        taps = filters.shape[1]
        at_once = math.ceil(_INPUTS_AT_ONCE / step)
        for done in range(0, count, at_once):
            part = values[done : done + at_once]
            first = start + done * step
            low = math.floor(first) - taps // 2 + 1
            inputs = padded_slice(self.samples, low, math.ceil(len(part) * step) + taps + 2)
            _interpolate(inputs, filters, first % 1, step, part)
        return values


def padded_slice(samples: NDArray[Any], start: int, count: int) -> FloatArray:
    """(count,) float32 from `start` on. The ends are repeated, and NaN or infinity becomes 0."""
    low = min(max(start, 0), len(samples) - 1)
    high = max(min(start + count, len(samples)), low + 1)
    inside = np.array(samples[low:high], np.float32)
    release_pages(samples)
    if not np.isfinite(inside.sum()):
        inside[~np.isfinite(inside)] = 0
    if len(inside) == count:
        return inside
    before = min(max(low - start, 0), count - len(inside))
    return np.pad(inside, (before, count - len(inside) - before), "edge")


@lru_cache(maxsize=8)
def _polyphase_filters(stretch: float) -> FloatArray:
    """(phases + 1, taps): row p gives the value p / phases of a sample after the middle tap."""
    half = math.ceil(_TAPS * stretch / 2)
    phases = np.linspace(0, 1, math.ceil(_PHASES / stretch) + 1)
    distance = np.arange(1 - half, half + 1) - phases[:, None]
    filters = np.sinc(distance / stretch) * i0(_KAISER_BETA * np.sqrt(1 - (distance / half) ** 2))
    return np.asarray(filters / filters.sum(axis=1, keepdims=True), np.float32)


@kernel
def _interpolate(
    inputs: FloatArray, filters: FloatArray, first: float, step: float, values: FloatArray
) -> None:
    phases, taps = filters.shape[0] - 1, filters.shape[1]
    for index in range(len(values)):
        place = first + index * step
        # Unsigned indices spare numba its checks for negative ones.
        whole = np.uint64(place)
        phase = np.uint64((place - whole) * phases + 0.5)
        total = np.float32(0)
        for tap in range(np.uint64(taps)):
            total += filters[phase, tap] * inputs[whole + tap]
        values[index] = total
