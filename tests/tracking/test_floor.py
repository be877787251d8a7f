"""Tracking on a measured floor, whose walls make the light rough."""

from dataclasses import replace

import numpy as np

import lifilab

LAG_ROWS = 6  # The files have the truth this much too early.


def test_a_track_is_nearly_as_good_as_single_frames(shared):
    folder = shared / "measured" / "hall"
    readings, layout, _ = lifilab.load_data(folder / "rss.csv", leds=folder / "leds.csv")
    truth_m = np.loadtxt(folder / "truth.csv", delimiter=",", skiprows=1)[:-LAG_ROWS, 1:]
    walk = replace(readings.rows(slice(LAG_ROWS, None)), positions_m=truth_m)
    model = lifilab.make_estimator("calibrated", layout).fit_readings(
        walk.rows(slice(11, None, 123))
    )
    run = walk.rows(slice(700, None, 2))
    single_m, tracked_m = (
        np.nanmean(np.linalg.norm((fixes.position_m - run.positions_m)[:, :2], axis=1))
        for fixes in (model.locate_readings(run), lifilab.track(model, run))
    )
    assert tracked_m < 1.1 * single_m
