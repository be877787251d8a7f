"""Tektronix: TDS, TPS and TBS1000; DPO, MSO, MDO and TBS2000; and the 2, 4, 5 and 6 Series."""

import re

from lifilab.hardware.dialects.base import Dialect, Scaling, State

_STATES = {"1": State.WAITING, "0": State.STOPPED}
_TIMEBASE_ROUNDING = 0.25  # Some models step by 5 where most step by 4.


class Tektronix(Dialect):
    """The DPO, MSO and MDO, the TBS2000 and the TBS1000C."""

    identities = r"^TEKTRONIX,(DPO|MSO|MDO|TBS)"
    depths: tuple[int, ...] = (1000, 10_000, 100_000, 1_000_000, 5_000_000, 10_000_000, 20_000_000)
    code_type = "i1"
    timebase_steps: tuple[float, ...] = (1, 2, 4)
    _preamble = "WFMOUTPRE"

    def set_up(self, seconds_per_division: float, depth: int) -> None:
        self.link.set(
            "HEADER OFF",
            f"SELECT:CH{self.channel} ON",
            "ACQUIRE:MODE SAMPLE",
            "ACQUIRE:STOPAFTER SEQUENCE",
            "DATA:ENCDG RIB",
            "DATA:WIDTH 1",
        )
        if re.match(r"(DPO|MSO)2\d{3}", self.model):  # These send a thinned record by default.
            self.link.set("DATA:COMPOSITION SINGULAR_YT", "DATA:RESOLUTION FULL")
        self._set_vertical()
        self._points = self._set_horizontal(seconds_per_division, depth)
        self.link.send("DATA:START 1", f"DATA:STOP {self._points}")

    def input_commands(
        self, coupling: str, volts_per_division: float, offset_v: float
    ) -> list[str]:
        return [
            f"CH{self.channel}:COUPLING {coupling.upper()}",
            f"CH{self.channel}:SCALE {volts_per_division:g}",
            f"CH{self.channel}:POSITION {offset_v / volts_per_division:g}",
        ]

    def read_input(self) -> tuple[str, float]:
        return self.link.query(f"CH{self.channel}:COUPLING?").lower(), self._read_probe()

    def arm(self) -> None:
        self.link.send("ACQUIRE:STATE ON")

    def state(self, force: bool) -> State:
        if force:
            self.link.send("TRIGGER FORCE")
        return self.poll("ACQUIRE:STATE?", _STATES)

    def select(self) -> None:
        self.link.set(f"DATA:SOURCE CH{self.channel}")

    def scaling(self) -> Scaling:
        # By name, because the whole preamble's fields differ between models.
        interval_s, volts_per_code, offset, zero_v = (
            self.link.number(f"{self._preamble}:{field}?")
            for field in ("XINCR", "YMULT", "YOFF", "YZERO")
        )
        return Scaling(self._points, interval_s, volts_per_code, zero_v - offset * volts_per_code)

    def page(self, start: int, count: int) -> bytes:
        self.link.send(f"DATA:START {start + 1}", f"DATA:STOP {start + count}")
        return self.link.block("CURVE?", count)

    def _set_vertical(self) -> None:
        self.link.offer(f"CH{self.channel}:PROBE:GAIN {1 / self.probe:g}")
        self.link.set(f"CH{self.channel}:OFFSET 0")

    def _read_probe(self) -> float:
        gain = self.link.number(f"CH{self.channel}:PROBE:GAIN?")
        return 1 / gain if gain else 0.0

    def _set_horizontal(self, seconds_per_division: float, depth: int) -> int:
        """Returns the record length that the scope settled on."""
        self.link.send(f"HORIZONTAL:RECORDLENGTH {depth}")
        self.link.set(f"HORIZONTAL:SCALE {seconds_per_division:g}", tolerance=_TIMEBASE_ROUNDING)
        return round(self.link.number("HORIZONTAL:RECORDLENGTH?"))


class TektronixTds(Tektronix):
    """Models with a fixed record of 2,500 points."""

    identities = r"^TEKTRONIX,(TDS2\d\d\b|TDS[12]\d{3}|TPS2|TBS1\d{3}(?!C))"
    depths = (2500,)
    timebase_steps = (1, 2.5, 5)
    _preamble = "WFMPRE"

    def _set_vertical(self) -> None:
        self.link.offer(f"CH{self.channel}:PROBE {self.probe:g}")

    def _read_probe(self) -> float:
        return self.link.number(f"CH{self.channel}:PROBE?")

    def _set_horizontal(self, seconds_per_division: float, depth: int) -> int:
        self.link.set(f"HORIZONTAL:SCALE {seconds_per_division:g}", tolerance=_TIMEBASE_ROUNDING)
        return depth


class TektronixMso(Tektronix):
    """Models such as the MSO54, which take a rate and a length instead of a timebase."""

    identities = r"^TEKTRONIX,MSO[2456]\d(?!\d)"
    # The rates on offer are 1.25, 2.5 and 6.25 times a power of ten.
    depths = tuple(step * 10**power for power in range(1, 6) for step in (125, 250, 625))
    timebase_steps = (1, 2)
    overhead_s = 0.1

    def _set_vertical(self) -> None:
        # The scope senses a probe's gain, and multiplies its attenuation by this one.
        external = self.probe * self.link.number(f"CH{self.channel}:PROBE:GAIN?")
        self.link.offer(f"CH{self.channel}:PROBEFUNC:EXTATTEN {external:g}")
        self.link.set(f"CH{self.channel}:OFFSET 0")

    def _read_probe(self) -> float:
        return self.link.number(f"CH{self.channel}:PROBEFUNC:EXTATTEN?") * super()._read_probe()

    def _set_horizontal(self, seconds_per_division: float, depth: int) -> int:
        screen_s = self.divisions * seconds_per_division
        self.link.set("HOR:MODE MAN")
        self.link.send(f"HOR:MODE:SAMPLER {depth / screen_s:g}")
        points = round(self.link.number("HOR:MODE:SAMPLER?") * screen_s)
        self.link.send(f"HOR:MODE:RECO {points}")
        return round(self.link.number("HOR:MODE:RECO?"))
