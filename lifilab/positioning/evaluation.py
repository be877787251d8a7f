"""How well methods do on points that they were not trained on."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.fixes import Fixes
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.parallel import run_jobs
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.points import group_means, point_numbers
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.progress import Progress, silent

SAME_POINT_M = 0.01
CLOSE_M = 0.05
FOLDS = 5
REPEATS = 3
CURVE_SIZES = (5, 10, 20, 50, 200, 1000, 5000)
_FEWEST_POINTS = 6


class ErrorStatistics(NamedTuple):
    """Errors are those of the located rows; the two shares are of all rows."""

    mean_m: float
    median_m: float
    p80_m: float
    p95_m: float
    max_m: float
    under_5_cm: float
    not_located: float
    rows: int


class Split(NamedTuple):
    """Row numbers."""

    train: IntArray
    test: IntArray


@dataclass
class Comparison:
    """`errors_m` has one value for each row of `truth_m`, NaN where it was not located.

    `curves` gives the statistics for each number of training points, and `skipped` says why a
    method could not be trained.
    """

    truth_m: FloatArray
    errors_m: dict[str, FloatArray] = field(default_factory=dict)
    curves: dict[str, dict[int, ErrorStatistics]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def horizontal_errors(fixes: Fixes, truth_m: FloatArray) -> FloatArray:
    return np.hypot(*(fixes.position_m[:, k] - truth_m[:, k] for k in range(2)))


def error_statistics(errors_m: ArrayLike) -> ErrorStatistics:
    """NaN stands for a row that was not located."""
    errors = np.ravel(np.asarray(errors_m, float))
    located, rows = errors[~np.isnan(errors)], len(errors)
    sample = located if len(located) else np.full(1, np.nan)
    median, p80, p95, worst = np.quantile(sample, [0.5, 0.8, 0.95, 1]).tolist()
    close, lost = np.count_nonzero(located < CLOSE_M), rows - len(located)
    shares = float(close / max(rows, 1)), lost / max(rows, 1)
    return ErrorStatistics(float(sample.mean()), median, p80, p95, worst, *shares, rows)


def point_groups(readings: Readings) -> IntArray:
    """A number for each row, shared by readings within 1 cm; -1 where the position is unknown."""
    from scipy.spatial import KDTree

    if readings.positions_m is None:
        raise InputError("evaluating needs the true positions, and the data has no x and y")
    known = np.isfinite(readings.positions_m[:, :2]).all(axis=1)
    groups = np.full(len(readings), -1)
    if not known.any():
        return groups
    positions = np.nan_to_num(readings.positions_m[known])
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
    """Each row's error when its point is left out of training, by five-fold cross-validation.

    NaN where a row has no known position or was not located. `estimator` is not changed.
    """
    errors = np.full(len(readings), np.nan)
    for split in point_splits(point_groups(readings), seed=seed):
        errors[split.test] = _errors(estimator, readings, readings, split, progress)
    return errors


def compare(
    estimators: Mapping[str, Estimator],
    readings: Readings,
    *,
    test: Readings | None = None,
    points: int | None = None,
    curve: bool = False,
    seed: int = 0,
    progress: Progress = silent,
) -> Comparison:
    """Every estimator on the same `point_splits`, or against the separate readings `test`.

    `curve` repeats it with fewer training points.
    """
    groups = point_groups(readings)
    tested = readings if test is None else test
    sizes = [size for size in CURVE_SIZES if curve and size <= 0.6 * (groups.max() + 1)]
    plans = {size: _splits(groups, test, size, seed) for size in dict.fromkeys([points, *sizes])}
    cases = [(name, size) for name in estimators for size in plans]
    jobs = [(estimators[name], readings, tested, s) for name, size in cases for s in plans[size]]
    results = iter(list(run_jobs(_attempt, jobs, progress=progress, task="Evaluating")))
    assert tested.positions_m is not None
    comparison = Comparison(tested.positions_m[np.concatenate([s.test for s in plans[points]])])
    for name, size in cases:
        parts = [next(results) for _ in plans[size]]
        if refusals := [part for part in parts if isinstance(part, str)]:
            if size == points:
                comparison.skipped[name] = refusals[0]
            continue
        result = np.concatenate(parts)
        if size == points:
            comparison.errors_m[name] = result
        if curve:
            trained = np.mean([len(np.unique(groups[split.train])) for split in plans[size]])
            comparison.curves.setdefault(name, {})[round(trained)] = error_statistics(result)
    return comparison


def _splits(groups: IntArray, test: Readings | None, points: int | None, seed: int) -> list[Split]:
    if test is None:
        return point_splits(groups, points, seed)
    rows = np.flatnonzero(point_groups(test) >= 0)
    if not len(rows):
        raise InputError("no row of the test data has a true x and y")
    if points is None:
        return [Split(np.flatnonzero(groups >= 0), rows)]
    return [Split(split.train, rows) for split in point_splits(groups, points, seed)]


def _attempt(
    estimator: Estimator, readings: Readings, tested: Readings, split: Split
) -> FloatArray | str:
    """The split's errors, or why the estimator cannot be trained."""
    try:
        return _errors(estimator, readings, tested, split)
    except InputError as error:
        return str(error)


def _errors(
    estimator: Estimator,
    readings: Readings,
    tested: Readings,
    split: Split,
    progress: Progress = silent,
) -> FloatArray:
    assert tested.positions_m is not None
    model = copy.copy(estimator).fit_readings(readings.rows(split.train), progress)
    if model.history > 1:  # It reads the frames that lead up to a row, though not their truth.
        return horizontal_errors(model.locate_readings(tested), tested.positions_m)[split.test]
    held_out = tested.rows(split.test)
    return horizontal_errors(model.locate_readings(held_out), tested.positions_m[split.test])
