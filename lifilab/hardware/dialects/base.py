"""What a dialect supplies: the words for each step, and none of the logic."""

import math
import re
from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import NamedTuple

from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.replies import model_of, normalized, parse_number
from lifilab.hardware.visa import VisaLink
from lifilab.rig.instruments import ScopeSettings

_FEWEST_CHANNELS = 2


class State(Enum):
    """How a record is getting on."""

    BUSY = auto()
    WAITING = auto()  # For a trigger.
    STOPPED = auto()  # Perhaps still from the last record.
    FINISHED = auto()  # Certainly with the record just asked for.


class Scaling(NamedTuple):
    """Volts = code * volts_per_code + offset_v."""

    points: int
    interval_s: float
    volts_per_code: float
    offset_v: float


class Dialect(ABC):
    """`identities` is a pattern for the reply to *IDN?, in capitals and without spaces.

    `depths` are the record lengths to choose from, `page_points` the most to read at once and
    `code_type` the numpy type of a sample. Commands are sent at least `gap_s` apart, and a record
    takes about `overhead_s` beyond its length and its transfer.

    Each instance speaks for one `channel`. `channels` lists all that are in use.
    """

    identities: str
    depths: tuple[int, ...]
    page_points = 1_000_000_000
    code_type = "u1"
    divisions = 10
    timebase_steps: tuple[float, ...] = (1, 2, 5)
    offset_is_centre = False  # Most makers' offset moves the trace, and so has the other sign.
    gap_s = 0.0
    overhead_s = 0.5  # Most scopes give one to five records a second.

    def __init__(self, link: VisaLink, settings: ScopeSettings, identity: str) -> None:
        self.link = link
        link.gap_s = self.gap_s
        self.channel = settings.channel
        self.channels: tuple[int, ...] = (settings.channel,)
        self.probe = settings.probe
        self.model = model_of(identity)

    @classmethod
    def speaks_to(cls, identity: str) -> bool:
        """Whether this dialect suits the scope that gave that reply to *IDN?."""
        return bool(re.search(cls.identities, normalized(identity)))

    @abstractmethod
    def set_up(self, seconds_per_division: float, depth: int) -> None:
        """Sets the probe, timebase, depth and transfer format, whatever they were."""

    def set_input(self, coupling: str, volts_per_division: float, centre_v: float) -> None:
        """`coupling` is "ac" or "dc", and `centre_v` the voltage at mid-screen.

        A scope may limit the offset, so that is not read back: its next record shows it.
        """
        offset_v = centre_v if self.offset_is_centre else 0 - centre_v  # Never "-0".
        *exact, offset = self.input_commands(coupling, volts_per_division, offset_v)
        self.link.set(*exact)
        self.link.send_slowly(offset)

    def input_commands(
        self, coupling: str, volts_per_division: float, offset_v: float
    ) -> list[str]:
        """The commands for the coupling, the scale and the offset, as most makers spell them."""
        settings = f"COUP {coupling.upper()}", f"SCAL {volts_per_division:g}", f"OFFS {offset_v:g}"
        return [f":CHAN{self.channel}:{setting}" for setting in settings]

    def read_input(self) -> tuple[str, float]:
        """The coupling and the probe's attenuation, as the scope has them."""
        coupling = self.link.query(f":CHAN{self.channel}:COUP?")
        return coupling.lower(), self.link.number(f":CHAN{self.channel}:PROB?")

    @abstractmethod
    def arm(self) -> None:
        """Starts a single record."""

    @abstractmethod
    def state(self, force: bool) -> State:
        """How the record is getting on, after forcing a trigger if `force`."""

    def select(self) -> None:
        """Makes this channel the one that `scaling` and `page` read from a stopped scope."""
        if len(self.channels) > 1:
            raise InputError(
                f"the driver of the {self.model} reads one channel, and the rig has "
                f"{len(self.channels)} detectors"
            )

    @abstractmethod
    def scaling(self) -> Scaling:
        """The length and the scales of the record that is held."""

    @abstractmethod
    def page(self, start: int, count: int) -> bytes:
        """The codes of up to `count` samples, from the zero-based `start`."""

    @property
    def other_channels(self) -> list[int]:
        """Those that would take a share of the memory. A model's number ends in their count."""
        number = re.search(r"\d{3,4}", self.model)
        count = int(number[0][-1]) if number else _FEWEST_CHANNELS
        return [channel for channel in range(1, count + 1) if channel not in self.channels]

    @property
    def memory_shares(self) -> int:
        """What each of `depths` is divided by, when `channels` are all on."""
        return 1

    def timebase_for(self, record_s: float) -> float:
        """The fastest timebase whose screen holds the record."""
        least = record_s / self.divisions * (1 - 1e-9)
        decade = 10.0 ** math.floor(math.log10(least))
        return next(step * decade for step in (*self.timebase_steps, 10) if step * decade >= least)

    def poll(self, query: str, states: dict[str, State]) -> State:
        """The state that the last word of the reply stands for."""
        reply = self.link.query(query)
        if state := states.get(reply.rpartition(" ")[2].upper()):
            return state
        raise InstrumentError(f"the scope answered {query} with {reply[:40]!r}")

    def numbers(self, query: str, count: int, spurious: str | None = None) -> list[float]:
        """A reply of `count` numbers. If it is `spurious` instead, it is asked for again."""
        if (reply := self.link.query(query)) == spurious:
            reply = self.link.query(query)
        if len(fields := reply.split(",")) != count:
            raise InstrumentError(f"the scope answered {query} with {reply[:40]!r}")
        return [parse_number(field) for field in fields]


def with_suffix(depth: int) -> str:
    """Such as "14k" or "1.4M"."""
    return f"{depth / 1e6:g}M" if depth >= 1e6 else f"{depth / 1e3:g}k"
