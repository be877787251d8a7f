"""What calibrating yields, by any route, and the route that needs no readings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lifilab.errors import InputError
from lifilab.positioning.calibrated.build import Extent, room_grid, tabulate
from lifilab.positioning.calibrated.fit import Fit, unfitted
from lifilab.positioning.calibrated.lamps import Lamps
from lifilab.positioning.calibrated.spreads import Spreads, noise_terms
from lifilab.positioning.calibrated.table import LightTable
from lifilab.rig.layout import Layout
from lifilab.support.arrays import BoolArray, FloatArray, IntArray

SURVEY, WALK, STATED = "survey", "walk", "stated"
MOST_POINTS = 100
"""The exact fit's cost grows with the cube of this. Larger surveys go on to `detail`."""
# A calibration made elsewhere: its gains and orders are good to a few percent, and readings have
# noise, and tilts of a few degrees, that nothing here has measured.
_STATED_SPREADS = {
    "own gain": 0.2, "all gain": 0.05, "own order": 0.4, "all order": 0.05, "all exponent": 0.2,
    "all height": 0.2, "all across": 0.3, "own across": 0.5, "wobble": 15.0, "placing": 2.0,
}  # fmt: skip


class Light(NamedTuple):
    """(poses, columns) in units of RSS, and `floor` (columns,). A dead column is NaN."""

    rss: FloatArray
    noise_sd: FloatArray
    model_sd: FloatArray
    floor: FloatArray


@dataclass(frozen=True, eq=False)
class Calibration:
    """The fit and the table hold only the `live` LEDs. `sources` is as in `Start`."""

    route: str
    fit: Fit
    table: LightTable
    live: BoolArray
    sources: IntArray
    point_count: int
    warnings: tuple[str, ...]

    def light(self, positions_m: FloatArray, normals: FloatArray | None) -> Light:
        table, leds = self.table, len(self.table.units)
        fields = self._fields(
            np.clip(positions_m, *table.grid.box_m)[:, np.array(table.grid.shape) > 1]
        )
        roots = np.maximum(self.fit.lamps.roots(positions_m, normals).T + fields[:, :leds], 1e-3)
        noise = np.einsum("knl,kl->nl", noise_terms(roots), table.noise)
        error = np.maximum(fields[:, leds:-1], 0) + roots**2 * fields[:, -1:] / 4
        values = np.full((3, len(roots), len(self.live)), np.nan)
        values[..., self.live] = roots * table.units * [roots, 2 * noise**0.5, 2 * error**0.5]
        floor = np.full(len(self.live), np.nan)
        floor[self.live] = table.floors * table.units
        return Light(values[0], values[1], values[2], floor)

    @cached_property
    def _fields(self) -> Any:
        from scipy.interpolate import NdBSpline

        table, grid = self.table, self.table.grid
        residual = table.roots - self.fit.lamps.roots(grid.nodes_m()).T
        coefficients = grid.spline(np.hstack([residual, table.doubts, table.shared[:, :1]]))
        knots = [
            axis[0] + step * np.arange(-3, len(axis) + 3)
            for axis, step in zip(grid.axes, grid.steps_m, strict=True)
            if len(axis) > 1
        ]
        return NdBSpline(
            tuple(knots), coefficients if len(knots) == 3 else coefficients[:, :, 0], 3
        )


def from_stated(layout: Layout, height_m: float, solve_height: bool) -> Calibration:
    """Take the layout's gains and orders as they stand."""
    require_placed(layout, height_m)
    drop2 = np.median(layout.positions_m[:, 2] - height_m) ** 2
    orders = np.where(layout.orders > 0, layout.orders, 1.0)
    lamps = Lamps.ideal(np.full(len(layout), drop2), orders, layout.positions_m, layout.axes)
    live = np.ones(len(layout), bool)
    fit = unfitted(lamps, Spreads.usual(lamps, height_m, ~live).scaled(_STATED_SPREADS), height_m)
    extent = extent_of(fit, layout, layout.positions_m, np.array([height_m]), solve_height)
    table = tabulate(fit, room_grid(fit, extent), extent, layout.gains / drop2, layout.fov_deg)
    return Calibration(STATED, fit, table, live, np.arange(len(layout)), 0, ())


def require_placed(layout: Layout, height_m: float) -> None:
    if not np.isfinite(layout.positions_m).all():
        raise InputError(
            "with no surveyed points (x and y columns), calibrating needs every LED's position: "
            "give a rig or an LED table"
        )
    require_below(layout, height_m)


def require_below(layout: Layout, height_m: float) -> None:
    if (low := layout.positions_m[:, 2] < height_m + 0.01).any():
        led = int(low.argmax())
        raise InputError(
            f"LED {layout.names[led]}, at z = {layout.positions_m[led, 2]:g} m, is not above the "
            f"receiver, at z = {height_m:g} m"
        )


def extent_of(
    fit: Fit, layout: Layout, places_m: FloatArray, heights_m: FloatArray, solve_height: bool
) -> Extent:
    """Where the receiver is expected: around these places, and in the layout's work area."""
    low, high = places_m[:, :2].min(axis=0), places_m[:, :2].max(axis=0)
    pad = (high - low) / len(places_m)
    low, high = low - pad, high + pad
    if layout.area_m is not None:
        low, high = np.minimum(low, layout.area_m[0]), np.maximum(high, layout.area_m[1])
    bottom, top = heights_m.min(), heights_m.max()
    if solve_height:
        top = max(top, bottom + 0.6 * (fit.lamps.positions_m[:, 2].min() - bottom))
        bottom -= 0.1 * fit.spreads.drop_m
    area = np.array([[*low, bottom], [*high, top]])
    return Extent(area, 0.1 * max(float(np.max(high - low)), fit.spreads.reach_m))
