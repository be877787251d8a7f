"""Siglent SDS2000X Plus, SDS5000X, SDS6000 and the HD models."""

import re
import struct

from lifilab.errors import InstrumentError
from lifilab.hardware.dialects.base import Dialect, Scaling, State, with_suffix
from lifilab.hardware.dialects.siglent import (
    AFTER_TIMEBASE_S,
    SLOW_GAP_S,
    STATES,
    share_a_converter,
)
from lifilab.hardware.visa import VisaLink
from lifilab.rig.instruments import ScopeSettings

# Volts per division and offset at 156, codes per division, interval at 176, probe at 328.
_DESCRIPTOR = struct.Struct("<156x fff 8x f 148x f")
_LONGEST_DESCRIPTOR = 4096
_GAP_S = 0.005
_MANAGES_MEMORY = r"HD|^SDS[67]"  # Other models may not know the command.


class SiglentHd(Dialect):
    """Reads bytes even from 12-bit models, since some firmware miscounts blocks of words."""

    identities = r"SIGLENT.*,SDS(\d{3,4}X(PLUS|\+|HD)|[567]\d{3}[XAL])"
    depths = tuple(10**power for power in range(4, 9))
    code_type = "i1"
    overhead_s = 0.3

    def __init__(self, link: VisaLink, settings: ScopeSettings, identity: str) -> None:
        super().__init__(link, settings, identity)
        self.gap_s = link.gap_s = SLOW_GAP_S if re.search(r"PLUS|\+", self.model) else _GAP_S

    def set_up(self, seconds_per_division: float, depth: int) -> None:
        if self.model.startswith("SDS2") and not share_a_converter(self.channels):
            depth *= 2  # Their depths then start at 20k.
        self.link.set(
            *(f":CHAN{channel}:SWIT ON" for channel in self.channels),
            *(f":CHAN{other}:SWIT OFF" for other in self.other_channels),
            ":ACQ:TYPE NORM",
            ":TRIG:EDGE:SOUR LINE",  # The mains triggers firmware that cannot be forced.
            ":TRIG:MODE AUTO",
            ":WAV:INT 1",
            ":WAV:WIDT BYTE",
        )
        self.link.send_slowly(":TRIG:RUN")
        if re.search(_MANAGES_MEMORY, self.model):
            self.link.offer(":ACQ:MMAN FMDepth")  # In automatic mode, the depth is ignored.
        self.link.set(f":TIM:SCAL {seconds_per_division:.2E}", settle_s=AFTER_TIMEBASE_S)
        self.link.offer(
            f":CHAN{self.channel}:PROB VALUE,{self.probe:g}", f":ACQ:MDEP {with_suffix(depth)}"
        )
        self.page_points = max(1, round(self.link.number(":WAV:MAXP?")))

    def arm(self) -> None:
        self.link.send(":TRIG:MODE SINGLE")

    def state(self, force: bool) -> State:
        if force:
            self.link.send(":TRIG:MODE FTRIG")
        return self.poll(":TRIG:STAT?", STATES)

    def select(self) -> None:
        self.link.set(f":WAV:SOUR C{self.channel}")

    def scaling(self) -> Scaling:
        points = round(self.link.number(":ACQ:POIN?"))
        block = self.link.block(":WAV:PRE?", _LONGEST_DESCRIPTOR)
        if len(block) < _DESCRIPTOR.size:
            raise InstrumentError(f"the scope's preamble has only {len(block)} bytes")
        scale_v, offset_v, per_division, interval_s, probe = _DESCRIPTOR.unpack_from(block)
        while 64 < per_division < 65_536:  # Given for 12 or 16 bits, of which a byte is the top.
            per_division /= 16
        volts_per_code = scale_v * probe / per_division if per_division else 0.0
        # Seven digits undo float32's rounding of, say, a microsecond.
        return Scaling(points, float(f"{interval_s:.7g}"), volts_per_code, -offset_v * probe)

    def page(self, start: int, count: int) -> bytes:
        self.link.send(f":WAV:STAR {start}", f":WAV:POIN {count}")
        return self.link.block(":WAV:DATA?", count, trailer_bytes=2)
