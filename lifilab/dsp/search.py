"""Finding each tone's peak in a spectrum."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lifilab.arrays import BoolArray, FloatArray, IntArray
from lifilab.dsp.sinusoids import hann_response

_MARGIN = 1.25  # The receiver's clock errs too.
_LEAST_REACH = 0.1
_LEAST_CYCLES = 3.0
_LEAST_SPACING = 1.2
_FALSE_ALARMS = 1e-6
_AROUND = np.arange(-1, 2)[:, None, None]


@dataclass(frozen=True, eq=False)
class Bands:
    """Where each tone can be, in bins. `searched` is (tones, bins), padded with repeats.

    `threshold` is the amplitude, in standard errors, that noise in the band almost never reaches.
    """

    nominal: FloatArray
    low: FloatArray
    high: FloatArray
    searched: IntArray
    preference: FloatArray
    threshold: FloatArray
    unresolved: BoolArray


@lru_cache(maxsize=16)
def bands_of(tones: tuple[float, ...], count: int, clock_tolerance: float) -> Bands:
    nominal = np.array(tones)
    gaps = np.abs(nominal[:, None] - nominal) + np.diag(count - 2 * nominal)
    spacing = gaps.min(axis=1)
    reach = np.minimum(_MARGIN * clock_tolerance * nominal + _LEAST_REACH, spacing / 2)
    low, high = nominal - reach, nominal + reach
    first, last = np.rint(low).astype(int), np.rint(high).astype(int)
    searched = np.minimum(first[:, None] + np.arange((last - first).max() + 1), last[:, None])
    searched = searched.clip(1, count // 2 - 1)
    # Of two like peaks, the one nearer to where the tone should be is the tone.
    preference = 1 / (1 + 2 * ((searched - nominal[:, None]) / (reach[:, None] + 1)) ** 2)
    threshold = np.sqrt(2 * np.log((1 + 4 * reach) / _FALSE_ALARMS))
    unresolved = (nominal < _LEAST_CYCLES) | (spacing < _LEAST_SPACING)
    return Bands(nominal, low, high, searched, preference, threshold, unresolved)


def find_peaks(
    spectra: FloatArray, bands: Bands, shun: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """The frequency and amplitude of each band's best peak in Hann `spectra`, but not at `shun`.

    A band with no peak, as on a stronger neighbour's skirt, gives its nominal frequency and zero.
    """
    left, middle, right = spectra[:, bands.searched + _AROUND].swapaxes(0, 1)
    score = middle * bands.preference * (middle >= np.maximum(left, right))
    if shun is not None:
        score *= np.abs(bands.searched - shun[..., None]) > 1
    best = score.argmax(axis=2)
    pick = np.arange(len(spectra))[:, None], np.arange(len(bands.nominal)), best
    left, middle, right, found = left[pick], middle[pick], right[pick], score[pick] > 0
    offset = found * 2 * (right - left) / (left + 2 * middle + right + 1e-300)
    bins = np.where(found, bands.searched[pick[1:]] + offset, bands.nominal)
    return np.minimum(np.maximum(bins, bands.low), bands.high), found * middle / hann_response(
        offset
    )
