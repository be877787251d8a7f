"""What every method owes its callers. A new one joins by being listed in METHODS."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score

from lifilab.core.flags import Flag
from lifilab.core.readings import Readings
from lifilab.errors import Cancelled, InputError
from lifilab.optics.detector import mean_rss
from lifilab.positioning.methods.registry import METHODS, make_estimator
from lifilab.storage.models import load_model, save_model

QUICK = {"lstm": {"epochs": 1}, "mmbp": {"preset": "even"}}
WORST_MEAN_M = {"knn": 0.2, "trilateration": 0.15}


def read(rig, places, seed=0):
    rss = mean_rss(rig, np.pad(places, ((0, 0), (0, 1))), (0, 0, 1))
    return rss * np.random.default_rng(seed).lognormal(0, 0.002, rss.shape)


@pytest.fixture(scope="module")
def survey(cell):
    places = 0.36 * np.indices((6, 6)).reshape(2, -1).T
    return read(cell, places), places


@pytest.fixture(scope="module")
def track(cell):
    angles = np.linspace(0, 2 * np.pi, 40)
    places = 0.9 + 0.6 * np.column_stack([np.cos(angles), np.sin(angles)])
    return read(cell, places, seed=1), places


@pytest.fixture(scope="module", params=METHODS)
def model(request, cell, survey):
    return make_estimator(request.param, cell.layout(), **QUICK.get(request.param, {})).fit(*survey)


def assert_near(model, positions, truth):
    errors = np.linalg.norm(positions[:, :2] - truth, axis=1)
    assert errors.mean() < WORST_MEAN_M.get(model.method, 0.03)


def test_it_locates_new_points_in_the_shape_of_y(model, track):
    fixes = model.locate(track[0])
    assert_near(model, fixes.position_m, track[1])
    assert fixes.located.all()
    assert (fixes.position_m[:, 2] == 0).all()
    np.testing.assert_array_equal(model.predict(track[0]), fixes.position_m[:, :2])


def test_unfitted_fails_clearly(model, track, tmp_path):
    fresh = clone(model)
    for use in (fresh.predict, fresh.locate, lambda _: save_model(fresh, tmp_path / "m.h5")):
        with pytest.raises(InputError, match="not fitted"):
            use(track[0])


def test_a_refit_repeats_and_three_columns_give_three(model, survey, track):
    again = pickle.loads(pickle.dumps(model)).fit(survey[0], np.pad(survey[1], ((0, 0), (0, 1))))
    np.testing.assert_array_equal(again.predict(track[0]), model.locate(track[0]).position_m)


def test_splitting_a_batch_changes_nothing(model, track):
    rss = np.tile(track[0], (420, 1))
    rss[5, 2] = rss[20] = np.nan
    whole = model.locate(rss)
    for row in [*range(40), *range(16_380, 16_395)]:
        last = model.locate(rss[max(row + 1 - model.history, 0) : row + 1])[-1]
        assert last.status == whole.status[row]
        np.testing.assert_allclose(last.position_m, whole.position_m[row], atol=1e-7)


def test_a_saved_model_answers_alike(model, track, tmp_path):
    save_model(model, tmp_path / "m.h5")
    loaded = load_model(tmp_path / "m.h5")
    assert loaded.summary() == model.summary()
    assert loaded.predict(track[0]).shape == (40, 2)
    for name, column in model.locate(track[0]).columns().items():
        np.testing.assert_array_equal(loaded.locate(track[0]).columns()[name], column)


def test_it_works_in_cross_val_score(model, survey):
    folds = KFold(2, shuffle=True, random_state=0)
    assert cross_val_score(model, *survey, cv=folds, error_score="raise").min() > 0.7


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("factors", "statuses"),
    [
        (np.nan, {"too-few-leds"}),
        ([1, np.nan, 1, np.nan], {"too-few-leds"}),
        ([1, 1, -1, 1], {"bad-reading"}),
        ([np.inf, 1, 1, 1], {"bad-reading"}),
        (0, {"blocked"}),
        (1e-3, {"blocked", "no-fit", "too-few-leds"}),
        (30, {"no-fit", "blocked"}),
        (1e25, {"no-fit", "blocked", "too-few-leds"}),
    ],
)
def test_a_row_that_cannot_be_trusted_gets_a_status(model, track, factors, statuses):
    rss = track[0].copy()
    rss[1::2] *= factors
    fixes = model.locate(rss)
    assert set(fixes.status[1::2]) <= statuses
    assert np.isnan(fixes.position_m[1::2]).all()
    assert_near(model, fixes.position_m[::2], track[1][::2])


@pytest.mark.parametrize("left", [0, 0.01, 0.2])
def test_a_blocked_led_never_gives_a_wrong_position(model, track, left):
    errors = np.linalg.norm(model.predict(track[0] * [1, left, 1, 1]) - track[1], axis=1)
    assert not (errors > 0.25).any()


def test_an_empty_cell_is_still_located(model, track):
    rss = track[0].copy()
    rss[np.arange(40), np.arange(40) % 4] = np.nan
    assert_near(model, model.predict(rss), track[1])


def test_flags_become_statuses_and_leds_match_by_name(model, track):
    flags = np.zeros((40, 4), np.uint8)
    flags[1, 0], flags[2], flags[3, :2], flags[4] = (
        Flag.CLIPPED, Flag.GAP, Flag.TONE_MISSING, Flag.TOO_SHORT,
    )  # fmt: skip
    readings = Readings(("l4", "l3", "l2", "l1"), track[0][:, ::-1], flags)
    fixes = model.locate_readings(readings)
    assert fixes.status[:5].tolist() == ["ok", "clipped", "gap", "blocked", "bad-reading"]
    assert_near(model, fixes.position_m[5:], track[1][5:])
    with pytest.raises(InputError, match="L1"):
        model.locate_readings(replace(readings, names=("l4", "l3", "l2", "other")))


def test_no_rows_and_wrong_shapes(model):
    assert model.predict(np.empty((0, 4))).shape == (0, 2)
    with pytest.raises(InputError, match="3 columns"):
        model.predict(np.ones((2, 3)))


@pytest.mark.parametrize("value", [-0.3, np.inf])
def test_training_refuses_an_impossible_reading_by_name(model, survey, value):
    rss = survey[0].copy()
    rss[6, 2] = value
    with pytest.raises(InputError, match="reading 7 of LED L3"):
        clone(model).fit(rss, survey[1])


def test_a_survey_with_a_floor_and_empty_cells(model, survey, track):
    floor = np.quantile(survey[0], 0.1)
    rss = np.maximum(survey[0], floor)
    rss[[3, 14, 27], [0, 2, 3]] = np.nan
    fixes = clone(model).fit(rss, survey[1]).locate(np.maximum(track[0], floor))
    assert fixes.located.all()
    assert np.linalg.norm(fixes.position_m[:, :2] - track[1], axis=1).mean() < 0.2


def test_cancelled_training_leaves_it_unfitted(survey):
    def cancel(step):
        raise Cancelled

    model = make_estimator("mmbp", preset="even").fit(*survey)
    with pytest.raises(Cancelled):
        model.fit(*survey, progress=cancel)
    with pytest.raises(InputError, match="not fitted"):
        model.predict(survey[0])
