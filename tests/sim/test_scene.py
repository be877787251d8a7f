import math

import numpy as np
import pytest

from lifilab.errors import InputError
from lifilab.optics.detector import rss_noise_v
from lifilab.rig.simulation import Simulation
from lifilab.sim.scene import Scene

RATE_HZ, COUNT = 1e6, 10_000


@pytest.fixture
def flawless(cell):
    black = {"walls": 0, "floor": 0, "ceiling": 0}
    return cell.with_changes(room=black, simulation=Simulation(), scope={"record_s": 0.01})


def line_v(volts, frequency_hz):
    return 2 * abs(np.fft.rfft(volts)[round(frequency_hz * len(volts) / RATE_HZ)]) / len(volts)


def under_first_led(rig, duty=0.5):
    scene = Scene(rig)
    scene.move_to((0, 0))
    scene.drive("L1", 4100, duty, True)
    return scene


@pytest.mark.parametrize("duty", [0.5, 0.2])
def test_a_square_wave_has_its_fourier_series(flawless, duty):
    swing_v = 3 / (2 * math.pi) / 2.1**2 * 7.85e-7 * 25 * 1e5
    volts = under_first_led(flawless, duty).record_volts(10 * COUNT, RATE_HZ)[0]
    assert volts.mean() == pytest.approx(duty * swing_v, rel=2e-3)
    for k in (1, 2, 3):
        expected_v = 2 * swing_v * abs(math.sin(math.pi * k * duty)) / (math.pi * k)
        assert line_v(volts, k * 4100) == pytest.approx(expected_v, abs=2e-4)


def test_noise_is_an_apds_shot_noise(flawless):
    volts = under_first_led(flawless, duty=1).record_volts(COUNT, RATE_HZ)[0]
    primary_a = volts.mean() / 1e5 / 50
    shot_a2 = 2 * 1.602e-19 * primary_a * 50**2 * 3.2 * 50e6
    thermal_a2 = (2e-13 * 25) ** 2 * 50e6
    assert volts.std() == pytest.approx(1e5 * math.sqrt(shot_a2 + thermal_a2), rel=0.03)


def test_the_planners_noise_is_what_readings_show(flawless):
    scene = under_first_led(flawless)
    readings = [line_v(scene.record_volts(COUNT, RATE_HZ)[0], 4100) for _ in range(300)]
    rss = np.array([[np.mean(readings), 0, 0, 0]])
    assert np.std(readings) == pytest.approx(rss_noise_v(flawless, rss)[0, 0], rel=0.25)


def test_mains_flicker_saturation_and_blocking(flawless):
    lit = flawless.with_changes(simulation={"ambient_v": 1.0, "flicker_depth": 0.3})
    scene = under_first_led(lit)
    scene.block(["L1"])
    volts = scene.record_volts(10 * COUNT, RATE_HZ)[0]
    assert line_v(volts, 100) == pytest.approx(0.3 * 2 / 3, rel=0.01)
    assert line_v(volts, 4100) < 1e-3
    glaring = Scene(flawless.with_changes(simulation={"ambient_v": 5.0}))
    assert np.all(glaring.record_volts(100, RATE_HZ)[0] == np.float32(3.6))


def test_the_rig_seeds_the_flaws_and_the_scene_only_the_noise(cell):
    point = (0.3, 0.5, 0)
    one, again, other = Scene(cell, 1), Scene(cell, 1), Scene(cell, 2)
    assert np.array_equal(one.mean_rss(point), other.mean_rss(point))
    record = one.record_volts(50, RATE_HZ)[0]
    assert np.array_equal(record, again.record_volts(50, RATE_HZ)[0])
    assert not np.array_equal(record, other.record_volts(50, RATE_HZ)[0])
    elsewhere = Scene(cell.with_changes(simulation={"seed": 99}))
    assert not np.allclose(one.mean_rss(point), elsewhere.mean_rss(point), rtol=0.01)


def test_a_walk_covers_the_work_area_at_its_speed(flawless):
    scene, track = Scene(flawless), []
    scene.walk(0.8)
    for _ in range(300):
        scene.advance(0.1)
        track.append(scene.pose()[0][:2])
    speeds = np.linalg.norm(np.diff(track, axis=0), axis=1) / 0.1
    assert speeds.max() <= 0.8 + 1e-9 < 1.5 * speeds.mean()
    assert np.all(np.ptp(track, axis=0) > 1)
    assert 0 <= np.min(track) < np.max(track) <= 1.8
    with pytest.raises(InputError, match="outside the room"):
        scene.move_to((9, 0))
