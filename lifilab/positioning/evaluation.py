"""How well methods do on points that they were not trained on."""

import copy
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.parallel import run_jobs
from lifilab.positioning.comparison import Comparison
from lifilab.positioning.errors import error_statistics, horizontal_errors
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.inputs import training_rss
from lifilab.positioning.points import group_means, point_numbers
from lifilab.positioning.training import train_together
from lifilab.storage.models import load_model
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.outputs import StrPath
from lifilab.support.progress import Progress, silent
from lifilab.support.registry import ESTIMATOR

if TYPE_CHECKING:
    from lifilab.rig.rig import Rig

SAME_POINT_M = 0.01
FOLDS = 5
REPEATS = 3
CURVE_SIZES = (5, 10, 20, 50, 200, 1000, 5000)
_CURVE_SHARE = 0.6  # A learning curve trains on at most this share, which leaves enough to test.
_FEWEST_POINTS = 6


class Split(NamedTuple):
    """The numbers of the rows to train on, and of those to test on."""

    train: IntArray
    test: IntArray


def point_groups(readings: Readings) -> IntArray:
    """(rows,): a number that readings within 1 cm share; -1 where the position is unknown."""
    from scipy.spatial import KDTree

    known = np.isfinite(_truth(readings)[:, :2]).all(axis=1)
    groups = np.full(len(readings), -1)
    if not known.any():
        return groups
    positions = np.nan_to_num(_truth(readings)[known])
    exact = point_numbers(positions)
    places = group_means(positions, exact)
    tree, leaders = KDTree(places), np.arange(len(places))
    free = np.ones(len(places), bool)
    for place in np.flatnonzero(tree.query(places, k=2)[0][:, 1] <= SAME_POINT_M):
        if free[place]:
            near = np.array(tree.query_ball_point(places[place], SAME_POINT_M))
            leaders[near[free[near]]], free[near] = place, False
    groups[known] = np.unique(leaders, return_inverse=True)[1][exact]
    return groups


def point_splits(groups: IntArray, points: int | None = None, seed: int = 0) -> list[Split]:
    """Five folds; or, given `points`, three random draws of that many against all the rest."""
    count, random = groups.max(initial=-1) + 1, np.random.default_rng(seed)
    if count < _FEWEST_POINTS:
        raise InputError(f"evaluating needs {_FEWEST_POINTS} points or more; the data has {count}")
    if points is None:
        held_out = np.array_split(random.permutation(count), FOLDS)
    elif 0 < points < count:
        held_out = [random.permutation(count)[points:] for _ in range(REPEATS)]
    else:
        raise InputError(f"cannot train on {points} points and test on the rest of {count}")
    tested = [np.isin(groups, held) for held in held_out]
    return [Split(np.flatnonzero(~rows & (groups >= 0)), np.flatnonzero(rows)) for rows in tested]


def held_out_errors(
    estimator: Estimator, readings: Readings, seed: int = 0, progress: Progress = silent
) -> FloatArray:
    """(rows,): each row's horizontal error in metres, by five-fold cross-validation over points.

    It is NaN where a row has no known position or was not located. `estimator` is not changed.
    """
    errors = np.full(len(readings), np.nan)
    for split in point_splits(point_groups(readings), seed=seed):
        model = copy.copy(estimator).fit_readings(readings.rows(split.train), progress)
        fixes = _fixes_of(model, readings, split.test)
        errors[split.test] = horizontal_errors(fixes, _truth(readings)[split.test])
    return errors


def compare(
    estimators: Mapping[str, Estimator],
    readings: Readings,
    *,
    saved: Mapping[str, Estimator] | None = None,
    test: Readings | None = None,
    test_rig: "Rig | None" = None,
    points: int | None = None,
    curve: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> Comparison:
    """Train every estimator on the same `point_splits`, and test it on the rest, or on `test`.

    `curve` repeats that with fewer training points. The `saved` models are not trained again, and
    are scored on the same rows. `test_rig` is the rig that the tested readings were taken under.
    A row that is in both `readings` and `test` is not trained on.
    """
    tested = readings if test is None else test
    if estimators:
        training_rss(readings)  # Here, so that a refusal names the row as the data numbers it.
        if test is not None:
            readings = _without_rows_of(test, readings)
        groups = point_groups(readings)
        most = _CURVE_SHARE * (groups.max() + 1) if curve else 0
        sizes = [size for size in CURVE_SIZES if size <= most]
        plans = {size: _splits(groups, test, size, seed) for size in [points, *sizes]}
        rows = np.concatenate([split.test for split in plans[points]])
    elif points is not None:
        raise InputError("saved models are not trained again on any points", setting="points")
    else:
        plans, rows = {}, _labelled_rows(tested)
    time_s = None if tested.time_s is None else tested.time_s[rows]
    comparison = Comparison(rows, _visiting_order(tested)[rows], _truth(tested)[rows], time_s)
    scored = {
        name: _score_saved(name, m, tested, rows, test_rig) for name, m in (saved or {}).items()
    }
    jobs = [(estimators, readings, tested, s, test_rig) for plan in plans.values() for s in plan]
    results = run_jobs(_train_and_locate, jobs, progress=progress, task="Evaluating")
    for size, plan in plans.items():
        parts = [next(results) for _ in plan]
        truth_m = _truth(tested)[np.concatenate([split.test for split in plan])]
        trained = round(np.mean([len(np.unique(groups[split.train])) for split in plan]))
        for name in estimators:
            if refusals := [part[name] for part in parts if isinstance(part[name], str)]:
                if size == points:
                    comparison.skipped[name] = refusals[0]
                continue
            fixes = Fixes.joined(part[name] for part in parts)
            if size == points:
                comparison.fixes[name] = fixes
            if curve:
                statistics = error_statistics(horizontal_errors(fixes, truth_m))
                comparison.curves.setdefault(name, {})[trained] = statistics
    comparison.fixes |= scored
    return comparison


def load_labelled_models(paths: Sequence[StrPath]) -> dict[str, Estimator]:
    """Saved estimators by their files' names, or by their whole paths where names are shared."""
    names = [Path(path).name for path in paths]
    labels = names if len(set(names)) == len(names) else map(str, paths)
    return {label: load_model(path, ESTIMATOR) for label, path in zip(labels, paths, strict=True)}


def _truth(readings: Readings) -> FloatArray:
    if readings.positions_m is None:
        raise InputError("evaluating needs the true positions, and the data has no x and y")
    return readings.positions_m


def _labelled_rows(test: Readings) -> IntArray:
    rows = np.flatnonzero(np.isfinite(_truth(test)[:, :2]).all(axis=1))
    if not len(rows):
        raise InputError("no row of the test data has a true x and y")
    return rows


def _without_rows_of(test: Readings, readings: Readings) -> Readings:
    """A method that has been trained on a row would only have to remember it."""

    def keys(rows: Readings) -> list[bytes]:
        values = np.hstack([_truth(rows)[:, :2], rows.select(readings.names).rss], dtype=float)
        return [row.tobytes() for row in values]

    tested = set(keys(test))
    shared = np.array([key in tested for key in keys(readings)], bool)
    if shared.all():
        raise InputError("every row to train on is also in the test data", setting="test")
    if count := np.count_nonzero(shared & (readings.rss > 0).any(axis=1)):
        message = "%d rows are also in the test data, so they are left out of training"
        logging.getLogger(__name__).warning(message, count)
    return readings.rows(~shared)


def _visiting_order(readings: Readings) -> IntArray:
    """For each row, the first row that was read at the same point."""
    _, first_rows, groups = np.unique(
        point_groups(readings), return_index=True, return_inverse=True
    )
    return first_rows[groups]


def _splits(groups: IntArray, test: Readings | None, points: int | None, seed: int) -> list[Split]:
    if test is None:
        return point_splits(groups, points, seed)
    tested = _labelled_rows(test)
    if points is None:
        return [Split(np.flatnonzero(groups >= 0), tested)]
    return [split._replace(test=tested) for split in point_splits(groups, points, seed)]


def _score_saved(
    name: str, model: Estimator, tested: Readings, rows: IntArray, rig: "Rig | None"
) -> Fixes:
    places_m = _truth(tested)[_labelled_rows(tested), :2]
    if np.array_equal(model.extent_m_[:, :2], [places_m.min(axis=0), places_m.max(axis=0)]):
        message = "%s seems to have been trained on these points; if so, its errors are too small"
        logging.getLogger(__name__).warning(message, name)
    return _fixes_of(model.for_rig(rig) if rig else model, tested, rows)


def _train_and_locate(
    estimators: Mapping[str, Estimator],
    readings: Readings,
    tested: Readings,
    split: Split,
    rig: "Rig | None",
) -> dict[str, Any]:
    """Each estimator's fixes for the split, or the reason why it has none."""
    models, refusals = train_together(estimators, readings.rows(split.train))
    found = dict[str, Any](refusals)
    for name, model in models.items():
        try:
            found[name] = _fixes_of(model.for_rig(rig) if rig else model, tested, split.test)
        except InputError as error:
            found[name] = str(error)
    return found


def _fixes_of(model: Estimator, readings: Readings, rows: IntArray) -> Fixes:
    if model.history > 1:  # It reads the frames that lead up to a row, though not their truth.
        return model.locate_readings(readings).rows(rows)
    return model.locate_readings(readings.rows(rows))
