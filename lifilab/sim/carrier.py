"""The pose of a receiver that is carried about, as a smooth function of time."""

import math
from typing import NamedTuple

import numpy as np

from lifilab.core.orientation import wrap
from lifilab.sim.walk import LONGEST_STEP_S, Walk
from lifilab.support.arrays import FloatArray, unit

GRAVITY_M_PER_S2 = 9.81
_KNOTS_KEPT = 3000  # About a minute.
_DIFFERENCE_S = 1e-4  # The step for derivatives.
_HAND_S = 0.35  # The time constant with which height, tilt and heading follow their goals.
_AT_REST = 1e-9  # A smaller change from knot to knot counts as none.
# A knot is a position, a normal and a heading. The walk moves x and y, and the hand the rest.
_POSITION, _NORMAL, _HEADING, _HAND = slice(0, 3), slice(3, 6), 6, slice(2, 7)


class Motion(NamedTuple):
    """A receiver's true motion at several times.

    `rotation` is (times, 3, 3): its columns are the receiver's forward, left and up axes in the
    room. The rest are (times, 3). `angular_rate_rad_per_s` is along the receiver's own axes, as a
    perfect gyroscope reads it; the others are along the room's.
    """

    position_m: FloatArray
    rotation: FloatArray
    velocity_m_per_s: FloatArray
    acceleration_m_per_s2: FloatArray
    angular_rate_rad_per_s: FloatArray

    @property
    def normal(self) -> FloatArray:
        """(times, 3): the way that the receiver faces."""
        return self.rotation[:, :, 2]

    @property
    def heading_rad(self) -> FloatArray:
        """(times,): the forward axis' direction over the floor, anticlockwise from x."""
        return np.arctan2(self.rotation[:, 1, 0], self.rotation[:, 0, 0])

    @property
    def specific_force_m_per_s2(self) -> FloatArray:
        """(times, 3): what a perfect accelerometer reads, along the receiver's own axes."""
        felt = self.acceleration_m_per_s2 + np.array([0, 0, GRAVITY_M_PER_S2])
        return np.einsum("tij,ti->tj", self.rotation, felt)


def rotations(normals: FloatArray, headings_rad: FloatArray) -> FloatArray:
    """(poses, 3, 3), as `Motion.rotation`, from (poses, 3) normals and (poses,) headings."""
    up = unit(normals)
    # The tiny z leaves forward defined for a receiver that lies on its side.
    level_left = np.stack([-np.sin(headings_rad), np.cos(headings_rad), 0 * headings_rad + 1e-12])
    forward = unit(np.cross(level_left.T, up))
    return np.stack([forward, np.cross(up, forward), up], axis=2)


class Carrier:
    """Carries one receiver. Its path is stepped at knots, and has continuous acceleration between.

    Knots fall on the frames, which are `frame_s` apart. With `inertia`, a walk starts and stops
    gradually, as an IMU needs; without it, at once.
    """

    def __init__(
        self,
        pose: FloatArray,
        area_m: FloatArray,
        frame_s: float,
        inertia: bool,
        random: np.random.Generator,
    ) -> None:
        self._area_m, self._inertia, self._random = area_m, inertia, random
        (self._hand_random,) = random.spawn(1)
        self._step_s = frame_s / math.ceil(frame_s / LONGEST_STEP_S - 1e-9)
        self._walk: Walk | None = None
        self._tilt_rad = self._lift_m = 0.0
        self.place(0.0, pose)

    def place(self, now_s: float, pose: FloatArray) -> None:
        """Jump to a pose: a position, a normal and a heading. A walk goes on from there."""
        self._held, self._goal = pose.copy(), pose.copy()
        self._hand_rate = np.zeros(len(pose[_HAND]))
        self._knots, self._first_s = [pose] * (4 if self._inertia else 2), now_s - self._step_s
        if self._walk and not self._walk.speed_m_per_s:
            self._walk = None

    def walk(self, now_s: float, speed_m_per_s: float, tilt_deg: float, lift_m: float) -> None:
        """Walk at this speed, or stand if it is zero. Each leg has its own tilt and lift."""
        pose = self.poses(np.array([now_s]))[0]
        self._tilt_rad, self._lift_m = math.radians(tilt_deg), lift_m
        if self._walk and self._inertia:
            self._walk.speed_m_per_s = speed_m_per_s
            return
        held = self._held
        self.place(now_s, pose)
        self._held = held
        self._walk = Walk(self._area_m, speed_m_per_s, self._random) if speed_m_per_s else None

    def poses(self, time_s: FloatArray) -> FloatArray:
        """(times, 7): position, normal and heading. Before the last jump, the pose it came to."""
        while self._walk and self._first_s + (len(self._knots) - 3) * self._step_s < time_s.max():
            self._step(self._walk)
        last = len(self._knots) - 1
        steps = np.clip((time_s - self._first_s) / self._step_s, 1, last)
        index = (steps + 1e-9).astype(int)
        u = (steps - index)[:, None]
        before, here, after, beyond = (
            np.array([self._knots[k] for k in np.minimum(index + shift, last)])
            for shift in (-1, 0, 1, 2)
        )
        # A quintic Hermite spline, with central differences for velocity and acceleration.
        second = (after - here) - (here - before)
        third = (beyond - after) - (after - here) - second
        parabola = here + u * (after - before) / 2 + u**2 * second / 2
        if (spare := index.min() - 2 * _KNOTS_KEPT) > 0:
            del self._knots[: spare + _KNOTS_KEPT]
            self._first_s += (spare + _KNOTS_KEPT) * self._step_s
        return parabola + u**3 * (u - 1) * (1.5 - u) * third

    def motion(self, time_s: FloatArray) -> Motion:
        around_s = time_s + _DIFFERENCE_S * np.array([[-1], [0], [1]])
        poses = self.poses(around_s.ravel())
        before, here, after = poses[:, _POSITION].reshape(3, -1, 3)
        turned = rotations(poses[:, _NORMAL], poses[:, _HEADING]).reshape(3, -1, 3, 3)
        spin = turned[1].swapaxes(1, 2) @ (turned[2] - turned[0]) / (2 * _DIFFERENCE_S)
        return Motion(
            position_m=here,
            rotation=turned[1],
            velocity_m_per_s=(after - before) / (2 * _DIFFERENCE_S),
            acceleration_m_per_s2=(after - 2 * here + before) / _DIFFERENCE_S**2,
            angular_rate_rad_per_s=spin[:, [2, 0, 1], [1, 2, 0]],
        )

    def _step(self, walk: Walk) -> None:
        """Add a knot."""
        latest, leg = self._knots[-1], walk.goal_m
        knot = np.append(walk.advance(latest[_POSITION], self._step_s), latest[3:])
        if walk.goal_m is not leg:
            self._draw_grip()
        if walk.speed_m_per_s:
            east, north = walk.goal_m - knot[:2]
            self._goal[_HEADING] = knot[_HEADING] + wrap(math.atan2(north, east) - knot[_HEADING])
        # A critically damped spring.
        pull = (self._goal - knot)[_HAND] / _HAND_S**2 - 2 * self._hand_rate / _HAND_S
        self._hand_rate += pull * self._step_s
        knot[_HAND] += self._hand_rate * self._step_s
        self._knots.append(knot)
        if not walk.speed_m_per_s and np.abs(knot - latest).max() < _AT_REST:
            self._walk = None

    def _draw_grip(self) -> None:
        """A new height and tilt, about those at which the receiver was placed."""
        lift, share, turn = self._hand_random.random(3)
        self._goal[2] = self._held[2] + lift * self._lift_m
        tilt, azimuth = self._tilt_rad * math.sqrt(share), 2 * math.pi * turn
        lean = (
            math.sin(tilt) * math.cos(azimuth),
            math.sin(tilt) * math.sin(azimuth),
            math.cos(tilt),
        )
        self._goal[_NORMAL] = rotations(self._held[None, _NORMAL], np.zeros(1))[0] @ lean
