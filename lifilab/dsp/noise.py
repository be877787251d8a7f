"""Reading the noise level off Hann spectra."""

from functools import lru_cache

import numpy as np

from lifilab.dsp.search import Bands
from lifilab.support.arrays import FloatArray, IntArray

DYNAMIC_RANGE = 1e-5
_RAYLEIGH_MEDIAN = np.sqrt(2 * np.log(2))
_REACH = 48
_THREE = np.arange(3)


def rough_floor(spectra: FloatArray, amplitudes: FloatArray) -> FloatArray:
    """(records, 1): about the standard error of an amplitude, before anything is fitted."""
    some = np.sort(spectra[:, :: max(1, spectra.shape[1] // 64)], axis=1)
    floor = np.maximum(some[:, some.shape[1] * 2 // 5], DYNAMIC_RANGE * amplitudes.max(axis=1))
    return floor[:, None] + 1e-100


def local_noise(spectra: FloatArray, bands: Bands, lines: FloatArray) -> FloatArray:
    """The standard error of an amplitude near each tone, from the bins clear of fitted `lines`."""
    records = np.arange(len(spectra))[:, None]
    free = np.ones((len(spectra), spectra.shape[1] + 3), bool)
    free[records[..., None], (lines + 0.5).astype(int)[..., None] + _THREE] = False
    around = _neighbourhoods(bands, spectra.shape[1])
    levels, free = spectra.take(around, axis=1), free[:, 1:].take(around, axis=1)
    ranked = np.where(free, levels, levels.max(axis=2, keepdims=True))
    ranked.sort(axis=2)
    return ranked[records, np.arange(len(around)), free.sum(axis=2) // 2] / _RAYLEIGH_MEDIAN


@lru_cache(maxsize=16)
def _neighbourhoods(bands: Bands, size: int) -> IntArray:
    """The bins around each tone, and a few from all over in case tones fill those."""
    width = min(2 * _REACH, size)
    first = (np.rint(bands.nominal).astype(int) - _REACH).clip(0, size - width)
    spread = np.tile(np.linspace(0, size - 1, 16).astype(int), (len(first), 1))
    return np.hstack([first[:, None] + np.arange(width), spread])
