"""What a pose predictor answers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lifilab.core.orientation import turn, wrap
from lifilab.core.sequences import FUTURE_SLOTS
from lifilab.errors import InputError
from lifilab.support.arrays import FloatArray


class Spread(NamedTuple):
    """How the truth may differ from a forecast. Every array starts with (users, 4).

    A walker either keeps on or turns, so the error in (ahead, left, yaw) is a mixture of
    Gaussians: `weights` is (..., parts), `means` and `stds` are (..., parts, 3), and "ahead" lies
    along `heading`. The errors in (z, pitch, roll) are plain Gaussians of `other_stds`.
    """

    heading: FloatArray
    weights: FloatArray
    means: FloatArray
    stds: FloatArray
    other_stds: FloatArray


@dataclass(frozen=True, eq=False)
class Forecast:
    """`poses` is (users, 4, 6): x, y, z, yaw, pitch and roll, for L = 1 to 4 slots ahead.

    `r95_m` (users, 4) is the horizontal radius that holds the truth 95% of the time. It and
    `spread` are None from a predictor that does not know its uncertainty. A user whose SNR could
    not be trusted has NaN throughout.
    """

    poses: FloatArray
    r95_m: FloatArray | None = None
    spread: Spread | None = None

    def __repr__(self) -> str:
        spread = "with" if self.spread else "without"
        return f"Forecast({len(self.poses):,} users, {FUTURE_SLOTS} slots, {spread} a spread)"

    def at(self, horizon: int) -> FloatArray:
        """The poses (users, 6) `horizon` slots ahead."""
        return self.poses[:, slot_of(horizon)]

    def take(self, rows: slice) -> "Forecast":
        """The forecast of these users alone."""
        r95_m = None if self.r95_m is None else self.r95_m[rows]
        spread = Spread(*(part[rows] for part in self.spread)) if self.spread else None
        return Forecast(self.poses[rows], r95_m, spread)

    def draw(self, horizon: int, count: int, seed: int | np.random.Generator = 0) -> FloatArray:
        """Poses (count, users, 6) that may come true `horizon` slots ahead."""
        if self.spread is None:
            raise InputError("this predictor gives no uncertainty: use the method best")
        heading, weights, means, stds, other_stds = (a[:, slot_of(horizon)] for a in self.spread)
        rng, users = np.random.default_rng(seed), np.arange(len(self.poses))
        # Stratified, so that each part gets its due share of even a few draws.
        strata = rng.permuted(np.tile(np.arange(count)[:, None], len(users)), axis=0)
        levels = (strata + rng.random(strata.shape)) / count
        part = (levels[..., None] > weights.cumsum(axis=-1)[:, :-1]).sum(axis=-1)
        mixed, plain = rng.standard_normal((2, count, len(users), 3))
        ahead, left, yaw = np.moveaxis(means[users, part] + stds[users, part] * mixed, -1, 0)
        z, pitch, roll = np.moveaxis(other_stds * plain, -1, 0)
        return self.at(horizon) + np.stack([*turn(ahead, left, heading), z, yaw, pitch, roll], -1)

    def position_errors_m(self, truth: FloatArray) -> FloatArray:
        """(users, 4): the distance in three dimensions."""
        return np.linalg.norm(self.poses[..., :3] - truth[..., :3], axis=-1)

    def angle_errors_deg(self, truth: FloatArray) -> FloatArray:
        """(users, 4, 3): yaw, pitch and roll, the short way round."""
        return np.degrees(np.abs(wrap(self.poses[..., 3:] - truth[..., 3:])))


def slot_of(horizon: int) -> int:
    """Where a horizon of 1 to 4 slots is along a forecast's second axis."""
    if horizon not in range(1, FUTURE_SLOTS + 1):
        raise InputError(f"the horizon must be 1 to {FUTURE_SLOTS} slots, not {horizon}")
    return horizon - 1
