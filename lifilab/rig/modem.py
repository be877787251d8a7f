"""How a bench sends data over its LEDs."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from lifilab.rig.section import Fraction, Line, Positive, Section


class SimulatedLed(Section):
    """The simulated LED's light-against-drive curve, and its generator's clock.

    Drive runs from 0 to 1. The LED is dark up to `turn_on`, and gets no brighter past
    `saturation`. Between them its slope falls from 1 + `droop` to 1 - `droop` times the mean.
    `clock_error` is the share by which the generator runs faster than the scope believes.
    """

    turn_on: Fraction = 0.1
    saturation: Fraction = 0.95
    droop: Fraction = 0.1
    clock_error: Annotated[float, Field(ge=-1e-3, le=1e-3)] = 4e-5

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.turn_on >= self.saturation:
            raise ValueError("turn_on must be below saturation")
        return self


class ModemSettings(Section):
    """The data link of a bench.

    `led` sends the data: by default, the brightest at the receiver of those on a generator.
    `sample_rate_hz` is the generator's: by default, half the scope's. `tone_share` is how much of
    the LED's swing its positioning tone keeps while it sends data. `led_bandwidth_hz`, from the
    data sheet, serves predictions and the simulator; a real bench measures it.
    """

    led: Line | None = None
    sample_rate_hz: Positive | None = None
    tone_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    led_bandwidth_hz: Positive = 1e6
    simulation: SimulatedLed = Field(default_factory=SimulatedLed)
