"""Orientation-based random waypoint mobility, with the statistics that Soltani et al. measured."""

import math
from dataclasses import dataclass

import numpy as np

from lifilab.core.orientation import wrap
from lifilab.errors import InputError
from lifilab.mobility.states import Area, room_ahead_m
from lifilab.support.arrays import FloatArray, IntArray

Seed = int | np.random.SeedSequence | np.random.Generator


@dataclass(frozen=True)
class Grip:
    """Statistics of (yaw, pitch, roll). Yaw is counted from the heading."""

    mean_deg: tuple[float, float, float]
    std_deg: tuple[float, float, float]
    coherence_s: tuple[float, float, float]

    def correlation(self, lag_s: float) -> FloatArray:
        """(3,): each angle's correlation with itself `lag_s` seconds later."""
        return 0.05 ** (lag_s / np.array(self.coherence_s))

    def angles(self, standardised: FloatArray) -> FloatArray:
        """(..., 3) in radians, from values of mean 0 and deviation 1."""
        return np.radians(self.mean_deg) + np.radians(self.std_deg) * standardised


WALKING = Grip((-90.0, 28.81, -1.35), (10.0, 3.26, 5.42), (0.131, 0.176, 0.142))
PAUSED = Grip((-90.0, 30.0, -0.84), (3.67, 2.39, 2.21), (0.342, 0.377, 0.331))
_MAX_LEGS_PER_SLOT = 100  # A longer step is a slip of units, and would take for ever to walk.


@dataclass(frozen=True)
class Orwp:
    """Users walk straight between uniform waypoints, and pause at each for an exponential time.

    `area_m` is the low and high (x, y). A user's height is uniform in `height_m`, and then fixed.
    """

    area_m: Area
    speed_m_per_s: float = 1.0
    slot_s: float = 0.5
    mean_pause_s: float = 0.0
    height_m: tuple[float, float] = (0.8, 1.5)

    def __post_init__(self) -> None:
        if not (0 < self.speed_m_per_s < math.inf and 0 < self.slot_s < math.inf):
            raise InputError("the speed and the slot must be finite and above zero")
        if not 0 <= self.mean_pause_s < math.inf:
            raise InputError("the mean pause must be finite, and zero or more")
        if not self.step_m <= _MAX_LEGS_PER_SLOT * math.dist(*self.area_m):
            raise InputError(f"{self.step_m:g} m in a slot is far more than the room's size")

    @property
    def step_m(self) -> float:
        """The distance walked in one slot."""
        return self.speed_m_per_s * self.slot_s

    @property
    def centre_m(self) -> tuple[float, float, float]:
        """The middle of the area, at the mean height."""
        (low_x, low_y), (high_x, high_y) = self.area_m
        return ((low_x + high_x) / 2, (low_y + high_y) / 2, sum(self.height_m) / 2)

    def walks(self, count: int, slots: int, seed: Seed = 0) -> FloatArray:
        """Independent walks, as (count, slots, 6) poses."""
        return Walkers(self, count, seed).walk(slots)


class Walkers:
    """Users who have already walked for a long time, so the first slot is as typical as any."""

    def __init__(self, model: Orwp, count: int, seed: Seed = 0) -> None:
        self.model = model
        self._rng = rng = np.random.default_rng(seed)
        self.leg_start_m, self.waypoint_m, mean_leg_m = self._typical_legs(count)
        pausing_share = model.mean_pause_s / (model.mean_pause_s + mean_leg_m / model.speed_m_per_s)
        paused = rng.random(count) < pausing_share
        self.leg_start_m[paused], self.waypoint_m[paused] = self._places(2, paused.sum())
        along = np.where(paused, 1.0, rng.random(count))[:, None]
        self.position_m = self.leg_start_m + along * (self.waypoint_m - self.leg_start_m)
        self.pause_left_s = paused * rng.exponential(model.mean_pause_s, count)
        self.height_m = rng.uniform(*model.height_m, count)
        self._sway: FloatArray = rng.standard_normal((count, 3))
        self._tremor: FloatArray = rng.standard_normal((4, count, 3))

    def place(self, position_m: FloatArray, leg_start_m: FloatArray) -> None:
        """Put users along legs, or pausing where the start is NaN, and draw what follows."""
        paused = np.isnan(leg_start_m[:, 0])
        self.position_m = position_m.astype(float)
        self.leg_start_m = np.where(paused[:, None], self.leg_start_m, leg_start_m)
        walked = self.position_m - self.leg_start_m
        walked_m = np.maximum(np.hypot(*walked.T), 1e-12)
        direction = walked / walked_m[:, None]
        longest_m = walked_m + room_ahead_m(self.model.area_m, self.position_m, direction)
        # Waypoints are uniform over the area, so along a ray it is the length's square that is.
        length_m = np.sqrt(self._rng.uniform(walked_m**2, longest_m**2))
        left_m = np.where(paused, 0, length_m - walked_m)
        self.waypoint_m = self.position_m + left_m[:, None] * direction
        self.pause_left_s = paused * self._rng.exponential(self.model.mean_pause_s, len(paused))

    def walk(self, slots: int) -> FloatArray:
        """The poses (users, slots, 6) of the next slots."""
        return np.stack([self.step() for _ in range(slots)], axis=1)

    def step(self) -> FloatArray:
        """Advance one slot, and return the poses (users, 6)."""
        self.move()
        angles = self._grip_angles()
        leg = self.waypoint_m - self.leg_start_m
        angles[:, 0] = wrap(angles[:, 0] + np.arctan2(leg[:, 1], leg[:, 0]))
        return np.column_stack([self.position_m, self.height_m, angles])

    def move(self) -> None:
        """Advance the positions alone by one slot."""
        users: IntArray = np.arange(len(self.position_m))
        left_s: FloatArray = np.full(len(users), self.model.slot_s)
        while len(users):
            users, left_s = self._move_to_waypoint(users, left_s)

    def _move_to_waypoint(self, users: IntArray, left_s: FloatArray) -> tuple[IntArray, FloatArray]:
        """Returns those who arrived with time to spare, and that time."""
        waited_s = np.minimum(self.pause_left_s[users], left_s)
        self.pause_left_s[users] -= waited_s
        users, left_s = users[left_s > waited_s], (left_s - waited_s)[left_s > waited_s]
        gap_m = np.hypot(*(self.waypoint_m[users] - self.position_m[users]).T)
        leaving = users[gap_m < 1e-9]
        self.leg_start_m[leaving] = self.position_m[leaving]
        self.waypoint_m[leaving] = self._places(len(leaving))

        ahead_m = self.waypoint_m[users] - self.position_m[users]
        needed_s = np.hypot(*ahead_m.T) / self.model.speed_m_per_s
        self.position_m[users] += ahead_m * np.minimum(left_s / needed_s, 1)[:, None]
        arrived = needed_s < left_s
        pauses_s = self._rng.exponential(self.model.mean_pause_s, arrived.sum())
        self.pause_left_s[users[arrived]] = pauses_s
        return users[arrived], (left_s - needed_s)[arrived]

    def _grip_angles(self) -> FloatArray:
        self._sway = self._autoregress(self._sway, WALKING.correlation(self.model.slot_s))
        angles = WALKING.angles(self._sway)
        if self.model.mean_pause_s:
            # a b + c d of Gaussians is Laplace, and its correlation is the square of theirs.
            correlation = np.sqrt(PAUSED.correlation(self.model.slot_s))
            a, b, c, d = self._tremor = self._autoregress(self._tremor, correlation)
            still = PAUSED.angles((a * b + c * d) / math.sqrt(2))
            angles = np.where(self.pause_left_s[:, None] > 0, still, angles)
        return angles

    def _autoregress(self, state: FloatArray, correlation: FloatArray) -> FloatArray:
        fresh = self._rng.standard_normal(state.shape)
        return correlation * state + np.sqrt(1 - correlation**2) * fresh

    def _typical_legs(self, count: int) -> tuple[FloatArray, FloatArray, float]:
        """A user is found on a leg with odds in proportion to its length."""
        legs, lengths_m = np.empty((2, 0, 2)), np.empty(0)
        while legs.shape[1] < count or not len(lengths_m):
            drawn = self._places(2, max(4 * count, 2000))
            lengths_m = np.hypot(*(drawn[1] - drawn[0]).T)
            kept = self._rng.uniform(0, math.dist(*self.model.area_m), len(lengths_m)) < lengths_m
            legs = np.concatenate([legs, drawn[:, kept]], axis=1)
        return legs[0, :count], legs[1, :count], float(lengths_m.mean())

    def _places(self, *shape: int) -> FloatArray:
        return self._rng.uniform(*self.model.area_m, (*shape, 2))
