"""The physical model: what each LED gives a detector, as a function of a few parameters.

The whole package works on `sqrt_rss`: the square root of RSS over its LED's scale. It is near 1
under the LED, and its noise varies far less across a room than that of RSS.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from lifilab.optics.lambertian import UP, falloff
from lifilab.positioning.calibrated import constants as const
from lifilab.support.arrays import FloatArray

# Columns of `Lamps.parameters`. Gain, order and exponent are logarithms.
GAIN, ORDER, Z, EXPONENT = 0, 1, 6, 9
TILT, XY, POSITION = slice(2, 4), slice(4, 6), slice(4, 7)
DIFFUSE, LEAN, RIPPLE, OVAL = slice(7, 9), slice(10, 12), slice(12, 19), slice(19, 21)
PARAMETERS = OVAL.stop
_SHAPE = slice(RIPPLE.start, PARAMETERS)


@dataclass(frozen=True, eq=False)
class Lamps:
    """`parameters` is (LEDs, PARAMETERS). Tilts turn each LED from its direction in `axes`.

    RSS = gain * shape * cos(emission)**order * cos(incidence)**exponent / distance**2 + diffuse.
    Shape is a smooth ripple over the emission angle, times an oval. Diffuse light is an even part
    and a wide halo. Shape and halo stay centred on the first guess, `sites_m` and `axes`.
    The exponent and the lean belong to the receiver, so they are the same in every row.
    """

    parameters: FloatArray
    sites_m: FloatArray
    axes: FloatArray

    @classmethod
    def ideal(
        cls, gains: FloatArray, orders: FloatArray, positions_m: FloatArray, axes: FloatArray
    ) -> Self:
        parameters = np.zeros((len(gains), PARAMETERS))
        parameters[:, GAIN], parameters[:, ORDER] = np.log(gains), np.log(orders)
        parameters[:, POSITION] = positions_m
        return cls(parameters, positions_m, axes)

    @property
    def positions_m(self) -> FloatArray:
        return self.parameters[:, POSITION]

    def stepped(self, step: FloatArray) -> Self:
        return replace(self, parameters=self.parameters + step)

    def drop_m(self, height_m: float) -> float:
        """How far the LEDs usually are above the receiver."""
        return float(np.median(self.positions_m[:, 2]) - height_m)

    def reach_m(self, height_m: float) -> float:
        """The width of an LED's footprint, which is its drop where the order is 1."""
        order = np.median(np.exp(self.parameters[:, ORDER]))
        return 2 * self.drop_m(height_m) / float(np.sqrt(order + 3))

    def pointing(self) -> FloatArray:
        """(LEDs, 3): the direction in which each LED shines."""
        return self._pointing(self.parameters)

    def sqrt_rss(self, positions_m: FloatArray, normals: FloatArray | None = None) -> FloatArray:
        """(LEDs, points), for a detector that faces along `normals`, or up."""
        basis, halo = self._basis(positions_m)
        direct = self._direct(self.parameters, basis, positions_m, normals)
        return _with_diffuse(self.parameters, direct, halo)

    def linearise(
        self, positions_m: FloatArray, normals: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """`sqrt_rss`, and its Jacobian (LEDs, points, PARAMETERS) by forward differences."""
        basis, halo = self._basis(positions_m)
        # Nothing is nudged, then each parameter before the shape's, then the shape as a whole.
        nudged = self.parameters + const.NUDGE * np.eye(_SHAPE.start + 2, PARAMETERS, -1)[:, None]
        direct = self._direct(nudged, basis, positions_m, normals)
        direct[-1] *= 1 + const.NUDGE
        value, *others = _with_diffuse(nudged, direct, halo)
        slopes = (np.stack(others, axis=2) - value[..., None]) / const.NUDGE
        return value, np.concatenate([slopes[..., :-1], basis * slopes[..., -1:]], axis=2)

    def _direct(
        self,
        parameters: FloatArray,
        basis: FloatArray,
        positions_m: FloatArray,
        normals: FloatArray | None,
    ) -> FloatArray:
        each = parameters[..., None, :]
        lean = parameters[..., :1, None, LEAN] @ np.eye(2, 3)
        facing = unit((np.array(UP) if normals is None else normals) + lean)
        axes, orders = self._pointing(parameters)[..., None, :], np.exp(each[..., ORDER])
        exponent: Any = np.exp(each[..., EXPONENT])
        direct = falloff(each[..., POSITION], axes, orders, positions_m, facing, 90, exponent)
        return direct * np.exp(np.einsum("lnk,lk->ln", basis, self.parameters[:, _SHAPE]))

    def _pointing(self, parameters: FloatArray) -> FloatArray:
        tilts = np.einsum("...lk,klj->...lj", parameters[..., TILT], self._tangents)
        return unit(self.axes + tilts)

    @cached_property
    def _tangents(self) -> FloatArray:
        return tangents(self.axes)

    def _basis(self, positions_m: FloatArray) -> tuple[FloatArray, FloatArray]:
        """(LEDs, points, terms) whose weighted sum is the shape's logarithm, and the halo."""
        rays = unit(positions_m - self.sites_m[:, None])
        cosines = np.clip(rays @ self.axes[..., None], const.MIN_COSINE, 1)
        log_cosines = np.log(np.maximum(cosines, const.RIPPLE_MIN_COSINE))
        ripple = _rings(cosines) - _RING_GAINS - _RING_ORDERS * log_cosines
        u, v = rays @ self._tangents[..., None]
        halo = (1 + (1 / cosines[..., 0] ** 2 - 1) / const.HALO_WIDTH**2) ** -1.5
        return np.concatenate([ripple, u * u - v * v, 2 * u * v], axis=2), halo


def tangents(axes: FloatArray) -> FloatArray:
    """(2, axes, 3): two unit vectors across each axis, which are x and y for a downlight."""
    guide = np.where(np.abs(axes[:, :1]) < 0.9, [1.0, 0.0, 0.0], UP)  # Never along the axis.
    first = unit(guide - axes * np.sum(guide * axes, axis=1, keepdims=True))
    return np.stack([first, np.cross(first, axes)])


def unit(vectors: FloatArray) -> FloatArray:
    return vectors / np.sqrt(np.einsum("...k,...k", vectors, vectors) + const.TINY)[..., None]


def _with_diffuse(parameters: FloatArray, direct: FloatArray, halo: FloatArray) -> FloatArray:
    """sqrt(direct + diffuse), with a knee and a straight continuation that keep slopes finite."""
    each = parameters[..., None, :]
    light = direct * np.exp(each[..., GAIN]) + const.DARKEST
    even, near = np.moveaxis(each[..., DIFFUSE], -1, 0)
    diffuse, bent = even + near * halo, np.sqrt(light + const.DIFFUSE_KNEE)
    return np.sqrt(light) + diffuse / (bent + np.sqrt(bent**2 + np.maximum(diffuse, 0)))


def _rings(cosines: FloatArray) -> FloatArray:
    """Bumps over the emission angle, mirrored about the axis so that there is no cusp on it."""
    steps = np.degrees(np.arccos(cosines)) / const.RIPPLE_STEP_DEG
    rings = np.arange(RIPPLE.stop - RIPPLE.start)
    bumps = np.exp(-((steps - rings) ** 2) / 2) + np.exp(-((steps + rings) ** 2) / 2)
    return bumps / np.where(rings, 1, 2)


# The part of each ring that a change of gain and order would give near the axis. It is taken out,
# so that the fitted gain and order are those of the nearest Lambertian.
_NEAR_AXIS = np.linspace(const.NEAR_AXIS_COSINE, 1, 50)
_RING_ORDERS, _RING_GAINS = np.polyfit(np.log(_NEAR_AXIS), _rings(_NEAR_AXIS[:, None]), 1)
