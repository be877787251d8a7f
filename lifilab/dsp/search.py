"""Finding each tone's peak in a spectrum. Frequencies are in bins."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lifilab.dsp.sinusoids import TINY, hann_response
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

CLOCK_MARGIN = 1.25  # On the clock's tolerance, since the receiver's clock errs too.
_LEAST_REACH = 0.1  # Noise moves the peak of even a perfect clock's tone.
LEAST_CYCLES = 3.0  # With fewer, a tone cannot be told from a drifting baseline.
_LEAST_SPACING = 1.2  # Nearer tones cannot be told apart.
_FALSE_ALARMS = 1e-6  # How often noise may pass for a tone.
_CLEARLY_BETTER = 1.25
_WITH_NEIGHBOURS = np.arange(-1, 2)[:, None, None]


@dataclass(frozen=True, eq=False)
class Bands:
    """Where each tone can be. `searched` and `preference` are (tones, bins), the rest (tones,).

    `threshold` is the amplitude, in standard errors, that noise in the band almost never reaches.
    `crowded` tones are so close that a clock's error can put one in its neighbour's place.
    """

    nominal: FloatArray
    drift: FloatArray
    low: FloatArray
    high: FloatArray
    searched: IntArray
    preference: FloatArray
    threshold: FloatArray
    unresolved: BoolArray
    crowded: bool

    def confine(self, bins: FloatArray) -> FloatArray:
        return np.minimum(np.maximum(bins, self.low), self.high)


def bands_of(nominal: FloatArray, drift: FloatArray, count: int) -> Bands:
    """The bands of tones that may each be off by `drift`, in a record of `count` samples."""
    return _bands(tuple(nominal.tolist()), tuple(drift.tolist()), count)


@lru_cache(maxsize=32)
def _bands(tones: tuple[float, ...], drifts: tuple[float, ...], count: int) -> Bands:
    nominal, drift = np.array(tones), np.array(drifts)
    # A tone's nearest neighbour may be its own image, beyond half the sample rate.
    spacing = (np.abs(nominal[:, None] - nominal) + np.diag(count - 2 * nominal)).min(axis=1)
    reach = np.minimum(drift + _LEAST_REACH, spacing / 2)
    low, high = nominal - reach, nominal + reach
    first, last = np.rint(low).astype(int), np.rint(high).astype(int)
    searched = np.minimum(first[:, None] + np.arange((last - first).max() + 1), last[:, None])
    searched = searched.clip(1, count // 2 - 1)
    # Of two like peaks, the one nearer to where the tone should be is the tone.
    preference = 1 / (1 + 2 * ((searched - nominal[:, None]) / (reach[:, None] + 1)) ** 2)
    # Noise is Rayleigh distributed, and has about two independent chances in each bin.
    threshold = np.sqrt(2 * np.log((1 + 4 * reach) / _FALSE_ALARMS))
    unresolved = (nominal < LEAST_CYCLES) | (spacing < _LEAST_SPACING)
    crowded = len(tones) > 2 and bool((drift > spacing / 2).any())
    return Bands(nominal, drift, low, high, searched, preference, threshold, unresolved, crowded)


def common_clock(spectrum: FloatArray, bands: Bands) -> float:
    """The factor on all the tones that fits the spectrum best; 1 unless it fits clearly better."""
    steps = int(4 * bands.drift.max()) + 1
    factors = 1 + (bands.drift / bands.nominal).max() * np.arange(-steps, steps + 1) / steps
    places = np.rint(factors[:, None] * bands.nominal).astype(int)
    scores = np.sqrt(spectrum.take(places, mode="clip")).sum(axis=1)
    better = scores.max() > _CLEARLY_BETTER * scores[steps]
    return float(factors[scores.argmax()]) if better else 1.0


def find_peaks(
    spectrum: FloatArray, bands: Bands, shun: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """The frequency and amplitude of each band's best peak in a Hann spectrum, but not at `shun`.

    A band with no peak, as on a stronger neighbour's skirt, gives its nominal frequency and zero.
    """
    near = spectrum[bands.searched + _WITH_NEIGHBOURS]
    score = near[1] * bands.preference * (near[1] >= near.max(axis=0))
    if shun is not None:
        score *= np.abs(bands.searched - shun[:, None]) > 1
    bins, amplitudes = interpolate_peaks(
        spectrum, bands.searched[np.arange(len(score)), score.argmax(axis=1)]
    )
    found = score.any(axis=1)
    return bands.confine(np.where(found, bins, bands.nominal)), amplitudes * found


def interpolate_peaks(spectrum: FloatArray, places: IntArray) -> tuple[FloatArray, FloatArray]:
    """The frequencies and amplitudes of the sinusoids whose Hann peaks are at these whole bins."""
    left, middle, right = spectrum[places + _WITH_NEIGHBOURS[:, 0]]
    offset = 2 * (right - left) / (left + 2 * middle + right + TINY)
    return places + offset, middle / hann_response(offset)
