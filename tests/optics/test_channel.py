import math

import numpy as np
import pytest

from lifilab.errors import InputError
from lifilab.optics.channel import Channel
from lifilab.optics.lambertian import falloff
from lifilab.rig.room import Receiver, Room, lambertian_order

DOWN = (0, 0, -1)
OFFICE = {"size_m": (7.5, 5.5, 3.5), "floor": 0.09, "ceiling": 0.69}
SQUARE = Room(size_m=(5, 5, 3), walls=0.8, floor=0.3, ceiling=0.8)
PLAIN = Room(walls=(0.56, 0.30, 0.30, 0.12), **OFFICE)
BRIGHT = Room(walls=(0.56, 0.58, 0.30, 0.12), **OFFICE)


def pointing(elevation_deg, azimuth_deg):
    up, around = math.radians(elevation_deg), math.radians(azimuth_deg)
    return (math.cos(up) * math.cos(around), math.cos(up) * math.sin(around), math.sin(up))


def random_poses(room, count):
    random = np.random.default_rng(0)
    normals = random.normal(size=(count, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return random.uniform(0, room.size_m, (count, 3)), normals


# Barry, Kahn, Krause, Lee and Messerschmitt, IEEE JSAC 11(3), 1993: 1 W onto 1 cm², 3 bounces.
@pytest.mark.parametrize(
    ("room", "source", "axis", "receiver", "fov_deg", "published_nw"),
    [
        (SQUARE, (2.5, 2.5, 3), DOWN, (0.5, 1, 0), 85, 1230 + 505 + 430 + 269),
        (PLAIN, (2, 4, 3.3), DOWN, (6.6, 2.8, 0.8), 70, 307),
        (BRIGHT, (5, 1, 3.3), pointing(-70, 10), (2, 4, 0.8), 70, 283.7),
        (BRIGHT, (3.75, 2.75, 1), pointing(90, 0), (6, 0.8, 0.8), 70, 689.8),
    ],
    ids="ABCD",
)
def test_barrys_configurations(room, source, axis, receiver, fov_deg, published_nw):
    gain = Channel(room, source, axis, 1, bounces=3).gain(receiver, fov_deg=fov_deg)
    assert gain.item() * 1e-4 * 1e9 == pytest.approx(published_nw, rel=0.02)


def komine_floor(fov_deg):
    """The sum of `falloff` over the four 60 x 60 arrays, on the 0.1 m grid."""
    pitch = 1.25 + 0.01 * (np.arange(60) - 29.5)
    leds = np.reshape(np.meshgrid(pitch, pitch, [2.5]), (3, -1)).T
    ticks = np.linspace(0, 5, 51)
    rows = [np.column_stack([np.full(51, x), ticks, np.full(51, 0.85)]) for x in ticks]
    order = lambertian_order(70)
    one = np.array([falloff(leds, DOWN, order, r[:, None], fov_deg=fov_deg).sum(1) for r in rows])
    return one + one[::-1] + one[:, ::-1] + one[::-1, ::-1]


# Komine and Nakagawa, IEEE Transactions on Consumer Electronics 50(1), 2004.
def test_komines_illuminance():
    lux = 0.73 * komine_floor(90)
    assert [lux.min(), lux.max(), lux.mean()] == pytest.approx([313.5, 1211.5, 865.7], rel=1e-3)


def test_komines_received_power():
    area = Receiver(area_m2=1e-4, fov_deg=60, concentrator_index=1.5).effective_area_m2
    milliwatts = 20 * (lambertian_order(70) + 1) / (2 * math.pi) * area * komine_floor(60)
    dbm = 10 * np.log10(milliwatts)
    assert [dbm.min(), dbm.max()] == pytest.approx([-2.8, 4.0], abs=0.1)
    assert dbm.mean() == pytest.approx(2.0, abs=0.15)  # Ours is 2.11.


def test_direct_light_follows_the_closed_form():
    channel = Channel(Room(size_m=(4, 4, 3)), (1, 1, 3), DOWN, 2)
    cosine = 3 / math.hypot(3, 1)
    expected = 3 / (2 * math.pi) * cosine**3 / 10
    assert channel.gain((2, 1, 0)).item() == pytest.approx(expected)
    assert channel.gain((2, 1, 0), fov_deg=18).item() == 0
    assert channel.gain((2, 1, 0), DOWN).item() == 0


@pytest.mark.parametrize("reflectivity", [0.3, 0.7, 0.97])
def test_all_bounces_conserve_energy(reflectivity):
    """As in an integrating sphere, the surfaces receive rho / (1 - rho) of reflected light."""
    room = Room(size_m=(3, 3, 3), walls=reflectivity, floor=reflectivity, ceiling=reflectivity)
    channel = Channel(room, (1, 1.7, 2.5), pointing(-60, 30), 3)
    ticks = (np.arange(12) + 0.5) / 4
    face = np.reshape(np.meshgrid([0], ticks, ticks), (3, -1)).T
    faces = [(np.roll(face, k, 1), np.eye(3)[k]) for k in range(3)]
    faces += [(3 - points, -normal) for points, normal in faces]
    watts = sum(channel.diffuse(*pose).mean() * 9 for pose in faces)
    assert watts == pytest.approx(reflectivity / (1 - reflectivity), rel=0.01)


@pytest.mark.parametrize(("fov_deg", "exponent"), [(90, 1), (60, 1), (90, 2)])
def test_a_finer_grid_changes_little_even_beside_a_wall(fov_deg, exponent):
    poses = random_poses(SQUARE, 500)
    coarse, fine = (
        Channel(room, (1.9, 3.1, 3), DOWN, 1, bounces=2).gain(*poses, fov_deg, exponent)
        for room in (SQUARE, SQUARE.model_copy(update={"patch_m": 0.125}))
    )
    error = np.abs(coarse / fine - 1)
    assert error.mean() < 0.005
    assert np.quantile(error, 0.99) < 0.04


def test_too_many_patches_are_refused():
    room = Room(size_m=(5, 5, 3), walls=0.5, patch_m=0.001)
    with pytest.raises(InputError, match=r"room\.patch_m"):
        Channel(room, (1, 1, 3), DOWN, 1).gain((1, 1, 0))
