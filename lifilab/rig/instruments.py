"""Where the instruments are, and how they are set."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from lifilab.rig.section import Line, Positive, Section, Vector
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import MAX_RECORD_SAMPLES, require_within

SIMULATED = "sim"
OWN_FIRMWARE = "lifilab"
GENERATORS = ("rigol-dg1000z", "siglent-sdg", "keysight-33500")
_LEAST_SWING_V = 0.01  # Generators set their levels in millivolts.


class ScopeSettings(Section):
    """The rate and the record's length are the least that will do: a scope may round them up.

    `record_s` is the length of one frame's samples. A slow scope can take `frames_per_record` of
    them in one record. `paced` leaves the pauses between commands that real scopes need.
    """

    address: Line = SIMULATED
    driver: Line | None = None
    visa_library: Line = "@py"
    channel: Annotated[int, Field(ge=1, le=8)] = 1
    coupling: Literal["ac", "dc"] = "dc"
    probe: Positive = 1.0
    sample_rate_hz: Positive = 1e6
    record_s: Positive = 0.012
    frames_per_record: Annotated[int, Field(ge=1)] = 1
    frame_rate_hz: Positive = 50.0
    timeout_s: Positive = 5.0
    paced: bool = True

    @property
    def whole_record_s(self) -> float:
        """The length of a record, before it is cut into frames."""
        return self.record_s * self.frames_per_record

    @model_validator(mode="after")
    def _check(self) -> Self:
        samples = self.sample_rate_hz * self.whole_record_s
        require_within(samples, MAX_RECORD_SAMPLES, "samples in a record")
        return self


class ModulatorSettings(Section):
    """`port` is a serial port or a pyserial URL, a function generator's VISA address, or "sim".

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
