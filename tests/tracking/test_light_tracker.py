"""Tracking on RSS, in a room whose light and motion are written out here in closed form."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import lifilab
from lifilab import Fixes, ImuSamples, Layout, Readings, ReceiverTracker, track
from lifilab.errors import InputError
from lifilab.positioning.tracking import light_smoother

LEDS_M = np.array([[x, y, 3.0] for x in (0.7, 3.0, 5.3) for y in (1.0, 4.0)])
TIME_S = np.arange(600) / 20


def layout_of(leds_m):
    names, unknown = tuple(f"L{n + 1}" for n in range(len(leds_m))), np.full(len(leds_m), np.nan)
    return Layout(names, leds_m, np.tile([0.0, 0, -1], (len(leds_m), 1)), *[unknown] * 3)


def light(position_m, normal=(0, 0, 1), leds_m=LEDS_M):
    rays = leds_m - position_m[:, None]
    incidence = np.vecdot(rays, np.broadcast_to(normal, position_m.shape)[:, None])
    rss = rays[..., 2] * incidence / np.vecdot(rays, rays) ** 2
    return rss * np.random.default_rng(len(rss)).normal(1, 0.005, rss.shape)


def pose(time_s, tilt_rad=0.0):
    x, y = 3 + 1.6 * np.sin(0.5 * time_s), 2.5 + 1.1 * np.sin(0.9 * time_s + 1)
    angles = [2 + np.sin(0.4 * time_s), tilt_rad * np.sin(time_s), tilt_rad * np.cos(0.7 * time_s)]
    return np.column_stack([x, y, 0 * x + 0.8]), Rotation.from_euler("ZYX", np.transpose(angles))


def imu_of(tilt_rad, late_s=0.0):
    time_s, step_s, rng = np.arange(-200, 6400) / 200, 1e-3, np.random.default_rng(1)
    (before, turned), (now, turn), (after, later) = (
        pose(time_s + shift, tilt_rad) for shift in (-step_s, 0, step_s)
    )
    gyro = (turned.inv() * later).as_rotvec() / (2 * step_s)
    force = turn.inv().apply((before - 2 * now + after) / step_s**2 + [0, 0, 9.81])
    gyro += rng.normal([0.01, -0.005, 0.008], 0.003, gyro.shape)
    return ImuSamples(
        time_s + late_s, gyro, force + rng.normal([0.05, -0.08, 0.03], 0.03, gyro.shape)
    )


def run_of(position_m, normal=(0, 0, 1), leds_m=LEDS_M):
    names = layout_of(leds_m).names
    return Readings(names, light(position_m, normal, leds_m), time_s=TIME_S[: len(position_m)])


def surveyed(method="calibrated", leds_m=LEDS_M):
    points = np.random.default_rng(0).uniform([0, 0, 0.8], [6, 5, 0.8], (40, 3))
    model = lifilab.make_estimator(method, layout_of(leds_m))
    return model.fit(light(points, leds_m=leds_m), points)


def errors(fixes, truth_m):
    return np.linalg.norm(fixes.position_m - truth_m, axis=1)


def wrong_share(fixes, truth_m):
    return (fixes.located & (errors(fixes, truth_m) > np.maximum(2 * fixes.r95_m, 0.03))).mean()


def degrees_between(first, second):
    return np.degrees(np.arccos(np.vecdot(first, second).clip(max=1)))


@pytest.fixture(scope="module")
def model():
    return surveyed()


def test_a_level_receiver_is_tracked_as_well_as_located_and_smoothed_better(model):
    truth, _ = pose(TIME_S)
    run = run_of(truth)
    single = errors(model.locate_readings(run), truth).mean()
    tracked, smoothed = track(model, run), track(model, run, smoothed=True)
    assert errors(tracked, truth).mean() < 1.1 * single
    assert errors(smoothed, truth).mean() < 0.8 * single
    for fixes in (tracked, smoothed):
        assert (errors(fixes, truth) < fixes.r95_m).mean() > 0.9
        np.testing.assert_array_equal(fixes.time_s, TIME_S)


def test_tilt_is_estimated_with_no_imu(model):
    truth, turn = pose(TIME_S, np.radians(10))
    normal = turn.apply([0, 0, 1])
    fixes = track(model, run_of(truth, normal), smoothed=True)
    assert errors(fixes, truth).mean() < 0.03
    assert degrees_between(fixes.normal, normal).mean() < 1.5
    assert np.isnan(fixes.heading_rad).all()


@pytest.mark.parametrize("late_s", [0, -0.3, 0.3])
def test_an_imu_gives_the_heading_despite_biases_a_lean_and_a_clock_offset(model, late_s):
    truth, turn = pose(TIME_S, 0.2)
    leaning = Rotation.from_rotvec([0.06, -0.08, 0]).apply([0, 0, 1])
    run = run_of(truth, turn.apply(leaning))
    for smoothed, rows, within_m in ((True, slice(None), 0.02), (False, slice(200, None), 0.05)):
        fixes = track(model, run, imu_of(0.2, late_s), smoothed=smoothed)
        assert errors(fixes, truth)[rows].mean() < within_m
        assert degrees_between(fixes.normal, turn.apply(leaning))[rows].mean() < 1.5
        assert np.abs(fixes.heading_rad - turn.as_euler("ZYX")[:, 0])[rows].mean() < 0.07


@pytest.mark.parametrize("smoothed", [False, True])
@pytest.mark.parametrize(
    ("shaded", "depth"), [([2], 0.6), ([0, 2, 3], 0.2), ([0, 1, 4, 5], np.nan)]
)
def test_shadowed_leds_are_set_aside(model, shaded, depth, smoothed):
    truth, _ = pose(TIME_S)
    run = run_of(truth)
    run.rss[300:340, shaded] *= depth
    fixes = track(model, run, smoothed=smoothed)
    assert fixes.located.all()
    assert errors(fixes, truth)[300:340].mean() < 0.15
    assert wrong_share(fixes, truth) == 0


def test_an_imu_carries_on_with_one_led_and_coasts_with_none(model):
    truth, _ = pose(TIME_S)
    run = run_of(truth)
    run.rss[300:380, 1:] = run.rss[500:520] = np.nan
    fixes = track(model, run, imu_of(0))
    assert set(fixes.status[300:380]) == {"ok"}
    assert set(fixes.status[500:520]) == {"coasting"}
    assert errors(fixes, truth)[300:].max() < 0.5
    assert wrong_share(fixes, truth) == 0


def test_a_long_darkness_loses_the_track_and_light_finds_it_again(model):
    truth, _ = pose(TIME_S)
    run = run_of(truth)
    run.rss[200:400] = 0
    fixes = track(model, run)
    assert not fixes.located[200:400].any()
    assert set(fixes.status[350:400]) == {"blocked"}
    assert errors(fixes, truth)[410:].max() < 0.1


@pytest.mark.parametrize("smoothed", [False, True])
@pytest.mark.parametrize("jump_m", [0.1, 0.4, 2.5])
def test_a_jump_is_followed(model, jump_m, smoothed):
    truth = np.array([1.5, 2, 0.8]) + np.outer(np.arange(200) >= 107, [jump_m, 0, 0])
    fixes = track(model, run_of(truth), smoothed=smoothed)
    assert wrong_share(fixes, truth) < 0.01
    assert errors(fixes, truth)[120:].max() < 0.05


def test_only_the_brightest_of_many_leds_are_followed():
    leds_m = np.array([[x, y, 2.0] for x in np.linspace(0.5, 5.5, 6) for y in (0.5, 2, 3, 4.5)])
    truth, _ = pose(TIME_S)
    fixes = track(surveyed(leds_m=leds_m), run_of(truth, leds_m=leds_m), smoothed=True)
    assert errors(fixes, truth).mean() < 0.01


def test_no_later_row_is_used_and_splitting_the_run_changes_nothing(model):
    truth, turn = pose(TIME_S[:150], 0.2)
    run, imu, tracker = run_of(truth, turn.apply([0, 0, 1])), imu_of(0.2), ReceiverTracker(model)
    run.rss[:3], run.rss[60:90, 1] = np.nan, 0
    rows = []
    for row, time_s in enumerate(run.time_s):
        tracker.add_imu(imu.rows(imu.time_s <= time_s))
        rows.append(tracker.update(run.rows([row])))
    singly, whole = Fixes.joined(rows), track(model, run, imu)
    np.testing.assert_array_equal(singly.status, whole.status)
    np.testing.assert_allclose(singly.position_m, whole.position_m, atol=1e-6)


def test_a_long_run_is_smoothed_in_windows_to_the_same_result(model, monkeypatch):
    run, imu = run_of(pose(TIME_S)[0]), imu_of(0, 0.1)
    whole = track(model, run, imu, smoothed=True)
    monkeypatch.setattr(light_smoother, "_ROWS_AT_ONCE", 128)
    monkeypatch.setattr(light_smoother, "_LOOK_AHEAD_ROWS", 200)
    assert errors(track(model, run, imu, smoothed=True), whole.position_m).max() < 0.02


def test_pauses_restarted_clocks_and_gaps_in_the_imu_start_new_tracks(model):
    truth, _ = pose(TIME_S)
    paused = replace(run_of(truth), time_s=TIME_S + np.repeat([0, 60, -20], 200))
    imu = imu_of(0)
    for run, samples in ((paused, None), (run_of(truth), imu.rows(np.abs(imu.time_s - 15) > 2))):
        assert errors(track(model, run, samples, smoothed=True), truth).max() < 0.08


def test_a_method_that_gives_only_positions_is_tracked_on_them():
    model, run = surveyed("gp"), run_of(pose(TIME_S)[0])
    expected = lifilab.smooth(TIME_S, model.locate_readings(run))
    np.testing.assert_array_equal(track(model, run, smoothed=True).position_m, expected.position_m)
    with pytest.raises(InputError, match="needs a calibrated model"):
        track(model, run, imu_of(0))


@pytest.mark.parametrize(
    ("field", "factor", "shift", "message"),
    [
        ("accel_m_per_s2", 1 / 9.81, 0, "m/s²"),
        ("gyro_rad_per_s", 180 / np.pi, 0, "rad/s"),
        ("time_s", 1, 1.7e9, "do not overlap"),
    ],
)
def test_an_imu_in_other_units_or_on_another_clock_is_refused(model, field, factor, shift, message):
    imu = imu_of(0.2)
    wrong = replace(imu, **{field: getattr(imu, field) * factor + shift})
    with pytest.raises(InputError, match=message):
        track(model, run_of(pose(TIME_S)[0]), wrong)


@pytest.mark.parametrize("mode", ["--track", "--smooth"])
def test_the_command_writes_times_and_facing(model, cli, tmp_path, monkeypatch, mode):
    monkeypatch.chdir(tmp_path)
    truth, turn = pose(TIME_S, 0.2)
    run, imu = run_of(truth, turn.apply([0, 0, 1])), imu_of(0.2)
    lifilab.save_model(model, "model.h5")
    pd.DataFrame(run.rss, TIME_S, run.names).to_csv("rss.csv", index_label="time_s")
    samples = np.column_stack(list(vars(imu).values()))
    np.savetxt("imu.csv", samples, delimiter=",", header="time_s,gx,gy,gz,ax,ay,az", comments="")
    result = cli(
        "locate", "rss.csv", "--model", "model.h5", mode, "--imu", "imu.csv", "-o", "f.csv"
    )
    assert result.returncode == 0, result.stderr
    fixes = pd.read_csv("f.csv")
    assert list(fixes) == [
        "x",
        "y",
        "z",
        "r95",
        "status",
        "time_s",
        "nx",
        "ny",
        "nz",
        "heading_deg",
    ]
    assert np.linalg.norm(fixes[["x", "y", "z"]] - truth, axis=1).mean() < 0.04


@pytest.mark.parametrize("smoothed", [False, True])
def test_an_imu_with_a_reversed_axis_is_found_out_and_dropped(model, smoothed, caplog):
    truth, turn = pose(TIME_S[:300], 0.1)
    imu = imu_of(0.1)
    imu.gyro_rad_per_s[:, 0] *= -1
    fixes = track(model, run_of(truth, turn.apply([0, 0, 1])), imu, smoothed=smoothed)
    assert wrong_share(fixes, truth) < 0.05
    assert errors(fixes, truth)[200:].mean() < 0.03
    assert "disagrees with the light" in caplog.text


def test_a_misfit_widens_a_long_track_as_it_would_a_live_one(model, caplog):
    time_s = np.arange(4000) / 50
    truth, _ = pose(time_s)
    truth[1000:, 2] += 0.3
    run = Readings(model.names_, light(truth), time_s=time_s)
    whole = track(model, run)
    assert "does not fit the model" in caplog.text
    live = ReceiverTracker(model).update(run.rows(slice(1400)))
    np.testing.assert_allclose(whole.r95_m[:1400], live.r95_m, rtol=1e-6)


@pytest.mark.parametrize("smoothed", [False, True])
def test_times_in_whole_seconds_track_as_well_and_are_kept(smoothed):
    truth_m, _ = pose(TIME_S)
    run = replace(run_of(truth_m), time_s=np.floor(TIME_S))
    fixes = track(surveyed(), run, smoothed=smoothed)
    assert errors(fixes, truth_m)[60:].mean() < 0.02
    np.testing.assert_array_equal(fixes.time_s, run.time_s)


def test_times_in_milliseconds_are_pointed_out(caplog):
    run = run_of(pose(TIME_S[:5])[0])
    track(surveyed(), replace(run, time_s=1000 * run.time_s))
    assert "should be in seconds" in caplog.text


@pytest.mark.parametrize("smoothed", [False, True])
def test_a_tilt_that_the_imu_measures_is_no_misfit(caplog, smoothed):
    truth_m, turn = pose(TIME_S, 0.15)
    track(surveyed(), run_of(truth_m, turn.as_matrix()[..., 2]), imu_of(0.15), smoothed=smoothed)
    assert not caplog.text


@pytest.mark.parametrize("smoothed", [False, True])
def test_a_track_turns_as_its_stated_facing_does(smoothed):
    leds_m = LEDS_M[[0, 1, 4, 5]]  # Too few for the light to show a tilt.
    position_m, turn = pose(TIME_S, tilt_rad=0.3)
    normals = turn.apply([0, 0, 1])
    run = replace(run_of(position_m, normals, leds_m), normals=normals)
    fixes = track(surveyed(leds_m=leds_m), run, smoothed=smoothed)
    assert np.degrees(np.arccos(np.vecdot(fixes.normal, normals).clip(max=1))).mean() < 1
    assert np.linalg.norm(fixes.position_m - position_m, axis=1).mean() < 0.04
