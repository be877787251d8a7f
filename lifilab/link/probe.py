"""The probe: a waveform that measures a link.

It is an OFDM frame of known QPSK, which gives each subcarrier's gain and SNR, and then a staircase
with a small tone riding on it. The tone's size on each step is the slope of the LED's curve there,
which neither AC coupling at the receiver nor ambient light can change.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter1d

from lifilab.core.waveform import Waveform
from lifilab.errors import InputError
from lifilab.link.drive_curve import DriveCurve
from lifilab.link.modem import ReceivedFrame, require_modem, score
from lifilab.link.ofdm import FFT_SIZE, LEAD_SYMBOLS, SYMBOL, Ofdm
from lifilab.link.ofdm_receiver import OfdmReceiver
from lifilab.link.response import LinkResponse
from lifilab.support.arrays import FloatArray, IntArray

SYMBOLS = 48
# Up on the even steps and down on the odd ones, so that the level never jumps far.
_STEPS = np.array([8, 10, 12, 14, 15, 13, 11, 9, 7, 5, 3, 1, 0, 2, 4, 6])
OVERHEAD_SYMBOLS = LEAD_SYMBOLS + len(_STEPS)
_TONE_ABOVE_FIRST = 8  # Subcarriers: clear of the steps' own spectrum, and low in the band.
_HANN_NOISE_GAIN = 3 / 8
_SNR_NEIGHBOURS = 9
_OUTLIER_DEVIATIONS = 3
_MOST_FRAMES = 16


@dataclass(frozen=True)
class Probe:
    """For `modem` at `rate_hz`, with `symbols` of known data above `low_hz`."""

    rate_hz: float
    modem: str = "dco"
    low_hz: float = 0.0
    symbols: int = SYMBOLS

    def __post_init__(self) -> None:
        object.__setattr__(self, "modem", require_modem(self.modem))
        if not 0 < self.rate_hz < math.inf:
            raise InputError("the sample rate must be positive", setting="rate_hz")

    def samples(self) -> FloatArray:
        """One period, as float32 from -1 to 1."""
        size = 1 / len(_STEPS)
        tone = size * np.sin(2 * np.pi * self._tone_bin * np.arange(SYMBOL) / FFT_SIZE)
        staircase = (2 * _STEPS[:, None] + 1) * size - 1 + tone
        return np.concatenate([self._ofdm.modulate(self._bits), staircase.ravel()], dtype="f4")

    def measure(self, captures: Iterable[Waveform]) -> LinkResponse | None:
        """The mean over the probes in these captures, or None if they hold no whole one."""
        frames: list[ReceivedFrame] = []
        staircases = []
        for capture in captures:
            receiver = OfdmReceiver(self._ofdm, capture)
            for frame in receiver.frames(self._bits):
                if len(frame.bits) == len(self._bits):
                    frames.append(frame)
                    start = frame.start + (LEAD_SYMBOLS + self.symbols) * SYMBOL * frame.step
                    if start + (len(_STEPS) * SYMBOL - 8) * frame.step < len(capture.samples):
                        spectra = receiver.spectra(start, frame.step, len(_STEPS))
                        staircases.append(spectra * capture.volts_per_unit)
                if len(frames) >= _MOST_FRAMES:
                    break
        if not frames:
            return None
        noise = np.mean([score(self._ofdm, f, self._bits).error_power for f in frames], axis=0)
        snr = 1 / _smoothed(noise, self.symbols)
        gain = np.array([frame.gain for frame in frames], float).mean(axis=0) / np.sqrt(1 + 1 / snr)
        return LinkResponse(
            modem=self.modem,
            rate_hz=self.rate_hz,
            subcarriers=self._ofdm.subcarriers,
            gain=gain,
            snr=snr,
            clock_ppm=float(np.mean([frame.clock_ppm for frame in frames])),
            curve=self._curve(np.array(staircases), gain) if staircases else None,
        )

    def _curve(self, spectra: np.ndarray, gain: FloatArray) -> DriveCurve:
        """From (probes, steps, bins). A Hann window keeps the steps' edges out of other bins."""
        windowed = spectra / 2 - (np.roll(spectra, 1, axis=2) + np.roll(spectra, -1, axis=2)) / 4
        tones = windowed[..., self._tone_bin]
        # Along the tone's mean phase, noise adds no slope where the LED is dark or saturated.
        slopes = np.mean(tones * tones.sum(axis=1, keepdims=True).conj(), axis=0).real
        light = np.append(0, np.cumsum(slopes[np.argsort(_STEPS)], dtype=float))
        powers = np.abs(windowed[..., self._ofdm.subcarriers]) ** 2
        noise = np.median(powers, axis=(0, 1)) / math.log(2) / _HANN_NOISE_GAIN
        near_tone = np.abs(self._ofdm.subcarriers - self._tone_bin) <= 1
        noise[near_tone] = np.median(noise[~near_tone][: 2 * _TONE_ABOVE_FIRST])
        # `gain` is that of the bent LED. Scale it to the straight one's, which the tone gives.
        straight = np.abs(tones.mean(axis=1)).mean() * 4 * len(_STEPS) / FFT_SIZE
        gain = gain * straight / gain[near_tone].mean()
        snr = (gain * self._ofdm.amplitudes) ** 2 / (noise + 1e-30)
        return DriveCurve(np.linspace(0, 1, len(light)), light / light[-1], snr)

    @cached_property
    def _ofdm(self) -> Ofdm:
        return Ofdm.uniform(self.rate_hz, 2, self.low_hz, aco=self.modem == "aco")

    @property
    def _bits(self) -> IntArray:
        return np.zeros(self.symbols * int(self._ofdm.bits.sum()), np.uint8)

    @property
    def _tone_bin(self) -> int:
        return int(self._ofdm.subcarriers[0]) + _TONE_ABOVE_FIRST


def _smoothed(noise: FloatArray, symbols: int) -> FloatArray:
    """Neighbours share their estimates, but a subcarrier that is clearly worse keeps its own."""
    logs = np.log(noise)
    smooth = uniform_filter1d(logs, _SNR_NEIGHBOURS, mode="nearest")
    worse = logs - smooth > _OUTLIER_DEVIATIONS / math.sqrt(symbols)
    ordinary = uniform_filter1d(np.where(worse, smooth, logs), _SNR_NEIGHBOURS, mode="nearest")
    return np.exp(np.where(worse, logs, ordinary))
