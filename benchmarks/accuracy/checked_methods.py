"""How far each method's error bars can be trusted, on fresh random surveys.

`python -m benchmarks.accuracy.checked_methods [FOLDER]`, where FOLDER holds the measured sets.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import measured_folder
from lifilab import Estimator, Layout, Readings, load_data, load_rig, make_estimator
from lifilab.errors import InputError
from lifilab.positioning.errors import error_bar_statistics, horizontal_errors
from lifilab.sim import Scene

METHODS = ("calibrated", "trilateration", "mmbp", "lstm", "knn", "gp")
SURVEYS, LSTM_SURVEYS, POINTS, TESTED = 20, 3, 10, 400
ONE_LED, ALL_LEDS = (0.1, 0.3, 0.6), (0.8, 0.5)
Case = tuple[Readings, Readings, Layout | None]


def measured(folder: Path) -> Iterator[Case]:
    leds = folder / "leds.csv"
    readings, layout, _ = load_data(folder / "points.csv", leds=leds if leds.exists() else None)
    for seed in range(SURVEYS):
        order = np.random.default_rng(seed).permutation(len(readings))
        yield readings.rows(order[:POINTS]), readings.rows(order[POINTS:][:TESTED]), layout


def lab_room() -> Iterator[Case]:
    """Each survey has a room of its own, and is made while it is empty. People walk in later."""
    for seed in range(SURVEYS):
        rig = load_rig("lab-room").with_changes(simulation={"seed": seed})
        scene, layout, random = Scene(rig, seed), rig.layout(), np.random.default_rng(seed)
        places = random.uniform(*rig.room.area_m, (POINTS + TESTED, 2))
        places = np.column_stack([places, np.full(len(places), rig.receiver.height_m)])
        surveyed, tested = places[:POINTS].repeat(5, axis=0), places[POINTS:]
        rss = scene.noisy_rss(tested, time_s=random.uniform(0, 600, TESTED))
        survey = Readings(layout.columns, scene.noisy_rss(surveyed), positions_m=surveyed)
        yield survey, Readings(layout.columns, rss, positions_m=tested), layout


def scores(model: Estimator, test: Readings) -> list[float]:
    """Clean: mean error, median r95, coverage, wrong and not located. Then wrong when dimmed."""

    def located(factors: object) -> tuple[np.ndarray, np.ndarray]:
        fixes = model.locate_readings(replace(test, rss=test.rss * factors))
        return horizontal_errors(fixes, test.positions_m), fixes.r95_m

    ranks = (-test.rss).argsort(axis=1).argsort(axis=1)
    strong = ranks == np.random.default_rng(0).integers(0, 3, (len(test), 1))
    dimmings = [*(np.where(strong, left, 1) for left in ONE_LED), *ALL_LEDS]
    errors_m, r95_m = located(1)
    clean = [
        np.nanmean(errors_m),
        *error_bar_statistics(errors_m, r95_m),
        np.isnan(errors_m).mean(),
    ]
    return clean + [error_bar_statistics(*located(factors)).wrong for factors in dimmings]


def table_rows(name: str, cases: Iterator[Case]) -> Iterator[str]:
    found, refused = defaultdict(list), 0
    for number, (survey, test, layout) in enumerate(cases):
        try:
            check = make_estimator("calibrated", layout).fit_readings(survey)
        except InputError:
            refused += 1
            continue
        found["calibrated"].append(scores(check, test))
        for method in METHODS[1:]:
            if (method != "lstm" or number < LSTM_SURVEYS) and (
                layout or method != "trilateration"
            ):
                model = make_estimator(method, layout).fit_readings(survey, check=check)
                found[method].append(scores(model, test))
    for method, rows in found.items():
        mean, r95, within, wrong, lost, *dimmed = 100 * np.mean(rows, axis=0)
        yield (
            f"| {name} | `{method}` | {mean:.1f} | {r95:.1f} "
            f"| {within:.0f} ({100 * np.min(rows, axis=0)[2]:.0f}) | {lost:.1f} | {wrong:.1f} "
            f"| {' / '.join(f'{share:.1f}' for share in dimmed)} |"
        )
    if refused:
        yield f"| {name} | {refused} surveys refused | | | | | | |"


def main(folder: Path) -> None:
    print("| Data | Method | Mean, cm | Median `r95`, cm | Within it (worst), % |", end="")
    print(" Not located, % | Wrong, % | Wrong when dimmed, % |\n" + "|---" * 8 + "|")
    for name in ("massey", "wuhan", "robot"):
        print(*table_rows(name, measured(folder / name)), sep="\n", flush=True)
    print(*table_rows("`lab-room`", lab_room()), sep="\n")


if __name__ == "__main__":
    main(measured_folder())
