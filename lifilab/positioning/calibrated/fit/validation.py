"""Error bars from points that a fit never saw: which to hold back, and what they showed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.fit.detail import add_detail
from lifilab.positioning.calibrated.fit.optimise import Fit
from lifilab.positioning.calibrated.fit.points import SurveyPoints
from lifilab.positioning.calibrated.locate.solver import Solver
from lifilab.positioning.points import squared_distances
from lifilab.positioning.uncertainty import ROUND_SIGMAS
from lifilab.support.arrays import BoolArray, FloatArray, IntArray
from lifilab.support.progress import Progress, Step


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Points (points, 3), and how a model that was fitted without each one located it.

    `errors_m` (points, 2) is the fix less the truth, and `r95_m` what that model claimed before any
    scaling. Both are NaN where it gave no fix.
    """

    points_m: FloatArray
    errors_m: FloatArray
    r95_m: FloatArray

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty((0, 3)), np.empty((0, 2)), np.empty(0))

    @classmethod
    def of(cls, points_m: FloatArray, fixes: Fixes) -> Self:
        return cls(points_m, (fixes.position_m - points_m)[:, :2], fixes.r95_m)

    @property
    def distances_m(self) -> FloatArray:
        """The horizontal errors of the points that were located."""
        distances = np.linalg.norm(self.errors_m, axis=1)
        return distances[~np.isnan(distances)]

    def scale_error_bars(self, solver: Solver) -> Solver:
        """The solver, with r95 made to hold what these points showed, and a margin if few."""
        count, distances = len(self.r95_m), self.distances_m
        luck = self._independent_points() ** -0.5
        # Squared errors over the variance that was claimed: 1 on average if the claim is right.
        ratios = np.vecdot(self.errors_m, self.errors_m) / (2 * (self.r95_m / ROUND_SIGMAS) ** 2)
        total = np.fmin(ratios, const.MAX_ERROR_RATIO).sum() + const.TRUSTED_POINTS
        inflation = total / (count + const.TRUSTED_POINTS) * (1 + const.SCALE_MARGIN * luck)
        least_m = 0.0
        if len(distances):
            usual_m = np.minimum(distances, const.MAX_ERROR_MEDIANS * np.median(distances)).mean()
            least_m = usual_m * (const.LEAST_R95 + const.LEAST_R95_MARGIN * luck)
        return replace(solver, inflation=float(inflation), least_r95_m=float(least_m))

    def _independent_points(self) -> int:
        """A track is one occasion, and however long it is, it shows little of any other."""
        steps = np.linalg.norm(np.diff(self.points_m, axis=0), axis=1)
        spread = np.linalg.norm(self.points_m - self.points_m.mean(axis=0), axis=1)
        on_a_track = np.median(steps) < const.TRACK_STEP * np.median(spread)
        return min(len(spread), const.TRACK_POINTS) if on_a_track else len(spread)


def validate(
    solver: Solver,
    fit: Fit,
    points: SurveyPoints,
    folds: list[IntArray],
    sample: IntArray,
    refit_without: Callable[[IntArray], Fixes],
    seed: int,
    progress: Progress,
) -> tuple[Solver, FloatArray, Fixes]:
    """The final solver, and some points with their fixes by models that were made without them.

    `sample` says which `points` are in the fit. If enough others are left, they add detail and some
    are held back. Otherwise each of the `folds` of the sample is left out of a refit.
    """
    held = _held_back(len(points), sample, seed)
    if held.sum() >= const.MIN_HELD_BACK and len(solver.photodiodes) == 1:
        solver, fixes = add_detail(solver, fit, points, held, seed, progress)
        return solver, points.positions_m[held], fixes
    located = []
    for done, fold in enumerate(folds, 1):
        located.append(refit_without(sample[fold]))
        progress(Step("Refitting without each point", done, len(folds)))
    return solver, points.positions_m[sample[np.concatenate(folds)]], Fixes.joined(located)


def interleaved_folds(count: int, refits: int) -> list[IntArray]:
    """The points to leave out of each refit, from all over the survey."""
    return [np.flatnonzero(_blocks(count) % refits == fold) for fold in range(min(refits, count))]


def room_folds(count: int, in_stretches: bool) -> list[IntArray]:
    """As many folds as one room's survey can afford: a point in each if there are few."""
    refits = int(np.clip(const.REFIT_BUDGET // count, const.MIN_REFITS, count))
    if in_stretches:
        return np.array_split(np.arange(count), min(refits, const.TRACK_POINTS))
    return interleaved_folds(count, refits)


def is_thin_track(places_m: FloatArray, reach_m: float) -> bool:
    """Whether the points follow each other closely, and leave most of the ground around unseen.

    A point's neighbours then stand in for it, so whole stretches must be left out.
    """
    xy = places_m[:, :2] - (places_m[:, :2].min(axis=0) + places_m[:, :2].max(axis=0)) / 2
    side = np.abs(xy).max() * np.linspace(-1, 1, const.CANDIDATES_PER_SIDE)
    square = np.stack(np.meshgrid(side, side), axis=2).reshape(-1, 2)
    some = xy[:: len(xy) // const.MAX_HELD_BACK + 1]
    gap2 = np.median(squared_distances(square, some).min(axis=1))
    step2 = np.median(np.sum(np.diff(xy, axis=0) ** 2, axis=1))
    return bool(gap2 > max(step2, (const.UNSEEN_GAP * reach_m) ** 2))


def _held_back(count: int, fitted: IntArray, seed: int) -> BoolArray:
    """Of a large survey, points that are not among those `fitted`, to judge its detail by."""
    spare = np.delete(np.arange(count), fitted)
    ranks = np.random.default_rng(seed).permutation(const.BLOCKS)[_blocks(count)[spare]]
    wanted = min(int(const.HELD_BACK_SHARE * count), const.MAX_HELD_BACK)
    return np.isin(np.arange(count), spare[np.argsort(ranks, kind="stable")[:wanted]])


def _blocks(count: int) -> IntArray:
    """Consecutive points go together, since on a track they share their errors."""
    return np.arange(count) * min(const.BLOCKS, count) // count
