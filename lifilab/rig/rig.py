"""A whole bench, and the checks that span its parts."""

import math
from collections import Counter
from typing import Annotated, Any, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from lifilab.errors import InputError
from lifilab.rig.instruments import SIMULATED, ModulatorSettings, ScopeSettings, StageSettings
from lifilab.rig.layout import Layout
from lifilab.rig.link import Link
from lifilab.rig.room import Led, Receiver, Room, fundamental_of_square
from lifilab.rig.section import Line, Section
from lifilab.rig.simulation import Simulation
from lifilab.rig.toml import validate
from lifilab.rig.tones import CLOCK_TOLERANCE, TonePlanner
from lifilab.rig.vcsel import Vcsel
from lifilab.support.limits import MAX_LEDS

RIG_VERSION = 1
_CONFLICTS_SHOWN = 4
_RESERVED_NAMES = {"x", "y", "z", "time_s", "frame", "point", "flags", "nx", "ny", "nz"}


class Rig(Section):
    model_config = ConfigDict(populate_by_name=True)

    version: int = RIG_VERSION
    name: Line = "rig"
    clock_tolerance: Annotated[float, Field(ge=0, le=0.05)] = CLOCK_TOLERANCE
    room: Room
    leds: Annotated[tuple[Led, ...], Field(alias="led", min_length=1, max_length=MAX_LEDS)]
    receiver: Receiver = Field(default_factory=Receiver)
    scope: ScopeSettings = Field(default_factory=ScopeSettings)
    modulators: tuple[ModulatorSettings, ...] = Field(alias="modulator", default=())
    stage: StageSettings | None = None
    simulation: Simulation = Field(default_factory=Simulation)
    link: Link | None = None
    vcsel: Vcsel | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(led.name for led in self.leds)

    @property
    def duties(self) -> tuple[float, ...]:
        return tuple(led.duty for led in self.leds)

    @property
    def simulated(self) -> bool:
        """Whether the light is simulated."""
        return self.scope.address == SIMULATED

    @property
    def tone_planner(self) -> TonePlanner:
        return TonePlanner(self.scope.sample_rate_hz, self.scope.record_s, self.clock_tolerance)

    @property
    def tones_hz(self) -> tuple[float, ...]:
        """Every LED's tone. A rig that lacks some can be planned, but not captured from."""
        if silent := [led.name for led in self.leds if led.tone_hz is None]:
            advice = self.tone_planner.advice(self.duties)
            raise InputError(f"{self.name}: LED {', '.join(silent)} has no tone_hz. {advice}")
        return tuple(led.tone_hz for led in self.leds if led.tone_hz is not None)

    def wiring(self) -> dict[str, tuple[str, int]]:
        """LED name to (modulator name, channel from 1). A lamp that runs by itself is absent."""
        wiring = {}
        for led in self.leds:
            if led.channel is not None:
                wiring[led.name] = (led.modulator or self.modulators[0].name, led.channel)
        return wiring

    def gain(self, led: Led) -> float:
        """RSS in volts at one metre on the LED's axis."""
        intensity_w_per_sr = led.power_w * (led.order + 1) / (2 * math.pi)
        volts = intensity_w_per_sr * self.receiver.effective_area_m2 * self.receiver.volts_per_watt
        return led.gain or volts * fundamental_of_square(led.duty)

    def layout(self) -> Layout:
        return Layout(
            names=self.names,
            positions_m=np.array([led.position_m for led in self.leds]),
            axes=np.array([led.axis for led in self.leds]),
            orders=np.array([led.order for led in self.leds]),
            gains=np.array([self.gain(led) for led in self.leds]),
            tones_hz=np.array([led.tone_hz or np.nan for led in self.leds]),
            calibrated=all(led.gain for led in self.leds),
            area_m=np.array(self.room.area_m),
            height_m=self.receiver.height_m,
            fov_deg=self.receiver.fov_deg,
        )

    def with_changes(self, **changes: Any) -> "Rig":
        """A validated copy. A dict updates a table, so `scope={"channel": 2}` keeps the rest."""
        values = self.model_dump()
        for key, change in changes.items():
            merges = isinstance(change, dict) and values.get(key)
            values[key] = values[key] | change if merges else change
        return validate(Rig, values, self.name)

    @model_validator(mode="after")
    def _check_leds(self) -> Self:
        for name, count in Counter(name.casefold() for name in self.names).items():
            if count > 1:
                raise ValueError(f"{count} LEDs are named {name!r}, letter case aside")
            if name in _RESERVED_NAMES:
                raise ValueError(f"an LED cannot be named {name!r}: tables use that column")
        for led in self.leds:
            if not self.room.contains(led.position_m):
                raise ValueError(f"position_m of LED {led.name} is outside the room")
        if not self.room.contains((*self.room.origin_m[:2], self.receiver.height_m)):
            raise ValueError("receiver.height_m is outside the room")
        return self

    @model_validator(mode="after")
    def _check_wiring(self) -> Self:
        boards = [board.name for board in self.modulators]
        if len(set(boards)) < len(boards):
            raise ValueError("each [[modulator]] needs a name of its own")
        for led in self.leds:
            if led.modulator is not None and led.modulator not in boards:
                raise ValueError(f"LED {led.name}: no [[modulator]] is named {led.modulator!r}")
            if led.modulator is not None and led.channel is None:
                raise ValueError(f"LED {led.name} names a modulator, but no channel")
            if led.channel is not None and led.modulator is None and len(boards) != 1:
                raise ValueError(f"LED {led.name} has a channel, so it needs a modulator")
        wiring = self.wiring()
        for (board, channel), count in Counter(wiring.values()).items():
            if count > 1:
                raise ValueError(f"{count} LEDs are on channel {channel} of modulator {board!r}")
        if idle := set(boards) - {board for board, _ in wiring.values()}:
            raise ValueError(f"no LED has a channel on modulator {min(idle)!r}")
        return self

    @model_validator(mode="after")
    def _check_tones(self) -> Self:
        leds = [led for led in self.leds if led.tone_hz is not None]
        duties = [led.duty for led in leds]
        tones = [led.tone_hz or 0.0 for led in leds]
        if conflicts := self.tone_planner.conflicts([led.name for led in leds], tones, duties):
            shown = "; ".join(conflicts[:_CONFLICTS_SHOWN])
            raise ValueError(f"tone_hz: {shown}. {self.tone_planner.advice(duties)}")
        return self
