import numpy as np
import pytest

from benchmarks.bench_estimators import room, survey
from lifilab.errors import InputError
from lifilab.positioning.evaluation import (
    compare,
    error_statistics,
    held_out_errors,
    point_groups,
    point_splits,
)
from lifilab.positioning.inputs import as_readings
from lifilab.positioning.methods.registry import make_estimator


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


def test_too_few_points_are_refused(repeated):
    with pytest.raises(InputError, match="the data has 5"):
        point_splits(point_groups(repeated.rows(slice(5))))
    with pytest.raises(InputError, match="rest of 30"):
        point_splits(point_groups(repeated), 30)
