"""Rigol DS1000Z, MSO5000 and DHO."""

from lifilab.hardware.dialects.base import Dialect, Scaling, State, with_suffix
from lifilab.hardware.replies import parse_number

_STATES = {
    "RUN": State.BUSY,
    "TD": State.BUSY,
    "AUTO": State.BUSY,
    "WAIT": State.WAITING,
    "STOP": State.STOPPED,
}


class Rigol(Dialect):
    """The DS1000Z and MSO1000Z."""

    identities = r"^RIGOL.*,(DS|MSO)1\d{3}Z"
    depths: tuple[int, ...] = (12_000, 120_000, 1_200_000, 12_000_000, 24_000_000)
    page_points = 250_000
    divisions = 12
    _format = "BYTE"
    _width = 1

    def set_up(self, seconds_per_division: float, depth: int) -> None:
        self.link.send_slowly(
            f":CHAN{self.channel}:DISP ON",
            *(f":CHAN{other}:DISP OFF" for other in self.other_channels),
            f":CHAN{self.channel}:PROB {self.probe:g}",
            ":TIM:MODE MAIN",
            ":ACQ:TYPE NORM",
            ":TRIG:SWE AUTO",
            ":RUN",  # The depth cannot be set while stopped.
            f":TIM:SCAL {seconds_per_division:g}",
            f":ACQ:MDEP {self._spell(depth)}",
        )
        # The preamble's count of points can be the screen's, or the last page's.
        reply = self.link.query(":ACQ:MDEP?")
        self._points = None if reply == "AUTO" else round(parse_number(reply))
        self._screen_s = self.divisions * seconds_per_division

    def set_input(self, coupling: str, volts_per_division: float, centre_v: float) -> None:
        self.link.send_slowly(*self.input_commands(coupling, volts_per_division, 0 - centre_v))

    def arm(self) -> None:
        self.link.send(":SING")

    def state(self, force: bool) -> State:
        if force:
            self.link.send(":TFOR")
        state = self.poll(":TRIG:STAT?", _STATES)
        if state is State.STOPPED:  # RAW mode is to be chosen while stopped.
            source = f":WAV:SOUR CHAN{self.channel}"
            self.link.send(source, ":WAV:MODE RAW", f":WAV:FORM {self._format}")
        return state

    def scaling(self) -> Scaling:
        *_, interval_s, _, _, volts_per_code, origin, reference = self.numbers(":WAV:PRE?", 10)
        points = self._points or (round(self._screen_s / interval_s) if interval_s else 0)
        return Scaling(points, interval_s, volts_per_code, -(origin + reference) * volts_per_code)

    def page(self, start: int, count: int) -> bytes:
        self.link.send(f":WAV:STAR {start + 1}", f":WAV:STOP {start + count}")
        return self.link.block(":WAV:DATA?", count * self._width)

    def _spell(self, depth: int) -> str:
        return str(depth)


class RigolMso5000(Rigol):
    identities = r"^RIGOL.*,MSO5\d{3}"
    depths = (*(10**power for power in range(3, 8)), 25_000_000, 50_000_000, 100_000_000)
    divisions = 10

    def page(self, start: int, count: int) -> bytes:
        self.link.send("*WAI")  # Without it, a read after a single trigger can hang.
        return super().page(start, count)

    def _spell(self, depth: int) -> str:
        return with_suffix(depth)


class RigolDho(RigolMso5000):
    identities = r"^RIGOL.*,[DM]HO\d"
    page_points = 125_000
    code_type = "<u2"
    _format = "WORD"
    _width = 2
