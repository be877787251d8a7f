from dataclasses import replace

import numpy as np
import pytest

from lifilab import load_rig
from lifilab.core.flags import Flag
from lifilab.core.readings import Readings
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.uncertainty import r95
from lifilab.sim import Scene


@pytest.mark.parametrize("ratio", [0, 0.3, 0.7, 1])
def test_r95_holds_95_percent_of_a_gaussian(ratio):
    shape = np.array([[0.8, -0.6], [0.6, 0.8]]) * [2, 2 * ratio]
    errors = np.random.default_rng(0).normal(size=(200_000, 2)) @ shape.T
    assert np.mean(np.hypot(*errors.T) < r95(shape @ shape.T)) == pytest.approx(0.95, abs=0.002)


def test_r95_holds_the_truth_in_a_noisy_room(lattice):
    room = lattice(2, 2, fluctuation=0.04)
    places = room.places(2000)
    fixes = room.fit(20).locate(room.read(places))
    held = np.linalg.norm(fixes.position_m - places, axis=1) <= fixes.r95_m
    assert 0.9 < held[fixes.located].mean() < 0.99
    assert (np.linalg.eigvalsh(fixes.covariance_m2[fixes.located, :2, :2]) > 0).all()


@pytest.mark.parametrize("factors", [[1, 1, 0, 1], [0.5, 1, 1, 1], [1, np.nan, 1, 1], [0.9] * 4])
def test_one_bad_led_or_a_common_drift_does_no_harm(room, factors):
    assert room.error_cm(room.fit(), lambda rss: rss * factors) < 0.94


@pytest.mark.parametrize(
    ("factors", "status"),
    [
        ([1, 1e-3, 1e-3, 1], "blocked"),
        ([1, np.nan, np.nan, 1], "too-few-leds"),
        ([5] * 4, "no-fit"),
    ],
)
def test_a_reading_that_fits_no_position_gets_a_status(room, factors, status):
    fixes = room.fit().locate(room.read(room.places(100)) * factors)
    assert set(fixes.status) == {status}
    assert np.isnan(fixes.position_m).all() and np.isnan(fixes.r95_m).all()


@pytest.mark.parametrize("factor", [0.5, 0.2])
def test_a_covered_detector_is_not_taken_for_a_far_place(lattice, factor):
    room = lattice(3, 2, fluctuation=0.03)
    places = room.random.uniform([-0.7, -0.7, 0], [3.7, 2.2, 0], (420, 3))
    model = Calibrated(room.layout).fit(room.read(places[:20]), places[:20])
    assert model.locate(room.read(places[20:])).located.mean() > 0.98
    assert model.locate(factor * room.read(places[20:])).located.mean() < 0.06


def test_a_shaded_row_of_leds_is_not_taken_for_a_place_beyond_the_wall(room):
    rig = load_rig("lab-room").with_changes(simulation={"people": 0})
    scene, random = Scene(rig, 3), np.random.default_rng(3)
    survey = random.uniform((0.7, 0.7, 0.8), (5.3, 4.3, 0.8), (20, 3))
    model = Calibrated(rig.layout()).fit(scene.noisy_rss(survey), survey)
    behind_the_monitor = random.uniform((3.8, 2.11, 0.8), (4.25, 2.2, 0.8), (100, 3))
    fixes = model.locate(scene.noisy_rss(behind_the_monitor))
    assert not (fixes.position_m[:, 1] > 5).any()
    assert room.wrong(fixes, behind_the_monitor) <= 0.02


def test_the_check_is_told_which_rows_have_a_shadow(room):
    model, shaded = room.fit(), np.arange(40) % 2 == 1
    rss = room.read(room.places(40)) * np.where(shaded[:, None], [1, 0.2, 1, 1], 1)
    assert (model.locate_with_shadows(Readings(model.names_, rss))[1] == shaded).all()


def test_random_readings_are_seldom_located(lattice):
    room = lattice(3, 2)
    rss = room.read(room.places(500))
    assert room.fit().locate(rss * room.random.lognormal(0, 1, rss.shape)).located.mean() < 0.05


def test_leds_in_a_line_cannot_tell_the_two_sides_apart(lattice):
    room = lattice(4, 1, walls=0, tilt_spread_deg=0, fluctuation=0.01)
    places = room.random.uniform([0, -1, 0], [4.5, 1, 0], (40, 3))
    model = Calibrated(room.layout).fit(room.read(places), places)
    aside = room.random.uniform([1, 0.6, 0], [3.5, 1, 0], (100, 3))
    rss = room.read(aside)
    assert np.mean(model.locate(rss).status == "ambiguous") > 0.8
    found = model.candidate_places(Readings(model.names_, rss[:1]))
    assert found[np.argsort(found[:, 1])] == pytest.approx(
        aside[0] * [[1, -1, 1], [1, 1, 1]], abs=0.1
    )


def test_a_corridor_surveyed_on_both_sides_gives_no_sure_mirror_images(lattice):
    room = lattice(4, 1, fluctuation=0.01)
    places = room.random.uniform([0, -0.9, 0], [4.5, 0.9, 0], (520, 3))
    model = Calibrated(room.layout).fit(room.read(places[:20]), places[:20])
    assert room.wrong(model.locate(room.read(places[20:])), places[20:]) <= 0.01


def test_six_leds_show_a_tilt_that_was_not_stated(lattice):
    room = lattice(3, 2, fluctuation=0.005)
    model, places, normals = room.fit(20), room.places(300), room.tilted(np.full(300, 10))
    fixes = model.locate(room.read(places, normals))
    assert fixes.located.all() and room.wrong(fixes, places) <= 0.02
    assert np.linalg.norm(fixes.position_m - places, axis=1).mean() < 0.04
    assert np.degrees(np.median(np.arccos(np.vecdot(fixes.normal, normals)))) < 3


def test_four_leds_give_no_facing(room):
    assert room.fit().locate(room.read(room.places(1))).normal is None


@pytest.mark.parametrize(("one", "every"), [(0.1, 1), (0.3, 1), (0.6, 1), (1, 0.8), (1, 0.5)])
def test_dimmed_light_in_a_noisy_room_is_seldom_sure_and_wrong(lattice, one, every):
    room = lattice(2, 2, fluctuation=0.04)
    model, places = room.fit(20), room.places(400)
    rss = every * room.read(places)
    rss[rss == rss.max(axis=1, keepdims=True)] *= one
    assert room.wrong(model.locate(rss), places) <= 0.02


def test_a_doubtful_amplitude_counts_by_its_snr(room):
    model, places = room.fit(), room.places(200)
    rss, snr_db = room.read(places), np.tile([20.0, 20, 60, 60], (200, 1))
    rss[:, :2] *= room.random.normal(1, 0.1, (200, 2))
    flags = np.tile([Flag.UNSTEADY, Flag.UNSTEADY, 0, 0], (200, 1))
    assert not model.locate_readings(Readings(model.names_, rss, flags)).located.any()
    fixes = model.locate_readings(Readings(model.names_, rss, flags, snr_db=snr_db))
    errors = np.linalg.norm(fixes.position_m - places, axis=1)
    assert fixes.located.mean() > 0.9 and np.mean((errors < fixes.r95_m)[fixes.located]) > 0.9
    assert np.nanmean(errors) < 0.5 * np.nanmean(
        np.linalg.norm(model.predict(rss) - places, axis=1)
    )


def test_splitting_a_batch_changes_nothing_after_a_large_noisy_survey(lattice):
    room = lattice(2, 2, fluctuation=0.1)
    places = room.random.normal([0.75, 0.75, 0], [0.15, 0.15, 0], (800, 3))
    rss = room.read(places)
    model = Calibrated(room.layout).fit(rss, places)
    assert model.calibration_.solver.correction is not None
    one_by_one = np.vstack([model.predict(row) for row in rss[:50]])
    np.testing.assert_allclose(one_by_one, model.predict(rss)[:50], rtol=0, atol=1e-9)


def test_a_sites_own_large_coordinates_change_nothing(lattice):
    room, origin = lattice(3, 2), np.array([5e5, 9e6, 0])
    (rss, places), tests = room.survey(), room.read(room.places(200))
    layout = replace(room.layout, area_m=None, rig=None)
    near = Calibrated(layout).fit(rss, places).locate(tests)
    layout = replace(layout, positions_m=layout.positions_m + origin)
    far = Calibrated(layout).fit(rss, places + origin).locate(tests)
    np.testing.assert_allclose(far.position_m - origin, near.position_m, atol=1e-4)
    np.testing.assert_allclose(far.r95_m, near.r95_m, rtol=0.01)
