"""From a capture to the bits of its OFDM frames.

For each frame, the training symbols give the sender's clock, the channel and the noise. The frame
is then resampled on that clock, and what drift is left is followed on the receiver's decisions.
"""

import cmath
from collections.abc import Iterator

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from lifilab.core.waveform import Waveform
from lifilab.link.constellations import axis_bits, bits_of
from lifilab.link.modem import ReceivedFrame
from lifilab.link.ofdm import (
    COUNT_BITS,
    FFT_SIZE,
    LEAD_SYMBOLS,
    PREFIX,
    SCRAMBLER_BITS,
    SYMBOL,
    TRAINING_SYMBOLS,
    Ofdm,
    scrambled,
)
from lifilab.link.preamble import PreambleFinder
from lifilab.link.resampling import Resampler
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.kernels import kernel

_EARLY = 10  # Samples of the prefix that are left for what arrives before the channel's peak.
_MARGIN = 2 * SYMBOL  # Either side of a frame, for the high-pass filter to settle in.
_CLOCK_SPREAD = 3e-4  # What is expected of two crystals, when noise hides the answer.
_NOISE_NEIGHBOURS = 5  # Subcarriers that share a noise estimate.
_CHANNEL_MEMORY = 128  # Symbols. Estimating over these costs 0.02 dB.
_CHANGE_GAIN, _TREND_GAIN = 0.6, 0.15  # A second-order loop that settles in a few symbols.
_SUBCARRIERS_A_TERM = 45  # Of the polynomial that it steers, which then costs about 0.06 dB.


class OfdmReceiver:
    """Reads the frames of `modem` in a capture at any rate."""

    def __init__(self, modem: Ofdm, capture: Waveform) -> None:
        self._modem = modem
        self._volts_per_unit = capture.volts_per_unit
        self._capture = Resampler(capture.samples, capture.sample_rate_hz / modem.rate_hz)
        self._radians = 2 * np.pi * modem.subcarriers / FFT_SIZE
        degree = max(len(modem.subcarriers) // _SUBCARRIERS_A_TERM - 1, 1)
        across = np.interp(modem.subcarriers, modem.subcarriers[[0, -1]], [-1, 1])
        self._basis = np.ascontiguousarray(np.polynomial.legendre.legvander(across, degree))
        band = (modem.subcarriers[0] - 0.5) / FFT_SIZE, (modem.subcarriers[-1] + 0.5) / FFT_SIZE
        self._finder = PreambleFinder(modem.synthesize(modem.training), band)

    def frames(self, sent_bits: IntArray | None = None) -> Iterator[ReceivedFrame]:
        """With `sent_bits`, which every frame starts with, no decision need be trusted."""
        after = 0.0
        while (start := self._finder.find(self._capture, after)) is not None:
            step = self._refined_step(start, self._refined_step(start, self._capture.step))
            symbols, scrambler = self._header(start, step)
            end = start + (LEAD_SYMBOLS + symbols) * SYMBOL * step
            after = start + LEAD_SYMBOLS * SYMBOL * step
            whole = start >= -PREFIX * step and end <= len(self._capture.samples) + _EARLY * step
            if whole and symbols <= self._modem.most_symbols:
                yield self._frame(start, step, symbols, scrambler, sent_bits)
                after = end

    def spectra(self, start: float, step: float, symbols: int) -> np.ndarray:
        """(symbols, FFT_SIZE / 2 + 1), in the capture's own units."""
        size = scipy.fft.next_fast_len(symbols * SYMBOL + 2 * _MARGIN, real=True)
        samples = self._capture.take(start - _MARGIN * step, size, step)
        samples = _high_pass(samples, (self._modem.subcarriers[0] - 1) / FFT_SIZE)
        windows = samples[_MARGIN + PREFIX - _EARLY :][: symbols * SYMBOL].reshape(symbols, -1)
        return scipy.fft.rfft(windows[:, :FFT_SIZE])

    def _received(self, start: float, step: float, symbols: int) -> np.ndarray:
        return self.spectra(start, step, symbols).take(self._modem.subcarriers, axis=1)

    def _train(self, received: np.ndarray) -> tuple[np.ndarray, FloatArray]:
        """Each subcarrier's gain and SNR."""
        gains = received[:TRAINING_SYMBOLS] * self._modem.training.conj()
        channel = gains.mean(axis=0) + np.float32(1e-20)
        noise = uniform_filter1d(gains.var(axis=0, ddof=1).astype(float), _NOISE_NEIGHBOURS)
        power = np.abs(channel).astype(float) ** 2
        return channel, power / np.maximum(noise, 1e-9 * power)

    def _refined_step(self, start: float, step: float) -> float:
        """A clock error delays each training symbol more than the last, which tilts its phase."""
        received = self._received(start, step, TRAINING_SYMBOLS)
        channel, snr = self._train(received)
        phases = np.angle(received * (self._modem.training * channel).conj())
        times = SYMBOL * (np.arange(TRAINING_SYMBOLS) - (TRAINING_SYMBOLS - 1) / 2)
        # Least squares, with a phase variance of 1 / (2 SNR), and a prior about the nominal step.
        information = 2 * (times @ times) * (snr @ self._radians**2)
        evidence = -2 * times @ phases @ (snr * self._radians)
        prior = (self._capture.step / step - 1) / _CLOCK_SPREAD**2
        return float(step * (1 + (evidence + prior) / (information + 1 / _CLOCK_SPREAD**2)))

    def _header(self, start: float, step: float) -> tuple[int, int]:
        received = self._received(start, step, LEAD_SYMBOLS)
        channel, snr = self._train(received)
        votes = snr * (received[-1] / channel).real * self._modem.header_signs
        places = np.arange(len(votes)) % (COUNT_BITS + SCRAMBLER_BITS)
        number = sum(1 << int(place) for place in np.flatnonzero(np.bincount(places, votes) > 0))
        return (number >> SCRAMBLER_BITS) + 1, number % (1 << SCRAMBLER_BITS)

    def _frame(
        self, start: float, step: float, symbols: int, scrambler: int, sent_bits: IntArray | None
    ) -> ReceivedFrame:
        modem = self._modem
        received = self._received(start, step, LEAD_SYMBOLS + symbols)
        channel, snr = self._train(received)
        rms = np.linalg.norm(received, axis=0) / np.sqrt(len(received))
        known = modem.lead(symbols, scrambler)[TRAINING_SYMBOLS:]
        if sent_bits is not None:
            known = np.vstack([known, modem.ideal_points(sent_bits, scrambler)])
        widths = axis_bits(modem.bits)
        tops = (2.0**widths - 1).astype(np.float32)
        points = received[TRAINING_SYMBOLS:]
        weighted = snr[:, None] * self._basis
        projection = weighted @ np.linalg.pinv(self._basis.T @ weighted)
        change = self._basis @ _follow(
            points, known, channel, self._basis, projection, modem.level_rms, tops, TRAINING_SYMBOLS
        )
        delay = -(snr * self._radians) @ change.imag / (snr @ self._radians**2)
        points = points[1:]
        bits = bits_of((points * modem.level_rms).view(np.float32), widths.ravel())
        step *= 1 + float(delay) / ((LEAD_SYMBOLS + symbols - TRAINING_SYMBOLS / 2) * SYMBOL)
        return ReceivedFrame(
            bits=scrambled(bits, scrambler),
            points=points,
            start=start,
            step=step,
            clock_ppm=1e6 * (self._capture.step / step - 1),
            gain=rms * abs(self._volts_per_unit) / modem.amplitudes,
            scrambler=scrambler,
        )


def _high_pass(samples: FloatArray, edge: float) -> FloatArray:
    """Removes all below half of `edge`, in cycles a sample, with no shift of phase.

    Flicker and tones would otherwise leak into every subcarrier, through the FFT's square window.
    """
    spectrum = scipy.fft.rfft(samples - samples.mean())
    count = round(edge * len(samples))
    spectrum[:count] *= np.sin(np.pi * np.maximum(np.arange(count) / count - 0.5, 0)) ** 2
    return scipy.fft.irfft(spectrum, len(samples))


@kernel
def _follow(
    points: np.ndarray,
    known: np.ndarray,
    channel: np.ndarray,
    basis: FloatArray,
    projection: FloatArray,
    level_rms: FloatArray,
    tops: FloatArray,
    trained: int,
) -> np.ndarray:
    """Equalise (symbols, subcarriers) `points` in place, and return the last smooth change.

    The first symbols are `known`, and the rest are decided, with the outermost levels of each
    axis at `tops`. The errors slowly refine each subcarrier's `channel`, from where so
    many `trained` symbols left it. They also quickly steer a change in its logarithm that is smooth
    across the band, such as a delay or a fade. That is a sum of the (subcarriers, terms) `basis`,
    onto which `projection` fits the errors.
    """
    change, trend, residual = np.zeros((3, basis.shape[1]), np.complex128)
    for symbol, row in enumerate(points):
        share = 1 / min(trained + symbol + 1, _CHANNEL_MEMORY)
        residual[:] = 0
        for k in range(len(row)):
            logarithm = 0j
            for term in range(len(change)):
                logarithm += basis[k, term] * change[term]
            gain = channel[k] * cmath.exp(logarithm)
            point = row[k] = row[k] * np.conj(gain) * (1 / (gain.real**2 + gain.imag**2 + 1e-300))
            if symbol < len(known):
                ideal = known[symbol, k]
            else:
                real = _nearest(point.real * level_rms[k], tops[k, 0])
                imaginary = _nearest(point.imag * level_rms[k], tops[k, 1])
                ideal = complex(real / level_rms[k], imaginary / level_rms[k])
            error = (point - ideal) * np.conj(ideal)
            limited = error * (1 / max(1.0, abs(error.real) + abs(error.imag)))  # Against glitches.
            channel[k] *= 1 + share * (error if symbol < len(known) else limited)
            for term in range(len(change)):
                residual[term] += projection[k, term] * limited
        trend += _TREND_GAIN * residual
        change += trend + _CHANGE_GAIN * residual
    return change


@kernel
def _nearest(level: float, top: float) -> float:
    return min(max(2 * np.rint((level + top) / 2) - top, -top), top)
