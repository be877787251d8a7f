"""Finding each tone's peak in a spectrum."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lifilab.dsp.sinusoids import hann_response
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

_MARGIN = 1.25  # The receiver's clock errs too.
_LEAST_REACH = 0.1
_LEAST_CYCLES = 3.0
_LEAST_SPACING = 1.2
_WIDE_SPACING = 40
_LONG_RECORD = 8192
_FALSE_ALARMS = 1e-6
_AROUND = np.arange(-1, 2)[:, None, None]


@dataclass(frozen=True, eq=False)
class Bands:
    """Where each tone can be, in bins. `searched` is (tones, bins), padded with repeats.

    `threshold` is the amplitude, in standard errors, that noise in the band almost never reaches.
    `crowded` tones are so close that a clock's error can put one in its neighbour's place.
    `roomy` ones are far apart in a long record.
    """

    nominal: FloatArray
    low: FloatArray
    high: FloatArray
    searched: IntArray
    preference: FloatArray
    threshold: FloatArray
    unresolved: BoolArray
    crowded: bool
    roomy: bool

    def confine(self, bins: FloatArray) -> FloatArray:
        return np.minimum(np.maximum(bins, self.low), self.high)


@lru_cache(maxsize=16)
def bands_of(tones: tuple[float, ...], count: int, clock_tolerance: float) -> Bands:
    nominal = np.array(tones)
    gaps = np.abs(nominal[:, None] - nominal) + np.diag(count - 2 * nominal)
    spacing = gaps.min(axis=1)
    drift = _MARGIN * clock_tolerance * nominal
    reach = np.minimum(drift + _LEAST_REACH, spacing / 2)
    low, high = nominal - reach, nominal + reach
    first, last = np.rint(low).astype(int), np.rint(high).astype(int)
    searched = np.minimum(first[:, None] + np.arange((last - first).max() + 1), last[:, None])
    searched = searched.clip(1, count // 2 - 1)
    # Of two like peaks, the one nearer to where the tone should be is the tone.
    preference = 1 / (1 + 2 * ((searched - nominal[:, None]) / (reach[:, None] + 1)) ** 2)
    threshold = np.sqrt(2 * np.log((1 + 4 * reach) / _FALSE_ALARMS))
    unresolved = (nominal < _LEAST_CYCLES) | (spacing < _LEAST_SPACING)
    crowded = len(tones) > 2 and bool((drift > spacing / 2).any())
    roomy = count > _LONG_RECORD and bool(spacing.min() > _WIDE_SPACING)
    return Bands(nominal, low, high, searched, preference, threshold, unresolved, crowded, roomy)


def common_clock(spectra: FloatArray, bands: Bands, clock_tolerance: float) -> float:
    """The factor on all the tones that fits the spectra best; 1 unless it fits clearly better."""
    most = _MARGIN * clock_tolerance
    steps = int(4 * most * bands.nominal.max()) + 1
    factors = 1 + most * np.arange(-steps, steps + 1) / steps
    places = np.rint(factors[:, None] * bands.nominal).astype(int)
    scores = np.sqrt(spectra.mean(axis=0).take(places, mode="clip")).sum(axis=1)
    return float(factors[scores.argmax()]) if scores.max() > 1.25 * scores[steps] else 1.0


def find_peaks(
    spectra: FloatArray, bands: Bands, shun: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """The frequency and amplitude of each band's best peak in Hann `spectra`, but not at `shun`.

    A band with no peak, as on a stronger neighbour's skirt, gives its nominal frequency and zero.
    """
    near = spectra.take(bands.searched + _AROUND, axis=1)
    score = near[:, 1] * bands.preference * (near[:, 1] >= near.max(axis=1))
    if shun is not None:
        score *= np.abs(bands.searched - shun[..., None]) > 1
    best, tones = score.argmax(axis=2), np.arange(len(bands.nominal))
    found = score.any(axis=2)
    left, middle, right = near.swapaxes(0, 1)[:, np.arange(len(near))[:, None], tones, best] * found
    offset = 2 * (right - left) / (left + 2 * middle + right + 1e-300)
    bins = np.where(found, bands.searched[tones, best] + offset, bands.nominal)
    return bands.confine(bins), middle / hann_response(offset)
