"""The optical channel from a room's LEDs to any pose."""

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

_GAINS_AT_ONCE = 16_000  # So that the working arrays stay in the processor's cache.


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
        layout = rig.layout()
        return cls(rig.room, layout.positions_m, layout.axes, layout.orders, bounces)

    def gain(
        self,
        receiver_m: ArrayLike,
        normal: ArrayLike = UP,
        fov_deg: float = 90.0,
        cosine_exponent: float = 1.0,
    ) -> FloatArray:
        pose = (receiver_m, normal, fov_deg, cosine_exponent)
        return self.direct(*pose) + self.diffuse(*pose)

    def direct(
        self,
        receiver_m: ArrayLike,
        normal: ArrayLike = UP,
        fov_deg: float = 90.0,
        cosine_exponent: float = 1.0,
    ) -> FloatArray:
        points, normals = _poses(receiver_m, normal)
        gains = np.empty((len(points), len(self.sources_m)))
        sources = (self.sources_m[:, None], self.axes[:, None], self.orders[:, None])
        step = max(_GAINS_AT_ONCE // len(self.sources_m), 1)
        for start in range(0, len(points), step):
            rows = slice(start, start + step)
            # Poses along the last axis, contiguous: numpy is slow along a short one.
            poses = (np.asfortranarray(points[rows]), np.asfortranarray(normals[rows]))
            gains[rows] = falloff(*sources, *poses, fov_deg, cosine_exponent).T
        gains *= peak_intensity(self.orders)
        return gains

    def diffuse(
        self,
        receiver_m: ArrayLike,
        normal: ArrayLike = UP,
        fov_deg: float = 90.0,
        cosine_exponent: float = 1.0,
    ) -> FloatArray:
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
