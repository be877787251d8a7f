"""Calibrating a floor: from a survey, or from the gains that its layout states."""

from dataclasses import dataclass, replace

import numpy as np

from lifilab.core.fixes import Fixes, Status
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.calibration import STATED, SURVEY
from lifilab.positioning.calibrated.fit import findings, sanity
from lifilab.positioning.calibrated.fit.optimise import unfitted
from lifilab.positioning.calibrated.fit.points import (
    SurveyPoints,
    gather,
    is_labelled,
    representatives,
    surveyed_height,
)
from lifilab.positioning.calibrated.fit.tabulate import Extent, distinct_heights
from lifilab.positioning.calibrated.fit.validation import LeftOut, interleaved_folds, validate
from lifilab.positioning.calibrated.locate.solver import Solver
from lifilab.positioning.calibrated.model.lamps import GAIN
from lifilab.positioning.calibrated.model.receiver import Photodiodes
from lifilab.positioning.calibrated.shared import constants as shared
from lifilab.positioning.calibrated.shared.floor import Floor
from lifilab.positioning.calibrated.shared.posterior import USUAL_LOG_SDS, SharedFit
from lifilab.positioning.calibrated.shared.start import best_beam, nominal_lamps
from lifilab.positioning.calibrated.shared.windows import (
    FloorFit,
    Window,
    fit_window,
    usual_priors,
    windows_of,
)
from lifilab.positioning.inputs import SenselessSurvey
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray, IntArray
from lifilab.support.progress import Progress, Step, silent


def calibrate_floor(
    survey: Readings, layout: Layout, height_m: float, in_3d: bool, seed: int, progress: Progress
) -> Floor:
    """From the rows of `survey` that have positions or, with none, from the layout's gains."""
    if not np.isfinite(layout.positions_m).all():
        raise InputError("where LEDs share signals, calibrating needs every LED's position")
    if is_labelled(survey):
        if len(Photodiodes.nominal(layout)) > 1:
            raise InputError("where LEDs share signals, a survey must be made with one detector")
        points, surveyed_m = gather(survey), surveyed_height(survey, height_m)
        level_m = shared.LEVEL * (float(np.median(layout.positions_m[:, 2])) - surveyed_m)
        is_flat = len(distinct_heights(points.positions_m, surveyed_m, level_m)) == 1 and not in_3d
        if is_flat and surveyed_m != height_m:
            raise InputError(
                f"where LEDs share signals, a survey at z = {surveyed_m:g} m cannot locate at "
                f"{height_m:g} m; state no height, or solve for it",
                setting="height_m",
            )
        return _Survey(layout, surveyed_m, in_3d, seed).calibrate(points, progress)
    if not layout.calibrated:
        raise InputError(
            "where LEDs share signals, calibrating needs surveyed points (x and y columns) or "
            "every LED's gain"
        )
    return _from_stated(layout, height_m, in_3d)


def _from_stated(layout: Layout, height_m: float, in_3d: bool) -> Floor:
    sanity.require_below(layout, height_m)
    lamps, scale, _ = nominal_lamps(layout, height_m)
    hyper = usual_priors(lamps, height_m).scaled(const.STATED_FACTORS)
    hyper = replace(hyper, floor_log_sds=USUAL_LOG_SDS + np.log(shared.STATED_FLOOR_FACTORS))
    fit = SharedFit(**vars(unfitted(lamps, hyper, height_m)))
    photodiodes = Photodiodes.nominal(layout)
    in_3d = in_3d or len(photodiodes) > 1
    extent = _extent(layout.positions_m, np.array([height_m]), fit, layout, in_3d)
    grid = extent.grid(fit, hyper.reach_m / shared.NODES_PER_REACH)
    whole = FloorFit(grid, lamps, fit.points.positions_m)
    whole.add(fit, Window(np.zeros(1, int), 1))
    return replace(_floor(whole, fit, extent, scale, photodiodes), route=STATED, point_count=0)


@dataclass(frozen=True, eq=False)
class _Survey:
    layout: Layout
    height_m: float
    in_3d: bool
    seed: int

    def calibrate(self, points: SurveyPoints, progress: Progress) -> Floor:
        sanity.require_enough(points, self.layout)
        most = max(shared.POINTS_PER_LED * len(self.layout), shared.WINDOW_POINTS)
        self._require_sensible(points.take(representatives(points.positions_m, most, self.seed)))
        sanity.require_below(self.layout, self.height_m)
        astray = sanity.far_away(points.positions_m, self.layout)
        told = findings.of_points(points.take(astray), np.full((astray.sum(), 3), np.nan))
        points = points.take(~astray)
        sample = representatives(points.positions_m, most, self.seed)
        floor = self._fit(points.take(sample), points.positions_m, progress)
        solver, left_out = self._validated(floor, points, sample, progress)
        return replace(
            floor,
            solver=solver,
            point_count=len(points),
            warnings=(*_findings(floor, self.layout), *told),
            left_out=left_out,
        )

    def _fit(
        self,
        points: SurveyPoints,
        area_m: FloatArray,
        progress: Progress,
        nodes_per_reach: float = shared.NODES_PER_REACH,
    ) -> Floor:
        """With a table that covers the places `area_m`."""
        windows, nominal = windows_of(points.positions_m), nominal_lamps(self.layout, self.height_m)
        progress(Step("Calibrating", 0, len(windows)))
        lamps, scale, _ = best_beam(points.take(windows[0].points), nominal.lamps)
        signals = len(points.floors)
        points = points.of_leds(np.ones(signals, bool), np.full(signals, scale))
        hyper = usual_priors(lamps, self.height_m).scaled(shared.FIRST_FACTORS)
        first = fit_window(points.take(windows[0].points), lamps, hyper, shared.ROUNDS, self.seed)

        heights = distinct_heights(area_m, self.height_m, shared.LEVEL * hyper.drop_m)
        extent = _extent(area_m, heights, first, self.layout, self.in_3d)
        grid = extent.grid(first, hyper.reach_m / nodes_per_reach)
        whole = FloorFit(grid, lamps, points.positions_m)
        whole.add(first, windows[0])
        for done, window in enumerate(windows[1:], 1):
            progress(Step("Calibrating", done, len(windows)))
            some = points.take(window.points)
            whole.add(fit_window(some, lamps, first.hyper, shared.WARM_ROUNDS, self.seed), window)
        progress(Step("Calibrating", len(windows), len(windows)))
        return _floor(whole, first, extent, scale, Photodiodes.nominal())

    def _validated(
        self, floor: Floor, points: SurveyPoints, sample: IntArray, progress: Progress
    ) -> tuple[Solver, LeftOut]:
        """The final solver, and how points are located by models that were made without them."""

        def refit_without(part: IntArray) -> Fixes:
            rest, left = points.take(np.setdiff1d(sample, part)), points.take(part)
            refit = self._fit(rest, points.positions_m, silent, shared.REFIT_NODES_PER_REACH)
            return refit.solver.bare_fixes(left.single_rss.T, left.normals)

        folds = interleaved_folds(len(sample), shared.FOLDS)
        folds = folds[:1] if len(sample) > shared.MAX_FOLDED_POINTS else folds
        solver, places_m, fixes = validate(
            floor.solver, floor.fit, points, folds, sample, refit_without, self.seed, progress
        )
        # That a place has a double says nothing about the error bars of those that have none.
        if (telling := fixes.status != Status.AMBIGUOUS.value).any():
            solver = LeftOut.of(places_m[telling], fixes.rows(telling)).scale_error_bars(solver)
        return solver, LeftOut.of(places_m, fixes)

    def _require_sensible(self, points: SurveyPoints) -> None:
        """Refuse a receiver that never moved, and coordinates that are not those of the lamps."""
        points = points.take(representatives(points.positions_m, shared.SANITY_POINTS, self.seed))
        sanity.require_moved(points)
        lamps = nominal_lamps(self.layout, self.height_m).lamps

        def cost(places_m: FloatArray) -> float:
            return best_beam(replace(points, positions_m=places_m), lamps).cost

        def follows(places_m: FloatArray) -> bool:
            """Whether the readings fit these places clearly better than they fit each other's."""
            order = np.random.default_rng(self.seed).permutation(len(points))
            shuffled = np.empty_like(places_m)
            shuffled[order] = places_m[np.roll(order, 1)]
            return cost(places_m) < cost(shuffled) - shared.CLEARLY_BETTER

        cause, places_m = min(sanity.slips(points.positions_m).items(), key=lambda at: cost(at[1]))
        if cost(places_m) < cost(points.positions_m) - shared.CLEARLY_BETTER and follows(places_m):
            raise SenselessSurvey(f"the survey does not match the LEDs' positions: {cause}")
        if not follows(points.positions_m):
            raise InputError(
                "the readings do not follow the points' coordinates and the layout. Check the "
                "order of the rows, the units and each LED's signal"
            )


def _extent(
    places_m: FloatArray, heights_m: FloatArray, fit: SharedFit, layout: Layout, in_3d: bool
) -> Extent:
    """A floor's margin does not grow with its size."""
    extent = Extent.around(places_m, heights_m, fit, layout, in_3d)
    return replace(extent, margin_m=min(extent.margin_m, fit.hyper.reach_m / 2))


def _floor(
    whole: FloorFit, first: SharedFit, extent: Extent, scale: float, photodiodes: Photodiodes
) -> Floor:
    fit, table = whole.finish(first, extent, scale)
    return Floor(
        SURVEY,
        fit,
        Solver(table, photodiodes),
        np.ones(len(table.scales), bool),
        len(whole.points_m),
        (),
        parameter_variances=whole.parameter_variances,
        points_m=whole.points_m,
        signal_residuals=whole.residuals,
    )


def _findings(floor: Floor, layout: Layout) -> list[str]:
    """About the lamps that are far dimmer than the others, or far from their stated places."""
    fit, told = floor.fit, []
    changes = fit.lamps.parameters[:, GAIN] - fit.prior.parameters[:, GAIN]
    shares = np.exp(changes - np.median(changes))
    for name, share, place, given in zip(
        layout.names, shares, fit.lamps.positions_m, layout.positions_m, strict=True
    ):
        if share < shared.DIM_LAMP:
            told.append(f"LED {name} gives {share:.0%} of the usual light: it is dim or blocked")
        else:
            told += findings.of_place(name, place, given, fit.hyper.drop_m)
    return told[: const.POINTS_NAMED]
