"""What every positioning method owes its callers, as checks that you can run on your own.

`check_estimator(MyMethod())` runs them all. For one test each, call every function of `CHECKS` on
a `ContractCase`. They train and test on the simulated rig mmbp-cell.
"""

import copy
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less, assert_equal
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score

from lifilab.core.flags import Flag
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.optics.detector import mean_rss
from lifilab.positioning.estimator import Estimator
from lifilab.rig.files import load_rig
from lifilab.storage.models import load_model, save_model
from lifilab.support.arrays import FloatArray

_NOISE = 0.002
_UNTRUSTED_ROWS = (
    (np.nan, {"too-few-leds"}),
    ([1, np.nan, 1, np.nan], {"too-few-leds"}),
    ([1, 1, -1, 1], {"bad-reading"}),
    ([np.inf, 1, 1, 1], {"bad-reading"}),
    (0, {"blocked"}),
    (1e-3, {"blocked", "no-fit", "too-few-leds"}),
    (30, {"no-fit", "blocked"}),
    (1e25, {"no-fit", "blocked", "too-few-leds"}),
)


class ContractCase:
    """A copy of `estimator`, fitted to 25 points, and 40 readings along a circle to test it on.

    `tolerance_m` is the largest mean error that counts as locating them.
    """

    def __init__(self, estimator: Estimator, tolerance_m: float = 0.3) -> None:
        rig, random = load_rig("mmbp-cell"), np.random.default_rng(0)

        def read(places_m: FloatArray) -> FloatArray:
            rss = mean_rss(rig, np.pad(places_m, ((0, 0), (0, 1))), (0, 0, 1))
            return rss * random.lognormal(0, _NOISE, rss.shape)

        angles = np.linspace(0, 2 * np.pi, 40)
        self.truth_m = 0.9 + 0.6 * np.column_stack([np.cos(angles), np.sin(angles)])
        self.survey_m = 0.45 * np.indices((5, 5)).reshape(2, -1).T
        self.survey_rss, self.rss = read(self.survey_m), read(self.truth_m)
        self.tolerance_m = tolerance_m
        self.model: Estimator = clone(estimator).set_params(layout=rig.layout())
        self.model.fit(self.survey_rss, self.survey_m)

    def errors_m(self, positions_m: FloatArray) -> FloatArray:
        """(40,): the horizontal error of a position for each reading."""
        return np.linalg.norm(positions_m[:, :2] - self.truth_m, axis=1)

    def require_near(self, positions_m: FloatArray, rows: slice = slice(None)) -> None:
        """Fail unless these rows' mean error is within the tolerance."""
        assert_array_less(self.errors_m(positions_m)[rows].mean(), self.tolerance_m, "mean error")


CHECKS: list[Callable[[ContractCase], None]] = []


def check_estimator(estimator: Estimator, tolerance_m: float = 0.3) -> None:
    """Run every check on a copy of `estimator`. Raises `AssertionError`, naming those that fail."""
    case, failures = ContractCase(estimator, tolerance_m), []
    for check in CHECKS:
        try:
            check(case)
        except Exception as error:  # One failure should not hide the others.
            failures.append(f"{check.__name__}: {str(error).strip() or repr(error)}")
    if failures:
        raise AssertionError("\n\n".join([f"{estimator.method} breaks the contract:", *failures]))


def _check(function: Callable[[ContractCase], None]) -> Callable[[ContractCase], None]:
    CHECKS.append(function)
    return function


@contextmanager
def _refused(cause: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if cause in str(error):
            return
        raise
    raise AssertionError(f"expected an InputError that says {cause!r}")


@_check
def it_locates_new_points_in_the_shape_of_y(case: ContractCase) -> None:
    fixes = case.model.locate(case.rss, time_s=np.arange(40.0))
    case.require_near(fixes.position_m)
    assert_array_equal(fixes.time_s, np.arange(40))
    assert_array_equal(fixes.position_m[:, 2], 0)
    assert_array_equal(case.model.predict(case.rss), fixes.position_m[:, :2])


@_check
def its_error_bars_hold_the_truth(case: ContractCase) -> None:
    fixes = case.model.locate(case.rss)
    assert_array_less(0.85, np.mean(case.errors_m(fixes.position_m) < fixes.r95_m), "coverage")


@_check
def unfitted_fails_clearly(case: ContractCase) -> None:
    fresh = clone(case.model)
    for use in (fresh.predict, fresh.locate, lambda _: fresh.to_state()):
        with _refused("not fitted"):
            use(case.rss)


@_check
def a_refit_repeats_and_three_columns_give_three(case: ContractCase) -> None:
    again = copy.deepcopy(case.model).fit(case.survey_rss, np.pad(case.survey_m, ((0, 0), (0, 1))))
    assert_allclose(again.predict(case.rss), case.model.locate(case.rss).position_m, atol=1e-9)


@_check
def splitting_a_batch_changes_nothing(case: ContractCase) -> None:
    rss = np.tile(case.rss, (103, 1))
    rss[5, 2] = rss[20] = np.nan
    whole = case.model.locate(rss)
    for row in [*range(40), *range(4090, 4105)]:
        last = case.model.locate(rss[max(row + 1 - case.model.history, 0) : row + 1])[-1]
        assert_equal(last.status.value, whole.status[row])
        assert_allclose(last.position_m, whole.position_m[row], atol=1e-6)


@_check
def a_saved_model_answers_alike(case: ContractCase) -> None:
    with tempfile.TemporaryDirectory() as folder:
        save_model(case.model, Path(folder, "model.h5"))
        loaded = load_model(Path(folder, "model.h5"))
    assert_equal(loaded.summary(), case.model.summary())
    assert_equal(loaded.predict(case.rss), case.model.predict(case.rss))
    assert_equal(loaded.locate(case.rss).columns(), case.model.locate(case.rss).columns())


@_check
def it_works_in_cross_val_score(case: ContractCase) -> None:
    folds = KFold(2, shuffle=True, random_state=0)
    scores = cross_val_score(
        case.model, case.survey_rss, case.survey_m, cv=folds, error_score="raise"
    )
    assert_array_less(0.5, scores, "R²")


@_check
def a_row_that_cannot_be_trusted_gets_a_status(case: ContractCase) -> None:
    for factors, statuses in _UNTRUSTED_ROWS:
        rss = case.rss.copy()
        rss[1::2] *= factors
        with warnings.catch_warnings(action="error"):
            fixes = case.model.locate(rss)
        assert_equal(set(fixes.status[1::2]) - statuses, set(), f"RSS times {factors}")
        assert_array_equal(fixes.position_m[1::2], np.nan)
        case.require_near(fixes.position_m, slice(None, None, 2))


@_check
def a_blocked_led_never_gives_a_wrong_position(case: ContractCase) -> None:
    for left in (0, 0.01, 0.2):
        errors_m = case.errors_m(case.model.predict(case.rss * [1, left, 1, 1]))
        assert_array_less(np.nan_to_num(errors_m), max(0.25, case.tolerance_m), f"{left} left")


@_check
def an_empty_cell_is_still_located(case: ContractCase) -> None:
    rss = case.rss.copy()
    rss[np.arange(40), np.arange(40) % 4] = np.nan
    case.require_near(case.model.predict(rss))


@_check
def flags_become_statuses_and_leds_match_by_name(case: ContractCase) -> None:
    flags = np.zeros((40, 4), np.uint8)
    flags[1, 0], flags[2] = Flag.CLIPPED, Flag.GAP
    flags[3, :2], flags[4] = Flag.TONE_MISSING, Flag.TOO_SHORT
    readings = Readings(("l4", "l3", "l2", "l1"), case.rss[:, ::-1], flags)
    fixes = case.model.locate_readings(readings)
    assert_array_equal(fixes.status[:5], ["ok", "clipped", "gap", "blocked", "bad-reading"])
    case.require_near(fixes.position_m, slice(5, None))
    with _refused("L1"):
        case.model.locate_readings(replace(readings, names=("l4", "l3", "l2", "other")))


@_check
def no_rows_give_no_rows_and_a_wrong_shape_is_refused(case: ContractCase) -> None:
    assert_equal(case.model.predict(np.empty((0, 4))).shape, (0, 2))
    with _refused("3 columns"):
        case.model.predict(np.ones((2, 3)))


@_check
def training_refuses_an_impossible_reading_by_name(case: ContractCase) -> None:
    for value in (-0.3, np.inf):
        rss = case.survey_rss.copy()
        rss[6, 2] = value
        with _refused("reading 7 of LED L3"):
            clone(case.model).fit(rss, case.survey_m)


@_check
def it_trains_on_a_survey_with_a_floor_and_empty_cells(case: ContractCase) -> None:
    floor = np.quantile(case.survey_rss, 0.1)
    rss = np.maximum(case.survey_rss, floor)
    rss[[3, 14, 22], [0, 2, 3]] = np.nan
    found_m = clone(case.model).fit(rss, case.survey_m).predict(np.maximum(case.rss, floor))
    assert_array_less(case.errors_m(found_m).mean(), max(0.2, case.tolerance_m), "mean error")
