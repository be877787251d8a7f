"""Lights that nobody listed. Each is fitted as one more tone, harmonics and all."""

import numpy as np

from lifilab.dsp.interference import SIBLING_MARGIN, Sampling, lowest_high_order
from lifilab.dsp.search import LEAST_CYCLES, Bands, bands_of, interpolate_peaks
from lifilab.dsp.tone_fit import ToneFit, fit_tones
from lifilab.support.arrays import FloatArray

_MOST_LIGHTS = 3
_LEAST_SNR = 7.0  # Noise never reaches it.
_LEAST_SHARE = 0.01  # Of the weakest tone. A fainter light does no harm.
_LEAK_BINS = 8  # A light that is further above every tone leaks too little to matter.
_SAME_LINE_BINS = 1.0
_MERGED_BINS = 2.0  # A light nearer than this to a tone shares its peak.
_DRIFT_BINS = 1.5  # How far a light may be from the peak that showed it.
_FUNDAMENTAL_SHARE = 0.6  # A fundamental is the strongest line, but narrow pulses' come close.
_LEAST_GAIN = 3.0  # A light that shares a tone's peak must cut the misfit by this factor.
_MOST_CLOCK_ERROR = 0.3  # Covers a sample rate that is mistaken for the next usual one.
_LEAST_MATCHED = 0.7  # Of the tones, under a wrong clock.
_LEAST_HEARD = 0.03  # Of the strongest unlisted line. Less may be one of its aliased harmonics.
_DIVISORS = np.arange(1, 6)
_LEAST_RIVAL = 1 / 3  # A light in a tone's band with this share of its amplitude could be the tone.


def fit_among_foreign(
    record: FloatArray, fit: ToneFit, bands: Bands, sampling: Sampling
) -> ToneFit:
    """A fit of the listed tones, redone with any foreign lights as further tones after them."""
    listed = len(bands.nominal)
    spectrum, top = fit.others.spectrum, bands.high.max() + _LEAK_BINS
    for _ in range(_MOST_LIGHTS):
        left_over = _unexplained(np.abs(fit.residual), fit, bands, top)
        if not len(left_over[0]) and not fit.strayed.any():
            break
        bins, heights = _unexplained(spectrum, fit, bands, (1 + _MOST_CLOCK_ERROR) * top)
        distance = np.abs(bins[:, None] - fit.bins[~fit.strayed]).min(axis=1, initial=np.inf)
        bins, heights = bins[distance > _SAME_LINE_BINS], heights[distance > _SAME_LINE_BINS]
        if len(bands.nominal) == listed and _clock_is_wrong(bins, heights, fit, bands):
            return fit._replace(strayed=np.ones(listed, bool))
        bins, heights = bins[bins < top], heights[bins < top]
        merged = not len(bins)
        if merged:
            bins, heights = left_over
        if not len(bins):
            break
        light = bins[heights >= (1 if merged else _FUNDAMENTAL_SHARE) * heights.max()][0]
        if not merged:  # It may be a harmonic of a light that passed for the mains.
            light /= _DIVISORS[_lamp_heights(spectrum, light / _DIVISORS, fit).argmax()]
        wider = bands_of(
            np.append(bands.nominal, light), np.append(bands.drift, _DRIFT_BINS), sampling.length
        )
        trial = fit_tones(record, spectrum, wider, sampling)
        near = np.abs(fit.bins - light) < _MERGED_BINS + _SAME_LINE_BINS
        no_better = (_LEAST_GAIN * _error(trial)[:-1] > _error(fit)) | trial.merged[:-1]
        if merged and no_better[near].any():
            break
        fit, bands = trial, wider
    return fit


def rival_error(fit: ToneFit, bands: Bands) -> FloatArray:
    """For each listed tone, the error that comes of not knowing which light in its band it is."""
    listed = len(bands.nominal)
    inside = (fit.bins[listed:] > bands.low[:, None]) & (fit.bins[listed:] < bands.high[:, None])
    own, rival = fit.amplitude[:listed], (inside * fit.amplitude[listed:]).max(axis=1, initial=0)
    return _LEAST_RIVAL * np.maximum(own, rival) * (rival > _LEAST_RIVAL * own)


def _lamp_heights(spectrum: FloatArray, bins: FloatArray, fit: ToneFit) -> FloatArray:
    """The spectrum at these frequencies, or zero where the baseline or a known light fills it."""
    free = np.abs(bins[:, None] - fit.bins).min(axis=1) > _MERGED_BINS
    return spectrum[np.rint(bins).astype(int)] * (free & (bins > LEAST_CYCLES))


def _error(fit: ToneFit) -> FloatArray:
    return np.sqrt(fit.noise**2 + fit.crosstalk**2 + fit.misfit**2)


def _unexplained(
    spectrum: FloatArray, fit: ToneFit, bands: Bands, top: float
) -> tuple[FloatArray, FloatArray]:
    """The frequencies and heights of the peaks below `top` that are no harmonic, nor flicker."""
    others, top = fit.others, min(int(top), len(spectrum) - 1)
    least = max(_LEAST_SNR * fit.noise.min(), _LEAST_SHARE * fit.amplitude.min())
    high = (spectrum[:top] > least + others.flicker_bound(top)).nonzero()[0]
    if not len(high):
        return np.empty(0), np.empty(0)
    peaks = (spectrum[high] > spectrum[high - 1]) & (spectrum[high] >= spectrum[high + 1])
    bins, heights = interpolate_peaks(spectrum, high[peaks])
    near = np.abs(bins[:, None] - others.of_harmonics(others.bins).ravel()) < _SAME_LINE_BINS
    aliased = others.high_envelope.max() / lowest_high_order(bands, others.sampling)
    new = heights > near @ others.harmonic_bounds().ravel() + SIBLING_MARGIN * aliased
    return bins[new], heights[new]


def _clock_is_wrong(unlisted: FloatArray, heights: FloatArray, fit: ToneFit, bands: Bands) -> bool:
    """Whether the lines fit the tones clearly better with a clock far beyond its tolerance.

    One tone may then stand in another's band, so none can be trusted.
    """
    if len(unlisted) < 2:
        return False
    least = np.maximum(bands.threshold * fit.noise, _LEAST_HEARD * heights.max())
    heard = (fit.amplitude > least) & ~fit.strayed
    lines = np.sort(np.concatenate([unlisted, fit.bins[heard]]))
    reach = (bands.high - bands.low) / 2
    steps = int(2 * _MOST_CLOCK_ERROR * (bands.nominal / reach).max())
    factors = 1 + _MOST_CLOCK_ERROR * np.linspace(-1, 1, 2 * min(steps, 1000) + 1)
    places = factors[:, None] * bands.nominal
    matched = np.searchsorted(lines, places + reach) > np.searchsorted(lines, places - reach)
    return bool(matched.sum(axis=1).max() >= max(heard.sum() + 2, _LEAST_MATCHED * len(heard)))
