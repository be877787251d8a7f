"""The flaws that no estimator models, several detectors, halls, motion and streams."""

import math

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.spatial.transform import Rotation

from lifilab.errors import InputError
from lifilab.rig.files import load_rig
from lifilab.rig.rig import Rig
from lifilab.sim.scene import Scene

HEIGHT_M = 2.0


def room(leds=({},), size_m=(8, 4, 2.5), **tables):
    """A black room, whose LEDs each give 1 V at 1 m: 0.25 V on the floor below."""
    lamp = {"position_m": (2, 2, HEIGHT_M), "gain": 1.0, "tone_hz": 2000}
    leds = [lamp | {"name": f"L{k}"} | led for k, led in enumerate(leds)]
    receiver = {"saturation_v": 100, "bandwidth_hz": 1e4}
    return Rig.model_validate(
        {"room": {"size_m": size_m}, "led": leds, "receiver": receiver} | tables
    )


def lambertian(offset_m):
    return HEIGHT_M**2 / (HEIGHT_M**2 + offset_m**2) ** 2


def phasors(volts, rate_hz, tone_hz, window):
    turned = volts * np.exp(-2j * np.pi * tone_hz * np.arange(len(volts)) / rate_hz)
    return 2 * turned.reshape(-1, window).mean(axis=1)


def test_lab_room_scatters_as_measured_rooms_do():
    scene = Scene(load_rig("lab-room"))
    places = np.random.default_rng(0).uniform((1, 1, 0.8), (5, 4, 0.8), (300, 3))
    left, here, right = (
        np.log(scene.mean_rss(np.add(places, (dx, 0, 0)))) for dx in (-0.3, 0, 0.3)
    )
    from_place_to_place = np.median(np.abs(here - (left + right) / 2)) * 1.48 / math.sqrt(1.5)
    assert 0.03 < from_place_to_place < 0.07
    parked = np.log(scene.noisy_rss(np.tile((3, 3, 0.8), (300, 1)))).std(axis=0)
    assert np.all((parked > 0.008) & (parked < 0.02))
    with_people = scene.mean_rss(places, time_s=1e4 + 7.0 * np.arange(300)) / np.exp(here)
    assert with_people.max() < 1 + 1e-9
    assert 0.03 < (with_people < 0.8).any(axis=1).mean() < 0.3


def test_lamps_dim_as_they_warm_up():
    scene = Scene(room(simulation={"warm_up": 0.1, "warm_up_s": 60}))
    cold, later = scene.mean_rss([(2, 2, 0)] * 2, time_s=[0, 60])[:, 0] / 0.25 - 1
    assert 0.03 <= cold <= 0.17
    assert later == pytest.approx(cold / math.e)


def test_furniture_shades_the_line_of_sight_and_a_wall_all_light():
    bright = {"size_m": (8, 4, 2.5), "walls": 0.5, "patch_m": 1.0}
    places = [(3.9, 2, 0), (4.5, 2, 0), (7, 2, 0)]

    def passed(top_m):
        obstacles = [{"low_m": (4, 0, 0), "high_m": (4, 4, top_m)}]
        shaded = Scene(room(room=bright, simulation={"obstacles": obstacles})).mean_rss(places)
        return (shaded / Scene(room(room=bright)).mean_rss(places))[:, 0]

    before, behind, beyond = passed(1.0)  # Its shadow ends at x = 6.
    assert (before, beyond) == pytest.approx((1, 1))
    assert 0.01 < behind < 0.5
    assert passed(2.5) == pytest.approx([1, 0, 0])


def test_a_glossy_panel_adds_the_lamps_mirror_image():
    panel = {"low_m": (0, 1, 0.2), "high_m": (0, 3, 1.2), "reflectance": 0.3}
    scene = Scene(room(simulation={"glossy_panels": [panel]}))
    near, far = scene.mean_rss([(1, 2, 0), (7, 2, 0)])[:, 0]
    assert near == pytest.approx(lambertian(1) + 0.3 * lambertian(3))
    assert far == pytest.approx(lambertian(5))  # Its glint would be above the panel.
    with pytest.raises(ValueError, match="flat"):
        room(simulation={"glossy_panels": [panel | {"high_m": (1, 3, 2)}]})


def test_detectors_turn_with_their_receiver():
    detectors = [
        {"name": "ahead", "channel": 1, "offset_m": (0.5, 0, 0)},
        {"name": "leaning", "channel": 2, "axis": (1, 0, 1)},
        {"name": "other", "channel": 3, "receiver": "second"},
    ]
    scene = Scene(room(detector=detectors))
    expected = [lambertian(1.5), math.sqrt(0.5) / 8, lambertian(1)]
    assert scene.mean_rss((2, 0, 0), headings_rad=math.pi / 2)[0] == pytest.approx(expected[:2])
    scene.move_to((2, 0), heading_rad=math.pi / 2)
    scene.move_to((3, 2), receiver="second")
    read = [abs(phasors(row, 1e6, 2000, 10_000)[0]) for row in scene.record_volts(10_000, 1e6)]
    assert read == pytest.approx(expected, rel=0.005)
    with pytest.raises(InputError, match="third"):
        scene.pose("third")
    flawed = Scene(room(detector=detectors, simulation={"detector_gain_spread": 0.1}))
    gains = flawed.mean_rss((2, 1, 0)) / scene.mean_rss((2, 1, 0))
    assert 0.001 < np.ptp(gains) < 0.5


def test_a_perfect_imu_integrates_to_the_true_pose():
    scene = Scene(room(imu={}))
    scene.advance(0.5)
    scene.walk(1.0, tilt_deg=25, lift_m=0.5)
    scene.advance(15)
    scene.stand()
    scene.advance(5)
    time_s = np.arange(0, 20, 0.002)
    motion = scene.motion(time_s)
    rate = (motion.angular_rate_rad_per_s[1:] + motion.angular_rate_rad_per_s[:-1]) / 2
    turned = [motion.rotation[0]]
    for step in Rotation.from_rotvec(0.002 * rate).as_matrix():
        turned.append(turned[-1] @ step)
    assert np.abs(turned - motion.rotation).max() < 1e-3
    acceleration = np.einsum("tij,tj->ti", turned, motion.specific_force_m_per_s2) - (0, 0, 9.81)
    velocity = cumulative_trapezoid(acceleration, time_s, axis=0, initial=0)
    moved = cumulative_trapezoid(velocity, time_s, axis=0, initial=0)
    assert np.abs(moved + motion.position_m[0] - motion.position_m).max() < 0.02
    assert 10 < np.degrees(np.arccos(motion.normal[:, 2].min())) <= 25
    assert 0.1 < motion.position_m[:, 2].max() <= 0.5
    east, north, _ = motion.velocity_m_per_s[1000:7000].T
    assert np.median(np.cos(np.arctan2(north, east) - motion.heading_rad[1000:7000])) > 0.95
    assert np.abs(motion.velocity_m_per_s[-1]).max() < 1e-3


def test_a_stream_keeps_its_phase_while_the_receiver_moves():
    scene = Scene(room(scope={"driver": "soundcard", "sample_rate_hz": 48_000}))
    scene.walk(2.0)
    parts = [scene.stream_volts(count, 48_000)[0] for count in (1001, 22_999)]
    scene.advance(0.25)  # Lost samples.
    volts = np.concatenate([*parts, scene.stream_volts(24_000, 48_000)[0]])
    assert scene.time_s == pytest.approx(1.25)
    read = phasors(volts, 48_000, 2000, 480)
    middles_s = 0.005 + 0.01 * np.r_[0:50, 75:125]
    expected = scene.mean_rss(scene.motion(middles_s).position_m)[:, 0]
    assert expected.max() > 1.5 * expected.min()
    assert np.abs(read) == pytest.approx(expected, rel=0.01)
    assert np.abs(np.angle(read / read[0])).max() < 0.02


@pytest.mark.parametrize(("driver", "aliased"), [("soundcard", 0), (None, 1 / 7)])
def test_a_sound_card_filters_before_it_samples(driver, aliased):
    scene = Scene(room([{"tone_hz": 4510}], scope={"driver": driver, "sample_rate_hz": 48_000}))
    volts = scene.stream_volts(4800, 48_000)[0]
    first, third, seventh = np.abs(np.fft.rfft(volts))[[451, 3 * 451, 4800 - 7 * 451]]
    assert (third / first, seventh / first) == pytest.approx((1 / 3, aliased), abs=0.01)


def test_lamps_on_one_tone_beat():
    lamps = [{"signal": "A"}, {"signal": "A", "position_m": (4, 2, HEIGHT_M)}]
    scene = Scene(room(lamps, simulation={"clock_error": 0.002}))
    scene.move_to((2, 2))
    near, far = lambertian(0), lambertian(2)
    assert scene.mean_rss((2, 2, 0))[0] == pytest.approx([math.hypot(near, far)])
    cheap = scene.noisy_rss([(2, 2, 0)] * 200, time_s=0.005 + 0.01 * np.arange(200))[:, 0]
    streamed = np.abs(phasors(scene.stream_volts(400_000, 2e5)[0], 2e5, 2000, 2000))
    assert (streamed.min(), streamed.max()) == pytest.approx((near - far, near + far), rel=0.02)
    assert cheap == pytest.approx(streamed, rel=0.02)


def test_a_hall_of_4096_lamps_makes_only_the_waves_that_count():
    tones = 2000 + 100 * np.arange(16).reshape(4, 4)
    lamps = [
        {"position_m": (1 + 2 * i, 1 + 2 * j, HEIGHT_M)}
        | {"tone_hz": int(tones[i % 4, j % 4]), "signal": f"S{i % 4}{j % 4}"}
        for i, j in np.ndindex(64, 64)
    ]
    hall = room(lamps, (128, 128, 2.5), scope={"record_s": 0.05}, clock_tolerance=0.001)
    scene = Scene(hall)
    scene.move_to((65, 65))
    volts = scene.record_volts(10_000, 2e5)[0]
    assert abs(phasors(volts, 2e5, 2000, 10_000)[0]) == pytest.approx(0.25, rel=0.02)
    # An endless ceiling of lamps, one to 4 m², gives pi / 4; a square wave's mean is pi / 4 of RSS.
    assert volts.mean() == pytest.approx((math.pi / 4) ** 2, rel=0.05)
    with pytest.raises(InputError, match=r"room\.patch_m"):
        Scene(hall.with_changes(room={"walls": 0.5, "patch_m": 2})).mean_rss((1, 1, 0))


def test_a_played_waveform_runs_on_through_a_stream():
    scene = Scene(room(scope={"driver": "soundcard", "sample_rate_hz": 48_000}))
    scene.move_to((2, 2))
    scene.play("L0", 0.5 + 0.2 * np.sin(2 * np.pi * np.arange(48) / 48), 48_000)
    volts = np.concatenate([scene.stream_volts(count, 48_000)[0] for count in (1001, 3799)])
    read = phasors(volts, 48_000, 1000, 480)
    assert np.abs(read).min() > 0.05
    assert np.abs(np.angle(read / read[0])).max() < 0.1
