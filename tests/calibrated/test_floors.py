"""Whole floors, whose lamps share tones."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.halls import hall, random_places
from lifilab import Readings, load_model, make_estimator, save_model, track
from lifilab.core.flags import Flag
from lifilab.errors import InputError
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.calibrated.shared import constants
from lifilab.positioning.calibrated.shared.start import nominal_lamps
from lifilab.positioning.calibrated.shared.walls import Walls
from lifilab.positioning.calibrated.shared.windows import windows_of
from lifilab.positioning.errors import horizontal_errors
from lifilab.rig.layout import Layout
from lifilab.sim import Scene

MEASURED_LAMPS = {"gain_spread": 0.02, "tilt_spread_deg": 0.5, "order_spread": 0.02}
WALL = {"low_m": (7.45, 0, 0), "high_m": (7.55, 7, 2.99)}
DEAD = 7


def wrong_share(fixes, places):
    return np.mean(horizontal_errors(fixes, places) > np.maximum(2 * fixes.r95_m, 0.03))


def stated(rig):
    return Calibrated(replace(rig.layout(), calibrated=True)).fit()


@pytest.fixture(scope="module")
def walled():
    """A hall with a wall and a dead lamp that its layout knows nothing of, and a model of it."""
    rig = hall(6, 4, tones=12, obstacles=[WALL])
    leds = [led.model_dump() for led in rig.leds]
    leds[DEAD]["power_w"] = 0.01
    scene, points = Scene(rig.with_changes(leds=leds), 0), random_places(rig, 70, 1)
    return rig, scene, Calibrated(rig.layout()).fit(scene.noisy_rss(points), points)


@pytest.fixture(scope="module")
def repeating():
    """16 tones that repeat in squares over 64 lamps, and a model from their stated gains."""
    rig = hall(8, 8, planned=False, **MEASURED_LAMPS)
    return rig, Scene(rig, 0), stated(rig)


def test_lamps_on_one_tone_add_in_power_and_beat():
    leds_m, ones = np.array([[-1.0, 0, 2], [1.0, 0, 2]]), np.ones(2)
    down = np.tile([0, 0, -1.0], (2, 1))
    layout = Layout(("a", "b"), leds_m, down, ones, 3 * ones, ones, signals=("T", "T"))
    lamps, scale, _ = nominal_lamps(layout, 0.0)
    mixture = lamps.mixture(np.array([[0.4, 0, 0]]))
    first, second = (3 * 4 / (4 + offset**2) ** 2 for offset in (1.4, 0.6))
    assert scale * mixture.sqrt_rss.item() ** 2 == pytest.approx(np.hypot(first, second))
    phases = np.linspace(0, 2 * np.pi, 1000, endpoint=False)
    frames = np.sqrt(np.abs(first + second * np.exp(1j * phases)) / scale)
    assert mixture.beat_variance.item() == pytest.approx(frames.var(), rel=0.4)


def test_a_wall_cuts_only_the_rays_that_cross_it():
    walls = Walls(2, np.array([0]), np.array([0]), np.array([[1.0, -1.0, 1.0]]))
    places = np.array([[0.5, 0, 0], [2, 1.9, 0], [2, 2.1, 0], [-2, 0, 0]])
    assert walls.clear(np.array([[0, 0, 2.0]]), places).tolist() == [[1, 0.5, 1, 1]]


def test_a_survey_locates_with_honest_error_bars(walled):
    rig, scene, model = walled
    places = random_places(rig, 500, 2)
    fixes = model.locate(scene.noisy_rss(places))
    errors = horizontal_errors(fixes, places)[fixes.located]
    assert fixes.located.mean() > 0.96
    assert np.median(errors) < 0.08
    assert np.mean(errors < fixes.r95_m[fixes.located]) > 0.9


def test_it_finds_the_wall_and_the_dead_lamp(walled):
    rig, _, model = walled
    walls = model.calibration_.fit.lamps.walls
    lamp, places = np.array([[6.25, 3.75, 2.9]]), np.array([[8.5, 3.75, 0.8], [4, 3.75, 0.8]])
    assert walls.clear(lamp, places).tolist() == [[0, 1]]
    report = model.report()
    assert report.names == rig.names
    assert any(f"LED {rig.names[DEAD]} " in told and "dim" in told for told in report.warnings)


@pytest.mark.parametrize(("strongest", "every"), [(0.1, 1), (0.6, 1), (1, 0.8), (1, 0.5)])
def test_shadows_and_dimming_give_no_wrong_fixes(walled, repeating, strongest, every):
    for rig, scene, model in (walled, repeating):
        places = random_places(rig, 300, 3)
        rss = every * scene.noisy_rss(places)
        rss[np.arange(len(rss)), rss.argmax(axis=1)] *= strongest
        assert wrong_share(model.locate(rss), places) <= 0.02


def test_places_that_look_alike_are_ambiguous_and_both_are_candidates(repeating):
    rig, scene, model = repeating
    place = np.array([[5.6, 4.4, 0.8]])
    readings = Readings(model.names_, scene.mean_rss(place))
    assert model.locate_readings(readings).status[0] == "ambiguous"
    candidates = model.candidate_places(readings)
    for double in (place, place + np.array([10, 10, 0])):
        assert np.linalg.norm(candidates - double, axis=1).min() < 0.3
    places = random_places(rig, 400, 4)
    assert not (horizontal_errors(model.locate(scene.noisy_rss(places)), places) > 1).any()


def test_a_track_tells_look_alikes_apart(repeating):
    _, scene, model = repeating
    time_s = np.arange(0, 12, 0.1)
    path = np.linspace((1.2, 1.2, 0.8), (6, 5, 0.8), len(time_s))
    readings = Readings(model.names_, scene.noisy_rss(path), time_s=time_s)
    assert model.locate_readings(readings).located.mean() < 0.8
    tracked = track(model, readings)
    assert tracked.located.mean() > 0.9
    assert np.nanmax(horizontal_errors(tracked, path)) < 0.5


def test_the_light_follows_tilt_and_height(repeating):
    _, scene, model = repeating
    place, normal = np.array([[7.0, 8.0, 1.1]]), np.array([0.3, 0.1, 0.95]) / 1.00125
    true = scene.mean_rss(place, normal)[0]
    strong = np.argsort(true)[-4:]
    assert model.expected_rss(place, normal)[0, strong] == pytest.approx(true[strong], rel=0.15)


def test_a_tone_too_faint_to_hear_still_counts(walled):
    rig, scene, model = walled
    rss = scene.noisy_rss(random_places(rig, 20, 5))
    flags = (rss < 0.05 * rss.max()) * np.uint8(Flag.TONE_MISSING)
    flagged = model.locate_readings(Readings(model.names_, rss, flags))
    np.testing.assert_array_equal(flagged.position_m, model.locate(rss).position_m)


def test_a_saved_floor_answers_the_same(walled, tmp_path):
    rig, scene, model = walled
    save_model(model, tmp_path / "floor.h5")
    loaded, rss = load_model(tmp_path / "floor.h5"), scene.noisy_rss(random_places(rig, 20, 6))
    np.testing.assert_array_equal(loaded.locate(rss).r95_m, model.locate(rss).r95_m)
    assert loaded.report().rows() == model.report().rows()
    assert loaded.to_rig(rig).signals == rig.signals


def test_suggestions_are_far_from_the_survey(walled):
    model = walled[2]
    points = model.report().points_m
    among = np.vstack([points[:10], random_places(walled[0], 100, 7)])
    gaps = np.linalg.norm(model.suggest(3, among)[:, None] - points, axis=2).min(axis=1)
    assert gaps.min() > 0.4


def test_other_methods_are_checked_by_a_floor(walled):
    rig, scene, model = walled
    points, places = random_places(rig, 70, 1), random_places(rig, 200, 8)
    survey = Readings(model.names_, scene.noisy_rss(points), positions_m=points)
    nearest = make_estimator("knn", rig.layout()).fit_readings(survey, check=model)
    fixes = nearest.locate(scene.noisy_rss(places))
    assert fixes.located.mean() > 0.9 and wrong_share(fixes, places) <= 0.02


def test_a_large_survey_is_fitted_in_windows(monkeypatch):
    monkeypatch.setattr(constants, "WINDOW_POINTS", 45)
    monkeypatch.setattr(constants, "TILE_POINTS", 25)
    monkeypatch.setattr(constants, "POINTS_PER_LED", 4)
    rig = hall(6, 4, tones=12)
    scene, points, places = Scene(rig, 0), random_places(rig, 400, 1), random_places(rig, 300, 2)
    tiles = [window.points[: window.owned] for window in windows_of(points)]
    assert sorted(np.concatenate(tiles)) == list(range(len(points)))
    fixes = (
        Calibrated(rig.layout())
        .fit(scene.noisy_rss(points), points)
        .locate(scene.noisy_rss(places))
    )
    errors = horizontal_errors(fixes, places)
    assert np.nanmean(errors) < 0.07 and np.mean(errors < fixes.r95_m) > 0.88


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rss, points: (rss, points / 0.3048), "feet"),
        (lambda rss, points: (rss, points[:, [1, 0, 2]]), "exchanged"),
        (lambda rss, points: (rss[:1].repeat(len(rss), axis=0), points), "never to have moved"),
        (lambda rss, points: (rss[:, ::-1], points), "each LED's signal"),
        (lambda rss, points: (rss, None), "surveyed points"),
    ],
)
def test_senseless_training_is_refused(walled, spoil, cause):
    rig, scene, _ = walled
    points = random_places(rig, 30, 9)
    with pytest.raises(InputError, match=cause):
        Calibrated(rig.layout()).fit(*spoil(scene.noisy_rss(points), points))


def test_the_measured_floor(shared):
    from benchmarks.accuracy.floors import measured_walk

    walk, layout = measured_walk(shared / "measured")
    rows = np.linspace(30, len(walk) - 1, 100).astype(int)
    tested = walk.rows(slice(700, None, 6))
    fixes = Calibrated(layout).fit_readings(walk.rows(rows)).locate_readings(tested)
    errors = horizontal_errors(fixes, tested.positions_m)
    assert fixes.located.mean() > 0.98
    assert np.nanmean(errors) < 0.19 and np.mean(errors > 2) < 0.005


def test_a_floor_is_not_used_at_a_height_that_was_not_surveyed():
    rig = hall(6, 4, tones=12)
    points = random_places(rig, 70, 1)
    with pytest.raises(InputError, match=r"z = 0\.8 m cannot locate at 1\.2 m"):
        Calibrated(rig.layout(), height_m=1.2).fit(Scene(rig, 0).noisy_rss(points), points)
