"""The room, its LEDs and the receiver."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from lifilab.rig.section import Direction, Fraction, Line, NonNegative, Positive, Section, Vector
from lifilab.support.limits import MAX_CHANNELS


class Room(Section):
    """A box. `walls` is one reflectivity, or four: low x, high x, low y, high y."""

    size_m: tuple[Positive, Positive, Positive]
    origin_m: Vector = (0.0, 0.0, 0.0)
    work_area_m: tuple[tuple[float, float], tuple[float, float]] | None = None
    walls: Fraction | tuple[Fraction, Fraction, Fraction, Fraction] = 0.0
    floor: Fraction = 0.0
    ceiling: Fraction = 0.0
    patch_m: Positive = 0.25

    @property
    def far_corner_m(self) -> Vector:
        """The corner opposite `origin_m`."""
        x, y, z = (low + size for low, size in zip(self.origin_m, self.size_m, strict=True))
        return (x, y, z)

    @property
    def area_m(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """The low and high (x, y) corners of where the receiver works: by default, the floor."""
        return self.work_area_m or (self.origin_m[:2], self.far_corner_m[:2])

    @property
    def reflectivities(self) -> tuple[float, ...]:
        """Low x, high x, low y, high y, floor, ceiling."""
        walls = self.walls if isinstance(self.walls, tuple) else (self.walls,) * 4
        return (*walls, self.floor, self.ceiling)

    def contains(self, point_m: tuple[float, ...]) -> bool:
        """Whether an (x, y) or (x, y, z) is inside, give or take a millimetre."""
        spans = zip(point_m, self.origin_m, self.far_corner_m, strict=False)
        return all(low - 1e-3 <= value <= high + 1e-3 for value, low, high in spans)

    @model_validator(mode="after")
    def _check(self) -> Self:
        low, high = self.area_m
        if not (self.contains(low) and self.contains(high)):
            raise ValueError("work_area_m reaches outside the room")
        if low[0] >= high[0] or low[1] >= high[1]:
            raise ValueError("work_area_m must be [[low x, low y], [high x, high y]]")
        if min(self.reflectivities) == 1:
            raise ValueError("a room cannot reflect all light on every surface")
        return self


class Led(Section):
    """One lamp. `power_w` is optical, while on. `gain`, from a calibration, overrides it.

    `signal` is the column of RSS that the LED adds to, by default its own name. LEDs that share
    a tone share a signal.
    """

    name: Line
    signal: Line | None = None
    position_m: Vector
    axis: Direction = (0.0, 0.0, -1.0)
    half_power_angle_deg: Annotated[float, Field(ge=1, lt=90)] = 60.0
    tone_hz: Positive | None = None
    duty: Annotated[float, Field(gt=0, lt=1)] = 0.5
    power_w: Positive = 1.0
    efficacy_lm_per_w: Positive = 300.0
    gain: Positive | None = None
    modulator: Line | None = None
    channel: Annotated[int, Field(ge=1)] | None = None

    @property
    def signal_name(self) -> str:
        """The name of the signal that it adds to, whether or not the rig states one."""
        return self.signal or self.name

    @property
    def order(self) -> float:
        """The Lambertian order: its intensity falls as the cosine of the angle to this power."""
        return lambertian_order(self.half_power_angle_deg)


class Receiver(Section):
    """A photodiode and its amplifier. The defaults are those of a Thorlabs APD110A2."""

    height_m: float = 0.0
    axis: Direction = (0.0, 0.0, 1.0)
    area_m2: Positive = 7.85e-7
    fov_deg: Annotated[float, Field(gt=0, le=90)] = 90.0
    cosine_exponent: Positive = 1.0
    filter_gain: Positive = 1.0
    concentrator_index: Annotated[float, Field(ge=1)] | None = None
    responsivity_a_per_w: Positive = 25.0
    multiplication: Annotated[float, Field(ge=1)] = 50.0
    excess_noise_factor: Annotated[float, Field(ge=1)] = 3.2
    transimpedance_v_per_a: Positive = 1e5
    nep_w_per_rthz: NonNegative = 2e-13
    bandwidth_hz: Positive = 50e6
    saturation_v: Positive = 3.6

    @property
    def effective_area_m2(self) -> float:
        """The area times the filter's and the concentrator's gains."""
        if self.concentrator_index is None:
            return self.area_m2 * self.filter_gain
        concentration = (self.concentrator_index / math.sin(math.radians(self.fov_deg))) ** 2
        return self.area_m2 * self.filter_gain * concentration

    @property
    def volts_per_watt(self) -> float:
        """The amplifier's output for each watt of light that the photodiode takes in."""
        return self.responsivity_a_per_w * self.transimpedance_v_per_a


class Detector(Section):
    """One of several photodiodes, each on a `channel` of the scope or the stream.

    `offset_m` and `axis` are along its receiver's forward, left and up axes. Detectors that name
    the same `receiver` move together.
    """

    name: Line
    channel: Annotated[int, Field(ge=1, le=MAX_CHANNELS)]
    offset_m: Vector = (0.0, 0.0, 0.0)
    axis: Direction = (0.0, 0.0, 1.0)
    receiver: Line = "main"


def lambertian_order(half_power_angle_deg: float) -> float:
    """The power of the cosine that falls to one half at this angle from the axis."""
    return -math.log(2) / math.log(math.cos(math.radians(half_power_angle_deg)))


def half_power_angle_deg(order: float) -> float:
    """The inverse of `lambertian_order`."""
    return math.degrees(math.acos(0.5 ** (1 / order)))


def fundamental_of_square(duty: float) -> float:
    """The fundamental's peak amplitude in a square wave between 0 and 1."""
    return 2 / math.pi * math.sin(math.pi * duty)
