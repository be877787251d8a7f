"""The light that a rig's walls send back, where a survey cannot show it.

For a level detector, the lamps' diffuse terms learn it from a survey. Stated gains have no survey,
and steeply tilted detectors see the walls as a second source, from another side than the LED.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from lifilab.optics.lambertian import UP, peak_intensity
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.model.grid import Grid
from lifilab.positioning.calibrated.model.receiver import rotations
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class WallLight:
    """`terms` is (nodes, LEDs, 4): a detector with normal n receives their product with (1, n)."""

    grid: Grid
    terms: FloatArray

    @classmethod
    def of(cls, layout: Layout) -> Self | None:
        """In the unit of `falloff`, from the layout's rig. None if it has none, or black walls."""
        rig = layout.rig
        if rig is None or not any(rig.room.reflectivities):
            return None
        from lifilab.optics.channel import Channel

        size = np.array(rig.room.size_m)
        low, high = (rig.room.origin_m + share * size for share in const.WALL_GRID_SPAN)
        grid = Grid.over(low, high, size[2] / const.WALL_NODES_PER_HEIGHT, len(layout))
        angles = np.linspace(0, 2 * np.pi, const.WALL_DIRECTIONS, endpoint=False)
        tilts = const.WALL_TILT_RAD * np.column_stack([np.cos(angles), np.sin(angles)])
        normals = np.vstack([UP, rotations(tilts)[..., 2]])
        channel, view = Channel.of_rig(rig), (layout.fov_deg, rig.receiver.cosine_exponent)
        light = [channel.diffuse(grid.nodes_m(), normal, *view) for normal in normals]
        fit = np.linalg.pinv(_with_one(normals))
        return cls(grid, np.einsum("kd,dnl->nlk", fit, light / peak_intensity(layout.orders)))

    def scaled(self, factors: FloatArray, leds: BoolArray) -> Self:
        """Only these LEDs, each times its factor."""
        return type(self)(self.grid, self.terms[:, leds] * factors[:, None])

    def terms_at(self, positions_m: FloatArray) -> FloatArray:
        """(positions, LEDs, 4)."""
        return self.grid.interpolate(self._spline, positions_m).reshape(len(positions_m), -1, 4)

    def __call__(self, positions_m: FloatArray, normals: FloatArray) -> FloatArray:
        """(poses, LEDs)."""
        return np.maximum(np.matvec(self.terms_at(positions_m), _with_one(normals)), 0)

    @cached_property
    def _spline(self) -> FloatArray:
        return self.grid.spline(self.terms)


def _with_one(normals: FloatArray) -> FloatArray:
    return np.column_stack([np.ones(len(normals)), normals])
