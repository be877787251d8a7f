"""What a large survey adds to the fit: shadows and other fine structure, in linear time.

The residuals of every point are smoothed onto the table's grid, from coarse to fine. Each step is
kept, and its shrinkage chosen, by how well it predicts points that were held back.
"""

from dataclasses import replace

import numpy as np

from lifilab.core.fixes import Fixes
from lifilab.positioning.calibrated import constants as const
from lifilab.positioning.calibrated.fit.optimise import Fit
from lifilab.positioning.calibrated.fit.points import SurveyPoints
from lifilab.positioning.calibrated.fit.tabulate import Extent
from lifilab.positioning.calibrated.locate.correction import Correction
from lifilab.positioning.calibrated.locate.solver import Solver
from lifilab.positioning.calibrated.model.grid import Grid
from lifilab.positioning.calibrated.model.table import LightTable
from lifilab.support.arrays import BoolArray, FloatArray
from lifilab.support.progress import Progress, Step


def add_detail(
    solver: Solver, fit: Fit, points: SurveyPoints, held: BoolArray, seed: int, progress: Progress
) -> tuple[Solver, Fixes]:
    """The solver with detail, and bare fixes of the `held` points by one made without them."""
    table, places = _refined(solver.table, fit, len(points)), points.positions_m
    points = points.of_leds(np.ones(len(table.scales), bool), table.scales)
    # A tilted reading counts as the level one that it implies.
    tilt = fit.lamps.sqrt_rss(places) - fit.lamps.sqrt_rss(places, points.normals)
    level = np.where(points.lit, (np.sqrt(points.rss) + tilt) ** 2, points.rss)
    points = replace(points, rss=level)
    trial, final = _Smoother(table, points, ~held), _Smoother(table, points, np.ones_like(held))
    octaves = max(int(np.log2(table.reach_m / table.grid.steps_m[0])), 1)
    widths = np.repeat(table.reach_m / 2.0 ** np.arange(1, octaves + 1), const.DETAIL_PASSES)
    for done, width in enumerate(widths):
        progress(Step("Adding detail", done, len(widths)))
        if (shrinkage := trial.best_step(width, held)) is not None:
            final.advance(final.steps(width, (shrinkage,))[0])
    progress(Step("Adding detail", len(widths), len(widths)))

    others = np.random.default_rng(seed).permutation(np.flatnonzero(~held))
    rows = np.concatenate([np.flatnonzero(held), others])[: const.MAX_CORRECTION_POINTS]
    level, upright = level.T[rows], np.tile([0.0, 0.0, 1.0], (len(rows), 1))
    solvers = [replace(solver, table=replace(table, sqrt_rss=s.sqrt_rss)) for s in (trial, final)]
    fixes = [each.bare_fixes(level * table.scales, upright) for each in solvers]
    trial_m, final_m = ((places[rows] - each.position_m) * table.grid.spans for each in fixes)
    correction = Correction.learn(np.sqrt(level), trial_m, final_m, held[rows])
    singles = points.single_rss.T[held] * table.scales, points.normals[held]
    return replace(solvers[1], correction=correction), solvers[0].bare_fixes(*singles)


def _refined(table: LightTable, fit: Fit, points: int) -> LightTable:
    """On a grid with two nodes to each gap between the points."""
    sides = np.ptp(table.area_m, axis=0)[table.grid.spans]
    volume = np.maximum(sides, const.AREA_MARGIN * table.reach_m).prod()
    step_m = float(volume / points) ** (1 / len(sides)) / 2
    step_m = np.clip(step_m, table.reach_m / const.DETAIL_NODES_PER_REACH, table.grid.steps_m[0])
    grid = Extent(table.area_m, table.margin_m).grid(fit, step_m)
    light = table.grid.interpolate(table.grid.spline(table.sqrt_rss), grid.nodes_m())
    weights = table.grid.weights(grid.nodes_m())
    return replace(
        table,
        grid=grid,
        sqrt_rss=np.maximum(light, 0),
        model_variance=weights @ table.model_variance,
        gain_variance=weights @ table.gain_variance,
        position_variance_m2=weights @ table.position_variance_m2,
    )


class _Smoother:
    """Improves the table's light from the `used` points, and follows the residuals of all."""

    def __init__(self, table: LightTable, points: SurveyPoints, used: BoolArray) -> None:
        self.grid, self.sqrt_rss, self.used = table.grid, table.sqrt_rss, used
        self.observed, self.censored = np.sqrt(points.rss.T), points.censored.T
        self.weights = table.grid.weights(points.positions_m)
        self.expected = self.weights @ self.sqrt_rss
        moved = table.grid.squared_gradient(self.sqrt_rss) * table.position_variance_m2.min()
        variance = self.weights @ (table.model_variance + moved)
        variance += table.noise_variance(self.expected)
        variance += self.expected**2 * table.gain_variance.min() / 4
        self.cauchy_scale2 = const.OUTLIER_SIGMAS**2 * variance

    def errors(self, expected: FloatArray) -> FloatArray:
        errors = np.nan_to_num(self.observed - expected)
        return np.where(self.censored, np.minimum(errors, 0), errors)

    def steps(self, width_m: float, shrinkages: tuple[float, ...]) -> list[FloatArray]:
        """A robust local mean of the residuals, shrunk by this many imagined zeros."""
        errors = self.errors(self.expected)
        counted = self.used[:, None] & ~np.isnan(self.observed) & ~(self.censored & (errors == 0))
        weights = counted / (1 + errors**2 / self.cauchy_scale2)
        total, weight, count = (
            _blur(self.grid, self.weights.T @ values, width_m)
            for values in (weights * errors, weights, counted * 1.0)
        )
        return [total / (weight + const.TINY) * count / (count + zeros) for zeros in shrinkages]

    def best_step(self, width_m: float, held: BoolArray) -> float | None:
        """Take the step that most helps the held-back points, if any does. Gives its shrinkage."""
        steps = self.steps(width_m, const.SHRINKAGES)
        trials = [self.expected, *(self.expected + self.weights @ step for step in steps)]
        losses = [np.log1p(self.errors(t)[held] ** 2 / self.cauchy_scale2[held]) for t in trials]
        if (best := int(np.argmin(np.sum(losses, axis=(1, 2))))) == 0:
            return None
        self.advance(steps[best - 1])
        return const.SHRINKAGES[best - 1]

    def advance(self, step: FloatArray) -> None:
        self.sqrt_rss = np.maximum(self.sqrt_rss + step, 0)
        self.expected = self.weights @ self.sqrt_rss


def _blur(grid: Grid, values: FloatArray, width_m: float) -> FloatArray:
    """Sums with Gaussian weights that are 1 at the centre."""
    cube = values.reshape(*grid.shape, -1)
    for axis, nodes in enumerate(grid.axes):
        exponents = (nodes[:, None] - nodes) ** 2 / (2 * width_m**2)
        kernel = np.exp(-np.minimum(exponents, 100))  # Subnormal numbers are slow.
        cube = np.moveaxis(np.tensordot(kernel, cube, (1, axis)), 0, axis)
    return cube.reshape(values.shape)
