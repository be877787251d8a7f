"""Lamps whose light adds up by signal.

Lamps on one tone have clocks of their own, so their phases drift through every difference. On
average their RSS adds in power, which is `sqrt_rss` to the fourth. From frame to frame it beats.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lifilab.optics.lambertian import UP, link_geometry
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.model.lamps import Lamps
from lifilab.positioning.calibrated.shared import constants as shared
from lifilab.positioning.calibrated.shared.walls import Walls
from lifilab.positioning.points import squared_distances
from lifilab.support.arrays import BoolArray, FloatArray, IntArray


class Mixture(NamedTuple):
    """How `sqrt_rss` (signals, points) is made up of the lamps numbered `leds`.

    `members` (signals, leds) is 1 where a lamp has that signal. `shares` (leds, points) is each
    lamp's part of its signal's power, and `slopes` the derivative of the sum by the lamp's own
    `sqrt_rss`. `edge_variance` (signals, points) comes of not knowing whether a lamp is in sight.
    """

    sqrt_rss: FloatArray
    leds: IntArray
    members: FloatArray
    shares: FloatArray
    slopes: FloatArray
    edge_variance: FloatArray

    @property
    def beat_variance(self) -> FloatArray:
        """(signals, points), to first order, where the lamps' phases are random."""
        pairs = (self.members @ self.shares) ** 2 - self.members @ self.shares**2
        return self.sqrt_rss**2 * pairs / 16

    @property
    def brightest(self) -> IntArray:
        """(signals, points): the lamp that gives the most of each."""
        return np.array([self.leds[own][self.shares[own].argmax(0)] for own in self.members > 0])


@dataclass(frozen=True, eq=False)
class SharedLamps(Lamps):
    """`Lamps` whose light has a row for each signal.

    `signal_of_led` is (LEDs,). `noise_power` is what a tone that is too far to hear still reads.
    """

    signal_of_led: IntArray
    walls: Walls
    noise_power: float
    fov_deg: float

    def sqrt_rss(self, positions_m: FloatArray, normals: FloatArray | None = None) -> FloatArray:
        """(signals, points), for a detector that faces along `normals`, or up."""
        facing = np.broadcast_to(UP if normals is None else normals, positions_m.shape)
        parts = len(positions_m) * len(self.axes) // shared.PAIRS_AT_ONCE + 1
        poses = zip(np.array_split(positions_m, parts), np.array_split(facing, parts), strict=True)
        return np.hstack([self.mixture(*pose).sqrt_rss for pose in poses])

    def alone(self, leds: IntArray) -> Lamps:
        """These lamps, each with a row of its own and nothing in its way."""
        return Lamps(self.parameters[leds], self.sites_m[leds], self.axes[leds])

    def heard(self, positions_m: FloatArray) -> BoolArray:
        """(LEDs, points): whether a lamp is among the nearest of its signal."""
        distances2 = squared_distances(self.sites_m, positions_m)
        heard = np.ones(distances2.shape, bool)
        for leds in self._crowded_signals:
            last = shared.LAMPS_HEARD - 1
            heard[leds] = distances2[leds] <= np.partition(distances2[leds], last, axis=0)[last]
        return heard

    def mixture(self, positions_m: FloatArray, normals: FloatArray | None = None) -> Mixture:
        """Of the lamps that are heard at any of these positions."""
        leds = np.flatnonzero(self.heard(positions_m).any(axis=1))
        signals = self.signal_of_led[leds]
        members = np.equal.outer(np.arange(self.signal_of_led.max() + 1), signals) * 1.0
        free = self.alone(leds).sqrt_rss(positions_m, normals)
        clear = self.walls.clear(self.sites_m[leds], positions_m)
        in_view, dimmed = self.in_view(leds, positions_m, normals), np.sqrt(shared.THROUGH_WALL)
        passed = in_view * (dimmed + (1 - dimmed) * clear)
        power = (free * passed) ** 4
        total = members @ power + self.noise_power
        others, seen = np.maximum(total[signals] - power, 0), in_view * clear
        jump = (others + free**4) ** 0.25 - (others + (free * dimmed) ** 4) ** 0.25
        shares, edge_variance = power / total[signals], members @ (seen * (1 - seen) * jump**2)
        return Mixture(total**0.25, leds, members, shares, shares**0.75 * passed, edge_variance)

    def in_view(
        self, leds: IntArray, positions_m: FloatArray, normals: FloatArray | None
    ) -> FloatArray:
        """(leds, points): the chance that a lamp is inside the detector's field of view."""
        if self.fov_deg >= 90:
            return np.ones((len(leds), len(positions_m)))
        facing = UP if normals is None else normals
        cosines = link_geometry(self.sites_m[leds, None], UP, positions_m, facing)[1]
        inside_deg = self.fov_deg - np.degrees(np.arccos(np.clip(cosines, -1, 1)))
        return np.clip((1 + inside_deg / const.FOV_MARGIN_DEG) / 2, 0, 1)

    @cached_property
    def _crowded_signals(self) -> list[IntArray]:
        crowded = np.flatnonzero(np.bincount(self.signal_of_led) > shared.LAMPS_HEARD)
        return [np.flatnonzero(self.signal_of_led == signal) for signal in crowded]
