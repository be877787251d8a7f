"""Calibrating from readings at known points."""

from dataclasses import dataclass, replace

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.errors import InputError
from lifilab.positioning.calibrated import findings
from lifilab.positioning.calibrated.build import room_grid, tabulate
from lifilab.positioning.calibrated.calibration import (
    MOST_POINTS,
    SURVEY,
    Calibration,
    extent_of,
    require_below,
)
from lifilab.positioning.calibrated.detail import add_detail
from lifilab.positioning.calibrated.fit import Fit, fit_lamps
from lifilab.positioning.calibrated.points import SurveyPoints, representatives
from lifilab.positioning.calibrated.spreads import Spreads
from lifilab.positioning.calibrated.start import Start, first_fit
from lifilab.positioning.calibrated.table import LightTable
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray, IntArray
from lifilab.support.progress import Progress

_LEAST_POINTS, _LEAST_WITHOUT_LAYOUT = 3, 6
_LEVEL = 0.03  # Heights within this share of the LEDs' height are one height.
# In r95: for a point that the fit already suspects, and for one of a whole large survey.
_SUSPECT_RADII, _ANY_RADII = 1.5, 2.5
_LEAST_TYPO = 0.02  # Of the LEDs' height.


@dataclass(frozen=True, eq=False)
class Survey:
    points: SurveyPoints
    layout: Layout
    height_m: float
    solve_height: bool
    seed: int
    progress: Progress

    def calibrate(self) -> Calibration:
        """Fit without the points that look wrong, see which really are, and refit if need be."""
        points = self.points
        self._require_enough(points)
        require_below(self.layout, self.height_m)
        left_out = _far_away(points.positions_m, self.layout)
        sample = self._sample(left_out)
        start = first_fit(points.take(sample), self.layout, self.height_m)
        odd = start.misfits > max(5 * float(np.median(start.misfits)), 0.15)
        left_out[sample[odd]] = True
        if left_out.any():
            sample = self._sample(left_out)
            start = first_fit(points.take(sample), self.layout, self.height_m)
        fit, table = self._fit(start, sample, left_out)

        suspects = np.full(len(points), len(points) > len(sample)) | left_out
        suspects[sample] |= _strained(fit)
        wrong, told = self._check(suspects, left_out, table, ~start.dead)
        if len(points) <= MOST_POINTS and (wrong != left_out).any():
            sample = self._sample(wrong)
            start = first_fit(points.take(sample), self.layout, self.height_m)
            fit, table = self._fit(start, sample, wrong)
            told = self._check(wrong, wrong, table, ~start.dead)[1]
        findings.require_explained(fit)
        warnings = (*findings.of_leds(start, fit, self.layout), *told)
        count = int(np.sum(~wrong))
        return Calibration(SURVEY, fit, table, ~start.dead, start.sources, count, warnings)

    def _require_enough(self, points: SurveyPoints) -> None:
        placed = np.isfinite(self.layout.positions_m).all()
        least = _LEAST_POINTS if placed else _LEAST_WITHOUT_LAYOUT
        places = len(np.unique(points.positions_m[:1000].round(3), axis=0))
        if places < least:
            advice = "" if placed else f", or {_LEAST_POINTS} and the LEDs' positions"
            raise InputError(
                f"calibrating needs {least} different points{advice}; there are {places}"
            )

    def _sample(self, left_out: BoolArray) -> IntArray:
        kept = np.flatnonzero(~left_out)
        self._require_enough(self.points.take(kept))
        return kept[representatives(self.points.positions_m[kept], MOST_POINTS, self.seed)]

    def _fit(self, start: Start, sample: IntArray, left_out: BoolArray) -> tuple[Fit, LightTable]:
        live = ~start.dead
        findings.require_light(start, self.layout)
        prior, units = start.lamps(self.height_m)
        points = self.points.of_leds(live, units)
        spreads = Spreads.usual(prior, self.height_m, start.free[live])
        fit = fit_lamps(points.take(sample), prior, spreads, start.fov_deg, self.progress)
        points = points.take(~left_out)
        heights = points.positions_m[:, 2]
        if np.ptp(np.quantile(heights, [0.02, 0.98])) < _LEVEL * spreads.drop_m:
            heights = np.array([self.height_m])
        extent = extent_of(fit, self.layout, points.positions_m, heights, self.solve_height)
        table = tabulate(fit, room_grid(fit, extent), extent, units, start.fov_deg)
        table = replace(table, inflation=_inflation(fit))
        if len(points) > len(sample):
            table = add_detail(table, fit, extent, points, self.seed, self.progress)
        return fit, table

    def _check(
        self, suspects: BoolArray, left_out: BoolArray, table: LightTable, live: BoolArray
    ) -> tuple[BoolArray, list[str]]:
        """Which points are wrong, and what to tell the user about them."""
        wrong = np.zeros(len(suspects), bool)
        if not suspects.any():
            return wrong, []
        points = self.points.take(suspects)
        fixes = table.locate(points.rss[live].T, points.normals)
        gaps = np.linalg.norm(fixes.position_m - points.positions_m, axis=1)
        drop = float(np.median(table.leds_m[:, 2]) - self.height_m)
        radii = _ANY_RADII if suspects.all() else _SUSPECT_RADII
        mistyped = gaps > np.maximum(radii * _radii(fixes), _LEAST_TYPO * drop)
        wrong[suspects] = mistyped | (left_out[suspects] & ~fixes.located)
        order = np.argsort(-np.nan_to_num(gaps))
        order = order[wrong[suspects][order]]
        return wrong, findings.of_points(points.take(order), fixes.position_m[order])


def _radii(fixes: Fixes) -> FloatArray:
    return np.hypot(fixes.r95_m, 2 * np.sqrt(fixes.covariance_m2[:, 2, 2]))


def _far_away(positions_m: FloatArray, layout: Layout) -> BoolArray:
    """Points above an LED, or far from the others and the LEDs, as after a slipped decimal."""
    leds = layout.positions_m[np.isfinite(layout.positions_m).all(axis=1)]
    corners = np.vstack([np.quantile(positions_m, [0.15, 0.85], axis=0), leds])
    low, high = corners.min(axis=0), corners.max(axis=0)
    outside = np.abs(positions_m - np.clip(positions_m, low, high)).max(axis=1)
    return (outside > 1.5 * np.max(high - low)) | (
        positions_m[:, 2] >= leds[:, 2].min(initial=np.inf)
    )


def _strained(fit: Fit) -> BoolArray:
    """Points that the fit had to set loose, or several of whose readings it had to doubt."""
    doubted = fit.points.lit & (fit.doubt > 10 * fit.posterior.noise)
    return (fit.slack > 0) | (doubted.sum(axis=0) >= 2)


def _inflation(fit: Fit) -> float:
    """Widens covariances, since few points underrate the noise, and real errors have long tails."""
    surprise = np.mean(np.minimum(fit.left_out_sigmas(), 5) ** 2) / 2
    count = len(fit.points)
    belief = count / (count + 30)  # The surprise of a few points is mostly chance.
    return float((0.72 + 2.05 / np.sqrt(count)) * np.clip(surprise, 0.5, 1.5) ** belief)
