"""The physical model: what each LED gives a receiver, as a function of a few parameters.

Everything in this package works on "roots": the square root of RSS over its LED's unit. Roots are
near 1 under the LED, and their noise varies far less across a room than that of RSS.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lifilab.optics.lambertian import UP, falloff
from lifilab.support.arrays import FloatArray

# Columns of `Lamps.values`. Gain, order and exponent are logarithms.
GAIN, ORDER, Z, EXPONENT = 0, 1, 6, 9
TILT, ACROSS, PLACE = slice(2, 4), slice(4, 6), slice(4, 7)
DIFFUSE, LEAN, RIPPLE, OVAL = slice(7, 9), slice(10, 12), slice(12, 19), slice(19, 21)
COLUMNS = OVAL.stop
_SHAPE = slice(RIPPLE.start, COLUMNS)
_RIPPLE_STEP_RAD = np.radians(12.0)
_NUDGE = 1e-6
_DARK = 1e-9
_DIFFUSE_KNEE = 0.005


@dataclass(frozen=True, eq=False)
class Lamps:
    """`values` is (LEDs, COLUMNS). Tilts turn each LED from its nominal direction in `axes`.

    RSS = gain * shape * cos(emission)**order * cos(incidence)**exponent / distance**2 + diffuse.
    Shape is a smooth ripple over the emission angle, times an oval. Diffuse light is an even part
    and a wide halo. Shape and halo stay centred on the first guess, `sites_m` and `axes`.
    The exponent and the lean belong to the receiver, so they are the same in every row.
    """

    values: FloatArray
    sites_m: FloatArray
    axes: FloatArray

    @classmethod
    def ideal(
        cls, gains: FloatArray, orders: FloatArray, positions_m: FloatArray, axes: FloatArray
    ) -> Self:
        values = np.zeros((len(gains), COLUMNS))
        values[:, GAIN], values[:, ORDER] = np.log(gains), np.log(orders)
        values[:, PLACE] = positions_m
        return cls(values, positions_m, axes)

    @property
    def positions_m(self) -> FloatArray:
        return self.values[:, PLACE]

    def moved(self, change: FloatArray) -> Self:
        return replace(self, values=self.values + change)

    def drop_m(self, height_m: float) -> float:
        """How far the LEDs usually are above the receiver."""
        return float(np.median(self.positions_m[:, 2]) - height_m)

    def reach_m(self, height_m: float) -> float:
        """The width of an LED's footprint, which is its height where the order is 1."""
        return (
            2 * self.drop_m(height_m) / float(np.sqrt(np.median(np.exp(self.values[:, ORDER])) + 3))
        )

    def pointing(self) -> FloatArray:
        """(LEDs, 3): the direction in which each LED shines."""
        return self._pointing(self.values)

    def roots(self, positions_m: FloatArray, normals: FloatArray | None = None) -> FloatArray:
        """(LEDs, points)."""
        shapes, halo = self._terms(positions_m)
        direct = self._direct(self.values, shapes, positions_m, normals)
        return _with_diffuse(self.values, direct, halo)

    def linearise(
        self, positions_m: FloatArray, normals: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Roots, and their slopes (LEDs, points, COLUMNS) with respect to `values`."""
        shapes, halo = self._terms(positions_m)
        # None nudged, each column before the shape's in turn, and then the shape as a whole.
        nudged = self.values + _NUDGE * np.eye(_SHAPE.start + 2, COLUMNS, -1)[:, None]
        direct = self._direct(nudged, shapes, positions_m, normals)
        direct[-1] *= 1 + _NUDGE
        roots, *others = _with_diffuse(nudged, direct, halo)
        slopes = (np.stack(others, axis=2) - roots[..., None]) / _NUDGE
        return roots, np.concatenate([slopes[..., :-1], shapes * slopes[..., -1:]], axis=2)

    def _direct(
        self,
        values: FloatArray,
        shapes: FloatArray,
        positions_m: FloatArray,
        normals: FloatArray | None,
    ) -> FloatArray:
        each = values[..., None, :]
        lean = values[..., :1, None, LEAN] @ np.eye(2, 3)
        facing = _unit((np.array(UP) if normals is None else normals) + lean)
        axes, orders = self._pointing(values)[..., None, :], np.exp(each[..., ORDER])
        exponent: Any = np.exp(each[..., EXPONENT])
        direct = falloff(each[..., PLACE], axes, orders, positions_m, facing, 90, exponent)
        return direct * np.exp(np.einsum("lnk,lk->ln", shapes, self.values[:, _SHAPE]))

    def _pointing(self, values: FloatArray) -> FloatArray:
        return _unit(self.axes + np.einsum("...lk,klj->...lj", values[..., TILT], self._across()))

    def _across(self) -> FloatArray:
        """(2, LEDs, 3): the directions of the two tilts, which are x and y for a downlight."""
        guide = np.where(np.abs(self.axes[:, :1]) < 0.9, [1.0, 0.0, 0.0], UP)
        first = _unit(guide - self.axes * np.sum(guide * self.axes, axis=1, keepdims=True))
        return np.stack([first, np.cross(first, self.axes)])

    def _terms(self, positions_m: FloatArray) -> tuple[FloatArray, FloatArray]:
        """(LEDs, points, terms) whose weighted sum is the shape's logarithm, and the halo."""
        rays = _unit(positions_m - self.sites_m[:, None])
        cosines = np.clip(rays @ self.axes[..., None], 1e-3, 1)
        ripple = _rings(cosines) - _RING_GAINS - _RING_ORDERS * np.log(np.maximum(cosines, 0.2))
        u, v = rays @ self._across()[..., None]
        halo = (0.75 + 0.25 / cosines[..., 0] ** 2) ** -1.5
        return np.concatenate([ripple, u * u - v * v, 2 * u * v], axis=2), halo


def _with_diffuse(values: FloatArray, direct: FloatArray, halo: FloatArray) -> FloatArray:
    """Roots. The knee, and a straight continuation below zero, keep their slopes steady."""
    each = values[..., None, :]
    light = direct * np.exp(each[..., GAIN]) + _DARK
    even, near = np.moveaxis(each[..., DIFFUSE], -1, 0)
    diffuse, bent = even + near * halo, np.sqrt(light + _DIFFUSE_KNEE)
    return np.sqrt(light) + diffuse / (bent + np.sqrt(bent**2 + np.maximum(diffuse, 0)))


def _rings(cosines: FloatArray) -> FloatArray:
    """Bumps over the emission angle, mirrored about the axis so that there is no cusp on it."""
    steps, rings = np.arccos(cosines) / _RIPPLE_STEP_RAD, np.arange(RIPPLE.stop - RIPPLE.start)
    bumps = np.exp(-((steps - rings) ** 2) / 2) + np.exp(-((steps + rings) ** 2) / 2)
    return bumps / np.where(rings, 1, 2)


# The part of each ring that a change of gain and order would give within 55° of the axis. It is
# taken out, so that the fitted gain and order are those of the nearest Lambertian.
_NEAR_AXIS = np.linspace(0.57, 1, 50)
_RING_ORDERS, _RING_GAINS = np.polyfit(np.log(_NEAR_AXIS), _rings(_NEAR_AXIS[:, None]), 1)


def _unit(vectors: FloatArray) -> FloatArray:
    return vectors / np.sqrt(np.einsum("...k,...k", vectors, vectors) + 1e-24)[..., None]
