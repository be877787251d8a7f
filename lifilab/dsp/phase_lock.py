"""Measuring a short window with what a longer stretch of the same light has shown.

A stretch of many windows resolves what one window cannot: each tone's exact frequency, the size
and phase of its harmonics against its own, and every other steady line. A window then needs no
search. The harmonics near each tone are taken out in step with their sources, and generalised
least squares weighs the rest against the noise and the steady lines. Each tone's phase is carried
from window to window. Frequencies are in a window's bins.
"""

import numpy as np

from lifilab.core.orientation import wrap
from lifilab.core.waveform import Waveform
from lifilab.dsp.compression import MOST_GAIN_LOST, gain_lost
from lifilab.dsp.demodulation import Demodulation, centred, fit_record, is_missing, reading
from lifilab.dsp.interference import Sampling
from lifilab.dsp.noise import DYNAMIC_RANGE, MISFIT_BINS, NOISE_PEAK, misfit_error
from lifilab.dsp.search import Bands, bands_of
from lifilab.dsp.sinusoids import (
    TINY,
    ComplexArray,
    by_layers,
    hann_response,
    hann_transform,
    overlaps,
)
from lifilab.dsp.stretch import ceiling, hidden_levels, lines_near_tones
from lifilab.dsp.tone_fit import SPLIT_BINS, ToneFit, joined_lines, split_lines
from lifilab.support.arrays import FloatArray, IntArray

_READ_BINS = np.arange(-3, 4)  # Around each tone.
_HANN_CORRELATION = (1, 2 / 3, 1 / 6)  # Of white noise, between bins 0, 1 and 2 apart.
_NUGGET = 0.02  # Noise that each bin is taken to have alone. It stands for lines not yet seen.
_SHAPE_ERROR = 0.03  # How well a harmonic keeps its size and phase against its fundamental.
_PHASE_WANDER_RAD = 0.02  # From one window to the next.
_MOST_MEMORY = 0.75  # Of the carried phase, since a weak tone's frequency is in doubt too.
_SURPRISE = 3.0  # In standard errors. A greater change of phase is real.
_HEARD_SNR = 3.0  # Enough for a tone whose frequency and phase are known beforehand.
_MOST_SHIFT_BINS = 0.1  # Beyond this, or the misfit, the light is no longer what was learned.
_MOST_MISFIT = 0.03
_MOST_RIVAL = 0.1  # Of a tone, for another light within a bin of it.
_CANCELLING_ROUNDS = 2  # A harmonic's source may itself have a harmonic on it.


def learn_lock(
    stretch: Waveform, count: int, tones_hz: FloatArray, clock_tolerance: float
) -> "PhaseLock | None":
    """A lock for windows of `count` samples, if the stretch's tones are steady and apart."""
    record = centred(stretch.samples)
    if record is None:
        return None
    sampling = Sampling(len(record), stretch.sample_rate_hz, stretch.block)
    fit, bands, lost = fit_record(record, tones_hz, sampling, clock_tolerance)
    listed, bins = len(tones_hz), fit.bins * count / len(record)
    unresolved = bands_of(bins[:listed], np.zeros(listed), count).unresolved
    # A tone that wanders, or beats with another lamp, has no one frequency to lock to.
    rivals = (np.abs(bins[:listed, None] - bins[listed:]) < 1) @ fit.amplitude[listed:]
    unsteady = (fit.strayed | fit.merged)[:listed] | (rivals > _MOST_RIVAL * fit.amplitude[:listed])
    if lost > MOST_GAIN_LOST or (unresolved | unsteady).any():
        return None
    return PhaseLock(record, fit, bands, sampling._replace(length=count))


class PhaseLock:
    """Reads windows of `sampling.length`, given the fit of a longer `record` of the same light."""

    def __init__(self, record: FloatArray, fit: ToneFit, bands: Bands, sampling: Sampling) -> None:
        count, listed = sampling.length, slice(len(bands.nominal))
        ratio = len(record) / count
        self._sampling, self._bins = sampling, fit.bins[listed] / ratio
        heard = ~is_missing(fit, bands)
        self._threshold = np.where(heard, _HEARD_SNR, bands.threshold)
        self._lasting_error = hidden_levels(fit, len(self._bins))
        self._phase: FloatArray | None = None
        self._start = 0.0

        self._harmonics, steady_bins, steady_levels = lines_near_tones(record, fit, heard, ratio)
        harmonic_bins = self._bins[self._harmonics.source] * self._harmonics.order
        centres = np.rint(self._bins).astype(int)[:, None]
        self._read = np.unique((centres + _READ_BINS).clip(0, count // 2))
        self._lobes = np.searchsorted(self._read, (centres + MISFIT_BINS).clip(0, count // 2))
        self._ceiling = ceiling(fit, ratio, self._read)
        # Everything below has two layers: for imaginary parts, and for real parts.
        probes = self._read.astype(float)
        self._harmonic_leak = overlaps(probes, harmonic_bins, count)
        tones = overlaps(probes, split_lines(self._bins), count)
        steady = overlaps(probes, steady_bins / ratio, count) * steady_levels / np.sqrt(2)
        noise = np.maximum(fit.noise[listed] * np.sqrt(ratio), DYNAMIC_RANGE * fit.amplitude.max())
        white = _noise_covariance(self._read, self._bins, noise + 1e-30)
        slipped = self._harmonic_leak * self._slip(
            self._harmonics.level, fit.amplitude[listed], noise
        )
        covariance = white + steady @ steady.swapaxes(1, 2) + slipped @ slipped.swapaxes(1, 2)
        weighted = np.linalg.solve(covariance, tones).swapaxes(1, 2)
        self._estimator = np.linalg.solve(weighted @ tones, weighted)
        self._residual_maker = np.eye(len(probes)) - tones @ self._estimator

        below, above = np.split(self._estimator, 2, axis=1)
        phasor_of, shift_of = below + above, SPLIT_BINS * (above - below)
        self._shift_gain = np.sqrt(
            _variances(shift_of, covariance) / _variances(phasor_of, covariance)
        )
        self._noise = np.sqrt(_variances(phasor_of, white))
        self._steady_error = np.sqrt(((phasor_of @ steady) ** 2).sum(axis=2).mean(axis=0))
        self._harmonic_gain = ((phasor_of @ self._harmonic_leak) ** 2).mean(axis=0)
        self._usual_residual = np.sqrt(_variances(self._residual_maker, covariance))[self._lobes]

    @property
    def noise(self) -> float:
        """The typical standard error of an amplitude from noise alone, in the samples' units."""
        return float(np.median(self._noise))

    def read(self, window: Waveform, start: float) -> Demodulation | None:
        """The window that begins at sample `start`; None if the light is no longer as learned."""
        record = centred(window.samples)
        if record is None:
            return None
        transform = hann_transform(record)
        if (np.abs(transform[: len(self._ceiling)]) > self._ceiling).any():
            return None
        seen = left = transform[self._read]
        expected = None
        if self._phase is not None:
            expected = self._phase + 2 * np.pi * self._bins * (start - self._start) / len(record)
        error = np.hypot(self._noise, self._steady_error)
        phasor, shift = joined_lines(by_layers(self._estimator, seen))
        source, order, shape, *_ = self._harmonics
        harmonics = np.zeros(len(source), complex)
        for _ in range(_CANCELLING_ROUNDS if len(harmonics) else 0):
            turns = order * _carried_phase(phasor, error, expected)[source]
            harmonics = shape * np.abs(phasor)[source] * np.exp(1j * turns)
            left = seen - by_layers(self._harmonic_leak, harmonics)
            phasor, shift = joined_lines(by_layers(self._estimator, left))

        size = np.abs(phasor) + TINY
        slipped = self._harmonic_gain @ self._slip(np.abs(harmonics), size, error) ** 2
        crosstalk = np.sqrt(slipped + self._steady_error**2 + self._lasting_error**2)
        misfit = misfit_error(
            np.abs(by_layers(self._residual_maker, left))[self._lobes], self._usual_residual
        )
        error = np.hypot(self._noise, crosstalk)
        shifted = (np.abs(shift) - _MOST_SHIFT_BINS) * size > NOISE_PEAK * self._shift_gain * error
        if (shifted | (misfit > _MOST_MISFIT * size + NOISE_PEAK * error)).any():
            return None

        phase = _carried_phase(phasor, error, expected)
        self._phase, self._start = wrap(phase), start
        # Noise at right angles to the carried phase adds nothing, where it would add to a modulus.
        amplitude = np.maximum((phasor * np.exp(-1j * phase)).real, 0)
        amplitude /= hann_response(np.clip(shift, -_MOST_SHIFT_BINS, _MOST_SHIFT_BINS))
        missing = amplitude <= self._threshold * self._noise + 2 * crosstalk + misfit
        lost = gain_lost(transform, phasor, self._bins, self._noise)
        interference = np.hypot(crosstalk, misfit)
        return reading(
            window, self._sampling, lost, amplitude, self._bins, self._noise, interference, missing
        )

    def _slip(self, levels: FloatArray, amplitude: FloatArray, error: FloatArray) -> FloatArray:
        """What cancelling may leave of harmonics at these levels, as their sources' phases err."""
        source, order, *_, shape_error = self._harmonics
        variance = (order * error[source] / amplitude[source]) ** 2 + shape_error**2
        return levels * np.sqrt(np.minimum(variance + _SHAPE_ERROR**2, 1) / 2)


def _carried_phase(
    phasor: ComplexArray, error: FloatArray, expected: FloatArray | None
) -> FloatArray:
    """The measured phase, drawn towards the expected one as far as noise could explain the gap."""
    measured = np.angle(phasor)
    if expected is None:
        return measured
    gap, variance = wrap(expected - measured), (error / (np.abs(phasor) + TINY)) ** 2
    spread = variance + _PHASE_WANDER_RAD**2
    plausible = gap**2 < _SURPRISE**2 * spread
    return measured + gap * plausible * np.minimum(variance / spread, _MOST_MEMORY)


def _noise_covariance(read: IntArray, tone_bins: FloatArray, noise: FloatArray) -> FloatArray:
    """(bins, bins), for either part of a Hann transform, with each tone's own level of noise."""
    apart = np.abs(read[:, None] - read)
    correlation = np.append(_HANN_CORRELATION, 0)[np.minimum(apart, 3)] + _NUGGET * (apart == 0)
    level = noise[np.abs(read[:, None] - tone_bins).argmin(axis=1)]
    return correlation * np.outer(level, level)


def _variances(weights: FloatArray, covariance: FloatArray) -> FloatArray:
    """The variance of each weighted sum, averaged over the two layers."""
    return ((weights @ covariance) * weights).sum(axis=2).mean(axis=0)
