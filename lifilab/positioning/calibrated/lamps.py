"""The physical model: what each LED gives a receiver, as a function of a few parameters.

Everything in this package works on "roots": the square root of RSS over its LED's unit. Roots are
near 1 under the LED, and their noise varies far less across a room than that of RSS.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lifilab.arrays import FloatArray
from lifilab.optics.lambertian import UP, falloff

# Columns of `Lamps.values`. Gain and order are logarithms. Diffuse light is a share of the gain.
GAIN, ORDER, Z, DIFFUSE, EXPONENT = 0, 1, 6, 7, 8
TILT, ACROSS, PLACE = slice(2, 4), slice(4, 6), slice(4, 7)
LEAN, RIPPLE, OVAL = slice(9, 11), slice(11, 18), slice(18, 20)
COLUMNS = OVAL.stop
_SHAPE = slice(RIPPLE.start, COLUMNS)
_RIPPLE_STEP_RAD = np.radians(12.0)
_NUDGE = 1e-6
_DARK = 1e-9


@dataclass(frozen=True, eq=False)
class Lamps:
    """`values` is (LEDs, COLUMNS). Tilts turn each LED from its nominal direction in `axes`.

    RSS = gain * (shape * cos(emission)**order * cos(incidence)**exponent / distance**2 + diffuse).
    Shape is a smooth ripple over the emission angle, times an oval. The exponent and the lean
    belong to the receiver, so they are the same in every row.
    """

    values: FloatArray
    axes: FloatArray

    @classmethod
    def ideal(
        cls, gains: FloatArray, orders: FloatArray, positions_m: FloatArray, axes: FloatArray
    ) -> Self:
        values = np.zeros((len(gains), COLUMNS))
        values[:, GAIN], values[:, ORDER] = np.log(gains), np.log(orders)
        values[:, PLACE], values[:, EXPONENT] = positions_m, 1.0
        return cls(values, axes)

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
        shape = np.einsum("lnk,lk->ln", self._shapes(positions_m), self.values[:, _SHAPE])
        return self._roots(self.values, np.exp(shape), positions_m, normals)

    def linearise(
        self, positions_m: FloatArray, normals: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Roots, and their slopes (LEDs, points, COLUMNS) with respect to `values`."""
        shapes = self._shapes(positions_m)
        shape = np.exp(np.einsum("lnk,lk->ln", shapes, self.values[:, _SHAPE]))
        nudges = _NUDGE * np.eye(_SHAPE.start + 1, COLUMNS, -1)[:, None]
        roots, *nudged = self._roots(self.values + nudges, shape, positions_m, normals)
        slopes = (np.stack(nudged, axis=2) - roots[..., None]) / _NUDGE
        return roots, np.concatenate([slopes, shapes * roots[..., None] / 2], axis=2)

    def _roots(
        self,
        values: FloatArray,
        shape: FloatArray,
        positions_m: FloatArray,
        normals: FloatArray | None,
    ) -> FloatArray:
        each = values[..., None, :]
        lean = values[..., :1, None, LEAN] @ np.eye(2, 3)
        facing = _unit((np.array(UP) if normals is None else normals) + lean)
        axes, orders = self._pointing(values)[..., None, :], np.exp(each[..., ORDER])
        exponent = np.maximum(each[..., EXPONENT], 0.05)
        direct = shape * falloff(each[..., PLACE], axes, orders, positions_m, facing, 90, exponent)
        light = np.maximum(direct + each[..., DIFFUSE], 0.2 * direct + _DARK)
        return np.sqrt(np.exp(each[..., GAIN]) * light)

    def _pointing(self, values: FloatArray) -> FloatArray:
        return _unit(self.axes + np.einsum("...lk,klj->...lj", values[..., TILT], self._across()))

    def _across(self) -> FloatArray:
        """(2, LEDs, 3): the directions of the two tilts, which are x and y for a downlight."""
        guide = np.where(np.abs(self.axes[:, :1]) < 0.9, [1.0, 0.0, 0.0], UP)
        first = _unit(guide - self.axes * np.sum(guide * self.axes, axis=1, keepdims=True))
        return np.stack(
            [
                first,
                first[:, [1, 2, 0]] * self.axes[:, [2, 0, 1]]
                - first[:, [2, 0, 1]] * self.axes[:, [1, 2, 0]],
            ]
        )

    def _shapes(self, positions_m: FloatArray) -> FloatArray:
        """(LEDs, points, terms): the terms whose weighted sum is the logarithm of the shape."""
        rays = _unit(positions_m - self.positions_m[:, None])
        angles = np.arccos(np.clip(rays @ self.pointing()[..., None], -1, 1))
        rings = angles / _RIPPLE_STEP_RAD - np.arange(RIPPLE.stop - RIPPLE.start)
        # Mirrored about the axis, so that the pattern has no cusp there.
        ripple = np.exp(-(rings**2) / 2) + np.exp(
            -((2 * angles / _RIPPLE_STEP_RAD - rings) ** 2) / 2
        )
        ripple[..., 0] /= 2
        u, v = rays @ self._across()[..., None]
        return np.concatenate([ripple, u * u - v * v, 2 * u * v], axis=2)


def _unit(vectors: FloatArray) -> FloatArray:
    return vectors / np.sqrt(np.einsum("...k,...k", vectors, vectors) + 1e-24)[..., None]
