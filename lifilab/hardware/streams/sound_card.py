"""A sound card's inputs as a stream, and its outputs as a modulator."""

import math

import numpy as np

from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.modulator import Output, PlayLimits
from lifilab.hardware.streams.cards import LATENCY_MARGIN, find_card
from lifilab.hardware.streams.feed import BACKLOG_S, Backlog
from lifilab.rig.instruments import CARD_RATE_HZ, SOUND_CARD, ModulatorSettings
from lifilab.rig.rig import Rig
from lifilab.rig.tones import PASSBAND
from lifilab.support.arrays import FloatArray

_FULL_SCALE = 0.999  # A 16-bit converter's highest code is just under 1.
_TONE_PEAK = 0.9  # The wave between two samples may rise above both.
_TONE_LOOP_S = 0.25  # Rounding the loop to whole samples then moves its tone by under 50 ppm.
_LONGEST_LOOP_S = 30.0
_CLOCK_TOLERANCE = 1e-4  # A crystal's.


class CardFeed:
    """A `Feed` with a column for each of the rig's channels."""

    def __init__(self, rig: Rig) -> None:
        settings = rig.scope
        self._columns = np.subtract(rig.channels, 1)
        self._blocks: Backlog[FloatArray] = Backlog(BACKLOG_S * settings.sample_rate_hz)
        card = find_card(settings.address)
        self._input = card.record(max(rig.channels), settings.sample_rate_hz, self._keep)
        self.identity = f"sound card {self._input.name}"
        self.latency_s = LATENCY_MARGIN * self._input.latency_s

    def take(self) -> list[FloatArray | None]:
        if not (blocks := self._blocks.take()) and not self._input.running:
            raise InstrumentError(f"{self.identity} has stopped; check its cable")
        return blocks

    def clipped(self, samples: FloatArray) -> bool:
        return bool(samples.max() >= _FULL_SCALE or samples.min() <= -_FULL_SCALE)

    def damaged(self, window: FloatArray) -> bool:
        return False

    def why_silent(self) -> str:
        return f"{self.identity} gives no samples; check its cable, and that programs may record"

    def close(self) -> None:
        self._input.close()

    def _keep(self, block: FloatArray, after_loss: bool) -> None:
        own = block[:, self._columns]  # A copy, since the card reuses its block.
        self._blocks.put(own, len(own), after_loss)


class CardModulator:
    """A `Modulator` and a `Player` on a card's outputs. An LED that is off gets silence."""

    clock_tolerance = _CLOCK_TOLERANCE

    def __init__(self, rig: Rig, settings: ModulatorSettings) -> None:
        usual_hz = rig.scope.sample_rate_hz if rig.scope.driver == SOUND_CARD else CARD_RATE_HZ
        self._name, self._rate_hz = settings.name, settings.sample_rate_hz or usual_hz
        wired = [channel for board, channel in rig.wiring().values() if board == settings.name]
        self._output = find_card(settings.port).play(max(wired), self._rate_hz)
        self.identity = f"sound card {self._output.name} at {self._rate_hz:,.0f} Sa/s"
        self.play_limits = PlayLimits(2, round(_LONGEST_LOOP_S * self._rate_hz), self._rate_hz)

    def set(self, channel: int, output: Output) -> Output:
        if output.tone_hz > PASSBAND * self._rate_hz:
            raise InputError(
                f"modulator {self._name} cannot make {output.tone_hz:g} Hz at {self._rate_hz:g} "
                "Sa/s; lower the tone, or raise the modulator's sample_rate_hz"
            )
        cycles = math.ceil(_TONE_LOOP_S * output.tone_hz)
        length = round(cycles * self._rate_hz / output.tone_hz)
        samples = pulse_train(length, cycles, output.duty) if output.on else np.zeros(1)
        self._output.loop(channel, samples)
        return Output(cycles * self._rate_hz / length, output.duty, output.on)

    def play(self, channel: int, drive: FloatArray, rate_hz: float) -> float:
        """The card smooths between samples. A slower waveform is resampled to the card's rate."""
        length = round(len(drive) * self._rate_hz / rate_hz)
        if length > self.play_limits.most_points:
            raise InputError(f"a sound card repeats waveforms of at most {_LONGEST_LOOP_S:g} s")
        samples = 2 * drive - 1
        if length != len(drive):
            from scipy.signal import resample  # Slow to import, and seldom needed.

            samples = np.clip(resample(samples, length), -1, 1)
        self._output.loop(channel, samples)
        return self._rate_hz * len(drive) / length

    def verify(self) -> None:
        self._output.verify()

    def close(self) -> None:
        self._output.close()


def pulse_train(length: int, cycles: int, duty: float) -> FloatArray:
    """(length,): whole cycles of a square wave, with no mean, and a peak near full scale.

    Harmonics above the card's band are left out, since they would alias onto other tones.
    """
    orders = np.arange(1, int(PASSBAND * length / cycles + 0.01) + 1)
    series = np.zeros(length // 2 + 1)
    series[orders * cycles] = np.sinc(duty * orders)
    wave = np.fft.irfft(series, length)
    return _TONE_PEAK * wave / np.abs(wave).max()
