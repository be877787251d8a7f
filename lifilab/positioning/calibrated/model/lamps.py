"""The physical model: what each LED gives a detector, as a function of a few parameters.

The whole package works on `sqrt_rss`: the square root of RSS over its LED's scale. It is near 1
under the LED, and its noise varies far less across a room than that of RSS.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from lifilab.optics.lambertian import UP, falloff, link_geometry
from lifilab.positioning.calibrated import constants as const
from lifilab.support.arrays import FloatArray, unit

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
        return unit(self._tilted_axes)

    def sqrt_rss(self, positions_m: FloatArray, normals: FloatArray | None = None) -> FloatArray:
        """(LEDs, points), for a detector that faces along `normals`, or up."""
        basis, halo = self._basis(positions_m)
        direct = self._direct(basis, positions_m, unit(self._leaned(normals)))
        return _with_diffuse(direct, self._diffuse(halo))[0]

    def linearise(
        self, positions_m: FloatArray, normals: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """`sqrt_rss`, and its Jacobian (LEDs, points, PARAMETERS)."""
        (basis, halo), leaned = self._basis(positions_m), self._leaned(normals)
        direct = self._direct(basis, positions_m, unit(leaned))
        value, per_direct, per_diffuse = _with_diffuse(direct, self._diffuse(halo))
        jacobian = self._log_slopes(positions_m, leaned)
        jacobian[..., _SHAPE] = basis
        jacobian *= (per_direct * direct)[..., None]
        jacobian[..., DIFFUSE] = np.stack([per_diffuse, per_diffuse * halo], axis=2)
        return value, jacobian

    def _direct(self, basis: FloatArray, positions_m: FloatArray, facing: FloatArray) -> FloatArray:
        each, axes = self.parameters[:, None], self.pointing()[:, None]
        orders, exponent = np.exp(each[..., ORDER]), float(np.exp(self.parameters[0, EXPONENT]))
        ideal = falloff(each[..., POSITION], axes, orders, positions_m, facing, 90, exponent)
        return ideal * np.exp(each[..., GAIN] + np.matvec(basis, self.parameters[:, _SHAPE]))

    def _diffuse(self, halo: FloatArray) -> FloatArray:
        even, near = self.parameters[:, DIFFUSE].T[..., None]
        return even + near * halo

    def _log_slopes(self, positions_m: FloatArray, leaned: FloatArray) -> FloatArray:
        """The Jacobian of the logarithm of the direct light, but for the shape's columns."""
        axes, facing = self.pointing()[:, None], unit(leaned)
        leds_m = self.positions_m[:, None]
        *cosines, distance2 = link_geometry(leds_m, axes, positions_m, facing)
        emission, incidence = np.maximum(cosines, const.MIN_COSINE)[..., None]
        order, exponent = (np.exp(self.parameters[:, k, None, None]) for k in (ORDER, EXPONENT))
        distance = np.sqrt(distance2)[..., None]
        rays = (positions_m - leds_m) / distance
        per_axis = order * (rays / emission - axes)
        per_facing = -exponent * (rays / incidence + facing)
        per_place = (order + exponent + 2) * rays - order / emission * axes
        per_place += exponent / incidence * facing

        slopes = np.zeros((*distance2.shape, PARAMETERS))
        slopes[..., GAIN] = 1
        slopes[..., [ORDER]] = order * np.log(emission)
        slopes[..., [EXPONENT]] = exponent * np.log(incidence)
        slopes[..., POSITION] = per_place / distance
        slopes[..., TILT] = per_axis @ (self._tangents / _length(self._tilted_axes)).transpose(
            1, 2, 0
        )
        slopes[..., LEAN] = per_facing[..., :2] / _length(leaned)
        return slopes

    def _leaned(self, normals: FloatArray | None) -> FloatArray:
        return (np.array(UP) if normals is None else normals) + [*self.parameters[0, LEAN], 0]

    @cached_property
    def _tilted_axes(self) -> FloatArray:
        return self.axes + np.einsum("lk,klj->lj", self.parameters[:, TILT], self._tangents)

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


def _length(vectors: FloatArray) -> FloatArray:
    return np.linalg.norm(vectors, axis=-1, keepdims=True)


def _with_diffuse(direct: FloatArray, diffuse: FloatArray) -> tuple[FloatArray, ...]:
    """sqrt(direct + diffuse), and its slopes by the two.

    A knee, and a straight continuation to negative diffuse light, keep the slopes finite.
    """
    light = direct + const.DARKEST
    root, bent = np.sqrt(light), np.sqrt(light + const.DIFFUSE_KNEE)
    total = np.sqrt(bent**2 + np.maximum(diffuse, 0))
    added = diffuse / (bent + total)
    return root + added, (1 / root - added / (bent * total)) / 2, 1 / (2 * total)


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
