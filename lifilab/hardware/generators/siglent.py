"""Siglent's SDG1000X, SDG2000X and SDG6000X."""

import math

import numpy as np
from numpy.typing import NDArray

from lifilab.errors import InstrumentError
from lifilab.hardware.generators.base import ChannelState, GeneratorDialect, Shape
from lifilab.hardware.modulator import PlayLimits
from lifilab.hardware.replies import parse_number
from lifilab.support.arrays import FloatArray

_TOP_CODE = 32_767
_LINE_FEED = 0x0A
_PRINTED_PRECISION = 1e-8  # It prints ten digits, which tells apart any two lengths that it holds.


class SiglentSdg(GeneratorDialect):
    """Its replies are lists of names and values, such as "C1:BSWV WVTP,SQUARE,FRQ,1000HZ"."""

    identities = r"SIGLENT.*,SDG[126]\d{3}X"

    @property
    def play_limits(self) -> PlayLimits:
        small = self.model.startswith("SDG1")
        return PlayLimits(2, 16_384, 30e6) if small else PlayLimits(2, 8_000_000, 75e6)

    def switch(self, channel: int, on: bool) -> None:
        self.link.send_slowly(f"C{channel}:OUTP {'ON' if on else 'OFF'}")

    def is_on(self, channel: int) -> bool:
        return self._words(f"C{channel}:OUTP?")[0] != "OFF"

    def set_levels(self, channel: int, amplitude_v: float, offset_v: float) -> None:
        self.link.send_slowly(
            f"C{channel}:OUTP LOAD,HZ",
            f"C{channel}:BSWV OFST,0",  # An offset limits the amplitude that is accepted.
            f"C{channel}:BSWV AMP,{amplitude_v:g}",
            f"C{channel}:BSWV OFST,{offset_v:g}",
        )

    def select_square(self, channel: int) -> None:
        self.link.send_slowly(f"C{channel}:BSWV WVTP,SQUARE")

    def tune(self, channel: int, tone_hz: float, duty: float) -> None:
        self.link.send_slowly(
            f"C{channel}:BSWV FRQ,{tone_hz:.10g}", f"C{channel}:BSWV DUTY,{100 * duty:g}"
        )

    def select_arbitrary(self, channel: int, drive: FloatArray, rate_hz: float) -> None:
        name = f"lifilab{channel}"  # The channels share one store of waveforms.
        codes = _without_line_feeds(np.rint((2 * drive - 1) * _TOP_CODE).astype("<i2"))
        self.upload(f"C{channel}:WVDT WVNM,{name},WAVEDATA,", codes.tobytes())
        self.link.send_slowly(
            f"C{channel}:ARWV NAME,{name}", f"C{channel}:SRATE MODE,TARB,VALUE,{rate_hz:.10g}"
        )
        # It has no error queue, but repeats a waveform at its sample rate over its length.
        playing = self._fields(f"C{channel}:ARWV?").get("NAME", "").removesuffix(".bin")
        repeats_hz = _number(self._fields(f"C{channel}:BSWV?"), "FRQ")
        whole_hz = self.read(channel).rate_hz / len(drive)
        if playing != name or not math.isclose(repeats_hz, whole_hz, rel_tol=_PRINTED_PRECISION):
            raise InstrumentError(f"the {self.model} did not take the whole waveform")

    def read(self, channel: int) -> ChannelState:
        switch, *output = self._words(f"C{channel}:OUTP?")
        wave = self._fields(f"C{channel}:BSWV?")
        levels_v = _number(wave, "LLEV"), _number(wave, "HLEV")
        state = ChannelState(switch != "OFF", "HZ" in output, *levels_v, Shape.OTHER)
        if wave.get("WVTP") == "SQUARE":
            tone_hz, duty = _number(wave, "FRQ"), _number(wave, "DUTY") / 100
            return state._replace(shape=Shape.SQUARE, rate_hz=tone_hz, duty=duty)
        clock = self._fields(f"C{channel}:SRATE?")
        if (wave.get("WVTP"), clock.get("MODE")) == ("ARB", "TARB"):
            return state._replace(shape=Shape.ARBITRARY, rate_hz=_number(clock, "VALUE"))
        return state

    def _words(self, query: str) -> list[str]:
        return self.link.query(query).rpartition(" ")[2].split(",")

    def _fields(self, query: str) -> dict[str, str]:
        words = self._words(query)
        return dict(zip(words[::2], words[1::2], strict=False))


def _number(fields: dict[str, str], name: str) -> float:
    return parse_number(fields.get(name, f"no {name}"))


def _without_line_feeds(codes: NDArray[np.int16]) -> NDArray[np.int16]:
    """The nearest codes with no such byte: the data has no length, so a socket may end it there.

    One code in 256 moves, by at most 0.2% of the span. The rest move by one step or not at all.
    """
    first = _LINE_FEED << 8
    nearest = np.where(codes < first + 128, first - 1, first + 256)
    moved = np.where(codes >> 8 == _LINE_FEED, nearest, codes)
    return (moved - (moved & 0xFF == _LINE_FEED)).astype("<i2")
