"""Ground-truth walks: Gauss-Markov motion about means that behaviour moves at bounded rates."""

import copy
import math
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.orientation import wrap
from lifilab.errors import InputError
from lifilab.mobility.orwp import Seed
from lifilab.mobility.states import (
    ANGLES,
    AZIMUTH,
    HEADING,
    POSITION,
    SPEED,
    SPEED_RANGE_M_PER_S,
    STEP_S,
    TILT,
    Area,
)
from lifilab.support.arrays import FloatArray
from lifilab.support.kernels import kernel

_SPEED, _HEADING, _TILT, _AZIMUTH = range(4)  # The habits.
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

    def __post_init__(self) -> None:
        if not (0 <= self.memory <= 1 and self.spell_s > 0):
            raise InputError("memory must be from 0 to 1, and spell_s above zero")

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
        self._rng = rng = np.random.default_rng(seed)
        slowest, fastest = SPEED_RANGE_M_PER_S
        pace = rng.uniform(slowest, fastest, count) if pace_m_per_s is None else pace_m_per_s
        self._paces = np.full(count, pace, float)
        if not np.all((self._paces >= slowest) & (self._paces <= fastest)):
            raise InputError(f"a walk's pace must be from {slowest} to {fastest} m/s")
        habits = np.array(
            [*map(astuple, (model.speed, model.heading, model.tilt, model.azimuth))], float
        )
        habits[1:] = np.radians(habits[1:])
        jitter, reach, rate_per_s = habits.T.copy()
        low_m, high_m = np.array(model.area_m, float)
        self._rules = _Rules(
            jitter,
            reach,
            rate_per_s,
            low_m,
            high_m,
            speed_range=SPEED_RANGE_M_PER_S,
            substep_s=STEP_S / _SUBSTEPS,
            memory=model.memory ** (1 / _SUBSTEPS),
            new_goal_odds=STEP_S / _SUBSTEPS / model.spell_s,
            mean_tilt=math.radians(model.mean_tilt_deg),
        )
        self._places = rng.uniform(low_m, high_m, (count, 2))
        means = reach * rng.uniform(-1, 1, (count, 4))
        means[:, _HEADING] = rng.uniform(-np.pi, np.pi, count)
        jitters = jitter * rng.standard_normal((count, 4))
        self._minds = np.stack([means, means, jitters], axis=1)
        self.walk(_WARM_UP_STEPS)

    def twin(self, seed: Seed) -> "Crowd":
        """The same users at this moment, with the same intentions but other luck from now on."""
        twin = copy.deepcopy(self)
        twin._rng = np.random.default_rng(seed)
        return twin

    def walk(self, steps: int) -> FloatArray:
        """The states (users, steps, 6) of the next steps."""
        track_m, habits = _walk(
            self._rules, self._paces, self._places, self._minds, self._rng, steps
        )
        states = np.empty((len(self._paces), steps, 6))
        states[..., POSITION], states[..., [SPEED, HEADING, TILT, AZIMUTH]] = track_m, habits
        states[..., ANGLES] = wrap(states[..., ANGLES])
        return states


class _Rules(NamedTuple):
    """The model as the compiled code takes it: radians, and odds and memory for one substep."""

    jitter: FloatArray
    reach: FloatArray
    rate_per_s: FloatArray
    low_m: FloatArray
    high_m: FloatArray
    speed_range: tuple[float, float]
    substep_s: float
    memory: float
    new_goal_odds: float
    mean_tilt: float


@kernel
def _walk(
    rules: _Rules,
    paces: FloatArray,
    places: FloatArray,
    minds: FloatArray,
    rng: np.random.Generator,
    steps: int,
) -> tuple[FloatArray, FloatArray]:
    """Places (users, steps, 2) and habits (users, steps, 4). It advances `places` and `minds`.

    A user's mind is the goal, the mean and the jitter of each habit.
    """
    track_m, habits = np.empty((len(paces), steps, 2)), np.empty((len(paces), steps, 4))
    fresh = rules.jitter * math.sqrt(1 - rules.memory**2)
    most = rules.rate_per_s * rules.substep_s
    for user, pace in enumerate(paces):
        place, goal, mean, jitter = places[user], minds[user, 0], minds[user, 1], minds[user, 2]
        for step, habit in enumerate(habits[user]):
            for _ in range(_SUBSTEPS):
                for k in range(4):
                    if rng.random() < rules.new_goal_odds:
                        about = mean[k] if k == _HEADING else 0.0
                        goal[k] = about + rules.reach[k] * (2 * rng.random() - 1)
                _avoid_walls(rules, place, _speed(rules, pace, mean, jitter), mean[_HEADING], goal)
                for k in range(4):
                    mean[k] += _clip(goal[k] - mean[k], -most[k], most[k])
                    jitter[k] = rules.memory * jitter[k] + fresh[k] * rng.standard_normal()
                speed, heading = (
                    _speed(rules, pace, mean, jitter),
                    mean[_HEADING] + jitter[_HEADING],
                )
                for axis, along in enumerate((math.cos(heading), math.sin(heading))):
                    moved = place[axis] + rules.substep_s * speed * along
                    place[axis] = _clip(moved, rules.low_m[axis], rules.high_m[axis])
            track_m[user, step], habit[_SPEED], habit[_HEADING] = place, speed, heading
            habit[_TILT] = _clip(rules.mean_tilt + mean[_TILT] + jitter[_TILT], 0.0, math.pi / 2)
            habit[_AZIMUTH] = heading + math.pi + mean[_AZIMUTH] + jitter[_AZIMUTH]
    return track_m, habits


@kernel
def _avoid_walls(
    rules: _Rules, place: FloatArray, speed: float, heading: float, goal: FloatArray
) -> None:
    low, high, notice_m = rules.low_m, rules.high_m, _WALL_NOTICE_M + _WALL_NOTICE_S * speed
    x, y = place[0] + notice_m * math.cos(heading), place[1] + notice_m * math.sin(heading)
    if not (low[0] <= x <= high[0] and low[1] <= y <= high[1]):
        inward = math.atan2((low[1] + high[1]) / 2 - place[1], (low[0] + high[0]) / 2 - place[0])
        goal[_HEADING] = inward + math.tau * round((heading - inward) / math.tau)


@kernel
def _speed(rules: _Rules, pace: float, mean: FloatArray, jitter: FloatArray) -> float:
    return _clip(pace * (1 + mean[_SPEED] + jitter[_SPEED]), *rules.speed_range)


@kernel
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
