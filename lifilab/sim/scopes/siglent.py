"""A simulated Siglent SDS1000X-E."""

from lifilab.sim import scpi
from lifilab.sim.scopes.base import Phase, SimulatedScope
from lifilab.sim.scpi import Refused

STATUS = ("Auto", "Stop", "Arm", "Ready", "Stop")
_CODES_PER_DIVISION = 25
_DEPTHS = {"14K": 14_000, "140K": 140_000, "1.4M": 1_400_000, "14M": 14_000_000}
_SHARED_DEPTHS = ("7K", "70K", "700K", "7M")
_UNITS = {"VDIV": "V", "OFST": "V", "TDIV": "S", "TRDL": "S", "SARA": "Sa/s", "SANU": "pts"}


class SimulatedSiglent(SimulatedScope):
    """An SDS1202X-E. Until CHDR OFF, replies carry their header and a unit."""

    identity = "Siglent Technologies,SDS1202X-E,SIMULATED,7.1.1.3.23"
    channel_count = 2
    divisions = 14
    arming_s = 0.1
    least_gap_s = 0.015  # PyMeasure's 20 ms is the shortest gap that is known to work.
    deaf_after_timebase_s = 0.5

    def reset(self) -> None:
        super().reset()
        self._depth_step = 2
        self._transfer = {"SP": 0, "NP": 0, "FP": 0}
        self._new_record = False
        self._trigger_kind = "EDGE,SR,C1,HT,OFF"
        self._trigger_mode = "AUTO"

    def declare(self) -> None:
        self.option("CHDR", "SHORT", "LONG", "OFF")
        self.on("C#:TRA", self.set_shown)
        self.on("C#:TRA?", lambda n, _: "ON" if self.input(n).shown else "OFF")
        self.on("C#:ATTN", self.set_probe)
        self.on("C#:ATTN?", lambda n, _: f"{self.input(n).probe:g}")
        self.on("C#:CPL", self._set_coupling)
        self.on("C#:CPL?", lambda n, _: f"{self.input(n).coupling[0]}1M")
        self.on("C#:VDIV", self.set_scale)
        self.on("C#:VDIV?", lambda n, _: f"{self.input(n).scale_v:.2E}")
        self.on("C#:OFST", lambda n, text: self.set_centre(n, -scpi.number(text)))
        self.on("C#:OFST?", lambda n, _: f"{0 - self.input(n).centre_v:.2E}")
        self.do("C#:UNIT?", lambda: "V")
        self.on("TDIV", self.set_timebase)
        self.do("TDIV?", lambda: f"{self.timebase_s:.2E}")
        self.do("TRDL?", lambda: "0.00E+00")
        self.option("ACQW", "SAMPLING")
        self.on("MSIZ", self._set_depth)
        self.do("MSIZ?", lambda: self._depth_names[self._depth_step])
        self.do("SARA?", lambda: f"{self.timing()[1]:.2E}")
        self.do("SANU?", lambda: f"{self.timing()[0]:.2E}")
        self.on("TRSE", self._select_trigger)
        self.do("TRSE?", lambda: self._trigger_kind)
        self.on("TRMD", self._set_trigger_mode)
        self.do("TRMD?", lambda: self._trigger_mode)
        self.do("ARM", self.single)
        self.do("STOP", self.stop)
        self.do("FRTR", self.force)
        self.do("SAST?", lambda: self.poll(STATUS))
        self.do("INR?", self._read_state_changes)
        self.on("WFSU", self._set_transfer)
        self.do("WFSU?", lambda: ",".join(f"{key},{n}" for key, n in self._transfer.items()))
        self.on("C#:WF?", self._data)
        self.do("CMR?", lambda: self._take_errors(commands=True))
        self.do("EXR?", lambda: self._take_errors(commands=False))

    def depth(self) -> int:
        return list(_DEPTHS.values())[self._depth_step] // max(self.shown_count, 1)

    def most_offset_v(self, scale_v: float) -> float:
        return 2.0 if scale_v < 0.119 else 20.0

    def single(self) -> None:
        super().single()
        self._new_record = True

    def decorate(self, header: str, reply: str) -> str:
        if self.options.get("CHDR") == "OFF" or header.startswith("*"):
            return reply
        name = header.upper().removesuffix("?")
        return f"{name} {reply}{_UNITS.get(name[-4:], '')}"

    @property
    def _depth_names(self) -> tuple[str, ...]:
        return _SHARED_DEPTHS if self.shown_count > 1 else tuple(_DEPTHS)

    def _set_coupling(self, number: int, text: str) -> None:
        self.input(number).coupling = scpi.word(text, ("A1M", "D1M"))[0] + "C"

    def _set_depth(self, _number: int, text: str) -> None:
        if self.phase is Phase.STOPPED:
            raise Refused(scpi.CONFLICT)
        self._depth_step = self._depth_names.index(scpi.word(text, self._depth_names))

    def _select_trigger(self, _number: int, text: str) -> None:
        sources = ["LINE", *(f"C{number}" for number in self.inputs)]
        self._trigger_kind = scpi.word(text, [f"EDGE,SR,{source},HT,OFF" for source in sources])

    def _set_trigger_mode(self, _number: int, text: str) -> None:
        modes = {"AUTO": self.run, "NORM": self.run, "SINGLE": self.single, "STOP": self.stop}
        self._trigger_mode = scpi.word(text, modes)
        modes[self._trigger_mode]()

    def _read_state_changes(self) -> str:
        if self.poll(STATUS) == "Ready":
            return "8192"
        done = self._new_record and self.phase is Phase.STOPPED
        self._new_record &= not done
        return str(int(done))

    def _set_transfer(self, _number: int, text: str) -> None:
        fields = text.split(",")
        if len(fields) % 2:
            raise Refused(scpi.ILLEGAL)
        for key, value in zip(fields[::2], fields[1::2], strict=True):
            self._transfer[scpi.word(key, self._transfer)] = round(scpi.number(value, 0))

    def _take_errors(self, commands: bool) -> str:
        found = [error for error in self.errors if (error is scpi.UNDEFINED) == commands]
        for error in found:
            self.errors.remove(error)
        return str(int(bool(found)))

    def _data(self, number: int, text: str) -> bytes:
        scpi.word(text, ["DAT2"])
        shown, self.source = self.input(number).shown, number
        codes = self.codes(self.record(), _CODES_PER_DIVISION, 0, (-128, 127), "i1")
        stride, count, first = self._transfer.values()
        page = codes[first :: stride or 1][: (count or None) if shown else 0]
        prefix = "DAT2," if self.options.get("CHDR") == "OFF" else f"C{number}:WF DAT2,"
        return prefix.encode() + scpi.block(page.tobytes(), 9) + b"\n"
