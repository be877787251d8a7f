"""The `calibrated` method."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from lifilab.core.fixes import Fixes
from lifilab.core.readings import Readings
from lifilab.errors import InputError
from lifilab.optics.lambertian import UP, link_geometry
from lifilab.positioning.calibrated.calibration import Calibration, Light, from_stated
from lifilab.positioning.calibrated.fit import FOV_MARGIN_DEG
from lifilab.positioning.calibrated.points import gather, representatives, unit_normals
from lifilab.positioning.calibrated.report import CalibrationReport, make_report
from lifilab.positioning.calibrated.start import DOWN
from lifilab.positioning.calibrated.suggest import most_useful
from lifilab.positioning.calibrated.survey import Survey
from lifilab.positioning.calibrated.walk import from_walk
from lifilab.positioning.estimator import Estimator
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray
from lifilab.support.limits import require_within
from lifilab.support.progress import Progress

if TYPE_CHECKING:
    from lifilab.rig.rig import Rig

MAX_SUGGESTIONS = 200
_CANDIDATES = 400


class Calibrated(Estimator):
    """Fits a physical model of the light, and inverts it.

    It learns from surveyed points, with or without a layout; from an unlabelled walk and the LEDs'
    positions; or from nothing, if the layout has measured gains. It solves for height if
    `solve_height` is set or the points differ in height.
    """

    method = "calibrated"
    needs_check = False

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
        if survey.positions_m is not None and not np.isnan(survey.positions_m).all():
            plan = Survey(gather(survey), layout, height, solve, self.seed, progress)
            self.calibration_ = plan.calibrate()
        elif layout.calibrated:
            unknown = self.height_m is None and layout.height_m is None and height == 0
            self.calibration_ = from_stated(layout, height, solve or unknown)
        else:
            self.calibration_ = from_walk(survey, layout, height, solve, self.seed, progress)

    def _locate(self, readings: Readings) -> Fixes:
        calibration = self.calibration_
        return calibration.table.locate(readings.rss[:, calibration.live], unit_normals(readings))

    def _rows_at_once(self) -> int:
        return 1000

    def expected_rss(self, positions_m: ArrayLike, normals: ArrayLike | None = None) -> FloatArray:
        """(positions, LEDs): noiseless RSS at (x, y) or (x, y, z), NaN for a dead LED."""
        self.require_fitted()
        table, lamps = self.calibration_.table, self.calibration_.fit.lamps
        places = self._places(positions_m)
        facing = np.broadcast_to(
            np.asarray(UP if normals is None else normals, float), places.shape
        )
        view = np.cos(np.radians(table.fov_deg + FOV_MARGIN_DEG))
        # What the table adds to the lamps is smooth, and carries over to any height and tilt.
        fields = table.roots - lamps.roots(table.grid.nodes_m()).T
        rss = np.full((len(places), len(self.names_)), np.nan)
        step = 200_000 // len(self.names_)
        for rows in (slice(start, start + step) for start in range(0, len(places), step)):
            some, turned = places[rows], facing[rows]
            roots = lamps.roots(some, turned).T + table.grid.weights(some) @ fields
            seen = link_geometry(table.leds_m, DOWN, some[:, None], turned[:, None])[1] >= view
            roots = np.maximum(roots * seen, np.sqrt(table.floors))
            rss[rows, self.calibration_.live] = roots**2 * table.units
        return rss

    def predict_light(self, positions_m: ArrayLike, rotations: ArrayLike | None = None) -> Light:
        """What each column should read at (poses, 3), and how sure that is.

        `rotations` (poses, 3, 3) turn the receiver's frame into the room's; None is level.
        """
        self.require_fitted()
        places = self._places(positions_m)
        normals = None if rotations is None else np.asarray(rotations, float)[..., 2]
        return self.calibration_.light(places, normals)

    def report(self) -> CalibrationReport:
        """Each LED's fitted values with their uncertainties, the residuals and any warnings."""
        self.require_fitted()
        return make_report(self.calibration_, self.names_)

    def to_rig(self, rig: "Rig | None" = None) -> "Rig":
        """`rig` with the fitted LEDs in it; with none, a simulated bench that has them."""
        from lifilab.positioning.calibrated.fitted_rig import fitted_rig

        return fitted_rig(self.calibration_, self.report(), self._layout(), rig)

    def suggest(self, count: int = 1, among: ArrayLike | None = None) -> FloatArray:
        """(count, 3): the points to measure next, best first.

        They are chosen `among` the places that the receiver can reach, or over the whole area.
        """
        self.require_fitted()
        require_within(count, MAX_SUGGESTIONS, "suggested points")
        places = self._open_floor() if among is None else self._places(among)
        if not 1 <= count <= len(places):
            raise InputError(f"cannot suggest {count} points out of {len(places)} places")
        places = places[representatives(places, _CANDIDATES, self.seed)]
        return places[most_useful(self.calibration_.fit, places, count)]

    def _open_floor(self) -> FloatArray:
        """A grid over the work area, or else over the points and the LEDs."""
        fit, layout = self.calibration_.fit, self._layout()
        corners = np.vstack([fit.points.positions_m, layout.positions_m])[:, :2]
        corners = corners if layout.area_m is None else layout.area_m
        xs, ys = np.linspace(np.nanmin(corners, axis=0), np.nanmax(corners, axis=0), 20).T
        zs = np.unique(np.quantile(fit.points.positions_m[:, 2], [0, 0.5, 1]))
        zs = zs if len(self.calibration_.table.grid.z_m) > 1 else np.array([self.height_m_])
        return np.stack(np.meshgrid(xs, ys, zs), axis=3).reshape(-1, 3).round(3)

    def _places(self, positions_m: ArrayLike) -> FloatArray:
        places = np.atleast_2d(np.asarray(positions_m, float))
        if places.ndim != 2 or places.shape[1] not in (2, 3) or not np.isfinite(places).all():
            raise InputError("positions must be finite, and (rows, 2) or (rows, 3)")
        return np.pad(places, ((0, 0), (0, 3 - places.shape[1])), constant_values=self.height_m_)

    def _layout(self) -> Layout:
        count = len(self.names_)
        unknown = np.full(count, np.nan)
        positions, axes = np.full((count, 3), np.nan), np.tile(DOWN, (count, 1))
        return self.layout or Layout(self.names_, positions, axes, unknown, unknown, unknown)
