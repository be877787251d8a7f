"""A receiver's photodiodes, and its orientation as two tilts and a heading.

The rotation from the receiver's frame to the room's is Ry(tilt_x) Rx(-tilt_y) Rz(heading), so that
small tilts lean its normal towards x and y.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.orientation import turn
from lifilab.optics.lambertian import UP
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Photodiodes:
    """`offsets_m` and `axes` are (detectors, 3) in the receiver's frame, and `gains` relative."""

    offsets_m: FloatArray
    axes: FloatArray
    gains: FloatArray

    @classmethod
    def nominal(cls, layout: Layout | None = None) -> Self:
        """The layout's detectors. A lone one is the receiver itself, which has no heading."""
        if layout is None or layout.detectors is None or len(layout.detectors) == 1:
            return cls(np.zeros((1, 3)), np.array([UP]), np.ones(1))
        detectors = layout.detectors
        return cls(detectors.offsets_m, detectors.axes, np.ones(len(detectors)))

    def __len__(self) -> int:
        return len(self.gains)

    def poses(self, positions_m: FloatArray, turns: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Positions and normals, (detectors * poses, 3), on a receiver with these rotations."""
        offsets, normals = np.einsum("nij,kdj->kdni", turns, [self.offsets_m, self.axes])
        return (positions_m + offsets).reshape(-1, 3), normals.reshape(-1, 3)


def tilts_of(normals: FloatArray) -> FloatArray:
    """(rows, 2) in radians, from unit normals (rows, 3)."""
    x, y, z = normals.T
    return np.column_stack([np.arctan2(x, z), np.arcsin(np.clip(y, -1, 1))])


def rotations(tilts_rad: FloatArray, headings_rad: ArrayLike = 0.0) -> FloatArray:
    """(rows, 3, 3), from tilts (rows, 2) and headings (rows,)."""
    x, y = turn((1, 0, 0), (0, 1, 0), np.reshape(headings_rad, (-1, 1)))
    z, y = turn((0, 0, 1), y, tilts_rad[:, 1:])
    z, x = turn(z, x, tilts_rad[:, :1])
    return np.stack([x, y, z], axis=1)
