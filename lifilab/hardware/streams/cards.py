"""A sound card as its drivers see it: a real one, or one that a simulator has plugged in."""

import time
from typing import Protocol

import numpy as np

from lifilab.errors import InstrumentError
from lifilab.hardware.streams.portaudio import OnBlock, PortAudioStream
from lifilab.support.arrays import FloatArray

# Systems report their own buffer, but not the converters' or a sound server's.
LATENCY_MARGIN = 2.0
_STALLED_S = 1.0  # An output that asks for no samples for this long has gone.


class CardInput(Protocol):
    """A running input, which hands its samples to an `OnBlock`."""

    name: str
    latency_s: float

    @property
    def running(self) -> bool: ...

    def close(self) -> None: ...


class CardOutput(Protocol):
    """A running output, whose channels are silent until they are given a loop."""

    name: str

    def loop(self, channel: int, samples: FloatArray) -> None:
        """Repeat (samples,), between -1 and 1. It returns once they are on the wire."""

    def verify(self) -> None:
        """Raise `InstrumentError` if the output has stopped, or has had a break."""

    def close(self) -> None:
        """Fall silent."""


class Card(Protocol):
    """Opens the first `channels` of a card, in either direction."""

    def record(self, channels: int, rate_hz: float, on_block: OnBlock) -> CardInput: ...

    def play(self, channels: int, rate_hz: float) -> CardOutput: ...


VIRTUAL_CARDS: dict[str, Card] = {}
"""Cards that exist only in this process, by name."""


def find_card(name: str) -> Card:
    """The card that a rig names. A real one is looked for only as it is opened."""
    return VIRTUAL_CARDS.get(name) or _RealCard(name)


class _RealCard:
    def __init__(self, name: str) -> None:
        self._name = name

    def record(self, channels: int, rate_hz: float, on_block: OnBlock) -> CardInput:
        return PortAudioStream(self._name, False, channels, rate_hz, on_block)

    def play(self, channels: int, rate_hz: float) -> CardOutput:
        return _RealOutput(self._name, channels, rate_hz)


class _RealOutput:
    """Each block is made as the card asks for it, so the sound cannot outlive the program."""

    def __init__(self, name: str, channels: int, rate_hz: float) -> None:
        self._loops: list[FloatArray] = [np.zeros(1, np.float32)] * channels
        self._played = self._played_when_verified = 0
        self._verified_at, self._ran_dry = time.monotonic(), False
        self._stream = PortAudioStream(name, True, channels, rate_hz, self._fill)
        self.name, self._delay_s = self._stream.name, LATENCY_MARGIN * self._stream.latency_s

    def loop(self, channel: int, samples: FloatArray) -> None:
        if not np.array_equal(samples := samples.astype(np.float32), self._loops[channel - 1]):
            self._loops[channel - 1] = samples
            time.sleep(self._delay_s)

    def verify(self) -> None:
        now, stalled = time.monotonic(), False
        if now - self._verified_at > _STALLED_S:
            stalled = self._played == self._played_when_verified
            self._played_when_verified, self._verified_at = self._played, now
        if stalled or not self._stream.running:
            raise InstrumentError(f"the output of {self.name} has stopped; check its cable")
        if self._ran_dry:
            raise InstrumentError(f"the output of {self.name} paused, as the computer was too busy")

    def close(self) -> None:
        self._stream.close()

    def _fill(self, block: FloatArray, underflow: bool) -> None:
        self._ran_dry |= underflow and any(len(samples) > 1 for samples in self._loops)
        block[:] = 0
        for channel, samples in enumerate(self._loops):
            first = self._played % len(samples)
            block[:, channel] = samples[np.arange(first, first + len(block)) % len(samples)]
        self._played += len(block)
