"""What the tracker, the smoother and the LSTM gain over single fixes, on measured tracks."""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np

from benchmarks.harness import SHARED
from lifilab.core.readings import Readings
from lifilab.dsp.windows import demodulate_windows
from lifilab.positioning.methods.registry import make_estimator
from lifilab.positioning.tracking.tracker import Tracker, smooth
from lifilab.storage.tables.csv_tables import read_leds, read_table
from lifilab.storage.waveforms.reader import read_waveform

STEP_S = 1.0  # The robot's data has no times.
BLOCKED_ROWS = 10


def robot(folder):
    """Train on the first run, or on 20 of its points, and test on each of the other four."""
    survey = read_table(folder / "points.csv")
    edges = [*json.loads((folder / "runs.json").read_text())["first_rows"], len(survey)]
    runs = [survey.rows(slice(*pair)) for pair in pairwise(edges)]
    runs = [replace(run, time_s=STEP_S * np.arange(len(run))) for run in runs]
    few = np.random.default_rng(0).choice(len(runs[0]), 20, replace=False)
    for name, training in (
        ("20 points", replace(runs[0].rows(few), time_s=None)),
        ("a run", runs[0]),
    ):
        models = [
            make_estimator(method).fit_readings(training) for method in ("calibrated", "lstm")
        ]
        scores = [
            _scores(run, *models, lambda fixes, run=run: (fixes, run.positions_m))
            for run in runs[1:]
        ]
        for method in scores[0]:
            _print_row(f"robot, trained on {name}", method, np.hstack([s[method] for s in scores]))


def waveform(folder):
    """The authors' calibration, against their total station's track."""
    leds, samples = (
        read_leds(folder / "leds.csv"),
        read_waveform(folder / "samples.csv", rate_hz=2000),
    )
    track = np.loadtxt(folder / "truth.csv", delimiter=",", skiprows=1)
    model = make_estimator("calibrated", leds, solve_height=True).fit(None)
    for window_s, blocked in ((1.0, False), (0.1, False), (0.1, True)):
        times, found = demodulate_windows(samples, leds.tones_hz, window_s, 0.1)
        if blocked:
            found.amplitude[np.arange(len(times)) % (5 * BLOCKED_ROWS) < BLOCKED_ROWS] = np.nan
        readings = Readings(leds.names, found.amplitude, found.flags, time_s=times)
        nearest = np.abs(times - track[:, :1]).argmin(axis=1)
        scores = _scores(
            readings, model, None, lambda fixes, at=nearest: (fixes.rows(at), track[:, 1:])
        )
        case = f"waveform, {window_s:g} s windows" + ", dark 1 s in 5" * blocked
        for method, score in scores.items():
            _print_row(case, method, score)


def _scores(readings, calibrated, lstm, with_truth):
    """For each method, rows of the whole error, the horizontal error and r95."""
    single = calibrated.locate_readings(readings)
    answers = {
        "single fixes": single,
        "tracker": Tracker().update_many(readings.time_s, single),
        "smoother": smooth(readings.time_s, single),
    }
    if lstm:
        answers["LSTM"] = lstm.locate_readings(readings)
    scores = {}
    for method, answer in answers.items():
        fixes, truth = with_truth(answer)
        miss = fixes.position_m - truth
        scores[method] = np.array(
            [np.linalg.norm(miss, axis=1), np.hypot(*miss.T[:2]), fixes.r95_m]
        )
    return scores


def _print_row(case, method, score):
    placed = np.isfinite(score[0])
    error, level, radius = score[:, placed]
    held = "" if np.isnan(radius).all() else f"{np.mean(level <= radius):.0%}"
    cells = (
        f"{100 * error.mean():.2f}",
        f"{100 * np.percentile(error, 95):.1f}",
        f"{placed.mean():.1%}",
    )
    print("|", " | ".join([case, method, *cells, held]), "|", flush=True)


if __name__ == "__main__":
    if not (SHARED / "measured").is_dir():
        raise SystemExit("the measured data is not in ../shared")
    print("| Data | Method | Mean error, cm | P95, cm | With a position | Within r95 |")
    print("|---" * 6 + "|")
    waveform(SHARED / "measured/waveform")
    robot(SHARED / "measured/robot")
