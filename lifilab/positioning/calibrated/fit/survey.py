"""Calibrating from readings at known points."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lifilab.core.fixes import Fixes, Status
from lifilab.errors import InputError
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.calibration import SURVEY, Calibration
from lifilab.positioning.calibrated.fit import findings, sanity
from lifilab.positioning.calibrated.fit.detectors import DetectorSurvey, split_by_detector
from lifilab.positioning.calibrated.fit.optimise import Fit, fit_lamps
from lifilab.positioning.calibrated.fit.points import SurveyPoints, representatives
from lifilab.positioning.calibrated.fit.start import Start, first_fit
from lifilab.positioning.calibrated.fit.tabulate import Extent, distinct_heights, tabulate
from lifilab.positioning.calibrated.fit.validation import (
    LeftOut,
    is_thin_track,
    room_folds,
    validate,
)
from lifilab.positioning.calibrated.locate.solver import Solver
from lifilab.positioning.calibrated.model.hyperparameters import Hyperparameters
from lifilab.positioning.calibrated.model.receiver import Photodiodes
from lifilab.positioning.calibrated.model.wall_light import WallLight
from lifilab.positioning.inputs import make_fixes
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, IntArray
from lifilab.support.progress import Progress, silent


class Trial(NamedTuple):
    """A model that was fitted to the points in `sample`."""

    sample: IntArray
    start: Start
    fit: Fit
    solver: Solver

    @property
    def live_columns(self) -> BoolArray:
        return np.tile(~self.start.dead, len(self.solver.photodiodes))


@dataclass(frozen=True, eq=False)
class Survey:
    """What calibrating one room from surveyed points needs. `calibrate` does it."""

    points: SurveyPoints
    layout: Layout
    height_m: float
    solve_height: bool
    seed: int
    progress: Progress

    def calibrate(self, locating_height_m: float) -> Calibration:
        """It is fitted and tested at the points' own `height_m`, wherever it is to locate."""
        sanity.require_enough(self.points, self.layout)
        everything = np.ones(len(self.points), bool)
        sanity.require_sensible(self.points.take(self._sample(everything)), self.layout)
        sanity.require_below(self.layout, max(self.height_m, locating_height_m))
        trial, kept, told = self._without_wrong_points()
        thin = is_thin_track(self.points.positions_m[kept], trial.fit.hyper.reach_m)
        solver, left_out = self._validated(trial, np.flatnonzero(kept), thin)
        sanity.require_explained(self.points.take(trial.sample), trial.fit, left_out)
        start, solver = trial.start, left_out.scale_error_bars(solver)
        if thin:
            solver = replace(solver, inflation=solver.inflation * const.UNSEEN_INFLATION)
        if locating_height_m != self.height_m and not solver.table.grid.spans[2]:
            solver = _at_height(solver, trial, locating_height_m)
        warnings = (*findings.of_leds(start, trial.fit, self.layout), *told)
        count = int(kept.sum())
        return Calibration(SURVEY, trial.fit, solver, ~start.dead, count, warnings, left_out)

    def _without_wrong_points(self) -> tuple[Trial, BoolArray, list[str]]:
        """Fit without the points that look wrong, see which really are, and refit if need be."""
        kept = ~sanity.far_away(self.points.positions_m, self.layout)
        sample = self._sample(kept)
        misfits = self._start(sample)[0].misfits.reshape(-1, len(sample)).min(axis=0)
        kept[sample] = misfits <= max(const.ODD_MEDIANS * np.median(misfits), const.ODD_MISFIT)
        trial = self._fit(kept, self.progress)

        whole = len(trial.sample) == kept.sum()
        suspects = ~kept | (not whole)
        suspects[trial.sample] |= _strained(trial.fit).reshape(-1, len(trial.sample)).any(axis=0)
        wrong, told = self._check(suspects, ~kept, trial)
        if whole and (wrong == kept).any():
            trial = self._fit(~wrong, self.progress)
            told = self._check(wrong, wrong, trial)[1]
        return trial, ~wrong, told

    def _validated(self, trial: Trial, kept: IntArray, thin: bool) -> tuple[Solver, LeftOut]:
        """The final solver, and how points are located by models that were made without them."""
        live = trial.live_columns
        solver, places_m, fixes = validate(
            trial.solver,
            trial.fit,
            self.points.take(kept).of_leds(live, np.ones(live.sum())),
            room_folds(len(trial.sample), thin),
            np.flatnonzero(np.isin(kept, trial.sample)),
            lambda part: self._refit_without(kept[part], trial.sample),
            self.seed,
            self.progress,
        )
        return solver, LeftOut.of(places_m, fixes)

    def _refit_without(self, part: IntArray, sample: IntArray) -> Fixes:
        """From the very start, so that nothing that these points taught can help to locate them."""
        kept = np.isin(np.arange(len(self.points)), np.setdiff1d(sample, part))
        try:
            trial = self._fit(kept, silent, const.REFIT_NODES_PER_REACH)
        except InputError:
            return make_fixes(np.zeros((len(part), 3)), np.full(len(part), Status.NO_FIT.value))
        points = self.points.take(part)
        return trial.solver.bare_fixes(points.single_rss[trial.live_columns].T, points.normals)

    def _sample(self, kept: BoolArray) -> IntArray:
        rows, detectors = np.flatnonzero(kept), len(Photodiodes.nominal(self.layout))
        most = min(const.MAX_POINTS, max(const.MAX_DETECTOR_POINTS // detectors, const.MIN_POINTS))
        return rows[representatives(self.points.positions_m[rows], most, self.seed)]

    def _start(self, sample: IntArray) -> tuple[Start, DetectorSurvey]:
        split = split_by_detector(self.points.take(sample), self.layout, self._walls)
        return first_fit(split.points, self.layout, self.height_m), split

    @cached_property
    def _walls(self) -> WallLight | None:
        return WallLight.of(self.layout) if len(Photodiodes.nominal(self.layout)) > 1 else None

    def _fit(
        self, kept: BoolArray, progress: Progress, nodes_per_reach: float = const.NODES_PER_REACH
    ) -> Trial:
        sample = self._sample(kept)
        start, (points, photodiodes, walls) = self._start(sample)
        sanity.require_light(start.dead, self.points.take(sample), self.layout)
        (prior, scales), live = start.lamps(self.height_m), ~start.dead
        hyper = Hyperparameters.usual(prior, self.height_m, start.unplaced[live])
        fit = fit_lamps(points.of_leds(live, scales), prior, hyper, start.fov_deg, progress)
        places = self.points.positions_m[kept]
        in_3d = self.solve_height or len(photodiodes) > 1
        heights = distinct_heights(places, self.height_m, const.LEVEL * hyper.drop_m)
        extent = Extent.around(places, heights, fit, self.layout, in_3d)
        table = tabulate(fit, extent, scales, start.fov_deg, nodes_per_reach)
        walls = walls and walls.scaled(1 / scales, live)
        return Trial(sample, start, fit, Solver(table, photodiodes, walls=walls))

    def _check(
        self, suspects: BoolArray, left_out: BoolArray, trial: Trial
    ) -> tuple[BoolArray, list[str]]:
        """Which points are wrong, and what to tell the user about them."""
        wrong = np.zeros(len(suspects), bool)
        if not suspects.any():
            return wrong, []
        points = self.points.take(suspects)
        fixes = trial.solver.locate(points.rss[trial.live_columns].T, points.normals)[0]
        gaps = np.linalg.norm(fixes.position_m - points.positions_m, axis=1)
        radii = np.hypot(fixes.r95_m, 2 * np.sqrt(fixes.covariance_m2[:, 2, 2]))
        radii *= const.ANY_TYPO_RADII if suspects.all() else const.SUSPECT_TYPO_RADII
        mistyped = gaps > np.maximum(radii, const.LEAST_TYPO * trial.fit.hyper.drop_m)
        wrong[suspects] = mistyped | (left_out[suspects] & ~fixes.located)
        order = np.argsort(-np.nan_to_num(gaps))
        order = order[wrong[suspects][order]]
        return wrong, findings.of_points(points.take(order), fixes.position_m[order])


def _at_height(solver: Solver, trial: Trial, height_m: float) -> Solver:
    """Fine detail does not carry over to another height, and no left-out point has tested it."""
    table, area_m = solver.table, solver.table.area_m.copy()
    area_m[:, 2] = height_m
    table = tabulate(trial.fit, Extent(area_m, table.margin_m), table.scales, trial.start.fov_deg)
    inflation = max(solver.inflation, const.UNSEEN_INFLATION)
    return replace(solver, table=table, inflation=inflation, correction=None)


def _strained(fit: Fit) -> BoolArray:
    """Points whose position the fit had to free, or several of whose readings were outliers."""
    outliers = fit.points.lit & (fit.extra_variance > const.STRAINED * fit.posterior.noise)
    return (fit.extra_position_variance > 0) | (outliers.sum(axis=0) >= 2)
