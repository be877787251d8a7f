"""How large the simulated bench's flaws are. The flaws themselves are drawn from the seed."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from lifilab.rig.section import Fraction, Line, NonNegative, Positive, Section, Vector

_MAX_OBSTACLES = 2000
_MAX_PANELS = 16
_MAX_PEOPLE = 100
Spread = Annotated[float, Field(ge=0, le=0.3)]


class Obstacle(Section):
    """An opaque box between two corners: a piece of furniture or an inner wall."""

    low_m: Vector
    high_m: Vector

    @model_validator(mode="after")
    def _check_corners(self) -> Self:
        if any(low > high for low, high in zip(self.low_m, self.high_m, strict=True)):
            raise ValueError("no coordinate of low_m may be above that of high_m")
        return self


class GlossyPanel(Obstacle):
    """A flat rectangle, such as a whiteboard or a window, that mirrors a share of the light."""

    reflectance: Fraction

    @model_validator(mode="after")
    def _check_flat(self) -> Self:
        if sum(low == high for low, high in zip(self.low_m, self.high_m, strict=True)) != 1:
            raise ValueError("a panel is flat: low_m and high_m must share one of x, y and z")
        return self


class Simulation(Section):
    """Spreads are standard deviations. The defaults are a room with no flaws."""

    seed: Annotated[int, Field(ge=0)] = 0
    scope: Line = "rigol"
    real_pace: bool = False
    stream_rate_error: Annotated[float, Field(ge=-0.5, le=1)] = 0.0  # By which a stream runs fast.
    card_gain_control: bool = False
    card_noise_suppression: bool = False
    gain_spread: Fraction = 0.0
    tilt_spread_deg: NonNegative = 0.0
    order_spread: Fraction = 0.0
    pattern_ripple: Annotated[float, Field(ge=0, le=0.2)] = 0.0
    beam_irregularity: Spread = 0.0
    scatter: Spread = 0.0
    warm_up: Spread = 0.0
    warm_up_s: Positive = 120.0
    clock_error: Annotated[float, Field(ge=0, le=0.05)] = 0.0
    fluctuation: Spread = 0.0
    detector_gain_spread: Fraction = 0.0
    detector_tilt_spread_deg: NonNegative = 0.0
    ambient_v: NonNegative = 0.0
    flicker_depth: Fraction = 0.0
    mains_hz: Positive = 50.0
    people: Annotated[int, Field(ge=0, le=_MAX_PEOPLE)] = 0
    obstacles: Annotated[tuple[Obstacle, ...], Field(max_length=_MAX_OBSTACLES)] = ()
    glossy_panels: Annotated[tuple[GlossyPanel, ...], Field(max_length=_MAX_PANELS)] = ()
