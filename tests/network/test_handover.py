import math

import numpy as np
import pytest

from lifilab.errors import InputError
from lifilab.network.handover import Policy, serve
from lifilab.network.vcsel_link import VcselLink
from lifilab.rig.files import load_rig

LINK = VcselLink(load_rig("vcsel-room"))
AMPERES_PER_GAIN = 0.16 * 0.6
GAIN = 1e-4
EXACT = Policy(margin_db=0)


def noise_a2(*currents_a):
    thermal = 4 * 1.380649e-23 * 300 * 10**0.5 / 50
    return 1e9 * (thermal + sum(2 * 1.602177e-19 * i + 10**-15.5 * i * i for i in currents_a))


def rate_bps(gain, interfering_gain=0.0):
    signal, other = AMPERES_PER_GAIN * gain, AMPERES_PER_GAIN * interfering_gain
    return 1e9 * math.log2(1 + signal**2 / (noise_a2(signal, other) + other**2))


def gains(slots):
    """(slots, users, 16), from each user's gains to the first APs in units of GAIN."""
    first = GAIN * np.array(slots, float)
    return np.pad(first, [(0, 0), (0, 0), (0, 16 - first.shape[2])])


@pytest.mark.parametrize("gain", [1e-5, 1e-1, 10], ids=["thermal", "shot", "intensity"])
def test_the_rate_is_eq_2_whichever_noise_leads(gain):
    channel = gains([[[gain / GAIN, 0.3 * gain / GAIN]]])[0, 0]
    assert LINK.rate_bps(LINK.sinr(channel))[0] == pytest.approx(rate_bps(gain, 0.3 * gain))
    assert LINK.rate_bps(LINK.snr(channel))[0] == pytest.approx(rate_bps(gain))


def test_the_beams_cover_the_whole_room_for_a_device_tilted_any_way():
    x = np.linspace(0.1, 4.9, 49)
    grid = np.meshgrid(x, x, 0, 0, np.radians(45), np.radians(np.arange(0, 360, 45)))
    gain = LINK.gain(np.stack(grid, axis=-1))
    assert LINK.snr(gain).max(axis=-1).min() > 1
    assert LINK.rate_bps(LINK.sinr(gain)).max(axis=-1).min() > 3e8


def test_a_body_blocks_the_ap_behind_it_for_its_owner_and_for_others():
    def first_ap_blocked(*users):
        states = np.array([[x, 0.625, 1, 0, 0.5, azimuth] for x, azimuth in users])
        return LINK.blocked(states)[0, 0]

    # The line to the AP at x = 0.625 rises past head height 37.5% of the way there.
    assert first_ap_blocked((1.2, np.pi))
    assert not first_ap_blocked((1.1, np.pi))
    assert not first_ap_blocked((1.2, 0))
    assert first_ap_blocked((1.2, 0), (0.5, 0))
    assert not first_ap_blocked((1.2, 0), (0.3, 0))


def test_a_rate_above_the_true_channel_s_is_an_outage_and_not_throughput():
    truth, predicted = gains([[[1]]] * 3), gains([[[0.5]], [[1]], [[1.05]]])
    service = serve(LINK, truth, predicted, EXACT)
    assert service.outage[:, 0].tolist() == [False, False, True]
    expected = [rate_bps(GAIN / 2), rate_bps(GAIN), 0]
    np.testing.assert_allclose(service.throughput_bps[:, 0], expected, rtol=1e-6)
    assert not serve(LINK, truth, predicted, Policy(margin_db=0.5)).outage.any()


def test_users_share_an_ap_and_only_lit_aps_interfere():
    channel = gains([[[1, 0.2, 0.9], [1, 0, 0], [0, 2, 0]]])
    expected = [rate_bps(GAIN, 0.2 * GAIN) / 2, rate_bps(GAIN) / 2, rate_bps(2 * GAIN)]
    np.testing.assert_allclose(
        serve(LINK, channel, channel, EXACT).throughput_bps[0], expected, 1e-6
    )


def test_hysteresis_stops_ping_pong_but_not_a_real_move():
    channel = gains([[[1, 0.9]], [[0.9, 1]], [[1, 0.9]], [[0.9, 1]], [[0.5, 1]]])
    eager, calm = (serve(LINK, channel, channel, Policy(hysteresis_db=db)) for db in (0, 3))
    assert eager.ap[:, 0].tolist() == [0, 1, 0, 1, 1]
    assert calm.ap[:, 0].tolist() == [0, 0, 0, 0, 1]
    assert (eager.handover.sum(), calm.handover.sum()) == (3, 1)


@pytest.mark.parametrize(("cost_s", "left"), [(0.02, [1, 0.8, 1, 1]), (0.15, [1, 0, 0.5, 1])])
def test_a_handover_costs_its_time(cost_s, left):
    channel = gains([[[1, 0]]] + [[[0, 1]]] * 3)
    service = serve(LINK, channel, channel, Policy(margin_db=0, handover_s=cost_s))
    np.testing.assert_allclose(service.throughput_bps[:, 0] / rate_bps(GAIN), left, rtol=1e-6)


def test_a_user_in_the_dark_is_in_outage_keeps_its_ap_and_takes_no_time():
    channel = gains([[[1, 0], [1, 0]], [[0, 1e-3], [1, 0]]])
    service = serve(LINK, channel, channel, EXACT)
    assert service.outage[1].tolist() == [True, False]
    assert not service.handover.any()
    assert service.throughput_bps[1, 1] == pytest.approx(rate_bps(GAIN))


@pytest.mark.parametrize("wrong", [{"margin_db": -1}, {"handover_s": np.nan}])
def test_a_senseless_policy_is_refused(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        Policy(**wrong)
