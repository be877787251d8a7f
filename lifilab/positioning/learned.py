"""What the methods that learn a position straight from RSS have in common."""

import logging
from dataclasses import dataclass

import numpy as np

from lifilab.core.fixes import Fixes, Status
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.inputs import MIN_LEDS, make_fixes
from lifilab.positioning.migration import learned_from_version_1
from lifilab.positioning.points import group_means, point_numbers
from lifilab.support.arrays import BoolArray, FloatArray
from lifilab.support.progress import Progress
from lifilab.support.state import State

_MIN_POINTS = 4
_DARK_SHARE = 0.002  # Of the usual brightest reading. It keeps the logarithm of zero finite.
_LEAST_DEVIATION = 0.05  # An LED that varies less is not stretched, which would amplify its noise.
_LEVEL_M = 0.005  # Points whose heights differ by less are at one height.


@dataclass(frozen=True, eq=False)
class Scaling:
    """Between RSS and features, and between positions and targets.

    A feature is the standardised logarithm, or `power`, of one of the `used` columns. Targets are
    positions, centred and scaled alike on each of their two or three `axes`.
    """

    used: BoolArray
    unit_rss: float
    power: float
    feature_mean: FloatArray
    feature_scale: FloatArray
    axes: int
    centre_m: FloatArray
    scale_m: float

    def features(self, rss: FloatArray) -> FloatArray:
        """(rows, used columns), from the RSS of those columns."""
        return (_levels(rss / self.unit_rss, self.power) - self.feature_mean) / self.feature_scale

    def targets(self, positions_m: FloatArray) -> FloatArray:
        """(..., axes), from positions (..., 3)."""
        return (positions_m - self.centre_m)[..., : self.axes] / self.scale_m

    def positions(self, targets: FloatArray) -> FloatArray:
        """(rows, 3) in metres, from targets (rows, axes)."""
        return self.centre_m + self.scale_m * np.pad(targets, ((0, 0), (0, 3 - self.axes)))


class Learned(Estimator):
    """Regression from standardised log RSS to position.

    A method fills in `_learn` and `_regress`. Features are (rows, columns), and never NaN: an
    empty cell is filled from the check. Targets are (rows, 2), or (rows, 3) where the survey's
    height varies.
    """

    fills_gaps = True
    _SHARED = (*Estimator._SHARED, "scaling_")

    scaling_: Scaling

    def _learn(self, features: FloatArray, targets: FloatArray, progress: Progress) -> None:
        """One row for each training point: the mean of its readings."""
        raise NotImplementedError

    def _regress(self, features: FloatArray) -> FloatArray:
        """The targets for each row of features."""
        raise NotImplementedError

    def _power(self, rss: FloatArray, positions_m: FloatArray) -> float:
        """The power of RSS that the method reads; 0 stands for the logarithm."""
        return 0.0

    def _fit(self, survey: Readings, progress: Progress) -> None:
        self._learn(*self._prepare(survey), progress)

    def _locate(self, readings: Readings) -> Fixes:
        _, targets, whole = self._each_frame(readings.rss)
        return self._fixes(targets, whole)

    def _each_frame(self, rss: FloatArray) -> tuple[FloatArray, FloatArray, BoolArray]:
        """Each row's features and regressed target, and whether it had every reading."""
        features = self.scaling_.features(rss[:, self.scaling_.used])
        whole = ~np.isnan(features.sum(axis=1))
        features[~whole] = 0
        return features, np.asarray(self._regress(features), float), whole

    def _fixes(self, targets: FloatArray, whole: BoolArray) -> Fixes:
        status = np.where(whole, Status.OK.value, Status.TOO_FEW_LEDS.value)
        return make_fixes(self.scaling_.positions(targets), status)

    def _prepare(self, survey: Readings) -> tuple[FloatArray, FloatArray]:
        """Learn the scaling, and return each point's features and targets."""
        rss, positions, used = self._points(survey)
        unit_rss = float(np.median(rss.max(axis=1)))
        power = self._power(rss / unit_rss + _DARK_SHARE, positions)
        levels = _levels(rss / unit_rss, power)
        if (np.ptp(levels, axis=0) > _LEAST_DEVIATION).sum() < 2:
            raise InputError(f"{self.method} needs 2 LEDs or more whose RSS changes with position")
        axes = 3 if np.ptp(positions[:, 2]) > _LEVEL_M else 2
        self.scaling_ = Scaling(
            used=used,
            unit_rss=unit_rss,
            power=power,
            feature_mean=levels.mean(axis=0),
            feature_scale=np.maximum(levels.std(axis=0), _LEAST_DEVIATION),
            axes=axes,
            centre_m=positions.mean(axis=0),
            scale_m=float(np.sqrt(positions[:, :axes].var(axis=0).sum() / 2)),
        )
        return self.scaling_.features(rss), self.scaling_.targets(positions)

    def _points(self, survey: Readings) -> tuple[FloatArray, FloatArray, BoolArray]:
        """Each point's mean RSS in the columns that are used, its position, and those columns."""
        assert survey.positions_m is not None
        known = ~np.isnan(survey.positions_m[:, 0])
        if not known.any():
            raise InputError(f"{self.method} needs training points, and no row has an x and a y")
        present = ~np.isnan(survey.rss)
        used = present[known].sum(axis=0) > 0
        known &= (present.sum(axis=1) >= min(MIN_LEDS, used.sum())) & (survey.rss > 0).any(axis=1)
        points = point_numbers(survey.positions_m[known])
        if (count := points.max(initial=-1) + 1) < _MIN_POINTS:
            raise InputError(
                f"{self.method} needs good readings at {_MIN_POINTS} points or more, "
                f"and the data has {count}"
            )
        if unread := ", ".join(np.array(survey.names)[~used]):
            message = "LED %s has no good reading at any training point: left out"
            logging.getLogger(__name__).warning(message, unread)
        rss = group_means(survey.rss[np.ix_(known, used)], points)
        positions = group_means(survey.positions_m[known], points)
        if np.isnan(rss).any():
            # Most often a reading is missing because it was too weak.
            filling = np.nanmin(rss, axis=0)
            if self.check_:
                expected = self.check_.expected_rss(positions)[:, used]
                filling = np.where(np.isnan(expected), filling, expected)
            rss = np.where(np.isnan(rss), filling, rss)
        return rss, positions, used

    def _from_version_1(self, state: State) -> State:
        return learned_from_version_1(self, super()._from_version_1(state))


def _levels(relative_rss: FloatArray, power: float) -> FloatArray:
    logs = np.log(relative_rss + _DARK_SHARE)
    return np.exp(power * logs) / power if power else logs
