"""What a generator's dialect supplies: the words for each step, and none of the logic."""

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import NamedTuple

from lifilab.hardware.modulator import PlayLimits
from lifilab.hardware.visa import VisaLink
from lifilab.support.arrays import FloatArray

_SLOWEST_UPLOAD_BYTES_PER_S = 50e3  # Assumed: well under what full-speed USB carries.


class Shape(Enum):
    """The kind of wave that a channel makes."""

    SQUARE = auto()
    ARBITRARY = auto()
    OTHER = auto()


class ChannelState(NamedTuple):
    """A channel as the generator reports it.

    `rate_hz` is a square wave's frequency, or an arbitrary waveform's samples a second. The levels
    are the most that any load gets only if `high_impedance`: set for 50 ohms, a generator gives an
    open circuit twice what it shows.
    """

    on: bool
    high_impedance: bool
    low_v: float
    high_v: float
    shape: Shape
    rate_hz: float = 0.0
    duty: float = 0.0


class GeneratorDialect(ABC):
    """`identities` is a pattern for the reply to *IDN?, in capitals and without spaces.

    Channels count from 1. Only `switch` may turn an output on.
    """

    identities: str

    def __init__(self, link: VisaLink, model: str) -> None:
        self.link = link
        self.model = model

    @property
    def channel_count(self) -> int:
        """How many outputs this model has."""
        return 2

    @property
    @abstractmethod
    def play_limits(self) -> PlayLimits:
        """The arbitrary waveforms that this model can play sample by sample."""

    @abstractmethod
    def switch(self, channel: int, on: bool) -> None:
        """Turns the output on or off."""

    @abstractmethod
    def is_on(self, channel: int) -> bool:
        """False only if the generator says that the output is off."""

    @abstractmethod
    def set_levels(self, channel: int, amplitude_v: float, offset_v: float) -> None:
        """Sets a high-impedance load, and the peak-to-peak amplitude and the offset into it."""

    @abstractmethod
    def select_square(self, channel: int) -> None:
        """Makes the channel's shape a square wave."""

    @abstractmethod
    def tune(self, channel: int, tone_hz: float, duty: float) -> None:
        """Sets the square wave's frequency, and its duty as a fraction."""

    @abstractmethod
    def select_arbitrary(self, channel: int, drive: FloatArray, rate_hz: float) -> None:
        """Uploads samples from 0 to 1, and has the channel hold each one in turn."""

    @abstractmethod
    def read(self, channel: int) -> ChannelState:
        """Asks for the channel's settings."""

    def upload(self, command: str, data: bytes) -> None:
        """Sends a command that ends in binary data, and allows for the time that this takes."""
        self.link.send_data(command, data, len(data) / _SLOWEST_UPLOAD_BYTES_PER_S)
