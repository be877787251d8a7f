import json
from dataclasses import replace

import numpy as np
import pytest

from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.misfit import watched
from lifilab.storage import read_leds, read_table


def load(folder):
    leds = folder / "leds.csv"
    return read_table(folder / "points.csv"), read_leds(leds) if leds.exists() else None


@pytest.mark.parametrize(
    ("name", "most_cm"),
    [("massey", (12.5, 11.5, 11.0)), ("wuhan", (9.0, 7.6, 5.8)), ("robot", (3.4, 3.2, 3.0))],
)
def test_accuracy_and_r95_from_10_20_and_50_points(shared, name, most_cm):
    readings, layout = load(shared / "measured" / name)
    splits, held = json.loads((shared / "measured" / name / "splits.json").read_text()), []
    for count, target_cm in zip(("10", "20", "50"), most_cm, strict=True):
        errors = []
        for rows in splits[count]:
            test = readings.rows(np.delete(np.arange(len(readings)), rows))
            fixes = Calibrated(layout).fit_readings(readings.rows(rows)).locate_readings(test)
            errors.append(np.linalg.norm(fixes.position_m - test.positions_m, axis=1))
            held.append(np.mean((errors[-1] <= fixes.r95_m)[fixes.located]))
        assert np.isnan(errors).mean() < 0.04
        assert 100 * np.nanmean(errors, axis=1).mean() <= target_cm
    assert 0.92 <= np.mean(held) <= 0.99


def test_wuhan_needs_no_survey(shared):
    readings, layout = load(shared / "measured" / "wuhan")
    found = Calibrated(layout, height_m=0.56).fit(readings.rss).predict(readings.rss)
    assert np.nanmean(np.linalg.norm(found - readings.positions_m, axis=1)) < 0.13


def test_r95_holds_away_from_a_thin_track(shared):
    readings, layout = load(shared / "measured" / "massey")
    test = readings.rows(slice(None, None, 12))
    fixes = Calibrated(layout).fit_readings(readings.rows(slice(2600, 2630))).locate_readings(test)
    errors = np.linalg.norm(fixes.position_m - test.positions_m, axis=1)
    assert np.mean((errors <= fixes.r95_m)[fixes.located]) > 0.8


def test_reversed_columns_on_massey_are_seldom_wrong_over_a_run(shared):
    readings, layout = load(shared / "measured" / "massey")
    model = Calibrated(layout).fit_readings(readings.rows(slice(7, None, 367)))
    run = readings.rows(slice(1000, 1400))
    run = replace(run, rss=run.rss[:, ::-1])
    fixes = watched(model, run, model.locate_readings(run))
    errors = np.linalg.norm(fixes.position_m - run.positions_m, axis=1)
    assert np.mean(errors > 2 * fixes.r95_m) <= 0.02
