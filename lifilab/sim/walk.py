"""A random walk over the floor."""

import math

import numpy as np

from lifilab.support.arrays import FloatArray

LONGEST_STEP_S = 0.02
_TURN_S = 0.4  # The time constant with which the velocity follows a new goal.


class Walk:
    """Heads for one random point of an area after another, rounding its corners."""

    def __init__(self, area_m: FloatArray, speed_m_per_s: float, random: np.random.Generator):
        self._low, self._high = area_m
        self.speed_m_per_s = speed_m_per_s
        self._random = random
        self.goal_m = random.uniform(self._low, self._high)
        self._velocity = np.zeros(2)

    def advance(self, position_m: FloatArray, seconds: float) -> FloatArray:
        """Where a receiver now at `position_m` is after `seconds`."""
        here = position_m[:2].copy()
        low, high = np.minimum(self._low, here), np.maximum(self._high, here)
        steps = math.ceil(seconds / LONGEST_STEP_S - 1e-9)
        for _ in range(steps):
            step_s = seconds / steps
            if math.dist(self.goal_m, here) <= self.speed_m_per_s * _TURN_S:
                self.goal_m = self._random.uniform(self._low, self._high)
            wanted = (self.goal_m - here) * self.speed_m_per_s / math.dist(self.goal_m, here)
            self._velocity += (wanted - self._velocity) * step_s / _TURN_S
            here = np.clip(here + self._velocity * step_s, low, high)
        return np.append(here, position_m[2])
