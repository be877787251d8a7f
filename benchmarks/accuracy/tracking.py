"""What tracking and smoothing gain over single fixes, on measured and simulated tracks.

python -m benchmarks.accuracy.tracking [FOLDER]
"""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np

from benchmarks.harness import measured_folder
from benchmarks.walks import simulated_walk
from lifilab import load_data, load_rig, make_estimator, read_imu, read_table, smooth, track

STEP_S = 1.0  # The robot's data has no times.
MOVING = ("loop", "loop-tilted", "loop-blocked", "handheld")
ROOMS = 6


def answers(model, readings, imu=None):
    single = model.locate_readings(readings)
    yield "single fixes", single
    yield "smoothed fixes", smooth(readings.time_s, single)
    for label, samples in [("", None), *[(", IMU", imu)] * (imu is not None)]:
        yield f"tracked{label}", track(model, readings, samples)
        yield f"smoothed{label}", track(model, readings, samples, smoothed=True)


def moving(folder):
    """From the authors' gains, against their truth at its own times."""
    for run in MOVING:
        readings, layout, _ = load_data(folder / run / "rss.csv", leds=folder / run / "leds.csv")
        truth = np.loadtxt(folder / run / "truth.csv", delimiter=",", skiprows=1)
        model = make_estimator("calibrated", layout).fit(None)
        for method, fixes in answers(model, readings, read_imu(folder / run / "imu.csv")):
            columns = (*fixes.position_m.T, fixes.r95_m)
            *position, radius = (np.interp(truth[:, 0], readings.time_s, c) for c in columns)
            yield method, np.transpose(position) - truth[:, 1:], radius


def robot(folder):
    """Trained on 20 points of the first run, and tested on the other four."""
    survey = read_table(folder / "points.csv")
    edges = [*json.loads((folder / "runs.json").read_text())["first_rows"], len(survey)]
    first, *runs = (survey.rows(slice(*pair)) for pair in pairwise(edges))
    few = np.random.default_rng(0).choice(len(first), 20, replace=False)
    model = make_estimator("calibrated").fit_readings(first.rows(few))
    for run in runs:
        for method, fixes in answers(model, replace(run, time_s=STEP_S * np.arange(len(run)))):
            yield method, fixes.position_m - run.positions_m, fixes.r95_m


def lab_room(tilt_deg):
    """Half a minute's walk in each of several rooms, trained on 30 random points."""
    for seed in range(100, 100 + ROOMS):
        model, readings, imu = simulated_walk(load_rig("lab-room"), 30, seed, tilt_deg)
        for method, fixes in answers(model, readings, imu):
            yield method, fixes.position_m - readings.positions_m, fixes.r95_m


def report(case, results):
    """Each run counts alike. A fix is wrong if it is off by over twice its r95, and 3 cm."""
    scores = {}
    for method, miss, radius in results:
        placed = np.isfinite(radius)
        error, level = np.linalg.norm(miss[placed], axis=1), np.hypot(*miss[placed].T[:2])
        wrong = np.sum(level > np.maximum(2 * radius[placed], 0.03)) / len(placed)
        score = 100 * error.mean(), placed.mean(), np.mean(level <= radius[placed]), wrong
        scores.setdefault(method, []).append(score)
    for method, runs in scores.items():
        error, placed, held, wrong = np.mean(runs, axis=0)
        each = " ".join(f"{run[0]:.1f}" for run in runs)
        cells = f"{error:.1f} | {each} | {placed:.1%} | {held:.0%} | {wrong:.1%}"
        print(f"| {case} | {method} | {cells} |", flush=True)


if __name__ == "__main__":
    measured = measured_folder()
    print("| Data | Method | Mean 3-D error, cm | Each run | With a position | In r95 | Wrong |")
    print("|---" * 7 + "|")
    report("moving", moving(measured / "moving"))
    report("robot", robot(measured / "robot"))
    report("lab-room, level", lab_room(0))
    report("lab-room, tilting 15°", lab_room(15))
