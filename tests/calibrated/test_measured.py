import json

import numpy as np
import pytest

from lifilab.positioning.calibrated import Calibrated
from lifilab.storage.tables import read_leds, read_table


def load(folder):
    leds = folder / "leds.csv"
    return read_table(folder / "points.csv"), read_leds(leds) if leds.exists() else None


@pytest.mark.parametrize(
    ("name", "count", "most_cm"),
    [
        ("massey", 10, 12.5), ("massey", 20, 11.5), ("massey", 50, 11.0),
        ("wuhan", 10, 9.0), ("wuhan", 20, 7.6), ("wuhan", 50, 5.8),
        ("robot", 10, 3.4), ("robot", 20, 3.2), ("robot", 50, 3.0),
    ],
)  # fmt: skip
def test_accuracy_and_r95_on_the_given_splits(shared, name, count, most_cm):
    readings, layout = load(shared / "measured" / name)
    errors, radii = [], []
    for rows in json.loads((shared / "measured" / name / "splits.json").read_text())[str(count)]:
        test = readings.rows(np.delete(np.arange(len(readings)), rows))
        fixes = Calibrated(layout).fit_readings(readings.rows(rows)).locate_readings(test)
        errors.append(np.linalg.norm(fixes.position_m - test.positions_m, axis=1))
        radii.append(fixes.r95_m)
    located = ~np.isnan(errors)
    assert located.mean() > 0.96
    assert 100 * np.nanmean(errors, axis=1).mean() <= most_cm
    assert 0.9 <= np.less_equal(errors, radii)[located].mean() <= 0.98


def test_wuhan_needs_no_survey(shared):
    readings, layout = load(shared / "measured" / "wuhan")
    found = Calibrated(layout, height_m=0.56).fit(readings.rss).predict(readings.rss)
    assert np.nanmean(np.linalg.norm(found - readings.positions_m, axis=1)) < 0.13
