"""Whole floors whose lamps share tones: a measured walk, and simulated halls.

`python -m benchmarks.accuracy.floors [FOLDER]`, where FOLDER holds the measured sets.
"""

from dataclasses import replace

import numpy as np

from benchmarks.halls import hall, random_places
from benchmarks.harness import measured_folder
from lifilab import Readings, load_data, make_estimator, track
from lifilab.positioning.calibrated.fit.points import spread_evenly
from lifilab.positioning.errors import horizontal_errors
from lifilab.sim import Scene

POINTS, SURVEYS, LAG_ROWS, FIRST_TESTED = 100, 4, 6, 700
HEADER = "| Case | Mean (cm) | Worst mean | Over 2 m | Unlocated | In r95 | Wrong | Median r95 |"


def measured_walk(folder):
    """The readings with their positions, which the files have six rows too early."""
    readings, layout, _ = load_data(folder / "hall/rss.csv", leds=folder / "hall/leds.csv")
    truth = np.loadtxt(folder / "hall/truth.csv", delimiter=",", skiprows=1)[:-LAG_ROWS, 1:]
    return replace(readings.rows(slice(LAG_ROWS, None)), positions_m=truth), layout


def scores(fixes, places):
    """Over the located rows, except for the share that is unlocated."""
    errors = horizontal_errors(fixes, places)[fixes.located]
    r95 = fixes.r95_m[fixes.located]
    shares = errors > 2, ~fixes.located, errors < r95, errors > np.maximum(2 * r95, 0.03)
    return 100 * np.array([errors.mean(), *(share.mean() for share in shares), np.median(r95)])


def show(results):
    for case, runs in results.items():
        mean, *shares, r95 = np.mean(runs, axis=0)
        cells = " | ".join(f"{share:.1f}%" for share in shares)
        print(f"| {case} | {mean:.1f} | {np.max(runs, axis=0)[0]:.1f} | {cells} | {r95:.0f} |")


def measured(folder):
    walk, layout = measured_walk(folder)
    tested, random = walk.rows(slice(FIRST_TESTED, None, 6)), np.random.default_rng(2027)
    run = walk.rows(slice(FIRST_TESTED, None, 2))  # Every third row of it is tested.
    gap = len(walk) // POINTS

    def over_the_floor():
        order = random.permutation(len(walk))
        return np.sort(order[spread_evenly(walk.positions_m[order], POINTS)])

    choices = {
        "even in time": lambda: random.integers(gap) + gap * np.arange(POINTS),
        "even over the floor": over_the_floor,
        "at random": lambda: np.sort(random.choice(len(walk), POINTS, replace=False)),
    }
    for choice, rows in choices.items():
        results = {}
        for _ in range(SURVEYS):
            survey = walk.rows(rows())
            model = make_estimator("calibrated", layout).fit_readings(survey)
            fixes = {"calibrated": model.locate_readings(tested)}
            for name, smoothed in (("tracked", False), ("smoothed", True)):
                fixes[name] = track(model, run, smoothed=smoothed).rows(slice(None, None, 3))
            for method in ("gp", "knn"):
                peer = make_estimator(method, layout).fit_readings(survey, check=model)
                fixes[method] = peer.locate_readings(tested)
            for method, each in fixes.items():
                results.setdefault(f"{choice}, {method}", []).append(
                    scores(each, tested.positions_m)
                )
        show(results)


def simulated():
    for planned in (True, False):
        results, tones = {}, "planned" if planned else "repeating"
        for seed in range(2):
            rig = hall(8, 8, planned=planned, seed=seed)
            scene, layout = Scene(rig, seed), rig.layout()
            points, places = random_places(rig, 120, seed), random_places(rig, 1000, seed + 10)
            survey = Readings(layout.columns, scene.noisy_rss(points), positions_m=points)
            models = {
                "120 points": make_estimator("calibrated", layout).fit_readings(survey),
                "stated gains": make_estimator(
                    "calibrated", replace(layout, calibrated=True)
                ).fit(),
            }
            rss = scene.noisy_rss(places)
            for route, model in models.items():
                results.setdefault(f"{tones} tones, {route}", []).append(
                    scores(model.locate(rss), places)
                )
        show(results)


if __name__ == "__main__":
    print(HEADER)
    measured(measured_folder())
    simulated()
