"""Gaussian laser beams, and access points that are fans of them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from lifilab.errors import InputError
from lifilab.optics.lambertian import angular_response, link_geometry
from lifilab.rig.rig import Rig
from lifilab.rig.vcsel import Vcsel
from lifilab.support.arrays import FloatArray, unit

_PAIRS_AT_ONCE = 32_000  # Of a pose and a beam: few enough to stay in the cache.
_DARK_EXPONENT = -60.0  # Beyond it, exp() nears the subnormal numbers, which are slow.


def beam_radius_m(axial_m: ArrayLike, waist_m: float, wavelength_m: float) -> FloatArray:
    """Where the irradiance is 1/e² of that on the axis, at a distance from the waist."""
    divergence = wavelength_m / (math.pi * waist_m)
    return np.sqrt(waist_m**2 + np.square(divergence * np.asarray(axial_m)))


def beam_irradiance(
    axial_m: ArrayLike, offset2_m2: ArrayLike, waist_m: float, wavelength_m: float
) -> FloatArray:
    """W/m² per watt of the beam, at a distance along its axis and a squared distance from it."""
    spread = 2 / np.square(beam_radius_m(axial_m, waist_m, wavelength_m))
    exponent = -spread * np.asarray(offset2_m2)
    lit = (exponent > _DARK_EXPONENT) & (np.asarray(axial_m) > 0)
    return spread * np.exp(np.maximum(exponent, _DARK_EXPONENT)) * lit / math.pi


def fan_axes(axis: ArrayLike, vcsel: Vcsel) -> FloatArray:
    """(beams, 3): unit vectors to an even square grid of spots on a plane that faces the AP."""
    forward = np.asarray(axis, float)
    across = np.cross(forward, (0, 1, 0) if abs(forward[1]) < 0.9 else (1, 0, 0))
    across /= np.linalg.norm(across)
    places = np.arange(vcsel.beams_per_side) - (vcsel.beams_per_side - 1) / 2
    u, v = np.meshgrid(*[places * math.tan(math.radians(vcsel.beam_pitch_deg))] * 2)
    axes = forward + u.reshape(-1, 1) * across + v.reshape(-1, 1) * np.cross(forward, across)
    return unit(axes)


class BeamChannel:
    """The line-of-sight gain from a rig's VCSEL APs to a detector much smaller than a beam."""

    def __init__(self, rig: Rig) -> None:
        if rig.vcsel is None:
            raise InputError(f"the rig {rig.name} has no [vcsel] table, as vcsel-room has")
        self.vcsel, self.receiver = rig.vcsel, rig.receiver
        self.sources_m = np.array([led.position_m for led in rig.leds])
        self._axes = np.array([fan_axes(led.axis, rig.vcsel) for led in rig.leds], np.float32)

    def gain(self, receiver_m: ArrayLike, normal: ArrayLike) -> FloatArray:
        """(..., APs): watts on the detector per watt of an AP, for (..., 3) poses."""
        receiver_m, normal = np.broadcast_arrays(receiver_m, normal)
        places, normals = receiver_m.reshape(-1, 3), normal.reshape(-1, 3)
        gain = np.empty((len(places), len(self.sources_m)))
        chunk = max(_PAIRS_AT_ONCE // self._axes[..., 0].size, 1)
        for start in range(0, len(places), chunk):
            rows = slice(start, start + chunk)
            gain[rows] = self._gain(places[rows], normals[rows]).T
        return gain.reshape(*receiver_m.shape[:-1], len(self.sources_m))

    def _gain(self, places: FloatArray, normals: FloatArray) -> FloatArray:
        """(APs, poses)."""
        sources, receiver = self.sources_m[:, None], self.receiver
        _, cos_incidence, distance2 = link_geometry(sources, (0, 0, -1), places, normals)
        axial = self._axes @ (places - sources).astype(np.float32).swapaxes(1, 2)
        offset2 = distance2.astype(np.float32)[:, None] - axial * axial
        irradiance = beam_irradiance(axial, offset2, self.vcsel.waist_m, self.vcsel.wavelength_m)
        facing = angular_response(cos_incidence, receiver.fov_deg, receiver.cosine_exponent)
        return receiver.effective_area_m2 * irradiance.mean(axis=1) * facing
