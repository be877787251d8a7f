"""A simulated Keysight InfiniiVision."""

import numpy as np

from lifilab.sim import scpi
from lifilab.sim.scopes.base import Phase, SimulatedScope, Stored
from lifilab.sim.scpi import Refused

_CODES_PER_DIVISION = 25
_MEMORY_POINTS = 4_000_000
_MEASUREMENT_POINTS = 62_500
_RUN_BIT = ("+8", "+0", "+8", "+8", "+0")
_SPURIOUS_PREAMBLE_EVERY = 50
_FIELDS = ("XINCrement", "XORigin", "XREFerence", "YINCrement", "YORigin", "YREFerence")


class SimulatedKeysight(SimulatedScope):
    """A DSO-X 3024A. Only the points that will be transferred are simulated."""

    identity = "KEYSIGHT TECHNOLOGIES,DSO-X 3024A,SIMULATED,02.50.2019022736"

    def reset(self) -> None:
        super().reset()
        self._wanted_points = 1000
        self._preambles = 0
        self._blocked = False

    def connect(self) -> bytes:
        self._blocked = False
        return super().connect()

    def declare(self) -> None:
        self.on("CHANnel#:DISPlay", self.set_shown)
        self.on("CHANnel#:DISPlay?", lambda n, _: f"{self.input(n).shown:d}")
        self.declare_channels("+E", offset_sign=1)
        self.on("TIMebase:SCALe", self.set_timebase)
        self.do("TIMebase:SCALe?", lambda: f"{self.timebase_s:+E}")
        self.on("TIMebase:RANGe", self._set_screen)
        self.do("TIMebase:RANGe?", lambda: f"{self.divisions * self.timebase_s:+E}")
        self.option("TIMebase:MODE", "MAIN")
        self.option("ACQuire:TYPE", "NORMal")
        self.option("TRIGger:SWEep", "AUTO", "NORMal")
        self.do("RUN", self.run)
        self.do("STOP", self.stop)
        self.do("SINGle", self.single)
        self.do("TRIGger:FORCe", self.force)
        self.do("DIGitize", self._digitize)
        self.do("*OPC?", lambda: None if self._blocked else "1")
        self.do("OPERegister:CONDition?", lambda: self.poll(_RUN_BIT))
        self.do("SYSTem:ERRor?", lambda: '{:+d},"{}"'.format(*self.next_error()))
        self._declare_transfer()

    def depth(self) -> int:
        """A whole fraction of the memory, so often fewer points than were asked for."""
        raw = self.options.get("WAVeform:POINts:MODE") in ("RAW", "MAX")
        held = _MEMORY_POINTS if raw else _MEASUREMENT_POINTS
        return held // -(-held // self._wanted_points)

    def _declare_transfer(self) -> None:
        self.on("WAVeform:SOURce", lambda _, text: self.set_source(text, "CHANnel"))
        self.do("WAVeform:SOURce?", lambda: f"CHAN{self.source}")
        self.option("WAVeform:FORMat", "BYTE", "WORD", "ASCii")
        self.option("WAVeform:UNSigned", "1", "0", "ON", "OFF")
        self.option("WAVeform:BYTeorder", "MSBFirst", "LSBFirst")
        self.option("WAVeform:POINts:MODE", "NORMal", "RAW", "MAXimum")
        self.on("WAVeform:POINts", self._set_points)
        self.do("WAVeform:POINts?", lambda: f"{self.timing()[0]:+d}")
        self.do("WAVeform:PREamble?", self._tell_preamble)
        self.do("WAVeform:DATA?", self._data)
        self.fields("WAVeform", _FIELDS, lambda name: self._preamble()[4 + _FIELDS.index(name)])

    def _set_screen(self, _number: int, text: str) -> None:
        self.timebase_s = scpi.number(text, 1e-8, 500) / self.divisions

    def _set_points(self, _number: int, text: str) -> None:
        if text.upper() in ("MAX", "MAXIMUM"):
            self.options["WAVeform:POINts:MODE"] = "MAX"
            text = str(_MEMORY_POINTS)
        self._wanted_points = round(scpi.number(text, 100))

    def _digitize(self) -> None:
        self.single()
        self.phase = Phase.WAITING
        self._blocked = not self.triggers and self.options.get("TRIGger:SWEep") == "NORM"
        if not self._blocked:
            self.wait_while_busy()
            self._trigger()

    @property
    def _format(self) -> str:
        return self.options.get("WAVeform:FORMat", "BYTE")

    @property
    def _unsigned(self) -> bool:
        return self.options.get("WAVeform:UNSigned", "1") in ("1", "ON")

    def _transfer(self) -> Stored:
        """The record, sampled anew if the size of the transfer has changed since it was taken."""
        record = self.record()
        if self.phase is Phase.STOPPED and len(record) != self.timing()[0]:
            self.run()
            self.stop()
            return self.record()
        return record

    def _tell_preamble(self) -> str:
        self._preambles += 1
        spurious = self._preambles % _SPURIOUS_PREAMBLE_EVERY == 0
        return "+0" if spurious else ",".join(self._preamble())

    def _preamble(self) -> list[str]:
        record = self._transfer()
        channel = record.inputs[self.source]
        widening = 1 if self._format == "BYTE" else 256
        return [
            {"BYTE": "+0", "WORD": "+1", "ASC": "+4"}[self._format],
            *("+0", f"{len(record):+d}", "+1"),
            f"{1 / record.rate_hz:+.8E}",
            f"{-len(record) / record.rate_hz / 2:+.8E}",
            "+0",
            f"{channel.scale_v / _CODES_PER_DIVISION / widening:+.8E}",
            f"{channel.centre_v:+.8E}",
            f"{128 * widening * self._unsigned:+d}",
        ]

    def _data(self) -> bytes:
        if not self.inputs[self.source].shown:
            raise Refused(scpi.CONFLICT)
        record = self._transfer()
        codes = self.codes(record, _CODES_PER_DIVISION, 128, (1, 255), "u1")  # 0 means no data.
        if self._format == "ASC":
            channel = record.inputs[self.source]
            volts = channel.centre_v + (codes - 128.0) / _CODES_PER_DIVISION * channel.scale_v
            return scpi.block(",".join(f"{value: .6e}" for value in volts).encode(), 8)
        if not self._unsigned:
            codes = codes ^ 0x80
        if self._format == "WORD":
            order = "<" if self.options.get("WAVeform:BYTeorder") == "LSBF" else ">"
            codes = (codes.astype(np.uint16) << 8).astype(f"{order}u2")
        return scpi.block(codes.tobytes(), 8)
