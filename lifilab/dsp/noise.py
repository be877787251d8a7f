"""Reading the noise, and what a fit leaves above it, off a Hann spectrum."""

from functools import lru_cache

import numpy as np

from lifilab.dsp.search import Bands
from lifilab.dsp.sinusoids import TINY
from lifilab.support.arrays import FloatArray, IntArray

DYNAMIC_RANGE = 1e-5  # No tone is known better than this share of the strongest.
NOISE_PEAK = 3.5  # In standard errors: noise passes it in one bin of 500.
MISFIT_BINS = np.arange(-2, 3)  # A tone's main lobe.
_ERROR_PER_MISFIT = 1.5  # The fit takes up more of a line within a bin than it leaves.
_RAYLEIGH_MEDIAN = np.sqrt(2 * np.log(2))
_REACH = 48  # Bins on each side of a tone. Their median is good to about 15%.
_ROUGH_BINS, _SPREAD_BINS = 64, 16


def rough_floor(spectrum: FloatArray, amplitudes: FloatArray) -> float:
    """About the standard error of an amplitude, before anything is fitted."""
    some = np.sort(spectrum[:: max(1, len(spectrum) // _ROUGH_BINS)])
    # The 40th percentile of a Rayleigh distribution is its scale.
    return float(max(some[len(some) * 2 // 5], DYNAMIC_RANGE * amplitudes.max(), TINY))


def local_noise(spectrum: FloatArray, bands: Bands, lines: FloatArray) -> FloatArray:
    """The standard error of an amplitude near each tone, from the bins clear of fitted `lines`."""
    free = np.ones(len(spectrum) + 3, bool)
    free[(lines + 0.5).astype(int)[:, None] + np.arange(3)] = False
    around = _neighbourhoods(bands, len(spectrum))
    levels, free = spectrum[around], free[1:][around]
    ranked = np.sort(np.where(free, levels, levels.max(axis=1, keepdims=True)))
    return ranked[np.arange(len(around)), free.sum(axis=1) // 2] / _RAYLEIGH_MEDIAN


def misfit_error(left: FloatArray, noise: FloatArray) -> FloatArray:
    """(tones,): the error implied by what a fit has `left` in each tone's `MISFIT_BINS`."""
    return _ERROR_PER_MISFIT * np.maximum((left - NOISE_PEAK * noise).max(axis=1), 0)


@lru_cache(maxsize=32)
def _neighbourhoods(bands: Bands, size: int) -> IntArray:
    """The bins around each tone, and a few from all over in case tones fill those."""
    width = min(2 * _REACH, size)
    first = (np.rint(bands.nominal).astype(int) - _REACH).clip(0, size - width)
    spread = np.tile(np.linspace(0, size - 1, _SPREAD_BINS).astype(int), (len(first), 1))
    return np.hstack([first[:, None] + np.arange(width), spread])
