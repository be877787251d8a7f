"""Rigol's DG1000Z and Keysight's 33500B, which differ only in their arbitrary waveforms."""

import math

import numpy as np

from lifilab.errors import InstrumentError
from lifilab.hardware.generators.base import ChannelState, GeneratorDialect, Shape
from lifilab.hardware.modulator import PlayLimits
from lifilab.support.arrays import FloatArray

_SHAPES = {"SQU": Shape.SQUARE, "USER": Shape.ARBITRARY, "ARB": Shape.ARBITRARY}
_INFINITE_OHMS = 9e37  # SCPI spells infinity 9.9E+37.
_RIGOL_TOP_CODE = 16_383
_RIGOL_BLOCK_POINTS = 8192  # The guide allows twice this, which a driver's author saw fail.
_KEYSIGHT_TOP_CODE = 32_767


class ScpiGenerator(GeneratorDialect):
    """The commands that the SCPI standard gives to a source."""

    def switch(self, channel: int, on: bool) -> None:
        self.link.send_slowly(f":OUTP{channel} {'ON' if on else 'OFF'}")

    def is_on(self, channel: int) -> bool:
        return self.link.query(f":OUTP{channel}?") not in ("OFF", "0")

    def set_levels(self, channel: int, amplitude_v: float, offset_v: float) -> None:
        self.link.send_slowly(
            f":OUTP{channel}:LOAD INF",
            f":SOUR{channel}:VOLT:OFFS 0",  # An offset limits the amplitude that is accepted.
            f":SOUR{channel}:VOLT {amplitude_v:g}",
            f":SOUR{channel}:VOLT:OFFS {offset_v:g}",
        )

    def select_square(self, channel: int) -> None:
        self.link.send_slowly(f":SOUR{channel}:FUNC SQU")

    def tune(self, channel: int, tone_hz: float, duty: float) -> None:
        self.link.send_slowly(
            f":SOUR{channel}:FREQ {tone_hz:.10g}", f":SOUR{channel}:FUNC:SQU:DCYC {100 * duty:g}"
        )

    def read(self, channel: int) -> ChannelState:
        link, source = self.link, f":SOUR{channel}"
        state = ChannelState(
            on=self.is_on(channel),
            high_impedance=link.number(f":OUTP{channel}:LOAD?") > _INFINITE_OHMS,
            low_v=link.number(f"{source}:VOLT:LOW?"),
            high_v=link.number(f"{source}:VOLT:HIGH?"),
            shape=_SHAPES.get(link.query(f"{source}:FUNC?"), Shape.OTHER),
        )
        if state.shape is not Shape.SQUARE:
            return state._replace(rate_hz=link.number(f"{source}:FUNC:ARB:SRAT?"))
        percent = link.number(f"{source}:FUNC:SQU:DCYC?")
        return state._replace(rate_hz=link.number(f"{source}:FREQ?"), duty=percent / 100)

    def _upload_block(self, command: str, data: bytes) -> None:
        """Sends the data as an IEEE 488.2 block, and raises if the generator refuses it."""
        size = str(len(data))
        self.link.send_slowly("*CLS")
        self.upload(f"{command}#{len(size)}{size}", data)
        if not (error := self.link.query(":SYST:ERR?")).lstrip("+").startswith("0,"):
            raise InstrumentError(f"the {self.model} refused the waveform: {error[:60]!r}")


class RigolDg1000z(ScpiGenerator):
    """The DG1022Z, DG1032Z and DG1062Z."""

    identities = r"^RIGOL.*,DG1\d{3}Z"

    @property
    def play_limits(self) -> PlayLimits:
        return PlayLimits(8, 2_000_000 if self.model == "DG1022Z" else 8_000_000, 60e6)

    def select_arbitrary(self, channel: int, drive: FloatArray, rate_hz: float) -> None:
        source = f":SOUR{channel}"
        self.link.set(f"{source}:FUNC:ARB:MODE SRAT")  # The other mode stretches the waveform.
        codes = np.rint(drive * _RIGOL_TOP_CODE).astype("<u2")
        # Equal blocks, so that the last is never shorter than the eight points that it needs.
        *blocks, last = np.array_split(codes, math.ceil(len(codes) / _RIGOL_BLOCK_POINTS))
        for block in blocks:
            self._upload_block(f"{source}:DATA:DAC16 VOLATILE,CON,", block.tobytes())
        self._upload_block(f"{source}:DATA:DAC16 VOLATILE,END,", last.tobytes())
        self.link.send_slowly(f"{source}:FUNC:ARB:SRAT {rate_hz:.10g}")


class Keysight33500(ScpiGenerator):
    """The 33500B series, and the 33521A and 33522A before it."""

    identities = r"^(KEYSIGHT|AGILENT).*,335\d\d[AB]"

    @property
    def channel_count(self) -> int:
        return 1 if int(self.model[4]) % 2 else 2  # A 33511B has one, and a 33512B two.

    @property
    def play_limits(self) -> PlayLimits:
        return PlayLimits(8, 1_000_000, 62.5e6)

    def select_arbitrary(self, channel: int, drive: FloatArray, rate_hz: float) -> None:
        source = f":SOUR{channel}"
        self.select_square(channel)  # A waveform that is playing cannot be cleared.
        self.link.send_slowly(f"{source}:DATA:VOL:CLE")
        self.link.set(":FORM:BORD SWAP")
        codes = np.rint((2 * drive - 1) * _KEYSIGHT_TOP_CODE).astype("<i2")
        self._upload_block(f"{source}:DATA:ARB:DAC lifilab,", codes.tobytes())
        self.link.send_slowly(f"{source}:FUNC:ARB lifilab", f"{source}:FUNC ARB")
        self.link.set(f"{source}:FUNC:ARB:FILT OFF")  # Its filters overshoot the levels.
        self.link.send_slowly(f"{source}:FUNC:ARB:SRAT {rate_hz:.10g}")
