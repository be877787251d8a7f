import numpy as np
import pytest

from lifilab.errors import InputError
from lifilab.mobility.sequences import Scenario
from lifilab.optics.phone import PhoneLink
from lifilab.rig.files import load_rig

ROOM = load_rig("lifi-room")
BLACK = ROOM.with_changes(room={"walls": 0, "floor": 0, "ceiling": 0})
NOISE_A = 1e-7
# Flat, with its top edge towards +y, so that its LED is 2 m below AP1.
UNDER_AP1 = [0.625, 0.565, 1.0, 0, 0, 0]


def test_the_downlink_is_the_lambertian_closed_form():
    channel = PhoneLink(BLACK).downlink(UNDER_AP1)
    below = 1e-4 / (np.pi * 2**2)
    beside = 1e-4 * 2**2 / (np.pi * (2**2 + 1.25**2) ** 2)
    assert np.allclose(channel[[0, 1, 4]], np.array([below, beside, beside]) * 0.6 / NOISE_A)


def test_the_uplink_is_equation_2_with_the_phones_own_beam():
    link = PhoneLink(BLACK.with_changes(link={"uplink_half_power_angle_deg": 45}))  # Order 2.
    distance = np.hypot(2, 1.25)
    gain = 3 * 1e-4 / (2 * np.pi * distance**2) * (2 / distance) ** 3
    expected = (gain * 0.6 * 0.1) ** 2 / (1e-21 * 10e6 / 4)
    assert link.uplink_snr(UNDER_AP1, users=4)[1] == pytest.approx(expected)


def test_the_rooms_patches_are_within_one_percent_of_finer_ones():
    poses = Scenario(rig=ROOM).mobility.walks(300, 1)
    finer = ROOM.with_changes(room={"patch_m": ROOM.room.patch_m / 2})
    errors = PhoneLink(ROOM).downlink(poses) / PhoneLink(finer).downlink(poses) - 1
    assert np.percentile(np.abs(errors), 99) < 0.01


def test_gain_noise_is_a_share_of_the_gain():
    link, poses = PhoneLink(BLACK), np.tile(UNDER_AP1, (2000, 1))
    ratios = np.sqrt(link.uplink_snr(poses, gain_noise=0.05) / link.uplink_snr(poses))
    assert ratios.mean() == pytest.approx(1, abs=0.002)
    assert ratios.std() == pytest.approx(0.05, rel=0.02)


def test_the_body_cuts_only_lines_of_sight_behind_the_user():
    pose = [1.875, 3.6, 1.0, 0, 0.5, 0]  # Facing +y, in the column of AP2, AP6, AP10 and AP14.
    clear, blocked = (PhoneLink(ROOM, blockage=on).downlink(pose) for on in (False, True))
    direct = PhoneLink(BLACK).downlink(pose)
    assert np.allclose((clear - blocked)[[1, 5]], direct[[1, 5]]) and blocked.min() > 0
    assert np.array_equal(clear[12:], blocked[12:])


def test_an_unknown_pose_has_no_link():
    channel = PhoneLink(ROOM).downlink([UNDER_AP1, [np.nan] * 6])
    assert channel[0].all() and not channel[1].any()
    assert not PhoneLink(ROOM).downlink([[np.nan] * 6]).any()


def test_a_rig_needs_a_link(cell):
    with pytest.raises(InputError, match=r"no \[link\]"):
        PhoneLink(cell)


def test_the_room_has_tones_for_a_bench():
    assert len(set(ROOM.tones_hz)) == 16
