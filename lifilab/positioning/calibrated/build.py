"""From a fit to the table that locating searches."""

import numpy as np

from lifilab.arrays import FloatArray
from lifilab.positioning.calibrated import spreads as terms
from lifilab.positioning.calibrated.fit import FOV_MARGIN_DEG, Fit
from lifilab.positioning.calibrated.lamps import EXPONENT, Lamps
from lifilab.positioning.calibrated.points import Points
from lifilab.positioning.calibrated.spreads import noise_terms
from lifilab.positioning.calibrated.table import Grid, LightTable

_NODES_PER_REACH = 9
_CELLS_AT_ONCE = 400_000


def room_grid(lamps: Lamps, area_m: FloatArray, heights_m: FloatArray, fineness: float = 1.0) -> Grid:
    """Nodes over the area, the LEDs above it and well beyond, between two heights."""
    reach = lamps.reach_m(float(heights_m.mean()))
    corners = np.vstack([area_m[:, :2], lamps.positions_m[:, :2]])
    low = np.minimum(corners.min(axis=0) - 0.6 * reach, area_m[0, :2] - 0.7 * reach)
    high = np.maximum(corners.max(axis=0) + 0.6 * reach, area_m[1, :2] + 0.7 * reach)
    step = reach / _NODES_PER_REACH / fineness
    return Grid.over(np.append(low, heights_m[0]), np.append(high, heights_m[1]), step, len(lamps.axes))


def tabulate(
    fit: Fit, grid: Grid, units: FloatArray, fov_deg: float, area_m: FloatArray, margin_m: float
) -> LightTable:
    posterior, nodes = fit.posterior, grid.nodes_m()
    parts = []
    for some in np.array_split(nodes, len(nodes) * fit.points.rss.size // _CELLS_AT_ONCE + 1):
        roots, slopes = fit.lamps.linearise(some)
        mean = np.maximum(roots + posterior.fields(some, roots, slopes), 0.3 * roots)
        parts.append((mean, *posterior.doubts(some, roots, slopes)))
    roots, doubts, shared = (np.hstack(part).T for part in zip(*parts, strict=True))
    flicker, placing, wobble = posterior.variances[terms.POINT]
    return LightTable(
        grid=grid,
        roots=roots,
        doubts=doubts,
        shared=shared + np.array([flicker, placing]),
        noise=posterior.spreads.reading_noise() + _averaged_away(fit.points)[:, None],
        wobble=float(wobble),
        units=units,
        floors=fit.points.floors,
        leds_m=fit.lamps.positions_m,
        exponent=float(fit.lamps.values[0, EXPONENT]),
        fov_deg=fov_deg - FOV_MARGIN_DEG,
        area_m=area_m,
        margin_m=margin_m,
        reach_m=posterior.spreads.reach_m,
    )


def _averaged_away(points: Points) -> FloatArray:
    """The three terms of the noise that a single reading has, and a mean of repeats has lost."""
    known = points.lit & (points.scatter > 0)
    if not known.any():
        return np.zeros(3)
    variances = (points.scatter * (1 - 1 / points.counts))[known] / (4 * points.rss[known])
    shapes = noise_terms(np.sqrt(points.rss[known]))
    sizes = np.median(variances) / np.median(shapes, axis=1) / 3
    for _ in range(50):  # Maximum likelihood for sample variances, with wild ones capped.
        expected = sizes @ shapes
        sizes *= (shapes @ (np.minimum(variances / expected, 8) / expected)) / (shapes @ (1 / expected))
    return sizes
