"""The calibration of a floor, whose light is read from the table alone."""

from dataclasses import dataclass, field

import numpy as np

from lifilab.optics.lambertian import UP, falloff
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.calibration import Calibration, FittedLeds, Light
from lifilab.positioning.calibrated.model.lamps import ORDER
from lifilab.positioning.calibrated.shared import constants as shared
from lifilab.positioning.calibrated.shared.posterior import SharedFit
from lifilab.positioning.uncertainty import ROUND_SIGMAS
from lifilab.support.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Floor(Calibration):
    """`live` has an entry for each signal, and `fit` holds every lamp but one window's points.

    `parameter_variances` is (LEDs, PARAMETERS). `signal_residuals` (points, signals) are at
    `points_m`, which are all the points of the exact fits.
    """

    fit: SharedFit
    parameter_variances: FloatArray = field(kw_only=True)
    points_m: FloatArray = field(kw_only=True)
    signal_residuals: FloatArray = field(kw_only=True)

    def light(self, positions_m: FloatArray, rotations: FloatArray) -> Light:
        """Much of the error at left-out points is a displacement, which no track can remove."""
        light, solver = super().light(positions_m, rotations), self.solver
        scaled_m = light.position_sd_m * np.sqrt(solver.inflation)
        return light._replace(position_sd_m=np.maximum(scaled_m, solver.least_r95_m / ROUND_SIGMAS))

    def fitted_leds(self) -> FittedLeds:
        """A reading's residual goes to the lamp that gives the most of it."""
        shown = slice(None, None, len(self.points_m) // shared.REPORTED_POINTS + 1)
        points_m, signals = self.points_m[shown], self.fit.lamps.signal_of_led
        residuals = np.full((len(points_m), len(signals)), np.nan)
        np.put_along_axis(residuals, self.table.leds_at(points_m), self.signal_residuals[shown], 1)
        live, scales = self.live[signals], self.table.scales[signals]
        return FittedLeds(live, scales, self.parameter_variances, points_m, residuals.T)

    def most_useful(self, candidates_m: FloatArray, count: int) -> list[int]:
        """The candidates at which the light is least well known, each away from those before."""
        table = self.table
        weights = table.grid.weights(candidates_m)
        variance, chosen = np.sum(weights @ table.model_variance, axis=1), []
        for _ in range(count):
            chosen.append(best := int(variance.argmax()))
            apart2 = np.sum((candidates_m - candidates_m[best]) ** 2, axis=1)
            variance *= 1 - np.exp(-apart2 / table.reach_m**2)
            variance[chosen] = -1
        return chosen

    def _tabulated(self) -> FloatArray:
        return self.table.sqrt_rss

    def _at_poses(
        self, tabulated: FloatArray, places: FloatArray, normals: FloatArray
    ) -> FloatArray:
        """Away from the grid, or tilted, a signal changes as its brightest lamp does."""
        table, lamps = self.table, self.fit.lamps
        leds = table.leds_at(places)
        lamp = table.leds_m[leds], lamps.axes[leds], np.exp(lamps.parameters[leds, ORDER])
        places = np.stack([places, np.clip(places, *table.grid.box_m)])[:, :, None]
        normals = np.stack([normals, np.broadcast_to(UP, normals.shape)])[:, :, None]
        posed, level = falloff(*lamp, places, normals, 90, table.exponent) + const.TINY
        return tabulated * np.sqrt(posed / level)
