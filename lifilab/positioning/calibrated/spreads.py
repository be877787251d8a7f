"""The widths of every prior and noise term, and the step that learns them from a survey."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lifilab.positioning.calibrated import lamps as col
from lifilab.positioning.calibrated.lamps import Lamps
from lifilab.support.arrays import BoolArray, FloatArray

FIELD_SCALES = np.array([0.2, 0.5, 1.2])
"""The lengths over which the residual fields vary, in units of an LED's reach."""
ADDITIVE_KNEE = 0.004
"""Below this share of an LED's unit, additive noise stops growing in the root."""

# Name: (usual standard deviation, how far its logarithm may stray). Lengths are in LED heights.
# "own" is how LEDs differ from each other, and "all" is how they differ together from nominal.
_PRIORS = {
    "own gain": (0.15, 1.0), "all gain": (0.5, 0.0),
    "own order": (0.08, 0.8), "all order": (0.5, 0.0),
    "own tilt": (0.025, 0.8), "all tilt": (0.01, 0.8),
    "own across": (0.015, 1.2), "all across": (0.015, 1.0),
    "own height": (0.01, 0.8), "all height": (0.025, 0.0),
    "own diffuse": (0.003, 1.0), "all diffuse": (0.015, 1.0),
    "own ripple": (0.01, 0.8), "all ripple": (0.025, 0.8),
    "own oval": (0.015, 0.8), "all oval": (0.015, 0.8),
    "all exponent": (0.15, 0.0), "all lean": (0.01, 0.8),
    # Smooth fields over the floor, each at every one of FIELD_SCALES.
    **{f"relative {k}": (0.004, 1.0) for k in range(3)},
    **{f"absolute {k}": (0.002, 1.0) for k in range(3)},
    **{f"common {k}": (0.008, 1.0) for k in range(3)},
    **{f"warp {k}": (0.003, 1.0) for k in range(3)},
    # Noise on each reading, then on each point.
    "additive": (0.002, 1.5), "shot": (0.005, 1.5), "proportional": (0.007, 1.5),
    "flicker": (0.015, 1.5), "placing": (0.005, 1.5), "wobble": (0.005, 1.5),
}  # fmt: skip
NAMES = tuple(_PRIORS)
_CENTRES, _WIDTHS = np.array(list(_PRIORS.values())).T
_LEARNED = _WIDTHS > 0
_LENGTHS = np.array([any(w in n for w in ("across", "height", "warp", "placing")) for n in NAMES])
_LED_NOISE_WIDTH = 0.2
_LEAST = 2e-3  # Of the usual value: less would only cost precision.
_GROUPS: dict[str, int | slice] = {
    "gain": col.GAIN, "order": col.ORDER, "tilt": col.TILT, "across": col.ACROSS, "height": col.Z,
    "diffuse": col.DIFFUSE, "exponent": col.EXPONENT, "lean": col.LEAN, "ripple": col.RIPPLE,
    "oval": col.OVAL,
}  # fmt: skip


def _members(owner: str) -> FloatArray:
    members = np.zeros((len(NAMES), col.COLUMNS))
    for group, columns in _GROUPS.items():
        if f"{owner} {group}" in NAMES:
            members[NAMES.index(f"{owner} {group}"), columns] = 1
    return members


def span(first: str, count: int = 3) -> slice:
    return slice(NAMES.index(first), NAMES.index(first) + count)


OWN, ALL = _members("own"), _members("all")
RELATIVE, ABSOLUTE = span("relative 0"), span("absolute 0")
COMMON, WARP = span("common 0"), span("warp 0")
READING, POINT = span("additive"), span("flicker")


@dataclass(frozen=True, eq=False)
class Spreads:
    """Logarithms of each standard deviation over its usual value, and of each LED's own noise.

    `extra` is (LEDs, COLUMNS) of prior variance that is not learned, for what is not known at all.
    """

    logs: FloatArray
    led_logs: FloatArray
    extra: FloatArray
    drop_m: float
    reach_m: float

    @classmethod
    def usual(cls, lamps: Lamps, height_m: float, free: BoolArray) -> Self:
        """`free` LEDs are those whose positions are only a guess."""
        drop, reach = lamps.drop_m(height_m), lamps.reach_m(height_m)
        extra = np.zeros_like(lamps.values)
        extra[free, col.PLACE] = np.square([0.3 * reach, 0.3 * reach, 0.02 * drop])
        return cls(np.zeros(len(NAMES)), np.zeros(len(free)), extra, drop, reach)

    def scaled(self, factors: Mapping[str, float]) -> Self:
        """With the terms whose names start with each key made this many times as large."""
        logs = self.logs.copy()
        for start, factor in factors.items():
            logs[[name.startswith(start) for name in NAMES]] += np.log(factor)
        return replace(self, logs=logs)

    @property
    def variances(self) -> FloatArray:
        return (_CENTRES * np.exp(self.logs) * np.where(_LENGTHS, self.drop_m, 1)) ** 2

    def own(self) -> FloatArray:
        """(LEDs, COLUMNS): the prior variance of each LED's own part of each parameter."""
        return self.variances @ OWN + self.extra

    def shared(self) -> FloatArray:
        variances = self.variances @ ALL
        variances[col.Z] += self.extra[:, col.Z].all() * (0.3 * self.drop_m) ** 2
        return variances

    def reading_noise(self) -> FloatArray:
        """(3, LEDs): the variances that multiply `noise_terms`."""
        return self.variances[READING, None] * np.exp(2 * self.led_logs)

    def learn(self, seen: FloatArray, expected: FloatArray, by_led: FloatArray) -> Self:
        """One step up the marginal likelihood.

        For each term, `seen` is the squared size of its fitted part in its own standard deviations,
        and `expected` is how many degrees of freedom the survey gave it. They are equal at the
        maximum. `by_led` holds the same two for each LED's noise.
        """
        # A clean room is clean in every way, so the priors' centres move together.
        level = np.sum(self.logs[_LEARNED]) / (_LEARNED.sum() + 3)
        logs = _step(self.logs, seen, expected, level, np.maximum(_WIDTHS, 1e-3)) * _LEARNED
        led_logs = _step(self.led_logs, by_led[0], by_led[1], 0.0, _LED_NOISE_WIDTH)
        return replace(self, logs=np.clip(logs, np.log(_LEAST), 3 * _WIDTHS), led_logs=led_logs)


def noise_terms(roots: FloatArray) -> FloatArray:
    """(3, ...): how additive, shot and proportional noise vary with the root."""
    return np.stack([0.25 / (roots**2 + ADDITIVE_KNEE), np.ones_like(roots), roots**2])


def _step(
    logs: FloatArray,
    seen: FloatArray,
    expected: FloatArray,
    centre: float,
    width: FloatArray | float,
) -> FloatArray:
    slope = seen - expected - (logs - centre) / width**2
    return logs + np.clip(slope / (seen + expected + 1 / width**2), -0.7, 0.7)
