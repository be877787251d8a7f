"""Rigol DS1000Z, MSO5000 and DHO."""

import numpy as np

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
    gap_s = 0.005  # So that two commands do not reach the scope in one packet.
    overhead_s = 0.4
    _format = "BYTE"
    _counts_memory = False

    @property
    def memory_shares(self) -> int:
        return 4 if len(self.channels) > 2 else len(self.channels)

    def set_up(self, seconds_per_division: float, depth: int) -> None:
        self.link.set(
            *(f":CHAN{channel}:DISP ON" for channel in self.channels),
            *(f":CHAN{other}:DISP OFF" for other in self.other_channels),
            ":TRIG:MODE EDGE",
            f":TRIG:EDGE:SOUR CHAN{self.channels[0]}",  # It takes memory even when it is hidden.
            ":TRIG:SWE AUTO",
            ":TIM:MODE MAIN",
            ":ACQ:TYPE NORM",
        )
        self.link.offer(f":CHAN{self.channel}:PROB {self.probe:g}")
        self.link.send_slowly(":RUN")  # The depth cannot be set while stopped.
        self.link.set(f":TIM:SCAL {seconds_per_division:g}")
        self.link.send_slowly(f":ACQ:MDEP {self._spell(depth)}")
        reply = self.link.query(":ACQ:MDEP?")
        self._points = None if reply == "AUTO" else round(parse_number(reply))
        self._screen_s = self.divisions * seconds_per_division

    def arm(self) -> None:
        self.link.send(":SING")

    def state(self, force: bool) -> State:
        if force:
            self.link.send(":TFOR")
        return self.poll(":TRIG:STAT?", _STATES)

    def select(self) -> None:
        self.link.set(f":WAV:SOUR CHAN{self.channel}", ":WAV:MODE RAW", f":WAV:FORM {self._format}")

    def scaling(self) -> Scaling:
        fields = self.numbers(":WAV:PRE?", 10)
        _, _, counted, _, interval_s, _, _, volts_per_code, origin, reference = fields
        points = self._points or (round(self._screen_s / interval_s) if interval_s else 0)
        if not self._is_full(round(counted), points):
            points = 0
        return Scaling(points, interval_s, volts_per_code, -(origin + reference) * volts_per_code)

    def _is_full(self, counted: int, points: int) -> bool:
        """A preamble counts the points taken so far or, on old firmware, always the screen's."""
        self._counts_memory = self._counts_memory or counted == points
        return counted == points if self._counts_memory else counted > 0

    def page(self, start: int, count: int) -> bytes:
        self.link.send(f":WAV:STAR {start + 1}", f":WAV:STOP {start + count}")
        return self.link.block(":WAV:DATA?", count * np.dtype(self.code_type).itemsize)

    def _spell(self, depth: int) -> str:
        return str(depth)


class RigolMso5000(Rigol):
    """The MSO5000, whose channels do not share these depths."""

    identities = r"^RIGOL.*,MSO5\d{3}"
    depths = (*(10**power for power in range(3, 8)), 25_000_000, 50_000_000, 100_000_000)
    divisions = 10
    overhead_s = 0.9

    @property
    def memory_shares(self) -> int:
        return 1

    def page(self, start: int, count: int) -> bytes:
        self.link.send("*WAI")  # Without it, a read after a single trigger can hang.
        return super().page(start, count)

    def _spell(self, depth: int) -> str:
        return with_suffix(depth)

    def _is_full(self, counted: int, points: int) -> bool:
        return True  # The count may be the last page's, so only an empty block tells.


class RigolDho(RigolMso5000):
    """The 12-bit DHO and MHO models."""

    identities = r"^RIGOL.*,[DM]HO\d"
    page_points = 125_000
    code_type = "<u2"
    overhead_s = 0.3
    _format = "WORD"
