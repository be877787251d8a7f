"""A rig in the making, which need not be valid until it is finished."""

import itertools
from bisect import bisect_left
from copy import copy
from typing import Any

import numpy as np

from lifilab.errors import InputError
from lifilab.positioning.inputs import MIN_LEDS
from lifilab.rig.instruments import ScopeSettings
from lifilab.rig.rig import Rig
from lifilab.rig.room import Led, Room
from lifilab.rig.section import Vector
from lifilab.rig.toml import validate
from lifilab.rig.tones import TonePlanner

_BOARD_CHANNELS = 4  # Of lifilab's own modulator board.
_USUAL_ROOM_M = (4.0, 4.0, 2.6)
_SNAP_M = 0.05  # A click is no more exact than this.


class RigDraft:
    """Starts as an empty room with simulated instruments, or as `rig`, whose other keys it keeps.

    A new rig's tones are chosen afresh with each LED, until one is set by hand. `switched` says
    whether a new LED gets a channel on a modulator board, or makes its own tone.
    """

    def __init__(self, rig: Rig | None = None) -> None:
        self.name = rig.name if rig else "my-rig"
        self.room = rig.room if rig else Room(size_m=_USUAL_ROOM_M)
        self.leds = list(rig.leds) if rig else []
        self.height_m = rig.receiver.height_m if rig else 0.0
        self.switched = rig is None or bool(rig.modulators)
        self._rest: dict[str, Any] = rig.model_dump() if rig else {}
        self._boards = {board["name"]: board for board in self._rest.get("modulators", ())}
        self._chooses_tones = rig is None
        scope = ScopeSettings()
        usual = TonePlanner(scope.sample_rate_hz, scope.record_s)
        self._planner = rig.tone_planner if rig else usual
        for place, led in enumerate(self.leds):
            # The only board needs no name, until another comes.
            if led.channel and not led.modulator:
                self._update(place, modulator=next(iter(self._boards)))

    def rig(self) -> Rig:
        """The finished rig, or an `InputError` that says what is wrong."""
        if not self.leds:
            raise InputError("the rig has no LEDs yet")
        boards = dict.fromkeys(led.modulator for led in self.leds if led.modulator)
        values = self._rest | {
            "name": self.name,
            "room": self.room.model_dump(),
            "leds": [led.model_dump() for led in self.leds],
            "receiver": self._rest.get("receiver", {}) | {"height_m": self.height_m},
            "modulators": [self._boards.get(board, {"name": board}) for board in boards],
        }
        return validate(Rig, values, self.name)

    def tuned_rig(self) -> Rig:
        """`rig`, which must also have a tone for every LED, as a bench needs."""
        if untuned := [led.name for led in self.leds if not led.tone_hz]:
            raise InputError(f"{untuned[0]} has no tone yet: type one, or assign the tones")
        return self.rig()

    def resize(self, size_m: Vector) -> None:
        """Change the room's size. LEDs on the ceiling stay on it."""
        ceiling_m = self.room.far_corner_m[2]
        self.room = self.room.model_copy(update={"size_m": size_m})
        for place, led in enumerate(self.leds):
            if led.position_m[2] == ceiling_m:
                self.set_coordinate(place, 2, self.room.far_corner_m[2])

    def led_near(self, x_m: float, y_m: float, reach_m: float) -> int | None:
        """The place of the nearest LED, seen from above, if one is within reach."""
        distances_m = [np.hypot(x - x_m, y - y_m) for x, y, _ in (v.position_m for v in self.leds)]
        return int(np.argmin(distances_m)) if min(distances_m, default=np.inf) < reach_m else None

    def add_led(self, x_m: float, y_m: float) -> int:
        """Add one like the last, or else on the ceiling, and return its place."""
        taken = {name.casefold() for led in self.leds for name in (led.name, led.signal_name)}
        name = next(f"L{n}" for n in itertools.count(1) if f"l{n}" not in taken)
        like = self.leds[-1] if self.leds else Led(name=name, position_m=self.room.far_corner_m)
        unset = dict.fromkeys(("signal", "tone_hz", "gain", "modulator", "channel"))
        self.leds.append(like.model_copy(update=unset | {"name": name}))
        place = len(self.leds) - 1
        self.move_led(place, x_m, y_m)
        if self.switched:
            self._wire(place)
        if self._chooses_tones:
            self.assign_tones()
        return place

    def move_led(self, place: int, x_m: float, y_m: float) -> None:
        """Move an LED to the nearest round place in the room."""
        snapped_m = np.round(np.array([x_m, y_m]) / _SNAP_M) * _SNAP_M
        inside_m = snapped_m.clip(self.room.origin_m[:2], self.room.far_corner_m[:2]).round(3)
        self._update(place, position_m=(*inside_m.tolist(), self.leds[place].position_m[2]))

    def set_coordinate(self, place: int, axis: int, value_m: float) -> None:
        position_m = list(self.leds[place].position_m)
        position_m[axis] = value_m
        self._update(place, position_m=tuple(position_m))

    def rename_led(self, place: int, name: str) -> None:
        self._update(place, name=name.strip())

    def set_half_power_angle(self, place: int, angle_deg: float) -> None:
        self._update(place, half_power_angle_deg=angle_deg)

    def set_tone(self, place: int, tone_hz: float) -> None:
        """Set the tone of that LED, and of any that share its signal."""
        self._chooses_tones = False
        self._tune({self.leds[place].signal_name: tone_hz})

    def assign_tones(self) -> None:
        """Give every signal a tone that spoils no other. With too few tones, LEDs share them."""
        duties = {led.signal_name: led.duty for led in self.leds}
        if (tones_hz := self._planner.propose(list(duties.values()))) is None:
            self._share_tones(list(duties.values()))
        else:
            self._tune(dict(zip(duties, tones_hz, strict=True)))

    def set_switched(self, switched: bool) -> None:
        """Wire every LED to a board, or none."""
        self.switched = switched
        for place in range(len(self.leds)):
            self._update(place, modulator=None, channel=None)
        for place in range(len(self.leds) if switched else 0):
            self._wire(place)

    def _share_tones(self, duties: list[float]) -> None:
        """As many tones as the scope can tell apart, laid out so that no two places look alike."""
        from lifilab.positioning.tone_plan import assign_tones  # It loads the calibrator.

        counts = range(1, len(duties))
        count = bisect_left(counts, True, key=lambda n: not self._planner.propose(duties[:n]))
        if count < MIN_LEDS:
            raise InputError(self._planner.advice(duties))
        untuned = copy(self)
        untuned.leds = [led.model_copy(update={"tone_hz": None}) for led in self.leds]
        self.leds = list(assign_tones(untuned.rig(), count).leds)

    def _wire(self, place: int) -> None:
        """To the first free channel, on a new board if need be."""
        taken = {(led.modulator, led.channel) for led in self.leds}
        boards = itertools.chain(self._boards, (f"board{n}" for n in itertools.count(1)))
        outputs = ((board, n) for board in boards for n in range(1, _BOARD_CHANNELS + 1))
        board, channel = next(output for output in outputs if output not in taken)
        self._update(place, modulator=board, channel=channel)

    def _tune(self, tones_hz: dict[str, float]) -> None:
        for place, led in enumerate(self.leds):
            self._update(place, tone_hz=tones_hz.get(led.signal_name, led.tone_hz))

    def _update(self, place: int, **changes: object) -> None:
        self.leds[place] = self.leds[place].model_copy(update=changes)
