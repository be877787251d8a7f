"""What calibrating a floor and a tracked fix cost under many lamps, against the same under 36."""

import time
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.halls import hall, random_places
from benchmarks.harness import Result, best_times
from lifilab import Readings, ReceiverTracker, make_estimator, track
from lifilab.sim import Scene

TONES, ROWS, LIVE_ROWS, FRAME_S = 16, 600, 200, 0.05
POINTS_PER_LED, AT_MOST_TWICE = 3, 0.5


def run(scratch):
    large, small = _walk(40, 25), _walk(6, 6)
    for case, work, rows in (("a whole run", track, ROWS), ("live", _frame_by_frame, LIVE_ROWS)):
        ours, theirs = best_times(partial(work, *large), partial(work, *small), budget_s=3)
        case = f"one fix of {case} under 1,000 LEDs"
        yield Result(
            "track a floor", "Python", case, ours / rows, "36 LEDs", theirs / rows, AT_MOST_TWICE
        )
    yield _fitting()


def _fitting():
    """Once each: the larger takes many seconds."""
    seconds = []
    for side in (6, 19):
        rig = hall(side, side, TONES)
        points = random_places(rig, POINTS_PER_LED * side**2, 0)
        model, rss = make_estimator("calibrated", rig.layout()), Scene(rig, 0).noisy_rss(points)
        start = time.perf_counter()
        model.fit(rss, points)
        seconds.append((time.perf_counter() - start) / side**2)
    small, large = seconds
    return Result(
        "calibrate a floor", "Python", "each of 361 LEDs", large, "of 36", small, AT_MOST_TWICE
    )


def _walk(columns, rows):
    """A model from stated gains, which costs what a surveyed one does to use, and a walk."""
    rig = hall(columns, rows, TONES, gain_spread=0.03, tilt_spread_deg=1, order_spread=0.03)
    layout, time_s = replace(rig.layout(), calibrated=True), FRAME_S * np.arange(ROWS)
    circle = np.column_stack([np.cos(time_s / 8), np.sin(time_s / 8)])
    path = np.column_stack(
        [layout.area_m.mean(axis=0) + 4 * circle, np.full(ROWS, layout.height_m)]
    )
    readings = Readings(layout.columns, Scene(rig, 0).noisy_rss(path), time_s=time_s)
    model = make_estimator("calibrated", layout).fit()
    errors_m = np.linalg.norm(track(model, readings).position_m - path, axis=1)
    assert np.mean(errors_m < 0.5) > 0.95, "a track that is lost would be timed"
    return model, readings


def _frame_by_frame(model, readings):
    tracker = ReceiverTracker(model)
    for row in range(LIVE_ROWS):
        tracker.update(readings.rows([row]))
