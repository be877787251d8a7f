"""A room's surfaces, cut into patches, and how much of a view each patch fills."""

import math
from typing import NamedTuple

import numba
import numpy as np

from lifilab.arrays import FloatArray, IntArray
from lifilab.limits import MAX_PATCHES, require_within
from lifilab.rig.room import Room

_NEAR = 2.5  # A patch nearer than this many of its own widths is summed in smaller pieces.
_MOST_PIECES = 40
_STANDOFF = 0.04  # In patch widths: how far off a surface a point that touches it is taken to be.
_f32 = np.float32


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
    _fill(patches.centres_m, patches.starts, patches.cell_m.astype(_f32), poses, lobe, shares)
    return shares


_Triple = tuple[np.float32, np.float32, np.float32]
_kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@_kernel
def _seen(offset: _Triple, normal: _Triple, lobe: _Triple, width: np.float32) -> np.float32:
    """The lobe's strength towards a small piece of surface, over its distance cubed."""
    exponent, cos_edge, sin_edge = lobe
    inverse2 = _f32(1) / (offset[0] * offset[0] + offset[1] * offset[1] + offset[2] * offset[2])
    ahead = max(offset[0] * normal[0] + offset[1] * normal[1] + offset[2] * normal[2], _f32(0))
    strength = ahead * inverse2 * inverse2
    if exponent != 1:
        strength *= max(ahead * np.sqrt(inverse2), _f32(1e-9)) ** (exponent - _f32(1))
    if cos_edge > 0:  # A piece on the edge of the view counts in part, which keeps gains smooth.
        within = (ahead - cos_edge / np.sqrt(inverse2)) / (sin_edge * width)
        strength *= min(max(_f32(0.5) + within, _f32(0)), _f32(1))
    return strength


@_kernel
def _seen_in_pieces(
    offset: _Triple, normal: _Triple, lobe: _Triple, cell: FloatArray, axis: int, pieces: int
) -> np.float32:
    total = _f32(0)
    width = cell.max() / _f32(pieces)
    for row in range(pieces):
        for column in range(pieces):
            u, v = _f32((row + 0.5) / pieces - 0.5), _f32((column + 0.5) / pieces - 0.5)
            x = offset[0] + cell[0] * (_f32(0) if axis == 0 else u)
            y = offset[1] + cell[1] * (u if axis == 0 else _f32(0) if axis == 1 else v)
            z = offset[2] + cell[2] * (_f32(0) if axis == 2 else v)
            total += _seen((x, y, z), normal, lobe, width)
    return total / _f32(pieces * pieces)


@_kernel
def _fill(
    centres: FloatArray,
    starts: IntArray,
    cell: FloatArray,
    poses: FloatArray,
    lobe: _Triple,
    shares: FloatArray,
) -> None:
    width = cell.max()
    reach = _f32(_NEAR) * width
    for row in range(len(poses)):
        x, y, z = poses[row, 0], poses[row, 1], poses[row, 2]
        normal = (poses[row, 3], poses[row, 4], poses[row, 5])
        for surface in range(6):
            axis, first, last = surface // 2, starts[surface], starts[surface + 1]
            xs, ys, zs = centres[0][first:last], centres[1][first:last], centres[2][first:last]
            out = shares[row][first:last]
            gap = centres[axis, first] - poses[row, axis]
            if abs(normal[axis]) == 1 and gap * normal[axis] < 0:
                out[:] = 0
                continue
            scale = abs(gap) / cell[axis]  # In proportion to area * cos(emission) * distance.
            for k in range(len(out)):
                out[k] = scale * _seen((xs[k] - x, ys[k] - y, zs[k] - z), normal, lobe, width)
            for k in range(len(out) if abs(gap) < reach else 0):
                offset = (xs[k] - x, ys[k] - y, zs[k] - z)
                distance2 = offset[0] ** 2 + offset[1] ** 2 + offset[2] ** 2
                if distance2 < reach * reach:
                    nearest = max(abs(gap), np.sqrt(distance2) - _f32(0.5) * width)
                    pieces = min(math.ceil(reach / nearest), _MOST_PIECES)
                    out[k] = scale * _seen_in_pieces(offset, normal, lobe, cell, axis, pieces)
        whole, total = shares[row], _f32(1e-30)
        for k in range(len(whole)):
            total += whole[k]
        for k in range(len(whole)):
            whole[k] *= _f32(1) / total
