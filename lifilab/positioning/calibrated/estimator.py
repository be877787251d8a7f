"""The `calibrated` method."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.fixes import Fixes, Status
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.optics.lambertian import UP
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated import state as stored
from lifilab.positioning.calibrated.calibration import Calibration, Light
from lifilab.positioning.calibrated.fit.points import (
    gather,
    is_labelled,
    representatives,
    surveyed_height,
)
from lifilab.positioning.calibrated.fit.start import DOWN
from lifilab.positioning.calibrated.fit.stated import from_stated
from lifilab.positioning.calibrated.fit.survey import Survey
from lifilab.positioning.calibrated.fit.walk import from_walk
from lifilab.positioning.calibrated.model.receiver import rotations as rotations_of
from lifilab.positioning.calibrated.model.receiver import tilts_of
from lifilab.positioning.calibrated.report.summary import CalibrationReport, make_report
from lifilab.positioning.calibrated.shared.calibrate import calibrate_floor
from lifilab.positioning.estimator import Estimator
from lifilab.positioning.points import reading_floors
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray, unit
from lifilab.support.limits import require_within
from lifilab.support.progress import Progress
from lifilab.support.state import State

if TYPE_CHECKING:
    from lifilab.rig.rig import Rig


class Calibrated(Estimator):
    """Fits a physical model of the light, and inverts it.

    It learns from surveyed points, with or without a layout; from an unlabelled walk and the LEDs'
    positions; or from nothing, if the layout has measured gains. It solves for height if
    `solve_height` is set, the points differ in height, or the receiver has several detectors.
    """

    method = "calibrated"
    needs_check = False
    weighs_snr = True
    state_version = 2

    calibration_: Calibration

    def __init__(
        self,
        layout: Layout | None = None,
        height_m: float | None = None,
        seed: int = 0,
        solve_height: bool = False,
    ) -> None:
        super().__init__(layout, height_m, seed)
        self.solve_height = solve_height

    def _fit(self, survey: Readings, progress: Progress) -> None:
        layout, height, solve = self._layout(), self.height_m_, self.solve_height
        if layout.shares_tones:
            self.calibration_ = calibrate_floor(survey, layout, height, solve, self.seed, progress)
        elif is_labelled(survey):
            surveyed = surveyed_height(survey, height)
            plan = Survey(gather(survey), layout, surveyed, solve, self.seed, progress)
            self.calibration_ = plan.calibrate(height)
        elif layout.calibrated:
            unknown = self.height_m is None and layout.height_m is None and height == 0
            floors = reading_floors(np.unique(survey.rss, axis=0))
            self.calibration_ = from_stated(layout, floors, height, solve or unknown)
        else:
            self.calibration_ = from_walk(survey, layout, height, solve, self.seed, progress)

    def _locate(self, readings: Readings) -> Fixes:
        return self.locate_with_shadows(readings)[0]

    def locate_with_shadows(self, screened: Readings) -> tuple[Fixes, BoolArray]:
        """For the check of another method: the fixes, and which set an LED aside as shadowed.

        The RSS must be in the model's own columns, and NaN or at least 0.
        """
        room = self.rig and self.rig.room
        room_m = np.array([room.origin_m, room.far_corner_m]) if room else None
        return self.calibration_.locate(screened, room_m)

    def _rows_at_once(self) -> int:
        return const.ROWS_AT_ONCE

    def _get_state(self) -> State:
        return {"calibration": stored.to_state(self.calibration_)}

    def _set_state(self, state: State) -> None:
        self.calibration_ = stored.from_state(state["calibration"])

    def _migrate(self, state: State, version: int) -> State:
        return {"calibration": stored.from_version_1(state["calibration_"])}

    @property
    def solves_height(self) -> bool:
        """Whether its fixes have a z of their own, and not the height that it was trained at."""
        self.require_fitted()
        return bool(self.calibration_.table.grid.spans[2])

    def candidate_places(self, readings: Readings) -> FloatArray:
        """(places, 3): the distinct positions that could explain one row, best first.

        An ambiguous reading has several, and one that fits nowhere has none.
        """
        from lifilab.positioning.calibrated.locate.verdict import plausible_places

        if len(readings) != 1:
            raise InputError(f"candidate places are for one reading, and there are {len(readings)}")
        if self.locate_readings(readings)[0].status not in (Status.OK, Status.AMBIGUOUS):
            return np.empty((0, 3))
        row, calibration = self.as_trained(readings), self.calibration_
        inputs = calibration.inputs(replace(row, rss=row.trusted_rss()))
        return plausible_places(calibration.solver.search(*inputs), calibration.table)

    def predict_light(self, positions_m: ArrayLike, rotations: ArrayLike | None = None) -> Light:
        """What each column should read at (poses, 3) in metres, and how sure that is.

        `rotations` (poses, 3, 3) turn the receiver's frame into the room's; with none it is level
        and faces along x. The result is smooth in both, so it ignores floors and the field of view.
        """
        places = self._places(positions_m)
        turns = _for_each(
            np.eye(3) if rotations is None else rotations, places, (3, 3), "rotations"
        )
        return self.calibration_.light(places, turns)

    def expected_rss(self, positions_m: ArrayLike, normals: ArrayLike | None = None) -> FloatArray:
        """(positions, columns): noiseless RSS at (x, y) or (x, y, z), NaN for a dead LED.

        The receiver faces along `normals`, (3,) or (positions, 3), or else up.
        """
        places = self._places(positions_m)
        facing = _for_each(UP if normals is None else normals, places, (3,), "normals")
        turns = rotations_of(tilts_of(unit(facing)))
        parts = len(places) * len(self.names_) // const.CELLS_AT_ONCE + 1
        poses = zip(np.array_split(places, parts), np.array_split(turns, parts), strict=True)
        return np.concatenate([self.calibration_.expected_rss(*pose) for pose in poses])

    def report(self) -> CalibrationReport:
        """Each LED's fitted values with their uncertainties, the residuals and any warnings."""
        self.require_fitted()
        return make_report(self.calibration_, self._layout().names)

    def to_rig(self, rig: "Rig | None" = None) -> "Rig":
        """`rig` with the fitted LEDs in it; with none, a simulated bench that has them."""
        from lifilab.positioning.calibrated.report.fitted_rig import fitted_rig

        return fitted_rig(self.calibration_, self.report(), self._layout(), rig)

    def suggest(self, count: int = 1, among: ArrayLike | None = None) -> FloatArray:
        """(count, 3): the points to measure next, best first.

        They are chosen `among` the places that the receiver can reach, or over the whole area.
        """
        self.require_fitted()
        require_within(count, const.MAX_SUGGESTIONS, "suggested points")
        places = self._open_floor() if among is None else self._places(among)
        if not 1 <= count <= len(places):
            raise InputError(f"cannot suggest {count} points out of {len(places)} places")
        places = places[representatives(places, const.CANDIDATES_PER_SIDE**2, self.seed)]
        return places[self.calibration_.most_useful(places, count)]

    def _open_floor(self) -> FloatArray:
        """A grid over the work area, or else over the points and the LEDs."""
        fit, layout = self.calibration_.fit, self._layout()
        corners = np.vstack([fit.points.positions_m, layout.positions_m])[:, :2]
        corners = corners if layout.area_m is None else layout.area_m
        low, high = np.nanmin(corners, axis=0), np.nanmax(corners, axis=0)
        xs, ys = np.linspace(low, high, const.CANDIDATES_PER_SIDE).T
        zs = np.unique(np.quantile(fit.points.positions_m[:, 2], [0, 0.5, 1]))
        zs = zs if self.solves_height else np.array([self.height_m_])
        return np.stack(np.meshgrid(xs, ys, zs), axis=3).reshape(-1, 3).round(3)

    def _places(self, positions_m: ArrayLike) -> FloatArray:
        self.require_fitted()
        places = np.atleast_2d(np.asarray(positions_m, float))
        if places.ndim != 2 or places.shape[1] not in (2, 3) or not np.isfinite(places).all():
            raise InputError("positions must be finite, and (rows, 2) or (rows, 3)")
        return np.column_stack([places, np.full(len(places), self.height_m_)])[:, :3]

    def _layout(self) -> Layout:
        count = len(self.names_)
        unknown = np.full(count, np.nan)
        positions, axes = np.full((count, 3), np.nan), np.tile(DOWN, (count, 1))
        return self.layout or Layout(self.names_, positions, axes, unknown, unknown, unknown)


def _for_each(
    values: ArrayLike, places: FloatArray, shape: tuple[int, ...], what: str
) -> FloatArray:
    """One array of this shape for each place, from one for all or one for each."""
    array, full = np.asarray(values, float), (len(places), *shape)
    if array.shape not in (shape, (1, *shape), full):
        raise InputError(f"{what} must have the shape {shape} or {full}, not {array.shape}")
    return np.broadcast_to(array, full)
