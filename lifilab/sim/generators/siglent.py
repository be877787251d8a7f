"""A simulated Siglent SDG2000X."""

import math

import numpy as np

from lifilab.sim import scpi
from lifilab.sim.generators.base import ARBITRARY, SINE, SQUARE, SimulatedGenerator
from lifilab.sim.scpi import Message, Refused
from lifilab.support.arrays import FloatArray

_SHAPES = {"SINE": SINE, "SQUARE": SQUARE, "ARB": ARBITRARY}
_DATA_FOLLOWS = b"WAVEDATA,"


class SimulatedSiglentSdg(SimulatedGenerator):
    """An SDG2042X, on a socket that ends an upload at the first line feed in its data."""

    identity = "Siglent Technologies,SDG2042X,SIMULATED,2.01.01.23R7"
    first_amplitude_v = 4.0
    fastest_hz = 75e6

    def reset(self) -> None:
        super().reset()
        self._stored: dict[str, FloatArray] = {}
        self._chosen: dict[int, str] = {}
        self._modes = dict.fromkeys(self.channels, "DDS")

    def declare(self) -> None:
        self.on("C#:OUTP", self._set_output)
        self.on("C#:OUTP?", self._tell_output)
        self.on("C#:BSWV", self._set_wave)
        self.on("C#:BSWV?", self._tell_wave)
        self.on("C#:WVDT", self._store)
        self.on("C#:ARWV", self._choose)
        self.on("C#:ARWV?", self._tell_chosen)
        self.on("C#:SRATE", self._set_clock)
        self.on("C#:SRATE?", self._tell_clock)

    def decorate(self, header: str, reply: str) -> str:
        return reply if header.startswith("*") else f"{header.upper().removesuffix('?')} {reply}"

    def first_message(self, unread: bytearray) -> Message | None:
        if (end := unread.find(b"\n")) < 0:
            return None
        text, marker, data = bytes(unread[:end]).partition(_DATA_FOLLOWS)
        return Message(text + marker, data, end + 1)

    def _set_output(self, number: int, text: str) -> None:
        channel = self.channel(number)
        name, _, value = text.upper().partition(",")
        if name != "LOAD":
            channel.on = scpi.word(text, ("ON", "OFF")) == "ON"
        else:
            channel.load_ohms = math.inf if value == "HZ" else scpi.number(value, 50, 1e5)

    def _tell_output(self, number: int, _text: str) -> str:
        channel = self.channel(number)
        load = "HZ" if math.isinf(channel.load_ohms) else f"{channel.load_ohms:g}"
        return f"{'ON' if channel.on else 'OFF'},LOAD,{load},PLRT,NOR"

    def _set_wave(self, number: int, text: str) -> None:
        channel = self.channel(number)
        setters = {
            "FRQ": channel.set_tone,
            "AMP": channel.set_amplitude,
            "OFST": channel.set_offset,
        }
        for name, value in _pairs(text).items():
            if name == "WVTP":
                channel.shape = _SHAPES[scpi.word(value, _SHAPES)]
            elif name == "DUTY" and channel.shape == SQUARE:
                channel.set_percent(value)
            else:
                setters[scpi.word(name, setters)](value)

    def _tell_wave(self, number: int, _text: str) -> str:
        channel = self.channel(number)
        word = next(word for word, shape in _SHAPES.items() if shape == channel.shape)
        hz, (low_v, high_v) = channel.tone_hz, channel.levels_v
        if channel.shape == ARBITRARY and channel.samples is not None:
            hz = channel.rate_hz / len(channel.samples)
        return (
            f"WVTP,{word},FRQ,{hz:.10g}HZ,PERI,{1 / hz:g}S,AMP,{channel.amplitude_v:g}V,"
            f"OFST,{channel.offset_v:g}V,HLEV,{high_v:g}V,LLEV,{low_v:g}V,PHSE,0"
        ) + (f",DUTY,{channel.percent:g}" if channel.shape == SQUARE else "")

    def _store(self, _number: int, text: str) -> None:
        # An odd count of bytes takes in the line feed that ended it.
        data = self.payload + b"\n" * (len(self.payload) % 2)
        if len(data) < 4 or "WVNM" not in (fields := _pairs(text)):
            raise Refused(scpi.ILLEGAL)
        self._stored[fields["WVNM"]] = np.frombuffer(data, "<i2") / 32_767

    def _choose(self, number: int, text: str) -> None:
        channel, name = self.channel(number), _pairs(text).get("NAME", "").removesuffix(".bin")
        if name not in self._stored:
            raise Refused(scpi.ILLEGAL)
        channel.samples, channel.shape, self._chosen[number] = self._stored[name], ARBITRARY, name
        if self._modes[number] == "DDS":
            channel.rate_hz = channel.tone_hz * len(self._stored[name])

    def _tell_chosen(self, number: int, _text: str) -> str:
        name = self._chosen.get(number)
        return f"NAME,{name}.bin" if name else "INDEX,0,NAME,StairUp"

    def _set_clock(self, number: int, text: str) -> None:
        channel, fields = self.channel(number), _pairs(text)
        self._modes[number] = scpi.word(fields.get("MODE", self._modes[number]), ("DDS", "TARB"))
        if self._modes[number] == "TARB":
            channel.shape = ARBITRARY
            if "VALUE" in fields:
                self.set_rate(number, fields["VALUE"])

    def _tell_clock(self, number: int, _text: str) -> str:
        rate_hz = self.channel(number).rate_hz
        return "MODE,DDS" if self._modes[number] == "DDS" else f"MODE,TARB,VALUE,{rate_hz:.10g}Sa/s"


def _pairs(text: str) -> dict[str, str]:
    words = text.split(",")
    if len(words) % 2:
        raise Refused(scpi.ILLEGAL)
    return {name.upper(): value for name, value in zip(words[::2], words[1::2], strict=True)}
