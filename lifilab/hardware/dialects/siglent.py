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
AFTER_TIMEBASE_S = 0.6  # A command within about half a second of a new timebase can be lost.
SLOW_GAP_S = 0.05  # The X-E and the 2000X Plus drop commands, or crash, if they come faster.


def share_a_converter(channels: tuple[int, ...]) -> bool:
    """Channels 1 and 2 halve each other's memory, and so do 3 and 4."""
    return len({(channel + 1) // 2 for channel in channels}) < len(channels)


class Siglent(Dialect):
    """The SDS1000X-E and SDS2000X-E."""

    identities = r"SIGLENT.*,SDS[12]\d{3}X-[ECU]"
    depths = (14_000, 140_000, 1_400_000, 14_000_000)
    page_points = 1_400_000
    code_type = "i1"
    divisions = 14
    gap_s = SLOW_GAP_S
    overhead_s = 0.9

    @property
    def memory_shares(self) -> int:
        return 2 if share_a_converter(self.channels) else 1

    def set_up(self, seconds_per_division: float, depth: int) -> None:
        self.link.set(
            "CHDR OFF",
            *(f"C{channel}:TRA ON" for channel in self.channels),
            *(f"C{other}:TRA OFF" for other in self.other_channels),
            "ACQW SAMPLING",
            "TRSE EDGE,SR,LINE,HT,OFF",  # The mains triggers firmware that cannot be forced.
            "TRMD AUTO",  # The depth cannot be set while stopped.
        )
        self.link.set(f"TDIV {seconds_per_division:.2E}", settle_s=AFTER_TIMEBASE_S)
        self.link.offer(
            f"C{self.channel}:ATTN {self.probe:g}", f"MSIZ {with_suffix(depth).upper()}"
        )

    def input_commands(
        self, coupling: str, volts_per_division: float, offset_v: float
    ) -> list[str]:
        settings = (
            f"CPL {_COUPLINGS[coupling]}",
            f"VDIV {volts_per_division:g}",
            f"OFST {offset_v:g}",
        )
        return [f"C{self.channel}:{setting}" for setting in settings]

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

    def select(self) -> None:
        """Each of its queries names the channel."""

    def scaling(self) -> Scaling:
        points = round(self.link.number(f"SANU? C{self.channel}"))
        rate_hz = self.link.number("SARA?")
        volts_per_code = self.link.number(f"C{self.channel}:VDIV?") / _CODES_PER_DIVISION
        offset_v = -self.link.number(f"C{self.channel}:OFST?")
        return Scaling(points, 1 / rate_hz if rate_hz else 0.0, volts_per_code, offset_v)

    def page(self, start: int, count: int) -> bytes:
        self.link.send(f"WFSU SP,0,NP,{count},FP,{start}")
        return self.link.block(f"C{self.channel}:WF? DAT2", count, trailer_bytes=2)
