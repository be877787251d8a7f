"""From a detector's samples to each tone's amplitude."""

import math
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.flags import Flag
from lifilab.core.waveform import Waveform
from lifilab.dsp.compression import MOST_GAIN_LOST, gain_lost
from lifilab.dsp.decimation import decimate, droop
from lifilab.dsp.foreign import fit_among_foreign, rival_error
from lifilab.dsp.interference import Sampling
from lifilab.dsp.search import CLOCK_MARGIN, Bands, bands_of, common_clock
from lifilab.dsp.sinusoids import TINY, fast_length, hann_transform
from lifilab.dsp.tone_fit import ToneFit, fit_tones
from lifilab.errors import InputError
from lifilab.rig.tones import CLOCK_TOLERANCE
from lifilab.support.arrays import BoolArray, FloatArray, IntArray
from lifilab.support.limits import MAX_RECORD_SAMPLES, MAX_SIGNALS, require_within

Method = Literal["fit", "fft"]
_LEAST_SAMPLES = 8
_HUGE = 1e30  # Like NaN and infinity, a mark for a sample that was not measured.
_LEAST_SNR = 1e-3  # Keeps a silent record's SNR finite, at -60 dB.


class Demodulation(NamedTuple):
    """Each field is (tones,), or (windows, tones) from `demodulate_windows`.

    `rss` is the fundamental's peak, and `frequency_hz` where it was found. `snr_db` compares the
    peak with its own standard error, so 40 dB is an amplitude good to 1%. `flags` holds `Flag`
    bits, and is zero for a usable reading.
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
    """Measure (tones,) in one row of floats or raw integer codes, in the samples' own units.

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
    """`demodulate` for (tones,) in volts, with the flags that the waveform carries."""
    check_samples(waveform)
    tones = checked_tones(tones_hz, waveform.sample_rate_hz)
    if method not in get_args(Method):
        raise InputError(f"the method is {' or '.join(get_args(Method))}, not {method!r}")
    if not 0 <= clock_tolerance < 1:
        raise InputError(f"the clock's tolerance is a share from 0 to 1, not {clock_tolerance:g}")
    waveform = decimate(waveform, tones)
    if len(waveform.samples) < _LEAST_SAMPLES:
        return _no_reading(len(tones), Flag.TOO_SHORT | _carried_flags(waveform))
    record = centred(waveform.samples)
    if record is None:
        return _no_reading(len(tones), Flag.GAP)
    sampling = Sampling(len(record), waveform.sample_rate_hz, waveform.block)
    fit, bands, lost = fit_record(record, tones, sampling, clock_tolerance)
    listed = slice(len(tones))
    noise, crosstalk, misfit = fit.noise[listed], fit.crosstalk[listed], fit.misfit[listed]
    result = reading(
        waveform,
        sampling,
        lost,
        fit.amplitude[listed],
        fit.bins[listed],
        noise,
        np.hypot(crosstalk, misfit + rival_error(fit, bands)),
        is_missing(fit, bands),
    )
    result.flags[bands.unresolved | fit.merged[listed]] |= Flag.TOO_SHORT.value
    return _fft_peaks(result, record, bands, waveform) if method == "fft" else result


def check_samples(waveform: Waveform) -> None:
    """Refuse anything but one row of real numbers, of a length within the limit."""
    samples = waveform.samples
    if samples.ndim != 1 or samples.dtype.kind not in "iuf":
        raise InputError(
            f"samples must be one row of real numbers, not {samples.dtype} of shape {samples.shape}"
        )
    if not len(samples):
        raise InputError("there are no samples")
    require_within(len(samples), MAX_RECORD_SAMPLES, "samples in a record")


def checked_tones(tones_hz: ArrayLike, rate_hz: float) -> FloatArray:
    """The tones as an array, once they are known to make sense at this sample rate."""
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


def centred(samples: FloatArray) -> FloatArray | None:
    """Floats without their mean, cut to a length that an FFT likes; None if one is no number."""
    record = samples.astype(np.float64)
    if not np.abs(record).max() < _HUGE:
        return None
    record = record[: fast_length(len(record))]
    return record - record.sum() / len(record)


def fit_record(
    record: FloatArray, tones_hz: FloatArray, sampling: Sampling, clock_tolerance: float
) -> tuple[ToneFit, Bands, float]:
    """A `centred` record's fit, with any foreign lights last; the tones' bands; and `gain_lost`."""
    count, spectrum = sampling.length, np.abs(hann_transform(record))
    nominal = tones_hz * (count / sampling.rate_hz)
    drift = CLOCK_MARGIN * clock_tolerance * nominal
    bands = bands_of(nominal, drift, count)
    if bands.crowded:
        nominal = np.minimum(nominal * common_clock(spectrum, bands), count / 2)
        bands = bands_of(nominal, drift, count)
    fit = fit_tones(record, spectrum, bands, sampling)
    lost = gain_lost(fit.residual, fit.phasor, fit.bins, fit.noise)
    if lost <= MOST_GAIN_LOST:  # Otherwise the lines that compression makes would pass for lights.
        fit = fit_among_foreign(record, fit, bands, sampling)
    return fit, bands, lost


def is_missing(fit: ToneFit, bands: Bands) -> BoolArray:
    """For each listed tone, whether noise or other light explains what is in its band."""
    listed = slice(len(bands.nominal))
    explained = bands.threshold * fit.noise[listed] + 2 * fit.crosstalk[listed] + fit.misfit[listed]
    return (fit.amplitude[listed] <= explained) | fit.strayed[listed]


def reading(
    source: Waveform,
    sampling: Sampling,
    lost: float,
    amplitude: FloatArray,
    bins: FloatArray,
    noise: FloatArray,
    interference: FloatArray,
    missing: BoolArray,
) -> Demodulation:
    """Amplitudes in a record of `source`, and the parts of their errors, as a result in volts."""
    error = np.sqrt(noise**2 + interference**2 + (2 * lost * amplitude) ** 2)
    flags = missing * np.uint8(Flag.TONE_MISSING)
    flags |= int(_carried_flags(source) | Flag.SATURATED * (lost > MOST_GAIN_LOST))
    return Demodulation(
        amplitude * abs(source.volts_per_unit) / droop(bins / sampling.length, sampling.block),
        bins * (sampling.rate_hz / sampling.length),
        20 * np.log10(amplitude / (error + TINY) + _LEAST_SNR),
        flags,
    )


def _carried_flags(waveform: Waveform) -> int:
    return Flag.CLIPPED * bool(waveform.clipped) | Flag.SATURATED * bool(waveform.saturated)


def _no_reading(tones: int, flags: int) -> Demodulation:
    """The result for a record that could not be measured."""
    rss, frequency_hz, snr_db = np.full((3, tones), np.nan)
    return Demodulation(rss, frequency_hz, snr_db, np.full(tones, flags, np.uint8))


def _fft_peaks(
    fitted: Demodulation, record: FloatArray, bands: Bands, source: Waveform
) -> Demodulation:
    """The highest bin of each band, with no window. The fit's flags still expose leakage."""
    count = len(record)
    heights = np.abs(np.fft.rfft(record))[bands.searched] * (2 / count)
    bins = bands.searched[np.arange(len(heights)), heights.argmax(axis=1)]
    rss = heights.max(axis=1) * abs(source.volts_per_unit) / droop(bins / count, source.block)
    return fitted._replace(rss=rss, frequency_hz=bins * (source.sample_rate_hz / count))
