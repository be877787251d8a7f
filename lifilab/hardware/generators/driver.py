"""The logic that every function generator shares."""

import math
import re
from collections.abc import Callable
from contextlib import suppress

from lifilab.errors import InputError, InstrumentError
from lifilab.hardware.generators.base import ChannelState, GeneratorDialect, Shape
from lifilab.hardware.generators.scpi import Keysight33500, RigolDg1000z
from lifilab.hardware.generators.siglent import SiglentSdg
from lifilab.hardware.modulator import Output
from lifilab.hardware.replies import model_of, normalized
from lifilab.hardware.traffic import TrafficLog, modulator_label
from lifilab.hardware.visa import VisaLink
from lifilab.rig.instruments import ModulatorSettings
from lifilab.support.arrays import FloatArray

DIALECTS: dict[str, type[GeneratorDialect]] = {
    "rigol-dg1000z": RigolDg1000z,
    "siglent-sdg": SiglentSdg,
    "keysight-33500": Keysight33500,
}
_RESET_S = 5.0  # Allowed on top of the timeout.
_ROUNDING_V = 1e-6
_MOST_SHORTFALL = 0.02  # Of the amplitude: generators round it to about four digits.
_MOST_SHORTFALL_V = 0.002  # What our own rounding to millivolts can lose.


class FunctionGenerator:
    """A `Modulator` and a `Player`, whose outputs stay between the rig's `low_v` and `high_v`.

    It resets the generator on connecting. An output is off while its shape or its levels change,
    and comes on only after they have been read back.
    """

    clock_tolerance = 1e-4

    def __init__(self, settings: ModulatorSettings, traffic: TrafficLog | None = None) -> None:
        self._settings = settings
        self._name = modulator_label(settings.name)
        self._low_v, self._high_v = settings.levels_v
        self._states: dict[int, ChannelState] = {}
        self._link = VisaLink(settings, traffic, self._name)
        try:
            self.identity = self._link.identify()
            self._dialect = self._choose_dialect()
            self._reset()
        except BaseException:
            self._link.close()
            raise
        self.play_limits = self._dialect.play_limits

    def set(self, channel: int, output: Output) -> Output:
        if channel not in self._states or self._states[channel].shape is not Shape.SQUARE:
            self._reshape(channel, lambda: self._dialect.select_square(channel))
        elif not output.on:
            self._dialect.switch(channel, False)
        self._dialect.tune(channel, output.tone_hz, output.duty)
        state = self._confirm(channel, Shape.SQUARE, output.on)
        return Output(state.rate_hz, state.duty, state.on)

    def play(self, channel: int, drive: FloatArray, rate_hz: float) -> float:
        self._reshape(channel, lambda: self._dialect.select_arbitrary(channel, drive, rate_hz))
        return self._confirm(channel, Shape.ARBITRARY, on=True).rate_hz

    def verify(self) -> None:
        for channel, state in self._states.items():
            if self._dialect.read(channel) != state:
                self._dialect.switch(channel, False)
                raise InstrumentError(
                    f"channel {channel} of {self._name} was set by something else"
                )

    def close(self) -> None:
        """Outputs that are still on go off, unless that is not their safe state."""
        try:
            with suppress(InstrumentError):  # Whatever made this fail has been reported already.
                while self._states and self._settings.safe_state == "off":
                    channel, state = self._states.popitem()
                    if state.on:
                        self._dialect.switch(channel, False)
        finally:
            self._link.close()

    def _choose_dialect(self) -> GeneratorDialect:
        dialect = DIALECTS[self._settings.driver]
        if not re.search(dialect.identities, normalized(self.identity)):
            raise InstrumentError(
                f"{self._name} is {self.identity!r}, which the driver {self._settings.driver} does "
                "not know; check its port and its driver"
            )
        return dialect(self._link, model_of(self.identity))

    def _reset(self) -> None:
        """Ends any modulation, burst or coupling, which could take an output past its levels."""
        for channel in range(1, self._dialect.channel_count + 1):
            self._switch_off(channel)
        self._link.send("*RST")
        self._link.query("*OPC?", extra_s=_RESET_S)

    def _switch_off(self, channel: int) -> None:
        self._dialect.switch(channel, False)
        if self._dialect.is_on(channel):
            raise InstrumentError(f"channel {channel} of {self._name} does not switch off")

    def _reshape(self, channel: int, select_shape: Callable[[], None]) -> None:
        if channel > self._dialect.channel_count:
            raise InputError(f"{self._name} has no channel {channel}")
        self._switch_off(channel)
        self._states.pop(channel, None)
        select_shape()  # First, because a stored waveform can bring levels of its own.
        # Whole millivolts, rounded inwards, leave the generator nothing to round outwards.
        low_mv = math.ceil(1000 * (self._low_v - _ROUNDING_V))
        half_mv = math.floor(1000 * (self._high_v + _ROUNDING_V) - low_mv) // 2
        self._dialect.set_levels(channel, 2 * half_mv / 1000, (low_mv + half_mv) / 1000)

    def _confirm(self, channel: int, shape: Shape, on: bool) -> ChannelState:
        """Reads the channel back, and only if all is well lets it be on."""
        state = self._dialect.read(channel)
        if problem := self._problem(state, shape):
            self._dialect.switch(channel, False)
            raise InstrumentError(f"channel {channel} of {self._name} {problem}, so it is left off")
        self._states[channel] = wanted = state._replace(on=on)
        if on and not state.on:
            self._dialect.switch(channel, True)
        if self._dialect.is_on(channel) != on:
            raise InstrumentError(f"channel {channel} of {self._name} did not switch")
        return wanted

    def _problem(self, state: ChannelState, shape: Shape) -> str | None:
        if state.shape is not shape:
            return f"did not take the {shape.name.lower()} waveform"
        if not state.high_impedance:
            return "is not set for a high-impedance load"
        margins_v = state.low_v - self._low_v, self._high_v - state.high_v
        most_v = _MOST_SHORTFALL * (self._high_v - self._low_v) + _MOST_SHORTFALL_V
        if not all(-_ROUNDING_V <= margin_v <= most_v for margin_v in margins_v):
            return (
                f"gives {state.low_v:g} to {state.high_v:g} V where the rig has {self._low_v:g} to "
                f"{self._high_v:g} V"
            )
        return None
