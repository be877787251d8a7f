"""The data link of a LiFi room, and the phones that use it."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from lifilab.rig.section import NonNegative, Positive, Section, Vector


class Link(Section):
    """Each of the rig's LEDs is an AP. The rig's receiver is the phone's photodiode.

    `peak_w` is the largest optical swing of an AP about its bias, and `uplink_w` the optical power
    of the phone's reference signal. `offset_m` goes from the phone's centre to its LED and
    photodiode: across the screen, to the top edge, out of the screen. The body is an upright
    cylinder whose axis is `body_behind_m` behind the phone.
    """

    bandwidth_hz: Positive = 10e6
    noise_a2_per_hz: Positive = 1e-21
    peak_w: Positive = 1.0
    uplink_w: Positive = 0.1
    uplink_half_power_angle_deg: Annotated[float, Field(ge=1, lt=90)] = 60.0
    offset_m: Vector = (0.0, 0.06, 0.0)
    phone_height_m: tuple[float, float] = (0.8, 1.5)
    body_radius_m: Positive = 0.2
    body_height_m: Positive = 1.75
    body_behind_m: NonNegative = 0.4

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.phone_height_m[0] > self.phone_height_m[1]:
            raise ValueError("phone_height_m must be [low, high]")
        if self.body_behind_m <= self.body_radius_m:
            raise ValueError("body_behind_m must exceed body_radius_m, or the phone is in the body")
        return self
