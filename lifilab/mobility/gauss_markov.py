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
from lifilab.support.kernels import kernel, subkernel

_SPEED, _HEADING, _TILT, _AZIMUTH = range(4)  # The habits.
_SUBSTEPS = 5  # Of the simulation, in each step of the states.
_WARM_UP_STEPS = 40  # So that a walk's first state is as typical as any.
# A user turns away from a wall that is within this distance, plus this time at their speed.
_WALL_NOTICE_M, _WALL_NOTICE_S = 0.3, 0.75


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
        paces = np.full(count, pace, float)
        if not np.all((paces >= slowest) & (paces <= fastest)):
            raise InputError(f"a walk's pace must be from {slowest} to {fastest} m/s")
        habits = np.array(
            [*map(astuple, (model.speed, model.heading, model.tilt, model.azimuth))], float
        )
        habits[1:] = np.radians(habits[1:])
        jitter, reach, rate_per_s = habits.T.copy()
        low_m, high_m = np.array(model.area_m, float)
        substep_s, memory = STEP_S / _SUBSTEPS, model.memory ** (1 / _SUBSTEPS)
        self._rules = _Rules(
            innovation_sd=jitter * math.sqrt(1 - memory**2),
            reach=reach,
            most_change=rate_per_s * substep_s,
            low_m=low_m,
            high_m=high_m,
            speed_range=SPEED_RANGE_M_PER_S,
            substep_s=substep_s,
            memory=memory,
            new_goal_odds=substep_s / model.spell_s,
            mean_tilt=math.radians(model.mean_tilt_deg),
        )
        places = rng.uniform(low_m, high_m, (count, 2))
        means = reach * rng.uniform(-1, 1, (count, 4))
        means[:, _HEADING] = rng.uniform(-np.pi, np.pi, count)
        jitters = jitter * rng.standard_normal((count, 4))
        self._users = _Users(paces, places, means.copy(), means, jitters)
        self.walk(_WARM_UP_STEPS)

    def twin(self, seed: Seed) -> "Crowd":
        """The same users at this moment, with the same intentions but other luck from now on."""
        twin = copy.deepcopy(self)
        twin._rng = np.random.default_rng(seed)
        return twin

    def walk(self, steps: int) -> FloatArray:
        """The states (users, steps, 6) of the next steps."""
        count = len(self._users.paces)
        track_m, habits, states = (np.empty((count, steps, width)) for width in (2, 4, 6))
        _walk(self._rules, self._users, self._rng, track_m, habits)
        states[..., POSITION], states[..., [SPEED, HEADING, TILT, AZIMUTH]] = track_m, habits
        states[..., ANGLES] = wrap(states[..., ANGLES])
        return states


class _Users(NamedTuple):
    """`paces` is (users,) and `places` (users, 2). The rest are (users, 4): one for each habit."""

    paces: FloatArray
    places: FloatArray
    goals: FloatArray
    means: FloatArray
    jitters: FloatArray


class _Rules(NamedTuple):
    """The model as the compiled code takes it: in radians, and for one substep."""

    innovation_sd: FloatArray
    reach: FloatArray
    most_change: FloatArray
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
    users: _Users,
    rng: np.random.Generator,
    track_m: FloatArray,
    habits: FloatArray,
) -> None:
    """Advance `users`, and fill in their places (users, steps, 2) and habits (users, steps, 4)."""
    for user in range(len(track_m)):
        pace, place, goal = users.paces[user], users.places[user], users.goals[user]
        mean, jitter = users.means[user], users.jitters[user]
        for step in range(track_m.shape[1]):
            for _ in range(_SUBSTEPS):
                for k in range(4):
                    if rng.random() < rules.new_goal_odds:
                        about = mean[k] if k == _HEADING else 0.0
                        goal[k] = about + rules.reach[k] * (2 * rng.random() - 1)
                _avoid_walls(rules, place, _speed(rules, pace, mean, jitter), mean[_HEADING], goal)
                for k in range(4):
                    mean[k] += _clip(goal[k] - mean[k], -rules.most_change[k], rules.most_change[k])
                    innovation = rules.innovation_sd[k] * rng.standard_normal()
                    jitter[k] = rules.memory * jitter[k] + innovation
                speed = _speed(rules, pace, mean, jitter)
                heading = mean[_HEADING] + jitter[_HEADING]
                for axis in range(2):
                    along = math.sin(heading) if axis else math.cos(heading)
                    moved = place[axis] + rules.substep_s * speed * along
                    place[axis] = _clip(moved, rules.low_m[axis], rules.high_m[axis])
                    track_m[user, step, axis] = place[axis]
            habit = habits[user, step]
            habit[_SPEED], habit[_HEADING] = speed, heading
            habit[_TILT] = _clip(rules.mean_tilt + mean[_TILT] + jitter[_TILT], 0.0, math.pi / 2)
            habit[_AZIMUTH] = heading + math.pi + mean[_AZIMUTH] + jitter[_AZIMUTH]


@subkernel
def _avoid_walls(
    rules: _Rules, place: FloatArray, speed: float, heading: float, goal: FloatArray
) -> None:
    low, high, notice_m = rules.low_m, rules.high_m, _WALL_NOTICE_M + _WALL_NOTICE_S * speed
    x, y = place[0] + notice_m * math.cos(heading), place[1] + notice_m * math.sin(heading)
    if not (low[0] <= x <= high[0] and low[1] <= y <= high[1]):
        inward = math.atan2((low[1] + high[1]) / 2 - place[1], (low[0] + high[0]) / 2 - place[0])
        goal[_HEADING] = inward + math.tau * round((heading - inward) / math.tau)


@subkernel
def _speed(rules: _Rules, pace: float, mean: FloatArray, jitter: FloatArray) -> float:
    return _clip(pace * (1 + mean[_SPEED] + jitter[_SPEED]), *rules.speed_range)


@subkernel
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
