"""Ground-truth walks: Gauss-Markov motion about means that behaviour moves at bounded rates."""

import copy
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lifilab.arrays import FloatArray
from lifilab.errors import InputError
from lifilab.mobility.orientation import wrap
from lifilab.mobility.orwp import Seed
from lifilab.mobility.states import STEP_S, Area, unit_vector

SPEED_RANGE_M_PER_S = (0.2, 1.6)
_SUBSTEPS = 5
_WARM_UP_STEPS = 40
_WALL_NOTICE_S = 0.75
_WALL_NOTICE_M = 0.3


@dataclass(frozen=True)
class Habit:
    """How one quantity varies. It is a mean plus Gauss-Markov jitter of deviation `jitter`.

    Now and then the user draws a goal within ±`reach`, and the mean goes there at `rate_per_s`.
    """

    jitter: float
    reach: float
    rate_per_s: float


@dataclass(frozen=True)
class GaussMarkovWalk:
    """`speed` is in shares of the walk's pace, and the other habits are in degrees.

    Goals lie about the pace, the present heading, `mean_tilt_deg`, and a screen that faces its
    user. Each lasts an exponential time of mean `spell_s`. `memory` is the jitter's correlation
    over one step. A user who nears a wall turns towards the middle of the area.
    """

    area_m: Area
    memory: float = 0.9
    spell_s: float = 2.0
    mean_tilt_deg: float = 29.67
    speed: Habit = Habit(0.1, 0.2, 0.5)
    heading: Habit = Habit(10.0, 90.0, 120.0)
    tilt: Habit = Habit(3.0, 12.0, 30.0)
    azimuth: Habit = Habit(4.0, 16.0, 30.0)

    def walks(
        self, count: int, steps: int, pace_m_per_s: ArrayLike | None = None, seed: Seed = 0
    ) -> FloatArray:
        """Independent walks, as states (count, steps, 6). With no pace, each draws its own."""
        return Crowd(self, count, pace_m_per_s, seed).walk(steps)


class Crowd:
    """Users who have walked for a while already, with all that decides where they go next."""

    def __init__(
        self,
        model: GaussMarkovWalk,
        count: int,
        pace_m_per_s: ArrayLike | None = None,
        seed: Seed = 0,
    ) -> None:
        self.model = model
        self._rng = rng = np.random.default_rng(seed)
        slowest, fastest = SPEED_RANGE_M_PER_S
        pace = rng.uniform(slowest, fastest, count) if pace_m_per_s is None else pace_m_per_s
        self._pace = np.broadcast_to(pace, count)
        if not np.all((self._pace >= slowest) & (self._pace <= fastest)):
            raise InputError(f"a walk's pace must be from {slowest} to {fastest} m/s")
        habits = (model.speed, model.heading, model.tilt, model.azimuth)
        table = np.array([[habit.jitter, habit.reach, habit.rate_per_s] for habit in habits])
        table[1:] = np.radians(table[1:])
        self._spread, self._reach, self._rate = table.T[..., None]
        self._low, self._high = np.array(model.area_m)
        self._position = rng.uniform(self._low, self._high, (count, 2))
        self._mean = self._reach * rng.uniform(-1, 1, (4, count))
        self._mean[1] = rng.uniform(-np.pi, np.pi, count)
        self._goal = self._mean.copy()
        self._jitter = self._spread * rng.standard_normal((4, count))
        self.walk(_WARM_UP_STEPS)

    def twin(self, seed: Seed) -> "Crowd":
        """The same users at this moment, with the same intentions but other luck from now on."""
        twin = copy.deepcopy(self)
        twin._rng = np.random.default_rng(seed)
        return twin

    def walk(self, steps: int) -> FloatArray:
        """The states (users, steps, 6) of the next steps."""
        return np.stack([self.step() for _ in range(steps)], axis=1)

    def step(self) -> FloatArray:
        for _ in range(_SUBSTEPS):
            self._choose_goals(STEP_S / _SUBSTEPS)
            self._move(STEP_S / _SUBSTEPS)
        _, heading, tilt, azimuth = self._mean + self._jitter
        tilt = np.clip(tilt + math.radians(self.model.mean_tilt_deg), 0, np.pi / 2)
        facing = wrap(heading + np.pi + azimuth)
        return np.column_stack([self._position, self._speed(), wrap(heading), tilt, facing])

    def _speed(self) -> FloatArray:
        return np.clip(self._pace * (1 + self._mean[0] + self._jitter[0]), *SPEED_RANGE_M_PER_S)

    def _choose_goals(self, interval_s: float) -> None:
        heading = self._mean[1]
        drawn = self._reach * self._rng.uniform(-1, 1, self._goal.shape)
        drawn[1] += heading
        due = self._rng.random(self._goal.shape) < interval_s / self.model.spell_s
        self._goal = np.where(due, drawn, self._goal)

        notice_m = _WALL_NOTICE_M + _WALL_NOTICE_S * self._speed()
        ahead = self._position + notice_m[:, None] * unit_vector(heading)
        near_wall = np.any((ahead < self._low) | (ahead > self._high), axis=1)
        inward_x, inward_y = ((self._low + self._high) / 2 - self._position).T
        inward = heading + wrap(np.arctan2(inward_y, inward_x) - heading)
        self._goal[1] = np.where(near_wall, inward, self._goal[1])

    def _move(self, interval_s: float) -> None:
        most = self._rate * interval_s
        self._mean += np.clip(self._goal - self._mean, -most, most)
        memory = self.model.memory ** (interval_s / STEP_S)
        fresh = self._spread * self._rng.standard_normal(self._jitter.shape)
        self._jitter = memory * self._jitter + math.sqrt(1 - memory**2) * fresh
        velocity = self._speed()[:, None] * unit_vector(self._mean[1] + self._jitter[1])
        self._position = np.clip(self._position + interval_s * velocity, self._low, self._high)
