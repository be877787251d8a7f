"""A simulated Siglent SDS2000X HD."""

import struct

import numpy as np

from lifilab.sim import scpi
from lifilab.sim.scopes.base import Phase, SimulatedScope
from lifilab.sim.scopes.siglent import STATUS
from lifilab.sim.scpi import Refused

_CODES_PER_DIVISION = 30
_STATED_PAGE_POINTS = 5_000_000
_PAGE_POINTS = 1_000_000
_DEPTHS = ("10k", "100k", "1M", "10M", "100M")
_UNSHARED_DEPTHS = ("20k", "200k", "2M", "20M", "200M")
_TIMEBASES_S = [step * 10.0**power for power in range(-10, 4) for step in (1, 2, 5)][1:]


class SimulatedSiglentHd(SimulatedScope):
    """An SDS2104X HD, with the firmware whose pages are shorter than it says."""

    identity = "Siglent Technologies,SDS2104X HD,SIMULATED,2.5.1.2.3.1"
    fastest_hz = 2e9
    arming_s = 0.15
    deaf_after_timebase_s = 0.5

    def reset(self) -> None:
        super().reset()
        self._depth_step = 2
        self._trigger_mode = "AUTO"
        self._transfer = {"STARt": 0, "INTerval": 1, "POINt": 0}

    def declare(self) -> None:
        self.on("CHANnel#:SWITch", self.set_shown)
        self.on("CHANnel#:SWITch?", lambda n, _: "ON" if self.input(n).shown else "OFF")
        self.declare_channels(".2E", offset_sign=-1)
        self.on("TIMebase:SCALe", self.set_timebase)
        self.do("TIMebase:SCALe?", lambda: f"{self.timebase_s:.2E}")
        self.option("ACQuire:TYPE", "NORMal")
        self.option("ACQuire:MMANagement", "AUTO", "FSRate", "FMDepth")
        self.on("ACQuire:MDEPth", self._set_depth)
        self.do("ACQuire:MDEPth?", lambda: self._depth_names[self._depth_step])
        self.do("ACQuire:POINts?", lambda: f"{self.timing()[0]:.2E}")
        self.do("ACQuire:SRATe?", lambda: f"{self.timing()[1]:.2E}")
        self.option("TRIGger:EDGE:SOURce", "C1", "C2", "C3", "C4", "LINE")
        self.on("TRIGger:MODE", self._set_trigger_mode)
        self.do("TRIGger:MODE?", lambda: self._trigger_mode)
        self.do("TRIGger:RUN", self.run)
        self.do("TRIGger:STOP", self.stop)
        self.do("TRIGger:STATus?", lambda: self.poll(STATUS))
        self.do("SYSTem:ERRor?", lambda: '{},"{}"'.format(*self.next_error()))
        self.on("WAVeform:SOURce", lambda _, text: self.set_source(text, "C"))
        self.do("WAVeform:SOURce?", lambda: f"C{self.source}")
        self.option("WAVeform:WIDTh", "BYTE", "WORD")
        self.do("WAVeform:MAXPoint?", lambda: str(_STATED_PAGE_POINTS))
        self.do("WAVeform:PREamble?", self._preamble)
        self.do("WAVeform:DATA?", self._data)
        for name in self._transfer:
            self._declare_count(name)

    def depth(self) -> int:
        return 10 ** (4 + self._depth_step) * (1 if self._shared else 2)

    def most_offset_v(self, scale_v: float) -> float:
        return 1.6 if scale_v < 0.0051 else 4.0 if scale_v < 0.0101 else 8.0

    def _declare_count(self, name: str) -> None:
        def set_count(_number: int, text: str) -> None:
            self._transfer[name] = round(scpi.number(text, 0))

        self.on(f"WAVeform:{name}", set_count)
        self.do(f"WAVeform:{name}?", lambda: str(self._transfer[name]))

    @property
    def _shared(self) -> bool:
        return any(self.inputs[n].shown and self.inputs[n + 1].shown for n in (1, 3))

    @property
    def _depth_names(self) -> tuple[str, ...]:
        return _DEPTHS if self._shared else _UNSHARED_DEPTHS

    @property
    def _words(self) -> bool:
        return self.options.get("WAVeform:WIDTh") == "WORD"

    def set_probe(self, number: int, text: str) -> None:
        kind, _, value = text.partition(",")
        scpi.word(kind, ["VALue"])
        super().set_probe(number, value)

    def _set_depth(self, _number: int, text: str) -> None:
        if self.phase is Phase.STOPPED:
            raise Refused(scpi.CONFLICT)
        names = [name.upper() for name in self._depth_names]
        step = names.index(scpi.word(text, names))
        if self.options.get("ACQuire:MMANagement") == "FMD":  # Otherwise it is ignored in silence.
            self._depth_step = step

    def _set_trigger_mode(self, _number: int, text: str) -> None:
        self._trigger_mode = mode = scpi.word(text, ("AUTO", "NORMal", "SINGle", "FTRIG"))
        {"SING": self.single, "FTRIG": self.force}.get(mode, self.run)()

    def _preamble(self) -> bytes:
        record = self.record()
        channel = record.inputs[self.source]
        descriptor = bytearray(b"WAVEDESC".ljust(346, b"\0"))
        for place, kind, value in (
            (32, "h", self._words),
            (116, "i", len(record)),
            (156, "f", channel.socket_scale_v),
            (160, "f", -channel.socket_centre_v),
            (164, "f", _CODES_PER_DIVISION * 256),  # Whatever the width.
            (172, "h", 16),
            (176, "f", 1 / record.rate_hz),
            (324, "h", _TIMEBASES_S.index(self.timebase_s)),
            (328, "f", channel.probe),
        ):
            struct.pack_into(f"<{kind}", descriptor, place, value)
        return scpi.block(bytes(descriptor), 9)

    def _data(self) -> bytes:
        codes = self.codes(self.record(), _CODES_PER_DIVISION * 16, 0, (-2048, 2047), "i2")
        first, stride, count = self._transfer.values()
        count = min(count or _PAGE_POINTS, _PAGE_POINTS) if self.inputs[self.source].shown else 0
        page = codes[first :: stride or 1][:count]
        payload = (page << 4).astype("<i2") if self._words else (page >> 4).astype(np.int8)
        return scpi.block(payload.tobytes(), 9) + b"\n"
