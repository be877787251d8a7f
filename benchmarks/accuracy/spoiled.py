"""How often a spoiled reading of a measured survey still becomes a confident, wrong position."""

import json
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.accuracy.calibrated import MEASURED, SURVEYS, header, line, load, truth
from lifilab.core.readings import Readings
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.evaluation import horizontal_errors
from lifilab.positioning.methods.registry import make_estimator

ONE_LED, ALL_LEDS = (0, 0.1, 0.3, 0.6), (0.5, 0.2)


def wrong_shares(model: Estimator, test: Readings) -> Iterator[float]:
    """Wrong is over twice the unspoiled P95, and over 1.5 times `r95` where there is one."""
    usual_m = np.nanquantile(horizontal_errors(model.locate_readings(test), truth(test)), 0.95)
    ranks = (-test.rss).argsort(axis=1).argsort(axis=1)
    shaded = ranks == np.random.default_rng(0).integers(0, 3, (len(test), 1))
    for factors in (*(np.where(shaded, left, 1) for left in ONE_LED), *ALL_LEDS):
        fixes = model.locate_readings(replace(test, rss=test.rss * factors))
        errors = horizontal_errors(fixes, truth(test))
        yield float(np.mean(errors > np.fmax(2 * usual_m, 1.5 * fixes.r95_m)))


def survey_shares(method: str, name: str) -> list[str]:
    readings, layout = load(name)
    if layout is None and method == "trilateration":
        return ["–"] * len(ONE_LED + ALL_LEDS)
    shares = []
    for rows in json.loads((MEASURED / name / "splits.json").read_text())["20"]:
        model = make_estimator(method, layout).fit_readings(readings.rows(rows))
        others = readings.rows(np.delete(np.arange(len(readings)), rows))
        shares.append(list(wrong_shares(model, others)))
    return [f"{100 * share:.0f}" for share in np.mean(shares, axis=0)]


if __name__ == "__main__":
    print(f"Percent wrong on {' / '.join(SURVEYS)}, from 20 points.\n")
    print(header("Method", *(f"One × {k}" for k in ONE_LED), *(f"All × {k}" for k in ALL_LEDS)))
    for method in ("calibrated", "trilateration", "mmbp"):
        cells = zip(*(survey_shares(method, name) for name in SURVEYS), strict=True)
        print(line(f"`{method}`", *map(" / ".join, cells)), flush=True)
