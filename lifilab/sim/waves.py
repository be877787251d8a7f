"""Periodic light over one stretch of samples."""

from functools import lru_cache

import numpy as np

from lifilab.rig.tones import PASSBAND
from lifilab.support.arrays import FloatArray

SAMPLES_AT_ONCE = 16_384  # Few enough for float32 phases, and for the processor's cache.
_RISE_S = 2e-6  # Of an LED driver.
_TABLE_POINTS = 16_384  # In a cycle. Reading the nearest point errs by under -70 dB.
_MOST_HARMONICS = 512


class Stretch:
    """`count` samples from `start_s`. If `filtered`, harmonics that would alias are left out."""

    def __init__(self, start_s: float, count: int, sample_rate_hz: float, filtered: bool) -> None:
        self._start_s = start_s
        self._top_hz = PASSBAND * sample_rate_hz if filtered else None
        self._shares = np.arange(count, dtype=np.float32) / count
        self._elapsed_s = np.arange(count, dtype=np.float32) / np.float32(sample_rate_hz)

    def square(self, frequency_hz: float, duty: float, phase: float) -> FloatArray:
        """From 0 to 1. `phase` is in cycles at time zero, from the middle of a pulse."""
        if not 0 < duty < 1 or frequency_hz <= 0:
            return np.full_like(self._elapsed_s, duty >= 1)
        cycles = self._cycles(frequency_hz, phase)
        if self._top_hz:
            table = _pulse_table(duty, min(int(self._top_hz / frequency_hz), _MOST_HARMONICS))
            return table.take(np.rint(cycles * _TABLE_POINTS).astype(int) % _TABLE_POINTS)
        from_middle = np.abs(cycles - np.rint(cycles))
        return np.clip((duty / 2 - from_middle) / (frequency_hz * _RISE_S) + 0.5, 0, 1)

    def rectified(self, mains_hz: float, phase: float) -> FloatArray:
        """The ripple of a light that follows the rectified mains, as a share of its mean."""
        return np.pi / 2 * np.abs(np.sin(2 * np.pi * self._cycles(mains_hz, phase))) - 1

    def ramp(self, ends: FloatArray) -> FloatArray:
        """(detectors, samples or 1), from levels that are (2, detectors) at its ends, or steady."""
        if len(ends) == 1:
            return ends.T
        return ends[0, :, None] + (ends[1] - ends[0])[:, None] * self._shares

    def _cycles(self, frequency_hz: float, phase: float) -> FloatArray:
        return self._elapsed_s * frequency_hz + float(self._start_s * frequency_hz + phase) % 1


@lru_cache(maxsize=256)
def _pulse_table(duty: float, harmonics: int) -> FloatArray:
    """One cycle of a pulse train's Fourier series."""
    series = duty * np.sinc(duty * np.arange(harmonics + 1))
    return np.fft.irfft(series, _TABLE_POINTS, norm="forward").astype(np.float32)
