import numpy as np
import pytest

from benchmarks.bench_estimators import room, survey
from lifilab import Estimator
from lifilab.errors import InputError
from lifilab.positioning.error_figures import draw_error_maps
from lifilab.positioning.errors import confidence_intervals, error_statistics
from lifilab.positioning.evaluation import (
    compare,
    held_out_errors,
    point_groups,
    point_splits,
)
from lifilab.positioning.inputs import as_readings, make_fixes
from lifilab.positioning.methods.registry import make_estimator


@pytest.fixture(autouse=True)
def no_checks(monkeypatch):
    """Fitting a check for each split would take most of the time here."""
    monkeypatch.setattr(Estimator, "needs_check", False)


@pytest.fixture
def repeated():
    """Thirty points read four times each, with a tracker's jitter, then two unlabelled rows."""
    rss, places = (np.tile(array, (4, 1)) for array in survey(room(4), 30))
    places += np.random.default_rng(0).uniform(-0.002, 0.002, places.shape)
    return as_readings(np.vstack([rss, rss[:2]]), None, np.vstack([places, [[np.nan] * 2] * 2]))


def test_statistics_count_lost_rows_in_the_shares_only():
    found = error_statistics([0.01, 0.02, 0.03, 0.04, 0.2, *[np.nan] * 5])
    assert found == pytest.approx((0.06, 0.03, 0.072, 0.168, 0.2, 0.4, 0.5, 10))
    assert error_statistics([np.nan]).not_located == 1


@pytest.mark.parametrize("points", [None, 10])
def test_repeats_of_a_point_stay_on_one_side(repeated, points):
    for train, test in point_splits(point_groups(repeated), points):
        assert not set(train % 30) & set(test % 30)
        assert (len(train), len(test)) == ((40, 80) if points else (96, 24))


def test_memorising_the_training_points_does_not_help(repeated):
    model = make_estimator("knn", neighbours=1)
    errors = held_out_errors(model, repeated)
    assert errors[:120].min() > 0.01
    assert np.isnan(errors[120:]).all()
    assert not hasattr(model, "names_")


def test_a_method_that_cannot_train_is_named_and_the_rest_go_on(repeated, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    models = {name: make_estimator(name) for name in ("trilateration", "gp")}
    found = compare(models, repeated, curve=True)
    assert "positions" in found.skipped["trilateration"]
    assert sorted(found.curves["gp"]) == [5, 10, 24]
    assert found.curves["gp"][24].mean_m < found.curves["gp"][5].mean_m
    assert len(found.truth_m) == len(found.errors_m["gp"]) == 120


def test_rows_that_are_tested_are_not_trained_on(repeated, caplog):
    models = {"knn": make_estimator("knn")}
    found = compare(models, repeated.rows(slice(30)), test=repeated.rows(slice(20, 30)))
    assert "10 rows are in both sets of data, so they are left out of training" in caplog.text
    assert found.errors_m["knn"].min() > 1e-3
    with pytest.raises(InputError, match="the same rows"):
        compare(models, repeated, test=repeated)


def test_a_method_with_a_history_reads_the_frames_before_each_tested_row(repeated):
    class Previous(Estimator):
        history = 2

        def _fit(self, survey, progress):
            pass

        def _locate(self, readings):
            return make_fixes(np.vstack([readings.rss[:1], readings.rss[:-1]])[:, :3])

    expected = np.hypot(*(repeated.rss[:119, :2] - repeated.positions_m[1:120, :2]).T)
    np.testing.assert_allclose(held_out_errors(Previous(), repeated)[1:120], expected)


def test_a_survey_that_is_part_of_the_test_data_is_not_tested(repeated):
    found = compare({"knn": make_estimator("knn")}, repeated.rows(slice(30)), test=repeated)
    np.testing.assert_array_equal(found.rows, np.arange(30, 120))


def test_too_few_points_are_refused(repeated):
    with pytest.raises(InputError, match="the data has 5"):
        point_splits(point_groups(repeated.rows(slice(5))))
    with pytest.raises(InputError, match="rest of 30"):
        point_splits(point_groups(repeated), 30)


@pytest.mark.parametrize("repeats", [1, 10])
def test_an_interval_holds_the_true_mean_however_often_a_point_was_read(repeats):
    random, points, held = np.random.default_rng(0), np.arange(60).repeat(repeats), []
    for _ in range(200):
        found = confidence_intervals(random.rayleigh(1, 60)[points], points)
        held.append(
            (
                found["mean_low_m"] < np.sqrt(np.pi / 2) < found["mean_high_m"],
                found["median_low_m"] < np.sqrt(2 * np.log(2)) < found["median_high_m"],
            )
        )
    assert (np.abs(np.mean(held, axis=0) - 0.94) < 0.05).all()


def test_a_comparison_is_a_data_frame_with_a_short_repr(repeated, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    saved = make_estimator("knn").fit_readings(repeated.rows(slice(10)))
    found = compare({"gp": make_estimator("gp")}, repeated, saved={"mine": saved}, points=20)
    table, rows = found.to_pandas(), found.to_pandas(readings=True)
    assert table.mean_low_m["gp"] < table.mean_m["gp"] < table.mean_high_m["gp"]
    np.testing.assert_allclose(rows.groupby("method").error_m.mean(), table.mean_m)
    np.testing.assert_array_equal(rows.true_x, repeated.positions_m[rows.row - 1, 0])
    assert len(repr(found)) < 100


@pytest.mark.parametrize("direction", [(1, 0), (0, 1)])
def test_the_map_of_a_straight_walk_is_more_than_a_strip(direction):
    truth = np.linspace(0, 4, 30)[:, None] * direction
    axes = draw_error_maps(truth, {"rail": np.linspace(0.01, 0.02, 30)}).axes[0]
    short, long = sorted(np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1))
    assert long >= 4 and short > long / 2


def test_compared_maps_share_a_colour_scale_and_fill_a_journals_page():
    truth, errors = survey(room(4), 30)[1], np.linspace(0.01, 0.02, 30)
    figure = draw_error_maps(truth, {"good": errors, "poor": 10 * errors})
    good, poor = (axes.collections[0].get_clim() for axes in figure.axes[:2])
    assert good == poor
    assert figure.get_figwidth() == 7.16
