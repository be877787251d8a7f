import json
import logging
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks import tracker_logs
from benchmarks.tracker_logs import LAYOUT, record, track, wander
from lifilab.core.readings import Readings
from lifilab.dsp.windows import demodulate_windows
from lifilab.errors import InputError
from lifilab.positioning.alignment.join import align
from lifilab.positioning.alignment.lag import remove_lag
from lifilab.storage import (
    load_data,
    read_leds,
    read_table,
    read_truth_log,
    read_waveform,
    reading_columns,
    write_table,
)

TURNED = Rotation.from_rotvec([1.0, -0.5, 2.0])


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def level(places):
    """A body that never turns, at the places that a function of time gives."""
    return lambda time_s: (np.column_stack(places(time_s)), Rotation.identity(len(time_s)))


def errors_m(found, readings):
    return np.linalg.norm(found.readings.positions_m - readings.positions_m, axis=1)


@pytest.mark.parametrize("layout", [LAYOUT, None])
@pytest.mark.parametrize("offset_s", [0.2, -437.63, -1.77e9])
def test_the_clock_offset_is_found(rng, layout, offset_s):
    pose = wander(rng)
    readings = record(rng, pose)
    found = align(readings, track(rng, pose, (-200, 45), offset_s, turns=False), layout)
    assert abs(found.offset_s - offset_s) < 3 * found.offset_sd_s < 0.1
    assert np.nanmax(errors_m(found, readings)) < 0.03
    assert np.isnan(found.readings.positions_m[455:]).all()


def test_the_frame_and_the_lever_arm_are_found(rng):
    pose, shift_m, lever_m = wander(rng, tilt_deg=10), [2, -1, 0.5], [0.15, -0.05, 0.2]
    readings = record(rng, pose, lever_m=lever_m, flaw=0.3)
    log = track(rng, pose, (-5, 70), 90, TURNED, shift_m)
    found = align(readings, log, LAYOUT, frame=True, lever_arm=True)
    turn = (Rotation.from_matrix(found.rotation) * TURNED.inv()).as_rotvec()
    assert (np.abs(turn) < 3 * found.rotation_sd_rad).all()
    assert (np.abs(found.shift_m - shift_m) < 3 * found.shift_sd_m).all()
    assert (np.abs(found.lever_arm_m - lever_m) < 3 * found.lever_arm_sd_m).all()
    assert found.lever_arm_sd_m.max() < 0.03
    assert errors_m(found, readings).mean() < 0.03
    np.testing.assert_allclose(
        found.readings.normals, pose(readings.time_s)[1].apply([0, 0, 1]), atol=0.03
    )


def test_a_robots_lever_arm_has_no_height_of_its_own(rng):
    pose = wander(rng)
    readings = record(rng, pose, lever_m=[0.2, 0.1, 0.3], flaw=0.3)
    found = align(readings, track(rng, pose, (0, 60), 5), LAYOUT, frame=True, lever_arm=True)
    np.testing.assert_allclose(found.lever_arm_m, [0.2, 0.1, 0], atol=0.02)
    assert np.isnan(found.lever_arm_sd_m).tolist() == [False, False, True]
    assert errors_m(found, readings).mean() < 0.06


def test_a_log_with_gaps_and_no_height(rng):
    pose = wander(rng)
    readings, log = record(rng, pose), track(rng, pose, (0, 60), 12, turns=False)
    kept = np.abs(log.time_s + 12 - 30) > 2
    log = replace(log, time_s=log.time_s[kept], positions_m=log.positions_m[kept] * [1, 1, np.nan])
    found = align(readings, log, LAYOUT)
    assert found.offset_s == pytest.approx(12, abs=0.05)
    assert np.isnan(found.readings.positions_m[:, 2]).all()
    assert np.isnan(found.readings.positions_m[[270, 300, 330], 0]).tolist() == [False, True, False]


def test_shadows_and_lost_readings_neither_bias_the_offset_nor_sharpen_it(rng):
    pose = wander(rng)
    clear, log = record(rng, pose), track(rng, pose, (0, 60), 7, turns=False)
    rss = clear.rss.copy()
    for start, led in zip(range(10, 580, 20), rng.integers(0, 6, 29), strict=True):
        rss[start : start + 12, led] *= np.nan if start % 40 == 10 else 0.1
    found = align(replace(clear, rss=rss), log, LAYOUT)
    assert abs(found.offset_s - 7) < 3 * found.offset_sd_s < 0.1
    assert found.offset_sd_s > 0.8 * align(clear, log, LAYOUT).offset_sd_s


STILL = level(lambda t: (3 + 0 * t, 2 + 0 * t, 1 + 0 * t))
LAPS = level(lambda t: (3 + np.cos(t / 2), 2 + np.sin(t / 2), 1 + 0 * t))
LINE = level(lambda t: (3 + np.sin(t / 3) + np.sin(t / 7), 2 + 0 * t, 1 + 0 * t))


@pytest.mark.parametrize(
    ("pose", "asked", "cause"),
    [
        (STILL, {}, "not determine the clock offset"),
        (LAPS, {}, "not determine the clock offset.*fit alike"),
        (LINE, {"frame": True}, "not determine the rotation"),
        (LINE, {"frame": True, "lever_arm": True}, "not determine the (lever arm|rotation)"),
    ],
)
def test_what_the_motion_does_not_determine_is_refused(rng, pose, asked, cause):
    with pytest.raises(InputError, match=cause):
        align(record(rng, pose), track(rng, pose, (0, 60), 1), LAYOUT, **asked)


def test_a_bound_on_the_clocks_tells_laps_apart(rng):
    found = align(record(rng, LAPS), track(rng, LAPS, (0, 60), 1), LAYOUT, within_s=4)
    assert found.offset_s == pytest.approx(1, abs=0.1)
    assert len(repr(found)) < 60
    np.testing.assert_array_equal(found.to_pandas().x, found.readings.positions_m[:, 0])


@pytest.mark.parametrize("within_s", [0.05, -1, np.nan])
def test_a_bound_that_the_light_contradicts_is_refused(rng, within_s):
    pose = wander(rng)
    with pytest.raises(InputError, match="within"):
        align(record(rng, pose), track(rng, pose, (0, 60), 0.3), LAYOUT, within_s=within_s)


@pytest.mark.parametrize("layout", [LAYOUT, None])
def test_another_runs_log_is_refused(rng, layout):
    with pytest.raises(InputError, match=r"not match|not determine|frame is not"):
        align(record(rng, wander(rng)), track(rng, wander(rng), (0, 60), 0, turns=False), layout)


@pytest.mark.parametrize(("rotation", "shift_m"), [(TURNED, [0, 0, 0]), (None, [0.7, 0, 0])])
def test_another_frame_is_not_taken_for_the_leds(rng, rotation, shift_m):
    pose = wander(rng)
    with pytest.raises(InputError) as caught:
        align(record(rng, pose), track(rng, pose, (0, 60), 3, rotation, shift_m), LAYOUT)
    assert caught.value.setting == "frame"


@pytest.mark.parametrize("layout", [LAYOUT, None])
def test_a_lag_is_removed_from_the_run_that_has_it(rng, caplog, layout):
    pose = wander(rng)
    true = record(rng, pose)
    both = true.followed_by(replace(true, positions_m=pose(true.time_s - 0.2)[0]))
    with caplog.at_level(logging.WARNING):
        mended = remove_lag(both, layout).positions_m
    assert "rows 601 to 1200" in caplog.text
    np.testing.assert_array_equal(mended[:600], true.positions_m)
    np.testing.assert_allclose(mended[600:-3], true.positions_m[:-3], atol=0.02)


def test_surveys_and_tracks_without_a_lag_are_left_alone(rng):
    scattered = level(lambda t: rng.uniform([1, 1, 1], [5, 3, 1], (len(t), 3)).T)
    stops = level(lambda t: (1 + t // 2 % 5, 1 + t // 10 / 3, 1 + 0 * t))
    for pose in (scattered, stops, LAPS, wander(rng, tilt_deg=3)):
        readings = record(rng, pose)
        assert remove_lag(readings, LAYOUT) is readings


def test_a_diode_that_leans_forward_is_not_a_lag(rng):
    def pose(t):
        heading = np.arctan2(np.cos(t / 2) / 2, 1.5 * np.cos(t / 4) / 4)
        places = np.column_stack([3 + 1.5 * np.sin(t / 4), 2 + np.sin(t / 2), 1 + 0 * t])
        return places, Rotation.from_euler("z", heading[:, None])

    readings = record(rng, pose, lean_deg=3)
    assert remove_lag(readings, LAYOUT) is readings


def test_the_command(rng, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pose = wander(rng)
    readings, log = record(rng, pose), track(rng, pose, (-9, 70), 125)
    write_table("rss.csv", reading_columns(replace(readings, positions_m=None)))
    write_table(
        "leds.csv",
        {"name": tracker_logs.NAMES, **dict(zip("xyz", tracker_logs.LEDS_M.T, strict=True))},
    )
    np.savetxt("log.txt", np.column_stack([log.time_s, log.positions_m]))
    command = "align", "rss.csv", "--truth", "log.txt", "--leds", "leds.csv", "-o", "out.csv"
    assert "--truth-columns" in cli(*command).stderr
    command += "--truth-columns", "time_s,x,y,z"
    assert json.loads(cli(*command, "--json").stdout)["offset_s"] == pytest.approx(125, abs=0.01)
    np.testing.assert_allclose(read_table("out.csv").positions_m, readings.positions_m, atol=0.01)
    assert "rotation_deg" in cli(*command, "--frame", "--force").stdout


def test_measured_offsets(shared):
    folder = shared / "measured"
    leds = read_leds(folder / "waveform/leds.csv")
    samples = read_waveform(folder / "waveform/samples.csv", rate_hz=2000)
    time_s, tones = demodulate_windows(samples, leds.tones_hz, 1.0, 0.1)
    readings = Readings(leds.names, tones.amplitude, tones.flags, time_s=time_s)
    found = align(readings, read_truth_log(folder / "waveform/truth.csv"), leds)
    assert found.offset_s == pytest.approx(-0.145, abs=0.05)
    readings, layout, _ = load_data(folder / "hall/rss.csv", leds=folder / "hall/leds.csv")
    found = align(readings, read_truth_log(folder / "hall/truth.csv"), layout)
    assert found.offset_s == pytest.approx(0.55, abs=0.05)


@pytest.mark.parametrize("run", ["loop", "loop-tilted", "loop-blocked", "handheld"])
def test_a_known_shift_of_a_measured_log_is_found(shared, run):
    folder = shared / "measured/moving" / run
    readings, layout, _ = load_data(folder / "rss.csv", leds=folder / "leds.csv")
    log = read_truth_log(folder / "truth.csv")
    found = align(readings, replace(log, time_s=log.time_s + 333.3), layout)
    assert found.offset_s == pytest.approx(-333.3, abs=0.6)  # Their own clocks are a little off.
