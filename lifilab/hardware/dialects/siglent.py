"""Siglent SDS1000X-E, and models that share its commands."""

from lifilab.hardware.dialects.base import Dialect, Scaling, State, with_suffix

STATES = {
    "ARM": State.BUSY,
    "AUTO": State.BUSY,
    "TRIG'D": State.BUSY,
    "ROLL": State.BUSY,
    "READY": State.WAITING,
    "STOP": State.STOPPED,
    "FSTOP": State.STOPPED,
}
_COUPLINGS = {"ac": "A1M", "dc": "D1M"}
_CODES_PER_DIVISION = 25


class Siglent(Dialect):
    identities = r"SIGLENT.*,SDS[12]\d{3}X-[ECU]"
    depths = (14_000, 140_000, 1_400_000, 14_000_000)
    page_points = 1_400_000
    code_type = "i1"
    divisions = 14

    def set_up(self, seconds_per_division: float, depth: int) -> None:
        self.link.send_slowly(
            "CHDR OFF",
            f"C{self.channel}:TRA ON",
            *(f"C{other}:TRA OFF" for other in self.other_channels),
            f"C{self.channel}:ATTN {self.probe:g}",
            "ACQW SAMPLING",
            "TRSE EDGE,SR,LINE,HT,OFF",  # The mains triggers firmware that cannot be forced.
            "TRMD AUTO",  # The depth cannot be set while stopped.
            f"TDIV {seconds_per_division:.2E}",
            f"MSIZ {with_suffix(depth).upper()}",
        )

    def set_input(self, coupling: str, volts_per_division: float, centre_v: float) -> None:
        self.link.send_slowly(
            f"C{self.channel}:CPL {_COUPLINGS[coupling]}",
            f"C{self.channel}:VDIV {volts_per_division:g}",
            f"C{self.channel}:OFST {0 - centre_v:g}",
        )

    def read_input(self) -> tuple[str, float]:
        reply = self.link.query(f"C{self.channel}:CPL?")
        coupling = next((key for key, word in _COUPLINGS.items() if reply.endswith(word)), reply)
        return coupling, self.link.number(f"C{self.channel}:ATTN?")

    def arm(self) -> None:
        self.link.send("TRMD SINGLE")

    def state(self, force: bool) -> State:
        if force:
            self.link.send("FRTR")
        return self.poll("SAST?", STATES)

    def scaling(self) -> Scaling:
        points = round(self.link.number(f"SANU? C{self.channel}"))
        rate_hz = self.link.number("SARA?")
        volts_per_code = self.link.number(f"C{self.channel}:VDIV?") / _CODES_PER_DIVISION
        offset_v = -self.link.number(f"C{self.channel}:OFST?")
        return Scaling(points, 1 / rate_hz if rate_hz else 0.0, volts_per_code, offset_v)

    def page(self, start: int, count: int) -> bytes:
        self.link.send(f"WFSU SP,0,NP,{count},FP,{start}")
        return self.link.block(f"C{self.channel}:WF? DAT2", count, trailer_bytes=2)
