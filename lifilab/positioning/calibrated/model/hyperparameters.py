"""The standard deviation of every prior and noise term, and the step that learns them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.model import lamps as param
from lifilab.positioning.calibrated.model.lamps import Lamps
from lifilab.support.arrays import BoolArray, FloatArray

NAMES = tuple(const.HYPERPRIORS)
_USUAL, _WIDTHS = np.array(list(const.HYPERPRIORS.values())).T
_LEARNED = _WIDTHS > 0
_IS_LENGTH = np.array([any(w in n for w in ("xy", "height", "warp", "position")) for n in NAMES])
_GROUPS: dict[str, int | slice] = {
    "gain": param.GAIN, "order": param.ORDER, "tilt": param.TILT, "xy": param.XY,
    "height": param.Z, "diffuse": param.DIFFUSE, "exponent": param.EXPONENT, "lean": param.LEAN,
    "ripple": param.RIPPLE, "oval": param.OVAL,
}  # fmt: skip


def _membership(owner: str) -> FloatArray:
    """(hyperparameters, PARAMETERS): 1 where the first is the prior variance of the second."""
    members = np.zeros((len(NAMES), param.PARAMETERS))
    for group, columns in _GROUPS.items():
        if f"{owner} {group}" in NAMES:
            members[NAMES.index(f"{owner} {group}"), columns] = 1
    return members


def _three_from(first: str) -> slice:
    return slice(NAMES.index(first), NAMES.index(first) + 3)


OWN, SHARED = _membership("own"), _membership("shared")
RELATIVE, ABSOLUTE = _three_from("relative 0"), _three_from("absolute 0")
COMMON, WARP = _three_from("common 0"), _three_from("warp 0")
READING, POINT = _three_from("additive"), _three_from("point gain")


class Gradient(NamedTuple):
    """The marginal likelihood's, by each log standard deviation: the first row less the second.

    The first is the squared size of a term's posterior mean in its own standard deviations, and the
    second its effective degrees of freedom. `terms` is (2, NAMES) and `led_noise` (2, LEDs). A
    floor adds the same for its own terms, and the mean square of every lamp's own parameters.
    """

    terms: FloatArray
    led_noise: FloatArray
    floor_terms: FloatArray = np.empty((2, 0))
    mean_squares: FloatArray = np.empty(0)

    def gain(self, step: FloatArray) -> float:
        """About how much Newton's `step` of the terms adds to the log evidence."""
        return float(step**2 @ (self.terms.sum(axis=0) + 1) / 2)


@dataclass(frozen=True, eq=False)
class Hyperparameters:
    """`log_sds` are the logarithms of each of NAMES over its usual value.

    `log_noise` (LEDs,) scales each LED's noise. `fixed_variance` is (LEDs, PARAMETERS) of prior
    variance that is not learned, for what is not known at all.
    """

    log_sds: FloatArray
    log_noise: FloatArray
    fixed_variance: FloatArray
    drop_m: float
    reach_m: float

    @classmethod
    def usual(cls, lamps: Lamps, height_m: float, unplaced: BoolArray) -> Self:
        """The positions of `unplaced` LEDs are only a guess."""
        drop, reach = lamps.drop_m(height_m), lamps.reach_m(height_m)
        fixed = np.zeros_like(lamps.parameters)
        fixed[unplaced, param.XY] = (const.UNPLACED_SD * reach) ** 2
        fixed[unplaced, param.Z] = (const.UNPLACED_HEIGHT_SD * drop) ** 2
        return cls(np.zeros(len(NAMES)), np.zeros(len(unplaced)), fixed, drop, reach)

    def scaled(self, factors: Mapping[str, float]) -> Self:
        """With the terms whose names start with each key made this many times as large."""
        log_sds = self.log_sds.copy()
        for start, factor in factors.items():
            log_sds[[name.startswith(start) for name in NAMES]] += np.log(factor)
        return replace(self, log_sds=log_sds)

    @property
    def variances(self) -> FloatArray:
        return (_USUAL * np.exp(self.log_sds) * np.where(_IS_LENGTH, self.drop_m, 1)) ** 2

    def own(self) -> FloatArray:
        """(LEDs, PARAMETERS): the prior variance of each LED's own part of each parameter."""
        return self.variances @ OWN + self.fixed_variance

    def shared(self) -> FloatArray:
        """(PARAMETERS,): the prior variance of the part that all LEDs share."""
        variances = self.variances @ SHARED
        if self.fixed_variance[:, param.Z].all():  # Not even the ceiling's height is known.
            variances[param.Z] += (const.UNPLACED_SD * self.drop_m) ** 2
        return variances

    def reading_noise(self) -> FloatArray:
        """(3, LEDs): the variances that multiply `noise_shapes`."""
        return self.variances[READING, None] * np.exp(2 * self.log_noise)

    def updated(self, gradient: Gradient) -> Self:
        """One step up the marginal likelihood."""
        # A clean room is clean in every way, so the hyperpriors' centres move together.
        centre = np.sum(self.log_sds[_LEARNED]) / (_LEARNED.sum() + const.CENTRE_PSEUDO_COUNT)
        widths = np.where(_LEARNED, _WIDTHS, 1)
        log_sds = scoring_step(self.log_sds, gradient.terms, centre, widths) * _LEARNED
        log_sds = np.clip(log_sds, np.log(const.MIN_SD_SHARE), const.MAX_SD_WIDTHS * _WIDTHS)
        log_noise = scoring_step(self.log_noise, gradient.led_noise, 0.0, const.LED_NOISE_WIDTH)
        return replace(self, log_sds=log_sds, log_noise=log_noise)


def noise_shapes(sqrt_rss: FloatArray) -> FloatArray:
    """(3, ...): how the variances of additive, shot and proportional noise vary with the light."""
    power = sqrt_rss**2
    return np.stack([1 / (4 * (power + const.ADDITIVE_KNEE)), np.ones_like(power), power])


def scoring_step(
    logs: FloatArray,
    sizes: FloatArray,
    centre: FloatArray | float,
    width: FloatArray | float,
) -> FloatArray:
    """Newton's step under a Gaussian hyperprior, with the average information as curvature.

    `sizes` are the two rows of a part of a `Gradient`.
    """
    fitted, expected = sizes
    gradient = fitted - expected - (logs - centre) / width**2
    step = gradient / (fitted + expected + 1 / width**2)
    return logs + np.clip(step, -const.MAX_LOG_SD_STEP, const.MAX_LOG_SD_STEP)
