"""A room's surfaces, cut into patches, and how much of a view each patch fills."""

import math
from typing import NamedTuple

import numpy as np

from lifilab.rig.room import Room
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.kernels import kernel, subkernel
from lifilab.support.limits import MAX_PATCHES, require_within

_NEAR = 2.5  # A patch nearer than this many of its own widths is summed in smaller pieces.
_MOST_PIECES = 40  # Along each side of a near patch.
_STANDOFF = 0.04  # In patch widths: how far off a surface a point that touches it is taken to be.
_f32 = np.float32  # Single precision doubles the speed of reflections, and errs by only 1e-6.
_Lobe = tuple[np.float32, np.float32, np.float32]  # Its exponent, and its edge's cosine and sine.


class Patches(NamedTuple):
    """Surface s, in the order of `Room.reflectivities`, is patches `starts[s]:starts[s + 1]`.

    `centres_m` is (3, patches). All patches are faces of one cell, whose size is `cell_m`.
    """

    centres_m: FloatArray
    starts: IntArray
    cell_m: FloatArray
    bounds_m: FloatArray

    @property
    def areas_m2(self) -> FloatArray:
        return self.spread(np.repeat(self.cell_m.prod() / self.cell_m, 2))

    @property
    def normals(self) -> FloatArray:
        return self.spread(np.kron(np.eye(3), [[1], [-1]]))

    def spread(self, per_surface: FloatArray) -> FloatArray:
        """One value for each surface, repeated for each of its patches."""
        return np.repeat(per_surface, np.diff(self.starts), axis=0)


def cut(room: Room) -> Patches:
    """The room's six surfaces, in patches no wider than `room.patch_m`."""
    bounds = np.array([room.origin_m, room.far_corner_m]).T
    counts = np.ceil(np.array(room.size_m) / room.patch_m - 1e-9)
    total = 2 * (counts * np.roll(counts, 1)).sum()
    require_within(total, MAX_PATCHES, f"patches, from room.patch_m = {room.patch_m:g},")
    cell = room.size_m / counts
    ticks = [bounds[k, 0] + cell[k] * (np.arange(counts[k]) + 0.5) for k in range(3)]
    surfaces = [
        np.reshape(np.meshgrid(*ticks[:axis], [level], *ticks[axis + 1 :]), (3, -1))
        for axis in range(3)
        for level in bounds[axis]
    ]
    starts = np.cumsum([0, *(surface.shape[1] for surface in surfaces)])
    return Patches(np.ascontiguousarray(np.hstack(surfaces), _f32), starts, cell, bounds)


def view_shares(
    patches: Patches, points_m: FloatArray, normals: FloatArray, exponent: float, fov_deg: float
) -> FloatArray:
    """(points, patches): each patch's share of a cos**exponent lobe about each normal.

    Rows sum to 1, so light is neither made nor lost however coarse the patches are.
    """
    standoff = _STANDOFF * patches.cell_m
    inside = np.clip(points_m, patches.bounds_m[:, 0] + standoff, patches.bounds_m[:, 1] - standoff)
    poses = np.ascontiguousarray(np.hstack([inside, normals]), _f32)
    shares = np.empty((len(poses), patches.starts[-1]), _f32)
    edge = math.radians(fov_deg)
    lobe = (_f32(exponent), _f32(math.cos(edge) if fov_deg < 90 else 0), _f32(math.sin(edge)))
    pieces = np.empty((4, _MOST_PIECES**2), _f32)
    _fill(patches, _f32(patches.cell_m.max()), poses, lobe, pieces, shares)
    return shares


@subkernel
def _weigh(
    points: FloatArray, pose: FloatArray, lobe: _Lobe, width: np.float32, weights: FloatArray
) -> None:
    """The lobe's strength towards pieces of surface, over their distance cubed.

    Each factor has its own loop, since the compiler vectorises only those without branches.
    """

    def towards(k: int) -> tuple[np.float32, np.float32]:
        """How far point k is ahead of the pose, and its distance squared."""
        x, y, z = points[0, k] - pose[0], points[1, k] - pose[1], points[2, k] - pose[2]
        return max(x * pose[3] + y * pose[4] + z * pose[5], _f32(0)), x * x + y * y + z * z

    exponent, cos_edge, sin_edge = lobe
    for k in range(len(weights)):
        ahead, distance2 = towards(k)
        weights[k] = ahead / (distance2 * distance2)
    for k in range(len(weights) if exponent != 1 else 0):
        ahead, distance2 = towards(k)
        if ahead > 0:
            weights[k] *= (ahead / math.sqrt(distance2)) ** (exponent - _f32(1))
    # A piece on the edge of the view counts in part, which keeps gains smooth.
    for k in range(len(weights) if cos_edge > 0 else 0):
        ahead, distance2 = towards(k)
        within = (ahead - cos_edge * math.sqrt(distance2)) / (sin_edge * width)
        weights[k] *= min(max(_f32(0.5) + within, _f32(0)), _f32(1))


@subkernel
def _weigh_near_patches(
    patches: Patches,
    surface: int,
    width: np.float32,
    pose: FloatArray,
    lobe: _Lobe,
    pieces: FloatArray,
    weights: FloatArray,
) -> None:
    """Weigh them again in pieces. `pieces` is room for one patch's: three axes and a weight."""
    centres, cell, axis = patches.centres_m, patches.cell_m, surface // 2
    across, along, reach = (axis + 1) % 3, (axis + 2) % 3, _f32(_NEAR) * width
    for patch in range(patches.starts[surface], patches.starts[surface + 1]):
        gap = abs(centres[axis, patch] - pose[axis])
        u, v = centres[across, patch] - pose[across], centres[along, patch] - pose[along]
        distance2 = gap * gap + u * u + v * v
        if distance2 >= reach * reach:
            continue
        nearest = max(gap, math.sqrt(distance2) - width * _f32(0.5))
        side = math.ceil(min(reach / nearest, _f32(_MOST_PIECES)))
        for i in range(side):
            for j in range(side):
                k, up, over = i * side + j, (i + 0.5) / side - 0.5, (j + 0.5) / side - 0.5
                pieces[axis, k] = centres[axis, patch]
                pieces[across, k] = centres[across, patch] + cell[across] * up
                pieces[along, k] = centres[along, patch] + cell[along] * over
        parts, total = pieces[3, : side * side], _f32(0)
        _weigh(pieces, pose, lobe, _f32(width / side), parts)
        for k in range(len(parts)):
            total += parts[k]
        weights[patch] = total / len(parts)


@kernel
def _fill(
    patches: Patches,
    width: np.float32,
    poses: FloatArray,
    lobe: _Lobe,
    pieces: FloatArray,
    shares: FloatArray,
) -> None:
    starts = patches.starts
    for row in range(len(poses)):
        pose, weights, total = poses[row], shares[row], _f32(1e-30)
        _weigh(patches.centres_m, pose, lobe, width, weights)
        for surface in range(6):
            axis = surface // 2
            gap = patches.centres_m[axis, starts[surface]] - pose[axis]
            behind = abs(pose[3 + axis]) == 1 and gap * pose[3 + axis] < 0
            if abs(gap) < _NEAR * width and not behind:
                _weigh_near_patches(patches, surface, width, pose, lobe, pieces, weights)
            scale = _f32(abs(gap) / patches.cell_m[axis])  # As area * cos(emission) * distance.
            on_surface = weights[starts[surface] : starts[surface + 1]]
            for k in range(len(on_surface)):
                on_surface[k] *= scale
                total += on_surface[k]
        for k in range(len(weights)):
            weights[k] *= _f32(1) / total
