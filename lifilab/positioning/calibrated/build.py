"""From a fit to the table that locating searches."""

from dataclasses import dataclass

import numpy as np

from lifilab.positioning.calibrated import spreads as terms
from lifilab.positioning.calibrated.fit import FOV_MARGIN_DEG, Fit
from lifilab.positioning.calibrated.lamps import EXPONENT
from lifilab.positioning.calibrated.points import SurveyPoints
from lifilab.positioning.calibrated.spreads import noise_terms
from lifilab.positioning.calibrated.table import Grid, LightTable
from lifilab.support.arrays import FloatArray

_NODES_PER_REACH = 9
_OVERCONFIDENCE = 1.6  # The posterior takes the learned spreads as known.
_PLACING_TAILS = 2.2  # The fit sets its worst-placed points loose, but later points have those too.
_CELLS_AT_ONCE = 400_000


@dataclass(frozen=True, eq=False)
class Extent:
    """The low and high corner of where the receiver is expected, and a margin around that."""

    area_m: FloatArray
    margin_m: float

    @property
    def solid(self) -> bool:
        return bool(self.area_m[1, 2] > self.area_m[0, 2])


def room_grid(fit: Fit, extent: Extent, step_m: float = np.inf) -> Grid:
    """Nodes over the area, under every LED and well beyond both."""
    reach, leds, (low, high) = fit.spreads.reach_m, fit.lamps.positions_m, extent.area_m
    first = np.minimum(leds.min(axis=0) - 0.6 * reach, low - 0.7 * reach)
    last = np.maximum(leds.max(axis=0) + 0.6 * reach, high + 0.7 * reach)
    room = extent.solid * fit.spreads.drop_m
    first[2], last[2] = (
        low[2] - 0.3 * room,
        high[2] + extent.solid * (leds[:, 2].min() - high[2]) / 3,
    )
    last[2] = max(last[2], high[2])
    return Grid.over(first, last, min(reach / _NODES_PER_REACH, step_m), len(leds))


def tabulate(fit: Fit, grid: Grid, extent: Extent, units: FloatArray, fov_deg: float) -> LightTable:
    posterior, nodes, step = fit.posterior, grid.nodes_m(), fit.remaining_step()
    parts, cells = [], len(nodes) * len(units) * max(len(fit.points), 40)
    for some in np.array_split(nodes, cells // _CELLS_AT_ONCE + 1):
        roots, slopes = fit.lamps.linearise(some)
        change = posterior.fields(some, roots, slopes) + np.einsum("lnk,lk->ln", slopes, step)
        parts.append((np.maximum(roots + change, 0), *posterior.doubts(some, roots, slopes)))
    roots, doubts, shared = (np.hstack(part).T for part in zip(*parts, strict=True))
    flicker, placing, wobble = posterior.variances[terms.POINT]
    return LightTable(
        grid=grid,
        roots=roots,
        doubts=_OVERCONFIDENCE * doubts,
        shared=shared + np.array([flicker, _PLACING_TAILS * placing]),
        noise=fit.spreads.reading_noise() + _averaged_away(fit.points)[:, None],
        wobble=float(wobble),
        units=units,
        floors=fit.points.floors,
        leds_m=fit.lamps.positions_m,
        exponent=float(np.exp(fit.lamps.values[0, EXPONENT])),
        fov_deg=fov_deg - FOV_MARGIN_DEG,
        area_m=extent.area_m,
        margin_m=extent.margin_m,
        reach_m=fit.spreads.reach_m,
    )


def _averaged_away(points: SurveyPoints) -> FloatArray:
    """The three terms of the noise that a single reading has, and a mean of repeats has lost."""
    known = points.lit & (points.scatter > 0)
    if not known.any():
        return np.zeros(3)
    variances = (points.scatter * (1 - 1 / points.counts))[known] / (4 * points.rss[known])
    shapes = noise_terms(np.sqrt(points.rss[known]))
    sizes = np.median(variances) / np.median(shapes, axis=1) / 3
    for _ in range(50):  # Maximum likelihood for sample variances, with wild ones capped.
        expected = sizes @ shapes
        sizes *= (shapes @ (np.minimum(variances / expected, 8) / expected)) / (
            shapes @ (1 / expected)
        )
    return sizes
