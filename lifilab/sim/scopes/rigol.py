"""Simulated Rigol scopes."""

from collections.abc import Sequence

from lifilab.sim import scpi
from lifilab.sim.scopes.base import Phase, SimulatedScope, Stored
from lifilab.sim.scpi import Refused

_STATUS = ("AUTO", "STOP", "RUN", "WAIT", "STOP")
_FIELDS = ("XINCrement", "XORigin", "XREFerence", "YINCrement", "YORigin", "YREFerence")


class SimulatedRigol(SimulatedScope):
    """A DS1054Z, with the firmware whose preamble always counts the screen's points.

    At its real pace, it says STOP throughout every other record, and meanwhile its memory is empty.
    """

    identity = "RIGOL TECHNOLOGIES,DS1054Z,SIMULATED,00.04.02.SP4"
    divisions = 12
    screen_points = 1200
    depths: tuple[int, ...] = (12_000, 120_000, 1_200_000, 12_000_000, 24_000_000)
    page_bytes = 250_000

    def reset(self) -> None:
        super().reset()
        self._depth: int | None = None
        self._trigger_source = 1
        self._first, self._last = 1, self.screen_points

    def declare(self) -> None:
        self.on("CHANnel#:DISPlay", self.set_shown)
        self.on("CHANnel#:DISPlay?", lambda n, _: f"{self.input(n).shown:d}")
        self.declare_channels("e", offset_sign=-1)
        self.on("TIMebase[:MAIN]:SCALe", self.set_timebase)
        self.do("TIMebase[:MAIN]:SCALe?", lambda: f"{self.timebase_s:e}")
        self.option("TIMebase:MODE", "MAIN")
        self.option("ACQuire:TYPE", "NORMal")
        self.on("ACQuire:MDEPth", self._set_depth)
        self.do("ACQuire:MDEPth?", self._tell_depth)
        self.do("ACQuire:SRATe?", lambda: f"{self.timing()[1]:e}")
        self.option("TRIGger:SWEep", "AUTO", "NORMal", "SINGle")
        self.option("TRIGger:MODE", "EDGE")
        self.on("TRIGger:EDGe:SOURce", self._set_trigger_source)
        self.do("TRIGger:EDGe:SOURce?", lambda: f"CHAN{self._trigger_source}")
        self.do("TRIGger:STATus?", lambda: self.poll(_STATUS))
        self.do("RUN", self.run)
        self.do("STOP", self.stop)
        self.do("SINGle", self.single)
        self.do("TFORce", self.force)
        self.do("SYSTem:ERRor[:NEXT]?", lambda: '{},"{}"'.format(*self.next_error()))
        self._declare_transfer()

    def depth(self) -> int:
        return (self._depth or self.depths[2]) // self._sharing

    def poll(self, words: Sequence[str]) -> str:
        if not (self.real_pace and self.triggers and self._times_armed % 2):
            return super().poll(words)
        if not self.busy:
            self.finish()
        return super().poll(words) if self.phase is Phase.RUNNING else "STOP"

    def _set_trigger_source(self, _number: int, text: str) -> None:
        self._trigger_source = int(scpi.word(text, [f"CHANnel{n}" for n in self.inputs])[-1])

    def _declare_transfer(self) -> None:
        self.on("WAVeform:SOURce", lambda _, text: self.set_source(text, "CHANnel"))
        self.do("WAVeform:SOURce?", lambda: f"CHAN{self.source}")
        self.option("WAVeform:MODE", "NORMal", "RAW")
        self.option("WAVeform:FORMat", "BYTE", "WORD")
        self.on("WAVeform:STARt", self._set_first)
        self.do("WAVeform:STARt?", lambda: str(self._first))
        self.on("WAVeform:STOP", self._set_last)
        self.do("WAVeform:STOP?", lambda: str(self._last))
        self.do("WAVeform:POINts?", lambda: self._preamble()[2])
        self.do("WAVeform:PREamble?", lambda: ",".join(self._preamble()))
        self.do("WAVeform:DATA?", self._data)
        self.fields("WAVeform", _FIELDS, lambda name: self._preamble()[4 + _FIELDS.index(name)])

    @property
    def _sharing(self) -> int:
        """The trigger's source takes its share of the memory even when it is hidden."""
        count = self.shown_count + (not self.inputs[self._trigger_source].shown)
        return 4 if count > 2 else count

    @property
    def _raw(self) -> bool:
        return self.options.get("WAVeform:MODE") == "RAW"

    @property
    def _words(self) -> bool:
        return self.options.get("WAVeform:FORMat") == "WORD"

    def _converter(self) -> tuple[float, int, int]:
        """Codes per division, the code at mid-screen, and the highest."""
        return 25, 127, 255

    def _counted_points(self) -> int:
        return self.screen_points

    def _set_depth(self, _number: int, text: str) -> None:
        if self.phase is Phase.STOPPED:
            raise Refused(scpi.CONFLICT)
        spelled = text.upper().replace("K", "E3").replace("M", "E6")
        depth = None if spelled == "AUTO" else round(scpi.number(spelled)) * self._sharing
        if depth is not None and depth not in self.depths:
            raise Refused(scpi.OUT_OF_RANGE)
        self._depth = depth

    def _tell_depth(self) -> str:
        return str(self.timing()[0]) if self._depth else "AUTO"

    def _set_first(self, _number: int, text: str) -> None:
        self._first = round(scpi.number(text, 1))

    def _set_last(self, _number: int, text: str) -> None:
        self._last = round(scpi.number(text, 1))

    def _stride(self, record: Stored) -> int:
        return 1 if self._raw else max(1, len(record) // self.screen_points)

    def _preamble(self) -> list[str]:
        record = self.record()
        channel = record.inputs[self.source]
        per_division, middle, _ = self._converter()
        step_v = channel.scale_v / per_division
        return [
            *map(str, (int(self._words), 2 * self._raw, self._counted_points(), 1)),
            f"{self._stride(record) / record.rate_hz:e}",
            f"{-len(record) / record.rate_hz / 2:e}",
            "0",
            f"{step_v:e}",
            str(round(-channel.centre_v / step_v)),
            str(middle),
        ]

    def _data(self) -> bytes:
        record = self.record()
        per_division, middle, highest = self._converter()
        codes = self.codes(
            record, per_division, middle, (0, highest), "<u2" if self._words else "u1"
        )
        page = codes[:: self._stride(record)][self._first - 1 : self._last]
        too_soon = self._raw and self.phase is not Phase.STOPPED
        if too_soon or page.nbytes > self.page_bytes or not self.inputs[self.source].shown:
            self.errors.append(scpi.CONFLICT)
            page = page[:0]
        return scpi.block(page.tobytes(), 9)


class SimulatedRigolMso5000(SimulatedRigol):
    """An MSO5074."""

    identity = "RIGOL TECHNOLOGIES,MSO5074,SIMULATED,00.01.03.00.03"
    divisions = 10
    screen_points = 1000
    depths = (*(10**power for power in range(3, 8)), 25_000_000, 50_000_000, 100_000_000)
    page_bytes = 100_000_000
    arming_s = 0.75

    @property
    def _sharing(self) -> int:
        return 1

    def _converter(self) -> tuple[float, int, int]:
        return 30, 128, 255

    def _tell_depth(self) -> str:
        return f"{self.timing()[0]:.4E}"


class SimulatedRigolDho(SimulatedRigolMso5000):
    """Its preamble counts the points of the present page."""

    identity = "RIGOL TECHNOLOGIES,DHO804,SIMULATED,00.01.04"
    depths = (*(10**power for power in range(3, 8)), 25_000_000)
    page_bytes = 500_000
    arming_s = 0.2

    def _converter(self) -> tuple[float, int, int]:
        return (7500, 32768, 65535) if self._words else (7500 / 256, 128, 255)

    def _counted_points(self) -> int:
        return self._last - self._first + 1
