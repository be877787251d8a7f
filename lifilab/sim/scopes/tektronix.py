"""Simulated Tektronix scopes."""

import numpy as np

from lifilab.sim import scpi
from lifilab.sim.scopes.base import Phase, SimulatedScope
from lifilab.sim.scpi import Refused

_CODES_PER_DIVISION = 25
_ACQUIRING = ("1", "0", "1", "1", "0")
_COMMAND_ERROR, _EXECUTION_ERROR = 32, 16
_NOT_ON = scpi.Problem(2244, "Source waveform is not active")
_FIELDS = ("NR_Pt", "XINcr", "PT_Off", "XZEro", "YMUlt", "YZEro", "YOFf")


class SimulatedTektronix(SimulatedScope):
    """An MDO3024. It repeats headers until told not to, and DATA:STOP ignores the length."""

    identity = "TEKTRONIX,MDO3024,SIMULATED,CF:91.1CT FV:v1.30"
    timebase_steps: tuple[float, ...] = (1, 2, 4)
    lengths: tuple[int, ...] = (1000, 10_000, 100_000, 1_000_000, 5_000_000, 10_000_000)
    preamble_name = "WFMOutpre"

    def reset(self) -> None:
        super().reset()
        self.headers = True
        self._length = self.lengths[:2][-1]  # 10,000, if it has that.
        self._first, self._last = 1, self._length

    def declare(self) -> None:
        self.on("HEADer", self._set_headers)
        self.do("HEADer?", lambda: f"{self.headers:d}")
        self.on("SELect:CH#", self.set_shown)
        self.on("SELect:CH#?", lambda n, _: f"{self.input(n).shown:d}")
        self.on("CH#:COUPling", self.set_coupling)
        self.on("CH#:COUPling?", lambda n, _: self.input(n).coupling)
        self.on("CH#:SCAle", self._set_scale)
        self.on("CH#:SCAle?", lambda n, _: f"{self.input(n).scale_v:.4E}")
        self.on("CH#:POSition", lambda n, text: self._set_position(n, scpi.number(text)))
        self.on("CH#:POSition?", lambda n, _: f"{self._position(n):.4E}")
        self.on("HORizontal[:MAIn]:SCAle", self.set_timebase)
        self.do("HORizontal[:MAIn]:SCAle?", lambda: f"{self.timebase_s:.4E}")
        self.do("HORizontal:RECOrdlength?", lambda: str(self.timing()[0]))
        self.option("ACQuire:MODe", "SAMple")
        self.option("ACQuire:STOPAfter", "RUNSTop", "SEQuence")
        self.on("ACQuire:STATE", self._set_state)
        self.do("ACQuire:STATE?", lambda: self.poll(_ACQUIRING))
        self.do("BUSY?", lambda: self.poll(("0", *_ACQUIRING[1:])))
        self.on("TRIGger", lambda _, text: self.force() if scpi.word(text, ["FORCe"]) else None)
        self.do("*ESR?", self._event_status)
        self.do("EVMsg?", self._next_event)
        self.do(
            "ALLEv?", lambda: ",".join(self._next_event() for _ in range(len(self.errors) or 1))
        )
        self.declare_model()
        self._declare_transfer()

    def declare_model(self) -> None:
        """Declares the commands in which the families differ."""
        self.option("CH#:OFFSet", "0")
        self.on("CH#:PRObe:GAIN", self._set_gain)
        self.on("CH#:PRObe:GAIN?", lambda n, _: f"{1 / self.input(n).probe:.4E}")
        self.on("HORizontal:RECOrdlength", self._set_length)

    def depth(self) -> int:
        return self._length

    def most_offset_v(self, scale_v: float) -> float:
        return 5 * scale_v

    def decorate(self, header: str, reply: str) -> str:
        plain = not self.headers or header.startswith("*")
        return reply if plain else f":{header.upper().removesuffix('?')} {reply}"

    def _declare_transfer(self) -> None:
        self.on("DATa:SOUrce", lambda _, text: self.set_source(text, "CH"))
        self.do("DATa:SOUrce?", lambda: f"CH{self.source}")
        self.option("DATa:ENCdg", "RIBinary", "RPBinary", "SRIbinary", "SRPbinary")
        self.option("DATa:WIDth", "1", "2")
        self.on("DATa:STARt", self._set_first)
        self.on("DATa:STOP", self._set_last)
        self.do("CURVe?", lambda: (b":CURVE " if self.headers else b"") + self._curve())
        self.fields(self.preamble_name, _FIELDS, lambda name: self._preamble()[name])

    def _set_headers(self, _number: int, text: str) -> None:
        self.headers = scpi.switch(text)

    def _set_gain(self, number: int, text: str) -> None:
        self.input(number).probe = 1 / scpi.number(text, 1e-4, 100)

    def _position(self, number: int) -> float:
        return 0 - self.input(number).centre_v / self.input(number).scale_v

    def _set_position(self, number: int, divisions: float) -> None:
        self.set_centre(number, -divisions * self.input(number).scale_v)

    def _set_scale(self, number: int, text: str) -> None:
        divisions = self._position(number)
        self.set_scale(number, text)
        self._set_position(number, divisions)

    def _set_length(self, _number: int, text: str) -> None:
        wanted = scpi.number(text, 1)
        self._length = min(self.lengths, key=lambda length: abs(length - wanted))

    def _set_first(self, _number: int, text: str) -> None:
        self._first = round(scpi.number(text, 1))

    def _set_last(self, _number: int, text: str) -> None:
        self._last = round(scpi.number(text, 1))

    def _set_state(self, _number: int, text: str) -> None:
        if scpi.word(text, ("ON", "RUN", "1", "OFF", "STOP", "0")) in ("OFF", "STOP", "0"):
            self.stop()
        elif self.options.get("ACQuire:STOPAfter") != "SEQ":
            self.run()
        elif self.phase in (Phase.RUNNING, Phase.STOPPED):
            self.single()

    def _event_status(self) -> str:
        bits = {_COMMAND_ERROR if e is scpi.UNDEFINED else _EXECUTION_ERROR for e in self.errors}
        return str(sum(bits))

    def _next_event(self) -> str:
        code, text = self.next_error()
        return f'{abs(code)},"{text}"'

    @property
    def _encoding(self) -> str:
        return self.options.get("DATa:ENCdg", "RIB")

    @property
    def _widening(self) -> int:
        return 256 if self.options.get("DATa:WIDth") == "2" else 1

    @property
    def _middle(self) -> int:
        return 128 if "RP" in self._encoding else 0

    def _preamble(self) -> dict[str, str]:
        if not self.inputs[self.source].shown:
            raise Refused(_NOT_ON)
        record = self.record()
        channel = record.inputs[self.source]
        ground = self._middle - channel.centre_v / channel.scale_v * _CODES_PER_DIVISION
        return {
            "NR_Pt": str(len(range(len(record))[self._first - 1 : self._last])),
            "XINcr": f"{1 / record.rate_hz:.4E}",
            "PT_Off": "0",
            "XZEro": f"{-len(record) / record.rate_hz / 2:.4E}",
            "YMUlt": f"{channel.scale_v / _CODES_PER_DIVISION / self._widening:.4E}",
            "YZEro": "0.0E0",
            "YOFf": f"{ground * self._widening:.6E}",
        }

    def _curve(self) -> bytes:
        if not self.inputs[self.source].shown:
            raise Refused(_NOT_ON)
        codes = self.codes(self.record(), _CODES_PER_DIVISION, 0, (-127, 127), "i1")
        page = codes[self._first - 1 : self._last].view(np.uint8) ^ self._middle
        if self._widening > 1:
            page = (page.astype(np.uint16) << 8).astype("<u2" if "S" in self._encoding else ">u2")
        return scpi.block(page.tobytes())


class SimulatedTektronixTds(SimulatedTektronix):
    """A TPS2012, which has the commands of the TDS2000 and TBS1000B."""

    identity = "TEKTRONIX,TPS 2012,SIMULATED,CF:91.1CT FV:v10.21"
    channel_count = 2
    timebase_steps = (1, 2.5, 5)
    lengths = (2500,)
    preamble_name = "WFMPre"

    def declare_model(self) -> None:
        self.on("CH#:PRObe", self.set_probe)
        self.on("CH#:PRObe?", lambda n, _: f"{self.input(n).probe:.1E}")
        self.do("WFMPre?", self._whole_preamble)
        self.do("WAVFrm?", lambda: f"{self._whole_preamble()};".encode() + self._curve())

    def most_offset_v(self, scale_v: float) -> float:
        return 2.0 if scale_v < 0.201 else 50.0

    def _whole_preamble(self) -> str:
        width = self.options.get("DATa:WIDth", "1")
        form = ["RP" if self._middle else "RI", "LSB" if "S" in self._encoding else "MSB"]
        points, *scales = self._preamble().values()
        title = f'"Ch{self.source}, Sample mode"'
        head = [width, str(8 * int(width)), "BIN", *form, points, title, "Y"]
        return ";".join([*head, *scales[:3], '"s"', *scales[3:], '"Volts"'])


class SimulatedTektronixMso(SimulatedTektronix):
    """An MSO54, which folds YOFF into YZERO, and whose rate and length are set directly."""

    identity = "TEKTRONIX,MSO54,SIMULATED,CF:91.1CT FV:1.44.3.433"
    arming_s = 0.08
    sensed_gain = 1.0  # Of the probes that are plugged in: 0.1 for a 10x one.
    _rates_hz = tuple(step * 10.0**power for power in range(1, 10) for step in (1.25, 2.5, 6.25))

    def reset(self) -> None:
        super().reset()
        self._rate_hz = 1.25e6

    def declare_model(self) -> None:
        self.option("CH#:OFFSet", "0")
        self.do("CH#:PRObe:GAIN?", lambda: f"{self.sensed_gain:.4E}")
        self.on("CH#:PROBEFunc:EXTAtten", self._set_external_attenuation)
        self.on(
            "CH#:PROBEFunc:EXTAtten?", lambda n, _: f"{self.input(n).probe * self.sensed_gain:.4E}"
        )
        self.option("HORizontal:MODe", "AUTO", "MANual")
        self.on("HORizontal:MODe:SAMPLERate", self._set_rate)
        self.do("HORizontal:MODe:SAMPLERate?", lambda: f"{self._rate_hz:.4E}")
        self.on("HORizontal:MODe:RECOrdlength", self._set_length)
        self.do("HORizontal:MODe:RECOrdlength?", lambda: str(self._length))

    def timing(self) -> tuple[int, float]:
        return self._length, self._rate_hz

    def _set_external_attenuation(self, number: int, text: str) -> None:
        self.input(number).probe = scpi.number(text, 1e-10, 1e10) / self.sensed_gain

    def _set_rate(self, _number: int, text: str) -> None:
        wanted_hz = scpi.number(text, 1)
        self._rate_hz = min(self._rates_hz, key=lambda rate: abs(rate - wanted_hz))

    def _set_length(self, _number: int, text: str) -> None:
        if self.options.get("HORizontal:MODe") != "MAN":
            raise Refused(scpi.CONFLICT)
        self._length = max(1000, round(scpi.number(text, 1, 62_500_000)))

    def _preamble(self) -> dict[str, str]:
        fields = super()._preamble()
        centre_v = self.record().inputs[self.source].centre_v
        return fields | {"YOFf": f"{self._middle * self._widening:.1f}", "YZEro": f"{centre_v:.6E}"}
