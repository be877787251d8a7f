"""What the methods that learn a position straight from RSS have in common."""

import logging

import numpy as np
from numpy.typing import NDArray

from lifilab.core.fixes import Fixes
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.inputs import MIN_LEDS, make_fixes
from lifilab.positioning.light_map import LightMap
from lifilab.positioning.points import group_means, point_numbers
from lifilab.support.arrays import FloatArray
from lifilab.support.progress import Progress

MIN_POINTS = 4
_DARK_SHARE = 0.002
_LEAST_DEVIATION = 0.05
_LEVEL_M = 0.005
_log = logging.getLogger(__name__)


class Learned(Estimator):
    """Regression from standardised log RSS, on readings that the survey's light map accepts.

    A method fills in `_learn` and `_regress`. Their targets are positions, centred and scaled
    alike on every axis; z is one of them only where the survey's height varies.
    """

    light_map_: LightMap

    def _learn(self, features: FloatArray, targets: FloatArray, progress: Progress) -> None:
        """One row for each training point: the mean of its readings."""
        raise NotImplementedError

    def _regress(self, features: FloatArray) -> FloatArray:
        raise NotImplementedError

    def _power(self, rss: FloatArray, positions_m: FloatArray) -> float:
        """The power of RSS that the method reads; 0 stands for the logarithm."""
        return 0.0

    def _fit(self, survey: Readings, progress: Progress) -> None:
        self._learn(*self._prepare(survey), progress)

    def _locate(self, readings: Readings) -> Fixes:
        _, targets, status = self._each_frame(readings.rss)
        return make_fixes(self._positions(targets), status)

    def _each_frame(self, rss: FloatArray) -> tuple[FloatArray, FloatArray, NDArray[np.str_]]:
        """Each row's features, regressed target and status."""
        rss = rss if self.used_.all() else rss[:, self.used_]
        whole, status = self.light_map_.complete(rss)
        features = self._features(whole)
        targets = self._regress(features)
        self.light_map_.judge(rss, self._positions(targets), status)
        return features, targets, status

    def _prepare(self, survey: Readings) -> tuple[FloatArray, FloatArray]:
        """Learn the light map and the scales, and return each point's features and targets."""
        rss, positions = self._labelled(survey)
        points = point_numbers(positions)
        if (count := points.max(initial=-1) + 1) < MIN_POINTS:
            raise InputError(
                f"{self.method} needs good readings at {MIN_POINTS} points or more, "
                f"and the data has {count}"
            )
        if unread := ", ".join(np.array(survey.names)[~self.used_]):
            _log.warning("LED %s has no good reading at any training point: left out", unread)
        self.light_map_ = LightMap.of_survey(rss, positions)
        rss, positions = group_means(rss, points), group_means(positions, points)
        rss = np.where(np.isnan(rss), self.light_map_.expected_rss(positions), rss)
        self.unit_rss_ = float(np.median(rss.max(axis=1)))
        self.power_ = self._power(rss / self.unit_rss_ + _DARK_SHARE, positions)
        levels = self._levels(rss)
        if (np.ptp(levels, axis=0) > _LEAST_DEVIATION).sum() < 2:
            raise InputError(f"{self.method} needs 2 LEDs or more whose RSS changes with position")
        self.feature_mean_ = levels.mean(axis=0)
        self.feature_scale_ = np.maximum(levels.std(axis=0), _LEAST_DEVIATION)
        self.axes_ = 3 if np.ptp(positions[:, 2]) > _LEVEL_M else 2
        self.centre_m_ = positions.mean(axis=0)
        self.scale_m_ = float(np.sqrt(positions[:, : self.axes_].var(axis=0).sum() / 2))
        return self._features(rss), self._targets(positions)

    def _labelled(self, survey: Readings) -> tuple[FloatArray, FloatArray]:
        assert survey.positions_m is not None
        known = ~np.isnan(survey.positions_m[:, 0])
        if not known.any():
            raise InputError(f"{self.method} needs training points, and no row has an x and a y")
        present = ~np.isnan(survey.rss)
        self.used_ = present[known].any(axis=0)
        known &= (present.sum(axis=1) >= min(MIN_LEDS, self.used_.sum())) & (survey.rss > 0).any(1)
        return survey.rss[np.ix_(known, self.used_)], survey.positions_m[known]

    def _levels(self, rss: FloatArray) -> FloatArray:
        logs = np.log((rss / self.unit_rss_ + _DARK_SHARE).astype(np.float32))
        return np.exp(self.power_ * logs) / self.power_ if self.power_ else logs

    def _features(self, rss: FloatArray) -> FloatArray:
        features = self._levels(rss)
        features -= self.feature_mean_
        features /= self.feature_scale_
        return features

    def _targets(self, positions_m: FloatArray) -> FloatArray:
        return (positions_m - self.centre_m_)[..., : self.axes_] / self.scale_m_

    def _positions(self, targets: FloatArray) -> FloatArray:
        positions = np.empty((len(targets), 3))
        positions[:, 2] = self.centre_m_[2]
        for axis in range(self.axes_):
            positions[:, axis] = targets[:, axis] * self.scale_m_ + self.centre_m_[axis]
        return positions
