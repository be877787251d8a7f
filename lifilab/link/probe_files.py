"""Probing a link through files, where the capture does not say how fast the probe was played."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.fft

from lifilab.core.waveform import Waveform
from lifilab.errors import InputError
from lifilab.link.modem import require_modem
from lifilab.link.ofdm import SYMBOL
from lifilab.link.probe import OVERHEAD_SYMBOLS, SYMBOLS, Probe
from lifilab.link.resampling import padded_slice
from lifilab.link.response import LinkResponse
from lifilab.support.arrays import FloatArray

_PERIOD = (OVERHEAD_SYMBOLS + SYMBOLS) * SYMBOL
_WINDOW = 1 << 19  # Block means in one search for the probe's repeat: 14 periods, or more.
_LEAST_DEVIATIONS = 7.0
_RATE_TOLERANCE = 3e-4  # More than two crystals differ by.
_SLOWEST_RATE_HZ = 1000
_QUARTER_CD_RATE_HZ = 11_025.0  # The one usual rate that has five digits.


def probe_waveform(rate_hz: float, modem: str = "dco") -> FloatArray:
    """(samples,) float32 from -1 to 1: the probe twice, so that its repeat shows its rate."""
    return np.tile(Probe(rate_hz, modem).samples(), 2)


def fit_probe(
    capture: Waveform, modem: str = "dco", probe_rate_hz: float | None = None
) -> LinkResponse:
    """The link's response, from a capture of `probe_waveform` at any rate."""
    modem = require_modem(modem)
    for rate_hz in [probe_rate_hz] if probe_rate_hz is not None else _likely_rates(capture):
        if response := Probe(rate_hz, modem).measure([capture]):
            return _at_true_rate(response, capture) if probe_rate_hz is None else response
    raise InputError(
        f"the capture holds no whole {modem} probe: check its channel and the probe's modem, or, "
        "if the capture is cut short, give the rate that the probe was played at",
        setting="probe_rate_hz",
    )


def _at_true_rate(response: LinkResponse, capture: Waveform) -> LinkResponse:
    """A probe is also found at a slightly wrong rate, where it shows a large clock error."""
    if abs(response.clock_ppm) < 1e6 * _RATE_TOLERANCE:
        return response
    rate_hz = _roundest(response.rate_hz * (1 + 1e-6 * response.clock_ppm))
    return Probe(rate_hz, response.modem).measure([capture]) or replace(response, rate_hz=rate_hz)


def _likely_rates(capture: Waveform) -> Iterator[float]:
    """Rates at which the capture repeats after one period, and lastly its own.

    Each octave of rates is searched in means of blocks of samples, so that the probe fills much
    of their band.
    """
    tried = set()
    for octave in range(math.ceil(math.log2(max(len(capture.samples) / _PERIOD, 2)))):
        block = 1 << octave
        for start in range(0, len(capture.samples), _WINDOW * block // 2):
            lag = _repeat(_block_means(capture, start, block))
            rate_hz = lag and _roundest(capture.sample_rate_hz * _PERIOD / (lag * block))
            if rate_hz >= _SLOWEST_RATE_HZ and rate_hz not in tried:
                tried.add(rate_hz)
                yield rate_hz
    if capture.sample_rate_hz >= _SLOWEST_RATE_HZ:
        yield capture.sample_rate_hz


def _block_means(capture: Waveform, start: int, block: int) -> FloatArray:
    count = min(_WINDOW, (len(capture.samples) - start) // block)
    at_once = max(_WINDOW // block, 1)
    parts = [
        padded_slice(capture.samples, start + done * block, min(at_once, count - done) * block)
        .reshape(-1, block)
        .mean(axis=1)
        for done in range(0, count, at_once)
    ]
    return np.concatenate(parts or [np.zeros(0)])


def _repeat(samples: FloatArray) -> int:
    """The lag, near a period, after which the samples repeat, or 0.

    An echo is a peak in the cepstrum, whatever the channel's slope and whatever tones are there.
    """
    if len(samples) < _PERIOD / 2:
        return 0
    size = scipy.fft.next_fast_len(len(samples) + 3 * _PERIOD, real=True)
    cepstrum = scipy.fft.irfft(
        np.log(np.abs(scipy.fft.rfft(samples - samples.mean(), size)) + 1e-30)
    )
    shortest = _PERIOD // 3
    near = cepstrum[shortest : 2 * _PERIOD + SYMBOL]
    return shortest + int(near.argmax()) if near.max() > _LEAST_DEVIATIONS * near.std() else 0


def _roundest(rate_hz: float) -> float:
    """The number with the fewest digits that a clock's error could have turned into this."""
    rounded = [_QUARTER_CD_RATE_HZ, *(float(f"{rate_hz:.{digits}g}") for digits in range(1, 6))]
    return next(round_hz for round_hz in rounded if abs(round_hz / rate_hz - 1) < _RATE_TOLERANCE)
