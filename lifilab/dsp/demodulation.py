"""From a detector's samples to each tone's amplitude."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.flags import Flag
from lifilab.core.waveform import Waveform
from lifilab.dsp.decimation import decimate, droop
from lifilab.dsp.interference import Sampling
from lifilab.dsp.search import Bands, bands_of, common_clock
from lifilab.dsp.sinusoids import fast_length, hann_spectra
from lifilab.dsp.tone_fit import MOST_CROSSTALK, ToneFit, fit_tones
from lifilab.errors import InputError
from lifilab.rig.tones import CLOCK_TOLERANCE
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.limits import MAX_RECORD_SAMPLES, MAX_SIGNALS, require_within

Method = Literal["fit", "fft"]
_LEAST_SAMPLES = 8
_HUGE = 1e30  # Like NaN and infinity, a mark for a sample that was not measured.
_MISSING, _TOO_SHORT = np.uint8(Flag.TONE_MISSING), np.uint8(Flag.TOO_SHORT)


class Demodulation(NamedTuple):
    """One value per tone.

    `rss` is the fundamental's peak. `snr_db` compares it with its own standard error, so
    40 dB is an amplitude good to 1%. `flags` holds `Flag` bits, and is zero for a good reading.
    """

    rss: FloatArray
    frequency_hz: FloatArray
    snr_db: FloatArray
    flags: IntArray

    @property
    def amplitude(self) -> FloatArray:
        """`rss`, under the name that signal processing gives it."""
        return self.rss


def demodulate(
    samples: ArrayLike,
    sample_rate_hz: float,
    tones_hz: ArrayLike,
    *,
    method: Method = "fit",
    clock_tolerance: float = CLOCK_TOLERANCE,
) -> Demodulation:
    """Measure tones in floats or raw integer codes. Amplitudes are in the samples' units.

    A tone may be a sine or a square wave of any duty, and off its frequency by the fraction
    `clock_tolerance`. The method "fft" reads the plain FFT's peak, as the MMBP paper does.
    """
    waveform = Waveform(np.asarray(samples), sample_rate_hz)
    return demodulate_waveform(waveform, tones_hz, method=method, clock_tolerance=clock_tolerance)


def demodulate_waveform(
    waveform: Waveform,
    tones_hz: ArrayLike,
    *,
    method: Method = "fit",
    clock_tolerance: float = CLOCK_TOLERANCE,
) -> Demodulation:
    """`demodulate` in volts, with the flags that the waveform carries."""
    tones = checked_tones(waveform, tones_hz)
    waveform = decimate(waveform, tones)
    result = demodulate_records(waveform, waveform.samples[None], tones, method, clock_tolerance)
    amplitude, frequency_hz, snr_db, flags = result
    return Demodulation(amplitude[0], frequency_hz[0], snr_db[0], flags[0])


def checked_tones(waveform: Waveform, tones_hz: ArrayLike) -> FloatArray:
    """The tones as an array, once they and the waveform are known to make sense together."""
    samples, rate_hz = waveform.samples, waveform.sample_rate_hz
    if samples.ndim != 1 or samples.dtype.kind not in "iuf":
        raise InputError(
            f"samples must be one row of real numbers, not {samples.dtype} of shape {samples.shape}"
        )
    if not len(samples):
        raise InputError("there are no samples")
    require_within(len(samples), MAX_RECORD_SAMPLES, "samples in a record")
    if not 0 < rate_hz < math.inf:
        raise InputError(f"the sample rate must be positive, not {rate_hz:g}")
    tones = np.array(tones_hz, float, ndmin=1)
    if tones.ndim != 1 or not len(tones):
        raise InputError("give the tones as a list of one or more frequencies")
    require_within(len(tones), MAX_SIGNALS, "tones")
    listed = tones.tolist()
    for tone in listed:
        if not 0 < tone < rate_hz / 2:
            raise InputError(
                f"a tone of {tone:g} Hz cannot be measured at {rate_hz:g} Sa/s: "
                f"it must lie between 0 and {rate_hz / 2:g} Hz"
            )
        if listed.count(tone) > 1:
            raise InputError(f"the tone {tone:g} Hz is given twice")
    return tones


def demodulate_records(
    source: Waveform,
    records: FloatArray,
    tones_hz: FloatArray,
    method: Method,
    clock_tolerance: float,
) -> Demodulation:
    """(records, tones) for `records` (records, samples), which were cut from `source`."""
    if method not in _METHODS:
        raise InputError(f"the method is {' or '.join(_METHODS)}, not {method!r}")
    carried = Flag.CLIPPED * bool(source.clipped) | Flag.SATURATED * bool(source.saturated)
    if records.shape[1] < _LEAST_SAMPLES:
        nothing = np.full((3, len(records), len(tones_hz)), np.nan)
        flags = np.full(nothing.shape[1:], carried | Flag.TOO_SHORT, np.uint8)
        return Demodulation(nothing[0], nothing[1], nothing[2], flags)
    count = fast_length(records.shape[1])
    sampling = Sampling(count, source.sample_rate_hz, source.block)
    bin_hz = source.sample_rate_hz / count
    bands = bands_of(tuple((tones_hz / bin_hz).tolist()), count, clock_tolerance)
    centred = records.astype(np.float64)
    broken = (~(np.einsum("rs,rs->r", centred, centred) < _HUGE**2)).nonzero()[0]
    centred = centred[:, :count]
    if len(broken):
        centred[broken] = 0
    centred -= centred.sum(axis=1, keepdims=True) / count
    if bands.crowded:
        tones = bands.nominal * common_clock(hann_spectra(centred), bands, clock_tolerance)
        bands = bands_of(tuple(np.minimum(tones, count / 2).tolist()), count, clock_tolerance)
    fit = _METHODS[method](centred, bands, sampling)

    scale = abs(source.volts_per_unit) / droop(fit.bins / count, source.block)
    snr = fit.amplitude / (np.hypot(fit.noise, fit.crosstalk) + 1e-300)
    flags = _flags(fit, bands) | carried
    result = Demodulation(
        fit.amplitude * scale, fit.bins * bin_hz, 20 * np.log10(snr + 1e-3), flags
    )
    if len(broken):
        for column, blank in zip(result, (np.nan, np.nan, np.nan, Flag.GAP), strict=True):
            column[broken] = blank
    return result


def _flags(fit: ToneFit, bands: Bands) -> IntArray:
    missing = fit.amplitude <= bands.threshold * fit.noise + 2 * fit.crosstalk
    mixed = bands.unresolved | (~missing & (fit.crosstalk > MOST_CROSSTALK * fit.amplitude))
    return missing * _MISSING | mixed * _TOO_SHORT


def _fft_peaks(records: FloatArray, bands: Bands, sampling: Sampling) -> ToneFit:
    """The highest bin of each band, with no window."""
    spectra = np.abs(np.fft.rfft(records))[:, bands.searched] * (2 / sampling.length)
    bins = bands.searched[np.arange(len(bands.nominal)), spectra.argmax(axis=2)].astype(float)
    amplitude = spectra.max(axis=2)
    # The fit says how much of a peak is really the tone, so that leakage is still flagged.
    fit = fit_tones(records, bands, sampling)
    scale = amplitude / (fit.amplitude + 1e-100)
    return ToneFit(amplitude, bins, fit.noise * scale, fit.crosstalk * scale)


_METHODS = {"fit": fit_tones, "fft": _fft_peaks}
