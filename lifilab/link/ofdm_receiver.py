"""From a capture to the bits of its OFDM frames.

For each frame, the training symbols give the sender's clock, the channel and the noise. The frame
is then resampled on that clock, and what drift is left is followed on the receiver's decisions.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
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
from lifilab.support.kernels import kernel, subkernel

_EARLY = 10  # Samples of the prefix that are left for what arrives before the channel's peak.
_MARGIN = 2 * SYMBOL  # Either side of a block, for the high-pass filter to settle in.
_BLOCK = 8192
_HOP = _BLOCK - 2 * _MARGIN
_CLOCK_SPREAD = 3e-4  # What is expected of two crystals, when noise hides the answer.
_CLOCK_REFINEMENTS = 2
_NOISE_NEIGHBOURS = 5  # Subcarriers that share a noise estimate.
_CHANNEL_MEMORY = 128  # Symbols. Estimating over these costs 0.02 dB.
_CHANGE_GAIN, _TREND_GAIN = 0.6, 0.15  # A second-order loop that settles in a few symbols.
_SUBCARRIERS_A_TERM = 45  # Of the polynomial that it steers, which then costs about 0.06 dB.


class OfdmReceiver:
    """Reads the frames of `modem` in a capture at any rate."""

    def __init__(self, modem: Ofdm, capture: Waveform) -> None:
        self._modem = modem
        self._volts_per_unit = capture.volts_per_unit
        self._capture = Resampler.at_rate(capture, modem.rate_hz)
        self._radians = 2 * np.pi * modem.subcarriers / FFT_SIZE
        degree = max(len(modem.subcarriers) // _SUBCARRIERS_A_TERM - 1, 1)
        across = np.interp(modem.subcarriers, modem.subcarriers[[0, -1]], [-1, 1])
        self._basis = np.polynomial.legendre.legvander(across, degree).T.astype(np.float32, "C")
        band = (modem.subcarriers[0] - 0.5) / FFT_SIZE, (modem.subcarriers[-1] + 0.5) / FFT_SIZE
        self._finder = PreambleFinder(modem.synthesize(modem.training), band)

    def frames(self, sent_bits: IntArray | None = None) -> Iterator[ReceivedFrame]:
        """With `sent_bits`, which every frame starts with, no decision need be trusted."""
        after = 0.0
        while (start := self._finder.find(self._capture, after)) is not None:
            step = self._capture.step
            for _ in range(_CLOCK_REFINEMENTS):
                lead = self._received(start, step, LEAD_SYMBOLS)
                step = self._refined_step(lead, step)
            symbols, scrambler = self._header(lead)
            end = start + (LEAD_SYMBOLS + symbols) * SYMBOL * step
            after = start + LEAD_SYMBOLS * SYMBOL * step
            whole = start >= -PREFIX * step and end <= len(self._capture.samples) + _EARLY * step
            if whole and symbols <= self._modem.most_symbols:
                yield self._frame(start, step, symbols, scrambler, sent_bits)
                after = end

    def spectra(self, start: float, step: float, symbols: int) -> np.ndarray:
        """(symbols, FFT_SIZE / 2 + 1), in the capture's own units."""
        size = math.ceil((symbols + 1) * SYMBOL / _HOP) * _HOP + 2 * _MARGIN
        samples = self._capture.take(start - _MARGIN * step, size, step)
        samples = _high_pass(samples, (self._modem.subcarriers[0] - 1) / FFT_SIZE)
        windows = samples[PREFIX - _EARLY :][: symbols * SYMBOL].reshape(symbols, -1)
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

    def _refined_step(self, received: np.ndarray, step: float) -> float:
        """A clock error delays each training symbol more than the last, which tilts its phase."""
        channel, snr = self._train(received)
        phases = np.angle(received[:TRAINING_SYMBOLS] * (self._modem.training * channel).conj())
        times = SYMBOL * (np.arange(TRAINING_SYMBOLS) - (TRAINING_SYMBOLS - 1) / 2)
        # Least squares, with a phase variance of 1 / (2 SNR), and a prior about the nominal step.
        information = 2 * (times @ times) * (snr @ self._radians**2)
        evidence = -2 * times @ phases @ (snr * self._radians)
        prior = (self._capture.step / step - 1) / _CLOCK_SPREAD**2
        return float(step * (1 + (evidence + prior) / (information + 1 / _CLOCK_SPREAD**2)))

    def _header(self, received: np.ndarray) -> tuple[int, int]:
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
        rms = np.sqrt(np.vecdot(received.T, received.T).real / len(received))
        known = modem.lead(symbols, scrambler)[TRAINING_SYMBOLS:]
        if sent_bits is not None:
            known = np.vstack([known, modem.ideal_points(sent_bits, scrambler)])
        delay = self._equalize(received[TRAINING_SYMBOLS:], known, channel, snr)
        points = received[LEAD_SYMBOLS:]
        levels = points.view(np.float32) * modem.level_rms.repeat(2)
        bits = bits_of(levels, axis_bits(modem.bits).ravel())
        step *= 1 + delay / ((LEAD_SYMBOLS + symbols - TRAINING_SYMBOLS / 2) * SYMBOL)
        return ReceivedFrame(
            bits=scrambled(bits, scrambler),
            points=points,
            start=start,
            step=step,
            clock_ppm=1e6 * (self._capture.step / step - 1),
            gain=rms * abs(self._volts_per_unit) / modem.amplitudes,
            scrambler=scrambler,
        )

    def _equalize(
        self, points: np.ndarray, known: np.ndarray, channel: np.ndarray, snr: FloatArray
    ) -> float:
        """Equalise `points` in place. Returns the delay that built up over them, in samples."""
        basis, level_rms = self._basis, self._modem.level_rms
        tops = (2.0 ** axis_bits(self._modem.bits).T - 1).astype(np.float32, "C")
        weighted = snr * basis
        projection = (np.linalg.pinv(weighted @ basis.T) @ weighted).astype(np.float32)
        state = _FollowerState(
            channel,
            *np.zeros((3, len(channel)), np.complex64),
            *np.zeros((2, len(basis)), np.complex64),
        )
        _follow(points, known, basis, projection, level_rms, tops, TRAINING_SYMBOLS, state)
        phase = state.change.imag @ basis
        return float(-(snr * self._radians) @ phase / (snr @ self._radians**2))


def _high_pass(samples: FloatArray, edge: float) -> FloatArray:
    """Removes all below half of `edge`, in cycles a sample, with no shift of phase.

    Flicker and tones would otherwise leak into every subcarrier, through the FFT's square window.
    The samples are filtered in overlapping blocks, and lose a margin at each end.
    """
    spectra = scipy.fft.rfft(sliding_window_view(samples, _BLOCK)[::_HOP])
    count = round(edge * _BLOCK)
    gains = np.sin(np.pi * np.maximum(np.arange(count) / count - 0.5, 0)) ** 2
    spectra[:, :count] *= gains.astype(np.float32)
    return scipy.fft.irfft(spectra)[:, _MARGIN:-_MARGIN].ravel()


class _FollowerState(NamedTuple):
    """What `_follow` writes to. The first four are (subcarriers,), and the last two (terms,)."""

    channel: np.ndarray
    ideals: np.ndarray
    errors: np.ndarray
    steps: np.ndarray
    change: np.ndarray
    trend: np.ndarray


@kernel
def _follow(
    points: np.ndarray,
    known: np.ndarray,
    basis: FloatArray,
    projection: FloatArray,
    level_rms: FloatArray,
    tops: FloatArray,
    trained: int,
    state: _FollowerState,
) -> None:
    """Equalise (symbols, subcarriers) `points` in place, while following the channel.

    The first symbols are `known`, and the rest are decided, with each axis's outermost level at
    its one of the (2, subcarriers) `tops`. The errors slowly refine each subcarrier's `channel`,
    from where so many `trained` symbols left it. They also quickly steer a `change` in its
    logarithm that is smooth across the band, such as a delay or a fade. That is a sum of the
    (terms, subcarriers) `basis`, onto which `projection` fits the errors.
    """
    one = np.float32(1)
    channel, ideals, errors, steps, change, trend = state
    for symbol in range(len(points)):
        row = points[symbol]
        for k in range(len(row)):
            power = channel[k].real * channel[k].real + channel[k].imag * channel[k].imag
            row[k] = _scaled(row[k] * channel[k].conjugate(), one / (power + np.float32(1e-36)))
            real = _nearest(row[k].real * level_rms[k], tops[0, k])
            imaginary = _nearest(row[k].imag * level_rms[k], tops[1, k])
            ideals[k] = _scaled(complex(real, imaginary), one / level_rms[k])
        if symbol < len(known):
            for k in range(len(row)):
                ideals[k] = known[symbol, k]

        share = np.float32(1 / min(trained + symbol + 1, _CHANNEL_MEMORY))
        for k in range(len(row)):
            error = (row[k] - ideals[k]) * ideals[k].conjugate()
            # A glitch must count for no more than a wrong decision.
            errors[k] = _scaled(error, one / max(one, abs(error.real) + abs(error.imag)))
            steps[k] = _scaled(error if symbol < len(known) else errors[k], share)

        for term in range(len(basis)):
            residual = np.complex64(0)
            for k in range(len(row)):
                residual += _scaled(errors[k], projection[term, k])
            trend[term] += _TREND_GAIN * residual
            step = np.complex64(trend[term] + _CHANGE_GAIN * residual)
            change[term] += step
            for k in range(len(row)):
                steps[k] += _scaled(step, basis[term, k])
        for k in range(len(row)):
            channel[k] += channel[k] * steps[k]


@subkernel
def _scaled(value: complex, factor: float) -> complex:
    """Keeps single precision, which the processor takes many of at once."""
    return complex(value.real * factor, value.imag * factor)


@subkernel
def _nearest(level: float, top: float) -> float:
    rank = np.rint((level + top) * np.float32(0.5))
    return min(max(rank + rank - top, -top), top)
