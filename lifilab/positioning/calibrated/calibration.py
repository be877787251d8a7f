"""What calibrating yields, by any route, and the light that it predicts."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.core.readings import Readings
from lifilab.optics.lambertian import UP, link_geometry
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.fit.optimise import Fit
from lifilab.positioning.calibrated.fit.points import unit_normals
from lifilab.positioning.calibrated.fit.validation import LeftOut
from lifilab.positioning.calibrated.locate.extrapolation import widened_far_from, widened_for_tilt
from lifilab.positioning.calibrated.locate.solver import Solver
from lifilab.positioning.calibrated.model.table import LightTable
from lifilab.support.arrays import BoolArray, FloatArray

SURVEY, WALK, STATED = "survey", "walk", "stated"


class Light(NamedTuple):
    """What each column should read, in units of RSS. A dead LED's columns are NaN.

    `rss` is (poses, columns), and so are the standard deviations of one frame's noise and of the
    model's own error, which lasts while the receiver stays. Readings stick at `floor` (columns,).
    Two further errors, both (poses,), are common to all columns: a gain, as a share of RSS, and a
    displacement along each axis.
    """

    rss: FloatArray
    noise_sd: FloatArray
    model_sd: FloatArray
    floor: FloatArray
    gain_sd: FloatArray
    position_sd_m: FloatArray


class FittedLeds(NamedTuple):
    """For the LEDs that are `live`: `scales` of RSS, the `variances` of their parameters, and
    `residuals` (LEDs, points) at `points_m`.
    """

    live: BoolArray
    scales: FloatArray
    variances: FloatArray
    points_m: FloatArray
    residuals: FloatArray


@dataclass(frozen=True, eq=False)
class Calibration:
    """The fit and the solver hold only the `live` LEDs."""

    route: str
    fit: Fit
    solver: Solver
    live: BoolArray
    point_count: int
    warnings: tuple[str, ...]
    left_out: LeftOut = field(default_factory=LeftOut.none)

    @property
    def table(self) -> LightTable:
        return self.solver.table

    @cached_property
    def live_columns(self) -> BoolArray:
        return np.tile(self.live, len(self.solver.photodiodes))

    def inputs(self, readings: Readings) -> tuple[FloatArray, FloatArray, FloatArray | None]:
        """The RSS, normals and SNR that the solver takes."""
        live = self.live_columns
        snr_db = None if readings.snr_db is None else readings.snr_db[:, live]
        return readings.rss[:, live], unit_normals(readings), snr_db

    def locate(self, readings: Readings, room_m: FloatArray | None) -> tuple[Fixes, BoolArray]:
        """As `Solver.locate`, with wider error bars for poses that a survey did not cover."""
        rss, normals, snr_db = self.inputs(readings)
        fixes, shadowed = self.solver.locate(rss, normals, snr_db, room_m)
        return self.extrapolated(fixes, normals, self.solver.inflation), shadowed

    def extrapolated(
        self, fixes: Fixes, normals: FloatArray | None = None, inflation: float = 1.0
    ) -> Fixes:
        """The fixes, with wider error bars where their poses are unlike the survey's.

        `normals` (rows, 3) is the way that the receiver faces, by default as the fixes estimate it.
        `inflation` is the factor by which their covariance has already been scaled.
        """
        if self.route != SURVEY:
            return fixes
        if not self.table.sources:  # On a floor, a lamp with no point near it keeps a vague prior.
            fixes = widened_far_from(self.fit.points.positions_m, inflation, fixes)
        normals = fixes.normal if normals is None else normals
        if normals is not None and len(self.solver.photodiodes) == 1:
            fixes = widened_for_tilt(self.fit, normals, fixes)
        return fixes

    def light(self, positions_m: FloatArray, rotations: FloatArray) -> Light:
        """At (poses, 3), with (poses, 3, 3) rotations from the receiver's frame to the room's."""
        table, photodiodes = self.table, self.solver.photodiodes
        places, normals = photodiodes.poses(positions_m, rotations)
        fields, leds = table.grid.interpolate(self._splines, places), len(table.scales)
        tabulated, variance = fields[:, :leds], fields[:, leds:-2]
        common = np.sqrt(fields[: len(positions_m), -2:]).T
        light = np.maximum(self._at_poses(tabulated, places, normals), const.MIN_SQRT_RSS)
        if walls := self.solver.walls:
            light = np.sqrt(light**2 + walls(places, normals))
        sds = 2 * np.sqrt([table.noise_variance(light), variance])
        scales = np.repeat(photodiodes.gains, len(positions_m))[:, None] * table.scales
        rss, noise_sd, model_sd = self._as_columns(light * scales * [light, *sds])
        floors = np.tile(table.floors * table.scales, (len(photodiodes), 1))
        return Light(rss, noise_sd, model_sd, self._as_columns(floors)[0], *common)

    def expected_rss(self, positions_m: FloatArray, rotations: FloatArray) -> FloatArray:
        """The same RSS as a logger would store it: cut off by the field of view, and floored."""
        light, table = self.light(positions_m, rotations), self.table
        places, normals = self.solver.photodiodes.poses(positions_m, rotations)
        leds_m = table.leds_m[table.leds_at(places)]
        cosines = link_geometry(leds_m, UP, places[:, None], normals[:, None])[1]
        seen = cosines >= np.cos(np.radians(self.table.fov_deg + const.FOV_MARGIN_DEG))
        return np.maximum(light.rss * self._as_columns(seen), light.floor)

    def fitted_leds(self) -> FittedLeds:
        variances = np.einsum("lkk->lk", self.fit.posterior.parameter_covariance())
        points_m = self.fit.points.positions_m
        return FittedLeds(self.live, self.table.scales, variances, points_m, self.fit.residuals())

    def most_useful(self, candidates_m: FloatArray, count: int) -> list[int]:
        """Which of these places to measure next, best first."""
        from lifilab.positioning.calibrated.report.suggest import most_useful  # Reports need this.

        return most_useful(self.fit, candidates_m, count)

    def _tabulated(self) -> FloatArray:
        """(nodes, LEDs): what the table adds to the lamps, which carries over to any pose."""
        return self.table.sqrt_rss - self.fit.lamps.sqrt_rss(self.table.grid.nodes_m()).T

    def _at_poses(
        self, tabulated: FloatArray, places: FloatArray, normals: FloatArray
    ) -> FloatArray:
        return self.fit.lamps.sqrt_rss(places, normals).T + tabulated

    def _as_columns(self, values: FloatArray) -> FloatArray:
        """(..., detectors * poses, live LEDs) as (..., poses, columns)."""
        by_detector = np.split(values, len(self.solver.photodiodes), axis=-2)
        columns = np.full((*by_detector[0].shape[:-1], len(self.live_columns)), np.nan)
        columns[..., self.live_columns] = np.concatenate(by_detector, axis=-1)
        return columns

    @cached_property
    def _splines(self) -> FloatArray:
        """The coefficients of `_tabulated` and of the variances."""
        table, grid = self.table, self.table.grid
        residual = grid.spline(self._tabulated())
        variances = table.model_variance, table.gain_variance, table.position_variance_m2
        return np.concatenate([residual, *map(grid.positive_spline, variances)], axis=3)
