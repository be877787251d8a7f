"""Keysight and Agilent InfiniiVision."""

from lifilab.errors import InstrumentError
from lifilab.hardware.dialects.base import Dialect, Scaling, State
from lifilab.hardware.replies import parse_number


class Keysight(Dialect):
    """The scope picks its own depth. `depths` are sizes of transfer, which it may round down."""

    # Infiniium models, whose codes differ, are numbered from 8000 or have five digits. The DSO1000
    # and DSO3000, with no X in their names, are Rigols under another badge.
    identities = r"^(KEYSIGHT|AGILENT).*,(DSO|MSO|EDU)(-?X[1-6]|[5-7])\d{3}[A-Z]"
    depths = (*(step * 10**power for power in range(3, 7) for step in (1, 2, 5)), 8_000_000)
    offset_is_centre = True
    overhead_s = 0.3

    def set_up(self, seconds_per_division: float, depth: int) -> None:
        self.link.send(":STOP")
        self.link.offer(f":CHAN{self.channel}:PROB {self.probe:g}")
        self.link.set(
            f":CHAN{self.channel}:DISP ON",
            ":TIM:MODE MAIN",
            f":TIM:SCAL {seconds_per_division:g}",
            ":ACQ:TYPE NORM",
            ":TRIG:SWE AUTO",  # So that :DIG ends with no trigger.
            ":WAV:FORM BYTE",
            ":WAV:UNS 1",
        )
        self._depth = depth
        self._screen_s = self.divisions * seconds_per_division

    def arm(self) -> None:
        self.link.send(":DIG " + ",".join(f"CHAN{channel}" for channel in self.channels))

    def state(self, force: bool) -> State:
        if parse_number(self.link.query("*OPC?", extra_s=2 * self._screen_s)) != 1:
            return State.BUSY
        return State.FINISHED

    def select(self) -> None:
        self.link.set(f":WAV:SOUR CHAN{self.channel}", ":WAV:POIN:MODE RAW")
        self.link.send(f":WAV:POIN {self._depth}")  # The preamble says what it is rounded to.

    def scaling(self) -> Scaling:
        fields = self.numbers(":WAV:PRE?", 10, spurious="+0")
        _, _, points, _, interval_s, _, _, volts_per_code, origin_v, reference = fields
        offset_v = origin_v - reference * volts_per_code
        return Scaling(round(points), interval_s, volts_per_code, offset_v)

    def page(self, start: int, count: int) -> bytes:
        if start:
            raise InstrumentError(f"the scope sent {start:,} of {start + count:,} samples")
        return self.link.block(":WAV:DATA?", count)
