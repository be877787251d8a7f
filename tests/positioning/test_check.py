"""The error bars and refusals that every method gets, and a model's knowledge of its bench."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from benchmarks.bench_estimators import room, survey
from lifilab import load_model, make_estimator, save_model
from lifilab.errors import InputError
from lifilab.optics.detector import mean_rss
from lifilab.positioning.check import offset_r95
from lifilab.positioning.inputs import SenselessSurvey

PLACES = np.pad(0.1 + 0.4 * np.indices((5, 5)).reshape(2, -1).T, ((0, 0), (0, 1)))


def read(rig):
    return mean_rss(rig, PLACES, (0, 0, 1)) * np.random.default_rng(0).lognormal(0, 0.003, (25, 4))


def with_leds(rig, leds, **changes):
    return rig.with_changes(
        leds=[led.model_dump() | (changes if led.name in leds else {}) for led in rig.leds]
    )


@pytest.fixture(scope="module", params=["calibrated", "gp"])
def model(request, cell, tmp_path_factory):
    path = tmp_path_factory.mktemp("bench") / "m.h5"
    save_model(make_estimator(request.param, cell.layout()).fit(read(cell), PLACES), path)
    return load_model(path)


def test_the_radius_about_an_offset_point_is_the_rice_quantile():
    offsets = np.array([0, 0.3, 1, 2, 5, 30])
    expected = np.sqrt(stats.ncx2.ppf(0.95, 2, offsets**2 + 1e-12))
    np.testing.assert_allclose(offset_r95(expected[:1], offsets), expected, rtol=0.01)


@pytest.mark.parametrize("method", ["trilateration", "knn", "gp"])
def test_dimmed_light_is_seldom_a_wrong_fix(method):
    rss, places = survey(room(9), 320)
    model = make_estimator(method, room(9)).fit(rss[:20], places[:20])
    strongest = rss[20:] == rss[20:].max(axis=1, keepdims=True)
    for factors in (1, 0.8, 0.5, *(np.where(strongest, left, 1) for left in (0.1, 0.3, 0.6))):
        fixes = model.locate(rss[20:] * factors)
        errors_m = np.linalg.norm(fixes.position_m[:, :2] - places[20:], axis=1)
        assert np.mean(errors_m > np.maximum(2 * fixes.r95_m, 0.03)) <= 0.02


def test_with_too_few_points_for_a_check_the_radius_spans_the_area(caplog):
    rss, places = survey(room(4), 104)
    fixes = make_estimator("knn").fit(rss[:4], places[:4]).locate(rss[4:])
    assert "nothing checks the readings of knn" in caplog.text
    assert (
        np.mean(np.linalg.norm(fixes.position_m[:, :2] - places[4:], axis=1) < fixes.r95_m) > 0.95
    )


def test_a_model_keeps_its_rig_and_accepts_it(model, cell, caplog):
    assert model.rig == cell
    for rig in (
        cell,
        cell.with_changes(leds=cell.model_dump()["leds"][::-1]),
        model.light_model.to_rig(cell),
    ):
        assert model.for_rig(rig).rss_correction_ is None
    assert not caplog.text


def test_a_changed_duty_is_corrected_and_named(model, cell, caplog):
    rig = with_leds(cell, ("L1", "L3"), duty=0.2)
    corrected = model.for_rig(rig)
    assert "LEDs L1, L3" in caplog.text
    np.testing.assert_allclose(corrected.rss_correction_[:2], [1 / np.sin(0.2 * np.pi), 1])
    np.testing.assert_allclose(corrected.predict(read(rig)), model.predict(read(cell)), atol=1e-6)
    assert model.rss_correction_ is None


def test_a_model_of_format_version_1_corrects_a_duty_too(cell):
    model = load_model(Path(__file__).parents[1] / "fixtures" / "model-v1-knn.h5")
    correction = model.for_rig(with_leds(cell, ("L2",), duty=0.25)).rss_correction_
    np.testing.assert_allclose(correction, [1, 2**0.5, 1, 1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rig: with_leds(rig, ("L2",), position_m=(1, 1, 2)), "LED L2 moved"),
        (lambda rig: with_leds(rig, ("L4",), axis=(0.3, 0, -1)), "axis of LED L4"),
        (lambda rig: with_leds(rig, ("L4",), half_power_angle_deg=20), "beam angle of LED L4"),
        (lambda rig: with_leds(rig, ("L4",), tone_hz=2150), "tone of LED L4"),
        (lambda rig: with_leds(rig, ("L1",), name="Desk"), "L1"),
        (lambda rig: with_leds(rig, ("L1",), gain=1.0, duty=0.3), "duty of LED L1"),
        (lambda rig: rig.with_changes(receiver={"height_m": 0.4}), "from 0 to 0.4 m"),
        (lambda rig: rig.with_changes(receiver={"axis": (0.2, 0, 1)}), "detectors"),
    ],
)
def test_a_rig_that_contradicts_the_model_is_refused(model, cell, change, cause):
    rig = change(cell)
    with pytest.raises(InputError, match=cause):
        model.for_rig(rig)


def test_a_model_from_a_table_of_leds_compares_only_what_it_knows(cell):
    layout = replace(cell.layout(), rig=None, area_m=None, height_m=None, gains=np.full(4, np.nan))
    model = make_estimator("knn", layout).fit(read(cell), PLACES)
    assert model.for_rig(cell).rss_correction_ is None
    with pytest.raises(InputError, match="moved"):
        model.for_rig(with_leds(cell, ("L2",), position_m=(1, 1, 2)))


@pytest.mark.parametrize("method", ["trilateration", "mmbp", "lstm", "knn", "gp"])
def test_a_senseless_survey_is_refused_for_every_method(method, cell):
    still = read(cell)[7] * np.random.default_rng(1).lognormal(0, 0.003, (25, 4))
    for rss, places in (
        (still, PLACES),
        (read(cell), PLACES / 0.3048),
        (read(cell), PLACES[:, [1, 0, 2]]),
    ):
        with pytest.raises(SenselessSurvey):
            make_estimator(method, cell.layout()).fit(rss, places)
