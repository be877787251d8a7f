"""From a fit to the table that locating searches."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.fit.optimise import Fit
from lifilab.positioning.calibrated.fit.points import SurveyPoints
from lifilab.positioning.calibrated.model.grid import Grid
from lifilab.positioning.calibrated.model.hyperparameters import POINT, noise_shapes
from lifilab.positioning.calibrated.model.lamps import EXPONENT
from lifilab.positioning.calibrated.model.table import LightTable
from lifilab.rig.layout import Layout
from lifilab.support.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Extent:
    """The low and high corner of where the receiver is expected, and a margin around that."""

    area_m: FloatArray
    margin_m: float

    @classmethod
    def around(
        cls, places_m: FloatArray, heights_m: FloatArray, fit: Fit, layout: Layout, in_3d: bool
    ) -> Self:
        """These places and heights, and the layout's work area. `in_3d` adds further heights."""
        low, high = places_m[:, :2].min(axis=0), places_m[:, :2].max(axis=0)
        pad = (high - low) / len(places_m)  # What random points fall short of their area by.
        low, high = low - pad, high + pad
        if layout.area_m is not None:
            low, high = np.minimum(low, layout.area_m[0]), np.maximum(high, layout.area_m[1])
        bottom, top = heights_m.min(), heights_m.max()
        if in_3d:
            ceiling = fit.lamps.positions_m[:, 2].min()
            top = max(top, bottom + const.EXPECTED_ABOVE * (ceiling - bottom))
            bottom -= const.EXPECTED_BELOW * fit.hyper.drop_m
        width = max(float(np.max(high - low)), fit.hyper.reach_m)
        return cls(np.array([[*low, bottom], [*high, top]]), const.AREA_MARGIN * width)

    def grid(self, fit: Fit, step_m: float) -> Grid:
        """Nodes over the area, under every LED and well beyond both."""
        reach, leds, (low, high) = fit.hyper.reach_m, fit.lamps.positions_m, self.area_m
        past_leds, past_area = const.GRID_PAST_LEDS * reach, const.GRID_PAST_AREA * reach
        first = np.minimum(leds.min(axis=0) - past_leds, low - past_area)
        last = np.maximum(leds.max(axis=0) + past_leds, high + past_area)
        first[2], last[2] = low[2], high[2]
        if high[2] > low[2]:
            first[2] -= const.GRID_PAST_HEIGHTS * fit.hyper.drop_m
            last[2] += const.GRID_PAST_HEIGHTS * max(leds[:, 2].min() - high[2], 0)
        return Grid.over(first, last, step_m, len(fit.targets))


def distinct_heights(places_m: FloatArray, usual_m: float, level_m: float) -> FloatArray:
    """The places' heights, or only the usual one if nearly all are within `level_m`."""
    heights = places_m[:, 2]
    level = np.ptp(np.quantile(heights, const.NEARLY_ALL)) < level_m
    return np.array([usual_m]) if level else heights


def tabulate(
    fit: Fit,
    extent: Extent,
    scales: FloatArray,
    fov_deg: float,
    nodes_per_reach: float = const.NODES_PER_REACH,
) -> LightTable:
    grid = extent.grid(fit, fit.hyper.reach_m / nodes_per_reach)
    nodes, step = grid.nodes_m(), fit.newton_step()
    cells = len(nodes) * len(scales) * (len(fit.points) + step.shape[1])
    chunks = np.array_split(nodes, cells // const.CELLS_AT_ONCE + 1)
    parts = [fit.moments(fit.design(some), step) for some in chunks]
    moments = [np.hstack(part).T for part in zip(*parts, strict=True)]
    return table_of(fit, grid, moments, extent, scales, fov_deg)


def table_of(
    fit: Fit,
    grid: Grid,
    moments: list[FloatArray],
    extent: Extent,
    scales: FloatArray,
    fov_deg: float,
) -> LightTable:
    """From `Fit.moments` at the grid's nodes, each with a row for every node."""
    mean, variance, common, warp = moments
    gain, position, tilt = fit.hyper.variances[POINT]
    return LightTable(
        grid=grid,
        sqrt_rss=np.maximum(mean, 0),
        model_variance=const.MODEL_VARIANCE_FACTOR * variance,
        gain_variance=common + gain,
        position_variance_m2=warp + const.POSITION_VARIANCE_FACTOR * position,
        tilt_variance=float(tilt),
        noise=fit.hyper.reading_noise() + _averaged_away(fit.points)[:, None],
        scales=scales,
        floors=fit.points.floors,
        leds_m=fit.lamps.positions_m,
        exponent=float(np.exp(fit.lamps.parameters[0, EXPONENT])),
        fov_deg=fov_deg - const.FOV_MARGIN_DEG,
        area_m=extent.area_m,
        margin_m=extent.margin_m,
        reach_m=fit.hyper.reach_m,
    )


def _averaged_away(points: SurveyPoints) -> FloatArray:
    """The three terms of the noise that a single reading has, and a mean of repeats has lost."""
    known = points.lit & (points.scatter > 0)
    if not known.any():
        return np.zeros(3)
    variances = (points.scatter * (1 - 1 / points.counts))[known] / (4 * points.rss[known])
    shapes = noise_shapes(np.sqrt(points.rss[known]))
    sizes = np.median(variances) / np.median(shapes, axis=1) / len(shapes)
    for _ in range(const.SCATTER_ROUNDS):  # Maximum likelihood, with wild variances capped.
        expected = sizes @ shapes
        ratios = np.minimum(variances / expected, const.MAX_SCATTER_RATIO)
        sizes *= (shapes @ (ratios / expected)) / (shapes @ (1 / expected))
    return sizes
