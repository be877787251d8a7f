"""OOK and PAM: square pulses, after a run of training symbols for the equaliser."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lifilab.core.waveform import Waveform
from lifilab.errors import InputError
from lifilab.link.constellations import bits_of, levels_of, pseudo_random_bits
from lifilab.link.equalizers import estimate_levels
from lifilab.link.modem import ReceivedFrame
from lifilab.link.preamble import PreambleFinder
from lifilab.link.resampling import Resampler
from lifilab.link.symbol_clock import SymbolClock
from lifilab.support.arrays import FloatArray, IntArray

SAMPLES_A_SYMBOL = 2
TRAINING_SYMBOLS = 2048
DATA_SYMBOLS = 30_720
_BAND = (0.005, 0.25)  # In cycles a sample: from above flicker to half the symbol rate.
_EYE_TRACES, _EYE_POINTS_A_SYMBOL = 200, 8


@dataclass(frozen=True, eq=False)
class Pam:
    """A `Modem` with `bits_per_symbol` of 1 for OOK. Every frame has `symbols` of data."""

    rate_hz: float
    bits_per_symbol: int = 1
    symbols: int = DATA_SYMBOLS

    @property
    def bits(self) -> IntArray:
        """(1,): the bits in a symbol."""
        return np.array([self.bits_per_symbol])

    @property
    def frequencies_hz(self) -> FloatArray:
        """(1,): half the symbol rate."""
        return np.array([self.rate_hz / SAMPLES_A_SYMBOL / 2])

    @property
    def gross_bps(self) -> float:
        """The rate of the data symbols' bits, before training and error correction."""
        return self.bits_per_symbol * self.rate_hz / SAMPLES_A_SYMBOL

    @property
    def frame_sizes(self) -> range:
        """The counts of bits that a frame can have."""
        size = self.symbols * self.bits_per_symbol
        return range(size, size + 1)

    def frame_samples(self, frame_bits: int) -> int:
        """The length of a frame that has so many bits."""
        return (TRAINING_SYMBOLS + self.symbols) * SAMPLES_A_SYMBOL

    def modulate(self, bits: IntArray) -> FloatArray:
        """One frame, as float32 from -1 to 1. The count of bits is one of `frame_sizes`."""
        if len(bits) not in self.frame_sizes:
            raise InputError(f"a frame has {self.frame_sizes[0]:,} bits, not {len(bits):,}")
        return self._pulses(np.concatenate([self._training, self._levels(bits, "scrambler")]))

    def receive(self, capture: Waveform) -> Iterator[ReceivedFrame]:
        """Every whole frame in the capture, in order."""
        resampler = Resampler.at_rate(capture, self.rate_hz)
        finder = PreambleFinder(self._pulses(self._training), _BAND)
        # The last symbol may be cut short, as the length is known only to within the clocks' error.
        length = (self.frame_samples(0) - SAMPLES_A_SYMBOL) * resampler.step
        after = 0.0
        while (start := finder.find(resampler, after)) is not None:
            if start + length * (1 - 1e-4) > len(capture.samples):
                return
            yield self._frame(resampler, start)
            after = start + length * (1 - 1e-3)

    def ideal_points(self, bits: IntArray, scrambler: int) -> np.ndarray:
        """(symbols, subcarriers): what a perfect link would have given for these bits."""
        return self._levels(bits, "scrambler")[:, None] / self._level_rms

    def _frame(self, capture: Resampler, start: float) -> ReceivedFrame:
        step = SAMPLES_A_SYMBOL * capture.step
        clock = SymbolClock(start + (step - capture.step) / 2, step)
        count, level_count = TRAINING_SYMBOLS + self.symbols, 1 << self.bits_per_symbol
        levels, _, clock = estimate_levels(
            capture.samples, clock, self._training, level_count, count
        )
        data = levels[TRAINING_SYMBOLS:, None]
        bits = bits_of(data, self.bits)
        return ReceivedFrame(
            bits=bits ^ pseudo_random_bits("scrambler", len(bits)),
            points=data / self._level_rms,
            start=start,
            step=clock.step / SAMPLES_A_SYMBOL,
            clock_ppm=1e6 * (step / clock.step - 1),
            eye=_eye(capture, clock),
        )

    @cached_property
    def _training(self) -> FloatArray:
        return self._levels(np.zeros(TRAINING_SYMBOLS * self.bits_per_symbol, np.uint8), "training")

    @property
    def _level_rms(self) -> float:
        return math.sqrt((4**self.bits_per_symbol - 1) / 3)

    def _levels(self, bits: IntArray, scrambler: str) -> FloatArray:
        return levels_of(bits ^ pseudo_random_bits(scrambler, len(bits)), self.bits).ravel()

    def _pulses(self, levels: FloatArray) -> FloatArray:
        return np.repeat(levels / ((1 << self.bits_per_symbol) - 1), SAMPLES_A_SYMBOL)


def _eye(capture: Resampler, clock: SymbolClock) -> FloatArray:
    """Before equalisation, from one symbol before a symbol's centre to one after."""
    count = (_EYE_TRACES + 1) * _EYE_POINTS_A_SYMBOL + 1
    samples = capture.take(clock.start, count, clock.step / _EYE_POINTS_A_SYMBOL)
    traces = np.lib.stride_tricks.sliding_window_view(samples, 2 * _EYE_POINTS_A_SYMBOL + 1)
    return (traces[::_EYE_POINTS_A_SYMBOL] - samples.mean()) / (samples.std() + 1e-30)
