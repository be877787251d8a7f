"""What a large survey adds to the fit: shadows and other fine structure, in linear time.

The residuals of every point are smoothed onto the table's grid, from coarse to fine. Each step is
kept, and its strength chosen, by how well it predicts points that were held back.
"""

from dataclasses import replace

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.optics.lambertian import UP
from lifilab.positioning.calibrated.build import Extent, room_grid
from lifilab.positioning.calibrated.fit import Fit
from lifilab.positioning.calibrated.points import SurveyPoints
from lifilab.positioning.calibrated.polish import learn_polish
from lifilab.positioning.calibrated.spreads import noise_terms
from lifilab.positioning.calibrated.table import Grid, LightTable
from lifilab.support.arrays import BoolArray, FloatArray
from lifilab.support.progress import Progress, Step

_FINEST = 40  # Nodes to an LED's reach.
_HELD_BACK, _MOST_HELD_BACK = 0.25, 3000
# How many points' worth of belief that there is nothing.
_RELUCTANCES = (0.1, 1.0, 4.0, 16.0, 64.0)
_MOST_POLISHED = 8000  # The held-back points come first, so they are all among these.
_PASSES = 2


def add_detail(
    table: LightTable, fit: Fit, extent: Extent, points: SurveyPoints, seed: int, progress: Progress
) -> LightTable:
    sides = np.ptp(extent.area_m, axis=0)
    sides = np.maximum(sides[sides > 0], 0.1 * table.reach_m)
    spacing = float(sides.prod() / len(points)) ** (1 / len(sides))
    table = _refined(table, room_grid(fit, extent, max(spacing / 2, table.reach_m / _FINEST)))
    # A tilted reading counts as the upright one that it implies.
    places = points.positions_m
    tilt = fit.lamps.roots(places) - fit.lamps.roots(places, points.normals)
    points = replace(
        points, rss=np.where(points.lit, (np.sqrt(points.rss) + tilt) ** 2, points.rss)
    )
    points = points.take(np.random.default_rng(seed).permutation(len(points)))
    order = np.arange(len(points))
    held = order < min(_HELD_BACK * len(points), _MOST_HELD_BACK)
    trial, final = _Smoother(table, points, ~held), _Smoother(table, points, order >= 0)
    levels = max(int(np.log2(table.reach_m / table.grid.steps_m[0])), 1)
    widths = np.repeat(table.reach_m / 2.0 ** np.arange(1, levels + 1), _PASSES)
    for done, width in enumerate(widths):
        progress(Step("Adding detail", done, len(widths)))
        if (reluctance := trial.best_step(width, held)) is not None:
            final.advance(final.steps(width, (reluctance,))[0])
    progress(Step("Adding detail", len(widths), len(widths)))
    points, held = points.take(slice(_MOST_POLISHED)), held[:_MOST_POLISHED]
    tried = _locate(replace(table, roots=trial.roots, inflation=1.0), points)
    trial_errors = _errors(tried, points, extent)
    ratios = np.linalg.norm(trial_errors[:, :2], axis=1) / tried.r95_m
    inflation = _inflation(ratios[held & tried.located], table.inflation)
    table = replace(table, roots=final.roots, inflation=inflation)
    final_errors = _errors(_locate(table, points), points, extent)
    polish = learn_polish(np.sqrt(points.rss.T), trial_errors, final_errors, held)
    return replace(table, polish=polish)


def _refined(table: LightTable, grid: Grid) -> LightTable:
    from scipy.interpolate import make_interp_spline

    roots = table.roots.reshape(*table.grid.shape, -1)
    for axis, (old, new) in enumerate(zip(table.grid.axes, grid.axes, strict=True)):
        if len(old) > 1:
            roots = make_interp_spline(old, roots, axis=axis)(new)
    weights = table.grid.weights(grid.nodes_m())
    return replace(
        table,
        grid=grid,
        roots=np.maximum(roots.reshape(weights.shape[0], -1), 0),
        doubts=weights @ table.doubts,
        shared=weights @ table.shared,
    )


class _Smoother:
    """Improves the table's roots from the `used` points, and follows the residuals of all."""

    def __init__(self, table: LightTable, points: SurveyPoints, used: BoolArray) -> None:
        self.grid, self.roots, self.used = table.grid, table.roots, used
        self.read, self.dark = np.sqrt(points.rss.T), points.dark.T
        self.weights = table.grid.weights(points.positions_m)
        self.expected = self.weights @ self.roots
        self.variance = np.einsum("knl,kl->nl", noise_terms(self.expected), table.noise)
        self.variance += (
            self.weights @ table.doubts + self.expected**2 * table.shared[:, 0].min() / 4
        )
        self.variance += self.weights @ table.grid.slopes2(self.roots) * table.shared[:, 1].min()

    def errors(self, expected: FloatArray) -> FloatArray:
        errors = np.nan_to_num(self.read - expected)
        return np.where(self.dark, np.minimum(errors, 0), errors)

    def steps(self, width_m: float, reluctances: tuple[float, ...]) -> list[FloatArray]:
        """A robust local mean of the residuals, shrunk where few points support it."""
        errors = self.errors(self.expected)
        counted = self.used[:, None] & ~np.isnan(self.read) & ~(self.dark & (errors == 0))
        trust = counted / (1 + errors**2 / (9 * self.variance))
        total, weight, count = (
            _blur(self.grid, self.weights.T @ values, width_m)
            for values in (trust * errors, trust, counted * 1.0)
        )
        return [
            total / (weight + 1e-12) * count / (count + reluctance) for reluctance in reluctances
        ]

    def best_step(self, width_m: float, held: BoolArray) -> float | None:
        """Take the step that most helps the held-back points, if any does. Gives its reluctance."""
        steps = self.steps(width_m, _RELUCTANCES)
        changes = [0.0, *(self.weights @ step for step in steps)]
        losses = [
            np.log1p(
                self.errors(self.expected + change)[held] ** 2 / (9 * self.variance[held])
            ).sum()
            for change in changes
        ]
        if (best := int(np.argmin(losses))) == 0:
            return None
        self.advance(steps[best - 1])
        return _RELUCTANCES[best - 1]

    def advance(self, step: FloatArray) -> None:
        self.roots = np.maximum(self.roots + step, 0)
        self.expected = self.weights @ self.roots


def _blur(grid: Grid, values: FloatArray, width_m: float) -> FloatArray:
    """Sums with Gaussian weights that are 1 at the centre."""
    cube = values.reshape(*grid.shape, -1)
    for axis, nodes in enumerate(grid.axes):
        kernel = np.exp(-np.minimum((nodes[:, None] - nodes) ** 2 / (2 * width_m**2), 100))
        cube = np.moveaxis(np.tensordot(kernel, cube, (1, axis)), 0, axis)
    return cube.reshape(values.shape)


def _locate(table: LightTable, points: SurveyPoints) -> Fixes:
    return table.locate(points.rss.T * table.units, np.array([UP]))


def _errors(fixes: Fixes, points: SurveyPoints, extent: Extent) -> FloatArray:
    return (points.positions_m - fixes.position_m) * [1, 1, extent.solid]


def _inflation(ratios: FloatArray, before: float) -> float:
    """The factor on covariances with which r95 holds 95%, from held-back errors over r95."""
    if len(ratios) < 10:
        return before
    belief = len(ratios) / (len(ratios) + 60)
    return float(np.quantile(ratios, 0.95) ** (2 * belief) * before ** (1 - belief))
