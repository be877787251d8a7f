"""Feeding an equaliser from a capture, a stretch of symbols at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lifilab.link.resampling import Resampler, padded_slice
from lifilab.link.symbol_clock import SymbolClock
from lifilab.link.training import REACH
from lifilab.support.arrays import FloatArray

_GLITCH_DEVIATIONS = 8  # Samples are limited to this, since Volterra terms cube them.
_PULSE_REACH = 8  # Symbols either side of a pulse's centre that hold its edges.
_TIMING_GAIN, _RATE_GAIN = 0.4, 0.04  # A second-order loop, about critically damped.
_CLOCK_REFINEMENTS = 3


class SymbolReader:
    """For a capture with one sample to a symbol. `known` are the training symbols' levels."""

    stride = 1
    symbols_at_once = 4096

    def __init__(self, samples: NDArray[Any], clock: SymbolClock, known: FloatArray) -> None:
        self.clock = clock
        self._samples = samples
        training = self._take(clock.start, len(known))
        self._mean, self._deviation = training.mean(), training.std()

    def read(self, symbols: int) -> FloatArray:
        """Standardised samples of the next symbols, and of `REACH` more on either side."""
        values = self._take(self.clock.start - REACH * self.clock.step, symbols + 2 * REACH)
        values -= self._mean
        values /= self._deviation
        return values.clip(-_GLITCH_DEVIATIONS, _GLITCH_DEVIATIONS, out=values)

    def advance(self, inputs: FloatArray, estimates: FloatArray) -> None:
        """Move past the symbols that were read as `inputs`, and gave these estimates."""
        self.clock = SymbolClock(self.clock.start + len(estimates), 1)

    def _take(self, start: float, symbols: int) -> FloatArray:
        return padded_slice(self._samples, round(start), symbols)


class RetimingReader(SymbolReader):
    """For a faster capture. It gives two samples to a symbol, and follows the sender's clock.

    Timing is judged against the pulse that was seen in training. The equaliser's own error would
    not do: its weights can absorb any delay, so the two would wander off together.
    """

    stride = 2
    symbols_at_once = 512

    def __init__(self, samples: NDArray[Any], clock: SymbolClock, known: FloatArray) -> None:
        self._resampler = Resampler(samples, clock.step / 2)
        self._top = known.max()
        super().__init__(samples, clock, known)
        for _ in range(_CLOCK_REFINEMENTS):
            self._learn_pulse_and_rate(known)

    def advance(self, inputs: FloatArray, estimates: FloatArray) -> None:
        start, step = self.clock
        shift = 0.0
        if len(estimates) == self.symbols_at_once:
            residual, slope = self._against_pulses(inputs, estimates.clip(-self._top, self._top))
            shift = float(np.clip(residual @ slope / (slope @ slope + 1e-9), -1, 1)) * step / 2
        self.clock = SymbolClock(
            start + len(estimates) * step + _TIMING_GAIN * shift,
            step + _RATE_GAIN * shift / len(estimates),
        )

    def _learn_pulse_and_rate(self, known: FloatArray) -> None:
        """One Gauss-Newton step on the clock's rate, about the middle of the training symbols."""
        inputs = self.read(len(known))
        margin = 2 * (REACH - _PULSE_REACH)
        self._pulse = np.correlate(inputs[margin:-margin], _impulses(known)) / (known @ known)
        residual, slope = self._against_pulses(inputs, known)
        change = slope * (np.arange(len(slope)) - len(slope) / 2)
        extra = float(residual @ change / (change @ change)) * self.clock.step
        self.clock = SymbolClock(self.clock.start - extra * len(known) / 2, self.clock.step + extra)

    def _against_pulses(
        self, inputs: FloatArray, levels: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """What the levels' pulses leave of the samples, and what a sample's delay would leave."""
        expected = np.convolve(_impulses(levels), self._pulse, "valid")
        margin = 2 * (REACH + _PULSE_REACH)
        return inputs[margin:-margin] - expected, -np.gradient(expected)

    def _take(self, start: float, symbols: int) -> FloatArray:
        return self._resampler.take(start, 2 * symbols, self.clock.step / 2)


def _impulses(levels: FloatArray) -> FloatArray:
    impulses = np.zeros(2 * len(levels), np.float32)
    impulses[::2] = levels
    return impulses
