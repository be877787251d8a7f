"""The optical channel from a room's LEDs to any pose."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from lifilab.optics.lambertian import UP, falloff, peak_intensity
from lifilab.rig.rig import Rig
from lifilab.rig.room import Room
from lifilab.support.arrays import FloatArray

if TYPE_CHECKING:
    from lifilab.optics.reflections import Reflections

_GAINS_AT_ONCE = 16_000  # Bounds the working memory.


class Channel:
    """Lambertian sources in a room, with `bounces` diffuse reflections, or all of them.

    Gains are (poses, sources), in optical W/m² at the detector per W emitted. Positions are
    (poses, 3); normals are unit vectors, one for each pose or one for all. A detector responds as
    cos(incidence)**cosine_exponent within its field of view.
    """

    def __init__(
        self,
        room: Room,
        sources_m: ArrayLike,
        axes: ArrayLike,
        orders: ArrayLike,
        bounces: int | None = None,
    ) -> None:
        self.room = room
        self.sources_m, self.axes = _poses(sources_m, axes)
        self.orders = np.broadcast_to(np.asarray(orders, float), len(self.sources_m))
        self.bounces = bounces

    @classmethod
    def of_rig(cls, rig: Rig, bounces: int | None = None) -> Self:
        """The channel from a rig's LEDs, just as the rig describes them."""
        layout = rig.layout()
        return cls(rig.room, layout.positions_m, layout.axes, layout.orders, bounces)

    def gain(
        self,
        receiver_m: ArrayLike,
        normal: ArrayLike = UP,
        fov_deg: float = 90.0,
        cosine_exponent: float = 1.0,
    ) -> FloatArray:
        """(poses, sources): `direct` plus `diffuse`."""
        pose = (receiver_m, normal, fov_deg, cosine_exponent)
        return self.direct(*pose) + self.diffuse(*pose)

    def direct(
        self,
        receiver_m: ArrayLike,
        normal: ArrayLike = UP,
        fov_deg: float = 90.0,
        cosine_exponent: float = 1.0,
    ) -> FloatArray:
        """(poses, sources): along the line of sight."""
        points, normals = _poses(receiver_m, normal)
        sources = (self.sources_m, self.axes, self.orders)
        parts = math.ceil(len(points) * len(self.sources_m) / _GAINS_AT_ONCE) or 1
        gains = [
            falloff(*sources, point[:, None], facing[:, None], fov_deg, cosine_exponent)
            for point, facing in zip(
                np.array_split(points, parts), np.array_split(normals, parts), strict=True
            )
        ]
        return np.concatenate(gains) * peak_intensity(self.orders)

    def diffuse(
        self,
        receiver_m: ArrayLike,
        normal: ArrayLike = UP,
        fov_deg: float = 90.0,
        cosine_exponent: float = 1.0,
    ) -> FloatArray:
        """(poses, sources): by way of the walls, the floor and the ceiling."""
        points, normals = _poses(receiver_m, normal)
        if self.bounces == 0 or not any(self.room.reflectivities):
            return np.zeros((len(points), len(self.sources_m)))
        return self._reflections.irradiance(points, normals, fov_deg, cosine_exponent)

    @cached_property
    def _reflections(self) -> "Reflections":
        from lifilab.optics.reflections import Reflections  # Black rooms need not load numba.

        return Reflections(self.room, self.sources_m, self.axes, self.orders, self.bounces)


def _poses(points_m: ArrayLike, directions: ArrayLike) -> tuple[FloatArray, FloatArray]:
    points = np.atleast_2d(np.asarray(points_m, float))
    return points, np.broadcast_to(np.asarray(directions, float), points.shape)
