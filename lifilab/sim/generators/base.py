"""What all simulated generators share: the channels' settings, and the volts that they give."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np

from lifilab.rig.instruments import ModulatorSettings
from lifilab.sim import scpi
from lifilab.sim.scene import Scene
from lifilab.sim.scpi import Refused, ScpiDevice
from lifilab.support.arrays import FloatArray

SINE, SQUARE, ARBITRARY = "sine", "square", "arbitrary"
_SOURCE_OHMS = 50
_MOST_V = 10.0
_LEAST_AMPLITUDE_V = 0.002
_FASTEST_TONE_HZ = 25e6


@dataclass
class OutputState:
    """Volts are those into an open circuit. Commands see them multiplied by `shown`.

    `samples` run from -1 to 1, and are None until a waveform is uploaded and chosen.
    """

    open_amplitude_v: float
    load_ohms: float
    open_offset_v: float = 0.0
    on: bool = False
    shape: str = SINE
    tone_hz: float = 1000.0
    percent: float = 50.0
    rate_hz: float = 40e3
    samples: FloatArray | None = field(default=None, compare=False)

    @property
    def shown(self) -> float:
        """The share of the volts that the stated load would get."""
        return 1 / (1 + _SOURCE_OHMS / self.load_ohms)

    @property
    def amplitude_v(self) -> float:
        return self.open_amplitude_v * self.shown

    @property
    def offset_v(self) -> float:
        return self.open_offset_v * self.shown

    @property
    def levels_v(self) -> tuple[float, float]:
        return self.offset_v - self.amplitude_v / 2, self.offset_v + self.amplitude_v / 2

    def set_amplitude(self, text: str) -> None:
        most_v = 2 * (_MOST_V - abs(self.open_offset_v))
        self.open_amplitude_v = min(max(scpi.number(text) / self.shown, _LEAST_AMPLITUDE_V), most_v)

    def set_offset(self, text: str) -> None:
        most_v = _MOST_V - self.open_amplitude_v / 2
        self.open_offset_v = min(max(scpi.number(text) / self.shown, -most_v), most_v)

    def set_tone(self, text: str) -> None:
        self.tone_hz = min(scpi.number(text, 1e-6), _FASTEST_TONE_HZ)

    def set_percent(self, text: str) -> None:
        self.percent = min(max(scpi.number(text), 0.01), 99.99)


class SimulatedGenerator(ScpiDevice, ABC):
    """Drives the simulated LEDs that the rig wires to it.

    `extremes_v` holds the lowest and the highest volts that any output has given so far.
    """

    identity: str
    first_amplitude_v: float
    first_load_ohms = math.inf
    fastest_hz: float
    longest_message = 1 << 25

    def __init__(self, scene: Scene, settings: ModulatorSettings) -> None:
        super().__init__()
        self.extremes_v = (math.inf, -math.inf)
        self._scene = scene
        self._levels_v = settings.levels_v
        self._leds = scene.leds_on(settings.name)
        self._emitted: dict[int, OutputState] = {}
        self.reset()
        self.do("*IDN?", lambda: self.identity)
        self.do("*RST", self.reset)
        self.do("*CLS", self.errors.clear)
        self.do("*OPC?", lambda: "1")
        self.declare()

    @abstractmethod
    def declare(self) -> None:
        """Declares the dialect's commands."""

    def reset(self) -> None:
        """As *RST does."""
        self.channels = {
            n: OutputState(self.first_amplitude_v, self.first_load_ohms) for n in (1, 2)
        }

    def channel(self, number: int) -> OutputState:
        """The channel of that number, or a refusal of the command."""
        if number not in self.channels:
            raise Refused(scpi.UNDEFINED)
        return self.channels[number]

    def set_rate(self, number: int, text: str) -> None:
        self.channel(number).rate_hz = min(scpi.number(text, 1e-6), self.fastest_hz)

    def run_message(self, message: str) -> bytes:
        reply = super().run_message(message)
        for number, channel in self.channels.items():
            if channel.on:
                low_v, high_v = (level_v / channel.shown for level_v in channel.levels_v)
                self.extremes_v = min(self.extremes_v[0], low_v), max(self.extremes_v[1], high_v)
            if number in self._leds:
                self._emit(number, channel)
        return reply

    def _emit(self, number: int, channel: OutputState) -> None:
        last = self._emitted.get(number)
        if last and last == channel and last.samples is channel.samples:
            return
        self._emitted[number] = replace(channel)
        samples = channel.samples if channel.on and channel.shape == ARBITRARY else None
        led, square = self._leds[number], channel.on and channel.shape == SQUARE
        self._scene.drive(led, channel.tone_hz, channel.percent / 100, square)
        if samples is None:
            self._scene.play(led, None)
        else:
            volts = channel.open_offset_v + samples * channel.open_amplitude_v / 2
            self._scene.play(led, np.interp(volts, self._levels_v, (0, 1)), channel.rate_hz)
