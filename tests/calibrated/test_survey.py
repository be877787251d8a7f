from dataclasses import replace

import numpy as np
import pytest

from benchmarks.accuracy.trust import short_walk, wrong
from lifilab import load_rig, track
from lifilab.errors import InputError
from lifilab.positioning.calibrated import Calibrated
from lifilab.positioning.coverage import accuracy_bound_m


def test_ten_points_halve_the_papers_error(room):
    model = room.fit()
    assert room.error_cm(model) < 0.94
    assert model.report().warnings == []


def test_a_flawless_room_comes_within_a_tenth_of_the_bound(lattice):
    flaws = ("gain_spread", "tilt_spread_deg", "order_spread", "pattern_ripple", "fluctuation")
    room = lattice(2, 2, walls=0, **dict.fromkeys(flaws, 0))
    places = room.places(4000)
    errors2 = np.sum((room.fit(20).predict(room.read(places)) - places) ** 2, axis=1)
    ratio = np.sqrt(errors2.mean() / np.mean(accuracy_bound_m(room.rig, places) ** 2))
    assert 0.97 < ratio < 1.1


def test_a_few_steps_do_not_make_it_sure_of_the_whole_room():
    cases = [short_walk(load_rig(), seed, duration_s=2) for seed in range(20, 24)]
    for locate in (Calibrated.locate_readings, _tracked_singly):
        assert np.mean([wrong(locate(model, test), test) for model, test in cases]) < 2


def _tracked_singly(model, test):
    """The rows are unrelated, so each starts a track."""
    return track(model, replace(test, time_s=1000.0 * np.arange(len(test))))


@pytest.mark.parametrize("count", [12, 300])
def test_a_survey_on_the_floor_serves_a_receiver_on_a_table(room, count):
    points, places = room.places(count), room.places(200, heights=(0.7, 0.7))
    model = Calibrated(room.layout, height_m=0.7).fit(room.read(points), points)
    fixes = model.locate(room.read(places))
    errors_m = np.linalg.norm(fixes.position_m - places, axis=1)
    assert model.report().warnings == []
    assert errors_m.mean() < 0.06 and room.wrong(fixes, places) == 0


def test_a_stated_tilt_that_the_survey_lacked_widens_the_error_bar(room):
    model, places, normals = room.fit(20), room.places(300), room.tilted(np.full(300, 20))
    fixes = model.locate(room.read(places, normals), normals=normals)
    assert room.wrong(fixes, places) < 0.01 and np.nanmedian(fixes.r95_m) < 0.1


def test_no_layout_is_needed(room):
    model = Calibrated().fit(*room.survey())
    assert room.error_cm(model) < 0.94
    assert model.report().position_m[:, :2] == pytest.approx(
        room.layout.positions_m[:, :2], abs=0.5
    )


def test_a_misplaced_led_is_found(room):
    moved = room.layout.positions_m + np.outer([0, 1, 0, 0], [0.9, -0.3, 0])
    model = Calibrated(replace(room.layout, positions_m=moved)).fit(*room.survey(15))
    assert room.error_cm(model) < 0.94
    assert [warning[:21] for warning in model.report().warnings] == ["LED L2 seems to be at"]


@pytest.mark.parametrize("slip_m", [0.1, 0.3, 1.0, 15.0])
@pytest.mark.parametrize("axis", [0, 2])
def test_a_mistyped_coordinate_is_named_and_spoils_nothing(room, slip_m, axis):
    rss, places = room.survey(12)
    places[15:20, axis] += slip_m * (1 if axis == 0 else 3)
    model = Calibrated(room.layout).fit(rss, places)
    (warning,) = model.report().warnings
    assert "(reading 16) looks mistyped" in warning
    assert room.error_cm(model) < 0.6


def test_a_typo_that_names_another_point_is_not_averaged_into_it(room):
    rss, places = room.survey(12)
    places[15:20] = places[0]
    model = Calibrated(room.layout).fit(rss, places)
    assert "(reading 16) looks mistyped" in model.report().warnings[0]
    assert room.error_cm(model) < 0.6


@pytest.mark.parametrize(
    ("order", "told"),
    [([1, 0, 2, 3], "LEDs L1 and L2 are swapped"), ([1, 2, 0, 3], "holds the light of LED L2")],
)
def test_swapped_columns_are_named(room, order, told):
    rss, places = room.survey()
    model = Calibrated(room.layout).fit(rss[:, order], places)
    assert told in model.report().warnings[0]
    assert room.error_cm(model, lambda rss: rss[:, order]) < 0.94


@pytest.mark.parametrize("stuck", [0.0, np.nan, 0.05, "noise"])
def test_a_dead_led_is_named_and_left_out(room, stuck):
    def spoil(rss):
        rss[:, 2] = room.random.uniform(0, 1e-4, len(rss)) if stuck == "noise" else stuck
        return rss

    rss, places = room.survey()
    model = Calibrated(room.layout).fit(spoil(rss), places)
    assert [warning[:14] for warning in model.report().warnings] == ["LED L3 is dead"]
    assert room.error_cm(model, spoil) < 0.94


def test_readings_stuck_at_a_floor(lattice):
    room = lattice(3, 3)
    rss, places = room.survey(15)
    floor = np.quantile(rss, 0.4)
    model = Calibrated(room.layout).fit(np.maximum(rss, floor), places)
    assert room.error_cm(model, lambda rss: np.maximum(rss, floor)) < 0.94


def test_a_field_of_view_that_the_layout_does_not_give(lattice):
    room = lattice(3, 3, receiver={"fov_deg": 50})
    model = Calibrated(replace(room.layout, fov_deg=90.0)).fit(*room.survey(20))
    assert room.error_cm(model) < 0.94
    assert model.expected_rss([0, 0])[0, -1] == 0


def test_a_bright_hall_of_many_leds(lattice):
    room = lattice(5, 5, walls=0.7)
    model = room.fit(25)
    assert room.error_cm(model) < 1.5
    assert model.report().position_m[:, 2] == pytest.approx(2.1, abs=0.4)


def test_the_unit_of_rss_and_the_origin_do_not_matter(room):
    rss, places = room.survey()
    shift = np.array([100.0, -40.0, 3.0])
    layout = replace(room.layout, positions_m=room.layout.positions_m + shift, area_m=None)
    moved = Calibrated(layout).fit(1e6 * rss, places + shift).predict(1e6 * rss) - shift
    assert moved == pytest.approx(Calibrated(room.layout).fit(rss, places).predict(rss), abs=1e-3)


def test_a_large_survey_learns_a_shadow(room):
    def shaded(places):
        rss = room.read(places)
        rss[:, 0] *= 1 - 0.06 * np.exp(-np.sum((places[:, :2] - [1.0, 0.6]) ** 2, axis=1) / 0.02)
        return rss

    places, inside = room.places(3000), room.random.normal([1.0, 0.6, 0], [0.05, 0.05, 0], (200, 3))
    small, large = (Calibrated(room.layout).fit(shaded(places[:n]), places[:n]) for n in (20, 3000))
    errors = [np.nanmean(np.abs(m.predict(shaded(inside)) - inside)) for m in (small, large)]
    assert errors[1] < 0.5 * errors[0]
    assert room.error_cm(large) < 0.5


def test_points_at_several_heights_give_3d(room):
    model = Calibrated(room.layout).fit(*room.survey(25, heights=(0, 0.8)))
    assert room.error_cm(model, heights=(0, 0.8)) < 2


def test_3d_on_request_from_one_height(lattice):
    room = lattice(3, 3)
    assert room.error_cm(room.fit(20, solve_height=True), heights=(0, 0.6)) < 5


def test_a_known_tilt_is_taken_into_account(lattice):
    room = lattice(2, 2, walls=0)
    model, places = room.fit(), room.places(200)
    normals = np.column_stack([room.random.uniform(-0.3, 0.3, (200, 2)), np.ones(200)])
    rss = room.read(places, normals / np.linalg.norm(normals, axis=1, keepdims=True))
    errors = np.linalg.norm(model.locate(rss, normals=normals).position_m - places, axis=1)
    assert errors.mean() < 0.02


def test_too_little_is_refused(room):
    rss, places = room.survey()
    with pytest.raises(InputError, match="3 different points; there are 2"):
        Calibrated(room.layout).fit(rss[:10], places[:10])
    with pytest.raises(InputError, match="6 different points"):
        Calibrated().fit(rss[:20], places[:20])
    with pytest.raises(InputError, match="readings of L1, L2 do not follow"):
        Calibrated(room.layout).fit(rss * [0, 0, 1, 1], places)
    with pytest.raises(InputError, match="is not above the receiver"):
        Calibrated(room.layout, height_m=2.5).fit(rss, places[:, :2])


def test_readings_that_have_nothing_to_do_with_their_points_are_refused(room):
    rss, places = room.survey(20, repeats=1)
    with pytest.raises(InputError, match="do not follow"):
        Calibrated(room.layout).fit(room.random.permutation(rss), places)
