"""A modulator with a memory of its settings, so that it can be reopened and restored."""

import contextlib
import math
from collections.abc import Mapping
from typing import NamedTuple

from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.generators.driver import FunctionGenerator
from lifilab.hardware.modulator import Leased, Modulator, Output, Player, SerialModulator
from lifilab.hardware.streams.sound_card import CardModulator
from lifilab.hardware.traffic import TrafficLog
from lifilab.rig.instruments import GENERATORS, OWN_FIRMWARE, SOUND_CARD, ModulatorSettings
from lifilab.rig.rig import Rig
from lifilab.support.arrays import FloatArray
from lifilab.support.plugins import MODULATORS, find_driver

_DRIVERS = {
    OWN_FIRMWARE: SerialModulator,
    SOUND_CARD: CardModulator,
    **dict.fromkeys(GENERATORS, FunctionGenerator),
}
_TONE_TOLERANCE = 0.004
_DUTY_TOLERANCE = 0.01


class Loop(NamedTuple):
    """An arbitrary waveform, from 0 to 1, that a channel repeats."""

    drive: FloatArray
    rate_hz: float


def open_modulator(
    rig: Rig, settings: ModulatorSettings, traffic: TrafficLog | None = None
) -> Modulator:
    """Connects to the device, with the built-in driver or the plug-in that `settings` names."""
    if settings.driver == SOUND_CARD:
        return CardModulator(rig, settings)
    device: Modulator = find_driver(MODULATORS, settings.driver, _DRIVERS)(settings, traffic)
    return device


class Board:
    """It connects when first set. `device` is None while it is lost.

    `safe` holds each wired channel's safe state, for a device that can reach it by itself.
    `played_hz` holds the rate that the device reported for each channel's last `Loop`.
    """

    def __init__(
        self,
        rig: Rig,
        settings: ModulatorSettings,
        safe: Mapping[int, Output],
        traffic: TrafficLog | None,
    ) -> None:
        self.device: Modulator | None = None
        self.played_hz: dict[int, float] = {}
        self._rig, self._settings = rig, settings
        self._safe = safe
        self._traffic = traffic
        self._wanted: dict[int, Output | Loop] = {}
        self._unreported: InstrumentError | None = None

    @property
    def player(self) -> Player:
        """The device, reconnected if need be, provided that it can play a waveform."""
        if not self.device:
            self._connect()
        if not isinstance(self.device, Player):
            raise InputError(
                f"modulator {self._settings.name} makes only square waves; to play a waveform, "
                "wire the LED to a function generator or a sound card"
            )
        return self.device

    def set(self, channel: int, output: Output | Loop, reconnect: bool) -> None:
        """A setting that does not arrive is sent on reconnecting; a refused one is undone."""
        before = dict(self._wanted)
        self._wanted[channel] = output
        try:
            if self.device:
                try:
                    self._write(self.device, channel)
                except InstrumentError as error:
                    self._unreported = error
                    self.disconnect()
            if reconnect and not self.device:
                self._connect()
        except InputError:
            self._wanted = before
            if self.device and channel in before:
                self._write(self.device, channel)
            raise

    def verify(self) -> None:
        """Raises if the light may have been wrong since the last call, after trying to mend it."""
        failure, self._unreported = self._unreported, None
        if not self.device:
            self._connect()
            raise InstrumentError(f"modulator {self._settings.name} was lost, and is now back")
        try:
            self.device.verify()
        except InstrumentError:
            self.disconnect()
            with contextlib.suppress(InstrumentError):
                self._connect()
            raise
        if failure:  # `set` has mended it, but the light may have been wrong before that.
            raise failure

    def end_lease(self) -> None:
        """Only for a board in its safe state. If this fails, the lease lapses to the same end."""
        if isinstance(self.device, Leased):
            with contextlib.suppress(InstrumentError):
                self.device.end_lease()

    def disconnect(self) -> None:
        """Closes the device, and keeps its settings for the next connection."""
        device, self.device = self.device, None
        if device:
            device.close()

    def _connect(self) -> None:
        self.device = device = open_modulator(self._rig, self._settings, self._traffic)
        try:
            for channel, output in self._safe.items():
                if output.on and isinstance(device, Leased):
                    device.set_safe(channel, output)
            for channel in self._wanted:
                self._write(device, channel)
        except BaseException:
            self.disconnect()
            raise

    def _write(self, device: Modulator, channel: int) -> None:
        wanted = self._wanted[channel]
        if isinstance(wanted, Loop):
            self.played_hz[channel] = self.player.play(channel, *wanted)
            return
        made = device.set(channel, wanted)
        same_tone = math.isclose(made.tone_hz, wanted.tone_hz, rel_tol=_TONE_TOLERANCE)
        if same_tone and math.isclose(made.duty, wanted.duty, abs_tol=_DUTY_TOLERANCE):
            return
        if device.set(channel, wanted) != made:
            raise InstrumentError(f"modulator {self._settings.name} has noise on its line")
        raise InputError(
            f"modulator {self._settings.name} cannot make {wanted.tone_hz:g} Hz at duty "
            f"{wanted.duty:g}; the nearest is {made.tone_hz:g} Hz at {made.duty:g}"
        )
