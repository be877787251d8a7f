"""A whole bench, and the checks that span its parts."""

import math
from collections import Counter
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field, model_validator

from lifilab.errors import InputError
from lifilab.rig.imu import ImuSettings
from lifilab.rig.instruments import SIMULATED, ModulatorSettings, ScopeSettings, StageSettings
from lifilab.rig.layout import Detectors, Layout
from lifilab.rig.link import Link
from lifilab.rig.modem import ModemSettings
from lifilab.rig.room import Detector, Led, Receiver, Room, fundamental_of_square
from lifilab.rig.section import Line, Section
from lifilab.rig.simulation import Simulation
from lifilab.rig.toml import validate
from lifilab.rig.tones import CLOCK_TOLERANCE, FILTERING_DRIVERS, TonePlanner
from lifilab.rig.vcsel import Vcsel
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.columns import column_names
from lifilab.support.limits import MAX_DETECTORS, MAX_LEDS, MAX_SIGNALS

RIG_VERSION = 2
_CONFLICTS_SHOWN = 4
_RESERVED_NAMES = {"x", "y", "z", "time_s", "frame", "point", "flags", "nx", "ny", "nz"}


class Rig(Section):
    """A room, its LEDs, the receiver and the instruments, as a rig file describes them."""

    model_config = ConfigDict(populate_by_name=True)

    # Later versions only add keys, so an older rig is a valid newer one as it stands.
    version: Annotated[int, AfterValidator(lambda _: RIG_VERSION)] = RIG_VERSION
    name: Line = "rig"
    clock_tolerance: Annotated[float, Field(ge=0, le=0.05)] = CLOCK_TOLERANCE
    room: Room
    leds: Annotated[tuple[Led, ...], Field(alias="led", min_length=1, max_length=MAX_LEDS)]
    receiver: Receiver = Field(default_factory=Receiver)
    detectors: Annotated[
        tuple[Detector, ...], Field(alias="detector", max_length=MAX_DETECTORS)
    ] = ()
    imu: ImuSettings | None = None
    scope: ScopeSettings = Field(default_factory=ScopeSettings)
    modulators: tuple[ModulatorSettings, ...] = Field(alias="modulator", default=())
    stage: StageSettings | None = None
    simulation: Simulation = Field(default_factory=Simulation)
    link: Link | None = None
    modem: ModemSettings = Field(default_factory=ModemSettings)
    vcsel: Vcsel | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The LEDs' names. `columns` has those of the readings."""
        return tuple(led.name for led in self.leds)

    @property
    def signals(self) -> dict[str, int]:
        """Each signal's name, and the place in `leds` of the first LED that adds to it."""
        firsts: dict[str, int] = {}
        for place, led in enumerate(self.leds):
            firsts.setdefault(led.signal_name, place)
        return firsts

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of RSS in a frame: each detector's signals in turn."""
        return column_names(list(self.signals), [detector.name for detector in self.detectors])

    @property
    def column_leds(self) -> IntArray:
        """(columns,): the place in `leds` of an LED that has each column's tone and duty."""
        return np.tile(list(self.signals.values()), len(self.channels))

    @property
    def column_duties(self) -> FloatArray:
        """(columns,): the duty of each column's tone."""
        return np.take(self.duties, self.column_leds)

    @property
    def channels(self) -> tuple[int, ...]:
        """The scope's or the stream's channel for each detector, counted from 1."""
        return tuple(detector.channel for detector in self.detectors) or (self.scope.channel,)

    @property
    def receivers(self) -> dict[str, tuple[str, ...]]:
        """Each receiver's name, and its detectors' names. Empty where the rig lists none."""
        return {
            name: tuple(detector.name for detector in self.detectors if detector.receiver == name)
            for name in dict.fromkeys(detector.receiver for detector in self.detectors)
        }

    @property
    def duties(self) -> tuple[float, ...]:
        """For each LED, the share of its tone's period for which it is on."""
        return tuple(led.duty for led in self.leds)

    @property
    def simulated(self) -> bool:
        """Whether the light is simulated."""
        return self.scope.address == SIMULATED

    @property
    def tone_planner(self) -> TonePlanner:
        """What judges and proposes tones for this rig's records."""
        scope = self.scope
        filtered = scope.driver in FILTERING_DRIVERS
        return TonePlanner(scope.sample_rate_hz, scope.record_s, self.clock_tolerance, filtered)

    @property
    def tones_hz(self) -> tuple[float, ...]:
        """Every LED's tone. A rig that lacks some can be planned, but not captured from."""
        if silent := [led.name for led in self.leds if led.tone_hz is None]:
            advice = self.tone_planner.advice([self.leds[i].duty for i in self.signals.values()])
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

    def layout(self, receiver: str | None = None) -> Layout:
        """What an estimator may know, for one of `receivers`: by default, the first."""
        signals = tuple(led.signal_name for led in self.leds)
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
            signals=None if signals == self.names else signals,
            detectors=self._detectors_of(receiver),
            rig=self,
        )

    def _detectors_of(self, receiver: str | None) -> Detectors | None:
        if receiver is not None and receiver not in self.receivers:
            raise InputError(f"{self.name} has no detector on a receiver named {receiver!r}")
        if not self.detectors:
            return None
        chosen = [
            d for d in self.detectors if d.receiver == (receiver or self.detectors[0].receiver)
        ]
        return Detectors(
            names=tuple(detector.name for detector in chosen),
            offsets_m=np.array([detector.offset_m for detector in chosen]),
            axes=np.array([detector.axis for detector in chosen]),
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
    def _check_signals(self) -> Self:
        signals = self.signals
        if len(signals) > MAX_SIGNALS and any(led.tone_hz for led in self.leds):
            raise ValueError(
                f"{len(signals):,} signals is past the limit of {MAX_SIGNALS}; let LEDs that are "
                "far apart share a tone and a signal"
            )
        for name, count in Counter(name.casefold() for name in signals).items():
            if count > 1:
                raise ValueError(f"the signal {name!r} is spelled in {count} letter cases")
            if name in _RESERVED_NAMES:
                raise ValueError(f"a signal cannot be named {name!r}: tables use that column")
        for led in self.leds:
            first = self.leds[signals[led.signal_name]]
            if (led.tone_hz, led.duty) != (first.tone_hz, first.duty):
                raise ValueError(
                    f"LEDs {first.name} and {led.name} share a signal, so they need the same "
                    "tone_hz and duty"
                )
        return self

    @model_validator(mode="after")
    def _check_detectors(self) -> Self:
        if len({detector.name.casefold() for detector in self.detectors}) < len(self.detectors):
            raise ValueError("each [[detector]] needs a name of its own")
        if len(set(self.channels)) < len(self.channels):
            raise ValueError("each [[detector]] needs a channel of its own")
        if self.detectors and self.receiver.axis != Receiver().axis:
            raise ValueError("give each [[detector]] its axis, in place of receiver.axis")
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
        firsts = [self.leds[place] for place in self.signals.values()]
        leds = [led for led in firsts if led.tone_hz is not None]
        duties = [led.duty for led in leds]
        tones = [led.tone_hz or 0.0 for led in leds]
        if conflicts := self.tone_planner.conflicts([led.name for led in leds], tones, duties):
            shown = "; ".join(conflicts[:_CONFLICTS_SHOWN])
            raise ValueError(f"tone_hz: {shown}. {self.tone_planner.advice(duties)}")
        return self
