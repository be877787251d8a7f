"""A simulated Rigol DG1000Z and Keysight 33500B, which both follow the SCPI standard."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from lifilab.sim import scpi
from lifilab.sim.generators.base import ARBITRARY, SINE, SQUARE, OutputState, SimulatedGenerator
from lifilab.sim.scpi import Refused
from lifilab.support.arrays import FloatArray

_FEWEST_POINTS = 8
_EXISTS = scpi.Problem(786, "Specified arb waveform already exists")
_ABSENT = scpi.Problem(785, "Specified arb waveform does not exist")


class _StandardGenerator(SimulatedGenerator):
    shapes: Mapping[str, str]
    switch_words: tuple[str, str]

    def declare(self) -> None:
        self._declare_number("FREQuency", OutputState.set_tone, lambda c: c.tone_hz)
        self._declare_number("VOLTage", OutputState.set_amplitude, lambda c: c.amplitude_v)
        self._declare_number("VOLTage:OFFSet", OutputState.set_offset, lambda c: c.offset_v)
        self._declare_number("FUNCtion:SQUare:DCYCle", OutputState.set_percent, lambda c: c.percent)
        self._declare_query("VOLTage:LOW", lambda c: c.levels_v[0])
        self._declare_query("VOLTage:HIGH", lambda c: c.levels_v[1])
        self._declare_query("FUNCtion:ARBitrary:SRATe", lambda c: c.rate_hz)
        self.on("SOURce#:FUNCtion:ARBitrary:SRATe", self.set_rate)
        self.on("SOURce#:FUNCtion", self._set_shape)
        self.on("SOURce#:FUNCtion?", lambda n, _: self._shape_word(n))
        self.on("OUTPut#[:STATe]", self._switch)
        self.on("OUTPut#[:STATe]?", lambda n, _: self.switch_words[self.channel(n).on])
        for name in ("LOAD", "IMPedance"):
            self.on(f"OUTPut#:{name}", self._set_load)
            self.on(f"OUTPut#:{name}?", lambda n, _: f"{min(self.channel(n).load_ohms, 9.9e37):E}")
        self.do("SYSTem:ERRor?", lambda: '{:+d},"{}"'.format(*self.next_error()))

    def _declare_query(self, header: str, tell: Callable[[OutputState], float]) -> None:
        self.on(f"SOURce#:{header}?", lambda n, _: f"{tell(self.channel(n)):+.9E}")

    def _declare_number(
        self,
        header: str,
        take: Callable[[OutputState, str], None],
        tell: Callable[[OutputState], float],
    ) -> None:
        self.on(f"SOURce#:{header}", lambda n, text: take(self.channel(n), text))
        self._declare_query(header, tell)

    def _set_shape(self, number: int, text: str) -> None:
        shapes = {scpi.word(name, self.shapes): shape for name, shape in self.shapes.items()}
        self.channel(number).shape = shapes[scpi.word(text, self.shapes)]

    def _shape_word(self, number: int) -> str:
        words = {shape: scpi.word(name, self.shapes) for name, shape in self.shapes.items()}
        return words[self.channel(number).shape]

    def _switch(self, number: int, text: str) -> None:
        self.channel(number).on = scpi.switch(text)

    def _set_load(self, number: int, text: str) -> None:
        infinite = text.upper() in ("INF", "INFINITY")
        self.channel(number).load_ohms = math.inf if infinite else scpi.number(text, 1, 10_000)

    def _codes(self, code_type: str) -> FloatArray:
        if len(self.payload) % 2:
            raise Refused(scpi.ILLEGAL)
        return np.frombuffer(self.payload, code_type).astype(float)


class SimulatedRigolDg(_StandardGenerator):
    """A DG1062Z. Unless it is in sample-rate mode, it plays an upload at its frequency."""

    identity = "Rigol Technologies,DG1062Z,SIMULATED,03.01.12"
    first_amplitude_v = 5.0
    fastest_hz = 60e6
    shapes: Mapping[str, str] = {"SINusoid": SINE, "SQUare": SQUARE, "USER": ARBITRARY}
    switch_words = ("OFF", "ON")

    def reset(self) -> None:
        super().reset()
        self._modes = dict.fromkeys(self.channels, "FREQ")
        self._blocks: list[FloatArray] = []

    def declare(self) -> None:
        super().declare()
        self.on("SOURce#:APPLy:SQUare", self._apply_square)
        self.on("SOURce#:APPLy?", self._tell_applied)
        self.on("SOURce#:FUNCtion:ARBitrary:MODE", self._set_mode)
        self.on("SOURce#:FUNCtion:ARBitrary:MODE?", lambda n, _: self._modes.get(n))
        self.on("SOURce#[:TRACe]:DATA:DAC16", self._take_block)

    def set_rate(self, number: int, text: str) -> None:
        if self._modes.get(number) != "SRAT":
            raise Refused(scpi.CONFLICT)
        super().set_rate(number, text)

    def _apply_square(self, number: int, text: str) -> None:
        channel = self.channel(number)
        channel.shape, channel.percent, channel.open_offset_v = SQUARE, 50, 0
        setters = channel.set_tone, channel.set_amplitude, channel.set_offset
        for setter, value in zip(setters, text.split(","), strict=False):
            setter(value.strip())

    def _tell_applied(self, number: int, _text: str) -> str:
        channel = self.channel(number)
        values = channel.tone_hz, channel.amplitude_v, channel.offset_v, 0
        return '"{},{:E},{:E},{:E},{:E}"'.format(self._shape_word(number), *values)

    def _set_mode(self, number: int, text: str) -> None:
        self.channel(number)
        self._modes[number] = scpi.word(text, ("FREQ", "SRATe"))

    def _take_block(self, number: int, text: str) -> None:
        last = scpi.word(text, ("VOLATILE,CON,", "VOLATILE,END,")) == "VOLATILE,END,"
        channel, codes = self.channel(number), self._codes("<u2")
        if not _FEWEST_POINTS <= len(codes) <= 16_384 or codes.max() > 16_383:
            self._blocks = []
            raise Refused(scpi.OUT_OF_RANGE)
        self._blocks.append(codes / 8191.5 - 1)
        if last:
            channel.samples, channel.shape = np.concatenate(self._blocks), ARBITRARY
            self._blocks = []
            if self._modes[number] == "FREQ":
                channel.rate_hz = channel.tone_hz * len(channel.samples)


class SimulatedKeysight33500(_StandardGenerator):
    """A 33522B. It starts set for a 50 ohm load, and keeps a name until its memory is cleared."""

    identity = "Agilent Technologies,33522B,SIMULATED,3.05-1.19-2.00-52-00"
    first_amplitude_v = 0.2
    first_load_ohms = 50.0
    fastest_hz = 62.5e6
    shapes: Mapping[str, str] = {"SINusoid": SINE, "SQUare": SQUARE, "ARBitrary": ARBITRARY}
    switch_words = ("0", "1")

    def reset(self) -> None:
        super().reset()
        self.options.clear()
        self._stored: dict[tuple[int, str], FloatArray] = {}

    def declare(self) -> None:
        super().declare()
        self.option("FORMat:BORDer", "NORMal", "SWAPped")
        self.option("SOURce#:FUNCtion:ARBitrary:FILTer", "STEP", "NORMal", "OFF")
        self.on("SOURce#:DATA:VOLatile:CLEar", self._clear)
        self.on("SOURce#:DATA:ARBitrary:DAC", self._store)
        self.on("SOURce#:FUNCtion:ARBitrary", self._choose)

    def _clear(self, number: int, _text: str) -> None:
        if self.channel(number).shape == ARBITRARY:
            raise Refused(scpi.CONFLICT)
        self._stored = {key: samples for key, samples in self._stored.items() if key[0] != number}

    def _store(self, number: int, text: str) -> None:
        name, *listed = text.split(",")
        if self.payload:
            codes = self._codes("<i2" if self.options.get("FORMat:BORDer") == "SWAP" else ">i2")
        else:
            codes = np.array([scpi.number(value.strip()) for value in listed])
        if (number, name) in self._stored:
            raise Refused(_EXISTS)
        if not _FEWEST_POINTS <= len(codes) <= 1_048_576 or np.abs(codes).max() > 32_767:
            raise Refused(scpi.OUT_OF_RANGE)
        self._stored[number, name] = codes / 32_767

    def _choose(self, number: int, name: str) -> None:
        if (number, name) not in self._stored:
            raise Refused(_ABSENT)
        self.channel(number).samples = self._stored[number, name]
