"""How well methods do on points that they were not trained on."""

import copy
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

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

log = logging.getLogger(__name__)

SAME_POINT_M = 0.01
FOLDS = 5
REPEATS = 3
CURVE_SIZES = (5, 10, 20, 50, 200, 1000, 5000)
_CURVE_SHARE = 0.6  # A learning curve trains on at most this share, which leaves enough to test.
_CURVE_TEST_ROWS = 5000  # The draw of the training points moves a mean far more than this does.
_FEWEST_POINTS = 6

_Outcome = tuple[dict[str, Fixes], dict[str, str]]
"""Each estimator's fixes, and for those that have none, the reason."""


class Split(NamedTuple):
    """The numbers of the rows to train on, and of those to test on."""

    train: IntArray
    test: IntArray

    def thinned(self) -> Self:
        """With few enough rows to test that a learning curve is quick, evenly spread."""
        return self._replace(test=self.test[:: math.ceil(len(self.test) / _CURVE_TEST_ROWS)])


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
    A row that is in both `readings` and `test` is used for only one of the two.
    """
    tested = readings if test is None else test
    plans: dict[int | None, list[Split]] = {}
    if estimators:
        training_rss(readings)  # Here, so that a refusal names the row as the data numbers it.
        if test is not None:
            readings, test = _kept_apart(readings, test)
        groups = point_groups(readings)
        plans = _plans(groups, test, points, curve, seed)
        rows = _tested_rows(plans[points])
    elif points is None:
        rows = _labelled_rows(tested)
    else:
        raise InputError("saved models are not trained again on any points", setting="points")
    time_s = None if tested.time_s is None else tested.time_s[rows]
    comparison = Comparison(rows, _visiting_order(tested)[rows], _truth(tested)[rows], time_s)
    scored = {
        name: _score_saved(name, m, tested, rows, test_rig) for name, m in (saved or {}).items()
    }
    jobs = [(estimators, readings, tested, s, test_rig) for plan in plans.values() for s in plan]
    results = run_jobs(_train_and_locate, jobs, progress=progress, task="Evaluating")
    for size, plan in plans.items():
        fixes, refusals = _joined([next(results) for _ in plan])
        if size == points:
            comparison.fixes, comparison.skipped = fixes, refusals
        if curve:
            trained = round(np.mean([len(np.unique(groups[split.train])) for split in plan]))
            for name, found in fixes.items():
                errors_m = horizontal_errors(found, _truth(tested)[_tested_rows(plan)])
                comparison.curves.setdefault(name, {})[trained] = error_statistics(errors_m)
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


def _kept_apart(readings: Readings, test: Readings) -> tuple[Readings, Readings]:
    """With no row in both, since a method would only have to remember it.

    The set that has fewer rows of its own keeps the shared ones. Rows that are not to be tested
    lose only their truth, so that the others keep their numbers.
    """

    def keys(rows: Readings) -> list[bytes]:
        values = np.hstack([_truth(rows)[:, :2], rows.select(readings.names).rss], dtype=float)
        return [row.tobytes() for row in values]

    trained, tested = keys(readings), keys(test)
    shared = set(trained) & set(tested)
    in_training, in_test = (
        np.array([k in shared for k in each], bool) for each in (trained, tested)
    )
    if in_training.all() and in_test.all():
        raise InputError("the test data has the same rows as the training data", setting="test")
    from_training = np.count_nonzero(~in_training) >= np.count_nonzero(~in_test)
    if count := np.count_nonzero(in_training & (readings.rss > 0).any(axis=1)):
        left_out_of = "training" if from_training else "the test"
        log.warning(
            "%d rows are in both sets of data, so they are left out of %s", count, left_out_of
        )
    if from_training:
        return readings.rows(~in_training), test
    return readings, replace(test, positions_m=np.where(in_test[:, None], np.nan, _truth(test)))


def _visiting_order(readings: Readings) -> IntArray:
    """For each row, the first row that was read at the same point."""
    _, first_rows, groups = np.unique(
        point_groups(readings), return_index=True, return_inverse=True
    )
    return first_rows[groups]


def _plans(
    groups: IntArray, test: Readings | None, points: int | None, curve: bool, seed: int
) -> dict[int | None, list[Split]]:
    """The splits for `points` training points and, for a `curve`, for each other size."""
    plans = {points: _splits(groups, test, points, seed)}
    for size in CURVE_SIZES if curve else ():
        if size != points and size <= _CURVE_SHARE * (groups.max() + 1):
            plans[size] = [split.thinned() for split in _splits(groups, test, size, seed)]
    return plans


def _tested_rows(plan: list[Split]) -> IntArray:
    return np.concatenate([split.test for split in plan])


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
        log.warning(message, name)
    return _fixes_of(model.for_rig(rig) if rig else model, tested, rows)


def _train_and_locate(
    estimators: Mapping[str, Estimator],
    readings: Readings,
    tested: Readings,
    split: Split,
    rig: "Rig | None",
) -> _Outcome:
    models, refusals = train_together(estimators, readings.rows(split.train))
    fixes = {}
    for name, model in models.items():
        try:
            fixes[name] = _fixes_of(model.for_rig(rig) if rig else model, tested, split.test)
        except InputError as error:
            refusals[name] = str(error)
    return fixes, refusals


def _joined(parts: list[_Outcome]) -> _Outcome:
    """An estimator that refused any split has no fixes, but the first of its reasons."""
    refusals: dict[str, str] = {}
    for _, reasons in parts:
        refusals = reasons | refusals
    names = [name for name in parts[0][0] if name not in refusals]
    return {name: Fixes.joined(fixes[name] for fixes, _ in parts) for name in names}, refusals


def _fixes_of(model: Estimator, readings: Readings, rows: IntArray) -> Fixes:
    """A method may read the frames that lead up to a row, though never their truth."""
    needed = np.unique((rows[:, None] - np.arange(model.history)).clip(0))
    return model.locate_readings(readings.rows(needed)).rows(needed.searchsorted(rows))
