"""How large the simulated bench's flaws are. The flaws themselves are drawn from the seed."""

from typing import Annotated

from pydantic import Field

from lifilab.rig.section import Fraction, Line, NonNegative, Positive, Section


class Simulation(Section):
    """Spreads are standard deviations between LEDs. The defaults are a room with no flaws."""

    seed: Annotated[int, Field(ge=0)] = 0
    scope: Line = "rigol"
    gain_spread: Fraction = 0.0
    tilt_spread_deg: NonNegative = 0.0
    order_spread: Fraction = 0.0
    pattern_ripple: Annotated[float, Field(ge=0, le=0.2)] = 0.0
    clock_error: Annotated[float, Field(ge=0, le=0.05)] = 0.0
    fluctuation: Annotated[float, Field(ge=0, le=0.3)] = 0.0
    ambient_v: NonNegative = 0.0
    flicker_depth: Fraction = 0.0
    mains_hz: Positive = 50.0
