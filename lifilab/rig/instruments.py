"""Where the instruments are, and how they are set."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from lifilab.rig.section import Line, Positive, Section, Vector
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import MAX_CHANNELS, MAX_RECORD_SAMPLES, require_within

SIMULATED = "sim"
OWN_FIRMWARE = "lifilab"
GENERATORS = ("rigol-dg1000z", "siglent-sdg", "keysight-33500")
STREAMS = SOUND_CARD, SERIAL_LOGGER = "soundcard", "serial"
CARD_RATE_HZ = 48_000.0  # Nearly every card has it.
_LEAST_SWING_V = 0.01  # Generators set their levels in millivolts.
_FASTEST_STREAM_HZ = 2_000_000  # Above any sound card, and any port that carries text.
_MOST_SCOPE_CHANNELS = 8


class ScopeSettings(Section):
    """The rate and the record's length are the least that will do: a scope may round them up.

    `record_s` is the length of one frame's samples. A slow scope can take `frames_per_record` of
    them in one record. `paced` leaves the pauses between commands that real scopes need.

    A stream, from a sound card or a serial logger, has exactly the rate and the length given, and
    `probe` is the volts in one of its units. A logger's `lines` hold samples or RSS. If `counter`
    is set, each line begins with its own number, which returns to 0 on reaching `counter`.
    """

    address: Line = SIMULATED
    driver: Line | None = None
    visa_library: Line = "@py"
    channel: Annotated[int, Field(ge=1, le=MAX_CHANNELS)] = 1
    coupling: Literal["ac", "dc"] = "dc"
    probe: Positive = 1.0
    sample_rate_hz: Positive = 1e6
    record_s: Positive = 0.012
    frames_per_record: Annotated[int, Field(ge=1)] = 1
    frame_rate_hz: Positive = 50.0
    timeout_s: Positive = 5.0
    paced: bool = True
    baud: Annotated[int, Field(gt=0)] = 115_200
    lines: Literal["samples", "rss"] = "samples"
    counter: Annotated[int, Field(ge=2)] | None = None

    @property
    def streams(self) -> bool:
        """Whether samples come without a pause, rather than in triggered records."""
        return self.driver in STREAMS

    @property
    def line_rate_hz(self) -> float:
        """How many samples of each channel, or lines of RSS, a stream gives in a second."""
        return self.frame_rate_hz if self.lines == "rss" else self.sample_rate_hz

    @property
    def frame_s(self) -> float:
        """The least time from one frame to the next."""
        return max(1 / self.frame_rate_hz, self.record_s)

    @property
    def whole_record_s(self) -> float:
        """The length of a record, before it is cut into frames."""
        return self.record_s * self.frames_per_record

    @model_validator(mode="before")
    @classmethod
    def _default_for_streams(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("driver") not in STREAMS:
            return given
        defaults: dict[str, object] = {}
        if given["driver"] == SOUND_CARD:
            defaults |= {"sample_rate_hz": CARD_RATE_HZ, "coupling": "ac"}
        elif given.get("lines") != "rss" and "sample_rate_hz" not in given:
            raise ValueError('a logger needs sample_rate_hz, its lines a second, or lines = "rss"')
        rate_hz = given.get("frame_rate_hz", cls.model_fields["frame_rate_hz"].default)
        if isinstance(rate_hz, int | float) and rate_hz > 0:
            defaults["record_s"] = 1 / rate_hz  # So that every sample is in a frame.
        return defaults | given

    @model_validator(mode="after")
    def _check(self) -> Self:
        samples = self.sample_rate_hz * self.whole_record_s
        require_within(samples, MAX_RECORD_SAMPLES, "samples in a record")
        if self.driver != SERIAL_LOGGER and (self.lines == "rss" or self.counter):
            raise ValueError(f'lines and counter are for driver = "{SERIAL_LOGGER}"')
        if self.streams:
            require_within(self.sample_rate_hz, _FASTEST_STREAM_HZ, "samples a second in a stream")
            if self.frames_per_record > 1:
                raise ValueError("frames_per_record is for a scope; a stream has no records")
        elif self.channel > _MOST_SCOPE_CHANNELS:
            raise ValueError(f"channel: a scope has at most {_MOST_SCOPE_CHANNELS}")
        return self


class ModulatorSettings(Section):
    """`port` is a serial port or a pyserial URL, a function generator's VISA address, or "sim".

    For a sound card's output it is the card's name, and `sample_rate_hz` is the card's rate.

    A generator needs `high_v`. Its output stays between `low_v`, where the LED is dark, and
    `high_v`, where it is fully lit, into an open circuit and so into any load.
    """

    name: Line = "main"
    port: Line = SIMULATED
    driver: Line = OWN_FIRMWARE
    baud: Annotated[int, Field(gt=0)] = 115_200
    timeout_s: Positive = 1.0
    safe_state: Literal["off", "on"] = "off"
    visa_library: Line = "@py"
    low_v: float = 0.0
    high_v: float | None = None
    sample_rate_hz: Annotated[float, Field(gt=0, le=_FASTEST_STREAM_HZ)] | None = None

    @property
    def address(self) -> str:
        """The port, by the name that VISA gives it."""
        return self.port

    @property
    def levels_v(self) -> tuple[float, float]:
        """`low_v` and `high_v`, which are equal if the rig states no range."""
        return self.low_v, self.low_v if self.high_v is None else self.high_v

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if self.driver in GENERATORS and self.high_v is None:
            raise ValueError("a generator needs high_v, the most volts that the LED's driver takes")
        if self.high_v is not None and self.high_v - self.low_v < _LEAST_SWING_V:
            raise ValueError(f"high_v must be at least {_LEAST_SWING_V:g} V above low_v")
        if self.driver == OWN_FIRMWARE and self.high_v is not None:
            raise ValueError("high_v is for a generator; a board's pins always give 0 and 3.3 V")
        if self.driver != SOUND_CARD and self.sample_rate_hz:
            raise ValueError("sample_rate_hz is for a sound card's output")
        if self.driver == SOUND_CARD and self.high_v is not None:
            raise ValueError("high_v is for a generator; a sound card's volts follow its volume")
        if self.driver == SOUND_CARD and self.safe_state == "on":
            raise ValueError('a sound card falls silent when a run ends: safe_state is "off"')
        return self


class StageSettings(Section):
    """A GRBL stage whose axes lie along the room's.

    `origin_m` is where the receiver is in the room once the stage is homed, and `travel_m` how far
    it can go from there: negative towards lower coordinates, and zero for an axis that it lacks.
    """

    port: Line = SIMULATED
    baud: Annotated[int, Field(gt=0)] = 115_200
    origin_m: Vector = (0.0, 0.0, 0.0)
    travel_m: Vector
    speed_m_per_s: Positive = 0.1
    timeout_s: Positive = 2.0

    @property
    def reach_m(self) -> tuple[FloatArray, FloatArray]:
        """The low and high corners of where the receiver can be taken."""
        ends = np.array([self.origin_m, np.add(self.origin_m, self.travel_m)])
        return ends.min(axis=0), ends.max(axis=0)
