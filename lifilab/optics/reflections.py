"""Diffuse reflections. The room is solved once, and a pose then costs one pass over its patches."""

import math

import numpy as np

from lifilab.errors import InputError
from lifilab.optics.patches import cut, view_shares
from lifilab.rig.room import Room
from lifilab.support.arrays import FloatArray

_SHARES_AT_ONCE = 100_000  # So that they stay in the processor's cache.
_MAX_PAIRS = 6_000_000  # Of a source and a patch: 256 LEDs in the finest room.
_MOST_BOUNCES = 30  # Later ones are summed as a geometric series.
_SETTLED = 1e-3  # So are those after one that adds less than this share.


class Reflections:
    """The surfaces' exitance per watt from each source, over `bounces` bounces or all."""

    def __init__(
        self,
        room: Room,
        sources_m: FloatArray,
        axes: FloatArray,
        orders: FloatArray,
        bounces: int | None = None,
    ) -> None:
        self._patches = cut(room)
        patches = self._patches.starts[-1]
        if len(sources_m) * patches > _MAX_PAIRS:
            raise InputError(
                f"reflections from {len(sources_m):,} LEDs and {patches:,} patches "
                f"are past the limit of {_MAX_PAIRS:,} pairs; raise room.patch_m, or set the "
                "room's reflectivities to 0"
            )
        flux = [
            view_shares(self._patches, source[None], axis[None], order, 90)[0]
            for source, axis, order in zip(sources_m, axes, orders, strict=True)
        ]
        lit = np.transpose(flux) / self._patches.areas_m2[:, None]
        reflectivity = self._patches.spread(np.array(room.reflectivities))[:, None]
        self._exitance = self._solve(lit, reflectivity, bounces).astype(np.float32, order="C")

    def irradiance(
        self, points_m: FloatArray, normals: FloatArray, fov_deg: float, cosine_exponent: float
    ) -> FloatArray:
        """(poses, sources), in W/m² per W emitted."""
        power = cosine_exponent + 1
        acceptance = 2 * (1 - math.cos(math.radians(fov_deg)) ** power) / power
        return acceptance * self._gather(
            self._exitance, points_m, normals, cosine_exponent, fov_deg
        )

    def _solve(self, lit: FloatArray, reflectivity: FloatArray, bounces: int | None) -> FloatArray:
        """The series for (I - E·rho)^-1, which needs no patches-by-patches matrix."""
        centres, normals = self._patches.centres_m.T, self._patches.normals
        total = latest = reflectivity * lit
        for _ in range((bounces or _MOST_BOUNCES) - 1):
            before = latest
            latest = reflectivity * self._gather(before.astype(np.float32), centres, normals, 1, 90)
            total = total + latest
            if np.all(latest.sum(0) <= _SETTLED * total.sum(0)):
                break
        if bounces is not None:
            return total
        # By now each bounce is a fixed part of the last, so the rest is a geometric series.
        ratio = np.minimum(latest.sum(0) / (before.sum(0) + 1e-30), 1 - 1e-6)
        return total + latest * ratio / (1 - ratio)

    def _gather(
        self,
        exitance: FloatArray,
        points_m: FloatArray,
        normals: FloatArray,
        exponent: float,
        fov_deg: float,
    ) -> FloatArray:
        seen = np.empty((len(points_m), exitance.shape[1]))
        step = max(_SHARES_AT_ONCE // len(exitance), 32)
        for start in range(0, len(seen), step):
            rows = slice(start, start + step)
            shares = view_shares(self._patches, points_m[rows], normals[rows], exponent, fov_deg)
            seen[rows] = shares @ exitance
        return seen
