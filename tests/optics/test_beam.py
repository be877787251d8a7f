import math

import numpy as np
import pytest
from scipy.integrate import quad

from lifilab.errors import InputError
from lifilab.optics.beam import BeamChannel, beam_irradiance, beam_radius_m
from lifilab.rig.files import load_rig

WAIST_M, WAVELENGTH_M = 5e-6, 850e-9
RAYLEIGH_M = math.pi * WAIST_M**2 / WAVELENGTH_M
UP = (0, 0, 1)


def one_ap(beams_per_side=1, axis=(0, 0, -1)):
    return BeamChannel(
        load_rig("vcsel-room").with_changes(
            leds=[{"name": "AP", "position_m": (2.5, 2.5, 3.0), "axis": axis}],
            vcsel={"waist_m": WAIST_M, "beams_per_side": beams_per_side},
            receiver={"area_m2": 1e-6, "concentrator_index": None, "fov_deg": 60},
        )
    )


def test_radius_at_the_waist_the_rayleigh_range_and_far_away():
    radii = beam_radius_m([0, RAYLEIGH_M, 2.0], WAIST_M, WAVELENGTH_M)
    np.testing.assert_allclose(radii, [WAIST_M, math.sqrt(2) * WAIST_M, 0.108225], rtol=1e-5)


@pytest.mark.parametrize("axial_m", [RAYLEIGH_M, 0.5, 2.0])
@pytest.mark.parametrize("radii", [0.3, 1.0, 5.0])
def test_a_centred_aperture_collects_its_closed_form_share(axial_m, radii):
    aperture_m = radii * WAIST_M * math.hypot(1, axial_m / RAYLEIGH_M)

    def ring(s):
        return 2 * math.pi * s * beam_irradiance(axial_m, s * s, WAIST_M, WAVELENGTH_M)

    assert quad(ring, 0, aperture_m)[0] == pytest.approx(1 - math.exp(-2 * radii**2), rel=1e-7)


def test_gain_on_and_off_the_axis_and_with_tilt():
    channel, radius_m = one_ap(), 0.108225
    peak = 2e-6 / (math.pi * radius_m**2)
    assert channel.gain((2.5, 2.5, 1), UP) == pytest.approx([peak], rel=1e-4)
    edge = peak * math.exp(-2) * 2 / math.hypot(2, radius_m)
    assert channel.gain((2.5 + radius_m, 2.5, 1), UP) == pytest.approx([edge], rel=1e-3)
    tilts = np.radians([45, 61])
    normals = np.column_stack([np.sin(tilts), [0, 0], np.cos(tilts)])
    gains = channel.gain((2.5, 2.5, 1), normals)[:, 0]
    np.testing.assert_allclose(gains, [peak * math.sqrt(0.5), 0], rtol=1e-4)


def test_no_light_goes_backwards():
    assert one_ap(axis=UP).gain((2.5, 2.5, 1), UP) == 0


@pytest.mark.parametrize("axis", [(0, 0, -1), (0.2, -0.3, -1)])
def test_all_of_a_fan_s_power_lands_on_the_floor(axis):
    x = np.arange(0.5, 4.5, 0.02)
    floor = np.stack([*np.meshgrid(x, x), np.ones((len(x), len(x)))], axis=-1)
    assert one_ap(4, axis).gain(floor, UP).sum() * 0.02**2 / 1e-6 == pytest.approx(1, rel=5e-3)


def test_a_rig_of_leds_is_refused(cell):
    with pytest.raises(InputError, match=r"no \[vcsel\] table"):
        BeamChannel(cell)
